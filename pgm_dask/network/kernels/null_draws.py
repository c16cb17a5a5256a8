"""Draws a network's unobserved values given each row's observed ones, by Gibbs sampling."""

from typing import TYPE_CHECKING

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import inner, kernel

if TYPE_CHECKING:
    from pgm_dask.network.forest import Forest


@inner
def _uniform(counter: np.uint64) -> float:
    """SplitMix64: a row's draws follow from its position, whichever block it is in."""
    z = counter * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inner
def _slot(forest: "Forest", variable: int, row: Ints) -> int:
    """Where the variable's distribution for this row starts; -1 if it depends on a value that is not drawn yet."""
    node = forest.roots[variable]
    while forest.split[node] >= 0:
        child = forest.branches[forest.starts[node] + row[forest.split[node]]]
        if child == node:
            return -1
        node = child
    return int(forest.slots[node])


@inner
def _redraw(forest: "Forest", variable: int, row: Ints, informed: Bools, weights: Floats, uniform: float) -> None:
    size, own = forest.sizes[variable], _slot(forest, variable, row)
    total = 1.0
    for state in range(size):
        weights[state] = forest.probabilities[own + state]
    for child in forest.children[forest.child_starts[variable] : forest.child_starts[variable + 1]]:
        if informed[child] and row[child] < forest.sizes[child]:
            scale, total = 1 / total, 0.0  # so that many children do not underflow
            for state in range(size):
                row[variable] = state
                slot = _slot(forest, child, row)
                weights[state] *= scale * (forest.probabilities[slot + row[child]] if slot >= 0 else 1.0)
                total += weights[state]
    state, left = 0, uniform * total - weights[0]
    while left >= 0 and state < size - 1:
        state += 1
        left -= weights[state]
    row[variable] = state


@kernel
def fill_nulls(
    forest: "Forest", order: Ints, codes: Codes, filled: Codes, start: int, seed: int, sweeps: int, counts: Ints
) -> None:
    """Moves `filled`, which starts as `codes` or as an earlier call left it, towards a draw of the nulls in `codes`.

    `order` has parents first, and the forest has no zeros. A variable is informed in a row if it or a descendant is
    observed there. The others say nothing about the model, so they are drawn last and left out of `counts`, which is
    laid out like the forest's probabilities.
    """
    variables = len(order)
    row, informed, weights = np.zeros(variables, np.int64), np.zeros(variables, np.bool_), np.zeros(256)
    hidden = np.zeros(variables, np.int64)
    for position in range(codes.shape[1]):
        counter = np.uint64(seed) + (np.uint64(start + position) << np.uint64(20))
        nulls = 0
        for variable in order[::-1]:
            row[variable], informed[variable] = filled[variable, position], True
            if codes[variable, position] == forest.sizes[variable]:
                hidden[nulls], nulls, informed[variable] = variable, nulls + 1, False
                for child in forest.children[forest.child_starts[variable] : forest.child_starts[variable + 1]]:
                    informed[variable] |= informed[child]
        for sweep in range(sweeps + 1):
            for index in range(nulls - 1, -1, -1):
                variable = hidden[index]
                if informed[variable] == (sweep < sweeps):
                    counter += np.uint64(1)
                    _redraw(forest, variable, row, informed, weights, _uniform(counter))
                    filled[variable, position] = row[variable]
        for variable in range(variables):
            if informed[variable]:
                counts[_slot(forest, variable, row) + row[variable]] += 1
