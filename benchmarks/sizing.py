"""What each round of a job sends and what the workers hold, on the Alarm network's 37 columns."""

import time
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean
from typing import Any

import dask
from dask.utils import key_split
from distributed import SchedulerPlugin

import pgm_dask as pgm
from benchmarks import harness, networks
from benchmarks.harness import figure, isolated, row
from benchmarks.scale import WORKER_LIMIT, warm_up


@dataclass
class Round:
    start: float
    names: list[str] = field(default_factory=list)  # of each task
    held: int = 0  # the most bytes of results on all workers at once
    sent: int = 0  # by workers, to each other and to the driver


class Recorder(SchedulerPlugin):
    def __init__(self, scheduler: Any) -> None:
        self.rounds: list[Round] = []
        self._scheduler = scheduler

    def update_graph(self, *args: Any, **kwargs: Any) -> None:
        self.rounds.append(Round(time.time()))

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "memory":
            now = self.rounds[-1]
            now.names.append(key_split(key))
            now.held = max(now.held, sum(worker.nbytes for worker in self._scheduler.workers.values()))


def transfers(dask_worker: Any) -> list[tuple[float, int]]:
    return [
        (sent["start"] - dask_worker.scheduler_delay, sent["compressed"]) for sent in dask_worker.transfer_outgoing_log
    ]


def record(client: Any, learner: str, data: Any) -> list[Round]:
    scheduler = client.cluster.scheduler
    scheduler.add_plugin(recorder := Recorder(scheduler), name="recorder")
    getattr(pgm, learner)(data, progress=False)
    scheduler.remove_plugin("recorder")
    starts = [one.start for one in recorder.rounds]
    for log in client.run(transfers).values():
        for start, size in log:
            if start >= starts[0]:
                recorder.rounds[bisect_right(starts, start) - 1].sent += size
    return [one for one in recorder.rounds if one.names]


def main() -> None:
    options = harness.parse(__doc__, ["learn_bn", "learn_jpt"], rows=(10_000_000, "rows"), workers=(2, "workers"))
    data = isolated(networks.load("alarm").parquet, options.rows)
    dask.config.set({"distributed.admin.low-level-log-length": None})  # keeps every transfer
    with harness.local_cluster(options.workers, WORKER_LIMIT) as client:
        for learner in options.names:
            warm_up(learner)
            title = f"`{learner}`, {options.rows:,} rows, {options.workers} workers of {WORKER_LIMIT}"
            harness.header(
                title, "tasks' names", "rounds", "most tasks a round", "mean MB sent a round", "most MB held"
            )
            for names, group in groupby(record(client, learner, data), lambda one: sorted({*one.names} - {"shared"})):
                alike = list(group)
                tasks, sent = max(len(one.names) for one in alike), fmean(one.sent for one in alike)
                row(
                    ", ".join(names),
                    len(alike),
                    tasks,
                    figure(sent / 1e6),
                    figure(max(one.held for one in alike) / 1e6),
                )


if __name__ == "__main__":
    main()
