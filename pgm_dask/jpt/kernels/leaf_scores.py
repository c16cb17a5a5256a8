"""Scores rows under a joint probability tree. A complete row reaches one leaf; a null takes both sides of its split."""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.jit import kernel


class FlatTree(NamedTuple):
    variable: Ints
    left: Ints
    goes_right: Bools
    leaf: Ints  # by node
    log_weights: Floats  # by leaf
    cell_starts: Ints  # variable v has cell_starts[v]..cell_starts[v + 1] of the next two
    bins: Ints
    log_base: Floats
    piece_starts: Ints  # (leaves * variables + 1,) into the next two; a leaf's variables lie together
    knots: Ints
    log_heights: Floats


@kernel
def score_leaves(tree: FlatTree, cells: Ints, first: int, leaves: Ints, scores: Floats, ends: Ints) -> int:
    """From row `first` on, the leaves that each row may be in, with log P(leaf, observed cells).

    Row r's entries end at ends[r]. Stops when another row might not fit, and returns that row.
    """
    variables, rows = cells.shape
    starts, knots, cell_starts = tree.piece_starts, tree.knots, tree.cell_starts
    stack = np.empty(len(tree.log_weights), np.int64)
    used = 0
    for row in range(first, rows):
        if used + len(stack) > len(leaves):
            return row
        stack[0], pending = 0, 1
        while pending:
            pending -= 1
            node = stack[pending]
            while tree.variable[node] >= 0:
                v = tree.variable[node]
                cell = cell_starts[v] + cells[v, row]
                if cell == cell_starts[v + 1]:
                    stack[pending] = tree.left[node] + 1
                    node, pending = tree.left[node], pending + 1
                else:
                    node = tree.left[node] + tree.goes_right[node, tree.bins[cell]]
            leaf = tree.leaf[node]
            score = tree.log_weights[leaf]
            for v in range(variables):
                cell = cells[v, row]
                if cell_starts[v] + cell < cell_starts[v + 1]:
                    piece = starts[leaf * variables + v]
                    left = starts[leaf * variables + v + 1] - piece
                    while left > 1:  # a binary search without branches
                        half = left >> 1
                        piece += half * (knots[piece + half] <= cell)
                        left -= half
                    score += tree.log_heights[piece] + tree.log_base[cell_starts[v] + cell]
            leaves[used], scores[used] = leaf, score
            used += 1
        ends[row] = used
    return len(ends)
