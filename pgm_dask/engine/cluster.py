"""Rounds of tasks on a distributed cluster."""

import weakref
from collections.abc import Sequence
from typing import Any

from distributed import Client, Future, as_completed, futures_of

from pgm_dask.engine.progress import progress_bar
from pgm_dask.engine.runner import Runner, Task


class ClusterRunner(Runner):
    def __init__(self, client: Client, progress: bool | None) -> None:
        super().__init__(progress)
        self._client = client
        self._held: weakref.WeakSet[Future[Any]] = weakref.WeakSet()
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.threads = sum(worker["nthreads"] for worker in workers) or self.threads
        self.task_bytes = min((w["memory_limit"] // 4 for w in workers if w["memory_limit"]), default=self.task_bytes)

    def compute(self, tasks: Sequence[Task], label: str) -> list[Any]:
        futures = self._client.compute(list(tasks), optimize_graph=False)
        self._wait(futures, label)
        return list(self._client.gather(futures))

    def keep(self, tasks: Sequence[Task], label: str) -> list[Task]:
        kept: list[Task] = self._client.persist(list(tasks), optimize_graph=False)
        self._wait(futures_of(kept), label)
        return kept

    def close(self) -> None:
        self._client.cancel(list(self._held))

    def _wait(self, futures: list[Future[Any]], label: str) -> None:
        self._held.update(futures)
        with progress_bar(label, self.progress) as report:
            for done, future in enumerate(as_completed(futures, loop=self._client.loop), start=1):
                if future.status != "finished":
                    future.result()
                report(done / len(futures))


def runner_on(client: Client | None, progress: bool | None) -> Runner:
    try:
        client = client or Client.current()
    except ValueError:
        return Runner(progress)
    return ClusterRunner(client, progress)
