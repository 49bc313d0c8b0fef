"""Where a track is: constant velocity, seen along and across the line of sight, on the library's Kalman engine."""

from math import lgamma

import numpy as np

from wayfix.core.detections import LEVELS
from wayfix.filters.kalman import embedded
from wayfix.filters.kalman.embedded import BELIEF_WIDTH, Engine
from wayfix.filters.kalman.steps import LOG_2PI
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.typedefs import Array

MEAN = 4
"""A belief's row for the mean, below the covariance of x, y, vx and vy."""
READING_SIZE = 3
TAIL = 4
"""Errors have Student's t distribution with so many degrees of freedom: a detector's box often jumps by many σ."""


def blank_beliefs(count: int) -> Array:
    return np.zeros((count, MEAN + 1, BELIEF_WIDTH))


@helper
def set_step(engine: Engine, dt: float, speed_std: float) -> None:
    """Have the next predictions span `dt` seconds, with white noise for acceleration."""
    transition, noise = embedded.motion_model(engine)
    variance = speed_std * speed_std * dt
    for axis in range(2):
        transition[axis, axis + 2] = dt
        noise[axis, axis], noise[axis + 2, axis + 2] = variance * dt * dt / 3, variance
        noise[axis, axis + 2] = noise[axis + 2, axis] = variance * dt / 2


@helper
def variances(model: np.void, detection: np.void) -> tuple[float, float]:
    """Of a detection's place, along its line of sight and across it."""
    weakness = 1.0 + (model["weak_noise"] - 1.0) * (1.0 - detection["level"] / (LEVELS - 1)) ** 2
    along = model["range_std"] ** 2 + (model["range_share_std"] * detection["range"]) ** 2
    across = model["across_std"] ** 2 + (model["bearing_std"] * detection["range"]) ** 2
    return along * weakness**2, across * weakness**2


@helper
def _set_reading(engine: Engine, model: np.void, detection: np.void, inflation: float) -> None:
    matrix, noise, reading = embedded.sensor_model(engine)
    x, y, cos, sin = detection["x"], detection["y"], detection["cos"], detection["sin"]
    matrix[0, 0], matrix[0, 1], matrix[1, 0], matrix[1, 1], matrix[2, 2], matrix[2, 3] = cos, sin, -sin, cos, cos, sin
    reading[0, 0], reading[0, 1], reading[0, 2] = cos * x + sin * y, cos * y - sin * x, detection["rate"]
    along, across = variances(model, detection)
    matrix[2, 0] = matrix[2, 1] = 0.0
    if not np.isnan(detection["rate"]):
        # The true line of sight is turned by the detection's error across it, and takes in some of the crossing speed.
        mean = embedded.mean(engine)
        turn_rate = (cos * mean[0, 3] - sin * mean[0, 2] - detection["sweep"]) / np.sqrt(
            detection["range"] ** 2 + along
        )
        matrix[2, 0], matrix[2, 1] = -sin * turn_rate, cos * turn_rate
        reading[0, 2] += turn_rate * reading[0, 1]
    noise[0, 0], noise[1, 1], noise[2, 2] = inflation * along, inflation * across, inflation * model["rate_std"] ** 2


@helper
def student(nis: float, components: int, degrees: float) -> float:
    """The log density of Student's t of unit scale."""
    half = (degrees + components) / 2
    peak = 0.0 if components == 2 else lgamma(half) - lgamma(degrees / 2) - components / 2 * np.log(degrees / 2)
    return peak - components / 2 * LOG_2PI - half * np.log1p(nis / degrees)


@helper
def assess(engine: Engine, model: np.void, detection: np.void) -> tuple[float, float]:
    """A detection's density under the engine's belief, and the factor on its noise that the heavy tail asks for."""
    _set_reading(engine, model, detection, 1.0)
    nis, log_volume, components = embedded.assess(engine)
    degrees = model["tail_degrees"]
    return np.exp(student(nis, components, degrees) - log_volume), max(1.0, (degrees + nis) / (degrees + components))


@helper
def update(engine: Engine, model: np.void, detection: np.void, inflation: float) -> None:
    _set_reading(engine, model, detection, inflation)
    embedded.assess(engine)
    embedded.correct(engine)


@routine
def begin(engine: Engine, model: np.void, detection: np.void, beliefs: Array, which: int) -> None:
    """Make one of `beliefs` that of a track with just this detection."""
    for i in range(MEAN + 1):
        for j in range(MEAN):
            beliefs[which, i, j] = 0.0
    (along, across), cos, sin = variances(model, detection), detection["cos"], detection["sin"]
    beliefs[which, MEAN, 0], beliefs[which, MEAN, 1] = detection["x"], detection["y"]
    beliefs[which, 0, 0], beliefs[which, 1, 1] = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    beliefs[which, 0, 1] = beliefs[which, 1, 0] = (along - across) * cos * sin
    beliefs[which, 2, 2] = beliefs[which, 3, 3] = model["start_speed_std"] ** 2
    if not np.isnan(detection["rate"]):
        embedded.load(engine, beliefs, which)
        _set_reading(engine, model, detection, 1.0)
        reading = embedded.sensor_model(engine)[2]
        reading[0, 0] = reading[0, 1] = np.nan
        embedded.assess(engine)
        embedded.correct(engine)
        embedded.store(engine, beliefs, which)


@helper
def describe(track: np.void, beliefs: Array, which: int) -> None:
    """Copy a belief into a track's fields."""
    track["x"], track["y"] = beliefs[which, MEAN, 0], beliefs[which, MEAN, 1]
    track["vx"], track["vy"] = beliefs[which, MEAN, 2], beliefs[which, MEAN, 3]
    track["var_x"], track["cov_xy"], track["var_y"] = beliefs[which, 0, 0], beliefs[which, 0, 1], beliefs[which, 1, 1]


@kernel
def coast(engine: Engine, tracks: Array, beliefs: Array, t: float, speed_std: float) -> None:
    """Predict tracks of one time, and their beliefs, to a later one."""
    set_step(engine, t - tracks[0]["t"], speed_std)
    for i in range(len(tracks)):
        predict(engine, tracks[i], beliefs, i)
        tracks[i]["t"] = t


@helper
def predict(engine: Engine, track: np.void, beliefs: Array, which: int) -> None:
    embedded.load(engine, beliefs, which)
    embedded.predict(engine)
    embedded.store(engine, beliefs, which)
    describe(track, beliefs, which)
