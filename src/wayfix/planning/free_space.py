"""Where a round robot fits."""

from functools import cached_property

import numpy as np

from wayfix.errors import InputError, within_limit
from wayfix.geometry.se2 import between
from wayfix.maps.distance import MAX_REACH, squared_distance
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.numerics.compiled import kernel
from wayfix.planning.footprint import Footprint
from wayfix.planning.turns import Turns
from wayfix.typedefs import Array

MAX_RADIUS = MAX_REACH - 10  # cells, so that some gap is left to measure
INSIDE = 0.49  # cells from a cell's centre, within which rounding cannot move a point into the next
HEADINGS = 64  # that are tried where none is given
BATCH = 4096  # cells that are tried at a time for a place to stand


class FreeSpace:
    """The cells in which the centre of a robot may be anywhere. Unknown and kept-out cells count as walls.

    A *gap* is the distance from the robot's edge to the nearest wall, in metres. Gaps are measured out to `horizon`,
    or to MAX_REACH from its centre if that is less, and are never overstated.
    """

    def __init__(
        self, grid: OccupancyGrid, radius: float, horizon: float = 0.0, keepout: OccupancyGrid | None = None
    ) -> None:
        within_limit("the robot's radius, in cells of the map", radius / grid.resolution, MAX_RADIUS)
        self.grid, self.footprint = grid, Footprint(radius)
        self.kept_out = None if keepout is None else _covered(grid, keepout)
        self.walls = ~grid.free if self.kept_out is None else ~grid.free | self.kept_out
        # From a cell's centre to walls grown by one cell is as far as from any part of that cell to any part of a wall.
        grown = np.pad(self.walls, 1, constant_values=True)
        grown = grown[:-2] | grown[1:-1] | grown[2:]
        grown = grown[:, :-2] | grown[:, 1:-1] | grown[:, 2:]
        reach = min(int(np.ceil((radius + horizon) / grid.resolution)) + 1, MAX_REACH)
        self.squared = squared_distance(grown, reach)
        self.gap_of = np.sqrt(np.arange(reach**2 + 1)) * grid.resolution - radius + 1e-9
        """The gap that each value of `squared` stands for."""
        self._sight = max(self.gap_of[-1], horizon)
        self.fits = self.with_gap(0.0)

    @cached_property
    def _caster(self) -> RayCaster:
        return RayCaster(self.grid, ~self.fits)

    @property
    def area(self) -> float:
        """Square metres."""
        return float(np.count_nonzero(self.fits) * self.grid.resolution**2)

    @property
    def headings(self) -> Array:
        """The yaws that are tried where none is given, from that of the map's rows."""
        return self.grid.origin[2] + np.linspace(0, 2 * np.pi, HEADINGS, endpoint=False)

    def with_gap(self, gap: float) -> Array:
        """The cells in all of which the circle has that gap, which may be negative."""
        return (self.squared >= int(np.searchsorted(self.gap_of, gap))) & ~self.walls

    def sample(self, count: int, rng: np.random.Generator, gap: float = 0.0) -> Array:
        """Uniform points (count, 2) with at least that gap, unless no place has it."""
        cells = np.flatnonzero(self.with_gap(gap))
        cells = cells if len(cells) else np.flatnonzero(self.fits)
        if not len(cells):
            raise InputError(f"a robot of {self.footprint} fits nowhere in the map's free space")
        row, column = np.divmod(cells[rng.integers(len(cells), size=count)], self.fits.shape[1])
        up, across = rng.uniform(-INSIDE, INSIDE, (2, count))
        return np.column_stack(self.grid.centre_of(row + up, column + across))

    def stands(self, points: Array, yaw: float | None = None) -> Array:
        """Whether the robot fits at each point (n, 2), facing `yaw`, or else any way."""
        return self.grid.sample(self.fits, points[:, 0], points[:, 1], False)

    def clear(self, starts: Array, ends: Array) -> Array:
        """Whether the robot fits all along each straight line. Exact, so no wall is too thin."""
        dx, dy = (ends - starts).T
        lengths = np.hypot(dx, dy)
        reach = lengths.max(initial=0) + self.grid.resolution
        free = self._caster.ranges(starts[:, 0], starts[:, 1], np.arctan2(dy, dx), reach)
        return (free > lengths) & self.grid.contains(*starts.T) & self.grid.contains(*ends.T)

    def gaps(self, starts: Array, ends: Array | None = None) -> Array:
        """The gap at each point (n, 2), or the least on the way to `ends`. Negative where the robot does not fit."""
        lines = np.empty((4, len(starts)))
        for row, points in (0, starts), (2, starts if ends is None else ends):
            lines[row], lines[row + 1], _ = between(self.grid.origin, (points[:, 0], points[:, 1], 0.0))
        least = np.zeros(len(starts), np.uint16)
        _least(self.squared, lines / self.grid.resolution, least)
        return self.gap_of[least]

    def clearances(self, starts: Array, ends: Array, headings: Array) -> tuple[Array, Array]:
        """For straight steps along `headings`: the least gap on each, and the free way ahead after it."""
        return self.gaps(starts, ends), self._caster.ranges(ends[:, 0], ends[:, 1], headings, self._sight)

    def drivable(self, points: Array, pairs: Array, margin: float) -> Array:
        """The pairs whose line is free, and comes within the margin of a wall no further than its ends do."""
        starts, ends = points[pairs[:, 0]], points[pairs[:, 1]]
        allowed = np.minimum(self.gaps(points)[pairs].min(axis=1), margin)
        return pairs[self.clear(starts, ends) & (self.gaps(starts, ends) >= allowed)]

    def drivable_either_way(self, points: Array, pairs: Array, margin: float) -> Array:
        """Those of the pairs, and of the same pairs reversed, that are `drivable`."""
        return with_reversed(self.drivable(points, pairs, margin))

    def turns(self, points: Array) -> Turns:
        """The room to turn at each point (n, 2)."""
        return Turns(np.zeros(len(points), bool), np.zeros((len(points), 0), np.uint8))

    def check(self, name: str, point: Array, yaw: float | None = None) -> None:
        """Refuse a start or goal at which the robot cannot stand."""
        grid, (x, y) = self.grid, point
        cell = grid.cell_of(x, y)
        if not grid.contains(x, y):
            cause = f"is off the map, which spans {extent(grid)}"
        elif self.stands(point[None], yaw)[0]:
            return
        elif grid.occupied[cell]:
            cause = "is in a wall"
        elif not grid.free[cell]:
            cause = "is in space that the map marks as unknown"
        elif self.kept_out is not None and self.kept_out[cell]:
            cause = "is in a keep-out zone"
        else:
            cause = f"is too near a wall, unknown space or a keep-out zone for a robot of {self.footprint}"
            cause += f" that faces {yaw:g}" if yaw is not None and self.stands(point[None])[0] else ""
        raise InputError(f"the {name} {x:.10g},{y:.10g} {cause}; {self._advice(point, yaw)}")

    def centres(self, cells: Array) -> Array:
        """x and y (n, 2) of the marked cells."""
        return np.column_stack(self.grid.centre_of(*np.nonzero(cells)))

    def _advice(self, point: Array, yaw: float | None) -> str:
        places = self.centres(self.fits)
        places = places[np.hypot(*(places - point).T).argsort(kind="stable")]
        for first in range(0, len(places), BATCH):
            batch = places[first : first + BATCH]
            if len(free := batch[self.stands(batch, yaw)]):
                return f"the nearest free point is {free[0, 0]:.3f},{free[0, 1]:.3f}"
        return "the robot fits nowhere"


def extent(grid: OccupancyGrid) -> str:
    """A map's bounds, for an error about a place that is off it."""
    left, bottom, right, top = grid.bounds()
    return f"x from {left:.2f} to {right:.2f} and y from {bottom:.2f} to {top:.2f}"


def with_reversed(pairs: Array) -> Array:
    return np.vstack([pairs, pairs[:, ::-1]])


def _covered(grid: OccupancyGrid, mask: OccupancyGrid) -> Array:
    """The cells of `grid` under the occupied cells of a mask, which may have another origin and resolution."""
    if (mask.origin, mask.resolution, mask.cells.shape) == (grid.origin, grid.resolution, grid.cells.shape):
        return mask.occupied
    covered, (rows, columns) = np.zeros(grid.cells.shape, bool), np.nonzero(mask.occupied)
    # Points under a cell apart, out to the mask's corners, so that no line is too thin and no cell is missed.
    offsets = np.linspace(-INSIDE, INSIDE, int(2 * mask.resolution / grid.resolution) + 2)
    for up in offsets:
        x, y = mask.centre_of(rows[:, None] + up, columns[:, None] + offsets)
        inside = grid.contains(x, y)
        covered[grid.cell_of(x[inside], y[inside])] = True
    return covered


@kernel
def _least(squared: Array, lines: Array, least: Array) -> None:
    """Of `squared` along each line that lies on the map."""
    rows, columns = squared.shape
    for i in range(len(least)):
        x, y, dx, dy = lines[0, i], lines[1, i], lines[2, i] - lines[0, i], lines[3, i] - lines[1, i]
        if (min(x, x + dx) >= 0) & (min(y, y + dy) >= 0) & (max(x, x + dx) < columns) & (max(y, y + dy) < rows):
            count = int(max(abs(dx), abs(dy))) + 1
            dx, dy, found = dx / count, dy / count, squared[np.uint64(y + dy), np.uint64(x + dx)]
            for k in range(count):
                found = min(found, squared[np.uint64(y + k * dy), np.uint64(x + k * dx)])
            least[i] = found
