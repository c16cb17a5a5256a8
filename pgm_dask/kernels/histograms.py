"""Takes the sampling noise out of a fine histogram, and keeps its real steps and spikes."""

import numpy as np

from pgm_dask.core.arrays import Floats
from pgm_dask.kernels.jit import kernel


@kernel
def averaged_histogram(counts: Floats, widths: Floats, cost: float, longest: int) -> Floats:
    """Expected counts, averaged over every way to merge neighbouring cells into bins of even density.

    A way weighs in by its likelihood, less `cost` nats a bin. A bin has at most `longest` cells, and half a row more
    than it was seen to have. Summing forward and backward takes cells times `longest` steps.
    """
    size = len(counts)
    fits, densities = np.full((size, longest), -np.inf), np.zeros((size, longest))
    for first in range(size):
        rows = width = 0.0
        for extra in range(min(longest, size - first)):
            rows, width = rows + counts[first + extra], width + widths[first + extra]
            densities[first, extra] = (rows + 0.5) / width
            fits[first, extra] = rows * np.log(densities[first, extra]) - cost
    before, after = np.full(size + 1, -np.inf), np.full(size + 1, -np.inf)
    before[0] = after[size] = 0.0
    for first in range(size):
        mirrored = size - 1 - first
        for extra in range(min(longest, size - first)):
            before[first + extra + 1] = np.logaddexp(before[first + extra + 1], before[first] + fits[first, extra])
        for extra in range(min(longest, first + 1)):
            after[mirrored] = np.logaddexp(after[mirrored], after[mirrored + extra + 1] + fits[mirrored, extra])
    expected = np.zeros(size)
    for first in range(size):
        density = 0.0
        for extra in range(min(longest, size - first) - 1, -1, -1):
            share = np.exp(before[first] + fits[first, extra] + after[first + extra + 1] - before[size])
            density += share * densities[first, extra]
            expected[first + extra] += density * widths[first + extra]
    return expected
