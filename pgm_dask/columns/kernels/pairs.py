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


@kernel
def weigh_families(codes: Codes, weights: Floats, sizes: Ints, members: Ints, starts: Ints, out: Floats) -> None:
    """Adds each row's weight to its entry in each family's table, unless it lacks a member. Tables lie end to end."""
    first, entries = 0, np.empty(len(weights), np.int64)
    for family in range(len(starts) - 1):
        entries[:], cells = 0, 1
        for member in members[starts[family] : starts[family + 1]]:
            column, size = codes[member], sizes[member]
            for row in range(len(entries)):
                entries[row] = -1 if column[row] == size or entries[row] < 0 else entries[row] * size + column[row]
            cells *= size
        for row in range(len(entries)):
            if entries[row] >= 0:
                out[first + entries[row]] += weights[row]
        first += cells
