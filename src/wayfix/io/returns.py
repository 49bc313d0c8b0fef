"""Lidar and radar returns: Udacity's lines of `L x y t` and `R range bearing rate t`, or a table with a header."""

from collections.abc import Sequence

import numpy as np

from wayfix.core.sightings import TrackLog
from wayfix.errors import InputError
from wayfix.io.tables.layout import BEARING, RANGE, TIME
from wayfix.io.tables.table import Column, Table, read_table
from wayfix.typedefs import Array, FilePath

CARTESIAN = [(("x", "px", "lidar_x", "meas_px"), "m"), (("y", "py", "lidar_y", "meas_py"), "m")]
POLAR = [
    (RANGE, "m"),
    (BEARING, "rad"),
    (("range_rate", "rate", "rho_dot", "doppler", "radial_velocity"), "m/s"),
]
KITTI_WIDTHS = (17, 18)
_TRUTH = {"x": "m", "y": "m", "vx": "m/s", "vy": "m/s"}
_IS_RADAR = {"l": False, "lidar": False, "laser": False, "r": True, "radar": True}


def read_returns(path: FilePath) -> TrackLog:
    """A return for each line, in the file's order."""
    table = read_table(path, header=None)
    if is_kitti(table):
        raise InputError(f"{path}: this is KITTI's tracking format, which holds many objects; give --many")
    named = any(table.find(*aliases) for aliases, _ in CARTESIAN + POLAR)
    return _by_name(table) if named else _by_position(table)


def is_kitti(table: Table) -> bool:
    return not table.names and table.widths[0] in KITTI_WIDTHS


def read_block(table: Table, columns: Sequence[tuple[tuple[str, ...], str]], needed: int) -> Array:
    """Columns by their names and units, with NaN for what is absent. The first `needed` come together or not at all."""
    values = np.full((len(table), len(columns)), np.nan)
    if any(table.find(*aliases) for aliases, _ in columns[: needed or None]):
        for i, (aliases, unit) in enumerate(columns):
            if name := table.require(*aliases) if i < needed else table.find(*aliases):
                values[:, i] = table.numbers(name, np.nan, unit)
    return values


def _is_radar(table: Table, column: Column) -> Array:
    words = table.text(column)
    radar = words == "R"
    for row in np.flatnonzero(~radar & (words != "L")).tolist():
        if words[row].lower() not in _IS_RADAR:
            ways = "a line begins with L or R, or a header names t, x, y and so on"
            table.refuse(column, row, f"is no sensor; {ways}, and a detector's output needs --many")
        radar[row] = _IS_RADAR[words[row].lower()]
    return radar


def _by_position(table: Table) -> TrackLog:
    radar = _is_radar(table, 0)
    # After the time come nothing, the true x, y, vx and vy, or those with yaw and yaw rate.
    extra = table.widths - 4 - radar
    if (wrong := np.flatnonzero((extra != 0) & (extra != 4) & (extra != 6))).size:
        form = "R range bearing rate t" if radar[wrong[0]] else "L x y t"
        place = f"{table.path}, line {table.line(wrong[0])}"
        raise InputError(f"{place}: {table.widths[wrong[0]]} cells; expected {form}, then 0, 4 or 6 of truth")
    cells = [table.numbers(column, np.nan) for column in range(1, 10 if extra.any() else 5)]
    t = np.where(radar, cells[3], cells[2])
    if (untimed := np.flatnonzero(np.isnan(t))).size:
        table.refuse(3 + int(radar[untimed[0]]), untimed[0], "is not a time")
    if t.max() > 1e14 and len(t) > 2 and not (t % 1e9).any():
        table.refuse(3 + int(radar[0]), 0, "has lost its last digits in a spreadsheet; export the times in full")
    values = np.column_stack([cells[0], cells[1], np.where(radar, cells[2], np.nan)])
    truth = np.column_stack([np.where(radar, cells[i + 1], cells[i]) for i in range(3, 7)]) if extra.any() else None
    # The format counts whole microseconds, so fractions can only be seconds.
    return TrackLog(t if (t != np.rint(t)).any() else t / 1e6, radar, values, truth)


def _by_name(table: Table) -> TrackLog:
    lidar, polar = read_block(table, CARTESIAN, 2), read_block(table, POLAR, 2)
    if sensor := table.find("sensor", "sensor_type", "type", "kind", "source"):
        radar = _is_radar(table, sensor)
    else:
        radar = np.isfinite(polar).sum(1) > 0
        if (both := np.flatnonzero(radar & np.isfinite(lidar).any(1))).size:
            place = f"{table.path}, line {table.line(both[0])}"
            raise InputError(f"{place}: a lidar and a radar return share the line; give each its own")
    if radar.any():
        table.require(*POLAR[0][0])
    spellings = ["true_{}", "{}_true", "truth_{}", "gt_{}", "{}_gt", "gt_p{}"]
    truth = read_block(
        table, [(tuple(form.format(name) for form in spellings), unit) for name, unit in _TRUTH.items()], 0
    )
    values = np.where(radar[:, None], polar, np.pad(lidar, [(0, 0), (0, 1)], constant_values=np.nan))
    return TrackLog(table.times(table.require(*TIME)), radar, values, truth if np.isfinite(truth).any() else None)
