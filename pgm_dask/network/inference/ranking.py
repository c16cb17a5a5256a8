"""The k likeliest assignments of a network, by splitting the space at each runner-up (Yanover and Weiss, 2003)."""

import heapq
from collections.abc import Callable
from itertools import count

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.network.inference.elimination import Elimination
from pgm_dask.network.network import Network

Scores = list[Floats]  # for each variable, what each cell adds to the log-probability of its state; -inf rules it out
Maximised = tuple[Elimination, dict[int, int]]  # an elimination by maximum, and the states that it holds fixed


def best_cells(network: Network, variable: int, scores: Floats) -> Ints:
    """The best cell of each state."""
    binning = network.binnings[variable]
    falling = np.lexsort((-scores, binning.of_cell))
    return falling[binning.of_cell[falling].searchsorted(np.arange(binning.size))]


def state_scores(network: Network, variable: int, scores: Floats) -> Floats:
    """A state is worth its best cell."""
    return scores[best_cells(network, variable, scores)]


def likeliest(
    network: Network, maximise: Callable[[Scores], Maximised | None], scores: Scores, k: int
) -> list[tuple[Ints, float]] | None:
    """None if `maximise` finds the network too wide. Each assignment after the first costs two eliminations."""
    found: list[tuple[Ints, float]] = []
    runners_up: list[tuple[float, int, Scores, Ints, int, int]] = []
    tickets = count()  # breaks ties before arrays are compared
    parts: list[tuple[Scores, Ints | None]] = [(scores, None)]  # parts of the space, each with its best if known
    while True:
        for space, best in parts:
            if not (maximised := maximise(space)):
                return None
            elimination, fixed = maximised
            if (top := float(elimination.result)) == -np.inf:
                return []
            if best is None:
                states = elimination.best() | fixed
                best = np.array([best_cells(network, v, cells)[states[v]] for v, cells in enumerate(space)])
                found.append((best, top))
                if len(found) == k:
                    return found
            loss, variable, cell = _least_loss(network, space, best, elimination.regrets())
            if loss < np.inf:
                heapq.heappush(runners_up, (loss - top, next(tickets), space, best, variable, cell))
        if not runners_up:
            return found
        _, _, space, best, variable, cell = heapq.heappop(runners_up)
        is_cell = np.arange(len(space[variable])) == cell
        parts = [(_only(space, variable, is_cell), None), (_only(space, variable, ~is_cell), best)]


def _only(scores: Scores, variable: int, allowed: Bools) -> Scores:
    return [*scores[:variable], np.where(allowed, scores[variable], -np.inf), *scores[variable + 1 :]]


def _least_loss(network: Network, scores: Scores, best: Ints, regrets: dict[int, Floats]) -> tuple[float, int, int]:
    """The cheapest change from `best` in a variable that is not continuous: its cost, variable and cell."""
    least = (np.inf, 0, 0)
    for variable, cells in enumerate(scores):
        if network.schema[variable].kind == "continuous":
            continue
        of_cell = network.binnings[variable].of_cell
        losses = np.maximum(state_scores(network, variable, cells), np.finfo(float).min)[of_cell] - cells
        if variable in regrets:
            losses -= regrets[variable][of_cell]
        losses[best[variable]] = np.inf
        least = min(least, (float(losses.min()), variable, int(losses.argmin())))
    return least
