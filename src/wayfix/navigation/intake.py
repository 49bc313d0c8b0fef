"""From timed readings to the filter's steps. A log and a live run both go through it."""

from typing import Annotated, NamedTuple

import numpy as np

from wayfix.core.units import GRAVITY
from wayfix.navigation import priors
from wayfix.navigation.memory import ABSENT, FilterSetup, FilterStep, StepFix, Three
from wayfix.navigation.signals import Signal, add_sample, expiry, hold_time, take
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.records import Record
from wayfix.numerics.vector3 import Vector3, dot
from wayfix.typedefs import Array

IMU, WHEELS, MAGNETOMETER, FIX = range(4)
"""Readings that share a stamp are taken in this order."""
WIDTHS = (7, 3, 4, 11)
_MICROSECONDS = 1e6
_HIGHEST = 60_000
"""Metres. No balloon gets there, and it is under a driver's 65535 for "none"."""


class Feed(NamedTuple):
    """Readings, as a table for each sensor. A row begins with its time, and NaN marks what is missing."""

    tables: tuple[Array, Array, Array, Array]
    """Gyro and accelerometer; speed and turn rate; the field; and a fix's position, its velocity, the errors of its
    place, height and velocity, and its HDOP."""
    cursors: Array
    """The next row of each."""
    until: float
    """Only readings before this time are taken."""
    closes: bool
    """Whether to take those at that time too, and to end with a step at it."""


class Intake(Record):
    t: float
    """Of the last step."""
    steps: int
    gyro: Signal
    accel: Signal
    wheels: Signal
    field: Signal
    signed: int
    turn_t: float
    """When the wheels last gave a turn rate."""
    clock_offset: float
    """Added to the fixes' stamps, after their clock has jumped."""
    fixes: int
    start: Three
    """The first fix, from which the filter counts positions."""
    raw: Annotated[Array, 6]
    """The newest fix's position and velocity as they came."""
    fix: StepFix
    waiting: int
    """Whether the next step takes that fix in."""


@lean_routine
def next_step(intake: Intake, setup: FilterSetup, feed: Feed) -> float:
    """Take in readings until a step is due. Returns its time, or NaN when the feed has no more.

    Steps come at a steady rate while motion sensors report, and otherwise at each usable reading. A step holds the
    readings up to its own time, and one fix at most.
    """
    tick, cursors = _rounded(intake.t + setup.period), feed.cursors
    imu, wheels, field, fixes = feed.tables
    while True:
        stamps = _stamp(imu, cursors[IMU]), _stamp(wheels, cursors[WHEELS]), _stamp(field, cursors[MAGNETOMETER])
        t = min(stamps[IMU], stamps[WHEELS], stamps[MAGNETOMETER], _stamp(fixes, cursors[FIX]) + intake.clock_offset)
        ticking = intake.t < max(expiry(intake.gyro), expiry(intake.accel), expiry(intake.wheels))
        if t > feed.until or (t == feed.until and not feed.closes):
            if not (feed.closes and feed.until > intake.t):
                return np.nan
            return min(tick, feed.until) if ticking else feed.until
        if ticking and tick < t:
            return tick
        due = t > intake.t and not ticking
        if t == stamps[IMU]:
            rate, force = _rate(intake.gyro, _three(imu, cursors[IMU], 1)), _three(imu, cursors[IMU], 4)
            if due and (_is_rate(intake.gyro, rate) or _is_force(force)):
                return t
            _add_imu(intake, t, rate, force)
            cursors[IMU] += 1
        elif t == stamps[WHEELS]:
            if abs(wheels[cursors[WHEELS], 1]) <= priors.WHEEL_RANGE:
                if due:
                    return t
                _add_wheels(intake, t, wheels[cursors[WHEELS], 1], wheels[cursors[WHEELS], 2])
            cursors[WHEELS] += 1
        elif t == stamps[MAGNETOMETER]:
            sample = _three(field, cursors[MAGNETOMETER], 1)
            if intake.steps and 0 < dot(sample, sample) < np.inf:
                intake.field.whole = 1
                add_sample(intake.field, t, sample, intake.t)
            cursors[MAGNETOMETER] += 1
        elif _is_copy(intake, t, fixes[cursors[FIX]], ticking):
            intake.fixes, cursors[FIX] = intake.fixes + 1, cursors[FIX] + 1
        elif intake.waiting:
            return t
        else:
            _add_fix(intake, setup, t, fixes[cursors[FIX]])
            cursors[FIX] += 1
            if due:
                return t


@helper
def _rounded(seconds: float) -> float:
    """To the microsecond, so that where a clock starts changes nothing."""
    return np.rint(seconds * _MICROSECONDS) / _MICROSECONDS


@helper
def _stamp(table: Array, row: int) -> float:
    return table[row, 0] if row < len(table) else np.inf


@helper
def _three(table: Array, row: int, column: int) -> Vector3:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@helper
def _known(value: float) -> float:
    return 0.0 if np.isnan(value) else value


@helper
def _within(sample: Vector3, limit: float) -> bool:
    """A value past a sensor's range, such as a driver's 65535 for "none", counts as missing."""
    return abs(sample[0]) <= limit and abs(sample[1]) <= limit and abs(sample[2]) <= limit


@helper
def _rate(gyro: Signal, sample: Vector3) -> Vector3:
    """A gyro may have only its z axis. Once it has shown all three, a sample that lacks one is missing."""
    return sample if gyro.whole else (_known(sample[0]), _known(sample[1]), sample[2])


@helper
def _is_rate(gyro: Signal, rate: Vector3) -> bool:
    return _within(rate, priors.GYRO_RANGE) and (gyro.heard > 0 or dot(rate, rate) > 0)


@helper
def _is_force(force: Vector3) -> bool:
    return _within(force, priors.ACCEL_RANGE) and dot(force, force) > 0


@helper
def _add_imu(intake: Intake, t: float, rate: Vector3, force: Vector3) -> None:
    if _is_rate(intake.gyro, rate):
        intake.gyro.whole |= rate[0] != 0 or rate[1] != 0
        add_sample(intake.gyro, t, rate, intake.t)
    if _is_force(force):
        intake.accel.whole = 1
        add_sample(intake.accel, t, force, intake.t)


@helper
def _add_wheels(intake: Intake, t: float, speed: float, turn_rate: float) -> None:
    """A missing turn rate is held as long as any sample is. After that, the wheels give only their speed."""
    wheels = intake.wheels
    if abs(turn_rate) <= priors.GYRO_RANGE:
        intake.turn_t, intake.signed = t, 1  # a turn rate takes signed wheel speeds
        wheels.whole |= turn_rate != 0
    else:
        wheels.whole &= t <= intake.turn_t + hold_time(wheels)
        turn_rate = wheels.value[1] * wheels.whole
    intake.signed |= speed < -priors.STILL
    add_sample(wheels, t, (speed, turn_rate, 0.0), intake.t)
    wheels.flatness = 0.0  # wheels that stand or cruise repeat themselves; stuck ones show against the rest


@lean_routine
def _repeats(intake: Intake, reading: Array) -> bool:
    same = intake.fixes > 0
    for i in range(6):
        same &= _known(reading[1 + i]) == intake.raw[i]
    return same


@helper
def _is_copy(intake: Intake, t: float, reading: Array, ticking: bool) -> bool:
    """A table of all sensors repeats each fix until the next."""
    age = t - intake.fix.t
    return age <= 0 or t < intake.t or (ticking and age < priors.MANOEUVRE_TIME and _repeats(intake, reading))


@helper
def _stated(std: float, otherwise: float) -> float:
    """Zero means unknown."""
    return std if 0 < std < np.inf else otherwise


@lean_routine
def _add_fix(intake: Intake, setup: FilterSetup, t: float, reading: Array) -> None:
    fix = intake.fix
    fix.repeats, fix.interval = _repeats(intake, reading), _rounded(min(t - fix.t, priors.LONGEST_GAP))
    intake.fixes += 1
    intake.waiting, fix.number, fix.t = 1, intake.fixes, t
    for i in range(3):
        place, speed = reading[1 + i], reading[4 + i]
        intake.raw[i], intake.raw[3 + i] = _known(place), _known(speed)
        place = place if i < 2 or abs(place) < _HIGHEST else np.nan
        if np.isnan(intake.start[i]) and np.isfinite(place):
            intake.start[i] = place
        fix.position[i] = place - intake.start[i] if np.isfinite(place) else np.nan
        fix.velocity[i] = speed if abs(speed) < priors.FASTEST else np.nan
    fix.std[0] = fix.std[1] = _stated(reading[7], setup.fix_std * _stated(reading[10], 1.0))
    fix.std[2] = _stated(reading[8], 2 * fix.std[0])  # the satellites are all above
    fix.velocity_std = _stated(reading[9], priors.VELOCITY_NOISE)


@lean_routine
def close_step(intake: Intake, t: float, step: FilterStep) -> None:
    """Fill in what the sensors gave since the last step."""
    elapsed = t - intake.t if intake.steps else 0.0
    step.index, step.t, step.signed = intake.steps, t, intake.signed
    step.dt = min(elapsed, priors.LONGEST_GAP)
    step.loosening = (priors.TOP_SPEED * (elapsed - step.dt)) ** 2  # it may be anywhere within reach
    take(intake.gyro, t, elapsed, step.gyro)
    take(intake.accel, t, elapsed, step.accel)
    take(intake.wheels, t, elapsed, step.wheels)
    take(intake.field, t, elapsed, step.field)
    if 3 * step.accel.power < (0.5 * GRAVITY) ** 2:  # gravity was taken out of it
        step.accel.state, step.accel.known = ABSENT, 0
    step.fix = intake.fix
    step.fix.number *= intake.waiting
    intake.t, intake.waiting = t, 0
    intake.steps += 1
