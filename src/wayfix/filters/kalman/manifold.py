"""A space's algebra on the engine's rows. `Space.retract` and `Space.local` are the same on NumPy arrays."""

import numpy as np

from wayfix.filters.tables import SpaceRecord
from wayfix.geometry import rotations
from wayfix.geometry.se2 import wrap
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.lanes import record_reader, span
from wayfix.numerics.records import Record
from wayfix.typedefs import Matrix


class _Index(Record):
    value: int


_index_at = record_reader(_Index)


@helper
def entry(indices: int, which: int) -> int:
    """An entry of one of the lists that a SpaceRecord points to."""
    return _index_at(indices + 8 * which).value


@helper
def wrap_angles(row: Matrix, space: SpaceRecord) -> None:
    """For a row of the tangent, or a state with no rotations."""
    for which in span(space.angle_count):
        j = entry(space.angles, which)
        if abs(row[0, j]) > np.pi:
            row[0, j] = wrap(row[0, j])


@helper
def _quaternion(row: Matrix, i: int) -> tuple[float, float, float, float]:
    return row[0, i], row[0, i + 1], row[0, i + 2], row[0, i + 3]


@routine
def retract(out: Matrix, state: Matrix, step: Matrix, space: SpaceRecord) -> None:
    """Make `out`, which is neither of the others, the state that lies `step` from `state`."""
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


@routine
def local(out: Matrix, origin: Matrix, state: Matrix, space: SpaceRecord) -> None:
    """Make `out`, which is neither of the others, the step from `origin` to `state`."""
    for j in span(space.tangent_size):
        out[0, j] = state[0, entry(space.places, j)] - origin[0, entry(space.places, j)]
    wrap_angles(out, space)
    for which in span(space.rotation_count):
        j = entry(space.rotations, which)
        i = entry(space.places, j)
        out[0, j], out[0, j + 1], out[0, j + 2] = rotations.local(_quaternion(origin, i), _quaternion(state, i))


@helper
def difference(out: Matrix, origin: Matrix, state: Matrix, space: SpaceRecord) -> None:
    """`local`, without its call where the space has no rotations."""
    if space.rotation_count:
        local(out, origin, state, space)
    else:
        for j in span(space.size):
            out[0, j] = state[0, j] - origin[0, j]
        wrap_angles(out, space)
