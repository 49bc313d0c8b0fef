import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import wayfix
from wayfix.geometry.se2 import between, wrap
from wayfix.io.tum import read_tum
from wayfix.maps.raycast import RayCaster
from wayfix.sim.robot import USUAL_LASER, USUAL_MOTION
from wayfix.sim.route import Course
from wayfix.sim.world import draw_world

EXACT = {
    "motion": dict.fromkeys(["along_std", "across_std", "yaw_std", "turn_std", "turn_slip_std"], 0),
    "laser": {"range_std": 1e-9, "short_weight": 0, "max_weight": 0, "random_weight": 0},
}
ROOM = {"size": [10, 8]}  # its inner faces are at x = 0.1 and 9.9, y = 0.1 and 7.9
FLAT = {"size": [14, 9], "boxes": [[3, 3, 5, 5], [9, 5.5, 11, 6.5]], "walls": [[7, 0, 7, 4], [11, 0, 14, 3]]}
TOUR = {"start": [1.5, 1.5, 0], "waypoints": [[6, 1.5], [6, 7.5], [12.5, 7.5]], "speed": 1.0}
STILL = {"start": [4, 3, 0], "commands": [{"duration": 2}]}


def ranges_of(run):
    return np.array([scan.ranges for scan in run.log])


def saved(scenario, name="scenario.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(tomli_w.dumps(scenario), encoding="utf-8")
    return name


def to_room_walls(x, y, heading):
    cos, sin = np.cos(heading), np.sin(heading)
    with np.errstate(divide="ignore"):
        return np.minimum(
            np.where(cos < 0, x - 0.1, 9.9 - x) / abs(cos), np.where(sin < 0, y - 0.1, 7.9 - y) / abs(sin)
        )


def test_commands_follow_the_differential_equation():
    commands = np.array([(1.0, 0.5, 2.0), (0.0, -1.0, 1.0), (-0.4, 0.0, 1.5), (0.7, -2.0, 4.0)])
    course, pose = Course((1.0, 2.0, 0.3), commands), [1.0, 2.0, 0.3]
    for (v, w, seconds), end in zip(commands, course.times[1:], strict=True):
        slope = lambda _, pose, v=v, w=w: (v * np.cos(pose[2]), v * np.sin(pose[2]), w)  # noqa: E731
        pose = solve_ivp(slope, (0, seconds), pose, rtol=1e-10, atol=1e-12).y[:, -1]
        assert between(course.at(np.array([end]))[0], pose) == pytest.approx((0, 0, 0), abs=1e-7)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), min_size=1, max_size=8), st.floats(-3, 3))
def test_every_waypoint_is_reached_by_the_shorter_turn(waypoints, yaw):
    course = Course.through((0.0, 0.0, yaw), waypoints, 0.5, 0.8)
    assert course.at(course.times[2::2])[:, :2] == pytest.approx(np.array(waypoints), abs=1e-9)
    assert (course.commands[::2, 2] * 0.8 <= np.pi + 1e-9).all()


@given(st.floats(0, np.pi), st.sampled_from([0.01, 0.1, 0.3]))
def test_a_wall_at_any_angle_has_its_thickness_and_no_gap(angle, thickness):
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    grid = draw_world((10, 10), [], 0.05, [[*(5 - 3 * along), *(5 + 3 * along)]], thickness)
    x, y = (5 - across + np.linspace(-2.9, 2.9, 500)[:, None] * along).T
    assert RayCaster(grid).ranges(x, y, angle + np.pi / 2) == pytest.approx(1 - thickness / 2, abs=0.075)


@pytest.mark.parametrize("upside_down", [False, True])
def test_ranges_are_those_of_the_true_mount_as_the_robot_moves_through_a_sweep(upside_down):
    angles = np.array([-100, 0, 15, 170])
    finder = {"angles_deg": angles.tolist(), "mount": [0.3, 0.1, 0.5], "mount_error": [0.05, 0, -0.1]}
    finder |= {"sweep_time": 0.08, "upside_down": upside_down}
    robot = {"start": [4, 2, 0], "commands": [{"speed": 1.0, "turn_rate": 0.5, "duration": 5}]}
    run = wayfix.simulate({"world": ROOM, "robot": robot, "rangefinders": [finder], **EXACT})
    yaw = 0.5 * (run.truth.t[:-1, None] + 0.02 * np.arange(4))
    x = 4 + 2 * np.sin(yaw) + 0.35 * np.cos(yaw) - 0.1 * np.sin(yaw)
    y = 4 - 2 * np.cos(yaw) + 0.35 * np.sin(yaw) + 0.1 * np.cos(yaw)
    expected = to_room_walls(x, y, yaw + 0.4 + np.radians(-angles if upside_down else angles))
    assert ranges_of(run)[:-1] == pytest.approx(expected, abs=2e-3)
    assert next(iter(run.log)).laser.mount == (0.3, 0.1, 0.5)


def test_readings_past_the_limits_are_marked_as_ros_marks_them():
    finder = {"angles_deg": [-90, 0, 90], "range_min": 3, "range_max": 5.5}
    run = wayfix.simulate({"world": ROOM, "robot": STILL, "rangefinders": finder, **EXACT})
    assert ranges_of(run)[0].tolist() == pytest.approx([-np.inf, np.inf, 4.9])


def test_a_person_walks_to_and_fro_and_hides_the_wall():
    robot = {"start": [2, 4, 0], "commands": [{"duration": 8}]}
    people = [{"waypoints": [[5, 2], [5, 6]], "radius": 0.25}, {"waypoints": [[1, 4]]}, {"waypoints": [[2, 4.1]]}]
    run = wayfix.simulate(
        {"world": ROOM, "robot": robot, "rangefinders": [{"angles_deg": [0, 180]}], "people": people, **EXACT}
    )
    aside = np.minimum(abs(run.truth.t - 2), abs(run.truth.t - 6))
    ahead = np.where(aside < 0.25, 3 - np.sqrt(abs(0.25**2 - aside**2)), 7.9)
    assert ranges_of(run) == pytest.approx(np.column_stack([ahead, np.full(81, 0.8)]), abs=1e-4)


def test_a_kidnapping_shows_in_the_scans_and_not_in_odometry():
    robot = {
        "start": [2, 2, 0],
        "commands": [{"speed": 0.5, "duration": 2}, {"speed": 0.3, "turn_rate": 0.2, "duration": 4}],
    }
    scenario = {"world": ROOM, "robot": robot, "rangefinders": [{"angles_deg": [0]}], "laser": EXACT["laser"]}
    kidnappings = [{"time": 3, "to": [7, 6, 3]}, {"time": 1.25, "to": [5, 5, -1]}]
    calm, run = wayfix.simulate(scenario), wayfix.simulate(scenario | {"kidnappings": kidnappings})
    assert run.truth.poses[30] == pytest.approx([7, 6, 3])
    assert run.truth.poses[13] == pytest.approx([5 + 0.025 * np.cos(1), 5 - 0.025 * np.sin(1), -1])
    assert run.dead_reckoning.poses == pytest.approx(calm.dead_reckoning.poses, abs=1e-6)
    assert np.array([scan.velocity for scan in run.log]) == pytest.approx(
        np.array([scan.velocity for scan in calm.log]), abs=1e-5
    )
    assert ranges_of(run)[:, 0] == pytest.approx(to_room_walls(*run.truth.poses.T), abs=1e-3)


def test_after_a_kidnapping_the_robot_makes_for_its_next_waypoint_or_takes_new_orders():
    robot = {"start": [1, 1, 0], "waypoints": [[3, 1], [3, 3], [6, 3]], "speed": 1, "rate": 100}
    scenario = {"world": ROOM, "robot": robot, "rangefinders": [{"beams": 1}]}
    path = wayfix.simulate(scenario | {"kidnappings": [{"time": 4.5, "to": [8, 7, 0]}]}).truth.poses[450:, :2]
    nearest = [np.hypot(*(path - waypoint).T).min() for waypoint in robot["waypoints"]]
    assert nearest == pytest.approx([2, 0, 0], abs=0.011)
    moved = {"time": 4.5, "to": [8, 7, 0], "commands": [{"speed": -1, "duration": 1}], "laps": 3}
    assert wayfix.simulate(scenario | {"kidnappings": [moved]}).truth.poses[-1] == pytest.approx([5, 7, 0])


def test_the_clock_offset_setting_undoes_the_robots():
    robot = {"start": [4, 2, 0], "commands": [{"speed": 1.0, "turn_rate": 0.5, "duration": 5}], "clock_offset": 0.2}
    run = wayfix.simulate({"world": ROOM, "robot": robot, **EXACT})
    mended = wayfix.open_log(run.log, wayfix.Settings(log={"clock_offset": 0.2}).log)
    assert [scan.odometry[2] for scan in run.log][2:] == pytest.approx(0.5 * (run.truth.t[2:] - 0.2))
    assert [scan.odometry[2] for scan in mended][:-2] == pytest.approx(0.5 * run.truth.t[:-2])


def test_odometry_has_the_scale_that_localize_takes_out():
    robot = {"start": [1, 1, 0], "commands": [{"speed": 1, "duration": 5}, {"turn_rate": 1, "duration": 1}]}
    motion = EXACT["motion"] | {"distance_scale": 1.25, "turn_scale": 0.5}
    run = wayfix.simulate({"world": ROOM, "robot": robot, "motion": motion})
    assert list(run.log)[-1].odometry == pytest.approx((4, 0, 2))


def test_settings_override_the_scenario_which_overrides_the_usual_robot():
    scenario = {"world": ROOM, "robot": STILL, "seed": 5, "motion": {"yaw_std": 0.2, "along_std": 0.3}}
    plain, tuned = wayfix.simulate(scenario), wayfix.simulate(scenario, settings={"motion": {"yaw_std": 0.1}}, seed=0)
    assert (plain.settings.seed, tuned.settings.seed) == (5, 0)
    assert tuned.settings.motion == USUAL_MOTION.model_copy(update={"yaw_std": 0.1, "along_std": 0.3})
    assert tuned.settings.laser == USUAL_LASER


def test_scans_depend_on_the_seed_and_not_on_the_threads_or_the_pass():
    scenario = {"world": FLAT, "robot": TOUR, "rangefinders": [{"beams": 7200}]}
    one, two = wayfix.simulate(scenario, threads=1), wayfix.simulate(scenario, threads=3)
    first = ranges_of(one)
    assert np.array_equal(first, ranges_of(two))
    assert np.array_equal(first, ranges_of(one))
    assert (first != ranges_of(wayfix.simulate(scenario, seed=1))).mean() > 0.9


@pytest.mark.parametrize(
    ("finders", "rmse"),
    [
        ([{"beams": 540, "fov_deg": 270, "mount": [0.2, 0, 0.3], "sweep_time": 0.05, "upside_down": True}], 0.03),
        ([{"fov_deg": 180}, {"fov_deg": 180, "mount": [0, 0, 3.14]}], 0.03),
        ([{"angles_deg": [-140, -90, -35, 0, 20, 90, 130, 180]}], 0.2),
    ],
)
def test_the_printed_command_localizes_what_was_written(command, finders, rmse):
    people = [{"waypoints": [[1, 6], [8, 6.5]]}]
    scenario = saved({"world": FLAT, "robot": TOUR, "rangefinders": finders, "people": people})
    outcome = command("simulate", scenario, "--out", "my rün", "--no-report")
    assert outcome.code == 0
    assert command(*shlex.split(outcome.out.splitlines()[-1])[1:], "--out", "found", "--no-report").code == 0
    run, summary = wayfix.simulate(scenario), json.loads(Path("found/summary.json").read_text())
    assert summary["scans"] == run.summary["scans"] == len(finders) * len(run.truth)
    assert summary["rmse"] < rmse
    assert np.array_equal(wayfix.load_map("my rün/map.yaml").cells, run.map.cells)
    assert abs(wrap(read_tum("my rün/truth.tum").poses - run.truth.poses)).max() < 1e-6
    if len(finders) == 1:
        for written, made in zip(wayfix.open_log("my rün/bag"), run.log, strict=True):
            assert np.array_equal(written.ranges, made.ranges)
            assert between(written.odometry, made.odometry) == pytest.approx((0, 0, 0), abs=1e-6)


def test_the_written_settings_repeat_the_run(command):
    scenario = saved({"world": FLAT, "robot": TOUR, "laser": {"range_std": 0.05}})
    assert command("simulate", scenario, "--seed", 4, "--set", "motion.yaw_std=0.2", "--out", "a").code == 0
    assert command("simulate", scenario, "--settings", "a/settings.toml", "--out", "b").code == 0
    for name in "bag/bag.mcap", "map.png", "truth.tum", "settings.toml", "report.html":
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    assert command("simulate", scenario, "--out", "a").code == 0
    assert Path("a/bag/bag.mcap").read_bytes() != Path("b/bag/bag.mcap").read_bytes()


def test_a_turned_map_far_from_the_origin_gives_the_same_readings(command):
    plain = draw_world((10, 8), [(6, 1, 7, 5)])
    Path("maps").mkdir()
    wayfix.save_map(wayfix.OccupancyGrid(plain.cells, 0.05, (500_000, 5_000_000, np.pi / 2)), "maps/far.yaml")
    commands = [{"speed": 0.5, "turn_rate": 0.3, "duration": 4}]
    near = {"robot": {"start": [2, 3, 0.1], "commands": commands}, "people": [{"waypoints": [[3, 6]]}], **EXACT}
    far = {"world": {"map": "far.yaml"}, "people": [{"waypoints": [[499_994, 5_000_003]]}], **EXACT}
    far["robot"] = {"start": [499_997, 5_000_002, 0.1 + np.pi / 2], "commands": commands}
    there, here = ranges_of(wayfix.simulate(saved(far, "maps/far.toml"))), ranges_of(wayfix.simulate(near, map=plain))
    assert np.isclose(there, here, atol=1e-3).mean() > 0.999


def test_the_report_replays_the_run(command, open_report):
    extras = {"people": [{"waypoints": [[1, 6], [8, 6.5]]}], "kidnappings": [{"time": 3, "to": [2, 1, 1]}]}
    assert command("simulate", saved({"world": FLAT, "robot": TOUR, **extras}), "--out", "run").code == 0
    page = open_report("run/report.html")
    robot = "document.querySelector('.plot')._fullData.at(-1).x[0]"
    assert page.evaluate(robot) == pytest.approx(1.85)
    page.locator("input[type=range]").press("End")
    page.wait_for_function(f"{robot} > 12.7")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"robot": TOUR | {"sped": 1}}, "unknown setting robot.sped; did you mean speed?"),
        ({"rangefinders": [{"fov": 90}]}, "unknown setting rangefinders.0.fov;"),
        ({"laser": {"short_weight": -0.1}}, "laser.short_weight: input should be greater than or equal to 0"),
        ({"robot": TOUR | {"start": [4, 4, 0]}}, "robot.start: 4, 4 is inside a wall"),
        (
            {"robot": TOUR | {"start": [40, 4, 0]}},
            "robot.start: 40, 4 is off the map, which spans x from 0.00 to 14.00 and y from 0.00 to 9.00",
        ),
        (
            {"robot": TOUR | {"waypoints": [[6, 1.5], [8, 1.5]]}},
            "robot.waypoints.1: the robot runs into a wall at 6.95, 1.5",
        ),
        (
            {"robot": TOUR | {"waypoints": [[2, 2], [6, 2], [6, 6]], "laps": 2}},
            "robot.waypoints.0: the robot runs into a wall at 5, 5",
        ),
        (
            {
                "robot": {
                    "start": [4, 1, 0],
                    "rate": 0.1,
                    "commands": [{"duration": 9}, {"speed": 1.2, "turn_rate": 1, "duration": 6.28}],
                }
            },
            "robot.commands.1: the robot runs into a wall at 4.89, 3",
        ),
        ({"robot": TOUR | {"commands": [{"duration": 1}]}}, "robot: give waypoints or commands, not both"),
        ({"robot": {"start": [1, 1, 0]}}, "robot: give waypoints or commands"),
        ({"robot": {"start": [1, 1, 0], "waypoints": [[1, 1]]}}, "robot: the run ends before its second scan"),
        ({"robot": TOUR | {"speed": 1e-5}}, "robot: scans in the run: 17,000,040 is past the limit"),
        ({"kidnappings": [{"time": 2, "to": [10, 6, 0]}]}, "kidnappings.0.to: 10, 6 is inside a wall"),
        ({"kidnappings": [{"time": 99, "to": [1, 1, 0]}]}, "kidnappings.0.time: the run ends at 20.93 s"),
        (
            {"kidnappings": [{"time": 8, "to": [4, 1, 0]}]},
            "robot.waypoints.1: after the kidnapping at 8 s, the robot runs",
        ),
        ({"people": [{"waypoints": [[1, 4], [6, 4]]}]}, "people.0.waypoints.1: on the way there, the person runs into"),
        ({"world": FLAT | {"boxes": [[1, 1, 20, 2]]}}, "world.boxes.0: it reaches past the floor"),
        ({"world": {"size": [1e5, 1e5]}}, "world.size: cells in the map"),
        ({"world": {"map": "absent.yaml"}}, "absent.yaml: No such file"),
        ({"world": FLAT | {"map": "absent.yaml"}}, "world: a world with a map takes no boxes"),
        ({"rangefinders": [{"angles_deg": [5, 5]}]}, "rangefinders.0: angles_deg must differ"),
    ],
)
def test_a_bad_scenario_is_refused_in_one_line_that_names_the_key(command, change, message):
    outcome = command("simulate", saved({"world": FLAT, "robot": TOUR} | change))
    assert outcome.code == 2
    assert outcome.err.splitlines()[-1].startswith(f"wayfix: scenario.toml: {message}")
    assert not Path("wayfix-out").exists()


def test_the_manual(run_snippets, data):
    names = run_snippets(
        "docs/simulate.md", {"depot.yaml": data / "maps/depot.yaml", "depot.pgm": data / "maps/depot.pgm"}
    )
    assert names["errors"][360] < names["errors"][4]
