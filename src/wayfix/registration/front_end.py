"""From scans to keyframes: what localization and mapping both begin with."""

import math

from wayfix.core.scans import AT_REST, Scan
from wayfix.geometry.se2 import composed
from wayfix.registration.lasers import NO_BEAMS, Lasers, Sweep, joined
from wayfix.registration.likelihood import CROWD
from wayfix.registration.motion import MotionEstimator
from wayfix.registration.sweeps import SweepOrder
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Pose

CHANGED = 1 - CROWD / 2
"""A scan that overlaps its keyframe by less than this shows something new, whether or not the robot has moved."""
TURN = 0.5
"""The metres of new ground that turning by a radian brings into view."""


class FrontEnd:
    """Call `observe` with every scan, and `commit` when it is due or the caller wants a keyframe."""

    def __init__(self, settings: Settings) -> None:
        self.lasers, self.motion = Lasers(settings.laser.range_std), MotionEstimator(settings)
        self.sweeps = SweepOrder()
        self._distance, self._turn = settings.filter.update_distance, settings.filter.update_turn
        self.keyframe: Pose = AT_REST
        """The last keyframe's pose, in a frame that begins at the first scan and drifts."""
        self.step: Pose = AT_REST
        """From there to the latest scan."""
        self.beams: Array = NO_BEAMS
        """Of all lasers, at the latest scan. None at all if they are blind."""
        self.others: list[tuple[Sweep, Pose]] = []
        self.overlap, self.moved, self.against_wheels = math.nan, False, 0.0

    def observe(self, scan: Scan) -> bool:
        """Whether a keyframe is due."""
        lasers = self.lasers
        self.beams = own = lasers.usable(scan)
        if lasers.has_others(scan):
            self.others = lasers.others(scan, composed(self.keyframe, self.motion.predict(scan.odometry)))
            self.beams = joined(own, self.others)
        elif self.others:
            self.others = []
        self.step, self.overlap, guessed = self.motion.observe(scan.t, scan.odometry, self.beams)
        x, y, turn = self.step
        lasers.keep(scan, own, self.keyframe, self.step)
        self.moved = x * x + y * y > self._distance**2 or abs(turn) > self._turn
        return self.moved or guessed or self.overlap < CHANGED

    def commit(self) -> float:
        """Make the latest scan the keyframe. Returns the metres of new ground since the last."""
        x, y, turn = self.step
        self.keyframe, self.step = composed(self.keyframe, self.step), AT_REST
        self.against_wheels = self.motion.commit(self.beams)
        return math.hypot(x, y) + TURN * abs(turn)
