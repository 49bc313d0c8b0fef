import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wayfix
from wayfix.evaluation.consistency import inside_ellipses
from wayfix.models.tracked import radar_of_straight

SYNTHETIC = "udacity/obj_pose-laser-radar-synthetic-input.txt"
TARGETS = {
    SYNTHETIC: [0.09, 0.10, 0.40, 0.30],
    "udacity/sample-laser-radar-measurement-data-1.txt": [0.09, 0.09, 0.65, 0.65],
    "udacity/sample-laser-radar-measurement-data-2.txt": [0.20, 0.20, 0.55, 0.55],
}


def rmse(result):
    return np.sqrt(np.mean((result.states[:, :4] - result.log.truth) ** 2, axis=0))


def simulated(path, t, seed=0, lidar_std=0.15, radar_std=(0.3, 0.03, 0.3)):
    """Alternate lidar and radar returns of an object at path(t)."""
    random, radar = np.random.default_rng(seed), np.arange(len(t)) % 2 == 1
    truth = np.column_stack([*path(t), *((np.array(path(t + 1e-4)) - path(t)) / 1e-4)])
    polar = np.transpose(radar_of_straight(truth.T)) + random.normal(size=(len(t), 3)) * radar_std
    lidar = truth[:, :3] + random.normal(size=(len(t), 3)) * [lidar_std, lidar_std, np.nan]
    return wayfix.TrackLog(t, radar, np.where(radar[:, None], polar, lidar), truth)


@pytest.mark.parametrize("filter", ["ukf", "ekf"])
@pytest.mark.parametrize("name", TARGETS)
def test_udacity_logs_meet_their_targets(data, name, filter):
    result = wayfix.track(data / name, filter=filter)
    assert (rmse(result) <= TARGETS[name]).all()
    assert_allclose(list(result.summary["truth_rmse"].values()), rmse(result))


def test_smoothing_helps_and_ctrv_beats_constant_velocity(data):
    turning, smoothed, straight = (
        rmse(wayfix.track(data / SYNTHETIC, **how)) for how in ({}, {"smooth": True}, {"model": "cv"})
    )
    assert (smoothed < 0.7 * turning).all()
    assert turning.sum() < straight.sum() < 1.1


def stop_and_go(t):
    return 10 + 3 * np.clip(t - 5, 0, 5) - np.clip(t - 28, 0, 9), 4 * np.clip(t - 17, 0, 6) - 5


PATHS = {
    "north": lambda t: (t * 0 + 8, 5 * t - 60),
    "fast, behind the radar": lambda t: (t * 0 - 20, 400 - 30 * t),
    "still": lambda t: (t * 0 + 5, t * 0 + 5),
    "tight circle": lambda t: (10 + 3 * np.cos(1.5 * t), 3 * np.sin(1.5 * t)),
    "through the sensors": lambda t: (2 * t - 30, t * 0),
}


@pytest.mark.parametrize("filter", ["ukf", "ekf"])
@pytest.mark.parametrize("name", PATHS)
def test_the_track_beats_the_lidar_however_the_object_moves(name, filter):
    result = wayfix.track(simulated(PATHS[name], np.arange(800) * 0.05), filter=filter)
    assert rmse(result)[:2].max() < 0.15


def test_an_object_that_never_manoeuvres_pays_little_for_the_chance():
    """A lone CTRV filter with learned noises has 0.047 m."""
    log = simulated(lambda t: (30 + 20 * np.cos(t / 4), 20 * np.sin(t / 4)), np.arange(4000) * 0.05)
    assert np.hypot(*rmse(wayfix.track(log))[:2]) < 0.05


@pytest.mark.parametrize("lag", [0.0, 0.1])
def test_a_late_range_rate_is_found(lag):
    def path(t):
        return 40 + 10 * np.cos(t / 2), 10 * np.sin(t / 2)

    t = np.arange(1000) * 0.1
    log = simulated(path, t, radar_std=(0.3, 0.03, 0.05))
    late = np.column_stack([log.truth[:, :2], simulated(path, t - lag).truth[:, 2:]])
    log.values[log.radar, 2] += (radar_of_straight(late.T)[2] - radar_of_straight(log.truth.T)[2])[log.radar]
    assert wayfix.track(log).settings.track.rate_lag == pytest.approx(lag, abs=0.02)


@pytest.mark.parametrize(("how", "limit"), [({}, 0.2), ({"filter": "ekf"}, 0.2), ({"model": "cv"}, 0.12)])
def test_sudden_sideways_starts_are_followed_and_suit_constant_velocity(how, limit):
    assert rmse(wayfix.track(simulated(stop_and_go, np.arange(800) * 0.05), **how))[:2].max() < limit


@pytest.mark.parametrize("filter", ["ukf", "ekf"])
@pytest.mark.parametrize(
    ("speed", "step", "lidar_std", "radar_std"),
    [
        (5, 0.05, 1.0, (0.3, 0.03, 0.3)),
        (5, 0.05, 4.0, (3, 0.1, 2)),
        (5, 0.05, 0.003, (0.01, 0.001, 0.01)),
        (5, 1.0, 0.15, (0.3, 0.03, 0.3)),
        (250, 1.0, 30.0, (50, 0.005, 2)),
    ],
)
def test_noise_is_learned_at_any_scale(speed, step, lidar_std, radar_std, filter):
    def path(t):
        return speed * (20 + t), speed * (30 + 6 * np.sin(t / 12))

    for seed in range(3):
        result = wayfix.track(simulated(path, np.arange(600) * step, seed, lidar_std, radar_std), filter=filter)
        learned, offsets = result.summary["learned"], result.states[:, :2] - result.log.truth[:, :2]
        assert_allclose([learned["lidar_std"], learned["range_std"]], [lidar_std, radar_std[0]], rtol=0.3)
        assert not result.summary["restarts"]
        assert np.median(np.hypot(*offsets.T)) < 2 * lidar_std


@pytest.mark.parametrize("factor", [1, -1, 180 / np.pi])
def test_bearings_in_degrees_or_clockwise_are_reported(factor):
    log = simulated(PATHS["north"], np.arange(400) * 0.05)
    log.values[log.radar, 1] *= factor
    assert ("Do not trust" in wayfix.track(log).lines()[-1]) == (factor != 1)


def test_a_lidar_that_freezes_is_contradicted_by_the_radar():
    t = np.arange(1200) * 0.05
    log = simulated(lambda t: (30 + 10 * np.cos(0.3 * t), 10 * np.sin(0.3 * t)), t)
    frozen = np.flatnonzero(~log.radar & (t >= 25) & (t < 35))
    log.values[frozen] = log.values[frozen[0]]
    result = wayfix.track(log)
    assert result.lines()[-1].startswith("Do not trust this track: the radar contradicts it from 25.")
    assert not result.summary["trusted"]


def test_gaps_and_wild_returns_do_not_lose_the_track():
    t = np.arange(900) * 0.05 + np.repeat([0, 3, 100], 300)
    log = simulated(lambda t: (30 + 20 * np.cos(0.2 * t), 20 * np.sin(0.4 * t)), t)
    log.values[50::37, 0] += 25
    result = wayfix.track(log)
    errors = np.hypot(*(result.states[:, :2] - log.truth[:, :2]).T)
    assert np.sqrt(np.mean(errors**2)) < 0.25
    assert (result.track.weights[50::37] < 0.1).all()


def test_a_calm_start_does_not_lose_a_later_manoeuvre():
    def path(t):
        return 20 + t / 2, 10 + 5 * (1 - np.cos(np.clip(t - 200, 0, 10 * np.pi)))

    log = simulated(path, np.arange(6000) * 0.05)
    learned, calm = wayfix.track(log), wayfix.track(log, settings=wayfix.track(log[:1000]).settings)
    assert rmse(learned)[:2].max() < 0.15  # the lidar's own noise
    assert learned.summary["restarts"] == calm.summary["restarts"] == 0
    assert rmse(calm)[:2].max() < 0.3
    assert rmse(wayfix.track(log, settings=learned.settings, smooth=True))[:2].max() < rmse(learned)[:2].max()


@pytest.mark.parametrize(("radar_at", "limit"), [((-100, -100), 2.93), ((200, 100), 2.1), ((0, -300), 3.2)])
def test_a_real_car_is_tracked_as_well_as_by_the_best_constant_velocity_ekf(data, radar_at, limit):
    """The rival is told the radar's noise, and its process noise is chosen against the truth."""
    gps = np.genfromtxt(data / "rtk-drive/gps.csv", delimiter=",", names=True)
    north, east = (np.radians(gps[name] - gps[name][0]) * 6.37e6 for name in ("lat", "lon"))
    places = np.column_stack([east * np.cos(np.radians(gps["lat"][0])), north]) - radar_at
    truth, noise = np.column_stack([places, gps["ve"], gps["vn"]]), (1, 0.01, 0.2)
    values = np.random.default_rng(0).normal(np.transpose(radar_of_straight(truth.T)), noise)
    log = wayfix.TrackLog(gps["t"], np.ones(len(gps)), values, truth)

    def error(xy):
        return np.sqrt(np.mean(np.sum((xy[:, :2] - places) ** 2, axis=1)))

    def rival(speed_std):
        motion = wayfix.motions.constant_velocity(speed_std)
        ekf = wayfix.make_filter(motion, wayfix.Gaussian([*log.positions()[0], 0, 0], [4, 4, 100, 100]), "ekf")
        return error(ekf.run(wayfix.Readings(wayfix.sensors.radar(motion.space, *noise), values, log.t)).mean)

    result, best = wayfix.track(log), min(map(rival, (0.5, 1, 1.5, 2, 3)))
    smoothed = error(wayfix.track(log, settings=result.settings, smooth=True).states)
    inside = inside_ellipses(result.states[:, :2] - places, result.covariances)
    print(f"returns {error(log.positions()):.2f} m, EKF {best:.2f}, track {error(result.states):.2f}", end="")
    print(f" with {inside:.0%} inside its ellipse, smoothed {smoothed:.2f}")
    assert error(result.states) < min(1.05 * best, limit)
    assert smoothed < 0.6 * best
    assert inside > 0.88


@pytest.mark.parametrize("step", [0.05, 0.5])
@pytest.mark.parametrize("path", [stop_and_go, lambda t: (20 + t / 2, 15 - 5 * np.cos(np.clip(t - 20, 0, 10 * np.pi)))])
def test_smoothing_is_stable_through_sudden_manoeuvres(path, step):
    live = wayfix.track(simulated(path, np.arange(800) * step))
    assert (rmse(wayfix.track(live.log, settings=live.settings, smooth=True))[:2] < 0.8 * rmse(live)[:2]).all()


def test_one_sensor_is_enough_and_both_are_better(data):
    both, lidar, radar = (
        rmse(wayfix.track(data / SYNTHETIC, settings={"track": {"sensors": name}}))[:2].sum()
        for name in ("both", "lidar", "radar")
    )
    assert both < lidar < radar < 0.45


def test_a_row_depends_only_on_earlier_lines(data):
    for name in TARGETS:
        whole = wayfix.track(data / name)
        for count in (1, 3, 6, 101):
            assert_array_equal(wayfix.track(whole.log[:count], settings=whole.settings).states, whole.states[:count])


def test_lines_out_of_order_keep_their_rows(data):
    whole = wayfix.track(data / SYNTHETIC)
    order = np.random.default_rng(0).permutation(len(whole.t))
    assert_array_equal(wayfix.track(whole.log[order]).states, whole.states[order])


def test_the_command_repeats_itself_and_needs_no_truth(data, command, open_report):
    outcome = command("track", data / SYNTHETIC, "--out", "a")
    assert outcome.code == 0
    assert "Learned noise: speed_std" in outcome.out
    rows = [line.split() for line in (data / SYNTHETIC).read_text().splitlines()]
    Path("bare.txt").write_text("\n".join(" ".join(row[: 4 + (row[0] == "R")]) for row in rows))
    lines = [f"{r[3]},{r[1]},{r[2]},,," if r[0] == "L" else f"{r[4]},,,{r[1]},{r[2]},{r[3]}" for r in rows]
    Path("named.csv").write_text("\n".join(["Time,X,Y,Range,Bearing,Range rate", *lines]))
    expected = Path("a/estimates.csv").read_text()
    assert expected.startswith("t,x,y,vx,vy,yaw,yaw_rate,")
    assert expected.count("\n") == 501
    for arguments in ["bare.txt"], ["named.csv"], ["bare.txt", "--settings", "a/settings.toml"]:
        assert command("track", *arguments, "--out", "b", "--no-report").code == 0
        assert Path("b/estimates.csv").read_text() == expected
    assert json.loads(Path("b/summary.json").read_text())["learned"] == {}
    assert open_report("a/report.html").locator(".js-plotly-plot").count() == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("L 1 abc 3000", "line 3, column 3: 'abc' is not a finite number"),
        ("R 1 2 3000", "line 3: 4 cells; expected R range bearing rate t"),
        ("X 1 2 3000", "line 3, column 1: 'X' is no sensor"),
    ],
)
def test_an_unreadable_line_is_named(command, line, message):
    Path("log.txt").write_text(f"L 1 2 1000\nR 1 2 3 2000\n{line}\nL 1 2 4000\n")
    outcome = command("track", "log.txt")
    assert outcome.code == 2
    assert f"log.txt, {message}" in outcome.err


def test_the_manual_on_tracking_runs(data, run_snippets):
    assert run_snippets("docs/track.md", {"returns.txt": data / SYNTHETIC})["result"].states.shape == (500, 6)
