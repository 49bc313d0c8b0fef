"""Better odometry for `localize`: the wheels' speed with the gyro's turn."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wayfix.calibration.drive_checks import checked
from wayfix.core.pairing import CLOCK_JUMP, Sample, with_odometry
from wayfix.core.scans import LaserLog, Scan
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.io.ros.bag import Bag, is_bag
from wayfix.io.ros.drive_log import choose_topics, read_drive_bag, wheels_of
from wayfix.navigation.replay import fuse_log
from wayfix.settings.file import SettingsSource, resolve
from wayfix.typedefs import FilePath

RATE = 50.0
"""Rows a second, so that a scan's motion is resolved."""


def with_fused_odometry(path: FilePath | LaserLog, log: LaserLog, settings: SettingsSource = None) -> LaserLog:
    """`log`, read from the bag at `path`, with odometry that the vehicle filter makes of its own and the bag's IMU.

    `log.clock_offset` is taken to be applied already, as `open_log` does, and to hold for the IMU too.
    """
    resolved = resolve(settings, {"fuse.smooth": False, "fuse.rate": RATE})
    if isinstance(path, LaserLog) or not is_bag(path):
        raise InputError(f"{log.name}: only a bag has a gyro to fuse with the wheels")
    bag, offset = Bag(path), resolved.log.clock_offset
    topics = choose_topics(bag, resolved)
    if "imu" not in topics:
        raise InputError(f"{bag.path}: no Imu messages to fuse with the wheels; {bag.contents()}")
    stamped = np.array([(scan.t + offset, *scan.odometry) for scan in log]).reshape(-1, 4)
    if (np.diff(stamped[:, 0]) < -CLOCK_JUMP).any():
        raise InputError(f"{bag.path}: its clock jumps back, so the gyro cannot be matched to the wheels")
    # The log's own odometry is the one that the user chose, and may come from tf alone.
    wheels = wheels_of(Trajectory(stamped[:, 0], stamped[:, 1:]), f"{bag.path}, odometry")
    drive = replace(read_drive_bag(bag, {"imu": topics["imu"]}, resolved, Counter()), odometer=wheels)
    track = fuse_log(checked(drive, resolved.fuse), resolved.fuse).track

    def events() -> Iterator[Sample | Scan]:
        given = 0
        for scan in log:
            until = int(np.searchsorted(track.t, scan.t + offset + CLOCK_JUMP))
            yield from zip(track.t[given:until].tolist(), map(tuple, track.odometry[given:until].tolist()), strict=True)
            given = max(given, until)
            yield scan

    choices = log.choices | {"gyro": topics["imu"]}
    return replace(log, scans=lambda: with_odometry(events(), offset, log.name), choices=choices)
