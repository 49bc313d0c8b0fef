"""A live filter that takes readings as they come, late ones included."""

from bisect import bisect_right
from math import inf, isfinite
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.console import notices
from wayfix.errors import InputError
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.checks import check_fit, checked_control
from wayfix.filters.choice import AnyFilter
from wayfix.models.model import Motion, Sensor
from wayfix.typedefs import Array


class _Event(NamedTuple):
    reading: tuple[Any, ...] | None
    """The arguments of `update`."""
    control: Array | None
    motion: Motion


class _Moment(NamedTuple):
    t: float
    event: _Event
    belief: Any
    control: Array | None
    """These two hold just after the event."""


class Timeline:
    """Drives a filter by timed events. One that is late is put in its place, and those after it are replayed.

    The filter's belief holds at time `since`, by default that of the earliest event. Events more than `history`
    seconds behind the newest are counted in `dropped`. Before the first control, zeros hold. A replay uses the
    models as they were when each event came.

    >>> live = Timeline(make_filter(Motion(matrix=1, noise_per_second=1), Gaussian(0, 1)), since=0)
    >>> direct = Sensor(matrix=1, noise=1)
    >>> [live.add(t, direct, reading) for t, reading in [(1, 1.0), (3, 3.0), (2, 4.0)]]
    [True, True, True]
    >>> live.filter.mean * 21
    array([61.])
    """

    def __init__(self, filter: AnyFilter, since: float | None = None, history: float = 5.0) -> None:
        if not history >= 0:
            raise InputError(f"history must be zero or more seconds, not {history}")
        self.filter, self.history, self.dropped = filter, history, 0
        start = _Event(None, None, self._motion())
        self._moments = [_Moment(-inf if since is None else since, start, filter.belief, None)]
        size = filter.motion.controls
        self._zeros = np.zeros(size) if size else None
        """The control before the first. A motion that is a function does not say how many numbers that has."""
        self._warned = False

    @property
    def t(self) -> float:
        """The time of the newest event, at which the filter's belief holds."""
        return self._moments[-1].t

    def add(
        self,
        t: float,
        sensor: Sensor,
        reading: ArrayLike | None,
        given: ArrayLike | None = None,
        noise: ArrayLike | None = None,
    ) -> bool:
        """Take in a reading made at time `t`. False if it came too late."""
        # Copies, since a driver may fill the same buffer again before a replay.
        parts = [None if part is None else np.array(part) for part in (reading, given, noise)]
        check_fit(sensor, self.filter.space, given)
        return self._insert(t, _Event((sensor.snapshot(), *parts), None, self._motion()))

    def control(self, t: float, control: ArrayLike) -> bool:
        """Set the control that holds from time `t`. False if it came too late."""
        values = checked_control(self.filter.motion, control).copy()
        waited, self._zeros = self._waits(), np.zeros_like(values)
        if waited:
            self._replay(1, [(moment.t, moment.event) for moment in self._moments[1:]])
        return self._insert(t, _Event(None, values, self._motion()))

    def at(self, t: float) -> Gaussian:
        """The belief at a time in the kept history or after it, from all events up to that time."""
        if not (place := self._place(t)):
            raise InputError(f"{t} s is before the kept history, which begins at {self._moments[0].t} s")
        before = self._moments[place - 1]
        try:
            self.filter.belief = before.belief
            later = self._moments[place].event.motion if place < len(self._moments) else self._motion()
            self._apply(before, t, _Event(None, None, later))
            return Gaussian.unchecked(self.filter.mean, self.filter.covariance, self.filter.space)
        finally:
            self.filter.belief = self._moments[-1].belief

    def _motion(self) -> Motion:
        return self.filter.motion.snapshot()

    def _waits(self) -> bool:
        """Whether no prediction can be made until a control has shown its size."""
        return self._zeros is None and self.filter.motion.takes_given

    def _place(self, t: float) -> int:
        return bisect_right(self._moments, t, key=attrgetter("t"))

    def _insert(self, t: float, event: _Event) -> bool:
        if not isfinite(t):
            raise InputError(f"an event's time must be a number of seconds, not {t}")
        moments = self._moments
        if t < moments[0].t or t < moments[-1].t - self.history:
            self.dropped += 1
            return False
        place = self._place(t)
        self._replay(place, [(t, event), *((moment.t, moment.event) for moment in moments[place:])])
        self._forget()
        return True

    def _replay(self, place: int, events: list[tuple[float, _Event]]) -> None:
        """Put these in place of the moments from `place` on. After a bad event, all is as if it had never come."""
        moments = self._moments
        played = [moments[place - 1]]
        try:
            if place < len(moments):
                self.filter.belief = played[0].belief
            for t, event in events:
                played.append(self._apply(played[-1], t, event))
        except BaseException:
            self.filter.belief = moments[-1].belief
            raise
        moments[place:] = played[1:]

    def _forget(self) -> None:
        moments, oldest = self._moments, self.t - self.history
        if not self._waits():
            while moments[1].t < oldest:
                del moments[0]
        elif moments[1].t < oldest and not self._warned:
            self._warned = True
            notices.warning(
                f"{self.filter.motion.name} cannot predict until its first control; give one, if only of zeros"
            )

    def _apply(self, before: _Moment, t: float, event: _Event) -> _Moment:
        """Take the filter, which stands at `before`, through an event."""
        if before.t > -inf and not self._waits():
            present = self.filter.motion
            self.filter.motion = present if event.motion.revision is present.revision else event.motion
            try:
                self.filter.predict(t - before.t, self._zeros if before.control is None else before.control)
            finally:
                self.filter.motion = present
        if event.reading is not None:
            self.filter.update(*event.reading)
        return _Moment(t, event, self.filter.belief, before.control if event.control is None else event.control)
