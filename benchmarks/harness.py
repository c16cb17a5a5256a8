"""What every benchmark shares: its command line, its clock, its cache and its tables."""

import json
import multiprocessing
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median_low
from typing import Any, TypeVar

import pandas as pd

from benchmarks import SCRATCH
from benchmarks.peers import Absent, Result
from benchmarks.peers.protocol import timed

T = TypeVar("T")
REPEATS, REPEAT_SECONDS = 3, 8


def parse(about: str | None, names: Iterable[str], peers: bool = False, **options: tuple[int, str]) -> Namespace:
    """The command line: which of `names` to run, and whole-number options given as (default, help)."""
    names = list(names)
    parser = ArgumentParser(description=about)
    parser.add_argument("names", nargs="*", default=names, metavar="NAME", help=f"all, or some of: {', '.join(names)}")
    for option, (default, text) in options.items():
        parser.add_argument(f"--{option}", type=int, default=default, help=f"{text} (default {default})")
    if "limit" in options:
        parser.add_argument("--no-peers", dest="limit", action="store_const", const=0, help="skip the peers")
    elif peers:  # they run in this process, so they take no limit
        parser.add_argument("--no-peers", dest="peers", action="store_false", help="skip the peers")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    SCRATCH.mkdir(parents=True, exist_ok=True)
    return arguments


def limit(seconds: int) -> tuple[int, str]:
    return seconds, "seconds that a peer gets for one job"


SHRINK = (1, "divide the rows by this, for a trial run; the targets then do not apply")


def repeated(job: Callable[[], T]) -> tuple[float, T]:
    """The median time of up to three runs, fewer for a slow job, and the result."""
    runs = [timed(job)]
    while len(runs) < REPEATS and sum(seconds for seconds, _ in runs) < REPEAT_SECONDS:
        runs.append(timed(job))
    return median_low(seconds for seconds, _ in runs), runs[-1][1]


def isolated(job: Callable[..., T], *arguments: Any) -> T:
    """Run a job in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def local_cluster(workers: int, memory_limit: str = "auto") -> Any:
    """A client with its own single-threaded worker processes, on loopback."""
    from distributed import Client

    return Client(
        n_workers=workers, threads_per_worker=1, memory_limit=memory_limit, host="127.0.0.1", dashboard_address=None
    )


def cached(key: str, job: Callable[[], Result]) -> Result:
    """A peer's seeded result, kept in the scratch folder without its time and memory."""
    path = SCRATCH / f"{key}.json"
    if not path.exists():
        result = job()
        if isinstance(result, Absent):
            return result
        path.write_text(json.dumps({name: result[name] for name in result.keys() - {"seconds", "peak"}}))
    return dict(json.loads(path.read_text()))


def as_parquet(rows: pd.DataFrame, name: str) -> Path:
    path = SCRATCH / f"{name}.parquet"
    rows.to_parquet(path, index=False)
    return path


def header(title: str, *columns: str) -> None:
    """Start a Markdown table. Rows print as they are measured, so an interrupted run keeps them."""
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def duration(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= pair[1]), ("ns", 1e-9))
    return f"{figure(seconds / scale)} {unit}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def speedup(ours: float, peer: Result, target: float, key: str = "seconds") -> tuple[str, str, str, str]:
    """Four cells: our time, the peer's, how many times faster we are, and the target."""
    goal = f"≥ {figure(target)}"
    if not isinstance(peer, Absent):
        return duration(ours), duration(peer[key]), figure(peer[key] / ours), verdict(goal, peer[key] / ours >= target)
    if peer.seconds is None:
        return duration(ours), str(peer), "", goal
    bound = peer.seconds / ours
    return duration(ours), str(peer), f"over {figure(bound)}", verdict(goal, True) if bound >= target else goal
