from itertools import combinations, pairwise

import numpy as np
import pytest

from pgm_dask.columns.kernels.histograms import averaged_histogram, density_changes
from pgm_dask.jpt.kernels.knots import linear_pieces


@pytest.mark.parametrize("longest", [1, 3, 10])
def test_the_average_is_over_every_binning(longest):
    counts, widths = np.array([0.0, 3, 4, 20, 1, 0, 2]), np.array([1, 1, 2, 0.5, 1, 3, 1])
    total, expected = 0, np.zeros(7)
    for cuts in (cuts for n in range(7) for cuts in combinations(range(1, 7), n)):
        bins = [slice(a, b) for a, b in pairwise([0, *cuts, 7])]
        if max(b.stop - b.start for b in bins) <= longest:
            density = np.concatenate([[(counts[b].sum() + 0.5) / widths[b].sum()] * len(counts[b]) for b in bins])
            weight = np.exp(counts @ np.log(density) - 2.0 * len(bins))
            total, expected = total + weight, expected + weight * density * widths
    assert averaged_histogram(counts, widths, 2.0, longest, 0.5) == pytest.approx(expected / total)


def naive_changes(positions, before, first, last):
    def fit(a, b):
        rows = before[b] - before[a]
        return 0 if not rows else -np.inf if rows < 5 else rows * np.log(rows / (positions[b] - positions[a]))

    best, cut = max(((fit(first, m) + fit(m, last), m) for m in range(first + 1, last)), default=(-np.inf, 0))
    if best <= fit(first, last) + 6:
        return {first, last}
    return naive_changes(positions, before, first, cut) | naive_changes(positions, before, cut, last)


@pytest.mark.parametrize("seed", range(3))
def test_density_changes_match_a_recursion(seed):
    rng = np.random.default_rng(seed)
    positions = np.cumsum(rng.uniform(0.5, 1.5, 61))
    before = np.append(0, np.cumsum(rng.poisson(np.repeat([5, 50, 0, 20], 15) * np.diff(positions))))
    found = density_changes(positions, before, 6.0, 5, 100).tolist()
    assert found == sorted(naive_changes(positions, before, 0, 60))
    assert {15, 30, 45} <= set(found)
    assert len(density_changes(positions, before, 6.0, 5, 2)) == 3


def naive_heights(mass, base, tolerance):
    height = mass.sum() / base.sum()
    if len(mass) == 1 or mass @ np.log(mass / base / height) <= tolerance:
        return [height] * len(mass)
    knot = 1 + np.abs(np.cumsum(mass - height * base))[:-1].argmax()
    return naive_heights(mass[:knot], base[:knot], tolerance) + naive_heights(mass[knot:], base[knot:], tolerance)


@pytest.mark.parametrize("tolerance", [0, 0.01, 10])
def test_knots_match_a_recursion_and_spare_lone_and_empty_cells(tolerance):
    mass, base = np.random.default_rng(0).dirichlet(np.ones(40), 2)
    mass[:5] = 0
    (heights,) = linear_pieces(mass[None], base, np.arange(40) != 20, np.empty(0), np.array([tolerance], float))
    parts = [naive_heights(mass[a:b], base[a:b], tolerance) for a, b in pairwise([5, 20, 21, 40])]
    assert heights == pytest.approx(np.concatenate([np.zeros(5), *parts]))
