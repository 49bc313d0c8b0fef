"""`wayfix ros fuse` in a process of its own, against a real rclpy."""

import numpy as np
import psutil
import pytest
import yaml
from geometry_msgs.msg import PoseWithCovarianceStamped
from ros_peer import Vehicle, as_messages, highway, planar, stamp_of
from sensor_msgs.msg import Imu
from std_srvs.srv import Empty

import wayfix
from wayfix.geometry import se3
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se2 import between, compose
from wayfix.io.ros import packing

SPEED, TURN_RATE, START = 1.0, 0.1, 100.0
DATUM = LocalFrame(48.0, 11.0)


def spatial(transform):
    at, turn = transform.translation, transform.rotation
    return at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w


def flat(message):
    return planar(message.pose.pose.position, message.pose.pose.orientation)


def circle(t):
    """The true pose, from the origin and facing east."""
    yaw, radius = TURN_RATE * (np.asarray(t) - START), SPEED / TURN_RATE
    return np.array([radius * np.sin(yaw), radius * (1 - np.cos(yaw)), yaw])


def circling(begin, end, gps=None):
    """An upside-down IMU, wheels, and from the time `gps` on, fixes in a map frame that is turned and moved."""
    rng, t = np.random.default_rng(0), START + np.arange(begin, end, 0.04)
    imu = rng.normal([0, -SPEED * TURN_RATE, -9.81, 0, 0, -TURN_RATE], [0.02] * 3 + [0.001] * 3, (len(t), 6))
    wheels = rng.normal([SPEED, TURN_RATE], 0.005, (len(t), 2))
    at = t[::5][t[::5] >= START + gps] if gps is not None else t[:0]
    east, north, _ = in_map(at) + rng.normal(0, 0.05, (3, len(at)))
    lat, lon, _ = DATUM.to_earth(east, north)
    fixes = np.column_stack([at, lat, lon, np.full(len(at), 500.0)])
    return as_messages(np.column_stack([t, imu]), np.column_stack([t + 0.01, wheels]), fixes)


def in_map(t):
    return np.array(compose((40.0, -25.0, 2.0), circle(t)))


def test_highway_gives_the_track_that_fuser_gives(data):
    tables = highway(data / "highway")
    with Vehicle("highway", "-p", "sensor_timeout:=10.0") as car:
        car.matched("imu", "odom", "gps/fix")
        car.play(as_messages(**tables))
        assert car.last("status") == "tracking"
        assert "polars" not in " ".join(one.path for one in psutil.Process(car.process.pid).memory_maps())
    fuser, fixes = wayfix.Fuser(), car.heard["gps/filtered"]
    calls = [(t, fuser.add_imu, (row[3:], row[:3]), {}) for t, *row in tables["imu"].tolist()]
    calls += [(t, fuser.add_odometer, (speed,), {}) for t, speed, _ in tables["odometer"].tolist()]
    calls += [(t, fuser.add_gps, (lat, lon), {"alt": alt}) for t, lat, lon, alt in tables["gps"].tolist()]
    calls.sort(key=lambda call: -call[0])
    expected = []
    for t in (stamp_of(fix) / 1e9 for fix in fixes):
        while calls and calls[-1][0] <= t + 1e-7:
            at, add, values, more = calls.pop()
            add(at, *values, **more)
        expected.append(fuser.estimate())
    assert len(fixes) > 10 * 59
    found = np.column_stack(fuser.frame.to_local(*np.array([(fix.latitude, fix.longitude) for fix in fixes]).T))
    apart = np.hypot(*(found - [(one.east, one.north) for one in expected]).T)
    print(f"{len(fixes)=} {np.percentile(apart, [50, 99, 100])=}")
    assert np.median(apart) < 1e-6
    assert np.percentile(apart, 99) < 0.05  # a batch may end between two topics' messages

    maps, odoms = car.transforms["map", "odom"], car.transforms["odom", "base_link"]
    bases = {stamp_of(one): spatial(one.transform) for one in odoms}
    chained = np.array([se3.compose(spatial(one.transform), bases[stamp_of(one)]) for one in maps])
    assert np.abs(chained[:, :2] - found).max() < 1e-4
    assert np.abs([flat(one)[:2] for one in car.heard["odometry/global"]] - found).max() < 1e-4
    last = car.heard["odometry/filtered"][-1]
    assert (last.header.frame_id, last.child_frame_id) == ("odom", "base_link")
    assert last.twist.twist.linear.x == pytest.approx(tables["odometer"][-1, 1], rel=0.03)
    assert np.linalg.eigvalsh(last.pose.covariance.reshape(6, 6)).min() > 0
    seconds, path = np.diff(list(bases)) / 1e9, np.array(list(bases.values()))[:, :3]
    assert (seconds > 0).all()
    assert (np.linalg.norm(np.diff(path, axis=0), axis=1) < 1.1 * tables["odometer"][:, 1].max() * seconds + 0.05).all()


def test_odom_lasts_through_a_first_fix_a_looping_bag_and_bad_input(tmp_path):
    parameters = {
        "two_d_mode": True,
        "frequency": -1.0,
        "sensor_timeout": 10.0,
        "odom0": "odometry/gps",
        "odom1": "wheels",
        "odom1_config": [index in (6, 11) for index in range(15)],
        "datum": [48.0, 11.0, 0.0],
    }
    (tmp_path / "ekf.yaml").write_text(yaml.dump({"/**/ekf_filter_node": {"ros__parameters": parameters}}))
    with Vehicle("rover", "--params-file", tmp_path / "ekf.yaml", "-r", "wheels:=odom") as rover:
        rover.advertise(PoseWithCovarianceStamped, "set_pose")
        rover.matched("imu", "odom", "gps/fix", "tf_static", "set_pose")
        rover.tf(0, "base_link", "imu_link", (0, 0, 0, 1, 0, 0, 0), static=True)
        rover.play(circling(0, 8))
        assert not rover.transforms["map", "odom"]
        assert not rover.heard["gps/filtered"]
        last = rover.heard["odometry/filtered"][-1]
        assert np.abs(between(flat(last), circle(stamp_of(last) / 1e9))).max() < 0.15
        assert last.twist.twist.angular.z == pytest.approx(TURN_RATE, abs=0.02)

        for _ in range(3):
            wild = Imu(header=last.header)
            wild.linear_acceleration.x = 1e300
            rover.send("imu", wild)
        rover.play(circling(8, 40, gps=10))
        last = rover.heard["odometry/global"][-1]
        assert np.abs(between(flat(last), in_map(stamp_of(last) / 1e9))).max() < 0.5
        assert last.pose.pose.position.z == last.pose.pose.orientation.x == 0

        rover.play(circling(0, 30, gps=0), batch=100)
        last = rover.heard["odometry/global"][-1]
        assert stamp_of(last) / 1e9 == pytest.approx(START + 30, abs=0.1)
        assert np.abs(between(flat(last), in_map(stamp_of(last) / 1e9))).max() < 0.5
        path = np.array([flat(one) for one in rover.heard["odometry/filtered"]])
        assert np.abs(between(path[:-1].T, path[1:].T)).max() < 0.3
        for words in ("the parameter frequency is ignored", "no sensor gives", "jumped back"):
            assert len(rover.warnings(words)) == 1

        rover.until(lambda: rover.last("status") == "lost")
        rover.call(Empty, "reset")
        rover.play(circling(30, 31))
        assert np.hypot(*flat(rover.heard["odometry/filtered"][-1])[:2]) < 1.1

        pose = PoseWithCovarianceStamped()
        pose.header.frame_id, pose.pose.pose.position.x = "odom", 70.0
        rover.send("set_pose", pose)
        rover.idle(0.3)
        rover.play(circling(31, 32))
        assert flat(rover.heard["odometry/filtered"][-1])[:2] == pytest.approx((71, 0), abs=0.2)


def test_beside_a_driver_that_sends_odom_it_sends_only_the_correction():
    options = "publish_odom_tf:=false", "world_frame:=map", "datum:=[48.0,11.0]"
    with Vehicle("beside", *(word for option in options for word in ("-p", option))) as rover:
        rover.matched("imu", "odom", "gps/fix", "tf", "tf_static")
        rover.tf(0, "base_link", "imu_link", (0, 0, 0, 1, 0, 0, 0), static=True)
        messages = circling(0, 25, gps=0)
        for second in range(25):
            rover.tf(t := START + second + 0.8, "odom", "base_link", se3.in_space(circle(t).tolist()))
            for _, topic, data in messages:
                if second <= packing.stamp_of(data) / 1e9 - START < second + 1:
                    rover.send(topic, data)
            rover.idle(0.08)
        # With the sensors silent it predicts for a moment, and then says so.
        rover.until(lambda: rover.transforms["map", "odom"] and rover.last("status") == "lost")
        assert len(rover.transforms["odom", "base_link"]) == 25
        last = rover.transforms["map", "odom"][-1].transform
        found = compose(planar(last.translation, last.rotation), circle(t))
        assert np.abs(between(found, in_map(t))).max() < 0.5
        assert rover.heard["odometry/filtered"][-1].header.frame_id == "map"
        assert START + 25 < stamp_of(rover.heard["odometry/filtered"][-1]) / 1e9 < START + 27.1
