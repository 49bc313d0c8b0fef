"""Distances to the nearest wall, out to a limited reach."""

import numpy as np

from wayfix.numerics.compiled import kernel
from wayfix.typedefs import Array

MAX_REACH = 180
"""Cells. The sum of two such squares still fits 16 bits."""


def wall_surface(occupied: Array) -> Array:
    """The occupied cells in which a beam may end.

    Mapping smears a surface into a band, so a wall of up to four cells counts whole. A thicker one is solid, and only
    its outermost cells count.
    """
    inner = _eroded(occupied)
    return occupied & ~(inner & ~_eroded(~_eroded(inner)))


def _eroded(cells: Array) -> Array:
    around = np.pad(cells, 1, mode="edge")
    return cells & around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]


def squared_distance(targets: Array, reach: int) -> Array:
    """uint16 squared distance in cells from each cell's centre to the nearest target's, held at reach².

    The reach makes this a few vector passes, some twenty times quicker than a full distance transform.
    """
    squares = np.empty(targets.shape, np.uint16)
    _squared_distance(np.ascontiguousarray(targets), reach, squares)
    return squares


@kernel
def _squared_distance(targets: Array, reach: int, squares: Array) -> None:
    rows, columns = targets.shape
    run = np.empty(columns, np.uint16)
    for column in range(columns):
        run[column] = reach
    for row in range(rows):
        for column in range(columns):
            run[column] = 0 if targets[row, column] else min(run[column] + 1, reach)
            squares[row, column] = run[column]
    vertical = np.empty(columns + 2 * reach, np.uint16)
    for column in range(len(vertical)):
        vertical[column] = reach * reach
    for row in range(rows - 1, -1, -1):
        here = squares[row]
        for column in range(columns):
            run[column] = min(run[column] + 1, here[column])
            here[column] = vertical[reach + column] = run[column] * run[column]
        for shift in range(-reach + 1, reach):
            beside, extra = vertical[reach + shift :], np.uint16(shift * shift)
            for column in range(columns):
                here[column] = min(here[column], np.uint16(beside[column] + extra))
