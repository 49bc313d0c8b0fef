"""How far a log's odometry can be gone by, and where there is nothing else."""

import math

import numpy as np

from wayfix.core.scans import AT_REST, NO_ODOMETRY, Scan
from wayfix.numerics.matrix3 import Matrix3
from wayfix.registration.icp import NEAR
from wayfix.registration.motion import FREE_STD
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Pose

STEADY = 2.0
"""Seconds for which a robot may be taken to keep its speed."""


class WheelWatch:
    """Finds odometry that is dead or comes seldom, and stretches whose length neither it nor the scans give."""

    def __init__(self) -> None:
        self.guesses: list[int] = []
        """Rows by which the speed had been a guess for STEADY seconds, or that of wheels that proved dead."""
        self._last, self._t, self._held, self._changed_at = NO_ODOMETRY, math.nan, False, AT_REST
        self._metres = self._late = 0.0
        self._elapsed = self._guessed = 0.0  # seconds
        self._dead = False
        self._unfixed: list[int] = []  # the first row at which still wheels alone gave the position

    def checked(self, scan: Scan, pose: Pose) -> Scan:
        """The next scan, without its odometry if that has stood still while the scans took the robot on to `pose`."""
        metres = math.dist(scan.odometry[:2], self._last[:2])
        if metres < NEAR:  # more is a reset
            self._metres += metres
            self._late += metres if self._held and metres > REACH / 2 else 0.0
        if scan.odometry != self._last or math.isnan(metres):
            self._changed_at, self._dead, self._unfixed = pose, False, []
        elif math.dist(pose[:2], self._changed_at[:2]) > NEAR:
            self.guesses += self._unfixed
            self._dead, self._unfixed = True, []
        self._held = metres == 0 and scan.t != self._t  # two lasers may share a stamp
        self._elapsed = scan.t - self._t if 0 < scan.t - self._t < STEADY else 0.0
        self._last, self._t = scan.odometry, scan.t
        return scan._replace(odometry=NO_ODOMETRY) if self._dead else scan

    def note(self, row: int, scan: Scan, information: Matrix3) -> None:
        """Of each keyframe that has beams, with the `information` of its match."""
        alone = math.isnan(scan.odometry[0])
        unfixed = (alone or self._held) and not _fixes_position(information)
        if unfixed and not (alone or self._unfixed):
            self._unfixed = [row]
        self._guessed = self._guessed + self._elapsed if alone and unfixed else 0.0
        if self._guessed > STEADY:
            self.guesses.append(row)
            self._guessed = 0.0

    @property
    def lags(self) -> bool:
        """Whether most of the way was reported in leaps, between which the robot seemed to stand."""
        return self._late > max(self._metres / 2, NEAR)


def _fixes_position(information: Matrix3) -> bool:
    """Whether a match tells more than a guess does, in every direction."""
    return bool(np.linalg.eigvalsh(np.reshape(information, (3, 3))[:2, :2])[0] * FREE_STD**2 > 1)
