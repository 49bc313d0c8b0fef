"""What all benchmarks share. Each `bench_*.py` has `rows()`, which yields Rows, and ends with `show(rows())`."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
REFERENCE_YARDSTICK = 2670e-6
"""Seconds that the yardstick took on the machine where the C++ peers were timed."""


@dataclass
class Row:
    work: str
    interface: str
    """command, whole log, step, or kernel."""
    size: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    """The peer's time for the same work, or a budget in seconds."""
    goal: float | None = None
    """The least peer_seconds / seconds that meets the target."""
    peak_mb: float | None = None
    note: str = ""


def yardstick():
    """Seconds for the fixed NumPy work that scales times from the reference machine."""
    spec = importlib.util.spec_from_file_location("yardstick", SHARED / "yardstick.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.seconds()


def best(work, rounds=5):
    """The least time of `work()` over some rounds, after one to warm up."""
    work()
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


# Linux hands a child its parent's peak memory, so a small process stands between us and the one measured.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def process(*arguments, rounds=2, env=None):
    """The least seconds and peak MB of `python ARGUMENTS`, each round in a new scratch folder."""
    results = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            line = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
            done = subprocess.run(line, cwd=folder, env=os.environ | (env or {}), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        results.append(tuple(map(float, done.stdout.split())))
    return min(seconds for seconds, _ in results), min(peak for _, peak in results)


def command(*arguments, rounds=2, env=None):
    """The least seconds and peak MB of `wayfix ARGUMENTS`."""
    return process("-m", "wayfix", *arguments, rounds=rounds, env=env)


def duration(seconds):
    unit, scale = next((pair for pair in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if seconds * pair[1] >= 1), ("ns", 1e9))
    return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999.5 else f"{seconds * scale:.0f} {unit}"


def show(rows):
    """Print rows as a Markdown table, as they come."""
    print("| work | interface | size | wayfix | peer or budget | ratio | goal | peak MB | note |\n" + "|---" * 9 + "|")
    for row in rows:
        ratio = row.peer_seconds and row.peer_seconds / row.seconds
        cells = [
            *(row.work, row.interface, row.size, duration(row.seconds)),
            f"{row.peer} {duration(row.peer_seconds)}" if ratio else "",
            f"{ratio:.3g}×" if ratio else "",
            f"{row.goal:g}×{'' if ratio >= row.goal else ' missed'}" if ratio and row.goal else "",
            f"{row.peak_mb:.0f}" if row.peak_mb else "",
            row.note,
        ]
        print("|", " | ".join(cells), "|", flush=True)
