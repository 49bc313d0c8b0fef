"""Open readings from a bag, a ULog, a phone or each sensor's file; and the reference that goes with them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from os.path import realpath
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.calibration.drive_checks import checked
from wayfix.console import notices
from wayfix.core.drives import DriveLog, Fixes, Imu, Magnetometer, Odometer, Positions
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.geodesy import LocalFrame
from wayfix.io import drive_files
from wayfix.io.phone_logs import phone_files, read_phone
from wayfix.io.px4_logs import read_ulog
from wayfix.io.ros.bag import Bag, is_bag
from wayfix.io.ros.drive_log import choose_topics, read_drive_bag
from wayfix.io.tables.table import read_table
from wayfix.io.tum import read_tum
from wayfix.settings.file import Settings
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import FilePath

_FILES: dict[str, tuple[type, Callable[[FilePath, FuseSettings], object]]] = {
    "gyro": (Imu, drive_files.read_gyro),
    "accel": (Imu, drive_files.read_accel),
    "magnetometer": (Magnetometer, drive_files.read_magnetometer),
    "positions": (Positions, drive_files.read_positions),
}


def open_drive(
    log: FilePath | DriveLog | None, sources: dict[str, Any], settings: Settings
) -> tuple[DriveLog, tuple[Path, ...]]:
    """The checked readings, and the log's files. A path or readings in `sources` replace the log's for that sensor."""
    sources = {sensor: source for sensor, source in sources.items() if source is not None}
    options, files = settings.fuse, []
    warnings: list[str] = []
    skipped: Counter[str] = Counter()
    if log is None or isinstance(log, DriveLog):
        drive = log or DriveLog()
    elif tables := phone_files(Path(log)):
        drive, files = read_phone(tables, skipped), list(tables.values())
    elif Path(log).suffix.lower() == ".ulg":
        drive = read_ulog(Path(log), skipped)
    elif is_bag(log):
        bag, given = Bag(log), {"gps" if sensor == "positions" else sensor for sensor in sources}
        topics = {sensor: topic for sensor, topic in choose_topics(bag, settings).items() if sensor not in given}
        if not topics:
            raise InputError(f"{bag.path}: no NavSatFix, Imu or Odometry messages to use; {bag.contents()}")
        notices.info("Using " + "; ".join(f"{sensor}: {topic}" for sensor, topic in topics.items()))
        drive, files = read_drive_bag(bag, topics, settings, skipped), list(bag.files)
    elif "gps" in sources:
        raise InputError(f"{log}: not a bag, a ULog or a phone's folder; give other files with --gps, --imu and so on")
    else:
        drive, sources["gps"] = DriveLog(), log

    readers: dict[str, tuple[type, Callable[..., object]]] = _FILES | {
        "gps": (Fixes, partial(drive_files.read_gps, skipped=skipped, sharing=_sharing(sources, "gps"))),
        "odometer": (Odometer, partial(drive_files.read_odometer, sharing=_sharing(sources, "odometer"))),
        "imu": (Imu, partial(drive_files.read_imu, warnings=[] if "gyro" in sources else warnings)),
    }
    readings: dict[str, Any] = {"gps": None} if "positions" in sources else {}
    for sensor, source in sources.items():
        kind, read = readers[sensor]
        readings[sensor] = source if isinstance(source, kind) else read(source, options)
    if readings.keys() & {"gyro", "accel"}:
        whole = readings.get("imu", drive.imu)
        readings["imu"] = drive_files.joined(readings.pop("gyro", whole), readings.pop("accel", whole))
    drive = replace(drive, **readings, skipped=dict(+skipped), warnings=(*drive.warnings, *warnings))
    return checked(drive, options), tuple(files)


def _sharing(sources: dict[str, Any], sensor: str) -> list[str]:
    """The sensors that are read from the same file as this one."""
    paths = {name: realpath(source) for name, source in sources.items() if isinstance(source, str | PathLike)}
    return [name for name, path in paths.items() if path == paths.get(sensor)]


def read_track(source: FilePath | Fixes | Trajectory, frame: LocalFrame | None) -> Trajectory:
    """A reference in the track's frame: from a file of latitudes and longitudes, or a TUM file in that frame."""
    if isinstance(source, Trajectory):
        return source
    if not isinstance(source, Fixes):
        if Path(source).suffix.lower() == ".tum" or not _has_latitudes(source):
            return read_tum(source)
        source = drive_files.read_gps(source, FuseSettings(), Counter())
    if frame is None:
        raise InputError(f"{source.source}: a track with no GPS has no place on the Earth; give a TUM reference")
    return Trajectory(source.t, np.column_stack([*frame.to_local(source.lat, source.lon), np.zeros(len(source))]))


def _has_latitudes(path: FilePath) -> bool:
    try:
        table = read_table(path, header=None)
    except InputError:  # NMEA or GPX
        return True
    return not (table.find("qw") or (not table.names and (table.widths == 8).all()))
