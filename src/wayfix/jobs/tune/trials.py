"""Localizing a robot's logs under one set of settings after another, and scoring each."""

from dataclasses import dataclass, replace

import numpy as np

from wayfix.calibration.laser_fit import held_out_likelihood
from wayfix.calibration.matched_track import MatchedTrack, held_rows, joined, match_track
from wayfix.calibration.odometry_check import clock_offset
from wayfix.calibration.odometry_fit import LONG, held_out_errors
from wayfix.calibration.setup_check import motions_of
from wayfix.core.scans import LaserLog
from wayfix.core.status import LOST, TRACKING
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.jobs.laser_logs import open_scans
from wayfix.jobs.localize import localize
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.walls import walls_of
from wayfix.registration.matcher import ScanMatcher
from wayfix.settings.file import Settings, resolve
from wayfix.typedefs import Array, FilePath

Log = FilePath | LaserLog

LEAST_FITTING = 0.25
"""The share of a log's scans that must fit the map for it to be learned from."""
LESS_TRACKING, MORE_MISFIT = 0.005, 0.003
"""Past these, new settings do harm."""
HARMLESS = ("clock_offset", "reference_frame")
"""Findings that leave a log fit to learn from."""
LEAST_SPANS = 5 * LONG
"""The overlapping spans of held-out motion that their median needs."""


@dataclass
class TuningTrial:
    """The logs, localized under some settings."""

    settings: Settings
    track: MatchedTrack
    rough_offset: float
    errors: Array
    """Against the references, at held-out scans."""

    def harms(self, before: "TuningTrial") -> bool:
        new, old = self.track, before.track
        tracking = np.mean(new.status == TRACKING) - np.mean(old.status == TRACKING)
        return bool(tracking < -LESS_TRACKING or new.misfit.mean() > old.misfit.mean() + MORE_MISFIT)

    def held_out(self, resolution: float, map_std: float) -> dict[str, float]:
        track, held = self.track, self.track.held
        position, heading, covered = held_out_errors(track, self.settings.motion)
        figures = {
            "tracking": _mean(track.status[held] == TRACKING),
            "lost": _mean(track.status[held] == LOST),
            "fit": _mean(track.hits[held]),
            "position_drift": _median(position),
            "heading_drift": _median(heading),
            "heading_covered": _mean(covered) if len(covered) >= LEAST_SPANS else np.nan,
            "range_log_likelihood": held_out_likelihood(track.beams, self.settings.laser, resolution, map_std),
        }
        return figures | ({"rmse": _mean(self.errors**2) ** 0.5} if len(self.errors) else {})


class TuningTrials:
    """Tries settings on the logs. Every trial is judged by one matcher, so that their fits compare."""

    def __init__(
        self, logs: list[tuple[Log, Trajectory | None]], grid: OccupancyGrid, given: Settings, threads: int | None
    ) -> None:
        self._logs, self._grid, self._threads = logs, grid, threads
        self._matcher = ScanMatcher(walls_of(grid), given.laser)
        self.skipped: list[str] = []
        self.first = self._last = self._run(given, screen=True)

    def trial(self, settings: Settings) -> TuningTrial:
        if settings != self._last.settings:
            self._last = self.first if settings == self.first.settings else self._run(settings, screen=False)
        return self._last

    def _run(self, settings: Settings, *, screen: bool) -> TuningTrial:
        tracks, offsets, errors = [], [], [np.zeros(0)]
        for entry in list(self._logs):
            log, reference = entry
            scans = open_scans(log, settings)
            source, plain, start = log, settings, settings.tune.start
            if not screen and settings.start.method != "initialpose":  # say what was read only once
                source, plain = replace(scans, choices={}), resolve(settings, {"log": {}})
            result = localize(source, self._grid, start, reference=reference, settings=plain, threads=self._threads)
            track = match_track(result.run, scans, self._matcher, 1 / len(self._logs))
            findings = [one["message"] for one in result.summary["findings"] if one["kind"] not in HARMLESS]
            if screen and (findings or track.good.mean() < LEAST_FITTING):
                cause = " ".join(findings) or "Too few of its scans fit the map; check it with wayfix localize."
                self.skipped.append(f"{scans.name}: not learned from. {cause}")
                self._logs = [other for other in self._logs if other is not entry]
                continue
            tracks.append(track)
            offsets.append(clock_offset(motions_of(result.run)) or 0.0)
            if result.errors:
                errors.append(result.errors.position[np.isin(result.errors.t, result.t[held_rows(len(result.t))])])
        if not tracks:
            raise InputError(self.skipped[0])
        return TuningTrial(settings, joined(tracks), float(np.median(offsets)), np.concatenate(errors))


def _mean(values: Array) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def _median(values: Array) -> float:
    return float(np.median(values)) if len(values) >= LEAST_SPANS else np.nan
