"""Each sensor's own file: GPS, IMU, odometer, magnetometer and positions."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from wayfix.core.drives import RTK_FIXED_STD, RTK_FLOAT_STD, Fixes, Imu, Magnetometer, Odometer, Positions, velocity_of
from wayfix.errors import InputError, reading, within_limit
from wayfix.io.drive_columns import SensorColumns, are_whole
from wayfix.io.gnss.gpx import read_gpx
from wayfix.io.gnss.nmea import SENTENCE, read_nmea
from wayfix.io.tables.layout import key_of
from wayfix.io.tables.table import MAX_TABLE_BYTES, read_table
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array, FilePath

_HEAD_BYTES = 20_000
_NO_FIX = ["v", "void", "no", "nofix", "none", "invalid", "false"]
_GGA_QUALITY = "fix_quality quality gps_qual"
_NO_FIX_CODES = {_GGA_QUALITY: ["6", "7", "8"], "fix_type": ["1"]}
"""Besides 0. GGA's places are then reckoned, typed in or simulated; for MAVLink, u-blox and GSA, 2 is the least fix."""
_RTK_CODES = {_GGA_QUALITY: ("4", "5"), "fix_type": ("6", "5"), "rtk_q q": ("1", "2"), "carr_soln": ("2", "1")}
"""The names of a column, and its codes for fixed and float RTK: NMEA's, MAVLink's, RTKLIB's and u-blox's."""


def read_gps(path: FilePath, options: FuseSettings, skipped: Counter[str], sharing: Collection[str] = ()) -> Fixes:
    """NMEA, GPX, RTKLIB's solution or a table, whatever the file's name. What is left out is counted in `skipped`."""
    path = Path(path)
    with reading(path), path.open("rb") as stream:
        within_limit(f"{path}: bytes in a GPS file", path.stat().st_size, MAX_TABLE_BYTES)
        head = stream.read(_HEAD_BYTES)
        reader = read_gpx if b"<gpx" in head else read_nmea if SENTENCE.search(head) else None
        data = head + stream.read() if reader else b""
    if head.startswith(b"%") and any(form in head for form in (b"x-ecef(m)", b"e-baseline(m)", b"latitude(d'")):
        raise InputError(f"{path}: have RTKLIB write its solution as Lat/Lon/Height, in decimal degrees")
    fixes = (
        reader(path, data, skipped) if reader else _read_fixes(SensorColumns(path, "gps", options, sharing), skipped)
    )
    if not fixes:
        raise InputError(f"{path}: the receiver has no fix anywhere in it")
    return fixes


def _read_fixes(columns: SensorColumns, skipped: Counter[str]) -> Fixes:
    lat, lon = _degrees(columns, "lat", "s"), _degrees(columns, "lon", "w")
    rows = columns.keep_rows(np.isfinite(lat) | np.isfinite(lon))
    lat, lon = lat[rows], lon[rows]
    # Whole numbers too large to be millionths of a degree are MAVLink's and u-blox's ten-millionths.
    if (np.abs(np.nan_to_num([lat / 90, lon / 180])) > 10**6).any() and are_whole(np.array([lat, lon])):
        lat, lon, columns.scaled = lat / 10**7, lon / 10**7, True
    columns.scaled |= columns.table.unit(columns.require("lat")) == "dege7"
    fixed = np.isfinite(lat + lon) & ((lat != 0) | (lon != 0)) & _has_fix(columns)
    skipped["no fix"] += int((~fixed).sum())
    found = {
        "t": columns.times(),
        "lat": lat,
        "lon": lon,
        "std": _stated_error(columns),
        "hdop": columns.numbers("hdop"),
        "alt": columns.numbers("alt", "m"),
        "alt_std": columns.numbers("alt_std", "m"),
        "velocity": _velocity(columns),
        "velocity_std": columns.numbers("velocity_std", "m/s"),
    }
    return Fixes(**{name: values[fixed] for name, values in found.items()}, source=str(columns.table.path))


def _degrees(columns: SensorColumns, quantity: str, negative: str) -> Array:
    values = columns.table.numbers(columns.require(quantity), np.nan, "deg")
    if side := columns.find(f"{quantity}_side"):
        letters = np.char.lower(columns.table.text(side).astype("U1"))
        return np.where(letters == negative, -np.abs(values), values)
    return values


def _has_fix(columns: SensorColumns) -> Array | bool:
    if not (name := columns.find("status")):
        return True
    words, places = np.unique(columns.table.labels(name), return_inverse=True)
    # A NavSatFix's status is 0 with a fix; elsewhere 0 means none.
    none = _NO_FIX + ([] if key_of(name).endswith("status") and "fix" not in key_of(name) else ["0"])
    none += [code for names, codes in _NO_FIX_CODES.items() if name == columns.called(names) for code in codes]
    return ~np.array([word[:1] == "-" or key_of(word) in none for word in words])[places]


def _stated_error(columns: SensorColumns) -> Array:
    """Along each horizontal axis, from the first of its forms that a row has."""
    forms = [
        np.hypot(columns.numbers("east_std", "m"), columns.numbers("north_std", "m")) / np.sqrt(2),
        columns.numbers("radius", "m") / np.sqrt(2),
        np.sqrt(columns.numbers("variance").clip(0)),
    ]
    for names, codes in _RTK_CODES.items():
        if name := columns.called(names):
            kinds = columns.table.labels(name)
            forms.append(np.select([kinds == code for code in codes], [RTK_FIXED_STD, RTK_FLOAT_STD], np.nan))
    std = columns.numbers("std", "m")
    for form in forms:
        std = np.where(std > 0, std, form)
    return std


def _velocity(columns: SensorColumns) -> Array:
    if columns.find("course") and not columns.find("ve"):
        return velocity_of(columns.numbers("ground_speed", "m/s"), columns.numbers("course", "deg"))
    up = columns.numbers("vu", "m/s") if columns.find("vu") else -columns.numbers("vd", "m/s")
    return np.column_stack([columns.numbers("ve", "m/s"), columns.numbers("vn", "m/s"), up])


def read_imu(path: FilePath, options: FuseSettings, warnings: list[str]) -> Imu:
    """The gyro needs its z axis at least, and the accelerometer all three."""
    columns = SensorColumns(path, "imu", options)
    gyro, accel = ([name for name in (f"{kind}x", f"{kind}y", f"{kind}z") if columns.find(name)] for kind in "ga")
    if gyro or len(accel) < 3:
        columns.require("gz")
    else:
        warnings.append(f"{path}: no gyro columns were found; if it has them, name them with --column gz=NAME")
    if 0 < len(accel) < 3:
        warnings.append(f"{path}: the accelerometer is not used, as it has only {' and '.join(accel)}")
    rates, forces = columns.axes("g", "rad/s", options.gyro_unit), columns.axes("a", "m/s2", options.accel_unit)
    if np.isnan(rates[:, 2]).all() and not np.isnan(rates).all():
        raise InputError(f"{path}: column {columns.require('gz')} is empty, and a gyro needs its z axis")
    rows = columns.keep_rows(np.isfinite(rates[:, 2]) | np.isfinite(forces[:, 2]))
    if not rows.all():
        rates, forces = rates[rows], forces[rows]
    return Imu(columns.times(), rates, forces if len(accel) == 3 else None, source=str(path))


def _read_axes(columns: SensorColumns, kind: str, needed: str, *units: str) -> tuple[Array, Array]:
    for axis in needed:
        columns.require(kind + axis)
    values = columns.axes(kind, *units)
    rows = columns.keep_rows(np.isfinite(values[:, 2]))
    return columns.times(), values[rows]


def read_gyro(path: FilePath, options: FuseSettings) -> Imu:
    t, rates = _read_axes(SensorColumns(path, "gyro", options), "g", "z", "rad/s", options.gyro_unit)
    return Imu(t, gyro=rates, source=str(path))


def read_accel(path: FilePath, options: FuseSettings) -> Imu:
    t, forces = _read_axes(SensorColumns(path, "accel", options), "a", "xyz", "m/s2", options.accel_unit)
    return Imu(t, accel=forces, source=str(path))


def read_magnetometer(path: FilePath, options: FuseSettings) -> Magnetometer:
    return Magnetometer(*_read_axes(SensorColumns(path, "magnetometer", options), "m", "xyz"), source=str(path))


def read_odometer(path: FilePath, options: FuseSettings, sharing: Collection[str] = ()) -> Odometer:
    columns = SensorColumns(path, "odometer", options, sharing)
    columns.require("speed")
    speed, turn = columns.numbers("speed", "m/s", options.speed_unit), columns.numbers("turn_rate", "rad/s")
    rows = columns.keep_rows(np.isfinite(speed))
    return Odometer(columns.times(), speed[rows], turn[rows], source=str(path))


def read_positions(path: FilePath, options: FuseSettings) -> Positions:
    """A table of t, x, y and perhaps z and std; or a TUM trajectory, whose orientations are not used."""
    if Path(path).suffix.lower() in (".tum", ".txt") and not (table := read_table(path, header=None)).names:
        table.require_width(8, 8, "the 8 of a TUM trajectory: t x y z qx qy qz qw")
        return Positions(table.times(0), table.numbers(1), table.numbers(2), table.numbers(3), source=str(path))
    columns = SensorColumns(path, "positions", options)
    columns.require("x")
    columns.require("y")
    places, std = columns.axes("", "m"), _stated_error(columns)
    rows = columns.keep_rows(np.isfinite(places[:, 0] + places[:, 1]))
    x, y, z = places[rows].T
    return Positions(columns.times(), x, y, z, std[rows], source=str(path))


def joined(gyro: Imu | None, accel: Imu | None) -> Imu | None:
    """One's turn rates and the other's forces, each at its own times."""
    if not (gyro and accel):
        return gyro or accel
    rates, forces = np.full((2, len(gyro) + len(accel), 3), np.nan)
    rates[: len(gyro)], forces[len(gyro) :] = gyro.gyro, accel.accel
    return Imu(np.append(gyro.t, accel.t), rates, forces, source=f"{gyro.source} and {accel.source}")
