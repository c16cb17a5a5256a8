"""Finds the split of a node that most lowers the impurity of many variables at once.

A node's rows become features: two for each number (its standardised value, and whether it is observed), and one for
each label. Summed by the levels of a candidate variable, they give the fall in impurity of all its splits.
"""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.kernels.jit import kernel

_FEW_LABELS, _FEW_ROWS = 8, 5  # where a node has more labels than this, those with fewer rows than this stay together
_POWER_STEPS = 8


class Impurity(NamedTuple):
    numbers: Ints  # the variables that are judged by variance
    labels: Ints  # and those that are judged by entropy
    weights: Floats  # by variable
    values: Floats  # (variables, levels) the number that each level stands for
    own_weight: float  # a factor on the split variable's own term


class Features(NamedTuple):
    """Column 0 counts rows; the numbers' pairs of columns follow; label variable j has starts[j]..starts[j + 1]."""

    dense: Floats  # (rows, 1 + 2 numbers)
    slots: Ints  # (rows, labels) the column of each row's label; the last column stands for all nulls
    starts: Ints
    scales: Floats  # numbers, then labels: what a unit of fall in impurity is worth


@kernel
def describe_rows(codes: Codes, sizes: Ints, rows: Ints, impurity: Impurity, xlogx: Floats) -> Features:
    numbers, labels = impurity.numbers, impurity.labels
    dense, slots = np.zeros((len(rows), 1 + 2 * len(numbers))), np.empty((len(rows), len(labels)), np.uint32)
    starts, scales = np.empty(len(labels) + 1, np.int64), np.zeros(len(numbers) + len(labels))
    for i in range(len(rows)):
        dense[i, 0] = 1
    for j, variable in enumerate(numbers):
        tally, values = count_levels(codes[variable], rows), impurity.values[variable]
        observed, distinct, mean, squares = len(rows) - tally[sizes[variable]], 0, 0.0, 0.0
        for level in range(sizes[variable]):
            distinct += tally[level] > 0
            mean += tally[level] * values[level] / max(observed, 1)
        for level in range(sizes[variable]):
            squares += tally[level] * (values[level] - mean) ** 2
        if distinct < 2 or squares == 0:
            continue
        scales[j], unit = impurity.weights[variable], np.sqrt(observed / squares)
        for i, row in enumerate(rows):
            if codes[variable, row] != sizes[variable]:
                dense[i, 1 + 2 * j], dense[i, 2 + 2 * j] = (values[codes[variable, row]] - mean) * unit, 1
    starts[0] = dense.shape[1]
    slot_of = np.zeros((len(labels), 256), np.int64)
    for j, variable in enumerate(labels):
        tally = count_levels(codes[variable], rows)
        observed = len(rows) - tally[sizes[variable]]
        entropy, starts[j + 1] = xlogx[observed], starts[j]
        for level in range(sizes[variable]):
            slot_of[j, level] = starts[j + 1]
            starts[j + 1] += tally[level] > 0
            entropy -= xlogx[tally[level]]
        if entropy > 0:
            scales[len(numbers) + j] = impurity.weights[variable] * observed / entropy
    for j, variable in enumerate(labels):
        slot_of[j, sizes[variable]] = starts[-1]
        for i, row in enumerate(rows):
            slots[i, j] = slot_of[j, codes[variable, row]]
    return Features(dense, slots, starts, scales)


@kernel
def count_levels(column: Codes, rows: Ints) -> Ints:
    tally = np.zeros(256, np.int64)
    for row in rows:
        tally[column[row]] += 1
    return tally


@kernel
def group_levels(tally: Ints, size: int, ordered: bool) -> tuple[Ints, Ints]:
    """The group of each level (-1 for none), and the rows in each group. Splits keep a group together."""
    present = 0
    for level in range(size):
        present += tally[level] > 0
    group_of, rows = np.full(256, -1, np.int64), np.zeros(present, np.int64)
    groups, pool = 0, -1
    for level in range(size):
        if tally[level]:
            rare = not ordered and present > _FEW_LABELS and tally[level] < _FEW_ROWS
            if rare and pool >= 0:
                group_of[level] = pool
            else:
                group_of[level], pool = groups, groups if rare else pool
                groups += 1
            rows[group_of[level]] += tally[level]
    return group_of, rows[:groups]


@kernel
def sum_features(column: Codes, rows: Ints, group_of: Ints, groups: int, features: Features) -> Floats:
    dense, slots = features.dense, features.slots
    sums = np.zeros((groups, features.starts[-1] + 1))
    for i in range(len(rows)):
        group = group_of[column[rows[i]]]
        if group >= 0:
            for f in range(dense.shape[1]):
                sums[group, f] += dense[i, f]
            for j in range(slots.shape[1]):
                sums[group, slots[i, j]] += 1
    return sums


@kernel
def principal_order(sums: Floats, totals: Floats, starts: Ints, scales: Floats) -> Ints:
    """Groups of labels along the main direction in which their rows differ, found by power iteration."""
    groups, width = sums.shape
    numbers = (starts[0] - 1) // 2
    units = np.zeros(width)
    for j in range(numbers):
        units[1 + 2 * j] = np.sqrt(scales[j] / totals[0])
    for j in range(len(starts) - 1):
        for f in range(starts[j], starts[j + 1]):
            units[f] = np.sqrt(scales[numbers + j] / 2 / max(totals[f], 1.0))
    gaps, scores = np.zeros((groups, width)), np.empty(groups)
    for g in range(groups):
        scores[g] = np.sin(g + 1.0)  # any start without a pattern
        for f in range(width):
            gaps[g, f] = (sums[g, f] - totals[f] * sums[g, 0] / totals[0]) * units[f] / max(sums[g, 0], 1.0)
    for _ in range(_POWER_STEPS):
        direction = np.zeros(width)
        for g in range(groups):
            for f in range(width):
                direction[f] += gaps[g, f] * scores[g] * sums[g, 0]
        for g in range(groups):
            scores[g] = 0
            for f in range(width):
                scores[g] += gaps[g, f] * direction[f]
    order = np.arange(groups)
    for i in range(1, groups):
        while i and scores[order[i - 1]] > scores[order[i]]:
            order[i - 1], order[i] = order[i], order[i - 1]
            i -= 1
    return order


@kernel
def fall(left: Floats, totals: Floats, starts: Ints, scales: Floats, xlogx: Floats) -> float:
    """Rows times the weighted fall in impurity, if the rows that sum to `left` are split off."""
    numbers = (starts[0] - 1) // 2
    gain = 0.0
    for j in range(numbers):
        some, rows = left[2 + 2 * j], totals[2 + 2 * j]
        if 0 < some < rows:
            gap = left[1 + 2 * j] * rows - totals[1 + 2 * j] * some
            gain += scales[j] * gap * gap / (some * (rows - some) * rows)
    for j in range(len(starts) - 1):
        if scales[numbers + j]:
            some, rows, nats = np.uint64(0), np.uint64(0), 0.0
            for f in range(starts[j], starts[j + 1]):
                here, both = np.uint64(np.int64(left[f])), np.uint64(np.int64(totals[f]))
                some, rows = some + here, rows + both
                nats += xlogx[here] + xlogx[both - here] - xlogx[both]
            gain += scales[numbers + j] * (nats + xlogx[rows] - xlogx[some] - xlogx[rows - some])
    return gain


@kernel
def best_split(
    column: Codes,
    size: int,
    ordered: bool,
    rows: Ints,
    judged: Ints,
    features: Features,
    scales: Floats,
    min_leaf: int,
    xlogx: Floats,
) -> tuple[float, Bools]:
    """The gain over the `judged` rows, or -inf, and the levels that go right. Each side has min_leaf of `rows`."""
    goes_right = np.zeros(256, np.bool_)
    group_of, group_rows = group_levels(count_levels(column, rows), size, ordered)
    groups = len(group_rows)
    if groups < 2:
        return -np.inf, goes_right
    sums = sum_features(column, judged, group_of, groups, features)
    totals, left, observed = np.zeros(sums.shape[1]), np.zeros(sums.shape[1]), 0
    for g in range(groups):
        observed += group_rows[g]
        for f in range(len(totals)):
            totals[f] += sums[g, f]
    order = np.arange(groups) if ordered or groups == 2 else principal_order(sums, totals, features.starts, scales)
    impurity_unit = scales.max()
    best, cut, taken, mostly_right = -np.inf, 0, 0, False
    for i in range(groups - 1):
        taken += group_rows[order[i]]
        for f in range(len(left)):
            left[f] += sums[order[i], f]
        if min_leaf <= taken <= observed - min_leaf:
            gain = fall(left, totals, features.starts, scales, xlogx)
            if gain > best:
                best, cut, mostly_right = gain, i + 1, 2 * taken < observed
    is_right = np.zeros(groups, np.bool_)
    for i in range(cut, groups):
        is_right[order[i]] = True
    last_left, first_right = 0, size
    for level in range(size):
        goes_right[level] = mostly_right if group_of[level] < 0 else is_right[group_of[level]]
        if group_of[level] >= 0:
            last_left = last_left if goes_right[level] else level
            first_right = min(first_right, level) if goes_right[level] else first_right
    if ordered:  # halfway across the gap
        for level in range(size):
            goes_right[level] = 2 * level > last_left + first_right
    return best - (0.0 if ordered else 2.0 * (groups - 2) * impurity_unit), goes_right


@kernel
def best_splits(
    codes: Codes,
    sizes: Ints,
    ordered: Bools,
    order: Ints,
    spans: Ints,
    candidates: Ints,
    factors: Floats,
    impurity: Impurity,
    min_leaf: int,
    most_rows: int,
    xlogx: Floats,
) -> tuple[Floats, Ints, Bools]:
    """For each span of rows: the gain a row, the variable and the levels that go right. `tried` is (spans, candidates).

    Gains come from at most `most_rows` rows of a span, one from each of as many equal stretches.
    """
    gains, variables = np.full(len(spans), -np.inf), np.full(len(spans), -1, np.int64)
    sides = np.zeros((len(spans), 256), np.bool_)
    for node in range(len(spans)):
        rows = order[spans[node, 0] : spans[node, 1]]
        if len(rows) < 2 * min_leaf:
            continue
        judged = np.empty(min(len(rows), most_rows), rows.dtype)
        for i in range(len(judged)):
            first, end = i * len(rows) // len(judged), (i + 1) * len(rows) // len(judged)
            judged[i] = rows[first + int(i * 0.6180339887498949 % 1 * (end - first))]  # in step with no period
        features = describe_rows(codes, sizes, judged, impurity, xlogx)
        for variable in candidates:
            scales, numbers = features.scales.copy(), len(impurity.numbers)
            for j in range(len(scales)):
                if variable == (impurity.numbers[j] if j < numbers else impurity.labels[j - numbers]):
                    scales[j] *= impurity.own_weight
            gain, goes_right = best_split(
                codes[variable],
                sizes[variable],
                ordered[variable],
                rows,
                judged,
                features,
                scales,
                min_leaf,
                xlogx,
            )
            gain *= factors[node, variable] / len(judged)
            if gain > gains[node]:
                gains[node], variables[node] = gain, variable
                for level in range(256):
                    sides[node, level] = goes_right[level]
    return gains, variables, sides
