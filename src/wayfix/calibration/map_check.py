"""Whether scans are of a map as it is given, mirrored or at another scale, or of another building.

Each way to read the scans is a hypothesis. A few stretches of the log are searched for under each, and the fit of the
best place is held against two Gaussians: that of a right pose, and that of the best place in another building.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayfix.core.status import LOST, TRACKING
from wayfix.geometry.polyline import leg_lengths
from wayfix.geometry.se2 import relative
from wayfix.localization.run import LocalizationRun
from wayfix.models.scan import BEARING, END_Y, ORIGIN_Y
from wayfix.registration import hypotheses
from wayfix.registration.hypotheses import FIT, WEIGHT
from wayfix.registration.likelihood import FOREIGN, HAZARD, VIEW, ground, log_ratio
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.places import FOUND_WITHIN, Keyframe, odometry_step
from wayfix.registration.search import search_at_once
from wayfix.typedefs import Array

MISTAKE = 0.05
"""The prior odds of each kind of mistake in a set-up."""
OFF_MAP = 0.02
"""The chance that a stretch of a log fits nowhere on the right map, as its place is unmapped or has changed."""
FIT_STD = 0.08
"""How the fit of the best place varies from one stretch to another."""
STRETCHES, STRETCH = 4, 8
"""How many stretches are tried, and the keyframes of each."""
FOLLOWED = 100
"""The search's best places that are followed along a stretch."""
CELLS = (10, 20, 25, 30, 40, 50, 60, 75, 100, 150, 200)
"""The resolutions that maps are made at [mm]."""
WIDEST = 5
"""The greatest factor by which a resolution is taken to be misstated."""
SHRUNK = 0.8
"""The scale at which scans that fitted a place no longer do."""


class Reading(NamedTuple):
    """A way to read the scans."""

    mirrored: bool = False
    scale: float = 1.0
    """The map's stated resolution over its true one."""


AS_GIVEN = Reading()


def likeliest_reading(keyframes: Sequence[Keyframe], run: LocalizationRun, matcher: ScanMatcher) -> Reading | None:
    """None if the map is another building's. `keyframes` are from the log of the `run`."""
    count = min(len(keyframes) // STRETCH, STRETCHES) or 1
    firsts = np.linspace(0, max(len(keyframes) - STRETCH, 0), count, dtype=int)
    stretches, usual = [keyframes[first : first + STRETCH] for first in firsts], matcher.usual.fit

    def fits_of(reading: Reading) -> Array:
        return np.array([_best_fit(stretch, reading, matcher) for stretch in stretches])

    fits = {AS_GIVEN: fits_of(AS_GIVEN)}
    if fits[AS_GIVEN].min() > usual:
        return AS_GIVEN
    scales = _scales(matcher.resolution)
    log_odds = {AS_GIVEN: 0.0, Reading(mirrored=True): math.log(MISTAKE)}
    log_odds |= {Reading(scale=scale): math.log(MISTAKE / len(scales)) for scale in scales}
    for reading in sorted(log_odds, key=lambda reading: reading.scale):
        # The smaller a scan, the more easily it fits anywhere. So a shrunken one shows what a wrong place achieves.
        smaller = [one for one in fits if one.scale <= SHRUNK * reading.scale and not one.mirrored]
        control = max(smaller, key=lambda one: one.scale, default=Reading(scale=SHRUNK * reading.scale))
        fits |= {one: fits_of(one) for one in (reading, control) if one not in fits}
        above, below = fits[reading] - np.maximum(fits[control], FOREIGN * usual), usual - fits[reading]
        log_ratios = (above.clip(0) ** 2 - below.clip(0) ** 2) / (2 * FIT_STD**2)
        log_odds[reading] += np.logaddexp(log_ratios, math.log(OFF_MAP)).sum()
    best = max(log_odds, key=log_odds.__getitem__)
    if best != AS_GIVEN and log_odds[best] > math.log(MISTAKE):
        return best
    # The run bears on these two alone: it is seldom lost on the right map, and hardly ever sure on another.
    sure = run.status == TRACKING
    tracked = leg_lengths(run.poses)[sure[:-1] & sure[1:]].sum()
    right = log_odds[AS_GIVEN] + count * np.mean(run.status == LOST) * math.log(OFF_MAP)
    return AS_GIVEN if right > math.log(MISTAKE) + tracked / VIEW * math.log(HAZARD) else None


def _scales(stated: float) -> list[float]:
    """Those of the usual resolutions, and of a resolution that was worked out wrongly."""
    scales = {round(1000 * stated / true, 6) for true in CELLS} | {SHRUNK, 1 / SHRUNK, 0.9, 1.1, 0.5, 2.0}
    return [scale for scale in scales - {1} if 1 / WIDEST <= scale <= WIDEST]


def _best_fit(stretch: Sequence[Keyframe], reading: Reading, matcher: ScanMatcher) -> float:
    """The mean fit along a stretch, from the place on the map that suits it best."""
    scale, side, usual = reading.scale, -1 if reading.mirrored else 1, matcher.usual
    factors = np.full((len(stretch[0].beams), 1), scale, np.float32)
    factors[BEARING] = 1
    factors[[ORIGIN_Y, END_Y, BEARING]] *= side
    found = search_at_once(matcher.walls, factors * stretch[0].beams).poses
    places = hypotheses.around(found[:FOLLOWED], FOUND_WITHIN)
    if not len(places):
        return 0.0
    last, metres = stretch[0].pose, 0.0
    for pose, beams, travel, _ in [stretch[0]._replace(travel=VIEW), *stretch[1:]]:
        x, y, turn = relative(last, pose)
        hypotheses.predict(places, odometry_step((scale * x, side * scale * y, side * turn)))
        matcher.update(places, factors * beams, travel)
        new = ground(travel, beams.shape[1])
        places[:, WEIGHT] += new * places[:, FIT]
        last, metres = pose, metres + new
        nats = metres * log_ratio(places[:, WEIGHT] / metres, usual.fit, usual)
        places = places[nats > nats.max() + math.log(HAZARD)]
    return float(places[:, WEIGHT].max() / metres)
