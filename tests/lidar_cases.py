"""Real and simulated lidar logs, and ways to spoil them."""

from functools import cache
from typing import NamedTuple

import numpy as np

import wayfix
from wayfix.geometry.se2 import between, compose
from wayfix.io.tum import read_tum
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, draw_world, office


class Case(NamedTuple):
    grid: wayfix.OccupancyGrid
    scans: list
    truth: np.ndarray
    """A pose for each scan."""


def as_log(scans):
    return wayfix.LaserLog(lambda: iter(scans), "case", len(scans))


def run(grid, scans, start=None, **options):
    return wayfix.localize(as_log(scans), grid, start, **options)


def distance(result, truth):
    return np.hypot(*(result.poses - truth)[:, :2].T)


@cache
def carmen(folder):
    """A real log. The reference is sparse, so its truth is a clean run that is checked against the reference."""
    grid, scans = wayfix.load_map(folder / "map.yaml"), list(wayfix.open_log(folder / f"{folder.name}.clf.bz2"))
    start = np.loadtxt(folder / "start.txt", delimiter=",")
    clean = run(grid, scans, start, reference=read_tum(folder / "reference.tum"), seed=99)
    assert clean.summary["max_error"] < (0.5 if folder.name == "killian" else 0.3)
    return Case(grid, scans, clean.poses)


def lidar(fov=270, beams=360, reach=12.0, **more):
    return wayfix.Laser(np.radians(np.linspace(-fov / 2, fov / 2, beams)), reach, **more)


def drive(grid, waypoints, laser=None, world=None, seed=0, **route):
    """A simulated run in `world`, to be localized on `grid`."""
    truth = follow(waypoints, **route)
    return Case(grid, list(simulated_log(world or grid, truth, laser or lidar(), seed=seed)), truth.poses)


@cache
def office_tour():
    return drive(office(), OFFICE_TOUR)


def kidnapped(case, before, after):
    """Two slices of a log, joined so that odometry and the clock show nothing."""
    first, second = case.scans[before], case.scans[after]
    last, resumed = first[-1], second[0]
    joined = [
        scan._replace(
            t=scan.t - resumed.t + last.t + 0.2,
            odometry=compose(last.odometry, between(resumed.odometry, scan.odometry)),
        )
        for scan in second
    ]
    return Case(case.grid, first + joined, np.vstack([case.truth[before], case.truth[after]]))


def with_people(scans, rng, hold=5):
    """A third of every scan blocked 0.5 to 1.5 m away, in three sectors that change every `hold` scans."""
    crowded, count = [], len(scans[0].ranges)
    for index, scan in enumerate(scans):
        if index % hold == 0:
            people = np.full((9, count // 9), np.inf)
            people[rng.choice(9, 3, replace=False)] = rng.uniform(0.5, 1.5, (3, 1))
            people = np.roll(np.resize(people, count), rng.integers(count))
        ranges = np.where(np.isfinite(people), people + rng.normal(0, 0.02, count), scan.ranges)
        crowded.append(scan._replace(ranges=ranges.astype(np.float32)))
    return crowded


def with_odometry(case, change):
    """`change(row, step)` gives the step that odometry is to report."""
    poses = [case.scans[0].odometry]
    for row, (last, scan) in enumerate(zip(case.scans, case.scans[1:], strict=False)):
        poses.append(compose(poses[-1], change(row, between(last.odometry, scan.odometry))))
    return [scan._replace(odometry=pose) for scan, pose in zip(case.scans, poses, strict=True)]


def blinded(scans, rows):
    return [
        scan._replace(ranges=np.full_like(scan.ranges, np.inf)) if index in rows else scan
        for index, scan in enumerate(scans)
    ]


def warehouse(rng, filled, moved=0.3):
    """The map of six like aisles between rows of pallets, and the world in which some have since been moved."""
    slots = np.array(
        [(5 + 1.6 * bay, 3 + 5.2 * row + side) for row in range(6) for side in (0, 1.3) for bay in range(20)]
    )
    pallets = slots[rng.random(len(slots)) < filled]
    shifted = pallets + (rng.random(len(pallets)) < moved)[:, None] * rng.uniform(-0.6, 0.6, pallets.shape)
    if filled < 1:  # taken to empty slots instead
        empty = np.array([slot for slot in slots if not (pallets == slot).all(1).any()])
        taken = rng.permutation(len(pallets))[: min(int(moved * len(pallets)), len(empty))]
        shifted = pallets.copy()
        shifted[taken] = rng.permutation(empty)[: len(taken)]
    office_corner = [(0, 0, 2, 1.5), (39.5, 20, 42, 22)]
    return [
        draw_world((42, 35), [*office_corner, *np.hstack([at, np.add(at, (1.2, 1.0))])]) for at in (pallets, shifted)
    ]


WAREHOUSE_ROUTE = [(15, 12.05), (39, 12.05), (39, 17.25), (2.5, 17.25), (2.5, 22.45), (25, 22.45)]
