"""Track one object from lidar and radar returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.core.detections import Detections, Labels
from wayfix.core.sightings import TrackLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.accuracy import Errors, compare
from wayfix.evaluation.consistency import DOUBTFUL_SHARE, nis_summary
from wayfix.evaluation.return_checks import holds_several, radar_doubts
from wayfix.io.returns import read_returns
from wayfix.io.tables.table import write_table
from wayfix.io.tum import read_tum
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.report.accuracy import add_errors, error_facts
from wayfix.report.kalman import add_constants, add_track
from wayfix.report.page import Page
from wayfix.settings.file import Settings, SettingsSource, resolve
from wayfix.tracking.single.filter import ObjectFilter, Track
from wayfix.tracking.single.learning import constants_in_use, learn_constants
from wayfix.typedefs import Array, FilePath

STATE = ("x", "y", "vx", "vy", "yaw", "yaw_rate")
USELESS_BEARING_STD = 0.5
"""Bearings in degrees, or with the wrong sign, are explained away by such a noise [rad]."""


@dataclass(kw_only=True, repr=False, eq=False)
class TrackResult(Result):
    """A row for each return, in the log's order.

    `states` (n, 6) are x, y, vx, vy, yaw and yaw rate in the sensor's frame, in metres, seconds and radians.

    >>> t = np.arange(50) / 10
    >>> track(TrackLog(t, np.zeros(50), np.column_stack([2 * t, t + 5, t * np.nan]))).states.shape
    (50, 6)
    """

    log: TrackLog
    track: Track
    errors: Errors | None
    """Against the reference, if one was given."""

    sections = ("track",)

    @property
    def t(self) -> Array:
        """Each return's time in seconds."""
        return self.log.t

    @property
    def states(self) -> Array:
        """x, y, vx, vy, yaw and yaw rate, shape (n, 6)."""
        return self.track.states

    @property
    def covariances(self) -> Array:
        """Of the position, shape (n, 2, 2)."""
        return self.track.covariances

    def lines(self) -> list[str]:
        summary = self.summary
        source = "Learned noise" if summary["learned"] else "Noise"
        lines = [f"{source}: " + ", ".join(f"{name} {value:g}" for name, value in summary["noise"].items())]
        counts = [f"{key}: {summary[key]:,}" for key in ("outliers", "unused", "restarts") if summary[key]]
        verdict = f"Tracked {summary['returns']:,} returns" + (f" ({', '.join(counts)})." if counts else ".")
        if summary["doubts"]:
            cure = "check the units, signs and clocks, and for several objects give --many"
            verdict = f"Do not trust this track: {' and '.join(summary['doubts'])}; {cure}. {verdict}"
        if "truth_rmse" in summary:
            verdict += " RMSE: " + ", ".join(f"{name} {rmse:.3f}" for name, rmse in summary["truth_rmse"].items()) + "."
        return [*lines, verdict + (f" RMSE against the reference: {self.errors.rmse:.3f} m." if self.errors else "")]

    def page(self) -> Page:
        page, summary = Page("Lidar and radar track", self.lines()[-1]), self.summary
        facts = {"Returns": f"{summary['returns']:,}", "Outliers": f"{summary['outliers']:,}"}
        for name, rmse in summary.get("truth_rmse", {}).items():
            facts[f"RMSE of {name}"] = f"{rmse:.3f} {'m/s' if 'v' in name else 'm'}"
        page.facts(facts | (error_facts(self.errors) if self.errors else {}))
        # A long log is drawn from evenly spaced stretches, and all its outliers.
        shown = np.flatnonzero(
            (np.arange(len(self.t)) // 2 % (len(self.t) // 10_000 + 1) == 0) | (self.track.weights < 1)
        )
        shown = shown[np.argsort(self.t[shown], kind="stable")]
        add_track(page, self.log[shown], self.track[shown])
        if self.errors:
            add_errors(page, self.errors, self.t.min())
        add_constants(page, self.settings.track, summary["noise"], summary["learned"])
        return page

    def write(self, folder: Path) -> None:
        covariance = self.covariances
        rest = dict(zip(STATE[2:], self.states.T[2:], strict=True))
        rest |= {"var_x": covariance[:, 0, 0], "cov_xy": covariance[:, 0, 1], "var_y": covariance[:, 1, 1]}
        # Seven digits are plenty for all but time and place, and are quicker to write.
        columns = {name: column.astype(np.float32) for name, column in rest.items()}
        place = {"t": self.t, "x": self.states[:, 0], "y": self.states[:, 1]}
        write_table(folder / "estimates.csv", place | columns, {"x": 6, "y": 6})


@concluded
def track(
    log: FilePath | TrackLog | Detections,
    *,
    many: bool | None = None,
    ego: FilePath | Trajectory | None = None,
    only: Sequence[str] | None = None,
    filter: str | None = None,
    model: str | None = None,
    smooth: bool | None = None,
    reference: FilePath | Trajectory | Labels | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Any:
    """Track one object, which gives a `TrackResult`; or with `many`, all that a detector finds, a `MultiTrackResult`.

    For one object, `filter` is "ukf" or "ekf", `model` is "ctrv" or "cv", and `reference` is its trajectory. For many,
    `ego` has the vehicle's poses, `only` names the classes to keep, and `reference` has labels.

    Constants that the settings leave out are learned from a bounded part of the log. Truth and `reference` only score.

    >>> t = np.arange(50) / 10
    >>> track(TrackLog(t, np.zeros(50), np.column_stack([2 * t, t + 5, t * np.nan]))).states[-1, 2:4].round(1)
    array([2., 1.])
    """
    changes = {
        "many": many or (isinstance(log, Detections) or None),
        "filter": filter,
        "model": model,
        "smooth": smooth,
    }
    resolved = resolve(settings, {"seed": seed, "tracker.only": only} | {f"track.{k}": v for k, v in changes.items()})
    result: Result
    if resolved.track.many and many is not False:
        if isinstance(log, TrackLog) or isinstance(reference, Trajectory) or model == "ctrv":
            raise InputError("many objects are tracked from Detections, at constant velocity, and scored by Labels")
        from wayfix.jobs.track_many import track_many  # a tenth of a second that one object does not need

        result = track_many(log, ego, reference, resolved, threads)
    elif isinstance(log, Detections) or isinstance(reference, Labels) or ego is not None or only is not None:
        raise InputError("--ego, --only and labels are for many objects; give --many")
    else:
        result = _track_one(log, reference, resolve(resolved, {"track.many": False}))
    result.inputs += paths_among(settings)
    return result


def _track_one(log: FilePath | TrackLog, reference: FilePath | Trajectory | None, resolved: Settings) -> TrackResult:
    inputs, options = paths_among(log, reference), resolved.track
    returns = log if isinstance(log, TrackLog) else read_returns(log)
    if not (reference is None or isinstance(reference, Trajectory)):
        reference = read_tum(reference)
    values = returns.values.copy()
    # A radar that reports no range has seen nothing, and a bearing means nothing at the sensor itself.
    values[returns.radar & (values[:, 0] <= 0)] = np.nan
    if options.sensors != "both":
        values[returns.radar != (options.sensors == "radar")] = np.nan
    usable = TrackLog(returns.t, returns.radar, values)
    source = "the log" if isinstance(log, TrackLog) else log
    if not usable.is_fix.any():
        raise InputError(f"{source}: no return in use has a lidar's x and y, or a radar's range and bearing")
    order = np.argsort(returns.t, kind="stable") if (np.diff(returns.t) < 0).any() else slice(None)
    if holds_several(usable[order]):
        raise InputError(f"{source}: several objects are seen at once; to track them all, give --many")

    learned = learn_constants(usable[order], options)
    resolved = resolve(resolved, {f"track.{name}": value for name, value in learned.items()})
    follower = ObjectFilter(resolved.track)
    followed = follower.follow(usable[order])
    followed = followed if isinstance(order, slice) else followed[np.argsort(order)]

    summary: dict[str, Any] = {
        "returns": len(returns),
        "unused": int(np.isnan(values).all(1).sum()),
        "restarts": int((usable.is_fix & (followed.degrees == 0)).sum()) - 1,
        **nis_summary(followed.nis, followed.degrees, followed.weights),
        "log_likelihood": float(followed.log_likelihoods.sum()),
        "noise": {name: getattr(follower.constants, name) for name in constants_in_use(usable, options)},
        "learned": learned,
    }
    doubts = {
        "too many returns do not fit": summary["outliers"] > DOUBTFUL_SHARE * max(len(returns) - summary["unused"], 20),
        "the radar's bearings say almost nothing": learned.get("bearing_std", 0) > USELESS_BEARING_STD,
    }
    summary["doubts"] = [words for words, holds in doubts.items() if holds]
    summary["doubts"] = summary["doubts"] or radar_doubts(usable[order], followed[order])
    if returns.truth is not None:
        offsets = {name: followed.states[:, i] - returns.truth[:, i] for i, name in enumerate(STATE[:4])}
        known = {name: offset[np.isfinite(offset)] for name, offset in offsets.items()}
        summary["truth_rmse"] = {name: float(np.sqrt(np.mean(one**2))) for name, one in known.items() if len(one)}
    errors = None if reference is None else compare(Trajectory(returns.t, followed.states[:, [0, 1, 4]]), reference)
    summary |= errors.summary() if errors else {}
    return TrackResult(summary=summary, settings=resolved, inputs=inputs, log=returns, track=followed, errors=errors)
