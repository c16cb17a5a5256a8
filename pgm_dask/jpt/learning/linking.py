"""Gives the leaves of a tree their links, for `leaves`.

The sample decides each leaf's forest and groups. All rows are then counted, by `leaf_counts`. Last, the counts become
tables that agree with the leaf's pieces, and a link that gains nothing on left-out rows is dropped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm_dask.columns.far_values import damping
from pgm_dask.core.arrays import Codes, Floats, Ints, normalised, offsets
from pgm_dask.jpt.kernels.link_tables import Side, count_pairs, smooth_table
from pgm_dask.jpt.kernels.pair_scores import Bins
from pgm_dask.jpt.learning.forests import Forest, ForestSearch, PairGains
from pgm_dask.jpt.learning.growth import GrownTree, SortedRows
from pgm_dask.jpt.links import Links
from pgm_dask.jpt.partition import Partition
from pgm_dask.learning.blocks import Block

_SCORED_ROWS = 2**12  # of a leaf, for its forest: a correlation of 0.05 then shows
_MOST_ENTRIES = 2**21  # in all tables, 8 MB: half is shared out evenly among the leaves, and half by their rows
# A leaf borrows from the rows of an ancestor, this many for each of its own, within limits. A larger leaf needs none.
_LENDERS_A_ROW, _FEWEST_LENDERS, _MOST_LENDERS = 8, 500, 3000
_LEAST_GAIN = 0.5  # nats on left-out rows, for a link to stay
# A variable whose groups reach this many mean deviations from its mean has a long tail; a normal's reach four.
# A table must not lend that tail to another variable's groups. It lends a group a few rows in all.
_LONG_TAIL, _LENT_ROWS = 8, 3.0


class Layout(NamedTuple):
    """A leaf's links before they are counted."""

    forest: Forest
    lent: Ints | None  # the same tables' counts in the neighbouring leaves


def lay_out_links(
    block: Block, tree: GrownTree, rows: SortedRows, search: ForestSearch, leaves: Ints, scale: float
) -> list[Layout]:
    """For some neighbouring leaves. `scale` is how many rows of the table a row of the block stands for."""
    partition, (order, bounds), layouts = tree.partition, rows, []
    counts, known = bounds[:, 1] - bounds[:, 0], dict[int, tuple[Ints, PairGains]]()
    entries = _MOST_ENTRIES // 2 * (1 / len(partition.leaves) + counts / counts[0])
    for node in partition.leaves[leaves].tolist():
        own = order[slice(*bounds[node])]
        gains = search.gains(block.codes.take(search.some_rows(block.codes, own, _SCORED_ROWS), axis=1))
        above = node
        while above and counts[above] - len(own) < min(_LENDERS_A_ROW * len(own) + _FEWEST_LENDERS, _MOST_LENDERS):
            above = int(partition.parent[above])
        if above == node or len(own) * scale > _MOST_LENDERS:
            layouts.append(Layout(search.best(gains, len(own) * scale, entries[node]), None))
            continue
        if above not in known:
            some = search.some_rows(block.codes, np.sort(order[slice(*bounds[above])]), _MOST_LENDERS)
            known[above] = some, search.gains(block.codes.take(some, axis=1))
        some, around = known[above]
        box = _box(partition, node, len(block.codes))
        forest = search.best(gains, len(own) * scale, entries[node], around._replace(tally=around.tally * box))
        inside = np.where(box, forest.groups, forest.sizes[:, None]).astype(np.uint8)
        others = np.setdiff1d(some, own, assume_unique=True)
        layouts.append(Layout(forest, count_pairs(block.codes, others, forest.parents, forest.sizes, inside)))
    return layouts


def fit_links(layouts: Sequence[Layout], counts: Sequence[Ints], masses: Floats, search: ForestSearch) -> Links:
    """For some leaves, from their counts of pairs and their (leaves, bins of all variables) probabilities."""
    fitted = [
        _fit_leaf(*leaf, search.bins, set(search.targets.tolist()))
        for leaf in zip(layouts, counts, masses, strict=True)
    ]
    parents, sizes, groups, tables = zip(*fitted, strict=True)
    return Links(np.array(parents, np.int16), np.array(sizes, np.uint8), np.array(groups), np.concatenate(tables))


def joined_links(parts: Sequence[Links]) -> Links | None:
    """Those of all leaves, from those of runs of them. None if no link was worth keeping."""
    links = Links(*map(np.concatenate, zip(*((p.parents, p.sizes, p.groups, p.tables) for p in parts), strict=True)))
    return links if (links.parents >= 0).any() else None


def _box(partition: Partition, node: int, variables: int) -> np.ndarray:
    """(variables, 256): the codes that the splits above the node allow."""
    box = np.ones((variables, 256), bool)
    while node:
        parent = partition.parent[node]
        sides = partition.goes_right[parent]
        box[partition.variable[parent], : len(sides)] &= sides == (node % 2 == 0)
        node = parent
    return box


def _fit_leaf(
    layout: Layout, counts: Ints, masses: Floats, bins: Bins, targets: set[int]
) -> tuple[Ints, Ints, Codes, Floats]:
    """Roots first, so that each table is fitted to the shares that its parent ended up with."""
    (parents, order, sizes, groups), starts = layout.forest, offsets(layout.forest.entries)
    is_bin, firsts = np.arange(256) < bins.sizes[:, None], offsets(sizes)
    numbered = (groups + firsts[:-1, None])[is_bin]
    shares = np.asarray(np.bincount(numbered, masses, firsts[-1]), float)
    is_alone = np.bincount(numbered, masses * bins.apart[is_bin], firsts[-1]) > shares / 2
    joined = ~is_alone & ~np.roll(is_alone, 1)
    positions = np.bincount(numbered, masses * bins.positions[is_bin], firsts[-1]) / np.maximum(shares, 1e-300)
    distances = np.abs(positions - np.repeat(np.add.reduceat(shares * positions, firsts[:-1]), sizes))
    has_tail = np.maximum.reduceat(distances, firsts[:-1]) > _LONG_TAIL * np.add.reduceat(
        shares * distances, firsts[:-1]
    )
    sides = [
        Side(shares[first:end], joined[first:end], bool(ordered and end - first > 2))
        for first, end, ordered in zip(firsts, firsts[1:], bins.ordered, strict=False)
    ]
    tables, parents = [side.shares for side in sides], parents.copy()
    for v in order[parents[order] >= 0].tolist():
        parent, child, entries, borrowed = sides[parents[v]], sides[v], slice(starts[v], starts[v + 1]), None
        if layout.lent is not None and layout.lent[entries].any():
            lent = layout.lent[entries].reshape(-1, sizes[v]).astype(float)
            rows, columns = normalised(lent.sum(axis=1) + 0.5), normalised(lent.sum(axis=0) + 0.5)
            borrowed, _ = smooth_table(lent, parent._replace(shares=rows), child._replace(shares=columns))
        own = counts[entries].reshape(-1, sizes[v]).astype(float)
        table, gain = smooth_table(own, parent, child, borrowed)
        if gain > _LEAST_GAIN or (own.any() and targets & {v, int(parents[v])}):
            if has_tail[v]:
                table = normalised(table * damping(positions[firsts[v] : firsts[v + 1]], own, _LENT_ROWS))
            if has_tail[u := parents[v]]:
                table = normalised(table * damping(positions[firsts[u] : firsts[u + 1]], own.T, _LENT_ROWS).T)
            tables[v], sides[v] = table.ravel(), child._replace(shares=(parent.shares[:, None] * table).sum(axis=0))
        else:
            parents[v] = -1
    is_linked = (parents >= 0) | np.isin(np.arange(len(sizes)), parents)
    kept = np.concatenate([table if linked else [1.0] for table, linked in zip(tables, is_linked, strict=True)])
    kept = np.where(kept > 0, kept.clip(np.finfo(np.float32).tiny), 0).astype(np.float32)  # rounding makes no zero
    return parents, np.where(is_linked, sizes, 1), (groups * is_linked[:, None])[is_bin], kept
