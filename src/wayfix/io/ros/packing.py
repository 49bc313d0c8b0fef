"""The frequent standard messages as bytes, for a bag or a raw publisher. Building their objects takes far longer.

A `stamp` is in whole nanoseconds, which a float cannot hold.
"""

import struct
from collections.abc import Sequence

import numpy as np

from wayfix.core.scans import Laser
from wayfix.errors import InputError
from wayfix.geometry.rotations import from_yaw
from wayfix.geometry.se3 import in_space
from wayfix.io.ros.messages import PLANAR_AXES, StampedTransform
from wayfix.typedefs import Array, Pose

_CDR = b"\0\1\0\0"
_UNSTATED = bytes(36 * 8)


def nanoseconds(t: float) -> int:
    if not 0 <= t < 2**31:
        raise InputError(f"a bag cannot hold the time {t} s; its times run from 0 to 2,147,483,647 s")
    return int(t) * 10**9 + round(t % 1 * 1e9)


def stamp_of(data: bytes) -> int:
    """Of any message that begins with a header."""
    seconds, rest = struct.unpack_from("<iI" if data[1] else ">iI", data, len(_CDR))
    return seconds * 10**9 + rest


def transforms(found: Sequence[StampedTransform], stamp: int | None = None) -> bytes:
    """A TFMessage. `stamp` stands in for each one's own time."""
    data = _CDR + struct.pack("<I", len(found))
    for stamped in found:
        data = _with_transform(data, stamped, nanoseconds(stamped.t) if stamp is None else stamp)
    return data


def pose(stamp: int, frame: str, place: Pose) -> bytes:
    """A PoseStamped."""
    return _with_doubles(_with_header(_CDR, stamp, frame), in_space(place))


def pose_with_covariance(stamp: int, frame: str, place: Pose, covariance: Array) -> bytes:
    """A PoseWithCovarianceStamped, from the 3 × 3 covariance of x, y and yaw."""
    spatial = np.zeros((6, 6))
    spatial[PLANAR_AXES] = covariance
    return pose(stamp, frame, place) + _doubles(spatial)


def particle_cloud(stamp: int, frame: str, poses: Array) -> bytes:
    """Nav2's ParticleCloud, from equally weighted poses (n, 3)."""
    data, rows = _with_header(_CDR, stamp, frame), np.zeros((len(poses), 8))
    rows[:, :2], (rows[:, 5], rows[:, 6]) = poses[:, :2], from_yaw(poses[:, 2])[2:]
    rows[:, 7] = 1 / max(len(poses), 1)
    data += bytes(-len(data) % 4) + struct.pack("<I", len(poses))
    return _with_doubles(data, ()) + _doubles(rows) if len(poses) else data


def odometry(stamped: StampedTransform, twist_covariance: Array | None = None) -> bytes:
    """An Odometry. A covariance that is not given is zero."""
    parts = stamped.covariance, stamped.twist, twist_covariance
    data = _with_transform(_CDR, stamped, nanoseconds(stamped.t))
    return data + b"".join(_UNSTATED if part is None else _doubles(part) for part in parts)


def scan(stamp: int, frame: str, laser: Laser, ranges: Array) -> bytes:
    """A LaserScan, of a laser whose beams are evenly spaced."""
    count, first, last = len(ranges), laser.angles[0], laser.angles[-1]
    data = _with_header(_CDR, stamp, frame)
    data += bytes(-len(data) % 4) + struct.pack(
        "<7fI",
        *(first, last, (last - first) / max(count - 1, 1)),
        *(laser.time_increment, abs(laser.time_increment) * count, laser.range_min, laser.range_max, count),
    )
    return data + np.asarray(ranges, "<f4").tobytes() + bytes(4)


def _doubles(values: Array) -> bytes:
    return np.asarray(values, "<f8").tobytes()


def _with_text(data: bytes, text: str) -> bytes:
    encoded = text.encode() + b"\0"
    return data + bytes(-len(data) % 4) + struct.pack("<I", len(encoded)) + encoded


def _with_header(data: bytes, stamp: int, frame: str) -> bytes:
    return _with_text(data + bytes(-len(data) % 4) + struct.pack("<iI", *divmod(stamp, 10**9)), frame)


def _with_doubles(data: bytes, values: Sequence[float]) -> bytes:
    return data + bytes((4 - len(data)) % 8) + struct.pack(f"<{len(values)}d", *values)


def _with_transform(data: bytes, stamped: StampedTransform, stamp: int) -> bytes:
    data = _with_text(_with_header(data, stamp, stamped.parent), stamped.child)
    return _with_doubles(data, stamped.transform)
