"""`wayfix ros localize` in a process of its own, against a real rclpy."""

import os
from dataclasses import replace
from pathlib import Path
from textwrap import indent

import numpy as np
import psutil
import pytest
from bond.msg import Status
from lidar_cases import blinded, kidnapped, office_tour
from nav2_msgs.msg import ParticleCloud
from nav2_msgs.srv import SetInitialPose
from rclpy.qos import qos_profile_sensor_data
from ros_peer import ACTIVATE, CLEANUP, CONFIGURE, DEACTIVATE, Nav2, planar, stamp_of
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_srvs.srv import Empty

import wayfix
from wayfix.geometry.se2 import between, compose
from wayfix.geometry.se3 import in_space
from wayfix.io.ros import packing
from wayfix.io.ros.writer import typestore

TURTLEBOT_START = (6.448, -8.874, 1.715)


@pytest.fixture(scope="module")
def tour():
    return office_tour()


def errors(poses, truth):
    return np.hypot(*(poses - truth)[:, :2].T)


def start_parameters(pose):
    values = {"set_initial_pose": "true"} | {
        f"initial_pose.{name}": float(value) for name, value in zip(("x", "y", "yaw"), pose, strict=True)
    }
    return [word for name, value in values.items() for word in ("-p", f"{name}:={value}")]


@pytest.mark.parametrize("start", [TURTLEBOT_START, None], ids=["given", "searched"])
def test_the_turtlebot_bag_gives_what_localize_gives(data, start):
    bag, grid = data / "turtlebot4/macfirst_floor_take_2", wayfix.load_map(data / "turtlebot4/mac_1st_floor_9_23.yaml")
    replayed, scans = wayfix.localize(bag, grid, start), list(wayfix.open_log(bag))
    with AnyReader([bag], default_typestore=typestore()) as reader:
        records = [(one.topic[1:], bytes(raw)) for one, _, raw in reader.messages()]
    with Nav2(f"tb4_{bool(start)}", "-p", "base_frame_id:=base_link") as robot:
        robot.bring_up(grid)
        if start:
            robot.click(start)
        for topic, raw in records:  # as recorded: the first scans come before any tf
            if topic in ("tf", "tf_static", "scan"):
                robot.send(topic, raw)
            if topic == "scan":  # so that the node's queue cannot overflow
                robot.state()
        robot.idle(0.5)
        poses = robot.poses(scans)
        stamps = {packing.stamp_of(raw) for topic, raw in records if topic == "scan"}
        assert {stamp_of(one) - 10**9 for one in robot.transforms["map", "odom"]} <= stamps
        assert {stamp_of(one) for one in robot.heard["amcl_pose"]} <= stamps
    first = np.flatnonzero(np.isfinite(poses[:, 0]))[0]
    assert first <= (0 if start else np.argmax(replayed.status == "tracking")) + 3
    apart = errors(poses, replayed.poses)[first:]
    print(f"{first=} {np.isfinite(apart).mean()=} {np.nanpercentile(apart, [50, 95, 100])=}")
    assert np.isfinite(apart).mean() >= 0.99
    assert np.nanmedian(apart) <= 0.01
    assert np.nanpercentile(apart, 95) <= 0.05


def test_a_kidnapping_a_new_map_a_search_and_a_looping_bag(tour):
    case = kidnapped(tour, slice(0, 60), slice(300, 400))
    with Nav2("kidnap", *start_parameters(case.truth[0])) as robot:
        robot.bring_up(case.grid)
        assert errors(robot.drive(case.scans[:60]), case.truth[:60]).max() < 0.15
        assert robot.last("status") == "tracking"
        held = robot.poses(case.scans[59:60])[0]
        moved = robot.drive(case.scans[60:61])  # a latched topic keeps only its latest, and the loss lasts one scan
        robot.until(lambda: robot.last("status") == "lost" and "is moved" in robot.last("cause"))
        poses = np.vstack([moved, robot.drive(case.scans[61:120])])
        robot.until(lambda: robot.last("status") == "tracking")
        # Each pose is either the old one carried on by odometry, or the right one.
        carried = np.array(
            [compose(held, between(case.scans[59].odometry, one.odometry)) for one in case.scans[60:120]]
        )
        found = errors(poses, case.truth[60:120]) < 0.3
        assert (found | (errors(poses, carried) < 0.3)).all()
        assert not found[0]
        assert found[found.argmax() :].all()
        reports = [one for array in robot.heard["/diagnostics"] for one in array.status]
        assert {one.level for one in reports if "is moved" in one.message and "lost" in one.message} == {b"\2"}
        assert reports[-1].level == b"\0"

        shift = (30.0, -12.0, 0.7)
        robot.serve(replace(case.grid, origin=compose(shift, case.grid.origin)))
        truth = np.column_stack(compose(shift, case.truth.T))
        assert errors(robot.drive(case.scans[120:]), truth[120:])[-1] < 0.15
        assert robot.last("status") == "tracking"

        robot.transforms.clear()
        assert errors(robot.drive(case.scans[:60]), truth[:60])[-1] < 0.15  # the clock jumps back

        robot.call(Empty, "reinitialize_global_localization")
        truth, robot.transforms["map", "odom"] = np.column_stack(compose(shift, tour.truth[60:110].T)), []
        assert errors(robot.drive(blinded(tour.scans[60:62], range(2))), truth[:2]).max() < 0.3  # it is held
        assert robot.last("status") == "lost"
        assert errors(robot.drive(tour.scans[62:110]), truth[2:]).max() < 0.3
        assert robot.last("status") == "tracking"


def test_the_lifecycle_and_the_bond(tour, data):
    def beats(active=True):
        return [one for one in robot.heard["bond"] if one.instance_id != "manager" and one.active == active]

    with Nav2("life", "--params-file", nested(data / "amcl/nav2_params.yaml", "life")) as robot:
        assert robot.state() == "unconfigured"
        for invalid in (DEACTIVATE, CLEANUP, ACTIVATE, 99):
            assert not robot.change(invalid)
        assert not beats()
        robot.bring_up()
        assert "no map has come on /life/map" in robot.last("cause")
        robot.until(lambda: len(beats()) > 2)
        assert {one.id for one in beats()} == {"amcl"}
        robot.click(tour.truth[0], variance=0.25)
        robot.serve(tour.grid)
        assert errors(robot.drive(tour.scans[:30]), tour.truth[:30]).max() < 0.15
        assert not robot.change(CONFIGURE)

        assert robot.change(DEACTIVATE)
        robot.until(lambda: beats(active=False) and robot.last("cause") == "the node is not active")
        robot.until(lambda: (robot.last("status"), robot.last("confidence")) == ("lost", 0))
        for scan in tour.scans[30:40]:
            robot.send_odometry(scan)
            robot.send_scan(scan)
        robot.idle(0.3)
        assert np.isnan(robot.poses(tour.scans[30:40])).all()
        assert robot.change(CLEANUP)
        robot.until(lambda: not robot.publishers["scan"].get_subscription_count())

        robot.bring_up()
        robot.until(lambda: robot.log.count("A map of") == 2)  # from the latched topic
        assert errors(robot.drive(tour.scans[40:70]), tour.truth[40:70]).max() < 0.3  # it moved meanwhile
        robot.until(lambda: len({one.instance_id for one in beats()}) == 2)

        for ident, active in ("map_server", True), ("map_server", False), ("amcl", True):
            robot.send("bond", Status(id=ident, instance_id="manager", active=active))
        robot.idle(0.4)
        assert len(beats(active=False)) == 1
        robot.send("bond", Status(id="amcl", instance_id="manager", active=False))
        robot.until(lambda: len(beats(active=False)) == 2)
        assert robot.change(7)
        assert robot.state() == "finalized"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def nested(path, namespace):
    """As Nav2's launch files rewrite it."""
    Path("params.yaml").write_text(f"{namespace}:\n{indent(path.read_text(), '  ')}")
    return "params.yaml"


def test_two_robots_on_simulated_time_each_get_their_own_transform(tour):
    parts = slice(0, 30), slice(300, 330)
    options = "-p", "use_sim_time:=true", "-p", "autostart_node:=true", "-p", "transform_tolerance:=1"
    renamed = "-r", "__node:=localizer"
    with (
        Nav2("left", *options, *start_parameters(tour.truth[0])) as left,
        Nav2("right", *options, *renamed, *start_parameters(tour.truth[300]), name="localizer") as right,
    ):
        left.advertise(Clock, "/clock")
        for robot in left, right:
            robot.listen(ParticleCloud, "particle_cloud", qos_profile_sensor_data)
            robot.matched("scan", "tf", "tf_static", "map")
            robot.serve(tour.grid)
        left.until(lambda: left.publishers["/clock"].get_subscription_count() == 2)

        def set_clock(seconds):
            message = Clock()
            message.clock.sec = seconds
            for robot in left, right:
                robot.until(
                    lambda robot=robot: (
                        left.send("/clock", message)
                        or any(
                            one.header.stamp.sec == seconds and one.status[0].hardware_id == robot.node.get_namespace()
                            for one in robot.heard["/diagnostics"]
                        )
                    )
                )

        set_clock(1)
        for robot, part in zip((left, right), parts, strict=True):
            assert errors(robot.drive(tour.scans[part]), tour.truth[part]).max() < 0.15
            assert len(robot.transforms["map", "odom"]) == 30
            cloud = robot.heard["particle_cloud"][-1]
            assert (cloud.header.frame_id, stamp_of(cloud)) == ("map", 10**9)
            assert sum(one.weight for one in cloud.particles) == pytest.approx(1)
            middle = np.median([planar(one.pose.position, one.pose.orientation) for one in cloud.particles], axis=0)
            assert np.abs(between(middle, tour.truth[part][-1])).max() < 0.3
            assert {one.id for one in robot.heard["bond"]} == {robot.name}
        left.idle(2.5)  # the simulation is paused, so no scan is overdue
        assert left.last("status") == "tracking"
        set_clock(10)
        left.until(lambda: left.last("cause") == "no scans are coming on /left/scan")
        left.until(lambda: (left.last("status"), left.last("confidence")) == ("lost", 0))
        assert errors(left.drive(tour.scans[30:35]), tour.truth[30:35]).max() < 0.15
        assert left.last("status") == "tracking"


def test_clicks_and_services(tour):
    with Nav2("clicks", flags=["--set", "filter.recovery=false"]) as robot:
        robot.bring_up(tour.grid)
        blind = blinded(tour.scans[:40], range(40))
        assert np.isnan(robot.drive(blind[:30])).all()
        assert not robot.heard["amcl_pose"]

        # Stamped in the past, so odometry since then is added.
        robot.click(tour.truth[10], t=tour.scans[10].t, variance=0.04)
        assert errors(robot.drive(blind[30:31]), tour.truth[30:31])[0] < 0.15
        (shown,) = robot.heard["amcl_pose"]
        assert (shown.header.frame_id, stamp_of(shown)) == ("map", packing.nanoseconds(blind[30].t))
        assert shown.pose.covariance[0] >= 0.04

        robot.drive(tour.scans[31:50])
        resting = [tour.scans[49]._replace(t=tour.scans[49].t + step / 100) for step in (1, 2, 3)]
        robot.drive(resting[:1])
        count = len(robot.heard["amcl_pose"])
        assert np.isfinite(robot.drive(resting[1:2])).all()
        assert len(robot.heard["amcl_pose"]) == count
        robot.call(Empty, "request_nomotion_update")
        robot.drive(resting[2:])
        pose = robot.heard["amcl_pose"][count].pose.pose
        assert np.abs(between(planar(pose.position, pose.orientation), tour.truth[49])).max() < 0.1

        robot.click((500, 500, 0))
        robot.click((1, 1, 0), frame="moon")
        assert errors(robot.drive(tour.scans[50:55]), tour.truth[50:55]).max() < 0.15
        assert len(robot.warnings("off the map")) == len(robot.warnings("moon")) == 1

        # The operator's word moves the transform at once, though the scans say otherwise.
        robot.call(SetInitialPose, "set_initial_pose", pose=robot.pose_message(tour.truth[300]))
        assert errors(robot.drive(tour.scans[55:56]), tour.truth[300:301])[0] < 0.5
        assert robot.last("status") != "tracking"


def test_mistakes_of_a_first_try_are_named_and_a_reset_of_odometry_moves_nothing(tour):
    with Nav2("first", "-p", "use_sim_time:=true", *start_parameters(tour.truth[0])) as robot:  # with no /clock
        robot.bring_up()
        robot.send_map(replace(tour.grid, cells=np.zeros_like(tour.grid.cells)))
        robot.until(lambda: "no occupied cell" in robot.last("cause"))
        robot.serve(tour.grid)
        robot.drive(tour.scans[:30])
        assert not robot.warnings("also sends")

        reset = [scan._replace(odometry=compose((5, 5, 1), scan.odometry)) for scan in tour.scans[35:40]]
        poses = robot.drive(blinded(tour.scans[30:35] + reset, range(10)))
        assert errors(poses, tour.truth[30:40]).max() < 0.2

        robot.tf(tour.scans[40].t, "map", "odom", in_space((3, 3, 1)))
        robot.until(lambda: robot.warnings("also sends map to odom"))
        robot.until(lambda: robot.last("cause") == "no scans are coming on /first/scan")


def test_it_runs_where_nav2_is_not_installed(tour):
    Path("sitecustomize.py").write_text(
        "import sys\nsys.modules.update(dict.fromkeys(['bond', 'nav2_msgs', 'diagnostic_msgs']))"
    )
    path = {"PYTHONPATH": os.pathsep.join([str(Path.cwd()), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])}
    with Nav2("bare", *start_parameters(tour.truth[0]), env=path) as robot:
        robot.bring_up(tour.grid)
        assert errors(robot.drive(tour.scans[:10]), tour.truth[:10]).max() < 0.15
        assert not robot.heard["bond"] + robot.heard["/diagnostics"]


def test_bad_input_is_named_once_and_the_node_goes_on(tour):
    bad = (
        "-p",
        "max_particles:=-3",
        "-p",
        "alpha1:=much",
        "-p",
        "transform_tolerance:=.nan",
        "-p",
        "whatever:=[1,2]",
        "-p",
        "empty:=[]",
    )
    with Nav2("faults", *bad, *start_parameters(tour.truth[0])) as robot:
        robot.bring_up(tour.grid)
        for name in ("max_particles", "alpha1", "transform_tolerance"):
            assert len(robot.warnings(f"the parameter {name} is ignored")) == 1
        robot.drive(tour.scans[:5])
        for scan in tour.scans[5:10]:
            robot.tf(scan.t, "odom", "base_footprint", (np.nan, *in_space(scan.odometry)[1:]))
            broken = LaserScan(angle_increment=float("nan"), ranges=[1.0, 2.0])
            broken.header.frame_id = scan.laser.name
            robot.send("scan", broken)
            robot.send_scan(scan._replace(laser=replace(scan.laser, name="loose")))
            robot.state()
        assert errors(robot.drive(tour.scans[10:20]), tour.truth[10:20]).max() < 0.15
        for words in (
            "from 'odom' to 'base_footprint'",
            "angle_increment nan",
            "does not join base_footprint to loose",
        ):
            assert len(robot.warnings(words)) == 1

        for scan in tour.scans[20:23]:  # tf comes late
            robot.send_scan(scan)
        robot.idle(0.2)
        robot.answered(lambda: [robot.send_odometry(scan) for scan in tour.scans[20:23]])
        robot.until(lambda: np.isfinite(robot.poses(tour.scans[20:23])).all())

        for scan in tour.scans[23:50]:  # or not at all
            robot.send_scan(scan)
            robot.idle(0.01)
        robot.until(lambda: "no transform from odom to base_footprint" in robot.last("cause"))
        assert len(robot.warnings("no transform from odom")) == 1
        for scan in tour.scans[50:60]:
            robot.send_odometry(scan)
        robot.until(lambda: robot.last("status") == "tracking")

        refusal = robot.set("max_beams", 0)
        assert not refusal.successful
        assert "beams" in refusal.reason
        assert robot.set("max_beams", 30).successful
        assert robot.set("transform_tolerance", 0.5).successful
        robot.idle(0.5)
        robot.matched("scan", "tf", "tf_static")
        robot.drive(tour.scans[60:70])
        assert errors(robot.poses(tour.scans[60:70], tolerance=0.5), tour.truth[60:70]).max() < 0.15
        assert robot.set("tf_broadcast", False).successful
        robot.idle(0.5)
        count = len(robot.transforms["map", "odom"])
        robot.drive(tour.scans[70:75])
        assert len(robot.transforms["map", "odom"]) == count
        loaded = " ".join(one.path for one in psutil.Process(robot.process.pid).memory_maps())
        assert "numba" in loaded
        assert "polars" not in loaded
