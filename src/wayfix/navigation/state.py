"""The state of the navigation filter, and how kernels read it from the Kalman engine's mean."""

import numpy as np

from wayfix.geometry.space import Space
from wayfix.numerics.compiled import helper
from wayfix.numerics.vector3 import Vector3
from wayfix.typedefs import Array, Matrix

Quaternion = tuple[float, float, float, float]


def _xyz(name: str) -> list[str]:
    return [f"{name}_{axis}" for axis in "xyz"]


STATE = Space(
    [
        *_xyz("position"), *_xyz("velocity"), "drift_x", "drift_y", "wobble_x", "wobble_y", "delay", "velocity_delay",
        "swerve", "attitude", *_xyz("gyro_bias"), *_xyz("accel_bias"), "gyro_scale", *_xyz("antenna"), "axle",
        "wheel_scale", "turn_scale", "mount", "current_x", "current_y", *_xyz("field"), *_xyz("field_offset"),
    ],
    rotations="attitude mount",
)  # fmt: skip


def _first(name: str) -> int:
    place = STATE.tangent_index(name)
    return place.start if isinstance(place, slice) else place


POSITION = _first("position_x")
"""Of the antenna, in the world's east, north and up. It includes the usual slow error of the fixes, which no other
sensor can tell from motion."""
VELOCITY = _first("velocity_x")
"""Of the IMU, in the world."""
DRIFT = _first("drift_x")
"""The further error of fixes that state more than their usual one, in standard deviations."""
WOBBLE = _first("wobble_x")
"""How fast the fixes' slow error is changing, in standard deviations."""
DELAY, VELOCITY_DELAY = _first("delay"), _first("velocity_delay")
"""How late fixes are stamped, and how much later still their velocities are."""
SWERVE = _first("swerve")
"""The part of the turn rate that neither gyro nor wheels give."""
ATTITUDE = _first("attitude")
"""Turns the world's vectors into the IMU's frame, so that its errors are about the world's axes."""
YAW = ATTITUDE + 2
GYRO_BIAS, ACCEL_BIAS, GYRO_SCALE = _first("gyro_bias_x"), _first("accel_bias_x"), _first("gyro_scale")
ANTENNA = _first("antenna_x")
"""From the IMU, in the IMU's frame."""
AXLE = _first("axle")
"""How far the IMU is ahead of the point that does not slip sideways."""
WHEEL_SCALE, TURN_SCALE = _first("wheel_scale"), _first("turn_scale")
"""Each scale is the true value over the reported one."""
MOUNT = _first("mount")
"""Turns the base's vectors (forward, left, up) into the IMU's frame."""
CURRENT = _first("current_x")
"""The velocity of the water or air that carries the craft, along east and north; zero on the ground."""
FIELD, FIELD_OFFSET = _first("field_x"), _first("field_offset_x")
"""The Earth's in the world, and the magnetometer's own in the IMU's frame, as shares of the first reading's size."""

COASTING_SIZE, INERTIAL_SIZE, CARRIED_SIZE, FULL_SIZE = GYRO_BIAS, CURRENT, FIELD, STATE.tangent_size
"""How much of the tangent takes part: with fixes alone, with motion sensors, in a current, and with a magnetometer.
The first two are whole vectors of the engine."""


@helper
def _place(index: int) -> int:
    """A quaternion takes one more number of the mean than of the tangent."""
    return index + (index > ATTITUDE) + (index > MOUNT)


@helper
def number(mean: Matrix, index: int) -> float:
    return mean[0, _place(index)]


@helper
def vector(mean: Matrix, index: int) -> Vector3:
    i = _place(index)
    return mean[0, i], mean[0, i + 1], mean[0, i + 2]


@helper
def own_velocity(mean: Matrix) -> Vector3:
    """Through the water or air that carries the craft, along the world's axes."""
    east, north, up = vector(mean, VELOCITY)
    return east - number(mean, CURRENT), north - number(mean, CURRENT + 1), up


@helper
def quaternion(row: Array) -> Quaternion:
    return row[0], row[1], row[2], row[3]


@helper
def rotation_in(mean: Array, index: int) -> Quaternion:
    """Of a mean that is not loaded."""
    i = _place(index)
    return mean[i], mean[i + 1], mean[i + 2], mean[i + 3]


@helper
def rotation(mean: Matrix, index: int) -> Quaternion:
    i = _place(index)
    return mean[0, i], mean[0, i + 1], mean[0, i + 2], mean[0, i + 3]


@helper
def set_number(mean: Matrix, index: int, value: float) -> None:
    mean[0, _place(index)] = value


@helper
def set_vector(mean: Matrix, index: int, value: Vector3) -> None:
    i = _place(index)
    mean[0, i], mean[0, i + 1], mean[0, i + 2] = value


@helper
def set_rotation(mean: Matrix, index: int, value: Quaternion) -> None:
    i, scale = _place(index), 1 / np.sqrt(value[0] ** 2 + value[1] ** 2 + value[2] ** 2 + value[3] ** 2)
    for j in range(4):
        mean[0, i + j] = scale * value[j]


@helper
def add_slopes(jacobian: Matrix, index: int, result: int, slopes: Vector3) -> None:
    """Add how one result changes with the three components from `index` on."""
    for j in range(3):
        jacobian[index + j, result] += slopes[j]


@helper
def add_effect(jacobian: Matrix, index: int, result: int, effect: Vector3) -> None:
    """Add how the three results from `result` on change with one component."""
    for j in range(3):
        jacobian[index, result + j] += effect[j]


@helper
def add_outer(covariance: Matrix, row: int, column: int, a: Vector3, b: Vector3) -> None:
    """Add a bᵀ to a 3 × 3 block."""
    for i in range(3):
        for j in range(3):
            covariance[row + i, column + j] += a[i] * b[j]


@helper
def variance_along(covariance: Matrix, index: int, axis: Vector3) -> float:
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += axis[i] * covariance[index + i, index + j] * axis[j]
    return total


@helper
def level_variance(covariance: Matrix, index: int) -> float:
    """The sum over the two horizontal axes."""
    return covariance[index, index] + covariance[index + 1, index + 1]
