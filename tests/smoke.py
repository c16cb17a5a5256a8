"""A short tour of the product, for an install that has no test tools: `python3 dev.py lowest` runs it."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import pgm_dask as pgm
from pgm_dask.cli import main


def command(*words):
    try:
        main([str(word) for word in words])
    except SystemExit as stop:
        assert not stop.code, words


def tour(folder):
    rng = np.random.default_rng(0)
    rains = rng.random(600) < 0.3
    rows = pd.DataFrame(
        {
            "sky": np.where(rains, "rain", "sun"),
            "lane": pd.Categorical(rng.choice(["left", "right", None], 600)),
            "speed": np.where(rng.random(600) < 0.1, np.nan, rng.normal(100 - 30 * rains, 10).round(1)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, 600), "D"),
        }
    )
    rows.to_parquet(folder / "data", partition_cols=["sky"])
    rows.to_csv(folder / "rows.csv", index=False)
    for model in (pgm.learn_bn(folder / "data"), pgm.learn_jpt(folder / "rows.csv")):
        assert abs(model.probability({"sky": "rain"}) - rains.mean()) < 0.02
        assert model.impute(rows).notna().all(axis=None) and len(model.sample(5)) == 5
        model.plot().figure.savefig(folder / "model.png")
    (folder / "nightly.toml").write_text(
        'input = { path = "data", filters = [["day", ">=", "2024-01-03"]] }\nmodel.kind = "bn"\n'
        'publish.path = "models"\nscore = { path = "rows.csv", output = "scores" }\nreport = {}\ncluster.workers = 1'
    )
    command("run", folder / "nightly.toml")
    command("query", folder / "models" / "current.pgm", "speed", "--given", "sky=rain")
    assert pd.read_parquet(folder / "scores")["log_likelihood"].notna().sum() == len(rows)


if __name__ == "__main__":
    os.environ["NUMBA_OPT"] = "0"  # compiling is most of the work here
    with tempfile.TemporaryDirectory() as name:
        tour(Path(name))
