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
    x, y, yaw = drive(state[0], state[1], state[2], control[0] * dt + noise[0], control[1] * dt + noise[2])
    return x - noise[1] * np.sin(yaw), y + noise[1] * np.cos(yaw), yaw


@compiled
def velocity_motion(
    state: Coordinates, dt: float, control: Coordinates, noise: Coordinates, constants: Coordinates
) -> Any:
    """Drive an arc. `control` is speed and turn rate, then the error along, across and in yaw per root second.

    `constants` are the errors of place and of yaw that slip adds. `noise` holds three draws whose variance is dt.
    """
    place, turning = constants[0] * constants[0], constants[1] * constants[1]
    along = np.sqrt(control[2] * control[2] + place) * noise[0]
    across = np.sqrt(control[3] * control[3] + place) * noise[1]
    turn = np.sqrt(control[4] * control[4] + turning) * noise[2]
    return driven(state, dt, control, (along, across, turn))


@compiled
def sighting(state: Coordinates, landmark: Coordinates, constants: Coordinates) -> Any:
    """What a real sensor reports of a landmark. With all constants zero, but a range scale of 1, it is ideal.

    `landmark` is its x and y.
    """
    range_scale, range_offset, depth = constants[0], constants[1], constants[2]
    bearing_offset, bearing_stretch, bearing_bend = constants[3], constants[4], constants[5]
    distance, bearing = range_bearing(state, landmark[0], landmark[1])
    sin, cos = np.sin(bearing), np.cos(bearing)
    # A camera that judges range by a landmark's height in the picture reports depth: distance * cos(bearing).
    distance = range_offset + range_scale * distance * (1 - depth * (1 - cos))
    return distance, bearing + bearing_offset + sin * (bearing_stretch + bearing_bend * sin * sin)


@compiled
def mounted_sighting(state: Coordinates, landmark: Coordinates, constants: Coordinates) -> Any:
    """As `sighting`, for a sensor whose x and y on the base follow the other constants."""
    x, y = transform(state, constants[6], constants[7])
    return sighting((x, y, state[2]), landmark, constants)
