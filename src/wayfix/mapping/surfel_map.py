"""Walls as the running means of the scans that have seen them."""

import math

import numpy as np

from wayfix.models.scan import END_X, END_Y, ORIGIN_X, ORIGIN_Y, RANGE
from wayfix.numerics.compiled import helper, lean_kernel
from wayfix.numerics.matrix3 import Matrix3
from wayfix.registration.icp import BEARING_STD, HIT, NEAR, Match, Noise, register, scratch
from wayfix.registration.surfels import (
    BACK,
    COLUMNS,
    FLATNESS,
    HALF_LENGTH,
    NORMAL_X,
    NORMAL_Y,
    NOWHERE,
    REACH,
    Surface,
    X,
    Y,
    scan_surfels,
    stamp,
)
from wayfix.typedefs import Array, Pose

CELL = 0.1
"""Metres between surfels along a wall, and the side of a cell of the grid that finds them."""
WEIGHT, FACING_X, FACING_Y, SEEN, SUMS = range(5)
"""Columns of the sums behind each surfel: its end points' weights, their weighted normals, and 1 if it has had one
since the map was made."""
_REACH = round(REACH / CELL)  # in cells
FIRM = 8
"""The readings that make a surfel more than a passer-by."""
STRAIGHT = 0.75
"""The flatness of a wall, beyond that of a radiator or a row of chairs."""
POST = 0.1
"""How well an end point that lies on no line, as on a post or a table's leg, holds a scan, against one on a wall."""


class SurfelMap:
    """A surfel is one face of a wall, so that a scan of a thin wall's back is not drawn to its front.

    The map covers the rectangle between the corners `low` and `high`, and leaves out what ends beyond it.
    """

    def __init__(self, low: Array, high: Array, range_std: float, cell: float = CELL) -> None:
        columns, rows = np.ceil((high - low) / cell).astype(int)
        nothing = np.zeros((1, COLUMNS), np.float32)
        nothing[0, [X, NORMAL_X]] = NOWHERE, 1
        self.surface = Surface(nothing, np.zeros((rows, columns), np.int32), cell, *low.tolist())
        self.noise, self.work = Noise(range_std), scratch()
        self._sums, self._count = np.zeros((1, SUMS)), 1

    def add(self, beams: Array, pose: Pose) -> None:
        """Average in the end points of a scan taken at `pose`."""
        self._reserve(beams.shape[1])
        own = scan_surfels(beams, math.sqrt(2) * self.noise.std)
        self._count = _fuse(self.surface, self._sums, self._count, beams, own, pose, (self.noise.std, _REACH))

    def enter(self, surfels: Array, sums: Array | float = np.inf) -> None:
        """Take in surfels as they are, with the sums behind them if scans are to be added."""
        self._reserve(len(surfels))
        first, self._count = self._count, self._count + len(surfels)
        self.surface.surfels[first : self._count], self._sums[first : self._count] = surfels, sums
        self._sums[first : self._count, SEEN] = 0
        stamp(self.surface, first, self._count, _REACH)

    def seen(self) -> tuple[Array, Array]:
        """The surfels that scans have added to, and their sums."""
        rows = np.flatnonzero(self._sums[: self._count, SEEN])
        return self.surface.surfels[rows], self._sums[rows]

    def turned(self, angle: float) -> "SurfelMap":
        """The same walls, turned about the origin."""
        surfels = moved_surfels(self.surface.surfels[1 : self._count], (0.0, 0.0, angle))
        low, high = surfels[:, X : Y + 1].min(0, initial=0.0) - REACH, surfels[:, X : Y + 1].max(0, initial=0.0) + REACH
        walls = SurfelMap(low.astype(float), high.astype(float), self.noise.std, self.surface.resolution)
        walls.enter(surfels, self._sums[1 : self._count])
        return walls

    def firm(self) -> Array:
        """For each row of the surfels, whether it has had more readings than a passer-by gives."""
        return self._sums[:, WEIGHT] * end_variance(self.noise.std, NEAR / 2) > FIRM

    def straight(self) -> Array:
        """For each row of the surfels, whether it is firm and part of a straight wall."""
        return self.firm() & (self.surface.surfels[:, FLATNESS] > STRAIGHT)

    def match(self, beams: Array, prior: Pose, covariance: Matrix3, start: Pose | None = None) -> Match:
        return register(self.surface, beams, start or prior, prior, covariance, self.noise, self.work)

    def _reserve(self, more: int) -> None:
        if self._count + more > len(self._sums):
            size, count = 2 * (self._count + more), self._count
            surfels, sums = np.zeros((size, COLUMNS), np.float32), np.zeros((size, SUMS))
            surfels[:count], sums[:count] = self.surface.surfels[:count], self._sums[:count]
            self.surface, self._sums = self.surface._replace(surfels=surfels), sums


def moved_surfels(surfels: Array, frame: Pose) -> Array:
    """Surfels that are given in `frame`, in the coordinates that `frame` is given in."""
    moved, sin, cos = surfels.copy(), math.sin(frame[2]), math.cos(frame[2])
    turn = np.array([[cos, sin], [-sin, cos]])
    moved[:, X : Y + 1] = surfels[:, X : Y + 1] @ turn + frame[:2]
    moved[:, NORMAL_X : NORMAL_Y + 1] = surfels[:, NORMAL_X : NORMAL_Y + 1] @ turn
    return moved


@helper
def end_variance(std: float, reach: float) -> float:
    return std * std + (BEARING_STD * reach) ** 2


@helper
def same_face(surface: Surface, x: float, y: float, facing_x: float, facing_y: float, variance: float) -> int:
    """The surfel that an end point, seen from this side, may be a reading of; 0 if there is none."""
    surfels, nearest, cell, left, bottom = surface
    i, j, row, least = int((x - left) / cell), int((y - bottom) / cell), 0, 2.0
    if 0 < i < nearest.shape[1] - 1 and 0 < j < nearest.shape[0] - 1:
        for other in (nearest[j, i], nearest[j, i - 1], nearest[j, i + 1], nearest[j - 1, i], nearest[j + 1, i]):
            dx, dy = x - surfels[other, X], y - surfels[other, Y]
            normal_x, normal_y = surfels[other, NORMAL_X], surfels[other, NORMAL_Y]
            across, along = normal_x * dx + normal_y * dy, normal_x * dy - normal_y * dx
            apart = across * across / (HIT**2 * variance) + (2 * along / cell) ** 2
            if apart < least and normal_x * facing_x + normal_y * facing_y > 0:
                row, least = other, apart
    return row


@lean_kernel
def _fuse(
    surface: Surface, sums: Array, count: int, beams: Array, own: Array, pose: Pose, scale: tuple[float, int]
) -> int:
    """Average each end point into the nearest surfel of the same face, or begin one with it. Returns their count."""
    (surfels, nearest, cell, left, bottom), (std, cells) = surface, scale
    sin, cos = np.sin(pose[2]), np.cos(pose[2])
    for b in range(beams.shape[1]):
        end_x, end_y, reach = beams[END_X, b], beams[END_Y, b], beams[RANGE, b]
        x, y = pose[0] + cos * end_x - sin * end_y, pose[1] + sin * end_x + cos * end_y
        i, j = int((x - left) / cell), int((y - bottom) / cell)
        if not (0 < i < nearest.shape[1] - 1 and 0 < j < nearest.shape[0] - 1):
            continue
        back_x, back_y = (beams[ORIGIN_X, b] - end_x) / reach, (beams[ORIGIN_Y, b] - end_y) / reach
        normal_x, normal_y, flat = own[b + 1, NORMAL_X], own[b + 1, NORMAL_Y], own[b + 1, FLATNESS]
        side = flat if normal_x * back_x + normal_y * back_y > 0 else -flat
        # What is not flat, such as a post, faces the laser.
        ahead, aside = side * normal_x + POST * (1 - flat) * back_x, side * normal_y + POST * (1 - flat) * back_y
        facing_x, facing_y = cos * ahead - sin * aside, sin * ahead + cos * aside
        variance = end_variance(std, reach)
        row = same_face(surface, x, y, facing_x, facing_y, variance)
        if not row:
            other = nearest[j, i]
            if int((surfels[other, X] - left) / cell) == i and int((surfels[other, Y] - bottom) / cell) == j:
                continue  # one to a cell, so that their number is bounded by the area
            row, count = count, count + 1
            surfels[row, X], surfels[row, Y], surfels[row, HALF_LENGTH], surfels[row, BACK] = x, y, cell, NOWHERE
            stamp(surface, row, count, cells)
        weight = 1 / variance
        sums[row, WEIGHT] += weight
        sums[row, FACING_X] += weight * facing_x
        sums[row, FACING_Y] += weight * facing_y
        sums[row, SEEN], gain = 1, weight / sums[row, WEIGHT]
        surfels[row, X] += gain * (x - surfels[row, X])
        surfels[row, Y] += gain * (y - surfels[row, Y])
        length = np.sqrt(sums[row, FACING_X] ** 2 + sums[row, FACING_Y] ** 2) + 1e-30
        surfels[row, NORMAL_X], surfels[row, NORMAL_Y] = sums[row, FACING_X] / length, sums[row, FACING_Y] / length
        surfels[row, FLATNESS] = length / sums[row, WEIGHT]
    return count
