"""A bag's NavSatFix, Imu, Odometry and MagneticField messages, with the mounts that its tf gives."""

import re
from array import array
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from wayfix.core.drives import DriveLog, Fixes, Imu, Magnetometer, Odometer
from wayfix.core.pairing import resets_among
from wayfix.core.trajectory import Trajectory
from wayfix.core.units import UNITS
from wayfix.errors import InputError, way_out
from wayfix.geometry.rotations import conjugate, multiply, rotate, to_euler, yaw_of
from wayfix.geometry.se2 import between
from wayfix.geometry.se3 import IDENTITY, Transform, compose, invert
from wayfix.io.ros.bag import Bag
from wayfix.io.ros.discovery import sensor_topics, tf_topics
from wayfix.io.ros.messages import FixMessage, ImuMessage
from wayfix.io.ros.tf import Chain, Tree
from wayfix.settings.file import Settings
from wayfix.typedefs import Array

_KINDS = {"gps": "NavSatFix", "imu": "Imu", "odometer": "Odometry", "magnetometer": "MagneticField"}
_DERIVED = re.compile(r"filtered|ekf|fused|camera|visual|lidar|laser", re.IGNORECASE)
_TF_SECONDS = 10.0
"""Of moving tf are read, by when every steady publisher of a mount has been heard."""
_BASES = ("base_link", "base_footprint")
_TOP_SPEED = 100.0
"""m/s. No wheels go faster, so this shows a reset even in a step that has no neighbours."""


def choose_topics(bag: Bag, settings: Settings) -> dict[str, str]:
    """The topic of each sensor. A raw one is preferred to another filter's output, and truth is never taken."""
    topics = {}
    for sensor, kind in _KINDS.items():
        named = getattr(settings.fuse, f"{sensor}_topic")
        found = sensor_topics(bag, kind)
        if named:
            topics[sensor] = bag.topic(named, kind)
        elif found and named is None:
            topics[sensor] = min(found, key=lambda name: (bool(_DERIVED.search(name)), "wheel" not in name, len(name)))
    return topics


def read_drive_bag(bag: Bag, topics: dict[str, str], settings: Settings, skipped: Counter[str]) -> DriveLog:
    """The readings on `topics`, by their header stamps."""
    sensors = {topic: sensor for sensor, topic in topics.items()}
    tables = {sensor: array("d") for sensor in topics}
    frames, options = {}, settings.fuse
    for topic, recorded, message in bag.messages(sensors):
        sensor = sensors[topic]
        tables[sensor].extend((message.t, recorded, *_ROWS[sensor](message)))
        if sensor not in frames:
            frames[sensor] = message.child if sensor == "odometer" else message.frame  # a twist is in the child frame

    readings: dict[str, Any] = {}
    mounts = _mounts(bag, topics, frames, settings)
    for sensor in frames:
        stamps, times, *columns = np.array(tables[sensor]).reshape(-1, 2 + _WIDTHS[sensor]).T
        t, values, source = stamps if stamps.any() else times, np.array(columns), f"{bag.path}, {topics[sensor]}"
        if sensor == "gps":
            readings[sensor] = _fixes(t, values, source, skipped)
        elif sensor == "imu":
            gyro, accel = (
                values[:3].T * UNITS["rad/s"][options.gyro_unit],
                values[3:].T * UNITS["m/s2"][options.accel_unit],
            )
            readings[sensor] = Imu(t, gyro, accel, source=source)
        elif sensor == "odometer":
            readings[sensor] = _wheels(
                t, values, mounts.get(sensor, IDENTITY), UNITS["m/s"][options.speed_unit], source
            )
        else:
            if sensor in mounts and "imu" in mounts:
                values = np.array(rotate(multiply(conjugate(mounts["imu"][3:]), mounts[sensor][3:]), values))
            readings[sensor] = Magnetometer(t, values.T, source)
    antenna, imu = mounts.get("gps"), mounts.get("imu")
    imu_mount = imu and (*imu[:3], *map(float, to_euler(imu[3:])))
    return DriveLog(**readings, antenna=antenna and antenna[:3], imu_mount=imu_mount)


def _fix_row(fix: FixMessage) -> tuple[float, ...]:
    return fix.status, fix.lat, fix.lon, fix.alt, *fix.errors()


def _imu_row(imu: ImuMessage) -> tuple[float, ...]:
    return *(_ABSENT if imu.gyro is None else imu.gyro.tolist()), *(
        _ABSENT if imu.accel is None else imu.accel.tolist()
    )


_ABSENT = [np.nan] * 3
_ROWS: dict[str, Callable[[Any], tuple[float, ...]]] = {
    "gps": _fix_row,
    "imu": _imu_row,
    "odometer": lambda odometry: (*odometry.twist.tolist(), *odometry.transform),
    "magnetometer": lambda message: message.field.tolist(),
}
_WIDTHS = {"gps": 6, "imu": 6, "odometer": 13, "magnetometer": 3}


def _fixes(t: Array, values: Array, source: str, skipped: Counter[str]) -> Fixes:
    status, lat, lon, _, _, _ = values
    # −2 is "not set", which some drivers never change.
    fixed = ((status >= 0) | (status == -2).all()) & np.isfinite(lat + lon) & ((lat != 0) | (lon != 0))
    skipped["no fix"] += int((~fixed).sum())
    if not fixed.any():
        raise InputError(f"{source}: the receiver never has a fix; for a local track, give --gps-topic ''")
    lat, lon, alt, std, alt_std = values[1:, fixed]
    return Fixes(t[fixed], lat, lon, std, alt=alt, alt_std=alt_std, source=source)


def _wheels(t: Array, values: Array, child: Transform, unit: float, source: str) -> Odometer:
    """Of the base, on which the frame of the twist and the pose lies at `child`."""
    if values[:3].any() or len(t) < 2:
        return Odometer(t, *base_speeds(values, child, unit), source=source)
    x, y, _, *orientation = compose(tuple(values[6:]), invert(child))  # this driver fills in only the pose
    return wheels_of(Trajectory(t, np.column_stack([x, y, yaw_of(orientation)])), source)


def base_speeds(twist: Array, child: Transform, unit: float) -> tuple[Any, Any]:
    """The base's forward speed and turn rate, from the twist of a frame that lies on it at `child`."""
    linear, angular = rotate(child[3:], twist[:3] * unit), rotate(child[3:], twist[3:6])
    swing = angular[2] * child[1] - angular[1] * child[2] if child[1] or child[2] else 0.0  # a turn rate may be NaN
    return linear[0] + swing, angular[2]


def wheels_of(odometry: Trajectory, source: str) -> Odometer:
    """The speed and turn rate midway between odometry's poses."""
    path = odometry.sorted()
    forward, left, turn = between(path.poses[:-1].T, path.poses[1:].T)
    seconds = np.diff(path.t)
    speed = (forward * np.cos(turn / 2) + left * np.sin(turn / 2)) / np.sinc(turn / (2 * np.pi)) / seconds
    distance = np.hypot(forward, left)
    sound = (distance < _TOP_SPEED * seconds) & ~resets_among(seconds, distance, np.abs(turn))
    return Odometer((path.t[1:] - seconds / 2)[sound], speed[sound], (turn / seconds)[sound], source=source)


def _mounts(bag: Bag, topics: dict[str, str], frames: dict[str, str], settings: Settings) -> dict[str, Transform]:
    """Where each sensor's frame is on the base, as far as tf says."""
    tree = Tree()
    static, moving = tf_topics(bag, next(iter(topics.values())))
    for topic in [*static, *moving]:
        until = np.inf
        for _, time, found in bag.messages([topic]):
            if topic in moving and time > (until := min(until, time + _TF_SECONDS)):
                break
            for stamped in found:
                (tree.add_static if topic in static else tree.add_moving)(stamped)
    fixed = [frame for frame in tree.frames() if frame.split("/")[-1] in ("odom", "map")]
    base = (settings.log.base_frame or "").lstrip("/") or _base_of(tree, frames, fixed)
    known = {*tree.frames(), *frames.values()}
    if base and base not in known and not set(tree.frames()).isdisjoint(frames.values()):
        raise InputError(f"{bag.path}: tf does not have the base frame {base}; {way_out(base, sorted(known))}")
    routes = tree.routes(base, avoid=fixed) if base in tree.frames() else {}
    return {sensor: Chain(tree, routes[frame]).transform for sensor, frame in frames.items() if frame in routes}


def _base_of(tree: Tree, frames: dict[str, str], fixed: list[str]) -> str:
    """The base that the sensors are on, whatever its prefix. Other robots lie beyond the `fixed` frames."""
    child, known = frames.get("odometer", ""), tree.frames()
    joined = {name for frame in frames.values() if frame in known for name in tree.routes(frame, avoid=fixed)}
    bases = sorted(name for name in joined if name.endswith(_BASES))
    # An arm's base has a longer name than the robot's.
    return min(bases, key=lambda name: (name != child, name.rindex("base_"), len(name)), default=child)
