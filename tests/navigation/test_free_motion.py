"""Things that fly, hover or are carried, from a simulator that shares no code with the filter."""

from dataclasses import replace

import numpy as np
import pytest
from navigation.drives import errors, feed, flight, fused, nees, readings
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.core.drives import DriveLog, Positions
from wayfix.core.trajectory import Trajectory
from wayfix.geometry.se2 import wrap

T = np.arange(0, 150, 0.01)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def attitude_errors(result, craft, start=40):
    """Degrees of tilt, and of heading."""
    rows = result["t"] > start
    ours = Rotation.from_euler("xyz", np.column_stack([result[name][rows] for name in ("roll", "pitch", "yaw")]))
    truth = craft.body[np.rint(100 * result["t"][rows]).astype(int)]
    tilt = np.arccos(np.sum(ours.inv().apply([0, 0, 1]) * truth.inv().apply([0, 0, 1]), axis=1).clip(max=1))
    return np.degrees(tilt), np.degrees((ours * truth.inv()).as_rotvec()[:, 2])


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_flight_gives_height_and_attitude(smooth, seed):
    craft = flight(seed=seed)
    result = fused(craft, {"smooth": smooth})
    tilt, heading = attitude_errors(result, craft)
    assert result.summary["motion"] == "free" and result.summary["trusted"]
    assert rms(errors(result, 20)) < 0.7 * result.summary["gps_rmse"] and np.mean(nees(result) < 6) > 0.9
    assert rms(result["alt"] - 400 - np.interp(result["t"], T, craft.path[:, 2])) < 0.6
    assert rms(tilt) < 1 and rms(heading) < 3


def test_the_receivers_velocity_helps_and_a_wrong_unit_is_set_aside():
    craft = flight(gps_std=3.0)
    velocity = craft.velocity[::20] + np.random.default_rng(1).normal(0, 0.1, (len(craft.log.gps), 3))
    without = fused(craft)
    assert fused(craft, gps=replace(craft.log.gps, velocity=velocity)).summary["rmse"] < 0.8 * without.summary["rmse"]
    wrong = fused(craft, gps=replace(craft.log.gps, velocity=3.6 * velocity))
    assert wrong.summary["rmse"] == without.summary["rmse"] and "velocity is not used" in wrong.summary["warnings"][0]


@pytest.mark.parametrize("seed", range(3))
def test_a_hovering_craft_is_no_worse_off_with_its_imu(seed):
    craft = flight(size=0.3, seed=seed, gps_std=0.5)
    gps = craft.log.gps
    result, alone = fused(craft), fused(craft, imu=None)
    assert rms(errors(result, 5)) < rms(errors(alone, 5))
    held = fused(craft, gps=gps[(gps.t < 45) | (gps.t % 45 > 15)])
    assert rms(errors(held, 45)) < 1.5 and np.mean(nees(held) < 6) > 0.9


@pytest.mark.parametrize("disturbed", [False, True])
def test_a_magnetometer_with_an_offset_gives_a_hovering_craft_its_heading(disturbed):
    craft = flight(size=0.3, tumble=0.2)
    near_steel = disturbed * ((craft.compass.t > 80) & (craft.compass.t < 95))
    result = fused(
        craft, magnetometer=replace(craft.compass, field=craft.compass.field + np.outer(near_steel, [25, 0, 9]))
    )
    heading = attitude_errors(result, craft)[1]
    assert np.abs(heading).max() < 20 and np.abs(heading[-1]) < 2.5 * np.degrees(np.sqrt(result["var_yaw"][-1])) < 90
    spans = [(one["start"], one["end"]) for one in result.summary["faults"] if one["sensor"] == "magnetometer"]
    assert spans == ([(pytest.approx(80, abs=1), pytest.approx(95, abs=1))] if disturbed else [])


@pytest.mark.parametrize("compass", [False, True])
@pytest.mark.parametrize("smooth", [False, True])
def test_an_imu_alone_gives_orientation(compass, smooth, tmp_path):
    craft = flight(size=0.3, tumble=0.5)
    result = wayfix.fuse(imu=craft.log.imu, magnetometer=craft.compass if compass else None, smooth=smooth)
    tilt, heading = attitude_errors(result, craft)
    assert rms(tilt) < 1 and rms(wrap(np.radians(heading - (not compass) * heading[0]))) < np.radians(
        4 if compass else 8
    )
    assert np.isnan([result["east"], result["alt"], result["speed"]]).all() and "no position" in str(result)
    result.save(tmp_path)
    written = Rotation.from_quat(np.loadtxt(tmp_path / "trajectory.tum")[:, 4:]).as_euler("xyz")
    np.testing.assert_allclose(written[:, 0], result["roll"], atol=1e-6)


@pytest.mark.parametrize(("every", "std"), [(1, 0.001), (10, 0.1)])
def test_positions_in_a_local_frame_stand_in_for_gps(every, std):
    craft = flight(size=3.0, tumble=0.3)
    places = craft.path[::every] + np.random.default_rng(2).normal([100, 0, 1], std, craft.path[::every].shape)
    log = DriveLog(imu=craft.log.imu, positions=Positions(T[::every], *places.T, std=std))
    result = wayfix.fuse(log, reference=Trajectory(T, craft.truth.poses + np.array([100, 0, 0])))
    assert rms(errors(result, 5)) < max(0.8 * std, 0.003) and np.isnan(result["lat"]).all()
    assert rms(result["alt"] - 1 - np.interp(result["t"], T, craft.path[:, 2])) < max(0.6 * std, 0.003)
    assert rms(attitude_errors(result, craft)[0]) < 1 and result.summary["trusted"]


@pytest.mark.parametrize("late", [0, 0.3])
@pytest.mark.parametrize("fixes", ["gps", "positions"])
def test_live_gives_the_same_bits_at_every_row(late, fixes):
    craft = flight()
    log = replace(craft.log, gps=replace(craft.log.gps, velocity=craft.velocity[::20]), magnetometer=craft.compass)
    if fixes == "positions":
        log = replace(log, gps=None, positions=Positions(T[::20], *craft.path[::20].T))
    result, fuser = wayfix.fuse(log), wayfix.Fuser()
    events = readings(log, late)
    for row in range(20, 320, 20):
        t = result["t"][row]
        feed(fuser, [event for event in events if event.due <= t + late])
        events, live = [event for event in events if event.due > t + late], fuser.estimate(t)
        for name in ("east", "north", "alt", "yaw", "roll", "pitch", "speed", "var_yaw", "status"):
            assert getattr(live, name) == result[name][row]
    np.testing.assert_allclose(Rotation.from_quat(live.orientation).as_euler("xyz"), [live.roll, live.pitch, live.yaw])
    np.testing.assert_allclose(live.velocity, craft.velocity[round(100 * t)], atol=0.4)
