"""Tables of poses: TUM's `t x y z qx qy qz qw`, or columns under a header."""

from collections.abc import Sequence

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.rotations import from_euler, from_yaw, yaw_of
from wayfix.io.tables.layout import TIME, key_of
from wayfix.io.tables.table import Column, Table, read_table, write_table
from wayfix.typedefs import Array, FilePath

_COLUMNS = ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
_TIME = ("field.header.stamp", "header.stamp", *TIME)
_X, _Y = (
    (axis, f"t{axis}", f"p{axis}", side, f"p_RS_R_{axis}", f"*position.{axis}")
    for axis, side in (("x", "east"), ("y", "north"))
)
_QUATERNION = [(f"q{part}", f"q_RS_{part}", f"*orientation.{part}") for part in "xyzw"]
_YAW = ("yaw", "theta", "heading", "orientation")


def read_tum(path: FilePath) -> Trajectory:
    """The planar poses of a TUM file, or of a table whose header names its columns, in the file's order."""
    table = read_table(path, header=None)
    if table.find(*_YAW) or (table.names and len(table.names) != len(_COLUMNS)):
        return named_poses(table)
    table.require_width(8, 8, "the 8 of a TUM trajectory: t x y z qx qy qz qw")
    t, x, y = (table.find(*names) or place for place, names in enumerate((_TIME, _X, _Y)))
    # Half of all programs put w first. Whatever else a header calls the parts, their names end in their letters.
    letters = [key_of(name)[-1:] for name in table.names[4:]]
    parts = [4 + letters.index(part) for part in "xyzw"] if set(letters) == set("xyzw") else range(4, 8)
    yaw = _yaw_of(table, [table.find(*names) or place for names, place in zip(_QUATERNION, parts, strict=True)])
    return Trajectory(table.times(t), np.column_stack([table.numbers(x, unit="m"), table.numbers(y, unit="m"), yaw]))


def named_poses(table: Table) -> Trajectory:
    """The poses of a table that names time, x, y, and yaw or a quaternion, less those whose `status` is lost."""
    if (status := table.find("status")) and not (table := table.where(table.text(status) != "lost")):
        raise InputError(f"{table.path}: the status of every pose is lost")
    x, y = (table.numbers(table.require(*names), unit="m") for names in (_X, _Y))
    t = table.times(table.require(*_TIME))
    if table.find(*_QUATERNION[3]):
        yaw = _yaw_of(table, [table.require(*names) for names in _QUATERNION])
    else:
        yaw = table.numbers(column := table.require(*_YAW), unit="rad")
        if (np.abs(np.diff(yaw)) > np.pi).any():  # otherwise it may be unwrapped, and of any size
            table.require_radians(column, yaw)
    return Trajectory(t, np.column_stack([x, y, yaw]))


def _yaw_of(table: Table, columns: Sequence[Column]) -> Array:
    qx, qy, qz, qw = map(table.numbers, columns)
    if (wrong := np.flatnonzero(np.abs(qx * qx + qy * qy + qz * qz + qw * qw - 1) > 0.1)).size:
        table.refuse(columns[3], wrong[0], "does not end a unit quaternion; the columns are t x y z qx qy qz qw")
    return yaw_of((qx, qy, qz, qw))


def write_tum(path: FilePath, trajectory: Trajectory) -> None:
    """Write the finite poses with strictly rising times, as evo requires."""
    track = trajectory.finite().sorted()
    x, y, yaw = track.poses.astype(float).T
    zero = np.zeros(len(track), dtype=np.int8)
    columns = dict(zip(_COLUMNS, (track.t, x, y, zero, zero, zero, *from_yaw(yaw)[2:]), strict=True))
    write_table(path, columns, {"x": 6, "y": 6, "qz": 9, "qw": 9}, separator=" ", header=False)


def write_spatial_tum(path: FilePath, t: Array, places: Array, angles: Array) -> None:
    """Write places (n, 3) with their roll, pitch and yaw (n, 3). A coordinate that is not known is written as zero."""
    columns = dict(zip(_COLUMNS, (t, *np.nan_to_num(places).T, *from_euler(*angles.T)), strict=True))
    write_table(path, columns, {name: 9 if "q" in name else 6 for name in _COLUMNS[1:]}, separator=" ", header=False)
