"""Finds the best two-way split of each node for predicting one column."""

import math

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.jit import inlined, inner, kernel


@inner
def _n_log_n(count: int) -> float:
    return count * math.log(count) if count > 0 else 0.0


@inner
def _gain(left: Ints, total: Ints) -> float:
    """In log-likelihood, from giving each side its own distribution."""
    gain, on_left, rows = 0.0, 0, 0
    for state in range(len(total)):
        gain += _n_log_n(left[state]) + _n_log_n(total[state] - left[state]) - _n_log_n(total[state])
        on_left, rows = on_left + left[state], rows + total[state]
    return gain - _n_log_n(on_left) - _n_log_n(rows - on_left) + _n_log_n(rows)


@inlined
def _sort_labels(table: Ints, weights: Ints, total: Ints, order: Ints, scores: Floats, direction: Floats) -> None:
    """Along the first principal axis of the labels' distributions; for two states the best split is a cut of it."""
    rows, heaviest = 0, order[0]
    for level in order:
        rows += weights[level]
        heaviest = level if weights[level] > weights[heaviest] else heaviest
    for level in order:
        scores[level] = 1.0 if level == heaviest else 0.01 / (2 + level)
    for _ in range(4):  # power iterations
        mean = 0.0
        for level in order:
            mean += scores[level] * weights[level] / rows
        largest = 1e-300
        for state in range(len(total)):
            direction[state] = 0.0
            for level in order:
                direction[state] += (scores[level] - mean) * table[level, state] / max(total[state], 1)
            largest = max(largest, abs(direction[state]))
        for level in order:
            scores[level] = 0.0
            for state in range(len(total)):
                scores[level] += direction[state] / largest * table[level, state] / weights[level]
    for end in range(1, len(order)):
        at = end
        while at and scores[order[at - 1]] > scores[order[at]]:
            order[at - 1], order[at], at = order[at], order[at - 1], at - 1


@kernel
def score_splits(
    counts: Ints, level_starts: Ints, ordered: Bools, usable: Bools, gains: Floats, choices: Ints, goes_left: Bools
) -> None:
    """For each node of `counts` (nodes, levels of all candidates, states): the best gain, candidate and left levels.

    A candidate's last level is "not observed"; those rows take no side. A gain is net of log(cuts tried), so that many
    levels are no advantage. The first of equal gains wins, and a level without rows joins its neighbour or, for
    labels, the larger side.
    """
    states = counts.shape[2]
    total, left, weights, present = (
        np.zeros(states, counts.dtype),
        np.zeros(states, counts.dtype),
        np.zeros(256, counts.dtype),
        np.zeros(256, np.int64),
    )
    scores, direction = np.zeros(256), np.zeros(states)
    for node in range(len(counts)):
        for candidate in range(len(usable)):
            table = counts[node, level_starts[candidate] : level_starts[candidate + 1] - 1]
            seen, rows = 0, 0
            for state in range(states):
                total[state], left[state] = 0, 0
            for level in range(len(table) * usable[candidate]):
                weights[level] = 0
                for state in range(states):
                    weights[level] += table[level, state]
                    total[state] += table[level, state]
                present[seen] = level
                seen, rows = seen + (weights[level] > 0), rows + weights[level]
            order = present[:seen]
            if seen > 2 and not ordered[candidate]:
                _sort_labels(table, weights, total, order, scores, direction)
            search_cost = math.log(max(seen - 1, 1)) if ordered[candidate] else math.log(2) * (seen - 2)
            cut, on_left, best_on_left = -1, 0, 0
            for rank in range(seen - 1):
                for state in range(states):
                    left[state] += table[order[rank], state]
                on_left += weights[order[rank]]
                gain = _gain(left, total) - search_cost
                if gain > gains[node]:
                    gains[node], choices[node], cut, best_on_left = gain, candidate, rank, on_left
            if cut >= 0:
                for level in range(len(table)):
                    goes_left[node, level] = level <= order[cut] if ordered[candidate] else 2 * best_on_left > rows
                for rank in range(seen):
                    goes_left[node, order[rank]] = rank <= cut
