"""A survey as a plain image."""

from pathlib import Path

import numpy as np
from PIL import Image

from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.field import BLIND, LOCALIZES, ONE_WAY, Field
from wayfix.report.planning import KINDS


def save_picture(path: Path, grid: OccupancyGrid, field: Field) -> None:
    """A PNG with a pixel for each cell of the map, so that it lies exactly over the map's own image."""
    rows, columns = grid.cells.shape
    pixels = np.empty((rows, columns), np.uint8)
    for first in range(0, rows, 256):
        x, y = grid.centre_of(np.arange(first, min(first + 256, rows))[:, None], np.arange(columns))
        pixels[first : first + 256] = field.kind[_nearest(field.y, y), _nearest(field.x, x)] + 1
    pixels[~grid.free] = 4
    pixels[grid.occupied] = 5
    colours = ["#ffffff", *(KINDS[kind][1] for kind in (BLIND, ONE_WAY, LOCALIZES)), "#eceef1", "#32363c"]
    image = Image.fromarray(pixels[::-1])
    image.putpalette(bytes.fromhex("".join(colours).replace("#", "")))
    image.save(path)


def _nearest(axis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.rint((values - axis[0]) / (np.ptp(axis[:2]) or 1)).astype(int).clip(0, len(axis) - 1)
