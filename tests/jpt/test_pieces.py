import numpy as np
import pytest

from pgm_dask.jpt.pieces import Pieces

BASE = np.array([0.1, 0.2, 0.3, 0.4])
PIECES = Pieces(BASE, np.array([0, 1, 4]), np.array([0, 0, 1, 3]), np.array([1, 0, 1.6, 0.5]))
DENSE = np.array([BASE, [0, 0.32, 0.48, 0.2]])


def test_pieces_act_as_their_dense_table():
    weights = np.array([1, 0, 0.5, 2])
    assert PIECES.dense(np.array([1, 0])) == pytest.approx(DENSE[::-1])
    assert PIECES.masses(weights) == pytest.approx(DENSE @ weights)
    assert PIECES.mixed(np.array([0.25, 0.75])) == pytest.approx([0.25, 0.75] @ DENSE)
