import numpy as np
import pytest

from pgm_dask.core.arrays import offsets
from pgm_dask.jpt.kernels.smoothing import Cells, Counts, Smoother, Smoothing, Walk

CELLS = 60
LOW = np.arange(CELLS) < 35
# The root cuts the variable itself; its left child splits on another.
WALK = Walk(
    depth=np.array([0, 1, 2, 2, 1]),
    leaf_ranges=np.array([[0, 3], [0, 2], [0, 1], [1, 2], [2, 3]]),
    is_leaf=np.array([False, False, True, True, True]),
    entered_by=np.array([-1, 0, 1, 1, 0]),
    admits=np.array([LOW, LOW, LOW, ~LOW, ~LOW]),
)
BASE = np.random.default_rng(0).dirichlet(np.full(CELLS, 9))
LAYOUT = Cells(0, np.arange(CELLS), BASE, np.arange(CELLS) != 10, np.linspace(-1, 1, CELLS))


def counted(seed):
    dense = np.random.default_rng(seed).poisson([LOW * 0.5, LOW * 2, ~LOW * 1.0])
    return dense, Counts(offsets((dense > 0).sum(axis=1)), np.nonzero(dense)[1].astype(np.int32), dense[dense > 0])


def naive_spread(counts, prior, width):
    cells, own, shape = np.arange(CELLS), counts * LAYOUT.joined, prior * LAYOUT.joined
    variance = np.cov(cells, aweights=own + shape, ddof=0) * width**2 * own.sum() ** -0.4 / 2
    decay = min(np.roots([variance, -2 * variance - 2, variance]))  # 2 d / (1 - d)^2 is the variance
    kernel = np.linalg.matrix_power(decay ** np.abs(cells[:, None] - cells), 2)
    spread = shape * (kernel @ own) / (kernel @ shape)
    return np.where(LAYOUT.joined, spread * own.sum() / spread.sum(), counts)


def naive_nodes(dense, strength, width, floor):
    def child(parent, box, counts):
        prior, whole = parent * box / (parent @ box), LAYOUT.base * box / (LAYOUT.base @ box)
        total = (naive_spread(counts, prior, width) if width else counts) + strength * prior + floor * whole
        return total / total.sum()

    left = child(LAYOUT.base, LOW, dense[0] + dense[1])
    leaves = child(left, LOW, dense[0]), child(left, LOW, dense[1]), child(LAYOUT.base, ~LOW, dense[2])
    return np.array([LAYOUT.base, left, *leaves])


@pytest.mark.parametrize("smoothing", [Smoothing(0.5, floor=1.0), Smoothing(8.0, 0.8), Smoothing(100.0, 4.0)])
def test_leaves_and_scores_match_dense_matrices(smoothing):
    (dense, counts), (held_dense, held) = counted(1), counted(2)
    expected, smoother = naive_nodes(dense, *smoothing), Smoother(WALK, LAYOUT, counts)
    for at_once in (1, 2, 5):
        np.testing.assert_allclose(np.vstack(list(smoother.leaves(smoothing, at_once))), expected[2:], rtol=1e-6)
    logs = np.log(np.where(expected > 0, expected, 1))
    scores = [held_dense[first:end].sum(axis=0) @ row for (first, end), row in zip(WALK.leaf_ranges, logs, strict=True)]
    assert smoother.scores(smoothing, held, np.ones(5, bool)) == pytest.approx(scores)


def test_a_node_unlike_its_parent_keeps_its_mean():
    dense = np.zeros((3, CELLS), int)
    dense[0, :35], dense[1, 24:32], dense[2, 35:] = 60, 5, 60
    counts = Counts(offsets((dense > 0).sum(axis=1)), np.nonzero(dense)[1].astype(np.int32), dense[dense > 0])
    (masses,) = Smoother(WALK, LAYOUT, counts).leaves(Smoothing(1000.0, 4.0), 3)
    assert masses[1] @ np.arange(CELLS) == pytest.approx(27.5, abs=0.5)  # its parent's is 17
