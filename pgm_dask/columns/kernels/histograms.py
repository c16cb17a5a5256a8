"""Tells a histogram's real steps and spikes from its sampling noise.

`gridding` cuts where the density changes, and `grid_shares` evens out the counts.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.jit import scratch_kernel


def density_changes(positions: Floats, before: Ints, significant: float, min_rows: int, most: int) -> Ints:
    """The edges, among `positions`, of up to `most` stretches of even density. `before` counts the rows below each.

    A stretch is cut in two, wide ones first, while that gains `significant` nats. It has no rows, or `min_rows`.
    """
    stretches = np.zeros((2 * most - 1, 2), np.int64)
    stretches[0, 1] = len(positions) - 1
    return np.unique(stretches[: _halve(positions, before, significant, min_rows, stretches)])


@scratch_kernel
def _halve(positions: Floats, before: Ints, significant: float, min_rows: int, stretches: Ints) -> int:
    """`stretches` is a queue, whose length is returned."""
    done, queued = 0, 1
    while done < queued < len(stretches):
        first, last = stretches[done, 0], stretches[done, 1]
        rows, cut = before[last] - before[first], 0
        best = rows * np.log(rows / (positions[last] - positions[first])) + significant if rows else np.inf
        for middle in range(first + 1, last):
            left, right = before[middle] - before[first], before[last] - before[middle]
            if not (0 < left < min_rows or 0 < right < min_rows):
                fit = left * np.log((left + (left == 0)) / (positions[middle] - positions[first]))
                fit += right * np.log((right + (right == 0)) / (positions[last] - positions[middle]))
                if fit > best:
                    best, cut = fit, middle
        if cut:
            stretches[queued, 0], stretches[queued + 1, 1] = first, last
            stretches[queued, 1] = stretches[queued + 1, 0] = cut
            queued += 2
        done += 1
    return queued


def averaged_histogram(counts: Floats, widths: Floats, cost: float, longest: int, spare: float) -> Floats:
    """Expected counts, averaged over every way to merge neighbouring cells into bins of even density.

    A way weighs in by its likelihood, less `cost` nats a bin. A bin has at most `longest` cells, and `spare` rows more
    than it was seen to have. Summing forward and backward takes cells times `longest` steps.
    """
    if not len(counts):
        return counts

    def ahead(values: Floats, beyond: float) -> Floats:
        """(cells, longest): at [first, extra], the value of cell first + extra."""
        return sliding_window_view(np.append(values, np.full(longest - 1, beyond)), longest)

    rows = np.cumsum(ahead(counts, 0), axis=1)
    densities = (rows + spare) / np.cumsum(ahead(widths, 0), axis=1)
    fits = rows * np.log(densities) - cost
    before, after = np.zeros(len(counts) + 1), np.zeros(len(counts) + 1)
    _sum_ways(fits, before, after)
    shares = np.exp(before[:-1, None] + fits + ahead(after[1:], -np.inf) - before[-1])
    covering = np.cumsum((shares * densities)[:, ::-1], axis=1)[:, ::-1]  # all bins from `first` that reach this far
    cells = np.arange(len(counts))[:, None] + np.arange(longest)
    return np.asarray(np.bincount(cells.ravel(), covering.ravel())[: len(counts)] * widths)


@scratch_kernel
def _sum_ways(fits: Floats, before: Floats, after: Floats) -> None:
    """For each edge, the log weight of all ways to bin the cells before it, and those after it."""
    size, longest = fits.shape
    for done in range(1, size + 1):
        forward = backward = -np.inf
        for extra in range(longest if longest < done else done):
            forward = np.logaddexp(forward, before[done - extra - 1] + fits[done - extra - 1, extra])
            backward = np.logaddexp(backward, after[size - done + extra + 1] + fits[size - done, extra])
        before[done], after[size - done] = forward, backward
