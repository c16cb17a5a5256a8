"""What only a process of its own shows: imports, signals, and worker processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from pgm_dask.cli import app
from tests.terminal import command

PROGRAM = [sys.executable, "-m", "pgm_dask"]


def imported_by(*arguments):
    log = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments], capture_output=True, text=True)
    assert log.returncode == 0, log.stderr[-1000:]
    return {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}


def test_help_loads_no_table_library():
    assert imported_by("learn", "--help") & {"typer", "numpy", "pandas", "pyarrow"} == {"typer"}


@pytest.mark.parametrize("model", ["bn.pgm", "jpt.pgm"])
def test_a_question_loads_nothing_heavy(model):
    loaded = imported_by("query", model, "cost", "--given", "age>=40")
    assert loaded & {"pandas", "dask", "numba", "scipy", "networkx", "matplotlib"} == {"pandas"}


@pytest.mark.parametrize("name", [registered.callback.__name__ for registered in app.registered_commands])
def test_every_command_explains_itself(name):
    [registered] = [one for one in app.registered_commands if one.callback.__name__ == name]
    summary = registered.callback.__doc__.splitlines()[0]
    assert summary in " ".join(command("--help").out.split())  # whole, not cut short
    assert summary in " ".join(command(f"{name} --help").out.split())


@pytest.mark.parametrize(
    ("flags", "stop"), [([], signal.SIGINT), ([], signal.SIGTERM), (["--workers", "1"], signal.SIGINT)]
)
def test_an_interrupted_job_ends_quietly_and_leaves_nothing(flags, stop):
    before = sorted(os.listdir())
    arguments = [*PROGRAM, "sample", "jpt.pgm", "-n", "100000000", "-o", "out", *flags]
    job = subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    try:
        while not list(Path().glob(".*.staging/part-*")):
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.05)
        workers = psutil.Process(job.pid).children(recursive=True)
        os.killpg(job.pid, stop)  # a terminal signals the workers too
        said = job.communicate(timeout=120)[1]
    finally:
        job.kill()
    assert job.returncode == 128 + stop and not said, said
    assert sorted(os.listdir()) == before and bool(workers) == bool(flags)
    deadline = time.monotonic() + 60  # a process closes its standard error a moment before it ends
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):  # an orphan may be reaped at any moment
        return process.status() != psutil.STATUS_ZOMBIE
    return False
