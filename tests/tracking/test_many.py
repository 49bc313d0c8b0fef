import copy
import json
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wayfix
from wayfix import Detections, InputError, Labels, Trajectory
from wayfix.geometry.se2 import between, transform
from wayfix.io.tables.table import write_table
from wayfix.io.tum import write_tum
from wayfix.sim.traffic import Detector, junction


@cache
def scene(**detector):
    return junction(20, 0.6, 0.2, Detector(**detector), seed=2)


@cache
def tracked():
    log, ego, labels = scene()
    return wayfix.track(log, ego=ego, reference=labels)


def part(log, rows):
    return Detections(log.t[rows], log.xy[rows], score=log.score[rows], classes=log.classes[rows])


def table(tracks):
    return np.column_stack([tracks.t, tracks.id, tracks.xy, tracks.velocity, tracks.existence])


def save(log, ego):
    write_table("log.csv", {"t": log.t, "x": log.xy[:, 0], "y": log.xy[:, 1], "score": log.score, "class": log.classes})
    write_table("ego.csv", {"t": ego.t, **dict(zip(["x", "y", "yaw"], ego.poses.T, strict=True))})


def test_the_detector_is_learned_without_labels():
    log, ego, _ = scene(half_view=1.0, noise=0.2, clutter=6, chance=0.8)
    for name, model in wayfix.track(log, ego=ego).settings.tracker.classes.items():
        assert (model.min_bearing, model.max_bearing, model.max_range) == pytest.approx((-1, 1, 50), rel=0.02)
        assert sum(model.clutter) + sum(model.ghosts) == pytest.approx(6, rel=0.1)
        assert np.median(model.detection_chance) == pytest.approx(0.8, abs=0.06)
        assert (model.speed_std > 0.5) == (name == "car")
        evidence = np.array(model.score_evidence)[3]
        assert evidence[0] < -2 < 2 < evidence[-1]
    noises = [[one["along_std"], one["across_std"]] for one in wayfix.track(log, ego=ego).summary["models"]]
    assert_allclose(noises, 0.2, rtol=0.25)


def test_a_track_is_the_librarys_kalman_filter_and_smoother():
    t = np.arange(60) / 10
    xy = np.random.default_rng(0).normal(np.column_stack([20 + 3 * t, 5 - t]), 0.1)
    noises = {"range_std": 0.1, "across_std": 0.1, "range_share_std": 0, "bearing_std": 0, "weak_noise": 1}
    settings = {"tracker": {**noises, "speed_std": 0.7, "start_speed_std": 5, "tail_degrees": 1e9}}
    motion = wayfix.motions.constant_velocity(0.7)
    kalman = wayfix.make_filter(motion, wayfix.Gaussian([*xy[0], 0, 0], [0.01, 0.01, 25, 25]))
    for smooth in False, True:
        run = kalman.run(
            wayfix.Readings(wayfix.sensors.position(motion.space, 0.1), xy[1:], t[1:]), since=0, smooth=smooth
        )
        tracks = wayfix.track(Detections(t, xy), settings=settings, smooth=smooth).tracks[-55:]
        assert_allclose(np.hstack([tracks.xy, tracks.velocity]), run.mean[-55:], atol=1e-7)
        assert_allclose(tracks.covariance, run.covariance[-55:, :2, :2], atol=1e-9)


def test_ellipses_and_existence_are_honest():
    (_, ego, labels), tracks = scene(), tracked().tracks
    truth = np.column_stack(transform(ego.at(labels.t).T, *labels.xy.T))
    offsets = np.array(
        [min(truth[labels.t == t] - xy, key=np.linalg.norm) for t, xy in zip(tracks.t, tracks.xy, strict=True)]
    )
    squares = (offsets[:, None] @ np.linalg.solve(tracks.covariance, offsets[..., None])).ravel()
    assert 0.88 < np.mean(squares < 5.99) < 0.98
    assert np.mean(np.hypot(*offsets.T) < 2) == pytest.approx(tracks.existence.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("detector", "least"),
    [
        ({}, 92),
        ({"contrast": 0}, 92),
        ({"chance": 0.5}, 86),
        ({"clutter": 100}, 90),
        ({"noise": 0, "clutter": 0, "chance": 1}, 98),
    ],
)
def test_other_detectors_need_no_tuning_and_smoothing_helps(detector, least):
    log, ego, labels = scene(**detector)
    live = wayfix.track(log, ego=ego, reference=labels)
    smoothed = wayfix.track(log, ego=ego, reference=labels, settings=live.settings, smooth=True)
    assert live.summary["hota"] > least
    assert smoothed.summary["hota"] > min(live.summary["hota"] + 2, 97)
    assert smoothed.summary["objects"] <= len(set(labels.id)) + 2
    assert not live.summary["doubts"]


@pytest.mark.parametrize(("metres", "seconds", "shift"), [(100, 1, 0), (0.05, 1, 0), (1, 50, 0), (1, 1, 5e6)])
def test_it_works_at_any_scale_and_far_from_the_origin(metres, seconds, shift):
    log, ego, labels = scene()
    log, labels = (replace(one, t=one.t * seconds + 300 * shift, xy=one.xy * metres) for one in (log, labels))
    ego = Trajectory(ego.t * seconds + 300 * shift, ego.poses * [metres, metres, 1] + [shift, shift, 0])
    result = wayfix.track(log, ego=ego, reference=labels, settings={"tracker": {"match_distance": 2 * metres}})
    assert result.summary["hota"] > tracked().summary["hota"] - 1.5


def test_wild_detections_and_an_outage_do_not_lose_the_objects():
    log, ego, labels = scene()
    wild = replace(log, xy=np.where(np.arange(len(log.t))[:, None] % 300, log.xy, 1e4 * log.xy))
    result = wayfix.track(part(wild, (log.t < 8) | (log.t > 9.5)), ego=ego, reference=labels)
    assert result.summary["frames"] == 200
    assert result.summary["identity_switches"] <= tracked().summary["identity_switches"] + 3
    assert result.summary["hota"] > 90


def test_classes_are_not_mixed():
    """A car ends where a person begins, going the same way."""
    t = np.arange(80) / 10
    log = Detections(t, np.column_stack([10 + t, 0 * t]), classes=np.where(t < 4, "car", "person"))
    for smooth in False, True:
        tracks = wayfix.track(log, smooth=smooth).tracks
        assert set(zip(tracks.id.tolist(), tracks.classes.tolist(), strict=True)) == {(1, "car"), (2, "person")}
    assert set(wayfix.track(log, only=["person"]).tracks.classes) == {"person"}


def test_smoothing_fills_a_long_gap_and_drops_what_never_proved_real():
    random, t = np.random.default_rng(0), np.arange(200) / 10
    seen = (t < 8) | (t > 10)
    log = Detector(chance=1, noise=0.05, clutter=2, reach=60).detect(
        Labels(t[seen], t[seen] * 0, np.column_stack([5 * t - 50, 0 * t + 8])[seen]), t, random
    )
    tracks = wayfix.track(log, smooth=True).tracks
    assert_array_equal(tracks.t, t)
    assert set(tracks.id) == {1}
    assert_allclose(tracks.xy[:, 0], 5 * t - 50, atol=0.15)
    assert tracks.unseen.max() == pytest.approx(2.1)


def two_sensors():
    """A camera ahead, and a radar that is mounted on the left and looks that way."""
    (_, ego, labels), random = scene(), np.random.default_rng(3)
    labels = Labels(*(column[labels.classes == "car"] for column in (labels.t, labels.id, labels.xy)))
    x, y, _ = between((1.0, 0.8, np.pi / 2), (*labels.xy.T, 0.0))
    ranges, bearings, rates = np.hypot(x, y), np.arctan2(y, x), np.full(len(x), np.nan)
    rates[1:-1] = np.where(labels.id[2:] == labels.id[:-2], 5 * (ranges[2:] - ranges[:-2]), np.nan)
    radar, camera = (np.abs(bearings) < 1.3) & np.isfinite(rates), np.abs(np.arctan2(*labels.xy.T[::-1])) < 0.8
    echoes = random.normal(ranges, 0.1) * np.exp(1j * random.normal(bearings, 0.03))
    parts = [
        (
            labels.t[radar],
            np.column_stack([echoes.real, echoes.imag])[radar],
            random.normal(rates, 0.2)[radar],
            ["radar"] * radar.sum(),
        ),
        (labels.t[camera], random.normal(labels.xy, 0.3)[camera], np.nan * x[camera], ["camera"] * camera.sum()),
    ]
    t, xy, rate, sensors = map(np.concatenate, zip(*parts, strict=True))
    seen = Labels(labels.t, labels.id, labels.xy, counts=radar | camera)
    return Detections(t, xy, rate=rate, sensors=sensors), ego, seen


MOUNTED = {"tracker": {"sensors": {"radar": {"mount": (1.0, 0.8, np.pi / 2)}}}}


def test_two_sensors_share_tracks_and_range_rates_help():
    log, ego, labels = two_sensors()
    result = wayfix.track(log, ego=ego, reference=labels, settings=MOUNTED)
    radar = result.settings.tracker.sensors["radar"]
    assert radar.bearing_std == pytest.approx(0.03, rel=0.3)
    assert radar.rate_std < 0.5
    assert result.summary["mota"] > 90
    assert len(np.unique(np.column_stack([result.tracks.t, result.tracks.id]), axis=0)) == len(result.tracks)
    assert (
        result.summary["rmse"]
        < wayfix.track(replace(log, rate=None), ego=ego, reference=labels, settings=MOUNTED).summary["rmse"]
    )


def test_a_live_tracker_equals_the_replay_with_classes_and_can_be_copied():
    (log, ego, _), result = scene(), tracked()
    tracker, steps = wayfix.Tracker(result.settings), []
    for k, (t, pose) in enumerate(zip(ego.t, ego.at(ego.t), strict=True)):
        tracker = {50: copy.deepcopy, 100: lambda one: pickle.loads(pickle.dumps(one))}.get(k, lambda one: one)(tracker)
        frame = part(log, log.t == t)
        tracks = tracker.update(t, frame.xy, score=frame.score, classes=frame.classes, pose=pose)
        steps.append(table(tracks)[np.argsort(tracks.id)])
    assert_array_equal(np.vstack(steps), table(result.tracks))


def test_a_live_tracker_equals_the_replay_with_two_sensors():
    log, ego, _ = two_sensors()
    result = wayfix.track(log, ego=ego, settings=MOUNTED)
    tracker, steps = wayfix.Tracker(result.settings), []
    for t in result.scene.times:
        for sensor in "camera", "radar":
            own = log.sensors == sensor
            if log.t[own].min() <= t <= log.t[own].max():
                rows = own & (log.t == t)
                tracks = tracker.update(t, log.xy[rows], rate=log.rate[rows], sensor=sensor, pose=ego.at([t])[0])
        steps.append(table(tracks)[np.argsort(tracks.id)])
    assert_allclose(np.vstack(steps), table(result.tracks))


def test_a_tracker_hands_on_what_it_learned():
    (log, ego, _), tracker = scene(), wayfix.Tracker()
    assert len(tracker.update(-1, [])) == 0
    for t, pose in zip(ego.t, ego.poses, strict=True):
        frame = part(log, log.t == t)
        tracker.update(t, frame.xy, score=frame.score, classes=frame.classes, pose=pose)
    assert wayfix.track(log, ego=ego, reference=scene()[2], settings=tracker.settings).summary["hota"] > 92


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"t": -1, "xy": []}, "no earlier than"),
        ({"t": 1, "xy": [1, 2]}, "shape"),
        ({"t": 1, "xy": [[1, np.nan]]}, "finite x and y"),
        ({"t": 1, "xy": [[1, 2]], "score": [1, 2]}, "an entry for each"),
        ({"t": 1, "xy": [[1, 2]], "classes": "car"}, "an entry for each"),
        ({"t": 1, "xy": [[1, 2]], "pose": (0, 0)}, "three finite numbers"),
        ({"t": 1, "xy": [["a", 2]]}, "arrays of numbers"),
    ],
)
def test_a_bad_frame_is_named_and_changes_nothing(arguments, message):
    tracker = wayfix.Tracker()
    tracker.update(0, [[1, 2]])
    with pytest.raises(InputError, match=message):
        tracker.update(**arguments)
    tracker.update(0.1, [[1, 2]])


def test_a_row_depends_only_on_earlier_frames_and_not_on_the_order_of_lines():
    (log, ego, _), result = scene(), tracked()
    early = wayfix.track(part(log, log.t < 7), ego=ego, settings=result.settings).tracks
    assert_array_equal(table(early), table(result.tracks[result.tracks.t < 7]))
    backwards = part(log, np.argsort(-log.t, kind="stable"))
    assert_array_equal(table(wayfix.track(backwards, ego=ego).tracks), table(result.tracks))


def test_sparse_labels_score_only_their_own_frames():
    log, ego, labels = scene()
    kept = np.rint(labels.t * 10) % 5 == 0
    sparse = Labels(labels.t[kept], labels.id[kept], labels.xy[kept], classes=labels.classes[kept])
    summary = wayfix.track(log, ego=ego, reference=sparse, settings=tracked().settings).summary
    assert summary["frames_scored"] == 40
    assert summary["hota"] == pytest.approx(tracked().summary["hota"], abs=2)


def test_the_command_repeats_itself_from_any_form_of_input(command, open_report):
    log, ego, labels = scene()
    save(replace(log, classes=np.where(log.classes == "car", "=<b>car", log.classes)), ego)
    outcome = command("track", "log.csv", "--many", "--ego", "ego.csv", "--out", "a")
    assert "person: view" in outcome.out
    expected = Path("a/tracks.csv").read_text()
    assert expected.startswith("t,id,x,y,vx,vy,")
    assert ",'=<b>car\n" in expected
    assert (
        command(
            "track", "log.csv", "--settings", "a/settings.toml", "--ego", "ego.csv", "--out", "b", "--threads", 1
        ).code
        == 0
    )
    assert Path("b/tracks.csv").read_text() == expected
    page = open_report("a/report.html")
    assert page.locator(".slider").count() == 1
    assert page.locator("main b").count() == 0

    polar = {"Time": log.t, "Range": np.hypot(*log.xy.T), "Bearing [deg]": np.degrees(np.arctan2(*log.xy.T[::-1]))}
    write_table("polar.csv", polar | {"Confidence": log.score, "Label": log.classes})
    write_tum("ego.tum", ego)
    write_table("fused.csv", {"t": ego.t, **dict(zip(["east", "north", "yaw"], ego.poses.T, strict=True))})
    line = "{:.0f} {} {} 0 0 -10 1 2 3 4 1.5 1.6 4 {:.9f} 1.7 {:.9f} 0"
    rows = zip(log.t, log.classes, log.xy, log.score, strict=True)
    Path("kitti.txt").write_text(
        "\n".join(f"{line.format(10 * t, -1, kind, -y, x)} {score}" for t, kind, (x, y), score in rows)
    )
    rows = zip(labels.t, labels.id, labels.classes, labels.xy, strict=True)
    unlabelled = "0 -1 DontCare -1 -1 -10 1 2 3 4 -1000 -1000 -1000 -10 -1 -1 -1\n"
    Path("labels.txt").write_text(
        unlabelled + "\n".join(line.format(10 * t, one, kind, -y, x) for t, one, kind, (x, y) in rows)
    )
    for file, poses in ("polar.csv", "ego.tum"), ("kitti.txt", "fused.csv"):
        outcome = command(
            "track", file, "--many", "--ego", poses, "--reference", "labels.txt", "--out", "c", "--no-report"
        )
        assert f"HOTA {tracked().summary['hota']:.1f}" in outcome.out
        assert json.loads(Path("c/summary.json").read_text())["objects"] == tracked().summary["objects"]


def test_an_empty_frame_is_ordinary(command):
    lines = [f"{k / 10},{10 + k / 5},2" if k not in (20, 21, 39) else f"{k / 10},," for k in range(40) if k != 30]
    Path("log.csv").write_text("\n".join(["t,x,y", *lines]))
    assert (
        "Tracked 1 object from 36 detections in 40 frames." in command("track", "log.csv", "--many", "--out", "a").out
    )
    t, _, x = np.loadtxt("a/tracks.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2)).T
    assert_allclose(t[(t > 0.95) & (t < 3.85)], np.arange(10, 39) / 10)
    assert_allclose(x[t > 1], 10 + 2 * t[t > 1], atol=0.01)


@pytest.mark.parametrize(
    ("t", "message"),
    [
        (np.arange(200).repeat(5) / 10, "look like clutter; if the sensor moves, give its poses with --ego"),
        (np.arange(1000) / 50, "give those of one frame one t"),
        (np.zeros(1), "too short"),
    ],
)
def test_a_log_with_nothing_confirmed_says_why(command, open_report, t, message):
    x, y = np.random.default_rng(0).uniform(-50, 50, (2, len(t)))
    write_table("log.csv", {"t": t, "x": x, "y": y})
    outcome = command("track", "log.csv", "--many", "--out", "a")
    assert outcome.code == 0
    assert outcome.out.splitlines()[-1].startswith("No object was confirmed")
    assert message in outcome.out.splitlines()[-1]
    assert message in json.loads(Path("a/summary.json").read_text())["doubts"][0]
    assert message in open_report("a/report.html").locator(".verdict.warning").inner_text()


@pytest.mark.parametrize("delay", [0.0, 0.05, -0.3])
def test_the_ego_poses_delay_is_found(delay):
    log, ego, _ = scene()
    result = wayfix.track(part(log, log.t < 19), ego=replace(ego, t=ego.t + delay))
    assert result.settings.tracker.ego_delay == pytest.approx(delay, rel=0.2)
    assert np.abs(result.ego.at(ego.t[:190]) - ego.poses[:190]).max() < 0.1


def test_a_delay_beyond_those_tried_is_named_and_not_applied():
    log, ego, _ = scene()
    result = wayfix.track(part(log, log.t < 19), ego=replace(ego, t=ego.t - 0.8))
    assert "stamped over 0.5 s late or early" in result.lines()[-1]
    assert (result.summary["ego_delay"], result.summary["trusted"]) == (0, False)


def test_doubtful_ego_poses_are_named():
    log, ego, _ = scene()
    gap = (ego.t < 5) | (ego.t > 8)
    for poses, message in [
        (Trajectory(ego.t, ego.poses * [1, 1, -1] + [0, 0, np.pi / 2]), "does not move the way it faces"),
        (Trajectory(ego.t[gap], ego.poses[gap]), "31 frames from 5.000 s on, which fall in gaps of up to 3.2 s"),
    ]:
        assert message in wayfix.track(log, ego=poses, settings=tracked().settings).lines()[-1]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (None, "", "several objects are seen at once; to track them all, give --many"),
        (None, "--ego ego.csv", "give --many"),
        (None, "--many --ego short.csv", "run from 0.000 to 5.000 s, and the detections from 0.000 to 19.900 s"),
        (None, "--many --only cars", "no detection is of the class cars; did you mean car?"),
        (None, "--many --reference late.csv", "the labels run from 99.000 to 99.000 s"),
        (None, "--many --set tracker.max_range=30", "give both min_range and a larger max_range"),
        (
            "0 -1 Car 0 0 -10 1 2 3 4 1.5 1.6 4 2 1.7 20 0 0.9",
            "",
            "KITTI's tracking format, which holds many objects; give --many",
        ),
        ("t,x,y,sensor\n0,1,2,front", "", "needs --many"),
        ("t,x,y\n0,1,2\n0,1,", "--many", "line 3, column y: the cell is empty"),
        ("t,range,bearing\n0,5,45", "--many", "line 2, column bearing: '45' is too large for radians"),
        ("t,x,y\n0,1e30,2", "--many", "line 2, column x: '1e30' is no possible distance"),
        ("0,1,2\n1,1,2", "--many", "no header, and not KITTI's tracking format"),
        ("t,u,v\n0,1,2", "--many", "no column named x"),
    ],
)
def test_bad_input_is_named(command, text, arguments, message):
    save(*scene()[:2])
    Path("short.csv").write_text("t,x,y,yaw\n0,0,0,0\n5,1,0,0")
    Path("late.csv").write_text("t,id,x,y\n99,1,0,0")
    if text:
        Path("log.csv").write_text(text)
    outcome = command("track", "log.csv", *arguments.split(), "--out", "a")
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("a").exists()


def test_one_object_with_coarse_stamps_is_not_taken_for_several():
    t = np.arange(300) / 10
    values = np.random.default_rng(0).normal(np.column_stack([5 * t, 0 * t, np.nan * t]), 0.1)
    assert wayfix.track(wayfix.TrackLog(t // 0.3 * 0.3, np.zeros(300), values)).summary["returns"] == 300


@pytest.mark.current_manual_only
def test_the_manual_on_many_objects_runs(data, run_snippets):
    drive = data / "kitti-objects/0003"
    files = {
        "detections.csv": drive / "pointrcnn.csv",
        "poses.csv": drive / "ego.csv",
        "labels.csv": drive / "truth.csv",
    }
    assert run_snippets("docs/track-many.md", files)["result"].summary["objects"] > 5


def test_a_sensor_that_never_saw_a_class_gets_its_objects_at_its_own_time():
    tracker = wayfix.Tracker()
    for t in np.arange(41) / 10:
        seen = tracker.update(t, [[10 + 5 * t, 3]], classes=["car"], sensor="lidar")
    later = tracker.update(4.5, [[5, -5]], classes=["person"], sensor="camera")
    car = later[later.classes == "car"]
    assert car.t.tolist() == [4.5] and car.unseen.tolist() == [0.5]
    assert_allclose(car.xy, [[32.5, 3]], atol=0.05)
    assert car.covariance[0, 0, 0] > seen.covariance[0, 0, 0]
