import shutil
import subprocess
import sys

import pytest

from tests.pipeline.project import weather

NAMESPACE = ["unshare", "--map-root-user", "--mount"]


def survive(faults, project, root, wrapper=()):
    project.run()
    project.put("tuesday", weather(500, seed=1))
    program = [*wrapper, sys.executable, "-m", "tests.pipeline.faults", project.folder, *faults]
    result = subprocess.run(program, cwd=root, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr


def test_kills_at_any_step_and_overlapping_runs_leave_a_whole_model_and_the_next_run_works(quick, pytestconfig):
    survive(["overlap", "kills"], quick, pytestconfig.rootpath)


def test_a_full_disk_leaves_a_whole_model_and_the_next_run_works(quick, pytestconfig):
    if not shutil.which("unshare") or subprocess.run([*NAMESPACE, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a Linux mount namespace")
    survive(["full_disk"], quick, pytestconfig.rootpath, NAMESPACE)
