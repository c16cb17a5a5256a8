"""The cells that a numeric column's line is cut into, and how a value is spread inside its cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.model_file import stored

TAIL_POWER = 3  # the heaviest whole power with a finite variance


@stored("grid")
@dataclass(frozen=True, eq=False)
class Grid:
    """Cell i is [edges[i], edges[i + 1]), and a value is uniform inside it.

    Two equal edges make a point mass. The first and last cells reach to infinity: there, a share
    (1 + d / tail_scale) ** -TAIL_POWER lies further than d from the finite edge. On a `whole` grid the edges are
    half-integers, and an integer has the mass of the unit around it.
    """

    edges: Floats
    tail_scale: float
    whole: bool
    never_negative: bool  # if so the first cell holds just the negative values, which models keep all but impossible

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def is_point(self) -> Bools:
        return np.asarray(self.edges[:-1] == self.edges[1:])

    def cells(self, positions: Floats) -> Ints:
        """The cell of each finite position."""
        cells = np.searchsorted(self.edges[1:-1], positions, side="right")
        return np.asarray(cells - (self.is_point[cells - 1] & (positions == self.edges[cells])))

    def share(self, cells: Ints, lows: Floats, highs: Floats) -> Floats:
        """P(low <= x <= high | cell), for bounds inside the cell."""
        left, right = self.edges[cells], self.edges[cells + 1]
        with np.errstate(all="ignore"):
            share = np.where(left == right, 1.0, (highs - lows) / (right - left))
        for tail, near, width in self._tail_spans(cells, lows, highs):
            share[tail] = self._between(near, width)
        return share

    def log_density(self, cells: Ints, positions: Floats) -> Floats:
        """Of a position given its cell: a mass for integers and point masses, else a density."""
        result: Floats = self._log_inverse_widths[cells]
        for tail, near, _ in self._tail_spans(cells, positions, positions):
            if self.whole:  # from the distance, since far out a float cannot hold position + 0.5
                result[tail] = np.log(self._between(np.maximum(near - 0.5, 0), np.ones(len(near))))
            else:
                decay = (TAIL_POWER + 1) * np.log1p(near / self.tail_scale)
                result[tail] = np.log(TAIL_POWER / self.tail_scale) - decay
        return result

    def quantile(self, cells: Ints, lows: Floats, highs: Floats, shares: Floats) -> Floats:
        """The position below which lies `share` of the mass in [low, high], for bounds inside the cell."""
        with np.errstate(invalid="ignore"):
            result = lows + shares * (highs - lows)
        for tail, near, width in self._tail_spans(cells, lows, highs):
            upper = cells[tail] > 0
            outward = np.where(upper, shares[tail], 1 - shares[tail])
            left_over = 1 - outward * (1 - (1 + width / (self.tail_scale + near)) ** -TAIL_POWER)
            with np.errstate(divide="ignore"):
                step = (self.tail_scale + near) * (left_over ** (-1 / TAIL_POWER) - 1)
            result[tail] = np.where(upper, lows[tail] + step, highs[tail] - step)
        if self.whole:
            return np.asarray(np.clip(np.ceil(result - 0.5), lows + 0.5, highs - 0.5))
        return np.clip(result, lows, highs)

    def moments(self, cells: Ints, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Mean and variance within [low, high], for bounds inside the cell."""
        with np.errstate(invalid="ignore"):
            means = (lows + highs) / 2
            variances = np.maximum((highs - lows) ** 2 - self.whole, 0) / 12
        for tail, near, width in self._tail_spans(cells, lows, highs):
            # A Pareto law of power 3 cut to [a, a / r], in forms that stay exact as r nears 0 or 1.
            a = self.tail_scale + near
            r = a / (a + width)
            spread = 1 + r + r * r
            step = a * (1 - r) * (1 + 2 * r) / (2 * spread)
            wide = width > self.whole  # a single integer has no spread
            means[tail] = np.where(wide, np.where(cells[tail] > 0, lows[tail] + step, highs[tail] - step), means[tail])
            variances[tail] = wide * 0.75 * (a * (1 - r) / spread) ** 2
        return means, variances

    @cached_property
    def _log_inverse_widths(self) -> Floats:
        return np.asarray(-np.log(np.where(self.is_point, 1.0, np.diff(self.edges))))

    def _between(self, near: Floats, width: Floats) -> Floats:
        """A tail's share from `near` to `near + width` beyond its finite edge."""
        beyond = (1 + near / self.tail_scale) ** -TAIL_POWER
        return np.asarray(beyond * -np.expm1(-TAIL_POWER * np.log1p(width / (self.tail_scale + near))))

    def _tail_spans(self, cells: Ints, lows: Floats, highs: Floats) -> list[tuple[Ints, Floats, Floats]]:
        """For spans in a tail, if any: their indices, distance from the finite edge, and width."""
        tail = np.flatnonzero((cells == 0) | (cells == self.size - 1))
        if not len(tail):
            return []
        near = np.where(cells[tail] > 0, lows[tail] - self.edges[-2], self.edges[1] - highs[tail])
        return [(tail, near, highs[tail] - lows[tail])]
