"""The bank of hypotheses: about the heading, the IMU's mount, the kind of motion, and which sensors to believe.

Each is a Kalman filter, weighed by how well it predicts the readings.
"""

from typing import Annotated

import numpy as np

from wayfix.navigation import priors
from wayfix.navigation.births import HEADINGS, MOUNTS
from wayfix.navigation.levels import NoiseLevel, direction, matters
from wayfix.navigation.memory import (
    FREE,
    LEVELS,
    ROLLING,
    FilterStep,
)
from wayfix.navigation.senses import ignores
from wayfix.numerics.compiled import lean_routine
from wayfix.numerics.records import Record
from wayfix.typedefs import Array

SPARE, FIRST = LEVELS, LEVELS + 1
"""The members' array begins with a trial for each noise level, and room for a passing copy. Hypotheses follow."""
AGILITIES = 3
CAPACITY = FIRST + 2 * HEADINGS * MOUNTS + AGILITIES + 6


class HypothesisBank(Record):
    alive: Annotated[Array, CAPACITY]
    """1 for each place of the members' array that is in use."""
    leader: int
    whole: int
    """The best of those that use every sensor. It is never dropped, so that it is there when a fault ends."""
    deficit: float
    """Nats by which it has been kept from falling further behind."""
    heard: int
    """A bit for each sensor that the hypotheses have been started with."""
    levels: Annotated[Array, NoiseLevel, LEVELS]


@lean_routine
def start_trials(bank: HypothesisBank, members: Array, step: FilterStep, learns: bool) -> None:
    """For each noise level that matters now, see that a copy of a leading hypothesis is trying another value."""
    for which in range(LEVELS):
        level, lead = bank.levels[which], members[bank.whole]
        bank.alive[which] = learns and matters(which, lead, step)
        if not bank.alive[which]:
            level.parent = 0
        elif not (
            level.parent and bank.alive[level.parent] and members[level.parent].score > lead.score - priors.MARGIN
        ):
            members[which], level.parent, level.began = lead, bank.whole, step.t
            members[which].factors[which] = priors.LEVEL_STEP ** float(direction(level))


@lean_routine
def weigh(bank: HypothesisBank, members: Array, step: FilterStep) -> None:
    """Bayes' rule. A reading that only some kinds predict moves weight within each kind, and none between kinds.

    Only errors that the fixes' stated accuracy does not cover count against a sensor.
    """
    whole, seconds = members[bank.whole], min(step.dt, priors.LONGEST_HOLD)
    for kind in range(ROLLING + 1):
        before = after = 0.0
        for i in range(FIRST, CAPACITY):
            if bank.alive[i] and members[i].kind == kind:
                before += np.exp(members[i].score)
                after += np.exp(members[i].score + members[i].own_evidence)
        for i in range(FIRST, CAPACITY):
            member = members[i]
            if bank.alive[i] and member.kind == kind:
                member.score += member.own_evidence + np.log(before / after)
                if ignores(member, step):
                    member.score += whole.fix_evidence + member.coarse_evidence - whole.coarse_evidence
                    member.score -= priors.FAULT_RATE * seconds
                else:
                    member.score += member.fix_evidence - member.strain * seconds
                    member.score -= priors.FREEDOM_RATE * seconds * (kind == FREE and not member.resting)
    _rank(bank, members, step)


@lean_routine
def _rank(bank: HypothesisBank, members: Array, step: FilterStep) -> None:
    """Find the leader and the best that uses every sensor, and keep the second within reach of the first."""
    best = whole = -np.inf
    for i in range(FIRST, CAPACITY):
        if bank.alive[i] and members[i].score > best:
            best, bank.leader = members[i].score, i
        if bank.alive[i] and members[i].score > whole and not ignores(members[i], step):
            whole, bank.whole = members[i].score, i
    lift = max(best - whole - priors.SWITCH, 0.0)
    bank.deficit = bank.deficit + lift if best > whole else 0.0
    if whole == -np.inf:
        bank.whole = bank.leader
    for i in range(FIRST, CAPACITY):
        if bank.alive[i]:
            members[i].score += -best if ignores(members[i], step) else lift - best
