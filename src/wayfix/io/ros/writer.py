"""Write ROS 2 bags (MCAP), without ROS."""

from collections.abc import Iterable, Iterator
from functools import cache
from math import ceil, radians
from pathlib import Path
from typing import Any, Self

import numpy as np
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from wayfix.core.scans import MAX_BEAMS, Laser, LaserLog, Scan
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se3 import in_space
from wayfix.io.ros import packing
from wayfix.io.ros.messages import StampedTransform
from wayfix.io.ros.packing import nanoseconds
from wayfix.io.ros.stream import ANGLES
from wayfix.typedefs import Array, FilePath, Pose

TRUTH_TOPIC = "/ground_truth"
_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


class BagWriter:
    """A new bag in `folder`, to use in a `with` block. Times are seconds, and serve as stamp and time of recording.

    `write` takes any standard message. The frequent ones have methods of their own, which pack their bytes directly.
    """

    def __init__(self, folder: FilePath) -> None:
        if Path(folder).exists():
            raise InputError(f"{folder}: exists already; a bag needs a new folder")
        self._writer = Writer(Path(folder), version=8, storage_plugin=StoragePlugin.MCAP)
        self._connections: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self._writer.open()
        return self

    def __exit__(self, *fault: Any) -> None:
        self._writer.__exit__(*fault)

    @staticmethod
    def message(kind: str, /, **fields: Any) -> Any:
        """A standard message, such as nav_msgs/msg/OccupancyGrid, from all of its fields."""
        return typestore().types[kind](**fields)

    @classmethod
    def header(cls, t: float, frame: str) -> Any:
        seconds, rest = divmod(nanoseconds(t), 10**9)
        stamp = cls.message("builtin_interfaces/msg/Time", sec=seconds, nanosec=rest)
        return cls.message("std_msgs/msg/Header", stamp=stamp, frame_id=frame)

    def write(self, topic: str, t: float, message: Any, latched: bool = False) -> None:
        """A `latched` topic is played for late subscribers too, as a map must be."""
        kind = message.__msgtype__
        self._write(topic, kind, t, typestore().serialize_cdr(message, kind), latched)

    def pose(self, topic: str, t: float, frame: str, pose: Pose) -> None:
        """A PoseStamped."""
        self._write(topic, "geometry_msgs/msg/PoseStamped", t, packing.pose(nanoseconds(t), frame, pose))

    def estimate(self, topic: str, t: float, frame: str, pose: Pose, covariance: Array) -> None:
        """A PoseWithCovarianceStamped, from the 3 × 3 covariance of x, y and yaw."""
        data = packing.pose_with_covariance(nanoseconds(t), frame, pose, covariance)
        self._write(topic, "geometry_msgs/msg/PoseWithCovarianceStamped", t, data)

    def odometry(self, topic: str, stamped: StampedTransform, velocity: Pose) -> None:
        """An Odometry with no covariances."""
        data = packing.odometry(stamped._replace(twist=np.array([velocity[0], velocity[1], 0, 0, 0, velocity[2]])))
        self._write(topic, "nav_msgs/msg/Odometry", stamped.t, data)

    def transforms(self, transforms: list[StampedTransform], static: bool = False) -> None:
        """One message on /tf or /tf_static."""
        data = packing.transforms(transforms)
        self._write("/tf_static" if static else "/tf", "tf2_msgs/msg/TFMessage", transforms[0].t, data, static)

    def scan(self, topic: str, t: float, frame: str, laser: Laser, ranges: Array) -> None:
        """A LaserScan, of a laser whose beams are evenly spaced."""
        self._write(topic, "sensor_msgs/msg/LaserScan", t, packing.scan(nanoseconds(t), frame, laser, ranges))

    def _write(self, topic: str, kind: str, t: float, data: bytes | memoryview, latched: bool = False) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=[_LATCHED] if latched else []
            )
        self._writer.write(self._connections[topic], nanoseconds(t), data)


def write_laser_bag(folder: FilePath, log: LaserLog, truth: Trajectory | None = None) -> None:
    """Write a log as a new bag that `open_log` and ROS both read, with `truth` on /ground_truth in the map frame."""
    with BagWriter(folder) as bag:
        for _ in recorded(bag, log):
            pass
        if truth is not None:
            for t, (x, y, yaw) in zip(truth.t.tolist(), truth.poses.tolist(), strict=True):
                bag.pose(TRUTH_TOPIC, t, "map", (x, y, yaw))


def recorded(bag: BagWriter, scans: Iterable[Scan]) -> Iterator[Scan]:
    """Pass `scans` through, writing each with its odometry: /scan (then /scan_2, ...), /odom, /tf and /tf_static."""
    places: dict[tuple[object, ...], tuple[str, str]] = {}
    mounts: list[StampedTransform] = []
    grids: dict[str, tuple[Laser, Laser, Array | None]] = {}
    for scan in scans:
        t, laser, ranges = scan.t, scan.laser, scan.ranges
        if (key := (laser.name, *laser.mount, laser.upside_down)) not in places:
            number = f"_{len(places) + 1}" if places else ""
            places[key] = f"/scan{number}", f"laser{number}"
            mounts.append(StampedTransform(t, "base_link", f"laser{number}", in_space(laser.mount, laser.upside_down)))
            bag.transforms([mount._replace(t=t) for mount in mounts], static=True)
        topic, frame = places[key]
        if topic not in grids or grids[topic][0] is not laser:
            known, grids[topic] = grids.get(topic), (laser, *_on_even_grid(laser))
            if known is None and grids[topic][2] is not None:
                layout = bag.message("std_msgs/msg/MultiArrayLayout", dim=[], data_offset=0)
                angles = bag.message("std_msgs/msg/Float64MultiArray", layout=layout, data=np.array(laser.angles))
                bag.write(topic + ANGLES, t, angles, latched=True)
            uneven = known and (known[2] is not None or grids[topic][2] is not None)
            if known and uneven and not np.array_equal(known[0].angles, laser.angles):
                raise InputError(f"{laser.name}: unevenly spaced beams must keep their angles from scan to scan")
        _, grid, beams = grids[topic]
        if beams is not None:
            ranges = np.full(len(grid.angles), np.nan, np.float32)
            ranges[beams] = scan.ranges
        if np.isfinite(sum(scan.odometry)):
            base = StampedTransform(t, "odom", "base_link", in_space(scan.odometry))
            bag.odometry("/odom", base, scan.velocity)
            bag.transforms([base])
        bag.scan(topic, t, frame, grid, ranges)
        yield scan


def _on_even_grid(laser: Laser) -> tuple[Laser, Array | None]:
    """A LaserScan has one angle step. Uneven beams take the nearest places on a fine grid, with NaN between."""
    angles = laser.angles
    if np.abs(angles - np.linspace(angles[0], angles[-1], len(angles))).max() < 1e-6 and len(set(angles)) == len(
        angles
    ):
        return laser, None
    span, step = np.ptp(angles), min(np.diff(np.sort(angles)).min() / 2, radians(0.5))
    if not span < step * (MAX_BEAMS - 2):
        raise InputError(f"{laser.name}: two of its unevenly spaced beams are too close together for a LaserScan")
    grid = np.linspace(angles.min(), angles.max(), ceil(span / step) + 1)
    beams = np.rint((angles - grid[0]) / (grid[1] - grid[0])).astype(np.intp)
    beam_time = laser.time_increment * len(angles) / len(grid)
    return Laser(grid, laser.range_max, laser.range_min, time_increment=beam_time), beams


@cache
def typestore() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)
