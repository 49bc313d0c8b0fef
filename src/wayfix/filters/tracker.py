"""One object from lidar and radar returns."""

from dataclasses import dataclass, fields
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from wayfix.core.beliefs import Gaussian
from wayfix.core.sightings import TrackLog
from wayfix.core.types import Array
from wayfix.filters.kalman import KalmanFilter
from wayfix.filters.learning import learn
from wayfix.filters.schedule import Estimates, Readings
from wayfix.models.model import Motion, Sensor
from wayfix.models.tracked import (
    RADAR,
    STRAIGHT,
    TURNING,
    constant_turn,
    constant_velocity,
    radar_of_straight,
    radar_of_turning,
)
from wayfix.settings.track import TrackSettings

USUAL_NOISE = {
    "speed_std": 0.5, "yaw_rate_std": 0.3, "yaw_std": 0.05,
    "lidar_std": 0.15, "range_std": 0.3, "bearing_std": 0.03, "rate_std": 0.3,
}  # fmt: skip
LEARNING_RETURNS, LEAST_RETURNS = 2000, 20
KNOWN_HEADING = 0.35
"""CTRV takes over when the heading's deviation falls below this [rad]."""
START_YAW_RATE_STD = 0.3
UNKNOWN_VARIANCE = 1e6
LONG_GAP, LONG_GAP_STEPS = 5.0, 20
"""After a silence of so many seconds, and so many of the log's mean steps, the track begins afresh."""


@dataclass
class Track:
    """A row for each return."""

    states: Array
    """x, y, vx, vy, yaw and yaw rate."""
    covariances: Array
    """Of the position, (n, 2, 2)."""
    nis: Array
    degrees: Array
    weights: Array
    log_likelihoods: Array

    def __getitem__(self, rows: Any) -> "Track":
        return Track(*(getattr(self, field.name)[rows] for field in fields(self)))


def follow(log: TrackLog, options: Any) -> Track:
    """Filter a log whose times rise and that has a fix, under `options` that hold every noise."""
    fixes = np.flatnonzero(np.isfinite(log.values[:, 0] + log.values[:, 1]))
    t = log.t[fixes]
    long = np.flatnonzero(np.diff(t) > LONG_GAP)
    long = long[(t[long + 1] - t[long]) * long > LONG_GAP_STEPS * (t[long] - t[0]) + LONG_GAP * long]
    starts = [fixes[0], *fixes[long[t[long] > t[0]] + 1], len(log)]
    tracks = [track for begin, end in pairwise(starts) for track in _follow_from_fix(log[begin:end], options)]
    blank = tracks[0][np.zeros(fixes[0], int)]
    if not options.smooth:  # before the first fix nothing is known, and later returns must not show through
        blank.states[:], blank.covariances[:] = 0.0, np.eye(2) * UNKNOWN_VARIANCE
    return Track(*(np.concatenate([getattr(one, field.name) for one in (blank, *tracks)]) for field in fields(Track)))


def _follow_from_fix(log: TrackLog, options: Any) -> list[Track]:
    """CTRV cannot start blind: at zero speed its heading has no effect, so no return could correct it. The track begins
    at constant velocity, and changes model at the first return that leaves the heading known.
    """
    start, count = _first_fix(log, options), 64
    if options.model == "cv":
        return [_track_of(_run(log, start, log.t[0], options, options.smooth, used=1))]
    while True:
        straight = _run(log[:count], start, log.t[0], options, smooth=False, used=1)
        known = np.flatnonzero(_heading_variance(straight) < KNOWN_HEADING**2)
        if len(known) or count >= len(log):
            break
        count *= 8
    taken = known[0] + 1 if len(known) else len(log)
    head = _run(log[: taken + 16], start, log.t[0], options, smooth=True, used=1) if options.smooth else straight
    tracks = [_track_of(head)[:taken]]
    if taken < len(log):
        belief = _as_turning(straight.mean[taken - 1], straight.covariance[taken - 1])
        tracks.append(_track_of(_run(log[taken:], belief, log.t[taken - 1], options, options.smooth)))
    return tracks


def _first_fix(log: TrackLog, options: Any) -> Gaussian:
    covariance = np.diag([options.lidar_std**2] * 2 + [options.start_speed_std**2] * 2)
    mean = np.append(log[:1].positions(), [0.0, 0.0])
    if log.radar[0]:
        distance, bearing, rate = log.values[0]
        along, across = np.array([[np.cos(bearing), np.sin(bearing)], [-np.sin(bearing), np.cos(bearing)]])
        sideways = (distance**2 + options.range_std**2) * options.bearing_std**2
        covariance[:2, :2] = options.range_std**2 * np.outer(along, along) + sideways * np.outer(across, across)
        if np.isfinite(rate):
            mean[2:] = rate * along
            doubt = options.rate_std**2 + (options.start_speed_std * options.bearing_std) ** 2
            covariance[2:, 2:] = doubt * np.outer(along, along) + covariance[2, 2] * np.outer(across, across)
    return Gaussian.unchecked(mean, covariance)


def _run(log: TrackLog, start: Gaussian, since: float, options: Any, smooth: bool, used: int = 0) -> Estimates:
    """Under the model that the start's size implies. The first `used` returns are already in the start."""
    if turning := len(start.mean) == len(TURNING):
        noise = np.square([options.speed_std, options.yaw_rate_std, options.yaw_std])
        motion = Motion(constant_turn, TURNING, noise_per_second=noise)
    else:
        # Ahead of CTRV, this noise must also cover the turns.
        variance = options.speed_std**2 + (options.model == "ctrv") * USUAL_NOISE["speed_std"] ** 2
        motion = Motion(constant_velocity, STRAIGHT, noise_per_second=[variance] * 2)
    robust = {"gate": options.gate if options.gate < 1 else None, "outliers": options.outliers}
    lidar = Sensor(matrix=np.eye(2, len(start.mean)), noise=options.lidar_std**2, **robust)
    noise = np.square([options.range_std, options.bearing_std, options.rate_std])
    radar = Sensor(radar_of_turning if turning else radar_of_straight, RADAR, noise=noise, **robust)
    sources = []
    for sensor, rows in (lidar, np.flatnonzero(~log.radar)), (radar, np.flatnonzero(log.radar)):
        values = log.values[rows, : sensor.size]
        values[rows < used] = np.nan
        sources.append(Readings(sensor, values, log.t[rows], rank=rows))
    engine = KalmanFilter(motion, start, options.filter)
    return engine.run(*sources, since=since, smooth=smooth, kept=2 if turning or options.model == "cv" else None)


def _heading_variance(straight: Estimates) -> Array:
    speed_squared = straight["vx"] ** 2 + straight["vy"] ** 2
    return (straight.covariance[:, 2, 2] + straight.covariance[:, 3, 3]) / (speed_squared + 1e-300)


def _as_turning(mean: Array, covariance: Array) -> Gaussian:
    x, y, vx, vy = mean
    speed, slopes = np.hypot(vx, vy), np.eye(5, 4)
    slopes[2:4, 2:] = [[vx / speed, vy / speed], [-vy / speed**2, vx / speed**2]]
    covariance = slopes @ covariance @ slopes.T + np.diag([0, 0, 0, 0, START_YAW_RATE_STD**2])
    return Gaussian.unchecked(np.array([x, y, speed, np.arctan2(vy, vx), 0.0]), covariance)


def _track_of(run: Estimates) -> Track:
    if run.space is TURNING:
        x, y, speed, yaw, yaw_rate = run.mean.T
        vx, vy = speed * np.cos(yaw), speed * np.sin(yaw)
        yaw = np.where(speed < 0, yaw - np.copysign(np.pi, yaw), yaw)  # the way that it moves, not the way it began
    else:
        x, y, vx, vy = run.mean.T
        yaw, yaw_rate = np.arctan2(vy, vx), np.zeros(len(x))
    degrees = run.degrees
    nis = np.where(degrees > 0, run.nis, np.nan)
    states = np.array([x, y, vx, vy, yaw, yaw_rate]).T
    return Track(states, run.covariance[:, :2, :2], nis, degrees, run.weight, run.log_likelihoods)


def options_of(settings: TrackSettings, **noises: float) -> Any:
    """The settings, with `noises` or else the usual ones for those left out."""
    return SimpleNamespace(**USUAL_NOISE | settings.model_dump(exclude_none=True) | noises)


def learn_noise(log: TrackLog, settings: TrackSettings) -> dict[str, float]:
    """The most likely values of the noises that the settings leave out; none if returns are too few to tell."""
    guess = {name: value for name, value in USUAL_NOISE.items() if getattr(settings, name) is None}
    if settings.model == "cv":
        guess = {name: value for name, value in guess.items() if not name.startswith("yaw")}
    fixes = np.flatnonzero(np.isfinite(log.values[:, 0] + log.values[:, 1]))[:LEARNING_RETURNS]
    if len(fixes) < LEAST_RETURNS or not guess:
        return {}
    part, forward = log[fixes], settings.model_copy(update={"smooth": False})
    learned = learn(lambda **noises: follow(part, options_of(forward, **noises)), guess, doubt=1.0)
    return {name: float(f"{value:.3g}") for name, value in learned.items()}
