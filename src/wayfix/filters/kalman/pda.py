"""Probabilistic data association: one object's update from a frame in which any reading may be clutter."""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError
from wayfix.filters.checks import checked_readings
from wayfix.filters.kalman.filter import KalmanFilter
from wayfix.filters.kalman.imm import IMMFilter, merged
from wayfix.filters.kalman.mixtures import reweigh
from wayfix.models.model import Sensor
from wayfix.typedefs import Array


def pda_update(
    filter: KalmanFilter | IMMFilter,
    sensor: Sensor,
    readings: ArrayLike,
    *,
    clutter: float,
    detection: float = 0.9,
    gate: float = 0.99,
    given: ArrayLike | None = None,
) -> Array:
    """Update a filter by probabilistic data association (Bar-Shalom and Tse, 1975), from `readings` (count, m).

    At most one of them is the object's, which is detected with the chance `detection`. `clutter` is the expected number
    of false readings in a unit of the reading's volume, such as a square metre. Readings outside the region that holds
    `gate` of true ones are ignored. Returns the probability that each is the object's; the rest is that none is.

    >>> kf = make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1))
    >>> pda_update(kf, Sensor(matrix=1, noise=1), [0.5, -2.0, 9.0], clutter=0.1).round(2)
    array([0.7 , 0.27, 0.  ])
    """
    from scipy.special import chdtr, chdtri

    if not (0 < clutter < np.inf and 0 < detection <= 1 and 0 < gate <= 1):
        raise InputError("clutter is a density above 0, and detection and gate are probabilities above 0")
    if not isinstance(filter, KalmanFilter | IMMFilter):
        raise InputError("probabilistic data association needs a Kalman filter or an IMMFilter")
    readings = checked_readings(sensor, readings, many=True)
    if np.isnan(readings).any():
        raise InputError("probabilistic data association needs whole readings, so that their densities compare")
    size, modes = sensor.space.tangent_size, filter.filters if isinstance(filter, IMMFilter) else [filter]
    if sensor.rejects:
        gate = min(gate, chdtr(size, sensor.gates[size]))
    chances, evidence = np.ones((len(modes), len(readings) + 1)), np.empty(len(modes))
    for number, mode in enumerate(modes):
        # Clutter explains the outliers here, so the density is Gaussian, without the heavy tail of a sensor's gate.
        expected = mode.predict_measurement(sensor, given)
        innovations = sensor.space.local(expected.mean, np.vstack([readings, expected.mean]))
        nis = np.sum(innovations @ np.linalg.pinv(expected.covariance, hermitian=True) * innovations, axis=1)
        scores = mode.log_likelihood_of(sensor, expected.mean, given) - nis / 2 + np.log(detection / clutter)
        inside = nis <= chdtri(size, 1 - gate)
        scores[~inside], scores[-1] = -np.inf, np.log(max(1 - detection * gate, np.finfo(float).tiny))
        evidence[number], prior, beliefs = reweigh(chances[number], scores, -np.inf), mode.belief, []
        for reading in readings[inside[:-1]]:
            mode.update(sensor, reading, given)
            beliefs.append(mode.belief)
            mode.belief = prior
        mode.belief = merged([*beliefs, prior], chances[number, inside][None], mode.space)[0]
    if isinstance(filter, KalmanFilter):
        return chances[0, :-1]
    filter.weigh(evidence)
    return filter.probabilities @ chances[:, :-1]
