"""A way found by searching the floor itself. It finds the doors that random samples miss, or says what bars it."""

import numpy as np

from wayfix.errors import InputError
from wayfix.planning.cell_guide import Tolls, band, cell_path, thinned
from wayfix.planning.doors import narrowest, widest_way
from wayfix.planning.free_space import FreeSpace
from wayfix.planning.polygon_space import PolygonSpace
from wayfix.planning.pose_guide import TURN, pose_path
from wayfix.planning.trip import Trip
from wayfix.typedefs import Array

STEP = 0.3  # metres of a polygon's steps
FINE_STEP = STEP / 3  # of those that it tries before it gives up


def guide(space: FreeSpace, trip: Trip, tolls: Tolls) -> Array:
    """Points from start to goal that the robot can drive through, which keep off walls where they can."""
    near = band(space, trip.points, tolls)
    if isinstance(space, PolygonSpace):
        return _for_polygon(space, trip, tolls, near)
    for cells in space.fits & near, space.fits:
        points, reached = cell_path(space, cells, trip.points, tolls)
        if len(points):
            return thinned(space, np.vstack([trip.points[0], points, trip.points[1]]), max(tolls))
    raise _no_way(space, trip, widest_way(space, trip), space.centres(reached))


def resolving_power(space: FreeSpace) -> float:
    """Metres: a way that leaves the robot less to spare may be missed.

    A circle's gaps are those of whole cells. A polygon's search loses half a cell, half a step, and what its farthest
    corner moves from one heading to the next.
    """
    cell = space.grid.resolution
    if isinstance(space, PolygonSpace):
        return (cell + FINE_STEP) / 2 + space.footprint.radius * TURN
    return float(np.sqrt(2) * cell)


def _for_polygon(space: PolygonSpace, trip: Trip, tolls: Tolls, near: Array) -> Array:
    for cells, step in (near, STEP), (near, FINE_STEP), (~space.walls, STEP):
        points, reached = pose_path(space, cells, trip, tolls, step)
        if len(points):
            return points
    way = widest_way(space, trip)
    if len(way) and narrowest(space, way).width > space.footprint.width:
        points, reached = pose_path(space, ~space.walls, trip, tolls, FINE_STEP)
    if not len(points):
        raise _no_way(space, trip, way, reached)
    return points


def _no_way(space: FreeSpace, trip: Trip, way: Array, reached: Array) -> InputError:
    """The searches are on a lattice, so this says what was found, and does not claim that no way exists."""
    from scipy.spatial import KDTree

    cause = "walls, unknown space or keep-out zones part them"
    if len(way):
        door = narrowest(space, way)
        cause = f"the widest way has {door}"
        cell, spare, least = space.grid.resolution, (door.width - space.footprint.width) / 2, resolving_power(space)
        if isinstance(space, PolygonSpace) and spare > least:
            last = way[np.flatnonzero(KDTree(reached).query(way)[0] < max(STEP, cell))[-1]]
            cause = f"it cannot get past {last[0]:.2f},{last[1]:.2f} by driving forwards and turning on the spot, "
            cause += f"unless with under {least:.2f} m to spare"
        elif spare > 0:
            cause += f", which leaves {spare:.2f} m on each side; a way with under {least:.2f} m to spare may be missed"
    x, y = reached[np.hypot(*(reached - trip.points[1]).T).argmin()]
    return InputError(
        f"found no way from the start to the goal for a robot of {space.footprint}: {cause}; "
        f"the nearest point to the goal that it reached is {x:.3f},{y:.3f}"
    )
