"""What a belief says of its leading place: a pose, a covariance and a confidence."""

import math

import numpy as np

from wayfix.core.status import RIGHT
from wayfix.geometry.se2 import compose, wrap
from wayfix.localization.status import SURE
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.matrix3 import Matrix3, add, outer, sandwich, scaled, turning, write
from wayfix.registration.hypotheses import WEIGHT, predicted
from wayfix.registration.surfels import principal_axis
from wayfix.typedefs import Array, Pose


@kernel
def summarize(places: Array, step: Array, frame: Array, covariance: Array) -> tuple[Pose, float, float]:
    """After a step: the leader's pose in the world, the confidence in it, and the chance that it is near if right.

    `frame` holds the map's origin, then the variances of a pose anywhere on it, then the least that any can have.
    The `covariance` (3, 3) is filled from the heaviest parts of the belief that together hold the weight SURE.
    """
    pose, moment, _ = predicted(places, 0, step)
    held, near = places[0, WEIGHT], _chance_within(0.0, 0.0, moment)
    confidence, moment = held * near, scaled(held, moment)
    for row in range(1, len(places)):
        other, own, _ = predicted(places, row, step)
        apart, weight = (other[0] - pose[0], other[1] - pose[1], wrap(other[2] - pose[2])), places[row, WEIGHT]
        confidence += weight * _chance_within(apart[0], apart[1], own)
        weight = min(weight, max(SURE - held, 0.0))
        held, moment = held + weight, add(moment, scaled(weight, add(own, outer(apart))))
    rest = max(SURE - held, 0.0)
    moment = scaled(1 / (held + rest), add(moment, scaled(rest, _diagonal(frame[1]))))
    write(covariance.reshape(1, 9), 0, 0, sandwich(turning(frame[0, 2]), add(moment, _diagonal(frame[2]))))
    return compose((frame[0, 0], frame[0, 1], frame[0, 2]), pose), confidence, near


@helper
def _diagonal(variances: Array) -> Matrix3:
    return variances[0], 0.0, 0.0, 0.0, variances[1], 0.0, 0.0, 0.0, variances[2]


@helper
def _chance_within(dx: float, dy: float, covariance: Matrix3) -> float:
    """That a Gaussian position with mean (dx, dy) lies within RIGHT of the origin.

    Along each of its axes the normal distribution is taken over the circle's chord, less the other axis's spread.
    """
    x, y, major, minor = principal_axis(covariance[0], covariance[1], covariance[4])
    along, across = x * dx + y * dy, x * dy - y * dx
    chance = 1.0
    for offset, variance, other in ((along, major, across * across + min(minor, RIGHT**2 / 4)), (across, minor, 0.0)):
        half, scale = np.sqrt(max(RIGHT**2 - other, 0.0)), 1 / np.sqrt(2 * max(variance, 0.0) + 1e-12)
        chance *= (math.erf((half - offset) * scale) + math.erf((half + offset) * scale)) / 2
    return chance
