"""Speed, accuracy and scale, measured beside the peers. Run each as `python -m benchmarks.<name>`."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared" / "data"
SCRATCH = Path(os.environ.get("PGM_BENCH_SCRATCH", ROOT / ".benchmarks" / "scratch"))
PEERS = Path(os.environ.get("PGM_BENCH_PEERS", ROOT / ".benchmarks" / "peers"))
