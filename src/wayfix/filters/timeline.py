"""A live filter that takes readings as they come, late ones included."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.beliefs import Gaussian
from wayfix.core.errors import InputError
from wayfix.core.types import Array
from wayfix.filters.choice import Filter
from wayfix.filters.kalman import checked_control
from wayfix.models.model import Sensor


class _Moment(NamedTuple):
    """An event, with the belief and the control in force just after it."""

    t: float
    reading: tuple[Any, ...] | None
    new_control: Array | None
    belief: Any = None
    control: Array | None = None


class Timeline:
    """Drives a filter by timed events. One that is late is put in its place, and those after it are replayed.

    The filter's belief holds at time `since`, by default that of the earliest event. Events more than `history`
    seconds behind the newest are counted in `dropped`. Before the first control, zeros hold.
    """

    def __init__(self, filter: Filter, since: float | None = None, history: float = 5.0) -> None:
        if not history >= 0:
            raise InputError(f"history must be zero or more seconds, not {history}")
        self.filter, self.history, self.dropped = filter, history, 0
        self._moments = [_Moment(-np.inf if since is None else since, None, None, filter.belief)]
        self._zeros: Array | None = None

    @property
    def t(self) -> float:
        """The time of the newest event, at which the filter's belief holds."""
        return self._moments[-1].t

    def add(
        self, t: float, sensor: Sensor, reading: Any, given: ArrayLike | None = None, noise: ArrayLike | None = None
    ) -> bool:
        """Take in a reading made at time `t`. False if it came too late."""
        # Copies, since a driver may fill the same buffer again before a replay.
        parts = [None if part is None else np.array(part) for part in (reading, given, noise)]
        return self._insert(_Moment(t, (sensor, *parts), None))

    def control(self, t: float, control: ArrayLike) -> bool:
        """Set the control that holds from time `t`. False if it came too late."""
        values = checked_control(self.filter.motion, control).copy()
        first, self._zeros = self._zeros is None, np.zeros_like(values)
        return self._insert(_Moment(t, None, values), replay_all=first)

    def at(self, t: float) -> Gaussian:
        """The belief at a time in the kept history or after it, from all events up to that time."""
        place = bisect_right(self._moments, t, key=lambda moment: moment.t)
        if place == 0:
            raise InputError(f"{t} s is before the kept history, which begins at {self._moments[0].t} s")
        with self._rewound(self._moments[place - 1]):
            self._advance(self._moments[place - 1], _Moment(t, None, None))
            belief = Gaussian.unchecked(self.filter.mean, self.filter.covariance)
        self.filter.belief = self._moments[-1].belief
        return belief

    def _insert(self, event: _Moment, replay_all: bool = False) -> bool:
        if not np.isfinite(event.t):
            raise InputError(f"an event's time must be a number of seconds, not {event.t}")
        moments = self._moments
        if event.t < max(moments[0].t, self.t - self.history):
            self.dropped += 1
            return False
        place = len(moments) if event.t >= self.t else bisect_right(moments, event.t, key=lambda moment: moment.t)
        events = [event, *moments[place:]]
        if replay_all:  # only now is it known how many zeros the earlier steps had for a control
            events, place = [*moments[1:place], *events], 1
        replayed = [moments[place - 1]]
        with self._rewound(replayed[0]):
            for later in events:
                replayed.append(self._advance(replayed[-1], later))
        moments[place:] = replayed[1:]
        while len(moments) > 1 and moments[1].t < moments[-1].t - self.history:
            del moments[0]
        return True

    @contextmanager
    def _rewound(self, moment: _Moment) -> Iterator[None]:
        """Go back to a moment. After a bad reading, return to the present as if it had never come."""
        if moment is not self._moments[-1]:
            self.filter.belief = moment.belief
        try:
            yield
        except BaseException:
            self.filter.belief = self._moments[-1].belief
            raise

    def _advance(self, before: _Moment, event: _Moment) -> _Moment:
        control = self._zeros if before.control is None else before.control
        if before.t > -np.inf and (control is not None or not self.filter.motion.takes_given):
            self.filter.predict(event.t - before.t, control)
        if event.reading is not None:
            self.filter.update(*event.reading)
        control = before.control if event.new_control is None else event.new_control
        return _Moment(event.t, event.reading, event.new_control, self.filter.belief, control)
