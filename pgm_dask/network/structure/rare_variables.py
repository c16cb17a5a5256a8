"""Regressions are searched and fitted on a sample. A variable too rare to show there gets a table from all rows."""

import networkx as nx
import numpy as np

from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.counts.reductions import PairTests, family_counts
from pgm_dask.network.cpds import CPD
from pgm_dask.network.knowledge import Knowledge, table_cells
from pgm_dask.network.parameters.table_fit import Smoother, smoothed_tables
from pgm_dask.network.structure.edge_gains import chance_level
from pgm_dask.network.structure.order_search import learned_table_limit
from pgm_dask.network.structure.refinement import without_chance_edges

_FEWEST_ROWS = 100  # of a sample, outside a variable's commonest bin: they fix its rate within a tenth
_MOST_PARENTS = 3


def too_rare(table: CodedTable, sample_rows: int) -> list[int]:
    """The variables that a sample of so many rows all but misses."""
    totals = [binning.totals(v.counts) for v, binning in zip(table.schema, table.binnings, strict=True)]
    return [v for v, own in enumerate(totals) if 0 < (own.sum() - own.max()) * sample_rows < _FEWEST_ROWS * table.rows]


def with_rare_tables(
    table: CodedTable, cpds: list[CPD], dependence: PairTests, knowledge: Knowledge, smoother: Smoother,
    sample_rows: int,
) -> list[CPD]:  # fmt: skip
    if not (rare := too_rare(table, sample_rows)):
        return cpds
    families = [knowledge.required[v] if v in rare else () for v in range(len(cpds))]
    graph = nx.DiGraph({v: [] for v in range(len(cpds))})
    graph.add_edges_from((p, v) for v, cpd in enumerate(cpds) for p in (families[v] if v in rare else cpd.parents))
    for child in rare:
        is_open = (dependence.p_values[child] < chance_level(len(cpds))) & knowledge.allowed[child]
        for other in sorted(np.flatnonzero(is_open).tolist(), key=lambda v: -dependence.information[child, v]):
            family = tuple(sorted({*families[child], other}))
            fits = table_cells(table.sizes, (*family, child)) <= learned_table_limit(table.rows)
            if (
                fits
                and len(family) <= min(knowledge.max_parents, _MOST_PARENTS)
                and not nx.has_path(graph, child, other)
            ):
                families[child] = family
                graph.add_edge(other, child)
    families = without_chance_edges(table, families, knowledge)
    counts = family_counts(table, [(*families[v], v) for v in rare], "Counting families")
    shared, parents = table.runner.share(smoother), [families[v] for v in rare]
    tables = dict(zip(rare, smoothed_tables(table.runner, shared, rare, parents, counts, counts), strict=True))
    return [tables.get(v, cpd) for v, cpd in enumerate(cpds)]
