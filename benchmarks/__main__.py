"""`python -m benchmarks [NAME...]` runs the `main` of each benchmarks/bench_NAME.py."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

# One thread for every library, set before any numerical library loads.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

all_names = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*")
)
match sys.argv[1:] or all_names:
    case [name]:
        import_module(f"benchmarks.bench_{name}").main()
    case names:  # a process for each: a child's peak memory starts at its parent's
        for name in names:
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
