import numpy as np
import pytest

from wayfix.core.pairing import LOOK_AHEAD, Pairing, with_odometry
from wayfix.core.scans import Laser, Scan
from wayfix.models.arc import drive

LASER = Laser(np.linspace(-1, 1, 10), time_increment=0.01)


def scan(t):
    return Scan(t, (0, 0, 0), np.ones(10, np.float32), LASER)


def along(times, xs):
    return [(t, (x, 0.0, 0.0)) for t, x in zip(times, xs, strict=True)]


def positions(events):
    return [each.odometry[0] for each in with_odometry(events, 0.0, "log")]


def test_velocity_on_an_arc_through_half_a_turn():
    samples = [(t, tuple(map(float, drive(0.0, 0.0, 3.0, 2 * t, 0.8 * t)))) for t in np.arange(0, 1, 0.01)]
    wrapped = [(t, (x, y, np.angle(np.exp(1j * yaw)))) for t, (x, y, yaw) in samples]
    (found,) = with_odometry([scan(0.175), *wrapped], 0.0, "log")
    assert found.odometry == pytest.approx(drive(0.0, 0.0, 3.0, 0.35, 0.14), abs=1e-4)
    assert found.velocity == pytest.approx((2, 0, 0.8), abs=1e-3)


def test_the_ends_take_the_nearest(caplog):
    assert positions([scan(0.9), *along([1, 2], [5, 6]), scan(2.1)]) == [5, 6]
    assert not caplog.text


def test_a_scan_far_from_any_sample_has_no_odometry(caplog):
    events = [*along([1, 2, 12, 13], [5, 6, 7, 8]), *map(scan, [-1, 2.5, 7, 11.5, 20])]
    assert positions(events) == pytest.approx([np.nan, 6.05, np.nan, 6.95, np.nan], nan_ok=True)
    assert "3 of 5 scans have no odometry" in caplog.text


def test_nothing_is_interpolated_across_a_reset():
    events = [*along([0, 0.1, 0.2, 0.3, 0.4], [2, 2.1, 2.2, 0, 0.1]), scan(0.24), scan(0.26)]
    found = list(with_odometry(events, 0.0, "log"))
    assert [(each.odometry[0], each.velocity) for each in found] == [(2.2, (0, 0, 0)), (0, (0, 0, 0))]


def test_a_fast_car_is_no_reset():
    assert positions([*along([0, 0.1, 0.2, 0.3], [0, 3, 6, 9]), scan(0.15)]) == pytest.approx([4.5])


@pytest.mark.parametrize("lead", [-3, 0, 3])
def test_scans_keep_to_their_side_of_a_clock_jump(lead):
    times = [*np.arange(0, 8, 0.1), *np.arange(4, 12, 0.1)]
    arrivals = [(index, sample) for index, sample in enumerate(along(times, 0.01 * np.arange(160)))]
    arrivals += [(index + lead, scan(times[index] + 0.05)) for index in range(159) if index != 79]
    found = positions(event for _, event in sorted(arrivals, key=lambda pair: pair[0]))
    assert found == pytest.approx([0.01 * index + 0.005 for index in range(159) if index != 79])


def test_a_long_stream_is_not_held():
    read = []

    def events():
        for step in range(20_000):
            read.append(step)
            yield step / 10, (step / 100, 0.0, 0.0)
            yield scan(step / 10 - 0.05)

    for step, found in enumerate(with_odometry(events(), 0.0, "log")):
        assert len(read) <= step + LOOK_AHEAD + 1
        assert abs(found.odometry[0] - max(step - 0.5, 0) / 100) < 1e-9


def test_a_live_scan_is_ready_as_soon_as_odometry_reaches_its_stamp():
    pairing, laser = Pairing(), Laser(np.zeros(1))
    pairing.add_scan(Scan(1.05, (0, 0, 0), np.ones(1), laser))
    for t in (0.9, 1.0):
        assert not pairing.is_covered()
        pairing.add_odometry(t, (2 * t, 0.0, 0.0))
    assert not pairing.is_covered()
    pairing.add_odometry(1.06, (2.12, 0.0, 0.0))
    assert pairing.is_covered()
    scan = pairing.pop()
    assert scan.odometry == pytest.approx((2.1, 0, 0)) and scan.velocity == pytest.approx((2, 0, 0))


def test_live_speed_spans_a_whole_sweep_where_a_driver_updates_odometry_only_that_often():
    pairing = Pairing()
    for step in range(41):
        pairing.add_odometry(step / 40, (step // 4 / 50, 0.0, 0.0))
    pairing.add_scan(scan(0.999))
    assert pairing.is_covered()
    assert pairing.pop().velocity == pytest.approx((0.2, 0, 0))
