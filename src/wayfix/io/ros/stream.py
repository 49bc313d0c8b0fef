"""A robot's tf, odometry and scan messages, in the order they come, as odometry samples and scans.

A bag and a live node feed it alike. `core.pairing` then gives each scan its odometry.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import cos, inf, isfinite, log, radians
from typing import NamedTuple

import numpy as np

from wayfix.console import notices
from wayfix.core.pairing import Sample
from wayfix.core.scans import AT_REST, NO_ODOMETRY, Laser, Scan
from wayfix.errors import InputError
from wayfix.geometry.se3 import IDENTITY, Transform, compose, planar, uprightness
from wayfix.io.ros.messages import ScanMessage, StampedTransform, is_valid
from wayfix.io.ros.tf import Chain, Edge, Tree
from wayfix.typedefs import Array, Pose

ANGLES = "/angles"
"""Ends the name of a topic beside a scan topic, which lists the angles of unevenly spaced beams."""
MAX_TILT_DEG = 30
NOT_JOINED = "tf does not join it to the base"
MOUNT_STEP = 0.005
"""Metres and radians. Mounts that differ by less are the same."""
_TIME_STEP = 1.1
"""Times between beams that differ by a smaller factor are the same."""


def is_level(mount: Transform) -> bool:
    """Whether a laser sweeps the floor's plane, upright or upside down."""
    return abs(uprightness(mount)) >= cos(radians(MAX_TILT_DEG))


class OdometrySource(NamedTuple):
    topic: str | None
    """An Odometry topic, or None for tf."""
    frame: str
    """Empty if the robot has no odometry."""
    route: list[str]
    """The frames that lead to the base: from the topic's child frame, or from `frame` for tf."""


class ScanStream:
    """`source` names the robot in messages about bad scans."""

    def __init__(self, tree: Tree, odometry: OdometrySource, source: str) -> None:
        self._tree, self._source = tree, source
        self.followers: dict[Edge, list[Chain]] = {}
        """The moving edges of tf that matter."""
        self._to_base = self._follow(odometry.route)
        self._odometry = odometry
        self._driver = self._to_base.moving[0] if odometry.frame and not odometry.topic else None
        self._topics: dict[str, tuple[Chain, _Lasers]] = {}
        self._lasers: dict[tuple[str, str], tuple[Chain, _Lasers] | None] = {}

    def add_laser(self, name: str, route: list[str], angles: Array | None = None) -> None:
        """`route` leads from the base to the laser's frame. `angles` are those of unevenly spaced beams."""
        self._topics[name] = self._follow(route), _Lasers(f"{self._source}: {name}", name, angles)

    def on_transforms(self, transforms: Iterable[StampedTransform]) -> list[Sample]:
        samples = []
        for t, parent, child, transform, _, _ in transforms:
            edge = parent, child
            for chain in self.followers.get(edge, ()):
                chain.update(edge, transform)
            if edge == self._driver:
                samples.append((t, planar(self._to_base.transform)))
        return samples

    def on_odometry(self, message: StampedTransform) -> list[Sample]:
        pose, to_base = message.transform, self._to_base.transform
        return [(message.t, planar(pose if to_base is IDENTITY else compose(pose, to_base)))] if is_valid(pose) else []

    def on_scan(self, name: str, message: ScanMessage) -> Scan | None:
        """The scan still lacks its odometry. None if it is from a further laser on the topic, which cannot be used."""
        if (key := (name, message.frame)) not in self._lasers:
            self._lasers[key] = self._further_laser(*key) if name not in self._topics else self._topics.pop(name)
        if (found := self._lasers[key]) is None:
            return None
        mount, lasers = found
        laser, ranges = lasers.of(message, mount.transform)
        return tuple.__new__(Scan, (message.t, NO_ODOMETRY, ranges, laser, AT_REST))  # half the time of Scan(...)

    def _further_laser(self, topic: str, frame: str) -> "tuple[Chain, _Lasers] | None":
        """Several lasers may share a topic, each with a frame of its own."""
        route = self._tree.routes(self._odometry.route[-1], avoid=[self._odometry.frame]).get(frame)
        if route is None or not is_level(Chain(self._tree, route).transform):
            cause = "it is tilted" if route else NOT_JOINED
            notices.warning(f"{self._source}: the scans on {topic} in the frame {frame} are left out, as {cause}")
            return None
        name = f"{topic} ({frame})"
        return self._follow(route), _Lasers(f"{self._source}: {name}", name, None)

    def _follow(self, route: list[str]) -> Chain:
        chain = Chain(self._tree, route)
        for edge in chain.moving:
            self.followers.setdefault(edge, []).append(chain)
        return chain


class _Lasers:
    """The Laser of each scan on a topic. Scans of one geometry share one, though a driver's figures jitter."""

    def __init__(self, source: str, name: str, angles: Array | None) -> None:
        self._source, self._name, self._angles = source, name, angles
        self._laser = lru_cache(maxsize=1024)(self._make)
        self._first: tuple[Pose, float] | None = None
        self._last: tuple[object, Laser, Array | None] | None = None

    def of(self, scan: ScanMessage, mount: Transform) -> tuple[Laser, Array]:
        ranges = scan.ranges
        if not len(ranges):  # still a row, with nothing to tell
            ranges = np.full(1, np.nan, np.float32)
            scan = scan._replace(angle_min=0.0, angle_increment=0.0, ranges=ranges)
        geometry = scan[2:-1], len(ranges), mount
        if self._last is None or self._last[0] != geometry:
            self._last = geometry, *self._steadied(scan, mount)
        _, laser, beams = self._last
        return laser, ranges if beams is None else ranges[beams]

    def _steadied(self, scan: ScanMessage, mount: Transform) -> tuple[Laser, Array | None]:
        _, _, angle_min, increment, beam_time, scan_time, range_min, range_max, ranges = scan
        # Some drivers give the time of a whole sweep, or milliseconds, for that of a beam.
        if not abs(beam_time) * len(ranges) <= (min(2 * scan_time, 2.0) if scan_time > 1e-3 else 1.0):
            beam_time = 0.0
        place, flipped = planar(mount), uprightness(mount) < 0
        if self._first is None or (beam_time and not self._first[1]):
            self._first = (self._first[0] if self._first else place), beam_time
        usual_place, usual_time = self._first
        if place != usual_place:
            x, y, yaw = (a + MOUNT_STEP * round((b - a) / MOUNT_STEP) for a, b in zip(usual_place, place, strict=True))
            place = x, y, yaw
        if beam_time != usual_time and beam_time * usual_time > 0:
            beam_time = usual_time * _TIME_STEP ** round(log(beam_time / usual_time, _TIME_STEP))
        range_min = range_min if 0 <= range_min < inf else 0.0
        range_max = range_max if range_min < range_max < inf else max(Laser.range_max, 2 * range_min)
        return self._laser(len(ranges), angle_min, increment, beam_time, range_min, range_max, place, flipped)

    def _make(
        self, count: int, start: float, step: float, beam_time: float, low: float, high: float, place: Pose, flip: bool
    ) -> tuple[Laser, Array | None]:
        if not isfinite(start + step) or (step == 0 and count > 1):
            raise InputError(f"{self._source}: a scan has angle_min {start} and angle_increment {step}")
        angles, beams = start + step * np.arange(count), None
        if self._angles is not None and count > 1:
            angles, beams = self._angles, np.rint((self._angles - start) / step).astype(np.intp)
            if not ((beams >= 0) & (beams < count)).all():
                raise InputError(f"{self._source}{ANGLES} lists angles that the scans do not cover")
            beam_time *= count / len(beams)
        return Laser(angles, high, low, place, flip, beam_time, self._name), beams
