"""Motion that the sensors do not state: reversing, a current, a bank, and a step of the gyro's bias."""

from dataclasses import replace

import numpy as np
import pytest
from navigation.drives import NO_TUNNEL, carried, errors, fused, nees, yaw_errors

from wayfix.sim.vehicle import town_drive

T = np.arange(0, 240, 0.04)


def turns(rate, every):
    """Twelve seconds each: two to the left, and one to the right."""
    return (
        rate * np.sin(np.pi * np.clip((T % every - every + 12) / 12, 0, 1)) ** 2 * np.where(T // every % 3 == 2, -1, 1)
    )


def sure_and_wrong(result, start=0):
    """The share of rows whose yaw is more than 3.5 of its standard deviations off."""
    return np.mean((np.abs(yaw_errors(result)) > 3.5 * np.sqrt(result["var_yaw"]))[result["t"] >= start])


def degrees_off(result, start=0):
    return np.degrees(np.sqrt(np.mean(yaw_errors(result)[result["t"] >= start] ** 2)))


def gyro_of(drive):
    return replace(drive.log.imu, accel=None)


@pytest.fixture(scope="module")
def backing_out():
    t = T[T < 80]
    speed = np.interp(t, [3, 5, 15, 17, 20, 28], [0, -1.5, -1.5, 0, 0, 8])
    return carried(t, speed, 0.03 * speed * np.sin(t / 4), gps_std=0.3, seed=1)


@pytest.mark.parametrize("absent", ["", "odometer", "accel", "odometer accel"])
def test_a_start_in_reverse_is_doubted_live_and_right_when_smoothed(backing_out, absent):
    wheels = None if "odometer" in absent else replace(backing_out.wheels, speed=np.abs(backing_out.wheels.speed))
    imu = gyro_of(backing_out) if "accel" in absent else backing_out.log.imu
    live, smoothed = (fused(backing_out, {"smooth": smooth}, imu=imu, odometer=wheels) for smooth in (False, True))
    assert sure_and_wrong(live) < 0.01 and degrees_off(live, 40) < 2 and live["var_yaw"][-1] < 0.02**2
    assert degrees_off(smoothed, 1) < 1 and live.summary["trusted"]


def test_with_a_given_mount_the_accelerometer_shows_a_start_in_reverse(backing_out):
    assert degrees_off(fused(backing_out, {"imu_mount": (0,) * 6}), 12) < 5


@pytest.mark.parametrize("gyro", [True, False])
def test_unsigned_wheels_reverse_with_no_accelerometer(gyro):
    drives = [drive for seed in range(6) if (drive := town_drive(seed=seed, tunnel=NO_TUNNEL)).speed.min() < -1]
    assert len(drives) > 1
    for drive in drives:
        wheels = replace(drive.log.odometer, speed=np.abs(drive.log.odometer.speed))
        result = fused(drive, {"smooth": True}, imu=gyro_of(drive) if gyro else None, odometer=wheels)
        assert result["speed"][np.interp(result["t"], drive.truth.t, drive.speed) < -1].max() < -0.8
        assert result.summary["trusted"] and not result.summary["faults"]


def test_noisy_fixes_do_not_put_a_car_in_reverse_as_it_sets_off():
    drive = town_drive(180, seed=35, tunnel=NO_TUNNEL)
    result = fused(drive, imu=gyro_of(drive))
    assert not result.summary["faults"] and errors(result, 8).max() < 4


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("sensors", ["gyro", "imu and wheels"])
def test_a_boat_finds_the_current_and_its_heading(sensors, seed):
    boat = carried(T, np.interp(T, [5, 15], [0, 3]), turns(0.25, 60), current=0.6 + 0.5j, seed=seed)
    changes = {"imu": gyro_of(boat)} if sensors == "gyro" else {"odometer": boat.wheels}
    result = fused(boat, {"smooth": True}, **changes)
    assert result.summary["motion"] == "carried" and result.summary["current"] == pytest.approx([0.6, 0.5], abs=0.2)
    assert sure_and_wrong(result) < 0.02 and degrees_off(result, 60) < 4  # its course is up to 15° off


@pytest.mark.parametrize("seed", range(2))
def test_a_plane_that_banks_needs_no_accelerometer(seed):
    result = fused(plane := carried(T, 25 + 0 * T, turns(0.3, 40), banks=True, seed=seed), imu=gyro_of(plane))
    assert result.summary["trusted"] and result.summary["rmse"] < result.summary["gps_rmse"]
    assert sure_and_wrong(result) < 0.03 and np.mean(nees(result) > 14) < 0.03
    bank = np.interp(result["t"], T, -np.arctan(25 * turns(0.3, 40) / 9.81))
    assert np.abs(result["roll"] - bank)[result["t"] > 60].max() < 0.1


def test_a_straight_says_nothing_of_the_wind_along_it():
    plane = carried(T, 25 + 0 * T, turns(0.3, 40), current=4 - 3j, banks=True, seed=10)
    result = fused(plane, imu=gyro_of(plane))
    assert result.summary["rmse"] < 2 and np.mean(nees(result) > 14) < 0.03  # the assumed delay alone is 1.25 m


@pytest.mark.parametrize("seed", range(10, 13))
@pytest.mark.parametrize("sensors", ["gyro", "imu and wheels"])
def test_a_craft_that_is_known_to_be_carried_is_honest_before_its_first_turn(sensors, seed):
    boat = carried(T, np.interp(T, [5, 15], [0, 3]), turns(0.25, 60), current=0.8 * np.exp(2.4j * seed), seed=seed)
    changes = {"imu": gyro_of(boat)} if sensors == "gyro" else {"odometer": boat.wheels}
    result = fused(boat, {"carried": True}, **changes)
    assert sure_and_wrong(result) < 0.02 and result.summary["trusted"] and not result.summary["faults"]


@pytest.mark.parametrize("size", [0.01, 0.03])
def test_a_step_of_the_gyros_bias_is_named_and_learned(size):
    drive = town_drive(200, seed=30, tunnel=NO_TUNNEL)
    imu = replace(drive.log.imu, gyro=drive.log.imu.gyro + np.outer(drive.log.imu.t > 100, [0, 0, size]))
    live, smoothed = (fused(drive, {"smooth": smooth}, imu=imu) for smooth in (False, True))
    (fault,) = live.summary["faults"]
    assert fault["sensor"] == "imu" and 100 < fault["start"] < 120 and live.summary["trusted"]
    assert live.summary["learned"]["gyro_bias"]["value"] == pytest.approx(0.02 + size, abs=0.002)
    assert degrees_off(live, 130) < 1
    assert errors(smoothed, 90).max() < 2 and sure_and_wrong(smoothed) < 0.01


def test_a_boat_is_told_what_would_make_its_yaw_sure():
    boat = carried(T, np.interp(T, [5, 15], [0, 3]), turns(0.25, 60), current=0.6 + 0.5j, seed=13)
    first, second = fused(boat).summary["warnings"]
    assert "fuse.carried" in first and "--imu-mount" in second
    told = fused(boat, {"carried": True, "imu_mount": (0,) * 6})
    assert not told.summary["warnings"] and sure_and_wrong(told) < 0.02
