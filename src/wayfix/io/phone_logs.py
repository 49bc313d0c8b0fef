"""A phone's recording, as the Sensor Logger app exports it: a folder with a table for each sensor."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from wayfix.core.drives import DriveLog, Imu
from wayfix.io.drive_files import joined, read_accel, read_gps, read_gyro, read_magnetometer
from wayfix.io.tables.table import read_table
from wayfix.settings.fuse import FuseSettings

_TABLES = ("Location", "Gyroscope", "TotalAcceleration", "Accelerometer", "Gravity", "Magnetometer", "Metadata")


def phone_files(folder: Path) -> dict[str, Path]:
    """The tables that a folder has. The app leaves an empty file for a sensor that gave nothing."""
    paths = {name: folder / f"{name}.csv" for name in _TABLES}
    return {name: path for name, path in paths.items() if path.is_file() and path.stat().st_size}


def read_phone(files: dict[str, Path], skipped: Counter[str]) -> DriveLog:
    options, accel, warnings = FuseSettings(), None, []
    if "TotalAcceleration" in files:
        accel = read_accel(files["TotalAcceleration"], options)
    elif {"Accelerometer", "Gravity", "Metadata"} <= files.keys():
        accel = _total_force(files, options)
    elif "Accelerometer" in files:
        warnings.append(f"{files['Accelerometer']} is not used, as it lacks gravity; record TotalAcceleration too")
    imu = joined(read_gyro(files["Gyroscope"], options) if "Gyroscope" in files else None, accel)
    return DriveLog(
        gps=read_gps(files["Location"], options, skipped) if "Location" in files else None,
        imu=imu,
        magnetometer=read_magnetometer(files["Magnetometer"], options) if accel and "Magnetometer" in files else None,
        warnings=tuple(warnings),
    )


def _total_force(files: dict[str, Path], options: FuseSettings) -> Imu:
    """An iPhone gives only the two parts, and with the opposite sign unless the app was told to standardise them."""
    motion, gravity = read_accel(files["Accelerometer"], options), read_accel(files["Gravity"], options)
    force = motion.accel + np.column_stack([np.interp(motion.t, gravity.t, axis) for axis in gravity.accel.T])
    about = read_table(files["Metadata"])
    said = {key: about.text(name)[0].lower() for key in ("platform", "standardisation") if (name := about.find(key))}
    return replace(
        motion, accel=-force if said.get("platform") == "ios" and said.get("standardisation") != "true" else force
    )
