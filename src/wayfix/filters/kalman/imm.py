"""Interacting multiple models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf, log
from threading import get_ident

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.checks import check_step
from wayfix.filters.kalman import mixtures
from wayfix.filters.kalman.filter import KalmanFilter, fail_in_log
from wayfix.filters.kalman.mixtures import ModesRecord
from wayfix.filters.kalman.workspace import Workspace
from wayfix.filters.schedule import Controls, Estimates, Readings, Schedule
from wayfix.geometry.space import Space
from wayfix.models.model import Sensor
from wayfix.numerics.arrays import ROUNDING, as_numbers
from wayfix.numerics.lanes import padded
from wayfix.typedefs import Array


@dataclass(frozen=True, eq=False, repr=False)
class ModeEstimates(Estimates):
    """An `IMMFilter`'s run. `innovation`, `nis` and `weight` are those of each row's likeliest mode.

    >>> modes = [make_filter(Motion(matrix=1, noise=noise), Gaussian(0, 1)) for noise in (0.01, 100)]
    >>> run = IMMFilter(modes, [[0.9, 0.1], [0.1, 0.9]]).run(Readings(Sensor(matrix=1, noise=1), [0.0, 0.0, 20.0]))
    >>> run.probabilities.argmax(1)
    array([0, 0, 1])
    """

    probabilities: Array
    """Of each mode, shape (rows, modes)."""


class IMMFilter:
    """Interacting multiple models (Blom and Bar-Shalom, 1988): a state that moves by one of several motions at a time.

    `filters` are Kalman filters of one space, each with its motion and start. `transitions[i][j]` is the chance that
    mode j follows mode i. It applies at every step or, for uneven steps, on average once in `memory` seconds.
    `probabilities` are those of the modes at the start; equal if not given. `clutter` is the probability density of a
    reading that has nothing to do with the state; without it, one wild reading selects the widest mode. `handover[i]`
    has a variance for each component, added when another mode takes over from mode i: what that mode leaves open.

    >>> modes = [make_filter(Motion(matrix=1, noise=noise), Gaussian(0, 1)) for noise in (0.01, 100)]
    >>> imm = IMMFilter(modes, [[0.9, 0.1], [0.1, 0.9]])
    >>> imm.predict()
    >>> imm.update(Sensor(matrix=1, noise=1), 20.0)
    >>> imm.probabilities.round(3), imm.mean.round(1)
    (array([0., 1.]), array([19.8]))
    """

    __slots__ = ("_chances", "_handover", "_log_clutter", "_log_likelihood", "_memory", "_transitions", "filters")

    def __init__(
        self,
        filters: Sequence[KalmanFilter],
        transitions: ArrayLike,
        probabilities: ArrayLike | None = None,
        *,
        memory: float = 0.0,
        clutter: float = 0.0,
        handover: ArrayLike | None = None,
    ) -> None:
        self.filters = tuple(filters)
        """Each mode's filter, which holds the belief given that mode."""
        count = len(set(map(id, self.filters)))
        if not (0 < count == len(self.filters) and all(isinstance(one, KalmanFilter) for one in self.filters)):
            raise InputError("an IMMFilter needs a Kalman filter of its own for each mode")
        if len({one.space for one in self.filters}) > 1 or len({one.motion.takes_given for one in self.filters}) > 1:
            raise InputError("the motions of an IMMFilter must share one space, and all take a control or none")
        if not (0 <= memory < inf and 0 <= clutter < inf):
            raise InputError(f"memory and clutter must be zero or more, not {memory} and {clutter}")
        self._transitions = _chances(transitions, (count, count), "each row of the transitions")
        self._memory, self._log_clutter, self._log_likelihood = float(memory), log(clutter) if clutter else -inf, 0.0
        shape = count, self.space.tangent_size
        self._handover = np.zeros(shape) if handover is None else as_numbers(handover, "handover").copy()
        if self._handover.shape != shape or self._handover.min() < 0:
            raise InputError(f"handover must hold {shape[1]} variances for each of the {count} modes")
        self.probabilities = np.full(count, 1 / count) if probabilities is None else probabilities

    @classmethod
    def alternating(
        cls,
        filters: Sequence[KalmanFilter],
        durations: ArrayLike,
        *,
        clutter: float = 0.0,
        handover: ArrayLike | None = None,
    ) -> "IMMFilter":
        """Two modes that take turns, and last `durations` seconds on average. They start at their long-run shares."""
        durations = as_numbers(durations, "durations")
        if durations.shape != (2,) or durations.min() <= 0:
            raise InputError("durations must be two numbers of seconds above zero")
        shares = durations / durations.sum()
        return cls(
            filters, [shares, shares], shares, memory=1 / (1 / durations).sum(), clutter=clutter, handover=handover
        )

    @property
    def probabilities(self) -> Array:
        """Of each mode; a copy."""
        return self._chances.copy()

    @probabilities.setter
    def probabilities(self, probabilities: ArrayLike) -> None:
        self._chances = _chances(probabilities, (len(self.filters),), "the probabilities")

    @property
    def space(self) -> Space:
        """The state's."""
        return self.filters[0].space

    @property
    def belief(self) -> Gaussian:
        """The mean and covariance over all modes."""
        return merged([one.belief for one in self.filters], self._chances[None], self.space)[0]

    @property
    def mean(self) -> Array:
        """Over all modes, shape (n,)."""
        return self.belief.mean

    @property
    def covariance(self) -> Array:
        """Over all modes."""
        return self.belief.covariance

    @property
    def log_likelihood(self) -> float:
        """Of the last reading."""
        return self._log_likelihood

    def predict(self, dt: float = 1.0, control: ArrayLike | None = None) -> None:
        """Mix the modes, and move each on by `dt` seconds. A step of zero changes nothing."""
        if not 0.0 < dt < inf:
            return check_step(dt)
        count, beliefs = len(self.filters), [one.belief for one in self.filters]
        mixing, predicted = np.empty((count, count)), np.empty(count)
        mixtures.switch(self._transitions, self._memory, float(dt), self._chances, mixing, predicted)
        try:
            handed = (mixing - np.diag(mixing.diagonal())) @ self._handover
            for one, mixed, variances in zip(self.filters, merged(beliefs, mixing, self.space), handed, strict=True):
                mixed.covariance += np.diag(variances)
                one.belief = mixed
                one.predict(dt, control)
        except InputError:  # leave the modes as they were
            for one, belief in zip(self.filters, beliefs, strict=True):
                one.belief = belief
            raise
        self._chances = predicted

    def update(
        self, sensor: Sensor, reading: ArrayLike | None, given: ArrayLike | None = None, noise: ArrayLike | None = None
    ) -> None:
        """Take in a reading, as a `KalmanFilter` does."""
        for one in self.filters:
            one.update(sensor, reading, given, noise)
        each = np.array([one.log_likelihood for one in self.filters])
        self._log_likelihood = mixtures.reweigh(self._chances, each, self._log_clutter) if each.any() else 0.0

    def weigh(self, log_likelihoods: ArrayLike) -> None:
        """Revise the probabilities by any evidence, given as each mode's log-likelihood."""
        if (log_likelihoods := np.array(log_likelihoods, float)).shape != self._chances.shape:
            raise InputError(f"give a log-likelihood for each of the {len(self.filters)} modes")
        self._log_likelihood = mixtures.reweigh(self._chances, log_likelihoods, -inf)

    def predict_measurement(
        self, sensor: Sensor, given: ArrayLike | None = None, noise: ArrayLike | None = None
    ) -> Gaussian:
        """The mean and covariance of the reading that `sensor` should give now."""
        expected = [one.predict_measurement(sensor, given, noise) for one in self.filters]
        return merged(expected, self._chances[None], sensor.space)[0]

    def log_likelihood_of(
        self, sensor: Sensor, readings: ArrayLike, given: ArrayLike | None = None, noise: ArrayLike | None = None
    ) -> Array:
        """The `log_likelihood` that an update would report, for each of the candidates (count, m)."""
        each = np.column_stack([one.log_likelihood_of(sensor, readings, given, noise) for one in self.filters])
        return np.array([mixtures.reweigh(self.probabilities, row, -inf) for row in each])

    def run(
        self,
        *sources: Readings | Controls,
        smooth: bool = False,
        since: float | None = None,
        at: ArrayLike | None = None,
        advance: bool = False,
        news: ArrayLike | None = None,
    ) -> ModeEstimates:
        """Filter a whole log of one series, as `KalmanFilter.run` does. `advance` leaves the modes at its end.

        Where readings repeat their errors, `news` has the share of each, from 0 to 1, that weighs the modes.
        """
        schedule, count = Schedule(self.filters[0].motion, sources, at, since), len(self.filters)
        if schedule.many:
            raise InputError("an IMMFilter runs one series at a time")
        motions, versions = zip(*(schedule.for_motion(one.motion) for one in self.filters), strict=True)
        # The last workspace is for the belief over all modes.
        filters, motions = (*self.filters, self.filters[0]), (*motions, motions[0])
        works = [one.workspace_for(schedule, motion) for one, motion in zip(filters, motions, strict=True)]
        beliefs, scratch = [one.belief for one in self.filters], np.zeros((3 + count, count))
        arrays = {
            "works": np.array([one.address for one in works], np.int64),
            "motions": np.array([one.address for one in motions], np.int64),
            "versions": np.column_stack(versions).astype(np.int64),
            "parts": (parts := _parts(beliefs)),
            "transitions": self._transitions,
            "handover": self._handover,
            "scratch": scratch,
            "news": _news(news, sources, schedule),
        }
        modes = ModesRecord.allocate(
            count=count, width=parts.shape[-1], memory=self._memory, log_clutter=self._log_clutter,
            **{name: array.ctypes.data for name, array in arrays.items()},
        )  # fmt: skip
        scratch[0] = self._chances
        for work, belief in zip(works, beliefs, strict=False):
            work.mean[:], work.covariance[:] = belief.mean, belief.covariance
        results, history = schedule.blank_results(), np.empty((len(schedule.steps), count))
        walk = modes.ctypes.data, schedule.records.ctypes.data, schedule.steps
        means, covariances, innovations, scores = results
        status, k, stream, mode = mixtures.forward(*walk, means, covariances, innovations, scores, history)
        ends = [Gaussian.unchecked(work.mean.copy(), work.covariance.copy()) for work in works[:count]]
        if smooth and not status:
            mixtures.merge(works[-1].address, _parts(beliefs), self._chances)
            status, k, stream, mode = mixtures.smooth(*walk, means, covariances, self._chances, history)
        if status:
            fail_in_log(status, schedule, (k, stream), motions[mode], works[mode])
        if advance:
            self._chances = scratch[0].copy()
            for one, end in zip(self.filters, ends, strict=True):
                one.belief = end
        return ModeEstimates(**vars(schedule.estimates(results)), probabilities=history)


def _news(news: ArrayLike | None, sources: Sequence[Readings | Controls], schedule: Schedule) -> Array:
    """For each step, from a share for each reading in the order given."""
    each = np.ones(len(schedule.steps))
    if news is not None:
        parts = [rows for source, rows in zip(sources, schedule.rows, strict=False) if isinstance(source, Readings)]
        rows, shares = np.concatenate([np.zeros(0, int), *parts]), as_numbers(news, "news")
        if shares.shape != rows.shape or ((shares < 0) | (shares > 1)).any():
            raise InputError(f"news must hold a share from 0 to 1 for each of the {len(rows)} readings")
        each[rows] = shares
    return each


def _chances(values: ArrayLike, shape: tuple[int, ...], what: str) -> Array:
    chances = as_numbers(values, what)
    if chances.shape != shape or chances.min() < 0 or np.abs(chances.sum(-1) - 1).max() > ROUNDING:
        raise InputError(f"{what} must hold a chance for each of the {shape[0]} modes, and sum to 1")
    return chances / chances.sum(-1, keepdims=True)


def _parts(beliefs: Sequence[Gaussian]) -> Array:
    size, n = len(beliefs[0].mean), len(beliefs[0].covariance)
    parts = padded(len(beliefs), 1 + n, size)
    for part, belief in zip(parts, beliefs, strict=True):
        part[0, :size], part[1:, :n] = belief.mean, belief.covariance
    return parts


def merged(beliefs: Sequence[Gaussian], weights: Array, space: Space) -> list[Gaussian]:
    """For each row of weights, the one Gaussian with the mixture's mean and covariance."""
    work, parts, found = _workspace(space, get_ident()), _parts(beliefs), []
    for row in weights:
        mixtures.merge(work.address, parts, np.ascontiguousarray(row))
        found.append(Gaussian.unchecked(work.mean.copy(), work.covariance.copy(), space))
    return found


@lru_cache(64)
def _workspace(space: Space, thread: int) -> Workspace:
    """One for each thread, which must not share it."""
    return Workspace(space, 0)
