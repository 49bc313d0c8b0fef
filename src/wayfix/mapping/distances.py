"""Odometry's scale, learned where the scans fix the position, and the error of distance where they do not."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from wayfix.core.scans import NO_ODOMETRY, Scan
from wayfix.registration.likelihood import VIEW
from wayfix.registration.motion import BIAS
from wayfix.settings.localize import MotionSettings
from wayfix.typedefs import Pose

SPAN = 1.0
"""Metres over which odometry is held against the scans: long against the error of a match."""


class UncheckedStretch(NamedTuple):
    """A part of the way along which, for so many `metres`, only odometry gave the distance."""

    first: int
    last: int
    metres: float
    error: float
    """The RMS error to expect of its length [m]."""


@dataclass
class _Stretch:
    first: int
    last: int
    reported: float = 0.0
    taken: float = 0.0
    """The same metres, by the scale that was known by then."""


class DistanceCheck:
    """Keeps a Gaussian belief of the true distance over the one reported, after `motion.distance_scale`."""

    def __init__(self, motion: MotionSettings) -> None:
        self.scale, self._given = 1.0, motion.distance_scale
        self._origin = self._scaled_origin = (0.0, 0.0)  # odometry is scaled about this point
        self._reported = self._at_keyframe = NO_ODOMETRY
        self._span: tuple[Pose, Pose] | None = None  # odometry and the pose at its start
        self._spans, self._sum, self._squares, self._prior_noise = 0, 0.0, 0.0, motion.along_std**2 / SPAN
        self._stretches: list[_Stretch] = []
        self._checked = math.inf  # metres since the last that were not

    def scaled(self, scan: Scan) -> Scan:
        """The next scan, with its odometry at the scale learned so far."""
        self._reported = odometry = scan.odometry
        return scan._replace(odometry=(*self._position(odometry), odometry[2])) if self._spans else scan

    def note(self, row: int, pose: Pose, *, rolled: bool, fixed: bool) -> None:
        """Of each keyframe: whether the step to it was as the wheels reported, and its scan fixes its position."""
        metres = self._given * math.dist(self._at_keyframe[:2], self._reported[:2])
        self._at_keyframe = self._reported
        if not (rolled and fixed and metres < VIEW):
            self._span = None
        elif self._span is None or self._measure(*self._span, pose):
            self._span = self._reported, pose
        if not (rolled and metres < VIEW):
            return
        if fixed:
            self._checked += metres
            return
        if self._checked > VIEW:
            self._stretches.append(_Stretch(row, row))
        stretch, self._checked = self._stretches[-1], 0.0
        stretch.last = row
        stretch.reported += metres
        stretch.taken += self.scale * metres

    def stretches(self) -> list[UncheckedStretch]:
        noise, (mean, scale_variance), found = self._noise(), self._belief(), []
        for one in self._stretches:
            variance = (one.taken - (1 + mean) * one.reported) ** 2 + scale_variance * one.reported**2
            error = math.sqrt(variance + noise * SPAN * one.reported)
            found.append(UncheckedStretch(one.first, one.last, one.taken, error))
        return found

    def _measure(self, odometry: Pose, start: Pose, pose: Pose) -> bool:
        """Take in the span that began there, if it is long enough."""
        reported = self._given * math.dist(odometry[:2], self._reported[:2])
        if reported < SPAN:
            return False
        excess = math.dist(start[:2], pose[:2]) / reported - 1
        self._spans, self._sum, self._squares = self._spans + 1, self._sum + excess, self._squares + excess**2
        self._origin, self._scaled_origin = self._reported[:2], self._position(self._reported)
        mean, variance = self._belief()
        # Odds of a scale that is off, to one that is right. Without them, noise would spoil good odometry.
        log_odds = (mean**2 / variance + math.log(variance / BIAS**2)) / 2
        self.scale = 1 + mean / (1 + math.exp(-log_odds))
        return True

    def _belief(self) -> tuple[float, float]:
        """The mean and variance of the scale less 1, if it is off."""
        noise = self._noise()
        variance = 1 / (1 / BIAS**2 + self._spans / noise)
        return variance * self._sum / noise, variance

    def _noise(self) -> float:
        """The variance of one span's scale. The settings count as one span."""
        scatter = max(self._squares - self._sum**2 / max(self._spans, 1), 0.0)
        return (self._prior_noise + scatter) / max(self._spans, 1) + 1e-12

    def _position(self, odometry: Pose) -> tuple[float, float]:
        (x, y), (scaled_x, scaled_y) = self._origin, self._scaled_origin
        return scaled_x + self.scale * (odometry[0] - x), scaled_y + self.scale * (odometry[1] - y)
