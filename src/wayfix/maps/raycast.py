"""The one ray caster: exact distances to the first blocked cell's edge.

Each cell stores, for each quadrant, the side of the largest empty square that reaches from it that way. A ray leaps
from square to square, so it is as exact as walking every cell, and it never slips between diagonal neighbours. Rays
advance in lock-step, which lets the arithmetic use vector instructions.
"""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.geometry.se2 import between
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.elementary import f32, sincos
from wayfix.typedefs import Array

LANES = 256
i32, u32 = np.int32, np.uint32


class RayCaster:
    """Casts rays on a grid. They stop at `blocked` cells: the occupied ones, unless given."""

    def __init__(self, grid: OccupancyGrid, blocked: Array | None = None) -> None:
        self.grid = grid
        blocked = grid.occupied if blocked is None else blocked
        # One copy for each quadrant, mirrored so that every ray travels towards +x and +y, and ended by a border.
        self.squares = np.zeros((4, blocked.shape[0] + 1, blocked.shape[1] + 1), np.uint8)
        for quadrant, mirrored in enumerate([blocked, blocked[:, ::-1], blocked[::-1], blocked[::-1, ::-1]]):
            _grow_squares(np.ascontiguousarray(mirrored), self.squares[quadrant])

    def ranges(self, x: ArrayLike, y: ArrayLike, heading: ArrayLike, range_max: float = np.inf) -> Array:
        """Metres from world points along world headings, which broadcast together; +inf where nothing is in range."""
        local = between(self.grid.origin, (np.asarray(x), np.asarray(y), np.asarray(heading)))
        shape = np.broadcast_shapes(*map(np.shape, local))
        rays = np.empty((3, *shape), f32)
        rays[0], rays[1], rays[2] = local[0] / self.grid.resolution, local[1] / self.grid.resolution, local[2]
        found = np.empty(shape, f32)
        cast(self.squares, rays.reshape(3, -1), f32(range_max / self.grid.resolution), found.reshape(-1))
        found *= self.grid.resolution
        return found


@kernel
def _grow_squares(blocked: Array, squares: Array) -> None:
    for row in range(blocked.shape[0] - 1, -1, -1):
        here, above = squares[row], squares[row + 1]
        side = 0
        for column in range(blocked.shape[1] - 1, -1, -1):
            side = 0 if blocked[row, column] else min(side, min(above[column], above[column + 1], 254)) + 1
            here[column] = side


@kernel
def cast(squares: Array, rays: Array, reach: np.float32, found: Array) -> None:
    """Fill `found` (n,) with the lengths of `rays` (3, n or more): x, y and heading in the map's local frame.

    All is float32, and lengths are in cells. A ray gets 0 if it starts in a blocked cell, and +inf if it starts off
    the map, leaves it, or meets nothing within `reach`.
    """
    rows, columns = f32(squares.shape[1] - 1), f32(squares.shape[2] - 1)
    stride, plane = u32(squares.shape[2]), u32(squares.shape[1] * squares.shape[2])
    sides = squares.reshape(-1)
    # Rows at offsets known when compiling, so that the compiler can see that they do not overlap.
    lane = np.empty(10 * LANES, f32)
    index = np.empty(3 * LANES, u32)
    x, y, dx, dy, per_x, per_y, column, row, length, side = _offsets()
    base, cell, ray = 0, LANES, 2 * LANES

    for first in range(0, len(found), LANES):
        live = min(LANES, len(found) - first)
        xs, ys, headings = rays[0][first:], rays[1][first:], rays[2][first:]
        for k in range(live):
            sin, cos = sincos(headings[k])
            inside = (xs[k] >= 0) & (xs[k] < columns) & (ys[k] >= 0) & (ys[k] < rows) & (abs(sin) < 2)
            lane[x + k], lane[column + k] = _mirrored(xs[k], cos, columns, inside)
            lane[y + k], lane[row + k] = _mirrored(ys[k], sin, rows, inside)
            lane[dx + k], lane[dy + k] = abs(cos), abs(sin)
            lane[per_x + k], lane[per_y + k] = f32(1) / max(abs(cos), f32(1e-12)), f32(1) / max(abs(sin), f32(1e-12))
            lane[length + k] = 0
            index[base + k] = (plane if cos < 0 else u32(0)) + (u32(2 * plane) if sin < 0 else u32(0))
            index[ray + k] = first + k

        while live:
            for k in range(live):
                index[cell + k] = index[base + k] + u32(i32(lane[row + k])) * stride + u32(i32(lane[column + k]))
            for k in range(live):
                lane[side + k] = sides[index[cell + k]]
            moving = i32(0)
            for k in range(live):
                leap = lane[side + k] if lane[length + k] < reach else f32(0)
                i, j = lane[column + k], lane[row + k]
                to_x, to_y = (i + leap - lane[x + k]) * lane[per_x + k], (j + leap - lane[y + k]) * lane[per_y + k]
                t = min(to_x, to_y)
                slide_i = max(i, min(i + leap - f32(1), np.floor(lane[x + k] + t * lane[dx + k])))
                slide_j = max(j, min(j + leap - f32(1), np.floor(lane[y + k] + t * lane[dy + k])))
                lane[column + k], lane[row + k] = (i + leap, slide_j) if to_x <= to_y else (slide_i, j + leap)
                going = min(leap, f32(1))  # a blend, as a choice would compile to a masked store
                lane[length + k] = going * t + (f32(1) - going) * lane[length + k]
                lane[side + k] = leap
                moving = i32(moving + (leap > 0))
            if 4 * moving > live:
                continue
            # Most have stopped: write their lengths, and move the rest to the front.
            kept = 0
            for k in range(live):
                hit = (lane[column + k] < columns) & (lane[row + k] < rows) & (lane[length + k] < reach)
                found[index[ray + k]] = lane[length + k] if hit else f32(np.inf)
                index[cell + kept] = k
                kept += lane[side + k] > 0
            for k in range(kept):
                source = index[cell + k]
                for offset in range(0, side, LANES):
                    lane[offset + k] = lane[offset + source]
                index[base + k], index[ray + k] = index[base + source], index[ray + source]
            live = kept


@helper
def _offsets() -> tuple[int, ...]:
    return 0, LANES, 2 * LANES, 3 * LANES, 4 * LANES, 5 * LANES, 6 * LANES, 7 * LANES, 8 * LANES, 9 * LANES


@helper
def _mirrored(
    place: np.float32, direction: np.float32, size: np.float32, inside: bool
) -> tuple[np.float32, np.float32]:
    """A coordinate and its cell, mirrored if the ray runs backwards. A ray from outside starts on the border."""
    cell = size - f32(1) - np.floor(place) if direction < 0 else np.floor(place)
    return size - place if direction < 0 else place, cell if inside else size
