"""A folder with data and a pipeline file, as a data engineer keeps one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from tests.terminal import command


def weather(rows, seed, rain=0.3):
    rng = np.random.default_rng(seed)
    rains = rng.random(rows) < rain
    wet = rng.random(rows) < np.where(rains, 0.9, 0.1)
    return pd.DataFrame(
        {
            "sky": np.where(rains, "rain", "sun"),
            "wet": wet,
            "speed": rng.normal(100 - 30 * wet, 10),
            "lane": rng.integers(1, 4, rows),
        }
    )


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.file, self.models = self.folder / "pipeline.toml", self.folder / "models"

    def configure(self, model="", more="", kind="bn", read=""):
        self.file.write_text(
            f'[input]\npath = "data"\n{read}\n[model]\nkind = "{kind}"\n{model}\n[publish]\npath = "models"\n{more}'
        )

    def put(self, name, table):
        path = self.folder / "data" / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_parquet(path, index=False)

    def run(self, flags="", status=0):
        return command(f"run {flags}", self.file, status=status)

    def roll_back(self, *run):
        return command("rollback", self.file, *run)

    @property
    def records(self):
        return [json.loads(path.read_text()) for path in sorted(self.models.glob("*/record.json"))]

    @property
    def current(self):
        return (self.models / "current.pgm").read_bytes()

    def model(self, number):
        [path] = self.models.glob(f"{number:04d}-*/model.pgm")
        return path.read_bytes()

    def snapshot(self):
        files = (path for path in self.folder.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: path.stat().st_mtime_ns for path in files}
