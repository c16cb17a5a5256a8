"""Grows the trees of a model, to the user's limits or to the size that held-out rows choose.

Both ways also return a function that chooses each variable's smoothing, which costs nothing unless it is called.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Floats
from pgm_dask.jpt.kernels.smoothing import Counts, Smoother, Smoothing, Walk
from pgm_dask.jpt.learning.growth import GrownTree, Plan, Search, grow
from pgm_dask.jpt.learning.leaf_counts import LeafCounts, count_leaves
from pgm_dask.jpt.learning.leaf_marginals import cells_of, walk_of
from pgm_dask.jpt.learning.limits import Limits
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.by_variable import by_variable
from pgm_dask.learning.coded_table import CodedTable

_LARGE_LEAF = 500  # rows; with so many, the choice of splits hardly flatters the rows that it was made on
_FEW_LEAVES = 16  # so few are the data's own structure, and more rows would not add to them

HELD_OUT = 0.2
_HELD_OUT_ROWS = 4000  # small tables take up to five folds to reach this many
_SCORED_LEAVES, SCORED_LARGE_LEAVES = 512, 32  # are enough to choose two numbers
# Smoothings to choose from, by strength and by one more step: a number's width, or a label's floor. A floor guards
# against a stray label, which else only a strength could do that overrules all small leaves.
_STRENGTHS = [0.25 * 2**power for power in range(24)]
_FOR_NUMBERS = [[Smoothing(s, width) for width in (0.0, 0.25, 0.5, 0.8, 1.2, 1.8, 2.6, 4.0)] for s in _STRENGTHS]
_FOR_LABELS = [[Smoothing(s, floor=floor) for floor in (0.01, 0.1, 0.3, 1.0, 3.0)] for s in _STRENGTHS]
_FIRST_GUESS = 5, 3
_NEGLIGIBLE = 0.002  # nats a row that a smaller tree may lose


@dataclass(frozen=True, eq=False)
class _Trial:
    tree: GrownTree
    fit: LeafCounts
    held: LeafCounts


def trial_plans(seed: int, rows: int, held_out: int = _HELD_OUT_ROWS) -> list[Plan]:
    folds = int(np.clip(np.ceil(held_out / (HELD_OUT * rows)), 1, round(1 / HELD_OUT)))
    return [Plan(seed, (fold * HELD_OUT, (fold + 1) * HELD_OUT)) for fold in range(folds)]


class Trials:
    """Each tree's leaves are counted on the rows it grew from, and on those it held out."""

    def __init__(self, sample: CodedTable, trees: Sequence[GrownTree]) -> None:
        runner, sizes = sample.runner, [variable.size for variable in sample.schema]
        self._sample = sample
        self._trials = runner.keep(
            [runner.task("counts", count_trial, *sample.blocks, t, sizes) for t in trees], "Counting"
        )
        self._settled: dict[int, Smoothing] = {}  # found on the way to the size
        self._most_leaves = max(len(tree.partition.leaves) for tree in trees)

    @classmethod
    def of_tree(cls, sample: CodedTable, tree: GrownTree) -> "Trials":
        """Holds rows out of the leaves only, which spares growing more trees."""
        return cls(sample, [replace(tree, plan=plan) for plan in trial_plans(tree.plan.seed, sample.rows)])

    def smoothing(self, leaves: int, scored: int = _SCORED_LEAVES) -> list[Smoothing]:
        """The best for each variable, in trees cut back to this many leaves."""
        variables = range(len(self._sample.schema))
        left = [v for v in variables if v not in self._settled]
        found = by_variable(
            self._sample, "smooth", choose_smoothing, left, self._trials, leaves, scored, label="Choosing smoothing"
        )
        chosen = self._settled | dict(zip(left, found, strict=True))
        return [chosen[v] for v in variables]

    def size(self, variables: Sequence[int], with_weights: bool) -> int:
        """The fewest leaves that explain the variables about as well as any number does."""
        leaves, runner = self._most_leaves, self._sample.runner
        ((weight_gains, rows),) = runner.compute([runner.task("size", _weight_gains, self._trials, leaves)], "Sizing")
        for _ in range(2):  # the best smoothing and the best size depend on each other
            arguments = self._trials, leaves, self._most_leaves
            found = by_variable(self._sample, "size", _gains, variables, *arguments, label="Choosing the size")
            gains = sum(gains for _, gains in found)
            scores = np.concatenate([[0], np.cumsum(gains + with_weights * weight_gains)])
            before, leaves = leaves, 1 + int(np.argmax(scores >= scores.max() - _NEGLIGIBLE * rows))
            if 2 * leaves > before:
                self._settled = {v: smoothing for v, (smoothing, _) in zip(variables, found, strict=True)}
                break
        return leaves


def count_trial(block: Block, tree: GrownTree, sizes: list[int]) -> _Trial:
    return _Trial(tree, *(count_leaves(block, tree, sizes, block.rows, rows) for rows in tree.plan.divided(block)))


def choose_smoothing(
    index: int, variable: Variable, binning: Binning, trials: list[_Trial], leaves: int, scored: int = _SCORED_LEAVES
) -> Smoothing:
    walks = [_thinned_walk(trial.tree, leaves, scored // len(trials)) for trial in trials]
    cases = [
        (*_smoother(index, variable, binning, t, walk), walk.is_leaf) for t, walk in zip(trials, walks, strict=True)
    ]

    choices = _FOR_LABELS if variable.kind == "categorical" else _FOR_NUMBERS

    @cache
    def score(row: int, column: int) -> float:
        return sum(float(smoother.scores(choices[row][column], held, scored).sum()) for smoother, held, scored in cases)

    row, column = _FIRST_GUESS
    for _ in range(2):
        row = _climb(lambda r: score(r, column), row, len(choices))  # noqa: B023
        column = _climb(partial(score, row), column, len(choices[row]))
    return choices[row][column]


def _climb(score: Callable[[int], float], start: int, size: int) -> int:
    """A local maximum among 0..size, in steps that double while they gain."""
    for direction in (1, -1):
        step = 1
        while step:
            trial = min(max(start + direction * step, 0), size - 1)
            start, step = (trial, 2 * step) if score(trial) > score(start) else (start, step // 2)
    return start


def _smoother(index: int, variable: Variable, binning: Binning, trial: _Trial, walk: Walk) -> tuple[Smoother, Counts]:
    """A smoother of the rows that the trial tree grew from, and the counts of those that it held out."""
    fit = trial.fit.of(index)
    return Smoother(walk, cells_of(index, variable, binning, fit, smooth=True), fit), trial.held.of(index)


def _thinned_walk(tree: GrownTree, leaves: int, most: int) -> Walk:
    """The tree cut back to `leaves`, and of those only `most`, in a few runs that share their ancestors."""
    partition, nodes = tree.partition.pruned(tree.ranks < leaves - 1)
    is_scored = np.arange(len(partition.leaves)) // 4 % -(-len(partition.leaves) // most) == 0
    visited = (partition.totals(is_scored) > 0)[partition.depth_first]
    return Walk._make(field[visited] for field in walk_of(partition, tree.partition.leaf_ranges[nodes]))


def _gains(
    index: int, variable: Variable, binning: Binning, trials: list[_Trial], leaves: int, most: int
) -> tuple[Smoothing, Floats]:
    """The smoothing that suits `leaves`, and what each split then adds to the variable's held-out score."""
    smoothing = choose_smoothing(index, variable, binning, trials, leaves)
    gains = np.zeros(most - 1)
    for trial in trials:
        partition = trial.tree.partition
        walk, scores = walk_of(partition, partition.leaf_ranges), np.empty(len(partition))
        smoother, held = _smoother(index, variable, binning, trial, walk)
        scores[partition.depth_first] = smoother.scores(smoothing, held, np.ones(len(partition), bool))
        gains += _by_rank(trial.tree, scores, most)
    return smoothing, gains


def _weight_gains(trials: list[_Trial], most: int) -> tuple[Floats, int]:
    """What each split adds to the score of the leaves' weights; and the held-out rows.

    A row that lacks the split's variable is on both sides, so it gets back what the draw of one side cost it.
    """
    gains = np.zeros(most - 1)
    for trial in trials:
        partition = trial.tree.partition
        scores = np.log(np.maximum(partition.totals(trial.fit.rows).astype(float), 1)) * partition.totals(
            trial.held.rows
        )
        gains += _by_rank(trial.tree, scores, most, trial.held.drawn[partition.splits])
    return gains, sum(int(trial.held.rows.sum()) for trial in trials)


def _by_rank(tree: GrownTree, scores: Floats, most: int, bonus: Floats | float = 0.0) -> Floats:
    """From the score at each node to the gain of each split, best first."""
    splits, gains = tree.partition.splits, np.zeros(most - 1)
    gains[tree.ranks[splits]] = scores[1::2] + scores[2::2] - scores[splits] + bonus
    return gains


Grown = tuple[list[GrownTree], Callable[[], list[Smoothing]]]


def grow_to_best_size(
    sample: CodedTable, search: Search, plans: Sequence[Plan], limits: Limits, targets: list[int]
) -> Grown:
    """The size that best explains the targets given the other variables; or, without targets, whole rows."""
    everything = range(len(sample.schema))
    trials = _grown_trials(sample, search, plans[0].seed, limits)
    leaves = trials.size(targets or everything, with_weights=len(targets) in (0, len(everything)))
    on_all_rows = int(leaves / (1 - HELD_OUT)) if leaves > _FEW_LEAVES else leaves
    trees = grow(sample, search, plans, replace(limits, max_leaves=min(on_all_rows, limits.max_leaves)))
    return trees, partial(trials.smoothing, leaves)


def grow_to_limits(sample: CodedTable, search: Search, plans: Sequence[Plan], limits: Limits) -> Grown:
    trees = grow(sample, search, plans, limits)
    leaves = len(trees[0].partition.leaves)

    def tune() -> list[Smoothing]:
        if sample.rows >= _LARGE_LEAF * leaves:
            return Trials.of_tree(sample, trees[0]).smoothing(leaves, SCORED_LARGE_LEAVES)
        return _grown_trials(sample, search, plans[0].seed, limits).smoothing(leaves)

    return trees, tune


def _grown_trials(sample: CodedTable, search: Search, seed: int, limits: Limits) -> Trials:
    min_leaf = max(round(limits.min_leaf * (1 - HELD_OUT)), min(limits.min_leaf, 3))
    return Trials(sample, grow(sample, search, trial_plans(seed, sample.rows), replace(limits, min_leaf=min_leaf)))
