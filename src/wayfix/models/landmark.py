"""A wheeled robot among landmarks: the velocity motion model, and a sensor of range and bearing."""

from typing import Any

import numpy as np

from wayfix.geometry.se2 import transform
from wayfix.geometry.space import Space
from wayfix.models.arc import drive
from wayfix.numerics.compiled import helper
from wayfix.numerics.functions import compiled
from wayfix.typedefs import Coordinates, Real

SIGHTING = Space("range bearing", angles="bearing")


@helper
def range_bearing(pose: Coordinates, x: Real, y: Real) -> tuple[Any, Any]:
    """The point (x, y) as seen from `pose` (Probabilistic Robotics, equation 6.40). The bearing is not wrapped."""
    dx, dy = x - pose[0], y - pose[1]
    return np.sqrt(dx * dx + dy * dy), np.arctan2(dy, dx) - pose[2]


@compiled
def range_and_bearing(state: Coordinates, landmark: Coordinates) -> Any:
    """What an ideal sensor reads of a landmark, whose x and y are given."""
    return range_bearing(state, landmark[0], landmark[1])


@compiled
def driven(state: Coordinates, dt: float, control: Coordinates, noise: Coordinates) -> Any:
    """Drive an arc at a speed and turn rate. `noise` is the step's error along, across and in yaw."""
    x, y, yaw = state
    x, y, yaw = drive(x, y, yaw, control[0] * dt + noise[0], control[1] * dt + noise[2])
    return x - noise[1] * np.sin(yaw), y + noise[1] * np.cos(yaw), yaw


@compiled
def velocity_motion(state: Coordinates, dt: float, control: Coordinates, noise: Coordinates) -> Any:
    """Drive an arc. `control` is speed and turn rate, then the error along, across and in yaw per root second.

    `noise` holds three draws whose variance is dt.
    """
    speed, turn_rate, along, across, turning = control
    return driven(state, dt, (speed, turn_rate), (along * noise[0], across * noise[1], turning * noise[2]))


@compiled
def slipping_motion(
    state: Coordinates, dt: float, control: Coordinates, noise: Coordinates, constants: Coordinates
) -> Any:
    """As `velocity_motion`, while odometry has failed. `constants` are the added errors of place and of yaw."""
    speed, turn_rate, along, across, turning = control
    stds = np.hypot(along, constants[0]), np.hypot(across, constants[0]), np.hypot(turning, constants[1])
    return velocity_motion(state, dt, (speed, turn_rate, stds[0], stds[1], stds[2]), noise)


@compiled
def sighting(state: Coordinates, landmark: Coordinates, constants: Coordinates) -> Any:
    """What a real sensor reports of a landmark. With all constants zero, but a range scale of 1, it is ideal.

    `landmark` is its x and y.
    """
    range_scale, range_offset, depth, bearing_offset, bearing_stretch, bearing_bend = constants
    distance, bearing = range_bearing(state, landmark[0], landmark[1])
    sin, cos = np.sin(bearing), np.cos(bearing)
    # A camera that judges range by a landmark's height in the picture reports depth: distance * cos(bearing).
    distance = range_offset + range_scale * distance * (1 - depth * (1 - cos))
    return distance, bearing + bearing_offset + sin * (bearing_stretch + bearing_bend * sin * sin)


@compiled
def mounted_sighting(state: Coordinates, landmark: Coordinates, constants: Coordinates) -> Any:
    """As `sighting`, for a sensor whose x and y on the base follow the other constants."""
    x, y, yaw = state
    optics, (ahead, left) = constants[:-2], constants[-2:]
    x, y = transform((x, y, yaw), ahead, left)
    return sighting((x, y, yaw), landmark, optics)
