"""The scans that are kept to draw the map from."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST, Laser, Scan
from wayfix.models.scan import moved_beams, pick_beams
from wayfix.registration.front_end import FrontEnd
from wayfix.registration.icp import FAR, MOST_BEAMS, NEAR
from wayfix.typedefs import Array, Pose

LONGEST = 2 * FAR
"""Metres beyond which a reading is taken as no return. Its bearing is too coarse to draw a wall by."""


class View(NamedTuple):
    """What all of a robot's lasers saw from one pose."""

    row: int
    """The number of its scan, among those of all logs."""
    scans: tuple[tuple[Scan, Pose], ...]
    """Each with where the base then was."""

    def beams(self) -> Array:
        """Those to register, spread evenly along the walls."""
        if len(self.scans) == 1 and self.scans[0][1] is AT_REST:
            return pick_beams(self.scans[0][0], MOST_BEAMS, near=NEAR)
        share = MOST_BEAMS // len(self.scans)
        return np.hstack([moved_beams(pick_beams(scan, share, near=NEAR), pose) for scan, pose in self.scans])


def latest_view(row: int, scan: Scan, front: FrontEnd) -> View:
    """Of the scan that `front` has just observed. Its ranges are copied, as a driver may use their memory again."""
    scans = [(scan, AT_REST)] if front.lasers.latest[scan.laser.name].beams.shape[1] else []
    scans += [(sweep.scan, pose) for sweep, pose in front.others]
    return View(row, tuple((_kept(one), pose) for one, pose in scans))


def _kept(scan: Scan) -> Scan:
    return Scan(scan.t, scan.odometry, scan.ranges.copy(), _shortened(scan.laser), scan.velocity)


@lru_cache(maxsize=256)
def _shortened(laser: Laser) -> Laser:
    return replace(laser, range_max=LONGEST) if laser.range_min < LONGEST < laser.range_max else laser
