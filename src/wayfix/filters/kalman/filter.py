"""The Kalman filter: linear, extended, unscented and in information form; by steps, over a log, or for many series."""

from math import inf
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, way_out
from wayfix.filters.base import Filter
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.checks import NOTHING, check_step, checked_control, checked_given, checked_readings, checked_start
from wayfix.filters.kalman.information import information_update
from wayfix.filters.kalman.linearize import RAISED
from wayfix.filters.kalman.loops import (
    assess,
    backward,
    differentiate,
    forward,
    predict_once,
    update_once,
    without_dispatch,
)
from wayfix.filters.kalman.workspace import METHODS, Workspace
from wayfix.filters.schedule import Controls, Estimates, Readings, Schedule
from wayfix.filters.tables import ModelTables
from wayfix.geometry.space import Space
from wayfix.models.model import Motion, Sensor
from wayfix.numerics.functions import ModelError
from wayfix.numerics.threads import in_threads
from wayfix.typedefs import Array

LEAST_STEPS_A_CHUNK, MOST_CHUNKS = 5000, 64
_DIFFERENCE_VARIANCE = 2.0**-10
"""With it, an EKF's difference step is 1e-5, which balances rounding against curvature for lengths of about 1."""
_SCORES = ["nis", "log_likelihood", "weight"]


class KalmanFilter(Filter):
    """A Gaussian belief under a motion model. `method` is "ukf", "ekf" or "information".

    A model given as a matrix is exact under all three, which makes this the linear Kalman filter. `alpha`, `beta` and
    `kappa` place and weigh the UKF's sigma points (Probabilistic Robotics, section 3.4).

    >>> kf = KalmanFilter(Motion(matrix=[[1, 1], [0, 1]], noise=[[0.25, 0.5], [0.5, 1]]), Gaussian([0, 1], 1))
    >>> position = Sensor(matrix=[1, 0], noise=1)
    >>> kf.predict()
    >>> kf.predict_measurement(position)
    Gaussian(mean=[1.], covariance=
    [[3.25]])
    >>> kf.log_likelihood_of(position, [2.0, 9.0]).round(2)
    array([ -1.66, -11.35])
    >>> kf.update(position, 2.0)
    >>> kf.mean * 13
    array([22., 19.])
    """

    __slots__ = (
        "_address", "_innovations", "_options", "_predict", "_reading", "_reading_address", "_sensor", "_tables",
        "_update", "_work",
    )  # fmt: skip

    def __init__(
        self,
        motion: Motion,
        start: Gaussian,
        method: str = "ukf",
        *,
        alpha: float = 1.0,
        beta: float = 2.0,
        kappa: float = 0.0,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"no filter is named {method}; {way_out(method, [*METHODS, 'particle'])}")
        n = motion.space.tangent_size
        if not (alpha > 0 and n + kappa > 0 and beta + alpha**2 * kappa / n >= 0):
            raise InputError("sigma points need alpha > 0, n + kappa > 0 and beta + alpha² kappa / n ≥ 0")
        self._options = (method, alpha, beta, kappa)
        self._work = _workspace(motion.space, 0, self._options)
        self._address, self._innovations = self._work.address, 0
        self._sensor: Sensor | None = None
        super().__init__(motion)
        self.belief = start

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.motion, self.belief, self._options)

    @property
    def belief(self) -> Gaussian:
        """A copy of the belief. Assign to it to start afresh."""
        return Gaussian.unchecked(self.mean, self.covariance, self._space)

    @belief.setter
    def belief(self, belief: Gaussian) -> None:
        belief = checked_start(belief, self._space)
        self._work.mean[:], self._work.covariance[:] = belief.mean, belief.covariance

    @property
    def mean(self) -> Array:
        """A copy, shape (n,)."""
        return self._work.mean.copy()

    @property
    def covariance(self) -> Array:
        """A copy, over the space's tangent."""
        return self._work.covariance.copy()

    @property
    def innovation(self) -> Array:
        """The last reading less the expected one."""
        return self._work.arrays.innovation[0, : self._innovations].copy()

    @property
    def nis(self) -> float:
        """The last reading's normalized innovation squared."""
        return float(self._work.record["nis"][0])

    @property
    def log_likelihood(self) -> float:
        """Of the last reading."""
        return float(self._work.record["log_likelihood"][0])

    @property
    def weight(self) -> float:
        """The last reading's weight: below 1 if it was an outlier."""
        return float(self._work.record["weight"][0])

    def predict(
        self,
        dt: float = 1.0,
        control: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        matrix: ArrayLike | None = None,
    ) -> None:
        """Move the belief on by `dt` seconds. A step of zero changes nothing.

        `noise` and `matrix` stand in for the motion's own, for this step.
        """
        if not 0.0 < dt < inf:
            return check_step(dt)
        motion, tables = self._motion, self._motion_tables
        if tables.revision is not motion.revision or noise is not None or matrix is not None:
            self._load_motion(dt, noise, matrix)
            self._predict = without_dispatch(predict_once)
        if control is None and not motion.takes_given:
            given, status = NOTHING, self._predict(self._address, tables.address, 0, 0, float(dt))
        else:
            given = checked_control(motion, control)
            status = self._predict(self._address, tables.address, given.ctypes.data, len(given), float(dt))
        if status:
            _fail(status, tables, self._work, given, dt)

    def update(
        self,
        sensor: Sensor,
        reading: Any,
        given: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        matrix: ArrayLike | None = None,
    ) -> None:
        """Take in a reading (m,), in which NaN marks a missing component.

        `noise` and `matrix` stand in for the sensor's own, for this reading.
        """
        if (
            sensor is not self._sensor
            or self._tables.revision is not sensor.revision
            or (given is None) is sensor.takes_given
            or noise is not None
            or matrix is not None
        ):
            self._switch(sensor, self._tables_of(sensor, given, noise, matrix))
        try:
            if len(reading) != self._innovations:  # one number would fill them all; a rotation needs its check
                raise ValueError
            self._reading[:] = reading
        except (TypeError, ValueError):
            self._reading[...] = checked_readings(sensor, reading)
        if given is None:
            extra, status = NOTHING, self._update(self._address, self._tables.address, self._reading_address, 0, 0)
        else:
            extra = checked_given(given)
            status = self._update(
                self._address, self._tables.address, self._reading_address, extra.ctypes.data, len(extra)
            )
        if status:
            _fail(status, self._tables, self._work, extra, 0.0)

    def _use(self, motion: Motion) -> None:
        super()._use(motion)
        self._make_room(self._motion_tables)

    def _make_room(self, tables: ModelTables) -> None:
        if (side := _side(self._space, tables)) > self._work.side:
            old, self._work = self._work, _workspace(self._space, side, self._options)
            self._work.mean[:], self._work.covariance[:] = old.mean, old.covariance
            self._work.arrays.innovation[0, : old.side], self._work.record[_SCORES] = (
                old.arrays.innovation[0],
                old.record[_SCORES],
            )
            self._address, self._sensor = self._work.address, None

    def _switch(self, sensor: Sensor, tables: ModelTables) -> None:
        if sensor is not self._sensor:
            self._make_room(tables)
            self._sensor, self._innovations = sensor, sensor.space.tangent_size
            self._reading = self._work.arrays.innovation[1, : sensor.size]
            self._reading_address, self._update = self._work.reading_address, without_dispatch(update_once)
        self._tables: ModelTables = tables

    def _assess(self, tables: ModelTables, readings: Array, given: Array) -> Array:
        self._make_room(tables)
        work, scores = self._work, np.empty(len(readings))
        if status := assess(
            self._address, tables.address, np.require(readings, float, ("C", "W")), given.copy(), scores
        ):
            _fail(status, tables, work, given, 0.0)
        return scores

    def _predict_measurement(self, sensor: Sensor, tables: ModelTables, given: Array) -> Gaussian:
        self._assess(tables, np.empty((0, sensor.size)), given)
        arrays, space = self._work.arrays, sensor.space
        covariance = arrays.output_covariance[: space.tangent_size, : space.tangent_size]
        mean = space.retract(arrays.output_mean[0, : len(space)], np.zeros(len(covariance)))
        return Gaussian.unchecked(mean, (covariance + covariance.T) / 2, space)

    def _log_likelihoods(self, sensor: Sensor, tables: ModelTables, readings: Array, given: Array) -> Array:
        return self._assess(tables, readings, given)

    def run(
        self,
        *sources: Readings | Controls,
        smooth: bool = False,
        since: float | None = None,
        at: ArrayLike | None = None,
        start: Gaussian | None = None,
        threads: int | None = None,
    ) -> Estimates:
        """Filter a whole log, or many series that share their times. The filter's own belief does not change.

        The belief, or `start`, holds at time `since`, by default that of the first row. `at` asks for rows at more
        times. `smooth` adds a Rauch-Tung-Striebel pass.
        """
        schedule = Schedule(self.motion, sources, at, since)
        results = schedule.blank_results()
        passes = [(forward, (*schedule.starts(start or self.belief), *results)), (backward, results[:2])]
        self._sweep(schedule, passes[: 1 + smooth], threads)
        return schedule.estimates(results)

    def smooth(self, schedule: Schedule, means: Array, covariances: Array) -> None:
        """Smooth in place another filter's moments, (series, step, ...), for the same schedule."""
        self._sweep(schedule, [(backward, (means, covariances))], 1)

    def workspace_for(self, schedule: Schedule, motion: ModelTables) -> Workspace:
        """New memory in which this filter's method can take a schedule's steps."""
        models = [motion, *(stream.tables for stream in schedule.streams if stream.tables is not None)]
        return _workspace(self.space, max(_side(self.space, model) for model in models), self._options)

    def _sweep(self, schedule: Schedule, passes: list[Any], threads: int | None) -> None:
        models: list[Any] = [schedule.motion, *(stream.tables for stream in schedule.streams[1:])]
        stride = 1 + max(LEAST_STEPS_A_CHUNK // max(1, len(schedule.t)), schedule.series // MOST_CHUNKS)

        def chunk(first: int) -> None:
            work, last = self.workspace_for(schedule, schedule.motion), min(first + stride, schedule.series)
            for loop, arrays in passes:
                status, k, number = loop(
                    work.address, schedule.records.ctypes.data, schedule.steps, first, last, *arrays
                )
                if status:
                    fail_in_log(status, schedule, (k, number), schedule.motion, work)

        # NumPy models hold Python's lock, so threads would only wait for each other.
        plain = any(model is not None and model.function and not model.function.is_compiled for model in models)
        in_threads(chunk, range(0, schedule.series, stride), 1 if plain else threads)


def _workspace(space: Space, side: int, options: tuple[str, float, float, float]) -> Workspace:
    work = Workspace(space, side, *options)
    if options[0] == "information":
        work.record["inform"] = information_update().address
    return work


def _rebuilt(motion: Motion, belief: Gaussian, options: tuple[str, float, float, float]) -> KalmanFilter:
    method, alpha, beta, kappa = options
    return KalmanFilter(motion, belief, method, alpha=alpha, beta=beta, kappa=kappa)


def jacobians(sensor: Sensor, space: Space, states: Array, given: Array) -> Array:
    """The EKF's Jacobian (count, m, n) of a sensor's function, at each of `states` with its row of `given`."""
    tables = ModelTables(sensor)
    tables.load_sensor(sensor)
    work = Workspace(space, _side(space, tables), "ekf")
    work.covariance[:] = _DIFFERENCE_VARIANCE * np.eye(space.tangent_size)
    found = np.empty((len(states), sensor.space.tangent_size, space.tangent_size))
    states, given = np.require(states, float, ("C", "W")), np.require(given, float, ("C", "W"))
    if status := differentiate(work.address, tables.address, states, given, found):
        _fail(status, tables, work, given[0], 0.0)
    return found / _DIFFERENCE_VARIANCE


def _side(space: Space, model: ModelTables) -> int:
    return max(len(model.space), len(space) + model.draws)


def fail_in_log(
    status: int, schedule: Schedule, place: tuple[int, int], motion: ModelTables, work: Workspace
) -> NoReturn:
    """Raise the fault of a pass that stopped at a step and a stream."""
    step, stream = schedule.steps[place[0]], schedule.streams[place[1]]
    given = stream.given[0, step["row"]] if place[1] else stream.values[0, step["control"]]
    model = motion if stream.tables is None else stream.tables
    _fail(status, model, work, given, step["dt"], f", at t = {schedule.t[place[0]]:.9g}")


def _fail(status: int, model: ModelTables, work: Workspace, given: Array, dt: float, when: str = "") -> NoReturn:
    if status == RAISED and model.function:
        points = work.arrays.points[: 2 * (work.space.tangent_size + model.draws) + 1]
        raise model.function.fault(model.arguments(points, work.arrays.outputs, len(work.space), given, dt))
    raise ModelError(f"{model.name} returned NaN or infinity near the state {work.mean}{when}")
