"""Long, wide and awkwardly stored tables, with time and peak memory. The data is made here and deleted after."""

import tempfile
from argparse import Namespace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pgm_dask as pgm
from benchmarks import SCRATCH, harness, networks
from benchmarks.harness import duration, isolated, megabytes, row, verdict
from benchmarks.peers.protocol import peak_memory, timed

WORKER_LIMIT = "1.5GB"
ABOUT_THE_SAME = 1.5


class Run(NamedTuple):
    seconds: float
    driver: int
    worker: int | None  # None on threads
    restarts: int
    edges: list[networks.Edge]
    leaves: int

    def cells(self) -> tuple[str, str, str]:
        worker = megabytes(self.worker) if self.worker else "threads"
        restarts = f" ({self.restarts} restarted)" if self.restarts else ""
        return duration(self.seconds), megabytes(self.driver), worker + restarts

    def size(self) -> str:
        return f"{self.leaves} leaves" if self.leaves else f"{len(self.edges)} edges"


def on_threads(learner: str, data: Any) -> Run:
    learn = getattr(pgm, learner)
    learn(networks.load("alarm").parquet(10_000), progress=False)  # loads the kernels
    seconds, model = timed(learn, data, progress=False)
    edges, leaves = (list(model.graph.edges), 0) if learner == "learn_bn" else ([], len(model.leaves))
    return Run(seconds, peak_memory(), None, 0, edges, leaves)


def on_workers(learner: str, data: Any) -> Run:
    """On two small workers. The driver's memory includes the scheduler's."""
    with harness.local_cluster(2, WORKER_LIMIT) as client:
        before = client.run(peak_memory)
        run = on_threads(learner, data)
        after = client.run(peak_memory)
        return run._replace(worker=max(after.values()), restarts=len(before.keys() - after.keys()))


def long(folder: Path, options: Namespace) -> None:
    alarm, rows = networks.load("alarm"), 100_000_000 // options.shrink
    tenth, whole = alarm.write(folder / "tenth", rows // 10), alarm.write(folder / "whole", rows)
    for learner in "learn_bn", "learn_jpt":
        small = isolated(on_workers, learner, tenth)
        row(f"`{learner}`, {rows // 10:,} x 37", *small.cells(), small.size(), "")
        large = isolated(on_workers, learner, whole)
        growth = large.seconds / small.seconds
        targets = (
            verdict("≤ 12 times", growth <= 12),
            verdict("driver under 1 GB", large.driver < 1e9),
            verdict("workers within 1.5 GB", (large.worker or 0) <= 1.5e9 and not large.restarts),
        )
        note = f"{large.size()}; {growth:.1f} times the time"
        row(f"`{learner}`, {rows:,} x 37", *large.cells(), note, "; ".join(targets))


def wide(_: Path, options: Namespace) -> None:
    columns, rows = 2_000 // options.shrink, 100_000 // options.shrink
    path, truth = networks.side_by_side(columns, rows)
    try:
        run = isolated(on_threads, "learn_bn", path)
    finally:
        path.unlink()
    note = f"{run.size()}, skeleton F1 {networks.skeleton_f1(run.edges, truth):.3f}"
    target = verdict("under 10 minutes and 4 GB", run.seconds < 600 and run.driver < 4e9)
    row(f"`learn_bn`, {rows:,} x {columns:,}", *run.cells(), note, target)


def files(folder: Path, options: Namespace) -> None:
    """The same rows stored three ways."""
    table = networks.load("alarm").dictionaries(10_000_000 // options.shrink)
    runs: list[Run] = []
    for count in 10, 5_000 // options.shrink, 1:
        (layout := folder / str(len(runs))).mkdir()
        for number, (start, stop) in enumerate(pairwise(np.linspace(0, len(table), count + 1, dtype=int))):
            networks.write_text(table[start:stop], layout / f"part-{number:05}.parquet", row_group_size=len(table))
        runs.append(run := isolated(on_workers, "learn_bn", layout))
        note = target = ""
        if len(runs) > 1:
            ratio, graph = run.seconds / runs[0].seconds, "same" if run.edges == runs[0].edges else "DIFFERENT"
            note = f"{ratio:.2f} times the time, {graph} graph"
            target = verdict(f"≤ {ABOUT_THE_SAME} times", ratio <= ABOUT_THE_SAME)
        stored = f"{count:,} files" if count > 1 else "one row group"
        row(f"`learn_bn`, {len(table):,} x 37 in {stored}", *run.cells(), note, target)


JOBS = {"long": long, "wide": wide, "files": files}


def main() -> None:
    options = harness.parse(__doc__, JOBS, shrink=harness.SHRINK)
    title = f"Scale, on two single-threaded workers of {WORKER_LIMIT} or on threads"
    harness.header(title, "job", "time", "driver's peak", "largest worker's peak", "notes", "target")
    for name in options.names:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
            JOBS[name](Path(folder), options)


if __name__ == "__main__":
    main()
