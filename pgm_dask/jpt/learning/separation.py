"""The search for splits that separate clusters. Where it finds none, the node is a cluster."""

from dataclasses import dataclass

import numpy as np

from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.jpt.learning.growth import Plan
from pgm_dask.jpt.learning.impurity import MOST_JUDGES, Criterion, ImpuritySearch, impurity_search
from pgm_dask.jpt.learning.modes import deepest_valley, two_heaps
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable


@dataclass(frozen=True, eq=False)
class SeparationSearch:
    """A number splits between two heaps. Labels split if that explains as much as one whole other column."""

    candidates: Ints
    witnesses: Ints
    by_labels: ImpuritySearch
    edges: dict[int, Floats]  # of each number's cells
    levels: dict[int, Ints]  # and of those cells

    def best(
        self, block: Block, order: Ints, spans: Ints, candidates: Ints, min_leaf: int, plan: Plan, depth: int
    ) -> tuple[Floats, Ints, Bools]:
        labels = candidates[~np.isin(candidates, list(self.edges))]
        falls, variables, sides = self.by_labels.best(block, order, spans, labels, min_leaf, plan, depth)
        judges = min(len(self.candidates), MOST_JUDGES)
        explained = judges * (falls - 2 / np.maximum(spans[:, 1] - spans[:, 0], 1))  # less twice what chance explains
        gains = 1 - 1 / np.maximum(explained, 1)
        for node, (first, end) in enumerate(spans):
            for variable in np.setdiff1d(candidates, labels):
                gain, goes_right = self._cut(variable, block.cells(variable)[order[first:end]], min_leaf)
                if (gain, -variable) > (gains[node], -variables[node]):
                    gains[node], variables[node], sides[node] = gain, variable, goes_right
        return gains, variables, sides

    def _cut(self, variable: int, cells: Ints, min_leaf: int) -> tuple[float, Bools]:
        edges, levels = self.edges[variable], self.levels[variable]
        counts = np.bincount(cells, minlength=len(levels))[: len(levels)].astype(float)
        if counts.sum() < 2 * min_leaf or np.count_nonzero(counts) < 2:
            return 0.0, np.zeros(256, bool)
        tests = deepest_valley(edges, counts, min_leaf), two_heaps(edges, counts, min_leaf, len(self.edges))
        clearness, rows = max(tests)
        below = np.cumsum(np.bincount(levels, counts))
        nearest = np.flatnonzero(below == below[np.abs(below - rows).argmin()])  # several, across a gap
        last = nearest[len(nearest) // 2]
        goes_right = (np.arange(256) > last) & (np.arange(256) < self.by_labels.sizes[variable])
        return clearness * (min_leaf <= below[last] <= below[-1] - min_leaf), goes_right


def separation_search(table: CodedTable) -> SeparationSearch:
    by_labels = impurity_search(table, [], {}, Criterion(own_weight=0.0, power=0.0))
    edges = {v: _edges(variable) for v, variable in enumerate(table.schema) if _has_shape(variable)}
    levels = {v: table.binnings[v].of_cell[: len(edges[v]) - 1] for v in edges}
    return SeparationSearch(by_labels.candidates, by_labels.witnesses, by_labels, edges, levels)


def _has_shape(variable: Variable) -> bool:
    """A number with two values has no valley between them, so it is judged as labels are."""
    values = int(np.count_nonzero(variable.counts[: variable.size - variable.null_is_state]))
    return variable.kind != "categorical" and values > 2


def _edges(variable: Variable) -> Floats:
    """Each of a few integers reaches halfway to its neighbours. The tails hold no training row, and get no width."""
    if isinstance(variable, Gridded):
        return np.clip(variable.grid.edges, variable.grid.edges[1], variable.grid.edges[-2])
    assert isinstance(variable, Labelled)
    values = np.pad(np.array(variable.labels.to_pylist(), float), 1, "reflect", reflect_type="odd")
    return np.asarray((values[:-1] + values[1:]) / 2)
