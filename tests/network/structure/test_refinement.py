import numpy as np
import pandas as pd
import pytest

from pgm_dask.learning.dataset import open_dataset
from pgm_dask.network.counts.reductions import pair_tests
from pgm_dask.network.knowledge import Knowledge
from pgm_dask.network.structure.bin_choice import BinChoice
from pgm_dask.network.structure.discretisation import discretise
from pgm_dask.network.structure.exploration import Explored
from pgm_dask.network.structure.refinement import settle


@pytest.mark.parametrize(
    "start",
    [[(), (), (0,), ()], [(), (), (0, 1), (0, 2)], [(), (2,), (0,), ()]],
    ids=["an edge too few", "an edge too many", "an edge turned"],
)
def test_settling_mends_the_samples_graph(start):
    """The truth is a -> c <- b, with d apart."""
    rng = np.random.default_rng(0)
    a, b, d = rng.random((3, 5000)) < 0.5
    rows = pd.DataFrame({"a": a, "b": b, "c": rng.random(5000) < 0.1 + 0.4 * a + 0.4 * b, "d": d})
    with open_dataset(rows, {}) as dataset:
        table = discretise(dataset, BinChoice.checked(dataset, None)).coarse
        found = settle(table, Explored(start, [], 0.0, [()] * 4), Knowledge.none(4), pair_tests(table))
    assert found == [(), (), (0, 1), ()]
