"""Finds the split of a node that most lowers the impurity of many variables, the judges, at once.

A node's rows become features: a count, each number's standardised value, whether it is observed, and a slot for each
label. Summed by the levels of a candidate variable, they give the fall in impurity of all its splits in one sweep.
Nothing here allocates but `best_splits`: an allocation in compiled code costs more to compile than a loop does.
"""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import inner, scratch_kernel

MOST_JUDGED_ROWS = 2**16
_FEW_LABELS, _FEW_ROWS = 8, 5  # where a node has more labels than this, those with fewer rows than this stay together
_POWER_STEPS = 8
_ROUNDING = 1e-9
_XLOGX = np.arange(MOST_JUDGED_ROWS + 1.0) * np.log(np.maximum(np.arange(MOST_JUDGED_ROWS + 1.0), 1))


class Impurity(NamedTuple):
    judges: Ints  # first the numbers, judged by variance; then the labels, judged by entropy
    weights: Floats  # by judge
    values: Floats  # (numbers, levels) what each level stands for
    own_weight: float  # a factor on the split variable's own term
    power: float  # a judge's weight is multiplied by its impurity in the node to this power
    margin: float  # nats for a threshold, times the log of the levels across the gap that it lies in
    label_cost: float  # in nats, for each label past the second that a split may place freely
    has_nulls: Bools  # by number


class Nodes(NamedTuple):
    order: Ints  # rows, grouped by node
    spans: Ints  # (nodes, 2) of `order`
    factors: Floats  # (nodes, variables) on the gain of each candidate
    min_leaf: int
    most_judged: int  # gains come from at most this many of a node's rows; min_leaf counts all


def best_splits(
    codes: Codes, sizes: Ints, ordered: Bools, candidates: Ints, impurity: Impurity, nodes: Nodes
) -> tuple[Floats, Ints, Bools]:
    """For each node: the gain a row or -inf, the variable, and which of the 256 codes go right."""
    judges, weights, values, own_weight, power, margin, label_cost, has_nulls = impurity
    labels, count = judges[len(values) :], len(nodes.spans)
    rows, width = min(nodes.most_judged, len(nodes.order)), 1 + len(values) + int(has_nulls.sum())
    dense, slots = np.ones((rows, width)), np.empty((rows, len(labels)), np.uint32)  # the judged rows' features
    starts = np.full(len(labels) + 1, width)  # label j has the features starts[j]..starts[j + 1]; nulls, the next
    seen = (len(values) + np.cumsum(has_nulls)) * has_nulls  # the feature that counts a number's observed rows
    sums = np.empty((256 + 3, width + int(sizes[labels].sum()) + 1))  # by group of levels, then three more vectors
    gains, variables, sides = np.full(count, -np.inf), np.full(count, -1), np.zeros((count, 256), bool)
    _search(
        codes, sizes, ordered, candidates,
        judges, weights, values, own_weight, power, margin, label_cost,
        nodes.order, nodes.spans, nodes.factors, nodes.min_leaf,
        dense, slots, starts, seen, sums, _XLOGX,
        np.empty(rows, nodes.order.dtype), np.empty((2, len(judges))), np.empty((6, 256), np.int64), np.empty(256),
        gains, variables, sides,
    )  # fmt: skip
    return gains, variables, sides


@scratch_kernel
def _search(
    codes: Codes, sizes: Ints, ordered: Bools, candidates: Ints,
    judges: Ints, weights: Floats, values: Floats, own_weight: float, power: float, margin: float, label_cost: float,
    order: Ints, spans: Ints, factors: Floats, min_leaf: int,
    dense: Floats, slots: Ints, starts: Ints, seen: Ints, sums: Floats, xlogx: Floats,
    judged_rows: Ints, by_judge: Floats, by_level: Ints, scores: Floats,
    gains: Floats, variables: Ints, sides: Bools,
) -> None:  # fmt: skip
    tally, group_of = by_level[0], by_level[1]
    group_rows, level_of, ranked, place_of = by_level[2], by_level[3], by_level[4], by_level[5]  # these by group
    worth, scales = by_judge[0], by_judge[1]  # of a unit of fall in a standardised variance, or in an entropy
    totals, left, direction = sums[256], sums[257], sums[258]
    numbers = len(values)
    for node in range(len(spans)):
        rows = order[spans[node, 0] : spans[node, 1]]
        if len(rows) < 2 * min_leaf:
            continue
        judged = judged_rows[: len(rows)]
        _thin(rows, judged)
        for j in range(len(judges)):
            column, size = codes[judges[j]], sizes[judges[j]]
            _count_levels(column, size, judged, tally)
            if j < numbers:
                impurity = _standardise(column, size, judged, tally, values[j], dense, 1 + j, seen[j])
            else:
                impurity = _assign_slots(column, size, judged, tally, slots, starts, j - numbers, xlogx)
            worth[j] = weights[j] * impurity ** (power - (j >= numbers)) if impurity else 0.0
        for variable in candidates:
            column, size, unit, own = codes[variable], sizes[variable], 0.0, len(judges)
            for j in range(len(judges)):
                own = j if judges[j] == variable else own
                scales[j] = worth[j] * (own_weight if own == j else 1.0)
                unit = scales[j] if scales[j] > unit else unit
            if unit == 0:
                continue
            _count_levels(column, size, rows, tally)
            groups = _group_levels(tally, size, ordered[variable], group_of, group_rows, level_of, ranked)
            if groups < 2:
                continue
            _sum_features(column, judged, group_of, groups, dense, slots, starts[-1], sums, totals)
            cost = 0.0
            if groups > 2 and not ordered[variable]:
                _rank_labels(sums, groups, totals, starts, scales, own, direction, scores, ranked)
                cost = label_cost * (groups - 2) * unit
            observed, reward = len(rows) - tally[size], margin * unit * ordered[variable]
            gain, cut, taken = _best_cut(
                sums, ranked[:groups], group_rows, level_of, observed, min_leaf, reward,
                totals, left, starts, seen, scales, xlogx,
            )  # fmt: skip
            gain = (gain - cost) * factors[node, variable] / len(judged)
            if gain > gains[node]:
                gains[node], variables[node] = gain, variable
                for place in range(groups):
                    place_of[ranked[place]] = place
                _mark_sides(size, ordered[variable], group_of, place_of, cut, 2 * taken < observed, sides[node])


@inner
def _thin(rows: Ints, judged: Ints) -> None:
    """One row from each of as many equal stretches, at places that are in step with no period."""
    for i in range(len(judged)):
        first, end = i * len(rows) // len(judged), (i + 1) * len(rows) // len(judged)
        judged[i] = rows[first + ((i * 40503 & 0xFFFF) * (end - first) >> 16)]  # 40503 is 2**16 over the golden ratio


@inner
def _count_levels(column: Codes, size: int, rows: Ints, tally: Ints) -> None:
    for level in range(size + 1):
        tally[level] = 0
    for i in range(len(rows)):
        tally[column[rows[i]]] += 1


@inner
def _standardise(
    column: Codes, size: int, rows: Ints, tally: Ints, values: Floats, dense: Floats, feature: int, seen: int
) -> float:
    """Fills in a number's features. Returns its variance."""
    observed, distinct, total, squares = len(rows) - tally[size], 0, 0.0, 0.0
    for level in range(size):
        distinct += tally[level] > 0
        total += tally[level] * values[level]
    mean = total / observed
    for level in range(size):
        squares += tally[level] * (values[level] - mean) * (values[level] - mean)
    varies = distinct > 1 and squares > 0
    unit = np.sqrt(observed / squares)
    for i in range(len(rows)):
        code = column[rows[i]]
        dense[i, feature] = (values[code] - mean) * unit if varies and code != size else 0.0
        dense[i, seen] = 1.0 if code != size or seen == 0 else 0.0
    return squares / observed if varies else 0.0


@inner
def _assign_slots(
    column: Codes, size: int, rows: Ints, tally: Ints, slots: Ints, starts: Ints, j: int, xlogx: Floats
) -> float:
    """Gives a feature to each label that occurs, and uses up the tally. Returns the entropy."""
    observed, slot = len(rows) - tally[size], starts[j]
    nats = xlogx[observed]
    for level in range(size):
        count, tally[level] = tally[level], slot
        nats -= xlogx[count]
        slot += count > 0
    starts[j + 1], tally[size] = slot, 2**32 - 1  # a null lies beyond all features
    for i in range(len(rows)):
        slots[i, j] = tally[column[rows[i]]]
    return float(nats / observed) if nats > 0 else 0.0


@inner
def _group_levels(
    tally: Ints, size: int, ordered: bool, group_of: Ints, group_rows: Ints, level_of: Ints, ranked: Ints
) -> int:
    """Splits keep a group together. A null, and a level that no row has, is in group -1. Returns the count."""
    present = 0
    for level in range(size):
        present += tally[level] > 0
    groups, pool, group_of[size] = 0, -1, -1
    for level in range(size):
        group = -1
        if tally[level]:
            is_rare = not ordered and present > _FEW_LABELS and tally[level] < _FEW_ROWS
            group = pool if is_rare and pool >= 0 else groups
            pool = group if is_rare else pool
            if group == groups:
                group_rows[group], level_of[group], ranked[group], groups = 0, level, group, groups + 1
            group_rows[group] += tally[level]
        group_of[level] = group
    return groups


@inner
def _sum_features(
    column: Codes, rows: Ints, group_of: Ints, groups: int,
    dense: Floats, slots: Ints, width: int, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    for group in range(groups):
        for f in range(width + 1):
            sums[group, f] = totals[f] = 0.0
    for i in range(len(rows)):
        group = group_of[column[rows[i]]]
        if group >= 0:
            for f in range(dense.shape[1]):
                sums[group, f] += dense[i, f]
            for j in range(slots.shape[1]):
                sums[group, slots[i, j] if slots[i, j] < width else width] += 1.0
    for group in range(groups):
        for f in range(width):
            totals[f] += sums[group, f]


@inner
def _rank_labels(
    sums: Floats, groups: int, totals: Floats, starts: Ints, scales: Floats, own: int,
    direction: Floats, scores: Floats, ranked: Ints,
) -> None:  # fmt: skip
    """Sorts the groups along the main direction in which the other judges differ, found by power iteration."""
    numbers, width = len(scales) - len(starts) + 1, starts[-1]
    for g in range(groups):
        scores[g] = (g + 1) * (g + 1) * 40503 & 0xFFFF  # any start without a pattern
    for _ in range(_POWER_STEPS):
        mean = 0.0
        for g in range(groups):
            mean += scores[g] * sums[g, 0] / totals[0]
        for j in range(len(scales)):
            first, end = (1 + j, 2 + j) if j < numbers else (starts[j - numbers], starts[j - numbers + 1])
            for f in range(first, end):
                pull = 0.0
                for g in range(groups):
                    pull += sums[g, f] * (scores[g] - mean)
                # Near the node's shares, a fall in entropy is half a chi-squared distance.
                direction[f] = pull * scales[j] * (j != own) / (totals[0] if j < numbers else 2 * totals[f] + 1e-9)
        for g in range(groups):
            score = 0.0
            for f in range(1, width):
                score += sums[g, f] * direction[f] if f <= numbers or f >= starts[0] else 0.0
            scores[g] = score / sums[g, 0] if sums[g, 0] else 0.0
    for g in range(groups):
        place = g
        while place and scores[ranked[place - 1]] > scores[g]:
            ranked[place], place = ranked[place - 1], place - 1
        ranked[place] = g


@inner
def _best_cut(
    sums: Floats, ranked: Ints, group_rows: Ints, level_of: Ints, observed: int, min_leaf: int, reward: float,
    totals: Floats, left: Floats, starts: Ints, seen: Ints, scales: Floats, xlogx: Floats,
) -> tuple[float, int, int]:  # fmt: skip
    """Rows times the best weighted fall in impurity, or -inf; and the groups and the rows that then go left."""
    best, cut, best_taken, taken, numbers, width = -np.inf, 0, 0, 0, len(seen), starts[-1]
    for f in range(width):
        left[f] = 0.0
    for i in range(len(ranked) - 1):
        group = ranked[i]
        taken += group_rows[group]
        for f in range(width):
            left[f] += sums[group, f]
        if taken < min_leaf or observed - taken < min_leaf:
            continue
        gain = 0.0
        for j in range(numbers):
            some, rows = left[seen[j]], totals[seen[j]]
            if 0 < some < rows:
                gap = left[1 + j] * rows - totals[1 + j] * some
                gain += scales[j] * gap * gap / (some * (rows - some) * rows)
        for j in range(len(starts) - 1):
            if scales[numbers + j]:
                here, everywhere, nats = np.uint64(0), np.uint64(0), 0.0  # unsigned: no check for negative indices
                for f in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                    a, both = np.uint64(np.int64(left[f])), np.uint64(np.int64(totals[f]))
                    here, everywhere = here + a, everywhere + both
                    nats += xlogx[a] + xlogx[both - a] - xlogx[both]
                gain += scales[numbers + j] * (nats + xlogx[everywhere] - xlogx[here] - xlogx[everywhere - here])
        if reward and gain > _ROUNDING:
            gain += reward * np.log(level_of[group + 1] - level_of[group])
        if gain > best:
            best, cut, best_taken = gain, i + 1, taken
    return best, cut, best_taken


@inner
def _mark_sides(
    size: int, ordered: bool, group_of: Ints, place_of: Ints, cut: int, mostly_right: bool, goes_right: Bools
) -> None:
    """A label that no row has follows most rows. A threshold lies halfway across the gap between the sides."""
    last_left, first_right = 0, size
    for level in range(256):
        goes_right[level] = level < size and mostly_right
        if level < size and group_of[level] >= 0:
            goes_right[level] = place_of[group_of[level]] >= cut
            last_left = last_left if goes_right[level] else level
            first_right = level if goes_right[level] and level < first_right else first_right
    for level in range(size * ordered):
        goes_right[level] = 2 * level > last_left + first_right
