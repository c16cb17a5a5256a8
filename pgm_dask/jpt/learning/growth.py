"""Grows trees one depth a round. Tasks search a few candidate variables each; the driver alone assembles the trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.seeds import row_uniforms
from pgm_dask.jpt.kernels.grouping import Routes, group_rows
from pgm_dask.jpt.kernels.surrogates import best_surrogate
from pgm_dask.jpt.learning.limits import Limits
from pgm_dask.jpt.partition import Partition
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable

_LEAST_GAIN = 1e-12  # anything smaller is rounding


@dataclass(frozen=True)
class Plan:
    """What sets one tree apart from the others that grow beside it."""

    seed: int
    held_out: tuple[float, float] = (0.0, 0.0)  # it never sees the rows whose draw falls in this range
    varied: bool = False  # if so, chance has a say in its splits

    def divided(self, block: Block) -> tuple[Ints, Ints]:
        """The rows that the tree grows from, and those that it holds out."""
        low, high = self.held_out
        rows = np.arange(block.rows, dtype=np.uint32)
        if low == high:
            return rows, rows[:0]
        draws = row_uniforms(self.seed, block.start, block.rows)
        is_held = (low <= draws) & (draws < high)
        return rows[~is_held], rows[is_held]


class Search(Protocol):
    @property
    def candidates(self) -> Ints:
        """The variables that may be split on, in order."""

    @property
    def surrogate_candidates(self) -> Ints:
        """The variables that may serve in surrogate splits."""

    def best(
        self, block: Block, order: Ints, bounds: Ints, candidates: Ints, min_leaf: int, plan: Plan, depth: int
    ) -> tuple[Floats, Ints, Bools]:
        """For each node, whose rows are `bounds` of `order`: the best gain a row, its variable, and its sides."""


class Splits(NamedTuple):
    """A split for each of some nodes."""

    gain: Floats
    rows: Ints
    variable: Ints
    goes_right: Bools
    surrogate: Ints
    chances: Floats


@dataclass(frozen=True, eq=False)
class GrownTree:
    plan: Plan
    sizes: Ints  # bins of each variable
    partition: Partition
    surrogate: Ints  # with `chances`, how each split draws a side for a null
    chances: Floats
    worth: Floats  # rows times gain, but no more than the parent's; -inf for a leaf

    @cached_property
    def ranks(self) -> Ints:
        """The order in which growing best first would have made the splits."""
        return np.argsort(np.argsort(-self.worth, kind="stable"))

    def grouped(self, block: Block, rows: Ints) -> tuple[Ints, Floats]:
        """Sorts the rows by leaf. For each node: its bounds among them, and the nats spent on sides for nulls."""
        partition = self.partition
        routes = Routes(
            partition.variable, partition.goes_right, self.surrogate, self.chances, partition.depth, self.plan.seed
        )
        return group_rows(block.codes, self.sizes, int(block.start), routes, rows)

    def with_leaves(self, most: int) -> "GrownTree":
        partition, nodes = self.partition.pruned(self.ranks < most - 1)
        worth = np.where(partition.variable >= 0, self.worth[nodes], -np.inf)
        return replace(
            self, partition=partition, surrogate=self.surrogate[nodes], chances=self.chances[nodes], worth=worth
        )


def grow(sample: CodedTable, search: Search, plans: Sequence[Plan], limits: Limits) -> list[GrownTree]:
    """`sample` is one block, which stays on the workers."""
    runner, (block,) = sample.runner, sample.blocks
    shares = min(-(-max(runner.threads, 2) // len(plans)), len(search.candidates))
    groups = [search.candidates[first::shares].copy() for first in range(shares)]
    trees = [_root(plan, sample) for plan in plans]
    for depth in range(limits.max_depth if groups else 0):
        fronts = {t: nodes for t, tree in enumerate(trees) if len(nodes := _open_nodes(tree, depth, limits))}
        if not fronts:
            break
        tasks = [
            runner.task("split", _search, block, trees[t], nodes, search, group, limits.min_leaf, depth)
            for t, nodes in fronts.items()
            for group in groups
        ]
        found = iter(runner.compute(tasks, f"Growing depth {depth + 1}"))
        for t, nodes in fronts.items():
            trees[t] = _extended(trees[t], nodes, _winners([next(found) for _ in groups]), limits)
    return [tree.with_leaves(limits.max_leaves) for tree in trees]


def _root(plan: Plan, sample: CodedTable) -> GrownTree:
    width = int(sample.sizes.max()) + 1
    partition = Partition(np.array([-1]), np.zeros((1, width), bool))
    chances = np.zeros((1, width if sample.has_nulls else 1), np.float32)  # most of what each round sends out
    return GrownTree(plan, sample.sizes, partition, np.array([0]), chances, np.array([-np.inf]))


def _open_nodes(tree: GrownTree, depth: int, limits: Limits) -> Ints:
    """Nodes at this depth whose split could still be among the best max_leaves - 1."""
    nodes: Ints = np.flatnonzero(tree.partition.depth == depth)
    earliest = np.where(nodes > 0, tree.ranks[tree.partition.parent[nodes]] + 1, 0)
    return nodes[earliest < limits.max_leaves - 1]


def _search(
    block: Block, tree: GrownTree, nodes: Ints, search: Search, candidates: Ints, min_leaf: int, depth: int
) -> Splits:
    order, _ = tree.plan.divided(block)
    bounds = tree.grouped(block, order)[0][nodes]
    gain, variable, goes_right = search.best(block, order, bounds, candidates, min_leaf, tree.plan, depth)
    surrogate, chances = variable.copy(), np.full(goes_right.shape, 0.5, np.float32)
    has_nulls = {v: block.codes[v].max() == tree.sizes[v] for v in np.unique(variable[variable >= 0])}
    for i, (first, end) in enumerate(bounds.tolist()):
        if has_nulls.get(variable[i]):
            rows = order[first:end]
            surrogate[i], chances[i] = best_surrogate(
                block.codes, tree.sizes, rows, variable[i], goes_right[i], search.surrogate_candidates
            )
    goes_right, chances = goes_right[:, : tree.partition.goes_right.shape[1]], chances[:, : tree.chances.shape[1]]
    return Splits(gain, bounds[:, 1] - bounds[:, 0], variable, goes_right, surrogate, chances)


def _winners(offers: list[Splits]) -> Splits:
    """Ties go to the first variable by name, however the candidates were shared out."""
    stacked = Splits._make(np.stack(field) for field in zip(*offers, strict=True))
    winner = np.lexsort((stacked.variable, -stacked.gain), axis=0)[0]
    return Splits._make(field[winner, np.arange(len(winner))] for field in stacked)


def _extended(tree: GrownTree, nodes: Ints, splits: Splits, limits: Limits) -> GrownTree:
    good = splits.gain >= max(limits.min_gain, _LEAST_GAIN)
    nodes, splits = nodes[good], Splits._make(field[good] for field in splits)
    ceiling = np.where(nodes > 0, tree.worth[tree.partition.parent[nodes]], np.inf)

    def filled(old: np.ndarray, values: np.ndarray, blank: float) -> np.ndarray:
        new = np.concatenate([old, np.full((2 * len(nodes), *old.shape[1:]), blank, old.dtype)])
        new[nodes] = values
        return new

    variable = filled(tree.partition.variable, splits.variable, -1)
    return replace(
        tree,
        partition=Partition(variable, filled(tree.partition.goes_right, splits.goes_right, False)),
        surrogate=filled(tree.surrogate, splits.surrogate, 0),
        chances=filled(tree.chances, splits.chances, 0),
        worth=filled(tree.worth, np.minimum(splits.gain * splits.rows, ceiling), -np.inf),
    )
