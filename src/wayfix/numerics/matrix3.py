"""3 × 3 matrices as tuples of nine numbers, row by row, so that kernels keep them in registers."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from wayfix.numerics.compiled import helper
from wayfix.typedefs import Array

Matrix3: TypeAlias = tuple[Any, ...]
IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
ZERO = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@helper
def read(table: Array, row: int, at: int) -> Matrix3:
    """The matrix that starts at column `at` of a table's row."""
    return (
        table[row, at], table[row, at + 1], table[row, at + 2],
        table[row, at + 3], table[row, at + 4], table[row, at + 5],
        table[row, at + 6], table[row, at + 7], table[row, at + 8],
    )  # fmt: skip


@helper
def write(table: Array, row: int, at: int, a: Matrix3) -> None:
    for i in range(9):
        table[row, at + i] = a[i]


@helper
def add(a: Matrix3, b: Matrix3) -> Matrix3:
    return (
        a[0] + b[0], a[1] + b[1], a[2] + b[2],
        a[3] + b[3], a[4] + b[4], a[5] + b[5],
        a[6] + b[6], a[7] + b[7], a[8] + b[8],
    )  # fmt: skip


@helper
def scaled(k: float, a: Matrix3) -> Matrix3:
    return k * a[0], k * a[1], k * a[2], k * a[3], k * a[4], k * a[5], k * a[6], k * a[7], k * a[8]


@helper
def transposed(a: Matrix3) -> Matrix3:
    return a[0], a[3], a[6], a[1], a[4], a[7], a[2], a[5], a[8]


@helper
def symmetric(a: Matrix3) -> Matrix3:
    """The upper triangle, mirrored. The compiler then never works out the lower."""
    return a[0], a[1], a[2], a[1], a[4], a[5], a[2], a[5], a[8]


@helper
def times(a: Matrix3, b: Matrix3) -> Matrix3:
    return (
        a[0] * b[0] + a[1] * b[3] + a[2] * b[6],
        a[0] * b[1] + a[1] * b[4] + a[2] * b[7],
        a[0] * b[2] + a[1] * b[5] + a[2] * b[8],
        a[3] * b[0] + a[4] * b[3] + a[5] * b[6],
        a[3] * b[1] + a[4] * b[4] + a[5] * b[7],
        a[3] * b[2] + a[4] * b[5] + a[5] * b[8],
        a[6] * b[0] + a[7] * b[3] + a[8] * b[6],
        a[6] * b[1] + a[7] * b[4] + a[8] * b[7],
        a[6] * b[2] + a[7] * b[5] + a[8] * b[8],
    )


@helper
def applied(a: Matrix3, v: Sequence[float] | Array) -> tuple[float, float, float]:
    """a · v, for a vector of three."""
    return (
        a[0] * v[0] + a[1] * v[1] + a[2] * v[2],
        a[3] * v[0] + a[4] * v[1] + a[5] * v[2],
        a[6] * v[0] + a[7] * v[1] + a[8] * v[2],
    )


@helper
def sandwich(a: Matrix3, middle: Matrix3) -> Matrix3:
    """a · middle · aᵀ, for a symmetric `middle`."""
    return symmetric(times(times(a, middle), transposed(a)))


@helper
def inverse(a: Matrix3) -> Matrix3:
    adjugate = (
        a[4] * a[8] - a[5] * a[7], a[2] * a[7] - a[1] * a[8], a[1] * a[5] - a[2] * a[4],
        a[5] * a[6] - a[3] * a[8], a[0] * a[8] - a[2] * a[6], a[2] * a[3] - a[0] * a[5],
        a[3] * a[7] - a[4] * a[6], a[1] * a[6] - a[0] * a[7], a[0] * a[4] - a[1] * a[3],
    )  # fmt: skip
    return scaled(1.0 / (a[0] * adjugate[0] + a[1] * adjugate[3] + a[2] * adjugate[6]), adjugate)


@helper
def is_positive(a: Matrix3) -> bool:
    """Whether a symmetric matrix is positive definite, by Sylvester's criterion."""
    corner = a[0] * a[4] - a[1] * a[1]
    whole = corner * a[8] - a[0] * a[5] * a[5] - a[4] * a[2] * a[2] + 2 * a[1] * a[2] * a[5]
    return (a[0] > 0) & (corner > 0) & (whole > 0)


@helper
def determinant(a: Matrix3) -> float:
    return a[0] * (a[4] * a[8] - a[5] * a[7]) + a[1] * (a[5] * a[6] - a[3] * a[8]) + a[2] * (a[3] * a[7] - a[4] * a[6])


@helper
def outer(v: Sequence[float]) -> Matrix3:
    """v vᵀ"""
    return symmetric((v[0] * v[0], v[0] * v[1], v[0] * v[2], 0.0, v[1] * v[1], v[1] * v[2], 0.0, 0.0, v[2] * v[2]))


@helper
def turning(yaw: float) -> Matrix3:
    """The matrix that turns the error of a planar pose by `yaw`."""
    sin, cos = math.sin(yaw), math.cos(yaw)
    return cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 1.0


@helper
def round_covariance(position_std: float, yaw_std: float) -> Matrix3:
    """Of a planar pose that is equally unsure in every direction."""
    return position_std**2, 0.0, 0.0, 0.0, position_std**2, 0.0, 0.0, 0.0, yaw_std**2
