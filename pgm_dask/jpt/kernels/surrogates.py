"""Surrogate splits: where the rows that lack a split's variable should go, learned from the rows that have it."""

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import scratch_kernel

# A bin's odds start from the whole node's, worth two rows a side as in the plus-four interval; or less, where the bins
# all but decide the side and that start would send rows astray.
_PRIOR_ROWS = 4.0, 1.0, 0.25


def best_surrogate(
    codes: Codes, sizes: Ints, rows: Ints, variable: int, goes_right: Bools, candidates: Ints
) -> tuple[int, Floats]:
    """The candidate that best predicts the side of the rows that lack `variable`, and P(right | its code).

    A bin is scored by its leave-one-out error on the rows that have the variable, and counts for as many rows as it
    will have to route. The variable itself, which says nothing when it is null, is the surrogate if no other helps.
    """
    chances = np.empty(256)
    return _choose(codes, sizes, rows, variable, goes_right, candidates, np.empty((256, 3)), chances), chances


@scratch_kernel
def _choose(
    codes: Codes, sizes: Ints, rows: Ints, variable: int, goes_right: Bools, candidates: Ints,
    counts: Floats, chances: Floats,
) -> int:  # fmt: skip
    """`counts` has room for each bin's rows that go left, go right, and lack the variable."""
    column, null = codes[variable], sizes[variable]
    rights = observed = 0
    for i in range(len(rows)):
        observed += column[rows[i]] != null
        rights += goes_right[column[rows[i]]]
    overall = (rights + 0.5) / (observed + 1)
    surrogate, best = variable, 0.0
    for bin in range(256):
        chances[bin] = overall
    for w in range(len(candidates) * (observed < len(rows))):
        other, size = codes[candidates[w]], sizes[candidates[w]] + 1
        for bin in range(size):
            counts[bin, 0] = counts[bin, 1] = counts[bin, 2] = 0.0
        for i in range(len(rows)):
            code = column[rows[i]]
            counts[other[rows[i]], 2 * (code == null) + goes_right[code]] += 1.0
        for worth in _PRIOR_ROWS:
            gain, prior = 0.0, worth * overall
            for bin in range(size):
                left, right, lacking = counts[bin, 0], counts[bin, 1], counts[bin, 2]
                if left + right:
                    others = left + right - 1 + worth
                    error = left * ((right + prior) / others) ** 2.0 + right * (1 - (right - 1 + prior) / others) ** 2.0
                    gain += lacking * (left * overall**2.0 + right * (1 - overall) ** 2.0 - error) / (left + right)
            if gain > best:
                surrogate, best = candidates[w], gain
                for bin in range(size):
                    chances[bin] = (counts[bin, 1] + prior) / (counts[bin, 0] + counts[bin, 1] + worth)
    return surrogate
