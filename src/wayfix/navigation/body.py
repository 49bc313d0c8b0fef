"""A hypothesis's update by what is known in the base's own frame: the wheels, and how such a thing moves.

A base on wheels goes where it points, and is level on average. Anything keeps to its usual velocity, on average, and
now and then hovers or stands still. Each such prior is a reading whose noise is as large as the usual departure, and
lasts as long. The rows are the velocity (forward, left, up), the two tilts, and the turn rate (up, forward, left).
"""

import numpy as np

from wayfix.filters.kalman.jacobians import blank_jacobian, project
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.geometry.rotations import conjugate, multiply, rotate
from wayfix.navigation import priors
from wayfix.navigation.corrections import add_noise, correct, leave_out, log_likelihood, surprise
from wayfix.navigation.memory import CREEP, PARTIAL, ROLLING, SIDESLIP, WHOLE, FilterSetup, FilterStep, MotionHypothesis
from wayfix.navigation.senses import has_tilt_rates, is_fixed, level, trusts_wheels, wheel_turn_noise, wheels_turn
from wayfix.navigation.state import (
    ATTITUDE,
    AXLE,
    CURRENT,
    GYRO_BIAS,
    MOUNT,
    SWERVE,
    TURN_SCALE,
    VELOCITY,
    WHEEL_SCALE,
    YAW,
    add_slopes,
    level_variance,
    number,
    own_velocity,
    rotation,
)
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.vector3 import AXES, Vector3, X, Z, cross, dot, length, plus, read, scaled, write

_TILT, _RATE, _ROWS = 3, 5, 8


@helper
def _is_quiet(step: FilterStep) -> bool:
    return step.gyro.state >= PARTIAL and step.gyro.spread < priors.STILL**2


@helper
def _compares_turns(member: MotionHypothesis, step: FilterStep) -> bool:
    return step.gyro.state >= PARTIAL and wheels_turn(member, step)


@helper
def _lasting(step: FilterStep) -> float:
    """Times a departure's variance, this is the variance of white noise that weighs as much in one step."""
    return 2 * priors.MANOEUVRE_TIME / step.dt


@lean_routine
def constrain(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    rolling, turning = member.kind == ROLLING, _compares_turns(member, step)
    stopped = trusts_wheels(member, step) and abs(step.wheels.mean[0]) < priors.STILL
    member.gear, member.stood = member.gear * (member.stood or not stopped), stopped
    rows = _ROWS if _is_quiet(step) or stopped else _RATE + 1 if turning else _RATE if rolling else _TILT
    velocity, doubts = _expect(work, member, step, setup, rows)
    speed, creep = length(velocity), 0.0 if stopped else (priors.STILL * level(member, step, CREEP)) ** 2
    alone = setup.local > 0 and not step.wheels.known
    # With nothing to measure its speed, an IMU that is quiet and reads no more than a bias is taken to stand.
    known = level_variance(slots(work).covariance, VELOCITY) < priors.WALK**2
    standing = stopped or (
        _may_stand(work, member, step, creep) and (length(read(member.rate)) < setup.gyro_bias_std if alone else known)
    )
    member.resting = standing and _is_unturned(work, member, step, rows, creep)
    member.hovering &= not rolling and speed < 2 * np.sqrt(member.pace)  # or else it has set off
    if rolling and not trusts_wheels(member, step):
        member.strain = _strain(work, member, speed)
    if rolling and setup.has_mount and not step.signed:  # where either way fits, forwards is the likelier
        member.strain += priors.MARGIN * max(-velocity[0] * np.sign(member.travelled), 0.0) / priors.REVERSE

    # While heading and speed are both unsure, their product adds to what is seen in the base's frame.
    unsure = level_variance(slots(work).covariance, VELOCITY) * slots(work).covariance[YAW, YAW] * _lasting(step)
    for row in range(3):
        if row == 0 and rolling and step.wheels.state >= PARTIAL:
            _heed_wheels(work, member, step)
        elif standing and (row or stopped or step.accel.state == WHOLE):  # a gyro does not feel it set off
            add_noise(work, row, priors.STILL**2 if stopped else creep * _lasting(step) + unsure)
        elif row and rolling:
            slip = level(member, step, SIDESLIP) * priors.SLIP**2 * priors.CORRELATION_TIME / step.dt
            if row == 1 and trusts_wheels(member, step):  # a wrong mount turns changes of speed into sideslip
                member.own_evidence += log_likelihood(work, row, slip) * min(step.dt / priors.CORRELATION_TIME, 1.0)
            add_noise(work, row, slip + unsure * (not trusts_wheels(member, step)))
        elif member.hovering:
            add_noise(work, row, (member.pace / 4 + priors.STILL**2) * _lasting(step))
        else:
            _heed_habit(work, member, step, row, alone)
    for row in range(_TILT, rows):
        if row < _RATE and rolling and not standing:
            add_noise(work, row, 2 * priors.SLOPE**2 * priors.HILL_LENGTH / ((speed + priors.STILL) * step.dt))
        elif row == _RATE and turning:
            skid = wheel_turn_noise(step.wheels.mean[1], 0.0 if stopped else speed) / step.dt
            add_noise(work, row, _rate_noise(step) + skid)
        elif row >= _RATE and member.resting and step.gyro.state >= PARTIAL:
            add_noise(work, row, _rate_noise(step) + creep)
        else:
            leave_out(work, row)
    write(member.by_body, correct(work, rows))
    if is_fixed(step) or trusts_wheels(member, step):
        _learn_habit(member, step, velocity, doubts)


@lean_routine
def _expect(
    work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup, rows: int
) -> tuple[Vector3, Vector3]:
    """Set the innovations of a level standstill, and their covariance. Returns the base's velocity and its variance."""
    w, jacobian = slots(work), blank_jacobian(work, rows)
    mount, world = rotation(w.mean, MOUNT), own_velocity(w.mean)
    base = multiply(conjugate(rotation(w.mean, ATTITUDE)), mount)
    seen, rate = rotate(conjugate(base), world), rotate(conjugate(mount), read(member.rate))
    up, velocity = rotate(conjugate(base), Z), seen
    if member.kind == ROLLING:
        velocity = plus(seen, rate[2], (setup.imu_place[1], -number(w.mean, AXLE), 0.0))
        jacobian[AXLE, 1] = -rate[2]
    for i in range(3):
        axis, w.innovation[0, i] = rotate(base, AXES[i]), -velocity[i]
        add_slopes(jacobian, VELOCITY, i, axis)
        if i or step.wheels.state >= PARTIAL:  # a usual speed shares the current's error, and so says nothing of it
            jacobian[CURRENT, i], jacobian[CURRENT + 1, i] = -axis[0], -axis[1]
        add_slopes(jacobian, ATTITUDE, i, cross(world, axis))
        add_slopes(jacobian, MOUNT, i, cross(AXES[i], seen))
        jacobian[WHEEL_SCALE, i] = -seen[i] / number(w.mean, WHEEL_SCALE) * trusts_wheels(member, step)
        if i < 2 and rows > _TILT:
            w.innovation[0, _TILT + i] = -up[i]
            add_slopes(jacobian, ATTITUDE, _TILT + i, cross(Z, axis))
            add_slopes(jacobian, MOUNT, _TILT + i, cross(AXES[i], up))
    for row in range(_RATE, rows):
        i = (row - _RATE + 2) % 3
        w.innovation[0, row] = -rate[i] if i == 2 or has_tilt_rates(step) else np.nan
        add_slopes(jacobian, GYRO_BIAS, row, scaled(-1.0, rotate(mount, AXES[i])))
    if _compares_turns(member, step):
        w.innovation[0, _RATE] += number(w.mean, TURN_SCALE) * step.wheels.mean[1] + number(w.mean, SWERVE)
        jacobian[TURN_SCALE, _RATE], jacobian[SWERVE, _RATE] = -step.wheels.mean[1], -1.0
    if member.kind == ROLLING and step.wheels.count:  # the speed is wanted for when the wheels took it
        w.innovation[0, 0] += step.wheels.age * dot(rotate(base, X), read(member.acceleration))
    project(work, rows)
    return velocity, (w.output_covariance[0, 0], w.output_covariance[1, 1], w.output_covariance[2, 2])


@helper
def _strain(work: WorkRecord, member: MotionHypothesis, speed: float) -> float:
    """What is on wheels slips little, and rocks only as it crosses bumps, which are taken to be a metre long."""
    rate, up = read(member.rate), rotate(rotation(slots(work).mean, MOUNT), Z)
    rocking = (dot(rate, rate) - dot(rate, up) ** 2) / (priors.SLOPE**2 + (priors.STEEP * speed) ** 2)
    slip = (2 * priors.SLIP) ** 2 + (priors.SLOPE * speed) ** 2 + priors.LEVER**2 * dot(rate, rate)
    misfit = rocking + surprise(work, 1, slip) + surprise(work, 2, slip)
    return 0.5 * min(max(misfit - priors.SLIGHT, 0.0), priors.SURPRISE) / priors.MANOEUVRE_TIME


@helper
def _rate_noise(step: FilterStep) -> float:
    return step.gyro.spread + priors.GYRO_NOISE**2 / step.dt


@helper
def _may_stand(work: WorkRecord, member: MotionHypothesis, step: FilterStep, creep: float) -> bool:
    """With no wheels to say so: the gyro is quiet, nothing pushes, and the speed may well be zero."""
    push, noise = member.acceleration[0] ** 2 + member.acceleration[1] ** 2, step.accel.noise[0] + step.accel.noise[1]
    stands = _is_quiet(step) and not trusts_wheels(member, step) and push < priors.ACCEL_BIAS**2 + priors.SLIGHT * noise
    for row in range(3 * stands):
        stands &= surprise(work, row, creep * _lasting(step)) < priors.SURPRISE
    return stands


@helper
def _is_unturned(work: WorkRecord, member: MotionHypothesis, step: FilterStep, rows: int, creep: float) -> bool:
    """A robot that stands may still spin on the spot."""
    if wheels_turn(member, step) or step.gyro.state < PARTIAL:
        return abs(step.wheels.mean[1]) < priors.STILL
    unturned = _is_quiet(step)
    for row in range(_RATE, rows):
        unturned &= not surprise(work, row, _rate_noise(step) + creep) > priors.SURPRISE
    return unturned


@lean_routine
def _heed_wheels(work: WorkRecord, member: MotionHypothesis, step: FilterStep) -> None:
    """Make the first row the wheels' speed, unless they are dead or spinning, and note how likely it was."""
    w, wheels = slots(work), step.wheels
    if not wheels.count:
        leave_out(work, 0)
        return
    reading = number(w.mean, WHEEL_SCALE) * wheels.sample[0] * (-1.0 if member.travelled < 0 else 1.0)
    expected, variance = -w.innovation[0, 0], wheels.noise[0] + priors.STILL**2
    if abs(reading) > priors.STILL:
        variance += (2 * priors.STILL) ** 2 + (0.5 * priors.SCALE_ERROR * reading) ** 2
        variance += (priors.WHEEL_LAG * length(read(member.acceleration))) ** 2
    # Many cars report speed without its sign. An accelerometer tells it; without one, each way is a hypothesis.
    if member.gear and not step.signed:
        reading = member.gear * abs(reading)
    elif step.accel.known and not step.signed:
        sign = np.tanh(reading * expected / (w.output_covariance[0, 0] + variance) + 0.5 * priors.MARGIN)
        reading, variance = sign * reading, variance + (1 - sign * sign) * reading**2
    w.innovation[0, 0] = reading - expected
    member.own_evidence += log_likelihood(work, 0, variance) * min(step.dt / priors.CORRELATION_TIME, 1.0)
    # A little slip is no fault. A fault lasts, so it takes less to stay in one than to enter it.
    misfit = surprise(work, 0, variance + priors.SLIP**2 + (priors.SCALE_ERROR * expected) ** 2)
    member.wheels_faulty = misfit > (priors.SLIGHT if member.wheels_faulty else priors.FAULT)
    if member.wheels_faulty:
        leave_out(work, 0)
    add_noise(work, 0, variance)


@lean_routine
def _heed_habit(work: WorkRecord, member: MotionHypothesis, step: FilterStep, row: int, alone: bool) -> None:
    """Pull a component of the velocity to its usual value; the further it has gone from that, the more weakly.

    This bounds a cheap IMU's drift without fixes. It also levels an IMU that is `alone`.
    """
    w = slots(work)
    if not (alone or member.habit_time > priors.MANOEUVRE_TIME):
        leave_out(work, row)
        return
    usual = priors.WALK**2 if alone else member.habit_variance[row] + 0.5 * w.output_covariance[row, row]
    w.innovation[0, row] += member.habit[row]
    add_noise(work, row, (usual + w.innovation[0, row] ** 2) * _lasting(step))


@lean_routine
def _learn_habit(member: MotionHypothesis, step: FilterStep, velocity: Vector3, doubts: Vector3) -> None:
    member.habit_time = min(member.habit_time + step.dt, priors.MEMORY)
    share = min(step.dt / member.habit_time, 1.0)
    member.pace += max(share, min(0.5 * step.dt / priors.MANOEUVRE_TIME, 1.0)) * (dot(velocity, velocity) - member.pace)
    for i in range(3):
        member.habit[i] += share * (velocity[i] - member.habit[i])
        square = (velocity[i] - member.habit[i]) ** 2 - doubts[i]  # less what is only the estimate's error
        member.habit_variance[i] = max(member.habit_variance[i] + share * (square - member.habit_variance[i]), 0.0)
    aimless = priors.SLIGHT * (member.habit_variance[0] + member.habit_variance[1])
    member.hovering = member.habit_time > priors.MANOEUVRE_TIME and member.pace < min(priors.HOVER**2, aimless)
    if member.kind == ROLLING:
        forwards = velocity[0] * step.dt * (-1.0 if step.wheels.state >= PARTIAL and step.wheels.mean[0] < 0 else 1.0)
        member.travelled = min(max(member.travelled + forwards, -2 * priors.REVERSE), 2 * priors.REVERSE)
