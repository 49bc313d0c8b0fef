"""From the localizer's estimates to map to odom, which must not leap unless the robot is known to be elsewhere."""

from math import dist, hypot
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST, GivenPose
from wayfix.geometry.se2 import composed, relative, wrap
from wayfix.jobs.localizer import Localizer
from wayfix.localization.status import Estimate
from wayfix.maps.grid import OccupancyGrid
from wayfix.registration.wheels import FASTEST
from wayfix.ros.faults import Survived
from wayfix.ros.live_scans import LiveScan
from wayfix.settings.file import Settings, resolve
from wayfix.typedefs import Array, Pose

SAME_PLACE, SAME_HEADING = 0.5, 0.25
"""Metres and radians: the most that matching a scan moves a pose. A longer step is a change of place."""


class _Start(NamedTuple):
    pose: Pose
    base: Pose | None
    """Where the base was in the odom frame at that pose; None for the next scan."""
    covariance: Array | None
    given: bool
    """By an operator, and not remembered."""


class Corrector:
    """Outlives maps, settings and the node's cleanup, so that the robot keeps its place through them."""

    def __init__(self) -> None:
        self.localizer: Localizer | None = None
        self.correction: Pose | None = None
        """The odom frame in the map's. None until a place is given or believed."""
        self.restarted = False
        """Whether the last step began from a start."""
        self._start: _Start | None = None
        self._last: LiveScan | None = None
        self._placed = False
        """Whether the correction is that of the localizer's own place."""

    def use(self, grid: OccupancyGrid, settings: Settings) -> None:
        """Go on with this map and these settings, checking the place on them."""
        unplaced = resolve(settings, {"start": settings.start.model_dump(exclude={"pose", "method"})})
        self.localizer = Localizer(grid, settings=unplaced, threads=1)
        if self._start is None and self.correction and self._placed:
            self._start = _Start(self.correction, AT_REST, None, given=False)

    def start_at(self, given: GivenPose, base: Pose | None) -> None:
        self._start = _Start(given.pose, base, given.covariance, given=True)

    def search(self) -> None:
        self._start, self._placed = None, False
        if self.localizer:
            self.localizer.search()

    def step(self, localizer: Localizer, live: LiveScan) -> Estimate:
        """An operator's pose and a `tracking` one always hold; an `uncertain` one only where the robot already is."""
        start, self._start, self.restarted = self._start, None, False
        self._ride_out_reset(live)
        if start:
            with Survived("an initial pose"):
                pose = start.pose if start.base is None else composed(start.pose, relative(start.base, live.base))
                if start.given or localizer.map.contains(pose[0], pose[1]):
                    localizer.reset(pose, start.covariance)
                    self.restarted = True
                if start.given:
                    self.correction = _correction(pose, live.base)
        estimate = localizer.step(*live.scan)
        self._placed = estimate.status == "tracking" or (estimate.status == "uncertain" and self._near(estimate, live))
        if self._placed:
            self.correction = _correction(estimate.pose, live.base)
        return estimate

    def published(self, estimate: Estimate, correction: Pose, base: Pose) -> tuple[Pose, Array]:
        """The pose that tf gives. While it is held, its covariance reaches the localizer's own."""
        pose = composed(correction, base)
        offset = np.array([*np.subtract(estimate.pose[:2], pose[:2]), wrap(estimate.pose[2] - pose[2])])
        return pose, estimate.covariance + np.outer(offset, offset)

    def _ride_out_reset(self, live: LiveScan) -> None:
        """Odometry that leaps has been reset, and a correction that is held must not take the robot along."""
        last, self._last = self._last, live
        if not (last and self.correction):
            return
        if dist(last.base[:2], live.base[:2]) > SAME_PLACE + FASTEST * abs(live.scan.t - last.scan.t):
            self.correction = _correction(composed(self.correction, last.base), live.base)

    def _near(self, estimate: Estimate, live: LiveScan) -> bool:
        if self.correction is None:
            return False
        x, y, yaw = relative(composed(self.correction, live.base), estimate.pose)
        return hypot(x, y) < SAME_PLACE and abs(yaw) < SAME_HEADING


def _correction(pose: Pose, base: Pose) -> Pose:
    return composed(pose, relative(base, AT_REST))
