"""Where a job runs: the runner for a learner, and the client for a command or a pipeline.

TLS and timeouts come from Dask's own configuration.
"""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from pgm_dask.core import settings
from pgm_dask.core.errors import ClusterError, SettingsError
from pgm_dask.core.storage import without_credentials
from pgm_dask.engine.runner import Runner

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

Connect = Callable[[], "Client | None"]  # gives a job's client, and is called only once there is work for it


@contextmanager
def open_runner(client: "Client | None", progress: bool | None) -> Iterator[Runner]:
    """On the given client; else on the current one; else on threads."""
    if client is None and "distributed" not in sys.modules:  # then there is no current one, and no need for the import
        yield Runner(progress)
        return
    from pgm_dask.engine.cluster import outside_a_task_slot, runner_on

    with outside_a_task_slot(), closing(runner_on(client, progress)) as runner:
        yield runner


@contextmanager
def connected(workers: int | None = None, scheduler: str | None = None) -> Iterator["Client | None"]:
    """A client of new worker processes on loopback, or of a running scheduler; with neither, None, for threads."""
    if workers is None and scheduler is None:
        yield None
        return
    if workers is not None and scheduler is not None:
        raise SettingsError("workers starts a cluster and scheduler joins one. Give only one of them.")
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it would print each wait that an interruption cuts short
    if scheduler is None:
        with _start(settings.whole_number("workers", workers, 1)) as cluster, cluster.get_client() as client:
            try:
                yield client
            except (KeyboardInterrupt, SystemExit):
                _end_workers(cluster)
                raise
    else:
        with _join(scheduler) as client:
            yield client


@contextmanager
def connected_on_demand(workers: int | None = None, scheduler: str | None = None) -> Iterator[Connect]:
    """As `connected`, but nothing is started or joined before the first call."""
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(connected(workers, scheduler)))


def _start(workers: int) -> "LocalCluster":
    from distributed import LocalCluster

    # Ctrl-C reaches every process of a terminal's job. The workers inherit this, and leave it to us to close them.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return LocalCluster(
            n_workers=workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # None would still serve HTTP, on port 8787
            silence_logs=logging.CRITICAL,  # a task's error reaches the user as the command's own
        )
    finally:
        signal.signal(signal.SIGINT, handler)


def _end_workers(cluster: "LocalCluster") -> None:
    """At once. Asked to close, a busy worker waits seconds for its tasks, and may then exit under their feet."""
    for nanny in list(cluster.workers.values()):
        nanny.close_gracefully()  # or it would start another
        with suppress(OSError, TypeError):  # it has no process just now
            os.kill(nanny.pid, signal.SIGTERM)


def _join(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address)
    except (OSError, RuntimeError, TypeError, ValueError) as error:  # the last three: a bad address or TLS set-up
        raise ClusterError(
            f"Cannot reach the scheduler at {without_credentials(address)} ({error}). Check the address, that the "
            "scheduler runs, and for tls:// the certificates in Dask's configuration."
        ) from None
