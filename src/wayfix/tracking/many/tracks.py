"""What the tracker reports."""

from collections.abc import Sequence

import numpy as np

from wayfix.tracking.many.records import TRACK
from wayfix.typedefs import Array

_BYTES = np.dtype((np.void, TRACK.itemsize))
_COLUMNS = {name: i for i, name in enumerate(TRACK.names or ())}


class Tracks:
    """A row for each reported object at each time, in the fixed frame of the ego poses.

    >>> tracker = Tracker()
    >>> for t in np.arange(30) / 10:
    ...     tracks = tracker.update(t, [[10 + 5 * t, 3], [20, -4]])
    >>> len(tracks), sorted(tracks.xy.round(1).tolist())
    (2, [[20.0, -4.0], [24.5, 3.0]])
    """

    __slots__ = ("_kinds", "_names", "_rows")

    def __init__(self, rows: Array, kinds: Array | None, names: Sequence[str]) -> None:
        self._rows, self._kinds, self._names = rows, kinds, names

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Array | slice) -> "Tracks":
        rows = np.arange(len(self))[rows]  # for records, `take` is several times as quick as an index
        return Tracks(self._rows.take(rows), None if self._kinds is None else self._kinds[rows], self._names)

    def __repr__(self) -> str:
        return f"Tracks({len(self)} rows of {len(np.unique(self.id))} objects)"

    @property
    def t(self) -> Array:
        """Seconds, shape (n,)."""
        return self._rows["t"]

    @property
    def id(self) -> Array:
        """Whole numbers from 1, in the order in which the objects were first reported."""
        return self._rows["id"]

    @property
    def xy(self) -> Array:
        """Metres, shape (n, 2)."""
        return self._numbers("x", 2)

    @property
    def velocity(self) -> Array:
        """Metres a second, shape (n, 2)."""
        return self._numbers("vx", 2)

    @property
    def covariance(self) -> Array:
        """Of the position, shape (n, 2, 2)."""
        return self._numbers("var_x", 3)[:, [[0, 1], [1, 2]]]

    @property
    def existence(self) -> Array:
        """The probability that each is an object."""
        return (self._rows["clear"] + self._rows["hidden"]).clip(max=1)

    @property
    def unseen(self) -> Array:
        """Seconds since each one's last detection."""
        return self._rows["t"] - self._rows["seen"]

    @property
    def classes(self) -> Array:
        """Each one's class; empty where detections have none."""
        return np.array(self._names, str)[np.zeros(len(self), int) if self._kinds is None else self._kinds]

    def _numbers(self, first: str, count: int) -> Array:
        return np.ascontiguousarray(self._rows).view(float).reshape(-1, len(_COLUMNS))[:, _COLUMNS[first] :][:, :count]


def gathered(parts: Sequence[Array], names: Sequence[str]) -> Tracks:
    """From the TRACK rows of each class."""
    if len(parts) == 1:
        return Tracks(parts[0], None, names)
    # As plain bytes, since NumPy takes long to compare fields.
    rows = np.concatenate([np.empty(0, _BYTES), *(part.view(_BYTES) for part in parts)]).view(TRACK)
    return Tracks(rows, np.arange(len(parts)).repeat([len(part) for part in parts]), names)
