import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
from numba.core import event
from numba.core.codegen import JITCodeLibrary

import wayfix
from wayfix.numerics.compiled import helper
from wayfix.numerics.pipeline import Pipeline


def test_a_kernel_compiles_once_and_again_when_a_helper_elsewhere_changes(tmp_path):
    source = tmp_path / "wayfix"
    shutil.copytree(Path(wayfix.__file__).parent, source)
    script = "import logging; logging.basicConfig(); logging.getLogger('wayfix').setLevel('INFO')\n"
    script += "from wayfix.geometry.se2 import composed; print(composed((1., 0., 0.), (2., 0., 0.))[0])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        return float(done.stdout), "Compiling" in done.stderr

    assert run() == (3, True)
    assert run() == (3, False)
    geometry = source / "geometry/se2.py"
    geometry.write_text(geometry.read_text("utf-8").replace("frame[0] + cos * x", "frame[0] - cos * x"), "utf-8")
    assert run() == (-1, True)


def compile_in(cache, **more):
    script = "from wayfix.geometry.se2 import composed; from wayfix.models.tracked import *; import wayfix\n"
    script += "wayfix.Sensor(radar_of_straight, RADAR, noise=1); print(composed((1., 0., 0.), (2., 0., 0.))[0])"
    script = "import logging; logging.basicConfig(); logging.getLogger('wayfix').setLevel('INFO')\n" + script
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), **more}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout == "3.0\n" and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_a_damaged_cache_compiles_again_once(tmp_path):
    compile_in(tmp_path)
    for pattern, share in [("*.nbi", 0), ("*.nbi", 0.5), ("*.nbc", 0.5)]:
        paths = list(tmp_path.rglob(pattern))
        assert paths
        for path in paths:
            path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        assert "Compiling" in compile_in(tmp_path)
    assert "Compiling" not in compile_in(tmp_path)


def test_with_no_folder_to_write_it_compiles_each_time_and_says_so(tmp_path):
    (tmp_path / "file").touch()  # even root cannot make a folder below a file
    assert compile_in(tmp_path / "file/cache").count("cannot be written") == 1
    assert not list(Path(wayfix.__file__).parent.rglob("*.nbi"))


def test_a_cache_serves_a_copy_of_the_source_and_needs_no_writing(tmp_path):
    """As in an image, whose files may have other times, run by a user who cannot write there."""
    compile_in(tmp_path / "cache")
    shutil.copytree(Path(wayfix.__file__).parent, tmp_path / "wayfix", copy_function=shutil.copyfile)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*")}
    assert compile_in(tmp_path / "cache", PYTHONPATH=str(tmp_path)) == ""
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*")} == before


def test_a_helper_compiles_once_and_other_code_keeps_numbas_own_pipeline():
    @helper
    def twice(x):
        return 2 * x

    @helper
    def four_times(x):
        return twice(twice(x))

    with event.install_recorder("numba:compile") as compiled:
        assert numba.njit(pipeline_class=Pipeline, error_model="numpy")(lambda x: twice(x) + four_times(x))(1.0) == 6
    names = [one.data["dispatcher"].py_func.__name__ for _, one in compiled.buffer if one.is_start]
    assert sorted(names) == ["<lambda>", "four_times", "twice"]
    plain = numba.njit(lambda x: four_times(x))
    assert plain(1.0) == 4
    assert type(plain.overloads[plain.signatures[0]].library) is JITCodeLibrary
