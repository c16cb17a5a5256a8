"""Turns a leaf's counts of pairs into tables that agree with its pieces, for `leaves`.

A link that gains nothing on left-out rows is dropped.
"""

from collections.abc import Sequence

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints, normalised, offsets
from pgm_dask.jpt.kernels.link_tables import Side, smooth_table
from pgm_dask.jpt.kernels.pair_scores import Bins
from pgm_dask.jpt.learning.forests import ForestSearch
from pgm_dask.jpt.learning.leaf_counts import LeafCounts
from pgm_dask.jpt.learning.link_layouts import Layout
from pgm_dask.jpt.learning.means import keeping_means
from pgm_dask.jpt.learning.telling_nulls import typical_counts, with_null_rows
from pgm_dask.jpt.links import Links

_LEAST_GAIN = 0.5  # nats on left-out rows, for a link to stay
# A variable whose groups reach this many mean deviations from its mean has a long tail; a normal's reach four.
# A table must not lend that tail to another variable's groups.
_LONG_TAIL = 8
_TIGHT, _LINE_ROWS = 0.9, 100  # the correlation and the rows from which a line is tried; a copula serves below them


def fit_links(
    layouts: Sequence[Layout], counts: LeafCounts, leaves: Ints, masses: Floats, search: ForestSearch
) -> Links:
    """For some leaves, from their counts of pairs and their (leaves, bins of all variables) probabilities."""
    fitted = [
        _fit_leaf(layout, counts.pairs[leaf], counts.observed[leaf], own, search.bins, set(search.targets.tolist()))
        for layout, leaf, own in zip(layouts, leaves, masses, strict=True)
    ]
    parents, sizes, groups, tables = zip(*fitted, strict=True)
    return Links(np.array(parents, np.int16), np.array(sizes, np.uint8), np.array(groups), np.concatenate(tables))


def joined_links(parts: Sequence[Links]) -> Links | None:
    """Those of all leaves, from those of runs of them. None if no link was worth keeping."""
    links = Links(*map(np.concatenate, zip(*((p.parents, p.sizes, p.groups, p.tables) for p in parts), strict=True)))
    return links if (links.parents >= 0).any() else None


def _fit_leaf(
    layout: Layout, counts: Ints, observed: Floats, masses: Floats, bins: Bins, targets: set[int]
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
    pairs = {
        (int(parents[v]), v): counts[starts[v] : starts[v + 1]].reshape(-1, sizes[v]).astype(float)
        for v in np.flatnonzero(parents >= 0).tolist()
    }
    mended = with_null_rows(sides, pairs, observed)
    sides = [mended.get(v, side) for v, side in enumerate(sides)]
    classes = {v for v in targets if not sides[v].ordered}  # what marks them out must stay
    tables, parents = [side.shares for side in sides], parents.copy()
    for v in order[parents[order] >= 0].tolist():
        parent, child, entries, borrowed = sides[parents[v]], sides[v], slice(starts[v], starts[v + 1]), None
        if layout.lent is not None and layout.lent[entries].any():
            lent = layout.lent[entries].reshape(-1, sizes[v]).astype(float)
            rows, columns = normalised(lent.sum(axis=1) + 0.5), normalised(lent.sum(axis=0) + 0.5)
            borrowed, _ = smooth_table(lent, parent._replace(shares=rows), child._replace(shares=columns))
        own = pairs[u := int(parents[v]), v]
        own = typical_counts(own, parent, child) if mended.keys() & {u, v} else own
        across, down = positions[firsts[v] : firsts[v + 1]], positions[firsts[u] : firsts[u + 1]]
        if parent.ordered and child.ordered and (line := _along_a_line(own, down, across, child.shares)) is not None:
            borrowed = line if borrowed is None else (line + borrowed) / 2
        table, gain = smooth_table(own, parent, child, borrowed)
        if gain > _LEAST_GAIN or (own.any() and targets & {u, v}):
            if has_tail[v] or (child.ordered and u in classes):
                table = keeping_means(table, own, across)
            if has_tail[u] or (parent.ordered and v in classes):
                joint = (parent.shares[:, None] * table).T
                kept = keeping_means(joint, own.T, down).T * joint.sum(axis=1)
                table = np.where(kept.any(axis=1, keepdims=True), normalised(kept), table)
            tables[v], sides[v] = table.ravel(), child._replace(shares=(parent.shares[:, None] * table).sum(axis=0))
        else:
            parents[v] = -1
    is_linked = (parents >= 0) | np.isin(np.arange(len(sizes)), parents)
    flat = np.concatenate([table if linked else [1.0] for table, linked in zip(tables, is_linked, strict=True)])
    flat = np.where(flat > 0, flat.clip(np.finfo(np.float32).tiny), 0).astype(np.float32)  # rounding makes no zero
    return parents, np.where(is_linked, sizes, 1), (groups * is_linked[:, None])[is_bin], flat


def _along_a_line(counts: Floats, parent: Floats, child: Floats, shares: Floats) -> Floats | None:
    """The table of a child that is a line in its parent plus one kind of noise, or None if no line fits tightly.

    The noise may have any shape. A stay, for one, is never negative, which a copula's normal ridge cannot say.
    """
    if (total := counts.sum()) < _LINE_ROWS or len(present := np.flatnonzero(shares)) < 2:
        return None
    by_parent, by_child = counts.sum(axis=1), counts.sum(axis=0)
    x, y = parent - (by_parent * parent).sum() / total, child - (by_child * child).sum() / total
    xx, xy, yy = (by_parent * x * x).sum(), np.einsum("g,gh,h", x, counts, y), (by_child * y * y).sum()
    if xy**2 <= _TIGHT**2 * xx * yy:
        return None
    g, h = np.nonzero(counts)
    rows = counts[g, h]
    noise, widths = child - xy / xx * parent[:, None], np.zeros(len(child))
    widths[present] = np.abs(np.gradient(child[present]))
    seen = noise[g, h]
    order, steps = np.argsort(seen, kind="stable"), int(total ** (1 / 3) * 2)
    ranks = (1 - np.cos(np.linspace(0, np.pi, steps + 1))) / 2  # finer toward the ends, where a limit would be
    edges = np.interp(ranks * total, rows[order].cumsum(), seen[order])
    edges[-1] = np.nextafter(edges[-1], np.inf)
    stretch = np.searchsorted(edges, noise, "right")
    exposure = np.bincount(stretch.ravel(), (by_parent[:, None] * widths).ravel(), steps + 2)
    density = np.bincount(stretch[g, h], rows, steps + 2) / np.maximum(exposure, 1e-100)
    return normalised(normalised(density[stretch] * widths) + 1e-6 * shares)
