"""TUM trajectories: `t x y z qx qy qz qw`, one pose a line."""

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.rotations import from_euler, from_yaw, yaw_of
from wayfix.io.tables.table import TIME, Column, Table, read_table, write_table
from wayfix.typedefs import Array, FilePath

_NAMES = {
    "t": TIME,
    "x": ("x", "tx"),
    "y": ("y", "ty"),
    "z": ("z", "tz"),
    **{name: (name,) for name in ("qx", "qy", "qz", "qw")},
}
_YAW = ("yaw", "theta", "heading", "orientation")


def read_tum(path: FilePath) -> Trajectory:
    """The planar poses of a TUM file, in its order. A header that names all eight columns may reorder them.

    A table with a column for yaw, such as estimates.csv, is read too.
    """
    table = read_table(path, header=None)
    columns: list[Column] = [name for aliases in _NAMES.values() if (name := table.find(*aliases))]
    if len(columns) < 8 and (table.find(*_YAW) or 0 < len(table.names) < 8):
        return named_poses(table)
    if len(columns) < 8:
        table.require_width(8, 8, "the 8 of a TUM trajectory: t x y z qx qy qz qw")
        columns = list(range(8))
    t, x, y = table.times(columns[0]), table.numbers(columns[1], unit="m"), table.numbers(columns[2], unit="m")
    qx, qy, qz, qw = (table.numbers(column) for column in columns[4:])
    if (wrong := np.flatnonzero(np.abs(qx * qx + qy * qy + qz * qz + qw * qw - 1) > 0.1)).size:
        table.refuse(columns[7], wrong[0], "does not end a unit quaternion; the columns are t x y z qx qy qz qw")
    return Trajectory(t, np.column_stack([x, y, yaw_of((qx, qy, qz, qw))]))


def named_poses(table: Table) -> Trajectory:
    """The poses of a table whose header names time, x, y and yaw, less those whose `status` is lost."""
    if (status := table.find("status")) and not (table := table.where(table.text(status) != "lost")):
        raise InputError(f"{table.path}: the status of every pose is lost")
    x, y = (table.numbers(table.require(*names), unit="m") for names in (("x", "east"), ("y", "north")))
    yaw = table.numbers(table.require(*_YAW), unit="rad")
    return Trajectory(table.times(table.require(*TIME)), np.column_stack([x, y, yaw]))


def write_tum(path: FilePath, trajectory: Trajectory) -> None:
    """Write the finite poses with strictly rising times, as evo requires."""
    track = trajectory.finite().sorted()
    x, y, yaw = track.poses.astype(float).T
    zero = np.zeros(len(track), dtype=np.int8)
    columns = dict(zip(_NAMES, (track.t, x, y, zero, zero, zero, *from_yaw(yaw)[2:]), strict=True))
    write_table(path, columns, {"x": 6, "y": 6, "qz": 9, "qw": 9}, separator=" ", header=False)


def write_spatial_tum(path: FilePath, t: Array, places: Array, angles: Array) -> None:
    """Write places (n, 3) with their roll, pitch and yaw (n, 3). A coordinate that is not known is written as zero."""
    columns = dict(zip(_NAMES, (t, *np.nan_to_num(places).T, *from_euler(*angles.T)), strict=True))
    write_table(
        path, columns, {name: 9 if "q" in name else 6 for name in list(_NAMES)[1:]}, separator=" ", header=False
    )
