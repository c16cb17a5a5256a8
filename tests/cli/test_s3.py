"""Against an S3 server on loopback."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.s3 import SECRET
from tests.terminal import command, refusal


@pytest.fixture
def store(s3, s3_options, monkeypatch):
    monkeypatch.setenv("PGM_DASK_STORAGE_OPTIONS", json.dumps(s3_options))
    s3.mkdir("clinic")
    s3.put_file("visits.parquet", "clinic/visits.parquet")
    return s3


def test_data_models_and_outputs_may_be_remote_and_credentials_stay_out(store):
    Path("pipeline.toml").write_text(
        'input.path = "s3://clinic/visits.parquet"\nmodel.kind = "bn"\npublish.path = "models"\n'
        'score = { path = "s3://clinic/visits.parquet", output = "s3://clinic/nightly" }\nreport = {}'
    )
    results = [
        command("learn bn s3://clinic/visits.parquet -o s3://clinic/bn.pgm --exclude id"),
        command("score s3://clinic/bn.pgm s3://clinic/visits.parquet -o s3://clinic/scores"),
        command("show s3://clinic/bn.pgm --json"),
        command("run pipeline.toml"),
        command("run pipeline.toml"),
        command("learn --help"),
    ]
    store.invalidate_cache()
    assert store.cat_file("clinic/bn.pgm") == Path("bn.pgm").read_bytes()
    assert len(pd.read_parquet("clinic/scores", filesystem=store)["log_likelihood"]) == 600
    assert {Path(name).name for name in store.ls("clinic")} == {"visits.parquet", "bn.pgm", "scores", "nightly"}
    assert "Scored 600 rows" in results[3].err and results[4].err == ""
    refusals = [refusal("learn bn absent -o s3://no-such-bucket/bn.pgm"), refusal("show s3://clinic/absent.pgm")]
    assert "Cannot write s3://no-such-bucket/bn.pgm" in refusals[0]
    files = [path.read_bytes() for path in Path("models").rglob("*") if path.is_file()]
    assert SECRET not in repr([results, refusals, files])
