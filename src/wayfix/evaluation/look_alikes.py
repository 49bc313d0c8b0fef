"""Other places from which a run's scans would have looked the same."""

import math
from typing import NamedTuple

import numpy as np

from wayfix.core.status import LOST, RIGHT
from wayfix.geometry.se2 import compose, relative
from wayfix.localization.run import LocalizationRun
from wayfix.models.scan import pick_beams
from wayfix.registration import hypotheses
from wayfix.registration.hypotheses import FIT, WEIGHT, pose_of
from wayfix.registration.icp import MOST_BEAMS
from wayfix.registration.likelihood import LEAST_MISFIT, VIEW
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.places import FOUND_WITHIN, KEPT_EVERY, odometry_step
from wayfix.registration.search import search_at_once
from wayfix.typedefs import Array

CANDIDATES = 30


class LookAlikes(NamedTuple):
    poses: Array
    """At the first scan, in the map's frame, shape (n, 3)."""
    ruled_out: float | None
    """The time of the scan that told the last of them from the track, if one did."""


def look_alikes(run: LocalizationRun, matcher: ScanMatcher) -> LookAlikes | None:
    """Search for places that fit the first scan as well as the track does, and follow them for as long as they do."""
    origin = matcher.walls.grid.origin
    seen = (one for one in run.snapshots if run.status[one.row] != LOST and not np.isnan(run.fit[one.row]))
    if (first := next(seen, None)) is None:
        return None
    beams, pose = pick_beams(first.scan, MOST_BEAMS), relative(origin, pose_of(run.poses, first.row))
    found = search_at_once(matcher.walls, beams).poses[:CANDIDATES]
    places = _fitting(hypotheses.around(np.vstack([pose, found]), FOUND_WITHIN), beams, matcher)
    if len(places) == 1:
        return None
    poses = np.column_stack(compose(origin, places[1:, :WEIGHT].T))
    for row, scan, _ in seen:
        now = relative(origin, pose_of(run.poses, row))
        if math.dist(pose[:2], now[:2]) < KEPT_EVERY:
            continue
        hypotheses.predict(places, odometry_step(relative(pose, now)))
        places, pose = _fitting(places, pick_beams(scan, MOST_BEAMS), matcher), now
        if len(places) == 1:
            return LookAlikes(poses, scan.t)
    return LookAlikes(poses, None)


def _fitting(places: Array, beams: Array, matcher: ScanMatcher) -> Array:
    """The first place, and those that fit about as well and lie apart from all before them."""
    matcher.update(places, beams, VIEW)
    places = places[places[:, FIT] > places[0, FIT] - LEAST_MISFIT]
    at = places[:, 0] + 1j * places[:, 1]
    return places[~np.tril(np.abs(at - at[:, None]) < RIGHT, -1).any(1)]
