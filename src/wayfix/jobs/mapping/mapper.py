"""The live mapper. Mapping a log is a loop over its `step`."""

from typing import Any

from numpy.typing import ArrayLike

from wayfix.core.scans import AT_REST, Laser, checked_scan
from wayfix.errors import InputError
from wayfix.geometry.se2 import relative
from wayfix.io.maps import load_map, map_files
from wayfix.jobs.mapping.result import MapResult
from wayfix.jobs.mapping.summary import describe
from wayfix.jobs.result import concluded, paths_among
from wayfix.mapping.finishing import finish
from wayfix.mapping.slam import Slam
from wayfix.mapping.targets import Target
from wayfix.mapping.views import SHORTEST
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.matrix3 import round_covariance
from wayfix.settings.file import SettingsSource, resolve
from wayfix.typedefs import FilePath, Pose


class Mapper:
    """Builds a map from one odometry pose and scan at a time, closing loops as it goes.

    With `update`, it brings that map up to date, and `start` (x, y, yaw) may say where on it the first scan is.
    `name` is what the summary calls the first log. Metres and radians.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> mapper = Mapper(next(iter(run.log)).laser)
    >>> poses = [mapper.step(scan.t, scan.odometry, scan.ranges) for scan in run.log]
    >>> round(poses[-1][0], 1), mapper.result().map.resolution
    (6.0, 0.05)
    """

    def __init__(
        self,
        laser: Laser | None = None,
        *,
        update: FilePath | OccupancyGrid | None = None,
        start: ArrayLike | None = None,
        name: str = "log 1",
        settings: SettingsSource = None,
    ) -> None:
        if start is not None and update is None:
            raise InputError("a start is a pose on the map that is to be updated; a new map begins at the first scan")
        self._stored = stored = None if update is None else load_map(update)
        self._inputs = paths_among(settings) + (() if update is None else map_files(update))
        self.laser, self.settings, self._names = laser, resolve(settings, {"start.pose": start}), [name]
        begin, placed = self.settings.start, None
        if stored and begin.pose is not None:
            stored.check_start(begin.pose)
            placed = relative(stored.origin, begin.pose), round_covariance(begin.position_std, begin.yaw_std)
        self._slam = Slam(self.settings, Target.of_map(stored, self.settings.laser) if stored else None, placed)

    def step(
        self, t: float, odometry: Any, ranges: ArrayLike, laser: Laser | None = None, velocity: Any = AT_REST
    ) -> Pose:
        """Take in a scan and the odometry pose (x, y, yaw) at its stamp, or None, as `Localizer.step` does.

        Returns the robot's pose in the frame of this log's first scan. It leaps when a loop closes.
        """
        return self._slam.step(checked_scan(t, odometry, ranges, laser or self.laser, velocity))

    def next_log(self, name: str | None = None) -> None:
        """The scans that follow are of another recording, which may begin anywhere."""
        self._names.append(name or f"log {len(self._names) + 1}")
        self._slam.next_log()

    @concluded
    def result(self) -> MapResult:
        """The map of all scans so far, with a pose for each. More scans may follow."""
        names = ", ".join(self._names)
        if self._slam.is_empty:
            raise InputError(
                f"{names}: no scan has enough returns to draw; check the laser's topic and range limits (returns "
                f"within {SHORTEST:g} m are left out unless --min-range is given)"
            )
        track = self._slam.solve()
        if not track.views:
            raise InputError(
                f"{names}: the search found no one place on the old map that fits; if it is the right map, give the "
                "first scan's pose with --start X,Y,YAW"
            )
        built = finish(track, self.settings, self._stored)
        summary = describe(built, self._names)
        return MapResult(summary=summary, settings=self.settings, inputs=self._inputs, built=built, old=self._stored)
