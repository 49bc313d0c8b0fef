"""Which way a laser sweeps. Some drivers list the beams against it, so that correcting for motion doubles the error."""

from collections import defaultdict

from wayfix.core.scans import AT_REST, Scan
from wayfix.geometry.se2 import composed
from wayfix.mapping.surfel_map import SurfelMap
from wayfix.mapping.views import View
from wayfix.numerics.matrix3 import round_covariance
from wayfix.registration.icp import BEARING_STD, HIT, NEAR
from wayfix.registration.motion import EVIDENCE
from wayfix.registration.surfels import WALL_SPAN
from wayfix.typedefs import Pose


class SweepOrder:
    """Two hypotheses for each laser: the first beam, whose time is the scan's stamp, was taken first or last."""

    def __init__(self) -> None:
        self._against: defaultdict[str, float] = defaultdict(float)  # log odds
        self._velocities: dict[str, Pose] = {}
        self._other: Scan | None = None

    def corrected(self, scan: Scan) -> Scan:
        """The next scan, with the velocity that undoes its skew by the likelier hypothesis."""
        self._other = None
        if not scan.laser.time_increment:
            return scan
        name, odds = scan.laser.name, self._against[scan.laser.name]
        forward, left, turning = self._velocities.get(name, scan.velocity)  # during the sweep before the stamp
        self._velocities[name], backward = scan.velocity, scan._replace(velocity=(-forward, -left, -turning))
        likelier, other = (backward, scan) if odds > 0 else (scan, backward)
        if abs(odds) < EVIDENCE and abs(_skew(likelier, other)) > HIT * BEARING_STD:
            self._other = other
        return likelier

    def weigh(self, scan: Scan, walls: SurfelMap, pose: Pose) -> None:
        """Register both readings of the latest scan, if they differ. `pose` is where the corrected one was found."""
        if not (other := self._other):
            return
        loose, shares = round_covariance(walls.noise.std, WALL_SPAN / NEAR), []
        for one, turn in (scan, 0.0), (other, _skew(scan, other)):
            beams = View(0, ((one, AT_REST),)).beams()
            walls.match(beams, composed(pose, (0.0, 0.0, turn)), loose)
            shares.append(walls.share_on_walls(beams.shape[1]))
        side = 1 if self._against[scan.laser.name] > 0 else -1
        self._against[scan.laser.name] += side * EVIDENCE * (shares[0] - shares[1])


def _skew(scan: Scan, other: Scan) -> float:
    """The mean angle between the beams of two readings of one scan."""
    return (scan.velocity[2] - other.velocity[2]) * scan.laser.time_increment * len(scan.ranges) / 2
