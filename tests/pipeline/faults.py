"""Runs a pipeline under faults, in a process of its own: `python -m tests.pipeline.faults FOLDER FAULT...`.

FOLDER holds a project that has published once and has new data. Each trial works on a copy of its `models`.
"""

import gc
import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from pgm_dask.pipeline.pipeline_file import read_pipeline
from pgm_dask.pipeline.running import run_pipeline
from tests.pipeline.project import Project
from tests.terminal import command


class Trials(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.old, self.start = self.current, shutil.copytree(self.models, self.folder / "start")
        with ThreadPoolExecutor(1) as pool:  # Dask's threads end with their caller, so a fork inherits none
            pool.submit(run_pipeline, read_pipeline(self.file, {}), print, force=False).result()
        self.new = self.current
        assert self.new != self.old
        gc.freeze()  # or every fork copies all pages

    def reset(self, source=None):
        for path in self.models.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(source or self.start, self.models, dirs_exist_ok=True)

    def fork(self, action, hook=lambda event, arguments: None):
        if pid := os.fork():
            return pid
        try:
            sys.addaudithook(hook)
            action()
            os._exit(0)
        finally:
            os._exit(1)

    def killed_at(self, moment, action):
        """Whether SIGKILL struck before the action's nth change to the publish folder."""
        moments = itertools.count()

        def hook(event, arguments):
            writes = event == "os.rename" or (event == "open" and arguments[2] & os.O_CREAT)
            if writes and str(arguments[0]).startswith(str(self.models)) and next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        status = exit_status(self.fork(action, hook))
        assert status in (0, -signal.SIGKILL)
        return status != 0

    def assert_recovers(self):
        assert self.current in (self.old, self.new)
        survivor = self.current
        assert survivor == self.new or [r["status"] for r in self.records].count("published") == 1
        assert exit_status(self.fork(self.run)) == 0
        assert self.current == self.new and self.records[-1]["status"] == "published"
        self.roll_back()
        assert self.current == self.old
        return survivor


def exit_status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def kills(trials):
    both, survivors = shutil.copytree(trials.models, trials.folder / "both"), []
    for moment in itertools.count():
        trials.reset()
        if not trials.killed_at(moment, trials.run):
            break
        survivors.append(trials.assert_recovers())
    assert len(survivors) > 10 and set(survivors) == {trials.old, trials.new}
    for moment in itertools.count():
        trials.reset(both)
        if not trials.killed_at(moment, trials.roll_back):
            break
        assert trials.current in (trials.old, trials.new)
        trials.roll_back(1)
        assert trials.current == trials.old
    assert moment > 3


def overlap(trials):
    trials.reset()
    runs = [trials.fork(trials.run) for _ in range(4)]
    assert list(map(exit_status, runs)) == [0] * 4
    assert trials.current == trials.new and [record["status"] for record in trials.records] == ["published"] * 2


def full_disk(trials):
    """Needs a mount namespace. The disk has one more free page in each trial."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", trials.models], check=True)
    filler, page = trials.models / "filler", os.statvfs(trials.models).f_bsize
    for pages in itertools.count():
        trials.reset()
        filler.write_bytes(bytes(shutil.disk_usage(trials.models).free - pages * page))

        def refused():
            assert "No space left" in command("run", trials.file, status=2).err.splitlines()[-1]

        if exit_status(trials.fork(refused)):
            break
        filler.unlink()
        trials.assert_recovers()
    assert pages > 2 and trials.current == trials.new and trials.records[-1]["status"] == "published"


if __name__ == "__main__":
    prepared = Trials(sys.argv[1])
    for fault in sys.argv[2:]:
        {"kills": kills, "overlap": overlap, "full_disk": full_disk}[fault](prepared)
