"""The lifecycle node that stands in for nav2_amcl."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from math import hypot
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import OccupancyGrid as GridMessage
from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_system_default
from rclpy.serialization import serialize_message
from rclpy.subscription import Subscription
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Float32
from std_srvs.srv import Empty
from tf2_msgs.msg import TFMessage

from wayfix.console import notices
from wayfix.core.scans import GivenPose
from wayfix.errors import InputError
from wayfix.geometry.se2 import relative
from wayfix.geometry.se3 import in_space
from wayfix.io.ros import packing
from wayfix.io.ros.messages import StampedTransform, decoder, is_valid
from wayfix.io.ros.poses import given_pose
from wayfix.io.ros.tf import Tree
from wayfix.jobs.localizer import Localizer
from wayfix.localization.status import Estimate
from wayfix.maps.grid import OccupancyGrid
from wayfix.ros.correction import Corrector
from wayfix.ros.faults import SILENCE, Survived
from wayfix.ros.health import Health, HealthTopics
from wayfix.ros.live_scans import LiveScan, LiveScans
from wayfix.ros.node import BACKLOG, BaseNode, best_effort, drain, latched
from wayfix.ros.parameters import AmclOptions, amcl_setup, without_bad
from wayfix.ros.warming import load
from wayfix.settings.file import Settings
from wayfix.typedefs import Pose

CLOUD_PARTICLES = 2000
SUCCESS = TransitionCallbackReturn.SUCCESS


class LocalizeNode(LifecycleNode, BaseNode):
    def __init__(self, flags: Settings) -> None:
        super().__init__("amcl", allow_undeclared_parameters=True)
        self._flags, self._corrector, self._tree = flags, Corrector(), Tree()
        self._grid: OccupancyGrid | None = None
        self._configured = self._active = False
        self._bond: Any = None
        self._undo: list[Callable[[], object]] = []
        self._inputs: list[Subscription] = []
        self._tf_topics: list[Subscription] = []
        self._shown: tuple[Pose, str] | None = None
        """The pose and status when amcl_pose was last published."""
        self._sent: deque[tuple[float, float]] = deque(maxlen=BACKLOG)
        """x and y of the latest corrections, newest first, which come back on /tf."""
        self._map_fault = ""
        self._estimates = self._counted = self._heard = 0

    def begin(self) -> None:
        self._parameters_read, self._setup = without_bad(self.declare_given(), partial(amcl_setup, flags=self._flags))
        self.declare(AmclOptions().model_dump())
        if self._setup.unused:
            notices.info(f"These parameters have no effect here: {', '.join(self._setup.unused)}")
        self.add_on_set_parameters_callback(self._check_parameters)
        self.add_post_set_parameters_callback(self._change_parameters)
        (service,) = (service for service in self.services if service.srv_type is ChangeState)
        service.callback = partial(_politely, service.callback)
        self._health = HealthTopics(self, "localization")
        self._confidence = self.create_publisher(Float32, "~/confidence", latched())
        self._without_estimate("the node is not active")
        if not self._setup.options.autostart_node:
            notices.info("Waiting for a lifecycle manager. To run without one, give -p autostart_node:=true")
        elif self.trigger_configure() == SUCCESS:
            self.trigger_activate()

    def awaited(self) -> list[Subscription]:
        """tf carries hundreds of messages a second, so it wakes the node only for a scan that waits."""
        return self._tf_topics + self._inputs if self._configured and self._scans.waiting else self._inputs

    def tick(self) -> None:
        self._read_tf()
        now = self._watch_time()
        if self._counted != self._estimates or now < self._heard:
            self._counted, self._heard = self._estimates, now
        elif self._active and now - self._heard > SILENCE * 1e9:
            self._without_estimate(self._obstacle())
        self._health.tick()

    def end(self) -> None:
        if self._active:
            self.on_deactivate(None)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        with Survived("the transition configure"):
            load(partial(Localizer.warm, self._setup.settings))
            start = self._setup.settings.start.pose
            if self._setup.options.always_reset_initial_pose:
                self._corrector = Corrector()
            if start and self._corrector.correction is None:
                self._corrector.start_at(GivenPose(0.0, start, None), None)
                notices.info("Starting from x {:g}, y {:g}, yaw {:g}".format(*start))
            self._advertise()
            self._subscribe()
            self._configured = True
            return SUCCESS
        self.on_cleanup(state)
        return TransitionCallbackReturn.FAILURE

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active, self._shown, self._heard = True, None, self._watch_time()
        if self._bond and (period := self._setup.options.bond_heartbeat_period) > 0:
            self._bond.start(period)
        self._without_estimate(self._obstacle())
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active = False
        self._without_estimate("the node is not active")
        if self._bond:
            self._bond.stop()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._unsubscribe()
        while self._undo:
            self._undo.pop()()
        self._configured, self._bond, self._grid, self._corrector.localizer = False, None, None, None
        self._map_fault = ""
        return SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.end()
        return self.on_cleanup(state)

    on_error = on_shutdown

    def _advertise(self) -> None:
        def publisher(*arguments: Any) -> Any:
            made = self.create_publisher(*arguments)
            self._undo.append(partial(self.destroy_publisher, made))
            return made

        def serve(kind: type, name: str, work: Callable[[Any], None]) -> None:
            service = self.serve(kind, name, lambda request, _: work(request))
            self._undo.append(partial(self.destroy_service, service))

        self._tf = publisher(TFMessage, "/tf", 100)
        self._pose = publisher(PoseWithCovarianceStamped, "amcl_pose", latched())
        self._cloud = None
        serve(Empty, "reinitialize_global_localization", lambda _: self._corrector.search())
        serve(Empty, "request_nomotion_update", lambda _: setattr(self, "_shown", None))
        if find_spec("nav2_msgs"):
            from nav2_msgs.msg import ParticleCloud
            from nav2_msgs.srv import SetInitialPose

            self._cloud = publisher(ParticleCloud, "particle_cloud", best_effort(5))
            serve(SetInitialPose, "set_initial_pose", lambda request: self._on_click(serialize_message(request.pose)))
        if find_spec("bond"):
            from wayfix.ros.bond import Bond

            self._bond = Bond(self)
            self._undo.append(self._bond.destroy)

    def _subscribe(self) -> None:
        options = self._setup.options
        self._scans = LiveScans(self._setup, self._tree)
        self._decode_scan, self._decode_map = decoder("LaserScan"), decoder("OccupancyGrid")
        self._decode_pose = decoder("PoseWithCovarianceStamped")
        self._tf_topics = self.listen_to_tf(self._on_transforms)
        self._inputs = [
            self.listen(GridMessage, options.map_topic, self._on_map, latched()),
            self.listen(PoseWithCovarianceStamped, "initialpose", self._on_click, qos_profile_system_default),
            *(
                self.listen(LaserScan, topic, partial(self._on_scan, topic), best_effort(5))
                for topic in self._setup.settings.log.scan_topics or [options.scan_topic]
            ),
        ]

    def _unsubscribe(self) -> None:
        for subscription in self._tf_topics + self._inputs:
            self.destroy_subscription(subscription)
        self._tf_topics, self._inputs = [], []

    def _changed(self, parameters: list[Parameter]) -> dict[str, Any]:
        changed = self._parameters_read | {one.name: one.value for one in parameters}
        return {name: value for name, value in changed.items() if value is not None}

    def _check_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            amcl_setup(self._changed(parameters), self._flags)
        except InputError as fault:
            notices.warning(f"the parameter {', '.join(one.name for one in parameters)} is not changed: {fault}")
            return SetParametersResult(successful=False, reason=str(fault))
        return SetParametersResult(successful=True)

    def _change_parameters(self, parameters: list[Parameter]) -> None:
        before, self._parameters_read = self._setup, self._changed(parameters)
        self._setup = setup = amcl_setup(self._parameters_read, self._flags)
        if not self._configured:
            return
        if setup.options != before.options or setup.settings.log != before.settings.log:
            self._unsubscribe()
            self._subscribe()
        if setup.settings != before.settings:
            load(partial(Localizer.warm, setup.settings))
            if self._grid:
                self._corrector.use(self._grid, setup.settings)

    def _on_map(self, data: bytes) -> None:
        if self._grid and self._setup.options.first_map_only:
            return
        try:
            grid = self._decode_map(data)
            if self._grid and _same(grid, self._grid):
                return
            self._corrector.use(grid, self._setup.settings)
        except InputError as fault:
            self._map_fault = str(fault)
            raise
        self._grid = grid
        notices.info("A map of {:g} × {:g} m has come".format(*grid.size))

    def _on_click(self, data: bytes) -> None:
        message = self._decode_pose(data)
        if not is_valid(message.transform):
            raise InputError("an initial pose is left out: it needs finite numbers and a unit quaternion")
        self._read_tf()
        given = given_pose(message, self._tree, self._setup.options.global_frame_id)
        self._corrector.start_at(given, self._scans.base_at(given.t))

    def _on_transforms(self, transforms: list[StampedTransform], static: bool) -> None:
        options = self._setup.options
        for one in transforms:
            if one.child == options.odom_frame_id and options.tf_broadcast and one.transform[:2] not in self._sent:
                notices.warning(
                    f"something else also sends {one.parent} to {one.child}, as another localizer or a recorded /tf "
                    "does, so the robot's pose on tf flickers between the two"
                )
        self._scans.on_transforms(transforms, static)
        if self._scans.waiting:
            self._localize()

    def _on_scan(self, topic: str, data: bytes) -> None:
        if self._active:
            self._read_tf()
            self._scans.on_scan(topic, self._decode_scan(data), packing.stamp_of(data))
            self._localize()

    def _read_tf(self) -> None:
        for subscription in self._tf_topics:
            drain(subscription)

    def _localize(self) -> None:
        for live in self._scans.ready():
            if self._active and (localizer := self._corrector.localizer):
                self._publish(localizer, live, self._corrector.step(localizer, live))

    def _publish(self, localizer: Localizer, live: LiveScan, estimate: Estimate) -> None:
        options, correction = self._setup.options, self._corrector.correction
        if correction and options.tf_broadcast:
            transform = StampedTransform(0.0, options.global_frame_id, options.odom_frame_id, in_space(correction))
            self._sent.appendleft(correction[:2])
            self._tf.publish(packing.transforms([transform], live.stamp + round(options.transform_tolerance * 1e9)))
        self._estimates += 1
        figures = {"confidence": estimate.confidence, "fit": estimate.fit}
        self._confidence.publish(Float32(data=estimate.confidence))
        self._health.publish(Health(estimate.status, estimate.cause.value, figures))
        if correction and self._is_update(live.base, estimate.status):
            self._shown = live.base, estimate.status
            pose, covariance = self._corrector.published(estimate, correction, live.base)
            self._pose.publish(packing.pose_with_covariance(live.stamp, options.global_frame_id, pose, covariance))
            if self._cloud and self._cloud.get_subscription_count():
                particles = localizer.some_particles(CLOUD_PARTICLES)
                self._cloud.publish(packing.particle_cloud(self.now(), options.global_frame_id, particles))

    def _is_update(self, base: Pose, status: str) -> bool:
        settings = self._setup.settings.filter
        if self._shown is None or self._corrector.restarted or status != self._shown[1] or settings.every_scan:
            return True
        x, y, yaw = relative(self._shown[0], base)
        return hypot(x, y) >= settings.update_distance or abs(yaw) >= settings.update_turn

    def _watch_time(self) -> int:
        """Nanoseconds by which silence is judged. Under `use_sim_time`, ROS time is 0 until /clock comes."""
        return self.now() or time.monotonic_ns()

    def _obstacle(self) -> str:
        if self._grid is None:
            return self._map_fault or f"no map has come on {self.resolve_topic_name(self._setup.options.map_topic)}"
        return self._scans.fault or f"no scans are coming on {self._inputs[-1].topic_name}"

    def _without_estimate(self, cause: str) -> None:
        self._confidence.publish(Float32(data=0.0))
        self._health.publish(Health("lost", cause, {"confidence": 0.0}))


def _same(one: OccupancyGrid, other: OccupancyGrid) -> bool:
    return (one.origin, one.resolution) == (other.origin, other.resolution) and np.array_equal(one.cells, other.cells)


def _politely(change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
    """rclpy raises on a transition that the state lacks, which Nav2's manager asks for after a lost bond."""
    try:
        return change(request, response)
    except RuntimeError:
        notices.warning(f"the transition {request.transition.id} is refused, as the node's state has no such")
        response.success = False
        return response
