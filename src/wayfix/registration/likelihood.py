"""How likely a scan is from a pose on a map: what becomes of each beam, and how well a right pose fits this map."""

from typing import Any, NamedTuple

import numpy as np

from wayfix.maps.grid import UNKNOWN
from wayfix.maps.raycast import cast
from wayfix.models.scan import BEARING, ORIGIN_X, ORIGIN_Y, RANGE
from wayfix.numerics.compiled import helper, summing_kernel
from wayfix.numerics.elementary import f32, sincos
from wayfix.registration import icp
from wayfix.registration.icp import BLUR, FAR, HIT, MOST_BEAMS, NEAR
from wayfix.registration.surfels import Surface
from wayfix.typedefs import Array, Pose, Real

FOREIGN = 0.7
"""How well the best places on another building's map go on fitting, as a share of how well a right pose does."""
CROWD = 0.4
"""The most of a scan that people hide."""
EVIDENCE = 0.5
"""Nats a metre for a unit of fit, on a map where a right pose misses 29% of its scan. Truer maps tell more."""
LEAST_MISFIT = 0.07
"""No map is taken to be truer than this, so that no evidence is boundless."""
GROSS = 15.0
"""Further nats a metre, for each unit by which a fit is worse even than on a foreign map."""
VIEW = 2 * NEAR
"""The metres of new ground that a first scan of a place is worth: what is near, on either side."""
HAZARD = 1e-4
"""The chance that the robot was moved, at an update or, with no sign in the scans, in a VIEW of driving."""
FULL_SCAN = 30
"""The returns that make a whole scan. Fewer are worth less, and cannot be matched to another scan."""


class MapView(NamedTuple):
    """A map as kernels take it, in its local frame."""

    surface: Surface
    free_squares: Array
    """The ray caster's."""
    cells: Array


class MapFit(NamedTuple):
    """What a right pose gives on a map."""

    fit: float = 0.87
    short: float = 0.1
    """The share of its beams that are cut short."""


ON_WALL, BEYOND, SHORT, THROUGH, UNMAPPED = range(5)
"""A beam ends on the first wall in its way, on one behind that, short of it, past it, or where the map has nothing."""
WORTH = (1.0, 0.85, 0.0, -0.3, FOREIGN * MapFit().fit)
"""What each outcome adds to a scan's *fit*. People and furniture cut beams short, but little lets one through a wall.
Where the map has nothing, a beam is worth what it is on another building's map, so that it tells neither way."""


@summing_kernel
def classify(view: MapView, beams: Array, pose: Pose, work: Array) -> tuple[float, float, float]:
    """After `register` at `pose`: the scan's fit, its share that ends on walls, and its share that is cut short.

    Each beam's PIERCED in `work` is left with the range at which it goes through a wall, or with infinity.
    """
    count, resolution = min(beams.shape[1], MOST_BEAMS), f32(view.surface.resolution)
    rays, ranges, per_metre, blur = np.empty((3, count), f32), beams[RANGE], f32(1) / resolution, f32(BLUR)
    origins_x, origins_y, bearings = beams[ORIGIN_X], beams[ORIGIN_Y], beams[BEARING]
    x, y, yaw = f32(pose[0]), f32(pose[1]), f32(pose[2])
    sin, cos = sincos(yaw)
    for b in range(count):
        up, across = sincos(yaw + bearings[b])  # rays begin a little way out, as the robot may stand in a wall's blur
        rays[0, b] = (x + cos * origins_x[b] - sin * origins_y[b]) * per_metre + blur * across
        rays[1, b] = (y + sin * origins_x[b] + cos * origins_y[b]) * per_metre + blur * up
        rays[2, b] = yaw + bearings[b]
    cast(view.free_squares, rays, f32(np.inf), work[icp.PIERCED : icp.PIERCED + count])
    fit = on_walls = short = total = f32(0)
    for b in range(count):
        hit, entry = work[icp.GRADE + b], (work[icp.PIERCED + b] + blur) * resolution
        # A slanting beam enters its own wall well before it ends, so its depth in that wall is what counts.
        inside = (ranges[b] - entry) * (work[icp.INCIDENCE + b] if work[icp.BEST + b] > 0 else f32(1))
        pierced = inside > blur * resolution + f32(HIT) * np.sqrt(work[icp.VARIANCE + b])
        column, row = np.floor(work[icp.POINT_X + b] * per_metre), np.floor(work[icp.POINT_Y + b] * per_metre)
        on_map = 0 <= row < view.cells.shape[0] and 0 <= column < view.cells.shape[1]
        missed = SHORT if on_map and view.cells[int(row), int(column)] != UNKNOWN else UNMAPPED
        missed = THROUGH if pierced or (entry < ranges[b] and work[icp.RESIDUAL + b] < 0) else missed
        # A beam counts by the length of wall that it covers, which for a lone far return is little.
        covers = min(ranges[b], max(ranges[max(b - 1, 0)], ranges[min(b + 1, count - 1)]))
        weight = min(max(covers, f32(NEAR)), f32(FAR))  # nearer beams were thinned when they were picked
        fit += weight * (hit * f32(WORTH[BEYOND if pierced else ON_WALL]) + (f32(1) - hit) * f32(WORTH[missed]))
        on_walls, short = on_walls + weight * hit, short + weight * (f32(1) - hit) * f32(missed == SHORT)
        total += weight
        work[icp.PIERCED + b] = entry if pierced else f32(np.inf)
    return np.float64(fit / total), np.float64(on_walls / total), np.float64(short / total)


@helper
def expected_fit(usual: MapFit, short: float) -> float:
    """How well a right pose would fit, behind the crowd that a scan with this share cut `short` suggests."""
    return usual.fit * (1 - min(max(short - usual.short, 0.0) / (1 - usual.short), CROWD))


@helper
def slope(usual: MapFit) -> float:
    """Nats a metre for a unit of fit. A map's own errors can favour the wrong place, so a poor map tells little."""
    return EVIDENCE * (1 / min(max(1 - usual.fit, LEAST_MISFIT), 1 / 3) - 1 / CROWD)


@helper
def log_ratio(fit: Real, expected: float, usual: MapFit) -> Any:
    """For a metre of new ground, the log-likelihood of this `fit`, less that of the expected one."""
    return slope(usual) * (fit - expected) - GROSS * np.maximum(FOREIGN * expected - fit, 0.0)


@helper
def ground(travel: float, returns: int) -> float:
    """The metres of new ground that a scan is evidence of, after so much travel."""
    return min(travel, VIEW) * min(returns / FULL_SCAN, 1.0)
