"""What more workers would gain: records the tasks of a real run, and replays them on a simulated cluster."""

import heapq
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask
from dask.sizeof import sizeof

import pgm_dask as pgm
from benchmarks import harness, networks
from benchmarks.harness import duration, figure, header, isolated, row
from benchmarks.peers.protocol import timed
from pgm_dask.engine import runner
from pgm_dask.engine.connecting import open_runner

BANDWIDTH = 1e9  # bytes a second into a worker: a network of 10 Gb/s
JOBS = {"network": ("learn_bn", {}), "tree": ("learn_jpt", {}), "given-size": ("learn_jpt", {"min_leaf": 0.01})}


@dataclass
class Round:
    label: str
    needs: dict[Any, set[Any]] = field(default_factory=dict)  # by task, in an order that ran
    seconds: dict[Any, float] = field(default_factory=dict)  # of the processor
    sizes: dict[Any, int] = field(default_factory=dict)


@dataclass
class Recording:
    rounds: list[Round]
    driver: float  # seconds outside any task

    def by_label(self) -> Counter[str]:
        spent = Counter({"on the driver": self.driver})
        for one in self.rounds:
            spent[one.label.lower()] += sum(one.seconds.values())
        return spent

    def replay(self, workers: int, round_cost: float, task_cost: float) -> Counter[str]:
        """Seconds by label. A ready task goes to the first free worker, which fetches what it lacks."""
        spent = Counter({"on the driver": self.driver})
        for one in self.rounds:
            free, ends = [0.0] * workers, dict[Any, float]()
            waiting = {key: needs & one.needs.keys() for key, needs in one.needs.items()}
            users: dict[Any, list[Any]] = {key: [] for key in waiting}
            for key, needs in waiting.items():
                for need in needs:
                    users[need].append(key)
            places = {key: place for place, key in enumerate(waiting)}
            ready = [(0.0, places[key], key) for key, needs in waiting.items() if not needs]
            while ready:
                (after, _, key), idle = heapq.heappop(ready), heapq.heappop(free)
                inputs = sorted(one.sizes[need] for need in one.needs[key] & ends.keys())
                fetching = sum(inputs[:-1]) / BANDWIDTH * (workers > 1)  # it runs beside its largest input
                ends[key] = max(after, idle) + fetching + one.seconds[key] + task_cost
                heapq.heappush(free, ends[key])
                for user in users[key]:
                    waiting[user].remove(key)
                    if not waiting[user]:
                        heapq.heappush(ready, (ends[key], places[user], user))
            spent[one.label.lower()] += round_cost + max(*ends.values(), len(ends) * task_cost, 0)
        return spent


def record(learner: str, data: Path, settings: dict[str, Any], workers: int) -> Recording:
    """Runs, on one thread, the tasks that the learner makes for so many workers."""
    rounds: list[Round] = []

    def run_round(self: runner.Runner, kept: Any, computed: Any, label: str) -> Any:
        rounds.append(one := Round(label))
        graph, started = runner.graph_of(tasks := [*kept, *computed]), [0.0]

        def finished(key: Any, result: Any, *_: Any) -> None:
            one.seconds[key], one.sizes[key] = time.thread_time() - started[0], sizeof(result)
            one.needs[key] = set(graph[key].dependencies)

        callbacks = [(None, None, lambda *_: started.__setitem__(0, time.thread_time()), finished, None)]
        results = list(dask.get(graph, [task.key for task in tasks], callbacks=callbacks))
        return [self.share(result) for result in results[: len(kept)]], results[len(kept) :]

    with patch.multiple(runner.Runner, keep_and_compute=run_round, threads=workers):
        before = time.thread_time()
        getattr(pgm, learner)(data, progress=False, **settings)
        spent = time.thread_time() - before
    return Recording(rounds, spent - sum(sum(one.seconds.values()) for one in rounds))


def cluster_costs() -> tuple[float, float]:
    """The seconds of an empty round and of an empty task, on one real worker."""
    with harness.local_cluster(1), open_runner(None, False) as own:

        def seconds(tasks: int) -> float:
            return min(timed(own.compute, [own.task("empty", int) for _ in range(tasks)], "")[0] for _ in range(7))

        return (one := seconds(1)), (seconds(201) - one) / 200


def real_seconds(learner: str, data: Path, settings: dict[str, Any], workers: int) -> float:
    learn = partial(getattr(pgm, learner), progress=False, **settings)
    with harness.local_cluster(workers):
        learn(networks.load("alarm").parquet(200_000))
        return timed(learn, data)[0]


def main() -> None:
    options = harness.parse(__doc__, JOBS, rows=(100_000_000, "rows of Alarm"))
    data, costs = isolated(networks.load("alarm").parquet, options.rows), isolated(cluster_costs)
    print(f"A round costs {duration(costs[0])} and a task {duration(costs[1])}.")
    columns = (
        "one worker: replayed, real",
        "two workers: replayed, real",
        "gain on 16 and 64, if only rounds cost",
        "the same, if tasks also queue at the scheduler",
        "what is left on 64",
    )
    header(f"Replays of {options.rows:,} rows of Alarm", "job", *columns)
    for name in options.names:
        learner, settings = JOBS[name]
        record(learner, networks.load("alarm").parquet(200_000), settings, 1)  # loads the kernels
        few, many = (record(learner, data, settings, workers) for workers in (2, 64))
        one, two, sixteen, most = (own.replay(n, *costs) for own, n in ((few, 1), (few, 2), (many, 16), (many, 64)))
        real = (isolated(real_seconds, learner, data, settings, workers) for workers in (1, 2))
        checks = (
            f"{duration(own.total())}, {duration(seconds)}" for own, seconds in zip((one, two), real, strict=True)
        )
        left = "; ".join(f"{label} {seconds / most.total():.0%}" for label, seconds in most.most_common(4))
        allowed = (few.replay(1, costs[0], 0).total() / many.replay(n, costs[0], 0).total() for n in (16, 64))
        queued = (one.total() / own.total() for own in (sixteen, most))
        row(name, *checks, *(", ".join(map(figure, gains)) for gains in (allowed, queued)), left)


if __name__ == "__main__":
    main()
