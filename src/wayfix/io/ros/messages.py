"""The standard messages that wayfix reads, from the bytes that a bag stores and that a raw subscription delivers.

rosbags does the decoding. It is given each message's fields with their nesting taken away, which is the same on the
wire, and spares it building up to seven objects for each transform.
"""

from collections.abc import Callable
from functools import cache
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from wayfix.geometry.se3 import Transform, planar
from wayfix.maps.grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid
from wayfix.typedefs import Array

PLANAR_AXES = np.ix_([0, 1, 5], [0, 1, 5])
"""x, y and yaw among a ROS covariance's six axes."""
FREE_UP_TO, OCCUPIED_FROM = 25, 65
"""Percent: the thresholds by which Nav2 saves a map."""
_SINGLE = np.dtype(np.float32)
_POSE = "float64 x; float64 y; float64 z; float64 qx; float64 qy; float64 qz; float64 qw"
_FIELDS = {
    "Transform": f"HEADER; string child; {_POSE}",
    "Transforms": "Transform[] transforms",
    "Pose": f"HEADER; {_POSE}",
    "PoseWithCovariance": f"HEADER; {_POSE}; float64[36] covariance",
    "Odometry": f"HEADER; string child; {_POSE}; float64[36] covariance; float64[6] twist; float64[36] unused",
    "Scan": "HEADER; float32 angle_min; float32 angle_max; float32 angle_increment; float32 time_increment; "
    "float32 scan_time; float32 range_min; float32 range_max; float32[] ranges; float32[] intensities",
    "Imu": "HEADER; float64[13] orientation; float64[3] gyro; float64[9] gyro_covariance; float64[3] accel; "
    "float64[9] accel_covariance",
    "Fix": "HEADER; int8 status; uint16 service; float64 lat; float64 lon; float64 alt; float64[9] covariance; "
    "uint8 covariance_type",
    "Grid": f"HEADER; uint32[2] loaded; float32 resolution; uint32 width; uint32 height; {_POSE}; int8[] data",
    "Field": "HEADER; float64[3] field; float64[9] covariance",
    "Dimension": "string label; uint32 size; uint32 stride",
    "Numbers": "Dimension[] dimensions; uint32 offset; float64[] data",
}
_HEADERS = {
    False: "int32 sec; uint32 nanosec; string frame",
    True: "uint32 seq; uint32 sec; uint32 nanosec; string frame",
}


class ScanMessage(NamedTuple):
    t: float
    frame: str
    angle_min: float
    angle_increment: float
    time_increment: float
    scan_time: float
    range_min: float
    range_max: float
    ranges: Array


class StampedTransform(NamedTuple):
    """Where the frame `child` is in `parent`. A pose message names no child."""

    t: float
    parent: str
    child: str
    transform: Transform
    covariance: Array | None = None
    """6 × 6 as a row, where the message has one."""
    twist: Array | None = None
    """Odometry's linear and angular velocity, in the child's frame."""


class ImuMessage(NamedTuple):
    t: float
    frame: str
    gyro: Array | None
    accel: Array | None


class FieldMessage(NamedTuple):
    t: float
    frame: str
    field: Array


class FixMessage(NamedTuple):
    t: float
    frame: str
    status: int
    lat: float
    lon: float
    alt: float
    covariance: Array | None
    """East, north and up, 3 × 3 as a row, unless it is unknown."""

    def errors(self) -> tuple[float, float]:
        """Standard deviations along each level axis and in height; NaN if they are unknown."""
        if self.covariance is None:
            return nan, nan
        east, north, up = self.covariance[::4].clip(0, 1e8).tolist()
        return sqrt((east + north) / 2), sqrt(up)


def _scan(m: Any) -> ScanMessage:
    # The ranges are copied, since read-only ones would compile each kernel a second time.
    return _new(
        ScanMessage,
        (
            m.sec + m.nanosec / 1e9, m.frame.lstrip("/"), m.angle_min, m.angle_increment, m.time_increment,
            m.scan_time, m.range_min, m.range_max, np.frombuffer(bytearray(m.ranges), _SINGLE),
        ),
    )  # fmt: skip


def _stamped(m: Any, child: str, covariance: Array | None = None, twist: Array | None = None) -> StampedTransform:
    transform = m.x, m.y, m.z, m.qx, m.qy, m.qz, m.qw
    t = m.sec + m.nanosec / 1e9
    return _new(StampedTransform, (t, m.frame.lstrip("/"), child.lstrip("/"), transform, covariance, twist))


def _transforms(message: Any) -> list[StampedTransform]:
    return [stamped for m in message.transforms if is_sound(stamped := _stamped(m, m.child))]


def _imu(m: Any) -> ImuMessage:
    # A covariance that begins with −1 marks a quantity as absent.
    gyro, accel = None if m.gyro_covariance[0] == -1 else m.gyro, None if m.accel_covariance[0] == -1 else m.accel
    return ImuMessage(m.sec + m.nanosec / 1e9, m.frame.lstrip("/"), gyro, accel)


def _fix(m: Any) -> FixMessage:
    covariance = m.covariance if m.covariance_type else None
    return FixMessage(m.sec + m.nanosec / 1e9, m.frame.lstrip("/"), m.status, m.lat, m.lon, m.alt, covariance)


def _grid(m: Any) -> OccupancyGrid:
    chance = m.data.reshape(m.height, m.width)
    cells = np.full(chance.shape, UNKNOWN, np.int8)
    cells[chance >= OCCUPIED_FROM], cells[(chance >= 0) & (chance <= FREE_UP_TO)] = OCCUPIED, FREE
    return OccupancyGrid(cells, float(str(np.float32(m.resolution))), planar(_stamped(m, "").transform))


_new = tuple.__new__  # a NamedTuple's own constructor takes twice as long
_KINDS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "LaserScan": ("Scan", _scan),
    "TFMessage": ("Transforms", _transforms),
    "tfMessage": ("Transforms", _transforms),
    "UncheckedTransforms": ("Transforms", lambda message: [_stamped(m, m.child) for m in message.transforms]),
    "Odometry": ("Odometry", lambda m: _stamped(m, m.child, m.covariance, m.twist)),
    "PoseStamped": ("Pose", lambda m: _stamped(m, "")),
    "PoseWithCovarianceStamped": ("PoseWithCovariance", lambda m: _stamped(m, "", m.covariance)),
    "Imu": ("Imu", _imu),
    "MagneticField": ("Field", lambda m: FieldMessage(m.sec + m.nanosec / 1e9, m.frame.lstrip("/"), m.field)),
    "NavSatFix": ("Fix", _fix),
    "OccupancyGrid": ("Grid", _grid),
    "Float64MultiArray": ("Numbers", lambda m: m.data.astype(float)),
}


def is_valid(transform: Transform) -> bool:
    """As tf2 judges: finite, with a quaternion of about unit length."""
    x, y, z, qx, qy, qz, qw = transform
    return 0.99 < qx * qx + qy * qy + qz * qz + qw * qw < 1.01 and x * x + y * y + z * z < 1e24


def is_sound(stamped: StampedTransform) -> bool:
    """Whether tf2 would keep it."""
    _, parent, child, transform, _, _ = stamped
    return "" != parent != child != "" and is_valid(transform)


@cache
def decoder(kind: str, ros1: bool = False) -> Callable[[bytes], Any]:
    """What turns the bytes of a message type, such as sensor_msgs/msg/Imu, into ours. It raises on damaged ones."""
    from rosbags.typesys import get_types_from_msg

    store, (layout, convert) = _typestore(ros1), _KINDS[kind.rpartition("/")[2]]
    for name in _FIELDS:
        if name == layout or f"{name}[]" in _FIELDS[layout]:
            fields = _FIELDS[name].replace("HEADER", _HEADERS[ros1]).replace("; ", "\n")
            store.register(get_types_from_msg(fields, f"wayfix/msg/{name}"))
    deserialize, name = store.deserialize_ros1 if ros1 else store.deserialize_cdr, f"wayfix/msg/{layout}"
    return lambda data: convert(deserialize(data, name))


@cache
def _typestore(ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.EMPTY)
