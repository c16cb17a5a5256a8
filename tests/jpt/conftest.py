import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def mixed():
    """2,000 rows of labels, floats and integers that hang together."""
    rng = np.random.default_rng(0)
    group, cause = rng.integers(3, size=2000), rng.normal(size=2000)
    return pd.DataFrame(
        {
            "group": np.array(["a", "b", "c"])[group],
            "x": 2 * group + cause,
            "y": cause + 0.3 * rng.normal(size=2000),
            "n": rng.poisson(20 + 15 * group),
            "flag": cause + rng.normal(size=2000) > 0,
        }
    )
