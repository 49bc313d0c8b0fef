"""Where scans keep disagreeing with the map."""

from typing import NamedTuple

import numpy as np

from wayfix.core.status import TRACKING
from wayfix.geometry.se2 import between, transform
from wayfix.localization.run import LocalizationRun
from wayfix.models.scan import END_X, END_Y, ORIGIN_X, ORIGIN_Y, RANGE, pick_beams
from wayfix.numerics.compiled import kernel
from wayfix.registration.hypotheses import WEIGHT
from wayfix.registration.icp import MOST_BEAMS
from wayfix.registration.matcher import ScanMatcher
from wayfix.typedefs import Array, Pose

SPOT = 0.25  # metres along a side, unless the map's cells are larger
LEAST_SCANS, LEAST_SECONDS = 4, 5.0  # how often and how long a change must be seen; a passer-by is not
NEW_ODDS = 2  # scans that end off a wall for each that ends on one; noise at a true wall gives some of both
GONE_ODDS = 10  # scans that pass through a wall for each that ends on it; grazing beams pass through true walls too
CLEAR_SPOTS = 2  # before a beam's end, which it does not count as crossing, since the surface may lie in them
CLEAR_REACH = 12.0  # metres; farther out, a degree of error in yaw puts a beam in the next spot
INTO_WALL = 0.02  # metres past where a beam enters a wall, so that the spot is the wall's and not the one before
NEW, GONE, CONFIRMED, CROSSED = range(4)


class MapChanges(NamedTuple):
    """World x and y of spots, shape (2, n)."""

    new: Array
    """Beams keep ending here, where the map has nothing."""
    gone: Array
    """Beams keep passing through a wall here."""


def map_changes(run: LocalizationRun, matcher: ScanMatcher) -> MapChanges:
    """From the scans that a run kept, where it was tracking."""
    grid = matcher.walls.grid
    spot = max(SPOT, grid.resolution)
    width, height = (int(side / spot) + 1 for side in grid.size)
    counts, seen = np.zeros((4, height, width), np.int32), np.full((4, height, width), -1, np.int32)
    times = np.full((2, height, width), np.nan, np.float32)
    for row, scan, _ in run.snapshots:
        if run.status[row] != TRACKING or np.isnan(run.fit[row]):
            continue
        beams = pick_beams(scan, MOST_BEAMS)
        x, y, yaw = matcher.tried_at(beams, between(grid.origin, run.poses[row]))[:WEIGHT].tolist()
        on_wall, pierced = matcher.verdicts(beams.shape[1])
        _tally((x, y, yaw), beams, on_wall, pierced, row, scan.t - run.t[0], spot, counts, seen, times)
    lasting = times[1] - times[0] >= LEAST_SECONDS
    new = lasting & (counts[NEW] >= LEAST_SCANS) & (counts[NEW] > counts[CROSSED])
    new &= counts[NEW] > NEW_ODDS * counts[CONFIRMED]
    gone = (counts[GONE] >= LEAST_SCANS) & (counts[GONE] > GONE_ODDS * counts[CONFIRMED])
    spots = ((np.array(np.nonzero(marked)) + 0.5) * spot for marked in (new, gone))
    return MapChanges(*(np.array(transform(grid.origin, across, up)) for up, across in spots))


@kernel
def _tally(
    pose: Pose,
    beams: Array,
    on_wall: Array,
    pierced: Array,
    row: int,
    t: float,
    spot: float,
    counts: Array,
    seen: Array,
    times: Array,
) -> None:
    """Count one scan, at most once in each spot for each kind of evidence."""
    for b in range(beams.shape[1]):
        x, y = transform(pose, beams[ORIGIN_X, b], beams[ORIGIN_Y, b])
        end_x, end_y = transform(pose, beams[END_X, b], beams[END_Y, b])
        reach = beams[RANGE, b]
        crossings = int(min(reach - CLEAR_SPOTS * spot, CLEAR_REACH) / spot)
        for stop in range(-2, crossings):  # the beam's end, the wall that it pierced, then each spot on its way
            kind, distance = CROSSED, stop * spot
            if stop == -2:
                kind, distance = CONFIRMED if on_wall[b] else NEW, reach
            elif stop == -1:
                kind, distance = GONE, pierced[b] + INTO_WALL
            part = distance / reach
            across, up = (x + part * (end_x - x)) / spot, (y + part * (end_y - y)) / spot
            if not (0 <= across < counts.shape[2] and 0 <= up < counts.shape[1]) or (
                kind == NEW and pierced[b] < reach
            ):
                continue
            i, j = int(across), int(up)
            counts[kind, j, i] += seen[kind, j, i] != row
            seen[kind, j, i] = row
            if kind == NEW:
                times[0, j, i], times[1, j, i] = t if counts[NEW, j, i] == 1 else times[0, j, i], t
