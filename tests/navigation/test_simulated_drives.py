from dataclasses import replace

import numpy as np
import pytest
from navigation.drives import NO_TUNNEL, SHARP, errors, fused, moved, nees, offsets, steady_drive
from pyproj import Geod
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.core.drives import DriveLog, Fixes, Imu, Odometer
from wayfix.core.trajectory import Trajectory
from wayfix.core.units import GRAVITY
from wayfix.evaluation.consistency import chi_square_bounds
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se2 import between, wrap
from wayfix.sim.route import follow, velocities
from wayfix.sim.vehicle import CarSensors, town_drive


@pytest.mark.parametrize("smooth", [False, True])
def test_town_drives_have_half_the_gps_error_and_honest_ellipses(smooth):
    results = [fused(town_drive(seed=seed), {"smooth": smooth}) for seed in range(100, 120)]
    ours, theirs = (np.array([result.summary[name] for result in results]) for name in ("rmse", "gps_rmse"))
    assert np.linalg.norm(ours) < 0.5 * np.linalg.norm(theirs)
    assert not any(result.summary["recoveries"] for result in results)
    # Drives are independent, so at each time their NEES adds up to a chi-square.
    totals = sum(np.interp(np.arange(5, 300), result["t"], nees(result)) for result in results)
    low, high = chi_square_bounds(2 * len(results))
    assert low < totals.mean() < high
    assert np.mean((totals > low) & (totals < high)) > 0.8


def test_the_sensors_errors_are_found():
    found = fused(town_drive(600, seed=1)).summary["learned"]
    truths = {"gyro_bias": 0.02, "wheel_scale": 1.02, "delay": 0.12, "turn_scale": 1 / 1.01, "accel_bias": 0.15}
    limits = {"gyro_bias": 0.001, "wheel_scale": 0.002, "delay": 0.02, "turn_scale": 0.003, "accel_bias": 0.15}
    for name, truth in truths.items():
        assert found[name]["std"] < limits[name]
        assert abs(found[name]["value"] - truth) < 3.5 * limits[name]


@pytest.mark.parametrize("absent", ["imu", "odometer", "imu odometer", "gyro", "accel"])
def test_any_subset_beats_the_gps_and_owns_up_to_the_tunnel(absent):
    for seed in range(3):
        drive = town_drive(seed=seed)
        if absent in ("gyro", "accel"):
            result = fused(drive, imu=replace(drive.log.imu, **{absent: None}))
        else:
            result = fused(drive, **dict.fromkeys(absent.split()))
        assert np.sqrt(np.mean(errors(result)[result["gps_age"] < 1] ** 2)) < 0.8 * result.summary["gps_rmse"]
        assert nees(result).mean() < 4


@pytest.mark.parametrize("angles", [(180, 0, 0), (90, 0, -90), (0, 90, 0), (0, 0, 180), (25, -40, 130)])
def test_the_imu_may_be_mounted_any_way(angles):
    drive, mount = town_drive(seed=2), Rotation.from_euler("xyz", angles, degrees=True)
    imu = Imu(drive.log.imu.t, *(mount.inv().apply(part.copy()) for part in (drive.log.imu.gyro, drive.log.imu.accel)))
    for given in (None, (0, 0, 0, *np.radians(angles))):
        result = fused(drive, {"imu_mount": given}, imu=imu)
        assert result.summary["rmse"] < 0.6 * result.summary["gps_rmse"]
        assert mount.apply(result.summary["imu_up"])[2] > 0.99
        assert mount.apply(result.summary["imu_forward"])[0] > 0.98


def test_the_antennas_offset_is_taken_out():
    drive = town_drive(seed=3, sensors=replace(SHARP, antenna=(1.5, -0.6)), tunnel=NO_TUNNEL)
    assert errors(fused(drive, {"antenna": (1.5, -0.6)}), 30).mean() < 0.3
    assert errors(fused(drive), 30).mean() > 1


def test_steep_hills_do_not_stretch_the_track():
    drive = town_drive(seed=4, sensors=SHARP, hills=0.15)
    result = fused(drive)
    assert np.abs(drive.slope).max() > 0.25
    assert result.summary["learned"]["wheel_scale"]["value"] == pytest.approx(1.02, abs=0.004)
    assert errors(result, 150, 190).max() < 4


@pytest.mark.parametrize("signed", [True, False])
def test_reversing(signed):
    drives = [drive for seed in range(8) if (drive := town_drive(seed=seed, tunnel=NO_TUNNEL)).speed.min() < -1]
    assert len(drives) > 2
    for drive in drives:
        wheels = drive.log.odometer
        result = fused(drive, odometer=wheels if signed else replace(wheels, speed=np.abs(wheels.speed)))
        backwards = np.interp(result["t"], drive.truth.t, drive.speed) < -1
        assert result["speed"][backwards].max() < -0.8
        assert np.abs(wrap(result["yaw"] - drive.truth.at(result["t"])[:, 2])[backwards]).max() < 0.1


def test_a_start_in_reverse_gives_the_right_heading():
    drive = town_drive(60, seed=5)
    imu = replace(drive.log.imu, accel=drive.log.imu.accel * [-1, -1, 1], gyro=drive.log.imu.gyro * [-1, -1, 1])
    result = fused(drive, imu=imu, odometer=replace(drive.log.odometer, speed=-drive.log.odometer.speed))
    assert abs(wrap(result["yaw"][-1] - drive.truth.poses[-1, 2] - np.pi)) < 0.05
    assert result["var_yaw"][0] == pytest.approx(np.pi**2 / 3)


def test_the_gps_is_taken_back_after_a_long_outage():
    drive = town_drive(1500, seed=6, sensors=CarSensors(gyro_drift=3e-4), tunnel=(100, 1300))
    result = fused(drive)
    assert errors(result, 1200, 1300).max() > 100
    assert errors(result, 1305).max() < 5


def test_a_jump_is_rejected_but_a_lasting_shift_is_followed():
    drive = town_drive(seed=7, tunnel=NO_TUNNEL)
    t = drive.log.gps.t
    result = fused(drive, gps=moved(drive, 40.0 * ((t > 60) & (t < 68)), 60.0 * (t > 150)))
    assert errors(result, 30, 159).max() < 5
    assert result.summary["recoveries"] == 1
    assert np.abs(offsets(result)[result["t"] > 165] - [0, 60]).max() < 5


def test_wrong_first_fixes_are_not_clung_to():
    drive = town_drive(60, seed=8)
    assert errors(fused(drive, gps=moved(drive, 3000.0 * (drive.log.gps.t < 0.5), 0)), 6).max() < 6


def test_spinning_wheels_and_silent_sensors_are_survived():
    drive = town_drive(seed=9, tunnel=NO_TUNNEL)
    imu, wheels = drive.log.imu, drive.log.odometer
    wheels = replace(wheels, speed=wheels.speed + 8 * ((wheels.t > 40) & (wheels.t < 41)))
    imu, wheels = imu[(imu.t < 100) | (imu.t > 130)], wheels[((wheels.t < 120) | (wheels.t > 160)) & (wheels.t < 250)]
    result = fused(drive, imu=imu, odometer=wheels)
    assert result.summary["max_error"] < 9
    assert result.summary["rmse"] < 0.6 * result.summary["gps_rmse"]


def test_glitches_count_as_missing():
    drive = town_drive(60, seed=9)
    imu, wheels = drive.log.imu, drive.log.odometer
    gyro, accel, speed = imu.gyro.copy(), imu.accel.copy(), wheels.speed.copy()
    gyro[[1000, 2000, 3000], 2], accel[4000], speed[[900, 1900]] = (np.nan, np.inf, 1e30), -9999, (65535, np.nan)
    result = fused(drive, imu=Imu(imu.t, gyro, accel), odometer=Odometer(wheels.t, speed))
    np.testing.assert_allclose(result.track.poses, fused(drive).track.poses, atol=0.05)


def test_fixes_are_weighted_by_their_reported_accuracy():
    drive = town_drive(seed=10, sensors=SHARP, tunnel=NO_TUNNEL)
    poor = (drive.log.gps.t > 100) & (drive.log.gps.t < 120)
    gps = moved(drive, 6 * np.sin((drive.log.gps.t - 100) * np.pi / 20) * poor, 0)
    told, untold = fused(drive, gps=replace(gps, std=np.where(poor, 8, gps.std))), fused(drive, gps=gps)
    assert errors(told, 100, 130).max() < min(1.5, 0.5 * errors(untold, 100, 130).max())


def test_smoothing_places_the_rows_before_the_first_fix():
    drive = town_drive(200, seed=11, tunnel=(0, 40))
    assert fused(drive)["t"][0] > 40
    result = fused(drive, {"smooth": True})
    assert result["t"][0] == 0
    assert nees(result)[result["t"] < 40].max() < 12
    assert errors(result, 0, 40).max() < 40


def test_a_still_gyros_bias_is_learned_and_the_heading_holds():
    t = np.arange(6001) / 100
    imu = Imu(t, np.tile([0, 0, 0.01], (len(t), 1)), np.tile([0, 0, GRAVITY], (len(t), 1)))
    result = wayfix.fuse(imu=imu, odometer=Odometer(t, 0 * t))
    bias = result.track.learned["gyro_bias"]
    assert np.interp(1, result["t"], bias) == pytest.approx(0.009999, abs=2e-6)
    assert bias[-1] == pytest.approx(0.01, abs=1e-7)
    assert np.abs(result["yaw"]).max() < 1e-3
    assert np.isnan(result["lat"]).all() and result["var_east"][-1] < 1e-3


@pytest.mark.parametrize("wheels_turn", [True, False])
def test_indoors_a_robot_that_spins_on_the_spot_gets_a_local_track(wheels_turn):
    path = follow([(0, 0), (8, 0), (8, 5), (2, 5), (2, -3), (-4, 0)], rate=50)
    rest = np.arange(-2, 0, 0.02)
    truth = Trajectory(np.append(rest, path.t), np.vstack([np.zeros((len(rest), 3)), path.poses]))
    speed, _, turn = velocities(truth).T
    gyro = np.random.default_rng(0).normal([0, 0, 0.03], 0.003, (len(turn), 3)) + np.outer(turn, [0, 0, 1])
    wheels = Odometer(truth.t + 0.01, speed, 1.2 * turn if wheels_turn else None)
    result = wayfix.fuse(imu=Imu(truth.t + 0.01, gyro), odometer=wheels)
    x, y, yaw = between(truth.poses[-1], result.track.poses[-1])
    assert np.hypot(x, y) < 0.3 and abs(yaw) < 0.06


@pytest.mark.parametrize(
    ("origin", "fix", "expected"),
    [
        ((48, 11.9995), (48, 12.0005), (74.625, 0)),
        ((-0.0005, 30), (0.0005, 30), (0, 110.574)),
        ((0, 179.9995), (0, -179.9995), (111.319, 0)),
    ],
)
def test_no_jump_at_a_zones_edge_the_equator_or_the_date_line(origin, fix, expected):
    assert LocalFrame(*origin).to_local(*fix) == pytest.approx(expected, abs=1e-3)
    lat, lon = np.transpose([origin, fix])
    result = wayfix.fuse(gps=Fixes([0, 100], lat, lon))
    assert result.track.poses[1, :2] == pytest.approx(expected, abs=1e-3)
    assert (result["lat"][1], result["lon"][1]) == pytest.approx(fix, abs=1e-8)


@pytest.mark.parametrize("origin", [(-1, 177.5), (65, 178)])
def test_500_kilometres_across_the_date_line_stay_true(origin):
    t = np.arange(0, 17_000.0)
    same = np.ones(len(t))
    lon, lat, back = Geod(ellps="WGS84").fwd(origin[1] * same, origin[0] * same, 60 * same, 30 * t)
    result = wayfix.fuse(
        DriveLog(Fixes(t, lat, lon), odometer=Odometer(t, 30 * same)), settings={"fuse": {"gps_delay": 0}}
    )
    assert np.hypot(result["east"][-1], result["north"][-1]) == pytest.approx(30 * result["t"][-1], abs=1)
    assert result["true_yaw"][-1] == pytest.approx(wrap(np.radians(270 - back[-1])), abs=1e-3)
    assert result["lon"][-1] < 0 and not result.rejected.any()


T = np.arange(0, 150, 0.02)


@pytest.mark.parametrize("absent", ["", "imu", "odometer"])
@pytest.mark.parametrize("gps_rate", [1, 10])
def test_a_flying_start_has_no_rows_that_stand_at_the_first_fix(gps_rate, absent):
    drive = steady_drive(T[:500], 35 + 0 * T[:500], 0 * T[:500], gps_rate, 0.1, delay=0.05)
    result = fused(drive, **dict.fromkeys(absent.split()))
    assert result["t"][0] == pytest.approx(drive.log.gps.t[1], abs=0.081)
    assert errors(result).max() < 2.5


@pytest.mark.parametrize("seed", range(6))
def test_without_wheels_a_long_wait_teaches_no_false_gyro_bias(seed):
    speed = np.interp(T, [60, 68], [0, 13])
    result = fused(steady_drive(T, speed, 0.2 * np.sin(T / 5) * (T > 90), 1, 2.0, seed), odometer=None)
    assert np.abs(result.track.learned["gyro_bias"][result["t"] < 60]).max() < 0.06  # its prior is ± 0.1
    assert result.summary["learned"]["gyro_bias"]["value"] == pytest.approx(0.02, abs=0.005)
    assert result.summary["max_error"] < 20


@pytest.mark.parametrize("delay", [0, 0.05, 0.12])
def test_without_a_turn_sensor_the_delay_is_assumed_and_the_ellipse_allows_for_it(delay):
    drive = steady_drive(T, 10 + np.sin(T / 7), 0.2 * np.sin(T / 3), 10, 0.02, delay=delay)
    result = fused(drive, imu=None)
    assert "delay" not in result.summary["learned"]
    assert result.summary["rmse"] < 0.1 + 11 * abs(delay - 0.05)
    assert np.median(nees(result)) < 3


@pytest.mark.parametrize("seed", range(3))
def test_a_gyros_bias_at_speed_does_not_turn_the_imus_forward_axis(seed):
    drive = steady_drive(T[:3000], 31 + 1.5 * np.sin(T[:3000] / 7 + seed), 0 * T[:3000], 10, 0.3, seed)
    result = fused(drive, imu=replace(drive.log.imu, gyro=drive.log.imu.gyro - [0, 0, 0.09]))
    assert result.summary.get("imu_forward", [1, 0, 0]) == [1, 0, 0]


def test_a_mower_that_drives_in_circles_is_not_taken_to_have_the_wrong_speed(caplog):
    t = np.arange(0, 600, 0.05)
    result = fused(steady_drive(t, 0.8 + 0 * t, 0.1 + 0 * t, 1, 0.5))
    assert result.summary["rmse"] < 0.5
    assert "times the GPS's" not in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_on_a_straight_at_speed_revised_headings_do_not_pass_for_a_delay(seed):
    result = fused(steady_drive(T[:1500], 35 + 0 * T[:1500], 0 * T[:1500], 10, 0.1, seed, delay=0.05))
    assert result.summary["max_error"] < 2.5


def test_smoothing_carries_the_delay_back_to_the_start():
    drive = steady_drive(T, 15 + 5 * np.sin(T / 7), 0.1 * np.sin(T / 3), 10, 0.05, delay=0.15)
    result = fused(drive, {"smooth": True})
    assert errors(result, 1).max() < 0.5  # the assumed delay would leave 1.5 m and more


def test_the_first_fix_is_used_although_the_wheels_have_rolled_before_it():
    log = steady_drive(T[:500], 10 + 0 * T[:500], 0 * T[:500], 1, 0.5).log
    assert wayfix.fuse(log).summary["fixes_used"] == len(log.gps)
