"""Routes as tables: the lane that `survey` scores, and the rows of a planned route."""

from pathlib import Path

import numpy as np

from wayfix.planning.route import Route
from wayfix.typedefs import Array, FilePath


def write_route(path: Path, route: Route) -> None:
    from wayfix.io.tables.table import write_table

    write_table(path, dict(zip(("x", "y", "yaw", "std"), (*route.poses.T, route.std), strict=True)), 6)


def read_lane(path: FilePath) -> Array:
    """Rows of x and y, and of yaw if the file has it."""
    from wayfix.io.tables.table import read_table
    from wayfix.io.tum import read_tum

    table = read_table(path, header=None)
    if table.names:
        columns = [table.numbers(table.require(axis, f"t{axis}"), unit="m") for axis in "xy"]
        if yaw := table.find("yaw", "theta", "heading"):
            columns.append(table.numbers(yaw, unit="rad"))
            table.require_radians(yaw, columns[-1])
        return np.column_stack(columns)
    if table.widths[0] == 8:
        return read_tum(path).poses
    table.require_width(2, 2, "x and y, the 8 of a TUM trajectory, or a header that names the columns")
    return np.column_stack([table.numbers(0), table.numbers(1)])
