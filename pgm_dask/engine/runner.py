"""Runs rounds of pure tasks, on Dask's threads or on a cluster.

Everything that a task needs is in the graph. Nothing is scattered or pinned, so Dask can recompute whatever a dead
worker held.
"""

import functools
import operator
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dask
from dask.callbacks import Callback
from dask.delayed import Delayed, delayed
from dask.system import CPU_COUNT

from pgm_dask.engine.progress import progress_bar

if TYPE_CHECKING:
    from distributed import Client

Task = Delayed

_FAN_IN = 8


class Runner:
    """Builds tasks, and runs them on Dask's threads."""

    def __init__(self, progress: bool | None) -> None:
        self.progress = progress
        self.threads: int = dask.config.get("num_workers", None) or CPU_COUNT
        self.task_bytes: int = 2**30  # how much coded data one task may ask to have at hand

    def task(self, name: str, function: Callable[..., Any], *args: Any) -> Task:
        """function(*args), where an argument that is a task, or a list of tasks, stands for its result."""
        pending = [index for index, arg in enumerate(args) if _is_pending(arg)]
        constants = [None if index in pending else arg for index, arg in enumerate(args)]
        call = functools.partial(_call, function, constants, pending)  # opaque, so Dask does not search the constants
        task: Task = delayed(call, name=name)(*(args[index] for index in pending), dask_key_name=_key(name))
        return task

    def share(self, value: Any) -> Task:
        """A large argument of many tasks, put in the graph once."""
        return self.task("shared", _identity, value)

    def reduce(self, name: str, combine: Callable[[list[Any]], Any], tasks: Sequence[Task]) -> Task:
        """A tree reduction over neighbouring tasks, in order."""
        while len(tasks) > 1:
            tasks = [self.task(name, combine, list(tasks[i : i + _FAN_IN])) for i in range(0, len(tasks), _FAN_IN)]
        return tasks[0]

    def compute(self, tasks: Sequence[Task], label: str) -> list[Any]:
        """One round: the results of the tasks, on the driver."""
        with progress_bar(label, self.progress) as report:

            def finished(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
                done = len(state["finished"])
                report(done / (done + sum(len(state[stage]) for stage in ("ready", "waiting", "running"))))

            callbacks = [Callback(posttask=finished)._callback]
            return list(dask.compute(*tasks, scheduler="threads", callbacks=callbacks, optimize_graph=False))

    def keep(self, tasks: Sequence[Task], label: str) -> list[Task]:
        """One round whose results stay where they are, for as long as the returned tasks are held."""
        return [self.share(result) for result in self.compute(tasks, label)]

    def close(self) -> None:
        """Frees what the job holds."""


@contextmanager
def open_runner(client: "Client | None", progress: bool | None) -> Iterator[Runner]:
    """On the given client; else on the current one; else on threads."""
    if client is None and "distributed" not in sys.modules:  # then there is no current one, and no need for the import
        runner = Runner(progress)
    else:
        from pgm_dask.engine.cluster import runner_on

        runner = runner_on(client, progress)
    try:
        yield runner
    finally:
        runner.close()


def add_up(parts: list[Any]) -> Any:
    """The sum of arrays, or of equally shaped tuples or lists of them."""
    if isinstance(parts[0], tuple | list):
        return [add_up(list(members)) for members in zip(*parts, strict=True)]
    return functools.reduce(operator.add, parts)


def _key(name: str) -> str:
    return f"{name}-0{uuid.uuid4().hex}"  # the dashboard groups by what precedes the first part with a digit


def _is_pending(arg: Any) -> bool:
    return isinstance(arg, Delayed) or (isinstance(arg, list) and bool(arg) and isinstance(arg[0], Delayed))


def _call(function: Callable[..., Any], constants: list[Any], pending: list[int], *results: Any) -> Any:
    filled = dict(zip(pending, results, strict=True))
    return function(*(filled.get(index, constant) for index, constant in enumerate(constants)))


def _identity(value: Any) -> Any:
    return value
