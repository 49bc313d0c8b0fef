import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wayfix
from wayfix.geometry.se2 import compose, wrap
from wayfix.io.landmark_logs import read_landmark_log
from wayfix.io.tables.table import write_table
from wayfix.landmark_localization.filter import chance_near
from wayfix.models.arc import drive
from wayfix.models.landmark import range_bearing

PLACES = {"a": (3.0, 0.0), "b": (-2.0, 4.0), "c": (0.0, -3.0), "d": (5.0, 5.0)}


@cache
def real(data, robot):
    log = read_landmark_log(data / "mrclam6", robot)[0]
    return wayfix.landmarks(log, start=log.truth.poses[0])


@cache
def simulated():
    """Two minutes with wheels that read 8% low, and a sensor that sees all round with white noise."""
    random, t = np.random.default_rng(0), np.arange(2400) * 0.05
    speed, turn_rate = 0.5 * np.sign(np.cos(t / 20)), 0.3 + 0.5 * np.sin(t / 3)
    poses = [(0.0, 0.0, 0.0)]
    for distance, turn in 0.05 * np.column_stack([speed, turn_rate])[:-1]:
        poses.append(drive(*poses[-1], distance + random.normal(0, 0.003), turn + random.normal(0, 0.003)))
    poses, rows = np.array(poses), np.arange(0, 2400, 4)
    seen = random.choice(list(PLACES), len(rows))
    ranges, bearings = range_bearing(poses[rows].T, *np.transpose([PLACES[name] for name in seen]))
    sightings = np.column_stack([t[rows], random.normal(ranges, 0.05), wrap(random.normal(bearings, 0.02))])
    odometry = np.column_stack([t, speed / 1.08, turn_rate])
    return wayfix.LandmarkLog(odometry, sightings, seen, PLACES, wayfix.Trajectory(t, poses))


def save(log, folder):
    Path(folder).mkdir()
    write_table(f"{folder}/odometry.csv", dict(zip(["t", "speed", "turn_rate"], log.odometry.T, strict=True)))
    sightings = dict(zip(["t", "range", "bearing"], log.sightings.T, strict=True))
    write_table(f"{folder}/sightings.csv", {**sightings, "landmark": log.seen})
    x, y = np.transpose(list(log.landmarks.values()))
    write_table(f"{folder}/landmarks.csv", {"id": list(log.landmarks), "x": x, "y": y})


def test_mrclam_meets_its_targets(data):
    runs = [real(data, robot) for robot in range(1, 6)]
    smoothed = [wayfix.landmarks(run.log, settings=run.settings, smooth=True) for run in runs]
    assert np.mean([run.errors.rmse for run in runs]) <= 0.12
    assert np.mean([run.errors.rmse for run in smoothed]) <= 0.07
    assert all(0.9 < np.mean([run.summary["inside_95"] for run in kind]) < 0.99 for kind in (runs, smoothed))
    assert sum(run.summary["skipped"]["unknown"] for run in runs) == 6
    assert all(run.summary["tracking"] > 0.99 and not run.settings.landmarks.sighting_delay for run in runs)
    assert all(0.85 < run.settings.landmarks.range_depth < 1.1 for run in runs)


@pytest.mark.parametrize("filter", ["ekf", "particle"])
def test_other_filters_come_close(data, filter):
    run = real(data, 3)
    assert wayfix.landmarks(run.log, settings=run.settings, filter=filter).errors.rmse < 1.3 * run.errors.rmse


@pytest.mark.parametrize("row", [20_000, 53_000])
def test_it_starts_from_any_time(data, row):
    log = real(data, 3).log
    run = wayfix.landmarks(log, start=log.truth.poses[row], start_time=log.truth.t[row])
    assert_array_equal(run.t, log.odometry[log.odometry[:, 0] >= log.truth.t[row], 0])
    assert run.errors.rmse < 0.12


def test_wrong_names_and_a_poor_start_need_no_screening(data):
    log, random = real(data, 5).log, np.random.default_rng(0)
    seen = np.where(random.random(len(log.seen)) < 0.1, random.choice(list(log.landmarks), len(log.seen)), log.seen)
    places = log.landmarks | {"11": log.landmarks["17"], "17": log.landmarks["11"]}
    start = log.truth.poses[0] + [0.5, -0.5, 0.4]
    run = wayfix.landmarks(replace(log, seen=seen, landmarks=places), start=start)
    assert run.errors.rmse < 0.12


def test_a_row_depends_only_on_earlier_readings(data):
    run = real(data, 1)
    log, early = run.log, run.log.sightings[:, 0] <= run.t[9999]
    part = replace(
        log, odometry=log.odometry[:10_000], sightings=log.sightings[early], seen=log.seen[early], truth=None
    )
    assert_array_equal(wayfix.landmarks(part, settings=run.settings).poses, run.poses[:10_000])


def test_an_ideal_sensor_is_found_ideal_and_the_wheels_are_calibrated():
    run = wayfix.landmarks(simulated(), start=(0, 0, 0))
    robot = run.settings.landmarks
    assert robot.distance_scale == pytest.approx(1.08, abs=0.015)
    assert (robot.range_depth, robot.range_scale, robot.error_memory) == pytest.approx((0, 1, 0), abs=0.015)
    assert robot.bearing_std == pytest.approx(0.02, rel=0.15)
    assert run.summary["nis_per_degree"] == pytest.approx(1, abs=0.1)
    assert run.summary["inside_95"] > 0.85
    assert run.errors.rmse < 0.05


@pytest.mark.parametrize(("size", "mount", "range_std"), [(1, (0.3, -0.15), 0.05), (20, (2.0, 0.0), 1.0)])
def test_a_sensor_off_the_centre_is_found_on_a_robot_of_any_size(size, mount, range_std):
    log, random = simulated(), np.random.default_rng(1)
    poses = log.truth.poses * [size, size, 1]
    places = {name: size * np.array(place) for name, place in PLACES.items()}
    ranges, bearings = range_bearing(compose(poses[::4].T, (*mount, 0)), *np.transpose([places[n] for n in log.seen]))
    sightings = np.column_stack([log.sightings[:, 0], random.normal(ranges, range_std), random.normal(bearings, 0.02)])
    truth = wayfix.Trajectory(log.truth.t, poses)
    log = wayfix.LandmarkLog(log.odometry * [1, size, 1], sightings, log.seen, places, truth)
    run = wayfix.landmarks(log, start=(0, 0, 0))
    assert (run.settings.landmarks.sensor_x, run.settings.landmarks.sensor_y) == pytest.approx(mount, abs=0.03 * size)
    assert run.errors.rmse < 0.06 * size
    assert not run.summary["doubts"]


def without_odometry(log, begin, end):
    since = log.odometry[:, :1] - log.odometry[0, 0]
    return replace(log, odometry=np.where((since >= begin) & (since < end), log.odometry * [1, 0, 0], log.odometry))


def errors_of(run):
    return np.hypot(*(run.poses - run.log.truth.at(run.t))[:, :2].T)


@pytest.mark.parametrize("how", [{}, {"filter": "ekf"}, {"filter": "particle"}, {"smooth": True}])
def test_it_says_so_and_recovers_when_odometry_drops_out(how):
    run = wayfix.landmarks(without_odometry(simulated(), 40, 60), start=(0, 0, 0), **how)
    errors = errors_of(run)
    print(
        f"{how}: at worst {errors.max():.2f} m, after it {errors[run.t > 65].max():.2f}",
        run.summary["odometry_failures"],
    )
    assert errors[run.status == "tracking"].max() < 1
    assert errors[run.t > 65].max() < 0.15
    assert (run.status[(run.t > 43) & (run.t < 58)] != "tracking").all()
    assert (run.status[(run.t < 35) | (run.t > 65)] == "tracking").all()
    assert run.settings.landmarks.distance_scale == pytest.approx(1.08, abs=0.02)
    assert "Sightings contradicted the odometry" in run.lines()[-2]


def truck(seed, seconds):
    """At 5 m/s past a pole every 25 m. A sensor 1.5 m ahead sees them at 5 Hz, and often only one."""
    random, t = np.random.default_rng(seed), np.arange(0, seconds, 0.05)
    speed, turn_rate = 5 + np.sin(t / 7), 0.12 * np.sin(t / 4 + seed)
    poses = [(0.0, 0.0, 0.0)]
    for distance, turn in 0.05 * np.column_stack([speed, turn_rate])[:-1]:
        poses.append(drive(*poses[-1], distance, turn))
    poses = np.array(poses)
    beside = poses[50::100].T
    x, y, _ = compose(beside, (0, random.choice([-7, 7], beside.shape[1]), 0))
    ranges, bearings = range_bearing(np.array(compose(poses[::4].T, (1.5, 0, 0)))[..., None], x, y)
    rows, seen = visible = np.nonzero((ranges < 30) & (np.abs(wrap(bearings)) < 1.2))
    readings = random.normal(ranges[visible], 0.15), random.normal(wrap(bearings[visible]), 0.01)
    odometry = np.column_stack([t, random.normal(speed, 0.1), random.normal(turn_rate, 0.01)])
    places = {str(name): place for name, place in enumerate(zip(x, y, strict=True))}
    sightings = np.column_stack([t[4 * rows], *readings])
    return wayfix.LandmarkLog(odometry, sightings, seen.astype(str), places, wayfix.Trajectory(t, poses))


@cache
def learned_truck():
    return wayfix.landmarks(truck(0, 120), start=(0, 0, 0))


def test_a_truck_is_as_unsure_as_the_mount_of_its_sensor():
    run = learned_truck()
    assert run.settings.landmarks.sensor_x == pytest.approx(1.5, abs=0.1)
    assert 0.01 < run.settings.landmarks.lasting_std < 0.15
    assert run.summary["inside_95"] > 0.9


@pytest.mark.parametrize("share", [0, 0.85, 1.15])
def test_a_truck_whose_odometry_errs_soon_stops_tracking(share):
    log = truck(1, 70)
    log.odometry[600:900, 1] *= share
    run = wayfix.landmarks(log, settings=learned_truck().settings)
    fooled = 0.05 * ((run.status == "tracking") & (errors_of(run) > 1)).sum()
    print(f"odometry at {share} of the speed: tracking while over 1 m off for {fooled:.1f} s")
    assert fooled < 2.5
    assert (run.status[run.t > 60] == "tracking").all()


def test_a_real_robot_recovers_from_a_dropout(data):
    run = wayfix.landmarks(without_odometry(real(data, 5).log, 500, 520), start=real(data, 5).log.truth.poses[0])
    errors, since = errors_of(run), run.t - run.t[0]
    print(f"robot 5: RMSE {run.errors.rmse:.3f} m, at worst {errors.max():.2f}", run.summary["odometry_failures"])
    assert errors[run.status == "tracking"].max() < 1
    assert np.sqrt(np.mean(errors[since > 540] ** 2)) < 0.08


def test_a_robot_that_was_carried_unseen_is_found_again():
    log = without_odometry(simulated(), 40, 60)
    seen = (log.sightings[:, 0] < 40) | (log.sightings[:, 0] >= 60)
    run = wayfix.landmarks(replace(log, sightings=log.sightings[seen], seen=log.seen[seen]), start=(0, 0, 0))
    errors = errors_of(run)
    assert errors.max() > 5
    assert errors[(run.status == "tracking") & (run.t > 62)].max() < 1
    assert errors[run.t > 70].max() < 0.15
    assert len(run.trajectory) == (run.status != "lost").sum()


@pytest.mark.parametrize(("delay", "how"), [(2, {}), (2, {"smooth": True}), (2, {"filter": "particle"}), (-1.3, {})])
def test_sightings_on_another_clock_are_corrected(delay, how):
    log = replace(simulated(), sightings=simulated().sightings + np.array([delay, 0, 0]))
    run = wayfix.landmarks(log, start=(0, 0, 0), **how)
    print(f"delay {delay} {how}: RMSE {run.errors.rmse:.3f} m")
    assert run.settings.landmarks.sighting_delay == pytest.approx(delay, abs=0.05)
    assert run.errors.rmse < 0.06
    assert run.summary["inside_95"] > 0.85
    assert any(line.startswith("Sightings are stamped") for line in run.lines())
    if not how:
        early = log.sightings[:, 0] <= run.t[999]
        part = replace(log, odometry=log.odometry[:1000], sightings=log.sightings[early], seen=log.seen[early])
        assert_allclose(wayfix.landmarks(part, settings=run.settings).poses, run.poses[:1000], atol=1e-5)


def test_no_filter_is_dead_reckoning():
    log, poses = simulated(), [(1.0, 2.0, 3.0)]
    for _, speed, turn_rate in log.odometry[:-1]:
        poses.append(drive(*poses[-1], speed * 0.05, turn_rate * 0.05))
    run = wayfix.landmarks(log, start=poses[0], filter="none")
    assert_allclose(run.poses[:, :2], np.array(poses)[:, :2], atol=1e-9)
    assert_allclose(run.poses, run.dead_reckoning)


def test_standing_still_adds_no_doubt():
    log = wayfix.LandmarkLog(np.column_stack([np.arange(600), np.zeros((600, 2))]), [], [], PLACES)
    run = wayfix.landmarks(log, start=(1, 2, 3))
    assert_allclose(run.poses[-1], [1, 2, 3])
    assert_allclose(run.covariances[-1], np.diag([0.04, 0.04, 0.01]), atol=1e-12)


def test_sightings_are_screened_by_landmark_and_range():
    log = simulated()
    screen = {"ignore": ["a"], "max_range": 6, "max_ranges": {"b": 3}, "learn": False}
    run = wayfix.landmarks(log, start=(0, 0, 0), settings={"landmarks": screen})
    limits = np.select([log.seen == "a", log.seen == "b"], [0, 3], 6)
    assert run.summary["skipped"]["screened"] == (log.sightings[:, 1] > limits).sum() > 200


def test_sightings_that_do_not_fit_are_reported():
    log = simulated()
    mirrored = wayfix.landmarks(replace(log, sightings=log.sightings * [1, 1, -1]), start=(0, 0, 0))
    assert "check the start" in mirrored.lines()[-1]


def test_the_command_on_tables_repeats_itself(command, open_report):
    log = simulated()
    save(replace(log, seen=np.where(np.arange(600) < 3, "<b>new", log.seen)), "log")
    outcome = command("landmarks", "log", "--start", "0,0,0", "--out", "a")
    assert "3 of unknown landmarks" in outcome.out
    assert command("landmarks", "log", "--settings", "a/settings.toml", "--out", "b", "--threads", 1).code == 0
    table = Path("a/estimates.csv").read_text()
    assert table == Path("b/estimates.csv").read_text()
    assert table.startswith("t,x,y,yaw,var_x,cov_xy,var_y,var_yaw,status\n")
    assert table.count("\n") == 2401
    assert open_report("a/report.html").locator(".js-plotly-plot").count() == 2


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("#1,3,0\n#2,-2,4\nTotal,1,4", {"#1": (3, 0), "#2": (-2, 4)}),
        ("# by the door, 2, 3\n#1,3,0\n#7,9,9\npost,1,1\nSUM,,", {"#1": (3, 0), "post": (1, 1)}),
    ],
)
def test_a_name_may_begin_like_a_comment_and_a_total_is_no_landmark(tmp_path, rows, expected):
    (tmp_path / "odometry.csv").write_text("t,speed,turn_rate\n0,1,0\n#1,5,5\n2,0,0\n")
    (tmp_path / "sightings.csv").write_text("landmark,t,range,bearing\n#1,1,2,0\n#1,1.5,,0\n")
    (tmp_path / "landmarks.csv").write_text(f"id,x,y\n{rows}\n")
    log = read_landmark_log(tmp_path)[0]
    assert (log.landmarks, log.seen.tolist(), len(log.odometry)) == (expected, ["#1", "#1"], 2)


def test_truth_files_are_not_needed_and_change_nothing(data, command):
    shutil.copytree(data / "mrclam6", "bare", ignore=shutil.ignore_patterns("Robot[2-5]*", "Robot1_Ground*"))
    Path("bare").chmod(0o755)
    run = real(data, 1)
    start = ",".join(map(str, run.settings.start.pose))
    assert command("landmarks", "bare", "--robot", 1, "--start", start, "--out", "a", "--no-report").code == 0
    assert "rmse" not in json.loads(Path("a/summary.json").read_text())
    assert_allclose(np.loadtxt("a/estimates.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3)), run.poses, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--robot 7 --start 0,0,0", "robot 7 is not in the folder; it has 1, 2, 3, 4, 5"),
        ("--start 0,0,0", "name a robot with --robot"),
        ("--robot 1", "give --start X,Y,YAW"),
        ("--robot 1 --start 0,0,0 --from 300", "--from 300 is not on the log's clock"),
        ("--robot 1 --start 0,0,0 --ignore 8,91", "no landmark is named 91"),
    ],
)
def test_bad_input_is_named(data, command, arguments, message):
    outcome = command("landmarks", data / "mrclam6", *arguments.split())
    assert outcome.code == 2
    assert message in outcome.err


def test_the_manual_on_landmarks_runs(data, run_snippets):
    save(simulated(), "tables")
    names = run_snippets("docs/landmarks.md", {"my-robot": "tables", "MRCLAM6": data / "mrclam6"})
    assert names["result"].poses.shape == (2400, 3)


@pytest.mark.parametrize("stds", [(0.4, 0.4), (0.55, 0.01), (0.8, 0.3), (3.0, 0.5)])
def test_the_chance_of_being_near_holds_for_thin_ellipses(stds):
    root = np.array([[0.6, -0.8], [0.8, 0.6]]) * stds
    errors = root @ np.random.default_rng(0).normal(size=(2, 200_000))
    assert chance_near((root @ root.T)[None])[0] == pytest.approx(np.mean(np.hypot(*errors) < 1), abs=0.01)
