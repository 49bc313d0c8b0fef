"""The latest view from all of a robot's lasers, as one block of beams."""

import math
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import Scan
from wayfix.geometry.se2 import composed, relative, wrap
from wayfix.models.scan import RANGE, moved_beams, pick_beams
from wayfix.registration.icp import MOST_BEAMS, NEAR
from wayfix.registration.likelihood import FULL_SCAN
from wayfix.typedefs import Array, Pose

MATCHED_BEAMS = 96
FEWEST = 8
"""Returns that can place a robot, unless they are most of a sensor's beams."""
STRAY_IN = 16
"""Of so many beams of a blind lidar, one may return."""
STALE = 20
"""Scans of other lasers after which one that has sent none is taken to have stopped."""
REMEMBERED = 4
"""Scans of a laser, among which a stuck driver's buffers may take turns."""
NO_BEAMS = np.zeros((6, 0), np.float32)


class Sweep(NamedTuple):
    scan: Scan
    beams: Array
    """None of them, if the laser was blind or frozen."""
    keyframe: Pose
    step: Pose
    """From the keyframe to where the base was, by the motion estimate."""
    number: int


class Lasers:
    def __init__(self, range_std: float) -> None:
        self._noise = range_std
        self.latest: dict[str, Sweep] = {}
        self.frozen = False
        """Whether the last scan repeated an earlier one, though the robot may have moved."""
        self.sparse: Array = NO_BEAMS
        """The last scan's beams, if they may be strays. Only a map can tell."""
        self._recent: dict[str, dict[bytes, Scan]] = {}
        self._count = 0

    def usable(self, scan: Scan) -> Array:
        """A scan's beams to match: none if its laser is frozen, or if they are so few that they may be strays."""
        beams, size, name = pick_beams(scan, MATCHED_BEAMS, near=NEAR), len(scan.ranges), scan.laser.name
        returns, half, self.sparse = beams.shape[1], size // 2 + 1, NO_BEAMS
        if returns < min(FEWEST, half):
            self.frozen = False
            return NO_BEAMS
        # A working laser's noise never repeats. One that has no noise repeats itself only while the robot stands.
        recent, (x, y, yaw) = self._recent.setdefault(name, {}), scan.odometry
        first = recent.setdefault(beams[RANGE].tobytes(), scan)
        if len(recent) > REMEMBERED:
            del recent[next(iter(recent))]
        self.frozen = first is not scan and not (
            math.hypot(x - first.odometry[0], y - first.odometry[1]) + abs(wrap(yaw - first.odometry[2])) < self._noise
        )
        if self.frozen:
            return NO_BEAMS
        if returns < min(FULL_SCAN, size // STRAY_IN):
            self.sparse, beams = beams, NO_BEAMS
        return beams

    def has_others(self, scan: Scan) -> bool:
        return len(self.latest) > (scan.laser.name in self.latest)

    def others(self, scan: Scan, pose: Pose) -> list[tuple[Sweep, Pose]]:
        """The other lasers' latest scans, each with where the base then was as seen from `pose`."""
        self.latest = {name: one for name, one in self.latest.items() if self._count - one.number < STALE}
        return [
            (one, relative(pose, composed(one.keyframe, one.step)))
            for name, one in self.latest.items()
            if name != scan.laser.name and one.beams.shape[1]
        ]

    def keep(self, scan: Scan, beams: Array, keyframe: Pose, step: Pose) -> None:
        self._count += 1
        self.latest[scan.laser.name] = tuple.__new__(Sweep, (scan, beams, keyframe, step, self._count))


def joined(beams: Array, others: list[tuple[Sweep, Pose]]) -> Array:
    """One scan's beams with the other lasers', moved into its frame."""
    together = np.hstack([beams, *(moved_beams(one.beams, pose) for one, pose in others)])
    return np.ascontiguousarray(together[:, :: -(-together.shape[1] // MOST_BEAMS) or 1])
