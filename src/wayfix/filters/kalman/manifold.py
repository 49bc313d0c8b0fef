"""A space's algebra on the engine's rows. `Space.retract` and `Space.local` are the same on NumPy arrays.

Spaces with rotations have theirs by address, so that it is compiled only for those who use one.
"""

from functools import cache

import numpy as np
from numba import types
from numba.core.ccallback import CFunc

from wayfix.geometry import rotations
from wayfix.geometry.se2 import wrap
from wayfix.geometry.space import Space
from wayfix.numerics.compiled import callback, helper
from wayfix.numerics.lanes import address_of, function_caller, matrix_at, record_reader, span
from wayfix.numerics.records import Record
from wayfix.typedefs import Array, Matrix

_ON_ROWS = types.int64(*[types.int64] * 4)
"""The addresses of three rows, of which the first is the result, and of their space."""
_call = function_caller(_ON_ROWS)


class SpaceRecord(Record):
    address: int
    """Its own."""
    size: int
    tangent_size: int
    angles: int
    """This, `rotations` and `places` are the addresses of the arrays of `Space.layout`."""
    angle_count: int
    rotations: int
    rotation_count: int
    places: int
    retract: int
    """This and `local` are the addresses of functions, if there are rotations."""
    local: int


class _Index(Record):
    value: int


space_at, _index_at = record_reader(SpaceRecord), record_reader(_Index)


def record_of(kind: type[SpaceRecord], space: Space, **fields: object) -> Array:
    """A record that describes `space`, and has these other fields."""
    angles, turns, places = space.layout()
    if len(turns):
        fields |= dict(zip(["retract", "local"], (one.address for one in _with_rotations()), strict=True))
    record = kind.allocate(
        size=len(space), tangent_size=space.tangent_size, angles=angles.ctypes.data, angle_count=len(angles),
        rotations=turns.ctypes.data, rotation_count=len(turns), places=places.ctypes.data, **fields,
    )  # fmt: skip
    record["address"] = record.ctypes.data
    return record


@helper
def entry(indices: int, which: int) -> int:
    """An entry of a list of integers at an address."""
    return _index_at(indices + 8 * which).value


@helper
def wrap_angles(row: Matrix, address: int) -> None:
    """For a row of the tangent, or a state with no rotations, of the space at `address`."""
    space = space_at(address)
    for which in span(space.angle_count):
        j = entry(space.angles, which)
        if abs(row[0, j]) > np.pi:
            row[0, j] = wrap(row[0, j])


@helper
def retract(out: Matrix, state: Matrix, step: Matrix, address: int) -> None:
    """Make `out`, which is neither of the others, the state that lies `step` from `state`."""
    space = space_at(address)
    if space.rotation_count:
        _call(space.retract, (address_of(out), address_of(state), address_of(step), address))
    else:
        for j in span(space.size):
            out[0, j] = state[0, j] + step[0, j]
        wrap_angles(out, address)


@helper
def local(out: Matrix, origin: Matrix, state: Matrix, address: int) -> None:
    """Make `out`, which is neither of the others, the step from `origin` to `state`."""
    space = space_at(address)
    if space.rotation_count:
        _call(space.local, (address_of(out), address_of(origin), address_of(state), address))
    else:
        for j in span(space.size):
            out[0, j] = state[0, j] - origin[0, j]
    wrap_angles(out, address)


@cache
def _with_rotations() -> tuple[CFunc, CFunc]:
    return callback(_ON_ROWS, _retract), callback(_ON_ROWS, _local)


@helper
def _quaternion(row: Matrix, i: int) -> tuple[float, float, float, float]:
    return row[0, i], row[0, i + 1], row[0, i + 2], row[0, i + 3]


def _retract(result: int, start: int, change: int, address: int) -> int:
    out, state, step, space = matrix_at(result, 0), matrix_at(start, 0), matrix_at(change, 0), space_at(address)
    for j in span(space.tangent_size):
        out[0, entry(space.places, j)] = state[0, entry(space.places, j)] + step[0, j]
    for which in span(space.angle_count):
        i = entry(space.places, entry(space.angles, which))
        out[0, i] = wrap(out[0, i])
    for which in span(space.rotation_count):
        j = entry(space.rotations, which)
        i = entry(space.places, j)
        turned = rotations.retract(_quaternion(state, i), (step[0, j], step[0, j + 1], step[0, j + 2]))
        out[0, i], out[0, i + 1], out[0, i + 2], out[0, i + 3] = turned
    return 0


def _local(result: int, start: int, end: int, address: int) -> int:
    out, origin, state, space = matrix_at(result, 0), matrix_at(start, 0), matrix_at(end, 0), space_at(address)
    for j in span(space.tangent_size):
        out[0, j] = state[0, entry(space.places, j)] - origin[0, entry(space.places, j)]
    for which in span(space.rotation_count):
        j = entry(space.rotations, which)
        i = entry(space.places, j)
        out[0, j], out[0, j + 1], out[0, j + 2] = rotations.local(_quaternion(origin, i), _quaternion(state, i))
    return 0
