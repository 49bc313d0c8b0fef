"""A map prepared for registering scans, with what has been learned of how they fit it."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayfix.maps.walls import Walls
from wayfix.numerics.matrix3 import ZERO, Matrix3, round_covariance
from wayfix.registration import hypotheses, icp
from wayfix.registration.hypotheses import FIT, RESIDUAL, pose_of
from wayfix.registration.icp import BLUR, Noise, register, scratch
from wayfix.registration.likelihood import VIEW, MapFit, MapView, classify
from wayfix.registration.surfels import grid_surface
from wayfix.settings.localize import LaserSettings
from wayfix.typedefs import Array, Pose

MEMORY = 100.0
"""Metres of driving over which a map's fit is averaged."""


class Fit(NamedTuple):
    pose: Pose
    information: Matrix3
    fit: float
    """1 for a perfect scan, 0 for one that misses every wall, and less if its beams go through them."""
    on_walls: float
    """The share of the scan that ends on a wall."""
    short: float
    """The share that is cut short of one."""
    residual: float
    """How far in front of the assumed surface those end points lie [m]."""


class ScanMatcher:
    """Poses are in the map's local frame."""

    def __init__(self, walls: Walls, settings: LaserSettings) -> None:
        self.walls, self.view, self.work = walls, _view_of(walls), scratch()
        self.resolution = resolution = walls.grid.resolution
        self.noise = Noise(math.hypot(settings.range_std, resolution / math.sqrt(2)), resolution / 2)
        self.usual, self._metres = MapFit(), VIEW / 2  # the first guess counts as half a scan

    @property
    def learned(self) -> bool:
        return self._metres > VIEW

    def match(self, beams: Array, prior: Pose, covariance: Matrix3 = ZERO) -> Fit:
        """The most probable pose near `prior`, and its fit. With no covariance, the fit of `prior` itself."""
        match = register(self.view.surface, beams, prior, prior, covariance, self.noise, self.work)
        return Fit(match.pose, match.information, *classify(self.view, beams, match.pose, self.work), match.residual)

    def update(self, table: Array, beams: Array, travel: float, start: Pose | None = None) -> None:
        """Register a scan from each of a table of hypotheses, after `travel` metres; the first from `start`."""
        hypotheses.update(table, self.view, beams, self.noise, travel, start or pose_of(table, 0), self.work)

    def tried_at(self, beams: Array, pose: Pose, covariance: Matrix3 = ZERO) -> Array:
        """The hypothesis that the scan was taken at `pose`, once registered."""
        self.update(table := hypotheses.around(np.array([pose]), covariance), beams, 0.0)
        return table[0]

    def verdicts(self, count: int) -> tuple[Array, Array]:
        """Of the last scan: whether each beam ends on a wall, and the range at which it pierces one, or infinity."""
        return self.work[icp.GRADE :][:count] > 0.5, self.work[icp.PIERCED :][:count]

    def learn(self, fit: float, short: float, residual: float, metres: float) -> None:
        """Take in how a scan fitted. `metres` is its new ground, times the probability that its pose was right."""
        self._metres = min(self._metres + metres, MEMORY)
        gain, (usual_fit, usual_short) = metres / self._metres, self.usual
        self.usual = MapFit(usual_fit + gain * (fit - usual_fit), usual_short + gain * (short - usual_short))
        self._deepen(residual * min(max(gain, metres / VIEW), 1.0))

    def learn_depth(self, beams: Array, pose: Pose) -> None:
        """From a first scan. A pose takes up some of an error in the depth, so the two are found in turn."""
        for _ in range(3):
            found = self.tried_at(beams, pose, round_covariance(0.0, self.noise.std))
            self._deepen(found.item(RESIDUAL) * max(found.item(FIT), 0.0))

    def _deepen(self, residual: float) -> None:
        std, depth = self.noise
        self.noise = Noise(std, min(max(depth - residual, 0.0), BLUR * self.resolution))


@lru_cache(maxsize=2)
def _view_of(walls: Walls) -> MapView:
    return MapView(grid_surface(walls.grid), walls.caster.squares, walls.grid.cells)
