"""Fills numba's cache, so that a new worker on the same kind of processor need not compile."""

import numpy as np
import pandas as pd

import pgm_dask as pgm

random = np.random.default_rng(0)
count = random.integers(0, 3, 1000)
rows = pd.DataFrame({"label": np.array(["a", "b", None])[count], "count": count, "amount": random.normal(count)})
pgm.learn_bn(rows)
pgm.learn_jpt(rows)
