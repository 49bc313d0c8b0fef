"""From a hypothesis to a row of the track."""

import numpy as np

from wayfix.core.units import GRAVITY
from wayfix.filters.kalman.jacobians import blank_jacobian, project
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.geometry.rotations import IDENTITY, conjugate, exp, from_yaw, multiply, rotate, yaw_of
from wayfix.geometry.se2 import wrap
from wayfix.navigation import priors
from wayfix.navigation.fixes import locate
from wayfix.navigation.memory import (
    COASTING,
    DEGRADED,
    FIELD_FAULT,
    FROZEN,
    GPS_FAULT,
    IMU_FAULT,
    LOST,
    PARTIAL,
    ROLLING,
    TRACKING,
    UNAIDED,
    UNCERTAIN,
    WHEEL_FAULT,
    WHOLE,
    FilterSetup,
    FilterStep,
    MotionHypothesis,
    SensorConstant,
    TrackRow,
)
from wayfix.navigation.senses import drift_share, ignores, is_fixed, scatter_share
from wayfix.navigation.state import (
    ACCEL_BIAS,
    ATTITUDE,
    CURRENT,
    DELAY,
    GYRO_BIAS,
    GYRO_SCALE,
    MOUNT,
    TURN_SCALE,
    VELOCITY,
    WHEEL_SCALE,
    add_effect,
    level_variance,
    number,
    own_velocity,
    quaternion,
    rotation,
    variance_along,
    vector,
)
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.vector3 import AXES, ZERO, X, Z, cross, dot, length, plus, read, scaled, write
from wayfix.typedefs import Matrix

UNKNOWN_HEADING = np.pi**2 / 3
"""The variance of an angle that nothing is known of."""
_ABOUT_TURN = (0.0, 0.0, 1.0, 0.0)
_TURNS = 6
"""The Jacobian's columns are the position, the velocity, and from here on the attitude."""


@lean_routine
def describe(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup, row: TrackRow) -> None:
    """Fill in the pose and velocity that the loaded belief holds."""
    w, jacobian = slots(work), blank_jacobian(work, _TURNS + 3)
    moves = step.gyro.known or step.accel.known or step.wheels.known
    fixes_clock = not moves or 0 < step.accuracy.best <= priors.EXACT_CLOCK
    lag = number(w.mean, DELAY) * fixes_clock
    place, velocity = locate(work, member, jacobian, lag)
    add_effect(jacobian, DELAY, 0, scaled(1.0 - member.timed - fixes_clock, velocity))
    mount, rate, base = IDENTITY, ZERO, from_yaw(np.arctan2(velocity[1], velocity[0]))
    if member.kind != COASTING:
        to_world = multiply(conjugate(rotation(w.mean, ATTITUDE)), exp(scaled(-lag, read(member.rate))))
        mount = multiply(rotation(w.mean, MOUNT), _ABOUT_TURN if member.travelled < 0 else IDENTITY)
        base, rate = multiply(to_world, mount), rotate(conjugate(mount), read(member.rate))
        if member.carried and not step.accel.known:  # the attitude is kept level, as nothing measures the bank
            banked = exp(scaled(np.arctan(length(own_velocity(w.mean)) * rate[2] / GRAVITY), X))
            base, rate = multiply(base, conjugate(banked)), rotate(banked, rate)
        for j in range(3):
            turn = rotate(multiply(to_world, rotation(w.mean, MOUNT)), AXES[j])
            jacobian[ATTITUDE + j, _TURNS + j] = -1.0
            add_effect(jacobian, MOUNT + j, _TURNS, turn)
            add_effect(jacobian, ATTITUDE + j, 0, cross(AXES[j], rotate(base, read(setup.antenna))))
    project(work, _TURNS + 3)

    offset = rotate(base, read(setup.antenna))
    row.t, row.kind = step.t, member.kind
    write(row.position, plus(place, -1.0, offset))
    write(row.velocity, plus(velocity, -1.0, cross(rotate(base, rate), offset)))
    write(row.rate, rate)
    row.current[0], row.current[1] = number(w.mean, CURRENT), number(w.mean, CURRENT + 1)
    for i in range(4):
        row.orientation[i], row.mount[i] = base[i], mount[i]
    for i in range(3):
        for j in range(3):
            row.position_covariance[i, j] = w.output_covariance[i, j]
            row.velocity_covariance[i, j] = w.output_covariance[3 + i, 3 + j]
            row.attitude_covariance[i, j] = w.output_covariance[_TURNS + i, _TURNS + j]
    row.position_covariance[2, 2] += drift_share(member) * step.accuracy.height**2
    slow = _slow_variance(w.output_covariance, member, step)
    for i in range(2):
        # Under an unsure heading the path bends short of the straight one.
        bend = w.output_covariance[1 - i, _TURNS + 2] ** 2 if member.kind != COASTING else 0.5 * dot(offset, offset)
        row.position_covariance[i, i] += slow + bend
    if member.kind == COASTING:  # it is taken to be about level, and to face the way that it goes
        square, doubt = velocity[0] ** 2 + velocity[1] ** 2, level_variance(w.covariance, VELOCITY)
        row.attitude_covariance[0, 0] = row.attitude_covariance[1, 1] = priors.STEEP**2
        row.attitude_covariance[2, 2] = UNKNOWN_HEADING * doubt / (doubt + 2 * UNKNOWN_HEADING * square)


@helper
def _slow_variance(covariance: Matrix, member: MotionHypothesis, step: FilterStep) -> float:
    """What the fixes' slow error adds to the position's variance along each horizontal axis.

    Motion sensors keep the track from following all of that error, so part of the filter's own variance lies within it.
    """
    if member.kind == COASTING:
        return drift_share(member) * step.accuracy.level**2
    a, b, c = covariance[0, 0], covariance[0, 1], covariance[1, 1]
    narrow = 0.5 * (a + c) - np.hypot(0.5 * (a - c), b)
    return np.hypot(drift_share(member) * step.accuracy.usual**2, narrow) - narrow


@helper
def _note(constant: SensorConstant, work: WorkRecord, index: int) -> None:
    constant.value, constant.variance = number(slots(work).mean, index), slots(work).covariance[index, index]


@lean_routine
def note_constants(work: WorkRecord, member: MotionHypothesis, step: FilterStep, row: TrackRow) -> None:
    """After `describe`: the sensors' constants of the loaded belief. A coasting one has none of its own."""
    w, mount = slots(work), quaternion(row.mount)
    row.scatter = step.accuracy.level * np.sqrt(scatter_share(member))
    if member.kind == COASTING:
        return
    up, forward = rotate(mount, Z), rotate(mount, X)
    row.gyro_bias.value, row.accel_bias.value = (
        dot(up, vector(w.mean, GYRO_BIAS)),
        dot(forward, vector(w.mean, ACCEL_BIAS)),
    )
    row.gyro_bias.variance = variance_along(w.covariance, GYRO_BIAS, up)
    row.accel_bias.variance = variance_along(w.covariance, ACCEL_BIAS, forward)
    _note(row.turn_scale, work, GYRO_SCALE if step.gyro.known else TURN_SCALE)
    _note(row.wheel_scale, work, WHEEL_SCALE)
    _note(row.delay, work, DELAY)


@lean_routine
def assess(leader: MotionHypothesis, step: FilterStep, row: TrackRow) -> None:
    """Set the row's status and faults, and widen its ellipse by the chance that it is elsewhere."""
    for i in range(2):
        for j in range(2):
            row.position_covariance[i, j] += step.chance * step.other[i] * step.other[j]
    if leader.kind == ROLLING and step.used_t > -np.inf and not step.signed:  # it may be reversing
        row.attitude_covariance[2, 2] += 0.5 * np.pi**2 * max(1 - abs(leader.travelled) / priors.REVERSE, 0.0)
    imu, left_out = step.gyro.known or step.accel.known, ignores(leader, step)
    # A gyro says nothing of speed, so a pace that is steadier than usual does not contradict it.
    left_out &= step.accel.known > 0 or step.wheels.known > 0 or leader.origin.agility >= priors.AGILITY
    silent = (step.gyro.known and step.gyro.state < PARTIAL) or (step.accel.known and step.accel.state < WHOLE)
    unexplained = left_out and leader.kind == COASTING
    jolted = leader.origin.jolted > 0 and step.t - leader.origin.t < priors.MEMORY
    wheels = leader.wheels_faulty or (left_out and not (unexplained and imu)) or step.wheels.state < PARTIAL
    row.faults = (
        step.faults
        | IMU_FAULT * (silent or jolted or (unexplained and imu > 0))
        | WHEEL_FAULT * (step.wheels.known and wheels > 0)
    )
    row.faults |= FIELD_FAULT * (step.field.state == FROZEN or leader.field_faulty > 0)
    row.used_t, row.clock_step = step.used_t, step.clock_step
    if step.chance > np.exp(-priors.MARGIN):
        row.status = LOST if step.jumps > 1 else UNCERTAIN
    elif leader.kind == COASTING and step.faults & GPS_FAULT and not is_fixed(step):  # nothing measures the motion
        row.status = UNCERTAIN
    else:
        row.status = DEGRADED if row.faults else TRACKING if is_fixed(step) else UNAIDED
    # With no fixes, nothing says whether it is the wheels or the IMU that is wrong.
    row.explained = not (unexplained or row.status >= UNCERTAIN or (leader.wheels_faulty and not is_fixed(step)))


@lean_routine
def sum_odometry(step: FilterStep, row: TrackRow, course: float) -> None:
    """Move on by the step's velocity and turn, which corrections change but never make jump.

    With fixes alone there is no turn rate, and the change from the last row's `course` stands in, as far as it is sure.
    """
    orientation = quaternion(row.orientation)
    turn, yaw = rotate(orientation, read(row.rate))[2] * step.dt, yaw_of(orientation)
    if row.kind == COASTING and not np.isnan(course):
        turn = wrap(yaw - course) * max(1 - 2 * row.attitude_covariance[2, 2] / UNKNOWN_HEADING, 0.0)
    moved = rotate(from_yaw(row.odometry[3] + 0.5 * turn - yaw), read(row.velocity))
    for i in range(3):
        row.odometry[i] += moved[i] * step.dt
    row.odometry[3] = wrap(row.odometry[3] + turn)
    up = rotate(quaternion(row.mount), Z)
    row.raw_turn = step.dt * (dot(up, read(step.gyro.mean)) if step.gyro.state >= PARTIAL else step.wheels.mean[1])
