"""Turns few-valued columns into bit sets."""

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Ints
from pgm_dask.kernels.jit import scratch_kernel


@scratch_kernel
def fill_planes(codes: Codes, first: int, last: int, sizes: Ints, planes: Ints, out: Codes, has_nulls: Bools) -> None:
    """From row planes[v] of the zeroed `out`, if that is not -1: v's observed rows, then those in each state from 1 on.

    With n bytes in a plane, byte i holds rows i, i + n, i + 2n..., so whole vectors are compared and shifted at once.
    """
    width = out.shape[1]
    for variable in range(len(sizes)):
        column, size = codes[variable][first:last], sizes[variable]
        for state in range(size if planes[variable] >= 0 else 0):
            plane, code, flip = out[planes[variable] + state], np.uint8(state or size), state == 0
            for bit in range(8):
                part, mask, met = column[bit * width : (bit + 1) * width], np.uint8(1 << bit), False
                for row in range(len(part)):
                    plane[row] |= mask if (part[row] == code) != flip else np.uint8(0)
                    met |= part[row] == code
                has_nulls[variable] |= met and flip
