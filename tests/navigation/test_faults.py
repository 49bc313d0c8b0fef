"""Sensors that fail, and logs that are set up wrongly. The track is right, or it says that it is not."""

from dataclasses import replace

import numpy as np
import pytest
from navigation.drives import NO_TUNNEL, SHARP, errors, feed, flight, fused, moved, nees, readings, steady_drive
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.calibration.drive_checks import checked
from wayfix.core.drives import DriveLog, Imu, Odometer
from wayfix.core.units import GRAVITY
from wayfix.geometry.se2 import wrap
from wayfix.settings.fuse import FuseSettings
from wayfix.sim.vehicle import CarSensors, town_drive


@pytest.fixture(scope="module")
def highway(data):
    return wayfix.fuse(**{name: data / f"highway/{name}.csv" for name in ("gps", "imu", "odometer", "reference")})


@pytest.fixture(scope="module")
def town():
    return town_drive(200, seed=12, tunnel=(0, 0))


def faults(result, sensor):
    return [(one["start"], one["end"]) for one in result.summary["faults"] if one["sensor"] == sensor]


def covered(result, sensor, start, end):
    """The share of a stretch for which the sensor is named."""
    return sum(max(min(end, b) - max(start, a), 0) for a, b in faults(result, sensor)) / (end - start)


def never_sure_and_wrong(result):
    """A row that is far outside its ellipse must have a status that says so."""
    wrong = (nees(result) > 25) & (errors(result) > 3) & ~np.isin(result["status"], ["uncertain", "lost"])
    return wrong.sum() < 0.005 * len(wrong)


@pytest.mark.parametrize("seed", range(20, 24))
@pytest.mark.parametrize("smooth", [False, True])
def test_sound_sensors_are_not_blamed(seed, smooth):
    result = fused(town_drive(seed=seed), {"smooth": smooth})
    assert result.summary["trusted"] and not result.summary["faults"]
    assert set(result["status"]) == {"tracking", "coasting"}


@pytest.mark.parametrize("seconds", [2, 100])
@pytest.mark.parametrize("imu", [True, False])
def test_dead_wheels_are_named_and_the_gps_is_followed(highway, seconds, imu):
    wheels, start = highway.log.odometer, highway["t"][0] + 30
    dead = (wheels.t > start) & (wheels.t < start + seconds)
    log = DriveLog(highway.log.gps, highway.log.imu if imu else None, replace(wheels, speed=wheels.speed * ~dead))
    result = wayfix.fuse(log, reference=highway.reference)
    assert result.summary["max_error"] < 2.5
    assert covered(result, "odometer", start, min(start + seconds, wheels.t[-1])) > 0.9
    assert not faults(result, "gps") and "The wheels were" in str(result)
    live = feed(wayfix.Fuser(), readings(log)).estimate(result["t"][-1])
    assert (live.east, live.north, live.status) == (result["east"][-1], result["north"][-1], result["status"][-1])


@pytest.mark.parametrize("sensor", ["gps", "imu", "odometer"])
@pytest.mark.parametrize("seconds", [3600, -3600, 30])
def test_one_wild_stamp_holds_up_nothing(highway, sensor, seconds):
    events, clean = readings(highway.log), highway
    wild = [i for i, event in enumerate(events) if event.sensor == sensor][200]
    events[wild] = events[wild]._replace(t=events[wild].t + seconds)
    stamps = getattr(highway.log, sensor).t.copy()
    stamps[200] += seconds
    result = wayfix.fuse(highway.log, **{sensor: replace(getattr(highway.log, sensor), t=stamps)})
    fuser = feed(wayfix.Fuser(), events)
    live = fuser.estimate(result["t"][-1])
    assert fuser.dropped == (seconds < 0) and fuser.estimate().t < clean["t"][-1] + 1
    assert (live.east, live.north) == (result["east"][-1], result["north"][-1])
    assert abs(np.interp(clean["t"][-2], result["t"], result["north"]) - clean["north"][-2]) < 0.1


@pytest.mark.parametrize(("sensor", "count"), [("imu", 2), ("imu", 150), ("odometer", 20), ("gps", 5)])
def test_nor_do_several_in_a_row(highway, sensor, count):
    log = DriveLog(highway.log.gps) if sensor == "gps" else highway.log
    stamps, events = getattr(log, sensor).t.copy(), readings(log)
    stamps[200 : 200 + count] += 1e6
    for i in [i for i, event in enumerate(events) if event.sensor == sensor][200 : 200 + count]:
        events[i] = events[i]._replace(t=events[i].t + 1e6)
    result = wayfix.fuse(log, **{sensor: replace(getattr(log, sensor), t=stamps)})
    fuser = feed(wayfix.Fuser(), events)
    assert result.summary["skipped"]["wild stamp"] == count
    assert not fuser.dropped and fuser.estimate().t == events[-1].t
    assert fuser.estimate(result["t"][-1]).north == result["north"][-1]


def test_a_leap_of_time_that_lasts_is_kept():
    fuser = wayfix.Fuser(local=True)
    for t in np.append(np.arange(0, 10, 0.1), np.arange(1000, 1010, 0.1)):
        fuser.add_odometer(t, 1.0, 0.1)
        assert fuser.estimate().t == t or t == 1000
    assert not fuser.add_odometer(10, 1.0, 0.1)


def test_a_gyros_glitch_is_the_same_live_and_harmless(highway):
    gyro = highway.log.imu.gyro.copy()
    gyro[3000, 2] = 655.35
    log = replace(highway.log, imu=replace(highway.log.imu, gyro=gyro))
    result = wayfix.fuse(log)
    live = feed(wayfix.Fuser(), readings(log)).estimate(result["t"][-1])
    np.testing.assert_array_equal(live.covariance, result.track.covariances[-1])
    np.testing.assert_allclose(result.track.poses, highway.track.poses, atol=0.05)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("seconds", [35, 60])
def test_a_short_flight_is_not_taken_for_a_wrong_clock(seed, seconds):
    for size, std in [(60, 0.05), (30, 1)]:
        log = flight(size, seed=seed, gps_std=std).log
        for start in (0, 30, 60, 90):
            parts = (part[(part.t > start) & (part.t < start + seconds)] for part in (log.gps, log.imu))
            assert not checked(DriveLog(*parts), FuseSettings()).warnings


@pytest.mark.parametrize("offset", [18, -18])
def test_gps_time_beside_utc_is_refused_with_no_wheels(town, offset):
    with pytest.raises(wayfix.InputError, match=f"only if about {-offset} s"):
        fused(town, gps=replace(town.log.gps, t=town.log.gps.t + offset), odometer=None)


@pytest.mark.parametrize("offset", [18, -18, 5])
def test_on_a_straight_highway_the_accelerometer_shows_it(highway, offset):
    gps = highway.log.gps
    with pytest.raises(wayfix.InputError, match=f"acceleration matches the GPS's only if about {-offset} s"):
        wayfix.fuse(gps=replace(gps, t=gps.t + offset), imu=highway.log.imu)


@pytest.mark.parametrize("absent", ["", "odometer"])
@pytest.mark.parametrize("step", [3, -3])
@pytest.mark.parametrize("start", [60, 110])
def test_a_step_of_the_gps_clock_is_mended_or_named(town, step, start, absent):
    gps = town.log.gps
    try:
        result = fused(town, gps=replace(gps, t=gps.t + step * (gps.t > start)), **dict.fromkeys(absent.split()))
    except wayfix.InputError as refusal:
        assert "one clock" in str(refusal)
    else:
        assert result.summary["clock_steps"][0]["seconds"] == pytest.approx(step, abs=0.5)
        assert errors(result, start + 30).max() < 5 and "clock jumped" in str(result)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_stale_first_fix(town, smooth):
    result = fused(town, {"smooth": smooth}, gps=moved(town, 3000.0 * (town.log.gps.t < 0.1), 0))
    assert errors(result, 0 if smooth else 4).max() < 6
    assert (nees(result)[result["t"] > 0.3] < 25).all()


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("start", [50, 90, 130])
def test_fifteen_seconds_of_multipath(town, smooth, start):
    t = town.log.gps.t
    result = fused(town, {"smooth": smooth}, gps=moved(town, 30.0 * ((t > start) & (t < start + 15)), 0))
    assert never_sure_and_wrong(result) and errors(result, start + 18).max() < 5
    assert covered(result, "gps", start, start + 15) > (0.9 if smooth else 0.6)
    assert not smooth or result.summary["max_error"] < 4


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("ramp", [0.01, 1.0])
def test_wheels_that_spin_in_a_tunnel(smooth, ramp):
    drive = town_drive(220, seed=13)
    wheels = drive.log.odometer
    spin = np.interp(wheels.t, [160, 160 + ramp, 165 - ramp, 165], [0, 8, 8, 0])
    result = fused(drive, {"smooth": smooth}, odometer=replace(wheels, speed=wheels.speed + spin))
    assert result.summary["max_error"] < 8 and never_sure_and_wrong(result)
    assert covered(result, "odometer", 160, 165) > 0.8


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("absent", ["imu odometer", "odometer", ""])
def test_a_receiver_that_repeats_its_last_fix(town, smooth, absent):
    gps = town.log.gps
    start = town.truth.t[np.argmax((town.speed > 8) & (town.truth.t > 60))]
    rows = np.where((gps.t > start) & (gps.t < start + 20), np.searchsorted(gps.t, start) - 1, np.arange(len(gps)))
    stale = replace(gps, lat=gps.lat[rows], lon=gps.lon[rows])
    result = fused(town, {"smooth": smooth}, gps=stale, **dict.fromkeys(absent.split()))
    assert never_sure_and_wrong(result) and errors(result, start + 23).max() < 8
    assert covered(result, "gps", start, start + 20) > 0.8


@pytest.mark.parametrize("absent", ["", "odometer"])
def test_a_frozen_imu(town, absent):
    imu = town.log.imu
    rows = np.where((imu.t > 80) & (imu.t < 120), 8000, np.arange(len(imu)))
    result = fused(town, imu=Imu(imu.t, imu.gyro[rows], imu.accel[rows]), **dict.fromkeys(absent.split()))
    assert result.summary["max_error"] < 10 and never_sure_and_wrong(result)
    assert covered(result, "imu", 80, 120) > 0.95


def test_an_imu_of_another_drive_is_not_trusted(town):
    result = fused(town, imu=town_drive(200, seed=14).log.imu, odometer=None)
    assert result.lines()[-1].startswith("Do not trust the track") and not result.summary["trusted"]
    assert result.summary["rmse"] < 3 * result.summary["gps_rmse"]


@pytest.mark.parametrize("sensors", ["imu", "odometer", "imu odometer"])
def test_no_sensor_makes_rtk_on_a_steady_circle_worse(sensors):
    t = np.arange(0, 120, 0.02)
    drive = steady_drive(t, 5 + 0 * t, 0.25 + 0 * t, 10, 0.01)
    result = fused(drive, **{name: None for name in ("imu", "odometer") if name not in sensors})
    assert np.sqrt(np.mean(errors(result, 2) ** 2)) < 0.03


@pytest.mark.parametrize(("rate", "std"), [(1, 0.5), (5, 0.02), (1, 2.0)])
def test_a_left_circle_at_a_changing_speed_is_fused(rate, std):
    t = np.arange(0, 600, 0.05)
    speed = 1 + 0.5 * np.cos(t / 8)
    result = fused(steady_drive(t, speed, speed / 20, rate, std))
    assert result.summary["rmse"] < std and result.summary["trusted"]


@pytest.mark.parametrize("angles", [(20, 0, 0), (50, 30, 0), (90, 0, 0), (140, 0, 40)])
@pytest.mark.parametrize("absent", ["", "odometer"])
def test_a_tilted_gyro_with_no_accelerometer_is_right_or_refused(angles, absent):
    drive = town_drive(200, seed=15, sensors=SHARP, tunnel=(0, 0))
    gyro = Rotation.from_euler("xyz", angles, degrees=True).inv().apply(drive.log.imu.gyro.copy())
    changes = {"imu": Imu(drive.log.imu.t, gyro), **dict.fromkeys(absent.split())}
    with pytest.raises(wayfix.InputError, match="--imu-mount"):
        fused(drive, **changes)
    assert fused(drive, {"imu_mount": (0, 0, 0, *np.radians(angles))}, **changes).summary["rmse"] < 1


@pytest.mark.parametrize(
    ("offset", "sign", "cause"),
    [(18, 1, "one clock"), (-6, 1, "one clock"), (3, 1, "one clock"), (-3, 1, "one clock"), (0, -1, "turns left")],
)
def test_a_slow_rover_shows_a_wrong_clock_or_sign_too(data, offset, sign, cause):
    log = wayfix.fuse(gps=data / "rover/gps.csv", imu=data / "rover/imu.csv").log
    with pytest.raises(wayfix.InputError, match=cause):
        wayfix.fuse(gps=replace(log.gps, t=log.gps.t + offset), imu=replace(log.imu, gyro=sign * log.imu.gyro))


def test_wheels_that_count_backwards_are_named(highway):
    wheels = highway.log.odometer
    log = checked(replace(highway.log, odometer=replace(wheels, speed=-wheels.speed)), FuseSettings())
    assert "wrong sign" in log.warnings[0]


def test_a_gyro_is_not_blamed_when_a_bus_stops_and_sets_off():
    t = np.arange(0, 240, 0.02)
    speed = np.interp(t, [0, 30, 40, 55, 70, 120, 130, 150, 165], [12, 12, 0, 0, 10, 13, 0, 0, 11])
    bus = steady_drive(t, speed, 0.012 * speed * np.sin(t / 7) ** 3, gps_rate=1, gps_std=1.0)
    gyro = np.random.default_rng(0).normal(np.outer(0.012 * speed * np.sin(t / 7) ** 3, [0, 0, 1]), 0.003)
    result = fused(bus, imu=replace(bus.log.imu, gyro=gyro, accel=None), odometer=None)
    assert result.summary["trusted"] and not result.summary["faults"]
    assert errors(result).max() < 8


def test_a_long_delay_that_is_stated_is_no_fault_of_the_clock():
    drive = town_drive(120, seed=2, sensors=CarSensors(gps_delay=3.0), tunnel=NO_TUNNEL)
    with pytest.raises(wayfix.InputError, match="one clock"):
        fused(drive)
    assert errors(fused(drive, {"gps_delay": 3.0}), 30).mean() < 2.5


def test_an_imu_that_is_turned_over_keeps_its_accelerometer():
    t, random = np.arange(0, 120, 0.01), np.random.default_rng(0)
    roll = np.pi / 2 * (1 - np.cos(np.pi * np.clip((t - 20) / 3, 0, 1))) + 0.5 * np.clip((t - 45) / 2, 0, 1)
    gyro = random.normal(np.outer(np.gradient(roll, t), [1, 0, 0]), 0.005)
    accel = random.normal(Rotation.from_rotvec(np.outer(-roll, [1, 0, 0])).apply([0, 0, GRAVITY]), 0.05)
    result = wayfix.fuse(imu=Imu(t, gyro, accel))
    assert np.abs(wrap(result["roll"] - np.interp(result["t"], t, roll))).max() < 0.03


@pytest.mark.parametrize(("blank", "start"), [(0.0, 0), (np.nan, 0), (np.nan, 30)])
def test_imu_rows_that_hold_nothing_do_not_cut_the_track_short(town, blank, start):
    imu = town.log.imu
    empty = ((imu.t >= start) & (imu.t < start + 40))[:, None]
    imu = Imu(imu.t, np.where(empty, blank, imu.gyro), np.where(empty, blank, imu.accel))
    result = fused(town, imu=imu, odometer=None)
    assert result["t"][-1] > imu.t[-1] - 0.2 and len(result["t"]) < 12.5 * 200


def test_wheels_that_never_give_a_real_speed_are_refused():
    with pytest.raises(wayfix.InputError, match="the speed reaches 65535"):
        wayfix.fuse(odometer=Odometer(np.arange(100) / 10, 65535.0, 0.1))


def test_a_missing_turn_rate_is_held_briefly_and_then_unknown():
    t, blank = np.arange(0, 20, 0.02), np.nan
    sparse = wayfix.fuse(odometer=Odometer(t, 1.0, np.where(np.arange(len(t)) % 5, blank, 0.1)))
    assert sparse["yaw"][-1] == pytest.approx(0.1 * sparse["t"][-1], abs=0.01)
    ended = wayfix.fuse(odometer=Odometer(t, 1.0, np.where(t < 5, 0.1, blank)))
    assert ended["speed"][-1] == pytest.approx(1, abs=0.05) and ended["var_yaw"][-1] > 1


def test_missing_tilt_rates_are_not_taken_for_zero():
    imu = flight(size=0.3, tumble=0.5, seconds=60).log.imu
    gyro = imu.gyro.copy()
    gyro[1::2, :2] = np.nan
    whole, holed = wayfix.fuse(imu=imu), wayfix.fuse(imu=replace(imu, gyro=gyro))
    np.testing.assert_allclose(holed["roll"], whole["roll"], atol=0.02)
