"""False alerts on healthy nights of a pipeline, and the faults that alerts find."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import DATA
from benchmarks.harness import parse
from pgm_dask.pipeline.pipeline_file import read_pipeline
from pgm_dask.pipeline.running import run_pipeline

HISTORY = 28  # days in the input of the first night
PIPELINE = 'input.path = "data"\nmodel = { kind = "jpt", min_leaf = 0.02 }\npublish = { path = "models", keep = 1 }\n'
# For each table: a number and a label to spoil. Flights come on their own days; other rows are dealt out to days.
TABLES = {
    "flights": ("distance", "carrier"),
    "adult": ("hours_per_week", "occupation"),
    "diamonds": ("carat", "cut"),
    "nhanes": ("Weight", "Gender"),
    "bank_marketing": ("age", "job"),
}


def faults(number: str, text: str) -> dict[str, Callable[[pd.DataFrame], pd.DataFrame]]:
    return {
        "unit x 1.6": lambda day: day.assign(**{number: (day[number] * 1.6).astype(day[number].dtype)}),
        "case swapped": lambda day: day.assign(**{text: day[text].astype("str").str.swapcase()}),
        "a third null": lambda day: day.assign(**{text: day[text].where(np.arange(len(day)) % 3 > 0)}),
        "columns shuffled": lambda day: day.apply(lambda c: c.sample(frac=1, random_state=len(c.name)).array),
        "loaded twice": lambda day: pd.concat([day, day]),
    }


def days(name: str, first: int, count: int) -> list[pd.DataFrame]:
    rows = pd.read_parquet(DATA / "tables" / f"{name}.parquet")
    if name == "flights":
        return [day for _, day in rows.groupby(["month", "day"])][first : first + count]
    rows = rows.sample(frac=1, random_state=first)
    return [rows[day::count].assign(date=pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)) for day in range(count)]


def night(folder: Path) -> list[str]:
    """The alerts of one run."""
    return run_pipeline(read_pipeline(folder / "pipeline.toml", {}), lambda line: None, force=True).lines[:-1]


def measure(name: str, first: int, nights: int, folder: Path) -> Iterator[str]:
    """A window of 28 daily files slides on. On the night after the last, each fault is tried on the new day."""
    *healthy, last = days(name, first, HISTORY + nights + 1)
    (folder / "data").mkdir()
    (folder / "pipeline.toml").write_text(PIPELINE)
    raised = []
    for number, day in enumerate(healthy):
        day.to_parquet(folder / "data" / f"{number:03}.parquet", index=False)
        (folder / "data" / f"{number - HISTORY:03}.parquet").unlink(missing_ok=True)
        if number >= HISTORY - 1 and (alerts := night(folder)):
            raised.append(f"day {first + number + 1}: {alerts[0]} ({len(alerts)} in all)")
    shutil.copytree(folder / "models", folder / "healthy")
    missed = []
    for fault, spoil in faults(*TABLES[name]).items():
        shutil.rmtree(folder / "models")
        shutil.copytree(folder / "healthy", folder / "models")
        spoil(last).to_parquet(folder / "data" / "new.parquet", index=False)
        missed += [] if night(folder) else [fault]
    yield f"| {name} | {len(last):,} | {len(raised)} of {nights} | {', '.join(missed) or 'none'} |"
    yield from raised


if __name__ == "__main__":
    arguments = parse(__doc__, TABLES, nights=(30, "healthy nights"), first=(0, "the first day of flights, from 0"))
    warnings.simplefilter("ignore")
    print("| table | new rows | healthy nights with an alert | faults missed |\n|---|---|---|---|")
    notes = []
    for table in arguments.names:
        with tempfile.TemporaryDirectory() as scratch:
            row, *own = measure(table, arguments.first, arguments.nights, Path(scratch))
        print(row, flush=True)
        notes += [f"- {table}, {note}" for note in own]
    print("", *notes, sep="\n")
