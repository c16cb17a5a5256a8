"""Runs the demo, the tests or the linters in .venv, which it first creates and fills.

python3 dev.py demo
python3 dev.py test [arguments for pytest]
python3 dev.py lint
python3 dev.py lowest    # a smoke test, in an environment of its own with the lowest versions that we declare
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
LOWEST = str(ROOT / ".venv" / "lowest")

# Each task needs the extra of the same name.
TASKS = {
    "demo": [["python", "docs/demo.py"]],
    "test": [["pytest", "--numprocesses=2", "--dist=loadfile"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
    "lowest": [
        ["uv", "venv", "--quiet", "--clear", "--python", sys.executable, LOWEST],
        ["uv", "pip", "install", "--quiet", "--python", LOWEST, "--resolution=lowest-direct", "."],
        ["uv", "run", "--no-project", "--python", LOWEST, "tests/smoke.py"],
    ],
}


def run(tool: str, *arguments: str) -> None:
    if status := subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install(extra: str) -> None:
    """Again only when pyproject.toml has changed."""
    stamp = TOOLS.parent / f"{extra}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing pgm-dask[{extra}] into .venv", file=sys.stderr)
    if not TOOLS.exists():
        venv.create(TOOLS.parent, with_pip=True)
    quickly = "--quiet", "--disable-pip-version-check", "--no-compile"  # most modules are never imported
    run("python", "-m", "pip", "install", *quickly, "--editable", f".[{extra}]")
    stamp.touch()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    install(sys.argv[1])
    for command in TASKS[sys.argv[1]]:
        run(*command, *sys.argv[2:])
