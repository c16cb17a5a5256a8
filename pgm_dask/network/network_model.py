"""What Bayesian and dependency networks both show: a graph, and a distribution for each variable given its parents."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm_dask.asking.model import Model
from pgm_dask.asking.training import Training
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Labelled
from pgm_dask.columns.wording import condition, state_values
from pgm_dask.core.words import counted
from pgm_dask.network.case_counts import CaseCounts
from pgm_dask.network.cpds import TableCPD, TreeCPD
from pgm_dask.network.diagnostics import Diagnostics
from pgm_dask.network.network import Network

if TYPE_CHECKING:
    import networkx as nx

    from pgm_dask.drawing.picture import Picture


@dataclass(frozen=True, eq=False, repr=False)
class NetworkModel(Model):
    _network: Network
    _training: Training
    _counts: CaseCounts
    _diagnostics: Diagnostics

    @property
    def _schema(self) -> Schema:
        return self._network.schema

    @property
    def graph(self) -> "nx.DiGraph":
        """A new networkx graph over the column names. Edges carry `mutual_information` in nats and its `p_value`.

        A Bayesian network's edges also say whether the data fixes their direction, in `direction_fixed`.

        >>> pgm.learn_bn(penguins).graph.number_of_nodes()
        8
        """
        import networkx as nx

        graph, schema = nx.DiGraph(), self._schema
        graph.add_nodes_from(schema.columns)
        graph.add_edges_from(
            (schema[p].name, schema[c].name, self._edge_facts(p, c)) for p, c in self._network.graph.edges
        )
        return graph

    def cpd(self, variable: str) -> pd.DataFrame:
        """P(variable | parents): a row for each combination of parents or leaf of a tree, and a column for each value.

        A binned number is labelled by ranges, which questions accept as they are.

        >>> list(pgm.learn_bn(penguins).cpd("sex").columns)
        ['female', 'male']
        """
        network, index = self._network, self._schema.index(variable)
        own, cpd, binning = self._schema[index], network.cpds[index], network.binnings[index]
        nodes, rows = (slice(None), self._combinations(cpd)) if isinstance(cpd, TableCPD) else self._rules(cpd)
        table = cpd.probabilities.reshape(-1, binning.size)[nodes]
        if isinstance(own, Labelled):
            table, values = table[:, binning.of_cell] * network.shares[index], own.values
        else:
            values = state_values(own, binning)
        return pd.DataFrame(table, rows, _labels(values, variable), copy=True)

    @property
    def _size(self) -> str:
        return counted(len(self._network.graph.edges), "edge")

    def _picture(self, target: int | None) -> "Picture":
        from pgm_dask.network.graph_picture import neighbourhood_picture, network_picture

        if target is None:
            return network_picture(self._network, self._diagnostics)
        return neighbourhood_picture(self._network, self._diagnostics, target)

    def _edge_facts(self, parent: int, child: int) -> dict[str, Any]:
        return dict(
            zip(("mutual_information", "p_value"), self._diagnostics.dependence.between(parent, child), strict=True)
        )

    def _combinations(self, cpd: TableCPD) -> pd.Index:
        schema, binnings = self._schema, self._network.binnings
        levels = [_labels(state_values(schema[p], binnings[p]), schema[p].name) for p in cpd.parents]
        if len(levels) < 2:
            return levels[0] if levels else pd.RangeIndex(1)
        codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
        return pd.MultiIndex(levels, list(codes), names=[level.name for level in levels])

    def _rules(self, tree: TreeCPD) -> tuple[Any, pd.Index]:
        """The leaves, and the rule of each."""
        schema, binnings, leaves = self._schema, self._network.binnings, tree.leaves()
        rules = [
            " and ".join(condition(schema[v], states[binnings[v].of_cell]) for v, states in path.items()) or "all rows"
            for _, path in leaves
        ]
        return [node for node, _ in leaves], pd.Index(rules, name="rule")


def _labels(values: list[Any], name: str) -> pd.Index:
    return pd.Index(values, dtype=object if None in values else None, name=name)
