"""Users' numbers and covariances as checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError
from wayfix.numerics.compiled import lean_kernel
from wayfix.numerics.lanes import span
from wayfix.typedefs import Array

ROUNDING = 1e-6
"""How far from symmetric and from positive a matrix of correlations may be, as single precision leaves it."""
_SOUND, _NOT_FINITE, _ASYMMETRIC, _INDEFINITE = range(4)


def as_numbers(values: ArrayLike, name: str, *, missing: bool = False) -> Array:
    """`values` as contiguous floats, all finite. With `missing`, NaN and None are allowed too."""
    array = _floats(values, name)
    bad = np.isinf(array) if missing else ~np.isfinite(array)
    if np.count_nonzero(bad):
        raise InputError(f"{name} holds {array[bad][0]} at {np.argwhere(bad)[0].tolist()}")
    return array


def _floats(values: ArrayLike, name: str) -> Array:
    try:
        plain = np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else values
        return np.ascontiguousarray(plain, float)
    except (TypeError, ValueError) as fault:
        raise InputError(f"{name} must be an array of numbers: {fault}") from None


def as_covariance(values: ArrayLike, name: str, size: int | None = None) -> Array:
    """A checked copy of a covariance, or of a stack. A list gives the diagonal, and a number all of the diagonal."""
    matrix = _floats(values, name)
    if matrix.ndim == 1:
        matrix = np.diag(matrix.repeat(size) if size and np.ndim(values) == 0 else matrix)
    else:
        matrix = matrix.copy()
    size = size or matrix.shape[-1]
    if matrix.shape[-2:] != (size, size) or not size:
        raise InputError(f"{name} must be {size} × {size}, not of shape {np.shape(values)}")
    stack = matrix.reshape(-1, size, size)
    fault, k, i, j = _symmetrize(stack, np.empty(size), np.empty((size, size)))
    if fault == _NOT_FINITE:
        as_numbers(values, name)
    if fault == _ASYMMETRIC:
        raise InputError(
            f"{name} is not symmetric: [{i}, {j}] is {stack[k, i, j]:g} but [{j}, {i}] is {stack[k, j, i]:g}"
        )
    if fault == _INDEFINITE:
        raise InputError(f"{name} has a negative eigenvalue, {np.linalg.eigvalsh(stack[k]).min():g}")
    return matrix


@lean_kernel
def _symmetrize(stack: Array, std: Array, root: Array) -> tuple[int, int, int, int]:
    """Make each matrix exactly symmetric, or stop at the first that is no covariance: its fault and place.

    `std` and `root` are scratch.
    """
    size = len(std)
    for k in span(len(stack)):
        largest = total = 0.0
        for i in span(size):
            largest = abs(stack[k, i, i]) if abs(stack[k, i, i]) > largest else largest
            for j in span(size):
                total += 0.0 * stack[k, i, j]
        if np.isnan(total):
            return _NOT_FINITE, k, 0, 0
        # Judge correlations, so that a large variance in one unit cannot hide a fault in another.
        for i in span(size):
            std[i] = np.sqrt(abs(stack[k, i, i]) + 1.5e-14 * largest + 1e-300)
        for i in span(size):
            for j in span(i):
                if abs(stack[k, i, j] - stack[k, j, i]) > ROUNDING * std[i] * std[j]:
                    return _ASYMMETRIC, k, j, i
                stack[k, i, j] = stack[k, j, i] = (stack[k, i, j] + stack[k, j, i]) / 2
        for i in span(size):  # Cholesky's method succeeds exactly for a positive definite matrix
            for j in span(i + 1):
                rest = stack[k, i, j] / std[i] / std[j] + ROUNDING * (i == j)
                for column in span(j):
                    rest -= root[i, column] * root[j, column]
                if i == j and not rest > 0:
                    return _INDEFINITE, k, i, i
                root[i, j] = np.sqrt(rest) if i == j else rest / root[j, j]
    return _SOUND, 0, 0, 0


def square_root(covariance: Array) -> Array:
    """A matrix with rootᵀ root = covariance, which may be singular or a stack."""
    std = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(1e-300))[..., None, :]
    variances, axes = np.linalg.eigh(covariance / std / std.swapaxes(-1, -2))
    # The symmetric root, since eigenvectors alone may flip on a change of one bit.
    return (axes * np.sqrt(variances.clip(0))[..., None, :]) @ axes.swapaxes(-1, -2) * std
