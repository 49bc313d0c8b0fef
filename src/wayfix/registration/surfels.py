"""Walls as short oriented line segments, *surfels*: the one form that a scan is registered against."""

from typing import NamedTuple

import numpy as np

from wayfix.maps.grid import OccupancyGrid
from wayfix.models.scan import END_X, END_Y, RANGE
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.numerics.elementary import f32
from wayfix.typedefs import Array

X, Y, NORMAL_X, NORMAL_Y, FRONT, BACK, HALF_LENGTH, FLATNESS, COLUMNS = range(9)
"""Columns of a table of surfels, in float32 metres. A wall reaches FRONT along the normal and BACK against it.
FLATNESS is 1 on a straight wall, and 0 on a post, whose normal means nothing."""
REACH = 0.6
"""Metres from a wall beyond which an end point is not drawn to it."""
WALL_SPAN = REACH / 2
"""Metres of wall from which its direction is taken: long against a laser's noise, and short against a door."""
SAME_WALL = 2.0
"""How many times as far as the nearer neighbour the other may be, and still lie on the same wall."""
NOWHERE = f32(1e6)


class Surface(NamedTuple):
    """Row 0 of `surfels` stands for no wall. With an empty grid, as for a scan's few surfels, all are tried."""

    surfels: Array
    nearest: Array
    """For each cell, the row of the surfel that is nearest to it."""
    resolution: float
    left: float
    """With `bottom`, the place of the grid's corner."""
    bottom: float


def grid_surface(grid: OccupancyGrid) -> Surface:
    """A surfel for each occupied cell on the edge of a wall, in the map's local frame."""
    resolution = grid.resolution
    reach = int(np.clip(round(REACH / resolution), 4, 24))
    occupied = np.pad(grid.occupied, reach + 1)
    surfels = _edge_surfels(occupied, reach, resolution)
    surfels[1:, X : Y + 1] -= (reach + 1) * resolution
    corner = -(reach + 1) * resolution
    # Memory that is never written is never taken, and most of a large map is far from any wall.
    surface = Surface(surfels, np.zeros(occupied.shape, np.int32), resolution, corner, corner)
    stamp(surface, 1, len(surfels), reach)
    return surface


@kernel
def stamp(surface: Surface, first: int, stop: int, reach: int) -> None:
    """Enter surfels in the grid, wherever within `reach` cells they are the nearest. This is how a map grows."""
    surfels, nearest, resolution, left, bottom = surface
    for row in range(first, stop):
        x, y = (surfels[row, X] - left) / resolution - 0.5, (surfels[row, Y] - bottom) / resolution - 0.5
        for j in range(max(round(y) - reach, 1), min(round(y) + reach + 1, nearest.shape[0] - 1)):
            half = int(np.sqrt(max(reach * reach - (j - y) ** 2, 0.0)))
            for i in range(max(round(x) - half, 1), min(round(x) + half + 1, nearest.shape[1] - 1)):
                other = nearest[j, i]
                u, v = (surfels[other, X] - left) / resolution - 0.5, (surfels[other, Y] - bottom) / resolution - 0.5
                if (i - x) ** 2 + (j - y) ** 2 < (i - u) ** 2 + (j - v) ** 2:
                    nearest[j, i] = row


@helper
def principal_axis(xx: float, xy: float, yy: float) -> tuple[float, float, float, float]:
    """A symmetric 2 × 2 matrix's major axis as a unit vector, then its larger and its smaller eigenvalue."""
    half = (xx - yy) / 2
    apart = np.sqrt(half * half + xy * xy)
    x, y = (half + apart, xy) if half >= 0 else (xy, apart - half)
    length = np.sqrt(x * x + y * y)
    x, y = (x / length, y / length) if length > 0 else (1.0, 0.0)
    return x, y, (xx + yy) / 2 + apart, (xx + yy) / 2 - apart


@kernel
def _edge_surfels(occupied: Array, reach: int, resolution: float) -> Array:
    edges = [(0, 0)]
    for j in range(1, occupied.shape[0] - 1):
        for i in range(1, occupied.shape[1] - 1):
            if occupied[j, i] and not (
                occupied[j - 1, i] & occupied[j + 1, i] & occupied[j, i - 1] & occupied[j, i + 1]
            ):
                edges.append((j, i))
    surfels = np.zeros((len(edges), COLUMNS), f32)
    surfels[0, X], surfels[0, NORMAL_X] = NOWHERE, 1
    radius = min(max(round(WALL_SPAN / 2 / resolution), 2), reach - 1)
    for row in range(1, len(edges)):
        j, i = edges[row]
        xx = xy = yy = 0.0  # the structure tensor of Sobel's gradients
        for b in range(j - radius, j + radius + 1):
            for a in range(i - radius, i + radius + 1):
                weight = max(1 - ((a - i) ** 2 + (b - j) ** 2) / (radius + 0.5) ** 2, 0.0)
                across = up = 0
                for k in range(-1, 2):
                    across += (2 - abs(k)) * (int(occupied[b + k, a + 1]) - int(occupied[b + k, a - 1]))
                    up += (2 - abs(k)) * (int(occupied[b + 1, a + k]) - int(occupied[b - 1, a + k]))
                xx, xy, yy = xx + weight * across * across, xy + weight * across * up, yy + weight * up * up
        normal_x, normal_y, major, minor = principal_axis(xx, xy, yy)
        surfels[row, X], surfels[row, Y] = (i + 0.5) * resolution, (j + 0.5) * resolution
        surfels[row, NORMAL_X], surfels[row, NORMAL_Y] = normal_x, normal_y
        surfels[row, FRONT] = resolution * _extent(occupied, j, i, normal_x, normal_y, reach)
        surfels[row, BACK] = resolution * _extent(occupied, j, i, -normal_x, -normal_y, reach)
        surfels[row, HALF_LENGTH], surfels[row, FLATNESS] = resolution, (major - minor) / (major + minor + 1e-9)
    return surfels


@routine
def _extent(occupied: Array, j: int, i: int, x: float, y: float, reach: int) -> float:
    """Cells from a cell's centre to the wall's face in the direction (x, y)."""
    longer = max(abs(x), abs(y))
    last_j, last_i = j, i
    for step in range(1, reach):
        b, a = j + round(step * y / longer), i + round(step * x / longer)
        if not occupied[b, a]:
            break
        last_j, last_i = b, a
    return (last_i - i) * x + (last_j - j) * y + longer / 2


@kernel
def scan_surfels(beams: Array, noise: float) -> Array:
    """A surfel at each beam's end, along the line through its neighbours. `noise` is that of a range [m]."""
    count, xs, ys = beams.shape[1], beams[END_X], beams[END_Y]
    surfels = np.zeros((count + 1, COLUMNS), f32)
    surfels[0, X], surfels[0, NORMAL_X] = NOWHERE, 1
    for b in range(count):
        spacing = np.inf
        for other in (b - 1, b + 1):
            spacing = (
                min(spacing, (xs[other] - xs[b]) ** 2 + (ys[other] - ys[b]) ** 2) if 0 <= other < count else spacing
            )
        span = max(WALL_SPAN**2, SAME_WALL**2 * spacing)
        n, x, y, xx, xy, yy = 1, 0.0, 0.0, 0.0, 0.0, 0.0
        for side in (-1, 1):
            other = b + side
            while 0 <= other < count:
                dx, dy = xs[other] - xs[b], ys[other] - ys[b]
                if dx * dx + dy * dy > (span if other == b + side else WALL_SPAN**2):
                    break
                n, x, y, xx, xy, yy = n + 1, x + dx, y + dy, xx + dx * dx, xy + dx * dy, yy + dy * dy
                other += side
        x, y = x / n, y / n
        along_x, along_y, major, minor = principal_axis(xx / n - x * x, xy / n - x * y, yy / n - y * y)
        row = surfels[b + 1]
        row[X], row[Y], row[NORMAL_X], row[NORMAL_Y] = xs[b], ys[b], -along_y, along_x
        # Points are in line if they stray from it by little more than their noise, and reach well beyond that.
        row[FLATNESS] = max(1 - (4 * minor + noise**2) / (major + 1e-9), 0.0) / (1 + (minor / noise**2) ** 2)
        row[HALF_LENGTH] = min(np.sqrt(spacing), beams[RANGE, b] / 2)
    return surfels
