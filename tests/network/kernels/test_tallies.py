import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, chi2_contingency

from pgm_dask.network.counts.contingency import Families, information


@given(shape=st.tuples(st.integers(1, 3), st.integers(2, 5), st.integers(2, 5)), seed=st.integers(0, 2**32))
def test_the_conditional_g_test_is_scipys_added_over_contexts(shape, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 30, shape) * (rng.random(shape) < 0.7)
    tests = [
        chi2_contingency(table[table.any(axis=1)][:, table.any(axis=0)], correction=False, lambda_="log-likelihood")
        for table in counts
        if table.any()
    ]
    statistic, freedom = sum(test.statistic for test in tests), sum(test.dof for test in tests)

    found = information(counts.ravel(), Families.of([(0, 1, 2)], np.array(shape)))

    assert (found.rows[0], found.freedom[0]) == (counts.sum(), freedom)
    assert 2 * found.gain[0] == pytest.approx(statistic, abs=1e-9)
    assert found.p_values[0] == pytest.approx(chi2.sf(statistic, freedom) if freedom else 1)
