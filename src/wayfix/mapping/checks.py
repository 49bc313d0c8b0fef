"""How well a map agrees with itself."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wayfix.mapping.drawing import EndPoints
from wayfix.mapping.local import LENGTH
from wayfix.mapping.occupancy import Tally, near_walls
from wayfix.mapping.slam import DRAWN_EVERY
from wayfix.mapping.surfel_map import SurfelMap
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.series import runs_of
from wayfix.registration.icp import NEAR, NORMAL_STD
from wayfix.registration.likelihood import CROWD
from wayfix.registration.surfels import NORMAL_X, NORMAL_Y, REACH, WALL_SPAN, X, Y
from wayfix.typedefs import Array

DOUBLED = 0.25
"""The share of the walls around a place that must be doubled for it to be named. A door or a moved chair is less."""


def on_walls(grid: OccupancyGrid, ends: EndPoints, metres: float) -> Array:
    """Whether each end point, given in the grid's world, lies on a wall or within so many metres of one."""
    return grid.sample(near_walls(grid.cells, metres, grid.resolution), ends.x, ends.y, False)


def share_on_walls(stored: OccupancyGrid, ends: EndPoints, poses: Array) -> float:
    """Of the end points that fall where a stored map knows the place, those that end on its walls.

    None counts that was seen from within a wall, as all are on a map whose `negate` is wrong.
    """
    hits = on_walls(stored, ends, WALL_SPAN / 2)
    known = hits | stored.sample(stored.free, ends.x, ends.y, False)
    hits &= ~stored.sample(stored.occupied, poses[ends.rows, 0], poses[ends.rows, 1], False)
    return float(hits[known].mean()) if known.any() else 0.0


def scan_agreement(ends: EndPoints, agree: Array) -> tuple[Array, Array]:
    """The rows of the scans that `ends` are of, and the share of each that ends on a wall."""
    rows, which = np.unique(ends.rows, return_inverse=True)
    return rows, np.bincount(which, agree) / np.bincount(which)


def misfitting(rows: Array, shares: Array) -> list[tuple[int, int]]:
    """First and last rows of the stretches, each about a submap long or more, that fit worse than in any crowd."""
    width = round(LENGTH / DRAWN_EVERY)
    poor = np.convolve(shares < 1 - CROWD, np.ones(width))[width // 2 :][: len(shares)] > width / 2
    return [(int(rows[first]), int(rows[stop - 1])) for first, stop in runs_of(poor)]


def doubled_walls(walls: SurfelMap, tally: Tally) -> list[tuple[float, float, float]]:
    """x and y of each place with doubled walls, and their metres, longest first.

    A wall hides what is behind it. So where another faces the same way just behind it, they are one wall drawn twice.
    So is a wall that many scans saw and more saw through.
    """
    (surfels, nearest, cell, left, bottom), straight = walls.surface, walls.straight()
    at, facing = surfels[straight, X : Y + 1].astype(float), surfels[straight, NORMAL_X : NORMAL_Y + 1]
    doubled = np.zeros(len(at), bool)
    for depth in np.arange(2 * cell, 2 * REACH, cell):
        i, j = ((at - depth * facing - (left, bottom)) / cell).astype(int).T
        rows = nearest[j.clip(0, nearest.shape[0] - 1), i.clip(0, nearest.shape[1] - 1)]
        there = np.hypot(*(surfels[rows, X : Y + 1] - at + depth * facing).T) < cell
        parallel = (surfels[rows, NORMAL_X : NORMAL_Y + 1] * facing).sum(1) > np.cos(NORMAL_STD)
        doubled |= straight[rows] & there & parallel
    spoiled = np.where(doubled, 2, tally.open_at(*at.T))  # a doubled wall spoils its twin too
    # Metres of wall in squares of NEAR metres, each summed with its neighbours.
    tiles = tuple(((at - (left, bottom)) / NEAR).astype(int).T)
    metres = np.zeros((2, *(int(side * cell / NEAR) + 2 for side in nearest.shape[::-1])))
    np.add.at(metres[0], tiles, cell * spoiled)
    np.add.at(metres[1], tiles, cell)
    wrong, total = sliding_window_view(np.pad(metres, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2)).sum((3, 4))
    if not (named := wrong > np.maximum(DOUBLED * total, 2 * NEAR)).any():
        return []
    from scipy import ndimage  # slow to import

    labels, count = ndimage.label(named, np.ones((3, 3)))
    labels, places = ndimage.maximum_filter(labels, 3), []
    for label in range(1, count + 1):
        if len(points := at[(spoiled > 0) & (labels[tiles] == label)]):
            x, y = points[np.hypot(*(points - points.mean(0)).T).argmin()].tolist()
            places.append((x, y, cell * len(points)))
    return sorted(places, key=lambda place: -place[2])
