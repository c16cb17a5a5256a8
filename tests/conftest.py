import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed():
    """A column of each kind, most of them tied to `group`."""
    rng, rows = np.random.default_rng(0), 2000
    group = rng.integers(3, size=rows)
    return pd.DataFrame(
        {
            "group": np.array(["a", "b", "c"])[group],
            "size": pd.Categorical.from_codes((group + (rng.random(rows) < 0.2)) % 3, ["S", "M", "L"], ordered=True),
            "flag": rng.random(rows) < 0.2 + 0.3 * group,
            "sign": group - 1,
            "age": pd.array(rng.integers(18, 60, rows) + 10 * group, "Int32"),
            "height": rng.normal(160 + 10 * group, 5).astype(np.float32),
            "amount": np.where(rng.random(rows) < 0.7, 0, rng.lognormal(group, 0.5)),
            "huge": 1e12 + rng.normal(group, 1),
            "price": [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(100, 9000, rows)],
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 20, rows) + 5 * group],
            "when": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(10**6, size=rows), "s"),
            "wait": pd.to_timedelta(rng.integers(10**5, size=rows) * (1 + group), "ms"),
            "dose": np.where(group == 0, np.nan, rng.normal(5, 1, rows)),
        }
    )
