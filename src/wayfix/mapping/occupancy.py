"""Drawing scans into an occupancy grid."""

import math

import numpy as np

from wayfix.errors import InputError
from wayfix.mapping.surfel_map import CELL, SurfelMap, end_variance, same_face
from wayfix.maps.grid import FREE, MAX_CELLS, OCCUPIED, UNKNOWN
from wayfix.models.scan import END_X, END_Y, ORIGIN_X, ORIGIN_Y, RANGE
from wayfix.numerics.compiled import helper, lean_kernel
from wayfix.registration.icp import HIT, NEAR, NORMAL_STD
from wayfix.registration.surfels import FLATNESS, NORMAL_X, NORMAL_Y, WALL_SPAN, Surface, X, Y
from wayfix.typedefs import Array, Pose

HIT_SCORE = 2
"""A beam that ends in a cell counts as much as so many that pass, since beams miss a leg that is thinner than a cell.
What stood there for under a third of the time that it was watched leaves no trace."""
_MOST = 32_000


def check_size(low: Array, high: Array, resolution: float) -> None:
    """Refuse a map between these corners that is past the limit on cells."""
    width, height = high - low
    if (width / resolution + 2) * (height / resolution + 2) > MAX_CELLS:
        least = math.sqrt(width * height / MAX_CELLS) + 2 * (width + height) / MAX_CELLS
        digit = 10 ** (math.floor(math.log10(least)) - 1)
        raise InputError(
            f"a map of {width:,.0f} × {height:,.0f} m at {resolution:g} m a cell is past the limit of {MAX_CELLS:,} "
            f"cells; a resolution of {math.ceil(least / digit) * digit:g} would fit"
        )


def near_walls(cells: Array, metres: float, resolution: float) -> Array:
    """Which cells are occupied, or within so many metres of one along each axis, and at least those beside one."""
    near = cells == OCCUPIED
    for _ in range(max(round(metres / resolution), 1)):
        for along in near, near.T:
            along[1:] |= along[:-1]
            along[:-1] |= along[1:]
    return near


class Tally:
    """For each cell between two corners, the beams that have ended in it, less those that have passed through."""

    def __init__(self, low: Array, high: Array, resolution: float, walls: SurfelMap) -> None:
        self._walls, self._firm = walls, walls.firm()
        columns, rows = np.ceil((high - low) / resolution - 1e-6).astype(int)
        self.scores, self._place = np.zeros((rows, columns), np.int16), (resolution, float(low[0]), float(low[1]))

    def add(self, beams: Array, pose: Pose, range_max: float = math.inf) -> None:
        """A beam that belongs to one of the walls is drawn to end on it, so that noise does not thicken the wall.

        A beam of `range_max` had no return. It frees the cells near the laser, up to the first wall drawn so far.
        """
        _trace(
            self.scores, self._place, self._walls.surface, self._firm, beams, pose, (self._walls.noise.std, range_max)
        )

    def clear(self, places: Array) -> None:
        """Free the cells under a robot that was at `places` (n, 2), whatever brushed past its laser."""
        resolution, reach = self._place[0], np.arange(-int(CELL / self._place[0]), int(CELL / self._place[0]) + 1)
        columns, rows = ((places - self._place[1:]) / resolution).astype(int).T
        for offset in reach:
            self.scores[rows[:, None] + offset, columns[:, None] + reach] = -_MOST

    def open_at(self, x: Array, y: Array) -> Array:
        """Whether beams pass through the cells of these points, and end in none beside them."""
        (resolution, left, bottom), (height, width) = self._place, self.scores.shape
        rows, columns = ((y - bottom) / resolution).astype(int), ((x - left) / resolution).astype(int)
        cells = rows.clip(1, height - 2) * width + columns.clip(1, width - 2)
        around = self.scores.ravel()[cells + np.array([[0], [-1], [1], [-width], [width]])]
        return (around[0] < 0) & (around.max(0) <= 0)

    def cells(self, readings: int) -> Array:
        """A cell is known once so many more `readings` speak for one state than for the other."""
        cells = np.full(self.scores.shape, UNKNOWN, np.int8)
        cells[self.scores <= -readings] = FREE
        cells[self.scores > HIT_SCORE * (readings - 1)] = OCCUPIED
        return cells


@helper
def _is_stray(ranges: Array, b: int, std: float) -> bool:
    """Whether a beam reaches past all its neighbours or well past most, as a reflection or a lost return does."""
    shorter, far_shorter, first = 0, 0, max(min(b - 2, len(ranges) - 5), 0)
    for other in range(first, min(first + 5, len(ranges))):
        shorter += ranges[other] < ranges[b] - 2 * HIT * std
        far_shorter += ranges[other] < ranges[b] - WALL_SPAN
    return shorter > 3 or far_shorter > 2


@lean_kernel
def _trace(
    scores: Array, place: Pose, surface: Surface, firm: Array, beams: Array, pose: Pose, laser: tuple[float, float]
) -> None:
    (resolution, left, bottom), surfels, ranges = place, surface.surfels, beams[RANGE]
    (std, range_max), last = laser, (0, 0)
    sin, cos, rows, columns = np.sin(pose[2]), np.cos(pose[2]), scores.shape[0], scores.shape[1]
    for b in range(len(ranges)):
        if _is_stray(ranges, b, std):
            continue
        from_x = pose[0] + cos * beams[ORIGIN_X, b] - sin * beams[ORIGIN_Y, b]
        from_y = pose[1] + sin * beams[ORIGIN_X, b] + cos * beams[ORIGIN_Y, b]
        x, y = (
            pose[0] + cos * beams[END_X, b] - sin * beams[END_Y, b],
            pose[1] + sin * beams[END_X, b] + cos * beams[END_Y, b],
        )
        ray_x, ray_y, returned = (x - from_x) / ranges[b], (y - from_y) / ranges[b], ranges[b] < np.float32(range_max)
        row = same_face(surface, x, y, -ray_x, -ray_y, end_variance(std, ranges[b])) if returned else 0
        normal_x, normal_y, flat = surfels[row, NORMAL_X], surfels[row, NORMAL_Y], surfels[row, FLATNESS]
        clear = min(ranges[b] / 2, NEAR)
        if returned:
            off = normal_x * (x - surfels[row, X]) + normal_y * (y - surfels[row, Y]) if flat > 0.5 else 0.0
            i, j = (x - off * normal_x - left) / resolution, (y - off * normal_y - bottom) / resolution
            # A passer-by close to the laser takes many beams of one scan, which count as one.
            if 0 <= i < columns and 0 <= j < rows and (firm[row] or (int(j), int(i)) != last):
                last = int(j), int(i)
                scores[last] = min(scores[last] + HIT_SCORE, _MOST)
            # A slanting beam runs through its own wall's cells long before it ends.
            incidence = -(normal_x * ray_x + normal_y * ray_y) if flat > 0.5 else 1.0
            clear = ranges[b] - (resolution / 2 - off if flat > 0.5 else HIT * std) / max(incidence, NORMAL_STD**2)
        longer = max(abs(ray_x), abs(ray_y))
        i, j, step_i, step_j = (
            (from_x - left) / resolution,
            (from_y - bottom) / resolution,
            ray_x / longer,
            ray_y / longer,
        )
        for _ in range(int(min(clear, ranges[b]) * longer / resolution + 1)):
            if not (0 <= i < columns and 0 <= j < rows):
                break
            score = scores[np.uint32(j), np.uint32(i)]
            if score > 0 and not returned:
                break
            scores[np.uint32(j), np.uint32(i)] = max(score - 1, -_MOST)
            i, j = i + step_i, j + step_j
