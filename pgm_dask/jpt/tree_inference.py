"""Exact answers from a joint probability tree: evidence reweighs the leaves, and inside a leaf all is independent."""

import heapq
import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgm_dask.asking.inference import Effort, Evidence
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Floats, Ints, normalised
from pgm_dask.core.logs import log
from pgm_dask.jpt.joint_tree import JointTree

if TYPE_CHECKING:
    from pgm_dask.jpt.row_scorer import RowScorer


class TreeInference:
    def __init__(self, schema: Schema, tree: JointTree) -> None:
        self._schema, self._tree = schema, tree

    @cached_property
    def rows(self) -> "RowScorer":
        from pgm_dask.jpt.row_scorer import RowScorer  # compiled, so single questions leave it alone

        return RowScorer(self._tree)

    def leaf_weights(self, evidence: Evidence) -> Floats:
        """P(leaf | evidence); zeros if the evidence is impossible."""
        scaled, _ = _scaled(self._log_leaves(evidence))
        return scaled / (scaled.sum() or 1.0)

    def log_mass(self, evidence: Evidence, effort: Effort) -> float:
        scaled, top = _scaled(self._log_leaves(evidence))
        return top + float(log(scaled.sum()))

    def posterior(self, variable: int, evidence: Evidence, effort: Effort) -> Floats:
        pieces, weights = self._tree.pieces[variable], self.leaf_weights(evidence)
        if variable in evidence:
            np.divide(weights, pieces.masses(evidence[variable]), out=weights, where=weights > 0)
        return np.asarray(pieces.mixed(weights) * evidence.get(variable, 1.0))

    def posteriors(self, evidence: Evidence, effort: Effort) -> list[Floats]:
        """Those of all variables."""
        return [self.posterior(variable, evidence, effort) for variable in range(len(self._schema))]

    def best(self, evidence: Evidence, peaks: list[Floats], k: int, effort: Effort) -> list[tuple[Ints, float]]:
        discrete = [v for v, variable in enumerate(self._schema) if variable.kind != "continuous"]
        k = min(k, math.prod(int(np.count_nonzero(peaks[v])) for v in discrete))
        found: dict[bytes, tuple[Ints, float]] = {}
        for cells, score in self._ranked(evidence, peaks, discrete):
            found.setdefault(cells[discrete].tobytes(), (cells, score))
            if len(found) == k:
                break
        return list(found.values())

    def draw(self, rows: int, evidence: Evidence, effort: Effort) -> Ints:
        per_leaf = effort.rng.multinomial(rows, self.leaf_weights(evidence))
        places = effort.rng.permutation(rows)
        cells = np.empty((len(self._schema), rows), np.int32)
        for v, pieces in enumerate(self._tree.pieces):
            done = 0
            for leaves, probabilities in pieces.batches(np.flatnonzero(per_leaf)):
                # The batch's CDFs, end to end: one search serves all of its leaves.
                steps = np.cumsum(normalised(probabilities * evidence.get(v, 1.0)), axis=1)
                steps = steps / steps[:, -1:] + np.arange(len(leaves))[:, None]
                which = np.repeat(np.arange(len(leaves)), per_leaf[leaves])
                drawn = np.searchsorted(steps.ravel(), which + effort.rng.random(len(which)) * (1 - 1e-9), "right")
                cells[v, places[done : (done := done + len(which))]] = drawn - which * steps.shape[1]
        return cells

    def log_rows(self, cells: Ints, effort: Effort) -> Floats:
        return self.rows.log_probabilities(cells)

    def row_posteriors(self, cells: Ints, variable: int, effort: Effort) -> Floats:
        return self.rows.posteriors(cells, variable)

    def null_posteriors(self, cells: Ints, effort: Effort) -> Iterator[Floats]:
        return iter(self.rows.null_posteriors(cells))

    def _log_leaves(self, evidence: Evidence) -> Floats:
        total = np.log(self._tree.weights)
        for variable, weights in evidence.items():
            total += log(self._tree.pieces[variable].masses(weights))
        return total

    def _ranked(self, evidence: Evidence, peaks: list[Floats], discrete: list[int]) -> Iterator[tuple[Ints, float]]:
        """Assignments, best first. A leaf is opened only once its best could be next."""
        possible = np.flatnonzero(self._log_leaves(evidence) > -np.inf)
        bounds = np.log(self._tree.weights)
        for pieces, peak in zip(self._tree.pieces, peaks, strict=True):
            for leaves, probabilities in pieces.batches(possible):
                bounds[leaves] += log((probabilities * peak).max(axis=1))
        # Cost, leaf, the rank of each discrete variable's cell, and the first of them that may still get worse.
        queue = [(-float(bounds[leaf]), int(leaf), (0,) * len(discrete), 0) for leaf in possible]
        heapq.heapify(queue)
        opened: dict[int, list[tuple[Ints, Floats]]] = {}
        while queue and queue[0][0] < np.inf:
            cost, leaf, ranks, free = heapq.heappop(queue)
            choices = opened[leaf] = opened.get(leaf) or self._choices(leaf, peaks)
            cells = np.array([ranked[0] for ranked, _ in choices])
            cells[discrete] = [choices[v][0][rank] for v, rank in zip(discrete, ranks, strict=True)]
            yield cells, -cost
            for i in range(free, len(discrete)):
                scores, rank = choices[discrete[i]][1], ranks[i]
                if rank + 1 < len(scores):
                    worse = (*ranks[:i], rank + 1, *ranks[i + 1 :])
                    heapq.heappush(queue, (cost + float(scores[rank] - scores[rank + 1]), leaf, worse, i))

    def _choices(self, leaf: int, peaks: list[Floats]) -> list[tuple[Ints, Floats]]:
        """For each variable its possible cells, best first, with their log scores."""
        choices: list[tuple[Ints, Floats]] = []
        for pieces, peak in zip(self._tree.pieces, peaks, strict=True):
            scores = pieces.dense(np.array([leaf]))[0] * peak
            cells = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
            choices.append((cells, np.log(scores[cells])))
        return choices


def _scaled(logs: Floats) -> tuple[Floats, float]:
    """The numbers over the largest of them, and its log."""
    top = float(logs.max())
    return np.exp(logs - top if top > -np.inf else logs), top
