"""One variable's distribution at every node of a tree, each node correcting its parent's by its own counts."""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.kernels.jit import kernel

FLOOR_ROWS = 0.01  # of the whole table's distribution in every node, so that long paths drive no cell toward zero
_TINY = 1e-100  # keeps the decaying sums of a blur clear of subnormal floats, which are slow


class Walk(NamedTuple):
    """Nodes in depth-first order, each after its parent."""

    depth: Ints
    spans: Ints  # (nodes, 2) the rows of the counts that belong to each
    is_leaf: Bools
    entered_by: Ints  # the variable that its parent splits on
    admits: Bools  # (nodes, levels) of that variable


class Counts(NamedTuple):
    """Sparse, by leaf: leaf i has the cells and counts at starts[i]..starts[i + 1]."""

    starts: Ints
    cells: Ints
    counts: Ints


class Line(NamedTuple):
    """What smoothing needs to know about a variable's cells."""

    variable: int
    levels: Ints
    base: Floats
    joined: Bools  # cells that share counts with their neighbours: no label, point mass, tail or None does


@kernel
def blur(values: Floats, decay: float) -> None:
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


@kernel
def spread(counts: Floats, prior: Floats, joined: Bools, width: float, work: Floats) -> None:
    """Replaces the counts by the prior times blurred counts over blurred prior: smooth, yet with the prior's detail."""
    rows = total = first = second = 0.0
    for i in range(len(counts)):
        work[0, i], work[1, i] = counts[i] * joined[i], prior[i] * joined[i]
        weight = work[0, i] + work[1, i]
        rows, total, first, second = rows + work[0, i], total + weight, first + weight * i, second + weight * i * i
    if rows == 0:
        return
    variance = max(second / total - (first / total) ** 2, 0.0) * width**2 * rows**-0.4 / 2
    decay = variance / (variance + 1 + np.sqrt(2 * variance + 1))  # that of a two-sided decay with this variance
    blur(work, decay)
    blur(work, decay)
    total = 0.0
    for i in range(len(counts)):
        work[0, i] *= prior[i] * joined[i] / work[1, i]
        total += work[0, i]
    for i in range(len(counts)):
        counts[i] = work[0, i] * (rows / total) if joined[i] else counts[i]


@kernel
def gather(counts: Counts, first: int, end: int, out: Floats) -> float:
    rows = 0
    for i in range(len(out)):
        out[i] = 0
    for k in range(counts.starts[first], counts.starts[end]):
        out[counts.cells[k]] += counts.counts[k]
        rows += counts.counts[k]
    return float(rows)


@kernel
def descend(
    walk: Walk, node: int, line: Line, counts: Counts, strength: float, width: float, path: Floats, work: Floats
) -> None:
    """Fills path[depth] from path[depth - 1], which counts for `strength` rows once it is cut to the node's box."""
    out = path[walk.depth[node]]
    if walk.depth[node] == 0:
        for i in range(len(out)):
            out[i] = line.base[i]
        return
    parent, prior, admits = path[walk.depth[node] - 1], work[2], walk.admits[node]
    is_cut = walk.entered_by[node] == line.variable
    prior_mass = base_mass = 0.0
    for i in range(len(out)):
        prior[i] = 0.0 if is_cut and not admits[line.levels[i]] else parent[i]
        prior_mass += prior[i]
        base_mass += line.base[i] * (prior[i] > 0)
    for i in range(len(out)):
        prior[i] *= 1 / prior_mass
    rows = gather(counts, walk.spans[node, 0], walk.spans[node, 1], out)
    if width > 0:
        spread(out, prior, line.joined, width, work)
    floor, unit = FLOOR_ROWS / base_mass, 1 / (rows + strength + FLOOR_ROWS)
    for i in range(len(out)):
        out[i] = (out[i] + strength * prior[i] + floor * line.base[i] * (prior[i] > 0)) * unit


@kernel
def held_out_scores(
    walk: Walk, line: Line, fit: Counts, held: Counts, strength: float, width: float, scored: Bools
) -> Floats:
    """At each `scored` node, the log-probability of its held-out cells."""
    size = len(line.base)
    path, work, scores = np.empty((walk.depth.max() + 1, size)), np.empty((3, size)), np.zeros(len(scored))
    for node in range(len(scored)):
        descend(walk, node, line, fit, strength, width, path, work)
        if scored[node]:
            gather(held, walk.spans[node, 0], walk.spans[node, 1], work[0])
            for i in range(size):
                if work[0, i]:
                    scores[node] += work[0, i] * np.log(path[walk.depth[node], i])
    return scores


@kernel
def leaf_distributions(
    walk: Walk, first: int, line: Line, counts: Counts, strength: float, width: float, path: Floats, out: Floats
) -> int:
    """Walks on from node `first` until `out` is full of leaves. Returns the next node; `path` keeps the way down."""
    work = np.empty((3, len(line.base)))
    node, filled = first, 0
    while filled < len(out):
        descend(walk, node, line, counts, strength, width, path, work)
        if walk.is_leaf[node]:
            for i in range(len(line.base)):
                out[filled, i] = path[walk.depth[node], i]
            filled += 1
        node += 1
    return node
