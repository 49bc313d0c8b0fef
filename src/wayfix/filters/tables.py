"""Models as the engines take them: records and padded tables, by address."""

from functools import cached_property

import numpy as np

from wayfix.errors import InputError
from wayfix.filters.kalman.manifold import SpaceRecord, record_of
from wayfix.models.model import Model, Motion, Sensor
from wayfix.numerics.arrays import square_root
from wayfix.numerics.lanes import padded, record_reader
from wayfix.typedefs import Array

_NO_CONSTANTS = np.zeros(1)


class ModelRecord(SpaceRecord):
    """Its space is that of the model's result."""

    function: int
    """Zero for a linear model."""
    draws: int
    constants: int
    constant_count: int
    gates: int
    rejects: int
    per_second: int
    table: int
    """Versions `step` bytes apart, each a stack of rows `stride` numbers apart: the noise's covariance (its root, if
    the function takes draws), then for a linear model the transposed matrix and control matrix."""
    stride: int
    step: int


model_at = record_reader(ModelRecord)


class ModelTables:
    """A model's present values. There is one version of them, or one for each step or reading of a log."""

    def __init__(self, model: Model) -> None:
        self.name, self.space, self.function = model.name, model.space, model.function
        self.draws = model.noise_size if model.takes_draws else 0
        fields = {"function": self.function.address if self.function else 0}
        if isinstance(model, Sensor):
            self._gates = model.gates
            fields |= {"gates": model.gates.ctypes.data, "rejects": model.rejects}
        self._record = record_of(ModelRecord, model.space, draws=self.draws, **fields)
        self.address: int = self._record.ctypes.data
        self.revision: object = None
        """That of the model whose own values were loaded last."""
        self.constants, self.per_second, self._shape = _NO_CONSTANTS[:0], False, (0, 0)

    def load(self, model: Model, noise: Array, matrix: Array | None, per_second: bool = False) -> None:
        """Take the model's constants, with this noise and matrix. Either of those may be a stack."""
        side, count = model.noise_size, len(noise) if noise.ndim == 3 else 1
        if matrix is not None and matrix.ndim == 3:
            if count not in (1, len(matrix)):
                raise InputError(f"{self.name} has {len(matrix)} matrices, but {count} noises")
            count = len(matrix)
        if (shape := (count, side + (0 if matrix is None else matrix.shape[-1]))) != self._shape:
            table = padded(*shape, side)
            self._shape, self._noises, self._matrices = (
                shape,
                table[:, :side, :side],
                table[:, side:, :side].swapaxes(1, 2),
            )
            self._record["table"], self._record["stride"] = table.ctypes.data, table.shape[-1]
            self._record["step"] = table.strides[0] if count > 1 else 0
        if (constants := _NO_CONSTANTS if model.constants is None else model.constants) is not self.constants:
            self.constants = constants
            self._record["constants"], self._record["constant_count"] = constants.ctypes.data, len(constants)
        if per_second != self.per_second:
            self._record["per_second"] = self.per_second = per_second
        self.noise, self.revision = noise, None
        self.__dict__.pop("_roots", None)
        self._noises[...] = self._roots if self.draws else noise
        if matrix is not None:
            self._matrices[...] = matrix

    def load_motion(self, motion: Motion, dt: float, noise: Array | None = None, matrix: Array | None = None) -> None:
        """Take a motion's values for one step of `dt` seconds; `noise` and `matrix` stand in for its own."""
        own_noise, own_matrix, control = motion.at(dt)
        joined = side_by_side(own_matrix if matrix is None else matrix, control)
        self.load(motion, own_noise if noise is None else noise, joined, noise is None and motion.noise is None)
        self._settle(motion, noise is None and matrix is None and not motion.varies)

    def load_sensor(self, sensor: Sensor, noise: Array | None = None, matrix: Array | None = None) -> None:
        """Take a sensor's values for one reading; `noise` and `matrix` stand in for its own."""
        self.load(sensor, sensor.noise if noise is None else noise, sensor.matrix if matrix is None else matrix)
        self._settle(sensor, noise is None and matrix is None)

    def _settle(self, model: Model, lasts: bool) -> None:
        if self._shape[0] > 1:
            raise InputError(f"{self.name} has {len(self)} values, for the steps of a log; use `run`, or give just one")
        self.revision = model.revision if lasts else None

    def __len__(self) -> int:
        return self._shape[0]

    @cached_property
    def _roots(self) -> Array:
        return square_root(self.noise)

    def noise_of(self, version: int) -> Array:
        return self.noise if self.noise.ndim == 2 else self.noise[version % len(self.noise)]

    def root_of(self, version: int) -> Array:
        """The noise's square root."""
        return self._roots if self.noise.ndim == 2 else self._roots[version % len(self.noise)]

    def matrix_of(self, version: int) -> Array:
        """With the control matrix to its right."""
        return np.asarray(self._matrices[version % len(self)])

    def arguments(self, points: Array, outputs: Array, size: int, given: Array, dt: float) -> tuple[float, ...]:
        """What the function's C signature takes, for points with `size` numbers of state in rows like the outputs'."""
        block = points.ctypes.data, outputs.ctypes.data, *points.shape, size, self.draws, len(self.space)
        return *block, given.ctypes.data, len(given), self.constants.ctypes.data, len(self.constants), float(dt)


def side_by_side(matrix: Array | None, control: Array | None) -> Array | None:
    """A linear motion's two matrices as one. Either may be a stack."""
    if matrix is None or control is None:
        return matrix
    if matrix.ndim == control.ndim == 3 and len(matrix) != len(control):
        raise InputError(f"the motion has {len(matrix)} matrices, but {len(control)} control matrices")
    stack = max(matrix.shape[:-2], control.shape[:-2])
    joined = np.empty((*stack, matrix.shape[-2], matrix.shape[-1] + control.shape[-1]))
    joined[..., : matrix.shape[-1]], joined[..., matrix.shape[-1] :] = matrix, control
    return joined
