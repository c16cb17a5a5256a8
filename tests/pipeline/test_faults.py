import shutil
import subprocess
import sys

import pytest

from tests.pipeline.project import weather

NAMESPACE = ["unshare", "--map-root-user", "--mount"]


def survive(fault, project, root, wrapper=()):
    project.put("tuesday", weather(500, seed=1))
    program = [*wrapper, sys.executable, "-m", "tests.pipeline.faults", fault, project.folder]
    result = subprocess.run(program, cwd=root, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr


def test_a_kill_at_any_step_leaves_a_whole_model_and_the_next_run_works(published, pytestconfig):
    survive("kills", published, pytestconfig.rootpath)


def test_overlapping_runs_take_turns(published, pytestconfig):
    survive("overlap", published, pytestconfig.rootpath)


def test_a_full_disk_leaves_a_whole_model_and_the_next_run_works(published, pytestconfig):
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a Linux mount namespace")
    survive("full_disk", published, pytestconfig.rootpath, NAMESPACE)
