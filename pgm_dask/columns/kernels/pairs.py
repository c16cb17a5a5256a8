"""Counts and sums over pairs of binned columns. `codes` is (variables, rows), with a variable's size for a null."""

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints
from pgm_dask.core.jit import kernel


@kernel
def count_pairs(codes: Codes, sizes: Ints, pairs: Ints, counts: Ints) -> None:
    """Writes each pair's table, of the rows that have both, end to end into `counts`."""
    lanes, at = np.zeros((2**16, 2), np.int32), 0  # two tallies, since repeats of one entry would wait on each other
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        first, second, width = codes[a], codes[b], sizes[b] + 1
        for row in range(len(first)):
            lanes[np.uint32(first[row] * width + second[row]), row & 1] += 1
        for entry in range((sizes[a] + 1) * width):
            if entry < sizes[a] * width and entry % width < sizes[b]:
                counts[at] = lanes[entry, 0] + lanes[entry, 1]
                at += 1
            lanes[entry, 0] = lanes[entry, 1] = 0


@kernel
def sum_by_bin(codes: Ints, values: Floats, sums: Floats) -> None:
    """sums[code] += value, without the 64-bit copy of the codes that NumPy makes."""
    for row in range(len(codes)):
        sums[codes[row]] += values[row]
