"""Information in tables of counts."""

import math

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import kernel, scratch_kernel


@kernel
def conditional_information(counts: Ints, shapes: Ints, out: Floats) -> None:
    """For tables laid end to end, each of shape (contexts, xs, ys): how x and y depend on each other in each context.

    out[table] is: rows, rows x I(x; y | context), and the degrees of freedom among the states that occur.
    """
    by_x, by_y = np.zeros(256, counts.dtype), np.zeros(256, counts.dtype)
    start = 0
    for table in range(len(shapes)):
        xs, ys = shapes[table, 1], shapes[table, 2]
        for _ in range(shapes[table, 0]):
            rows = 0
            for x in range(xs):
                for y in range(ys):
                    count = counts[start + x * ys + y]
                    by_x[x] += count
                    by_y[y] += count
                    rows += count
            seen_x, seen_y = 0, 0
            for x in range(xs):
                for y in range(ys):
                    count = counts[start + x * ys + y]
                    if count:
                        out[table, 1] += count * math.log(count / by_x[x] * (rows / by_y[y]))
                seen_x, by_x[x] = seen_x + (by_x[x] > 0), 0
            for y in range(ys):
                seen_y, by_y[y] = seen_y + (by_y[y] > 0), 0
            out[table, 0] += rows
            out[table, 2] += max(seen_x - 1, 0) * max(seen_y - 1, 0)
            start += xs * ys


@scratch_kernel
def fill_bitmaps(codes: Codes, first: int, last: int, sizes: Ints, bitmaps: Ints, out: Codes, has_nulls: Bools) -> None:
    """From row bitmaps[v] of the zeroed `out`, unless that is -1: v's observed rows, then those in each bin from 1 on.

    With n bytes in a bitmap, byte i holds rows i, i + n, i + 2n..., so whole vectors are compared and shifted at once.
    """
    width = out.shape[1]
    for variable in range(len(sizes)):
        column, size = codes[variable][first:last], sizes[variable]
        for state in range(size if bitmaps[variable] >= 0 else 0):
            bitmap, code, flip = out[bitmaps[variable] + state], np.uint8(state or size), state == 0
            for bit in range(8):
                part, mask, met = column[bit * width : (bit + 1) * width], np.uint8(1 << bit), False
                for row in range(len(part)):
                    bitmap[row] |= mask if (part[row] == code) != flip else np.uint8(0)
                    met |= part[row] == code
                has_nulls[variable] |= met and flip
