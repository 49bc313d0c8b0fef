"""The memory in which a Kalman filter works: its belief, its options and its scratch matrices."""

from typing import Any, NamedTuple, cast

import numpy as np

from wayfix.filters.kalman.manifold import SpaceRecord, record_of
from wayfix.geometry.space import Space
from wayfix.numerics.compiled import helper
from wayfix.numerics.lanes import matrix_at, padded, record_reader
from wayfix.typedefs import Array, Matrix

UNSCENTED, EXTENDED, INFORMATION = range(3)
METHODS = {"ukf": UNSCENTED, "ekf": EXTENDED, "information": INFORMATION}


class WorkRecord(SpaceRecord):
    """A workspace as kernels see it. Its space is the state's."""

    nis: float
    log_likelihood: float
    weight: float
    alpha: float
    beta: float
    kappa: float
    method: int
    inform: int
    """The address of the information form of the update, for the filter that uses it."""
    memory: int
    stride: int
    slot_bytes: int
    shift: int


workspace_at = record_reader(WorkRecord)


class Slots(NamedTuple):
    """A workspace's matrices. Vectors are rows; n is the state's tangent size, and m that of a model's result."""

    mean: Matrix
    """A row."""
    covariance: Matrix
    """(n, n)"""
    output_mean: Matrix
    """The mean of a model's result, a row."""
    output_covariance: Matrix
    """Its covariance, noise included, (m, m). For a sensor, this is the innovation covariance."""
    cross_covariance: Matrix
    """Its covariance with the state, (m, n)."""
    innovation: Matrix
    """The reading less the expected one, (1, m); NaN where missing."""
    factor: Matrix
    inverses: Matrix
    whitened: Matrix
    spare: Matrix
    posterior: Matrix
    root: Matrix
    """rootᵀ root is the covariance of the state and its noise draws. Sigma points lie along its rows."""
    points: Matrix
    """The centre, the points on one side, then those on the other; a point a row."""
    outputs: Matrix
    """The model's result for each point."""
    jacobian: Matrix
    """How the result changes along each row of `root`; below those, its curvature along each."""
    residual: Matrix
    """The part of `output_covariance` that the state does not explain linearly, (m, m)."""


@helper
def shift_of(work: WorkRecord) -> Matrix:
    """The row of the tangent to which corrections are added. With no rotations in the state, it is the mean itself."""
    return matrix_at(work.shift, 0)


@helper
def slots(work: WorkRecord) -> Slots:
    at, size, stride = work.memory, work.slot_bytes, work.stride
    return Slots(
        matrix_at(at, stride), matrix_at(at + size, stride), matrix_at(at + 2 * size, stride),
        matrix_at(at + 3 * size, stride), matrix_at(at + 4 * size, stride), matrix_at(at + 5 * size, stride),
        matrix_at(at + 6 * size, stride), matrix_at(at + 7 * size, stride), matrix_at(at + 8 * size, stride),
        matrix_at(at + 9 * size, stride), matrix_at(at + 10 * size, stride), matrix_at(at + 11 * size, stride),
        matrix_at(at + 12 * size, stride), matrix_at(at + 13 * size, stride), matrix_at(at + 14 * size, stride),
        matrix_at(at + 15 * size, stride),
    )  # fmt: skip


def padded_size(size: int) -> int:
    """The width of the arrays that hold a mean, and the rows of a covariance."""
    return len(padded(size))


@helper
def view_of(array: Array) -> Matrix:
    return matrix_at(array.ctypes.data, array.shape[-1])


class Workspace:
    """Owns the memory. A kernel takes `address`, then calls `workspace_at` and `slots`. One thread uses it at a time.

    `side` is the most components of any reading, or of the state with a model's noise draws.
    """

    def __init__(
        self, space: Space, side: int, method: str = "ukf", alpha: float = 1.0, beta: float = 2.0, kappa: float = 0.0
    ) -> None:
        self.space, n = space, space.tangent_size
        self.side = padded_size(max(side, len(space)))
        memory = padded(len(Slots._fields), 2 * self.side + 1, self.side)
        self.arrays = cast(Any, Slots(*memory))
        """The slots as NumPy arrays."""
        self.mean, self.covariance = self.arrays.mean[0, : len(space)], self.arrays.covariance[:n, :n]
        self.record = record_of(
            WorkRecord, space, nis=np.nan, weight=1.0, alpha=alpha, beta=beta, kappa=kappa, method=METHODS[method],
            memory=memory.ctypes.data, stride=self.side, slot_bytes=memory.strides[0],
            shift=self.arrays.mean[0 if n == len(space) else 2].ctypes.data,
        )  # fmt: skip
        self.address: int = self.record.ctypes.data
        self.reading_address: int = self.arrays.innovation[1].ctypes.data
        """A spare row, in which a step from Python leaves its reading."""
