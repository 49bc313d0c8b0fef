"""Leaving out whoever walks along with the robot. In a corridor, they would prove that it stands still."""

import math
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import Scan
from wayfix.geometry.se2 import composed, relative
from wayfix.numerics.compiled import helper, lean_kernel
from wayfix.registration.surfels import REACH, WALL_SPAN
from wayfix.typedefs import Array, Pose

PERSON = REACH + WALL_SPAN
"""The widest that a person is [m]."""
_NOWHERE = (math.nan,) * 3


class _Sighting(NamedTuple):
    """In odometry's frame."""

    robot: Pose = _NOWHERE
    thing: Pose = _NOWHERE
    stood: bool = False
    """Whether it had moved less than half as far as the robot, since the sighting before."""


class EscortFilter:
    """Of the free-standing things of a person's size, the one that takes the most beams is not matched, until
    odometry shows that it stands. Its readings are negated, so that a post can still be drawn.
    """

    def __init__(self) -> None:
        self._sightings: dict[str, _Sighting] = {}

    def marked(self, scan: Scan) -> Scan:
        """A copy of the next scan."""
        laser, last = scan.laser, self._sightings.get(scan.laser.name) or _Sighting()
        origin = composed(scan.odometry, (laser.mount[0], laser.mount[1], 0.0))
        ranges, limits = scan.ranges.copy(), (laser.range_min, laser.range_max)
        post = relative(origin, last.thing) if last.stood else _NOWHERE
        seen = _mark(ranges, laser.bearings, limits, post, np.empty((2, len(ranges)), np.float32))
        if not (driven := math.dist(origin[:2], last.robot[:2])) < REACH:
            thing = composed(origin, seen)
            self._sightings[laser.name] = _Sighting(origin, thing, math.dist(thing[:2], last.thing[:2]) < driven / 2)
        return Scan(scan.t, scan.odometry, ranges, laser, scan.velocity)


def unmarked(scan: Scan) -> Scan:
    return scan._replace(ranges=np.abs(scan.ranges))


@helper
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@helper
def _apart(reach: float, other: float, angle: float) -> float:
    """The squared distance between the ends of two beams."""
    return reach * reach + other * other - 2 * reach * other * np.cos(angle)


@lean_kernel
def _mark(ranges: Array, bearings: Array, limits: tuple[float, float], post: Pose, work: Array) -> Pose:
    """Returns where the thing is, or NaN. It is left as it is if it lies at `post`."""
    count = 0
    for b in range(len(ranges)):
        ranges[b] = np.nan if ranges[b] < 0 else ranges[b]
        work[0, count], work[1, count] = min(ranges[b], limits[1]), bearings[b]
        count += ranges[b] >= limits[0] and ranges[b] > 0
    if count < 5:
        return _NOWHERE
    # Twice round, as it may stand behind the robot. The median of five readings is not misled by strays.
    first, most, reach, bearing = -1, 0, np.nan, np.nan
    a, b, c, d, before = work[0, count - 2], work[0, count - 1], work[0, 0], work[0, 1], np.nan
    for step in range(2 * count):
        at = step if step < count else step - count
        e = work[0, at + 2 if at + 2 < count else at + 2 - count]
        now = _median(e, max(min(a, b), min(c, d)), min(max(a, b), max(c, d)))
        if abs(now - before) > WALL_SPAN:
            if now > before and 0 <= first < step - most:
                left, middle = first % count, (first + step - 1) // 2 % count
                if _apart(work[0, left], before, work[1, at - 1 if at else count - 1] - work[1, left]) < PERSON**2:
                    most, reach, bearing = step - first, (work[0, left] + before) / 2, work[1, middle]
            if step >= count:
                break
            first = step if now < before else -1
        a, b, c, d, before = b, c, d, e, now
    x, y = reach * np.cos(bearing), reach * np.sin(bearing)
    if most and not (x - post[0]) ** 2 + (y - post[1]) ** 2 < REACH**2:
        for beam in range(len(ranges)):
            if abs(ranges[beam] - reach) < REACH and _apart(ranges[beam], reach, bearings[beam] - bearing) < REACH**2:
                ranges[beam] = -ranges[beam]
    return x, y, 0.0
