"""Finds the split of a node that most lowers the impurity of many variables at once; `jpt.learning.impurity` calls it.

A node's rows become features: a count, each number's standardised value, whether it is observed, and a slot for each
label. Summed by the bins of a candidate variable, they give the fall in impurity of all its splits in one sweep.
Nothing here allocates but the two entry points: an allocation in compiled code costs more to compile than a loop does.
"""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import inlined, inner, scratch_kernel, small

MOST_SCORED_ROWS = 2**16  # a share is then known to 0.002, and the table of x log x still fits the processor's cache
# Where a node has more labels than this, those with fewer rows than this stay together: five rows is the usual least
# count for a chi-squared test, and below it a label's side would be chosen by chance.
_FEW_LABELS, _FEW_ROWS = 8, 5
# A condition that lists more labels than this has its gain divided by 1 + so much for each doubling of the list. So 16
# labels must gain a tenth more than a short condition, and 2,000 labels nearly twice as much.
_SHORT_LIST, _LIST_COST = 8, 0.1
_POWER_STEPS = 8  # only the labels' order matters, and it settles long before the direction does
_ROUNDING = 1e-9
_XLOGX = np.arange(MOST_SCORED_ROWS + 1.0) * np.log(np.maximum(np.arange(MOST_SCORED_ROWS + 1.0), 1))


class Candidates(NamedTuple):
    """The variables that may be split on, and what a split must meet."""

    variables: Ints
    sizes: Ints  # the bins of every variable, candidate or not
    ordered: Bools  # by variable
    labels: Ints  # (variables, 256) how many labels each bin holds; all of them at the code of a null
    min_leaf: int
    label_cost: float  # in nats, for each label past the second that a split may place freely
    margin: float  # nats for a threshold, times the log of the bins across the gap that it lies in
    most_a_row: float = np.inf  # a number's fall tends to at most this much for each row of the smaller side


class Impurity(NamedTuple):
    """What a split should lower."""

    variables: Ints  # first the numbers, by their variance; then the labels, by their entropy
    weights: Floats  # one for each of them
    values: Floats  # (numbers, bins) what each bin stands for
    own_weight: float  # a factor on the split variable's own term
    power: float  # a variable's weight is multiplied by its impurity in the node to this power
    has_nulls: Bools  # by number


class Nodes(NamedTuple):
    """The nodes to split."""

    order: Ints  # rows, grouped by node
    bounds: Ints  # (nodes, 2) where each node's rows start and end in `order`
    factors: Floats  # (nodes, variables) on the gain of each candidate


class _Features(NamedTuple):
    """The scored rows of the node in hand, as features."""

    rows: Ints
    dense: Floats  # (rows, 1 + numbers + numbers with nulls): a 1, standardised values, and 1 where observed
    slots: Ints  # (rows, labels) the feature that each label counts in
    starts: Ints  # the j-th variable with labels has the features starts[j]..starts[j + 1]; its nulls, the very last
    seen: Ints  # by number: the feature that counts its observed rows
    worth: Floats  # by variable of the impurity: that of a unit of fall in its standardised variance or its entropy
    xlogx: Floats


class _Splitter(NamedTuple):
    """The candidate in hand. Its bins form groups, which a split keeps whole."""

    scales: Floats  # `worth`, with the candidate's own term weighed down
    tally: Ints  # rows by bin
    group_of: Ints  # by bin; -1 for nulls and for bins without rows
    group_rows: Ints  # by group, as are the next six
    group_labels: Ints
    first_bin: Ints
    ranked: Ints  # the groups in the order in which they may be cut
    place_of: Ints  # the inverse of `ranked`
    scores: Floats
    sums: Floats  # (groups, features)
    whole: Floats  # by feature, as are the next three: the sum over all scored rows
    totals: Floats  # and over those that have the candidate
    left: Floats
    direction: Floats


def best_splits(
    codes: Codes, candidates: Candidates, impurity: Impurity, nodes: Nodes, most_scored: int
) -> tuple[Floats, Ints, Bools]:
    """For each node: the gain a row or -inf, the variable, and which of the 256 codes go right.

    Gains come from at most `most_scored` of a node's rows; min_leaf counts all.
    """
    numbers, variables, count = len(impurity.values), len(impurity.variables), len(nodes.bounds)
    rows, width = min(most_scored, len(nodes.order)), 1 + numbers + int(impurity.has_nulls.sum())
    features = _Features(
        rows=np.empty(rows, nodes.order.dtype),
        dense=np.ones((rows, width), np.float32),
        slots=np.empty((rows, variables - numbers), np.uint32),
        starts=np.full(variables - numbers + 1, width),
        seen=(numbers + np.cumsum(impurity.has_nulls)) * impurity.has_nulls,
        worth=np.empty(variables),
        xlogx=_XLOGX,
    )
    splitter = _splitter(variables, width + int(candidates.sizes[impurity.variables[numbers:]].sum()))
    best = np.full(count, -np.inf), np.full(count, -1), np.zeros((count, 256), bool)
    _search_nodes(codes, candidates, impurity, nodes, features, splitter, best)
    return best


def candidate_splits(
    codes: Codes, candidates: Candidates, rows: Ints, scored: Ints, dense: Floats, scales: Floats
) -> tuple[Floats, Bools]:
    """Each candidate's best split of one node's `rows`, by features that the caller made: its gain, and its sides.

    `dense` has a 1 and some standardised values for each of the `scored` rows. The gain is the fall in their sums of
    squares, weighted by the (candidates, values) `scales`.
    """
    values = scales.shape[1]
    no_labels = np.empty((len(scored), 0), np.uint32), np.full(1, 1 + values)
    features = _Features(scored, dense, *no_labels, np.zeros(values, np.int64), np.empty(0), _XLOGX)
    gains, sides = np.empty(len(scales)), np.zeros((len(scales), 256), bool)
    _search_candidates(codes, candidates, rows, scales, features, _splitter(values, 1 + values), gains, sides)
    return gains, sides


def _splitter(variables: int, features: int) -> _Splitter:
    sums = np.empty((256 + 4, features + 1))
    return _Splitter._make([np.empty(variables), *np.empty((7, 256), np.int64), np.empty(256), sums, *sums[256:]])


@scratch_kernel
def _search_nodes(
    codes: Codes, candidates: Candidates, impurity: Impurity, nodes: Nodes,
    features: _Features, splitter: _Splitter, best: tuple[Floats, Ints, Bools],
) -> None:  # fmt: skip
    gains, variables, sides = best
    tally, worth, numbers = splitter.tally, features.worth, len(impurity.values)
    for node in range(len(nodes.bounds)):
        rows = nodes.order[nodes.bounds[node, 0] : nodes.bounds[node, 1]]
        if len(rows) < 2 * candidates.min_leaf:
            continue
        scored = features.rows[: len(rows)]
        _thin(rows, scored)
        for j in range(len(worth)):
            column, size = codes[impurity.variables[j]], candidates.sizes[impurity.variables[j]]
            _count_bins(column, size, scored, tally)
            if j < numbers:
                here = _standardise(column, size, scored, tally, impurity.values[j], features, j)
            else:
                here = _assign_slots(column, size, scored, tally, features, j - numbers)
            worth[j] = impurity.weights[j] * here ** (impurity.power - (j >= numbers)) if here else 0.0
        _sum_whole(splitter, features, len(scored))
        for variable in candidates.variables:
            own = len(worth)
            for j in range(len(worth)):
                own = j if impurity.variables[j] == variable else own
                splitter.scales[j] = worth[j] * (impurity.own_weight if own == j else 1.0)
            gain, cut, mostly_right = _best_split(splitter, features, codes, candidates, variable, rows, scored, own)
            gain = gain * nodes.factors[node, variable] / len(scored)
            if gain > gains[node]:
                gains[node], variables[node] = gain, variable
                _mark_sides(splitter, candidates, variable, cut, mostly_right, sides[node])


@scratch_kernel
def _search_candidates(
    codes: Codes, candidates: Candidates, rows: Ints, scales: Floats,
    features: _Features, splitter: _Splitter, gains: Floats, sides: Bools,
) -> None:  # fmt: skip
    _sum_whole(splitter, features, len(features.rows))
    for i in range(len(gains)):
        variable, scored, own = candidates.variables[i], features.rows, scales.shape[1]
        for j in range(scales.shape[1]):
            splitter.scales[j] = scales[i, j]
        gains[i], cut, mostly_right = _best_split(splitter, features, codes, candidates, variable, rows, scored, own)
        if gains[i] > -np.inf:
            _mark_sides(splitter, candidates, variable, cut, mostly_right, sides[i])


@inlined
def _best_split(
    splitter: _Splitter, features: _Features, codes: Codes, candidates: Candidates,
    variable: int, rows: Ints, scored: Ints, own: int,
) -> tuple[float, int, bool]:  # fmt: skip
    """One candidate's gain or -inf, how many of its ranked groups go left, and whether most rows go right.

    `own` is the candidate's place among the variables of the impurity, or their number.
    """
    column, size, ordered, unit = codes[variable], candidates.sizes[variable], candidates.ordered[variable], 0.0
    for scale in splitter.scales:
        unit = scale if scale > unit else unit
    _count_bins(column, size, rows, splitter.tally)
    groups = _group_bins(splitter, size, ordered, candidates.labels[variable])
    if unit == 0 or groups < 2:
        return -np.inf, 0, False
    _sum_features(splitter, features, column, scored, groups)
    cost = 0.0
    if groups > 2 and not ordered:
        _rank_labels(splitter, features.starts, groups, own)
        cost = candidates.label_cost * (groups - 2) * unit
    observed, reward = len(rows) - splitter.tally[size], candidates.margin * unit * ordered
    labels = candidates.labels[variable, size] * (not ordered)
    gain, cut, taken = _best_cut(splitter, features, groups, observed, candidates, reward, labels)
    for place in range(groups):
        splitter.place_of[splitter.ranked[place]] = place
    return gain - cost, cut, 2 * taken < observed


@inner
def _thin(rows: Ints, scored: Ints) -> None:
    """One row from each of as many equal stretches, at places that are in step with no period."""
    for i in range(len(scored)):
        first, end = i * len(rows) // len(scored), (i + 1) * len(rows) // len(scored)
        scored[i] = rows[first + ((i * 40503 & 0xFFFF) * (end - first) >> 16)]  # 40503 is 2**16 over the golden ratio


@inner
def _count_bins(column: Codes, size: int, rows: Ints, tally: Ints) -> None:
    for code in range(size + 1):
        tally[code] = 0
    for i in range(len(rows)):
        tally[column[rows[i]]] += 1


@inner
def _standardise(
    column: Codes, size: int, rows: Ints, tally: Ints, values: Floats, features: _Features, j: int
) -> float:
    """Fills in the features of the j-th number. Returns its variance."""
    dense, feature, seen = features.dense, 1 + j, features.seen[j]
    observed, distinct, total, squares = len(rows) - tally[size], 0, 0.0, 0.0
    for code in range(size):
        distinct += tally[code] > 0
        total += tally[code] * values[code]
    mean = total / observed
    for code in range(size):
        squares += tally[code] * (values[code] - mean) * (values[code] - mean)
    varies = distinct > 1 and squares > 0
    unit = np.sqrt(observed / squares)
    for i in range(len(rows)):
        code = column[rows[i]]
        dense[i, feature] = (values[code] - mean) * unit if varies and code != size else 0.0
        dense[i, seen] = 1.0 if code != size or seen == 0 else 0.0
    return squares / observed if varies else 0.0


@inner
def _assign_slots(column: Codes, size: int, rows: Ints, tally: Ints, features: _Features, j: int) -> float:
    """Gives a feature to each label that occurs, and uses up the tally. Returns the entropy."""
    slots, starts, xlogx = features.slots, features.starts, features.xlogx
    observed, slot = len(rows) - tally[size], starts[j]
    nats = xlogx[observed]
    for code in range(size):
        count, tally[code] = tally[code], slot
        nats -= xlogx[count]
        slot += count > 0
    starts[j + 1], tally[size] = slot, 2**32 - 1  # a null lies beyond all features
    for i in range(len(rows)):
        slots[i, j] = tally[column[rows[i]]]
    return float(nats / observed) if nats > 0 else 0.0


@inner
def _group_bins(splitter: _Splitter, size: int, ordered: bool, labels: Ints) -> int:
    """Makes a group of each bin that has rows, and one of all rare labels. Returns how many there are."""
    tally, group_of, group_rows = splitter.tally, splitter.group_of, splitter.group_rows
    first_bin, ranked = splitter.first_bin, splitter.ranked
    present = 0
    for code in range(size):
        present += tally[code] > 0
    groups, pool, group_of[size] = 0, -1, -1
    for code in range(size):
        group = -1
        if tally[code]:
            is_rare = not ordered and present > _FEW_LABELS and tally[code] < _FEW_ROWS
            group = pool if is_rare and pool >= 0 else groups
            pool = group if is_rare else pool
            if group == groups:
                group_rows[group], first_bin[group], ranked[group], groups = 0, code, group, groups + 1
                splitter.group_labels[group] = 0
            splitter.group_labels[group] += labels[code]
            group_rows[group] += tally[code]
        group_of[code] = group
    return groups


@inner
def _sum_whole(splitter: _Splitter, features: _Features, rows: int) -> None:
    whole, dense, slots, width = splitter.whole, features.dense, features.slots, features.starts[-1]
    for f in range(width + 1):
        whole[f] = 0.0
    for i in range(rows):
        for f in range(dense.shape[1]):
            whole[f] += dense[i, f]
        for j in range(slots.shape[1]):
            whole[min(slots[i, j], width)] += 1.0


@inner
def _sum_features(splitter: _Splitter, features: _Features, column: Codes, rows: Ints, groups: int) -> None:
    """The inner loop of the search: rows times variables of the impurity, for each candidate.

    The largest group is what the others leave of the whole, which spares most rows of a skewed column.
    """
    group_of, sums, totals, largest = splitter.group_of, splitter.sums, splitter.totals, 0
    dense, slots, width = features.dense, features.slots, features.starts[-1]
    for group in range(groups + 1):  # the last is for nulls
        largest = group if group < groups and splitter.group_rows[group] > splitter.group_rows[largest] else largest
        for f in range(width + 1):
            sums[group, f] = 0.0
    for i in range(len(rows)):
        group = group_of[column[rows[i]]]
        if group != largest:
            own = sums[group if group >= 0 else groups]
            for f in range(dense.shape[1]):
                own[f] += dense[i, f]
            for j in range(slots.shape[1]):
                own[np.uint64(min(slots[i, j], width))] += 1.0
    rest = splitter.left
    for f in range(width):
        rest[f] = totals[f] = splitter.whole[f] - sums[groups, f]
    for group in range(groups):
        for f in range(width):
            rest[f] -= sums[group, f]
    for f in range(width):
        sums[largest, f] = rest[f]


@inner
def _rank_labels(splitter: _Splitter, starts: Ints, groups: int, own: int) -> None:
    """Sorts the groups along the main direction in which the other variables differ, found by power iteration."""
    sums, totals, scales = splitter.sums, splitter.totals, splitter.scales
    direction, scores, ranked = splitter.direction, splitter.scores, splitter.ranked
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
    splitter: _Splitter,
    features: _Features,
    groups: int,
    observed: int,
    candidates: Candidates,
    reward: float,
    labels: int,
) -> tuple[float, int, int]:
    """Rows times the best weighted fall in impurity, or -inf; and the groups and the rows that then go left."""
    sums, totals, left, scales = splitter.sums, splitter.totals, splitter.left, splitter.scales
    ranked, group_rows, first_bin = splitter.ranked[:groups], splitter.group_rows, splitter.first_bin
    starts, seen, xlogx, falls = features.starts, features.seen, features.xlogx, splitter.direction
    best, cut, best_taken, taken, numbers, width = -np.inf, 0, 0, 0, len(seen), starts[-1]
    for f in range(width):
        left[f] = 0.0
    labels_left = labels_present = 0
    for group in range(groups):
        labels_present += splitter.group_labels[group]
    for i in range(len(ranked) - 1):
        group = ranked[i]
        taken, labels_left = taken + group_rows[group], labels_left + splitter.group_labels[group]
        for f in range(width):
            left[f] += sums[group, f]
        if min(taken, observed - taken) < candidates.min_leaf:
            continue
        gain, saturation = 0.0, 1 / (candidates.most_a_row * max(min(left[0], totals[0] - left[0]), 1.0))
        if starts[0] > 1 + numbers:  # some have nulls
            for j in range(numbers):
                some, rows = left[seen[j]], totals[seen[j]]
                if 0 < some < rows:
                    gain += scales[j] * _fall(left[1 + j], totals[1 + j], some, rows, saturation)
        elif 0 < left[0] < totals[0]:
            some, rows = left[0], totals[0]
            for j in range(numbers):  # apart from the sum, so that it is vectorised
                falls[j] = scales[j] * _fall(left[1 + j], totals[1 + j], some, rows, saturation)
            for j in range(numbers):
                gain += falls[j]
        for j in range(len(starts) - 1):
            if scales[numbers + j]:
                here, everywhere, nats = np.uint64(0), np.uint64(0), 0.0  # unsigned: no check for negative indices
                for f in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                    a, both = np.uint64(np.int64(left[f])), np.uint64(np.int64(totals[f]))
                    here, everywhere = here + a, everywhere + both
                    nats += xlogx[a] + xlogx[both - a] - xlogx[both]
                gain += scales[numbers + j] * (nats + xlogx[everywhere] - xlogx[here] - xlogx[everywhere - here])
        if reward and gain > _ROUNDING:
            gain += reward * np.log(first_bin[group + 1] - first_bin[group])
        listed = labels_left if 2 * taken < observed else labels_present - labels_left  # absent ones follow most rows
        listed = min(listed, labels - listed)
        if listed > _SHORT_LIST:
            gain /= 1 + _LIST_COST * np.log2(listed / _SHORT_LIST)
        if gain > best:
            best, cut, best_taken = gain, i + 1, taken
    return best, cut, best_taken


@small
def _fall(left: float, total: float, some: float, rows: float, saturation: float) -> float:
    """In a number's sum of squares, if `some` of its rows go left, with that part of its total."""
    gap = left * rows - total * some
    return gap * gap / (some * (rows - some) * rows + gap * gap * saturation)


@inner
def _mark_sides(
    splitter: _Splitter, candidates: Candidates, variable: int, cut: int, mostly_right: bool, goes_right: Bools
) -> None:
    """A label that no row has follows most rows. A threshold lies halfway across the gap between the sides."""
    size, ordered = candidates.sizes[variable], candidates.ordered[variable]
    group_of, place_of, last_left, first_right = splitter.group_of, splitter.place_of, 0, size
    for code in range(256):
        goes_right[code] = code < size and mostly_right
        if code < size and group_of[code] >= 0:
            goes_right[code] = place_of[group_of[code]] >= cut
            last_left = last_left if goes_right[code] else code
            first_right = code if goes_right[code] and code < first_right else first_right
    for code in range(size * ordered):
        goes_right[code] = 2 * code > last_left + first_right
