"""Grows the trees of a model, to the user's limits or to the size that held-out rows choose.

Both ways also return a function that chooses each variable's smoothing, which costs nothing unless it is called.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pgm_dask.engine.table import Table
from pgm_dask.kernels.smoothing import Smoothing
from pgm_dask.learn.jpt.growth import GrownTree, Plan, Search, grow
from pgm_dask.learn.jpt.limits import Limits
from pgm_dask.learn.jpt.tuning import HELD_OUT, Trials, trial_plans

_LARGE_LEAF = 500  # rows; with so many, the choice of splits hardly flatters the rows that it was made on
_FEW_LEAVES = 16  # so few are the data's own structure, and more rows would not add to them

Grown = tuple[list[GrownTree], Callable[[], list[Smoothing]]]


def grow_to_best_size(
    sample: Table, search: Search, plans: Sequence[Plan], limits: Limits, targets: list[int]
) -> Grown:
    """The size that best explains the targets given the other variables; or, without targets, whole rows."""
    everything = range(len(sample.schema))
    trials = _grown_trials(sample, search, plans[0].seed, limits)
    leaves = trials.size(targets or everything, with_weights=len(targets) in (0, len(everything)))
    on_all_rows = int(leaves / (1 - HELD_OUT)) if leaves > _FEW_LEAVES else leaves
    trees = grow(sample, search, plans, replace(limits, max_leaves=min(on_all_rows, limits.max_leaves)))
    return trees, partial(trials.smoothing, leaves)


def grow_to_limits(sample: Table, search: Search, plans: Sequence[Plan], limits: Limits) -> Grown:
    trees = grow(sample, search, plans, limits)
    leaves = len(trees[0].partition.leaves)

    def tune() -> list[Smoothing]:
        if sample.rows >= _LARGE_LEAF * leaves:
            return Trials.of_tree(sample, trees[0]).smoothing(leaves)
        return _grown_trials(sample, search, plans[0].seed, limits).smoothing(leaves)

    return trees, tune


def _grown_trials(sample: Table, search: Search, seed: int, limits: Limits) -> Trials:
    min_leaf = max(round(limits.min_leaf * (1 - HELD_OUT)), min(limits.min_leaf, 3))
    return Trials(sample, grow(sample, search, trial_plans(seed, sample.rows), replace(limits, min_leaf=min_leaf)))
