"""The recipe in cluster/hosts, on three hosts that are network namespaces of this machine."""

import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

RECIPE = Path(__file__).resolve().parents[3] / "cluster" / "hosts"
ADDRESSES = ["10.77.0.1", "10.77.0.2", "10.77.0.3"]  # the scheduler and driver; two workers
IMPATIENT = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",  # the least that Dask takes
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}

# The scheduler's host is also the switch, so it can pull the cable of the worker that is given the first count.
DRIVER = """
import subprocess, sys
from distributed import Client, SchedulerPlugin
import pgm_dask as pgm

class Cut(SchedulerPlugin):
    done = False

    async def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing" and str(key).startswith("counts-") and not self.done:
            self.done, host = True, self.scheduler.tasks[key].processing_on.host
            subprocess.run(["ip", "link", "set", "port" + host[-1], "down"], check=True)

address, data, model = sys.argv[1:]
with Client(address, timeout=120) as client:
    client.wait_for_workers(2)
    print("ready", flush=True)
    input()
    client.register_plugin(Cut())
    pgm.learn_jpt(data, max_leaves=6, client=client).save(model)
    print(len(client.nthreads()), "worker left")
"""


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture
def hosts():
    """For each host, the start of a command that runs there. They are joined to each other and to nothing else."""
    if missing := [tool for tool in ("ip", "ss", "openssl") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)} (Debian's iproute2 and openssl)")
    names = [f"pgm-{uuid.uuid4().hex[:8]}" for _ in ADDRESSES]
    if subprocess.run(["ip", "netns", "add", switch := names[0]], check=False).returncode:
        pytest.skip("needs root, to make network namespaces")
    try:
        ip(f"-n {switch} link add name lan type bridge")
        for number, name in enumerate(names[1:], 2):
            ip(f"netns add {name}")
            ip(f"-n {switch} link add name port{number} type veth peer name lan netns {name}")
            ip(f"-n {switch} link set port{number} master lan up")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev lan")
            ip(f"-n {name} link set lan up")
            ip(f"-n {name} link set lo up")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def test_a_cut_link_changes_nothing_and_only_tls_faces_the_network(hosts, start, data, on_threads, tmp_path):
    keys, model, env = tmp_path / "tls keys", tmp_path / "model.pgm", os.environ | IMPATIENT
    subprocess.run([RECIPE / "certificates", keys], check=True)
    start(*hosts[0], RECIPE / "scheduler", keys, ADDRESSES[0], "--no-dashboard", env=env)
    for host, address in zip(hosts[1:], ADDRESSES[1:], strict=True):
        options = "--nthreads=1", "--no-nanny", "--no-dashboard", "--worker-port=8786"
        start(*host, RECIPE / "worker", keys, address, ADDRESSES[0], *options, env=env)
    program = sys.executable, "-c", DRIVER, f"tls://{ADDRESSES[0]}:8786", data, model
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    driver = start(*hosts[0], RECIPE / "with-tls", keys, *program, env=env, **pipes)
    assert driver.stdout.readline() == "ready\n"

    for host, address in zip(hosts, ADDRESSES, strict=True):
        sockets = [line.split()[3] for line in subprocess.check_output([*host, "ss", "-Hltn"], text=True).splitlines()]
        assert [socket for socket in sockets if not socket.startswith("127.0.0.1:")] == [f"{address}:8786"]
        hello = *hosts[0], "openssl", "s_client", "-tls1_2", "-connect", f"{address}:8786"
        with_key = *hello, "-cert", keys / "member.pem", "-key", keys / "member.key"
        assert subprocess.run(with_key, input=b"", capture_output=True, check=False).returncode == 0
        assert subprocess.run(hello, input=b"", capture_output=True, check=False).returncode != 0

    assert driver.communicate("\n")[0] == "1 worker left\n"
    assert model.read_bytes() == on_threads["learn_jpt"]
