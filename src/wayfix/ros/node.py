"""What both nodes share: parameters, and subscriptions that are read in batches."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.service import Service
from rclpy.subscription import Subscription
from tf2_msgs.msg import TFMessage

from wayfix.console import notices
from wayfix.io.ros.messages import StampedTransform, decoder, is_sound
from wayfix.ros.faults import Survived

BACKLOG = 1000
"""Messages that a subscription holds between two batches."""


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def best_effort(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def taken(subscription: Subscription) -> Iterator[Any]:
    """The messages that lie in a subscription. A flood cannot hold the caller for good."""
    with subscription.handle:
        for _ in range(BACKLOG):
            if (found := subscription.handle.take_message(subscription.msg_type, subscription.raw)) is None:
                return
            yield found[0]


def drain(subscription: Subscription) -> None:
    for message in taken(subscription):
        subscription.callback(message)


class BaseNode(Node):
    """`process.serve` runs it, and not one of rclpy's executors."""

    period = 0.2
    """Seconds of wall time from one `tick` to the next."""

    def begin(self) -> None:
        """Called once the log is connected."""

    def awaited(self) -> list[Subscription]:
        """The subscriptions that wake the node now. Messages lie in the others until they are `taken`."""
        return []

    def tick(self) -> None:
        """Called every `period`."""

    def end(self) -> None:
        """Called before the process ends."""

    def now(self) -> int:
        """ROS time in nanoseconds. rclpy subscribes to /clock under `use_sim_time`, and only this reads it."""
        for subscription in self.subscriptions:
            if subscription.topic == "/clock":
                drain(subscription)
        return self.get_clock().now().nanoseconds

    def declare_given(self) -> dict[str, Any]:
        """Declare whatever the files and flags hold, as any type: those of the nodes that are replaced hold much."""
        self.declare({name: one.value for name, one in self._parameter_overrides.items()})
        return {name: one.value for name, one in self.get_parameters_by_prefix("").items() if one.value is not None}

    def declare(self, values: Mapping[str, Any]) -> None:
        """Those that are not yet declared, so that `ros2 param` lists them."""
        for name, value in values.items():
            if value is not None and not self.has_parameter(name):
                self.declare_parameter(name, value, ParameterDescriptor(dynamic_typing=True))

    def listen(self, kind: type, topic: str, hear: Callable[[bytes], None], qos: QoSProfile | int) -> Subscription:
        """`hear` takes each message's bytes. Its errors are logged."""
        survived = Survived(f"a message on {topic}")

        def callback(data: bytes) -> None:
            with survived:
                hear(data)

        return self.create_subscription(kind, topic, callback, qos, raw=True)

    def serve(self, kind: type, name: str, work: Callable[[Any, Any], None]) -> Service:
        """`work` takes a request, and fills in the response. Its errors are logged."""

        def answer(request: object, response: object) -> object:
            with Survived(f"a call of {name}"):
                work(request, response)
            return response

        return self.create_service(kind, name, answer)

    def listen_to_tf(self, hear: Callable[[list[StampedTransform], bool], None]) -> list[Subscription]:
        """/tf_static and /tf. `hear` takes a message's sound transforms, and whether they are static."""
        decode = decoder("UncheckedTransforms")

        def on_message(static: bool, data: bytes) -> None:
            hear([stamped for stamped in decode(data) if is_sound(stamped) or _refuse(stamped)], static)

        return [
            self.listen(TFMessage, "/tf_static", partial(on_message, True), latched(100)),
            self.listen(TFMessage, "/tf", partial(on_message, False), BACKLOG),
        ]


def _refuse(stamped: StampedTransform) -> bool:
    notices.warning(
        f"the transform from '{stamped.parent}' to '{stamped.child}' is left out: it needs two frames, finite "
        f"numbers and a unit quaternion, and has {', '.join(f'{value:g}' for value in stamped.transform)}"
    )
    return False
