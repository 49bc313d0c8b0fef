"""Scans that can slide along the walls, as in a corridor, whether straight or curved.

A slanting or ragged wall is a staircase of cells, whose steps would pass for features. So the motion that least moves a
scan off the walls is found from their smoothed directions. If it leaves all end points on them, the scan says nothing
of that motion.
"""

import numpy as np

from wayfix.maps.walls import BORDER
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.matrix3 import Matrix3, add, applied, outer, sandwich, scaled
from wayfix.typedefs import Array, Pose

SLIDE = 0.3  # metres by which a scan is moved, and over which a wall's direction is taken
ON_WALL = 0.4  # the share of a slide by which an end point may leave the walls and still be on them
LEAK = 0.05  # the information [1/m²] that a beam may seem to hold along a bare wall
LEAST_ACROSS = 50.0  # the information [1/m²] across a bare wall that is kept, however the wall wavers
LOPSIDED = 2  # times more information across than along, under which a scan is not tried for a slide
STAIR = 2  # cells: the depth of the steps in a slanting wall, which must count as on it
ANY_CURVE = 6  # end points that fit some curved corridor wherever they lie: three fix an arc, and it has two walls


@routine
def without_slide(
    information: Matrix3, squared: Array, resolution: float, place: tuple[float, float], ends: Array, count: int
) -> Matrix3:
    """A scan's `information` on its own pose, less any on a slide.

    `squared` is that of `Walls`. The laser's `place`, and the `count` columns of `ends` that give x and y of each end
    point from there, are in its cells.
    """
    _, _, weak, strong = _weakest(information, 0.0)
    if LOPSIDED * weak > strong:
        return information
    x, y, slide = place[0] + BORDER, place[1] + BORDER, max(SLIDE / resolution, STAIR / ON_WALL)
    # A turn counts as moving a point that is one slide away, so a lone beam slides straight.
    geometry: Matrix3 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, slide * slide
    for b in range(count):
        normal_x, normal_y = _normal(squared, x + ends[0, b], y + ends[1, b], slide)
        geometry = add(geometry, outer((normal_x, normal_y, ends[0, b] * normal_y - ends[1, b] * normal_x)))
    for yaw_variance in (count > ANY_CURVE) / geometry[8], 0.0:  # the best curve, and then the best line
        dx, dy, _, _ = _weakest(geometry, yaw_variance)
        turn = -(dx * geometry[2] + dy * geometry[5]) * yaw_variance
        if _stays_on_walls(squared, (x, y), ends, count, (slide * dx, slide * dy, slide * turn), ON_WALL * slide):
            turn /= resolution
            along = applied(information, (dx, dy, turn))
            leak = abs(along[0] * dx + along[1] * dy + along[2] * turn)
            across = dy * dy, -dx * dy, -dx * turn, -dx * dy, dx * dx, -dy * turn, 0.0, 0.0, 1.0
            # The slide wavers from scan to scan, and sharp readings across it would add up to one along it.
            return scaled(min(1.0, max(LEAK * count / leak, LEAST_ACROSS / strong)), sandwich(across, information))
    return information


@helper
def _stays_on_walls(
    squared: Array, place: tuple[float, float], ends: Array, count: int, move: Pose, tolerance: float
) -> bool:
    """Whether all end points do, after a small move of the laser and after the opposite one."""
    cos, sin = np.cos(move[2]), np.sin(move[2])
    for k in range(2 * count):
        x, y, way = ends[0, k >> 1], ends[1, k >> 1], 1 - 2 * (k & 1)
        x, y = cos * x + way * (move[0] - sin * y), cos * y + way * (move[1] + sin * x)
        if _at(squared, place[0] + x, place[1] + y) > tolerance * tolerance:
            return False
    return True


@routine
def _weakest(information: Matrix3, yaw_variance: float) -> tuple[float, float, float, float]:
    """The direction in which position is least known, and the information along and across it.

    With a `yaw_variance` of 0 the heading is known, and with the inverse of its information it is free.
    """
    xx = information[0] - information[2] * information[2] * yaw_variance
    xy = information[1] - information[2] * information[5] * yaw_variance
    yy = information[4] - information[5] * information[5] * yaw_variance
    mean, half = (xx + yy) / 2, (xx - yy) / 2
    apart = np.sqrt(half * half + xy * xy)
    dx, dy = (xy, -half - apart) if half > 0 else (half - apart - 1e-30, xy)
    length = np.sqrt(dx * dx + dy * dy)
    return dx / length, dy / length, mean - apart, mean + apart


@helper
def _normal(squared: Array, x: float, y: float, reach: float) -> tuple[float, float]:
    """The unit normal of a wall, from how the squared distance to it bends. A corner's is shorter, and a post's 0."""
    side, diagonal = np.rint(reach), np.rint(reach / np.sqrt(2))
    cos = (_either_side(squared, x, y, side, 0.0) - _either_side(squared, x, y, 0.0, side)) / (side * side)
    sin = _either_side(squared, x, y, diagonal, diagonal) - _either_side(squared, x, y, diagonal, -diagonal)
    sin /= 2 * diagonal * diagonal
    length = np.sqrt(cos * cos + sin * sin)  # those two are of twice the normal's angle
    return np.sqrt(abs(length + cos)) / 2, np.copysign(np.sqrt(abs(length - cos)), sin) / 2


@helper
def _either_side(squared: Array, x: float, y: float, dx: float, dy: float) -> float:
    return _at(squared, x + dx, y + dy) + _at(squared, x - dx, y - dy)


@helper
def _at(squared: Array, x: float, y: float) -> float:
    row, column = min(max(y, 0.0), squared.shape[0] - 1.0), min(max(x, 0.0), squared.shape[1] - 1.0)
    return np.float64(squared[np.uint32(row), np.uint32(column)])
