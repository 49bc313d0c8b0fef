"""Distances between a convex polygon and a grid's walls, as it drives straight on or turns on the spot.

The walls' outline is held as the cell corners along it. A polygon that is d from the nearest of those is at least
√(d² - c²/4) from the wall, for cells of side c: exact to 2 mm at 15 cm on a 5 cm grid, and never overstated.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, routine
from wayfix.typedefs import Array, Pose, Real

TILE = 8  # cells along a side of the squares by which points are looked up
TOP = 255
"""Gaps in tables are bytes, from 0 for none to this for the horizon. They go as the root, so small ones stay sharp."""


@dataclass(frozen=True)
class WallPoints(Bundle):
    """The cell corners on the walls' outline, in metres in the map's local frame, tile by tile."""

    x: Array
    y: Array
    first: Array
    """Each tile's first point, (rows of tiles, columns + 1)."""
    tile: float
    """Metres along a tile's side."""
    half_cell: float


@dataclass(frozen=True)
class Hull(Bundle):
    """A convex polygon, as kernels take it."""

    corners: Array
    """Anticlockwise up the front, then down the rear, (n, 2). The two at which those meet stand twice."""
    leading: int
    """How many of them are of the front."""
    vertices: Array
    """Each corner once, as its range and bearing from the origin, (m, 2)."""
    low: tuple[float, float]
    """The least x and y."""
    high: tuple[float, float]
    radius: float
    horizon: float
    """The widest gap that is measured."""


def wall_points(walls: Array, resolution: float) -> WallPoints:
    """The outline of the marked cells, and of the map itself."""
    around = np.pad(walls, 1, constant_values=True)
    either, both = around[:-1] | around[1:], around[:-1] & around[1:]
    on_outline = (either[:, :-1] | either[:, 1:]) & ~(both[:, :-1] & both[:, 1:])
    rows, columns = np.divmod(np.flatnonzero(on_outline), on_outline.shape[1])
    high, wide = walls.shape[0] // TILE + 1, walls.shape[1] // TILE + 2
    tiles = rows // TILE * wide + columns // TILE
    order = np.argsort(tiles, kind="stable")
    first = np.searchsorted(tiles[order], np.arange(high * wide)).reshape(high, wide)
    return WallPoints(columns[order] * resolution, rows[order] * resolution, first, TILE * resolution, resolution / 2)


def hull_of(corners: Array, horizon: float) -> Hull:
    """From the anticlockwise corners (n, 2) of a convex polygon that holds the origin."""
    corners = np.roll(corners, -corners[:, 1].argmin(), axis=0)
    top, (x, y) = int(corners[:, 1].argmax()), corners.T
    vertices = np.column_stack([np.hypot(x, y), np.arctan2(y, x)])
    chains = np.vstack([corners[: top + 1], corners[top:], corners[:1]])
    low, high = (float(x.min()), float(y.min())), (float(x.max()), float(y.max()))
    return Hull(chains, top + 1, vertices, low, high, float(vertices[:, 0].max()), float(horizon))


@helper
def tiles_near(points: WallPoints, x: float, y: float, reach: float) -> tuple[int, int, int, int]:
    """The first row of tiles within reach of a place, one past the last, and likewise the columns."""
    rows, columns = points.first.shape
    bottom, top = max(int((y - reach) / points.tile), 0), min(int((y + reach) / points.tile) + 1, rows)
    return bottom, top, max(int((x - reach) / points.tile), 0), min(int((x + reach) / points.tile) + 1, columns - 1)


@helper
def gap_of(distance: float, half_cell: float) -> float:
    """The least gap to a wall whose nearest outline point is that far."""
    return np.sqrt((distance - half_cell) * (distance + half_cell)) if distance > half_cell else 0.0


@helper
def level_of(gap: float, horizon: float) -> int:
    """A gap as a byte, rounded down."""
    return int(TOP * np.sqrt(min(gap / horizon, 1.0)))


@helper
def gap_at_level(level: Real, horizon: float) -> Any:
    return horizon * (level / TOP) ** 2


@helper
def to_box(hull: Hull, length: float, x: float, y: float) -> float:
    """The squared distance to the rectangle around what `to_swept` measures, which is never more."""
    along, across = max(hull.low[0] - x, x - hull.high[0] - length, 0.0), max(hull.low[1] - y, y - hull.high[1], 0.0)
    return along * along + across * across


@helper
def to_swept(hull: Hull, length: float, x: float, y: float) -> float:
    """The squared distance from a point to the ground that the hull covers in driving `length` along x."""
    corners, least, inside = hull.corners, np.inf, True
    from_x, from_y = corners[-1, 0], corners[-1, 1]
    for k in range(len(corners)):
        to_x, to_y = corners[k, 0] + (length if k < hull.leading else 0.0), corners[k, 1]
        side_x, side_y, dx, dy = to_x - from_x, to_y - from_y, x - from_x, y - from_y
        share = min(max((dx * side_x + dy * side_y) / (side_x * side_x + side_y * side_y + 1e-30), 0.0), 1.0)
        least = min(least, (dx - share * side_x) ** 2 + (dy - share * side_y) ** 2)
        inside &= side_x * dy >= side_y * dx
        from_x, from_y = to_x, to_y
    return 0.0 if inside else least


@routine
def swept_gap(points: WallPoints, hull: Hull, pose: Pose, length: float, most: float) -> tuple[float, float]:
    """The least gap in driving `length` from a pose, and the free way ahead after it; each is at most `most`."""
    x, y, cos, sin, half = pose[0], pose[1], np.cos(pose[2]), np.sin(pose[2]), points.half_cell
    least, ahead, front = most * most + half * half, most, hull.high[0] + length
    reach = hull.radius + length / 2 + most + half
    bottom, top, left, right = tiles_near(points, x + cos * length / 2, y + sin * length / 2, reach)
    for row in range(bottom, top):
        for k in range(np.uint64(points.first[row, left]), np.uint64(points.first[row, right])):
            dx, dy = points.x[k] - x, points.y[k] - y
            along, across = cos * dx + sin * dy, cos * dy - sin * dx
            if to_box(hull, length, along, across) < least:
                least = min(least, to_swept(hull, length, along, across))
            in_the_way = (along > length) & (across > hull.low[1] - half) & (across < hull.high[1] + half)
            ahead = min(ahead, along - front - half if in_the_way else most)
    return gap_of(np.sqrt(least), half), ahead


@helper
def mark_turns(levels: Array, hull: Hull, x: float, y: float, half_cell: float, slack: float, swing: float) -> None:
    """Lower `levels`, one for each equal sector of headings from 0, where a corner swings past the point (x, y).

    Between the two ends of a turn, a convex polygon comes nearest to a point just as a corner points at it. The point
    may be `slack` metres from where it is said to be, and the heading `swing` radians.
    """
    distance = np.sqrt(x * x + y * y)
    if distance - slack >= hull.radius + hull.horizon + half_cell:
        return
    bearing, per_radian = np.arctan2(y, x), len(levels) / (2 * np.pi)
    swing += slack / (distance - slack) if distance > 2 * slack else np.pi
    for k in range(len(hull.vertices)):
        level = level_of(gap_of(distance - slack - hull.vertices[k, 0], half_cell), hull.horizon)
        heading = bearing - hull.vertices[k, 1] + 4 * np.pi
        for sector in range(int((heading - swing) * per_radian), int((heading + swing) * per_radian) + 1):
            at = sector & (len(levels) - 1)  # the count is a power of two
            levels[at] = min(levels[at], level)


@routine
def turn_levels(levels: Array, points: WallPoints, hull: Hull, x: float, y: float) -> None:
    """Fill `levels` with the gaps that the corners leave in turning at a place, by sector of local heading."""
    for sector in range(len(levels)):
        levels[sector] = TOP
    bottom, top, left, right = tiles_near(points, x, y, hull.radius + hull.horizon + points.half_cell)
    for row in range(bottom, top):
        for k in range(np.uint64(points.first[row, left]), np.uint64(points.first[row, right])):
            mark_turns(levels, hull, points.x[k] - x, points.y[k] - y, points.half_cell, 0.0, 0.0)
