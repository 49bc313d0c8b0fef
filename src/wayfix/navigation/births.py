"""How a hypothesis becomes another: the priors of what it then has to find anew."""

import numpy as np

from wayfix.filters.kalman.jacobians import restart
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.geometry.rotations import conjugate, from_yaw, multiply, rotate, yaw_of
from wayfix.navigation import priors
from wayfix.navigation.current import restart_current
from wayfix.navigation.memory import COASTING, FREE, PARTIAL, ROLLING, WHOLE, FilterSetup, FilterStep, MotionHypothesis
from wayfix.navigation.senses import has_tilt_rates
from wayfix.navigation.state import (
    ACCEL_BIAS,
    ANTENNA,
    ATTITUDE,
    AXLE,
    COASTING_SIZE,
    GYRO_BIAS,
    GYRO_SCALE,
    INERTIAL_SIZE,
    MOUNT,
    POSITION,
    SWERVE,
    TURN_SCALE,
    VELOCITY,
    WHEEL_SCALE,
    YAW,
    Quaternion,
    add_outer,
    own_velocity,
    quaternion,
    rotation,
    set_number,
    set_rotation,
    vector,
)
from wayfix.numerics.compiled import lean_routine, routine
from wayfix.numerics.vector3 import AXES, ZERO, Vector3, Z, cross, dot, plus, read, scaled, unit, write

HEADINGS, MOUNTS = 8, 4
"""A filter is linear only near its guess, so the bank tries this many around the circle."""
JOLT_TIME = 2 * priors.MANOEUVRE_TIME
"""Seconds that a step of the gyro's bias takes to show."""


@lean_routine
def branch(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    """At the end of its first prediction, turn the parent's belief into that of `member.origin`."""
    origin, mean = member.origin, slots(work).mean
    if origin.jolted:
        _jolt(work, step, setup)
    elif origin.kind == COASTING:
        for i in range(SWERVE, COASTING_SIZE):
            restart(work, i, 0.0)
        work.tangent_size = COASTING_SIZE
        write(member.acceleration, ZERO)
    elif origin.fresh:
        _start_attitude(work, member, step, setup)
        _start_constants(work, member, step, setup)
        # With a given mount, an accelerometer shows which way is forward. Signed wheels have their own say.
        shown = setup.has_mount and step.accel.known and not step.signed
        member.travelled, member.habit_time = 2 * priors.REVERSE if shown else priors.SHUFFLE, 0.0
        member.rivalled = 0
    elif origin.kind == ROLLING and member.kind == FREE and not setup.has_mount:  # forward is the way that it is going
        mount = _upright(step, False)
        ahead = rotate(conjugate(mount), rotate(rotation(mean, ATTITUDE), vector(mean, VELOCITY)))
        set_rotation(mean, MOUNT, multiply(mount, from_yaw(np.arctan2(ahead[1], ahead[0]))))
        for i in range(3):
            restart(work, MOUNT + i, priors.FIRST_TILT**2)
        member.travelled = member.habit_time = 0.0
    if origin.backs or origin.fresh:
        member.gear = origin.backs * (1.0 if member.travelled < 0 else -1.0)
    if not origin.jolted:
        restart_current(work, member, step, setup)
    member.kind, member.wheels_faulty, member.field_faulty, member.resting = origin.kind, 0, 0, 0


@lean_routine
def _jolt(work: WorkRecord, step: FilterStep, setup: FilterSetup) -> None:
    """A step of the gyro's bias shows only once it has turned the attitude, and with it the path."""
    w = slots(work)
    for j in range(3):
        w.covariance[GYRO_BIAS + j, GYRO_BIAS + j] += (0.5 * setup.gyro_bias_std) ** 2
        w.covariance[ATTITUDE + j, ATTITUDE + j] += priors.SLOPE**2 * (j < 2 and has_tilt_rates(step))
    turn = scaled(JOLT_TIME * setup.gyro_bias_std, Z)
    swing = cross(own_velocity(w.mean), turn)
    effects, places = (scaled(0.5 * JOLT_TIME, swing), swing, turn), (POSITION, VELOCITY, ATTITUDE)
    for a in range(3):
        for b in range(3):
            add_outer(w.covariance, places[a], places[b], effects[a], effects[b])


@lean_routine
def _between(a: Vector3, b: Vector3) -> Quaternion:
    """The shortest rotation from one unit vector to another; from z to its opposite, half a turn about x."""
    (x, y, z), w = cross(a, b), 1 + dot(a, b)
    size = np.sqrt(x * x + y * y + z * z + w * w)
    return (x / size, y / size, z / size, w / size) if size > 0 else (1.0, 0.0, 0.0, 0.0)


@routine
def _upright(step: FilterStep, square: bool) -> Quaternion:
    """A mount whose up is the mean force; if `square`, the IMU's axis that is nearest to that."""
    up, nearest = unit(read(step.accel.usual)) if step.accel.known else Z, 0
    for j in range(3):
        nearest = j if abs(up[j]) > abs(up[nearest]) else nearest
    axis = scaled(np.sign(up[nearest]), AXES[nearest])
    return multiply(_between(axis, axis if square else up), _between(Z, axis))


@lean_routine
def _start_attitude(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    """Level by the force. The first heading is the compass's, or else the parent's, and the origin turns from that."""
    mean, covariance, origin, felt = slots(work).mean, slots(work).covariance, member.origin, step.accel.state == WHOLE
    mount = multiply(_upright(step, origin.kind != ROLLING), from_yaw(origin.mount_yaw))
    mount = quaternion(setup.mount) if setup.has_mount else mount
    tilt = _between(rotate(conjugate(mount), unit(read(step.accel.mean))) if felt else Z, Z)
    up, gyro = rotate(mount, Z), read(step.gyro.mean)
    turn_rate = dot(up, gyro) if step.gyro.state >= PARTIAL else step.wheels.mean[1]
    write(member.rate, gyro if has_tilt_rates(step) else scaled(turn_rate, up))
    east, north, _ = vector(mean, VELOCITY)
    heading = np.arctan2(north, east) + turn_rate * step.dt - yaw_of(tilt)
    if step.field.state == WHOLE:
        east, north, _ = rotate(tilt, rotate(conjugate(mount), read(step.field.mean)))
        heading = np.arctan2(east, north)
    elif member.kind != COASTING:
        was = multiply(conjugate(rotation(mean, ATTITUDE)), rotation(mean, MOUNT))
        heading = yaw_of(was) + np.pi * (member.travelled < 0) - yaw_of(tilt)
    base = multiply(from_yaw(heading + origin.heading), tilt)

    work.tangent_size = INERTIAL_SIZE
    for i in range(SWERVE, INERTIAL_SIZE):
        restart(work, i, 0.0)
    set_rotation(mean, MOUNT, mount)
    set_rotation(mean, ATTITUDE, multiply(mount, conjugate(base)))
    # What is guessed is the base's attitude, so an error of the mount is also one of the IMU's attitude.
    learns = origin.kind == ROLLING and felt and not setup.has_mount
    for i in range(3 * learns):
        turn = scaled(np.pi / HEADINGS if i == 2 else priors.FIRST_TILT, AXES[i])
        seen = rotate(base, turn)
        add_outer(covariance, MOUNT, MOUNT, turn, turn)
        add_outer(covariance, MOUNT, ATTITUDE, turn, seen)
        add_outer(covariance, ATTITUDE, MOUNT, seen, turn)
        add_outer(covariance, ATTITUDE, ATTITUDE, seen, seen)
    for i in range(2):
        covariance[ATTITUDE + i, ATTITUDE + i] += (priors.FIRST_TILT if felt and not learns else priors.SLOPE) ** 2
    covariance[YAW, YAW] += (np.pi / HEADINGS) ** 2 * (not setup.local or step.field.state == WHOLE)


@lean_routine
def _start_constants(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    placed = setup.has_mount or not step.accel.known  # only an accelerometer cares where it sits
    lever = rotate(rotation(slots(work).mean, MOUNT), plus(read(setup.antenna), -1.0, read(setup.imu_place)))
    for i in range(3):
        _start(work, GYRO_BIAS + i, 0.0, member.origin.gyro_bias_std)
        _start(work, ACCEL_BIAS + i, 0.0, priors.ACCEL_BIAS)
        _start(work, ANTENNA + i, lever[i], 0.0 if setup.local or (placed and setup.has_antenna) else priors.LEVER)
    _start(work, SWERVE, 0.0, 0.0)
    _start(work, GYRO_SCALE, 1.0, priors.SCALE_ERROR)
    _start(work, AXLE, setup.imu_place[0], 0.0 if placed else priors.LEVER)
    _start(work, WHEEL_SCALE, 1.0, setup.wheel_scale_std)
    _start(work, TURN_SCALE, 1.0, priors.SKID)


@routine
def _start(work: WorkRecord, index: int, value: float, std: float) -> None:
    set_number(slots(work).mean, index, value)
    slots(work).covariance[index, index] = std**2
