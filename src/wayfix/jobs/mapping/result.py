"""What `wayfix map` returns."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.accuracy import Errors
from wayfix.io.maps import load_map, map_files, save_map
from wayfix.jobs.mapping.summary import near
from wayfix.jobs.result import Result
from wayfix.mapping.finishing import FinishedMap
from wayfix.maps.grid import OccupancyGrid
from wayfix.report.mapping import mapping_page
from wayfix.report.page import Page
from wayfix.report.words import share
from wayfix.typedefs import Array, FilePath


@dataclass(kw_only=True, repr=False, eq=False)
class MapResult(Result):
    """A map, and a row for each scan, in the order of the logs.

    `poses` (n, 3) are the base's x, y and yaw in the map's frame, in metres and radians.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> result = map(run.log)
    >>> round(float(result.poses[-1, 0]), 1), result.summary["doubts"]
    (6.0, [])
    """

    built: FinishedMap
    old: OccupancyGrid | None = None
    """The map that was brought up to date, if any."""
    errors: Errors | None = None
    """Against a reference track, which is first moved onto this one unless a map was updated."""

    @property
    def sections(self) -> tuple[str, ...]:
        updated = self.built.revision is not None
        return (
            ("start",) * updated + ("log", "motion", "laser", "filter", "mapping") + ("fuse",) * self.settings.log.gyro
        )

    @property
    def map(self) -> OccupancyGrid:
        """The grid, which `localize`, `plan` and `save_map` take."""
        return self.built.grid

    @property
    def t(self) -> Array:
        """Each scan's stamp in seconds."""
        return self.built.track.t

    @property
    def poses(self) -> Array:
        """Shape (n, 3). NaN in a log that was left out."""
        return self.built.track.poses

    @property
    def logs(self) -> Array:
        """Each scan's log, counted from 0."""
        return self.built.track.logs

    @property
    def trajectory(self) -> Trajectory:
        """The poses of the logs that were placed, sorted by time."""
        return Trajectory(self.t, self.poses).finite().sorted()

    def lines(self) -> list[str]:
        summary = self.summary
        lines = [f"{summary['scans']:,} scans over {summary['distance']:,.0f} m; {summary['loops']:,} loop closures."]
        for log in summary["logs"]:
            if log["placed"]:
                lines.append("  {} starts at {:z.2f},{:z.2f},{:z.3f}".format(log["name"], *log["start"]))
        return [*lines, *self._notes(), *summary["doubts"], self._verdict()]

    def page(self) -> Page:
        title = "Map of " + ", ".join(log["name"] for log in self.summary["logs"])
        return mapping_page(title, self._verdict(), self._notes(), self.built, self.summary, self.errors)

    def save(self, folder: FilePath, *, report: bool = True) -> None:
        """As any result's. It never overwrites the map that was updated, even one that was given as a grid."""
        there = Path(folder, "map.yaml")
        with suppress(InputError):  # no map is there
            if self.old and np.array_equal(load_map(there).cells, self.old.cells):
                self.inputs += map_files(there)
        super().save(folder, report=report)

    def write(self, folder: Path) -> None:
        from wayfix.io.tables.table import write_table
        from wayfix.io.tum import write_tum

        save_map(self.map, folder / "map.yaml")
        write_tum(folder / "trajectory.tum", self.trajectory)
        placed = ~np.isnan(self.poses[:, 0])
        x, y, yaw = self.poses[placed].T
        write_table(
            folder / "estimates.csv", {"t": self.t[placed], "x": x, "y": y, "yaw": yaw, "log": self.logs[placed]}, 6
        )

    def _notes(self) -> list[str]:
        summary, notes = self.summary, []
        if changes := summary.get("changes"):
            notes.append(f"{changes['new_area']:,.0f} m² of floor is new to the map.")
            for kind in "appeared", "vanished":
                notes.append(f"Something {kind} {near(changes[kind])}." if changes[kind] else f"Nothing {kind}.")
        if "relations" in summary:
            error = f"{summary['mean_error']:.3f} m and {np.degrees(summary['mean_yaw_error']):.2f}°"
            notes.append(f"Error over {summary['relations']:,} relations: {error} on average.")
        if "revisits" in summary:
            error = f"{summary['revisit_mean_error']:.3f} m on average, {summary['revisit_max_error']:.3f} m at worst"
            notes.append(f"Error over {summary['revisits']:,} revisits: {error}.")
        if self.errors:
            how = "Error" if changes else "Error, with the reference moved onto the track"
            notes.append(f"{how}: RMSE {summary['rmse']:.3f} m, worst {summary['max_error']:.3f} m.")
        return notes

    def _verdict(self) -> str:
        summary, (width, height) = self.summary, self.map.size
        done = "Updated the map" if "changes" in summary else "Mapped"
        facts = f"{width:,.0f} × {height:,.0f} m, and {share(summary['agreement'])} of readings end on its walls."
        return f"{done}, but check it before use: {facts}" if summary["doubts"] else f"{done}: {facts}"
