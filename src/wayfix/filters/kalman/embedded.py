"""The Kalman engine inside another kernel, which keeps many beliefs and writes one linear model for them as it goes."""

from typing import NamedTuple

import numpy as np

from wayfix.filters.kalman import steps
from wayfix.filters.kalman.linearize import noise_of, through_matrix
from wayfix.filters.kalman.workspace import Workspace, slots, workspace_at
from wayfix.filters.tables import ModelTables, model_at
from wayfix.geometry.space import Space
from wayfix.models.model import Motion, Sensor
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.lanes import LANES, from_row, matrix_at, transposed
from wayfix.numerics.linalg import combine, copy, mirror
from wayfix.typedefs import Array, Matrix

BELIEF_WIDTH = LANES
"""Beliefs are kept in an array (count, n + 1, BELIEF_WIDTH): the covariance's n rows, then the mean."""


class Engine(NamedTuple):
    """What a kernel passes to the functions below."""

    work: int
    motion: int
    sensor: int


class EmbeddedFilter:
    """Owns an `engine`'s memory, for states and readings of at most BELIEF_WIDTH components."""

    def __init__(self, space: Space, reading_size: int) -> None:
        n, self._arguments = len(space), (space, reading_size)
        self._models = Motion(space=space, matrix=np.eye(n), noise=0), Sensor(matrix=np.eye(reading_size, n), noise=0)
        motion, sensor = self._tables = tuple(map(ModelTables, self._models))
        motion.load_motion(self._models[0], 1.0)
        sensor.load_sensor(self._models[1])
        self._work = Workspace(space, reading_size)
        self.engine = Engine(self._work.address, motion.address, sensor.address)

    def __reduce__(self) -> tuple[type, tuple[Space, int]]:
        return EmbeddedFilter, self._arguments  # built anew, since it holds addresses in this process


@helper
def motion_model(engine: Engine) -> tuple[Matrix, Matrix]:
    """F and Q, to be written."""
    noise = noise_of(model_at(engine.motion), 0)
    return transposed(from_row(noise, model_at(engine.motion).size)), noise


@helper
def sensor_model(engine: Engine) -> tuple[Matrix, Matrix, Matrix]:
    """H, R and the reading's row, to be written. NaN marks a component that the reading lacks."""
    noise = noise_of(model_at(engine.sensor), 0)
    return transposed(from_row(noise, model_at(engine.sensor).size)), noise, _reading(engine)


@helper
def _reading(engine: Engine) -> Matrix:
    return from_row(slots(workspace_at(engine.work)).innovation, 1)


@helper
def mean(engine: Engine) -> Matrix:
    """The engine's own, as a row."""
    return slots(workspace_at(engine.work)).mean


@helper
def _belief(engine: Engine, beliefs: Array, which: int) -> tuple[Matrix, Matrix]:
    n = workspace_at(engine.work).size
    covariance = matrix_at(beliefs.ctypes.data + 8 * BELIEF_WIDTH * (n + 1) * which, BELIEF_WIDTH)
    return from_row(covariance, n), covariance


@helper
def load(engine: Engine, beliefs: Array, which: int) -> None:
    """Make one of `beliefs` the engine's own."""
    work, (mean, covariance) = workspace_at(engine.work), _belief(engine, beliefs, which)
    copy(slots(work).mean, mean, 1, BELIEF_WIDTH)
    copy(slots(work).covariance, covariance, work.size, BELIEF_WIDTH)


@helper
def store(engine: Engine, beliefs: Array, which: int) -> None:
    """Keep the engine's belief as one of `beliefs`."""
    work, (mean, covariance) = workspace_at(engine.work), _belief(engine, beliefs, which)
    copy(mean, slots(work).mean, 1, BELIEF_WIDTH)
    copy(covariance, slots(work).covariance, work.size, BELIEF_WIDTH)


@helper
def _through(engine: Engine, address: int) -> None:
    work, model = workspace_at(engine.work), model_at(address)
    noise = noise_of(model, 0)
    matrix = from_row(noise, model.size)
    through_matrix(work, matrix, matrix, noise, 1.0, (work.size, work.size, model.size))


@routine
def predict(engine: Engine) -> None:
    work = workspace_at(engine.work)
    _through(engine, engine.motion)
    copy(slots(work).mean, slots(work).output_mean, 1, BELIEF_WIDTH)
    mirror(slots(work).covariance, slots(work).output_covariance, work.size)


@routine
def assess(engine: Engine) -> tuple[float, float, int]:
    """The reading's NIS, half the log-determinant of its innovation covariance, and how many components it has."""
    work, m = workspace_at(engine.work), model_at(engine.sensor).size
    _through(engine, engine.sensor)
    combine(slots(work).innovation, 1.0, _reading(engine), -1.0, slots(work).output_mean, 1, m)
    present = steps.weigh(work, m)
    return work.nis, -work.log_likelihood - 0.5 * present * steps.LOG_2PI, present


@routine
def correct(engine: Engine) -> None:
    """Take in the reading that was last assessed."""
    steps.correct(workspace_at(engine.work), model_at(engine.sensor).size, steps.FULL_WEIGHT)


@helper
def smooth(engine: Engine, beliefs: Array, later: int) -> None:
    """Revise the engine's filtered belief by the smoothed one of `beliefs` that lies one step of the motion later."""
    mean, covariance = _belief(engine, beliefs, later)
    steps.smooth(workspace_at(engine.work), model_at(engine.motion), 0, 0, 0, 1.0, mean, covariance)
