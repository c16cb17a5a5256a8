"""One variable's distribution at every node of a tree, each node correcting its parent's by its own counts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.jit import inlined, inner, scratch_kernel

# The largest of a node's many chi-squares passes this by chance in a few percent of nodes. Beyond it the node is unlike
# its parent, whatever suits the other nodes, and its parent counts for so few rows that it moves the node by a fraction
# of a standard error. That is how a rare class keeps what marks it out.
_CHANCE = 10.0
_DAMPED_ROWS = 30  # fewer say little about how far their tail reaches
_TILTS = 3  # each leaves a small part of the gap
_WORK_ROWS = 4  # below the path: a prior, the node's own counts, and the two rows that are blurred
_TINY = 1e-100  # keeps the decaying sums of a blur clear of subnormal floats, which are slow


class Walk(NamedTuple):
    """Nodes in depth-first order, each after its parent."""

    depth: Ints
    leaf_ranges: Ints  # (nodes, 2) the rows of the counts that belong to each
    is_leaf: Bools
    entered_by: Ints  # the variable that its parent splits on
    admits: Bools  # (nodes, bins) of that variable


class Counts(NamedTuple):
    """Sparse, by leaf: leaf i has the cells and counts at starts[i]..starts[i + 1]."""

    starts: Ints
    cells: Ints
    counts: Ints


class Cells(NamedTuple):
    """What smoothing needs to know about a variable's cells."""

    variable: int
    bins: Ints
    base: Floats
    joined: Bools  # cells that share counts with their neighbours: no label, spike, far value or None does
    positions: Floats  # of the cells that are numbers, which come first


class Smoothing(NamedTuple):
    strength: float  # how many rows a node's parent counts for
    width: float = 0.0  # of the kernel, in standard deviations over the fifth root of the rows
    floor: float = 0.01  # how many rows the whole table counts for, so that long paths drive no cell toward zero


class Smoother:
    """Walks down a tree, and keeps the distributions of the nodes above the current one."""

    def __init__(self, walk: Walk, layout: Cells, counts: Counts) -> None:
        self._walk, self._layout, self._counts = walk, layout, counts
        self._path = np.empty((int(walk.depth.max()) + 1 + _WORK_ROWS, len(layout.base)))

    def scores(self, smoothing: Smoothing, held: Counts, scored: Bools) -> Floats:
        """At each `scored` node, the log-probability of its `held` cells; 0 at the others."""
        scores = np.zeros(len(scored))
        self._run(0, smoothing, scored, held, scores, self._path[:0])
        return scores

    def leaves(self, smoothing: Smoothing, at_once: int) -> Iterator[Floats]:
        """(leaves, cells) probabilities, a few leaves at a time."""
        leaves = np.flatnonzero(self._walk.is_leaf)
        for first in range(0, len(leaves), at_once):
            nodes = leaves[first : first + at_once]
            masses, start = np.empty((len(nodes), len(self._layout.base))), leaves[first - 1] + 1 if first else 0
            self._run(int(start), smoothing, self._walk.is_leaf[: nodes[-1] + 1], self._counts, np.empty(0), masses)
            yield masses

    def _run(
        self, first: int, smoothing: Smoothing, wanted: Bools, held: Counts, scores: Floats, masses: Floats
    ) -> None:
        _walk(first, self._walk, wanted, self._layout, self._counts, held, smoothing, self._path, scores, masses)


@scratch_kernel
def _walk(
    first: int, walk: Walk, wanted: Bools, layout: Cells, own: Counts, held: Counts, smoothing: Smoothing,
    path: Floats, scores: Floats, masses: Floats,
) -> None:  # fmt: skip
    """Puts out the `wanted` nodes' masses if there is room for them, and else their scores.

    A node has its own counts, spread, and its parent's distribution, cut to its box and worth `strength` rows.
    """
    depth, leaf_ranges, _, entered_by, admits = walk
    variable, bins, base, joined, positions = layout
    (starts, cells, counts), (held_starts, held_cells, held_counts) = own, held
    strength, width, floor = smoothing
    size, filled = len(base), 0
    prior, tally, work = path[len(path) - 4], path[len(path) - 3], path[len(path) - 2 :]
    for node in range(first, len(wanted)):
        out = path[depth[node]]
        if depth[node] == 0:
            for i in range(size):
                out[i] = base[i]
        else:
            parent, prior_mass, base_mass, rows = path[depth[node] - 1], 0.0, 0.0, 0.0
            for i in range(size):
                prior[i] = 0.0 if entered_by[node] == variable and not admits[node, bins[i]] else parent[i]
                prior_mass += prior[i]
                base_mass += base[i] * (prior[i] > 0)
            for i in range(size):
                prior[i], out[i] = prior[i] * (1 / prior_mass), 0.0
            for k in range(starts[leaf_ranges[node, 0]], starts[leaf_ranges[node, 1]]):
                out[cells[k]] += counts[k]
                rows += counts[k]
            for i in range(size):
                tally[i] = out[i]
            excess = _largest_chi_square(tally, prior, rows, len(positions) > 0) - _CHANCE
            worth = min(strength, rows / excess) if excess > 0 else strength
            if width > 0:
                # A kernel pulls toward the parent too, by its squared width times their distance.
                own_width = min(width, rows**0.2 / excess**0.25) if excess > 0 else width
                _spread(out, prior, joined, own_width, excess > 0, work)
            lift, unit = floor / base_mass, 1 / (rows + worth + floor)
            for i in range(size):
                out[i] = (out[i] + worth * prior[i] + lift * base[i] * (prior[i] > 0)) * unit
            if len(masses) and rows >= _DAMPED_ROWS:
                _damp(out, tally, positions)
        if wanted[node] and len(masses):
            for i in range(size):
                masses[filled, i] = out[i]
            filled += 1
        elif wanted[node]:
            for k in range(held_starts[leaf_ranges[node, 0]], held_starts[leaf_ranges[node, 1]]):
                scores[node] += held_counts[k] * np.log(out[held_cells[k]])


@inner
def _largest_chi_square(counts: Floats, prior: Floats, rows: float, ordered: bool) -> float:
    """Between counts and prior, over all cuts of a number or all single labels."""
    largest = observed = expected = 0.0
    for i in range(len(counts)):
        observed, expected = observed * ordered + counts[i], expected * ordered + prior[i] * rows
        between, gap = (observed + expected) / 2, observed - expected
        variance = between * (rows - between) / rows + 0.5
        if gap * gap > largest * variance:
            largest = gap * gap / variance
    return largest


@inner
def _damp(masses: Floats, counts: Floats, positions: Floats) -> None:
    """Thins what a node was lent far from its own rows, until that moves its mean by under a quarter of its error.

    It is `far_values.damping` inside the walk, so that the node's descendants never inherit another group's tail.
    """
    rows = mean = variance = lent = total = 0.0
    for i in range(len(positions)):
        rows, mean = rows + counts[i], mean + counts[i] * positions[i]
    mean, nearest = mean / rows, np.inf
    for i in range(len(positions)):
        variance += counts[i] * (positions[i] - mean) * (positions[i] - mean) / rows
        nearest = nearest if counts[i] else min(nearest, abs(positions[i] - mean))
    deviation = max(np.sqrt(variance), nearest / 4)
    for i in range(len(positions)):
        lent += masses[i] * rows * (counts[i] == 0 and abs(positions[i] - mean) > 4 * deviation)
    if lent > 0 and deviation > 0:
        reach = max(np.sqrt(rows) / (2 * lent), 4.0) * deviation
        for i in range(len(positions)):
            far = (positions[i] - mean) / reach * (counts[i] == 0)
            masses[i] *= max(1 / (1 + far * far), _TINY) if masses[i] > _TINY else 1.0
        for i in range(len(masses)):
            total += masses[i]
        for i in range(len(masses)):
            masses[i] /= total


@inner
def _blur(values: Floats, decay: float) -> None:
    """Two rows at once, in place: an exponential decay to the right and one to the left, in time linear in cells."""
    size = values.shape[1]
    a = b = 0.0
    for i in range(size):
        a = values[0, i] = values[0, i] + _TINY + decay * a
        b = values[1, i] = values[1, i] + _TINY + decay * b
    a, b = a * decay / (1 - decay * decay), b * decay / (1 - decay * decay)  # what ran past the end comes back
    for i in range(size - 1, -1, -1):
        a = values[0, i] = values[0, i] + decay * a
        b = values[1, i] = values[1, i] + decay * b


@inner
def _tilt(masses: Floats, centre: float) -> float:
    """One Newton step of an exponential tilt that moves the mean cell to `centre`. Returns the new total."""
    total = first = second = 0.0
    for i in range(len(masses)):
        gap = i - centre
        total, first, second = total + masses[i], first + masses[i] * gap, second + masses[i] * gap * gap
    variance = second / total + 0.1  # about the centre, which shortens a long step
    limit = min(1 / np.sqrt(variance), 50 / len(masses))
    slope, total = max(min(-first / total / variance, limit), -limit), 0.0
    factor, ratio = np.exp(-slope * centre), np.exp(slope)
    for i in range(len(masses)):
        masses[i] *= factor
        total, factor = total + masses[i], factor * ratio
    return total


@inlined
def _spread(counts: Floats, prior: Floats, joined: Bools, width: float, is_apart: bool, work: Floats) -> None:
    """Replaces the counts by the prior times blurred counts over blurred prior: smooth, yet with the prior's detail.

    That pulls them toward the prior, which is undone for a node that `is_apart` from it.
    """
    rows = total = first = second = 0.0
    for i in range(len(counts)):
        work[0, i], work[1, i] = counts[i] * joined[i], prior[i] * joined[i]
        weight = work[0, i] + work[1, i]
        rows, total, first, second = rows + work[0, i], total + weight, first + weight * i, second + weight * i * i
    if rows == 0:
        return
    variance = np.abs(second / total - first * first / (total * total)) * width * width * rows**-0.4 / 2
    decay = variance / (variance + 1 + np.sqrt(2 * variance + 1))  # that of a two-sided decay with this variance
    for _ in range(2):
        _blur(work, decay)
    total = centre = 0.0
    for i in range(len(counts)):
        work[0, i] *= prior[i] * joined[i] / work[1, i]
        total, centre = total + work[0, i], centre + counts[i] * joined[i] * i / rows
    for _ in range(_TILTS * is_apart):
        total = _tilt(work[0], centre)
    for i in range(len(counts)):
        counts[i] = work[0, i] * (rows / total) if joined[i] else counts[i]
