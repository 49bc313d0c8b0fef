"""The filter of one object: steady motion and manoeuvres, as interacting models."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wayfix.core.sightings import TrackLog
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.kalman.filter import KalmanFilter
from wayfix.filters.kalman.imm import IMMFilter
from wayfix.filters.schedule import Estimates, Readings
from wayfix.models.model import Motion, Sensor
from wayfix.models.tracked import MANOEUVRE_FOR, MANOEUVRING, RADAR, lagging_radar, manoeuvre, steady_motion
from wayfix.settings.track import TrackSettings
from wayfix.typedefs import Array

UNKNOWN_VARIANCE = 1e6
LOST_AFTER = 5
"""So many outliers in a row mean that the track is wrong, not the returns."""
FIRST_PIECE, LONGEST_PIECE = 128, 16_384
"""Filtering in pieces keeps whole covariances out of memory, and wastes little on a track that is then lost."""
CLUTTER = 1e-7
"""The density of false returns: about one in a thousand, spread over 100 m by 100 m."""
LONG_GAP, LONG_GAP_STEPS = 5.0, 20
"""After a silence of so many seconds, and so many of the log's mean steps, the track begins afresh."""


class TrackConstants(NamedTuple):
    """Those of `TrackSettings`, with values that suit a bicycle or a slow car."""

    speed_std: float = 0.5
    yaw_rate_std: float = 0.3
    yaw_std: float = 0.05
    manoeuvre_std: float = 2.0
    steady_time: float = 10 * MANOEUVRE_FOR
    lidar_std: float = 0.15
    range_std: float = 0.3
    bearing_std: float = 0.03
    rate_std: float = 0.3
    rate_lag: float = 0.0
    start_speed_std: float = 10.0


USUAL = TrackConstants()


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


def joined(tracks: list[Track]) -> Track:
    return Track(*(np.concatenate([getattr(one, field.name) for one in tracks]) for field in fields(Track)))


class ObjectFilter:
    """Under the settings, with `constants` or else the usual ones for those left out."""

    def __init__(self, settings: TrackSettings, **constants: float) -> None:
        given = settings.model_dump(include=set(USUAL._fields), exclude_none=True)
        self.constants = own = USUAL._replace(**given | constants)
        self._settings, self._turns = settings, settings.model == "ctrv"
        stds = [own.speed_std, own.speed_std, self._turns * own.yaw_rate_std, self._turns * own.yaw_std]
        self._motions = (
            Motion(steady_motion, MANOEUVRING, noise_per_second=np.square(stds), constants=[self._turns]),
            Motion(manoeuvre, MANOEUVRING, noise_per_second=[2 * own.manoeuvre_std**2 / MANOEUVRE_FOR] * 2),
        )
        gate, outliers = settings.gate if settings.gate < 1 else None, settings.outliers
        noise = np.square([own.range_std, own.bearing_std, own.rate_std])
        self._lidar = Sensor(matrix=np.eye(2, len(MANOEUVRING)), noise=own.lidar_std**2, gate=gate, outliers=outliers)
        self._radar = Sensor(lagging_radar, RADAR, noise=noise, constants=[own.rate_lag], gate=gate, outliers=outliers)

    def follow(self, log: TrackLog) -> Track:
        """Filter or smooth a log whose times rise and that has a fix. A lost track begins afresh."""
        first, smooth, tracks = int(log.is_fix.argmax()), self._settings.smooth, list[Track]()
        for part in _between_silences(log):
            while len(part):
                pieces = self._until_lost(part)
                count = sum(len(piece.nis) for piece in pieces)
                tracks += self._pieces(part[:count], count, smooth=True) if smooth else pieces
                part = part[count:]
        blank = tracks[0][np.zeros(first, int)]
        if not smooth:  # before the first fix nothing is known, and later returns must not show through
            blank.states[:], blank.covariances[:] = 0.0, np.eye(2) * UNKNOWN_VARIANCE
        return joined([blank, *tracks])

    def unbroken(self, log: TrackLog) -> list[Track]:
        """The filtered track from the first fix, in pieces. It begins afresh only after long silences."""
        return [piece for part in _between_silences(log) for piece in self._pieces(part, len(part))]

    def _until_lost(self, log: TrackLog) -> list[Track]:
        """The track up to the fix that would end a run of LOST_AFTER outliers.

        The lidar's fixes are also counted alone, since a distant radar's bearing may agree with a lost track.
        """
        pieces: list[Track] = []
        done, recent = 0, [np.zeros(LOST_AFTER, bool)] * 2
        for piece in self._pieces(log, FIRST_PIECE):
            part, lost = log[done : done + len(piece.nis)], []
            for i, rows in enumerate(map(np.flatnonzero, [part.is_fix, part.is_fix & ~part.radar])):
                recent[i] = np.append(recent[i][-LOST_AFTER:], piece.weights[rows] < 1)
                lost += list(rows[np.convolve(recent[i], np.ones(LOST_AFTER), "valid")[1:] == LOST_AFTER][:1])
            if lost:
                return [*pieces, piece[: min(lost)]]
            pieces.append(piece)
            done += len(part)
        return pieces

    def _pieces(self, log: TrackLog, length: int, smooth: bool = False) -> Iterator[Track]:
        """The track from a first fix, in pieces that begin `length` returns long."""
        # A smoother has one Gaussian for both modes. An EKF's can settle on a spin there, which a UKF's does not.
        imm, done = self._modes(self._first_fix(log), "ukf" if smooth else self._settings.filter), 0
        while done < len(log):
            readings = self._readings(log[done : done + length], used=int(done == 0))
            run = imm.run(*readings, since=log.t[max(done - 1, 0)], smooth=smooth, advance=True)
            yield _track_of(run, self._turns)
            done, length = done + length, max(length, min(4 * length, LONGEST_PIECE))

    def _modes(self, start: Gaussian, method: str) -> IMMFilter:
        """A manoeuvre begins with any acceleration, and steady motion at any yaw rate."""
        handover = np.zeros((2, len(MANOEUVRING)))
        handover[0, -2:], handover[1, MANOEUVRING.index("yaw_rate")] = self.constants.manoeuvre_std, USUAL.yaw_rate_std
        filters = [KalmanFilter(motion, start, method) for motion in self._motions]
        durations = self.constants.steady_time, MANOEUVRE_FOR
        return IMMFilter.alternating(filters, durations, clutter=CLUTTER, handover=handover**2)

    def _first_fix(self, log: TrackLog) -> Gaussian:
        own = self.constants
        stds = [own.lidar_std] * 2 + [own.start_speed_std] * 2 + [USUAL.yaw_rate_std] + [own.manoeuvre_std] * 2
        mean, covariance = np.append(log[:1].positions(), np.zeros(5)), np.diag(np.square(stds))
        if log.radar[0]:
            distance, bearing, rate = log.values[0]
            along, across = np.array([[np.cos(bearing), np.sin(bearing)], [-np.sin(bearing), np.cos(bearing)]])
            sideways = (distance**2 + own.range_std**2) * own.bearing_std**2
            covariance[:2, :2] = own.range_std**2 * np.outer(along, along) + sideways * np.outer(across, across)
            if np.isfinite(rate):
                mean[2:4] = rate * along
                doubt = own.rate_std**2 + (own.start_speed_std * own.bearing_std) ** 2
                covariance[2:4, 2:4] = doubt * np.outer(along, along) + covariance[2, 2] * np.outer(across, across)
        return Gaussian.unchecked(mean, covariance)

    def _readings(self, log: TrackLog, used: int) -> list[Readings]:
        """The lidar's and the radar's. The first `used` returns are already in the belief."""
        sources = []
        for sensor, rows in (self._lidar, np.flatnonzero(~log.radar)), (self._radar, np.flatnonzero(log.radar)):
            values = log.values.take(rows, 0)[:, : sensor.size]
            values[: rows.searchsorted(used)] = np.nan
            sources.append(Readings(sensor, values, log.t[rows], rank=rows))
        return sources


def _between_silences(log: TrackLog) -> list[TrackLog]:
    """The log from its first fix on, cut at the first fix after each long silence."""
    fixes = np.flatnonzero(log.is_fix)
    t = log.t[fixes]
    long = np.flatnonzero(np.diff(t) > LONG_GAP)
    long = long[(t[long + 1] - t[long]) * long > LONG_GAP_STEPS * (t[long] - t[0]) + LONG_GAP * long]
    return [log[begin:end] for begin, end in pairwise([fixes[0], *fixes[long[t[long] > t[0]] + 1], len(log)])]


def _track_of(run: Estimates, turns: bool) -> Track:
    states, degrees = run.mean[:, :6].copy(), run.degrees
    states[:, 5], states[:, 4] = states[:, 4] if turns else 0.0, np.arctan2(states[:, 3], states[:, 2])
    nis = np.where(degrees > 0, run.nis, np.nan)
    return Track(states, run.covariance[:, :2, :2].copy(), nis, degrees, run.weight.copy(), run.log_likelihoods.copy())
