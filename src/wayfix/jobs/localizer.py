"""The live localizer. Replaying a log is a loop over its `step`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.scans import AT_REST, Laser, Scan, checked_scan
from wayfix.errors import InputError, checked_pose
from wayfix.geometry.se2 import composed_rows, relative
from wayfix.io.maps import load_map
from wayfix.localization.status import Estimate
from wayfix.localization.tracker import MapTracker
from wayfix.maps.grid import FREE, OCCUPIED, OccupancyGrid
from wayfix.numerics.arrays import as_covariance
from wayfix.numerics.matrix3 import turning
from wayfix.registration.front_end import FrontEnd
from wayfix.registration.search import coarse_map
from wayfix.settings.file import SettingsSource, resolve
from wayfix.typedefs import Array, FilePath


class Localizer:
    """Localizes a robot on a map, one odometry pose and scan at a time.

    With no `start` (x, y, yaw), it searches the whole map.

    Poses are in the map's frame, in metres and radians.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> localizer = Localizer(run.map, next(iter(run.log)).laser, start=run.start)
    >>> estimates = [localizer.step(scan.t, scan.odometry, scan.ranges) for scan in run.log]
    >>> np.round(estimates[-1].pose[:2], 1)
    array([7., 1.])
    """

    def __init__(
        self,
        map: FilePath | OccupancyGrid,
        laser: Laser | None = None,
        start: ArrayLike | None = None,
        *,
        settings: SettingsSource = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.settings = settings = resolve(settings, {"start.pose": start, "seed": seed})
        self.laser, self._threads, self._front = laser, threads, FrontEnd(settings)
        self.scan: Scan | None = None
        """The last scan as it was used: its velocity is reversed if the laser lists its beams against its sweep."""
        self.map, self._tracker = self._on(map)
        if settings.start.pose is not None:
            self.reset(settings.start.pose)
        elif settings.start.method == "initialpose":
            raise InputError("start.method initialpose needs a bag; give this localizer its start as a pose")
        else:
            self._tracker.start_anywhere(uniform=settings.start.method == "uniform")

    def reset(self, pose: ArrayLike, covariance: ArrayLike | None = None, *, confidence: float | None = None) -> None:
        """Start again from a pose in the map's frame that holds at the next scan, as when an operator clicks one.

        `covariance` (3, 3) is of x, y and yaw; without it the `start` settings give the spread. `confidence` is the
        probability that this is the right place, where that is known; without it the pose is checked against the map.
        """
        pose, start = checked_pose(pose, "the start"), self.settings.start
        self.map.check_start(pose)
        if confidence is not None and not 0 < confidence <= 1:
            raise InputError(f"the start's confidence must be above 0 and at most 1, not {confidence}")
        usual = np.diag([start.position_std, start.position_std, start.yaw_std]) ** 2
        turn = np.reshape(turning(self.map.origin[2]), (3, 3))
        local = turn.T @ as_covariance(usual if covariance is None else covariance, "the start's covariance", 3) @ turn
        self._tracker.start_at(relative(self.map.origin, pose), tuple(local.ravel().tolist()), confidence)

    def search(self) -> None:
        """Forget where the robot is, and search the whole map."""
        self._tracker.start_anywhere()

    def set_map(self, map: FilePath | OccupancyGrid, keep_pose: bool = True) -> None:
        """Go on with another map. If `keep_pose`, the last pose is checked on it; otherwise it is searched."""
        before = self._tracker
        self.map, self._tracker = self._on(map)
        if keep_pose:
            self._tracker.take_over(before)

    def _on(self, map: FilePath | OccupancyGrid) -> tuple[OccupancyGrid, MapTracker]:
        tracker = MapTracker(grid := load_map(map), self.settings, self._threads, self._front)
        coarse_map(tracker.matcher.walls)  # now, and not in the step that first searches
        return grid, tracker

    def step(
        self, t: float, odometry: Any, ranges: ArrayLike, laser: Laser | None = None, velocity: Any = AT_REST
    ) -> Estimate:
        """Take in a scan and the odometry pose (x, y, yaw) at its stamp, or None, and say where the robot is.

        `laser` is for a robot that has several; give each its own name. `velocity` (forward, left, turning) corrects
        for motion during the sweep, if the laser has a `time_increment`.
        """
        self.scan = self._front.sweeps.corrected(checked_scan(t, odometry, ranges, laser or self.laser, velocity))
        return self._tracker.step(self.scan)

    @staticmethod
    def warm(settings: SettingsSource = None) -> None:
        """Compile or load all that `step` can call with these settings, so that no later step waits for it."""
        room = OccupancyGrid(np.pad(np.full((40, 60), FREE), 1, constant_values=OCCUPIED), 1.0)
        angles = np.linspace(-np.pi, np.pi, 90, endpoint=False)
        ranges = 1 / np.maximum(np.abs(np.cos(angles)) / 30, np.abs(np.sin(angles)) / 20)
        lasers = [Laser(angles, name=name, time_increment=0.001) for name in ("front", "rear")]
        for method in ("search", "uniform"):
            changes = {"start": {"method": method}, "filter.particles": 100 if method == "uniform" else None}
            localizer = Localizer(room, settings=resolve(settings, changes))
            for index in range(12):
                localizer.step(index, (index / 4, 0, 0), ranges + index / 1000, lasers[index % 2], (1, 0, 0))
            localizer.some_particles(1)
        localizer = Localizer(room, settings=settings)
        localizer.reset((31, 21, 0), np.diag([1, 1, 0.01]))  # so wide that it is matched in parts
        localizer.step(0, (0, 0, 0), ranges, lasers[0])

    @property
    def against_sweep(self) -> dict[str, float]:
        """By a laser's name, the log odds that it lists its beams against its sweep."""
        return dict(self._front.sweeps.against)

    @property
    def particles(self) -> Array:
        """The equally weighted particles in the map's frame, shape (n, 3). They follow the leading place."""
        return self.some_particles(None)

    def some_particles(self, most: int | None) -> Array:
        """At most `most` of the particles, for drawing."""
        if not self._tracker.placed:
            return np.empty((0, 3))
        poses = self._tracker.cloud.poses
        return composed_rows(self.map.origin, poses, -(-poses.shape[1] // most) if most else 1)

    @property
    def rivals(self) -> Array:
        """Other poses that still fit the scans, best first, shape (n, 3)."""
        return composed_rows(self.map.origin, np.ascontiguousarray(self._tracker.rivals.T, np.float32), 1)
