"""A network as other programs see it: variables with named states, and a full table for each."""

import math
from dataclasses import dataclass

import numpy as np

from pgm_dask.core.arrays import Floats
from pgm_dask.core.errors import SettingsError
from pgm_dask.core.ranges import text
from pgm_dask.stats.states import state_values
from pgm_dask.trees.cpds import MAX_TABLE_CELLS, TableCPD
from pgm_dask.trees.network import Network


@dataclass(frozen=True)
class Node:
    name: str
    states: list[str]
    parents: tuple[int, ...]  # positions in the list of nodes
    rows: Floats  # (combinations of the parents' states, the first parent slowest; states)


def nodes_of(network: Network) -> list[Node]:
    return [
        Node(variable.name, list(map(text, state_values(variable, binning))), cpd.parents, _rows(network, index))
        for index, (variable, binning, cpd) in enumerate(
            zip(network.schema, network.binnings, network.cpds, strict=True)
        )
    ]


def _rows(network: Network, index: int) -> Floats:
    cpd = network.cpds[index]
    shape = network.sizes[[*cpd.parents, index]].tolist()
    if isinstance(cpd, TableCPD):
        return cpd.probabilities.reshape(-1, shape[-1])
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise SettingsError(
            f"The tree of {network.schema[index].name!r} reads {len(cpd.parents)} parents, so its table would pass the "
            f"limit of {MAX_TABLE_CELLS:,} cells. Learn with max_parents or cpd='table', or export the graph alone as "
            ".graphml or .dot."
        )
    table = np.empty(shape)
    for leaf, allowed in cpd.leaves():
        masks = [allowed.get(parent, np.ones(network.sizes[parent], bool)) for parent in cpd.parents]
        table[np.ix_(*masks)] = cpd.probabilities[leaf]
    return table.reshape(-1, shape[-1])
