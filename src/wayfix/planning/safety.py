"""What is safe: an uncertainty under the limit, whose deviations and a margin fit between the robot and the walls."""

from typing import Any, NamedTuple

import numpy as np

from wayfix.numerics.compiled import helper
from wayfix.typedefs import Coordinates, Real

LEAST_GAP = 0.01  # metres: a smaller gap counts as this one, so that risks stay finite


class Limits(NamedTuple):
    """The planner's settings that say what is safe, and the ends of the robot that they apply to."""

    max_std: float
    deviations: float
    margin: float
    room: float
    rear: float
    front: float
    caution: float = 1.0
    """The greatest risk that counts as safe."""


@helper
def crowding(gaps: Real, room: float) -> Any:
    """What a metre near a wall costs on top of itself: 0 with a gap of `room` or more, and 1 with none."""
    return np.minimum(np.maximum(1 - gaps / max(room, 1e-9), 0.0), 1.0) ** 2


@helper
def _sideways(covariance: Coordinates, cos: Real, sin: Real, limits: Limits) -> Any:
    """The variance across the way (cos, sin) of whichever end of the robot has more."""
    centre = sin * sin * covariance[0] - 2 * sin * cos * covariance[1] + cos * cos * covariance[4]
    if limits.rear == limits.front:
        return np.abs(centre)
    coupled, swing = 2 * (cos * covariance[5] - sin * covariance[2]), covariance[8]
    rear, front = limits.rear * (coupled + limits.rear * swing), limits.front * (coupled + limits.front * swing)
    return np.abs(centre + np.maximum(rear, front))


@helper
def _share_of_gap(variance: Real, gap: Real, limits: Limits) -> Any:
    return (limits.deviations * np.sqrt(variance) + limits.margin) / np.maximum(gap, LEAST_GAP)


@helper
def risk(covariance: Coordinates, clearance: Coordinates, limits: Limits) -> Any:
    """At most 1 where a step is safe, for a row of `Robot.clearances`.

    Only the uncertainty across the way must fit the gap, so a narrow corridor is not closed by uncertainty along it.
    """
    gap, ahead, cos, sin = clearance
    variance = covariance[0] + covariance[4]
    beside = _share_of_gap(_sideways(covariance, cos, sin, limits), gap, limits)
    before = _share_of_gap(variance, np.maximum(ahead, gap), limits)
    return np.maximum(np.sqrt(variance) / limits.max_std, np.maximum(beside, before))


@helper
def turn_risk(covariance: Coordinates, gap: Real, heading: Real, turn: Real, limits: Limits) -> Any:
    """At most 1 where a turn on the spot from `heading` is safe. Variance along the way counts as it swings round."""
    cos, sin = np.cos(heading), np.sin(heading)
    along = cos * cos * covariance[0] + 2 * sin * cos * covariance[1] + sin * sin * covariance[4]
    swung = np.sin(np.minimum(np.abs(turn), np.pi / 2)) ** 2
    return _share_of_gap(_sideways(covariance, cos, sin, limits) + swung * np.abs(along), gap, limits)
