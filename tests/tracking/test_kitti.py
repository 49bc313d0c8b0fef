"""Real detectors' output, scored by the judge in ../shared. `pytest -s` prints the manual's figures."""

import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import wayfix
from wayfix.evaluation.identity import Occurrences, score_tracks
from wayfix.io.detections import read_detections, read_labels
from wayfix.io.tum import read_tum

PEERS = runpy.run_path(Path(__file__).parents[2] / "benchmarks/tracking_peers.py")


@cache
def judge(data):
    return runpy.run_path(data.parent / "judges/hota.py")


@cache
def drives(data, detector):
    folders = sorted((data / "kitti-objects").iterdir())
    return {one: (read_detections(one / f"{detector}.csv"), read_tum(one / "ego.csv")) for one in folders}


@cache
def results(data, detector):
    return {folder: wayfix.track(log, ego=ego) for folder, (log, ego) in drives(data, detector).items()}


def rows(result):
    return np.column_stack([result.tracks.t, result.tracks.id, result.tracks.xy])


def hota(data, name, runs, kind="Car"):
    scores = judge(data)["score"](runs, kind)
    print(f"{name}: HOTA {scores['HOTA']:.1f}, MOTA {scores['MOTA']:.1f}, {scores['IDSW']} switches")
    return scores["HOTA"]


def above(log, cut):
    return wayfix.Detections(log.t[log.score > cut], log.xy[log.score > cut], score=log.score[log.score > cut])


@pytest.mark.parametrize(("detector", "live", "smoothed"), [("pointrcnn", 83, 86.5), ("second_iou", 83, 85.5)])
def test_cars_meet_their_targets(data, detector, live, smoothed):
    runs, logs = results(data, detector), drives(data, detector)
    assert hota(data, detector, {folder: rows(run) for folder, run in runs.items()}) >= live
    again = {
        one: wayfix.track(log, ego=ego, settings=runs[one].settings, smooth=True) for one, (log, ego) in logs.items()
    }
    assert hota(data, f"{detector}, smoothed", {folder: rows(run) for folder, run in again.items()}) >= smoothed
    assert not any(run.summary["doubts"] for folder, run in runs.items() if folder.name != "0017")  # it has no car
    assert not any(run.summary["ego_delay"] for run in runs.values())


@pytest.mark.parametrize("delay", [0.09, -0.09])
def test_an_ego_clock_that_is_off_is_corrected(data, delay):
    runs, logs = {}, drives(data, "pointrcnn")
    for folder, (log, ego) in logs.items():
        runs[folder] = wayfix.track(log, ego=replace(ego, t=ego.t + delay))
    found = np.array([run.summary["ego_delay"] for run in runs.values()])
    print(found)
    assert_allclose(found[found != 0], delay, atol=0.04)
    assert hota(data, f"ego {delay} s late", {folder: rows(run) for folder, run in runs.items()}) > 70

    log, ego = logs[turning := data / "kitti-objects/0007"]
    assert runs[turning].lines()[-2].endswith(" s late." if delay > 0 else " s early.")
    again = wayfix.track(log, ego=replace(ego, t=ego.t + delay), settings=runs[turning].settings)
    assert_array_equal(rows(again), rows(runs[turning]))


@pytest.mark.parametrize("detector", ["pointrcnn", "second_iou"])
@pytest.mark.parametrize("change", [lambda s: s - 7, lambda s: 100 * s, expit], ids=["shift", "scale", "logistic"])
def test_the_scale_of_the_scores_changes_no_track(data, detector, change):
    for folder, (log, ego) in drives(data, detector).items():
        changed = wayfix.track(replace(log, score=change(log.score)), ego=ego)
        assert_array_equal(rows(changed), rows(results(data, detector)[folder]))


@pytest.mark.parametrize(("detector", "cut", "norfair"), [("pointrcnn", 2, 78.8), ("second_iou", -0.5, 80.3)])
def test_a_detector_that_has_cut_its_weak_detections_is_tracked_too(data, detector, cut, norfair):
    runs = {one: rows(wayfix.track(above(log, cut), ego=ego)) for one, (log, ego) in drives(data, detector).items()}
    assert hota(data, f"{detector} above {cut}", runs) > norfair + 1


def test_people_beat_norfairs_best(data):
    logs = PEERS["people"](drives(data, "pointrcnn"))
    ours = hota(
        data, "people", {one: rows(wayfix.track(log, ego=ego)) for one, (log, ego) in logs.items()}, "Pedestrian"
    )
    smoothed = {one: rows(wayfix.track(log, ego=ego, smooth=True)) for one, (log, ego) in logs.items()}
    assert hota(data, "people, smoothed", smoothed, "Pedestrian") > ours + 3
    # By `bench_tracking.py accuracy`: at its best threshold, distance and counters; and with its filter tuned too.
    assert ours >= max(79.8 + 4, 87.3 + 2)


def test_a_live_tracker_gives_the_replays_rows(data):
    folder = data / "kitti-objects/0004"
    (log, ego), result = drives(data, "pointrcnn")[folder], results(data, "pointrcnn")[folder]
    tracker = wayfix.Tracker(result.settings)
    steps = [
        tracker.update(t, log.xy[log.t == t], score=log.score[log.t == t], pose=pose)
        for t, pose in zip(ego.t, ego.at(ego.t), strict=True)
    ]
    live = np.vstack([np.column_stack([one.t, one.id, one.xy])[np.argsort(one.id)] for one in steps])
    assert_array_equal(live, rows(result))


def test_a_live_tracker_with_no_settings_learns_as_it_goes(data):
    runs = {}
    for folder, (log, ego) in drives(data, "pointrcnn").items():
        tracker, frames = wayfix.Tracker(), zip(ego.t, ego.poses, strict=True)
        steps = [tracker.update(t, log.xy[log.t == t], score=log.score[log.t == t], pose=pose) for t, pose in frames]
        runs[folder] = np.vstack([np.column_stack([one.t, one.id, one.xy]) for one in steps])
    assert hota(data, "a Tracker with no settings", runs) > 81


@pytest.mark.filterwarnings("ignore:invalid value")  # the judge's, for ids that never appear
@pytest.mark.parametrize("drive", ["0007", "0020"])
def test_our_scores_are_the_judges(data, drive):
    """On the points that the judge counts, of a tracker bad enough to make every kind of error."""
    folder = data / "kitti-objects" / drive
    log, ego = drives(data, "second_iou")[folder]
    found = rows(wayfix.track(log, ego=ego, settings={"tracker": {"ghost_life": 0.01, "hidden_for": 0.1}}))
    labels, frames = read_labels(folder / "truth.csv"), np.rint(found[:, 0] * 10).astype(int)
    truth = Occurrences(np.rint(labels.t * 10).astype(int), labels.id, labels.xy)
    tracks = Occurrences(frames, found[:, 1], judge(data)["to_ego"](found[:, 2:], ego.poses[frames]))
    near = [
        (
            truth.id[truth.frame == k].astype(int),
            tracks.id[frames == k].astype(int),
            truth.xy[truth.frame == k],
            tracks.xy[frames == k],
        )
        for k in range(len(ego))
    ]
    counted = judge(data)["count"](
        [(g, t, np.maximum(0, 1 - np.linalg.norm(a[:, None] - b, axis=2) / 2)) for g, t, a, b in near]
    )
    theirs, ours = judge(data)["combine"]([counted]), score_tracks(truth, np.ones(len(labels.t), bool), tracks, 2.0)
    names = [
        "hota",
        "detection_accuracy",
        "association_accuracy",
        "mota",
        "identity_switches",
        "false_rows",
        "missed_labels",
        "rmse",
    ]
    assert theirs["IDSW"] > 2
    assert_allclose([ours[name] for name in names], list(theirs.values()), rtol=1e-9)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda xy, poses: xy.conj(), "y pointed to the right"),
        (lambda xy, poses: 1j * xy, "x pointed to the right"),
        (lambda xy, poses: poses[:, :2] @ [1, 1j] + xy * np.exp(1j * poses[:, 2]), "frame of the ego poses already"),
    ],
)
def test_detections_in_another_frame_are_named(data, change, words):
    log, ego = drives(data, "second_iou")[data / "kitti-objects/0009"]
    places = change(log.xy @ [1, 1j], ego.at(log.t))
    assert words in wayfix.track(replace(log, xy=np.column_stack([places.real, places.imag])), ego=ego).lines()[-1]


def test_a_detector_that_gives_each_object_twice_is_named(data):
    log, ego = drives(data, "second_iou")[data / "kitti-objects/0003"]
    xy = np.random.default_rng(0).normal(log.xy.repeat(2, 0), 0.05)
    result = wayfix.track(wayfix.Detections(log.t.repeat(2), xy, score=log.score.repeat(2)), ego=ego)
    assert "tracked twice" in result.lines()[-1]
