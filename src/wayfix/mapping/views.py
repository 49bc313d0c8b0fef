"""The scans that are kept to draw the map from."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST, Laser, Scan
from wayfix.models.scan import moved_beams, pick_beams
from wayfix.registration.front_end import FrontEnd
from wayfix.registration.icp import FAR, MOST_BEAMS, NEAR
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Array, Pose

LONGEST = 2 * FAR
"""Metres beyond which a reading is taken as no return. Its bearing is too coarse to draw a wall by."""
SHORTEST = REACH
"""Metres within which a return may be of the robot, its load or a cover. Those look like walls that prove it to stand
still. A true wall loses nothing, as other beams see it from farther off."""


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
    """Of the scan that `front` has just observed."""
    scans = [(scan, AT_REST)] if front.lasers.latest[scan.laser.name].beams.shape[1] else []
    scans += [(sweep.scan, pose) for sweep, pose in front.others]
    return View(row, tuple((_kept(one), pose) for one, pose in scans))


@lru_cache(maxsize=256)
def limited(laser: Laser, shortest: float = 0.0, longest: float = math.inf) -> Laser:
    """The laser with no readings beyond these limits, unless that would leave it none at all."""
    low, high = max(laser.range_min, shortest), min(laser.range_max, longest)
    return replace(laser, range_min=low, range_max=high) if low < high else laser


def _kept(scan: Scan) -> Scan:
    return Scan(scan.t, scan.odometry, scan.ranges, limited(scan.laser, longest=LONGEST), scan.velocity)
