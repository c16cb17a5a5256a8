from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgm_dask.columns.kernels.lookup import find_segments, tally, translate
from tests.columns.test_grid import grid_of


@given(st.lists(st.integers(0, 6)))
def test_tally_and_translate_equal_numpy(keys):
    keys, lookup = np.array(keys, np.int32), np.arange(7, dtype=np.uint8)[::-1].copy()
    counts, codes = np.zeros(7, np.int64), np.empty(len(keys), np.uint8)
    tally(keys, counts)
    translate(keys, lookup, codes)
    np.testing.assert_array_equal(counts, np.bincount(keys, minlength=7))
    np.testing.assert_array_equal(codes, lookup[keys])


@given(cuts=st.sets(st.integers(-4, 4), min_size=1), points=st.sets(st.integers(-4, 4)))
def test_a_position_lands_on_its_point_mass_or_else_in_its_stretch(cuts, points):
    edges = np.array([-np.inf, *sorted([*cuts, *(cuts & points)]), np.inf])  # a point mass is an edge given twice
    cells = list(pairwise(edges))
    positions = np.arange(-5, 5.5, 0.5)
    naive = [cells.index((x, x)) if (x, x) in cells else [a <= x < b for a, b in cells].index(True) for x in positions]
    found = np.empty(len(positions) + 3, np.int32)
    find_segments(np.append(positions, [np.nan, np.inf, -np.inf]), grid_of(edges).borders, 99, found)
    assert found.tolist() == [*naive, 99, 99, 99]
