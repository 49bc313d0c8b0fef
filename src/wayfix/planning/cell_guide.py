"""A way for a circle through the grid's own cells."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import kernel
from wayfix.planning.free_space import FreeSpace
from wayfix.planning.heap import FULL, new_heap, pop, push, size, with_room
from wayfix.planning.safety import crowding
from wayfix.typedefs import Array

SPACING = 0.5  # metres between a guide's points
BLOCK = 0.2  # metres along a side of the blocks of a rough search
GAP_PENALTY = 1000  # metres of detour that are worth one metre with none of a gap that is needed
HEURISTIC_WEIGHT = 1.01  # just over 1, so that of many equal ways A* follows one to its end
DIAGONAL = np.sqrt(2)


class Tolls(NamedTuple):
    """How a guide shuns walls. It has no uncertainty to keep it from them, so it pays more when very near."""

    room: float = 0.0
    """The gap from which on a metre costs just a metre."""
    needed: float = 0.0
    """A gap that is worth a long detour."""

    def at(self, gaps: Array) -> Array:
        """What a metre costs at each gap."""
        near = crowding(gaps, self.room) + 4 * crowding(gaps, self.room / 2)
        return 1 + near + GAP_PENALTY * np.sqrt(crowding(gaps, self.needed)) * (self.needed > 0)


def cell_path(space: FreeSpace, cells: Array, ends: Array, tolls: Tolls) -> tuple[Array, Array]:
    """The centres (n, 2) of the marked cells that join the `ends`, if any do; and which cells were reached."""
    grid = space.grid
    source, target = (int(np.ravel_multi_index(grid.cell_of(*point), cells.shape)) for point in ends)
    found, came_from = _way(cells, space.squared, tolls.at(space.gap_of), source, target)
    return np.column_stack(grid.centre_of(*np.divmod(found[::-1], cells.shape[1]))), came_from


def band(space: FreeSpace, ends: Array, tolls: Tolls) -> Array:
    """The cells near the best way through blocks of cells, which is open wherever the robot's might be.

    Searching these first saves flooding a large map cell by cell.
    """
    side, squared, is_open = _blocks(space)
    cells = np.array(space.grid.cell_of(*ends.T))
    source, target = np.ravel_multi_index(tuple(cells // side), squared.shape).tolist()
    found = _way(is_open, squared, tolls.at(space.gap_of), source, target)[0]
    near: Array = np.zeros(squared.shape, bool)
    reach = int(space.footprint.radius / BLOCK) + 1
    offsets, (rows, columns) = np.arange(-reach, reach + 1), np.divmod(found[:, None, None], near.shape[1])
    near[(rows + offsets[:, None]).clip(0, len(near) - 1), (columns + offsets).clip(0, near.shape[1] - 1)] = True
    return near.repeat(side, axis=1)[:, : space.fits.shape[1]].repeat(side, axis=0)[: len(space.fits)]


@lru_cache(maxsize=2)
def _blocks(space: FreeSpace) -> tuple[int, Array, Array]:
    """Cells along a block's side, the most of `space.squared` in each block, and whether the robot may fit in it."""
    side, squared = max(round(BLOCK / space.grid.resolution), 1), space.squared
    for axis in 0, 1:
        squared = np.maximum.reduceat(squared, np.arange(0, squared.shape[axis], side), axis)
    squared = np.ascontiguousarray(squared)
    return side, squared, space.gap_of[squared] > -space.grid.resolution


def thinned(space: FreeSpace, points: Array, room: float) -> Array:
    """Some of the points of a path through cells, each in sight of the next."""
    gaps, resolution = np.minimum(space.gaps(points), room), space.grid.resolution
    stride = max(2, round(SPACING / resolution))
    kept = np.append(np.arange(0, max(len(points) - 1 - stride // 2, 1), stride), len(points) - 1)
    while True:  # halve each leg that comes nearer to a wall than the cells that it stands for
        a, b = kept[:-1], kept[1:]
        good = space.clear(points[a], points[b])
        good &= space.gaps(points[a], points[b]) >= np.minimum.reduceat(gaps, a) - resolution / 2
        middles = (a + b)[~good & (b - a > 1)] // 2
        if not len(middles):
            return points[kept]
        kept = np.union1d(kept, middles)


@dataclass(frozen=True)
class _Flood(Bundle):
    fits: Array
    squared: Array
    tolls: Array
    """For each value of `squared`."""
    came_from: Array
    """1 to 9 for the neighbour that each cell was reached from, or 0."""
    costs: Array
    """Set wherever `came_from` is, and -1 once the cell is taken."""
    heap: Array


def _way(fits: Array, squared: Array, tolls: Array, source: int, target: int) -> tuple[Array, Array]:
    """The flat indices of the cells from target back to source, or none; and which cells were reached."""

    def attempt(room: int) -> tuple[Array, Array] | None:
        came_from, costs = np.zeros(fits.shape, np.int8), np.empty(fits.shape, np.float32)
        flood = _Flood(np.ascontiguousarray(fits), squared, tolls, came_from, costs, new_heap(room, source))
        count = _search(flood, source, target)
        return None if count == FULL else (flood.heap["item"][:count], came_from)

    return with_room(attempt, 64 * sum(fits.shape))


@kernel
def _search(flood: _Flood, source: int, target: int) -> int:
    """A* over eight neighbours, cutting no corner. Leaves the way's cells in the heap, and returns their count."""
    fits, came_from, costs, heap = flood.fits, flood.came_from, flood.costs, flood.heap
    rows, columns = fits.shape
    goal_row, goal_column = target // columns, target % columns
    came_from[source // columns, source % columns], costs[source // columns, source % columns] = 5, 0
    while size(heap):
        cell = pop(heap)
        row, column = cell // columns, cell % columns
        if cell == target:
            for count in range(len(heap)):
                heap[count].item, way = cell, came_from[cell // columns, cell % columns] - 1
                if cell == source:
                    return count + 1
                cell -= (way // 3 - 1) * columns + way % 3 - 1
            return FULL
        if size(heap) + 9 > len(heap):
            return FULL
        if costs[row, column] < 0:
            continue
        cost, costs[row, column] = costs[row, column], -1
        for way in range(9):
            up, across = way // 3 - 1, way % 3 - 1
            i, j = row + up, column + across
            if not (0 <= i < rows and 0 <= j < columns and fits[i, j] and fits[row, j] and fits[i, column]):
                continue
            further = cost + flood.tolls[flood.squared[i, j]] * (DIAGONAL if up and across else 1.0)
            if not came_from[i, j] or np.float32(further) < costs[i, j]:
                came_from[i, j], costs[i, j] = way + 1, further
                rise, run = abs(i - goal_row), abs(j - goal_column)
                octile = max(rise, run) + (DIAGONAL - 1) * min(rise, run)
                push(heap, further + HEURISTIC_WEIGHT * octile, 0.0, i * columns + j)
    return 0
