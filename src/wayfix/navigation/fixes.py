"""A hypothesis's update by a fix: where the antenna was and how fast it moved, when the fix was really taken.

The rows are the position's three components, and then the velocity's.
"""

import numpy as np

from wayfix.filters.kalman.jacobians import blank_jacobian, project
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.geometry.rotations import conjugate, rotate
from wayfix.navigation import priors
from wayfix.navigation.corrections import add_noise, correct, log_likelihood
from wayfix.navigation.memory import COASTING, FilterStep, MotionHypothesis, Scatter
from wayfix.navigation.senses import has_motion, scatter_share, share_of
from wayfix.navigation.state import (
    ANTENNA,
    ATTITUDE,
    DELAY,
    DRIFT,
    POSITION,
    VELOCITY,
    VELOCITY_DELAY,
    add_effect,
    add_outer,
    number,
    rotation,
    vector,
)
from wayfix.numerics.compiled import lean_routine
from wayfix.numerics.vector3 import AXES, Vector3, cross, plus, read, scaled, write
from wayfix.typedefs import Matrix


@lean_routine
def locate(work: WorkRecord, member: MotionHypothesis, jacobian: Matrix, lag: float) -> tuple[Vector3, Vector3]:
    """The antenna's position and velocity `lag` seconds ago. Fills the first six columns of their Jacobian."""
    mean = slots(work).mean
    now = vector(mean, VELOCITY)
    if member.kind != COASTING:
        to_world, rate = conjugate(rotation(mean, ATTITUDE)), read(member.rate)
        now = plus(now, 1.0, rotate(to_world, cross(rate, vector(mean, ANTENNA))))
        for j in range(3):
            effect = rotate(to_world, cross(rate, AXES[j]))
            add_effect(jacobian, ANTENNA + j, 0, scaled(-lag, effect))
            add_effect(jacobian, ANTENNA + j, 3, effect)
    for i in range(3):
        jacobian[POSITION + i, i], jacobian[VELOCITY + i, i], jacobian[VELOCITY + i, 3 + i] = 1.0, -lag, 1.0
    then = plus(now, -lag, read(member.acceleration))
    return plus(vector(mean, POSITION), -0.5 * lag, plus(now, 1.0, then)), then


@lean_routine
def expect_fix(work: WorkRecord, member: MotionHypothesis, step: FilterStep) -> int:
    """Set the innovation, and its covariance but for the fix's scatter. Returns the number of rows."""
    w, fix, acceleration = slots(work), step.fix, read(member.acceleration)
    jacobian, rows = blank_jacobian(work, 6), 3 if np.isnan(fix.velocity[0]) and np.isnan(fix.velocity[2]) else 6
    place, velocity = locate(work, member, jacobian, step.t - fix.t + number(w.mean, DELAY))
    if member.timed:
        add_effect(jacobian, DELAY, 0, scaled(-1.0, velocity))
        add_effect(jacobian, DELAY, 3, scaled(-1.0, acceleration))
    add_effect(jacobian, VELOCITY_DELAY, 3, scaled(-1.0, acceleration))
    for i in range(3):
        w.innovation[0, i] = fix.position[i] - place[i]
        w.innovation[0, 3 + i] = fix.velocity[i] - velocity[i] + number(w.mean, VELOCITY_DELAY) * acceleration[i]
    for i in range(2):
        drift = jacobian[DRIFT + i, i] = np.sqrt(max(fix.std[i] ** 2 - step.accuracy.usual**2, 0.0))
        w.innovation[0, i] -= drift * number(w.mean, DRIFT + i)
    project(work, rows)

    jitter = priors.EXACT_JITTER if fix.std[0] <= priors.EXACT_CLOCK else priors.STAMP_JITTER
    add_outer(w.output_covariance, 0, 0, scaled(jitter**2, velocity), velocity)
    add_outer(w.output_covariance, 3, 3, scaled(jitter**2, acceleration), acceleration)
    return rows


@lean_routine
def take_fix(work: WorkRecord, member: MotionHypothesis, step: FilterStep) -> None:
    """Update by the fix, and note how likely it was. Heights are too often a barometer's or wrong to count for that."""
    fix, rows = step.fix, expect_fix(work, member, step)
    share = min(fix.interval / priors.CORRELATION_TIME, 1.0)
    for row in range(rows):
        scatter = member.position_scatter if row < 3 else member.velocity_scatter
        stated = (fix.std[row] if row < 3 else fix.velocity_std) ** 2
        variance = stated * share_of(scatter, row % 3)
        if row % 3 < 2:
            member.fix_evidence += share * log_likelihood(work, row, variance)
            member.coarse_evidence += share * log_likelihood(work, row, variance + 0.5**2 * stated)
        if not np.isnan(slots(work).innovation[0, row]):
            _learn_scatter(work, row, scatter, variance, fix.interval)
        if row < 2 and not has_motion(step):  # only the same receiver could say that the place is off
            slots(work).output_covariance[row, row] += variance
        else:
            add_noise(work, row, variance)
    member.scatter_time = min(member.scatter_time + 0.5 * min(fix.interval, priors.CORRELATION_TIME), priors.DRIFT_TIME)
    weight = min(min(fix.interval, priors.CORRELATION_TIME) / member.scatter_time, 1.0)
    member.usual_scatter += weight * (scatter_share(member) - member.usual_scatter)
    write(member.by_fix, correct(work, rows))


@lean_routine
def _learn_scatter(work: WorkRecord, row: int, scatter: Scatter, variance: float, interval: float) -> None:
    """The variance is the squared residuals over their degrees of freedom (MacKay, 1992), with a fading memory.

    Errors are summed over blocks, so that quick fixes which share an error count as the poorer for it. For a place,
    it is the change between blocks that counts: a miss that lasts is the prediction's, or the slow error.
    """
    w, axis = slots(work), row % 3
    expected = w.output_covariance[row, row] + variance
    scatter.block[axis] += w.innovation[0, row] / np.sqrt(expected)
    scatter.count[axis] += 1
    if (scatter.count[axis] + 0.5) * interval > priors.CORRELATION_TIME:
        error, freedom = scatter.block[axis] / np.sqrt(scatter.count[axis]), variance / expected
        square = 0.5 * (error - scatter.last_block[axis]) ** 2 if row < 2 else error**2
        seen = share_of(scatter, axis) * min(square, priors.FAULT) + 1 / priors.WIDEST_LEVEL
        kept = 1 - freedom * priors.CORRELATION_TIME / priors.SCATTER_TIME
        scatter.squares[axis] = kept * scatter.squares[axis] + freedom * seen
        scatter.freedom[axis] = kept * scatter.freedom[axis] + freedom
        scatter.last_block[axis], scatter.block[axis], scatter.count[axis] = error, 0.0, 0.0
