"""The search for splits that separate clusters, for `learn_clusters`. Where it finds none, the node is a cluster."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.jpt.learning.growth import Front
from pgm_dask.jpt.learning.impurity import MOST_IMPURITY_VARIABLES, Criterion, ImpuritySearch, impurity_search
from pgm_dask.jpt.learning.modes import deepest_valley, two_modes
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable


@dataclass(frozen=True, eq=False)
class SeparationSearch:
    """A number splits between two modes. Labels split if that explains as much as one whole other column."""

    prepares: ClassVar[bool] = False

    candidates: Ints
    surrogate_candidates: Ints
    by_labels: ImpuritySearch
    numbers: dict[int, Variable]  # those that have a shape
    bins: dict[int, Ints]  # of their cells

    def best(self, block: Block, front: Front, candidates: Ints, prepared: list[Any]) -> tuple[Floats, Ints, Bools]:
        order, bounds, min_leaf = front.order, front.bounds, front.min_leaf
        labels = candidates[~np.isin(candidates, list(self.numbers))]
        falls, variables, sides = self.by_labels.best(block, front, labels, [])
        counted = min(len(self.candidates), MOST_IMPURITY_VARIABLES)
        explained = counted * (
            falls - 2 / np.maximum(bounds[:, 1] - bounds[:, 0], 1)
        )  # less twice what chance explains
        gains = 1 - 1 / np.maximum(explained, 1)
        for node, (first, end) in enumerate(bounds):
            for variable in np.setdiff1d(candidates, labels):
                gain, goes_right = self._cut(variable, block.cells(variable)[order[first:end]], min_leaf)
                if (gain, -variable) > (gains[node], -variables[node]):
                    gains[node], variables[node], sides[node] = gain, variable, goes_right
        return gains, variables, sides

    def _cut(self, variable: int, cells: Ints, min_leaf: int) -> tuple[float, Bools]:
        bins = self.bins[variable]
        counts = np.bincount(cells, minlength=len(bins))[: len(bins)].astype(float)
        if counts.sum() < 2 * min_leaf or np.count_nonzero(counts) < 2:
            return 0.0, np.zeros(256, bool)
        histogram = self.numbers[variable].histogram(counts)
        tests = deepest_valley(*histogram, min_leaf), two_modes(*histogram, min_leaf, len(self.numbers))
        clearness, rows = max(tests)
        below = np.cumsum(np.bincount(bins, counts))
        nearest = np.flatnonzero(below == below[np.abs(below - rows).argmin()])  # several, across a gap
        last = nearest[len(nearest) // 2]
        goes_right = (np.arange(256) > last) & (np.arange(256) < self.by_labels.sizes[variable])
        return clearness * (min_leaf <= below[last] <= below[-1] - min_leaf), goes_right


def separation_search(table: CodedTable) -> SeparationSearch:
    by_labels = impurity_search(table, [], {}, Criterion(own_weight=0.0, power=0.0))
    numbers = {v: variable for v, variable in enumerate(table.schema) if _has_shape(variable)}
    bins = {v: table.binnings[v].of_cell[: len(variable.means)] for v, variable in numbers.items()}
    return SeparationSearch(by_labels.candidates, by_labels.surrogate_candidates, by_labels, numbers, bins)


def _has_shape(variable: Variable) -> bool:
    """A number with two values has no valley between them, so it is treated as labels are."""
    values = int(np.count_nonzero(variable.counts[: variable.size - variable.null_is_state]))
    return variable.kind != "categorical" and values > 2
