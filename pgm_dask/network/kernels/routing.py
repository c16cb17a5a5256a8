"""Sends rows down a growing tree and counts them where they land."""

import numpy as np

from pgm_dask.core.arrays import Codes, Ints
from pgm_dask.core.jit import inlined, kernel

_CHUNK = 4096  # rows whose nodes and keys stay in the first-level cache


@inlined
def _descend(
    codes: Codes, first: int, length: int, split: Ints, starts: Ints, branches: Ints, nodes: Ints, moving: Ints
) -> None:
    """A level at a time for all rows that still move: a row's steps depend on each other, but rows do not."""
    remaining = 0
    for row in range(length):
        moving[np.uint32(remaining)] = row
        remaining += split[nodes[row]] >= 0
    while remaining:
        kept = 0
        for index in range(remaining):
            row = moving[index]
            node = nodes[row]
            code = codes[np.uint32(split[node]), np.uint64(first + row)]
            child = np.uint32(branches[np.uint64(starts[node] + code)])
            nodes[row], moving[np.uint32(kept)] = child, row
            kept += (child != node) & (split[child] >= 0)
        remaining = kept


@kernel
def route(codes: Codes, split: Ints, starts: Ints, branches: Ints, out: Ints) -> None:
    """Moves each row on from the node out[row] to the node where it stops. `out` is uint32."""
    moving = np.empty(_CHUNK, np.uint32)
    for first in range(0, codes.shape[1], _CHUNK):
        _descend(codes, first, min(_CHUNK, codes.shape[1] - first), split, starts, branches, out[first:], moving)


@kernel
def count_nodes(
    codes: Codes, nodes: Ints, slot_of_node: Ints, target: int, candidates: Ints, level_starts: Ints, out: Ints
) -> None:
    """out[slot, level_starts[j] + candidate j's code, target's code] += 1, for rows with a slot and a target."""
    states, width, flat = out.shape[2], np.uint64(out.shape[2]), out.reshape(-1)
    rows, keys = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK, np.uint32)
    for first in range(0, codes.shape[1], _CHUNK):
        targets, stops, kept = codes[target][first:], nodes[first:], 0
        for row in range(min(_CHUNK, len(targets))):
            slot = slot_of_node[stops[row]]
            rows[kept], keys[kept] = row, slot * out.shape[1] * states + targets[row]
            kept += (slot >= 0) & (targets[row] < states)
        for j in range(0, len(candidates) - 3, 4):  # four at once: repeated increments of one count wait on each other
            a, a_counts = codes[candidates[j]][first:], flat[level_starts[j] * states :]
            b, b_counts = codes[candidates[j + 1]][first:], flat[level_starts[j + 1] * states :]
            c, c_counts = codes[candidates[j + 2]][first:], flat[level_starts[j + 2] * states :]
            d, d_counts = codes[candidates[j + 3]][first:], flat[level_starts[j + 3] * states :]
            for index in range(kept):
                at, key = rows[index], keys[index]
                a_counts[key + a[at] * width] += 1
                b_counts[key + b[at] * width] += 1
                c_counts[key + c[at] * width] += 1
                d_counts[key + d[at] * width] += 1
        for j in range(len(candidates) // 4 * 4, len(candidates)):
            a, a_counts = codes[candidates[j]][first:], flat[level_starts[j] * states :]
            for index in range(kept):
                a_counts[keys[index] + a[rows[index]] * width] += 1
