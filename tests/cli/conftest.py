import shutil

import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm


@pytest.fixture(scope="session")
def visits():
    rng, rows = np.random.default_rng(0), 600
    age = rng.integers(18, 90, rows)
    ill = (rng.random(rows) < age / 100).astype(int)
    return pd.DataFrame(
        {
            "id": [f"visit {row}" for row in range(rows)],
            "age": age,
            "ill": ill,
            "ward": np.where(rng.random(rows) < 0.8, np.array(["east", "west"])[ill], "north"),
            "paid": rng.random(rows) < 0.3 + 0.4 * ill,
            "cost": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(100 + 80 * ill, 20)),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, rows) + 60 * ill, "D")).date,
        }
    )


@pytest.fixture(scope="session")
def saved(visits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    visits.to_parquet(folder / "visits.parquet")
    pgm.learn_bn(folder / "visits.parquet", exclude=["id"]).save(folder / "bn.pgm")
    pgm.learn_dn(folder / "visits.parquet", exclude=["id"]).save(folder / "dn.pgm")
    pgm.learn_jpt(folder / "visits.parquet", exclude=["id"], max_leaves=6).save(folder / "jpt.pgm")
    return folder


@pytest.fixture(autouse=True)
def folder(saved, tmp_path, monkeypatch):
    """The working folder, with visits.parquet, bn.pgm, dn.pgm and jpt.pgm."""
    monkeypatch.chdir(shutil.copytree(saved, tmp_path, dirs_exist_ok=True))
    return tmp_path
