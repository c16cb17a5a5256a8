"""Grows trees with linked leaves to the size that held-out rows allow, for `learn_jpt`.

A trial tree is cut back step by step. Each size is fitted as a whole model, links and all, and scored on the rows that
the tree never saw. Scores are flat around their best, and a larger tree agrees better with the rows on questions about
a few variables, so the largest size that is about as good is taken.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pgm_dask.columns.binning import is_ordered
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.jpt.joint_tree import JointTree
from pgm_dask.jpt.kernels.smoothing import Smoothing
from pgm_dask.jpt.learning.forests import ForestSearch
from pgm_dask.jpt.learning.growth import GrownTree, Plan, Search, grow
from pgm_dask.jpt.learning.leaves import Setting, fit_trial
from pgm_dask.jpt.learning.limits import Limits
from pgm_dask.jpt.learning.tuning import SCORED_LARGE_LEAVES, Trials, trial_plans
from pgm_dask.jpt.row_scorer import RowScorer
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable

# Small tables take up to five folds to hold out this many rows. A whole row says more than its targets alone.
_HELD_OUT_ROWS, _HELD_OUT_FOR_TARGETS = 600, 1500
_SCORED_ROWS = 2**13  # at most, in a fold
_STEP = 3  # from one size to the next; within it the score of whole rows moves by about a percent
# Each split has passed a test against chance. A tree with so many leaves, of so many rows on average, needs no trial.
_MANY_LEAVES, _AMPLE_ROWS = 16, 100
_TOLERANCE = 0.02  # of the gain over independent columns, which a larger tree may lose
_SIZE_ERRORS = 1.5  # with targets: the standard errors by which a size may lag the best, and be about as good
_SLIGHT_NATS, _SLIGHT_SHARE = 0.002, 0.1  # a lag that changes no answer: in nats a row, and of the targets' loss
_TRIAL_GROUPS = 24  # for a number, at most, in the trials of whole rows: finer tables add about as much at every size


class Recipe(NamedTuple):
    """How to grow and link a tree."""

    search: Search
    forests: ForestSearch
    limits: Limits


class Linked(NamedTuple):
    recipe: Recipe
    trees: list[GrownTree]
    smoothing: list[Smoothing]


Score = Callable[[Schema, RowScorer, Ints], Floats]  # of each of some held-out rows, from their cells


@dataclass(eq=False)
class _Ladder:
    """One recipe's trial trees, one for each fold, and the size reached so far."""

    sample: CodedTable
    recipe: Recipe
    trees: list[GrownTree]

    def __post_init__(self) -> None:
        self.sizes = [max(len(tree.partition.leaves) for tree in self.trees)]
        while self.sizes[-1] > 1:
            self.sizes.append(max(round(self.sizes[-1] / _STEP), 1))
        self._trials = Trials(self.sample, self.trees)
        self._smoothing = self._trials.smoothing(self.sizes[0], SCORED_LARGE_LEAVES)

    def scores(self, sizes: Sequence[int], score: Score, finest: int = 255) -> list[Floats]:
        """For each size, those of the held-out rows, in one round."""
        sample, runner, forests = self.sample, self.sample.runner, replace(self.recipe.forests, finest=finest)
        setting = runner.share(Setting(sample.schema, sample.binnings, forests, self._smoothing))
        cut = [tree.with_leaves(size) for size in sizes for tree in self.trees]
        threads_a_leaf, tasks = runner.threads / (sum(sizes) * len(self.trees)), []
        for tree in cut:
            fitted = fit_trial(sample, tree, setting, math.ceil(threads_a_leaf * len(tree.partition.leaves)))
            tasks.append(runner.task("size", _score_trial, *sample.blocks, setting, tree.plan, fitted, score))
        found, folds = runner.compute(tasks, "Choosing the size"), len(self.trees)
        return [np.concatenate(found[first : first + folds]) for first in range(0, len(found), folds)]

    def size_for_rows(self) -> int:
        """Steps down while that gains. More threads score more sizes at once, and reach the same one."""
        if _MANY_LEAVES <= self.sizes[0] <= self.sample.rows // _AMPLE_ROWS:
            return self.sizes[0]
        gains, place, at_once = list[float](), 0, max(self.sample.runner.threads // len(self.trees), 2)
        while place + 1 < len(self.sizes):
            if place + 1 >= len(gains):
                scores = self.scores(self.sizes[len(gains) :][:at_once], _row_gains, _TRIAL_GROUPS)
                gains += [float(own.sum()) / max(len(own), 1) for own in scores]
            if gains[place + 1] < gains[place] * (1 + _TOLERANCE * (gains[place] > 0)):
                break
            place += 1
        return self.sizes[place]

    def finished(self, plans: Sequence[Plan], leaves: int, regrow: bool) -> Linked:
        """With many rows the trial tree is kept: the fifth that it never saw would hardly move its splits."""
        search, _, limits = self.recipe
        if len(self.trees) == len(plans) == 1 and not regrow:
            trees = [replace(self.trees[0].with_leaves(leaves), plan=plans[0])]
        else:
            trees = grow(self.sample, search, plans, replace(limits, max_leaves=leaves))
        smoothing = self._smoothing if leaves == self.sizes[0] else self._trials.smoothing(leaves, SCORED_LARGE_LEAVES)
        return Linked(self.recipe, trees, smoothing)


def grow_for_rows(sample: CodedTable, recipe: Recipe, plans: Sequence[Plan]) -> Linked:
    """The size that explains whole rows."""
    ladder = _ladder(sample, recipe, trial_plans(plans[0].seed, sample.rows, _HELD_OUT_ROWS))
    return ladder.finished(plans, ladder.size_for_rows(), regrow=False)


def grow_for_targets(sample: CodedTable, aimed: Recipe, general: Recipe, plans: Sequence[Plan]) -> Linked:
    """The size that predicts the targets, of the `aimed` tree; or the `general` one if it predicts them better.

    That happens where the other columns are easier to model given a target than the target is given them.
    """
    folds = trial_plans(plans[0].seed, sample.rows, _HELD_OUT_FOR_TARGETS)
    score = partial(_target_gains, aimed.forests.targets)
    ladder, rival = _ladder(sample, aimed, folds), _ladder(sample, general, folds)
    scores, rival_size = ladder.scores(ladder.sizes, score), rival.size_for_rows()
    (theirs,) = rival.scores([rival_size], score)
    best = max(scores, key=np.sum)
    if _is_behind(best, theirs, 0):
        return rival.finished(plans, rival_size, regrow=False)
    largest = next(own for own in scores if not _is_behind(own, best, _SIZE_ERRORS))
    place = max(place for place, own in enumerate(scores) if _is_alike(own, largest))
    return ladder.finished(plans, ladder.sizes[place], regrow=True)


def _ladder(sample: CodedTable, recipe: Recipe, folds: list[Plan]) -> _Ladder:
    return _Ladder(sample, recipe, grow(sample, recipe.search, folds, recipe.limits))


def _is_behind(scores: Floats, others: Floats, errors: float) -> bool:
    """By more than so many standard errors of their difference, row by row."""
    lead = others - scores
    return bool(len(lead) and lead.mean() > errors * lead.std() / np.sqrt(len(lead)) + 1e-12)


def _is_alike(scores: Floats, others: Floats) -> bool:
    """Surely, and either way: the further leaves then change no answer, and split on noise."""
    if not len(lag := others - scores):
        return True
    return bool(
        abs(lag.mean()) + lag.std() / np.sqrt(len(lag)) <= min(_SLIGHT_NATS, _SLIGHT_SHARE * abs(others.mean()))
    )


def _score_trial(block: Block, setting: Setting, plan: Plan, fitted: JointTree, score: Score) -> Floats:
    schema, (seen, held) = setting.schema, plan.divided(block)
    if not len(seen):  # one fold of a tiny table may hold out all of it
        return np.zeros(0)
    held = held[:: -(-len(held) // _SCORED_ROWS) or 1]
    return score(schema, RowScorer(fitted), np.array([block.cells(v)[held] for v in range(len(schema))], np.int32))


def _row_gains(schema: Schema, scorer: RowScorer, cells: Ints) -> Floats:
    """Nats over independent columns."""
    alone = [np.log(np.append(v.marginal(smooth=True), 1))[own] for v, own in zip(schema, cells, strict=True)]
    return np.asarray(scorer.log_probabilities(cells) - np.sum(alone, axis=0))


def _target_gains(targets: Ints, schema: Schema, scorer: RowScorer, cells: Ints) -> Floats:
    """Given the other variables: a label's log-probability, and less half a number's squared standardised error."""
    others, gains = cells.copy(), np.zeros(cells.shape[1])
    others[targets] = [[schema[v].size] for v in targets]
    joint = scorer.log_probabilities(others)
    for v in targets.tolist():
        variable = schema[v]
        if is_ordered(variable) and variable.size > 2 and not variable.null_is_state:
            rows, shares = np.flatnonzero(cells[v] < variable.size), variable.marginal(smooth=False)
            values = variable.centres() / (np.abs(variable.centres()).max() or 1.0)
            errors = (scorer.posteriors(others[:, rows], v) * values).sum(axis=1) - values[cells[v, rows]]
            gains[rows] -= errors**2 / (2 * (shares * (values - (shares * values).sum()) ** 2).sum() or 1.0)
        else:
            gains += scorer.log_probabilities(np.where(np.arange(len(cells))[:, None] == v, cells, others)) - joint
    return gains
