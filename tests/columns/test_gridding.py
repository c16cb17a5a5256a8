import numpy as np
import pytest

from pgm_dask.columns.gridding import choose_grid


def grid_of(sample, whole=False, cuts=()):
    extremes = np.array([sample.min(), sample.max()])
    return choose_grid(sample, extremes, whole=whole, starts_at_zero=True, cuts=np.array(cuts))


def points(grid):
    return grid.edges[:-1][grid.is_point].tolist()


def test_a_frequent_value_is_a_point_mass_and_mere_rounding_is_not():
    rounded = np.random.default_rng(0).normal(size=5000).round(1)
    assert points(grid_of(rounded)) == []
    assert points(grid_of(np.append(rounded, [0.25] * 5000))) == [0.25]


def test_no_cell_is_narrower_than_the_rounding():
    sample = np.random.default_rng(0).normal(size=5000).round(1)
    assert np.diff(grid_of(sample).edges).min() == pytest.approx(0.1)


def test_an_edge_goes_where_the_density_jumps_and_where_the_user_asks():
    rng = np.random.default_rng(0)
    edges = grid_of(np.append(rng.uniform(0, 1, 4000), rng.uniform(1, 100, 1000)), cuts=[42.0]).edges
    assert np.abs(edges - 1).min() < 0.005 and 42 in edges


def test_whole_numbers_have_edges_between_them_and_negatives_a_cell_of_their_own():
    grid = grid_of(np.random.default_rng(0).poisson(500, 2000).astype(float), whole=True)
    assert (grid.edges[1:-1] % 1 == 0.5).all()
    assert grid.never_negative and grid.edges[1] == -0.5
