"""The named components of a state or a reading, and their algebra."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, way_out, within_limit
from wayfix.geometry import rotations as so3
from wayfix.geometry.se2 import wrap
from wayfix.numerics.moments import add_moments
from wayfix.typedefs import Array

MAX_COMPONENTS = 1000
UNIT_LENGTH = 0.01
"""How far from 1 a given quaternion's length may be, as when it is typed with two decimals."""


class Space:
    """The components of a state or a reading: plain numbers, `angles` within ±π, and 3D `rotations`.

    `names` are words, or a count of plain numbers. A rotation takes four numbers of a state, a unit quaternion
    (x, y, z, w), but three of its *tangent*, in which errors, noise and covariances live: small turns about the
    body's own axes, in radians. Components lie along the last axis in all methods but `moments`.

    >>> space = Space("height attitude", rotations="attitude")
    >>> len(space), space.tangent_size
    (5, 4)
    >>> level = [2.0, 0.0, 0.0, 0.0, 1.0]
    >>> space.local(level, space.retract(level, [0.5, 0.0, 0.0, 0.1])).round(9)
    array([0.5, 0. , 0. , 0.1])
    """

    def __init__(
        self, names: int | str | Iterable[str], angles: str | Iterable[str] = (), rotations: str | Iterable[str] = ()
    ) -> None:
        if isinstance(names, int | np.integer):
            within_limit("components of a space", int(names), MAX_COMPONENTS)
            names = [f"x{i}" for i in range(names)]
        self.names = _words(names)
        """The components' names, a rotation's once."""
        self._angle_names, self._rotation_names = _words(angles), _words(rotations)
        if not self.names or len(set(self.names)) < len(self.names):
            raise InputError(f"a space needs one or more names, each once, not {self.names}")
        if both := set(self._angle_names) & set(self._rotation_names):
            raise InputError(f"{both.pop()} cannot be both an angle and a rotation")
        turns = np.zeros(len(self.names), np.int64)
        turns[[self._position(name) for name in self._rotation_names]] = 1
        self._first = np.append(0, np.cumsum(1 + 3 * turns))
        self._first_tangent = np.append(0, np.cumsum(1 + 2 * turns))
        self._size = int(self._first[-1])
        within_limit("components of a space", self._size, MAX_COMPONENTS)
        self.tangent_size = int(self._first_tangent[-1])
        """The side of a covariance."""
        self._angles = self._first_tangent[[self._position(name) for name in self._angle_names]]
        self._rotations = self._first_tangent[:-1][turns == 1]
        self._places = np.delete(np.arange(self._size), self._first[1:][turns == 1] - 1)

    def __len__(self) -> int:
        return self._size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        turns = f", rotations={' '.join(self._rotation_names)!r}" * bool(self._rotation_names)
        return f"Space({' '.join(self.names)!r}, angles={' '.join(self._angle_names)!r}{turns})"

    def part(self, names: str | Iterable[str]) -> "Space":
        """The space of some components, in the order named."""
        kept = [self.names[self._position(name)] for name in _words(names)]
        return Space(
            kept, *([name for name in kept if name in kind] for kind in (self._angle_names, self._rotation_names))
        )

    def layout(self) -> tuple[Array, Array, Array]:
        """Where angles lie in the tangent, where rotations begin in it, and each tangent entry's place in a state."""
        return self._angles, self._rotations, self._places

    def index(self, name: str) -> int | slice:
        """Where a component lies in a state: a slice for a rotation."""
        first = int(self._first[self._position(name)])
        return slice(first, first + 4) if name in self._rotation_names else first

    def tangent_index(self, name: str) -> int | slice:
        """Where a component lies in the tangent, and so in a covariance."""
        first = int(self._first_tangent[self._position(name)])
        return slice(first, first + 3) if name in self._rotation_names else first

    def retract(self, states: ArrayLike, steps: ArrayLike) -> Array:
        """The states that lie `steps` of the tangent away from `states`."""
        states, steps = np.asarray(states, float), np.asarray(steps, float)
        if len(self._rotations):
            moved = np.empty((*np.broadcast_shapes(states.shape[:-1], steps.shape[:-1]), self._size))
            moved[..., self._places] = states[..., self._places] + steps
        else:
            moved = states + steps
        for j in self._rotations:
            i = self._places[j]
            _rows(moved, i, 4)[:] = so3.retract(_rows(states, i, 4), _rows(steps, j, 3))
        for i in self._places[self._angles]:
            moved[..., i] = wrap(moved[..., i])
        return moved

    def local(self, origins: ArrayLike, states: ArrayLike) -> Array:
        """The shortest steps of the tangent that lead from `origins` to `states`."""
        origins, states = np.asarray(origins, float), np.asarray(states, float)
        steps = (states - origins)[..., self._places] if len(self._rotations) else states - origins
        for j in self._rotations:
            i = self._places[j]
            _rows(steps, j, 3)[:] = so3.local(_rows(origins, i, 4), _rows(states, i, 4))
        for j in self._angles:
            steps[..., j] = wrap(steps[..., j])
        return steps

    def moments(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """Mean and covariance of a block (dimension, count), under weights that sum to 1."""
        n, mean = self.tangent_size, points[:, weights.argmax()]
        shares = np.require(weights, float, ("C", "W"))
        # Angles and rotations are averaged about a point among them, and then again about that first mean.
        for _ in range(2 if len(self._angles) + len(self._rotations) else 1):
            shift, squares = np.zeros(n), np.zeros((n, n))
            add_moments(np.ascontiguousarray(self.local(mean, points.T).T), shares, shift, squares)
            mean = self.retract(mean, shift)
        return mean, squares - np.outer(shift, shift)

    def checked(self, states: Array, what: str) -> Array:
        """`states` with quaternions of exactly unit length, or an InputError about `what` if one is far from it."""
        states = states.copy() if self._rotation_names else states
        for name in self._rotation_names:
            lengths = np.linalg.norm(states[..., self.index(name)], axis=-1, keepdims=True)
            if (wrong := np.abs(lengths - 1) > UNIT_LENGTH).any():
                raise InputError(
                    f"{what}: {name} must be a unit quaternion x, y, z, w; its length is {lengths[wrong][0]:g}"
                )
            states[..., self.index(name)] /= lengths
        return states

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise InputError(f"no component is named {name}; {way_out(name, self.names)}")
        return self.names.index(name)


def _rows(points: Array, first: int, count: int) -> Array:
    """A view of some components, with those as the first axis."""
    return np.moveaxis(points[..., first : first + count], -1, 0)


def _words(names: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(names.replace(",", " ").split() if isinstance(names, str) else names)


POSE = Space("x y yaw", angles="yaw")
