"""`wayfix localize`: lidar and odometry on an occupancy grid."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.calibration.setup_check import Finding, check_setup
from wayfix.console import notices
from wayfix.core.scans import LaserLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.accuracy import Errors, compare
from wayfix.evaluation.map_changes import MapChanges, map_changes
from wayfix.geometry.se2 import compose
from wayfix.io.logs import open_log, read_initial_poses, read_recorded_map, read_reference
from wayfix.io.maps import load_map, map_files
from wayfix.jobs.replay import replay
from wayfix.jobs.result import Result, paths_among, pose_columns
from wayfix.localization.run import LOST, TRACKING, LocalizationRun
from wayfix.localization.status import STATUSES
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.walls import walls_of
from wayfix.registration.matcher import ScanMatcher
from wayfix.report.localization import localization_page, longest_stretches
from wayfix.report.page import Page
from wayfix.settings.file import UNSET, SettingsSource, resolve
from wayfix.typedefs import Array, FilePath

PRINTED_STRETCHES = 8
RIGID = 3.0
"""An error this many times what aligning leaves, and as many cells, is mostly an offset of the frames."""


@dataclass(kw_only=True, repr=False, eq=False)
class Localization(Result):
    """A row for each scan, in the log's order.

    `poses` (n, 3) are the base's x, y and yaw in the map's frame, in metres and radians.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> result = localize(run.log, run.map, run.start)
    >>> result.poses[-1, :2].round(1), str(result.status[-1])
    (array([7., 1.]), 'tracking')
    """

    run: LocalizationRun
    map: OccupancyGrid
    reference: Trajectory | None
    errors: Errors | None
    """Of the poses that are not lost, as evo scores trajectory.tum."""
    bag_of: LaserLog | None = None
    """The scans, if `save` is to write them into a bag with the results."""

    optional_files = ("replay/*",)

    @property
    def sections(self) -> tuple[str, ...]:
        return ("start", "log", "motion", "laser", "filter") + ("fuse",) * self.settings.log.gyro

    @property
    def t(self) -> Array:
        """Each scan's stamp in seconds."""
        return self.run.t

    @property
    def poses(self) -> Array:
        """The robot's base in the map's frame: x, y and yaw, shape (n, 3)."""
        return self.run.poses

    @property
    def covariances(self) -> Array:
        """Shape (n, 3, 3)."""
        return self.run.covariances

    @property
    def status(self) -> Array:
        """Each row's "tracking", "uncertain" or "lost"."""
        return np.array(STATUSES)[self.run.status]

    @property
    def confidence(self) -> Array:
        """Each row's probability that the robot is within 1 m of its pose."""
        return self.run.confidence

    @property
    def trajectory(self) -> Trajectory:
        """The poses that are not lost, sorted by time."""
        return _found(self.run)

    def map_changes(self) -> MapChanges:
        """Where the scans keep disagreeing with the map."""
        return map_changes(self.run, ScanMatcher(walls_of(self.map), self.settings.laser))

    def lines(self) -> list[str]:
        summary, began = self.summary, self.t.min()
        lines = [f"{summary['scans']:,} scans over {summary['duration']:,.0f} s and {summary['distance']:,.0f} m."]
        longest = longest_stretches(summary["stretches"], PRINTED_STRETCHES)
        for one in longest:
            when = f"from {one['start'] - began:.1f} to {one['end'] - began:.1f} s"
            lines.append(f"  {one['status']} {when} near {one['x']:.1f},{one['y']:.1f}: {one['cause']}")
        if more := len(summary["stretches"]) - len(longest):
            lines.append(f"  and {more} shorter stretches, listed in summary.json")
        if self.errors:
            heading = np.degrees(summary["yaw_rmse"])
            lines.append(
                f"Error: RMSE {summary['rmse']:.3f} m, worst {summary['max_error']:.3f} m, heading {heading:.2f}°."
            )
        return [*lines, *(finding["message"] for finding in summary["findings"]), self._verdict()]

    def page(self) -> Page:
        title = f"Localization of {self.summary['log']}"
        return localization_page(
            title, self._verdict(), self.run, self.map, self.summary, self.map_changes(), self.reference, self.errors
        )

    def write(self, folder: Path) -> None:
        from wayfix.io.tables.table import write_table
        from wayfix.io.tum import write_tum

        # Rounded down, so that no row reads 0.9 without `tracking`, or 1 without being certain.
        sureness = {"status": self.status, "confidence": np.floor(self.confidence * 1e4) / 1e4, "fit": self.run.fit}
        columns = pose_columns(self.t, self.poses, self.covariances) | sureness
        decimals = dict.fromkeys(["x", "y", "yaw"], 6) | dict.fromkeys(["var_x", "cov_xy", "var_y", "var_yaw"], 10)
        write_table(folder / "estimates.csv", columns, decimals | {"confidence": 4, "fit": 3})
        write_tum(folder / "trajectory.tum", self.trajectory)
        if self.bag_of:
            from wayfix.io.ros.replay import write_replay_bag

            write_replay_bag(folder / "replay", self.run, self.bag_of, self.map)

    def _verdict(self) -> str:
        tracking, uncertain, lost = (self.summary[status] for status in STATUSES)
        shares = f"{tracking:.1%} of scans tracking, {uncertain:.1%} uncertain, {lost:.1%} lost."
        if lost > 0.5 or (tracking < 0.5 and lost > uncertain):
            return f"The robot was mostly lost: {shares}"
        return f"The robot was mostly unsure of its place: {shares}" if tracking < 0.5 else f"Localized: {shares}"


def localize(
    log: FilePath | LaserLog,
    map: FilePath | OccupancyGrid | None = None,
    start: ArrayLike | str | None = None,
    *,
    reference: FilePath | Trajectory | None = None,
    align: bool = False,
    particles: int | None = None,
    beams: int | None = None,
    every_scan: bool | None = None,
    sensor_model: str | None = None,
    smooth: bool | None = None,
    write_bag: bool = False,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Localization:
    """Find where a robot was at each scan of a bag, a CARMEN log or a `LaserLog`.

    Without a `map`, the bag's own /map is used. `start` is x, y and yaw at the first scan; without it, the map is
    searched. "initialpose" takes the bag's, and "uniform" spreads particles over free space. `reference` is a TUM file,
    a topic of the bag or a `Trajectory`. It only scores the result; `align` is for one in another frame. With
    `write_bag`, saving it also writes a ROS 2 bag to view.

    Poses are in the map's frame, in metres and radians.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> localize(run.log, run.map, run.start, reference=run.truth).summary["rmse"] < 0.03
    True
    """
    inputs = paths_among(settings, reference)
    changes = {"particles": particles, "beams": beams, "every_scan": every_scan, "sensor_model": sensor_model}
    changes = {f"filter.{name}": value for name, value in (changes | {"smooth": smooth}).items()}
    begin = {"start.method": start, "start.pose": UNSET} if isinstance(start, str) else {"start.pose": start}
    settings = resolve(settings, {"seed": seed, **begin, **changes})
    map = read_recorded_map(log) if map is None else map
    grid, scans = load_map(map), open_log(log, settings.log)
    if settings.log.gyro:
        from wayfix.jobs.fused_odometry import with_fused_odometry

        scans = with_fused_odometry(log, scans, settings)
    truth = None if reference is None else read_reference(reference, log, settings.log)
    given = read_initial_poses(log) if settings.start.pose is None and settings.start.method == "initialpose" else []
    if scans.choices:
        notices.info("Using " + "; ".join(f"{what}: {choice}" for what, choice in scans.choices.items()))

    run = replay(scans, grid, settings, threads, given)

    errors = _errors(run, truth) if truth else None
    findings = check_setup(run, scans, ScanMatcher(walls_of(grid), settings.laser), settings.log.clock_offset)
    if truth and errors:
        frame, left = errors.rigid_offset()
        where = "{:.3f},{:.3f},{:.4f}".format(*frame)
        if align:
            truth = Trajectory(truth.t, np.column_stack(compose(frame, truth.poses.T)))
            errors = _errors(run, truth)
            findings.append(Finding("aligned", f"The reference was aligned first: its frame lies at {where}."))
        elif errors.rmse > RIGID * max(left, grid.resolution):
            words = f"The error is mostly one rigid offset ({where}), as if the reference were in another frame"
            findings.append(Finding("reference_frame", f"{words}. With --align its RMSE is {left:.3f} m."))
    summary = {"log": Path(scans.name).name, **_describe(run), **(errors.summary() if errors else {})}
    summary |= {"findings": [finding._asdict() for finding in findings], "choices": scans.choices}
    inputs += (*scans.files, *map_files(map))
    extras: dict[str, Any] = {"reference": truth, "errors": errors, "bag_of": scans if write_bag else None}
    return Localization(summary=summary, settings=settings, inputs=inputs, run=run, map=grid, **extras)


def _found(run: LocalizationRun) -> Trajectory:
    return Trajectory(run.t[run.status != LOST], run.poses[run.status != LOST]).sorted()


def _errors(run: LocalizationRun, truth: Trajectory) -> Errors | None:
    """None if the robot was lost wherever there is a reference."""
    compare(Trajectory(run.t, run.poses), truth)  # refuses a reference on another clock
    with suppress(InputError):
        return compare(found, truth) if (found := _found(run)) else None
    return None


def _describe(run: LocalizationRun) -> dict[str, Any]:
    wheels = np.isfinite(run.odometry).any()
    strides = np.hypot(*np.diff(run.odometry[:, :2] if wheels else run.poses[run.status != LOST, :2], axis=0).T)
    fits = run.fit[~np.isnan(run.fit)]
    stretches = []
    for first, last, status, cause in run.stretches():
        # Where it was last known to be, or failing that, next known to be.
        known = first - 1 if first else min(last + 1, len(run.t) - 1)
        x, y = run.poses[known if run.status[known] == TRACKING else last, :2].tolist()
        when = {"start": float(run.t[first]), "end": float(run.t[last]), "scans": last - first + 1}
        stretches.append({"status": status, **when, "x": x, "y": y, "cause": cause.value})
    return {
        "scans": len(run.t),
        "duration": float(np.ptp(run.t)),
        "distance": float(strides[strides < 5].sum()),  # longer ones are odometry resets
        **{status: float(np.mean(run.status == code)) for code, status in enumerate(STATUSES)},
        "fit": float(fits.mean()) if len(fits) else 0.0,
        "stretches": stretches,
    }
