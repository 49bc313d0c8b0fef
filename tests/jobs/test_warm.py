import subprocess
import sys

import pytest

# A kernel gains a signature whenever it is compiled, or loaded from the cache, for new types.
SCRIPT = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from wayfix.cli.app import run

def signatures():
    kernels = [one for one in gc.get_objects() if isinstance(one, Dispatcher)]
    return {(one.py_func.__qualname__, str(types)) for one in kernels for types in one.signatures}

assert run(["warm", sys.argv[1]]) == 0
warmed = signatures()
assert run(sys.argv[1:]) == 0
assert warmed and signatures() == warmed, signatures() - warmed
"""


@pytest.mark.parametrize(
    "line",
    [
        "localize @neato/neato.bag --map @neato/ac109_1.yaml",
        "map @scan-only/office.bag",
        "fuse @husky/husky.bag --smooth",
        "track @udacity/sample-laser-radar-measurement-data-1.txt",
        "plan @maps/depot.yaml --start 2,2 --goal 10,5 --nodes 200 --trials 1",
        "solve @pomdp/Hallway.pomdp --seconds 0.2",
    ],
)
def test_a_warmed_job_needs_no_other_code_for_real_data(data, tmp_path, line):
    words = [word.replace("@", f"{data}/") for word in line.split()]
    done = subprocess.run([sys.executable, "-c", SCRIPT, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_unknown_job_is_named(command):
    outcome = command("warm", "localise")
    assert (outcome.code, "did you mean localize?" in outcome.err) == (2, True)
