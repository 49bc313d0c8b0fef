"""Logs on which a localizer is easily sure and wrong. Each gives a result, and each scan's distance from the truth."""

from dataclasses import replace
from functools import cache

import numpy as np
from lidar_cases import WAREHOUSE_ROUTE, carmen, distance, drive, kidnapped, lidar, run, with_odometry, with_people
from scipy import ndimage

import wayfix
from wayfix.geometry.se2 import compose
from wayfix.io.tum import read_tum
from wayfix.sim.world import draw_world

MISCLICK = (40.48, 27.99, 3.05)
WEAN_STARTS = {1: (41.45, 40.1, 3.03), 2: (41.45, 40.1, 3.03), 4: (39.73, 33.63, 3.09)}
WEAN_RIGHT = 1.5
"""Metres within which a pose is right all along Wean Hall, whose reference is rough."""


def scored(case, start, **options):
    result = run(case.grid, case.scans, start, **options)
    return result, distance(result, case.truth)


@cache
def wean(data, log, start, seed=0):
    folder = data / "wean"
    result = wayfix.localize(folder / f"wean{log}.log.gz", folder / "map.yaml", start, seed=seed)
    return result, distance(result, read_tum(folder / f"reference{log}.tum").at(result.t))


@cache
def frozen_laser(data):
    case = carmen(data / "intel")
    scans = [
        scan._replace(ranges=case.scans[1500].ranges) if 1500 < row <= 1650 else scan
        for row, scan in enumerate(case.scans[:2200])
    ]
    return scored(case._replace(scans=scans, truth=case.truth[:2200]), case.truth[0])


@cache
def stall_among_like_doors(catches_up, seed=0):
    """Odometry stands still for 2 s in a 90 m corridor with a door recess every 3 m."""
    walls = [(x, y, x + 2.1, y + 0.3) for x in np.arange(0, 90, 3) for y in (0, 2.7)]
    case = drive(draw_world((90, 3), walls), [(10, 1.5), (70, 1.5)], lidar(reach=8.0), seed=seed, speed=1.0)
    if catches_up:
        held = case.scans[200].odometry
        scans = [scan._replace(odometry=held) if 200 < row <= 220 else scan for row, scan in enumerate(case.scans)]
    else:
        scans = with_odometry(case, lambda row, step: (0.0, 0.0, 0.0) if 200 <= row < 220 else step)
    return scored(case._replace(scans=scans), case.truth[0])


@cache
def bare_corridor(fault, seed=0):
    """80 m with nothing but two walls in sight, on wheels that read 8% long, or that spin for 3 s."""
    case = drive(draw_world((80, 2.4), []), [(2, 1.2), (78, 1.2)], lidar(reach=8.0), seed=seed, speed=1.0)

    def change(row, step):
        factor = 1.08 if fault == "long" else 2.0 if 300 <= row < 330 else 1.0
        return factor * step[0], step[1], step[2]

    return scored(case._replace(scans=with_odometry(case, change)), case.truth[0])


@cache
def bent_corridor(radius, slant):
    """50 m between smooth walls on an arc that sets out at this angle. Also gives each pose's distance from the arc."""
    centre = 1j * radius * np.exp(1j * slant)

    def along(metres):
        return centre - centre * np.exp(1j * metres / radius)

    middle = along(np.arange(-10, 60, 0.5))
    x, y = (np.arange(part.min() - 2, part.max() + 2, 0.05) for part in (middle.real, middle.imag))
    walls = np.abs(np.abs(x + 1j * y[:, None] + 0.025 * (1 + 1j) - centre) - radius) > 1.2
    grid = wayfix.OccupancyGrid(100 * walls.astype(np.int8), 0.05, (x[0], y[0], 0.0))
    metres = np.arange(0, 50, 0.1)
    truth = np.column_stack([along(metres).real, along(metres).imag, slant + metres / radius])
    laser, scans = lidar(reach=8.0), []
    noise = np.random.default_rng(0).normal(0, 0.02, (len(metres), len(laser.angles)))
    # The nearest crossing of each beam with the two circles, from the middle of the corridor.
    half = radius * np.sin(laser.angles)
    with np.errstate(invalid="ignore"):
        chords = [np.sqrt(half**2 + side * (2 * radius + side)) for side in (-1.2, 1.2)]
    roots = [half + sign * chord for chord in chords for sign in (-1, 1)]
    ranges = np.where(np.array(roots) > 0, roots, np.inf).min(0)
    for row, metre in enumerate(metres):
        odometry = compose(scans[-1].odometry, (0.106, 0.0, 0.1 / radius)) if row else (0.0, 0.0, 0.0)
        scans.append(wayfix.Scan(metre, odometry, (ranges + noise[row]).astype(np.float32), laser))
    result = run(grid, scans, truth[0])
    return result, distance(result, truth), np.abs(np.abs(result.poses[:, :2] @ (1, 1j) - centre) - radius)


@cache
def moved_racks(share, seed=0, one_way=True):
    """This share of a warehouse's racks stands 1.2 m from where the map has them, all one way or each its own."""
    racks = np.array([(5 + 8 * bay, 3 + 5.2 * row) for row in range(6) for bay in range(4)])
    rng = np.random.default_rng(seed)
    shifts = 1.2 * (rng.random(len(racks)) < share) * (1j if one_way else np.exp(2j * np.pi * rng.random(len(racks))))
    moved = racks + np.column_stack([shifts.real, shifts.imag])
    grid, world = (draw_world((42, 35), np.hstack([at, np.add(at, (6.0, 1.2))])) for at in (racks, moved))
    case = drive(grid, WAREHOUSE_ROUTE, lidar(reach=15.0), world, seed, speed=1.0)
    return scored(case, case.truth[0])


@cache
def crowded(data, name):
    case = carmen(data / name)
    return scored(case._replace(scans=with_people(case.scans, np.random.default_rng(3))), case.truth[0])


@cache
def spoiled_map(data, kind):
    """`fr079` on a map that is coarse, thick-walled, or that has lost a fifth of its walls."""
    case = carmen(data / "fr079")
    cells, resolution = case.grid.cells.copy(), case.grid.resolution
    if kind == "coarse":
        cells, resolution = ndimage.maximum_filter(cells, 4)[2::4, 2::4], 4 * resolution
    elif kind == "thick":
        cells[ndimage.binary_dilation(cells == 100, iterations=2)] = 100
    else:
        patches = np.random.default_rng(0).random(np.array(cells.shape) // 20 + 1) < 0.2
        cells[np.kron(patches, np.ones((20, 20), bool))[: len(cells), : cells.shape[1]] & (cells == 100)] = 0
    return scored(case._replace(grid=replace(case.grid, cells=cells, resolution=resolution)), case.truth[0])


def kidnappings(data, name, count):
    case = carmen(data / name)
    for here, there in np.random.default_rng(11).integers(len(case.scans) - 300, size=(count, 2)):
        joined = kidnapped(case, slice(here, here + 100), slice(there, there + 200))
        yield scored(joined, joined.truth[0])
        yield scored(case._replace(scans=case.scans[there : there + 300], truth=case.truth[there : there + 300]), None)


def pooled(data):
    """Every scan of every case but that of all racks moved one way: its confidence, and whether its pose is right."""
    runs = [
        frozen_laser(data),
        *(stall_among_like_doors(catches_up, seed) for catches_up in (False, True) for seed in range(3)),
        *(bare_corridor(fault, seed) for fault in ("long", "spinning") for seed in range(3)),
        *(moved_racks(share, seed, share < 1) for share in (0.5, 1.0) for seed in range(3)),
        *(crowded(data, name) for name in ("intel", "fr079", "killian")),
        *(spoiled_map(data, kind) for kind in ("coarse", "thick", "gaps")),
        *(one for name in ("intel", "fr079") for one in kidnappings(data, name, 10)),
    ]
    weans = [wean(data, log, None, seed) for log in WEAN_STARTS for seed in range(5)]
    weans += [wean(data, log, MISCLICK, seed) for log in (1, 2) for seed in range(5)]
    weans += [wean(data, log, start) for log, start in WEAN_STARTS.items()]
    right = [error <= 1 for _, error in runs] + [error <= WEAN_RIGHT for _, error in weans]
    return np.concatenate([result.confidence for result, _ in runs + weans]), np.concatenate(right)
