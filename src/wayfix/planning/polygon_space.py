"""Where a polygon fits, facing the way that it drives."""

from dataclasses import dataclass

import numpy as np

from wayfix.errors import within_limit
from wayfix.geometry.se2 import between
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.planning.footprint import Footprint
from wayfix.planning.free_space import MAX_RADIUS, FreeSpace, with_reversed
from wayfix.planning.outline import TOP, Hull, WallPoints, gap_at_level, hull_of, swept_gap, turn_levels, wall_points
from wayfix.planning.turns import SECTORS, Turns
from wayfix.typedefs import Array, Pose

PIECE = 0.5  # metres of a line that are measured at a time


@dataclass(frozen=True)
class Floor(Bundle):
    """The walls and the robot, as kernels take them."""

    walls: Array
    squared: Array
    """Squared cells from any part of each cell to the nearest wall."""
    resolution: float
    points: WallPoints
    hull: Hull


class PolygonSpace(FreeSpace):
    """Its gaps are the polygon's own, and 0 where it does not fit. Its cells are those of a circle as wide as it is."""

    def __init__(
        self, grid: OccupancyGrid, footprint: Footprint, horizon: float, keepout: OccupancyGrid | None = None
    ) -> None:
        within_limit("the robot's radius, in cells of the map", footprint.radius / grid.resolution, MAX_RADIUS)
        super().__init__(grid, footprint.width / 2, horizon + footprint.radius - footprint.width / 2 + PIECE, keepout)
        self.footprint, hull = footprint, hull_of(footprint.outline, horizon)
        points = wall_points(self.walls, grid.resolution)
        self.floor = Floor(np.ascontiguousarray(self.walls), self.squared, grid.resolution, points, hull)

    def stands(self, points: Array, yaw: float | None = None) -> Array:
        fits = np.zeros(len(points), bool)
        for heading in self.headings if yaw is None else [yaw]:
            left = np.flatnonzero(~fits)
            fits[left] = self._measure(points[left], np.full(len(left), heading), 0.0, self.grid.resolution)[0] > 0
            if fits.all():
                break
        return fits

    def clear(self, starts: Array, ends: Array) -> Array:
        return self._measure(starts, *_lines(starts, ends), self.grid.resolution)[0] > 0

    def gaps(self, starts: Array, ends: Array | None = None) -> Array:
        """The least gap on each line; with no `ends`, that which a turn right round leaves."""
        if ends is None:
            return gap_at_level(self.turns(starts).levels.min(axis=1), self.floor.hull.horizon)
        return self._measure(starts, *_lines(starts, ends), self.floor.hull.horizon)[0]

    def clearances(self, starts: Array, ends: Array, headings: Array) -> tuple[Array, Array]:
        gaps, ahead = self._measure(starts, headings, np.hypot(*(ends - starts).T), self.floor.hull.horizon)
        return gaps, ahead

    def drivable(self, points: Array, pairs: Array, margin: float) -> Array:
        """The pairs whose line keeps the margin. Its ends are no excuse: the robot may stand there at another yaw."""
        starts, ends = points[pairs[:, 0]], points[pairs[:, 1]]
        gaps = self._measure(starts, *_lines(starts, ends), margin + self.grid.resolution)[0]
        return pairs[(gaps >= margin) & (gaps > 0) & (starts != ends).any(axis=1)]

    def drivable_either_way(self, points: Array, pairs: Array, margin: float) -> Array:
        return self.drivable(points, with_reversed(pairs), margin)

    def turns(self, points: Array) -> Turns:
        levels, hull = np.empty((len(points), SECTORS), np.uint8), self.floor.hull
        _turn_levels(self.floor, self.local(points, 0.0), levels)
        return Turns(levels.min(axis=1) < TOP, levels, self.grid.origin[2], hull.horizon, hull.radius)

    def local(self, points: Array, headings: Array | float) -> Array:
        """Poses (n, 3) in the map's local frame."""
        poses = np.empty((len(points), 3))
        poses[:, 0], poses[:, 1], poses[:, 2] = between(self.grid.origin, (points[:, 0], points[:, 1], headings))
        return poses

    def _measure(self, starts: Array, headings: Array, lengths: Array | float, most: float) -> Array:
        found = np.empty((2, len(starts)))
        _measure(self.floor, self.local(starts, headings), lengths + np.zeros(len(starts)), most, found)
        return found


def _lines(starts: Array, ends: Array) -> tuple[Array, Array]:
    dx, dy = (ends - starts).T
    return np.arctan2(dy, dx), np.hypot(dx, dy)


@helper
def clearance(floor: Floor, x: float, y: float) -> float:
    """Metres from a place to the walls, never overstated; -1 in a wall or off the map."""
    row, column = y / floor.resolution, x / floor.resolution
    if not (0 <= row < floor.walls.shape[0] and 0 <= column < floor.walls.shape[1]):
        return -1.0
    i, j = np.uint64(row), np.uint64(column)
    return -1.0 if floor.walls[i, j] else np.sqrt(np.float64(floor.squared[i, j])) * floor.resolution


@routine
def along_line(floor: Floor, pose: Pose, length: float, most: float) -> tuple[float, float]:
    """As `swept_gap`, for a line of any length."""
    count = int(length / PIECE) + 1
    dx, dy, gap, ahead = np.cos(pose[2]) * length / count, np.sin(pose[2]) * length / count, most, most
    for k in range(count):
        x, y, ahead = pose[0] + k * dx, pose[1] + k * dy, most
        free = clearance(floor, x + dx / 2, y + dy / 2)
        if free < 0 or gap == 0:
            return 0.0, 0.0
        if free < floor.hull.radius + length / count / 2 + most:
            here, ahead = swept_gap(floor.points, floor.hull, (x, y, pose[2]), length / count, most)
            gap = min(gap, here)
    return gap, ahead


@kernel
def _measure(floor: Floor, poses: Array, lengths: Array, most: float, found: Array) -> None:
    for k in range(len(poses)):
        found[0, k], found[1, k] = along_line(floor, (poses[k, 0], poses[k, 1], poses[k, 2]), lengths[k], most)


@kernel
def _turn_levels(floor: Floor, poses: Array, levels: Array) -> None:
    for k in range(len(poses)):
        turn_levels(levels[k], floor.points, floor.hull, poses[k, 0], poses[k, 1])
