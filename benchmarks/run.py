"""Run every benchmark, or those named: `python benchmarks/run.py [localize kalman ...]`."""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    # Peers get one thread, as wayfix does wherever a row does not say two.
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    failed = False
    for script in sorted(Path(__file__).parent.glob("bench_*.py")):
        name = script.stem.removeprefix("bench_")
        if name in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n## {name}\n", flush=True)
            failed |= subprocess.run([sys.executable, script], env=os.environ | one_thread).returncode != 0
    sys.exit(failed)
