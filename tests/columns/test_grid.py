from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad

from pgm_dask.columns.grid import Grid
from pgm_dask.columns.step import Step


def grid_of(edges, step=None):
    """A cell for each segment."""
    edges = np.array(edges, float)
    lows, highs, unit = edges[:-1], edges[1:], step.width if step else 0
    return Grid(lows, highs, np.arange(len(lows)), np.zeros(len(lows)), lows == highs, edges, (2, 3), 2, step, unit)


LINE = grid_of([-np.inf, 0, 0, 1, 2.5, 2.5, 4, np.inf])
INTEGERS = grid_of([-np.inf, -0.5, 0.5, 4.5, np.inf], Step())
PARTS = [(0, -np.inf, 0), (0, -7, -2), (2, 0.25, 1), (6, 4, np.inf), (6, 9, np.inf), (6, 5, 5.001)]


def one(*values):
    return [np.array([values[0]]), *(np.array([value], float) for value in values[1:])]


def integral(function, segment, low, high):
    return quad(lambda x: function(x) * np.exp(LINE.log_density(*one(segment, x)))[0], low, high)[0]


def test_a_single_value_owns_its_position_and_other_edges_belong_to_the_right():
    assert LINE.cells(np.array([-1, 0, 1e-9, 1, 2.5, 3, 4, 1e300])).tolist() == [0, 1, 2, 3, 4, 5, 6, 6]


@pytest.mark.parametrize(("segment", "low", "high"), PARTS)
def test_shares_moments_and_quantiles_are_integrals_of_the_density(segment, low, high):
    part, mass = one(segment, low, high), integral(lambda x: 1, segment, low, high)
    mean = integral(lambda x: x, segment, low, high) / mass
    variance = integral(lambda x: (x - mean) ** 2, segment, low, high) / mass
    assert LINE.share(*part)[0] == pytest.approx(mass)
    assert np.ravel(LINE.moments(*part)) == pytest.approx([mean, variance**0.5], rel=1e-5)
    assert integral(lambda x: 1, segment, low, LINE.quantile(*part, np.array([0.3]))[0]) == pytest.approx(0.3 * mass)


@pytest.mark.parametrize("size", [1, 5])
def test_the_values_on_a_step_share_all_the_mass_of_their_segment(size):
    grid = replace(grid_of(INTEGERS.edges * size, Step(size)), unit=1, tail_scales=(2 * size, 3 * size))
    values = np.arange(-30_000.0, 30_000) * size
    segments = grid.segments(values)
    masses = np.exp(grid.log_density(segments, values))
    assert np.bincount(segments, masses) == pytest.approx(1)
    means, deviations = grid.moments(np.arange(4), grid.lows, grid.highs)
    assert means == pytest.approx(np.bincount(segments, masses * values), abs=0.15 * size)
    assert deviations[1:3] == pytest.approx([0, size * np.std([1, 2, 3, 4])])


def test_quantiles_of_integers_are_integers_inside_the_segment():
    shares = np.array([0, 0.25, 0.26, 1])
    assert INTEGERS.quantile(np.full(4, 2), np.full(4, 0.5), np.full(4, 4.5), shares).tolist() == [1, 1, 2, 4]
