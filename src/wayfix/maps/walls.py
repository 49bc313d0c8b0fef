"""A map prepared for scoring scans."""

from functools import cached_property, lru_cache

import numpy as np

from wayfix.errors import InputError
from wayfix.maps.distance import MAX_REACH, squared_distance, wall_surface
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.typedefs import Array

REACH = 0.6  # metres from a wall beyond which an end point says nothing more
BORDER = 16
"""Cells added on each side of `squared`, so that an end point just past an outer wall is measured like any other."""


class Walls:
    """Distances to wall surfaces, and the ray caster. An end point deep in a thick wall, or off the map, is far."""

    def __init__(self, grid: OccupancyGrid) -> None:
        if not grid.occupied.any():
            raise InputError("the map has no occupied cell to localize against; check its negate and occupied_thresh")
        if grid.occupied.all():
            raise InputError("every cell of the map is occupied; check its negate and occupied_thresh")
        self.grid = grid
        self.reach = int(np.clip(round(REACH / grid.resolution), 4, MAX_REACH))
        self.squared: Array = squared_distance(np.pad(wall_surface(grid.occupied), BORDER), self.reach)
        """Squared cells to the centre of the nearest surface cell. Look-ups off the map land on its far rim."""
        self.squared[[0, 1, -2, -1]] = self.squared[:, [0, 1, -2, -1]] = self.reach**2
        self.caster = RayCaster(grid)

    @cached_property
    def open(self) -> Array:
        """Where a robot may be: the free cells, or on a map that marks none, all but the occupied."""
        return self.grid.free if self.grid.free.any() else ~self.grid.occupied

    @property
    def distances(self) -> Array:
        """The metres that each value of `squared` stands for."""
        return np.sqrt(np.arange(self.reach**2 + 1)) * self.grid.resolution


@lru_cache(maxsize=2)
def walls_of(grid: OccupancyGrid) -> Walls:
    """The prepared map, shared by all runs on one grid."""
    return Walls(grid)
