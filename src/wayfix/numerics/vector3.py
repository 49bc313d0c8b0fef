"""Vectors of three numbers as tuples, so that kernels keep them in registers."""

from typing import TypeAlias

import numpy as np

from wayfix.numerics.compiled import helper
from wayfix.typedefs import Array

Vector3: TypeAlias = tuple[float, float, float]
ZERO, ONES = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
AXES = X, Y, Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@helper
def read(row: Array) -> Vector3:
    return row[0], row[1], row[2]


@helper
def write(row: Array, a: Vector3) -> None:
    row[0], row[1], row[2] = a


@helper
def scaled(k: float, a: Vector3) -> Vector3:
    return k * a[0], k * a[1], k * a[2]


@helper
def plus(a: Vector3, k: float, b: Vector3) -> Vector3:
    """a + k · b"""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@helper
def dot(a: Vector3, b: Vector3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector3, b: Vector3) -> Vector3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def squares(a: Vector3) -> Vector3:
    return a[0] * a[0], a[1] * a[1], a[2] * a[2]


@helper
def length(a: Vector3) -> float:
    return np.sqrt(dot(a, a))


@helper
def unit(a: Vector3) -> Vector3:
    return scaled(1 / length(a), a)
