import numpy as np
import pytest
from navigation.drives import feed, readings

import wayfix
from wayfix.sim.vehicle import town_drive


@pytest.fixture(scope="module")
def log():
    return town_drive(30, seed=1).log


@pytest.mark.parametrize("late", [0, 0.35])
def test_live_equals_the_whole_log_however_late_the_fixes(log, late):
    whole = wayfix.fuse(log)
    t = whole["t"][-1]
    live = feed(wayfix.Fuser(), [event for event in readings(log, late) if event.t <= t]).estimate(t)
    for name in ("lat", "lon", "east", "north", "yaw", "speed", "var_yaw", "gps_age"):
        assert getattr(live, name) == pytest.approx(whole[name][-1], abs=1e-9)
    np.testing.assert_allclose(live.covariance, whole.track.covariances[-1], rtol=1e-9)


def test_late_fixes_give_the_same_bits_however_often_it_is_asked(log):
    quiet, asked, events = wayfix.Fuser(), wayfix.Fuser(), readings(log, late=1.3)
    for first in range(0, len(events), 7):
        feed(asked, events[first : first + 7]).estimate()
    assert asked.estimate()[:7] == feed(quiet, events).estimate()[:7]
    assert asked.estimate(27.0)[:7] == quiet.estimate(27.0)[:7]


def test_asking_changes_nothing_and_predicts_ahead(log):
    asked = wayfix.Fuser()
    assert asked.estimate() is None
    for event in readings(log)[:2000]:
        feed(asked, [event]).estimate()
    now, ahead = asked.estimate(), asked.estimate(asked.estimate().t + 0.2)
    assert now[:7] == feed(wayfix.Fuser(), readings(log)[:2000]).estimate()[:7]
    assert np.hypot(ahead.east - now.east, ahead.north - now.north) == pytest.approx(0.2 * now.speed, rel=0.05)


def test_bad_readings_leave_the_filter_as_it_was(log):
    fuser = feed(wayfix.Fuser(history=1), readings(log)[:1500])
    before = fuser.estimate()
    assert not fuser.add_odometer(before.t - 2, 1.0) and fuser.dropped == 1
    assert not fuser.add_gps(before.t, np.nan, np.nan)
    faults = [
        lambda: fuser.add_imu(before.t, [0, 0]),
        lambda: fuser.add_gps(before.t, 122, 37),
        lambda: fuser.add_odometer(np.nan, 1),
        lambda: fuser.add_odometer(before.t, "fast"),
        lambda: fuser.add_odometer(before.t, 1e200),
        lambda: fuser.estimate(0),
    ]
    for fault in faults:
        with pytest.raises(wayfix.InputError):
            fault()
    assert fuser.estimate()[:7] == before[:7]


def test_a_local_fuser_drives_a_circle():
    fuser = wayfix.Fuser(local=True)
    for t in np.linspace(0, 2 * np.pi, 315):
        fuser.add_odometer(t, 1.0, 0.5)
    end = fuser.estimate()
    assert (end.east, end.north, abs(end.yaw)) == pytest.approx((0, 4, np.pi), abs=0.05)
    assert np.isnan(end.lat)


@pytest.mark.parametrize("seed", range(12))
def test_no_run_of_odd_readings_stops_it(seed):
    random, fuser, t = np.random.default_rng(seed), wayfix.Fuser(), 0.0

    def odd(usual):
        wild = random.choice([0, np.nan, np.inf, -1e30, 65535, 1e-30, -1], np.shape(usual))
        return np.where(random.random(np.shape(usual)) < 0.05, wild, random.normal(usual, 0.3))

    for _ in range(1500):
        t += random.choice([0, 0.01, 0.05, 3, 500], p=[0.1, 0.6, 0.29, 0.008, 0.002])
        match random.integers(4):
            case 0:
                fuser.add_imu(t, odd([0, 0, 0]), odd([0, 0, 9.8]))
            case 1:
                fuser.add_odometer(t, odd(1), odd(0))
            case 2:
                fuser.add_magnetometer(t, odd([0, 20, -40]))
            case 3:
                extras = {"alt": odd(100), "alt_std": odd(2), "velocity": odd([1, 0, 0]), "velocity_std": odd(0.5)}
                fuser.add_gps(t, random.normal(48, 1e-5), random.normal(11, 1e-5), odd(2), odd(1), **extras)
    end = fuser.estimate()
    assert np.isfinite([end.yaw, end.roll, *end.position_covariance.ravel()]).all()
    assert np.hypot(end.east, end.north) < 100
