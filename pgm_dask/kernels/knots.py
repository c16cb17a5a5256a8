"""Fits piecewise-linear CDFs, placing each knot where the error is largest."""

import numpy as np

from pgm_dask.core.arrays import Bools, Floats
from pgm_dask.kernels.jit import kernel


@kernel
def linear_pieces(masses: Floats, base: Floats, joined: Bools, tolerances: Floats) -> Floats:
    """(distributions, cells) heights over `base`, constant between knots. The CDFs are exact at their knots.

    A piece is cut in two while flattening it would lose more than the tolerance, in nats. A cell that is not `joined`
    is a piece by itself, and no piece reaches past a distribution's first or last cell.
    """
    size = len(base)
    heights, ends = np.zeros(masses.shape), np.empty(size + 1, np.int64)
    for d in range(len(masses)):
        mass, fit = masses[d], np.zeros(size)
        low, high = size, 0
        for i in range(size):
            if mass[i] > 0:
                fit[i] = mass[i] * np.log(mass[i] / base[i])
                if joined[i]:
                    low, high = min(low, i), i + 1
        first, pending = 0, 0  # a stack holds the ends of the pieces to the right of `first`
        for i in range(size, 0, -1):
            if i in (size, low, high) or not (joined[i] and joined[i - 1]):
                ends[pending] = i
                pending += 1
        while pending:
            end = ends[pending - 1]
            total = width = exact = 0.0
            for i in range(first, end):
                total, width, exact = total + mass[i], width + base[i], exact + fit[i]
            height = total / width if total > 0 else 0.0
            if end - first > 1 and total > 0 and exact - total * np.log(height) > tolerances[d]:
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
    return heights
