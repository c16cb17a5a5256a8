"""Fits piecewise-linear CDFs for `jpt.learning.leaves`, placing each knot where the error is largest."""

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.jit import scratch_kernel

# Moving a normal distribution by s deviations loses s^2 / 2 nats. A tenth of that is allowed, since in a long tail
# every leaf's error has the same sign.
_SHIFT_SHARE = 0.2


def linear_pieces(masses: Floats, base: Floats, joined: Bools, positions: Floats, tolerances: Floats) -> Floats:
    """(distributions, cells) heights over `base`, constant between knots. The CDFs are exact at their knots.

    A piece is cut in two while flattening it would lose more than the tolerance, in nats, or would move the mean of
    the cells' `positions` by more than as many nats are worth. A cell that is not `joined` is a piece by itself, and no
    piece reaches past a distribution's first or last cell.
    """
    heights = np.empty(masses.shape)
    _fit(masses, base, joined, positions, tolerances, np.empty(len(base)), np.empty(len(base) + 1, np.int64), heights)
    return heights


@scratch_kernel
def _fit(
    masses: Floats,
    base: Floats,
    joined: Bools,
    positions: Floats,
    tolerances: Floats,
    fit: Floats,
    ends: Ints,
    heights: Floats,
) -> None:
    size = len(base)
    for d in range(len(masses)):
        mass, low, high = masses[d], size, 0
        for i in range(size):
            fit[i] = mass[i] * np.log(mass[i] / base[i]) if mass[i] > 0 else 0.0
            if mass[i] > 0 and joined[i]:
                low, high = low if high else i, i + 1
        mean = variance = 0.0
        for i in range(len(positions)):
            mean += mass[i] * positions[i]
        for i in range(len(positions)):
            variance += mass[i] * (positions[i] - mean) * (positions[i] - mean)
        first, pending = 0, 0  # a stack holds the ends of the pieces to the right of `first`
        for i in range(size, 0, -1):
            if (i == size) | (i == low) | (i == high) or not (joined[i] and joined[i - 1]):
                ends[pending] = i
                pending += 1
        while pending:
            end = ends[pending - 1]
            total = width = exact = 0.0
            for i in range(first, end):
                total, width, exact = total + mass[i], width + base[i], exact + fit[i]
            height = total / width if total > 0 else 0.0
            shift = 0.0
            for i in range(first, min(end, len(positions))):
                shift += (mass[i] - height * base[i]) * positions[i]
            is_off = shift * shift > _SHIFT_SHARE * tolerances[d] * variance
            if end - first > 1 and total > 0 and (is_off or exact - total * np.log(height) > tolerances[d]):
                error, largest = 0.0, -1.0
                for i in range(first, end - 1):
                    error += mass[i] - height * base[i]
                    if abs(error) > largest:
                        largest, ends[pending] = abs(error), i + 1
                pending += 1
            else:
                for i in range(first, end):
                    heights[d, i] = height
                first, pending = end, pending - 1
