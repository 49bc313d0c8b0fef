"""How far a log's odometry can be gone by, and where there is nothing else."""

import math
import operator

from wayfix.core.scans import AT_REST, NO_ODOMETRY, Scan
from wayfix.numerics.matrix3 import Matrix3, applied
from wayfix.registration.icp import NEAR, weakest_slide
from wayfix.registration.motion import FREE_STD
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Pose

STEADY = 2.0
"""Seconds for which a robot may be taken to keep its speed."""
CRAWL = 0.1
"""Metres a second at which a robot that seems to stand is taken to drive, where nothing can tell."""


class WheelWatch:
    """Finds odometry that is dead or comes seldom, and stretches whose length neither it nor the scans give."""

    def __init__(self) -> None:
        self.guesses: list[int] = []
        """Rows by which the distance had been a guess for long, or that of wheels that proved dead."""
        self._last, self._t, self._held, self._changed_at = NO_ODOMETRY, math.nan, False, AT_REST
        self._metres = self._late = 0.0
        self._guess_began = math.nan, 0.0  # the stamp, and the metres driven by then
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
        self._last, self._t = scan.odometry, scan.t
        return scan._replace(odometry=NO_ODOMETRY) if self._dead else scan

    def note(self, row: int, scan: Scan, distance: float, *, fixed: bool) -> None:
        """Of each keyframe: the metres driven so far, and whether its scan fixes its position."""
        alone = math.isnan(scan.odometry[0])
        unfixed = (alone or self._held) and not fixed
        if unfixed and not (alone or self._unfixed):
            self._unfixed = [row]
        seconds, metres = scan.t - self._guess_began[0], distance - self._guess_began[1]
        if not (alone and unfixed):
            self._guess_began = math.nan, distance
        elif not seconds >= 0:
            self._guess_began = scan.t, distance
        elif seconds > STEADY and max(metres, CRAWL * seconds) > REACH:
            self.guesses.append(row)

    @property
    def lags(self) -> bool:
        """Whether most of the way was reported in leaps, between which the robot seemed to stand."""
        return self._late > max(self._metres / 2, NEAR)


def fixes_position(information: Matrix3) -> bool:
    """Whether a match tells more than a guess does, in every direction, straight or curved."""
    slide = weakest_slide(information)
    return sum(map(operator.mul, slide, applied(information, slide))) * FREE_STD**2 > 1
