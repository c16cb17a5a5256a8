"""What the Python runners share. They live in the peers' environments, so this needs the standard library alone."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any


def serve(*jobs: Callable[..., dict[str, Any]]) -> None:
    """Run the job that the command line names, and print its result."""
    name, *arguments = sys.argv[1:]
    result = {job.__name__: job for job in jobs}[name](*arguments)
    print("result", json.dumps(result | {"peak": peak_memory()}), flush=True)


def ready() -> None:
    """Say that the data is in memory: the time limit starts here."""
    print("ready", flush=True)


def timed(job: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job(*arguments, **options)
    return time.perf_counter() - start, result


def ask_each(ask: Callable[[Any], Any], questions: Iterable[Any]) -> dict[str, Any]:
    """The answers and the median time of one. The first question warms up, and none is asked twice."""
    seconds, answers = zip(*(timed(ask, question) for question in questions), strict=True)
    return {"seconds": median(seconds[1:]), "answers": answers}


def peak_memory() -> int:
    """This process's largest resident size so far, in bytes. `getrusage` would include its parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def read_labels(path: str) -> Any:
    """A folder of Parquet files as a pandas frame of categories."""
    import pyarrow.parquet as pq

    names = pq.ParquetDataset(path).schema.names
    frame = pq.read_table(path, read_dictionary=names).to_pandas()
    return frame.apply(lambda column: column.cat.rename_categories(column.cat.categories.astype(object)))
