"""One node in place of robot_localization's two filters and navsat_transform_node."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from math import inf, sqrt
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from rclpy.serialization import serialize_message
from rclpy.subscription import Subscription
from sensor_msgs.msg import Imu, NavSatFix
from std_srvs.srv import Empty
from tf2_msgs.msg import TFMessage

from wayfix.console import notices
from wayfix.geometry.rotations import conjugate, exp, multiply, rotate
from wayfix.geometry.se3 import Transform, compose, invert
from wayfix.io.ros import packing
from wayfix.io.ros.messages import StampedTransform, decoder
from wayfix.io.ros.tf import Chain
from wayfix.navigation.fuser import Fuser, VehicleEstimate
from wayfix.ros.faults import SILENCE
from wayfix.ros.health import Health, HealthTopics
from wayfix.ros.live_fusion import FusedState, LiveFusion, Reading
from wayfix.ros.node import BACKLOG, BaseNode, best_effort, drain
from wayfix.ros.parameters import ekf_setup, without_bad
from wayfix.ros.warming import load
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Coordinates

_KINDS = {"gps": NavSatFix, "imu": Imu, "odometer": Odometry}


class FuseNode(BaseNode):
    """It reads all that has come at each tick, as robot_localization does."""

    def __init__(self, flags: Settings) -> None:
        super().__init__("ekf_filter_node", allow_undeclared_parameters=True)
        self._flags, self._readings = flags, list[Reading]()
        self._inputs: list[Subscription] = []
        self._odom_t = -inf
        """The stamp of another node's odom transform."""

    def begin(self) -> None:
        _, setup = without_bad(self.declare_given(), partial(ekf_setup, flags=self._flags))
        self._options, self._settings, self.period = setup.options, setup.settings, 1 / setup.options.frequency
        self.declare(setup.options.model_dump())
        if setup.unused:
            notices.info(f"These parameters have no effect here: {', '.join(setup.unused)}")
        self._health = HealthTopics(self, "fusion")
        self._health.publish(Health("lost", "the node is starting", {}))
        load(Fuser.warm)
        self._fusion = LiveFusion(self._options, self._settings)
        self._tf = self.create_publisher(TFMessage, "/tf", 100)
        self._filtered = self.create_publisher(Odometry, "odometry/filtered", 10)
        self._global = self.create_publisher(Odometry, "odometry/global", 10)
        self._fix = self.create_publisher(NavSatFix, "gps/filtered", 10)
        self._offer_services()
        self.add_on_set_parameters_callback(_refuse_change)
        self._inputs = self.listen_to_tf(self._on_transforms)
        self._inputs.append(self.listen(PoseWithCovarianceStamped, "set_pose", self._set_pose, 1))
        for sensor, topic in setup.topics.items():
            hear = partial(self._on_reading, decoder(_KINDS[sensor].__name__))
            self._inputs.append(self.listen(_KINDS[sensor], topic, hear, best_effort(BACKLOG)))
        self._topics = ", ".join(map(self.resolve_topic_name, setup.topics.values()))
        self._without_estimate()

    def tick(self) -> None:
        for subscription in self._inputs:
            drain(subscription)
        readings, self._readings, now = self._readings, [], self.now() / 1e9
        self._health.tick()
        for state in self._fusion.tick(readings, now):
            self._publish(state)
        if self._fusion.is_silent(now):
            self._without_estimate()

    def end(self) -> None:
        if self._inputs:
            self._health.publish(Health("lost", "the node has ended", {}))

    def _without_estimate(self) -> None:
        self._health.publish(Health("lost", f"no usable readings are coming on {self._topics}", {}))

    def _offer_services(self) -> None:
        self.serve(Empty, "reset", lambda *_: self._reset())
        if find_spec("robot_localization"):
            from robot_localization.srv import FromLL, SetDatum, SetPose, ToLL

            self.serve(SetPose, "set_pose", lambda request, _: self._set_pose(serialize_message(request.pose)))
            self.serve(SetDatum, "datum", lambda request, _: self._set_datum(request.geo_pose.position))
            self.serve(FromLL, "fromLL", lambda request, response: self._to_map(request.ll_point, response.map_point))
            self.serve(ToLL, "toLL", lambda request, response: self._to_earth(request.map_point, response.ll_point))

    def _reset(self) -> None:
        tree, self._fusion = self._fusion.tree, LiveFusion(self._options, self._settings)
        self._fusion.tree = tree

    def _set_pose(self, data: bytes) -> None:
        self._fusion.set_pose(decoder("PoseWithCovarianceStamped")(data))

    def _set_datum(self, place: Any) -> None:
        self._fusion.set_datum(place.latitude, place.longitude)

    def _to_map(self, place: Any, point: Any) -> None:
        point.x, point.y, point.z = self._fusion.to_map(place.latitude, place.longitude, place.altitude)

    def _to_earth(self, point: Any, place: Any) -> None:
        place.latitude, place.longitude, place.altitude = self._fusion.to_earth(point.x, point.y, point.z)

    def _on_reading(self, decode: Callable[[bytes], Reading], data: bytes) -> None:
        reading = decode(data)
        self._readings.append(reading if reading.t else reading._replace(t=self.now() / 1e9))

    def _on_transforms(self, transforms: list[StampedTransform], static: bool) -> None:
        self._fusion.on_transforms(transforms, static)
        for stamped in transforms:
            if stamped.parent == self._options.odom_frame:
                self._odom_t = stamped.t

    def _publish(self, state: FusedState) -> None:
        options, (estimate, in_odom, in_map) = self._options, state
        if options.publish_tf and (transforms := self._transforms(state)):
            self._tf.publish(
                packing.transforms(transforms, packing.nanoseconds(estimate.t + options.transform_time_offset))
            )
        if options.world_frame != options.map_frame:
            self._filtered.publish(_odometry(estimate, options.odom_frame, options.base_link_frame, in_odom))
        if in_map:
            message = _odometry(estimate, options.map_frame, options.base_link_frame, in_map)
            self._global.publish(message)
            if options.world_frame == options.map_frame:
                self._filtered.publish(message)
            self._fix.publish(_fix(estimate, options.base_link_frame))
        cause = f"at fault: {', '.join(estimate.faults)}" if estimate.faults else ""
        figures = {"position_std": sqrt(np.trace(estimate.covariance) / 2), "gps_age": estimate.gps_age}
        self._health.publish(Health(estimate.status, cause, figures, "tracking" if in_map else "coasting"))

    def _transforms(self, state: FusedState) -> list[StampedTransform]:
        options, (estimate, in_odom, in_map), transforms = self._options, state, []
        if options.publish_odom_tf:
            transforms.append(StampedTransform(estimate.t, options.odom_frame, options.base_link_frame, in_odom))
        elif in_map:  # the correction is to another node's odom frame, so it is taken at that one's stamp
            route = self._fusion.tree.routes(options.odom_frame).get(options.base_link_frame)
            if route is None or abs(self._odom_t - estimate.t) > SILENCE:
                notices.warning(f"tf has no recent transform from {options.odom_frame} to {options.base_link_frame}")
                return []
            in_odom = Chain(self._fusion.tree, route).transform
            in_map = _moved_on(in_map, estimate, self._odom_t - estimate.t)
        if in_map and options.publish_map_tf:
            correction = compose(in_map, invert(in_odom))
            transforms.append(StampedTransform(estimate.t, options.map_frame, options.odom_frame, correction))
        return transforms


def _refuse_change(parameters: list[Parameter]) -> SetParametersResult:
    clock_only = all(one.name == "use_sim_time" for one in parameters)
    return SetParametersResult(
        successful=clock_only, reason="" if clock_only else "it is read only at the node's start"
    )


def _moved_on(pose: Transform, estimate: VehicleEstimate, seconds: float) -> Transform:
    """By a short time, at the estimate's speeds."""
    forward = rotate(conjugate(estimate.orientation), estimate.velocity * seconds)
    return tuple(map(float, compose(pose, (*forward, *exp(estimate.angular_velocity * seconds)))))


def _matrix(turn: Coordinates) -> Array:
    return np.array(rotate(turn, np.eye(3)))


def _odometry(estimate: VehicleEstimate, frame: str, base: str, pose: Transform) -> bytes:
    """The filter's errors lie along east, north and up. A pose's go into `frame`, and a twist's into the base's."""
    back = conjugate(estimate.orientation.tolist())
    to_base, to_frame = _matrix(back), _matrix(multiply(pose[3:], back))
    of_pose, of_twist = np.zeros((2, 6, 6))
    of_pose[:3, :3] = to_frame @ estimate.position_covariance @ to_frame.T
    of_pose[3:, 3:] = to_frame @ estimate.attitude_covariance @ to_frame.T
    of_twist[:3, :3] = to_base @ estimate.velocity_covariance @ to_base.T
    twist = np.concatenate([to_base @ estimate.velocity, estimate.angular_velocity])
    return packing.odometry(StampedTransform(estimate.t, frame, base, pose, of_pose, twist), of_twist)


def _fix(estimate: VehicleEstimate, base: str) -> NavSatFix:
    fix = NavSatFix(latitude=estimate.lat, longitude=estimate.lon, altitude=estimate.alt)
    fix.header.stamp.sec, fix.header.stamp.nanosec = divmod(packing.nanoseconds(estimate.t), 10**9)
    fix.header.frame_id, fix.position_covariance_type = base, NavSatFix.COVARIANCE_TYPE_KNOWN
    fix.status.status = fix.status.STATUS_NO_FIX if estimate.status == "lost" else fix.status.STATUS_FIX
    fix.position_covariance = estimate.position_covariance.ravel().astype(float)
    return fix
