"""Lasers and wheels that misbehave in ordinary ways."""

from itertools import pairwise

import numpy as np
import pytest
from lidar_cases import distance, drive, lidar, office_tour, run, with_odometry

import wayfix
from wayfix.localization.status import Cause
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, draw_world, office

CORRIDOR = draw_world((120, 2.4), [])


def parked(grid, waypoints, scans, laser=None):
    """A drive that stops dead, and then stands for so many scans."""
    moving = follow(waypoints, speed=0.5)
    poses = np.vstack([moving.poses, np.repeat(moving.poses[-1:], scans, axis=0)])
    truth = wayfix.Trajectory(np.arange(len(poses)) / 10, poses)
    return list(simulated_log(grid, truth, laser or lidar())), poses


def test_a_few_junk_scans_do_not_lose_a_parked_robot():
    scans, truth = parked(office(), OFFICE_TOUR[:2], 100)
    junk = np.random.default_rng(0).uniform(0.5, 10, (3, 360)).astype(np.float32)
    scans[-60:-57] = [scan._replace(ranges=ranges) for scan, ranges in zip(scans[-60:-57], junk, strict=True)]
    result = run(office(), scans, truth[0])
    assert "tracking" not in result.status[-60:-57]
    assert set(result.status[-55:]) == {"tracking"}
    assert distance(result, truth)[-55:].max() < 0.05


def test_a_robot_that_brakes_in_a_bare_corridor_stays_put():
    scans, truth = parked(CORRIDOR, [(20, 1.2), (24, 1.2)], 200, lidar(reach=6.0))
    assert distance(run(CORRIDOR, scans, truth[0]), truth).max() < 0.4


def test_with_no_odometry_a_bare_corridor_is_not_tracking():
    case = drive(CORRIDOR, [(20, 1.2), (50, 1.2)], lidar(reach=6.0), speed=1.0)
    result = run(CORRIDOR, [scan._replace(odometry=(np.nan,) * 3) for scan in case.scans], case.truth[0])
    assert distance(result, case.truth).max() > 5
    assert distance(result, case.truth)[result.status == "tracking"].max() < 1


def test_odometry_that_is_slower_than_the_laser():
    case = drive(office(), OFFICE_TOUR[:4], rate=40, speed=1.0)
    held = [scan._replace(odometry=case.scans[row // 4 * 4].odometry) for row, scan in enumerate(case.scans)]
    result = run(case.grid, held, case.truth[0])
    assert result.summary["tracking"] == 1
    assert distance(result, case.truth).max() < 0.15


@pytest.mark.parametrize("scans", [2, 10])
def test_slow_odometry_loses_no_distance_along_a_bare_corridor(scans):
    case = drive(draw_world((40, 3), []), [(2, 1.5), (38, 1.5)], lidar(reach=8), rate=10, speed=1.0)
    held = [scan._replace(odometry=case.scans[row // scans * scans].odometry) for row, scan in enumerate(case.scans)]
    slow, usual = (run(case.grid, one, case.truth[0]) for one in (held, case.scans))
    assert np.median(distance(slow, usual.poses)) < 0.1
    assert distance(slow, case.truth)[-1] < 0.1


def test_a_gap_in_odometry_along_a_bare_corridor_is_not_counted_twice():
    case = drive(draw_world((40, 3), []), [(2, 1.5), (38, 1.5)], lidar(reach=8), rate=10, speed=1.0)
    gapped = [scan._replace(odometry=(np.nan,) * 3) if 150 < row < 158 else scan for row, scan in enumerate(case.scans)]
    gap, usual = (run(case.grid, one, case.truth[0]) for one in (gapped, case.scans))
    assert distance(gap, usual.poses)[160:200].max() < 0.15


@pytest.mark.parametrize("smooth", [False, True])
def test_a_laser_that_lists_its_beams_against_its_sweep(smooth):
    case = drive(office(), OFFICE_TOUR, lidar(359, time_increment=0.1 / 360), rate=10)
    laser = wayfix.Laser(case.scans[0].laser.angles[::-1], 12.0, time_increment=0.1 / 360)
    scans = [stamp._replace(ranges=scan.ranges[::-1], laser=laser) for scan, stamp in pairwise(case.scans)]
    error = distance(run(case.grid, scans, case.truth[1], smooth=smooth), case.truth[1:])
    assert np.sqrt(np.mean(error[len(error) // 2 :] ** 2)) < 0.01  # as listed it is 0.05


def test_tuning_takes_no_reversed_sweep_for_a_clock_offset():
    case = drive(office(), OFFICE_TOUR, lidar(359, time_increment=0.1 / 360), rate=10)
    laser = wayfix.Laser(case.scans[0].laser.angles[::-1], 12.0, time_increment=0.1 / 360)
    scans = [stamp._replace(ranges=scan.ranges[::-1], laser=laser) for scan, stamp in pairwise(case.scans)]
    tuned = wayfix.tune(wayfix.LaserLog(lambda: iter(scans)), case.grid, case.truth[1])
    assert abs(tuned.settings.log.clock_offset) < 0.025  # as listed it is 0.12


def test_a_laser_that_replays_two_scans_in_turn_is_frozen():
    case = office_tour()
    scans = [
        scan._replace(ranges=case.scans[100 + row % 2].ranges) if row > 101 else scan
        for row, scan in enumerate(case.scans[:160])
    ]
    result = run(case.grid, scans, case.truth[0])
    assert "tracking" not in result.status[108:]
    assert result.summary["stretches"][-1]["cause"] == Cause.FROZEN.value


def test_a_noiseless_laser_on_a_parked_robot_is_not_frozen():
    case = office_tour()
    scans = [case.scans[0]._replace(t=row / 10, odometry=(1e-6 * (row % 3), 0.0, 0.0)) for row in range(50)]
    assert run(case.grid, scans, case.truth[0]).summary["tracking"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_of_few_returns_does_not_throw_the_pose(seed):
    case = drive(office(), OFFICE_TOUR[:5], seed=seed)
    few = np.where(np.arange(360) % 14, np.inf, 0).astype(np.float32)
    scans = [scan._replace(ranges=scan.ranges + few) if 50 < row < 300 else scan for row, scan in enumerate(case.scans)]
    assert distance(run(case.grid, scans, case.truth[0]), case.truth).max() < 0.2


def test_a_few_returns_from_thin_posts_keep_it_on_track():
    posts = np.random.default_rng(0).uniform((0, 0), (90, 24), (48, 2))
    posts = posts[np.abs(posts[:, 1] - 12) > 3]
    grid = draw_world((130, 64), np.hstack([posts, posts + 0.25]) + 20)
    case = drive(grid, [(25, 32), (105, 32)], lidar(359), speed=2.0)
    assert np.median([(scan.ranges < 12).sum() for scan in case.scans]) < 360 / 16
    result = run(grid, with_odometry(case, lambda row, step: (1.05 * step[0], step[1], step[2] + 0.002)), case.truth[0])
    assert np.quantile(distance(result, case.truth), 0.95) < 0.1 and result.summary["tracking"] > 0.9


@pytest.mark.parametrize("farthest", [0.3, 8.0])
def test_a_blind_laser_s_stray_returns_move_nothing(farthest):
    case, rng = office_tour(), np.random.default_rng(0)

    def covered(scan, strays):
        ranges = np.full_like(scan.ranges, np.inf)
        ranges[rng.choice(len(ranges), strays, replace=False)] = rng.uniform(0.1, farthest, strays)
        return scan._replace(ranges=ranges)

    blind, straying = (
        run(case.grid, case.scans[:100] + [covered(scan, strays) for scan in case.scans[100:200]], case.truth[0])
        for strays in (0, 15)
    )
    assert np.array_equal(blind.poses, straying.poses) and np.array_equal(blind.status, straying.status)
