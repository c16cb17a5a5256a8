"""Turns a grown tree into a model of all the rows."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.far_values import damping
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core.arrays import Bools, Floats, Ints, normalised, offsets
from pgm_dask.jpt.joint_tree import JointTree
from pgm_dask.jpt.kernels.knots import linear_pieces
from pgm_dask.jpt.kernels.smoothing import Cells, Counts, Smoother, Smoothing, Walk
from pgm_dask.jpt.learning.growth import GrownTree
from pgm_dask.jpt.learning.leaf_counts import LeafCounts, count_leaves
from pgm_dask.jpt.partition import Partition
from pgm_dask.jpt.pieces import Pieces
from pgm_dask.learning.by_variable import by_variable
from pgm_dask.learning.coded_table import CodedTable


def fit(table: CodedTable, tree: GrownTree, min_leaf: int, smoothing: Sequence[Smoothing] | None) -> JointTree:
    """The counts stay on the workers. A split that leaves a side short of min_leaf on all the rows is undone."""
    runner, grown = table.runner, tree.partition
    total = table.sum("counts", count_leaves, tree, [variable.size for variable in table.schema], table.rows)
    just_rows = runner.task("counts", attrgetter("rows"), total)
    (counts,), (leaf_rows,) = runner.keep_and_compute([total], [just_rows], "Counting leaves")
    rows, holds = grown.totals(leaf_rows), np.zeros(len(grown), bool)
    holds[grown.splits] = np.minimum(rows[1::2], rows[2::2]) >= min_leaf
    partition, nodes = grown.pruned(holds)
    walk = runner.share(walk_of(partition, grown.leaf_ranges[nodes]))
    variables = range(len(table.schema))
    pieces = by_variable(table, "leaves", _fit_variable, variables, walk, counts, smoothing, label="Fitting leaves")
    return JointTree(partition, table.binnings, rows[nodes[partition.leaves]], tuple(pieces))


def _fit_variable(
    index: int, variable: Variable, binning: Binning, walk: Walk, counts: LeafCounts, smoothing: list[Smoothing] | None
) -> Pieces:
    return fit_leaves(index, variable, binning, walk, counts.of(index), smoothing[index] if smoothing else None)


_CELLS_AT_ONCE = 2**18
_PIECE_LOSS = 3e-4  # nats a row that one piece of a smoothed CDF may lose
_RAW_PIECE_LOSS = 2.0  # nats over all of a leaf's rows: without smoothing, a finer fit would follow the noise
_FEW_LABELS = 64  # up to this many, each is stored
_LABELS_STORED = 2**21  # beyond it, at most this many over all leaves
_TELLING_RATIO = 1.5  # and only those whose share differs from the whole table's by this factor


_UNSMOOTHED = Smoothing(0.1)  # for a leaf that never saw a variable: all but exactly its parent's frequencies


def among(members: int, smoothing: Smoothing) -> Smoothing:
    """Averaging trees smooths too: N of them are taken to be worth the square root of N times the rows."""
    strength, width, floor = smoothing
    return Smoothing(strength / members**0.5, width / members**0.1, floor / members**0.5)


def smoothing_record(schema: Schema, smoothing: Sequence[Smoothing] | None) -> dict[str, Any]:
    """What a model says was chosen."""
    return {"smoothing": {v.name: one._asdict() for v, one in zip(schema, smoothing, strict=True)}} if smoothing else {}


def walk_of(partition: Partition, leaf_ranges: Ints) -> Walk:
    """`leaf_ranges` says which leaves of the counted tree make up each node."""
    nodes = partition.depth_first
    parents = partition.parent[nodes]
    admits = partition.goes_right[parents] == (nodes % 2 == 0)[:, None]
    return Walk(
        partition.depth[nodes], leaf_ranges[nodes], partition.variable[nodes] < 0, partition.variable[parents], admits
    )


def cells_of(index: int, variable: Variable, binning: Binning, counts: Counts, smooth: bool) -> Cells:
    totals = np.bincount(counts.cells, counts.counts, variable.size).astype(float)
    joined = np.full(variable.size, variable.kind != "categorical")
    joined &= ~variable.is_spike
    joined[list(variable.far)] = False
    joined[-1] &= not variable.null_is_state
    base = variable.marginal(smooth) if smooth else normalised(totals)
    return Cells(index, binning.of_cell.astype(np.int64), base, joined)


def fit_leaves(
    index: int, variable: Variable, binning: Binning, walk: Walk, counts: Counts, smoothing: Smoothing | None
) -> Pieces:
    """Without smoothing, a leaf has its own frequencies, or its parent's if it never saw the variable."""
    layout = cells_of(index, variable, binning, counts, smoothing is not None)
    leaf_ranges = walk.leaf_ranges[walk.is_leaf]
    rows = np.diff(offsets(counts.counts)[counts.starts[leaf_ranges]]).ravel()
    lengths, knots, heights = [], [], []
    step = max(_CELLS_AT_ONCE // variable.size, 1)
    for batch, masses in enumerate(Smoother(walk, layout, counts).leaves(smoothing or _UNSMOOTHED, step)):
        leaves = slice(batch * step, (batch + 1) * step)
        if smoothing and variable.kind != "categorical":
            own = _dense(counts, leaf_ranges[leaves], variable.size)[:, : len(variable.means)]
            masses[:, : own.shape[1]] *= damping(variable.centres(variable.outliers), own, smoothing.strength)
            masses = normalised(masses)
        if not smoothing:
            masses = np.where(
                rows[leaves, None] > 0, normalised(_dense(counts, leaf_ranges[leaves], variable.size)), masses
            )
        if isinstance(variable, Gridded):
            losses = np.full(len(masses), _PIECE_LOSS) if smoothing else _RAW_PIECE_LOSS / np.maximum(rows[leaves], 1)
            dense = linear_pieces(masses, layout.base, layout.joined, losses)
        elif smoothing and variable.size > _FEW_LABELS:
            dense = _pooled(masses, layout.base, len(leaf_ranges) / _LABELS_STORED)
        else:
            dense = np.divide(masses, layout.base, out=np.zeros(masses.shape), where=masses > 0)
        is_knot: Bools = np.diff(dense, prepend=-1.0) != 0
        lengths.append(is_knot.sum(axis=1))
        knots.append(np.nonzero(is_knot)[1].astype(np.min_scalar_type(variable.size)))
        heights.append(dense[is_knot])
    return Pieces(layout.base, offsets(np.concatenate(lengths)), np.concatenate(knots), np.concatenate(heights))


def _dense(counts: Counts, leaf_ranges: Ints, size: int) -> Floats:
    """For neighbouring leaf_ranges of leaves."""
    bounds = counts.starts[leaf_ranges]
    entries = slice(bounds[0, 0], bounds[-1, 1])
    places = np.repeat(np.arange(len(leaf_ranges)) * size, bounds[:, 1] - bounds[:, 0]) + counts.cells[entries]
    return np.asarray(np.bincount(places, counts.counts[entries], len(leaf_ranges) * size), float).reshape(-1, size)


def _pooled(masses: Floats, base: Floats, least: float) -> Floats:
    """Heights over `base`, with one height for all labels that are unlikely or unremarkable."""
    heights = masses / base
    is_telling = (masses >= least) & ((heights > _TELLING_RATIO) | (heights < 1 / _TELLING_RATIO))
    is_pooled = (masses > 0) & ~is_telling
    shared = (masses * is_pooled).sum(axis=1) / np.maximum((base * is_pooled).sum(axis=1), 1e-300)
    return np.where(is_pooled, shared[:, None], heights)
