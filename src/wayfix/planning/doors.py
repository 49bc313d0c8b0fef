"""The narrow places that close a way to a robot."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from wayfix.geometry.polyline import leg_lengths
from wayfix.maps.raycast import RayCaster
from wayfix.planning.cell_guide import Tolls, cell_path
from wayfix.planning.free_space import FreeSpace
from wayfix.planning.trip import Trip
from wayfix.typedefs import Array

CHORDS = 90  # directions in which a width is measured


class Door(NamedTuple):
    """The middle of a line from wall to wall, and its length, in metres."""

    x: float
    y: float
    width: float

    def __str__(self) -> str:
        return f"a gap {self.width:.2f} m wide at {self.x:.2f},{self.y:.2f}"


def narrowest(space: FreeSpace, points: Array) -> Door:
    """The shortest line from wall to wall through any of the points (n, 2)."""
    angles = space.grid.origin[2] + np.arange(2 * CHORDS) * np.pi / CHORDS
    reach = RayCaster(space.grid, space.walls).ranges(points[:, :1], points[:, 1:], angles).astype(float)
    onward, back = np.split(np.minimum(reach, sum(space.grid.size)), 2, axis=1)
    row, chord = np.unravel_index((onward + back).argmin(), onward.shape)
    shift = (onward[row, chord] - back[row, chord]) / 2
    x, y = points[row] + shift * np.array([np.cos(angles[chord]), np.sin(angles[chord])])
    return Door(float(x), float(y), float(onward[row, chord] + back[row, chord]))


def widest_way(space: FreeSpace, trip: Trip) -> Array:
    """Points (n, 2) along the way whose narrowest place is widest, up to the robot's width; none if walls seal it."""
    from scipy.ndimage import label

    cells = space.grid.cell_of(*trip.points.T)

    def is_closed(gap: float) -> bool:
        first, last = label(_open_cells(space, trip, gap))[0][cells]
        return bool(first != last)

    gaps = space.gap_of[: np.searchsorted(space.gap_of, 0.0) + 1]
    widest = gaps[max(bisect_left(gaps, True, key=is_closed) - 1, 0)]
    return cell_path(space, _open_cells(space, trip, widest), trip.points, Tolls())[0]


def closed_shortcut(space: FreeSpace, trip: Trip, length: float) -> Door | None:
    """The gap that keeps the robot off a way shorter than `length`, if any does.

    Only gaps of over half its width count, since no one expects it to use the cracks between furniture.
    """
    points = cell_path(space, _open_cells(space, trip, -space.footprint.width / 4), trip.points, Tolls())[0]
    if not 0 < leg_lengths(points).sum() < length:
        return None
    door = narrowest(space, points)
    return door if door.width <= space.footprint.width else None


def _open_cells(space: FreeSpace, trip: Trip, gap: float) -> Array:
    """Those with that gap, and those around the trip's ends, where a base that is off centre may be nearer a wall."""
    cells, reach = space.with_gap(gap), int(space.footprint.width / 2 / space.grid.resolution)
    for row, column in zip(*space.grid.cell_of(*trip.points.T), strict=True):
        around = slice(max(row - reach, 0), row + reach + 1), slice(max(column - reach, 0), column + reach + 1)
        cells[around] = ~space.walls[around]
    return cells
