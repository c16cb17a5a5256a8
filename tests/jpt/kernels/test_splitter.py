from itertools import combinations

import numpy as np
import pytest
from scipy.stats import entropy

from pgm_dask.jpt.kernels.splitter import Candidates, Impurity, Nodes, best_splits

SIZES, ORDERED = np.array([7, 12, 2, 5]), np.array([True, True, False, False])
VALUES = np.tile(np.arange(256.0) ** 1.5, (2, 1))
WEIGHTS = np.array([0.1, 0.2, 0.3, 0.4])


def table(seed, rows=300, nulls=0.0):
    rng = np.random.default_rng(seed)
    cause = rng.random(rows)
    codes = ((cause + rng.random((4, rows))) / 2 * SIZES[:, None]).astype(np.uint8)
    codes[3] = rng.permutation(5)[codes[3]]
    return np.where(rng.random(codes.shape) < nulls, SIZES[:, None], codes).astype(np.uint8)


def search(
    codes, candidates, weights=WEIGHTS, own=1.0, power=0.0, margin=0.0, cost=0.0, min_leaf=1, most=2**16, bounds=None
):
    bounds = np.array([[0, codes.shape[1]]] if bounds is None else bounds)
    impurity = Impurity(np.arange(4), weights, VALUES, own, power, (codes.max(axis=1) == SIZES)[:2])
    nodes = Nodes(np.arange(codes.shape[1], dtype=np.uint32), bounds, np.ones((len(bounds), 4)))
    labels = np.where(np.arange(256) == SIZES[:, None], SIZES[:, None], 1).astype(np.int32)
    rules = Candidates(np.array(candidates), SIZES, ORDERED, labels, min_leaf, cost, margin)
    return best_splits(codes, rules, impurity, nodes, most)


def naive_gain(codes, variable, right_bins, weights=WEIGHTS, own=1.0, power=0.0):
    def impurity(scored_variable, rows):
        known = codes[scored_variable, rows & (codes[scored_variable] < SIZES[scored_variable])]
        spread = (
            0
            if not len(known)
            else VALUES[scored_variable, known].var()
            if ORDERED[scored_variable]
            else entropy(np.bincount(known))
        )
        return np.array([spread, len(known) * spread])

    seen, right = codes[variable] < SIZES[variable], np.isin(codes[variable], right_bins)
    gain = 0
    for scored_variable in range(4):
        whole = impurity(scored_variable, True)[0]
        fall = (
            impurity(scored_variable, seen)
            - impurity(scored_variable, seen & right)
            - impurity(scored_variable, seen & ~right)
        )[1]
        gain += weights[scored_variable] * (own if scored_variable == variable else 1) * whole**power * fall / whole
    return gain / codes.shape[1]


@pytest.mark.parametrize(("nulls", "own", "power"), [(0, 1.0, 0.0), (0.2, 1.0, 0.0), (0.2, 0.2, 0.5)])
@pytest.mark.parametrize("seed", range(3))
def test_thresholds_are_the_best_of_all(seed, nulls, own, power):
    codes = table(seed, nulls=nulls)
    cuts = [(v, range(cut, SIZES[v])) for v in range(3) for cut in range(1, SIZES[v])]
    best = max(naive_gain(codes, *cut, own=own, power=power) for cut in cuts)
    (gain,), (variable,), (sides,) = search(codes, [0, 1, 2], own=own, power=power)
    assert gain == pytest.approx(best)
    assert naive_gain(codes, variable, np.flatnonzero(sides), own=own, power=power) == pytest.approx(best)


@pytest.mark.parametrize("scored_variable", [0, 2])
@pytest.mark.parametrize("seed", range(3))
def test_for_one_number_or_two_classes_the_set_of_labels_is_the_best_of_all(seed, scored_variable):
    codes, weights = table(seed), np.eye(4)[scored_variable]
    best = max(naive_gain(codes, 3, chosen, weights) for n in (1, 2) for chosen in combinations(range(5), n))
    (gain,), _, (sides,) = search(codes, [3], weights)
    assert [gain, naive_gain(codes, 3, np.flatnonzero(sides), weights)] == pytest.approx([best, best])


def test_each_label_past_the_second_costs():
    free, charged = (search(table(0), [3], np.eye(4)[0], cost=cost)[0][0] for cost in (0.0, 2.0))
    assert free - charged == pytest.approx(2 * 3 / 300)


def test_min_leaf_counts_all_rows_when_few_are_scored():
    codes = table(0, rows=3000)
    _, (variable,), (sides,) = search(codes, [0, 1], min_leaf=1200, most=100)
    assert 1200 <= sides[codes[variable]].sum() <= 1800
    assert search(codes, [0, 1], min_leaf=1501)[0] == -np.inf


def test_nodes_do_not_disturb_each_other():
    codes = table(1, nulls=0.1)
    together = search(codes, range(4), bounds=[[0, 200], [200, 300]])
    for both, alone in zip(together, search(codes[:, 200:].copy(), range(4)), strict=True):
        np.testing.assert_array_equal(both[1], alone[0])


def test_the_margin_prefers_the_wider_of_two_gaps():
    codes = np.array([[3, 4], [1, 10], [0, 1], [0, 0]], np.uint8).repeat(10, axis=1)
    (plain,), (first,), _ = search(codes, [0, 1], np.eye(4)[2])
    (gain,), (wider,), _ = search(codes, [0, 1], np.eye(4)[2], margin=1.0)
    assert (first, wider, gain - plain) == (0, 1, pytest.approx(np.log(9) / np.log(2) / 20))


def test_a_threshold_lies_in_the_middle_of_a_gap():
    codes = np.zeros((4, 20), np.uint8)
    codes[1] = [1, 10] * 10
    assert np.flatnonzero(search(codes, [1])[2][0]).tolist() == [6, 7, 8, 9, 10, 11]
