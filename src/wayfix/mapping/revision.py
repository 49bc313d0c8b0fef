"""Bringing a stored map up to date: what was seen is redrawn, and the rest stays."""

from typing import NamedTuple

import numpy as np

from wayfix.mapping.occupancy import Tally, near_walls
from wayfix.mapping.surfel_map import FIRM
from wayfix.maps.grid import FREE, OCCUPIED, UNKNOWN
from wayfix.registration.surfels import WALL_SPAN
from wayfix.typedefs import Array


class Revision(NamedTuple):
    """Masks over the new map's cells."""

    appeared: Array
    """Occupied where there was free space, and no wall near by."""
    vanished: Array
    """Free where there was a wall, and none is left near by."""
    explored: Array
    """Known where the stored map was not."""


def revised(old: Array, tally: Tally, readings: int) -> Array:
    """The cells of a stored map, laid out as those of `tally`, after it. To overturn a cell takes more readings."""
    drawn = np.where(old == UNKNOWN, tally.cells(readings), tally.cells(FIRM // 2))
    return np.where(drawn == UNKNOWN, old, drawn)


def revision(old: Array, new: Array, resolution: float) -> Revision:
    near_old, near_new = (near_walls(cells, WALL_SPAN / 2, resolution) for cells in (old, new))
    appeared, vanished = (new == OCCUPIED) & (old == FREE) & ~near_old, (old == OCCUPIED) & (new == FREE) & ~near_new
    return Revision(appeared, vanished, (old == UNKNOWN) & (new != UNKNOWN))


def patches(mask: Array, resolution: float) -> list[tuple[float, float, float]]:
    """The middle row and column and the length [m] of each patch of a mask that is more than a speck, longest first."""
    from scipy import ndimage  # slow to import

    labels, _ = ndimage.label(ndimage.maximum_filter(mask, max(round(WALL_SPAN / resolution), 1)))
    found = []
    for rows, columns in filter(None, ndimage.find_objects(labels * mask)):
        length = resolution * float(np.hypot(rows.stop - rows.start, columns.stop - columns.start))
        if length > WALL_SPAN:
            found.append(((rows.start + rows.stop - 1) / 2, (columns.start + columns.stop - 1) / 2, length))
    return sorted(found, key=lambda patch: -patch[2])
