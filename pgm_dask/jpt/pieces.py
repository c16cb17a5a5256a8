"""One variable's distribution in every leaf of a tree, stored in a few numbers a leaf."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.core.arrays import Floats, Ints, offsets
from pgm_dask.core.model_file import stored

_CELLS_AT_ONCE = 2**20


@stored("pieces")
@dataclass(frozen=True, eq=False)
class Pieces:
    """P(cell | leaf) is base[cell] times a height that is constant over a piece, a run of cells.

    For a number this is a piecewise-linear CDF. For labels, a run of those that the leaf knows nothing special about
    is one piece.
    """

    base: Floats  # the variable's distribution over the whole table
    starts: Ints  # (leaves + 1,) leaf i has the pieces starts[i]..starts[i + 1], which cover all cells
    knots: Ints  # the first cell of each piece
    heights: Floats

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints]:
        firsts = self.knots.astype(np.intp)
        ends = np.roll(firsts, -1)
        return firsts, np.where(ends == 0, len(self.base), ends)

    def masses(self, weights: Floats) -> Floats:
        """For each leaf, the sum over cells of probability times weight."""
        firsts, ends = self._bounds
        terms = self.base * weights
        before = np.concatenate([[0], np.cumsum(terms)])
        # A difference of sums could round a tiny cell away, and with it the only support of some evidence.
        inside = np.maximum(before[ends] - before[firsts], terms[firsts])
        return np.add.reduceat(inside * self.heights, self.starts[:-1])

    def dense(self, leaves: Ints) -> Floats:
        """(leaves, cells) probabilities."""
        firsts, ends = self._bounds
        lengths = self.starts[leaves + 1] - self.starts[leaves]
        pieces = np.arange(lengths.sum()) + np.repeat(self.starts[leaves] - offsets(lengths)[:-1], lengths)
        heights: Floats = np.repeat(self.heights[pieces], ends[pieces] - firsts[pieces])
        return heights.reshape(-1, len(self.base)) * self.base

    def batches(self, leaves: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The leaves a few at a time, with their dense probabilities."""
        step = max(_CELLS_AT_ONCE // len(self.base), 1)
        for first in range(0, len(leaves), step):
            yield leaves[first : first + step], self.dense(leaves[first : first + step])

    def mixed(self, weights: Floats) -> Floats:
        """The weighted sum of the leaves' distributions."""
        total = np.zeros(len(self.base))
        for leaves, probabilities in self.batches(np.flatnonzero(weights)):
            total += np.einsum("l,lc->c", weights[leaves], probabilities)
        return total
