"""The nodes' parts that need no rclpy, the command where there is none, and the launch file."""

import logging
import runpy
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from lidar_cases import office_tour

from wayfix.errors import InputError
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se3 import IDENTITY, in_space
from wayfix.io.ros import packing
from wayfix.io.ros.messages import FixMessage, StampedTransform, decoder
from wayfix.io.ros.tf import Tree
from wayfix.ros.correction import Corrector
from wayfix.ros.faults import QUIET, Throttle
from wayfix.ros.live_fusion import REPLAYED, LiveFusion
from wayfix.ros.live_scans import LiveScans
from wayfix.ros.parameters import amcl_setup, ekf_setup, without_bad
from wayfix.settings.file import Settings, resolve

ROOT = Path(__file__).parents[2]


def test_without_rclpy_the_command_says_how_to_source_ros(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy.node", None)
    outcome = command(
        "ros", "localize", "--ros-args", "-p", "alpha1:=0.1", "-r", "__ns:=/a", "--params-file", "p", "--"
    )
    assert outcome.code == 2
    (line,) = outcome.err.splitlines()
    assert "source /opt/ros/jazzy/setup.bash" in line
    assert "follow --ros-args" in command("ros", "localize", "-p", "alpha1:=0.1").err


def test_a_node_imports_neither_plotly_nor_polars():
    modules = ", ".join(f"wayfix.ros.{name}" for name in ("correction", "live_fusion", "warming"))
    program = f"import sys, wayfix.cli.ros, {modules}; assert not {{'plotly', 'polars'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_warning_is_repeated_only_after_a_while():
    now = [0.0]
    throttle = Throttle(lambda: now[0])

    def passes(text):
        return throttle.filter(logging.LogRecord("", logging.WARNING, "", 0, text, (), None))

    said = ["stamped 1.5, nan", "stamped 2e+09, -3", "alpha1 is bad", "alpha2 is bad"]
    assert [passes(text) for text in said] == [True, False, True, True]
    now[0] = QUIET
    assert passes(said[1])


def test_a_settings_file_overrides_parameters_and_flags_override_both(tmp_path, caplog):
    (tmp_path / "s.toml").write_text("[filter]\nbeams = 40\nmin_particles = 7\n[log]\nbase_frame = 'body'\n")
    given = {"max_beams": 30, "pf_err": 0.1, "odom_frame_id": "/wheels", "settings_file": str(tmp_path / "s.toml")}
    flags = resolve({"filter": {"min_particles": 9}})
    bad = {"scan_topic": "no such", "global_frame_id": "wheels"}
    sound, (options, settings, unused) = without_bad(given | bad | {"z_hit": 1}, lambda some: amcl_setup(some, flags))
    assert (settings.filter.beams, settings.filter.min_particles, settings.filter.kld_error) == (40, 9, 0.1)
    assert (options.odom_frame_id, options.base_frame_id, options.scan_topic) == ("wheels", "body", "scan")
    assert (sound, unused) == (given | {"z_hit": 1}, ["z_hit"])
    assert [record.message.split()[2] for record in caplog.records] == list(bad)


def listener(**parameters):
    return LiveScans(amcl_setup(parameters, Settings()), Tree())


def tf(scans, t, parent, child, pose, static=False):
    scans.on_transforms([StampedTransform(t, parent, child, in_space(pose))], static)


def hear(scans, scan, frame="laser"):
    data = packing.scan(packing.nanoseconds(scan.t), frame, scan.laser, scan.ranges)
    scans.on_scan("scan", decoder("LaserScan")(data), packing.stamp_of(data))
    return list(scans.ready())


def test_scans_wait_for_tf_and_follow_a_mount_that_is_corrected():
    scans, scan = listener(laser_max_range=5.0), office_tour().scans[0]._replace(t=10.5)
    assert not hear(scans, scan)
    tf(scans, 10.0, "odom", "base_footprint", (0.0, 0.0, 0.0))
    tf(scans, 0.0, "base_footprint", "laser", (0.1, 0.0, 0.0), static=True)
    assert scans.waiting
    assert not list(scans.ready())
    tf(scans, 11.0, "odom", "base_footprint", (1.0, 0.0, 0.0))
    (first,) = scans.ready()
    assert (first.stamp, first.base, first.scan.laser.mount) == (10_500_000_000, (0.5, 0, 0), (0.1, 0, 0))
    assert first.scan.laser.range_max == 5
    tf(scans, 0.0, "base_footprint", "mast", (0.2, 0.0, 0.0), static=True)
    tf(scans, 0.0, "mast", "laser", (0.1, 0.0, 0.0), static=True)
    (moved,) = hear(scans, scan._replace(t=10.75))
    assert moved.scan.laser.mount == pytest.approx((0.3, 0, 0))
    (second,) = hear(scans, scan._replace(t=10.8), "mast")
    assert second.scan.laser.name != moved.scan.laser.name
    assert not hear(scans, scan._replace(t=3.0))  # by another clock
    assert "no transform from odom" in scans.fault


def test_odometry_does_not_pile_up_while_the_laser_sleeps():
    scans, sizes = listener(), []
    tracemalloc.start()
    for step in range(30_000):
        scans.on_transforms([StampedTransform(step / 50, "odom", "base_footprint", IDENTITY)], False)
        if step in (10_000, 29_999):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.5 * sizes[0]


def test_a_robot_whose_odom_is_static_goes_by_its_scans():
    tour, scans, corrector = office_tour(), listener(), Corrector()
    tf(scans, 0.0, "odom", "base_footprint", (0.0, 0.0, 0.0), static=True)
    tf(scans, 0.0, "base_footprint", "laser", (0.0, 0.0, 0.0), static=True)
    corrector.use(tour.grid, Settings())
    for scan in tour.scans[:100]:
        (live,) = hear(scans, scan)
        corrector.step(corrector.localizer, live)
    assert np.abs(np.subtract(corrector.correction, tour.truth[99])).max() < 0.1


def test_robot_localizations_parameters_name_the_sensors():
    speed_only = [index == 6 for index in range(15)]
    given = {"odom0": "/odometry/gps", "odom1": "wheels", "odom1_config": speed_only, "imu0": "imu/data", "imu1": "b"}
    options, settings, topics, unused = ekf_setup(given | {"datum": [48.0, 11.0, 0.0]}, Settings())
    assert topics == {"gps": "gps/fix", "imu": "imu/data", "odometer": "wheels"}
    assert (settings.fuse.origin, options.use_odometry_turn_rate, unused) == ((48, 11), False, ["imu1", "odom0"])


def test_wheels_that_give_only_a_pose_are_fused_through_a_reset():
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    places = [(step / 20, (step / 20 + 500 * (step > 100), 0.0, 0.0)) for step in range(201)]
    readings = [StampedTransform(t, "odom", "base_link", in_space(pose), None, np.zeros(6)) for t, pose in places]
    states = list(fusion.take(readings))
    assert len(states) > 150
    assert states[-1].in_odom[:2] == pytest.approx((10, 0), abs=0.3)
    assert states[-1].in_map is None


@pytest.mark.parametrize(("ahead", "lat", "words"), [(1e9, 48, "clocks"), (-500, 48, "clocks"), (0, 480, "Earth")])
def test_useless_fixes_do_not_stop_odometry(ahead, lat, words, caplog):
    fusion, twist = LiveFusion(*ekf_setup({}, Settings())[:2]), np.array([1.0, 0, 0, 0, 0, 0])
    for t in (1000 + np.arange(100) / 10).tolist():
        wheels = StampedTransform(t, "odom", "base_link", IDENTITY, None, twist)
        (state,) = fusion.take([wheels, FixMessage(t + ahead, "gps", 0, lat, 11.0, 0.0, None)])
    assert state.in_odom[0] == pytest.approx(9.9, abs=0.3)
    assert words in caplog.text


def fix_at(t, stamp=None):
    lat, lon, _ = LocalFrame(48.0, 11.0).to_earth(t, 0.0)
    return FixMessage(1000 + (t if stamp is None else stamp), "gps", 0, lat, lon, 500.0, None)


def wheels_at(t):
    return StampedTransform(1000 + t, "odom", "base_link", IDENTITY, None, np.array([1.0, 0, 0, 0, 0, 0]))


def driven_east(fusion, begin, end):
    """At 1 m/s from 48°, 11° and 500 m up. Returns the last state."""
    for t in np.arange(begin, end, 0.1).tolist():
        states = list(fusion.take([wheels_at(t), fix_at(t)]))
    return states[-1]


def test_places_convert_to_the_map_and_back_under_a_datum_that_moves(caplog):
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    assert np.isnan(fusion.to_map(48.0, 11.0, 0.0)[:2]).all() and "no place on the Earth" in caplog.text
    before = driven_east(fusion, 0, 20)
    assert fusion.to_map(48.001, 11.0, 503.0) == pytest.approx((0, 111.19, 3), abs=0.01)
    with pytest.raises(InputError, match="not on the Earth"):
        fusion.set_datum(np.nan, 11.0)
    fusion.set_datum(48.001, 11.0)
    assert fusion.to_earth(0.0, -111.19, 3.0) == pytest.approx((48, 11, 503), abs=1e-6)
    after = driven_east(fusion, 20, 21)
    assert after.in_map[:3] == pytest.approx((20.9, -111.19, 0), abs=0.3)
    assert np.hypot(*np.subtract(after.in_odom, before.in_odom)[:2]) == pytest.approx(1, abs=0.15)


def test_a_pose_that_is_set_moves_odom_and_leaves_the_map():
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    driven_east(fusion, 0, 20)
    for frame, pose in ("map", IDENTITY), ("odom", (0.0,) * 7):
        with pytest.raises(InputError, match="a pose"):
            fusion.set_pose(StampedTransform(0, frame, "", pose))
    fusion.set_pose(StampedTransform(0, "odom", "", in_space((5.0, 6.0, np.pi / 2))))
    state = driven_east(fusion, 20, 22)
    assert state.in_odom[:2] == pytest.approx((5, 7.9), abs=0.15) and state.in_map[0] == pytest.approx(21.9, abs=0.3)


def test_a_wild_stamp_is_not_passed_on():
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    states = [state for t in range(20) for state in fusion.take([fix_at(t, t + 3600 * (t == 10))])]
    assert [state.estimate.t - 1000 for state in states] == [t for t in range(20) if t != 10]


def test_states_go_on_after_several_wild_stamps():
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    for step in range(100):
        states = list(fusion.take([wheels_at(step / 10 + 3600 * (50 <= step < 55))]))
        assert len(states) == 1 or 50 <= step <= 55
    assert states[0].in_odom[0] == pytest.approx(9.9, abs=0.3)


def test_odom_goes_on_through_a_restart_in_a_gps_outage():
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    driven_east(fusion, 0, 10)
    *_, before = fusion.take([wheels_at(10 + step / 100) for step in range(REPLAYED + 1)])
    fusion.set_datum(48.001, 11.0)
    *_, after = fusion.take([wheels_at(20 + step / 10) for step in range(1, 11)])
    assert np.hypot(*np.subtract(after.in_odom, before.in_odom)[:2]) == pytest.approx(1, abs=0.15)
    assert driven_east(fusion, 21.1, 40).in_map[:2] == pytest.approx((39.9, -111.19), abs=0.3)


def test_a_mount_that_is_corrected_is_followed():
    fusion = LiveFusion(*ekf_setup({}, Settings())[:2])
    for begin, ahead in (0, 0.0), (40, 2.0):
        fusion.on_transforms([StampedTransform(0, "base_link", "gps", in_space((ahead, 0.0, 0.0)))], True)
        assert driven_east(fusion, begin, begin + 40).in_map[0] == pytest.approx(begin + 39.9 - ahead, abs=0.5)


def test_fixes_alone_that_come_unevenly_keep_the_states_coming():
    fusion, stamps = LiveFusion(*ekf_setup({}, Settings())[:2]), []
    arrivals = {30 * t + 3 * (t % 3): [fix_at(t)] for t in range(20)}
    for tick in range(30 * 19):
        stamps += [state.estimate.t for state in fusion.tick(arrivals.get(tick, []), tick / 30)]
        assert not fusion.is_silent(tick / 30)
    assert 0 < np.diff(stamps).min() < np.diff(stamps).max() < 0.25  # a fix may be 0.2 s less late than the last
    assert fusion.is_silent(22.0) and not list(fusion.tick([], 22.0))


def test_the_launch_file_starts_the_installed_command_under_nav2s_manager(tmp_path, monkeypatch):
    launch = MagicMock(
        LaunchDescription=list,
        DeclareLaunchArgument=lambda name, default_value, description: (name, default_value),
        OpaqueFunction=lambda function: function,
        LaunchConfiguration=lambda name: SimpleNamespace(perform=lambda context: context[name]),
        Node=dict,
        RewrittenYaml=lambda source_file, root_key, **_: (source_file, root_key),
        ParameterFile=lambda source, **_: source,
    )
    for name in "launch", "launch.actions", "launch.substitutions", "nav2_common.launch":
        monkeypatch.setitem(sys.modules, name, launch)
    for name in "launch_ros.actions", "launch_ros.descriptions":
        monkeypatch.setitem(sys.modules, name, launch)
    folder = shutil.copytree(ROOT / "launch", tmp_path / "share/wayfix/launch")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/wayfix").touch()
    *defaults, nodes = runpy.run_path(folder / "localization_launch.py")["generate_launch_description"]()
    given = {"map": "/maps/a.yaml", "params_file": "/p.yaml", "namespace": "left", "use_sim_time": "True"}
    server, amcl, manager = nodes(dict(defaults) | given)
    assert [amcl["executable"], *amcl["arguments"][:3]] == [
        str(tmp_path / "bin/wayfix"),
        "ros",
        "localize",
        "--ros-args",
    ]
    assert amcl["parameters"] == [("/p.yaml", "left"), {"use_sim_time": True}]
    assert server["parameters"][-1] == {"yaml_filename": "/maps/a.yaml"}
    assert manager["parameters"][0]["node_names"] == [server["name"], amcl["name"]] == ["map_server", "amcl"]
    assert {node["namespace"] for node in (server, amcl, manager)} == {"/left"}
