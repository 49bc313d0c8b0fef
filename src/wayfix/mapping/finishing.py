"""From the solved track to the finished map."""

from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.geometry.se2 import between, compose, composed, transform
from wayfix.mapping.checks import doubled_walls, on_walls, share_on_walls
from wayfix.mapping.drawing import EndPoints, draw, extent, main_direction, refined, sampled_ends
from wayfix.mapping.occupancy import Tally, check_size
from wayfix.mapping.revision import Revision, revised, revision
from wayfix.mapping.slam import SolvedTrack
from wayfix.maps.grid import UNKNOWN, OccupancyGrid
from wayfix.registration.icp import HIT
from wayfix.registration.surfels import REACH
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Pose


class FinishedMap(NamedTuple):
    """All is in the map's frame."""

    grid: OccupancyGrid
    track: SolvedTrack
    ends: EndPoints
    agree: Array
    """Whether each of `ends` lies on one of the map's walls."""
    doubled: list[tuple[float, float, float]]
    """x and y of places where walls are doubled, and the metres of those."""
    revision: Revision | None
    stored_fit: float | None
    """Of the end points that fall on a stored map, the share that ends on its walls."""


def finish(track: SolvedTrack, settings: Settings, stored: OccupancyGrid | None) -> FinishedMap:
    resolution, range_std = stored.resolution if stored else settings.mapping.resolution, settings.laser.range_std
    poses, walls = refined(track, range_std, resolution)
    if settings.mapping.align and not stored:
        turn = main_direction(walls)
        poses, walls = np.column_stack(between((0.0, 0.0, turn), poses.T)), walls.turned(-turn)
    ends = sampled_ends(track.views, poses)

    low, high = extent(ends, poses, resolution)
    if stored:
        low, high = np.minimum(low, 0), np.maximum(high, stored.size)
    check_size(low, high, resolution)
    tally = Tally(low, high, resolution, walls)
    draw(tally, track.views, poses)
    readings = 2 if track.moved else 1  # a lone reading may be a stray
    corner, doubled = np.rint(low / resolution).astype(int), doubled_walls(walls, tally)
    if stored:
        grid, changes = _updated(stored, tally, readings, corner)
    else:
        cells = tally.cells(readings)
        del tally, walls  # a large map's greatest arrays
        window = _window(cells != UNKNOWN, round(REACH / resolution))
        grid, changes = _cropped(cells, window, corner, resolution, AT_REST), None

    frame = stored.origin if stored else AT_REST
    ends = EndPoints(*transform(frame, ends.x, ends.y), ends.rows)
    doubled = [(*composed(frame, (x, y, 0.0))[:2], metres) for x, y, metres in doubled]
    track = track._replace(poses=np.column_stack(compose(frame, poses.T)))
    fit = share_on_walls(stored, ends, track.poses) if stored else None
    return FinishedMap(grid, track, ends, on_walls(grid, ends, HIT * range_std), doubled, changes, fit)


def _updated(stored: OccupancyGrid, tally: Tally, readings: int, corner: Array) -> tuple[OccupancyGrid, Revision]:
    """`corner` is the column and row of the stored map at which `tally` begins."""
    (column, row), (height, width) = -corner, stored.cells.shape
    old, inside = np.full(tally.scores.shape, UNKNOWN, np.int8), np.s_[row : row + height, column : column + width]
    old[inside] = stored.cells
    cells = revised(old, tally, readings)
    kept = cells != UNKNOWN
    kept[inside] = True
    window = _window(kept, 0)
    grid = _cropped(cells, window, corner, stored.resolution, stored.origin)
    return grid, revision(old[window], grid.cells, stored.resolution)


def _window(kept: Array, margin: int) -> tuple[slice, slice]:
    """The rows and columns that hold all the cells `kept`, with a margin where there is room."""
    spans = (np.flatnonzero(kept.any(axis)) for axis in (1, 0))
    rows, columns = (slice(max(span[0] - margin, 0), span[-1] + margin + 1) for span in spans)
    return rows, columns


def _cropped(cells: Array, window: tuple[slice, slice], corner: Array, resolution: float, frame: Pose) -> OccupancyGrid:
    left, bottom = (np.add(corner, (window[1].start, window[0].start)) * resolution).round(9).tolist()
    return OccupancyGrid(cells[window], resolution, (*transform(frame, left, bottom), frame[2]))
