"""From a robot's own files to a route that Nav2 takes, and what the user is told on the way."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.sim.world import draw_world

ENDS = "--start", "3,2", "--goal", "9,2"
QUICK = "--trials", 0, "--nodes", 200


@pytest.fixture
def maps(command):
    """A wall with a door of 0.7 m near the trip; in `two.yaml`, also one of 1.2 m far off."""
    for name, far in ("one.yaml", 0), ("two.yaml", 1.2):
        wayfix.save_map(draw_world((12, 8), [(6, 0, 6.1, 1.5), (6, 2.2, 6.1, 6), (6, 6 + far, 6.1, 8)]), name)


def summary(folder="wayfix-out/plan"):
    return json.loads(Path(folder, "summary.json").read_text())


def test_neobotixs_file_keeps_its_robot_out_of_a_narrow_door(command, maps, data, open_report):
    nav2 = "--settings", data / "amcl" / "neobotix_mpo700.yaml"
    code, _, err = command("plan", "one.yaml", *ENDS, *nav2)
    assert code == 2 and "a robot of 0.9 × 0.8 m: the widest way has a gap 0.70 m wide at 6.0" in err.splitlines()[-1]

    code, out, _ = command("plan", "two.yaml", *ENDS, *nav2, "--trials", 4)
    assert code == 0 and "Robot: wheeled, a polygon of 0.9 × 0.8 m.\n" in out
    assert np.loadtxt("wayfix-out/plan/route.csv", delimiter=",", skiprows=1)[:, 1].max() > 6.4
    assert "A shorter way has a gap 0.70 m wide" in summary()["reason"]
    text = open_report("wayfix-out/plan/report.html").inner_text("body")
    assert all(words in text for words in (summary()["reason"], summary()["verdict"], "0.9 × 0.8 m", "too narrow"))

    assert (
        command("plan", "two.yaml", "--settings", "wayfix-out/plan/settings.toml", "--no-report", "--out", "b").code
        == 0
    )
    assert json.loads(Path("b/summary.json").read_text()) == summary() | {"warnings": []}  # no Nav2 file to speak of
    for name in "path.yaml", "waypoints.yaml":
        assert Path("b", name).read_bytes() == Path("wayfix-out/plan", name).read_bytes()
    assert "a circle of radius 0.2 m.\n" in command("plan", "one.yaml", *ENDS, *nav2, "--radius", 0.2, *QUICK).out


def test_a_file_with_no_amcl_section_gives_its_radius(command, maps, data):
    code, out, _ = command("plan", "one.yaml", *ENDS, "--settings", data / "amcl" / "turtlebot4_nav2.yaml", *QUICK)
    assert code == 0 and "a circle of radius 0.185 m, with 0.01 m of padding.\n" in out
    assert summary()["robot"]["radius"] == pytest.approx(0.185)


@pytest.mark.parametrize("job", [("plan", *ENDS, *QUICK), ("survey", "--spacing", 1)])
def test_defaults_are_called_defaults(command, maps, job):
    out = command(job[0], "one.yaml", *job[1:], "--out", "a").out
    assert "radius 0.2 m (only a default" in out and "(only the default range, field of view, mount;" in out
    assert summary("a")["robot"]["defaults"] == ["shape", "range", "field of view", "mount", "drift"]
    assert "radius 0.2 m (only a default" in Path("a/report.html").read_text()
    given = "--footprint", "0.5,0.4", "--sensor", "sick", "--mount", "-0.1,0,3.14", "--drift", "0.1,0.1,0.1"
    out = command(job[0], "one.yaml", *job[1:], *given, "--no-report", "--out", "a").out
    assert "default" not in out and "within 80 m and 180°, from -0.1,0 on the base, facing 180°." in out


@pytest.mark.parametrize(
    "footprint",
    [
        "0.6,0.4",
        "0.6x0.4",
        "[[0.3, 0.2], [0.3, -0.2], [-0.3, -0.2], [-0.3, 0.2]]",
        "(.3,.2),(-.3,.2),(-.3,-.2),(.3,-.2)",
    ],
)
def test_the_forms_of_a_footprint(command, maps, footprint):
    assert (
        command("survey", "one.yaml", "--footprint", footprint, "--padding", 0.05, "--spacing", 1, "--no-report").code
        == 0
    )
    assert np.abs(summary("wayfix-out/survey")["robot"]["footprint"]) == pytest.approx(np.tile([0.35, 0.25], (4, 1)))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--footprint", "0.9"), "LENGTH,WIDTH"),
        (("--footprint", "0.9,-1"), "LENGTH,WIDTH"),
        (("--footprint", "[[1,1],[1,x],[0,0]]"), "planner.footprint.1.1"),
        (("--footprint", "900,800"), "planner.footprint"),
        (("--footprint", "30,1"), "past the limit of 170"),
        (("--footprint", "7,7"), "fits nowhere"),
        (("--footprint", "1,1", "--radius", 1), "not both"),
        (("--mount", "0.2,0"), "--mount takes X,Y,YAW"),
        (("--start-yaw", 90), "radians"),
        (("--like", "missing.bag"), "missing.bag"),
        (("--like", "one.yaml"), "one.yaml"),
    ],
)
def test_a_bad_robot_gets_one_line(command, maps, flags, words):
    code, _, err = command("plan", "one.yaml", *ENDS, *flags)
    assert code == 2 and words in err.splitlines()[-1]
    assert not Path("wayfix-out").exists()


@pytest.mark.parametrize(
    ("log", "reach", "fov", "mount"),
    [
        ("turtlebot4/macfirst_floor_take_2_mcap", 12, 360, (0.0039, 0, np.pi / 2)),
        ("neato/neato.bag", 5, 360, (-0.1016, 0, -np.pi)),
        ("fr079/fr079.clf.bz2", 36.7, 180, (-0.04, 0, 0)),
    ],
)
def test_like_takes_a_real_robots_laser(command, maps, data, log, reach, fov, mount):
    out = command("plan", "two.yaml", *ENDS, "--like", data / log, *QUICK, "--no-report").out
    robot = summary()["robot"]
    assert (robot["range"], robot["fov_deg"]) == (reach, fov) and robot["mount"] == pytest.approx(mount, abs=0.005)
    assert robot["defaults"] == ["shape", "drift"]
    assert ("claims 80 m, but no return" in out) == log.startswith("fr079")
    assert (
        command("plan", "two.yaml", "--settings", "wayfix-out/plan/settings.toml", "--no-report", "--out", "b").code
        == 0
    )
    assert Path("b/route.csv").read_bytes() == Path("wayfix-out/plan/route.csv").read_bytes()


def recording(laser, ranges):
    return wayfix.LaserLog.from_arrays(np.arange(5) / 8, np.zeros((5, 3)), np.tile(ranges, (5, 1)), laser)


def test_like_leaves_out_the_sector_that_the_robots_body_fills():
    room, angles = draw_world((6, 6), []), np.radians(np.arange(360) + 0.5)
    log = recording(
        wayfix.Laser(angles, 10, mount=(0.3, 0.1, 0.5), upside_down=True), np.where(angles < np.pi, 3 + angles, 0.05)
    )
    result = wayfix.survey(room, like=log, radius=0.4, spacing=2)
    planner = result.settings.planner
    assert result.summary["notes"] == ["Only 180° of the laser's view sees anything beyond the robot in arrays."]
    assert (planner.range, planner.fov_deg, planner.beams, planner.rate) == (10, 180, 180, 8)
    assert planner.mount == pytest.approx((0.3, 0.1, 0.5 - np.pi / 2), abs=1e-4)
    assert wayfix.survey(room, like=log, range=2, spacing=2).settings.planner.range == 2
    with pytest.raises(wayfix.InputError, match="sees nothing beyond the robot"):
        wayfix.survey(room, like=recording(wayfix.Laser(angles, 10), np.full(360, np.inf)))


def test_like_takes_no_marker_of_a_missing_return_for_the_laser_s_range():
    angles = np.radians(np.arange(360))
    log = recording(wayfix.Laser(angles, 100), np.where(np.arange(360) % 3, 2 + angles / 2, 81.9))
    assert wayfix.survey(draw_world((6, 6), []), like=log, spacing=2).settings.planner.range == pytest.approx(5.2)


def test_a_second_laser_is_named_and_a_tuned_mount_is_used():
    room, lasers = draw_world((6, 6), []), [wayfix.Laser(np.linspace(-1, 1, 9), name=name) for name in "ab"]
    scans = [wayfix.Scan(0.1 * k, (0, 0, 0), np.full(9, 2, "f4"), lasers[k % 2]) for k in range(6)]
    result = wayfix.survey(room, like=wayfix.LaserLog(lambda: iter(scans)), spacing=2)
    assert "Only a is counted on, not b" in str(result) and "Only a is counted on" in result.page().html()
    result = wayfix.survey(room, settings={"log": {"mount": (0.2, 0, 1)}}, spacing=2)
    assert result.summary["robot"]["mount"] == [0.2, 0, 1]


def as_message(store, kind, table):
    """A message from all of its fields, as the ros2 command makes one from YAML."""
    made = {}
    assert table.keys() == {name for name, _ in store.fielddefs[kind][1]}
    for name, (node, detail) in store.fielddefs[kind][1]:
        if node.name == "SEQUENCE":
            made[name] = [as_message(store, detail[0][1], one) for one in table[name]]
        elif node.name == "NAME":
            made[name] = as_message(store, detail, table[name])
        else:
            assert type(table[name]) is {"string": str, "float64": float}.get(detail[0], int)
            made[name] = table[name]
    return store.types[kind](**made)


def test_the_path_and_the_waypoints_are_the_route(command, maps):
    flags = "--footprint", "0.9,0.8", "--goal-yaw", -2, "--set", 'planner.map_frame="r1: map"', "--no-report"
    assert command("plan", "two.yaml", *ENDS, *flags, *QUICK, "--out", "a").code == 0
    rows = np.loadtxt("a/route.csv", delimiter=",", skiprows=1)[:, :3]

    store, kind = get_typestore(Stores.ROS2_JAZZY), "nav_msgs/msg/Path"
    message = as_message(store, kind, yaml.safe_load(Path("a/path.yaml").read_text()))
    message = store.deserialize_cdr(store.serialize_cdr(message, kind), kind)
    assert {message.header.frame_id, *(one.header.frame_id for one in message.poses)} == {"r1: map"}
    places = np.array([(one.pose.position.x, one.pose.position.y) for one in message.poses])
    turns = [[getattr(one.pose.orientation, axis) for axis in "xyzw"] for one in message.poses]
    yaws, (dx, dy) = Rotation.from_quat(turns).as_euler("zyx")[:, 0], np.diff(places, axis=0).T
    assert places[[0, -1]].tolist() == [[3, 2], [9, 2]] and np.hypot(dx, dy).max() < 0.0502
    assert np.hypot(dx, dy).sum() == pytest.approx(summary("a")["length"], abs=1e-3)
    assert yaws == pytest.approx([*np.arctan2(dy, dx), -2], abs=0.01)

    # As Nav2Panel::handleGoalLoader reads them.
    waypoints = list(yaml.safe_load(Path("a/waypoints.yaml").read_text())["waypoints"].values())
    yaws = Rotation.from_quat([np.roll(one["orientation"], -1) for one in waypoints]).as_euler("zyx")[:, 0]
    corners = rows[1:][np.abs(np.diff(rows[:, 2])) > 1e-9]
    assert np.column_stack([[one["pose"][:2] for one in waypoints], yaws]) == pytest.approx(corners, abs=1e-3)


def test_an_unsafe_route_is_nowhere_called_safe(command, data, open_report):
    out = command("plan", data / "hall" / "map.yaml", "--start", "3,3", "--goal", "22,16", "--trials", 2).out
    assert "\nbest found (not safe): " in out and "\nsafe" not in out and not summary()["safe"]
    page = open_report("wayfix-out/plan/report.html")
    names = page.locator(".legendtext").all_text_contents() + page.locator("td:first-child").all_text_contents()
    assert sum("best found (not safe)" in name for name in names) >= 4
    assert [name for name in names if name.startswith("safe")] == ["safe limit"]
    for name in "path.yaml", "waypoints.yaml":
        assert "No route is safe" in Path("wayfix-out/plan", name).read_text().splitlines()[0]


def test_drives_that_fail_overrule_the_prediction():
    result = wayfix.plan(draw_world((6, 6), []), (1, 1), (5, 1.5), trials=4, settings={"planner": {"arrival": 1e-4}})
    assert result.route.safe and not result.summary["safe"]
    assert result.lines()[-1].startswith("This route is not safe") and "best found (not safe): " in str(result)


def test_the_reason_for_a_longer_route(data):
    def reason(grid, *ends, **options):
        return wayfix.plan(grid, *ends, trials=0, **options).summary["reason"]

    hall, block = data / "hall" / "map.yaml", draw_world((8, 6), [(3, 0, 3.5, 3)])
    assert "longer than the shortest, which is not safe" in reason(hall, (3, 3), (36, 26))
    assert "so as to arrive uncertain by" in reason(hall, (3, 3), (36, 26), objective="goal")
    assert "at worst and not" in reason(hall, (3, 3), (36, 26), objective="worst")
    assert "to keep clear of walls" in reason(
        block, (1, 1), (6, 1), settings={"planner": {"deviations": 0.01, "margin": 0, "room": 0.8}}
    )
    assert "as short as any" in reason(block, (1, 4.5), (6, 4.5))
