"""Passes messages over the links of all leaves at once, in NumPy alone, for `linked_inference`.

A step handles all the vertices at one depth that a question touches. Messages go no higher than the vertex where all
of the question meets: what lies above it is summed up in that vertex's prior. Vectors over groups lie end to end in one
array, as `Links.group_starts` says.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.logs import log
from pgm_dask.jpt.links import Links, runs

_NOTHING = -1e300  # stands for the log of zero where it is subtracted from itself


class _Step(NamedTuple):
    """What some vertices sent upward."""

    vertices: Ints
    below: Floats  # by their groups: the likelihood of the evidence at or below each, scaled to a largest of 1
    sent: Floats  # the same by their parents' groups; for the last step, one number each


class Upward(NamedTuple):
    steps: list[_Step]
    log_leaves: Floats  # log P(evidence | leaf)


class Messages:
    def __init__(self, links: Links) -> None:
        self._links, (self._leaves, self._variables) = links, links.parents.shape
        firsts = np.arange(self._leaves)[:, None] * self._variables
        self._above = np.where(links.parents < 0, -1, firsts + links.parents).ravel()
        self._widths, self._heights = links.sizes.ravel().astype(np.int64), links.parent_sizes.ravel()
        self._by_depth = [np.flatnonzero(links.depth == depth) for depth in range(links.depth.max() + 1)]

    def upward(self, logs: Floats, touched: Bools, to_roots: bool = False, maximise: bool = False) -> Upward:
        """Adds to each vertex's `logs` those of the vertices below it, summed or maximised over their groups.

        `logs` has the log-likelihood of each group's own evidence, and `touched` is (leaves, variables): where to
        start. A maximum must go `to_roots`.
        """
        starts, counts, steps = self._links.group_starts, touched.ravel().astype(np.int64), []
        everything = touched.sum(axis=1).repeat(self._variables) + to_roots
        for vertices in self._by_depth[:0:-1]:
            under = counts[vertices]
            if not len(vertices := vertices[(under > 0) & (under < everything[vertices])]):
                continue
            below, tops = self._scaled(logs, vertices)
            parts = self._parts(vertices, below, self._widths)
            sent = np.concatenate([(t * own).max(axis=1) if maximise else t.dot(own) for t, own in parts])
            above, heights = self._above[vertices], self._heights[vertices]
            np.add.at(logs, runs(starts[above], heights), log(sent) + tops.repeat(heights))
            np.add.at(counts, above, counts[vertices])
            counts[vertices] = 0
            steps.append(_Step(vertices, below, sent))
        if not len(vertices := np.flatnonzero(counts)):
            return Upward([], np.zeros(self._leaves))
        (below, tops), widths = self._scaled(logs, vertices), self._widths[vertices]
        below *= self._links.priors[runs(starts[vertices], widths)]
        totals = (np.maximum if maximise else np.add).reduceat(below, widths.cumsum() - widths)
        log_leaves = np.bincount(vertices // self._variables, log(totals) + tops, self._leaves)
        return Upward([*steps, _Step(vertices, below, totals)], np.asarray(log_leaves, float))

    def downward(self, upward: Upward, weights: Floats, wanted: Bools) -> Floats:
        """P(leaf, group | evidence) for the `wanted` vertices, which `upward` touched, from the leaves' `weights`."""
        starts, wanted, beliefs = self._links.group_starts, wanted.flatten(), np.zeros(len(self._links.priors))
        if not upward.steps:
            return beliefs
        *steps, (vertices, below, totals) = upward.steps
        shares, widths = weights[vertices // self._variables] / np.maximum(totals, 1e-300), self._widths[vertices]
        beliefs[runs(starts[vertices], widths)] = below * shares.repeat(widths)
        for step in steps:
            wanted[self._above[step.vertices[wanted[step.vertices]]]] = True
        for vertices, below, sent in steps[::-1]:
            if not (kept := wanted[vertices]).any():
                continue
            below, sent = below[kept.repeat(self._widths[vertices])], sent[kept.repeat(self._heights[vertices])]
            vertices = vertices[kept]
            outside = beliefs[runs(starts[self._above[vertices]], self._heights[vertices])] / np.maximum(sent, 1e-300)
            received = np.concatenate([own.dot(table) for table, own in self._parts(vertices, outside, self._heights)])
            beliefs[runs(starts[vertices], self._widths[vertices])] = received * below
        return beliefs

    def _scaled(self, logs: Floats, vertices: Ints) -> tuple[Floats, Floats]:
        """The vertices' likelihoods over the largest of each, and the logs of those."""
        widths = self._widths[vertices]
        own = logs[runs(self._links.group_starts[vertices], widths)]
        tops = np.maximum(np.maximum.reduceat(own, widths.cumsum() - widths), _NOTHING)
        return np.exp(own - tops.repeat(widths)), tops

    def _parts(self, vertices: Ints, vectors: Floats, lengths: Ints) -> Iterator[tuple[Floats, Floats]]:
        """Each vertex's table with its part of the vectors."""
        ends = lengths[vertices].cumsum().tolist()
        parts = [vectors[first:end] for first, end in zip([0, *ends], ends, strict=False)]
        return zip(self._links.matrices[vertices].tolist(), parts, strict=True)
