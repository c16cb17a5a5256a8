"""Keeps BLAS to one thread while a learner runs, as it is on Dask's own workers.

Its threads would compete with the tasks, and their number changes the rounding of sums, and so the model.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_LOCK, _LIMITS, _LEARNERS = threading.Lock(), ExitStack(), list[object]()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the process's, so the first of several learners sets it and the last lifts it."""
    with _LOCK:
        if not _LEARNERS:
            _LIMITS.enter_context(threadpool_limits(1, "blas"))
        _LEARNERS.append(None)
    try:
        yield
    finally:
        with _LOCK:
            _LEARNERS.pop()
            if not _LEARNERS:
                _LIMITS.close()
