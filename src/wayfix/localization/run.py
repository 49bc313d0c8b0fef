"""A localizer's answers over a whole log."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import Scan
from wayfix.localization.status import STATUSES, Cause
from wayfix.typedefs import Array

TRACKING, UNCERTAIN, LOST = range(3)
CAUSES = tuple(Cause)


class Snapshot(NamedTuple):
    row: int
    scan: Scan
    particles: Array
    """Some of them, in the map's frame, shape (n, 3)."""


class Stretch(NamedTuple):
    """Consecutive rows that are not tracking."""

    first: int
    last: int
    status: str
    """The worst in it."""
    cause: Cause


@dataclass
class LocalizationRun:
    """A row for each scan, in the log's order."""

    t: Array
    poses: Array
    covariances: Array
    odometry: Array
    fit: Array
    misfit: Array
    confidence: Array
    status: Array
    """TRACKING, UNCERTAIN or LOST."""
    cause: Array
    """Indices into CAUSES."""
    snapshots: list[Snapshot]
    """Scans from all along the log; their number is bounded."""

    def stretches(self) -> list[Stretch]:
        """Each with the cause that it began with."""
        edges = np.flatnonzero(np.diff(self.status != TRACKING, prepend=False, append=False)).reshape(-1, 2)
        return [
            Stretch(first, stop - 1, STATUSES[self.status[first:stop].max()], CAUSES[self.cause[first]])
            for first, stop in edges.tolist()
        ]
