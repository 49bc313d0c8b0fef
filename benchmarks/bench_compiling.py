"""What a first run spends compiling: its CPU time with an empty cache, less that of a second run.

With another version's `src` folder as the argument, that version is timed at the same moment, as the peer.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from harness import SHARED, Row, show

JOBS = [
    "localize @neato/neato.bag --map @neato/ac109_1.yaml",
    "track @udacity/obj_pose-laser-radar-synthetic-input.txt",
    "landmarks @mrclam6 --robot 1 --start 1.4,-3.9,2.3",
    "fuse --gps @highway/gps.csv --imu @highway/imu.csv --odometer @highway/odometer.csv",
    "survey @maps/tb3_sandbox.yaml",
    "plan @maps/depot.yaml --start 2,2 --goal 10,5 --nodes 200 --trials 0",
    "solve @pomdp/tiger.95.pomdp",
]


def compiling(job, changes):
    words, seconds = [word.replace("@", f"{SHARED / 'data'}/") for word in job.split()], []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder} | changes
        for _ in range(2):
            line = [sys.executable, "-m", "wayfix", *words, "--threads", "1"]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            _, status, usage = os.wait4(subprocess.Popen(line, cwd=folder, env=environment, **quiet).pid, 0)
            assert status == 0, job
            seconds.append(usage.ru_utime + usage.ru_stime)
    return seconds[0] - seconds[1]


def rows():
    versions = [{}, *({"PYTHONPATH": os.path.realpath(source)} for source in sys.argv[1:2])]
    for job in JOBS:
        with ThreadPoolExecutor() as pool:
            ours, *theirs = pool.map(compiling, [job] * len(versions), versions)
        yield Row(f"{job.split()[0]}, compiling", "command", "", ours, "other version", *theirs)


if __name__ == "__main__":
    show(rows())
