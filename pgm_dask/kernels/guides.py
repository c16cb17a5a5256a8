"""Learns where the rows that lack a split's variable should go, from the rows that have it."""

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.kernels.jit import kernel

_PRIOR_ROWS = 4.0  # a level's odds start from those of the whole node, as if from this many rows


@kernel
def best_guide(
    codes: Codes, sizes: Ints, rows: Ints, variable: int, goes_right: Bools, witnesses: Ints
) -> tuple[int, Floats]:
    """The witness that best predicts the side of the rows that lack `variable`, and P(right | its code).

    A level is judged by its leave-one-out error on the rows that have the variable, and counts for as many rows as it
    will have to guide. The variable itself, which says nothing when it is null, is the guide if no witness helps.
    """
    column, null = codes[variable], sizes[variable]
    rights = observed = 0
    for row in rows:
        observed += column[row] != null
        rights += goes_right[column[row]]
    overall = (rights + 0.5) / (observed + 1)
    guide, best, chances = variable, 0.0, np.full(256, overall)
    for witness in witnesses[: len(witnesses) * (observed < len(rows))]:
        counts = np.zeros((sizes[witness] + 1, 3))  # left, right, null
        for row in rows:
            counts[codes[witness, row], 2 if column[row] == null else int(goes_right[column[row]])] += 1
        gain = 0.0
        for level in range(len(counts)):
            left, right, lacking = counts[level, 0], counts[level, 1], counts[level, 2]
            others, prior = left + right - 1 + _PRIOR_ROWS, _PRIOR_ROWS * overall
            error = left * ((right + prior) / others) ** 2 + right * (1 - (right - 1 + prior) / others) ** 2
            gain += lacking * (left * overall**2 + right * (1 - overall) ** 2 - error) / max(left + right, 1.0)
        if gain > best:
            guide, best = witness, gain
            for level in range(len(counts)):
                left, right = counts[level, 0], counts[level, 1]
                chances[level] = (right + _PRIOR_ROWS * overall) / (left + right + _PRIOR_ROWS)
    return guide, chances
