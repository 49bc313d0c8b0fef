"""A piece of map that submaps are matched to, and how much a match speaks for being the same place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.geometry.se2 import compose, composed, relative, wrap
from wayfix.mapping.graph import OUTLIER
from wayfix.mapping.local import Submap
from wayfix.mapping.occupancy import Tally, check_size
from wayfix.mapping.surfel_map import CELL, SurfelMap, moved_surfels
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.maps.walls import walls_of
from wayfix.models.scan import ORIGIN_X, ORIGIN_Y, moved_beams
from wayfix.numerics.matrix3 import Matrix3, applied
from wayfix.registration import icp
from wayfix.registration.hypotheses import SAME_PLACE
from wayfix.registration.icp import FAR, MOST_BEAMS, NEAR, Noise, register, scratch
from wayfix.registration.likelihood import FOREIGN, VIEW, MapFit, MapView, classify
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.places import FOUND_WITHIN
from wayfix.registration.search import search_at_once
from wayfix.registration.surfels import REACH, X, Y
from wayfix.settings.localize import LaserSettings
from wayfix.typedefs import Array, Pose

BEAMS_A_METRE = 2.5
"""How many independent beams a metre of new ground is worth, in telling one place from another."""


def _log_ratios(right: MapFit) -> tuple[float, float, float]:
    """Of a beam that ends on a wall, is cut short or goes through one: at the right place over the best wrong one."""
    astray = (1 - FOREIGN * right.fit) / 2
    return -math.log(FOREIGN), math.log(right.short / astray), math.log((1 - right.fit - right.short) / astray)


ON_WALL, SHORT, THROUGH = _log_ratios(MapFit())
SURE = math.log(100)
"""The log odds at which a place that the search has found is accepted."""
MOST_PLACES = 40
"""The search's best places that are registered."""


class Probe(NamedTuple):
    """The scans along a stretch of the way, thinned to the size of one."""

    beams: Array
    metres: float

    @property
    def independent_beams(self) -> float:
        return BEAMS_A_METRE * self.metres


def probe_of(submaps: Sequence[Submap], poses: Sequence[Pose] = (AT_REST,)) -> Probe:
    beams = np.hstack([moved_beams(submap.beams, pose) for submap, pose in zip(submaps, poses, strict=True)])
    picked = np.linspace(0, beams.shape[1] - 1, min(beams.shape[1], MOST_BEAMS)).astype(int)
    return Probe(np.ascontiguousarray(beams[:, picked]), VIEW + sum(submap.metres for submap in submaps))


class Placement(NamedTuple):
    pose: Pose
    information: Matrix3
    evidence: float
    """Nats for this being the same place, and not one that looks like it. What the target has not seen adds nothing."""
    known: float
    """The share of the probe that the target has seen."""

    def differs(self, pose: Pose) -> bool:
        """Whether `pose` is another place. One further along a bare corridor is not, as no edge would deny it."""
        apart = pose[0] - self.pose[0], pose[1] - self.pose[1], wrap(pose[2] - self.pose[2])
        if math.hypot(apart[0], apart[1], NEAR * apart[2]) < SAME_PLACE:
            return False
        return float(np.dot(applied(self.information, apart), apart)) > OUTLIER


class Target:
    """Poses are in the frame that the grid's origin is given in, whose axes are the grid's."""

    def __init__(self, grid: OccupancyGrid, view: MapView, noise: Noise) -> None:
        self.grid, self._view, self._noise, self._work = grid, view, noise, scratch()

    @classmethod
    def of_map(cls, grid: OccupancyGrid, laser: LaserSettings) -> "Target":
        """A stored map, in its local frame."""
        matcher = ScanMatcher(walls_of(grid), laser)
        return cls(OccupancyGrid(grid.cells, grid.resolution), matcher.view, matcher.noise)

    @classmethod
    def of_submaps(cls, submaps: Sequence[Submap], poses: Sequence[Pose], range_std: float) -> "Target":
        placed = list(zip(submaps, poses, strict=True))
        surfels = np.vstack([moved_surfels(submap.surfels, pose) for submap, pose in placed])
        beams = np.hstack([moved_beams(submap.beams, pose) for submap, pose in placed])
        way, ends = beams[ORIGIN_X : ORIGIN_Y + 1].T, surfels[:, X : Y + 1]
        first, last = way.min(0).astype(float), way.max(0).astype(float)
        low = ends.min(0, initial=np.inf).clip(first - FAR, first) - REACH
        high = ends.max(0, initial=-np.inf).clip(last, last + FAR) + REACH
        check_size(low, high, CELL)
        corner, zero = (-float(low[0]), -float(low[1]), 0.0), np.zeros(2)
        walls = SurfelMap(zero, high - low, range_std)
        walls.enter(moved_surfels(surfels, corner))
        tally = Tally(zero, high - low, CELL, walls)
        tally.add(beams, corner)
        grid = OccupancyGrid(tally.cells(readings=1), CELL, (low[0], low[1], 0.0))
        return cls(grid, MapView(walls.surface, RayCaster(grid).squares, grid.cells), walls.noise)

    def match(self, probe: Probe, prior: Pose, covariance: Matrix3) -> Placement:
        """The most probable pose near `prior`."""
        view, work, beams, local = self._view, self._work, probe.beams, relative(self.grid.origin, prior)
        match = register(view.surface, beams, local, local, covariance, self._noise, work)
        _, on_walls, short = classify(view, beams, match.pose, work)
        pierced = work[icp.PIERCED : icp.PIERCED + beams.shape[1]] < np.inf
        beyond = float(pierced @ work[icp.GRADE : icp.GRADE + len(pierced)]) / len(pierced)
        through = np.count_nonzero(pierced) / len(pierced) - beyond
        # A beam that ends on a wall behind another, as past a door's edge, tells neither way.
        evidence = probe.independent_beams * (ON_WALL * (on_walls - beyond) + SHORT * short + THROUGH * through)
        return Placement(
            composed(self.grid.origin, match.pose), match.information, evidence, on_walls + short + through
        )

    def places(self, probe: Probe, starts: Array | None = None) -> list[Placement]:
        """The probe registered from each of `starts` (n, 3), or else from the search's best."""
        starts = self.search(probe)[:MOST_PLACES] if starts is None else starts
        return [self.match(probe, (x, y, yaw), FOUND_WITHIN) for x, y, yaw in starts.tolist()]

    def search(self, probe: Probe) -> Array:
        """Poses (n, 3) at which the probe may fit, best first."""
        if not (self.grid.occupied.any() and self.grid.free.any()):
            return np.empty((0, 3))
        found = search_at_once(walls_of(self.grid), probe.beams).poses
        return np.column_stack(compose(self.grid.origin, found.T))
