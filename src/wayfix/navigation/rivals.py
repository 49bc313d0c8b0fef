"""Which hypotheses the bank holds.

Rivals branch from the leader at a prior cost, and are dropped when they fall as far behind again, so that the bank
stays small and can still change its mind.
"""

import numpy as np

from wayfix.geometry.rotations import local, rotate
from wayfix.navigation import priors
from wayfix.navigation.bank import AGILITIES, CAPACITY, FIRST, HypothesisBank
from wayfix.navigation.births import HEADINGS, JOLT_TIME, MOUNTS
from wayfix.navigation.memory import (
    COASTING,
    FREE,
    LEVELS,
    PARTIAL,
    ROLLING,
    WHOLE,
    FilterSetup,
    FilterStep,
    MotionHypothesis,
    TrackRow,
)
from wayfix.navigation.senses import has_motion, ignores
from wayfix.navigation.state import ATTITUDE, GYRO_BIAS, MOUNT, rotation_in
from wayfix.numerics.compiled import helper, lean_routine, routine
from wayfix.numerics.vector3 import X, dot
from wayfix.typedefs import Array

_CARRIED, _JOLTED, _BACKING = 2 << ROLLING, 4 << ROLLING, 8 << ROLLING
"""Bits beside those of the kinds."""
_COMPARED_EVERY = 8
"""Steps. Hypotheses take turns at being compared with all others, which is slow."""


@routine
def _spawn(bank: HypothesisBank, members: Array, step: FilterStep, kind: int, cost: float) -> int:
    """Make a copy of the leader, which becomes of that kind in this step. Returns its place."""
    place = FIRST
    while bank.alive[place] and place < CAPACITY - 1:
        place += 1
    members[place], bank.alive[place] = members[bank.leader], 1.0
    members[place].score, origin = -cost, members[place].origin
    origin.born, origin.kind, origin.fresh, origin.agility = step.index, kind, 0, priors.AGILITY
    origin.t, origin.carried, origin.jolted, origin.backs = step.t, 0, 0, 0
    for which in range(LEVELS):
        bank.levels[which].parent *= bank.levels[which].parent != place
    return place


@lean_routine
def _seed(bank: HypothesisBank, members: Array, step: FilterStep, setup: FilterSetup, cost: float) -> int:
    """Start hypotheses for each heading and mount, with a zeroed gyro and a raw one. Returns the first one's place."""
    felt, wheels = step.accel.state == WHOLE, step.wheels.state >= PARTIAL
    headings = 1 if setup.local and step.field.state != WHOLE else HEADINGS
    # Without wheels, a mount and its opposite differ only in which way is called forward.
    mounts = 0 if setup.local and not wheels else 1 if setup.has_mount or not felt else MOUNTS // (2 - wheels)
    free, first = not mounts or (felt and step.gyro.state == WHOLE and not wheels), 0
    for raw in range(setup.local or step.gyro.state < PARTIAL, 2):
        for j in range(mounts + free):
            for k in range(headings):
                place = _spawn(bank, members, step, ROLLING if j < mounts else FREE, cost)
                first, origin = first or place, members[place].origin
                origin.fresh, origin.heading, origin.carried = 1, 2 * np.pi * k / HEADINGS, setup.carried * (j < mounts)
                origin.mount_yaw = 2 * np.pi * j / MOUNTS if j < mounts else 0.0
                origin.gyro_bias_std = setup.gyro_bias_std if raw else min(setup.gyro_bias_std, priors.CALIBRATED)
    return first


@helper
def _switch_cost(leader: MotionHypothesis, kind: int) -> float:
    """A change of pace is common, and one of kind is rare."""
    return priors.MARGIN if leader.kind == kind == COASTING else priors.SWITCH


@lean_routine
def _speed_surprise(row: TrackRow) -> float:
    """The squared speed, in standard deviations."""
    return (row.velocity[0] ** 2 + row.velocity[1] ** 2) / (
        row.velocity_covariance[0, 0] + row.velocity_covariance[1, 1]
    )


@lean_routine
def renew(bank: HypothesisBank, members: Array, step: FilterStep, setup: FilterSetup, row: TrackRow) -> bool:
    """See that the bank holds every kind of hypothesis that the sensors allow. `row` is the last estimate.

    Returns whether those that use every sensor have failed, and were started anew.
    """
    leader, kinds, agilities = members[bank.leader], setup.carried << ROLLING, 0  # kinds that need no rival
    heard = (step.gyro.state >= PARTIAL) + 2 * (step.accel.state == WHOLE)
    heard += 4 * (step.wheels.state >= PARTIAL) + 8 * (step.field.state == WHOLE)
    inertial = step.gyro.state == WHOLE and step.accel.state == WHOLE
    fixed = step.fix.number > 0 and step.used_t > -np.inf
    tumbled = inertial and row.attitude_covariance[0, 0] + row.attitude_covariance[1, 1] > 1
    if has_motion(step) and (heard & ~bank.heard or tumbled):
        parent, bank.heard = bank.leader, bank.heard | heard
        for i in range(FIRST, CAPACITY):
            bank.alive[i] = i == parent
        bank.leader = bank.whole = _seed(bank, members, step, setup, 0.0)
        bank.alive[parent] = 0.0
        return False
    if not fixed:
        return False

    failed = has_motion(step) and bank.deficit > priors.SWITCH
    for i in range(FIRST, CAPACITY):
        bank.alive[i] *= not failed or members[i].kind == COASTING or i == bank.leader or i == bank.whole
        if bank.alive[i]:
            kinds |= _CARRIED if members[i].carried else 1 << members[i].kind
            kinds |= _JOLTED * _on_probation(members[i], step)
            kinds |= _BACKING * (members[i].gear != 0 and members[i].stood > 0)
            pace = np.sign(members[i].origin.agility - priors.AGILITY)
            agilities |= (members[i].kind == COASTING) << int(pace + 1)
    if failed:
        _seed(bank, members, step, setup, priors.SWITCH)
        bank.deficit = 0.0
    elif leader.kind != COASTING:
        _challenge(bank, members, step, kinds, _speed_surprise(row))
    for j in range(AGILITIES):
        if not agilities & 1 << j:
            place = _spawn(bank, members, step, COASTING, _switch_cost(leader, COASTING))
            members[place].origin.agility *= priors.AGILITY_STEP ** (j - 1.0)
    return failed


@routine
def _challenge(bank: HypothesisBank, members: Array, step: FilterStep, kinds: int, moving: float) -> None:
    """Branch a rival from the leader, of a kind that the bank lacks. `moving` is the squared speed's surprise."""
    leader, kind, cost = members[bank.leader], ROLLING, priors.SWITCH
    rolling, miss, carried, jolted, backs = leader.kind == ROLLING, leader.position_scatter.last_block, 0, 0, 0
    if rolling and step.gyro.state == WHOLE and step.accel.state == WHOLE and not kinds & 1 << FREE:
        kind = FREE
    elif leader.stood and not (step.signed or step.accel.known or leader.carried or kinds & _BACKING):
        cost, backs = priors.MARGIN, 1
    elif not kinds & _CARRIED and moving > priors.SLIGHT:
        # Only a turn tells a boat from a car. So the first such rival pays for being rare, and not for a change.
        cost = priors.MARGIN if rolling and not (leader.rivalled or step.wheels.known) else cost
        leader.rivalled = carried = 1
    elif rolling and step.gyro.known and not kinds & _JOLTED and miss[0] ** 2 + miss[1] ** 2 > 2 * priors.MARGIN:
        jolted, carried = 1, leader.carried
    elif kinds & 1 << ROLLING or not moving > priors.FAULT:
        return
    origin = members[_spawn(bank, members, step, kind, cost)].origin
    origin.carried, origin.jolted, origin.backs = carried, jolted, backs


@helper
def _on_probation(member: MotionHypothesis, step: FilterStep) -> bool:
    """Whether it is of a step in the gyro's bias that has had no time to show."""
    return member.origin.jolted > 0 and step.t - member.origin.t < JOLT_TIME


@lean_routine
def prune(bank: HypothesisBank, members: Array, step: FilterStep, row: TrackRow) -> None:
    """Drop those that have fallen behind, and of two that have become alike, the worse."""
    leader = members[bank.leader]
    # What only hovers would pass for rolling too, whichever way its mount was guessed.
    hovers = leader.kind == FREE and _speed_surprise(row) < priors.SURPRISE
    for i in range(FIRST, CAPACITY):
        member = members[i]
        if not bank.alive[i] or i == bank.leader or i == bank.whole:
            continue
        lead = 0.0 if ignores(member, step) else members[bank.whole].score
        kept = member.score > lead - 2 * _switch_cost(leader, member.kind)
        kept &= not (hovers and member.kind == ROLLING and not member.origin.fresh)
        kept &= not member.origin.jolted or _on_probation(member, step) or member.score > lead - priors.SWITCH
        if member.kind != COASTING and (i + step.index) % _COMPARED_EVERY == 0:
            for j in range(FIRST, CAPACITY):
                kept &= not (
                    bank.alive[j] and j != i and members[j].score >= member.score and _alike(member, members[j])
                )
        bank.alive[i] = kept


@lean_routine
def _alike(a: MotionHypothesis, b: MotionHypothesis) -> bool:
    """Whether attitude and mount are nearer than any two first guesses, and the gyro's bias is about as well known."""
    if a.kind != b.kind or a.carried != b.carried or a.gear != b.gear:
        return False
    apart, near = local(rotation_in(a.mean, ATTITUDE), rotation_in(b.mean, ATTITUDE)), 0.5 * np.pi / HEADINGS
    aligned = dot(rotate(rotation_in(a.mean, MOUNT), X), rotate(rotation_in(b.mean, MOUNT), X))
    aligned *= 1.0 if (a.travelled < 0) == (b.travelled < 0) else -1.0
    ours = theirs = 0.0
    for i in range(GYRO_BIAS, GYRO_BIAS + 3):
        ours, theirs = ours + a.covariance[i, i], theirs + b.covariance[i, i]
    return dot(apart, apart) < near**2 and aligned > np.cos(near) and 0.5 * theirs <= ours <= 2 * theirs
