"""A vehicle's readings, as every reader and the simulator give them, and the track that is made of them."""

from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np

from wayfix.errors import InputError
from wayfix.geometry.geodesy import LocalFrame
from wayfix.typedefs import Array

SHORTEST_GAP = 20.0
"""A track is broken where rows are more seconds apart than this, and than five usual steps."""
RTK_FIXED_STD, RTK_FLOAT_STD = 0.02, 0.3
"""Metres along each axis, for RTK fixes that state only their kind."""
STATUSES = ("tracking", "coasting", "degraded", "uncertain", "lost")
FAULTS = ("gps", "imu", "odometer", "magnetometer", "clock")


class _Timed:
    """Columns with a row for each reading. They are checked, and put in the order of `t`; NaN marks a missing value."""

    t: Array
    _WIDE: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        what, count = type(self).__name__, np.size(self.t)
        for name in self._columns():
            shape = (count, 3) if name in self._WIDE else (count,)
            given = getattr(self, name)
            try:
                values = np.asarray(np.nan if given is None else given, float)
            except (TypeError, ValueError) as fault:
                raise InputError(f"{what}: {name} must be an array of numbers: {fault}") from None
            if values.ndim and values.shape != shape:
                raise InputError(f"{what}: {name} must have shape {shape}, not {values.shape}")
            object.__setattr__(self, name, np.broadcast_to(values, shape))
        if not np.isfinite(self.t).all():
            raise InputError(f"{what}: t holds {self.t[~np.isfinite(self.t)][0]}")
        if (self.t[1:] < self.t[:-1]).any():
            order = np.argsort(self.t, kind="stable")
            for name in self._columns():
                object.__setattr__(self, name, getattr(self, name)[order])

    def _columns(self: Any) -> list[str]:
        return [column.name for column in fields(self) if column.name != "source"]

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(cast(Any, self), **{name: getattr(self, name)[rows] for name in self._columns()})


@dataclass(frozen=True, eq=False)
class Fixes(_Timed):
    """GPS fixes: seconds, and WGS 84 degrees.

    >>> fixes = Fixes(t=[1.0, 0.0], lat=[48.0001, 48.0], lon=11.0, std=2.5)
    >>> fixes.lat
    array([48.    , 48.0001])
    """

    t: Array
    lat: Array
    lon: Array
    std: Any = None
    """The error that the receiver reports, along each horizontal axis [m]."""
    hdop: Any = None
    """Stands in for `std`, where that is missing."""
    source: str = "the GPS"
    alt: Any = None
    """Height [m], over the sea or the ellipsoid; the track keeps whichever it is."""
    alt_std: Any = None
    velocity: Any = None
    """East, north and up [m/s], shape (n, 3)."""
    velocity_std: Any = None

    _WIDE = ("velocity",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (wrong := np.flatnonzero(~((np.abs(self.lat) <= 90) & (np.abs(self.lon) <= 360)))).size:
            raise InputError(
                f"{self.source}: the fix at t = {self.t[wrong[0]]:.3f} has latitude {self.lat[wrong[0]]:g} and "
                f"longitude {self.lon[wrong[0]]:g}; give both in decimal degrees, and check that they are not swapped"
            )


def velocity_of(speed: Array, course: Array) -> Array:
    """East, north and an unknown up, from a course in degrees from north. A receiver with none gives 0 or −1."""
    speed, course = np.where((speed > 0) & (course > 0), speed, np.nan), np.radians(course)
    return np.column_stack([speed * np.sin(course), speed * np.cos(course), np.full(len(speed), np.nan)])


@dataclass(frozen=True, eq=False)
class Imu(_Timed):
    """Turn rates [rad/s] and specific force [m/s², +g upwards at rest], each (n, 3) in the IMU's own frame.

    >>> Imu(t=[0.0, 0.01], gyro=np.zeros((2, 3)), accel=[[0, 0, 9.81]] * 2).accel.shape
    (2, 3)
    """

    t: Array
    gyro: Any = None
    accel: Any = None
    source: str = "the IMU"

    _WIDE = ("gyro", "accel")


@dataclass(frozen=True, eq=False)
class Odometer(_Timed):
    """Forward speed [m/s], and the turn rate [rad/s, anticlockwise] if the wheels give one.

    >>> len(Odometer(t=[0.0, 0.1, 0.2], speed=[1.0, 1.1, 1.2]))
    3
    """

    t: Array
    speed: Array
    turn_rate: Any = None
    source: str = "the odometer"


@dataclass(frozen=True, eq=False)
class Magnetometer(_Timed):
    """The magnetic field (n, 3) along the IMU's axes, in any unit. It need not be calibrated.

    >>> Magnetometer(t=[0.0, 0.1], field=[[0, 20, -44]] * 2).field.shape
    (2, 3)
    """

    t: Array
    field: Array
    source: str = "the magnetometer"

    _WIDE = ("field",)


@dataclass(frozen=True, eq=False)
class Positions(_Timed):
    """Places [m] in a right-handed frame whose z is up, as from motion capture, UWB or SLAM.

    >>> len(Positions(t=[0.0, 0.1], x=[0.0, 0.1], y=2.0, std=0.01))
    2
    """

    t: Array
    x: Array
    y: Array
    z: Any = None
    std: Any = None
    """The error along each axis [m]."""
    source: str = "the positions"


@dataclass(frozen=True, eq=False)
class DriveLog:
    """A vehicle's readings, all on one clock in seconds. Any sensor may be missing.

    >>> t = np.arange(101) / 10
    >>> log = DriveLog(odometer=Odometer(t, speed=2.0, turn_rate=0.001))
    >>> round(fuse(log)["east"][-1])
    20
    """

    gps: Fixes | None = None
    imu: Imu | None = None
    odometer: Odometer | None = None
    antenna: tuple[float, ...] | None = None
    """x, y and perhaps z on the base, where the log gives them."""
    imu_mount: tuple[float, ...] | None = None
    """x, y, z, roll, pitch and yaw on the base, where the log gives them."""
    skipped: dict[str, int] = field(default_factory=dict)
    """How many records the readers left out, by cause."""
    magnetometer: Magnetometer | None = None
    positions: Positions | None = None
    """In place of `gps`."""
    warnings: tuple[str, ...] = ()
    """What the readers and checks set aside or doubt."""


@dataclass(frozen=True, eq=False, repr=False)
class FusedTrack:
    """The base's motion, a row for each step. With no GPS, `frame` is None."""

    frame: LocalFrame | None
    t: Array
    poses: Array
    """East, north and yaw, shape (n, 3)."""
    speed: Array
    """Along the ground, negative when reversing [m/s]."""
    covariances: Array
    """Of east and north, shape (n, 2, 2)."""
    var_yaw: Array
    gps_age: Array
    """Seconds since the last fix that was used."""
    learned: dict[str, Array]
    """The sensors' errors as estimated at each row; only those that the log lets the filter see."""
    dead_reckoning: Array | None
    """East and north (n, 2) by the uncorrected sensors, from the first row that has a sure heading; NaN before."""
    height: Array
    """As the fixes give it, or NaN if they give none; from zero in a track with no fixes [m]."""
    var_height: Array
    roll: Array
    pitch: Array
    """As REP 103 has them: pitch is positive with the nose down [rad]."""
    var_tilt: Array
    """Of roll and pitch, on average [rad²]."""
    odometry: Array
    """x, y and yaw (n, 3) from zero, summed from velocity and turn rate alone, so that it never jumps."""
    status: Array
    """For each row, an index into `STATUSES`."""
    faults: Array
    """For each row, a bit for each of `FAULTS` that holds."""
    explained: Array
    """For each row, whether the model accounts for the readings."""

    def stretches(self) -> list[slice]:
        """The runs of rows between gaps in which the log holds nothing."""
        waits = np.diff(self.t)
        cuts = np.flatnonzero(waits > max(SHORTEST_GAP, 5 * np.median(waits) if len(waits) else 0)) + 1
        return [slice(first, stop) for first, stop in pairwise([0, *cuts.tolist(), len(self.t)])]

    def spans(self, rows: Array) -> list[tuple[float, float]]:
        """The first and last time of each run of chosen rows. Runs up to a second apart count as one."""
        chosen = np.flatnonzero(rows)
        cuts = np.flatnonzero((np.diff(chosen) > 1) & (np.diff(self.t[chosen]) > 1)) + 1
        return [(float(run[0]), float(run[-1])) for run in np.split(self.t[chosen], cuts) if len(run)]
