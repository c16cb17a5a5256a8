"""Clusters to break. Most live in this process, where a worker starts at once, and talk over real sockets."""

import asyncio
import itertools
import logging
import subprocess
import time

import dask
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import Client, LocalCluster, SchedulerPlugin, Worker

import pgm_dask as pgm

ROWS = 140_000  # more than a network's search samples, so every phase runs


@pytest.fixture(scope="session")
def rows():
    random = np.random.default_rng(0)
    kind = random.integers(0, 3, ROWS)
    visits = random.binomial(4, 0.2 + 0.3 * kind)
    return pd.DataFrame(
        {
            "kind": np.array(["a", "b", "c"])[kind],
            "visits": visits,
            "amount": random.normal(visits, 1.5),
            "member": pd.array(np.where(random.random(ROWS) < 0.1, None, random.random(ROWS) < visits / 5), "boolean"),
        }
    )


@pytest.fixture(scope="session")
def data(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for start in range(0, ROWS, 50_000):
        rows[start : start + 50_000].to_parquet(folder / f"{start:06}.parquet")
    return folder


@pytest.fixture(scope="session")
def learn(data, tmp_path_factory):
    """The bytes of a model's file."""
    folder, numbers = tmp_path_factory.mktemp("models"), itertools.count()
    sizes = {"learn_jpt": {"max_leaves": 6}}

    def learn(learner, source=data, **options):
        path = folder / f"{next(numbers)}.pgm"
        getattr(pgm, learner)(source, **sizes.get(learner, {}), **options).save(path)
        return path.read_bytes()

    return learn


@pytest.fixture(scope="session")
def on_threads(learn):
    return {learner: learn(learner) for learner in ("learn_bn", "learn_dn", "learn_jpt")}


class Phases(SchedulerPlugin):
    """Runs `action(name, worker's address)` when the first task of each name is sent to a worker."""

    def __init__(self, scheduler, action):
        self.names, self.actions, self._scheduler, self._action = [], [], scheduler, action

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing" and (name := key_split(key)) not in self.names:
            self.names.append(name)
            address = self._scheduler.tasks[key].processing_on.address
            self.actions.append(asyncio.ensure_future(self._action(name, address)))


class Rig:
    def __init__(self, client):
        self.client, self.scheduler, self.added = client, client.cluster.scheduler, []

    def in_each_phase(self, action):
        self.scheduler.add_plugin(phases := Phases(self.scheduler, action))
        return phases

    async def add_worker(self, **options):
        worker = Worker(self.scheduler.address, host="127.0.0.1", **{"nthreads": 1, "memory_limit": 0} | options)
        self.added.append(worker)
        return await worker

    async def drop_worker(self, address):
        """As when its connection breaks: its results are lost, and so is the task that it was given."""
        await self.scheduler.remove_worker(address, stimulus_id="test")

    async def close(self):
        await asyncio.gather(*(worker.close() for worker in self.added))


@pytest.fixture
def rig():
    config = {"distributed.scheduler.allowed-failures": 50, "distributed.worker.profile.enabled": False}
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(config),
        LocalCluster(n_workers=0, processes=False, silence_logs=logging.CRITICAL, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        rig = Rig(client)
        yield rig
        client.sync(rig.close)


@pytest.fixture
def two(rig):
    """With two workers."""
    for _ in range(2):
        rig.client.sync(rig.add_worker)
    return rig


@pytest.fixture
def start():
    """Starts processes that end with the test."""
    processes = []

    def start(*command, **options):
        processes.append(subprocess.Popen(list(map(str, command)), **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def until():
    """Waits for a condition; pytest's timeout ends a wait in vain."""

    def until(condition):
        while not condition():
            time.sleep(0.02)

    return until
