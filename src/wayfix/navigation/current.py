"""A boat or a plane goes where it points through the water or air, which carries it along and lets it bank."""

import numpy as np

from wayfix.core.units import GRAVITY
from wayfix.filters.kalman.jacobians import restart
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.navigation import priors
from wayfix.navigation.memory import FilterSetup, FilterStep, MotionHypothesis
from wayfix.navigation.state import (
    CARRIED_SIZE,
    CURRENT,
    INERTIAL_SIZE,
    MOUNT,
    WHEEL_SCALE,
    YAW,
    own_velocity,
    set_number,
)
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.vector3 import Vector3, length
from wayfix.typedefs import Real

_STEEPEST = np.sin(np.pi / 3)
"""Of a bank. At 60° a plane pulls 2 g."""


@lean_routine
def restart_current(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    """As a hypothesis branches. A carried one reopens what its parent drew from taking the course for the heading."""
    w, member.carried, member.top_speed = slots(work), member.origin.carried, 0.0
    for i in range(CURRENT, CURRENT + 2):
        set_number(w.mean, i, 0.0)
        restart(work, i, 0.0)
    if INERTIAL_SIZE <= work.tangent_size <= CARRIED_SIZE:
        work.tangent_size = CARRIED_SIZE if member.carried else INERTIAL_SIZE
    if member.carried:
        _widen(work, member, 0.0)
        w.covariance[YAW, YAW] += priors.CRAB**2
        w.covariance[WHEEL_SCALE, WHEEL_SCALE] += setup.wheel_scale_std**2
        w.covariance[MOUNT + 2, MOUNT + 2] += priors.CRAB**2 * (step.accel.known and not setup.has_mount)


@lean_routine
def predict_current(work: WorkRecord, member: MotionHypothesis, revised: Vector3, dt: float) -> None:
    """After `propagate`. The last step `revised` the velocity through the water.

    On a straight, an error of heading and one of the current across it cancel. The second is revised with the
    velocity, so that they still do, and the revision does not seem to reveal the heading.
    """
    w = slots(work)
    for i in range(CURRENT, CURRENT + 2):
        slope = -revised[1] if i == CURRENT else revised[0]
        for j in range(work.tangent_size):
            w.covariance[i, j] += slope * w.covariance[YAW, j]
            w.cross_covariance[i, j] += slope * w.cross_covariance[YAW, j]
        for j in range(work.tangent_size):
            w.covariance[j, i] += slope * w.covariance[j, YAW]
    _widen(work, member, dt)


@lean_routine
def _widen(work: WorkRecord, member: MotionHypothesis, dt: float) -> None:
    """A current wanders. A faster craft may be in a stronger one, as a plane is once it has taken off."""
    w, was = slots(work), member.top_speed
    member.top_speed = max(was, length(own_velocity(w.mean)))
    for i in range(CURRENT, CURRENT + 2):
        w.covariance[i, i] += priors.CRAB**2 * (member.top_speed**2 - was**2 * (1 - 2 * dt / priors.CURRENT_TIME))


@helper
def bank_angle(speed: Real, rate: Real) -> Real:
    """To the left, in a coordinated turn, from the rate about the craft's own up axis."""
    return np.arcsin(np.minimum(np.maximum(speed * rate / GRAVITY, -_STEEPEST), _STEEPEST))
