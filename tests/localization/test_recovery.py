"""Finding the robot, noticing when it is wrong, and recovering."""

from dataclasses import replace

import numpy as np
import pytest
from lidar_cases import (
    WAREHOUSE_ROUTE,
    blinded,
    carmen,
    distance,
    drive,
    kidnapped,
    lidar,
    office_tour,
    run,
    warehouse,
    with_odometry,
    with_people,
)

import wayfix
from wayfix.localization.status import Cause
from wayfix.sim.world import OFFICE_TOUR, draw_world, office


@pytest.fixture(params=["intel", "fr079"])
def real(request, data):
    return carmen(data / request.param)


def settled(good):
    """The first row from which all are good."""
    return np.flatnonzero(np.append(False, good) == 0)[-1]


def causes(result):
    return [stretch["cause"] for stretch in result.summary["stretches"]]


def test_no_start(real):
    right, sure, fooled = [], [], 0
    for first in np.linspace(0, len(real.scans) - 601, 20).astype(int):
        result = run(real.grid, real.scans[first : first + 600])
        error, tracking = distance(result, real.truth[first : first + 600]), result.status == "tracking"
        right.append(settled(error < 0.5))
        sure.append(((error < 0.5) & tracking).any())
        fooled += np.sum(tracking & (error > 1))
    assert np.mean(np.array(right) <= 30) >= 0.9
    assert all(sure)
    assert fooled <= 0.002 * 20 * 600


def test_kidnapping(real):
    right, fooled = [], 0
    for here, there in np.random.default_rng(5).integers(len(real.scans) - 300, size=(25, 2)):
        case = kidnapped(real, slice(here, here + 100), slice(there, there + 200))
        if np.hypot(*(case.truth[99] - case.truth[100])[:2]) < 1:
            continue
        result = run(case.grid, case.scans, case.truth[0])
        error, tracking = distance(result, case.truth)[100:], result.status[100:] == "tracking"
        assert not tracking[:5].all()
        assert Cause.KIDNAPPED.value in causes(result)
        right.append(settled(error < 0.5))
        fooled += np.sum((tracking & (error > 1))[5:])
    assert np.mean(np.array(right) <= 30) >= 0.9
    assert max(right) < 200
    assert fooled <= 0.002 * 200 * len(right)


def test_people_do_not_throw_the_robot(real):
    result = run(real.grid, with_people(real.scans, np.random.default_rng(3)), real.truth[0])
    error = distance(result, real.truth)
    assert np.mean(error < 0.3) >= 0.97
    assert np.mean((error > 1) & (result.status == "tracking")) <= 0.002


def test_a_blind_laser_grows_an_honest_covariance(real):
    scans, truth = real.scans[:4200], real.truth[:4200]
    firsts = range(1000, 4000, 300)
    result = run(real.grid, blinded(scans, {first + k for first in firsts for k in range(60)}), truth[0])
    error, spread = distance(result, truth), np.sqrt(result.covariances[:, 0, 0] + result.covariances[:, 1, 1])
    for first in firsts:
        assert (error < 3 * spread)[first : first + 60].all()
        assert (result.status[first + 3 : first + 60] != "tracking").all()
        assert (error[first + 90 : first + 200] < 0.5).all()
    assert np.median([spread[first + 59] / spread[first - 1] for first in firsts]) > 5
    assert Cause.BLIND.value in causes(result)


@pytest.mark.parametrize("filled", [1.0, 0.7])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_warehouse_with_moved_pallets(filled, seed):
    grid, world = warehouse(np.random.default_rng(seed), filled)
    case = drive(grid, WAREHOUSE_ROUTE, lidar(reach=15.0), world, seed, speed=1.0)
    known, unknown = run(grid, case.scans, case.truth[0]), run(grid, case.scans)
    assert np.sqrt(np.mean(distance(known, case.truth) ** 2)) <= 0.05
    assert not np.any((unknown.status == "tracking") & (distance(unknown, case.truth) > 1))


def test_a_symmetric_building_is_uncertain_unless_the_start_is_given():
    grid = draw_world((20, 12), [(4, 3, 8, 5), (12, 7, 16, 9)])
    case = drive(grid, [(2, 2), (2, 10), (18, 10), (18, 2), (2, 2), (2, 10)], speed=1.0)
    unknown = run(grid, case.scans)
    assert set(unknown.status) == {"uncertain"}
    assert causes(unknown) == [Cause.AMBIGUOUS.value]
    assert np.trace(unknown.covariances[0, :2, :2]) > 25  # it spans both places
    assert set(run(grid, case.scans, case.truth[0]).status) == {"tracking"}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_covariance_is_long_along_a_bare_corridor(seed):
    case = drive(draw_world((120, 2.4), []), [(20, 1.2), (100, 1.2)], lidar(reach=6.0), seed=seed, speed=1.0)
    result = run(case.grid, case.scans, case.truth[0])
    along, across = np.sqrt(result.covariances[-1].diagonal()[:2])
    assert along > 0.4
    assert 0.05 / np.sqrt(12) < across < 0.06
    assert (distance(result, case.truth) < 3 * np.sqrt(result.covariances[:, 0, 0])).all()
    assert result.status[-1] == "uncertain"
    assert Cause.FEATURELESS.value in causes(result)


def test_a_tight_cloud_on_a_wrong_pose_is_not_tracking():
    room = draw_world((10.2, 10.2), [])
    laser = wayfix.Laser(np.array([0, np.pi]), 20.0)
    tight = {"start": {"position_std": 0.003, "yaw_std": 0.001}}
    right, wrong = (wayfix.Localizer(room, laser, (x, 5.1, 0), settings=tight) for x in (5.1, 3.1))
    good, bad = (localizer.step(0.0, (0, 0, 0), [5.0, 5.0]) for localizer in (right, wrong))
    assert (good.fit, good.status) == (1, "tracking")
    assert bad.fit == 0
    assert bad.status != "tracking"


def test_a_wrong_start_is_named_and_mended():
    case = office_tour()
    result = run(case.grid, case.scans, (19.0, 4.0, 1.0))
    assert result.status[0] != "tracking"
    assert causes(result)[0] == Cause.BAD_START.value
    assert settled(distance(result, case.truth) < 0.1) <= 10


def test_a_uniform_cloud_finds_the_robot_with_no_search():
    case = office_tour()
    settings = {"start": {"method": "uniform"}, "filter": {"recovery": False}}
    result = run(case.grid, case.scans[:300], settings=settings)
    assert distance(result, case.truth[:300])[-1] < 0.1
    assert result.status[0] != "tracking"


@pytest.mark.parametrize(
    "change",
    [
        lambda row, step: (-12.0, 3.0, 2.0) if row == 400 else step,
        lambda row, step: (0.6, -0.4, 1.2) if row == 400 else step,
        lambda row, step: (2 * step[0], step[1], step[2] + 0.03) if 400 < row < 430 else step,
        lambda row, step: (0.0, 0.0, 0.0) if 400 < row < 440 else step,
        lambda row, step: (-step[0], -step[1], step[2]) if 400 < row < 440 else step,
    ],
    ids=["far reset", "near reset", "slip", "frozen", "reversed"],
)
def test_faults_of_odometry_are_ridden_out(change):
    case = office_tour()
    assert distance(run(case.grid, with_odometry(case, change), case.truth[0]), case.truth).max() < 0.3


def test_spinning_wheels_do_not_move_a_stuck_robot():
    case = office_tour()
    rows = np.r_[:200, np.full(40, 200), 200:400]
    rng = np.random.default_rng(0)  # a working laser's noise differs from scan to scan; a frozen one's does not
    noisy = [case.scans[row]._replace(ranges=case.scans[row].ranges + rng.normal(0, 0.005, 360)) for row in rows]
    stuck = case._replace(scans=noisy, truth=case.truth[rows])
    scans = with_odometry(stuck, lambda row, step: (0.05, 0.0, 0.0) if 200 <= row < 240 else step)
    assert distance(run(case.grid, scans, case.truth[0]), stuck.truth).max() < 0.15


def test_a_gap_in_the_log(real):
    rows = np.r_[1000:1200, 1600:1800]
    result = run(real.grid, [real.scans[row] for row in rows], real.truth[1000])
    assert settled(distance(result, real.truth[rows]) < 0.5) <= 230
    assert set(causes(result)) <= {Cause.GAP.value}


def test_smoothing_mends_the_start_and_the_kidnapping(real):
    case = kidnapped(real, slice(1500, 1900), slice(3000, 3400))
    live, smooth = (run(case.grid, case.scans, smooth=smooth) for smooth in (False, True))
    assert distance(live, case.truth).max() > 1
    assert distance(smooth, case.truth).max() < 0.3
    assert smooth.summary["tracking"] > 0.99


def test_smoothing_narrows_a_blind_stretch():
    case = office_tour()
    live, smooth = (run(case.grid, blinded(case.scans, range(300, 400)), case.truth[0], smooth=on) for on in (0, 1))
    assert distance(smooth, case.truth)[380:400].mean() < 0.5 * distance(live, case.truth)[380:400].mean()
    assert np.trace(smooth.covariances[395]) < 0.2 * np.trace(live.covariances[395])


@pytest.mark.parametrize(
    ("kind", "resolution", "log", "words"),
    [
        ("wrong_resolution", 0.1, {}, "fit at 0.05 m"),
        ("wrong_resolution", 0.04, {}, "fit at 0.05 m"),
        ("laser_backwards", 0.05, {"mount": (0, 0, np.pi)}, "backwards"),
        ("laser_turned", 0.05, {"mount": (0, 0, np.pi / 2)}, "-90°"),
        ("laser_mirrored", 0.05, {"upside_down": True}, "log.upside_down=false"),
        ("clock_offset", 0.05, {"clock_offset": 0.8}, "later than their odometry"),
    ],
)
def test_set_up_mistakes_are_named(real, kind, resolution, log, words):
    result = run(replace(real.grid, resolution=resolution), real.scans[:1500], settings={"log": log})
    assert [finding["kind"] for finding in result.summary["findings"]] == [kind]
    assert words in "\n".join(result.lines())


def test_another_buildings_map_is_named_and_the_last_line_says_lost(data):
    intel, fr079 = carmen(data / "intel"), carmen(data / "fr079")
    result = run(fr079.grid, intel.scans[:1500], fr079.truth[0])
    assert [finding["kind"] for finding in result.summary["findings"]] == ["wrong_map"]
    assert "mostly lost" in result.lines()[-1]
    assert result.summary["tracking"] <= 0.002
    assert len(result.trajectory) == np.sum(result.status != "lost")


def test_what_has_moved_is_marked_and_nothing_else():
    grid = office()
    cells = grid.cells.copy()
    cells[92:106, 104:150] = 0  # a desk at x 5.2 to 7.5, y 4.6 to 5.3, taken away
    cells[220:240, 300:320] = 100  # a crate at x 15 to 16, y 11 to 12
    case = drive(grid, OFFICE_TOUR, world=wayfix.OccupancyGrid(cells, 0.05))
    new, gone = run(grid, case.scans, case.truth[0]).map_changes()
    at_crate = np.abs(new.T - [15.5, 11.5]).max(1) < 0.8
    behind_desk = np.abs(new.T - [6.4, 5]).max(1) < 1.5
    assert at_crate.sum() >= 6
    assert (at_crate | behind_desk).all()
    assert gone.shape[1] >= 6
    assert (np.abs(gone.T - [6.35, 4.95]) < [1.4, 0.6]).all()


def test_a_few_rangefinders_beside_a_lidar_do_not_delay_recovery():
    lidar_case, ranger = office_tour(), drive(office(), OFFICE_TOUR, lidar(50, beams=3, reach=4.0, name="ranger"))
    both = [scan for pair in zip(lidar_case.scans, ranger.scans, strict=True) for scan in pair]
    case = kidnapped(
        lidar_case._replace(scans=both, truth=lidar_case.truth.repeat(2, 0)), slice(400), slice(1400, 1800)
    )
    result = run(case.grid, case.scans, case.truth[0])
    assert settled(distance(result, case.truth) < 0.1) <= 420
    assert result.summary["tracking"] > 0.9


def test_a_kidnapping_between_like_places_is_noticed(data):
    case = kidnapped(carmen(data / "fr079"), slice(2929, 3049), slice(452, 600))
    result = run(case.grid, case.scans, case.truth[0])
    assert not np.any(((result.status == "tracking") & (distance(result, case.truth) > 1))[125:])


def test_like_aisles_are_told_apart_once_their_ends_come_in_sight():
    grid, _ = warehouse(np.random.default_rng(0), 1.0)
    case = drive(grid, WAREHOUSE_ROUTE, lidar(reach=15.0), speed=1.0)
    result = run(grid, case.scans)
    assert (result.status[0], result.status[-1]) == ("uncertain", "tracking")
    assert distance(result, case.truth)[result.status == "tracking"].max() < 0.1
