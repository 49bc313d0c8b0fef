"""Telling when a scan does not follow on from the one before."""

import math
from collections import Counter

from wayfix.core.scans import Scan
from wayfix.registration.front_end import CHANGED
from wayfix.registration.icp import NEAR
from wayfix.registration.likelihood import CROWD, FOREIGN, FULL_SCAN
from wayfix.registration.motion import FREE, MODE, OVERLAP
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Array

HANDLING = 5.0
"""The fewest seconds in which a robot is picked up and set down elsewhere."""


class LeapDetector:
    """Watches one log for a robot that was carried, a recording that paused, and motion too fast to follow."""

    def __init__(self) -> None:
        self._followed = False  # whether the last keyframe fitted the local map
        self._anchored = False  # and whether any has, since the last leap
        self.resumed = False
        """Whether the latest scan is the first to see anything for HANDLING seconds."""
        self._saw_at = math.nan
        self._stamps: dict[str, float] = {}
        self._seconds: dict[str, float] = {}
        self._scans: Counter[str] = Counter()

    def paused(self, scan: Scan, distance: float, *, sees: bool) -> bool:
        """Whether, with no odometry, the scans that are missing before this one would span more than a match can.

        `distance` is the metres driven so far. In a corridor the scans on both sides of such a gap may well fit.
        """
        name, self.resumed = scan.laser.name, sees and scan.t - self._saw_at > HANDLING
        self._saw_at = scan.t if sees else self._saw_at
        seconds, elapsed = self._seconds.get(name, 0.0), max(scan.t - self._stamps.get(name, scan.t), 0.0)
        self._stamps[name] = scan.t
        missed = distance * (elapsed / seconds - 1 / self._scans[name]) if seconds else 0.0
        if missed > REACH and math.isnan(scan.odometry[0]):
            return True
        self._seconds[name] = seconds + elapsed
        self._scans[name] += elapsed > 0
        return False

    def moved_unseen(self, step: Array, ground: float) -> bool:
        """Whether the robot was moved while it saw nothing. A like corridor may fit well, so any sign is enough:
        a step that the wheels do not give, or a changed view though they stood.
        """
        return bool(self.resumed and (step[0, MODE] == FREE or (ground < REACH and step[0, OVERLAP] < CHANGED)))

    def misfits(self, step: Array, hits: float, beams: int, ground: float) -> bool:
        """Whether a scan, of which a share `hits` lies on the local map, should have fitted it and does not."""
        # Full scans from so close together overlap, even through a crowd.
        telling = beams > 2 * FULL_SCAN and ground < NEAR / 2
        sudden = self._followed and step[0, OVERLAP] < CROWD and hits < 1 - CROWD
        lost = self._anchored and step[0, MODE] == FREE and hits < 1 - FOREIGN  # with no wheels to go by
        return bool(telling and (sudden or lost))

    def note(self, hits: float, *, leapt: bool) -> None:
        """Of each keyframe that has beams."""
        self._followed = hits > 1 - CROWD
        self._anchored = self._followed or (self._anchored and not leapt)
