"""A `Fuser` fed by messages, whose mounts tf gives on the way, with an odom frame that lasts through its restarts."""

from collections import deque
from collections.abc import Iterator
from math import inf, isfinite, nan, remainder
from typing import Any, NamedTuple

import numpy as np

from wayfix.console import notices
from wayfix.core.pairing import CLOCK_JUMP
from wayfix.core.trajectory import Trajectory
from wayfix.core.units import UNITS
from wayfix.errors import InputError
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.rotations import from_euler, from_yaw, to_euler
from wayfix.geometry.se3 import IDENTITY, Transform, compose, invert, planar
from wayfix.io.ros.drive_log import base_speeds, wheels_of
from wayfix.io.ros.messages import FixMessage, ImuMessage, StampedTransform, is_valid
from wayfix.io.ros.tf import Chain, Tree
from wayfix.navigation.fuser import Fuser, VehicleEstimate
from wayfix.navigation.readings import is_on_earth
from wayfix.ros.faults import SILENCE, Survived
from wayfix.ros.parameters import EkfOptions
from wayfix.settings.file import Settings, resolve

Reading = FixMessage | ImuMessage | StampedTransform
REPLAYED = 1000
"""The latest readings, which a new filter is given again."""
_NO_FIX = -1


class FusedState(NamedTuple):
    estimate: VehicleEstimate
    in_odom: Transform
    """The base in a frame in which it never jumps."""
    in_map: Transform | None
    """The base in east, north and up; None before the first fix."""


class LiveFusion:
    def __init__(self, options: EkfOptions, settings: Settings) -> None:
        self.tree, self._options, self._settings = Tree(), options, settings
        self._mounts: dict[tuple[type, str], Transform | None] = {}
        """Of each sensor's frame on the base. None while tf lacks it."""
        self._recent: deque[Reading] = deque(maxlen=REPLAYED)
        self._refused: deque[Reading] = deque(maxlen=REPLAYED)
        self._origin, self._height = settings.fuse.origin, inf
        self._has_gps = self._has_twist = self._new_frames = False
        self._in_odom: Transform | None = None
        """Where the base was last put in the odom frame."""
        self._offset: Transform | None = None
        """Where the filter's own odometry began, in the odom frame."""
        self._wheels: StampedTransform | None = None
        self._given = -inf
        """The time up to which states have been given."""
        self._newest, self._step = -inf, inf
        """The filter's time when it was last asked, and how far that had moved."""
        self._present = self._heard = -inf
        """The last such time that was believed, and the ROS time at which it came."""
        self._replay(has_gps=False)

    def on_transforms(self, transforms: list[StampedTransform], static: bool) -> None:
        for stamped in transforms:
            self._new_frames |= self.tree.follow(stamped, static)

    def tick(self, readings: list[Reading], now: float) -> Iterator[FusedState]:
        """The states after the readings that have come by `now`, in seconds of ROS time; with none, a prediction."""
        before = self._present
        yield from self.take(readings)
        if self._present != before:
            self._heard = now
        elif not (readings or self.is_silent(now)) and now - self._heard > self._options.sensor_timeout:
            yield from self._give(self.fuser.estimate(self._present + now - self._heard))

    def is_silent(self, now: float) -> bool:
        """Whether no reading has moved the filter on for so long that its states have ended."""
        return not 0 <= now - self._heard <= SILENCE

    def take(self, readings: list[Reading]) -> Iterator[FusedState]:
        """The states after a batch: one at its end, and one for each period that it spans besides."""
        readings = sorted(filter(_is_reading, readings), key=lambda reading: reading.t)
        if not self._has_gps and any(isinstance(reading, FixMessage) for reading in readings):
            others = [one.t for one in (*self._recent, *readings) if not isinstance(one, FixMessage)]
            readings = [one for one in readings if not isinstance(one, FixMessage) or self._can_begin(one, others)]
        first_fix = not self._has_gps and any(isinstance(reading, FixMessage) for reading in readings)
        if self._find_mounts(readings) or first_fix:
            self._restart(fix_is_coming=first_fix)
        period, due = 1 / self._options.frequency, -inf
        for reading in readings:
            self._add(reading)
            if due <= reading.t < readings[-1].t - period:
                due = reading.t + period
                yield from self._at_newest()
        yield from self._at_newest() if readings else ()

    def _at_newest(self) -> Iterator[FusedState]:
        """The state at the newest reading. A sudden leap of time waits for a second reading to confirm it.

        One transform from the future would make tf's listeners refuse all that follow as too old.
        """
        estimate = self.fuser.estimate()
        if estimate is None or estimate.t == self._newest:
            return
        step, self._newest = estimate.t - self._newest, estimate.t
        leaps, self._step = step > self._step + SILENCE, abs(step)
        if leaps:
            return
        if estimate.t < self._present:  # the filter has taken a leap back, or the clock has jumped
            self._given = -inf
        self._present = estimate.t
        yield from self._give(estimate)

    def _give(self, estimate: VehicleEstimate | None) -> Iterator[FusedState]:
        """Its state, unless its time has been given already."""
        if estimate is None or estimate.t <= self._given:
            return
        last = self._in_odom
        x, y, z, yaw = estimate.odometry.tolist()
        flat = self._options.two_d_mode
        tilt = IDENTITY if flat else (0.0, 0.0, 0.0, *map(float, from_euler(estimate.roll, estimate.pitch, 0.0)))
        level = (x, y, 0.0 if flat else z, *from_yaw(yaw))
        if self._offset is None:  # a new filter goes on from where the last one left the base
            start = (*last[:3], *from_yaw(planar(last)[2])) if last else level
            self._offset = compose(start, invert(level))
        in_map = None
        if frame := self.fuser.frame:
            self._origin, up = (frame.lat, frame.lon), float(estimate.position[2])
            if isfinite(estimate.alt):
                self._height = self._height if isfinite(self._height) else estimate.alt - up
                up = estimate.alt - self._height
            up = 0.0 if flat or self._options.zero_altitude else up
            turn = from_yaw(estimate.yaw) if flat else estimate.orientation.tolist()
            in_map = (estimate.east, estimate.north, up, *turn)
        self._given = estimate.t
        self._in_odom = compose(compose(self._offset, level), tilt)
        yield FusedState(estimate, self._in_odom, in_map)

    def set_pose(self, pose: StampedTransform) -> None:
        """Put the base there in the odom frame. Its tilt stays as measured."""
        if pose.parent not in ("", self._options.odom_frame):
            raise InputError(f"a pose can be set only in '{self._options.odom_frame}', and not in '{pose.parent}'")
        if not is_valid(pose.transform):
            raise InputError("a pose is left out: it needs finite numbers and a unit quaternion")
        self._in_odom, self._offset = pose.transform, None

    def set_datum(self, lat: float, lon: float) -> None:
        """Move the map's origin. The filter starts again, from the latest readings."""
        if not is_on_earth(lat, lon):
            raise InputError(f"a datum is left out, as {lat:g}, {lon:g} is not on the Earth")
        self._origin = lat, remainder(lon, 360)
        self._restart()

    def to_map(self, lat: float, lon: float, alt: float) -> tuple[float, float, float]:
        """NaN if the map has no origin yet, since zero would be taken for a place."""
        east, north = frame.to_local(lat, lon) if (frame := self._frame()) else (nan, nan)
        return float(east), float(north), 0.0 if self._is_level() else alt - self._height

    def to_earth(self, east: float, north: float, up: float) -> tuple[float, float, float]:
        lat, lon, _ = frame.to_earth(east, north) if (frame := self._frame()) else (nan, nan, nan)
        return float(lat), float(lon), up + self._height if isfinite(self._height) else nan

    def _frame(self) -> LocalFrame | None:
        if not self._origin:
            notices.warning("the map has no place on the Earth until the first fix; wait for one, or set a datum")
        return self._origin and LocalFrame(*self._origin)

    def _is_level(self) -> bool:
        return self._options.two_d_mode or self._options.zero_altitude or not isfinite(self._height)

    def _can_begin(self, fix: FixMessage, others: list[float]) -> bool:
        """A useless fix must not end the local track."""
        ahead = fix.t + self._settings.fuse.gps_clock_offset - others[-1] if others else 0.0
        if abs(ahead) > self._options.history_length:
            notices.warning(
                f"GPS fixes are left out, as they are stamped {ahead:.1f} s after the other sensors' readings; "
                "if their clocks differ, set fuse.gps_clock_offset"
            )
        elif not is_on_earth(fix.lat, fix.lon):
            notices.warning(f"a GPS fix is left out, as {fix.lat:g}, {fix.lon:g} is not on the Earth")
        else:
            return True
        return False

    def _find_mounts(self, readings: list[Reading]) -> bool:
        """Returns whether tf has given a mount other than the filter's."""
        fresh = {key: None for reading in readings if (key := _sensor(reading)) not in self._mounts}
        if not (fresh or self._new_frames):
            return False
        self._mounts, self._new_frames, before = self._mounts | fresh, False, self._mount_settings()
        options = self._options
        routes = self.tree.routes(options.base_link_frame, avoid=[options.odom_frame, options.map_frame])
        for key in self._mounts:
            if key[1] in routes:
                self._mounts[key] = Chain(self.tree, routes[key[1]]).transform
        return self._mount_settings() != before

    def _mount_settings(self) -> dict[str, Any]:
        fuse, found = self._settings.fuse, {kind: mount for (kind, _), mount in self._mounts.items() if mount}
        antenna, imu = found.get(FixMessage), found.get(ImuMessage)
        return {
            "fuse.antenna": fuse.antenna or (antenna and antenna[:3]),
            "fuse.imu_mount": fuse.imu_mount or (imu and (*imu[:3], *map(float, to_euler(imu[3:])))),
        }

    def _restart(self, fix_is_coming: bool = False) -> None:
        """A filter for GPS gives nothing before it has used a fix. Without one, a local filter keeps odom going."""
        self._replay(has_gps=self._has_gps or fix_is_coming)
        if self._has_gps and not (fix_is_coming or self.fuser.estimate()):
            self._replay(has_gps=False)

    def _replay(self, has_gps: bool) -> None:
        settings = resolve(self._settings, {"fuse.origin": self._origin, **self._mount_settings()})
        self.fuser = Fuser(settings, local=not has_gps, history=self._options.history_length)
        self._has_gps, self._offset, self._wheels = has_gps, None, None
        for reading in self._recent:
            self._feed(reading)

    def _add(self, reading: Reading) -> None:
        if self._feed(reading):
            self._recent.append(reading)
            self._refused.clear()
            return
        self._refused.append(reading)
        notices.warning(f"a reading in the frame '{_sensor(reading)[1]}' is left out, as its stamp is too old")
        if abs(reading.t - self._refused[0].t) > CLOCK_JUMP:
            notices.warning("the clock has jumped back, so the filter starts again")
            self._recent = deque((one for one in self._refused if one.t <= reading.t), REPLAYED)
            self._restart()
            self._refused.clear()

    def _feed(self, reading: Reading) -> bool:
        """False if it came too late."""
        dropped, fuse = self.fuser.dropped, self._settings.fuse
        with Survived("a reading"):
            if isinstance(reading, ImuMessage):
                gyro = None if reading.gyro is None else reading.gyro * UNITS["rad/s"][fuse.gyro_unit]
                accel = None if reading.accel is None else reading.accel * UNITS["m/s2"][fuse.accel_unit]
                self.fuser.add_imu(reading.t, gyro, accel)
            elif isinstance(reading, StampedTransform):
                self._feed_wheels(reading)
            elif self._has_gps:
                std, alt_std = reading.errors()
                self.fuser.add_gps(reading.t, reading.lat, reading.lon, std, alt=reading.alt, alt_std=alt_std)
        return self.fuser.dropped == dropped

    def _feed_wheels(self, odometry: StampedTransform) -> None:
        assert odometry.twist is not None
        child, before, self._wheels = self._mounts[_sensor(odometry)] or IDENTITY, self._wheels, odometry
        self._has_twist = self._has_twist or bool(odometry.twist[:3].any())
        if self._has_twist or not is_valid(odometry.transform):
            unit = UNITS["m/s"][self._settings.fuse.speed_unit]
            t, (speed, turn_rate) = odometry.t, base_speeds(odometry.twist, child, unit)
        elif before and before.t < odometry.t:  # some drivers fill in only the pose
            poses = [planar(compose(one.transform, invert(child))) for one in (before, odometry)]
            step = wheels_of(Trajectory(np.array([before.t, odometry.t]), np.array(poses)), "odometry")
            if not len(step):  # odometry was reset
                return
            t, speed, turn_rate = step.t[0], step.speed[0], step.turn_rate[0]
        else:
            return
        self.fuser.add_odometer(t, speed, turn_rate if self._options.use_odometry_turn_rate else None)


def _sensor(reading: Reading) -> tuple[type, str]:
    """A twist is in the child's frame."""
    return type(reading), reading.child if isinstance(reading, StampedTransform) else reading.frame


def _is_reading(reading: Reading) -> bool:
    if not isinstance(reading, FixMessage):
        return True
    return reading.status != _NO_FIX and isfinite(reading.lat + reading.lon) and bool(reading.lat or reading.lon)
