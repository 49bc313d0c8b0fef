"""Real logs with default settings and nothing given. An outage is 15 s of withheld fixes, every 45 s from 45 s on."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import wayfix
from wayfix.geometry.se2 import wrap
from wayfix.io.tables.table import read_table


def rms(values):
    return np.sqrt(np.mean(np.square(np.abs(values))))


def at(result, t, column):
    return np.interp(t, result["t"], column)


def misses(result, t, fixes):
    """From the last row before each time, so that no fix that follows can help."""
    rows = np.searchsorted(result["t"], t, "right") - 1
    places = result["east"] + 1j * result["north"]
    velocity = (places[rows] - places[rows - 1]) / (result["t"][rows] - result["t"][rows - 1])
    return places[rows] + velocity * (t - result["t"][rows]) - fixes, result.track.covariances[rows]


@cache
def outages(folder, compass=False):
    whole = wayfix.fuse(
        gps=folder / "gps.csv", imu=folder / "imu.csv", magnetometer=folder / "mag.csv" if compass else None
    )
    gps, fixes = whole.log.gps, whole.fixes @ [1, 1j]
    seconds = gps.t - gps.t[0]
    held = (seconds >= 45) & (seconds % 45 < 15) & (seconds // 45 * 45 + 16 < seconds[-1])
    live, smoothed = (wayfix.fuse(whole.log, gps=gps[~held], smooth=smooth) for smooth in (False, True))
    errors, covariances = misses(live, gps.t[held], fixes[held])
    vectors = np.column_stack([errors.real, errors.imag])
    return SimpleNamespace(
        whole=whole,
        live=live,
        ends=rms(errors[~held[np.flatnonzero(held) + 1]]),
        inside=np.mean(np.einsum("ni,nij,nj->n", vectors, np.linalg.inv(covariances), vectors) < 5.99),
        smoothed=rms(at(smoothed, gps.t[held], smoothed["east"] + 1j * smoothed["north"]) - fixes[held]),
    )


@pytest.mark.parametrize(
    ("name", "compass", "ends", "smoothed", "motion"),
    [
        ("rtk-drive", False, 2.5, 0.1, "rolling"),
        ("rtk-walk", False, 5, 0.3, "free"),
        ("rover", False, 2, 0.7, "rolling"),
        ("quadcopter", False, 18, 1, "free"),
        ("quadcopter", True, 12, 1, "free"),
    ],
)
def test_outages(data, name, compass, ends, smoothed, motion):
    found = outages(data / name, compass)
    print(f"{name}: {found.ends:.2f} m at the ends, {found.smoothed:.3f} m smoothed, {found.inside:.0%} inside")
    assert found.ends <= ends and found.smoothed <= smoothed and found.inside >= 0.8
    assert found.live.summary["motion"] == motion and found.live.summary["trusted"] and found.whole.summary["trusted"]


@pytest.mark.parametrize("name", ["rtk-drive", "rtk-walk"])
def test_rtk_fixes_are_followed(data, name):
    result = outages(data / name, False).whole
    t, inside = result.log.gps.t, (result.log.gps.t > result["t"][0]) & (result.log.gps.t < result["t"][-1])
    error = rms((at(result, t, result["east"] + 1j * result["north"]) - result.fixes @ [1, 1j])[inside])
    print(f"{name}: {error:.3f} m from the fixes")
    assert error < 0.03 and rms((at(result, t, result["alt"]) - result.log.gps.alt)[inside]) < 0.03


def test_the_rovers_heading_and_gyro_bias(data):
    found, reference = outages(data / "rover", False), read_table(data / "rover/reference.csv")
    truth = reference.numbers("yaw") - np.radians(1.146)  # from UTM's east to the true one
    for result in (found.whole, found.live):
        error = np.degrees(rms(wrap(at(result, reference.numbers("t"), np.unwrap(result["yaw"])) - truth)))
        print(f"rover: heading {error:.1f}° off")
        assert error <= 8 and abs(result.summary["learned"]["gyro_bias"]["value"]) < 0.005


def test_the_quadcopters_roll_and_pitch(data):
    result, onboard = outages(data / "quadcopter", False).live, read_table(data / "quadcopter/onboard_attitude.csv")
    # The IMU's own z points down, which the filter finds; the autopilot's pitch is positive with the nose up.
    roll, pitch = (np.degrees(at(result, onboard.numbers("t"), result[name])) for name in ("roll", "pitch"))
    errors = rms(roll - onboard.numbers("roll_deg")), rms(pitch + onboard.numbers("pitch_deg"))
    print("quadcopter: roll {:.1f}° and pitch {:.1f}° from the autopilot's".format(*errors))
    assert max(errors) <= 2


def test_a_real_imu_alone_is_level_and_learns_its_bias_at_rest(data):
    aided, alone = outages(data / "rtk-walk", False).whole, wayfix.fuse(imu=data / "rtk-walk/imu.csv")
    for name in ("roll", "pitch"):
        assert np.degrees(rms(at(aided, alone["t"], aided[name]) - alone[name])) < 1.5
    ours, theirs = (result.summary["learned"]["gyro_bias"]["value"] for result in (alone, aided))
    assert ours == pytest.approx(theirs, abs=0.001)


@pytest.mark.parametrize("name", ["rover", "quadcopter"])
def test_a_slow_or_hovering_craft_is_no_worse_off_with_its_imu(data, name):
    """Where it moves under a metre a second. In an outage, a Fuser with GPS alone goes on from its last fix."""
    found = outages(data / name, False)
    t, fixes, kept = found.whole.log.gps.t, found.whole.fixes @ [1, 1j], found.live.log.gps.t
    last = np.searchsorted(t, kept[np.searchsorted(kept, t, "right") - 1])
    fast = np.cumsum(np.abs(at(found.whole, t, found.whole["speed"])) > 1)
    slow = (t > t[last]) & (fast == fast[np.searchsorted(t, t[last] - 15)])
    fuser, alone, gps = wayfix.Fuser(), [], found.whole.log.gps
    for i in range(np.flatnonzero(slow)[-1] + 1):
        if last[i] == i:
            fuser.add_gps(t[i], gps.lat[i], gps.lon[i], velocity=gps.velocity[i])
        elif slow[i]:
            alone.append(complex(*fuser.estimate(t[i]).position[:2]) - fixes[i])
    ours, held = rms(misses(found.live, t[slow], fixes[slow])[0]), rms((fixes[last] - fixes)[slow])
    print(f"{name}, slow: {ours:.2f} m in outages; GPS alone {rms(alone):.2f} m; holding the last fix {held:.2f} m")
    assert slow.sum() > 100 and ours <= rms(alone) and ours < 1.2 * held
