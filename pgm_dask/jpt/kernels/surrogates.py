"""Learns where the rows that lack a split's variable should go, from the rows that have it."""

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import scratch_kernel

_PRIOR_ROWS = 4.0  # a level's odds start from those of the whole node, as if from this many rows


def best_guide(
    codes: Codes, sizes: Ints, rows: Ints, variable: int, goes_right: Bools, witnesses: Ints
) -> tuple[int, Floats]:
    """The witness that best predicts the side of the rows that lack `variable`, and P(right | its code).

    A level is judged by its leave-one-out error on the rows that have the variable, and counts for as many rows as it
    will have to guide. The variable itself, which says nothing when it is null, is the guide if no witness helps.
    """
    chances = np.empty(256)
    return _choose(codes, sizes, rows, variable, goes_right, witnesses, np.empty((256, 3)), chances), chances


@scratch_kernel
def _choose(
    codes: Codes, sizes: Ints, rows: Ints, variable: int, goes_right: Bools, witnesses: Ints,
    counts: Floats, chances: Floats,
) -> int:  # fmt: skip
    """`counts` has room for each level's rows that go left, go right, and lack the variable."""
    column, null = codes[variable], sizes[variable]
    rights = observed = 0
    for i in range(len(rows)):
        observed += column[rows[i]] != null
        rights += goes_right[column[rows[i]]]
    overall = (rights + 0.5) / (observed + 1)
    guide, best, prior = variable, 0.0, _PRIOR_ROWS * overall
    for level in range(256):
        chances[level] = overall
    for w in range(len(witnesses) * (observed < len(rows))):
        witness, size = codes[witnesses[w]], sizes[witnesses[w]] + 1
        for level in range(size):
            counts[level, 0] = counts[level, 1] = counts[level, 2] = 0.0
        for i in range(len(rows)):
            code = column[rows[i]]
            counts[witness[rows[i]], 2 * (code == null) + goes_right[code]] += 1.0
        gain = 0.0
        for level in range(size):
            left, right, lacking = counts[level, 0], counts[level, 1], counts[level, 2]
            if left + right:
                others = left + right - 1 + _PRIOR_ROWS
                error = left * ((right + prior) / others) ** 2.0 + right * (1 - (right - 1 + prior) / others) ** 2.0
                gain += lacking * (left * overall**2.0 + right * (1 - overall) ** 2.0 - error) / (left + right)
        if gain > best:
            guide, best = witnesses[w], gain
            for level in range(size):
                chances[level] = (counts[level, 1] + prior) / (counts[level, 0] + counts[level, 1] + _PRIOR_ROWS)
    return guide
