"""Localize from odometry and sightings of known landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.core.sightings import LandmarkLog
from wayfix.core.status import LOST, RIGHT, STATUSES, TRACKING
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError, way_out
from wayfix.evaluation.accuracy import Errors, compare_found
from wayfix.evaluation.consistency import DOUBTFUL_SHARE, inside_ellipses, nis_summary
from wayfix.filters.beliefs import Gaussian
from wayfix.geometry.se2 import transform
from wayfix.io.landmark_logs import read_landmark_log
from wayfix.io.tables.table import write_table
from wayfix.io.tum import read_tum, write_tum
from wayfix.jobs.result import Result, concluded, paths_among, pose_columns
from wayfix.landmark_localization.constants import FAULTS, UNCALIBRATED, calibrate, implausible, robot_of
from wayfix.landmark_localization.drive import Drive
from wayfix.landmark_localization.filter import LandmarkTrack, localize
from wayfix.numerics.series import runs_of
from wayfix.report.accuracy import add_errors, error_facts
from wayfix.report.kalman import add_constants, landmark_figure, nis_figure
from wayfix.report.page import Page
from wayfix.report.words import share
from wayfix.settings.file import Settings, SettingsSource, resolve
from wayfix.settings.landmarks import LandmarkSettings
from wayfix.typedefs import Array, FilePath, Pose

MOST_LISTED = 5
SKIPPED = {
    "unknown": "of unknown landmarks",
    "other_robots": "of other robots",
    "screened": "screened out",
    "outside": "outside the run's time",
}


@dataclass(kw_only=True, repr=False, eq=False)
class LandmarkResult(Result):
    """A row for each odometry record from the start on, in the log's order.

    `poses` (n, 3) are x, y and yaw in the landmarks' frame, in metres and radians, with `covariances` (n, 3, 3).

    >>> log = LandmarkLog([[0, 1.0, 0], [2, 0, 0]], [[1, 4.0, 0]], ["post"], {"post": (5, 0)})
    >>> landmarks(log, start=(0, 0, 0)).poses.shape
    (2, 3)
    """

    t: Array
    poses: Array
    """x, y and yaw, shape (n, 3)."""
    covariances: Array
    """Shape (n, 3, 3)."""
    errors: Errors | None
    """Against the reference, or else the log's truth."""
    reference: Trajectory | None
    log: LandmarkLog
    drive: Drive
    """What the filter was given, with times counted from `began`."""
    began: float
    fix: LandmarkTrack

    sections = ("start", "landmarks")

    @property
    def status(self) -> Array:
        """For each row, "tracking", "uncertain" or "lost"."""
        return np.array(STATUSES)[self.fix.status]

    @property
    def trajectory(self) -> Trajectory:
        """The poses that are not lost, with their times."""
        kept = self.fix.status != LOST
        return Trajectory(self.t[kept], self.poses[kept])

    @cached_property
    def dead_reckoning(self) -> Array:
        """Poses by the odometry alone, as reported."""
        return localize(self.drive, self.t - self.began, robot_of(LandmarkSettings(filter="none"))).poses

    def lines(self) -> list[str]:
        summary, lines = self.summary, []
        if summary["learned"]:
            lines.append("Learned: " + ", ".join(f"{name} {value:g}" for name, value in summary["learned"].items()))
        if skipped := [
            f"{summary['skipped'][key]:,} {words}" for key, words in SKIPPED.items() if summary["skipped"][key]
        ]:
            lines.append(f"Sightings skipped: {', '.join(skipped)}.")
        lines += self._warnings()
        verdict = (
            f"{len(self.t):,} poses from {summary['sightings']:,} sightings; {summary['outliers']:,} were outliers."
        )
        if not summary["sightings"]:
            verdict = f"{len(self.t):,} poses by dead reckoning, with no sighting."
        if summary["doubts"]:
            doubts = " and ".join(summary["doubts"])
            verdict = f"Do not trust this track: {doubts}; check the start, units and signs. {verdict}"
        if unsure := [f"{share(summary[name])} {name}" for name in STATUSES[1:] if summary[name]]:
            verdict += f" Poses: {', '.join(unsure)}."
        if self.errors:
            part = f", over {share(self.errors.coverage)} of the run" * (self.errors.coverage < 1)
            verdict += f" RMSE {self.errors.rmse:.3f} m{part}."
        return [*lines, verdict]

    def _warnings(self) -> list[str]:
        warnings, failures = [], self.summary["odometry_failures"]
        if delay := self.summary["learned"].get("sighting_delay"):
            warnings.append(
                f"Sightings are stamped {abs(delay):.2f} s {'late' if delay > 0 else 'early'}. This was corrected, "
                "taking the odometry's clock to be right."
            )
        if failures:
            spans = ", ".join(f"{one['from']:.1f} to {one['to']:.1f}" for one in failures[:MOST_LISTED])
            more = f", and {len(failures) - MOST_LISTED:,} more times" * (len(failures) > MOST_LISTED)
            warnings.append(f"Sightings contradicted the odometry, or the start, from {spans} s into the run{more}.")
        return warnings

    def page(self) -> Page:
        page, summary, fix = Page("Localization from landmarks", self.lines()[-1]), self.summary, self.fix
        for warning in self._warnings():
            page.warning(warning)
        facts = {"Sightings used": f"{summary['sightings']:,}", "Outliers": f"{summary['outliers']:,}"}
        facts |= {name.capitalize(): share(summary[name]) for name in STATUSES}
        if self.errors:
            facts |= error_facts(self.errors) | {"Truth inside 95% ellipse": f"{summary['inside_95']:.0%}"}
        order = np.argsort(self.t, kind="stable")
        robot = robot_of(self.settings.landmarks)
        filtered = self.settings.landmarks.filter != "none"
        t, ranges, bearings = self.drive.sightings[fix.weights < 1, :3].T
        seen_from = Trajectory(self.t, self.poses).at(t + self.began - robot.sighting_delay)
        outliers = transform(seen_from.T, ranges * np.cos(bearings), ranges * np.sin(bearings))
        truth = None
        if self.reference:
            truth = self.reference.poses[(self.reference.t >= self.began) & (self.reference.t <= self.t.max())]
        reckoned = self.dead_reckoning[order] if filtered else None
        paths = (self.poses[order], self.covariances[order], reckoned, truth, np.column_stack(outliers))
        page.facts(facts).figures(landmark_figure(self.log.landmarks, *paths, self.status[order]))
        if self.errors:
            add_errors(page, self.errors, self.began)
        if summary["sightings"]:
            figure = nis_figure("Sightings", self.drive.sightings[:, 0], fix.nis, fix.degrees, fix.weights)
            caption = "At most one sighting in twenty should lie above the line; fewer do where repeats count for less."
            page.heading("How well sightings were predicted").figures(figure, caption=caption)
        page.table(["sightings skipped", "count"], [(words, summary["skipped"][key]) for key, words in SKIPPED.items()])
        constants = {name: getattr(robot, name) for name in UNCALIBRATED | FAULTS}
        add_constants(page, self.settings.landmarks, constants, summary["learned"])
        return page

    def write(self, folder: Path) -> None:
        columns = pose_columns(self.t, self.poses, self.covariances) | {"status": self.status}
        write_table(folder / "estimates.csv", columns, {"x": 6, "y": 6, "yaw": 6})
        write_tum(folder / "trajectory.tum", self.trajectory)


@concluded
def landmarks(
    log: FilePath | LandmarkLog,
    *,
    robot: int | None = None,
    start: Pose | Sequence[float] | Array | None = None,
    start_time: float | None = None,
    filter: str | None = None,
    smooth: bool | None = None,
    ignore: Sequence[str | int] | None = None,
    reference: FilePath | Trajectory | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> LandmarkResult:
    """Localize a robot that is at `start` at `start_time`. `filter` is "ukf", "ekf", "particle" or "none".

    `log` is an MRCLAM folder, a folder of tables, or arrays. The robot's constants that the settings leave out are
    learned from the odometry and sightings. Truth and `reference` only score.

    `start` is x, y and yaw in the landmarks' frame, in metres and radians.

    >>> log = LandmarkLog([[0, 1.0, 0], [2, 0, 0]], [[1, 4.0, 0]], ["post"], {"post": (5, 0)})
    >>> round(landmarks(log, start=(0, 0, 0)).poses[-1, 0])
    2
    """
    changes = {"robot": robot, "start_time": start_time, "filter": filter, "smooth": smooth, "ignore": ignore}
    resolved = resolve(
        settings, {"seed": seed, "start.pose": start} | {f"landmarks.{k}": v for k, v in changes.items()}
    )
    inputs, options = paths_among(reference, settings), resolved.landmarks
    if not isinstance(log, LandmarkLog):
        log, files = read_landmark_log(log, options.robot)
        inputs += tuple(files)
    if not (reference is None or isinstance(reference, Trajectory)):
        reference = read_tum(reference)
    began = _start_time(log, options)
    drive, skipped = _drive_of(log, resolved, began)
    learned = calibrate(drive, options, threads) if options.learn else {}
    resolved = resolve(resolved, {f"landmarks.{name}": value for name, value in learned.items()})
    t = log.odometry[log.odometry[:, 0] >= began, 0]
    fix = localize(drive, t - began, robot_of(resolved.landmarks), resolved.seed)

    summary: dict[str, Any] = {"poses": len(t), "sightings": len(drive.sightings), "skipped": skipped}
    summary |= nis_summary(fix.nis, fix.degrees, fix.weights) | {
        "log_likelihood": fix.log_likelihood,
        "learned": learned,
    }
    summary |= dict(zip(STATUSES, (np.bincount(fix.status, minlength=len(STATUSES)) / len(t)).tolist(), strict=True))
    summary["odometry_failures"] = _failures(t - began, fix)
    absurd = implausible(learned, drive.usual_range)
    summary["doubts"] = [f"{name} is far from any usual value" for name in absurd[:1]]
    if summary["outliers"] > DOUBTFUL_SHARE * summary["sightings"]:
        summary["doubts"].append("too many sightings do not fit")
    if fix.failed.mean() > DOUBTFUL_SHARE:
        summary["doubts"].append("the sightings often contradict the odometry")
    if summary["lost"] > DOUBTFUL_SHARE:
        summary["doubts"].append("the robot is often lost")
    elif summary["tracking"] < DOUBTFUL_SHARE:
        summary["doubts"].append(f"the robot is seldom placed to within {RIGHT:g} m")
    if reference is None and log.truth and ((t >= log.truth.t.min()) & (t <= log.truth.t.max())).any():
        reference = log.truth
    errors = None if reference is None else compare_found(Trajectory(t, fix.poses), fix.status == LOST, reference)
    if errors:
        order = np.argsort(t, kind="stable")
        rows = order[np.searchsorted(t[order], errors.t)]
        summary |= errors.summary() | {"inside_95": inside_ellipses(errors.offsets[:, :2], fix.covariances[rows])}
    return LandmarkResult(
        summary=summary, settings=resolved, inputs=inputs, t=t, poses=fix.poses, covariances=fix.covariances,
        errors=errors, reference=reference, log=log, drive=drive, began=began, fix=fix,
    )  # fmt: skip


def _failures(t: Array, fix: LandmarkTrack) -> list[dict[str, float]]:
    """The stretches that are not `tracking`, and in which odometry had at some time likelier failed than not."""
    order = np.argsort(t, kind="stable")
    spans = [order[first:stop] for first, stop in runs_of(fix.status[order] != TRACKING)]
    return [{"from": float(t[rows[0]]), "to": float(t[rows[-1]])} for rows in spans if fix.failed[rows].max() > 0.5]


def _start_time(log: LandmarkLog, options: LandmarkSettings) -> float:
    first, last = log.odometry[:, 0].min(), log.odometry[:, 0].max()
    began = float(first if options.start_time is None else options.start_time)
    if not first - max(last - first, 60) <= began <= last:
        raise InputError(f"--from {began:g} is not on the log's clock, which runs from {first:.3f} to {last:.3f} s")
    return began


def _drive_of(log: LandmarkLog, settings: Settings, began: float) -> tuple[Drive, dict[str, int]]:
    """What the filter may use, and how many sightings were left out for each reason."""
    start, options = settings.start, settings.landmarks
    if start.pose is None:
        raise InputError("landmarks needs the robot's first pose: give --start X,Y,YAW")
    for name in {*options.ignore, *options.max_ranges} - set(log.landmarks):
        raise InputError(f"settings: no landmark is named {name}; {way_out(name, log.landmarks):.200}")
    names, which = np.unique(log.seen, return_inverse=True)
    places = np.reshape([log.landmarks.get(name, (np.nan, np.nan)) for name in names], (-1, 2))[which]
    limits = np.array([options.max_ranges.get(name, options.max_range or np.inf) for name in names])[which]
    t, ranges, _ = log.sightings.T
    reasons = {
        "other_robots": np.isin(log.seen, list(log.others)),
        "unknown": np.isnan(places[:, 0]),
        "outside": (t < began) | (t > log.odometry[:, 0].max()),
        "screened": np.isin(log.seen, options.ignore) | (ranges > limits) | (ranges <= 0),
    }
    kept, skipped = np.full(len(t), options.filter != "none"), {}
    for reason, rows in reasons.items():
        skipped[reason] = int((kept & rows).sum())
        kept &= ~rows
    if len(t) and len(t) in (skipped["unknown"], skipped["outside"]) and options.start_time is None:
        cause = "names a known landmark" if skipped["unknown"] else "falls within the odometry's times"
        raise InputError(f"none of the {len(t):,} sightings {cause}; for dead reckoning, give --filter none")
    odometry, sightings = (
        rows[np.argsort(rows[:, 0], kind="stable")] - began * np.eye(1, rows.shape[1])
        for rows in (log.odometry, np.column_stack([log.sightings, places])[kept])
    )
    belief = Gaussian(start.pose, np.square([start.position_std, start.position_std, start.yaw_std]))
    return Drive(belief, odometry, sightings), skipped
