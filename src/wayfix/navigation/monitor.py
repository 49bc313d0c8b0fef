"""What to make of a fix that no hypothesis expects: is it stale, thrown off as by multipath, or right after all?

Fixes that jump and then hold steady fit two stories equally well: they are off now, or the track was. Only time tells
them apart. The old place is believed for as long as the fixes had agreed with it, up to the setting `patience`.
"""

from typing import NamedTuple

import numpy as np

from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.navigation import priors
from wayfix.navigation.clock import ClockWatch, clock_step, miss_at, note_rejected
from wayfix.navigation.corrections import surprise
from wayfix.navigation.fixes import expect_fix
from wayfix.navigation.hypothesis import look_ahead, take_up
from wayfix.navigation.memory import (
    CLOCK_FAULT,
    COASTING,
    FOLLOWED,
    GPS_FAULT,
    REJECTED,
    RETURNED,
    STALE,
    UNUSED,
    USED,
    FilterSetup,
    FilterStep,
    FixAccuracy,
    MotionHypothesis,
    StepFix,
    Three,
)
from wayfix.navigation.senses import share_of
from wayfix.navigation.state import VELOCITY, level_variance, vector
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.records import Record
from wayfix.numerics.vector3 import Vector3, dot, length, plus, read, scaled, write


class FixMonitor(Record):
    verdict: int
    """On the last fix."""
    interval: float
    """Between that and the one before."""
    accuracy: FixAccuracy
    used_t: float
    agreed: float
    """For how many seconds fixes have agreed with the track."""
    other: Three
    """From the track to the place that the other story puts it."""
    parted: float
    """When the two stories parted."""
    trust: float
    """Seconds from then until they are equally likely."""
    followed: int
    """How often the track has been moved to the fixes since it was last sure."""
    recoveries: int
    watch: ClockWatch
    mended_t: float
    """When the fixes' clock was last found to have jumped."""


class Trial(NamedTuple):
    """How a hypothesis sees a fix that it has not taken in."""

    misfit: float
    miss: Vector3
    moving: bool
    """Too fast to have stood since the fix before."""


@lean_routine
def trial(work: WorkRecord, spare: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> Trial:
    """This changes `spare`. A miss within the stated accuracy is never a fault, so that counts beside the scatter."""
    w, misfit = slots(work), 0.0
    take_up(work, spare)
    look_ahead(work, spare, step, setup)
    expect_fix(work, spare, step)
    for i in range(2):
        misfit += surprise(work, i, (1 + share_of(spare.position_scatter, i)) * step.fix.std[i] ** 2)
    east, north, _ = vector(w.mean, VELOCITY)
    doubt, braking = (
        np.sqrt(priors.SLIGHT * level_variance(w.covariance, VELOCITY)),
        2 * priors.GRIP * step.fix.interval,
    )
    moving = np.hypot(east, north) > doubt + braking * (spare.kind == COASTING)
    return Trial(misfit, (w.innovation[0, 0], w.innovation[0, 1], 0.0), moving)


@lean_routine
def open_step(monitor: FixMonitor, step: FilterStep) -> None:
    """Fill in the step as it will be if its fix is used, but for the verdict."""
    fix, was, now = step.fix, monitor.accuracy, step.accuracy
    step.verdict, step.drift_kept, step.clock_step, step.used_t = UNUSED, 1.0, 0.0, monitor.used_t
    step.accuracy = was
    if fix.number:
        now.level, now.height, now.usual, now.best = fix.std[0], fix.std[2], fix.std[0], fix.std[0]
    if fix.number and was.level:
        risen = was.usual * np.exp(min(fix.interval, priors.LONGEST_HOLD) / priors.DRIFT_TIME)
        now.usual, now.best = min(now.level, risen), min(now.level, was.best)
        step.drift_kept = min(was.level, now.level) / max(was.level, now.level)


@lean_routine
def close_verdict(monitor: FixMonitor, step: FilterStep) -> None:
    """Fill in what follows from the verdict."""
    if step.fix.number:
        monitor.verdict, monitor.interval = step.verdict, step.fix.interval
    if step.verdict >= USED:
        step.loosening += max(monitor.accuracy.usual**2 - step.accuracy.usual**2, 0.0)
        monitor.accuracy, monitor.used_t, step.used_t = step.accuracy, step.fix.t, step.fix.t
    else:
        step.accuracy, step.drift_kept = monitor.accuracy, 1.0
    step.chance, step.jumps = _chance(monitor, step.t), monitor.followed
    write(step.other, read(monitor.other))
    step.faults = GPS_FAULT * (step.t - step.fix.t < priors.LONGEST_HOLD and monitor.verdict in (REJECTED, STALE))
    step.faults |= CLOCK_FAULT * (step.t - monitor.mended_t < priors.LONGEST_HOLD)


@helper
def _chance(monitor: FixMonitor, t: float) -> float:
    """The probability of the story that the track does not follow."""
    if not monitor.trust:
        return 0.0
    old = 0.5 ** (((t - monitor.parted) / monitor.trust) ** 2)
    unproven = 0.5 ** (1 + monitor.agreed / priors.CORRELATION_TIME)  # one fix against another is an even bet
    return old if monitor.followed else min(max(1 - old, unproven), 0.5) * (monitor.verdict == REJECTED)


@lean_routine
def suspects_fix(monitor: FixMonitor, fix: StepFix, seen: Trial) -> bool:
    """Whether the fixes are likelier at fault than the motion sensors: they jumped, or go on from before a gap."""
    resumed = miss_at(monitor.watch, fix.t - fix.interval + monitor.interval, fix.position[0], fix.position[1])
    return monitor.verdict == REJECTED or priors.SURPRISE * dot(resumed, resumed) < dot(seen.miss, seen.miss)


@lean_routine
def judge(monitor: FixMonitor, step: FilterStep, setup: FilterSetup, seen: Trial, explained: bool) -> int:
    """The verdict on the step's fix, from the leader's trial, and whether any hypothesis `explained` it."""
    fix, miss, waited = step.fix, seen.miss, step.fix.t - monitor.used_t
    far = dot(miss, miss) > priors.SURPRISE * fix.std[0] ** 2
    if fix.repeats and (seen.moving or (far and monitor.verdict in (STALE, UNUSED))):
        return STALE if far else UNUSED  # a coarse fix repeats for a while too
    at_other = far and length(plus(miss, -1.0, read(monitor.other))) < 0.5 * length(miss)
    if explained and not (at_other and monitor.verdict == REJECTED and not monitor.followed):
        # Agreement builds up while fixes come, and fades while they do not.
        monitor.agreed += waited if waited < priors.LONGEST_HOLD else -waited
        monitor.agreed = min(max(monitor.agreed, 0.0), setup.patience)
        return USED
    if at_other and monitor.followed and fix.t - monitor.parted < priors.DRIFT_TIME:
        monitor.followed, monitor.trust, monitor.agreed = 0, 0.0, monitor.trust
        monitor.recoveries -= 1
        return RETURNED

    trust = min(priors.LONGEST_HOLD + monitor.agreed, setup.patience)
    if not (monitor.followed and _chance(monitor, fix.t) > np.exp(-priors.MARGIN)):
        monitor.followed, monitor.parted, monitor.trust = 0, monitor.used_t, trust
        write(monitor.other, miss)
    note_rejected(monitor.watch, fix)
    patient, late = waited < trust and seen.misfit > priors.SURPRISE, 0.0
    if monitor.mended_t < monitor.used_t and waited > priors.LONGEST_HOLD:
        late = clock_step(monitor.watch, monitor.used_t, patient)
    if late != 0:
        step.clock_step, monitor.mended_t, monitor.trust = late, step.t, 0.0
    if patient or late != 0:
        return REJECTED
    monitor.followed, monitor.agreed, monitor.parted = monitor.followed + 1, 0.0, monitor.used_t
    monitor.recoveries += 1
    write(monitor.other, scaled(-1.0, miss))
    return FOLLOWED
