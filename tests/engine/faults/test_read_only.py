import os
import shutil
import subprocess
import sys
from pathlib import Path

import pgm_dask as pgm

PROGRAM = """
import numpy as np, pgm_dask as pgm
from pgm_dask.columns.locating import occurrences
pgm.learn_bn, pgm.learn_jpt  # importing them declares every kernel
print(pgm.__file__, occurrences(np.array([1, 1, 0]), 2))
"""


def test_kernels_compile_where_no_folder_can_hold_their_cache(tmp_path):
    """Root may write anywhere, so files stand where the folders would have to be."""
    package = shutil.copytree(Path(pgm.__file__).parent, tmp_path / "pgm_dask", ignore=lambda *_: ["__pycache__"])
    for kernels in package.rglob("kernels"):
        (blocked := kernels / "__pycache__").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    command = [sys.executable, "-c", PROGRAM]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | places, text=True)
    assert printed == f"{package / '__init__.py'} [1 2]\n"
    assert not list(tmp_path.rglob("*.nbi"))
