"""Whether fixes that jumped lie on the track after all, at other times than they state: then their clock jumped."""

from typing import Annotated

import numpy as np

from wayfix.navigation import priors
from wayfix.navigation.memory import StepFix, TrackRow
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.records import Record
from wayfix.numerics.vector3 import ZERO, Vector3, dot, plus
from wayfix.typedefs import Array

_KEPT = 64
"""Places of each kind, one for each CORRELATION_TIME."""


class Passage(Record):
    t: float
    east: float
    north: float
    east_speed: float
    north_speed: float


class ClockWatch(Record):
    track: Annotated[Array, Passage, _KEPT]
    rejected: Annotated[Array, Passage, _KEPT]


@helper
def _slot(t: float) -> int:
    return int(np.floor(t / priors.CORRELATION_TIME) % _KEPT)


@lean_routine
def note_row(watch: ClockWatch, row: TrackRow) -> None:
    passage = watch.track[_slot(row.t)]
    passage.t, passage.east, passage.north = row.t, row.position[0], row.position[1]
    passage.east_speed, passage.north_speed = row.velocity[0], row.velocity[1]


@lean_routine
def note_rejected(watch: ClockWatch, fix: StepFix) -> None:
    passage = watch.rejected[_slot(fix.t)]
    passage.t, passage.east, passage.north = fix.t, fix.position[0], fix.position[1]


@helper
def miss_at(watch: ClockWatch, t: float, east: float, north: float) -> Vector3:
    """From where the track was at `t` to a place; NaN if that time is not kept."""
    passage = watch.track[_slot(t)]
    ahead = t - passage.t if abs(t - passage.t) < priors.CORRELATION_TIME else np.nan
    return east - passage.east - ahead * passage.east_speed, north - passage.north - ahead * passage.north_speed, 0.0


@lean_routine
def _misses(watch: ClockWatch, since: float, late: float) -> tuple[float, float]:
    """Of the fixes rejected `since`, if they were stamped so `late`: their mean square miss, and its variance."""
    count, total, square = 0, ZERO, 0.0
    for i in range(_KEPT):
        fix = watch.rejected[i]
        if fix.t > since:
            miss = miss_at(watch, fix.t - late, fix.east, fix.north)
            if not np.isnan(miss[0]):
                count, total, square = count + 1, plus(total, 1.0, miss), square + dot(miss, miss)
    if count * priors.CORRELATION_TIME < priors.MANOEUVRE_TIME:
        return np.inf, 0.0
    return square / count, square / count - dot(total, total) / count**2


@lean_routine
def clock_step(watch: ClockWatch, since: float, can_wait: bool) -> float:
    """By how many seconds the fixes rejected `since` are stamped late, or 0 if a shift of place explains them better.

    On a straight, both explain them alike, and that is enough only if the verdict cannot wait.
    """
    best, least, reach = 0.0, np.inf, int(0.5 * _KEPT * priors.CORRELATION_TIME / priors.CLOCK_RESOLUTION)
    for k in range(-reach, reach + 1):
        square, _ = _misses(watch, since, k * priors.CLOCK_RESOLUTION)
        if square < least:
            best, least = k * priors.CLOCK_RESOLUTION, square
    unmoved, shifted = _misses(watch, since, 0.0)
    fits = priors.SLIGHT * least < shifted if can_wait else least < 2 * shifted
    return best if fits and priors.SURPRISE * least < unmoved < np.inf else 0.0
