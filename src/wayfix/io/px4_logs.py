"""A PX4 autopilot's ULog file: its IMU, GPS and magnetometer."""

import io
import struct
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from wayfix.core.drives import DriveLog, Fixes, Imu, Magnetometer
from wayfix.errors import InputError, reading, within_limit
from wayfix.io.tables.table import MAX_TABLE_BYTES
from wayfix.typedefs import Array

_IMU, _COMPASS, _GPS = "sensor_combined", "vehicle_magnetometer", ("vehicle_gps_position", "sensor_gps")
_AIRFRAME = (0.0, 0.0, 0.0, np.pi, 0.0, 0.0)
"""PX4 gives every sensor along the airframe's forward, right and down."""
_FIX_TYPES = range(2, 7)
"""From a 2D fix to fixed RTK."""
Topic = dict[str, Array]


def read_ulog(path: Path, skipped: Counter[str]) -> DriveLog:
    """Times are seconds since the autopilot started."""
    from pyulog import ULog
    from pyulog.exceptions import ULogException

    with reading(path, ULogException, struct.error, KeyError, IndexError, ValueError), redirect_stdout(io.StringIO()):
        within_limit(f"{path}: bytes in a ULog file", path.stat().st_size, MAX_TABLE_BYTES)
        ulog = ULog(str(path), [_IMU, _COMPASS, *_GPS])
    topics = {one.name: one.data for one in sorted(ulog.data_list, key=lambda one: -one.multi_id)}
    imu, compass = topics.get(_IMU), topics.get(_COMPASS, topics.get(_IMU, {}))  # before 1.8, one topic held both
    gps = next((topics[name] for name in _GPS if name in topics), None)
    if not (imu or gps):
        raise InputError(f"{path}: it holds neither {_IMU} nor {_GPS[0]}")
    try:
        fixes = _fixes(gps, f"{path}, GPS", skipped) if gps else None
        motion = Imu(_times(imu), _axes(imu, "gyro_rad"), _axes(imu, "accelerometer_m_s2"), str(path)) if imu else None
        felt = imu and "magnetometer_ga[0]" in compass
        field = Magnetometer(_times(compass), _axes(compass, "magnetometer_ga"), str(path)) if felt else None
    except KeyError as field_name:
        raise InputError(f"{path}: its topics lack the field {field_name}") from None
    warnings = [f"{path}: part of it is damaged, and was left out"] * ulog.file_corruption
    warnings += [f"{path}: the GPS never has a fix"] * bool(gps and not fixes)
    return DriveLog(fixes, motion, imu_mount=_AIRFRAME, magnetometer=field, warnings=tuple(warnings))


def _times(topic: Topic) -> Array:
    return topic["timestamp"] / 10**6


def _axes(topic: Topic, name: str) -> Array:
    return np.column_stack([topic[f"{name}[{i}]"] for i in range(3)])


def _fixes(gps: Topic, source: str, skipped: Counter[str]) -> Fixes:
    fixed = np.isin(gps["fix_type"], _FIX_TYPES)
    skipped["no fix"] += int((~fixed).sum())
    gps = {name: values[fixed].astype(float) for name, values in gps.items()}
    if "latitude_deg" in gps:
        lat, lon, alt = gps["latitude_deg"], gps["longitude_deg"], gps["altitude_msl_m"]
    else:  # before 1.15
        lat, lon, alt = gps["lat"] / 10**7, gps["lon"] / 10**7, gps["alt"] / 1000
    velocity = np.column_stack([gps["vel_e_m_s"], gps["vel_n_m_s"], -gps["vel_d_m_s"]])
    return Fixes(
        _times(gps),
        lat,
        lon,
        std=gps["eph"] / np.sqrt(2),
        source=source,
        alt=np.where(gps["fix_type"] > _FIX_TYPES[0], alt, np.nan),
        alt_std=gps["epv"],
        velocity=np.where(gps["vel_ned_valid"][:, None], velocity, np.nan),
        velocity_std=gps["s_variance_m_s"],  # a standard deviation, despite its name
    )
