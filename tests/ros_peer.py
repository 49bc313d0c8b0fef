"""A real rclpy peer for the nodes: it plays robot, map server and lifecycle manager, and keeps what it hears.

It reads the nodes' output with rclpy's own deserializer. Its process must have a network with only loopback.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from math import atan2
from pathlib import Path

import numpy as np
import rclpy
from bond.msg import Status
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import OccupancyGrid, Odometry
from rcl_interfaces.srv import ListParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Imu, LaserScan, NavSatFix
from std_msgs.msg import Float32, String
from tf2_msgs.msg import TFMessage

from wayfix.geometry.se2 import compose
from wayfix.geometry.se3 import in_space
from wayfix.io.ros import packing
from wayfix.io.ros.messages import StampedTransform

CONFIGURE, CLEANUP, ACTIVATE, DEACTIVATE = 1, 2, 3, 4
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PATIENCE = 60.0
COMPILING = 600.0
SHOW_COMPILING = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}


def is_isolated():
    return [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]


def _is_up(interface):
    return bool(subprocess.run(["ip", "link", "show", "up", "dev", interface], capture_output=True).stdout)


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def planar(position, turn):
    return position.x, position.y, atan2(2 * (turn.w * turn.z + turn.x * turn.y), 1 - 2 * (turn.y**2 + turn.z**2))


def place(pose, where):
    at, turn = pose.position, pose.orientation
    at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w = map(float, in_space(where))


class Peer:
    """Starts `wayfix ros COMMAND` in a namespace, with tf remapped as Nav2 does it."""

    def __init__(self, command, namespace, *ros_args, flags=(), env=None):
        assert is_isolated(), "run this through ../shared/ros/isolated"
        if not rclpy.ok():
            rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
        self.node, self.executor = rclpy.create_node("peer", namespace=namespace), SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.heard, self.publishers, self._clients, self._ready_at = defaultdict(list), {}, {}, None
        self.advertise(TFMessage, "tf")
        self.advertise(TFMessage, "tf_static", LATCHED)
        self.transforms = defaultdict(list)
        """By parent and child."""
        self.node.create_subscription(TFMessage, "tf", self._on_tf, 4000)
        self.prepare()
        remaps = ["-r", f"__ns:=/{namespace}", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
        line = [sys.executable, "-m", "wayfix", "ros", command, *flags, "--ros-args", *remaps, *ros_args]
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("wb") as log:
            environment = os.environ | {"ROS_LOG_DIR": self._folder.name} | SHOW_COMPILING | (env or {})
            self.process = subprocess.Popen(list(map(str, line)), stdout=log, stderr=log, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            self.process.send_signal(signal.SIGINT)
            code = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            log, late = self.log, self._log.read_bytes()[self._ready_at or 0 :]
            self.executor.shutdown()
            self.node.destroy_node()
            self._folder.cleanup()
        print(log, file=sys.stderr)
        # From Kilted on, rclpy itself logs a refused transition as an error.
        assert kind or (code == 0 and not re.search(r"Traceback|\[ERROR\](?!.*Unable to start transition)", log)), log
        assert kind or self._ready_at is None or b"[cache]" not in late, f"code was compiled or loaded late\n{late}"

    def prepare(self):
        """Topics that exist before the node does, so that it knows them from its start."""

    @property
    def log(self):
        lines = self._log.read_text(encoding="utf-8", errors="replace").splitlines()
        return "\n".join(line for line in lines if not line.startswith("[cache]"))

    def warnings(self, about=""):
        return [line for line in self.log.splitlines() if line.startswith("[WARN]") and about in line]

    def advertise(self, kind, topic, qos=1000):
        self.publishers[topic] = self.node.create_publisher(kind, topic, qos)

    def listen(self, kind, topic, qos=1000, key=None):
        self.node.create_subscription(kind, topic, lambda message: self.heard[key or topic].append(message), qos)

    def send(self, topic, message):
        self.publishers[topic].publish(message)

    def tf(self, t, parent, child, transform, static=False):
        self.send("tf_static" if static else "tf", packing.transforms([StampedTransform(t, parent, child, transform)]))

    def until(self, condition, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while not (found := condition()):
            assert self.process.poll() is None, f"the node died\n{self.log}"
            assert time.monotonic() < deadline, f"waited in vain\n{self.log}"
            self.executor.spin_once(0.02)
        return found

    def idle(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, np.inf)

    def fall_silent(self):
        """Stop listening, and leave later subscriptions to be read by hand."""
        self.executor.remove_node(self.node)
        for subscription in list(self.node.subscriptions):
            self.node.destroy_subscription(subscription)

    def matched(self, *topics):
        """Wait until the node subscribes. The peer hears tf itself."""
        counts = {topic: self.publishers[topic].get_subscription_count for topic in topics}
        self.until(lambda: all(count() > (topic == "tf") for topic, count in counts.items()), COMPILING)
        # Writers are announced in order, so a node that hears a new client knows all of the peer's topics.
        self.call(ListParameters, f"{self.name}/list_parameters")
        self._ready_at = self._ready_at or self._log.stat().st_size  # a node subscribes once its code is ready

    def call(self, kind, name, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
        self.until(self._clients[name].service_is_ready, COMPILING)
        answer = self._clients[name].call_async(kind.Request(**fields))
        self.until(answer.done, COMPILING)
        return answer.result()

    def last(self, topic):
        return self.heard[topic][-1].data if self.heard[topic] else None

    def _on_tf(self, message):
        for one in message.transforms:
            self.transforms[one.header.frame_id, one.child_frame_id].append(one)


class Nav2(Peer):
    """For `wayfix ros localize`."""

    def __init__(self, namespace, *ros_args, name="amcl", **options):
        self.name, self._mounted = name, set()
        super().__init__("localize", namespace, *ros_args, **options)

    def prepare(self):
        self.advertise(LaserScan, "scan")
        self.advertise(OccupancyGrid, "map", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL))
        self.advertise(PoseWithCovarianceStamped, "initialpose")
        self.advertise(Status, "bond")
        self.listen(PoseWithCovarianceStamped, "amcl_pose", LATCHED)
        self.listen(Status, "bond")
        self.listen(DiagnosticArray, "/diagnostics")
        for topic, kind in ("status", String), ("cause", String), ("confidence", Float32):
            self.listen(kind, f"{self.name}/{topic}", LATCHED, topic)

    def change(self, transition):
        request = ChangeState.Request()
        request.transition.id = transition
        return self.call(ChangeState, f"{self.name}/change_state", transition=request.transition).success

    def state(self):
        return self.call(GetState, f"{self.name}/get_state").current_state.label

    def set(self, name, value):
        changed = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{self.name}/set_parameters", parameters=changed).results[0]

    def bring_up(self, grid=None):
        """In the manager's order: the map comes only after configure."""
        assert self.change(CONFIGURE)
        self.matched("scan", "tf", "tf_static", "initialpose", "map")
        if grid:
            self.serve(grid)
        assert self.change(ACTIVATE)
        assert self.state() == "active"
        self.until(lambda: self.last("cause") and "not active" not in self.last("cause"))
        self.idle(0.1)

    def serve(self, grid):
        maps = self.log.count("A map of")
        self.send_map(grid)
        self.until(lambda: self.log.count("A map of") > maps)

    def send_map(self, grid):
        message = OccupancyGrid()
        message.header.frame_id, message.info.resolution = "map", grid.resolution
        message.info.height, message.info.width = grid.cells.shape
        place(message.info.origin, grid.origin)
        message.data.frombytes(grid.cells.tobytes())
        self.send("map", message)

    def pose_message(self, pose, frame="map", t=0.0, variance=0.0):
        message = PoseWithCovarianceStamped()
        message.header.frame_id = frame
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(packing.nanoseconds(t), 10**9)
        place(message.pose.pose, pose)
        message.pose.covariance[[0, 7, 35]] = variance, variance, variance / 4
        return message

    def click(self, *arguments, **options):
        self.send("initialpose", self.pose_message(*arguments, **options))
        self.state()  # the node has run since, so it has taken the click

    def mount(self, laser):
        if laser.name not in self._mounted:
            self._mounted.add(laser.name)
            self.tf(0, "base_footprint", laser.name, in_space(laser.mount, laser.upside_down), static=True)

    def send_odometry(self, scan):
        self.tf(scan.t, "odom", "base_footprint", in_space(scan.odometry))

    def send_scan(self, scan, topic="scan"):
        self.send(topic, packing.scan(packing.nanoseconds(scan.t), scan.laser.name, scan.laser, scan.ranges))

    def answered(self, send):
        """Call `send`, and wait for the confidence that each scan gets."""
        count = len(self.heard["confidence"])
        send()
        self.until(lambda: len(self.heard["confidence"]) > count)

    def drive(self, scans):
        """Play scans in step with the node. Returns the base's pose in the map at each, as tf gives it, or NaN."""
        for scan in scans:
            self.mount(scan.laser)
            self.answered(lambda scan=scan: (self.send_odometry(scan), self.send_scan(scan)))
        self.catch_up()
        return self.poses(scans)

    def catch_up(self):
        """Let the node finish what it has, and hear what it has published."""
        self.state()
        count = -1
        while count != (count := sum(len(kept) for kept in (*self.transforms.values(), self.heard["amcl_pose"]))):
            self.idle(0.1)

    def poses(self, scans, tolerance=1.0):
        sent = {round(stamp_of(one) / 1e9 - tolerance, 4): one.transform for one in self.transforms["map", "odom"]}
        found = [(sent.get(round(scan.t, 4)), scan.odometry) for scan in scans]
        return np.array(
            [compose(planar(at.translation, at.rotation), base) if at else [np.nan] * 3 for at, base in found]
        )


class Vehicle(Peer):
    """For `wayfix ros fuse`."""

    name = "ekf_filter_node"

    def __init__(self, namespace, *ros_args, **options):
        super().__init__("fuse", namespace, *ros_args, **options)

    def prepare(self):
        for topic, kind in ("imu", Imu), ("odom", Odometry), ("gps/fix", NavSatFix):
            self.advertise(kind, topic)
        for topic, kind in ("odometry/filtered", Odometry), ("odometry/global", Odometry), ("gps/filtered", NavSatFix):
            self.listen(kind, topic)
        for topic in ("status", "cause"):
            self.listen(String, f"{self.name}/{topic}", LATCHED, topic)

    def play(self, messages, batch=40):
        """Send (t, topic, bytes) in order of time, a batch at once, each when the node has answered the last."""
        outputs = self.heard["odometry/filtered"]
        for first in range(0, len(messages), batch):
            count = len(outputs)
            for t, topic, data in messages[first : first + batch]:  # noqa: B007
                self.send(topic, data)
            self.until(lambda t=t, count=count: any(abs(stamp_of(one) / 1e9 - t) < 0.2 for one in outputs[count:]))
        self.idle(0.2)


def as_messages(imu=(), odometer=(), gps=(), imu_frame="imu_link"):
    """From rows of t, accel and gyro; of t, speed and turn rate; of t, lat, lon and alt."""

    def stamped(topic, t, message, frame):
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(packing.nanoseconds(t), 10**9)
        message.header.frame_id = frame
        return t, topic, serialize_message(message)

    sent, inertial, wheels = [], Imu(), Odometry(child_frame_id="base_link")
    for t, *row in np.asarray(imu, float).tolist():
        accel, gyro = inertial.linear_acceleration, inertial.angular_velocity
        accel.x, accel.y, accel.z, gyro.x, gyro.y, gyro.z = row
        sent.append(stamped("imu", t, inertial, imu_frame))
    for t, speed, turn_rate in np.asarray(odometer, float).tolist():
        wheels.twist.twist.linear.x, wheels.twist.twist.angular.z = speed, turn_rate
        sent.append(stamped("odom", t, wheels, "odom"))
    for t, lat, lon, alt in np.asarray(gps, float).tolist():
        fix = NavSatFix(latitude=lat, longitude=lon, altitude=alt)
        fix.status.status = fix.status.STATUS_FIX
        sent.append(stamped("gps/fix", t, fix, "antenna"))
    return sorted(sent)


def highway(folder):
    """Its tables, as `as_messages` takes them. Its wheels give no turn rate."""
    tables = {
        name: np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) for name in ("imu", "odometer", "gps")
    }
    return tables | {"odometer": np.column_stack([tables["odometer"], np.full(len(tables["odometer"]), np.nan)])}
