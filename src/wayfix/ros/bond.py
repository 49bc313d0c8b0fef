"""The heartbeat that Nav2's lifecycle manager watches."""

import threading
import time
import uuid

from bond.msg import Status

from wayfix.ros.node import BaseNode, taken

TIMEOUT = 4.0
"""Seconds, as Nav2's own nodes state it. Only the manager acts on silence."""


class Bond:
    """It beats on a thread of its own, so that a new map or a search cannot delay it."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._publisher = node.create_publisher(Status, "bond", 5)
        self._subscription = node.create_subscription(Status, "bond", lambda _: None, 100)
        self._stopped, self._thread = threading.Event(), threading.Thread()

    def start(self, period: float) -> None:
        self._stopped.clear()
        self._thread = threading.Thread(target=self._beat, args=[period], name="bond", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def destroy(self) -> None:
        self._node.destroy_publisher(self._publisher)
        self._node.destroy_subscription(self._subscription)

    def _beat(self, period: float) -> None:
        own = Status(id=self._node.get_name(), instance_id=str(uuid.uuid4()), active=True)
        own.heartbeat_timeout, own.heartbeat_period = TIMEOUT, period
        list(taken(self._subscription))  # what is left of an earlier bond
        managers = set()
        while True:
            own.header.stamp.sec, own.header.stamp.nanosec = divmod(time.monotonic_ns(), 10**9)
            self._publisher.publish(own)
            if not own.active:
                return
            own.active = not self._stopped.wait(period)
            for status in taken(self._subscription):
                if status.id == own.id and status.active:
                    managers.add(status.instance_id)
                elif status.id == own.id and status.instance_id in managers:
                    own.active = False
