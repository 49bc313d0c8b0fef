"""The occupancy grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wayfix.errors import InputError, checked_pose, within_limit
from wayfix.geometry.se2 import between, transform
from wayfix.typedefs import Array, Pose, Real

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
MAX_CELLS = 400_000_000


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """A map as ROS lays it out.

    The map's *local* frame has its origin at the grid's lower-left corner and its axes along the cells. Particles
    live there, since float32 is too coarse for a world frame such as UTM.

    >>> grid = OccupancyGrid(np.array([[0, 100], [-1, 0]]), resolution=0.5, origin=(1.0, 2.0, 0.0))
    >>> np.array(grid.centre_of(0, 1))
    array([1.75, 2.25])
    """

    cells: Array
    """int8, indexed [row, column] with row 0 at the bottom: FREE, OCCUPIED or UNKNOWN."""
    resolution: float
    """Metres along a cell's side."""
    origin: Pose = (0.0, 0.0, 0.0)
    """The local frame's pose in the world."""

    def __post_init__(self) -> None:
        cells = np.asarray(self.cells)
        if cells.ndim != 2 or cells.size == 0:
            raise InputError(f"a map's cells must have shape (rows, columns), not {cells.shape}")
        within_limit("cells in the map", cells.size, MAX_CELLS)
        if not 0 < self.resolution < np.inf:
            raise InputError(f"a map's resolution must be positive, not {self.resolution}")
        object.__setattr__(self, "origin", checked_pose(self.origin, "a map's origin"))
        if cells.dtype == bool:
            cells = cells * np.int8(OCCUPIED)
        if not ((cells == FREE) | (cells == OCCUPIED) | (cells == UNKNOWN)).all():
            raise InputError("a map's cells must be 0 (free), 100 (occupied) or -1 (unknown), or booleans for occupied")
        cells = np.array(cells, np.int8, order="C")
        cells.flags.writeable = False  # what is derived from the cells is cached
        object.__setattr__(self, "cells", cells)
        object.__setattr__(self, "resolution", float(self.resolution))

    @property
    def size(self) -> tuple[float, float]:
        """Width and height in metres."""
        return self.cells.shape[1] * self.resolution, self.cells.shape[0] * self.resolution

    @cached_property
    def occupied(self) -> Array:
        return self.cells == OCCUPIED

    @cached_property
    def free(self) -> Array:
        return self.cells == FREE

    def cell_of(self, x: Real, y: Real) -> tuple[Any, Any]:
        """Row and column of world points, which may lie off the grid."""
        across, up, _ = between(self.origin, (x, y, 0.0))
        return np.floor(up / self.resolution).astype(int), np.floor(across / self.resolution).astype(int)

    def centre_of(self, row: Real, column: Real) -> tuple[Any, Any]:
        """World x and y of cells' centres."""
        return transform(self.origin, (column + 0.5) * self.resolution, (row + 0.5) * self.resolution)

    def contains(self, x: Real, y: Real) -> Any:
        """Whether world points are on the grid."""
        row, column = self.cell_of(x, y)
        return (row >= 0) & (row < self.cells.shape[0]) & (column >= 0) & (column < self.cells.shape[1])

    def check_start(self, pose: Pose) -> None:
        """Refuse a start that is off the grid."""
        if not self.contains(pose[0], pose[1]):
            left, bottom, right, top = self.bounds()
            raise InputError(
                f"the start {pose[0]:g},{pose[1]:g} is off the map, which spans x {left:g} to {right:g} and "
                f"y {bottom:g} to {top:g}; correct it, or leave it out to search the map"
            )

    def sample(self, layer: Array, x: Real, y: Real, outside: float) -> Array:
        """The values of a per-cell `layer` under world points; `outside` off the grid."""
        row, column = self.cell_of(x, y)
        inside = self.contains(x, y)
        return np.where(inside, layer[row * inside, column * inside], outside)

    def bounds(self) -> tuple[float, float, float, float]:
        """The least x, least y, greatest x and greatest y of the grid in the world."""
        width, height = self.size
        x, y = transform(self.origin, np.array([0, width, 0, width]), np.array([0, 0, height, height]))
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())
