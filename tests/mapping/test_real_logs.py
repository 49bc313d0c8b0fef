"""Real buildings, with one set of defaults."""

import runpy
from functools import cache

import numpy as np
import pytest
from lidar_cases import as_log
from scipy import ndimage

import wayfix
from wayfix.geometry.se2 import between

SMALL = {
    "wean": "wean/wean2.log.gz",
    "turtlebot4": "turtlebot4/macfirst_floor_take_2",
    "neato": "neato/neato.bag",
    "scan-only": "scan-only/office.bag",
}


@cache
def scans_of(path):
    return list(wayfix.open_log(path))


def judged(data, name, t, poses):
    """Metres and degrees for each relation, by the outside judge, and which of them are revisits."""
    relations, zero = np.loadtxt(data / name / f"{name}.relations"), np.zeros(len(t))
    tum = np.column_stack([t, poses[:, :2], zero, zero, zero, np.sin(poses[:, 2] / 2), np.cos(poses[:, 2] / 2)])
    metres, degrees, _ = runpy.run_path(data.parent / "judges/relations.py")["errors"](tum, relations)
    return metres, degrees, np.abs(relations[:, 1] - relations[:, 0]) > 60


@pytest.mark.parametrize(("name", "most", "most_degrees"), [("intel", 0.020, 0.33), ("fr079", 0.037, 0.52)])
def test_the_freiburg_benchmark(data, name, most, most_degrees):
    log = as_log(scans_of(data / name / f"{name}.clf.bz2"))
    result = wayfix.map(log, reference=data / name / f"{name}.relations")
    metres, degrees, revisit = judged(data, name, result.t, result.poses)
    print(name, metres.mean(), degrees.mean(), metres[revisit].mean(), result.summary["agreement"])
    assert metres.mean() <= most and degrees.mean() <= most_degrees and metres[revisit].mean() <= 0.06
    assert result.summary["mean_error"] == pytest.approx(metres.mean(), abs=2e-4)
    assert result.summary["revisit_mean_error"] == pytest.approx(metres[revisit].mean(), abs=2e-4)
    assert np.degrees(result.summary["mean_yaw_error"]) == pytest.approx(degrees.mean(), abs=5e-3)
    # fr079's last loop follows a slip of 11°. Its odds are so near those of a weak loop that rounding decides.
    assert len(result.summary["doubts"]) == (name == "fr079" and len(result.summary["weak_loops"]) == 1)


@pytest.mark.parametrize("way", [1, -1], ids=["forwards", "backwards"])
def test_killians_long_loops_close(data, way):
    scans = scans_of(data / "killian/killian.clf.bz2")
    result = wayfix.map(as_log([scan._replace(t=way * scan.t) for scan in scans[::way]]))
    metres, _, _ = judged(data, "killian", way * result.t, result.poses)
    print(way, metres.mean(), metres.max(), result.summary["agreement"])
    assert metres.mean() <= 0.05 and metres.max() <= 0.5 and result.summary["doubts"] == []


@pytest.mark.parametrize("name", SMALL)
def test_walls_are_single_and_the_other_scans_localize(data, name):
    scans = scans_of(data / SMALL[name])
    result = wayfix.map(as_log(scans[::2]))
    found = wayfix.localize(as_log(scans[1::2]), result.map, result.poses[0])
    print(name, found.summary["tracking"], result.summary["agreement"])
    assert found.summary["tracking"] >= 0.95 and result.summary["doubts"] == []
    assert ndimage.binary_erosion(result.map.occupied, np.ones((3, 3))).sum() < 0.02 * result.map.occupied.sum()


def test_a_laser_that_lists_its_beams_against_its_sweep(data):
    assert wayfix.map(as_log(scans_of(data / SMALL["turtlebot4"]))).summary["agreement"] > 0.92


def test_later_logs_are_placed_and_one_of_another_building_is_left_out(data):
    logs = [data / "wean/wean1.log.gz", data / "neato/neato.bag", data / "wean/wean4.log.gz"]
    result = wayfix.map(logs)
    first, other, later = result.summary["logs"]
    assert not other["placed"] and np.isnan(result.poses[result.logs == 1]).all()
    assert "neato.bag was left out" in result.summary["doubts"][0] and "check it" in result.lines()[-1]
    # On this building's blurred map, a pose within 1 m is right.
    known = between((41.45, 40.1, 3.03), (39.73, 33.63, 3.09))
    assert np.hypot(*between(known, between(first["start"], later["start"]))[:2]) < 1


@pytest.mark.parametrize("start", [None, (19.21, 1.91, 0.88)], ids=["searched", "given"])
def test_a_floor_that_is_furnished_differently_is_updated_in_its_own_frame(data, start):
    log, old = as_log(scans_of(data / "birmingham/trace1.db3")), wayfix.load_map(data / "birmingham/meeting.yaml")
    updated, fresh = wayfix.map(log, update=old, start=start), wayfix.map(log)
    on_old = wayfix.localize(log, old, (19.21, 1.91, 0.88), smooth=True)
    on_updated, on_fresh = (wayfix.localize(log, one.map, one.poses[0]).summary for one in (updated, fresh))
    print(on_old.summary["fit"], on_updated["fit"], on_fresh["fit"])
    assert on_old.summary["fit"] < 0.92 and on_updated["fit"] >= on_fresh["fit"] - 0.005
    assert on_updated["tracking"] >= on_fresh["tracking"] - 0.005
    # The old map has one corridor 6° off, which leaves a rigid track 1 m from where its walls are.
    apart = np.hypot(*(updated.poses - on_old.poses)[:, :2].T)
    assert np.median(apart) < 0.15 and apart.max() < 0.5
    assert updated.summary["changes"]["appeared"] and updated.summary["changes"]["vanished"]


def test_a_log_of_another_building_does_not_update_a_map(data):
    with pytest.raises(wayfix.InputError, match="no one place on the old map"):
        wayfix.map(as_log(scans_of(data / "birmingham/trace1.db3")), update=data / "intel/map.yaml")
