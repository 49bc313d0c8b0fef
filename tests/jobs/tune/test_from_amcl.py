"""AMCL's parameters in, its alphas out, and a bag to look at."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml
from rosbags.highlevel import AnyReader

import wayfix
from wayfix.geometry.rotations import yaw_of
from wayfix.geometry.se2 import compose, wrap
from wayfix.io.ros.writer import write_laser_bag
from wayfix.settings.amcl import alphas, read_amcl, translate
from wayfix.settings.file import resolve
from wayfix.settings.localize import MotionSettings
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, office

LASER = wayfix.Laser(np.linspace(-2.3, 2.3, 180), 12.0, mount=(0.1, 0.0, 0.0))


def nav2(tmp_path, **parameters):
    path = tmp_path / "params.yaml"
    path.write_text(yaml.safe_dump({"amcl": {"ros__parameters": parameters}}))
    return path


def test_every_parameter_of_nav2s_file_is_mapped_or_listed_with_a_reason(data, caplog):
    path = data / "amcl" / "nav2_params.yaml"
    settings = resolve(path)
    chosen = settings.filter
    assert (chosen.min_particles, chosen.max_particles, chosen.beams, chosen.kld_error) == (500, 2000, 60, 0.05)
    assert (chosen.update_distance, chosen.update_turn, settings.laser.short_decay) == (0.25, 0.2, 0.1)
    assert settings.log == wayfix.Settings(log={"range_max": 100}).log
    left_out = read_amcl(path).left_out
    assert "wayfix has nothing like it" not in left_out
    mapped = set(yaml.safe_load(path.read_text())["amcl"]["ros__parameters"]) - set(sum(left_out.values(), []))  # noqa: RUF017
    assert mapped == {
        *("alpha1", "alpha2", "alpha3", "alpha4", "lambda_short", "laser_model_type", "max_beams", "max_particles"),
        *("laser_max_range", "min_particles", "pf_err", "robot_model_type", "update_min_a", "update_min_d"),
    }
    assert re.search("left out .*sigma_hit.*: AMCL's also cover", caplog.text)


def test_the_noise_is_amcls_own_at_the_step_that_brings_an_update(tmp_path):
    """Against draws from AMCL's differential model (Probabilistic Robotics, table 5.6)."""
    a1, a2, a3, a4, distance, turn = 0.05, 0.02, 0.03, 0.01, 0.4, 0.3
    path = nav2(tmp_path, alpha1=a1, alpha2=a2, alpha3=a3, alpha4=a4, update_min_d=distance, update_min_a=turn)
    motion, rng = resolve(path).motion, np.random.default_rng(0)

    def spreads(trans, rot):
        rot1 = rng.normal(0, np.sqrt(a2) * trans, 100_000)
        moved = rng.normal(trans, np.sqrt(a3 * trans**2 + a4 * rot**2), 100_000)
        rot2 = rng.normal(rot, np.sqrt(a1 * rot**2 + a2 * trans**2), 100_000)
        return np.std([moved * np.cos(rot1), moved * np.sin(rot1), rot1 + rot2], axis=1)

    driving = np.array([motion.along_std, motion.across_std, motion.yaw_std]) * np.sqrt(distance)
    assert driving == pytest.approx(spreads(distance, 0), rel=0.03)
    assert np.array([motion.turn_slip_std, 0, motion.turn_std]) * np.sqrt(turn) == pytest.approx(
        spreads(0, turn), rel=0.03
    )


def test_alphas_go_there_and_back_and_cover_what_amcl_cannot_calibrate(tmp_path):
    given = {"alpha1": 0.05, "alpha2": 0.02, "alpha3": 0.03, "alpha4": 0.01}
    motion = resolve(nav2(tmp_path, **given), {"motion.slip_chance": 0}).motion
    assert alphas(motion) == pytest.approx(given, rel=1e-3)
    assert alphas(motion.model_copy(update={"distance_scale": 1.2}))["alpha3"] == pytest.approx(0.07, rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "amcl: {ros__parameters: {max_particles: 900, alpha3: 0.04}}",
        "\ufeff/robot1/amcl:\r\n  ros__parameters:\r\n    max_particles: 900\r\n    alpha3: 4e-2\r\n",
        "robot1: {amcl: {ros__parameters: {max_particles: 900, alpha3: 0.04}}}",
        "/**: {ros__parameters: {max_particles: 900}}\namcl: {ros__parameters: {alpha3: 0.04}}",
        "amcl: {ros__parameters: {max_particles: 900, alpha3: 0.04}}\namcl_client: {ros__parameters: {a: 1}}",
        "{max_particles: 900, odom_alpha3: 0.04, odom_model_type: diff-corrected}",
    ],
)
def test_files_as_people_have_them(tmp_path, text):
    (tmp_path / "p.YML").write_bytes(text.encode())
    settings = resolve(tmp_path / "p.YML")
    assert (settings.filter.max_particles, settings.motion.along_std) == (900, 0.1)


def test_a_robots_own_names_start_and_seed_carry_over(tmp_path):
    start = {"set_initial_pose": True, "initial_pose": {"x": 1, "y": -2, "z": 0, "yaw": 0.5}}
    names = {"base_frame_id": "r1/base", "scan_topic": "front/scan", "odom_frame_id": "$(var odom)"}
    settings = resolve(nav2(tmp_path, **start, **names, random_seed=7, laser_model_type="beam"))
    assert (settings.start.pose, settings.seed, settings.filter.sensor_model) == ((1, -2, 0.5), 7, "beam")
    assert (settings.log.base_frame, settings.log.scan_topics, settings.log.odometry_frame) == (
        "r1/base",
        ("front/scan",),
        None,
    )
    assert resolve(nav2(tmp_path, initial_pose={"x": 1})).start.pose is None


def test_a_ros_1_launch_file_keeps_its_uncorrected_alphas_out(data):
    path = data / "amcl" / "turtlebot_amcl.launch.xml"
    settings = resolve(path)
    assert (settings.filter.max_particles, settings.filter.kld_error, settings.filter.update_distance) == (
        2000,
        0.05,
        0.25,
    )
    assert settings.motion.along_std == MotionSettings().along_std
    assert any("alpha1" in names and "ROS 1" in reason for reason, names in read_amcl(path).left_out.items())


@pytest.mark.parametrize("name", ["update_min_d", "update_min_a"])
def test_a_negative_threshold_updates_at_every_scan(tmp_path, name):
    settings = resolve(nav2(tmp_path, **{name: -1.0}, alpha3=0.2))
    assert settings.filter.every_scan and min(settings.filter.update_distance, settings.filter.update_turn) == 0
    assert settings.motion.along_std == 0.1
    assert not resolve(nav2(tmp_path, **{name: 0.0})).filter.every_scan


@pytest.mark.parametrize("text", ["odom_alpha3: 0.8\n", "amcl:\n  odom_alpha3: 0.8\n"])
def test_a_ros_1_file_with_no_model_has_the_uncorrected_one(tmp_path, text):
    (path := tmp_path / "p.yaml").write_text(text)
    assert resolve(path).motion == MotionSettings()
    assert any(names == ["alpha3"] and "ROS 1" in reason for reason, names in read_amcl(path).left_out.items())
    path.write_text(text.replace("odom_alpha3: 0.8", "{odom_alpha3: 0.8, odom_model_type: diff-corrected}"))
    assert resolve(path).motion.along_std == pytest.approx((0.8 * 0.25) ** 0.5, abs=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "{min_particles: 9, initial_pose_x: 1, initial_pose_a: 0.5, initial_cov_xx: 0.04, initial_cov_yy: 0.25, "
        "initial_cov_aa: 0.01}",
        "amcl: {ros__parameters: {set_initial_pose: true, initial_pose: "
        "{x: 1, yaw: 0.5, covariance_x: 0.25, covariance_y: 0.04, covariance_yaw: 0.01}}}",
    ],
)
def test_the_initial_pose_keeps_its_covariance(tmp_path, text):
    (path := tmp_path / "p.yaml").write_text(text)
    start = resolve(path).start
    assert (start.pose, start.position_std, start.yaw_std) == ((1, 0, 0.5), 0.5, 0.1)
    assert not read_amcl(path).left_out


def test_a_nodes_parameters_need_no_file():
    parameters = {"set_initial_pose": True, "initial_pose.x": 2.0, "alpha3": 0.04, "tf_broadcast": True, "new": [1]}
    changes, left_out = translate(parameters)
    assert changes == {"start.pose": [2, 0, 0], "motion.along_std": 0.1}
    assert list(left_out.values()) == [["tf_broadcast"], ["new"]]
    with pytest.raises(wayfix.InputError, match="my node: alpha1"):
        translate({"alpha1": -1}, "my node")


BOX = ((0.45, 0.4), (-0.45, 0.4), (-0.45, -0.4), (0.45, -0.4))


def costmaps(**parameters):
    return yaml.safe_dump({name: {name: {"ros__parameters": table}} for name, table in parameters.items()})


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("neobotix_mpo700.yaml", (BOX, 0.2, 0)),
        ("turtlebot4_nav2.yaml", (None, 0.175, 0.01)),
        ("nav2_params.yaml", (None, 0.22, 0.01)),
    ],
)
def test_real_files_give_the_robots_shape(data, name, shape):
    planner = resolve(data / "amcl" / name).planner
    assert (planner.footprint, planner.radius, planner.padding) == shape


CORNERS = [list(corner) for corner in BOX]


@pytest.mark.parametrize(
    "text",
    [
        costmaps(local_costmap={"footprint": str(CORNERS), "robot_radius": 0.1}),
        costmaps(global_costmap={"robot_radius": 0.7, "footprint": "[]"}, local_costmap={"footprint": str(CORNERS)}),
        costmaps(global_costmap={"footprint": "[[.1,.1],[-.1,0],[.1,-.1]]"}, local_costmap={"footprint": CORNERS}),
        f"/**: {{ros__parameters: {{footprint: '{CORNERS}'}}}}",
        f"/r1/global_costmap/global_costmap: {{ros__parameters: {{footprint: '{CORNERS}'}}}}",
        f"obstacle_range: 2.5\nfootprint: {CORNERS}",
        f"move_base: {{global_costmap: {{footprint: {CORNERS}}}}}",
    ],
)
def test_footprints_as_people_have_them(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    planner = resolve(tmp_path / "p.yaml").planner
    assert (planner.footprint, planner.padding) == (BOX, 0.01)


def test_a_shape_that_is_not_used_is_named(tmp_path, caplog):
    tables = {"global_costmap": {"robot_radius": 0.3, "global_frame": "r1/map"}, "local_costmap": {"robot_radius": 0.2}}
    (path := tmp_path / "p.yaml").write_text(costmaps(**tables))
    assert (resolve(path).planner.radius, resolve(path).planner.map_frame) == (0.3, "r1/map")
    assert "left out the shape in local_costmap" in caplog.text
    path.write_text(costmaps(global_costmap={"footprint": "$(var footprint)"}))
    assert resolve(path).planner.footprint is None
    assert "left out global_costmap.footprint: a launch file" in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image: map.png\nresolution: 0.05", "no amcl parameters"),
        ("", "no amcl parameters"),
        ("amcl: [", "line 1"),
        (costmaps(local_costmap={"footprint": "[[1, 1], [0, 1]]"}), "local_costmap: footprint: give 3 to 100 corners"),
        (costmaps(local_costmap={"footprint": "[[1, 1], [0, 1], [0, 0, 0]]"}), "footprint.2"),
        (costmaps(local_costmap={"footprint": "[[1, 1], [0, 0], [2, 2]]"}), "one line"),
        (costmaps(global_costmap={"robot_radius": -1}), "global_costmap: robot_radius"),
        ("amcl: {ros__parameters: {alpha1: lots}}", "alpha1"),
        ("amcl: {ros__parameters: {max_beams: 0}}", "beams"),
        ("a: {amcl: {ros__parameters: {}}}\nb: {amcl: {ros__parameters: {}}}", "a/amcl and b/amcl"),
    ],
)
def test_bad_files_are_named(tmp_path, text, words):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(wayfix.InputError, match=f"p.yaml.*{words}"):
        resolve(tmp_path / "p.yaml")


def test_nav2s_stock_file_localizes_a_real_log(data, command):
    folder = data / "fr079"
    outcome = command(
        *("localize", folder / "fr079.clf.bz2", "--map", folder / "map.yaml", "--reference", folder / "reference.tum"),
        *("--start", (folder / "start.txt").read_text().strip(), "--settings", data / "amcl" / "nav2_params.yaml"),
        *("--no-report", "--out", "out"),
    )
    assert outcome.code == 0
    assert outcome.err.count("from AMCL") == 1
    assert float(re.search(r"RMSE ([\d.]+)", outcome.out)[1]) < 0.045
    assert tomllib.loads(Path("out/settings.toml").read_text())["filter"]["max_particles"] == 2000


def planar(position, orientation):
    return position.x, position.y, yaw_of((orientation.x, orientation.y, orientation.z, orientation.w))


def test_the_bag_holds_what_rviz_needs(tmp_path):
    grid = wayfix.OccupancyGrid(office().cells, 0.05, (3.0, -2.0, 0.4))
    truth = follow(np.column_stack(compose(grid.origin, (*np.transpose(OFFICE_TOUR[:4]), 0.0))[:2]))
    scans = list(simulated_log(grid, truth, LASER))
    scans[:5] = [scan._replace(ranges=np.full(180, np.inf, np.float32)) for scan in scans[:5]]  # lost at first
    result = wayfix.localize(wayfix.LaserLog(lambda: iter(scans)), grid, write_bag=True)
    result.save(tmp_path, report=False)
    result.save(tmp_path, report=False)

    topics = {}
    with AnyReader([tmp_path / "replay"]) as reader:
        for connection, _, raw in reader.messages():
            topics.setdefault(connection.topic, []).append(reader.deserialize(raw, connection.msgtype))
    (drawn,) = topics["/map"]
    assert np.array_equal(drawn.data.reshape(drawn.info.height, drawn.info.width), grid.cells)
    assert planar(drawn.info.origin.position, drawn.info.origin.orientation) == pytest.approx(grid.origin)
    found = result.status != "lost"
    assert 0 < found.sum() < len(topics["/scan"]) == len(scans)
    poses = np.array([planar(one.pose.pose.position, one.pose.pose.orientation) for one in topics["/pose"]])
    assert poses == pytest.approx(result.poses[found])
    assert topics["/pose"][-1].pose.covariance[[0, 1, 35]] == pytest.approx(result.covariances[-1].ravel()[[0, 1, 8]])
    links = {"odom": [], "base_link": []}
    for one in (transform for message in topics["/tf"] for transform in message.transforms):
        links[one.child_frame_id].append(planar(one.transform.translation, one.transform.rotation))
    chained = np.column_stack(compose(np.transpose(links["odom"]), np.array(links["base_link"])[found].T))
    assert np.abs(wrap(chained - poses)).max() < 1e-6
    cloud = np.array([planar(one.position, one.orientation) for one in topics["/particles"][-1].poses])
    assert cloud[:, :2].mean(axis=0) == pytest.approx(truth.poses[-1, :2], abs=0.2)
    assert (topics["/status"][0].data.split(":")[0], topics["/status"][-1].data) == ("lost", "tracking")


def test_the_manual(run_snippets, command, data):
    write_laser_bag("monday", simulated_log(office(), follow(OFFICE_TOUR), LASER))
    wayfix.save_map(office(), "map.yaml")
    run_snippets("docs/from-amcl.md", {"nav2_params.yaml": data / "amcl" / "nav2_params.yaml"})
    assert Path("look/replay/replay.mcap").exists()
