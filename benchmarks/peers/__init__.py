"""Run a peer's job in the peer's own environment. `protocol.py` is the other end."""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import PEERS

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Absent:
    """Why a peer has no result. `seconds` is how long it ran before it was stopped."""

    reason: str
    seconds: float | None = None

    def __str__(self) -> str:
        return self.reason


Result = dict[str, Any] | Absent
NOT_RUN = Absent("not run")


def run(peer: str, job: str, *arguments: object, limit: float) -> Result:
    """The job's result. It gets `limit` seconds from the moment its data is in memory; 0 skips it."""
    program, script = ("Rscript", f"run_{peer}.R") if peer == "bnlearn" else ("python", f"run_{peer}.py")
    if not limit:
        return NOT_RUN
    if not (PEERS / peer).exists():
        return Absent("not installed")
    command = [str(part) for part in (PEERS / peer / "bin" / program, HERE / script, job, *arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        timer = threading.Timer(limit, _stop, [process.pid])
        try:
            for line in process.stdout or ():
                if line == "ready\n":
                    timer.start()
                elif line.startswith("result "):
                    return dict(json.loads(line.removeprefix("result ")))
            return Absent(f"over {limit:g} s", limit) if timer.finished.wait(0.1) else Absent("failed")
        finally:
            timer.cancel()
            _stop(process.pid)


def _stop(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
