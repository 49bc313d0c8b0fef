"""One object from lidar and radar returns."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from wayfix.core.sightings import TrackLog
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.kalman.filter import KalmanFilter
from wayfix.filters.kalman.imm import IMMFilter
from wayfix.filters.learning import learn
from wayfix.filters.schedule import Estimates, Readings
from wayfix.models.model import Motion, Sensor
from wayfix.models.tracked import (
    FASTEST_TURN,
    MANOEUVRING,
    RADAR,
    manoeuvre,
    radar_of_straight,
    steady_glide,
    steady_turn,
)
from wayfix.settings.track import TrackSettings
from wayfix.typedefs import Array

USUAL_NOISE = {
    "speed_std": 0.5, "yaw_rate_std": 0.3, "yaw_std": 0.05, "manoeuvre_std": 2.0,
    "lidar_std": 0.15, "range_std": 0.3, "bearing_std": 0.03, "rate_std": 0.3,
}  # fmt: skip
STEADY_FOR, MANOEUVRE_FOR = 40.0, 4.0
"""How long steady motion lasts, and a turn at a junction or a stop [s]."""
GENTLEST_MANOEUVRE = 1.0
"""What any vehicle or walker can do [m/s²]."""
START_SPEED_STD, FASTEST = 10.0, 1000.0
LEAST_RETURNS, STRETCH, STRETCHES = 20, 250, 4
"""Learning takes at most so many stretches of so many returns."""
UNKNOWN_VARIANCE = 1e6
LOST_AFTER = 5
"""So many outliers in a row mean that the track is wrong, not the returns."""
FIRST_PIECE, LONGEST_PIECE = 128, 16_384
"""Filtering in pieces keeps whole covariances out of memory, and wastes little on a track that is then lost."""
CLUTTER = 1e-7
"""The density of false returns: about one in a thousand, spread over 100 m by 100 m."""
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

    def __getitem__(self, rows: Array | slice) -> "Track":
        return Track(*(getattr(self, field.name)[rows] for field in fields(self)))


def follow(log: TrackLog, options: SimpleNamespace, restart: bool = True) -> Track:
    """Filter a log whose times rise and that has a fix, under `options` that hold every noise.

    The track begins afresh after a long silence and, with `restart`, when it has lost the object.
    """
    fixes = np.flatnonzero(log.is_fix)
    t = log.t[fixes]
    long = np.flatnonzero(np.diff(t) > LONG_GAP)
    long = long[(t[long + 1] - t[long]) * long > LONG_GAP_STEPS * (t[long] - t[0]) + LONG_GAP * long]
    tracks: list[Track] = []
    for begin, end in pairwise([fixes[0], *fixes[long[t[long] > t[0]] + 1], len(log)]):
        while begin < end:
            part = log[begin:end]
            pieces = _until_lost(part, options) if restart else list(_pieces(part, options, False, len(part)))
            count = sum(len(piece.nis) for piece in pieces)
            tracks += _pieces(part[:count], options, True, count) if options.smooth else pieces
            begin += count
    blank = tracks[0][np.zeros(fixes[0], int)]
    if not options.smooth:  # before the first fix nothing is known, and later returns must not show through
        blank.states[:], blank.covariances[:] = 0.0, np.eye(2) * UNKNOWN_VARIANCE
    return _joined([blank, *tracks])


def _joined(tracks: list[Track]) -> Track:
    return Track(*(np.concatenate([getattr(one, field.name) for one in tracks]) for field in fields(Track)))


def _until_lost(log: TrackLog, options: SimpleNamespace) -> list[Track]:
    """The track up to the fix that would end a run of LOST_AFTER outliers.

    The lidar's fixes are also counted alone, since a distant radar's bearing may agree with a lost track.
    """
    pieces: list[Track] = []
    done, recent = 0, [np.zeros(LOST_AFTER, bool)] * 2
    for piece in _pieces(log, options, False, FIRST_PIECE):
        part, lost = log[done : done + len(piece.nis)], []
        for i, rows in enumerate(map(np.flatnonzero, [part.is_fix, part.is_fix & ~part.radar])):
            recent[i] = np.append(recent[i][-LOST_AFTER:], piece.weights[rows] < 1)
            lost += list(rows[np.convolve(recent[i], np.ones(LOST_AFTER), "valid")[1:] == LOST_AFTER][:1])
        if lost:
            return [*pieces, piece[: min(lost)]]
        pieces.append(piece)
        done += len(part)
    return pieces


def _pieces(log: TrackLog, options: SimpleNamespace, smooth: bool, length: int) -> Iterator[Track]:
    """The track from a first fix, in pieces that begin `length` returns long."""
    imm, done = _modes(_first_fix(log, options), options), 0
    while done < len(log):
        readings = _readings(log[done : done + length], options, used=int(done == 0))
        run = imm.run(*readings, since=log.t[max(done - 1, 0)], smooth=smooth, advance=True)
        yield _track_of(run, turns=options.model == "ctrv")
        done, length = done + length, max(length, min(4 * length, LONGEST_PIECE))


def _modes(start: Gaussian, options: SimpleNamespace) -> IMMFilter:
    """Steady motion by the chosen model, and manoeuvres."""
    if options.model == "ctrv":
        function, stds = steady_turn, [options.speed_std, options.yaw_rate_std, options.yaw_std]
    else:
        function, stds = steady_glide, [options.speed_std] * 2
    pushes = np.full(2, options.manoeuvre_std)
    changes = [*2 * pushes**2 / MANOEUVRE_FOR, USUAL_NOISE["yaw_rate_std"] ** 2]
    motions = (
        Motion(function, MANOEUVRING, noise_per_second=np.square([*stds, *pushes])),
        Motion(manoeuvre, MANOEUVRING, noise_per_second=changes, constants=[MANOEUVRE_FOR]),
    )
    filters = [KalmanFilter(motion, start, options.filter) for motion in motions]
    return IMMFilter.alternating(filters, (STEADY_FOR, MANOEUVRE_FOR), clutter=CLUTTER)


def _first_fix(log: TrackLog, options: SimpleNamespace) -> Gaussian:
    stds = np.repeat([options.lidar_std, options.start_speed_std, options.manoeuvre_std], 2)
    covariance = np.diag(np.insert(stds, 4, USUAL_NOISE["yaw_rate_std"]) ** 2)
    mean = np.append(log[:1].positions(), np.zeros(5))
    if log.radar[0]:
        distance, bearing, rate = log.values[0]
        along, across = np.array([[np.cos(bearing), np.sin(bearing)], [-np.sin(bearing), np.cos(bearing)]])
        sideways = (distance**2 + options.range_std**2) * options.bearing_std**2
        covariance[:2, :2] = options.range_std**2 * np.outer(along, along) + sideways * np.outer(across, across)
        if np.isfinite(rate):
            mean[2:4] = rate * along
            doubt = options.rate_std**2 + (options.start_speed_std * options.bearing_std) ** 2
            covariance[2:4, 2:4] = doubt * np.outer(along, along) + covariance[2, 2] * np.outer(across, across)
    return Gaussian.unchecked(mean, covariance)


def _readings(log: TrackLog, options: SimpleNamespace, used: int) -> list[Readings]:
    """The lidar's and the radar's. The first `used` returns are already in the belief."""
    robust = {"gate": options.gate if options.gate < 1 else None, "outliers": options.outliers}
    lidar = Sensor(matrix=np.eye(2, len(MANOEUVRING)), noise=options.lidar_std**2, **robust)
    noise = np.square([options.range_std, options.bearing_std, options.rate_std])
    radar = Sensor(radar_of_straight, RADAR, noise=noise, **robust)
    sources = []
    for sensor, rows in (lidar, np.flatnonzero(~log.radar)), (radar, np.flatnonzero(log.radar)):
        values = log.values[rows, : sensor.size]
        values[rows < used] = np.nan
        sources.append(Readings(sensor, values, log.t[rows], rank=rows))
    return sources


def _track_of(run: Estimates, turns: bool) -> Track:
    x, y, vx, vy, yaw_rate, _, _ = run.mean.T
    yaw, yaw_rate = np.arctan2(vy, vx), yaw_rate if turns else np.zeros(len(x))
    degrees = run.degrees
    nis = np.where(degrees > 0, run.nis, np.nan)
    states = np.array([x, y, vx, vy, yaw, yaw_rate]).T
    return Track(states, run.covariance[:, :2, :2].copy(), nis, degrees, run.weight.copy(), run.log_likelihoods.copy())


def options_of(settings: TrackSettings, **noises: float) -> Any:
    """The settings, with `noises` or else the usual ones for those left out."""
    usual = USUAL_NOISE | {"start_speed_std": START_SPEED_STD}
    return SimpleNamespace(**usual | settings.model_dump(exclude_none=True) | noises)


def learn_noises(log: TrackLog, settings: TrackSettings) -> dict[str, float]:
    """The most likely values of the noises that the settings leave out, from stretches spread over the log."""
    usual = {name: USUAL_NOISE[name] for name in noises_of(settings) if getattr(settings, name) is None}
    fixes = log[log.is_fix]
    if len(fixes) < LEAST_RETURNS or not usual or not settings.learn:
        return {}
    parts = [fixes]
    if len(fixes) > STRETCHES * STRETCH:
        parts = [fixes[at : at + STRETCH] for at in np.linspace(0, len(fixes) - STRETCH, STRETCHES, dtype=int)]
    speed = max(START_SPEED_STD, *(float(f"{_rough_speed(part):.1g}") for part in parts))
    start = {} if settings.start_speed_std else {"start_speed_std": speed}
    forward = settings.model_copy(update={"smooth": False, **start})

    def run(**noises: float) -> Track:
        return _joined([follow(part, options_of(forward, **_bounded(noises)), restart=False) for part in parts])

    # With far too little noise every return is clutter, and the likelihood does not point the way.
    scatter = _scatter(parts[0])
    guesses = usual, {name: scatter.get(name, value) for name, value in usual.items()}
    guess = max(guesses, key=lambda noises: np.maximum(run(**noises).log_likelihoods, np.log(CLUTTER)).sum())
    best = learn(run, guess, doubt=1.0, clutter=CLUTTER, tolerance=0.5)
    return {name: float(f"{value:.3g}") for name, value in _bounded(best).items()} | start


def _rough_speed(log: TrackLog) -> float:
    """At the start of 20 or more fixes, by medians, which neither noise nor wild returns throw far."""
    lag = max(5, min(len(log) // 10, 30))
    moved, waited = (values[lag : 4 * lag] - values[: 3 * lag] for values in (log.positions(), log.t))
    return float(min(np.median(np.hypot(*moved.T)) / max(np.median(waited), 1e-6), FASTEST))


def _scatter(log: TrackLog) -> dict[str, float]:
    """Each sensor's noise, or more, from its second differences. Smooth motion leaves those near zero."""
    found = {}
    for radar, names in (False, ["lidar_std"]), (True, ["range_std", "bearing_std", "rate_std"]):
        for name, bends in zip(names, np.abs(np.diff(log.values[log.radar == radar], 2, axis=0)).T, strict=False):
            if np.isfinite(bends).sum() > 5 and (usual := np.nanmedian(bends)) > 0:
                found[name] = float(usual / (0.6745 * np.sqrt(6)))
    return found


def _bounded(noises: dict[str, float]) -> dict[str, float]:
    """Calm stretches do not rule out a manoeuvre, and a state that spins has a velocity that means nothing."""
    bounds = {"manoeuvre_std": partial(np.hypot, GENTLEST_MANOEUVRE), "yaw_rate_std": partial(min, FASTEST_TURN)}
    return {name: float(bounds.get(name, float)(value)) for name, value in noises.items()}


def noises_of(settings: TrackSettings) -> list[str]:
    """The names of the noises that the chosen model has."""
    return [name for name in USUAL_NOISE if settings.model == "ctrv" or not name.startswith("yaw")]
