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
