"""Trees as CPDs: given an order, each variable gets a tree over the variables before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.seeds import row_uniforms
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.counts.column_trees import grow_trees, strongest
from pgm_dask.network.counts.grower import TreePlan, grow_on
from pgm_dask.network.cpds import TreeCPD
from pgm_dask.network.kernels.routing import route
from pgm_dask.network.knowledge import Knowledge

_SCREENED = 128
_MAX_DEPTH, _MAX_LEAVES = 32, 1024
_HELD_OUT = 0.15
_TUNED_MEMBERS = 4  # a mixture averages its members' noise away, so it is tuned as a (small) mixture
_COSTS = np.array([16, 11, 8, 6, 4.5, 3.5, 2.5, 1.8, 1.2])  # of a parameter, in nats; the first of equals wins
_STRENGTHS = 2.0 ** np.arange(7, -1, -1)


@dataclass(frozen=True, eq=False)
class TreeMaker:
    sizes: Ints
    ordered: Bools
    information: Floats
    knowledge: Knowledge

    def plan(self, target: int, position: Ints, cost: float) -> TreePlan:
        required = self.knowledge.required[target]
        allowed = self.knowledge.allowed[target] & (position < position[target])
        chosen = np.union1d(strongest(target, self.information, allowed, _SCREENED), required).astype(np.int64)
        return TreePlan(
            target=target,
            states=int(self.sizes[target]),
            candidates=chosen,
            sizes=self.sizes[chosen],
            ordered=self.ordered[chosen],
            parameter_cost=cost,
            max_depth=_MAX_DEPTH,
            max_leaves=_MAX_LEAVES,
            max_parents=self.knowledge.max_parents,
            required=required,
        )

    def plans(self, position: Ints, cost: float) -> list[TreePlan]:
        return [self.plan(target, position, cost) for target in range(len(position))]


def tune(sample: CodedTable, maker: TreeMaker, orders: Sequence[Ints], seed: int) -> tuple[float, float]:
    """The cost of a parameter and the strength of shrinkage that give held-out rows the highest likelihood."""
    runner, shared = sample.runner, sample.runner.share(maker)
    halves = runner.task("hold-out", _hold_out, sample.blocks[0], seed)
    groups = np.array_split(np.arange(len(maker.sizes)), 8)
    members = [
        runner.task("tune", sum, [runner.task("tree", _held_out_scores, halves, shared, order, g) for g in groups])
        for order in orders[:_TUNED_MEMBERS]
    ]
    (scores,) = runner.compute([runner.task("tune", _mixed, members)], "Choosing the size of trees")
    cost, strength = np.unravel_index(np.argmax(scores), scores.shape)
    return float(_COSTS[cost]), float(_STRENGTHS[strength])


def grow_members(
    table: CodedTable, maker: TreeMaker, orders: Sequence[Ints], cost: float, strength: float
) -> list[list[TreeCPD]]:
    """The CPDs for each order. The members of a mixture are tasks; a single network's trees are."""
    if len(orders) == 1 or not table.fits_a_task:
        return [[tree.as_cpd(strength) for tree in grow_trees(table, maker.plans(order, cost))] for order in orders]
    shared = table.runner.share(maker)
    tasks = [table.runner.task("member", _grow_member, table.blocks, shared, order, cost, strength) for order in orders]
    return table.runner.compute(tasks, "Growing the members")


def _grow_member(blocks: list[Block], maker: TreeMaker, order: Ints, cost: float, strength: float) -> list[TreeCPD]:
    return [grow_on(blocks, plan).as_cpd(strength) for plan in maker.plans(order, cost)]


def _hold_out(block: Block, seed: int) -> tuple[Block, Block]:
    held = row_uniforms(seed, 0, block.rows) < _HELD_OUT
    return block.take(np.flatnonzero(~held)), block.take(np.flatnonzero(held))


def _held_out_scores(halves: tuple[Block, Block], maker: TreeMaker, order: Ints, targets: Ints) -> Floats:
    """(costs, strengths, held-out rows) log-likelihood. One tree serves all costs: a dearer one cuts it shorter."""
    train, held = halves
    scores = np.zeros((len(_COSTS), len(_STRENGTHS), held.rows), np.float32)
    for target in targets.tolist():
        tree = grow_on([train], maker.plan(target, order, float(_COSTS.min())))
        stops = np.zeros(held.rows, np.uint32)
        route(held.codes, *tree.routes, stops)
        logs = np.log(tree.shrunk(_STRENGTHS), dtype=np.float32)
        logs = np.pad(logs, [(0, 0), (0, 0), (0, 1)]).reshape(len(_STRENGTHS), -1)  # a null scores nothing
        for by_strength, stop_of_node in zip(scores, tree.stops(_COSTS), strict=True):
            by_strength += logs.take(stop_of_node[stops] * (maker.sizes[target] + 1) + held.codes[target], axis=1)
    return scores


def _mixed(members: list[Floats]) -> Floats:
    return np.asarray(logsumexp(members, axis=0).sum(axis=-1, dtype=float))
