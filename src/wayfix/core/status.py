"""How far a robot can act on a pose, whether it comes from a laser or from landmarks."""

from typing import Literal, TypeAlias

Status: TypeAlias = Literal["tracking", "uncertain", "lost"]
STATUSES: tuple[Status, ...] = ("tracking", "uncertain", "lost")
TRACKING, UNCERTAIN, LOST = range(len(STATUSES))
RIGHT = 1.0
"""Metres from the robot within which a pose counts as right."""
