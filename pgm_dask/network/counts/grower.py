"""Grows a decision tree for one column, a level at a time, from counts alone.

The grower asks for counts and is given them. Whether they come from blocks at hand or from a reduction over the cluster
makes no difference to the tree.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints, offsets
from pgm_dask.learning.blocks import Block
from pgm_dask.network.counts.count_tree import CountTree
from pgm_dask.network.kernels.routing import count_nodes, route
from pgm_dask.network.kernels.splitting import score_splits

_LEVEL_CELLS = 2**20  # counts for one level; where more nodes would need more, the weakest splits end in leaves


@dataclass(frozen=True, eq=False)
class TreePlan:
    target: int
    states: int
    candidates: Ints  # the variables that it may split on; the first of equals wins
    sizes: Ints  # of the candidates
    ordered: Bools  # of the candidates
    parameter_cost: float  # the gain that a split needs, for each parameter that it adds
    max_depth: int
    max_leaves: int
    max_parents: int
    required: tuple[int, ...] = ()  # these count towards max_parents, used or not

    @cached_property
    def level_starts(self) -> Ints:
        return offsets(self.sizes + 1)


@dataclass(frozen=True, eq=False)
class Request:
    """Counts, shaped (slots, levels of all candidates, states), of the rows that stop at nodes with a slot."""

    plan: TreePlan
    routes: tuple[Ints, Ints, Ints]  # split, starts, branches of the tree so far
    slot_of_node: Ints
    slots: int

    def count(self, block: Block, nodes: Ints | None = None) -> Ints:
        """`nodes` keeps each row's node from one level to the next; without it, rows start again at the root."""
        plan, nodes = self.plan, np.zeros(block.rows, np.uint32) if nodes is None else nodes
        route(block.codes, *self.routes, nodes)
        if block.weights is not None:
            return self._weighed(block.codes, block.weights, self.slot_of_node[nodes])
        counts = np.zeros((self.slots, plan.level_starts[-1], plan.states), np.int64)
        count_nodes(block.codes, nodes, self.slot_of_node, plan.target, plan.candidates, plan.level_starts, counts)
        return counts

    def _weighed(self, codes: Codes, weights: Floats, slots: Ints) -> Ints:
        plan, tables = self.plan, []
        rows = np.flatnonzero((slots >= 0) & (codes[plan.target] < plan.states))
        slots, targets, weights = slots[rows], codes[plan.target][rows], weights[rows]
        for candidate, levels in zip(plan.candidates, plan.sizes + 1, strict=True):
            entries = (slots * levels + codes[candidate][rows]) * plan.states + targets
            table = np.bincount(entries, weights, self.slots * levels * plan.states).astype(float)
            tables.append(table.reshape(self.slots, levels, plan.states))
        return np.concatenate(tables, axis=1)


Growth = Generator[Request, Ints, CountTree]


def grow_on(blocks: Sequence[Block], plan: TreePlan) -> CountTree:
    growth = grow_by_requests(plan)
    request, nodes = next(growth), [np.zeros(block.rows, np.uint32) for block in blocks]
    while True:
        try:
            request = growth.send(reduce(np.add, map(request.count, blocks, nodes)))
        except StopIteration as finished:
            tree: CountTree = finished.value
            return tree


def grow_by_requests(plan: TreePlan) -> Growth:
    """The plan's candidates must not be empty; a target that is its own only candidate gets a bare root."""
    frontier: Ints = np.zeros(1, np.int64)
    counts: Ints = yield Request(plan, CountTree.root(np.zeros(plan.states, np.int64)).routes, frontier, 1)
    tree = CountTree.root(counts[0, : plan.level_starts[1]].sum(axis=0))
    most_splits = max(_LEVEL_CELLS // (2 * counts.size), 1)
    for depth in range(1, plan.max_depth + 1):
        chosen, gains, choices, goes_left = _choose_splits(plan, tree, counts)
        if not len(chosen):
            break
        parents, counts = frontier[chosen], counts[chosen]
        sides = _side_counts(counts, plan, choices, goes_left)
        children = len(tree.split) + np.arange(2 * len(parents)).reshape(-1, 2)
        tree = tree.with_splits(parents, plan.candidates[choices], plan.sizes[choices], goes_left, sides, gains)
        if depth == plan.max_depth or tree.leaf_count >= plan.max_leaves:
            break
        # Only the smaller child is counted, and the rows that a null stops at the parent; the larger child is the rest.
        parents, children = parents[:most_splits], children[:most_splits]
        counts, sides = counts[:most_splits], sides[:most_splits]
        right_is_smaller = sides[:, 1].sum(axis=1) < sides[:, 0].sum(axis=1)
        smaller = children[:, 0] + right_is_smaller
        slot_of_node = np.full(len(tree.split), -1)
        slot_of_node[np.concatenate([smaller, parents])] = np.arange(2 * len(parents))
        counted = yield Request(plan, tree.routes, slot_of_node, 2 * len(parents))
        counted[len(parents) :] = counts - counted[: len(parents)] - counted[len(parents) :]
        frontier, counts = np.append(smaller, children[:, 1] - right_is_smaller), counted
    return tree


def _choose_splits(plan: TreePlan, tree: CountTree, counts: Ints) -> tuple[Ints, Floats, Ints, Bools]:
    """The frontier's nodes that split, best first, with each one's gain, candidate and left-hand levels."""
    usable = plan.candidates != plan.target
    parameters = np.maximum(np.count_nonzero(counts[:, : plan.level_starts[1]].sum(axis=1), axis=1) - 1, 1)
    costs = plan.parameter_cost * parameters
    while True:
        gains, choices, goes_left = costs.copy(), np.full(len(counts), -1), np.zeros((len(counts), 256), bool)
        score_splits(counts, plan.level_starts, plan.ordered, usable, gains, choices, goes_left)
        chosen = np.argsort(costs - gains, kind="stable")[
            : min(np.sum(choices >= 0), plan.max_leaves - tree.leaf_count)
        ]
        parents = [*dict.fromkeys([*plan.required, *tree.parents, *plan.candidates[choices[chosen]].tolist()])]
        if len(parents) <= plan.max_parents:
            return chosen, gains[chosen], choices[chosen], goes_left[chosen]
        usable = np.isin(plan.candidates, parents[: plan.max_parents])


def _side_counts(counts: Ints, plan: TreePlan, choices: Ints, goes_left: Bools) -> Ints:
    """(nodes, 2, states) the target's counts on each side of each node's split."""
    levels = np.arange(plan.sizes[choices].max())
    real = levels < plan.sizes[choices, None]
    by_level = counts[np.arange(len(counts))[:, None], plan.level_starts[choices, None] + levels * real]
    left = goes_left[:, : len(levels)]
    return np.asarray(np.stack([left & real, ~left & real], axis=1) @ by_level)
