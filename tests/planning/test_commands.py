import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wayfix
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.belief_roadmap import RoutePlanner
from wayfix.settings.file import resolve
from wayfix.sim.world import draw_world
from wayfix.studies.quadrotor import EXAMPLE

ENDS = "--start", "-3,1", "--goal", "5,1"


@pytest.fixture
def room(command):
    """12 × 8 m from -4,-1, with a block between the ends, a sealed closet and an unexplored patch."""
    cells = draw_world((12, 8), [(5, 1, 6, 3), (9.5, 5.5, 12, 5.55), (9.5, 5.5, 9.55, 8)]).cells.copy()
    cells[120:140, 20:40] = -1
    wayfix.save_map(OccupancyGrid(cells, 0.05, (-4, -1, 0)), "map.yaml")
    return "map.yaml"


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_plan_writes_a_route_that_its_settings_repeat(command, room, open_report):
    flags = "--drift", "0.04,0.01,0.03", "--range-std", 0.02, "--trials", 2, "--seed", 3, "--threads", 2
    assert command("plan", room, *ENDS, *flags, "--out", "a").out.endswith("clear of the walls.\n")
    assert Path("a/route.csv").read_text().startswith("x,y,yaw,std\n")
    rows = np.loadtxt("a/route.csv", delimiter=",", skiprows=1)
    assert rows[[0, -1], :2].tolist() == [[-3, 1], [5, 1]]
    steps = np.diff(rows[:, :2], axis=0)
    assert np.hypot(*steps.T).max() <= 0.25 + 1e-5
    assert rows[:-1, 2] == pytest.approx(np.arctan2(steps[:, 1], steps[:, 0]), abs=1e-3)
    assert summary("a")["arrived"] == 2
    assert command("plan", room, "--settings", "a/settings.toml", "--threads", 1, "--no-report", "--out", "b").code == 0
    for name in "route.csv", "summary.json", "settings.toml":
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    assert open_report("a/report.html").locator(".js-plotly-plot").count() == 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--start", "-9,1", "--goal", "5,1"), "the start -9,1 is off the map"),
        (("--start", "-3,1", "--goal", "1.1,1"), "the goal 1.1,1 is in a wall; the nearest free point is 0.775,"),
        (("--start", "-2.5,5.5", "--goal", "5,1"), "marks as unknown"),
        (("--start", "0.9,1", "--goal", "5,1"), "too near a wall"),
        (("--start", "-3,1", "--goal", "7,6"), "no way from the start to the goal"),
        (("--start", "-3,1"), "--goal"),
        (("--start", "-3,1,0", "--goal", "5,1"), "--start takes X,Y"),
        ((*ENDS, "--radius", 5), "fits nowhere"),
        ((*ENDS, "--nodes", 10**9), "planner.nodes"),
        ((*ENDS, "--fov-deg", 400), "planner.fov_deg"),
        ((*ENDS, "--drift", "-1,0,0"), "motion.along_std"),
        ((*ENDS, "--sensor", "camera"), "--landmarks"),
    ],
)
def test_bad_input_gets_one_line(command, room, flags, words):
    code, _, err = command("plan", room, *flags)
    assert code == 2 and words in err.splitlines()[-1]
    assert not Path("wayfix-out").exists()


@pytest.mark.parametrize("goal", [(1.1, 1), (50, 1), (7, 6)])
def test_bad_ends_are_refused_before_a_roadmap_is_built(room, monkeypatch, goal):
    monkeypatch.setattr(RoutePlanner, "__init__", lambda *_: pytest.fail("built"))
    with pytest.raises(wayfix.InputError, match="the goal"):
        wayfix.plan(room, (-3, 1), goal)


@pytest.mark.parametrize("job", [("plan", *ENDS, "--trials", 0), ("survey", "--spacing", 1)])
@pytest.mark.parametrize("stated", [{}, {"motion.along_std": 0.03, "start.yaw_std": 0.01}])
def test_written_settings_tighten_a_filter_only_where_the_user_did(command, room, job, stated):
    changes = [word for key, value in stated.items() for word in ("--set", f"{key}={value}")]
    assert command(job[0], room, *job[1:], *changes, "--no-report", "--out", "a").code == 0
    written, expected = resolve("a/settings.toml"), resolve(None, stated)
    for section in "motion", "start", "laser", "filter":
        assert getattr(written, section).model_dump() == getattr(expected, section).model_dump()
    assert command(job[0], room, "--settings", "a/settings.toml", "--no-report", "--out", "b").code == 0
    assert summary("a") == summary("b")


def test_landmarks_in_another_frame_are_refused(room):
    with pytest.raises(wayfix.InputError, match="no landmark is in range of the map"):
        wayfix.survey(room, landmarks=[(8500, 5250), (500_000, 4_000_000)])
    assert wayfix.survey(room, landmarks=[(8500, 5250), (0, 3)], spacing=1).summary["blind"] < 1


def test_the_nearest_free_point_is_free(command, room):
    for goal in "1.1,1", "7,6", "-20,30":
        advice = command("plan", room, "--start", "-3,1", "--goal", goal).err.split()[-1]
        assert command("plan", room, "--start", "-3,1", "--goal", advice, "--trials", 0, "--no-report").code == 0


@pytest.mark.parametrize(
    "options",
    [
        {"goal": (-3, 1)},
        {"goal": (-2.975, 1.025)},
        {"drift": (0, 0, 0), "settings": {"start": {"position_std": 0, "yaw_std": 0}}},
        {"radius": 0},
        {"nodes": 1},
        {"sensor": "sick"},
        {"sensor": "sonar"},
        {"range": 0.01},
        {"fov_deg": 360, "vehicle": "quadrotor"},
    ],
)
def test_unusual_but_valid_requests(room, options):
    options = {"start": (-3, 1), "goal": (5, 1), "nodes": 100, "trials": 1} | options
    result = wayfix.plan(room, **options)
    assert result.route.poses[[0, -1], :2].tolist() == [list(options["start"]), list(options["goal"])]
    assert np.isfinite(result.route.covariances).all() and not result.route.blocked.any()
    assert result.page().html()


@pytest.mark.parametrize("resolution", [0.02, 0.05, 0.4])
def test_keepout_mask_closes_a_passage_but_hides_no_wall(command, room, resolution):
    cells = np.zeros((round(3.2 / resolution), 1), bool)
    cells[:] = True  # a line one cell wide, from the block towards the top wall
    wayfix.save_map(OccupancyGrid(cells, resolution, (1.3, 2, 0)), "mask.yaml")
    result = wayfix.plan(room, (-3, 3), (5, 3), keepout="mask.yaml", trials=0, nodes=200)
    crossing = result.route.poses[np.abs(result.route.poses[:, 0] - 1.3).argmin(), 1]
    assert crossing > 5.4 or crossing < -0.2
    assert "keep-out" in command("plan", room, "--start", "1.31,4", "--goal", "5,3", "--keepout", "mask.yaml").err


def test_with_no_safe_route_the_best_is_shown_with_its_failure(command, data):
    code, out, _ = command("plan", data / "hall" / "map.yaml", "--start", "3,3", "--goal", "22,16", "--trials", 0)
    figures = summary("wayfix-out/plan")
    assert code == 0 and "No route is safe" in out and not figures["safe"]
    assert figures["failures"][-1]["to"] == pytest.approx(figures["length"])
    assert figures["goal_std"] < 0.6 * figures["shortest"]["goal_std"]
    assert "Where it is not safe" in Path("wayfix-out/plan/report.html").read_text()


def test_survey_tells_crates_from_bare_walls_and_open_floor(command, data, open_report):
    assert command("survey", data / "hall" / "map.yaml", "--spacing", 0.5, "--out", "a").code == 0
    field = np.load("a/field.npz")

    def at(name, x, y):
        return field[name][np.abs(field["y"] - y).argmin(), np.abs(field["x"] - x).argmin()]

    assert [at("kind", *place) for place in [(2.2, 13), (22, 2), (42, 15), (22, 16), (0.4, 29.4)]] == [2, 1, 1, 0, -1]
    assert at("gain", 22, 16) == 0 < at("gain", 22, 2) < at("gain", 2.2, 13)
    assert np.sin(at("weak_direction", 22, 2)) == pytest.approx(0, abs=0.02)
    assert at("weak_direction", 42, 15) == pytest.approx(np.pi / 2, abs=0.02)
    picture = Image.open("a/field.png")
    assert picture.size == (880, 640) and picture.getpixel((440, 600)) != picture.getpixel((440, 320))
    assert open_report("a/report.html").locator(".js-plotly-plot").count() == 2
    assert summary("a")["blind"] > 0.5
    assert wayfix.survey(data / "hall" / "map.yaml", sensor="sick", spacing=1).summary["localizes"] > 0.9


@pytest.mark.parametrize(
    "lane",
    [
        "x,y\n-3,3\n5,3.5\n",
        "My lane\r\nY [m];X [m]\r\n3;-3\r\n\r\n3,5;5\r\n",
        "-3 3\n-3 3\n5 3.5\n",
        "1 -3 3 0 0 0 0 1\n2 5 3.5 0 0 0 0 1\n",
    ],
)
def test_survey_scores_a_lane_however_it_is_saved(command, room, lane):
    Path("lane.txt").write_bytes(lane.encode())
    assert "is safe" in command("survey", room, "--route", "lane.txt", "--spacing", 1, "--no-report").out
    expected = wayfix.survey(room, route=[(-3, 3), (5, 3.5)], spacing=1).summary["route"]
    assert summary("wayfix-out/survey")["route"] == expected


def test_survey_names_what_is_wrong_with_a_lane(room):
    assert "the robot does not fit" in wayfix.survey(room, route=[(-3, 1), (5, 1)], spacing=1).lines()[-1]
    for lane, words in ([(-3, 1), (50, 1)], "point 2, 50,1, is off the map"), ([(-3, 1)], "two different points"):
        with pytest.raises(wayfix.InputError, match=words):
            wayfix.survey(room, route=lane)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_a_quadrotor_s_lane_keeps_its_turns_on_the_spot(room, jitter):
    lane = [(-3, 3.5, 0), (0, 3.5, 0), (0, 3.5 + jitter, 1), (jitter, 3.5, 2), (5, 3.5, 2)]
    poses = wayfix.survey(room, route=lane, vehicle="quadrotor", spacing=1).route.poses
    assert poses[poses[:, 0] < -0.1, 2] == pytest.approx(0) and poses[poses[:, 0] > 0.1, 2] == pytest.approx(2)
    assert poses[np.abs(poses[:, 0]) < 0.1] == pytest.approx(np.array([(0, 3.5, yaw) for yaw in range(3)]))


def test_a_quadrotor_that_turns_in_a_corridor_needs_no_more_room_for_it():
    grid, options = draw_world((1.1, 30), []), {"vehicle": "quadrotor", "fov_deg": 360, "spacing": 0.5}
    for turn in [], [(0.55, 15, 1)]:
        assert wayfix.survey(grid, route=[(0.55, 8, 0), (0.55, 15, 0), *turn], **options).route.safe


def test_each_seed_of_the_quadrotor_study_has_its_own_roadmaps():
    options = {"nodes": 10, "trials": 1, "hover": 1, "few_nodes": [8], "roadmaps": 2, "priors": 1}
    first, second = (wayfix.demo("quadrotor", options, seed=seed).summary["sampling"] for seed in (0, 1))
    assert first["uniform"] != second["uniform"]


def test_quadrotor_study(command, open_report):
    assert command("demo", "quadrotor", "--out", "a").code == 0
    figures = summary("a")
    rates = {name: route["arrival_rate"] for name, route in figures["routes"].items()}
    assert rates["safe"] == rates["goal"] == 1 and rates["shortest"] <= 0.5
    assert figures["hover"]["laser"] < 0.05 < figures["hover"]["dead_reckoning"] / 2
    assert np.mean(figures["sampling"]["sensor"]) < np.mean(figures["sampling"]["uniform"])
    assert figures["ukf"]["within_2_percent"] >= 0.95
    assert open_report("a/report.html").locator(".js-plotly-plot").count() == 8


def test_the_studys_example_runs(capsys):
    exec(EXAMPLE, {})
    assert [line.endswith("unsafe)") for line in capsys.readouterr().out.splitlines()][::2] == [True, False]


def test_manual(run_snippets, data):
    files = {name: data / "hall" / name for name in ("map.yaml", "map.png")}
    files["nav2_params.yaml"] = data / "amcl" / "turtlebot4_nav2.yaml"
    files["monday"] = data / "turtlebot4" / "macfirst_floor_take_2_mcap"
    names = run_snippets("docs/plan.md", files)
    assert names["route"].safe and names["result"].summary["arrival_rate"] >= 0.95
