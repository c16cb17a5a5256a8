"""Turns a grown tree into a model of all the rows."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from pgm_dask.core.variables import Variable
from pgm_dask.engine.table import Table
from pgm_dask.kernels.smoothing import Smoothing, Walk
from pgm_dask.learn.jpt.counts import LeafCounts, count_leaves
from pgm_dask.learn.jpt.growth import GrownTree
from pgm_dask.learn.jpt.leaves import fit_leaves, walk_of
from pgm_dask.learn.jpt.spread import by_variable
from pgm_dask.stats.binning import Binning
from pgm_dask.stats.pieces import Pieces
from pgm_dask.trees.joint_tree import JointTree


def fit(table: Table, tree: GrownTree, min_leaf: int, smoothing: Sequence[Smoothing] | None) -> JointTree:
    """The counts stay on the workers. A split that leaves a side short of min_leaf on all the rows is undone."""
    runner, grown = table.runner, tree.partition
    total = table.sum("counts", count_leaves, tree, [variable.size for variable in table.schema], table.rows)
    just_rows = runner.task("counts", attrgetter("rows"), total)
    (counts,), (leaf_rows,) = runner.keep_and_compute([total], [just_rows], "Counting leaves")
    rows, holds = grown.totals(leaf_rows), np.zeros(len(grown), bool)
    holds[grown.splits] = np.minimum(rows[1::2], rows[2::2]) >= min_leaf
    partition, nodes = grown.pruned(holds)
    walk = runner.share(walk_of(partition, grown.spans[nodes]))
    variables = range(len(table.schema))
    pieces = by_variable(table, "leaves", _fit_variable, variables, walk, counts, smoothing, label="Fitting leaves")
    return JointTree(partition, table.binnings, rows[nodes[partition.leaves]], tuple(pieces))


def _fit_variable(
    index: int, variable: Variable, binning: Binning, walk: Walk, counts: LeafCounts, smoothing: list[Smoothing] | None
) -> Pieces:
    return fit_leaves(index, variable, binning, walk, counts.of(index), smoothing[index] if smoothing else None)
