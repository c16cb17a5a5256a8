"""Ranks the assignments of one linked leaf, best first, for `linked_inference`.

A max-product pass gives the best score that each cell of each variable can reach, and so the best assignment and the
cell that the second best must use. The assignments are then divided by whether they use that cell, so each further one
costs two passes (Yanover and Weiss, "Finding the M most probable configurations", 2003).
"""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.logs import log
from pgm_dask.jpt.joint_tree import JointTree

Scores = list[Floats]  # by variable, a log for each cell


class Completions:
    def __init__(self, tree: JointTree, leaf: int, peaks: list[Floats]) -> None:
        assert tree.links
        links, one, first = tree.links, np.array([leaf]), leaf * len(peaks)
        self._parents, self._downward = links.parents[leaf].tolist(), np.argsort(links.depth[leaf]).tolist()
        self._tables = [log(table) for table in links.matrices[first : first + len(peaks)]]
        self._groups = [tree.groups(v, one)[0] - links.group_starts[first + v] for v in range(len(peaks))]
        self._scores = [log(next(tree.shapes(v, one)).shares[0] * peak) for v, peak in enumerate(peaks)]

    def ranked(self, discrete: list[int]) -> Iterator[tuple[float, Ints]]:
        """Log scores given the leaf, and cells. Any two differ in a `discrete` variable."""
        ties, (score, cells) = count(), self._best(self._scores)
        parts, queue = [(self._scores, cells)], list[tuple[float, int, int, int, Scores, Ints]]()
        while score > -np.inf:
            yield score, cells
            for scores, best in parts:
                top, variable, cell = self._runner_up(scores, best, discrete)
                heapq.heappush(queue, (-top, next(ties), variable, cell, scores, best))
            cost, _, variable, cell, scores, best = heapq.heappop(queue)
            if cost == np.inf:
                return
            is_cell, inside, outside = np.arange(len(scores[variable])) == cell, scores.copy(), scores.copy()
            inside[variable] = np.where(is_cell, scores[variable], -np.inf)
            outside[variable] = np.where(is_cell, -np.inf, scores[variable])
            score, cells = self._best(inside)
            parts = [(inside, cells), (outside, best)]

    def _upward(self, scores: Scores) -> tuple[list[Floats], list[Floats], list[Floats]]:
        """By variable and group: the best of its own cells, and that with all below it. Last, by its parent's group."""
        own = [np.full(table.shape[1], -np.inf) for table in self._tables]
        for best, groups, cells in zip(own, self._groups, scores, strict=True):
            np.maximum.at(best, groups, cells)
        below, sent = own.copy(), own.copy()
        for v in self._downward[::-1]:
            sent[v] = (self._tables[v] + below[v]).max(axis=1)
            if (parent := self._parents[v]) >= 0:
                below[parent] = below[parent] + sent[v]
        return own, below, sent

    def _best(self, scores: Scores) -> tuple[float, Ints]:
        (_, below, sent), cells = self._upward(scores), np.zeros(len(scores), np.int64)
        for v in self._downward:
            parent = self._parents[v]
            group = np.argmax(self._tables[v][self._groups[parent][cells[parent]] if parent >= 0 else 0] + below[v])
            cells[v] = np.argmax(np.where(self._groups[v] == group, scores[v], -np.inf))
        return float(sum(sent[v][0] for v, parent in enumerate(self._parents) if parent < 0)), cells

    def _runner_up(self, scores: Scores, best: Ints, discrete: list[int]) -> tuple[float, int, int]:
        """The best score of an assignment that differs from `best`, and a variable and a cell where it does."""
        own, below, sent = self._upward(scores)
        total = np.array([sum(sent[v][0] for v, parent in enumerate(self._parents) if parent < 0)])
        reached, found = below.copy(), [(-np.inf, 0, 0)]
        for v in self._downward:
            above = _without(reached[self._parents[v]] if self._parents[v] >= 0 else total, sent[v])
            reached[v] = (above[:, None] + self._tables[v]).max(axis=0) + below[v]
        for v in discrete:
            by_cell = _without(reached[v], own[v])[self._groups[v]] + scores[v]
            by_cell[best[v]] = -np.inf
            found.append((float(by_cell.max()), v, int(by_cell.argmax())))
        return max(found, key=lambda option: option[0])


def _without(total: Floats, part: Floats) -> Floats:
    """A sum of logs less one of its terms. What is impossible stays so."""
    return np.asarray(total - np.where(part > -np.inf, part, 0))
