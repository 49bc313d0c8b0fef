"""A localizer's answers over a whole log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import Scan
from wayfix.core.status import STATUSES, TRACKING
from wayfix.localization.status import Cause
from wayfix.registration.sweeps import SweepOrder
from wayfix.typedefs import Array

CAUSES = tuple(Cause)
MOST_STRETCHES = 200
"""How many stretches a report lists and replays."""


class Snapshot(NamedTuple):
    row: int
    scan: Scan
    particles: Array
    """Some of them, in the map's frame, shape (n, 3)."""


class Stretch(NamedTuple):
    """Consecutive rows that are all uncertain, or all lost."""

    first: int
    last: int
    status: str
    cause: Cause
    """The one that it began with."""

    @property
    def scans(self) -> int:
        return self.last - self.first + 1

    @property
    def gravity(self) -> tuple[bool, int, int]:
        """Orders stretches by how much they matter: lost ones, then long ones, then early ones."""
        return self.status == "lost", self.scans, -self.first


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
    onsets: list[Snapshot] = field(default_factory=list)
    """The first scans of the stretches that matter most."""
    against_sweep: dict[str, float] = field(default_factory=dict)
    """`SweepOrder.against` at the end."""

    def corrected(self, scans: Iterable[Scan]) -> Iterator[Scan]:
        """The log's scans again, in the order of sweep that this run found."""
        return map(SweepOrder(self.against_sweep).corrected, scans)

    def stretches(self) -> list[Stretch]:
        edges = np.flatnonzero(np.diff(self.status, prepend=-1, append=-1)).tolist()
        return [
            Stretch(first, stop - 1, STATUSES[self.status[first]], CAUSES[self.cause[first]])
            for first, stop in pairwise(edges)
            if self.status[first] != TRACKING
        ]

    def gravest_stretches(self, most: int = MOST_STRETCHES) -> list[Stretch]:
        """At most so many, in the log's order."""
        return sorted(nlargest(most, self.stretches(), lambda one: one.gravity))
