"""A way for a polygon that drives straight and turns on the spot: hybrid A* (Dolgov and others, 2008).

Poses are continuous, and each square bin keeps its cheapest. Where the robot cannot turn right round, bins are smaller,
and keep one pose for each eighth of the headings.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from wayfix.geometry.se2 import transform, wrap
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, kernel
from wayfix.planning.cell_guide import HEURISTIC_WEIGHT, SPACING, Tolls
from wayfix.planning.free_space import HEADINGS
from wayfix.planning.heap import FULL, ancestry, new_heap, pop, push, size, with_room
from wayfix.planning.outline import (
    TOP,
    Hull,
    gap_at_level,
    gap_of,
    level_of,
    mark_turns,
    tiles_near,
    to_box,
    to_swept,
    turn_levels,
)
from wayfix.planning.polygon_space import Floor, PolygonSpace, along_line
from wayfix.planning.trip import Trip
from wayfix.planning.turns import EITHER_WAY, SECTORS, least_level
from wayfix.typedefs import Array, Pose

SIDE = 128  # entries along a side of the table of wall points around the robot
HORIZON = 0.5  # metres: the widest gap that a guide minds, which keeps that table fine
CLASSES = 8  # of heading, in a tight bin
BINS_PER_STEP = 3  # tight bins; a roomy one is two of them wide
DOCKING = 1.0  # metres from the goal within which a pose tries the straight line to it
FIRST_ROOM = 1 << 20  # labels
TURN = 2 * np.pi / HEADINGS
ARRIVED = HEADINGS
"""In place of a heading's number, for a label at the goal."""
COS, SIN = np.cos(TURN * np.arange(HEADINGS)), np.sin(TURN * np.arange(HEADINGS))
_LABEL = np.dtype([("x", float), ("y", float), ("cost", float), ("heading", np.int64), ("parent", np.int64)])


@dataclass(frozen=True)
class Moves(Bundle):
    """What a wall point does to each step and turn, worked out once."""

    levels: Array
    """Flat, by the point's y and x from the robot: a step's gap along each heading, then each turn's to the next."""
    pitch: float
    """Metres between entries."""
    step: float


@dataclass(frozen=True)
class _Search(Bundle):
    cells: Array
    """Those in which a step may end."""
    costs: Array
    """Of a metre, at each level of gap."""
    bins: Array
    """The least estimate that each was offered, or -1 once that label is taken."""
    labels: Array
    """The first is the start's."""
    heap: Array
    levels: Array
    """Scratch, (3, SECTORS)."""
    paid: Array
    """Scratch: the cost of turning to each heading."""


def pose_path(space: PolygonSpace, cells: Array, trip: Trip, tolls: Tolls, step: float) -> tuple[Array, Array]:
    """Points (n, 2) from start to goal, if steps over the marked cells lead there; and the points that were reached."""
    floor, moves = _moves(space, step)
    (x, y, start_yaw), goal = space.local(trip.points, trip.yaws).tolist()
    costs = Tolls(*np.minimum(tolls, HORIZON)).at(gap_at_level(np.arange(TOP + 1), HORIZON))
    shape = (*(int(side / step * BINS_PER_STEP) + 1 for side in space.grid.size[::-1]), CLASSES + 1)

    def attempt(room: int) -> tuple[Array, int] | None:
        scratch = np.empty((3, SECTORS), np.uint8), np.empty(HEADINGS)
        labels, bins = np.empty(room, _LABEL), np.zeros(shape, np.float32)
        labels[0] = x, y, 0, -1, -1
        search = _Search(np.ascontiguousarray(cells), costs, bins, labels, new_heap(room), *scratch)
        found, count = _search(floor, moves, search, start_yaw, tuple(goal))
        return None if found == FULL else (labels[:count], found)

    labels, found = with_room(attempt, FIRST_ROOM)
    way = ancestry(labels, found) if found >= 0 else labels
    places = np.column_stack(transform(space.grid.origin, way["x"], way["y"]))
    if found < 0:
        return places[:0], places
    kept = np.append(np.diff(way["heading"]) != 0, True)  # where it turns
    kept[:: max(round(SPACING / step), 1)] = True
    return np.vstack([trip.points[0], places[kept][1:-1], trip.points[1]]), places


@lru_cache(maxsize=4)
def _moves(space: PolygonSpace, step: float) -> tuple[Floor, Moves]:
    hull, half_cell = replace(space.floor.hull, horizon=HORIZON), space.floor.points.half_cell
    pitch = 2 * (hull.radius + step + hull.horizon + half_cell) / SIDE
    moves = Moves(np.full(SIDE * SIDE * 2 * HEADINGS, TOP, np.uint8), pitch, step)
    _tabulate(moves, hull, half_cell)
    return replace(space.floor, hull=hull), moves


@kernel
def _tabulate(moves: Moves, hull: Hull, half_cell: float) -> None:
    """Each entry holds for all of its square, so the roadmap's exact tests pass whatever the table does."""
    slack, far = moves.pitch / np.sqrt(2), (hull.horizon + half_cell + moves.pitch) ** 2
    for i in range(SIDE):
        for j in range(SIDE):
            x, y = (j + 0.5 - SIDE / 2) * moves.pitch, (i + 0.5 - SIDE / 2) * moves.pitch
            levels = moves.levels[(i * SIDE + j) * 2 * HEADINGS :][: 2 * HEADINGS]
            mark_turns(levels[HEADINGS:], hull, x, y, half_cell, slack, 2 * np.pi / SECTORS)
            for k in range(HEADINGS):
                along, across = COS[k] * x + SIN[k] * y, COS[k] * y - SIN[k] * x
                if to_box(hull, moves.step, along, across) < far:
                    distance = np.sqrt(to_swept(hull, moves.step, along, across)) - slack
                    levels[k] = level_of(gap_of(distance, half_cell), hull.horizon)


@helper
def _look_around(levels: Array, floor: Floor, moves: Moves, x: float, y: float) -> None:
    """Fill `levels` with the least of the table's entries over all wall points."""
    points, table, reach = floor.points, moves.levels, moves.pitch * SIDE / 2
    per_metre = 1 / moves.pitch
    for k in range(2 * HEADINGS):
        levels[k] = TOP
    bottom, top, left, right = tiles_near(points, x, y, reach)
    for row in range(bottom, top):
        for point in range(np.uint64(points.first[row, left]), np.uint64(points.first[row, right])):
            dx, dy = points.x[point] - x, points.y[point] - y
            if dx * dx + dy * dy < (reach - 1e-9) ** 2:
                at = np.uint64((int((dy + reach) * per_metre) * SIDE + int((dx + reach) * per_metre)) * 2 * HEADINGS)
                for k in range(np.uint64(2 * HEADINGS)):
                    levels[k] = min(levels[k], table[at + k])


@helper
def _turn_cost(floor: Floor, costs: Array, levels: Array, before: float, after: float) -> float:
    """By the exact test, on the `turn_levels` of a place."""
    if np.isnan(after - before):
        return 0.0
    level = least_level(levels, before, after)
    return floor.hull.radius * abs(wrap(after - before)) * costs[level] if level else np.inf


@helper
def _bin(floor: Floor, moves: Moves, x: float, y: float, heading: int) -> tuple[int, int, int]:
    per_metre, per_bin = 1 / floor.resolution, BINS_PER_STEP / moves.step
    i, j = int(y * per_bin), int(x * per_bin)
    cell = np.uint64(y * per_metre), np.uint64(x * per_metre)
    if floor.squared[cell] > (floor.hull.radius * per_metre) ** 2:
        return i & ~1, j & ~1, CLASSES
    return i, j, (heading + HEADINGS // CLASSES // 2) % HEADINGS // (HEADINGS // CLASSES)


@kernel
def _search(floor: Floor, moves: Moves, search: _Search, start_yaw: float, goal: Pose) -> tuple[int, int]:
    """The number of the label at the goal, or -1; and how many were made. Either yaw is NaN if any will do."""
    hull, (goal_x, goal_y, goal_yaw), costs, bins, paid = floor.hull, goal, search.costs, search.bins, search.paid
    levels, here, there = search.levels[0], search.levels[1], search.levels[2]
    per_metre, count = 1 / floor.resolution, size(search.heap)
    turn_levels(there, floor.points, hull, goal_x, goal_y)
    while size(search.heap):
        if count + HEADINGS >= len(search.labels):
            return FULL, count
        number = pop(search.heap)
        label = search.labels[number]
        x, y, cost, heading = label.x, label.y, label.cost, label.heading
        if heading == ARRIVED:
            return number, count
        if number:
            own = _bin(floor, moves, x, y, heading)
            if bins[own] < 0:
                continue
            bins[own] = -1

        yaw, left = heading * TURN if number else start_yaw, np.hypot(goal_x - x, goal_y - y)
        if left < DOCKING or not number:
            way = np.arctan2(goal_y - y, goal_x - x) if left else yaw
            turn_levels(here, floor.points, hull, x, y)
            level = level_of(along_line(floor, (x, y, way), left, hull.horizon)[0], hull.horizon)
            total = cost + left * costs[level] + _turn_cost(floor, costs, here, yaw, way)
            total += _turn_cost(floor, costs, there, way, goal_yaw)
            if level and total < np.inf:
                count = _add(search, count, total, (goal_x, goal_y, total, ARRIVED, number))

        _look_around(levels, floor, moves, x, y)
        for k in range(HEADINGS):
            paid[k] = np.inf if number else _turn_cost(floor, costs, here, yaw, k * TURN)
        for side in range(-1, 2 if number else -1, 2):
            k, paid[heading] = heading, 0.0
            for _ in range(int(EITHER_WAY / TURN)):
                onward = (k + side) & (HEADINGS - 1)
                level = levels[HEADINGS + (k if side > 0 else onward)]
                if not level:
                    break
                k, paid[onward] = onward, paid[k] + hull.radius * TURN * costs[level]

        for k in range(HEADINGS):
            if levels[k] and paid[k] < np.inf:
                to_x, to_y = x + moves.step * COS[k], y + moves.step * SIN[k]
                if not search.cells[np.uint64(to_y * per_metre), np.uint64(to_x * per_metre)]:
                    continue
                further, target = cost + paid[k] + moves.step * costs[levels[k]], _bin(floor, moves, to_x, to_y, k)
                estimate = further + HEURISTIC_WEIGHT * np.sqrt((goal_x - to_x) ** 2 + (goal_y - to_y) ** 2)
                if bins[target] == 0 or estimate < bins[target]:
                    bins[target] = estimate
                    count = _add(search, count, estimate, (to_x, to_y, further, k, number))
    return -1, count


@helper
def _add(search: _Search, count: int, estimate: float, fields: tuple[float, float, float, int, int]) -> int:
    label = search.labels[count]
    label.x, label.y, label.cost, label.heading, label.parent = fields
    push(search.heap, estimate, 0.0, count)
    return count + 1
