"""`wayfix localize`: lidar and odometry on an occupancy grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.calibration.setup_check import Finding, check_setup
from wayfix.console import notices
from wayfix.core.scans import LaserLog
from wayfix.core.status import LOST, RIGHT, STATUSES, TRACKING
from wayfix.core.trajectory import Trajectory
from wayfix.evaluation.accuracy import Errors, compare_found
from wayfix.evaluation.look_alikes import look_alikes
from wayfix.evaluation.map_changes import MapChanges, map_changes
from wayfix.geometry.polyline import leg_lengths
from wayfix.geometry.se2 import compose
from wayfix.io.logs import read_initial_poses, read_recorded_map, read_reference
from wayfix.io.maps import load_map, map_files
from wayfix.jobs.laser_logs import open_scans, say_choices
from wayfix.jobs.replay import replay
from wayfix.jobs.result import Result, concluded, paths_among, pose_columns
from wayfix.localization.run import LocalizationRun
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.walls import walls_of
from wayfix.registration.matcher import ScanMatcher
from wayfix.report import localization_words as words
from wayfix.report.localization import localization_page
from wayfix.report.page import Page
from wayfix.report.words import share
from wayfix.settings.file import UNSET, SettingsSource, resolve
from wayfix.typedefs import Array, FilePath

PRINTED_STRETCHES = 8
NEARLY_ALL = 0.95
"""The share of a run that must be tracking, right or scored for its figures to stand for the whole."""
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
        found = self.run.status != LOST
        return Trajectory(self.t[found], self.poses[found]).sorted()

    def map_changes(self) -> MapChanges:
        """Where the scans keep disagreeing with the map."""
        return map_changes(self.run, ScanMatcher(walls_of(self.map), self.settings.laser))

    def lines(self) -> list[str]:
        summary, began = self.summary, self.t.min()
        lines = [f"{summary['scans']:,} scans over {summary['duration']:,.0f} s and {summary['distance']:,.0f} m."]
        listed = words.listed_stretches(summary, self.run, PRINTED_STRETCHES)
        lines += [f"  {words.stretch_line(one, began)}" for one in listed]
        if more := len(summary["stretches"]) - len(listed):
            lines.append(f"  and {more} more stretches, listed in summary.json")
        if summary["look_alikes"]:
            lines.append(words.look_alike_line(summary["look_alikes"], began))
        if self.errors:
            part = f" over {share(self.errors.coverage)} of the scans" * (self.errors.coverage < 1)
            worst = f"worst {summary['max_error']:.3f} m, heading {np.degrees(summary['yaw_rmse']):.2f}°"
            lines.append(f"Error{part}: RMSE {summary['rmse']:.3f} m, {worst}.")
        return [*lines, *(finding["message"] for finding in summary["findings"]), words.verdict(summary)]

    def page(self) -> Page:
        return localization_page(self.run, self.map, self.summary, self.map_changes(), self.reference, self.errors)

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


@concluded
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
    grid, scans = load_map(map), open_scans(log, settings)
    truth = None if reference is None else read_reference(reference, log, settings.log)
    given = read_initial_poses(log) if settings.start.pose is None and settings.start.method == "initialpose" else []
    say_choices(scans)

    run = replay(scans, grid, settings, threads, given)

    errors = _errors(run, truth) if truth else None
    matcher = ScanMatcher(walls_of(grid), settings.laser)
    findings = check_setup(run, scans, matcher, settings)
    if truth and errors:
        frame, left = errors.rigid_offset()
        where = "{:.3f},{:.3f},{:.4f}".format(*frame)
        if align:
            truth = Trajectory(truth.t, np.column_stack(compose(frame, truth.poses.T)))
            errors = _errors(run, truth)
            findings.append(Finding("aligned", f"The reference was aligned first: its frame lies at {where}."))
        elif errors.rmse > RIGID * max(left, grid.resolution):
            offset = f"The error is mostly one rigid offset ({where}), as if the reference were in another frame"
            findings.append(Finding("reference_frame", f"{offset}. With --align its RMSE is {left:.3f} m."))
    if truth and (scored := errors.coverage if errors else 0.0) < NEARLY_ALL:
        notices.warning(
            f"The errors cover only {share(scored)} of the scans: in the rest the robot was lost, or had no reference."
        )
    started = settings.start.pose is not None or any(pose.t <= run.t[0] for pose in given)
    summary: dict[str, Any] = {
        "log": Path(scans.name).name,
        "map": next((path.name for path in paths_among(map)), None),
    }
    summary |= _describe(run) | (errors.summary() if errors else {})
    alike = look_alikes(run, matcher) if started else None
    summary |= {"look_alikes": alike and {"poses": alike.poses.tolist(), "ruled_out": alike.ruled_out}}
    summary["seconds_searching"] = 0.0 if started else _until_sure(run)
    summary |= {"doubts": _doubts(run, findings, errors, searched=not started)}
    summary |= {"findings": [finding._asdict() for finding in findings], "choices": scans.choices}
    inputs += (*scans.files, *map_files(map))
    extras: dict[str, Any] = {"reference": truth, "errors": errors, "bag_of": scans if write_bag else None}
    return Localization(summary=summary, settings=settings, inputs=inputs, run=run, map=grid, **extras)


def _errors(run: LocalizationRun, truth: Trajectory) -> Errors | None:
    return compare_found(Trajectory(run.t, run.poses), run.status == LOST, truth)


def _describe(run: LocalizationRun) -> dict[str, Any]:
    wheels = np.isfinite(run.odometry).any()
    strides = leg_lengths(run.odometry if wheels else run.poses[run.status != LOST])
    fits, stretches = run.fit[~np.isnan(run.fit)], list(_stretches(run))
    return {
        "scans": len(run.t),
        "duration": float(np.ptp(run.t)),
        "distance": float(strides[strides < 5].sum()),  # longer ones are odometry resets
        **{status: float(np.mean(run.status == code)) for code, status in enumerate(STATUSES)},
        "seconds_lost": float(sum(one["end"] - one["start"] for one in stretches if one["status"] == "lost")),
        "fit": float(fits.mean()) if len(fits) else 0.0,
        "stretches": stretches,
    }


def _until_sure(run: LocalizationRun) -> float:
    sure = np.flatnonzero(run.status == TRACKING)
    return float(run.t[sure[0] if len(sure) else -1] - run.t[0])


def _stretches(run: LocalizationRun) -> Iterator[dict[str, Any]]:
    """Each lasts until the scan after it, and lies where the robot was last sure of its place."""
    sure = np.maximum.accumulate(np.where(run.status == TRACKING, np.arange(len(run.t)), -1))
    for one in run.stretches():
        known = sure[one.first]
        if known < 0 and one.status == "uncertain":
            known = one.last
        x, y = run.poses[known, :2].tolist() if known >= 0 else (None, None)
        start = float(run.t[one.first])
        when = {"start": start, "end": max(start, float(run.t[: one.last + 2][-1])), "scans": one.scans}
        yield {"status": one.status, **when, "x": x, "y": y, "cause": one.cause.value}


def _doubts(run: LocalizationRun, findings: list[Finding], errors: Errors | None, *, searched: bool) -> list[str]:
    """Why the run as a whole is not to be trusted. Finding an unknown start is none, unless it took most of it."""
    sure, doubts = run.status == TRACKING, []
    if sure[sure.argmax() * searched :].mean() < NEARLY_ALL or words.mostly_unsure(sure.mean()):
        doubts.append("only in part")
    if any(finding.kind not in ("aligned", "reference_frame") for finding in findings):
        doubts.append("the set-up looks wrong")
    if errors and (errors.position[np.isin(errors.t, run.t[sure])] > RIGHT).sum() > (1 - NEARLY_ALL) * len(errors.t):
        doubts.append(f"the reference is often over {RIGHT:g} m from where it was sure")
    return doubts
