"""Step 1 of MidBN: a decision tree for each column."""

import math
from collections.abc import Sequence

import numpy as np

from pgm_dask.columns.binning import is_ordered
from pgm_dask.core.arrays import Bools, Floats, Ints, top
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.counts.count_tree import CountTree
from pgm_dask.network.counts.grower import Request, TreePlan, grow_by_requests, grow_on
from pgm_dask.network.counts.reductions import PairTests
from pgm_dask.network.knowledge import Knowledge

SCREENED = 64  # a tree looks at this many other columns, the most dependent ones
_MAX_DEPTH, _MAX_LEAVES = 8, 128
_TREES_IN_A_ROUND = 64  # each may hold 8 MB of counts on the driver


def dependency_trees(table: CodedTable, dependence: PairTests, knowledge: Knowledge) -> list[CountTree]:
    """A split must gain what BIC charges for its parameters."""
    ordered = ordered_variables(table)
    plans = []
    for target, size in enumerate(table.sizes.tolist()):
        candidates = strongest(target, dependence.information, knowledge.allowed[target], SCREENED)
        cost = (math.log(table.rows) + math.log(len(candidates))) / 2
        plan = TreePlan(
            target,
            size,
            candidates,
            table.sizes[candidates],
            ordered[candidates],
            cost,
            _MAX_DEPTH,
            _MAX_LEAVES,
            SCREENED,
        )
        plans.append(plan)
    return grow_trees(table, plans)


def ordered_variables(table: CodedTable) -> Bools:
    return np.array([is_ordered(variable) for variable in table.schema])


def strongest(target: int, information: Floats, allowed: Bools, most: int) -> Ints:
    """The allowed variables that say most about the target, in index order; the target itself if there is none."""
    others = np.flatnonzero(allowed)
    if len(others) > most:
        others = np.sort(others[top(information[target, others], most)])
    return others if len(others) else np.array([target])


def grow_trees(table: CodedTable, plans: Sequence[TreePlan]) -> list[CountTree]:
    """A task for each tree where a worker can hold the table; else a reduction for each level of all trees."""
    if table.fits_a_task:
        tasks = [table.runner.task("tree", grow_on, table.blocks, plan) for plan in plans]
        return table.runner.compute(tasks, "Growing a tree for each column")
    batches = (plans[first : first + _TREES_IN_A_ROUND] for first in range(0, len(plans), _TREES_IN_A_ROUND))
    return [tree for batch in batches for tree in _grow_by_reductions(table, batch)]


def _grow_by_reductions(table: CodedTable, plans: Sequence[TreePlan]) -> list[CountTree]:
    growths = [grow_by_requests(plan) for plan in plans]
    requests = {index: next(growth) for index, growth in enumerate(growths)}
    trees: dict[int, CountTree] = {}
    while requests:
        shared = table.runner.share(tuple(requests.values()))
        (counted,) = table.runner.compute([table.sum("counts", _count_all, shared)], "Growing a level of each tree")
        for index, counts in zip(list(requests), counted, strict=True):
            try:
                requests[index] = growths[index].send(counts.copy())
            except StopIteration as finished:
                trees[index] = finished.value
                del requests[index]
    return [trees[index] for index in range(len(plans))]


def _count_all(block: Block, requests: Sequence[Request]) -> list[Ints]:
    return [request.count(block) for request in requests]
