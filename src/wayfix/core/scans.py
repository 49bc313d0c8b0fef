"""Laser logs: what every reader and the simulator give."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, checked_pose, reading, within_limit
from wayfix.typedefs import Array, Pose

MAX_BEAMS = 100_000
FARTHEST = 1e8  # metres; odometry past this is a driver's garbage, and counts as NaN
AT_REST: Pose = (0.0, 0.0, 0.0)
NO_ODOMETRY: Pose = (np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Laser:
    """A planar rangefinder: a lidar, or a few beams at any angles. Scans of one geometry share one Laser.

    >>> Laser(np.array([-0.5, 0.5]), range_max=12.0, mount=(0.2, 0.0, 0.0), upside_down=True).bearings
    array([ 0.5, -0.5])
    """

    angles: Array
    """Each beam's angle in the laser's own frame, in radians, in the order measured."""
    range_max: float = 80.0
    """Metres. A reading at or past this, +inf included, is no return."""
    range_min: float = 0.0
    """Metres. A reading under this, zero or NaN carries no information."""
    mount: Pose = AT_REST
    """The laser's pose on the robot's base."""
    upside_down: bool = False
    time_increment: float = 0.0
    """Seconds from one beam to the next; 0 if unknown."""
    name: str = "laser"

    def __post_init__(self) -> None:
        angles = np.asarray(self.angles, dtype=float)
        if angles.ndim != 1 or not np.isfinite(angles).all():
            raise InputError(f"{self.name}: angles must be a row of finite numbers, one for each beam")
        within_limit(f"{self.name}: beams in a scan", len(angles), MAX_BEAMS)
        object.__setattr__(self, "mount", checked_pose(self.mount, f"{self.name}: the mount"))
        if not np.isfinite(self.time_increment):
            raise InputError(f"{self.name}: time_increment must be finite; give 0 if it is unknown")
        if not self.range_min < self.range_max:
            raise InputError(f"{self.name}: range_min {self.range_min} must be under range_max {self.range_max}")
        object.__setattr__(self, "angles", angles)

    @cached_property
    def bearings(self) -> Array:
        """Each beam's direction in the base's frame."""
        return self.mount[2] + (-self.angles if self.upside_down else self.angles)


class Scan(NamedTuple):
    """One sweep, with the odometry at its first beam.

    `t` is in seconds, and poses are x, y and yaw in metres and radians.

    >>> Scan(t=0.0, odometry=(0.0, 0.0, 0.0), ranges=np.array([2.0]), laser=Laser(np.zeros(1))).velocity
    (0.0, 0.0, 0.0)
    """

    t: float
    odometry: Pose
    """The base in the odometry frame; NaN where there is no odometry."""
    ranges: Array
    """float32 metres, as the driver gave them."""
    laser: Laser
    velocity: Pose = AT_REST
    """The base's forward, leftward and turning speed, to correct for motion during the sweep."""


class GivenPose(NamedTuple):
    """Where an operator said that the robot was, in the map's frame."""

    t: float
    pose: Pose
    covariance: Array | None
    """Of x, y and yaw, shape (3, 3), unless none was stated."""


def checked_scan(t: float, odometry: Any, ranges: ArrayLike, laser: Laser | None, velocity: Any) -> Scan:
    """A scan from what a program passes to a live object's `step`. `odometry` is None where there is none."""
    if laser is None:
        raise InputError("no laser is described; pass a Laser when making the object, or to its step")
    try:
        t, (x, y, yaw), (forward, left, turning) = float(t), NO_ODOMETRY if odometry is None else odometry, velocity
        odometry, velocity = (float(x), float(y), float(yaw)), (float(forward), float(left), float(turning))
        readings = np.ascontiguousarray(ranges, np.float32)
    except (TypeError, ValueError) as fault:
        raise InputError(
            f"scan at {t}: t takes seconds, odometry and velocity three numbers, and ranges a row ({fault})"
        ) from None
    if not math.isfinite(t):
        raise InputError(f"scan at {t}: its time must be a finite number of seconds")
    if not math.hypot(*odometry) < FARTHEST:
        odometry = NO_ODOMETRY
    if readings.shape != laser.angles.shape:
        raise InputError(
            f"scan at {t}: {laser.name} has {len(laser.angles)} beams, but ranges has shape {readings.shape}"
        )
    return Scan(t, odometry, readings, laser, velocity if abs(sum(velocity)) < np.inf else AT_REST)


@dataclass(frozen=True)
class LaserLog:
    """A stream of scans in the log's order. Each pass over it reads the source again, so it is never held whole.

    >>> log = LaserLog.from_arrays([0.0, 0.1], np.zeros((2, 3)), [[2.0], [2.1]], Laser(np.zeros(1)))
    >>> [scan.t for scan in log]
    [0.0, 0.1]
    """

    scans: Callable[[], Iterator[Scan]]
    name: str = "log"
    count: int | None = None
    """About how many scans there are, where the source says."""
    choices: dict[str, str] = field(default_factory=dict)
    """What the reader picked, such as topics and frames, for the user to check."""
    files: tuple[Path, ...] = ()
    """What it reads, so that no result overwrites it."""

    def __iter__(self) -> Iterator[Scan]:
        return self.scans()

    @classmethod
    def from_arrays(cls, t: ArrayLike, odometry: ArrayLike | None, ranges: ArrayLike, laser: Laser) -> "LaserLog":
        """A log from times (n,), odometry poses (n, 3) or None, and ranges (n, beams)."""
        with reading("t, odometry and ranges must be arrays of numbers", TypeError, ValueError):
            times = np.asarray(t, dtype=float)
            poses = np.full((times.size, 3), np.nan) if odometry is None else np.asarray(odometry, dtype=float)
            readings = np.ascontiguousarray(ranges, dtype=np.float32)
        count = times.size
        if times.ndim != 1 or poses.shape != (count, 3) or readings.shape != (count, len(laser.angles)):
            raise InputError(
                f"t, odometry and ranges must have shapes (n,), (n, 3) and (n, {len(laser.angles)}), "
                f"not {times.shape}, {poses.shape} and {readings.shape}"
            )

        def scans() -> Iterator[Scan]:
            for time, (x, y, yaw), row in zip(times.tolist(), poses.tolist(), readings, strict=True):
                yield Scan(time, (x, y, yaw), row, laser)

        return cls(scans, "arrays", count)
