"""Sends training rows down a tree of binary splits, and counts the cells that reach each leaf."""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.kernels.jit import kernel


class Routes(NamedTuple):
    """Nodes come level by level. A row that lacks a split's variable draws its side, with odds set by a guide."""

    variable: Ints  # -1 for a leaf
    goes_right: Bools  # (nodes, levels)
    guide: Ints  # the variable that says most about the side
    chances: Floats  # (nodes, levels) of going right, by the guide's code
    seed: int


@kernel
def row_draw(seed: int, position: int, use: int) -> float:
    """A number in [0, 1) that depends on these three alone (SplitMix64's mixing)."""
    x = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    x += np.uint64(use) * np.uint64(0xD1B54A32D192ED03)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((x ^ (x >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def group_rows(codes: Codes, sizes: Ints, start: int, routes: Routes, order: Ints) -> tuple[Ints, Floats]:
    """Sorts the rows in `order` by leaf, stably. Returns each node's span of it, and the nats that its draws cost."""
    nodes = len(routes.variable)
    spans, depth, drawn = np.zeros((nodes, 2), np.int64), np.zeros(nodes, np.int64), np.zeros(nodes)
    spans[0, 1] = len(order)
    waiting = np.empty_like(order)
    child = 1
    for node in range(nodes):
        if routes.variable[node] < 0:
            continue
        column, null = codes[routes.variable[node]], sizes[routes.variable[node]]
        goes_right, rows = routes.goes_right[node], order[spans[node, 0] : spans[node, 1]]
        lefts = rights = np.uint64(0)  # unsigned, to spare the check for negative indices
        for i in range(len(rows)):
            row = rows[i]
            if column[row] == null:
                chance = routes.chances[node, codes[routes.guide[node], row]]
                right = row_draw(routes.seed, start + row, depth[node]) < chance
                drawn[node] -= np.log(chance if right else 1 - chance)
            else:
                right = goes_right[column[row]]
            rows[lefts] = waiting[rights] = row  # written to both, kept by one: no branch to mispredict
            rights += np.uint64(right)
            lefts += np.uint64(not right)
        for moved in range(rights):
            rows[lefts + moved] = waiting[moved]
        spans[child, 0], spans[child + 1, 1] = spans[node, 0], spans[node, 1]
        spans[child, 1] = spans[child + 1, 0] = spans[node, 0] + np.int64(lefts)
        depth[child] = depth[child + 1] = depth[node] + 1
        child += 2
    return spans, drawn


@kernel
def count_cells(cells: Ints, size: int, order: Ints, spans: Ints) -> tuple[Ints, Ints, Ints]:
    """Sparse counts for each span of rows: how many distinct cells it has, then those cells and their counts."""
    room = min(len(order), len(spans) * size)
    distinct, found, counts = np.zeros(len(spans), np.int64), np.empty(room, np.int32), np.empty(room, np.int64)
    tally = np.zeros(size + 1, np.int64)
    used = 0
    for span in range(len(spans)):
        for row in order[spans[span, 0] : spans[span, 1]]:
            tally[cells[row]] += 1
        for cell in range(size):
            if tally[cell]:
                found[used], counts[used] = cell, tally[cell]
                tally[cell] = 0
                distinct[span] += 1
                used += 1
    return distinct, found[:used], counts[:used]
