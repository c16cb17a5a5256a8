"""The files in pipelines/, on the public tables that they were written for."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pgm_dask as pgm
from tests.terminal import command


@pytest.fixture
def examples(pytestconfig, tmp_path):
    return shutil.copytree(pytestconfig.rootpath / "pipelines", tmp_path / "pipelines")


def test_risk_factors(examples, shared):
    command("run", examples / "risk-factors.toml", "--set", f"data={shared}/tables/nhanes.parquet")
    model = pgm.load(examples / "models/risk-factors/current.pgm")
    assert "Age" in model.graph.predecessors("Diabetes") and not list(model.graph.successors("Diabetes"))
    assert "Diabetes" in (examples / "models/risk-factors/report.html").read_text()


def test_the_cron_line_finds_a_planted_anomaly(examples, shared):
    flights = pd.read_parquet(shared / "tables/flights.parquet", filters=[("month", "<=", 2)])
    day = pd.Timestamp("2013-02-15", tz=flights["time_hour"].dt.tz)
    planted = flights[flights["time_hour"].between(day, day + pd.Timedelta("12h"))]["distance"].idxmax()
    flights.loc[planted, "air_time"] = 20
    flights["time_hour"] += pd.Timestamp.now().normalize() - pd.Timestamp("2013-02-16")
    (examples / "data/flights").mkdir(parents=True)
    flights.assign(planted=flights.index == planted).to_parquet(examples / "data/flights/all.parquet", index=False)
    line = (examples / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[5].replace(r"\%", "%")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ended = subprocess.run(line, shell=True, env=os.environ | {"PIPELINES": str(examples), "PATH": path})
    assert ended.returncode == 0, (examples / "nightly.log").read_text()
    [scores], [record] = (examples / "scores").iterdir(), examples.glob("models/flights/*/record.json")
    assert pd.read_parquet(scores).nsmallest(5, "log_likelihood")["planted"].any()
    assert 15_000 < json.loads(record.read_text())["training_rows"] < 28_000
