"""One variable's distribution in every leaf of a tree, stored in a few numbers a leaf."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.core.arrays import Floats, Ints, offsets
from pgm_dask.core.model_file import stored

_CELLS_AT_ONCE = 2**20
_RAKES = 8  # leaves overlap widely, so each round removes most of what is left


@stored("pieces")
@dataclass(frozen=True, eq=False)
class Pieces:
    """P(cell | leaf) is base[cell] times a height that is constant over a piece, a run of cells.

    For a number this is a piecewise-linear CDF. For labels, a run of those that the leaf knows nothing special about
    is one piece.
    """

    base: Floats  # close to the variable's distribution over the whole table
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
        return self._sums(self.base * weights, self.heights)

    def _sums(self, terms: Floats, heights: Floats) -> Floats:
        firsts, ends = self._bounds
        before = np.concatenate([[0], np.cumsum(terms)])
        # A difference of sums could round a tiny cell away, and with it the only support of some evidence.
        inside = np.maximum(before[ends] - before[firsts], terms[firsts])
        return np.add.reduceat(inside * heights, self.starts[:-1])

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

    def by_bin(self, leaves: Ints, binning: Binning) -> Floats:
        """(leaves, bins) probabilities."""
        order = np.argsort(binning.of_cell, kind="stable")
        firsts = np.searchsorted(binning.of_cell[order], np.arange(binning.size))
        return np.vstack([np.add.reduceat(cells[:, order], firsts, axis=1) for _, cells in self.batches(leaves)])

    def mixed(self, weights: Floats) -> Floats:
        """The weighted sum of the leaves' distributions."""
        total = np.zeros(len(self.base))
        for leaves, probabilities in self.batches(np.flatnonzero(weights)):
            total += np.einsum("l,lc->c", weights[leaves], probabilities)
        return total

    def raked(self, weights: Floats) -> "Pieces":
        """With a factor on each cell, so that the leaves mixed by these weights give `base` back.

        Smoothing moves each leaf a little, and the moves need not cancel.
        """
        (firsts, ends), lengths = self._bounds, np.diff(self.starts)
        base, heights, shares = self.base, self.heights, np.repeat(weights, lengths)
        for _ in range(_RAKES):
            steps = np.bincount(firsts, shares * heights, len(base) + 1) - np.bincount(ends, shares * heights)
            base = base * np.clip(self.base / np.maximum(base * steps.cumsum()[:-1], 1e-300), 0.25, 4)
            heights = heights / np.repeat(self._sums(base, heights), lengths)
        return replace(self, base=base, heights=heights)
