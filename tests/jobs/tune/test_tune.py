"""Tuning recovers what a simulation put in, leaves alone what a log cannot tell, and does real logs no harm."""

import json
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml

import wayfix
from wayfix.core.trajectory import Trajectory
from wayfix.io.ros.writer import write_laser_bag
from wayfix.io.tum import read_tum
from wayfix.jobs.tune import job
from wayfix.settings.localize import LaserSettings, MotionSettings
from wayfix.settings.log import LogSettings
from wayfix.sim.robot import USUAL_MOTION, simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, draw_world, office

LASER = wayfix.Laser(np.linspace(-2.3, 2.3, 270), 12.0, mount=(0.1, 0.0, 0.0))
NOISES = ("along_std", "across_std", "yaw_std", "turn_std", "turn_slip_std")
GRID = office()
TOUR = follow(OFFICE_TOUR)
LAPS = follow(OFFICE_TOUR + (OFFICE_TOUR[-2::-1] + OFFICE_TOUR[1:]) * 2)


def log_of(scans, name="log"):
    return wayfix.LaserLog(lambda: iter(scans), name, len(scans))


def misreported(log, *, mount=LASER.mount, offset=0.0):
    """The log of a robot that states `mount`, and whose scans find their odometry `offset` after their stamps."""
    return log_of(list(wayfix.open_log(log, LogSettings(mount=mount, clock_offset=-offset))))


@cache
def stretched_tour():
    motion = USUAL_MOTION.model_copy(update={"distance_scale": 0.9})
    return log_of(list(simulated_log(GRID, TOUR, LASER, motion)))


@pytest.mark.parametrize(
    ("seed", "errors", "noises", "range_std", "yaw", "offset"),
    [
        (0, (1.08, 0.95, 0.03), (0.03, 0.015, 0.03, 0.04, 0.02), 0.02, 2.0, 0.0),
        (1, (0.85, 1.1, -0.05), (0.05, 0.03, 0.015, 0.08, 0.03), 0.05, -1.0, 0.064),
        (2, (1.0, 1.0, 0.0), (0.04, 0.02, 0.05, 0.06, 0.03), 0.01, 0.7, -0.3),
    ],
)
def test_it_recovers_a_simulated_robot(seed, errors, noises, range_std, yaw, offset):
    truth = dict(zip(("distance_scale", "turn_scale", "turn_bias", *NOISES), errors + noises, strict=True))
    noise = LaserSettings(range_std=range_std, hit_weight=0.8, short_weight=0.1, max_weight=0.04, random_weight=0.06)
    laser = replace(LASER, mount=(0.1, 0.0, np.radians(yaw)))
    log = simulated_log(GRID, LAPS, laser, MotionSettings(**truth, slip_chance=0), noise, seed)

    result = wayfix.tune(misreported(log, offset=offset), GRID, LAPS.poses[0])

    found = result.settings
    assert result.summary["odometry_scale"] == pytest.approx(truth["distance_scale"], rel=0.01)
    assert found.motion.turn_scale == pytest.approx(
        truth["turn_scale"], rel=3 * truth["turn_std"] / np.sqrt(50)
    )  # radians turned
    assert found.motion.turn_bias == pytest.approx(truth["turn_bias"], abs=0.01)
    for name in NOISES:
        assert getattr(found.motion, name) == pytest.approx(truth[name], rel=0.25), name
    assert found.laser.model_dump() == pytest.approx(noise.model_dump(), rel=0.25)
    assert np.degrees(found.log.mount[2]) == pytest.approx(yaw, abs=0.3)
    assert found.log.clock_offset == pytest.approx(offset, abs=0.01)
    before, after = result.summary["held_out"].values()
    assert after["position_drift"] < before["position_drift"]
    assert after["range_log_likelihood"] > before["range_log_likelihood"]


def test_a_clock_offset_of_seconds_is_found():
    result = wayfix.tune(misreported(simulated_log(GRID, TOUR, LASER), offset=1.23), GRID, TOUR.poses[0])
    assert result.settings.log.clock_offset == pytest.approx(1.23, abs=0.015)


def test_slips_are_counted_and_spoil_neither_scale_nor_noise():
    log = simulated_log(
        GRID,
        follow(OFFICE_TOUR + OFFICE_TOUR[-2::-1], rate=4),
        LASER,
        USUAL_MOTION.model_copy(update={"slip_chance": 0.05}),
    )
    motion = wayfix.tune(log, GRID, TOUR.poses[0]).settings.motion
    assert motion.slip_chance == pytest.approx(0.05, rel=0.4)
    assert motion.distance_scale == pytest.approx(1, abs=0.015)
    assert motion.along_std == pytest.approx(0.03, rel=0.3)


def test_the_lasers_position_is_measured_but_moved_only_on_request():
    log = misreported(simulated_log(GRID, TOUR, replace(LASER, mount=(0.16, -0.04, 0.0))))
    kept = wayfix.tune(log, GRID, TOUR.poses[0])
    assert kept.summary["values"]["log.mount.x"]["measured"] == pytest.approx(0.16, abs=0.015)
    assert (kept.settings.log.mount or LASER.mount)[:2] == (0.1, 0.0)
    moved = wayfix.tune(log, GRID, TOUR.poses[0], settings={"tune": {"mount_position": True}})
    assert moved.settings.log.mount[:2] == pytest.approx((0.16, -0.04), abs=0.015)


def test_a_straight_drive_leaves_turns_and_the_clock_alone():
    truth = follow([(1.5, 7.7), (22.5, 7.7)])
    log = simulated_log(GRID, truth, LASER, USUAL_MOTION.model_copy(update={"distance_scale": 1.1}))
    result = wayfix.tune(log, GRID, truth.poses[0], settings={"motion": {"turn_std": 0.0777}})
    alone = result.summary["left_alone"]
    assert all("turned less" in alone[f"motion.{name}"] for name in ("turn_std", "turn_scale", "turn_slip_std"))
    assert "log.clock_offset" in alone
    assert (result.settings.motion.turn_std, result.settings.motion.turn_scale) == (0.0777, 1.0)
    assert result.summary["odometry_scale"] == pytest.approx(1.1, rel=0.02)
    assert set(result.summary["amcl"]) == {"alpha2", "alpha3"}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_steady_driving_gives_no_clock_offset_by_chance(seed):
    truth = follow([(1.5, 7.7), (22.5, 7.7)])
    log = simulated_log(GRID, truth, LASER, seed=seed)
    assert wayfix.tune(log, GRID, truth.poses[0]).settings.log.clock_offset == 0


def test_scans_with_no_return_do_not_spoil_a_log():
    scans = list(simulated_log(GRID, TOUR, LASER, USUAL_MOTION.model_copy(update={"distance_scale": 1.1})))
    scans[8::64] = [scan._replace(ranges=np.full_like(scan.ranges, np.inf)) for scan in scans[8::64]]
    assert wayfix.tune(log_of(scans), GRID, TOUR.poses[0]).summary["odometry_scale"] == pytest.approx(1.1, rel=0.02)


def test_a_bare_corridor_tells_nothing_of_distance():
    corridor, truth = draw_world((80, 2.5), []), follow([(20, 1.2), (60, 1.2)])
    log = simulated_log(corridor, truth, LASER, USUAL_MOTION.model_copy(update={"distance_scale": 1.1}))
    result = wayfix.tune(log, corridor, truth.poses[0])
    assert {"motion.distance_scale", "motion.along_std"} <= set(result.summary["left_alone"])
    assert result.settings.motion.along_std == MotionSettings().along_std


@pytest.mark.parametrize("scans", [1, 3, 200])
def test_a_robot_that_stands_still_keeps_its_motion_settings(scans, tmp_path):
    truth = Trajectory(np.arange(scans) / 10, np.tile(TOUR.poses[0], (scans, 1)))
    result = wayfix.tune(simulated_log(GRID, truth, LASER), GRID, truth.poses[0])
    assert result.settings.motion == MotionSettings()
    assert result.settings.laser.range_std == pytest.approx(0.02 if scans == 200 else 0.03, rel=0.1)
    result.save(tmp_path)


def test_held_out_scans_have_no_say_in_the_values():
    """Odometry reads half as much again in the held-out stretches alone."""
    scans = list(stretched_tour())
    held = np.arange(len(scans)) * 20 // len(scans) % 5 == 2
    odometry = np.array([scan.odometry for scan in scans])
    odometry[1:, :2] = np.cumsum(np.diff(odometry[:, :2], axis=0) * np.where(held[1:], 1.5, 1)[:, None], axis=0)
    spoiled = [scan._replace(odometry=tuple(pose)) for scan, pose in zip(scans, odometry.tolist(), strict=True)]
    clean, result = (wayfix.tune(log, GRID, TOUR.poses[0]) for log in (stretched_tour(), log_of(spoiled)))
    assert result.summary["values"]["motion.distance_scale"]["measured"] == pytest.approx(
        clean.summary["odometry_scale"], abs=0.002
    )
    assert (
        result.summary["held_out"]["after"]["position_drift"]
        > 0.2
        > clean.summary["held_out"]["after"]["position_drift"]
    )


def test_noise_does_not_depend_on_where_the_spans_begin():
    track = wayfix.tune(stretched_tour(), GRID, TOUR.poses[0]).tracks["after"]
    motion, later = MotionSettings(distance_scale=0.9), replace(track)
    later.paces = track.paces[5:]
    for one, other in zip(job.fit_noise(track, motion).values(), job.fit_noise(later, motion).values(), strict=True):
        assert abs(one.value - other.value) < one.error / 4


def test_values_that_make_localizing_worse_are_taken_back(monkeypatch):
    """A mount that is measured wrongly stands in for whatever a real log may do to the fits."""
    fit = job.fit_calibration
    monkeypatch.setattr(job, "fit_calibration", lambda *both: fit(*both) | {"base.yaw": job.Measured(1.0, 0.001)})
    result = wayfix.tune(stretched_tour(), GRID, TOUR.poses[0])
    assert result.settings.log.mount is None
    assert "worse" in result.summary["left_alone"]["log.mount.yaw"]


def test_several_logs_pool_their_motion_and_one_from_elsewhere_is_skipped():
    elsewhere = draw_world((9, 7), [(2, 2, 3, 5), (6, 1, 8, 2)])
    stranger = replace(simulated_log(elsewhere, follow([(1, 1), (5, 1), (5, 6)]), LASER), name="stranger")
    scans = list(stretched_tour())
    result = wayfix.tune([log_of(scans[:600]), stranger, log_of(scans[600:])], GRID)
    assert result.summary["odometry_scale"] == pytest.approx(0.9, rel=0.015)
    assert [words.split(":")[0] for words in result.summary["skipped"]] == ["stranger"]
    with pytest.raises(wayfix.InputError, match="stranger: not learned from"):
        wayfix.tune(stranger, GRID)


def test_two_lasers_leave_the_mount_alone():
    rear = replace(LASER, mount=(-0.1, 0.0, np.pi), name="rear")
    motion = USUAL_MOTION.model_copy(update={"distance_scale": 0.9})
    pairs = zip(stretched_tour(), simulated_log(GRID, TOUR, rear, motion), strict=True)
    result = wayfix.tune(log_of([scan for pair in pairs for scan in pair]), GRID, TOUR.poses[0])
    assert "several lasers" in result.summary["left_alone"]["log.mount.yaw"]
    assert result.settings.log.mount is None
    assert result.summary["odometry_scale"] == pytest.approx(0.9, rel=0.015)


@pytest.fixture
def on_disk(command):
    write_laser_bag("run", stretched_tour())
    wayfix.save_map(GRID, "map.yaml")
    return "run", "--map", "map.yaml"


def test_the_command_writes_settings_that_repeat_it_and_suit_other_logs(command, on_disk, open_report):
    Path("robot.toml").write_text("[track]\nsmooth = true\n")
    assert command("tune", *on_disk, "--start", "1.5,7.7,0", "--settings", "robot.toml", "--out", "a").code == 0
    written = tomllib.loads(Path("a/settings.toml").read_text())
    assert json.loads(Path("a/summary.json").read_text())["odometry_scale"] == written["motion"]["distance_scale"] != 1
    assert written["track"]["smooth"]
    assert "start" not in written
    amcl = yaml.safe_load(Path("a/amcl.yaml").read_text())["amcl"]["ros__parameters"]
    assert all(isinstance(amcl[f"alpha{n}"], float) and amcl[f"alpha{n}"] > 0 for n in (1, 2, 3, 4))
    assert command("tune", *on_disk, "--settings", "a/settings.toml", "--out", "b", "--no-report").code == 0
    assert Path("b/settings.toml").read_text() == Path("a/settings.toml").read_text()
    assert "motion.distance_scale" in open_report("a/report.html").inner_text("main")


def test_simulate_and_plan_take_what_was_learned(tmp_path):
    wayfix.tune(stretched_tour(), GRID, TOUR.poses[0]).save(tmp_path, report=False)
    tuned, route = tmp_path / "settings.toml", {"start": TOUR.poses[0].tolist(), "waypoints": OFFICE_TOUR[1:]}
    twin = wayfix.simulate({"robot": route}, map=GRID, settings=tuned)
    assert wayfix.tune(twin.log, GRID, TOUR.poses[0]).summary["odometry_scale"] == pytest.approx(0.9, rel=0.025)
    planned = wayfix.plan(GRID, (1.5, 7.7), (21, 7.7), nodes=150, settings=tuned)
    assert planned.settings.motion == twin.settings.motion != MotionSettings()


def test_bad_input_is_one_line(command, on_disk):
    for arguments, words in [
        (["--map", "map.yaml"], "at least one log"),
        (["absent.bag", *on_disk], "absent.bag"),
        (["run", *on_disk, "--reference", "one.tum"], "one for each"),
    ]:
        outcome = command("tune", *arguments)
        assert (outcome.code, words in outcome.err, outcome.err.count("\n")) == (2, True, 1)


@cache
def real(folder):
    scans = list(wayfix.open_log(folder / f"{folder.name}.clf.bz2"))
    grid, start = wayfix.load_map(folder / "map.yaml"), np.loadtxt(folder / "start.txt", delimiter=",")

    def score(log, settings=None):
        return wayfix.localize(log, grid, start, reference=folder / "reference.tum", settings=settings).summary

    return scans, grid, start, score, score(log_of(scans))


@pytest.mark.parametrize("name", ["intel", "fr079"])
def test_a_clean_log_is_no_worse_for_tuning(data, name):
    scans, grid, start, score, default = real(data / name)
    # Learned from the first third alone, so most of what is scored is new to the settings.
    tuned = score(log_of(scans), wayfix.tune(log_of(scans[: len(scans) // 3]), grid, start).settings)
    assert tuned["rmse"] < 1.03 * default["rmse"]
    assert tuned["tracking"] > default["tracking"] - 0.002


def test_intel_with_stretched_odometry_is_as_good_as_clean(data):
    scans, grid, start, score, default = real(data / "intel")
    stretched = log_of(
        [one._replace(odometry=(1.25 * one.odometry[0], 1.25 * one.odometry[1], one.odometry[2])) for one in scans]
    )
    result = wayfix.tune(stretched, grid, start)
    assert score(stretched, result.settings)["rmse"] < 1.1 * default["rmse"]
    # The reference, which tuning never saw, gives the same scale over its straight steps.
    reference = read_tum(data / "intel" / "reference.tum")
    odometry = Trajectory(np.array([one.t for one in scans]), np.array([one.odometry for one in scans])).at(reference.t)
    true, reported = (np.hypot(*np.diff(poses[:, :2], axis=0).T) for poses in (reference.poses, odometry))
    straight = (true > 1) & (np.abs(np.diff(reference.poses[:, 2])) < 0.3)
    assert result.summary["odometry_scale"] == pytest.approx(
        np.median(true[straight] / reported[straight]) / 1.25, rel=0.01
    )


def test_the_manual(run_snippets, on_disk):
    write_laser_bag("monday", stretched_tour())
    names = run_snippets("docs/tune.md", {"tuesday": "monday", "wednesday": "monday"})
    assert names["tuned"].summary["odometry_scale"] == pytest.approx(0.9, rel=0.015)
