"""A node's status, on topics of its own and on /diagnostics."""

import time
from importlib.util import find_spec
from typing import Literal, NamedTuple

from std_msgs.msg import String

from wayfix.console import notices
from wayfix.ros.node import BaseNode, latched

DIAGNOSTIC_PERIOD = 1.0
"""Seconds, as diagnostic_updater has it."""


class Health(NamedTuple):
    status: str
    cause: str
    values: dict[str, float]
    """Further figures for /diagnostics."""
    best: str = "tracking"
    """The status when all is well."""

    @property
    def level(self) -> Literal["OK", "WARN", "ERROR"]:
        return "OK" if self.status == self.best else "ERROR" if self.status == "lost" else "WARN"


class HealthTopics:
    """~/status and ~/cause are latched, and published when they change."""

    def __init__(self, node: BaseNode, task: str) -> None:
        self._node, self._task = node, task
        self._status = node.create_publisher(String, "~/status", latched())
        self._cause = node.create_publisher(String, "~/cause", latched())
        self._diagnostics = None
        if find_spec("diagnostic_msgs"):
            from diagnostic_msgs.msg import DiagnosticArray

            self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._health, self._logged, self._due = Health("", "", {}), ("", ""), 0.0

    def publish(self, health: Health) -> None:
        changed, self._health = health[:2] != self._health[:2], health
        if changed:
            self._cause.publish(String(data=health.cause))
            self._status.publish(String(data=health.status))
            self._diagnose()

    def tick(self) -> None:
        """Repeat the diagnostics and log a change, each at most once a period."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + DIAGNOSTIC_PERIOD
            self._diagnose()
            if self._logged != self._health[:2]:
                self._logged = self._health[:2]
                notices.info(self._words())

    def _words(self) -> str:
        return ": ".join(filter(None, self._health[:2]))

    def _diagnose(self) -> None:
        if self._diagnostics is None:
            return
        from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

        node, (status, cause, figures, _) = self._node, self._health
        values = {"status": status, "cause": cause} | {key: f"{value:.4g}" for key, value in figures.items()}
        entry = DiagnosticStatus(
            level=getattr(DiagnosticStatus, self._health.level),
            name=f"{node.get_fully_qualified_name().lstrip('/')}: {self._task}",
            message=self._words(),
            hardware_id=node.get_namespace(),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[entry])
        array.header.stamp.sec, array.header.stamp.nanosec = divmod(node.now(), 10**9)
        self._diagnostics.publish(array)
