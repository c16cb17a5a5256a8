"""Turns a grown tree into a model of all the rows: counts by reduction, then pieces by variable and links by leaf."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.engine.tasks import Task
from pgm_dask.jpt.joint_tree import JointTree
from pgm_dask.jpt.kernels.smoothing import Smoothing, Walk
from pgm_dask.jpt.learning.forests import Forest, ForestSearch
from pgm_dask.jpt.learning.growth import GrownTree, SortedRows, sorted_rows
from pgm_dask.jpt.learning.leaf_counts import LeafCounts, count_leaves
from pgm_dask.jpt.learning.leaf_marginals import fit_pieces, heavy_tails, walk_of
from pgm_dask.jpt.learning.link_fitting import fit_links, joined_links
from pgm_dask.jpt.learning.link_layouts import Layout, lay_out_links
from pgm_dask.jpt.links import Links
from pgm_dask.jpt.pieces import Pieces
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.by_variable import by_variable
from pgm_dask.learning.coded_table import CodedTable

Smoothings = Sequence[Smoothing] | None  # by variable


class Setting(NamedTuple):
    """What all trial trees are fitted with."""

    schema: Schema
    binnings: tuple[Binning, ...]
    forests: ForestSearch
    smoothing: Smoothings


def fit_leaves(
    table: CodedTable, sample: CodedTable, tree: GrownTree, min_leaf: int, smoothing: Smoothings,
    forests: ForestSearch | None = None,
) -> JointTree:  # fmt: skip
    """With `forests` the leaves are linked. A split that leaves a side short of min_leaf on all the rows is undone.

    The counts stay on the workers.
    """
    runner, grown = table.runner, tree.partition
    runs = np.array_split(np.arange(len(grown.leaves)), min(2 * runner.threads, len(grown.leaves)))
    layouts = _layouts(sample, tree, forests, runs, table.rows / sample.rows) if forests else []
    shapes = runner.task("forest", _forests, layouts) if forests else ()
    total = table.sum("counts", count_leaves, tree, [v.size for v in table.schema], table.rows, None, shapes)
    just_rows = runner.task("counts", attrgetter("rows"), total)
    (counts, *layouts), (leaf_rows,) = runner.keep_and_compute([total, *layouts], [just_rows], "Counting leaves")
    rows, holds = grown.totals(leaf_rows), np.zeros(len(grown), bool)
    holds[grown.splits] = np.minimum(rows[1::2], rows[2::2]) >= min_leaf
    if forests and not holds[grown.splits].all():  # counts of cells add up over leaves, but those of groups do not
        return fit_leaves(table, sample, tree.pruned(holds), min_leaf, smoothing, forests)
    partition, nodes = grown.pruned(holds)
    walk, variables = runner.share(walk_of(partition, grown.leaf_ranges[nodes])), range(len(table.schema))
    shared = walk, counts, smoothing, heavy_tails(table.schema)
    pieces = by_variable(table, "leaves", _fit_variable, variables, *shared, label="Fitting leaves")
    plain = JointTree(partition, table.binnings, rows[nodes[partition.leaves]], tuple(pieces))
    if not forests:
        return plain
    tasks = [
        runner.task("links", fit_links, own, counts, run, _bin_masses(plain, run), forests)
        for own, run in zip(layouts, runs, strict=True)
    ]
    return replace(plain, links=joined_links(runner.compute(tasks, "Linking leaves")))


def fit_trial(sample: CodedTable, tree: GrownTree, setting: Task, parts: int) -> Task:
    """The same steps on the rows that the tree grew from, with no round between them. `setting` gives a `Setting`."""
    runner, (block,), leaves = sample.runner, sample.blocks, np.arange(len(tree.partition.leaves))
    runs, rows = np.array_split(leaves, min(parts, len(leaves))), runner.task("route", sorted_rows, block, tree)
    layouts = [runner.task("forest", _trial_layouts, block, tree, rows, setting, run) for run in runs]
    unlinked = runner.task("leaves", _trial_leaves, block, tree, rows, setting, layouts)
    links = [runner.task("links", _trial_links, unlinked, setting, *own) for own in zip(layouts, runs, strict=True)]
    return runner.task("links", _linked_trial, unlinked, links)


def _trial_layouts(block: Block, tree: GrownTree, rows: SortedRows, setting: Setting, leaves: Ints) -> list[Layout]:
    return lay_out_links(block, tree, rows, setting.forests, leaves, 1.0)


def _trial_leaves(
    block: Block, tree: GrownTree, rows: SortedRows, setting: Setting, layouts: list[list[Layout]]
) -> tuple[JointTree, LeafCounts]:
    (schema, binnings, _, smoothing), partition = setting, tree.partition
    counts = count_leaves(block, tree, [v.size for v in schema], block.rows, rows.order.copy(), _forests(layouts))
    walk = walk_of(partition, partition.leaf_ranges)
    pieces = [_fit_variable(v, schema[v], binnings[v], walk, counts, smoothing, {}) for v in range(len(schema))]
    return JointTree(partition, binnings, counts.rows, tuple(pieces)), counts


def _trial_links(
    unlinked: tuple[JointTree, LeafCounts], setting: Setting, layouts: list[Layout], leaves: Ints
) -> Links:
    return fit_links(layouts, unlinked[1], leaves, _bin_masses(unlinked[0], leaves), setting.forests)


def _linked_trial(unlinked: tuple[JointTree, LeafCounts], links: list[Links]) -> JointTree:
    return replace(unlinked[0], links=joined_links(links))


def _layouts(
    sample: CodedTable, tree: GrownTree, forests: ForestSearch, runs: Sequence[Ints], scale: float
) -> list[Task]:
    runner, (block,) = sample.runner, sample.blocks
    rows = runner.task("route", sorted_rows, block, tree)
    return [runner.task("forest", lay_out_links, block, tree, rows, forests, run, scale) for run in runs]


def _forests(layouts: list[list[Layout]]) -> list[Forest]:
    return [layout.forest for run in layouts for layout in run]


def _fit_variable(
    index: int, variable: Variable, binning: Binning, walk: Walk, counts: LeafCounts, smoothing: Smoothings,
    tails: dict[int, Floats],
) -> Pieces:  # fmt: skip
    own, others = smoothing[index] if smoothing else None, {v: (tails[v], counts.of(v)) for v in tails}
    return fit_pieces(index, variable, binning, walk, counts.of(index), own, others)


def _bin_masses(tree: JointTree, leaves: Ints) -> Floats:
    """(leaves, bins of all variables) probabilities."""
    return np.hstack([own.by_bin(leaves, binning) for own, binning in zip(tree.pieces, tree.binnings, strict=True)])
