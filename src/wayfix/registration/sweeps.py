"""Which way a laser sweeps. Some drivers list the beams against it, so that correcting for motion doubles the error."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from wayfix.core.scans import Scan
from wayfix.geometry.se2 import composed
from wayfix.models.scan import pick_beams
from wayfix.numerics.matrix3 import Matrix3, round_covariance
from wayfix.registration import icp
from wayfix.registration.icp import BEARING_STD, HIT, MOST_BEAMS, NEAR
from wayfix.registration.motion import EVIDENCE
from wayfix.registration.surfels import WALL_SPAN
from wayfix.typedefs import Array, Pose

REVERSED = 0.1
"""The odds that a driver lists the beams against the sweep."""
_LOOSE = round_covariance(WALL_SPAN / NEAR, WALL_SPAN / NEAR)


class SweepOrder:
    """Two hypotheses for each laser: the first beam, whose time is the scan's stamp, was taken first or last."""

    def __init__(self, against: Mapping[str, float] | None = None) -> None:
        self.against = defaultdict(lambda: math.log(REVERSED), against or {})
        """By a laser's name, the log odds that its beams are listed against the sweep."""
        self._before: dict[str, Scan] = {}
        self._other: Scan | None = None

    def corrected(self, scan: Scan) -> Scan:
        """The next scan, with the velocity that undoes its skew by the likelier hypothesis."""
        self._other = None
        if not scan.laser.time_increment:
            return scan
        name, odds = scan.laser.name, self.against[scan.laser.name]
        if odds < -EVIDENCE:
            return scan
        before, self._before[name] = self._before.get(name, scan), scan
        forward, left, turning = (before if before.t < scan.t else scan).velocity  # during the sweep before the stamp
        backward = Scan(scan.t, scan.odometry, scan.ranges, scan.laser, (-forward, -left, -turning))
        likelier, other = (backward, scan) if odds > 0 else (scan, backward)
        if abs(odds) < EVIDENCE and abs(_skew(likelier, other)) > HIT * BEARING_STD:
            self._other = other
        return likelier

    def weigh(self, scan: Scan, pose: Pose, register: Callable[[Array, Pose, Matrix3], object], work: Array) -> None:
        """Register both readings of the latest scan, if they differ. `pose` is where the corrected one was found.

        `register` takes beams, a prior pose and its covariance, and leaves its results in `work`.
        """
        if not (other := self._other):
            return
        shares = []
        for one, turn in (scan, 0.0), (other, _skew(scan, other)):
            beams = pick_beams(one, MOST_BEAMS, near=NEAR)
            if not (count := beams.shape[1]):
                return
            register(beams, composed(pose, (0.0, 0.0, turn)), _LOOSE)
            shares.append(float(np.exp(-work[icp.MISS :][:count] / (2 * work[icp.VARIANCE :][:count])).mean()))
        side = 1 if self.against[scan.laser.name] > 0 else -1
        self.against[scan.laser.name] += side * EVIDENCE * (shares[0] - shares[1])


def _skew(scan: Scan, other: Scan) -> float:
    """The mean angle between the beams of two readings of one scan."""
    return (scan.velocity[2] - other.velocity[2]) * scan.laser.time_increment * len(scan.ranges) / 2
