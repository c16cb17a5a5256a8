import numpy as np
import pytest
from scipy.integrate import quad

from pgm_dask.columns.grid import Grid

LINE = Grid(np.array([-np.inf, 0, 0, 1, 2.5, 2.5, 4, np.inf]), 2.0, whole=False, never_negative=False)
INTEGERS = Grid(np.array([-np.inf, -0.5, 0.5, 4.5, np.inf]), 3.0, whole=True, never_negative=False)
SPANS = [(0, -np.inf, 0), (0, -7, -2), (2, 0.25, 1), (6, 4, np.inf), (6, 9, np.inf), (6, 5, 5.001)]


def one(*values):
    return [np.array([values[0]]), *(np.array([value], float) for value in values[1:])]


def integral(function, cell, low, high):
    return quad(lambda x: function(x) * np.exp(LINE.log_density(*one(cell, x)))[0], low, high)[0]


def test_a_point_mass_owns_its_value_and_other_edges_belong_to_the_right():
    assert LINE.cells(np.array([-1, 0, 1e-9, 1, 2.5, 3, 4, 1e300])).tolist() == [0, 1, 2, 3, 4, 5, 6, 6]


@pytest.mark.parametrize(("cell", "low", "high"), SPANS)
def test_shares_moments_and_quantiles_are_integrals_of_the_density(cell, low, high):
    span, mass = one(cell, low, high), integral(lambda x: 1, cell, low, high)
    mean = integral(lambda x: x, cell, low, high) / mass
    variance = integral(lambda x: (x - mean) ** 2, cell, low, high) / mass
    assert LINE.share(*span)[0] == pytest.approx(mass)
    assert np.ravel(LINE.moments(*span)) == pytest.approx([mean, variance], rel=1e-5)
    assert integral(lambda x: 1, cell, low, LINE.quantile(*span, np.array([0.3]))[0]) == pytest.approx(0.3 * mass)


def test_the_integers_of_each_cell_share_all_of_its_mass():
    values = np.arange(-30_000.0, 30_000)
    cells = INTEGERS.cells(values)
    masses = np.exp(INTEGERS.log_density(cells, values))
    assert np.bincount(cells, masses) == pytest.approx(1)
    means, variances = INTEGERS.moments(np.arange(4), INTEGERS.edges[:-1], INTEGERS.edges[1:])
    assert means == pytest.approx(np.bincount(cells, masses * values), abs=0.1)
    assert variances[1:3] == pytest.approx([0, np.var([1, 2, 3, 4])])


def test_quantiles_of_integers_are_integers_inside_the_cell():
    shares = np.array([0, 0.25, 0.26, 1])
    assert INTEGERS.quantile(np.full(4, 2), np.full(4, 0.5), np.full(4, 4.5), shares).tolist() == [1, 1, 2, 4]
