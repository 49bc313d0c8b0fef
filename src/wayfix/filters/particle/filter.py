"""The particle filter for any Motion and Sensor (Probabilistic Robotics, table 4.3)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, within_limit
from wayfix.filters.base import Filter
from wayfix.filters.beliefs import Gaussian, Particles
from wayfix.filters.checks import check_step, checked_control, checked_given, checked_readings, checked_start
from wayfix.filters.kalman.filter import KalmanFilter
from wayfix.filters.outliers import robust_weight, soften
from wayfix.filters.particle.resampling import normalize, systematic_resample
from wayfix.filters.schedule import Controls, Estimates, Readings, Schedule
from wayfix.filters.tables import ModelTables
from wayfix.models.model import Motion, Sensor
from wayfix.numerics.arrays import as_numbers, square_root
from wayfix.numerics.functions import ModelError
from wayfix.settings.localize import MAX_PARTICLES
from wayfix.typedefs import Array

RESAMPLE_BELOW = 0.5
"""Resample when the effective share of particles falls below this."""


class _Expected(NamedTuple):
    readings: Array
    """Each particle's, (count, m)."""
    noise: Array
    """One covariance, or each particle's own."""
    moments: Gaussian
    """Over all particles, noise included."""


class ParticleFilter(Filter):
    """Weighted samples under a motion model, with the same calls as a KalmanFilter.

    After resampling, particles are spread by a kernel that keeps their mean and covariance (Liu and West, 2001), so
    that a component with little noise does not collapse to one value. `bandwidth=0` turns that off.

    >>> pf = ParticleFilter(Motion(matrix=1, noise=0.01), Gaussian(0, 4), particles=5000, seed=1)
    >>> pf.update(Sensor(lambda state: state[0] ** 2, noise=0.01), 4.0)  # it is at 2 or at -2
    >>> cloud = pf.belief
    >>> round(float(cloud.weights @ np.abs(cloud.states[0])), 1)
    2.0
    """

    __slots__ = (
        "_bandwidth",
        "_count",
        "_random",
        "_seed",
        "_states",
        "_weights",
        "innovation",
        "log_likelihood",
        "nis",
        "weight",
    )

    def __init__(
        self,
        motion: Motion,
        start: Gaussian | Particles,
        *,
        particles: int = 2000,
        seed: int = 0,
        bandwidth: float = 0.1,
    ) -> None:
        within_limit("particles", particles, MAX_PARTICLES)
        if particles < 1 or not 0 <= bandwidth <= 1:
            raise InputError("a particle filter needs at least one particle, and a bandwidth from 0 to 1")
        super().__init__(motion)
        self._count = particles
        self._seed, self._bandwidth, self._random = seed, bandwidth, np.random.default_rng(seed)
        self.innovation, self.nis, self.log_likelihood, self.weight = np.zeros(0), np.nan, 0.0, 1.0
        self.belief = start

    def __getstate__(self) -> tuple[Motion, dict[str, Any]]:
        return self.motion, {name: getattr(self, name) for name in ParticleFilter.__slots__}

    def __setstate__(self, state: tuple[Motion, dict[str, Any]]) -> None:
        super().__init__(state[0])  # built anew, since its tables hold addresses in this process
        for name, value in state[1].items():
            setattr(self, name, value)

    @property
    def belief(self) -> Particles:
        """The cloud. Assign Particles or a Gaussian to start afresh."""
        return Particles(self.space, self._states.T, self._weights)

    @belief.setter
    def belief(self, belief: Gaussian | Particles) -> None:
        if not isinstance(belief, Particles):
            drawn = checked_start(belief, self.space).sample(self._count, self._random)
            belief = Particles(self.space, drawn, np.ones(self._count))
        states, weights = (
            as_numbers(np.transpose(belief.states), "the particles"),
            as_numbers(belief.weights, "weights"),
        )
        if states.shape != (len(weights), len(self.space)) or weights.min() < 0 or not weights.any():
            raise InputError(f"particles must have shape ({len(self.space)}, count), with a weight ≥ 0 for each")
        # Both are replaced at each step and never changed in place, so an earlier belief stays as it was.
        self._states, self._weights = self.space.checked(states, "the particles"), weights / weights.sum()

    @property
    def mean(self) -> Array:
        """The cloud's, shape (n,)."""
        return self.belief.gaussian().mean

    @property
    def covariance(self) -> Array:
        """The cloud's, over the space's tangent."""
        return self.belief.gaussian().covariance

    def predict(
        self,
        dt: float = 1.0,
        control: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        matrix: ArrayLike | None = None,
    ) -> None:
        """Move every particle on by `dt` seconds, each with its own noise. The arguments are a KalmanFilter's."""
        if not 0 < dt < np.inf:
            return check_step(dt)
        if self._motion_tables.revision is not self.motion.revision or noise is not None or matrix is not None:
            self._load_motion(dt, noise, matrix)
        self._move(self._motion_tables, 0, checked_control(self.motion, control), dt)

    def update(
        self,
        sensor: Sensor,
        reading: ArrayLike | None,
        given: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        matrix: ArrayLike | None = None,
    ) -> None:
        """Weigh the particles by a reading. The arguments are a KalmanFilter's."""
        tables = self._tables_of(sensor, given, noise, matrix)
        self._weigh(sensor, self._expect(tables, 0, checked_given(given)), checked_readings(sensor, reading)[0])

    def _move(self, motion: ModelTables, version: int, control: Array, dt: float) -> None:
        if 1 / (self._weights @ self._weights) < RESAMPLE_BELOW * len(self._weights):
            self._resample()
        root = motion.root_of(version) * (dt**0.5 if motion.per_second else 1.0)
        draws = self._random.standard_normal((len(self._states), len(root))) @ root
        states = _outputs(motion, version, self._states, draws, control, dt)
        self._states = self.space.retract(states, np.zeros(self.space.tangent_size) if motion.draws else draws)

    def _resample(self) -> None:
        count, cloud, space = len(self._weights), self.belief.gaussian(), self.space
        self._states = self._states[systematic_resample(self._weights, self._random)]
        self._weights = np.full(count, 1 / count)
        if self._bandwidth:
            jitter = self._random.standard_normal((space.tangent_size, count)).T @ square_root(cloud.covariance)
            shrunk = np.sqrt(1 - self._bandwidth**2) * space.local(cloud.mean, self._states)
            self._states = space.retract(cloud.mean, shrunk + self._bandwidth * jitter)

    def _expect(self, sensor: ModelTables, version: int, given: Array) -> _Expected:
        states, noise = self._states, sensor.noise_of(version)
        readings = _outputs(sensor, version, states, np.zeros((len(states), sensor.draws)), given, 0.0)
        if sensor.draws:  # each particle's own noise, taken as Gaussian about its expected reading
            ends = [
                _outputs(sensor, version, states, np.tile(row, (len(states), 1)), given, 0.0)
                for row in sensor.root_of(version)
            ]
            roots = sensor.space.local(readings[:, None], np.stack(ends, 1))
            noise = roots.swapaxes(1, 2) @ roots
        mean, covariance = sensor.space.moments(readings.T, self._weights)
        covariance += np.tensordot(self._weights, noise, 1) if noise.ndim == 3 else noise
        return _Expected(readings, noise, Gaussian.unchecked(mean, covariance, sensor.space))

    def _compare(self, sensor: Sensor, expected: _Expected, reading: Array) -> tuple[Array, float, float, float, Array]:
        """A reading's innovation, NIS, weight and log-likelihood, and the particles' weights after it."""
        innovation = sensor.space.local(expected.moments.mean, reading)
        present = np.isfinite(innovation)
        try:
            whitening = np.linalg.inv(np.linalg.cholesky(expected.noise[..., present, :][..., present]))
        except np.linalg.LinAlgError:
            raise InputError(f"{sensor.name}: a particle filter cannot take a reading with no noise") from None
        innovation_covariance, gate = expected.moments.covariance[present][:, present], sensor.gates[present.sum()]
        nis = float(innovation[present] @ np.linalg.solve(innovation_covariance, innovation[present]))
        weight, _ = robust_weight(nis, gate, sensor.rejects)
        errors = sensor.space.local(expected.readings, reading)[:, present]
        squares = np.square(np.einsum("...ij,...j->...i", whitening, errors)).sum(-1)
        if weight == 0:
            squares[:] = gate
        elif weight < 1:
            soften(squares, gate)
        scale = np.log(np.diagonal(whitening, axis1=-2, axis2=-1) / np.sqrt(2 * np.pi)).sum(-1)
        log_weights, weights = np.log(self._weights + 1e-300) + scale - 0.5 * squares, np.empty(len(squares))
        return innovation, nis, weight, normalize(log_weights, weights)[0], weights

    def _weigh(self, sensor: Sensor, expected: _Expected, reading: Array) -> None:
        self.innovation, self.nis, self.weight, self.log_likelihood, weights = self._compare(sensor, expected, reading)
        if self.weight:
            self._weights = weights

    def _predict_measurement(self, sensor: Sensor, tables: ModelTables, given: Array) -> Gaussian:
        return self._expect(tables, 0, given).moments

    def _log_likelihoods(self, sensor: Sensor, tables: ModelTables, readings: Array, given: Array) -> Array:
        expected = self._expect(tables, 0, given)
        return np.array([self._compare(sensor, expected, reading)[3] for reading in readings])

    def run(
        self,
        *sources: Readings | Controls,
        smooth: bool = False,
        since: float | None = None,
        at: ArrayLike | None = None,
        start: Gaussian | None = None,
        threads: int | None = None,
    ) -> Estimates:
        """As KalmanFilter.run, on one thread. Smoothing is the unscented RTS pass over the clouds' moments."""
        schedule = Schedule(self.motion, sources, at, since)
        means, covariances, innovations, scores = results = schedule.blank_results()
        innovations[:], scores[:] = np.nan, (np.nan, 0.0, 1.0)
        starts = None if start is None else schedule.starts(start)
        for series in range(schedule.series):
            first = self.belief if starts is None else Gaussian.unchecked(starts[0][series], starts[1][series])
            runner = ParticleFilter(
                self.motion, first, particles=self._count, seed=self._seed + 1 + series, bandwidth=self._bandwidth
            )
            values = [stream.values[series % len(stream.values)] for stream in schedule.streams]
            given = [stream.given[series % len(stream.given)] for stream in schedule.streams]
            for k, (dt, version, row, control, number) in enumerate(schedule.steps.tolist()):
                if dt > 0:
                    runner._move(schedule.motion, version, values[0][control], dt)
                stream = schedule.streams[number]
                if stream.sensor and stream.tables is not None:
                    runner._weigh(
                        stream.sensor, runner._expect(stream.tables, row, given[number][row]), values[number][row]
                    )
                    innovations[series, k, : len(runner.innovation)] = runner.innovation
                    scores[series, k] = runner.nis, runner.log_likelihood, runner.weight
                cloud = runner.belief.gaussian()
                means[series, k], covariances[series, k] = cloud.mean, cloud.covariance
        if smooth:
            KalmanFilter(self.motion, self.belief.gaussian()).smooth(schedule, means, covariances)
        return schedule.estimates(results)


def _outputs(model: ModelTables, version: int, states: Array, draws: Array, given: Array, dt: float) -> Array:
    """A model's result for each row of `states`."""
    (count, n), size = states.shape, len(model.space)
    if model.function is None:
        matrix = model.matrix_of(version)
        return states @ matrix[:, :n].T + matrix[:, n:] @ given
    points, outputs = np.empty((2, count, max(n + model.draws, size)))
    points[:, :n], points[:, n : n + model.draws] = states, draws[:, : model.draws]
    model.function(*model.arguments(points, outputs, n, given, dt))
    result = np.ascontiguousarray(outputs[:, :size])
    if not np.isfinite(result).all():
        raise ModelError(
            f"{model.name} returned NaN or infinity for the state {states[~np.isfinite(result).all(1)][0]}"
        )
    return result
