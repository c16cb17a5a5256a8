"""Merges a number's neighbouring cells, cheapest pair first, which gives its bins at every degree of coarseness."""

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.jit import inner, scratch_kernel

ROWS, RANKS, SCORES, VALUES, PARTNERS = range(5)  # the columns of a table: rows, three sums over them, then counts


@inner
def _n_log_n(count: float) -> float:
    return count * np.log(count) if count > 0 else 0.0


@inner
def _loss(left: Floats, right: Floats, starts: Ints, smoothness: float, variances: Floats) -> float:
    """In nats: what a smooth dependence loses, what any partner loses beyond chance, and the shift in groups' means."""
    a, b = left[ROWS], right[ROWS]
    ranks, scores = left[RANKS] / a - right[RANKS] / b, left[SCORES] / a - right[SCORES] / b
    loss = smoothness * a * b / (a + b) * (12 * ranks**2 + scores**2) / 2  # Ward's criterion on two scales
    difference = left[VALUES] / a - right[VALUES] / b
    for partner in range(len(starts) - 1):
        lost, freedom, here, there = 0.0, -1.0, 0.0, 0.0
        for column in range(starts[partner], starts[partner + 1]):
            lost += _n_log_n(left[column]) + _n_log_n(right[column]) - _n_log_n(left[column] + right[column])
            freedom, here, there = (
                freedom + (left[column] + right[column] > 0),
                here + left[column],
                there + right[column],
            )
            shift = (left[column] * b - right[column] * a) / (a + b) * difference
            loss += max(shift**2 / variances[column] - 0.01, 0.0) * 50  # a tenth of a standard error is free
        lost += _n_log_n(here + there) - _n_log_n(here) - _n_log_n(there)
        loss += max(lost - 0.6 * freedom - 2 * np.sqrt(abs(freedom)) - 2, 0.0)
    return float(loss)


@scratch_kernel
def merge_cells(
    table: Floats,
    starts: Ints,
    is_alone: Bools,
    smoothness: float,
    variances: Floats,
    after: Ints,
    costs: Floats,
    losses: Floats,
    ranks: Ints,
) -> None:
    """For the border before each cell but the first: how many merges came before its own, and what that one lost.

    Partner j's counts are the columns starts[j]..starts[j + 1], and `variances` those of each column's sum of values.
    A cell that `is_alone` is merged last. `after` starts as 1, 2, 3... and `costs` is scratch; the table is used up.
    """
    cells, changed, merged = len(table), -1, -1
    for step in range(cells - 1):
        best, before_best, before, cell = -1, -1, -1, 0
        while after[cell] < cells:
            if step == 0 or cell in (changed, merged):
                costs[cell] = _loss(table[cell], table[after[cell]], starts, smoothness, variances)
                costs[cell] += 1e9 * (is_alone[cell] or is_alone[after[cell]])
            if best < 0 or costs[cell] < costs[best]:
                best, before_best = cell, before
            before, cell = cell, after[cell]
        gone, changed, merged = after[best], before_best, best
        ranks[gone], losses[gone], after[best], is_alone[best] = step, costs[best], after[gone], False
        for column in range(table.shape[1]):
            table[best, column] += table[gone, column]
