"""From stored values to cells."""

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
def find_cells(positions: Floats, edges: Floats, missing: int, out: Ints) -> None:
    """The compiled twin of Grid.cells; a position that is not finite gets `missing`."""
    for row in range(len(positions)):
        position = positions[row]
        cell, span = 0, len(edges) - 1
        while span > 1:  # no branch on the data, which the processor could not predict
            half = span >> 1
            cell += half * (edges[np.uint32(cell + half)] <= position)
            span -= half
        if cell > 0 and edges[cell - 1] == position:
            cell -= 1
        out[row] = cell if abs(position) < np.inf else missing
