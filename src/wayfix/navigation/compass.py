"""A hypothesis's update by a magnetometer, which reads the Earth's field plus an offset of its own."""

import numpy as np

from wayfix.filters.kalman.jacobians import blank_jacobian, project, restart
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.geometry.rotations import conjugate, rotate
from wayfix.navigation import priors
from wayfix.navigation.corrections import add_noise, correct, log_likelihood, surprise
from wayfix.navigation.memory import FilterSetup, FilterStep, MotionHypothesis
from wayfix.navigation.state import ATTITUDE, FIELD, FIELD_OFFSET, FULL_SIZE, add_effect, rotation, set_vector, vector
from wayfix.numerics.compiled import lean_routine
from wayfix.numerics.vector3 import AXES, ZERO, cross, length, plus, read, unit


@lean_routine
def start_field(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    """The field points north, and has the dip and size of the first reading, less an offset that may be as large."""
    mean, reading = slots(work).mean, read(step.field.mean)
    east, north, up = rotate(conjugate(rotation(mean, ATTITUDE)), unit(reading))
    for i in range(work.tangent_size, FIELD):
        restart(work, i, 0.0)
    work.tangent_size, member.field_size, across = FULL_SIZE, length(reading), np.hypot(east, north)
    set_vector(mean, FIELD, (0.0, across, up))
    set_vector(mean, FIELD_OFFSET, ZERO)
    # With no fixes, nothing tells true north from magnetic.
    for i, std in enumerate((0.0 if setup.local else priors.DECLINATION * across, 0.5 * across, 0.5)):
        restart(work, FIELD + i, std**2)
        restart(work, FIELD_OFFSET + i, 0.5**2)


@lean_routine
def take_field(work: WorkRecord, member: MotionHypothesis, step: FilterStep) -> None:
    """Update by the reading, and note how likely it was. A disturbed one, as near steel or a motor, is left out."""
    w, sensed, jacobian = slots(work), step.field, blank_jacobian(work, 3)
    to_imu, field = rotation(w.mean, ATTITUDE), vector(w.mean, FIELD)
    seen = rotate(to_imu, field)
    seen = plus(plus(seen, sensed.age, cross(read(member.rate), seen)), 1.0, vector(w.mean, FIELD_OFFSET))
    for j in range(3):
        w.innovation[0, j], jacobian[FIELD_OFFSET + j, j] = sensed.sample[j] / member.field_size - seen[j], 1.0
        add_effect(jacobian, FIELD + j, 0, rotate(to_imu, AXES[j]))
        add_effect(jacobian, ATTITUDE + j, 0, rotate(to_imu, cross(AXES[j], field)))
    project(work, 3)
    misfit, share = 0.0, min(0.5 * step.dt / priors.MANOEUVRE_TIME, 1.0)  # its errors last as long as a manoeuvre
    for j in range(3):
        noise = sensed.noise[j] / member.field_size**2
        misfit += surprise(work, j, priors.FIELD_NOISE**2 + noise)
        member.own_evidence += share * log_likelihood(work, j, priors.FIELD_NOISE**2 + noise)
        add_noise(work, j, priors.FIELD_NOISE**2 / share + noise)
    member.field_faulty = misfit > (priors.SLIGHT if member.field_faulty else 0.5 * priors.FAULT)
    if not member.field_faulty:
        correct(work, 3)
