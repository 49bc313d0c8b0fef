"""A live filter's recent readings, and copies of its memory from which a late one is played in its place."""

from bisect import bisect_right
from math import inf, isfinite
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from wayfix.errors import InputError
from wayfix.navigation import priors
from wayfix.navigation.intake import FIX, IMU, WHEELS, WIDTHS, Feed
from wayfix.navigation.navigator import Navigator, NavigatorCopy

_STAMP = itemgetter(0)
_EMPTY = [np.zeros((0, width)) for width in WIDTHS]


class Checkpoint(NamedTuple):
    until: float
    """It holds the readings before this time."""
    cursors: list[int]
    """How many of each sensor's that is."""
    clock_offset: float
    memory: NavigatorCopy


class Backlog:
    """Time moves on only as far as two readings in a row have reached, so that one wild stamp holds up no others.

    A leap ahead is followed at once, but the time before it stays open until the new one has lasted. Readings are
    played when an estimate is wanted, or once enough have gathered, since a late one would undo that work.
    """

    def __init__(self, navigator: Navigator, period: float, history: float) -> None:
        if not history >= 0:
            raise InputError(f"history must be zero or more seconds, not {history}")
        self.navigator, self.dropped = navigator, 0
        self.newest = self._reached = self._last = self._front = self._furthest = self._left = -inf
        self._period, self._history = period, history
        self._leap, self._lasted = max(history, priors.LONGEST_HOLD), 0.0
        self._tables: list[list[list[float]]] = [[] for _ in WIDTHS]
        self._forgotten = [0] * len(WIDTHS)
        self._checkpoints = [Checkpoint(-inf, self._forgotten, 0.0, navigator.copy())]
        self._loaded: Checkpoint | None = None
        """The one that the navigator now equals."""
        self._late = -inf
        """The time of the last reading that undid a checkpoint. The next that does will likely be after it."""

    def add(self, sensor: int, reading: list[float]) -> bool:
        """A row of that sensor's table in a `Feed`. Returns False if it is too late."""
        table, stamp, checkpoints = self._tables[sensor], reading[0], self._checkpoints
        if not isfinite(stamp):
            raise InputError(f"a reading's time must be a number of seconds, not {stamp}")
        place = bisect_right(table, stamp, key=_STAMP) if table and table[-1][0] > stamp else len(table)
        t, kept = stamp + checkpoints[-1].clock_offset * (sensor == FIX), len(checkpoints)
        while kept and (
            checkpoints[kept - 1].until > stamp + checkpoints[kept - 1].clock_offset * (sensor == FIX)
            or checkpoints[kept - 1].cursors[sensor] > place + self._forgotten[sensor]
        ):
            kept -= 1
        if not kept or t < self._reached - self._history:
            self.dropped += 1
            return False
        if kept < len(checkpoints):
            del checkpoints[kept:]
            self._late = t
        confirmed, self._last = min(t, self._last), t
        self._move_on(confirmed)
        if self.newest > self._front + self._leap:
            self.newest = self._front
        if t <= self._front + priors.LONGEST_HOLD or not (self._tables[IMU] or self._tables[WHEELS]):
            self.newest = max(self.newest, t)
        table.insert(place, reading)
        if confirmed - checkpoints[-1].until >= priors.CORRELATION_TIME:
            self._catch_up(confirmed)
        return True

    def _move_on(self, t: float) -> None:
        """`_front` is the present, and `_reached` as much of it as cannot be taken back."""
        if t > self._reached + self._leap > -inf:
            if self._reached > self._left + self._leap:  # the last leap came to nothing
                self._lasted, self._furthest = 0.0, t
            self._lasted += min(max(t - self._furthest, 0.0), priors.CORRELATION_TIME)
            self._front, self._furthest, self._left = t, max(self._furthest, t), self._reached
            if self._lasted <= self._leap:
                return
        self._front = self._reached = max(self._reached, t)

    @property
    def oldest(self) -> float:
        """The earliest time that the navigator can be brought to."""
        return max(self._checkpoints[0].until, self._reached - self._history)

    def bring_to(self, t: float) -> None:
        """Leave the navigator at a step that ends at `t`. Later readings are not affected."""
        self._catch_up(min(t, self._front))
        self._play(self._checkpoints[bisect_right(self._checkpoints, t, key=_STAMP) - 1], t, closes=True)

    def _play(self, start: Checkpoint, until: float, closes: bool) -> list[int]:
        # A clock that is mended on the way brings later fixes within reach.
        ends = until, until, until, until - start.clock_offset + priors.MEMORY
        tables = []
        for table, first, gone, end, empty in zip(
            self._tables, start.cursors, self._forgotten, ends, _EMPTY, strict=True
        ):
            rows = table[first - gone : bisect_right(table, end, key=_STAMP)]
            tables.append(np.array(rows) if rows else empty)
        imu, wheels, field, fixes = tables
        feed = Feed((imu, wheels, field, fixes), np.zeros(len(WIDTHS), int), until, closes)
        if start is not self._loaded:
            self.navigator.restore(start.memory)
        self._loaded = None
        self.navigator.run(feed)
        return [first + count for first, count in zip(start.cursors, feed.cursors.tolist(), strict=True)]

    def _catch_up(self, until: float) -> None:
        checkpoints, navigator = self._checkpoints, self.navigator
        for t in (min(self._late, until), until):
            if t - checkpoints[-1].until >= self._period:
                cursors = self._play(checkpoints[-1], t, closes=False)
                self._loaded = Checkpoint(t, cursors, navigator.clock_offset, navigator.copy())
                checkpoints.append(self._loaded)
                self._forget()

    def _forget(self) -> None:
        """Checkpoints lie no further apart than they are old, so they are few, and at most double a replay."""
        checkpoints = self._checkpoints
        for i in range(len(checkpoints) - 2, 0, -1):
            if 2 * checkpoints[i + 1].until - checkpoints[i - 1].until <= checkpoints[-1].until:
                del checkpoints[i]
        while len(checkpoints) > 1 and checkpoints[1].until <= self._reached - self._history:
            del checkpoints[0]
        for table, first, gone in zip(self._tables, checkpoints[0].cursors, self._forgotten, strict=True):
            del table[: first - gone]
        self._forgotten = checkpoints[0].cursors
