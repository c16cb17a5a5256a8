"""From stored values to cells. These are the loops over rows behind `locating` and `learning.coding`."""

import numpy as np

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.jit import kernel


@kernel
def tally(keys: Ints, counts: Ints) -> None:
    """counts[key] += 1. Four tallies side by side, since repeats of one key would wait on each other."""
    lanes = np.zeros((len(counts), 4), np.int64)
    for row in range(len(keys)):
        lanes[np.uint32(keys[row]), row & 3] += 1
    for key in range(len(counts)):
        counts[key] += lanes[key, 0] + lanes[key, 1] + lanes[key, 2] + lanes[key, 3]


@kernel
def translate(keys: Ints, lookup: Ints, out: Ints) -> None:
    """out = lookup[keys], without the 64-bit copy of the keys that NumPy makes."""
    for row in range(len(keys)):
        out[row] = lookup[np.uint32(keys[row])]


@kernel
def find_segments(positions: Floats, borders: Floats, missing: int, out: Ints) -> None:
    """The compiled twin of Grid.segments; a position that is not finite gets `missing`."""
    for row in range(len(positions)):
        position = positions[row]
        segment, left = 0, len(borders) - 1
        while left > 1:  # no branch on the data, which the processor could not predict
            half = left >> 1
            segment += half * (borders[np.uint32(segment + half)] <= position)
            left -= half
        out[row] = segment if abs(position) < np.inf else missing
