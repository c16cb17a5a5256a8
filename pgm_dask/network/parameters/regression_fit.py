"""Fits regression CPDs, a task for each column: an additive fit on its parents, then a tree on what that leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints, normalised
from pgm_dask.core.seeds import row_uniforms, stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.cpds import RegressionCPD, TreeCPD
from pgm_dask.network.graph import Parents
from pgm_dask.network.kernels.routing import route
from pgm_dask.network.parameters import nulls
from pgm_dask.network.parameters.additive import Cases, corrected, regress
from pgm_dask.network.parameters.features import Features
from pgm_dask.network.parameters.residual_fit import fit_residual_tree
from pgm_dask.tables.row_weights import copies

_REGRESSED_ROWS = (
    2**12,
    2**14,
)  # in two stages. It has few coefficients; more rows are left to the pair tables and the tree
_FEWEST_TREE_ROWS = 50
_EM_WORK, _FEWEST_STEPS, _MOST_STEPS = 2**24, 2, 30  # rows x bins x parents over all steps; 30 settle with 85% nulls
_WHOLE_SHARE = 0.5  # with fewer, the rows lost would cost more than the blur
_RAKINGS = 4
_DRAWN_ROWS = 2**10  # in a task


@dataclass(frozen=True, eq=False)
class Filled:
    """Rows with their nulls drawn. Both are (variables, rows)."""

    codes: Codes
    informed: Bools | None  # which values say something about their CPD; None if nothing is drawn yet
    weights: Floats | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """What each variable's CPD may read."""

    features: Sequence[Features]
    ordered: Bools
    additive: Parents
    required: Parents
    splittable: Parents  # the additive parents, and others that only the tree may use
    seed: int
    draw_rate: float = 1.0  # the tree counts each row once, so it gets a draw of so many for each unit of weight

    def fit(self, filled: Filled, child: int, with_tree: bool) -> RegressionCPD:
        parents, own = self.additive[child], self.features[child]
        theirs, size = [self.features[parent] for parent in parents], len(own.basis)
        rows = self._starting_rows(filled.codes, child) if filled.informed is None else filled.informed[child]
        values, columns = filled.codes[child][rows], {v: filled.codes[v][rows] for v in self.splittable[child]}
        if filled.informed is None:  # until nulls are drawn, each takes some other row's value
            columns = {v: _stood_in(column, len(self.features[v].basis)) for v, column in columns.items()}
        codes, weights = (
            [columns[parent] for parent in parents],
            None if filled.weights is None else filled.weights[rows],
        )

        def cases(every: int) -> Cases:
            some, sizes = [column[::every] for column in codes], [len(one.basis) for one in theirs]
            return Cases.of_rows(some, sizes, values[::every], size, None if weights is None else weights[::every])

        whole, strides = cases(1), sorted({-(-len(values) // most) for most in _REGRESSED_ROWS}, reverse=True)
        stages = [cases(every) if every > 1 else whole for every in strides]
        fit = regress(stages, own, theirs, [parent in self.required[child] for parent in parents])
        fit = corrected(fit, whole, own, theirs)
        tree = TreeCPD(np.array([-1], np.int32), np.zeros(2, np.int64), np.empty(0, np.int32), np.zeros((1, size)))
        if with_tree and (candidates := list(self.splittable[child])) and len(values) >= _FEWEST_TREE_ROWS and size > 1:
            sizes, fitted = (
                np.array([len(self.features[v].basis) for v in candidates]),
                fit.probabilities(codes, len(values)),
            )
            stacked, seed = np.array(list(columns.values())), stream(self.seed, f"hold-out {child}")
            drawn: Ints | slice = slice(None)
            if weights is not None:
                drawn, _ = copies(weights, row_uniforms(stream(seed, "draw"), 0, len(weights)), self.draw_rate)
            some = np.ascontiguousarray(stacked[:, drawn])
            tree = fit_residual_tree(
                some, candidates, sizes, self.ordered[candidates], values[drawn], own.joined, fitted[drawn], seed
            )
            if weights is not None:
                tree = _raked(tree, filled.codes.compress(rows, axis=1), fitted[:, :size], whole)
        tree = TreeCPD(tree.split, tree.starts, tree.branches, (tree.probabilities + fit.baseline).astype(np.float32))
        return RegressionCPD(parents, tuple(effect.astype(np.float32) for effect in fit.effects), tree)

    def _starting_rows(self, codes: Codes, child: int) -> Bools:
        """Those with the whole family, if they are many: stand-ins blur effects, and EM is slow to mend that."""
        own, *others = (codes[v] < len(self.features[v].basis) for v in (child, *self.additive[child]))
        whole = np.all([own, *others], axis=0)
        return np.asarray(whole if whole.sum() >= _WHOLE_SHARE * own.sum() else own)


def _raked(tree: TreeCPD, codes: Codes, fitted: Floats, cases: Cases) -> TreeCPD:
    """With the noise of a draw taken out of the variable's own shares."""
    nodes, logs = np.zeros(len(fitted), np.uint32), tree.probabilities
    route(codes, tree.split, tree.starts, tree.branches, nodes)
    for _ in range(_RAKINGS):
        expected = cases.weights @ normalised(fitted * np.exp(logs)[nodes])
        logs = logs + np.log((cases.totals + 0.1) / (expected + 0.1))
    return replace(tree, probabilities=logs)


def fit_regressions(sample: CodedTable, plan: Plan, children: Sequence[int]) -> list[RegressionCPD]:
    """On a sample without nulls, or else for all the variables: by expectation-maximisation, a round for each step."""
    runner, shared, steps = sample.runner, sample.runner.share(plan), 0
    if len(children) == len(sample.sizes) and sample.has_nulls:
        work = sample.rows * sum(
            size * (len(parents) + 8) for size, parents in zip(sample.sizes.tolist(), plan.additive, strict=True)
        )
        steps = int(np.clip(_EM_WORK // work, _FEWEST_STEPS, _MOST_STEPS))
    filled = runner.task("fill", _as_filled, sample.blocks[0])
    for step in range(steps):
        cpds = runner.task(
            "regression",
            list,
            [runner.task("regression", Plan.fit, shared, filled, child, False) for child in children],
        )
        firsts, seed = range(0, sample.rows, max(_DRAWN_ROWS, sample.rows // 16)), stream(plan.seed, f"fill {step}")
        parts = [
            runner.task("fill", _draw, sample.blocks[0], filled, cpds, slice(first, first + firsts.step), seed)
            for first in firsts
        ]
        (filled,) = runner.keep([runner.task("fill", _joined, parts, sample.blocks[0])], "Accounting for nulls")
    tasks = [runner.task("regression", Plan.fit, shared, filled, child, True) for child in children]
    return runner.compute(tasks, "Fitting a regression for each column")


def _as_filled(block: Block) -> Filled:
    return Filled(block.codes, None, block.weights)


def _stood_in(codes: Codes, size: int) -> Codes:
    is_null, observed = codes == size, codes[codes < size]
    return np.where(is_null, np.resize(observed if len(observed) else np.zeros(1, np.uint8), len(codes))[::-1], codes)


def _draw(block: Block, filled: Filled, cpds: list[RegressionCPD], rows: slice, seed: int) -> Filled:
    codes = filled.codes[:, rows].copy()
    informed = nulls.advance(Block(rows.start, block.codes[:, rows].copy()), codes, cpds, seed, 2)
    return Filled(codes, informed)


def _joined(parts: list[Filled], block: Block) -> Filled:
    return Filled(
        np.hstack([part.codes for part in parts]), np.hstack([np.asarray(p.informed) for p in parts]), block.weights
    )
