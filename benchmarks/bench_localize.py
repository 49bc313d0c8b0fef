"""Lidar localization. The C++ peers' times are scaled by the yardstick; MRPT is run here if it is installed."""

import bz2
import re
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numba
import numpy as np
from harness import DATA, REFERENCE_YARDSTICK, Row, best, command, process, show, yardstick
from mrpt_peer import update_seconds

import wayfix
from wayfix.geometry.se2 import relative
from wayfix.localization import cloud
from wayfix.localization.monte_carlo import MonteCarlo
from wayfix.maps import range_table, raycast
from wayfix.maps.walls import walls_of
from wayfix.models import beam_model, likelihood_field
from wayfix.models.scan import pick_beams
from wayfix.registration import search
from wayfix.settings.file import resolve

INTEL, START = DATA / "intel", (-0.095, -0.093, 0.106)
BIG_MAP = """
import numpy as np
from wayfix import Laser
from wayfix.registration.search import coarse_map, search_at_once
from wayfix.maps.walls import walls_of
from wayfix.models.scan import pick_beams
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import draw_world
rng = np.random.default_rng(0)
corners = rng.uniform(0, 200, (2500, 2))
corners = corners[np.abs(corners[:, 1] - 99) > 3]
grid = draw_world((200, 200), np.hstack([corners, corners + rng.uniform(0.3, 3, corners.shape)]))
scans = list(simulated_log(grid, follow([(60, 100.5), (66, 100.5)]), Laser(np.linspace(-2.3, 2.3, 720), 25.0)))
walls, beams = walls_of(grid), pick_beams(scans[0], 96)
coarse_map(walls)
search_at_once(walls, beams)
"""


def update_time(grid, scans, particles, sensor_model, threads=1):
    """Motion, weighting, the estimate and resampling, at every scan of a real drive."""
    settings = resolve({"filter": {"particles": particles, "beams": 60, "sensor_model": sensor_model}})
    steps = [relative(a.odometry, b.odometry) for a, b in pairwise(scans)]
    pose = wayfix.Localizer(grid).step(*scans[0]).pose
    times = []
    for _ in range(4):
        particles = MonteCarlo(grid, settings, threads)  # a new one, so that the range table starts empty
        particles.scatter(relative(grid.origin, pose), 0.05, 0.02)
        began = time.perf_counter()
        for step, scan in zip(steps, scans[1:], strict=True):
            particles.predict(step)
            particles.update(scan)
            particles.estimate()
            particles.resample()
        times.append((time.perf_counter() - began) / len(steps))
    return min(times)


def update_rows(grid, scans, stick):
    scale, drive = stick / REFERENCE_YARDSTICK, scans[300:1300]
    field, beam = (update_time(grid, drive, 2000, model) for model in ("field", "beam"))
    yield Row("update, field", "step", "2,000 × 60", field, "yardstick", stick, 33)
    yield Row("update, field", "step", "2,000 × 60", field, "Beluga, scaled", 675e-6 * scale, 10)
    if mrpt := update_seconds(INTEL, START):
        yield Row("update, field", "step", "2,000 × 60", field, "MRPT", mrpt)
    yield Row("update, beam", "step", "2,000 × 60", beam, "yardstick", stick, 10)
    yield Row("update, beam", "step", "2,000 × 60", beam, "nav2_amcl, scaled", 15212e-6 * scale, 50)
    one, two = (update_time(grid, drive[:100], 100_000, "field", threads) for threads in (1, 2))
    yield Row("update, field", "step", "100,000 × 60", one, "50 updates of 2,000", 50 * field, 1)
    yield Row("update, field, two threads", "step", "100,000 × 60", two, "one thread", one, 1.7)


def ray_rows(scale):
    grid, rng = wayfix.load_map(DATA / "maps/basement_hallways_5cm.yml"), np.random.default_rng(0)
    squares = raycast.RayCaster(grid).squares
    yield Row(
        "ray caster set-up", "kernel", "1,200²", best(lambda: raycast.RayCaster(grid)), "ray marching", 0.04 * scale
    )
    row, column = rng.permutation(np.argwhere(grid.free))[:200_000].T
    rays = np.float32([column + 0.5, row + 0.5, rng.uniform(-np.pi, np.pi, len(row))])
    found = np.empty(len(row), np.float32)
    each = best(lambda: raycast.cast(squares, rays, np.float32(np.inf), found)) / len(row)
    yield Row("random rays", "kernel", "a ray", each, "range_libc marching, scaled", scale / 7.3e6, 2)

    # A cloud that drives down a corridor at 5 cm a scan, from an empty table: filling it is counted.
    x, y, heading = rays[:, np.argmax((found > 300) & (found < 500))]
    clouds = [
        np.float32(rng.normal([x + k * np.cos(heading), y + k * np.sin(heading), heading], [2, 2, 0.1], (2000, 3)).T)
        for k in range(200)
    ]
    clouds = [np.ascontiguousarray(poses) for poses in clouds]
    bearings = np.array([range_table.heading_steps(angle) for angle in np.linspace(-1.5, 1.5, 60, dtype=np.float32)])
    ranges, (table, tags) = np.empty((60, 2000), np.uint16), range_table.empty_table()

    def clustered():
        tags[:] = -1
        for poses in clouds:
            range_table.look_up(squares, table, tags, poses, 2000, bearings, ranges)

    each = best(clustered) / (len(clouds) * ranges.size)
    yield Row("clustered rays, with filling", "kernel", "a ray", each, "range_libc table, scaled", scale / 420e6, 2)


def whole_log_rows(grid, scans, stick):
    def live():
        localizer = wayfix.Localizer(grid, start=START, threads=1)
        for scan in scans:
            localizer.step(*scan)

    log = wayfix.LaserLog(lambda: iter(scans))
    replay = best(lambda: wayfix.localize(log, grid, START, threads=1), 3)
    yield Row("filter intel", "whole log", "13,631 scans", replay, "165 yardsticks", 165 * stick, 1)
    yield Row(
        "filter intel", "step", "a scan", best(live, 3) / len(scans), "1.3 × replay", 1.3 * replay / len(scans), 1
    )
    other = wayfix.load_map(DATA / "fr079/map.yaml")
    lost = best(lambda: wayfix.localize(log, other, threads=1), 1)
    yield Row("filter intel on a wrong map", "whole log", "13,631 scans", lost, "5 × a good run", 5 * replay, 1)

    flags = "--map", INTEL / "map.yaml", "--start", ",".join(map(str, START)), "--threads", 1
    seconds, peak = command("localize", INTEL / "intel.clf.bz2", *flags, rounds=3)
    yield Row("localize intel", "command", "13,631 scans", seconds, "1,100 yardsticks", 1100 * stick, 1, peak)
    lines = [
        line for line in bz2.decompress((INTEL / "intel.clf.bz2").read_bytes()).splitlines(True) if line[:1] == b"F"
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "long.clf").write_bytes(b"".join((lines + lines[::-1]) * 5))
        seconds, peak = command("localize", Path(folder, "long.clf"), *flags, rounds=1)
    yield Row("localize intel, to and fro", "command", "136,310 scans", seconds, peak_mb=peak)


def search_rows(grid, scans, stick):
    each = max(best(lambda s=s: search.search_at_once(walls_of(grid), pick_beams(s, 96)), 2) for s in scans[::1500])
    yield Row("search intel", "kernel", "32 × 39 m", each, "40 yardsticks", 40 * stick, 1)
    big = {}
    exec(BIG_MAP, big)
    seconds, peak = (
        best(lambda: search.search_at_once(big["walls"], big["beams"]), 2),
        process("-c", BIG_MAP, rounds=1)[1],
    )
    yield Row("search", "kernel", "200 × 200 m", seconds, "budget", 1.0, 1, peak)
    for name, where, some in [("intel", grid, scans[3000:3100]), ("200 × 200 m", big["grid"], big["scans"])]:
        rounds = []
        for _ in range(3):
            localizer = wayfix.Localizer(where, threads=1)
            rounds.append(np.diff([time.perf_counter(), *(localizer.step(*s) and time.perf_counter() for s in some)]))
        yield Row("longest step while searching", "step", name, np.min(rounds, 0).max(), "20 yardsticks", 20 * stick, 1)


def start_up_rows():
    seconds, peak = command("--help", rounds=5)
    yield Row("--help", "command", "", seconds, "budget", 0.3, 1, peak)
    with tempfile.TemporaryDirectory() as cache:
        seconds, peak = command("demo", rounds=1, env={"NUMBA_CACHE_DIR": cache})
    yield Row("demo, compiling", "command", "1,145 scans", seconds, "budget", 20, 1, peak)
    seconds, peak = command("demo")
    yield Row("demo", "command", "1,145 scans", seconds, peak_mb=peak)
    result = wayfix.demo()
    yield Row("report", "whole log", "1,145 scans", best(lambda: result.page().html(), 3))


def vector_widths():
    """The widest registers with packed arithmetic in each hot loop. Cached code cannot be read, so compile afresh."""
    for kernel in (
        likelihood_field._score,
        beam_model._score,
        cloud.propagate,
        cloud.describe,
        raycast.cast,
        search._score,
    ):
        fresh = numba.jit(**kernel.targetoptions)(kernel.py_func)
        fresh.compile(kernel.signatures[0])
        used = re.findall(
            r"v(?:fn?m(?:add|sub)\d+ps|mulps|paddb)\s.*%([xyz])mm", fresh.inspect_asm(kernel.signatures[0])
        )
        bits = {"x": 128, "y": 256, "z": 512}.get(max(used, default=""), 0)
        print(f"{kernel.py_func.__module__}.{kernel.__name__}: {len(used)} packed instructions, up to {bits} bits")


def rows():
    grid, scans, stick = (
        wayfix.load_map(INTEL / "map.yaml"),
        list(wayfix.open_log(INTEL / "intel.clf.bz2")),
        yardstick(),
    )
    yield from update_rows(grid, scans, stick)
    yield from ray_rows(stick / REFERENCE_YARDSTICK)
    yield from whole_log_rows(grid, scans, stick)
    yield from search_rows(grid, scans, stick)
    yield from start_up_rows()


if __name__ == "__main__":
    show(rows())
    print()
    vector_widths()
