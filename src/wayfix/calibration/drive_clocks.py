"""Clocks may overlap and still differ, as GPS time does from UTC by 18 s. The readings then match once shifted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wayfix.calibration.alignment import Alignment, best_offset
from wayfix.calibration.chords import CHORD, FEWEST_CHORDS, Chords
from wayfix.core.drives import Imu
from wayfix.core.units import GRAVITY
from wayfix.errors import InputError
from wayfix.navigation.priors import ACCEL_RANGE, FIRST_TILT, GYRO_RANGE, MARGIN, STILL, SWITCH
from wayfix.numerics.series import running_integral
from wayfix.typedefs import Array

LONGEST_OFFSET, _STEP = 60, 0.5
"""Seconds: how far the search goes, and how finely."""
_DELAY = 1.0
"""Seconds. A receiver may lag by this much more than is stated, which is the filter's to find. None is early."""


class ClockSearch(NamedTuple):
    reach: float
    floor: float
    """A misfit below this means nothing."""
    independent: int
    """How many of the misfits do not share readings."""


def evidence(better: float, worse: float, independent: int) -> float:
    """Nats for the smaller of two mean misfits, if errors are Laplacian and their size is unknown.

    A long log does not add to it without end, as what the comparison leaves out is the same throughout.
    """
    return min(independent, 2 * FEWEST_CHORDS) * float(np.log(worse / better))


def check_clock(what: str, seen: Array, misfits: Callable[[float], Array], search: ClockSearch) -> None:
    """Weigh three hypotheses: the clocks agree; they differ; or what the GPS has `seen` owes nothing to the sensor."""
    if len(seen) < 2 * FEWEST_CHORDS:
        return

    def misfit(offset: float) -> float:
        return float(misfits(offset).mean() + search.floor)

    def related(mean: float) -> bool:
        return evidence(mean, unrelated, search.independent) > SWITCH

    unrelated = np.abs(seen - seen.mean()).mean() + np.finfo(float).tiny
    given, near = min((misfit(-lag), -lag) for lag in (0.0, _STEP, _DELAY))
    if not related(search.floor) or (related(given) and given <= min(misfit(near - _DELAY), misfit(near + _DELAY))):
        return  # there is nothing to match, or it matches as it is
    offset = best_offset(misfit, search.reach, _STEP)
    if related(best := misfit(offset)) and evidence(best, given, search.independent) > 2 * MARGIN:
        raise InputError(
            f"{what} matches the GPS's only if about {offset:g} s is added to the GPS's times; "
            "give them one clock, or add that to fuse.gps_clock_offset"
        )


def check_speed_clock(source: str, t: Array, travelled: Array, chords: Chords) -> None:
    reach = min(LONGEST_OFFSET, np.ptp(t) / 3)
    usable = chords.within(t, reach)
    lengths = np.abs(chords.lines[0, usable])
    alignment = Alignment(chords.t[0, usable], chords.t[1, usable], lengths[None], t, travelled[None])

    def misfits(offset: float) -> Array:
        rolled = alignment.reported(offset)  # in any unit
        return np.abs(rolled * lengths.sum() / (rolled.sum() + 1e-9) - lengths)

    search = ClockSearch(reach, CHORD / 100, chords.independent(usable))
    check_clock(f"{source}: its speed", lengths, misfits, search)


def check_push_clock(imu: Imu, up: Array, chords: Chords) -> None:
    """On a straight, only changes of acceleration show the clocks. The gyro takes the slope out of the force."""
    t, angles = _integrals(imu.t, imu.gyro, GYRO_RANGE)
    felt, speeds = _integrals(imu.t, imu.accel, ACCEL_RANGE)
    middles, spans = chords.t[1], np.diff(chords.t, axis=0)
    later = np.searchsorted(middles, middles + spans[1] - 0.5).clip(max=len(middles) - 1)
    paired = chords.long & chords.long[later] & (np.abs(middles[later] - middles - spans[1]) <= 0.5)
    if min(len(t), len(felt)) < 2 or chords.independent(paired) < 2 * FEWEST_CHORDS:
        return
    if np.percentile(np.abs(chords.turns[paired]), 80) > FIRST_TILT:
        return
    leaning = GRAVITY * np.cross(_integrals(t, angles, np.inf)[1], up)
    ways = [
        (times, np.ascontiguousarray(_integrals(times, part, np.inf)[1].T))
        for times, part in ((felt, speeds), (t, leaning))
    ]

    def jerks(distances: Array) -> Array:
        gains = np.diff(distances / spans, axis=-2)[..., 0, :]
        return gains[..., later] - gains

    seen = jerks(np.abs(chords.lines))

    def misfits(offset: float) -> Array:
        ends = chords.t + offset
        rows = paired & (ends[0] >= max(t[0], felt[0])) & (ends[2, later] <= min(t[-1], felt[-1]))
        if 2 * rows.sum() < paired.sum():
            return np.full(1, np.inf)
        places = np.sum([[np.interp(ends, times, axis) for axis in way] for times, way in ways], axis=0)
        sensed, ours = jerks(np.diff(places, axis=1))[:, rows], seen[rows] - seen[rows].mean()
        sensed -= sensed.mean(1, keepdims=True)
        forward = sensed @ ours - up * (up @ sensed @ ours)
        return np.abs(ours - forward @ sensed / (np.linalg.norm(forward) + 1e-12))

    search = ClockSearch(min(LONGEST_OFFSET, np.ptp(t) / 2), 2 * STILL, chords.independent(paired))
    check_clock(f"{imu.source}: its acceleration", seen[paired], misfits, search)


def _integrals(t: Array, vectors: Array, limit: float) -> tuple[Array, Array]:
    """The times of the sound rows, and the running integrals of their departures from the mean."""
    sound = (np.abs(vectors) <= limit).all(1)
    t, vectors = t[sound], vectors[sound]
    if len(t) < 2:
        return t, vectors
    return t, np.column_stack([running_integral(t, axis - axis.mean()) for axis in vectors.T])
