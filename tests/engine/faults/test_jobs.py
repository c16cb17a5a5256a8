"""Jobs on a shared cluster: what they show, and what they leave when they end badly."""

import os
import shutil
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import pytest
from dask.utils import key_split
from distributed import Client, Worker

import pgm_dask as pgm
from pgm_dask.cli import main
from pgm_dask.engine import health


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """A shell makes its background jobs ignore it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def finished(rig):
    """How many tasks of each name the workers have run."""
    stream = rig.scheduler.get_task_stream()
    return Counter(key_split(record["key"]) for record in stream)


def test_the_task_stream_shows_a_tree_for_each_column_counts_and_splits(two, learn, on_threads, rows):
    two.client.get_task_stream()  # starts the record
    assert learn("learn_dn", client=two.client) == on_threads["learn_dn"]
    assert finished(two)["tree"] == len(rows.columns)
    assert finished(two)["counts"] > 0
    assert learn("learn_jpt", client=two.client) == on_threads["learn_jpt"]
    assert finished(two)["split"] > 2
    assert all(worker.state.executed_count for worker in two.added)


def test_jobs_share_a_cluster_and_leave_nothing_on_it(two, learn, on_threads, until):
    learners = ["learn_jpt", "learn_bn", "learn_jpt"]
    with Client(two.scheduler.address, set_as_default=False) as other, ThreadPoolExecutor(3) as pool:
        clients = two.client, two.client, other
        models = pool.map(lambda learner, client: learn(learner, client=client), learners, clients)
        assert list(models) == [on_threads[learner] for learner in learners]
        until(lambda: not two.scheduler.tasks and not any(worker.data for worker in two.added))


@pytest.mark.parametrize("phase", ["survey", "counts"])
def test_ctrl_c_frees_what_the_job_held_and_nothing_else(two, data, until, phase):
    async def interrupt(name, address):
        if name == phase:
            os.kill(os.getpid(), signal.SIGINT)

    others = two.client.submit(int, 7)
    two.in_each_phase(interrupt)
    with pytest.raises(KeyboardInterrupt) as traceback_is_held:
        pgm.learn_bn(data, client=two.client)
    until(lambda: set(two.scheduler.tasks) == {others.key})
    assert others.result() == 7 and traceback_is_held.tb


def test_an_interrupted_command_leaves_the_earlier_model(two, data, tmp_path, until):
    async def interrupt(name, address):
        if name == "split":
            os.kill(os.getpid(), signal.SIGINT)

    (model := tmp_path / "model.pgm").write_bytes(b"earlier")
    two.in_each_phase(interrupt)
    with pytest.raises(SystemExit) as ended:
        main(["learn", "jpt", str(data), "-o", str(model), "--scheduler", two.scheduler.address])
    assert ended.value.code == 130
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.pgm": b"earlier"}
    until(lambda: not two.scheduler.tasks)


def test_a_save_that_is_cut_short_leaves_the_earlier_model(rows, tmp_path, monkeypatch):
    (path := tmp_path / "model.pgm").write_bytes(b"earlier")
    model = pgm.learn_dn(rows[:100])
    monkeypatch.setattr(os, "fsync", lambda file: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.pgm": b"earlier"}


@pytest.mark.parametrize("loses_blocks", [False, True])
def test_a_file_rewritten_midway_is_refused_and_the_cluster_freed(two, data, rows, tmp_path, until, loses_blocks):
    async def rewrite(name, address):
        if name == "counts":
            rows[:50_000][::-1].to_parquet(copy / "000000.parquet", index=False)
            for address in list(two.scheduler.workers) if loses_blocks else ():
                await two.drop_worker(address)
                await two.add_worker()

    copy = shutil.copytree(data, tmp_path / "copy")
    two.in_each_phase(rewrite)
    with pytest.raises(pgm.DataError, match=r"000000.parquet changed during the run") as traceback_is_held:
        pgm.learn_bn(copy, client=two.client)
    until(lambda: not two.scheduler.tasks)
    assert traceback_is_held.tb


def test_a_scheduler_that_falls_silent_or_dies_ends_the_job(rows, start, tmp_path, monkeypatch):
    def sending(number):
        """A frame that signals the scheduler as soon as a worker computes it."""
        pid = scheduler.pid
        return dd.from_map(lambda part: os.kill(pid, number) or part, [rows[:100]], meta=rows[:0])

    address = tmp_path / "scheduler.json"
    scheduler = start(
        *(sys.executable, "-m", "distributed.cli.dask_scheduler", f"--scheduler-file={address}", "--no-dashboard"),
        *("--host=127.0.0.1", "--port=0", "--dashboard-address=127.0.0.1:0"),
    )
    with Client(scheduler_file=str(address), set_as_default=False, timeout=60) as client:

        async def new_worker():
            return await Worker(client.scheduler.address, host="127.0.0.1", nthreads=1, memory_limit=0)

        worker = client.sync(new_worker)
        pgm.mutual_information(rows[:100], client=client)  # the scheduler imports the package
        with monkeypatch.context() as patch, pytest.raises(pgm.ClusterError, match="scheduler was lost"):
            patch.setattr(health, "_SILENT_SECONDS", 2)
            pgm.learn_bn(sending(signal.SIGSTOP), client=client)
        scheduler.send_signal(signal.SIGCONT)
        with pytest.raises(pgm.ClusterError, match="scheduler was lost"):
            pgm.learn_bn(sending(signal.SIGKILL), client=client)
        with pytest.raises(pgm.ClusterError, match="lost its scheduler"):
            pgm.learn_bn(rows, client=client)
        client.sync(worker.close)


def test_what_is_not_a_client_is_refused(rows):
    with pytest.raises(pgm.SettingsError, match="client must be a blocking Dask client"):
        pgm.learn_bn(rows, client="tcp://127.0.0.1:8786")
