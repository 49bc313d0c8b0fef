"""The navigation filter, live."""

from collections.abc import Iterable
from math import inf, isfinite, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.drives import FAULTS, STATUSES
from wayfix.errors import InputError
from wayfix.geometry.geodesy import LocalFrame
from wayfix.navigation.backlog import Backlog
from wayfix.navigation.findings import SensorError, headings_of, learned
from wayfix.navigation.intake import FIX, IMU, MAGNETOMETER, WHEELS
from wayfix.navigation.navigator import Navigator
from wayfix.navigation.readings import FixErrors, gps_columns, is_on_earth, position_columns
from wayfix.settings.file import SettingsSource, resolve
from wayfix.typedefs import Array

_ABSENT = [nan, nan, nan]
_LARGEST = float(np.finfo(np.float32).max)


class VehicleEstimate(NamedTuple):
    """The base at one time: the columns of estimates.csv, then its whole state. With no GPS, `lat` and `lon` are NaN.

    Degrees for those two; else metres, seconds and radians, with yaw anticlockwise from east.

    >>> fuser = Fuser()
    >>> taken = [fuser.add_gps(t, 48 + 1e-4 * t, 11.0) for t in range(20)]
    >>> round(np.degrees(fuser.estimate(19.0).yaw))
    90
    """

    t: float
    lat: float
    lon: float
    east: float
    north: float
    yaw: float
    speed: float
    covariance: Array
    """Of east and north."""
    var_yaw: float
    gps_age: float
    alt: float
    """As the fixes give it, and NaN if they give none. A local track's starts at zero."""
    roll: float
    pitch: float
    """Positive with the nose down, as in REP 103."""
    status: str
    """tracking, coasting, degraded, uncertain or lost."""
    faults: tuple[str, ...]
    """Those of gps, imu, odometer, magnetometer and clock that are at fault."""
    position: Array
    """East, north and up, where up counts from the first fix's height."""
    orientation: Array
    """The quaternion x, y, z, w that turns the base's forward, left and up into east, north and up."""
    velocity: Array
    """Along east, north and up."""
    angular_velocity: Array
    """In the base's frame."""
    position_covariance: Array
    velocity_covariance: Array
    attitude_covariance: Array
    """These three are 3 × 3, along or about east, north and up."""
    odometry: Array
    """x, y, z and yaw from zero, summed from velocity and turn rate alone, so that it never jumps."""


class Fuser:
    """Takes readings one at a time, in seconds, metres and radians, and gives what `fuse` gives.

    A reading up to `history` seconds late is put in its place; `add_...` returns False for a later one. With `local`
    there are no fixes, and the track starts at the origin, facing along x or as a magnetometer says.

    >>> fuser = Fuser()
    >>> taken = [fuser.add_gps(t, 48 + 1e-4 * t, 11.0) for t in range(20)]
    >>> round(fuser.estimate(20.0).lat, 4)
    48.002
    """

    def __init__(self, settings: SettingsSource = None, *, local: bool = False, history: float = 5.0) -> None:
        self._options, self._local, self._has_positions = resolve(settings).fuse, local, False
        self._navigator = Navigator(self._options, local)
        self._backlog = Backlog(self._navigator, 1 / self._options.rate, history)
        self.frame: LocalFrame | None = None
        """Of `east` and `north`; set by the first GPS fix."""

    @property
    def dropped(self) -> int:
        """How many readings came too late."""
        return self._backlog.dropped

    @property
    def learned(self) -> dict[str, SensorError]:
        """The sensors' errors, each with its standard deviation."""
        return learned(self._navigator) if self.estimate() else {}

    @staticmethod
    def warm() -> None:
        """Compile or load all that a `Fuser` calls, so that no later reading waits for it."""
        for local in (True, False):
            fuser = Fuser(local=local)
            for t in np.arange(0, 3, 0.1).tolist():
                fuser.add_imu(t, (0, 0, 0), (0, 0, 9.8))
                fuser.add_odometer(t, 1.0, 0.0)
                if not local:
                    fuser.add_gps(t, 48 + 1e-5 * t, 11.0)
                fuser.estimate()

    def add_imu(self, t: float, gyro: ArrayLike | None = None, accel: ArrayLike | None = None) -> bool:
        """Three turn rates and three specific forces, in the IMU's own frame."""
        return self._backlog.add(IMU, _numbers((t, *_vector(gyro, "gyro"), *_vector(accel, "accel"))))

    def add_odometer(self, t: float, speed: float, turn_rate: float | None = None) -> bool:
        """Forward speed [m/s], and the turn rate [rad/s, anticlockwise] if the wheels give one."""
        return self._backlog.add(WHEELS, _numbers((t, speed, turn_rate)))

    def add_magnetometer(self, t: float, field: ArrayLike) -> bool:
        """The field along the IMU's three axes, in any unit. It need not be calibrated."""
        return self._backlog.add(MAGNETOMETER, _numbers((t, *_vector(field, "field"))))

    def add_gps(
        self,
        t: float,
        lat: float,
        lon: float,
        std: float | None = None,
        hdop: float | None = None,
        *,
        alt: float | None = None,
        alt_std: float | None = None,
        velocity: ArrayLike | None = None,
        velocity_std: float | None = None,
    ) -> bool:
        """A fix in degrees, with its error along each axis or its HDOP. NaN, or zero for both, is no fix.

        `velocity` is along east, north and up, and any of the three may be NaN.
        """
        if self._local or self._has_positions:
            raise InputError("a Fuser that is local, or has been given positions, takes no GPS")
        t, lat, lon, alt, *motion = _numbers((t, lat, lon, alt, *_vector(velocity, "velocity")))
        if not isfinite(lat + lon) or lat == lon == 0:
            return False
        if not is_on_earth(lat, lon):
            raise InputError(f"latitude {lat:g} and longitude {lon:g} are not on the Earth; are they swapped?")
        frame = self.frame or LocalFrame(*(self._options.origin or (lat, lon)))
        columns = gps_columns(frame, (lat, lon, alt), motion, FixErrors(*_numbers((std, alt_std, velocity_std, hdop))))
        if taken := self._backlog.add(FIX, _numbers((t + self._options.gps_clock_offset, *columns))):
            self.frame = frame
        return taken

    def add_position(self, t: float, x: float, y: float, z: float | None = None, std: float | None = None) -> bool:
        """A place in a right-handed frame whose z is up, with its error along each axis. It stands in for GPS."""
        if self._local or self.frame:
            raise InputError("a Fuser that is local, or has been given GPS fixes, takes no positions")
        t, x, y, z, std = _numbers((t, x, y, z, std))
        if not isfinite(x + y):
            return False
        columns = position_columns((x, y, z), std, self._options.position_std)
        self._has_positions = True
        return self._backlog.add(FIX, _numbers((t + self._options.gps_clock_offset, *columns)))

    def estimate(self, t: float | None = None) -> VehicleEstimate | None:
        """At the newest reading, or at a `t` from `history` seconds before it on. None before the track's start."""
        backlog = self._backlog
        if backlog.newest == -inf or not (self._local or self.frame or self._has_positions):
            return None
        t = backlog.newest if t is None else float(t)
        if not (isfinite(t) and t >= backlog.oldest):
            raise InputError(f"an estimate's time must be from {backlog.oldest} s on, where the history ends, not {t}")
        backlog.bring_to(t)
        row, start = self._navigator.memory["row"].copy()[0], self._navigator.start
        if not (self._local or isfinite(row["used_t"])):
            return None
        east, north, alt = (row["position"] + start).tolist()
        lat, lon, _ = self.frame.to_earth(east, north) if self.frame else _ABSENT
        roll, pitch, yaw, var_yaw, speed = map(float, headings_of(row))
        faults = int(row["faults"])
        return VehicleEstimate(
            t=t,
            lat=float(lat),
            lon=float(lon),
            east=east,
            north=north,
            yaw=yaw,
            speed=speed,
            covariance=row["position_covariance"][:2, :2].copy(),
            var_yaw=var_yaw,
            gps_age=t - float(row["used_t"]),
            alt=alt,
            roll=roll,
            pitch=pitch,
            status=STATUSES[row["status"]],
            faults=tuple(name for bit, name in enumerate(FAULTS) if faults >> bit & 1),
            position=np.array([east, north, row["position"][2]]),
            orientation=row["orientation"],
            velocity=row["velocity"],
            angular_velocity=row["rate"],
            position_covariance=row["position_covariance"],
            velocity_covariance=row["velocity_covariance"],
            attitude_covariance=row["attitude_covariance"],
            odometry=row["odometry"],
        )


def _numbers(reading: tuple[object, ...]) -> list[float]:
    try:
        values = [nan if value is None else float(value) for value in reading]  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f"a reading must hold numbers, not {reading}") from None
    for value in values:
        if _LARGEST < abs(value) < inf:
            raise InputError(f"no sensor gives the reading {reading}; use metres, seconds and radians")
    return values


def _vector(values: ArrayLike | None, name: str) -> Iterable[object]:
    try:
        x, y, z = _ABSENT if values is None else values.tolist() if isinstance(values, np.ndarray) else values  # type: ignore[misc, str-unpack]
    except (TypeError, ValueError):
        raise InputError(f"{name} takes three numbers: x, y and z") from None
    return x, y, z
