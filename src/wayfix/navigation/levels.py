"""Learning the noise levels: a hypothesis runs again under another level, and whichever predicts better stays."""

from typing import Annotated

import numpy as np

from wayfix.navigation import priors
from wayfix.navigation.memory import COASTING, CREEP, ROLLING, SIDESLIP, WANDER, WOBBLING, FilterStep, MotionHypothesis
from wayfix.navigation.senses import is_fixed
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.records import Record
from wayfix.typedefs import Array


class NoiseLevel(Record):
    steps: int
    """From its first guess, each of LEVEL_STEP."""
    parent: int
    """The place of the hypothesis that the running trial was copied from; 0 if there is none."""
    lower: int
    """Whether that trial is of a lower level."""
    began: float
    gains: Annotated[Array, 2]
    """Nats by which the higher and the lower level have predicted better."""


@lean_routine
def matters(which: int, member: MotionHypothesis, step: FilterStep) -> bool:
    """Whether readings can now tell one value of a level from another."""
    if member.kind == COASTING:
        return is_fixed(step) and which == WANDER
    if which in (WANDER, WOBBLING):
        return is_fixed(step)
    if which == CREEP:
        return is_fixed(step) and member.resting > 0 and not step.wheels.count
    return (is_fixed(step) or step.wheels.known > 0) and (which != SIDESLIP or member.kind == ROLLING)


@helper
def direction(level: NoiseLevel) -> int:
    return 1 - 2 * level.lower


@lean_routine
def weigh_trial(level: NoiseLevel, trial: MotionHypothesis, parent: MotionHypothesis, t: float) -> None:
    """Count the last step's evidence; move to the trial's level if it has won, or try the other way if it has not.

    No one reading decides, and the further a level is from its first guess, the more it takes to go on.
    """
    gain = trial.fix_evidence + trial.own_evidence - parent.fix_evidence - parent.own_evidence
    level.gains[level.lower] += min(gain, 0.5 * priors.MARGIN) if gain > -0.5 * priors.MARGIN else -0.5 * priors.MARGIN
    if level.gains[level.lower] > priors.MARGIN + 0.5 * level.steps * direction(level):
        widest = int(np.log(priors.WIDEST_LEVEL) / np.log(priors.LEVEL_STEP))
        level.steps, level.parent = min(max(level.steps + direction(level), -widest), widest), 0
        level.gains[0] = level.gains[1] = 0.0
    elif level.gains[level.lower] < -priors.MARGIN or t - level.began > 2 * priors.MEMORY:
        level.gains[level.lower] = max(0.0, level.gains[level.lower])
        level.lower, level.parent = 1 - level.lower, 0
