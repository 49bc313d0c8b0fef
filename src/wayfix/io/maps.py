"""ROS maps: a YAML file and the image that it names."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

import numpy as np
import yaml
from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field

from wayfix.console import notices
from wayfix.errors import InputError, reading, within_limit
from wayfix.maps.grid import FREE, MAX_CELLS, OCCUPIED, UNKNOWN, OccupancyGrid
from wayfix.settings.section import read_yaml, validated
from wayfix.typedefs import Array, FilePath, Pose

UNKNOWN_GREY = 205  # what map savers write for unexplored space
_IMAGE_SUFFIXES = (".pgm", ".png")


class _Description(BaseModel, allow_inf_nan=False):
    image: str
    resolution: float = Field(gt=0)
    origin: Pose
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())] = "trinary"


def load_map(source: FilePath | OccupancyGrid) -> OccupancyGrid:
    """Read a ROS map by its YAML file. A grid passes through, so jobs take either.

    >>> save_map(OccupancyGrid(np.array([[0, 100, -1]]), 0.05), "map.yaml")
    >>> load_map("map.yaml").cells
    array([[  0, 100,  -1]], dtype=int8)
    """
    if isinstance(source, OccupancyGrid):
        return source
    description, image = _describe(source)
    if image != Path(source).parent / description.image:
        notices.warning(f"{source}: there is no {description.image}; using {image}")
    grey, opaque = _pixels(image)
    by_grey = _cell_by_grey(description)
    if description.mode == "trinary" and by_grey[UNKNOWN_GREY] == FREE and (grey == UNKNOWN_GREY).any():
        notices.warning(
            f"{source}: free_thresh {description.free_thresh} makes the grey of unexplored space count as free; "
            "0.196 keeps it unknown"
        )
    cells = by_grey[grey]
    if opaque is not None and description.mode != "raw":
        cells[~opaque] = UNKNOWN
    return OccupancyGrid(cells[::-1], description.resolution, description.origin)


def map_files(source: FilePath | OccupancyGrid) -> tuple[Path, ...]:
    """The files that a map is read from."""
    return () if isinstance(source, OccupancyGrid) else (Path(source), _describe(source)[1])


def save_map(grid: OccupancyGrid, path: FilePath) -> None:
    """Write `path`, a YAML file, and a PNG of the same name beside it.

    >>> save_map(OccupancyGrid(np.array([[0, 100, -1]]), 0.05), "map.yaml")
    >>> Path("map.png").exists()
    True
    """
    if Path(path).suffix.lower() in _IMAGE_SUFFIXES:
        raise InputError(f"{path}: this names an image; give the map's YAML file, such as {Path(path).stem}.yaml")
    image = Path(path).with_suffix(".png")
    grey = np.select([grid.occupied, grid.free], [np.uint8(0), np.uint8(254)], np.uint8(UNKNOWN_GREY))
    Image.fromarray(grey[::-1]).save(image)
    fields = {"image": image.name, "mode": "trinary", "resolution": grid.resolution, "origin": list(grid.origin)}
    fields |= {"negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
    Path(path).write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None), encoding="utf-8")


def _describe(path: FilePath) -> tuple[_Description, Path]:
    if Path(path).suffix.lower() in _IMAGE_SUFFIXES:
        raise InputError(f"{path}: this is the map's image; give the YAML file that names it")
    if (
        Path(path).is_dir()
        or Path(path).suffix.lower() in (".bag", ".db3", ".mcap")
        or Path(path).name == "metadata.yaml"
    ):
        raise InputError(f"{path}: this is a bag or a folder; a map is a YAML file, which wayfix map makes from a bag")
    fields = read_yaml(path)
    if not isinstance(fields, dict):
        raise InputError(f"{path}: not a ROS map; it needs the keys image, resolution, origin, negate and thresholds")
    description = validated(_Description, {str(key).lower(): value for key, value in fields.items()}, path)
    if description.free_thresh > description.occupied_thresh:
        raise InputError(f"{path}: free_thresh is above occupied_thresh")
    # Map savers write the path that they were given, which holds only on that machine or from that folder.
    image, beside = Path(path).parent / description.image, Path(path).parent / PureWindowsPath(description.image).name
    return description, beside if beside.is_file() and not image.exists() else image


def _pixels(path: Path) -> tuple[Array, Array | None]:
    """Grey levels, and which pixels are opaque if the image can say."""
    with reading(path, ValueError, SyntaxError):
        # Pillow's guard against huge images gives way to the limit on cells.
        guard, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            image = Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = guard
        with image:
            within_limit(f"{path}: cells in the map", image.width * image.height, MAX_CELLS)
            if image.mode.startswith("I"):
                return (np.asarray(image) >> 8).astype(np.uint8), None
            if not image.has_transparency_data:
                return np.asarray(image.convert("L")), None
            both = np.asarray(image.convert("RGBA").convert("LA"))
            return both[..., 0], both[..., 1] == 255


def _cell_by_grey(description: _Description) -> Array:
    """The cell that each of the 256 grey levels stands for. A shade between the thresholds is unknown."""
    grey = np.arange(256)
    if description.mode == "raw":
        occupancy = np.where(grey <= 100, grey / 100, np.nan)
    else:
        occupancy = grey / 255 if description.negate else 1 - grey / 255
    kinds = [occupancy >= description.occupied_thresh, occupancy <= description.free_thresh]
    return np.select(kinds, [OCCUPIED, FREE], UNKNOWN).astype(np.int8)
