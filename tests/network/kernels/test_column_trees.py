"""The routing and splitting kernels, through the grower, beside a naive recursive tree."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import xlogy

from pgm_dask.learning.blocks import Block
from pgm_dask.network.counts.grower import TreePlan, grow_on
from pgm_dask.network.kernels.routing import route

SIZES, ORDERED = np.array([2, 4, 5, 3, 4, 2]), np.array([False, True, False, True, False, False])


def fit(targets):
    counts = np.bincount(targets)
    return xlogy(counts, counts).sum() - xlogy(len(targets), len(targets))


def naive_splits(column, ordered):
    """Every way to send levels left, each with the price of having searched."""
    seen = np.unique(column).tolist()
    if ordered:
        return [(seen[:n], math.log(len(seen) - 1)) for n in range(1, len(seen))]
    subsets = (subset for n in range(1, len(seen)) for subset in itertools.combinations(seen, n))
    return [(subset, math.log(2) * (len(seen) - 2)) for subset in subsets]


def naive_leaves(codes, rows, depth, cost):
    """The rows of each leaf. A row whose split variable is null stays behind."""
    best, sides = cost, None
    for variable in range(1, len(codes)) if depth else ():
        known = rows[codes[variable, rows] < SIZES[variable]]
        for levels, price in naive_splits(codes[variable, known], ORDERED[variable]):
            left = np.isin(codes[variable, known], levels)
            gain = fit(codes[0, known[left]]) + fit(codes[0, known[~left]]) - fit(codes[0, known]) - price
            if gain > best + 1e-9:
                best, sides = gain, (known[left], known[~left])
    return [leaf for side in sides for leaf in naive_leaves(codes, side, depth - 1, cost)] if sides else [rows.tolist()]


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_the_naive_one_however_the_rows_are_cut(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(SIZES[:, None], size=(6, 9000)).astype(np.uint8)
    logit = sum(rng.normal(size=size)[column] for size, column in zip(SIZES[1:], codes[1:], strict=True))
    codes[0] = rng.logistic(size=9000) < logit
    codes = np.where(rng.random(codes.shape) < 0.1 * (seed % 2), SIZES[:, None], codes).astype(np.uint8)
    plan = TreePlan(0, 2, np.arange(1, 6), SIZES[1:], ORDERED[1:], 4.0, max_depth=4, max_leaves=99, max_parents=5)

    tree = grow_on([Block(0, codes[:, :100].copy()), Block(100, codes[:, 100:].copy())], plan)

    stops, labelled = np.zeros(9000, np.uint32), np.flatnonzero(codes[0] < 2)
    route(codes, *tree.routes, stops)
    leaves = {leaf: labelled[stops[labelled] == leaf] for leaf in np.flatnonzero(tree.split < 0)}
    assert len(leaves) > 8
    assert sorted(rows.tolist() for rows in leaves.values()) == sorted(naive_leaves(codes, labelled, 4, 4.0))
    for leaf, rows in leaves.items():
        np.testing.assert_array_equal(tree.counts[leaf], np.bincount(codes[0, rows], minlength=2))
