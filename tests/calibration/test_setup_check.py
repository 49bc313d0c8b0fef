"""Mistakes of a set-up are named with the cure that undoes them, and a sound one is not blamed."""

import re
from dataclasses import replace

import numpy as np
import pytest
from lidar_cases import drive, lidar, office_tour, run

import wayfix
from wayfix.calibration.odometry_check import Motions, clock_offset
from wayfix.sim.world import OFFICE_TOUR, office

NEATO_START = (3.847, -0.061, 2.902)


def found(result):
    return {finding["kind"]: finding["message"] for finding in result.summary["findings"]}


@pytest.mark.parametrize("yaw", [0.0, 0.5])
@pytest.mark.parametrize(("turn", "flipped"), [(np.pi, False), (-np.pi / 2, False), (np.pi / 2, True)])
def test_the_cure_gives_the_true_mount(yaw, turn, flipped):
    case = drive(office(), OFFICE_TOUR[:4], lidar(mount=(0.1, 0.0, yaw)))
    result = run(case.grid, case.scans, settings={"log": {"mount": (0.1, 0.0, yaw + turn), "upside_down": flipped}})
    (message,) = found(result).values()
    assert ("log.upside_down=false" in message) == flipped
    assert float(re.search(r"log.mount=\[0.100,0.000,(.*)\]", message)[1]) == pytest.approx(yaw, abs=1e-3)


def test_a_clockwise_heading_is_named():
    case = office_tour()
    scans = [scan._replace(odometry=(scan.odometry[0], -scan.odometry[1], -scan.odometry[2])) for scan in case.scans]
    (message,) = found(run(case.grid, scans[:600], case.truth[0])).values()
    assert "clockwise" in message


def test_steady_turning_shows_no_clock_offset():
    t = np.arange(600) / 10
    for rng in map(np.random.default_rng, range(20)):
        seen, odometry = (np.outer(0.25 * t + rng.normal(0, 0.003, 600).cumsum(), [0, 0, 1]) for _ in range(2))
        assert clock_offset(Motions.of(t, seen, odometry)) is None


def test_a_wrong_resolution_is_named_with_no_odometry():
    scans = [scan._replace(odometry=(np.nan,) * 3) for scan in office_tour().scans[:400]]
    assert "fit at 0.05 m" in found(run(replace(office(), resolution=0.025), scans))["wrong_resolution"]


def test_scans_that_fit_another_building_once_they_are_shrunk_do_not_blame_its_resolution(data):
    result = wayfix.localize(data / "birmingham/trace1.db3", data / "fr079/map.yaml")
    assert list(found(result)) == ["wrong_map"]


def test_the_neatos_scans_are_stamped_late(data):
    """Turning each scan onto a later one, with no map or matcher, lines up with odometry 0.25 s before."""
    bag, grid = data / "neato/neato.bag", data / "neato/ac109_1.yaml"
    offset = float(found(wayfix.localize(bag, grid, NEATO_START))["clock_offset"].split("=")[-1])
    assert offset == pytest.approx(-0.25, abs=0.05)
    assert found(wayfix.localize(bag, grid, NEATO_START, settings={"log": {"clock_offset": offset}})) == {}
