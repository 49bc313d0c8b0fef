"""The confidence means what it says, on logs where a localizer is easily sure and wrong."""

import hard_cases
import numpy as np
import pytest
from hard_cases import MISCLICK, WEAN_RIGHT, WEAN_STARTS, wean
from lidar_cases import carmen, distance, run

import wayfix
from wayfix.localization.status import Cause


def fooled(result, error, right=1.0):
    return (result.status == "tracking") & (error > right)


def covered(result, error):
    return (error < 3 * np.sqrt(result.covariances[:, 0, 0] + result.covariances[:, 1, 1])).all()


def test_wean_hall_is_found_with_no_start_and_its_map_is_not_blamed(data):
    runs = [wean(data, log, None, seed) for log in WEAN_STARTS for seed in range(5)]
    assert all(error[-1] < 1 for _, error in runs)
    assert np.mean([result.status[-1] == "tracking" for result, _ in runs]) >= 0.8
    assert not any(result.summary["findings"] for result, _ in runs)


def test_the_output_does_not_flicker_among_places(data):
    for log in WEAN_STARTS:
        result, _ = wean(data, log, None, 0)
        assert np.sum(np.hypot(*np.diff(result.poses[:, :2], axis=0).T) > 2) <= 8


@pytest.mark.parametrize("log", [1, 2])
def test_a_misclick_is_doubted_and_mended(data, log):
    for seed in range(5):
        result, error = wean(data, log, MISCLICK, seed)
        assert error[-1] < 1
        assert result.confidence[error > WEAN_RIGHT].max() < 0.99
        assert Cause.AMBIGUOUS.value in "".join(result.lines())


@pytest.mark.parametrize("log", WEAN_STARTS)
def test_a_right_start_is_not_led_away(data, log):
    result, error = wean(data, log, WEAN_STARTS[log])
    assert error[-1] < 1
    assert np.diff(result.t)[error[1:] > WEAN_RIGHT].sum() <= 5


def test_a_frozen_laser_is_blind_and_is_named(data):
    result, error = hard_cases.frozen_laser(data)
    assert not (result.status[1505:1650] == "tracking").any()
    assert not fooled(result, error).any()
    assert error[1700:].max() < 0.3
    assert "frozen" in "".join(result.lines())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("catches_up", [False, True])
def test_stalled_odometry_among_like_doors(catches_up, seed):
    assert hard_cases.stall_among_like_doors(catches_up, seed)[1].max() < 0.3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", ["long", "spinning"])
def test_bad_wheels_in_a_bare_corridor_are_within_the_covariance(fault, seed):
    result, error = hard_cases.bare_corridor(fault, seed)
    assert error.max() > 2
    assert covered(result, error)
    assert not fooled(result, error).any()
    assert error[-1] < 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("share", "one_way"), [(0.5, True), (1.0, False)])
def test_moved_racks_do_not_fool_it(share, one_way, seed):
    assert not fooled(*hard_cases.moved_racks(share, seed, one_way)).any()


@pytest.mark.xfail(strict=True, reason="the scans then fit almost wholly at the shifted place: a limit in the manual")
def test_racks_that_all_moved_one_way_do_not_fool_it():
    assert not fooled(*hard_cases.moved_racks(1.0, 0, True)).any()


@pytest.mark.parametrize("name", ["intel", "fr079", "killian"])
def test_a_third_of_each_scan_blocked(data, name):
    assert np.mean(hard_cases.crowded(data, name)[1] < 0.3) >= 0.98


@pytest.mark.parametrize("kind", ["coarse", "thick", "gaps"])
def test_a_poor_map_still_tracks(data, kind):
    result, error = hard_cases.spoiled_map(data, kind)
    assert result.summary["tracking"] > 0.97
    assert np.mean(error < 0.3) > 0.99


@pytest.mark.parametrize("odometry", [(np.nan,) * 3, (0.0, 0.0, 0.0)], ids=["absent", "constant"])
def test_intel_without_its_odometry(data, odometry):
    case = carmen(data / "intel")
    result = run(case.grid, [scan._replace(odometry=odometry) for scan in case.scans], case.truth[0])
    assert np.mean(distance(result, case.truth) < 0.3) >= 0.95
    assert bool(result.summary["findings"]) == (odometry[0] == 0)  # wheels that never turn are worth a word


def test_birmingham_tracks_and_its_changes_are_marked(data):
    folder = data / "birmingham"
    result = wayfix.localize(folder / "trace1.db3", folder / "meeting.yaml", (19.21, 1.91, 0.88))
    assert result.summary["tracking"] >= 0.88
    assert result.map_changes().new.shape[1] > 10


def test_confidence_is_calibrated_over_all_hard_cases(data):
    confidence, right = hard_cases.pooled(data)
    assert np.mean((confidence >= 0.9) & ~right) <= 0.002
    for low, high in (0.5, 0.9), (0.9, 0.99), (0.99, 2):
        assert right[(confidence >= low) & (confidence < high)].mean() >= low


@pytest.mark.parametrize(("radius", "slant"), [(4.0, 0.0), (18.0, 0.0), (1e6, 0.1), (1e6, 0.5)])
def test_a_curved_or_slanting_bare_corridor_tells_nothing_of_the_distance(radius, slant):
    """The steps of its walls' cells are no features, so wheels that read 6% long must show in the covariance."""
    result, error, off = hard_cases.bent_corridor(radius, slant)
    assert error[-1] > 2 and not fooled(result, error).any()
    assert np.mean(result.status == "lost") == 0 and off.max() < 0.15
