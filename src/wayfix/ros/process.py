"""A node's process: its arguments, its log, its loop and its end."""

import logging
import signal
import time
from collections.abc import Callable, Sequence

import rclpy
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from wayfix.console import notices
from wayfix.errors import reading
from wayfix.ros.faults import Survived, Throttle
from wayfix.ros.node import BaseNode, drain


class _RosLog(logging.Handler):
    def __init__(self, node: BaseNode) -> None:
        super().__init__()
        self._log = node.get_logger()
        self.addFilter(Throttle())

    def emit(self, record: logging.LogRecord) -> None:
        line = " ".join(record.getMessage().split())
        # rclpy allows each line of source one severity.
        if record.levelno >= logging.ERROR:
            self._log.error(line)
        elif record.levelno >= logging.WARNING:
            self._log.warning(line)
        else:
            self._log.info(line)


def serve(make: Callable[[], BaseNode], arguments: Sequence[str]) -> None:
    """Run a node until Ctrl-C or SIGTERM."""
    # Python's own handlers leave the context up, so that the node can still say that it is going.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with reading("ROS refuses its arguments", RuntimeError):
        rclpy.init(args=["wayfix", *arguments], signal_handler_options=SignalHandlerOptions.NO)
        node = make()
    handlers, notices.handlers = notices.handlers, [_RosLog(node)]
    try:
        node.begin()
        _spin(node)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal and ros2 launch each send one
    finally:
        node.end()
        notices.handlers = handlers
        node.destroy_node()
        rclpy.try_shutdown()


def _spin(node: BaseNode) -> None:
    """rclpy's executor would spend more on each message than a scan takes, and wake for every one on /tf and /clock."""
    due, survived = time.monotonic(), Survived("a request or a step")
    while True:
        with survived:
            _serve_ready(node, max(due - time.monotonic(), 0.0))
        if (now := time.monotonic()) >= due:
            due = max(due + node.period, now)
            with survived:
                node.tick()


def _serve_ready(node: BaseNode, patience: float) -> None:
    subscriptions, services = node.awaited(), list(node.services)
    waits = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, len(services), 0, node.context.handle)
    waits.clear_entities()
    for subscription in subscriptions:
        waits.add_subscription(subscription.handle)
    for service in services:
        waits.add_service(service.handle)
    waits.wait(int(patience * 1e9))
    heard, asked = waits.get_ready_entities("subscription"), waits.get_ready_entities("service")
    waits.destroy_when_not_in_use()
    for subscription in subscriptions:
        if subscription.handle.pointer in heard:
            drain(subscription)
    if asked:  # one only, since a transition may destroy the others
        service = next(service for service in services if service.handle.pointer in asked)
        request, header = service.handle.service_take_request(service.srv_type.Request)
        if header is not None:
            service.send_response(service.callback(request, service.srv_type.Response()), header)
