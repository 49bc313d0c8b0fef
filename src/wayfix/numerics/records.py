"""Memory with named fields, which kernels read and change in place, and which NumPy copies as plain bytes."""

from collections.abc import Hashable
from functools import cache
from typing import Annotated, cast, get_args, get_origin, get_type_hints

import numpy as np

from wayfix.typedefs import Array


class Record:
    """A subclass lists its fields as annotations, and so also serves as the type of a kernel's argument.

    A field is an `int`, a `float` or another record. `Annotated[Array, 3]` is three floats, `Annotated[Array, 2, 2]`
    a matrix, and `Annotated[Array, Other, 8]` eight records.
    """

    @classmethod
    def layout(cls) -> np.dtype[np.void]:
        return _layout(cast(Hashable, cls))

    @classmethod
    def allocate(cls, **fields: object) -> Array:
        """An array of one record. Fields that are not given are zero."""
        layout = cls.layout()
        return np.array([tuple(fields.get(name, 0) for name in layout.names or ())], layout)


@cache
def _layout(kind: Hashable) -> np.dtype[np.void]:
    return np.dtype([(name, _field(hint)) for name, hint in get_type_hints(kind, include_extras=True).items()])


def _field(hint: type) -> np.dtype[np.generic]:
    if get_origin(hint) is Annotated:
        _, first, *rest = get_args(hint)
        return np.dtype((float, (first, *rest)) if isinstance(first, int) else (first.layout(), tuple(rest)))
    return hint.layout() if issubclass(hint, Record) else np.dtype(hint)
