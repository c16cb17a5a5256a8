"""Counts a link's pairs of groups, and smooths the counts into its table; `jpt.learning.link_fitting` calls it.

A table starts from a mixture: a Gaussian copula, which holds a correlation at full strength in one number; the same
link in the neighbouring leaves, or along a line; and independence. The leaf's counts correct that start, each spread
over the entries around it.
How far they spread and how much the start weighs is chosen by leaving each row out in turn.
"""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import inlined, inner, scratch_kernel

_WIDTHS = 0.0, 0.015, 0.04, 0.1, 0.25  # to choose from: the share of an axis over which a count's weight falls by e
_STRENGTHS = tuple(0.003 * 3.0**step for step in range(14))  # and the rows that the start counts for, in each group
# A prior of strength / (strength + this) keeps a strength from falling toward zero on the word of a few rows.
_USUAL_STRENGTH = 5.0
_MOST_CORRELATION = 0.9995  # a ridge is then about as narrow as one of 250 groups
_RAKES, _EM_STEPS = 3, 4  # both start near their ends, and the counts correct what is left
_MOST_EM_STEPS = 24  # where the borrowed table is winning: EM is slow to drop a ridge that is merely too wide


class Side(NamedTuple):
    """The groups of one of a link's two variables."""

    shares: Floats
    joined: Bools  # whether each shares counts with the one before it
    ordered: bool


class _Work(NamedTuple):
    """Scratch of the table's shape, then by group."""

    table: Floats
    start: Floats  # the conditional probabilities that the counts correct
    near: Floats  # the counts, blurred
    unit: Floats  # what one blurred count adds to an entry
    own: Floats  # and what one row adds to its whole row of the table
    spare: Floats
    rows: Floats  # counts by the parent's group
    columns: Floats  # and by the child's
    row_scores: Floats
    column_scores: Floats
    totals: Floats
    line: Floats


def count_pairs(
    codes: Codes, rows: Ints, parents: Ints, sizes: Ints, groups: Codes, weights: Floats | None = None
) -> Ints:
    """One leaf's tables of counts, laid out as in `Links`. A row counts for the links whose two variables it has."""
    counts = np.zeros(
        int((np.where(parents < 0, 1, sizes[parents]) * sizes).sum()), np.uint32 if weights is None else float
    )
    _count(codes, rows, parents, sizes, groups, weights, counts)
    return counts


def smooth_table(counts: Floats, parent: Side, child: Side, borrowed: Floats | None = None) -> tuple[Floats, float]:
    """(parent's groups, child's groups) probabilities, and the nats that they gain over independence on left-out rows.

    `borrowed` is such a table from other rows. The result is raked toward the child's shares, which a link that is all
    but a function cannot meet: the child then follows its parent.
    """
    work = _Work(*np.empty((6, *counts.shape)), *np.empty((6, max(counts.shape))))
    work.table[:] = child.shares if borrowed is None else borrowed
    return work.table, _fit(counts, parent, child, borrowed is not None, work)


@scratch_kernel
def _count(
    codes: Codes, rows: Ints, parents: Ints, sizes: Ints, groups: Codes, weights: Floats | None, counts: Ints
) -> None:
    start = 0
    for v in range(len(parents)):
        u, width = parents[v], sizes[v]
        if u >= 0:
            above, own, down, across, height = codes[u], codes[v], groups[u], groups[v], sizes[u]
            for i in range(len(rows)):
                g, h = down[above[rows[i]]], across[own[rows[i]]]
                if g < height and h < width:
                    counts[np.uint64(start + g * width + h)] += 1 if weights is None else weights[rows[i]]
        start += width * (sizes[u] if u >= 0 else 1)


@scratch_kernel
def _fit(counts: Floats, parent: Side, child: Side, has_borrowed: bool, work: _Work) -> float:
    height, width = counts.shape
    rho, parameters = _correlation(counts, parent, child, work)
    _copula(parent, child, rho, work)
    _rake(work.start, parent.shares, child.shares, work.line)
    if has_borrowed:
        _rake(work.table, parent.shares, child.shares, work.line)
    parameters *= _mix(counts, child.shares, work)
    # From the middle width downward while that gains, and else upward; likewise for the strength at each width.
    best, step = -np.inf, len(_STRENGTHS) // 2
    place, direction = (len(_WIDTHS) // 2 if parent.ordered or child.ordered else 0), -1
    while 0 <= place < len(_WIDTHS):
        _spread(counts, parent, child, _WIDTHS[place], work)
        score, turn, moved = -np.inf, 1, 0
        trial = step
        while 0 <= trial < len(_STRENGTHS):
            found = _left_out(counts, child.shares, _STRENGTHS[trial], work)
            if found > score:
                score, step, moved = found, trial, moved + 1
            elif moved == 1 and turn == 1:
                turn = -1
            else:
                break
            turn = -1 if moved == 1 and step + 1 == len(_STRENGTHS) else turn
            trial = step + turn
        if score > best:
            best, strength = score, _STRENGTHS[step]
            for g in range(height):
                scale = 1 / (work.totals[g] + strength)
                for h in range(width):
                    work.table[g, h] = (work.unit[g, h] * work.near[g, h] + strength * work.start[g, h]) * scale
        elif place == len(_WIDTHS) // 2 - 1:
            place, direction = place + 1, 1
        else:
            break
        place += direction
    _rake(work.table, parent.shares, child.shares, work.line)
    return best - parameters


@inlined
def _correlation(counts: Floats, parent: Side, child: Side, work: _Work) -> tuple[float, float]:
    """Fills in the margins and the groups' scores. Returns their correlation, and how many numbers were fitted."""
    height, width = counts.shape
    rows, columns, a, b = work.rows[:height], work.columns[:width], work.row_scores[:height], work.column_scores[:width]
    for h in range(width):
        columns[h] = 0.0
    for g in range(height):
        rows[g] = 0.0
        for h in range(width):
            rows[g] += counts[g, h]
            columns[h] += counts[g, h]
    _normal_scores(parent.shares, rows, a)
    _normal_scores(child.shares, columns, b)
    by_row, by_column, product, total = work.totals[:height], work.line[:width], 0.0, 0.0
    for h in range(width):
        by_column[h] = 0.0
    for g in range(height):
        by_row[g] = 0.0
        for h in range(width):
            by_row[g] += counts[g, h] * b[h]
            by_column[h] += counts[g, h] * a[g]
        product, total = product + by_row[g] * a[g], total + rows[g]
    if not (parent.ordered or child.ordered) or total < 2:
        return 0.0, 0.0
    if not parent.ordered and height > 2:
        return _label_scores(rows, by_row, a)
    if not child.ordered and width > 2:
        return _label_scores(columns, by_column, b)
    return product / total, 1.0


@inner
def _normal_scores(shares: Floats, rows: Floats, scores: Floats) -> None:
    below = 0.0
    for g in range(len(scores)):
        rank, below = min(below + shares[g] / 2, 1.0), below + shares[g]
        scores[g] = rank**0.14 - (1 - rank) ** 0.14  # Tukey's lambda distribution, which is all but normal at 0.14
    _standardise(rows, scores)


@inner
def _standardise(rows: Floats, scores: Floats) -> None:
    total = first = second = 0.0
    for g in range(len(scores)):
        total, first, second = total + rows[g], first + rows[g] * scores[g], second + rows[g] * scores[g] * scores[g]
    variance = second / total - (first / total) * (first / total)
    for g in range(len(scores)):
        scores[g] = (scores[g] - first / total) / np.sqrt(variance) if variance > 1e-12 else 0.0


@inner
def _label_scores(rows: Floats, sums: Floats, scores: Floats) -> tuple[float, float]:
    """Scores each label by its mean of the other side's standard score, shrunk as in a random-effects model."""
    total = squares = between = labels = 0.0
    for g in range(len(scores)):
        if rows[g]:
            total, squares, labels = total + rows[g], squares + rows[g] * rows[g], labels + 1
            between += sums[g] * sums[g] / rows[g]
    within = (total - between + 1) / (total - labels + 1)
    signal, parameters = max(between - (labels - 1) * within, 0.0) / max(total - squares / total, 1.0), 0.0
    for g in range(len(scores)):
        scores[g] = sums[g] * signal / (rows[g] * signal + within)
        parameters += rows[g] * signal / (rows[g] * signal + within)
    _standardise(rows, scores)
    return np.sqrt(signal / (signal + within)), max(parameters - 1, 0.0)


@inner
def _copula(parent: Side, child: Side, rho: float, work: _Work) -> None:
    rho, line = max(min(rho, _MOST_CORRELATION), -_MOST_CORRELATION), work.line
    precision = 0.5 / (1 - rho * rho)
    for g in range(len(parent.shares)):
        top = -np.inf
        for h in range(len(child.shares)):
            z = work.column_scores[h]
            gap = z - rho * work.row_scores[g]
            line[h] = z * z / 2 - gap * gap * precision if child.shares[h] else -np.inf
            top = max(top, line[h])
        for h in range(len(child.shares)):
            work.start[g, h] = child.shares[h] * (np.exp(line[h] - top) if line[h] > top - 20 else 2e-9)


@inner
def _mix(counts: Floats, shares: Floats, work: _Work) -> float:
    """Mixes the borrowed table and independence into the copula, with weights from EM. Returns the copula's."""
    start, borrowed, stray, lent = work.start, work.table, 0.02, 0.49
    for step in range(_MOST_EM_STEPS):
        if step >= _EM_STEPS and lent < 0.75:
            break
        strays, lents, rows = 0.25, 1.0, 2.25  # imagined rows, so that no part's weight reaches zero
        for g in range(counts.shape[0]):
            for h in range(counts.shape[1]):
                if counts[g, h] and shares[h]:
                    loose, other = stray * shares[h], lent * borrowed[g, h]
                    unit = counts[g, h] / (loose + other + (1 - stray - lent) * start[g, h])
                    strays, lents, rows = strays + unit * loose, lents + unit * other, rows + counts[g, h]
        stray, lent = strays / rows, lents / rows
    for g in range(counts.shape[0]):
        for h in range(counts.shape[1]):
            start[g, h] = (1 - stray - lent) * start[g, h] + stray * shares[h] + lent * borrowed[g, h]
    return 1 - stray - lent


@inlined
def _spread(counts: Floats, parent: Side, child: Side, spread: float, work: _Work) -> None:
    """The start times blurred counts over blurred expected counts is smooth, yet keeps the start's ridge sharp."""
    height, width = counts.shape
    near, unit, own, start = work.near, work.unit, work.own, work.start
    down, across = np.exp(-1 / (spread * height)) * parent.ordered, np.exp(-1 / (spread * width)) * child.ordered
    for g in range(height):
        for h in range(width):
            near[g, h], unit[g, h] = counts[g, h], work.rows[g] * start[g, h]
    _blur(near, parent.joined, down, child.joined, across, work.spare)
    _blur(unit, parent.joined, down, child.joined, across, work.spare)
    for g in range(height):
        rows = total = 0.0
        for h in range(width):
            rows += unit[g, h]
        for h in range(width):
            own[g, h] = unit[g, h] = start[g, h] * rows / (unit[g, h] + 1e-300)
            total += unit[g, h] * near[g, h]
        work.totals[g] = total
    _blur(own, parent.joined, 0.0, child.joined, across, work.spare)


@inner
def _left_out(counts: Floats, shares: Floats, strength: float, work: _Work) -> float:
    """The log of the strength's prior, plus each row's log-probability without itself, less that under independence."""
    score, product = np.log(strength / (strength + _USUAL_STRENGTH)), 1.0
    for g in range(counts.shape[0]):
        for h in range(counts.shape[1]):
            if counts[g, h] and shares[h]:
                others = work.unit[g, h] * max(work.near[g, h] - 1, 0.0) + strength * work.start[g, h]
                ratio = others / ((max(work.totals[g] - work.own[g, h], 0.0) + strength) * shares[h])
                if counts[g, h] == 1 and 1e-100 < product < 1e100:
                    product *= ratio  # most entries of a fine table have one row, and a product is cheaper than a log
                else:
                    score += counts[g, h] * np.log(ratio)
    return float(score + np.log(product))


@inner
def _rake(table: Floats, parent: Floats, child: Floats, factors: Floats) -> None:
    """Scales columns toward the child's shares, and rows to 1."""
    height, width = table.shape
    for step in range(_RAKES + 1):
        for h in range(width):
            factors[h] = child[h] / factors[h] if step and factors[h] > 0 else 1.0 * (child[h] > 0)
        for g in range(height):
            total = 0.0
            for h in range(width):
                table[g, h] *= factors[h]
                total += table[g, h]
            total = 1 / total
            for h in range(width):
                table[g, h] *= total
        for h in range(width):
            factors[h] = 0.0
        for g in range(height):
            share = parent[g]
            for h in range(width):
                factors[h] += share * table[g, h]


@inner
def _blur(values: Floats, rows_joined: Bools, down: float, columns_joined: Bools, across: float, spare: Floats) -> None:
    """In place: each entry gains the others, times the decays to the power of their distance along each axis."""
    height, width = values.shape
    if down:
        for h in range(width):
            spare[0, h] = 0.0
        for g in range(1, height):
            decay = down * rows_joined[g]
            for h in range(width):
                spare[g, h] = decay * (spare[g - 1, h] + values[g - 1, h])
        for g in range(height - 1, 0, -1):
            decay = down * rows_joined[g]
            for h in range(width):
                values[g - 1, h] += decay * values[g, h]
                values[g, h] += spare[g, h]
    if across:
        for g in range(height):
            spare[g, 0] = 0.0
        for h in range(1, width):
            decay = across * columns_joined[h]
            for g in range(height):
                spare[g, h] = decay * (spare[g, h - 1] + values[g, h - 1])
        for h in range(width - 1, 0, -1):
            decay = across * columns_joined[h]
            for g in range(height):
                values[g, h - 1] += decay * values[g, h]
                values[g, h] += spare[g, h]
