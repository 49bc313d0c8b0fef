"""A hypothesis's prediction: strapdown navigation, in which a model of motion stands in for any silent sensor.

Errors of attitude are small turns δ about the world's axes, so that a vector w of the world that was worked out from
one of the IMU's is really w + w × δ.
"""

import numpy as np

from wayfix.core.units import GRAVITY
from wayfix.filters.kalman.jacobians import blank_jacobian, propagate
from wayfix.filters.kalman.workspace import WorkRecord, slots
from wayfix.geometry.rotations import IDENTITY, conjugate, exp, multiply, rotate
from wayfix.navigation import priors
from wayfix.navigation.current import bank_angle, predict_current
from wayfix.navigation.memory import (
    COASTING,
    FOLLOWED,
    PARTIAL,
    PUSH_NOISE,
    ROLLING,
    TURN_NOISE,
    WANDER,
    WHOLE,
    WOBBLING,
    FilterStep,
    MotionHypothesis,
)
from wayfix.navigation.senses import drift_share, has_tilt_rates, level, trusts_wheels, wheel_turn_noise, wheels_turn
from wayfix.navigation.state import (
    ACCEL_BIAS,
    ANTENNA,
    ATTITUDE,
    DELAY,
    DRIFT,
    FIELD_OFFSET,
    FULL_SIZE,
    GYRO_BIAS,
    GYRO_SCALE,
    MOUNT,
    POSITION,
    SWERVE,
    TURN_SCALE,
    VELOCITY,
    WHEEL_SCALE,
    WOBBLE,
    YAW,
    Quaternion,
    add_effect,
    add_outer,
    level_variance,
    number,
    own_velocity,
    rotation,
    set_number,
    set_rotation,
    set_vector,
    vector,
)
from wayfix.numerics.compiled import helper, lean_routine, routine
from wayfix.numerics.vector3 import AXES, ONES, ZERO, Vector3, Z, cross, dot, length, plus, read, scaled, squares, write
from wayfix.typedefs import Matrix

ANYWHERE = 1e6
"""The variance of a position that nothing is known of [m²]."""


@lean_routine
def predict(work: WorkRecord, member: MotionHypothesis, step: FilterStep) -> None:
    """Move the loaded belief to the end of the step."""
    mean, covariance, dt = slots(work).mean, slots(work).covariance, step.dt
    moving = WOBBLE if member.kind == COASTING else GYRO_BIAS
    jacobian, before = blank_jacobian(work, moving), vector(mean, VELOCITY)
    for i in range(moving):
        jacobian[i, i] = 1.0
    halfway, turn_noise, push_noise = IDENTITY, ZERO, scaled(member.origin.agility**2 * dt, ONES)
    if member.kind != COASTING:
        halfway, turn_noise = _turn(mean, jacobian, member, step)
        push_noise = _push(mean, jacobian, member, step, halfway)

    change = plus(vector(mean, VELOCITY), -1.0, before)
    set_vector(mean, POSITION, plus(vector(mean, POSITION), dt, plus(before, 0.5, change)))
    for i in range(3):
        for j in range(VELOCITY, work.tangent_size):
            jacobian[j, POSITION + i] = 0.5 * dt * jacobian[j, VELOCITY + i]
        jacobian[VELOCITY + i, POSITION + i] += 0.5 * dt
    drift_kept = np.exp(-dt / priors.DRIFT_TIME) * step.drift_kept
    _decay(mean, jacobian, DRIFT, drift_kept)
    _decay(mean, jacobian, DRIFT + 1, drift_kept)
    revised = plus(read(member.by_body), 1.0, read(member.by_fix))
    _keep_first_estimates(mean, jacobian, member, step, change)
    wobble_noise = swerve_noise = 0.0
    if member.kind != COASTING:
        _swing_antenna(mean, jacobian, scaled(dt, read(member.rate)), halfway)
        wobble_noise, swerve_noise = _wobble(mean, jacobian, member, step), _swerve(mean, jacobian, member, step)

    propagate(work, moving)
    for i in range(3):
        covariance[POSITION + i, POSITION + i] += push_noise[i] * dt * dt / 3
        covariance[POSITION + i, VELOCITY + i] += push_noise[i] * dt / 2
        covariance[VELOCITY + i, POSITION + i] += push_noise[i] * dt / 2
        covariance[VELOCITY + i, VELOCITY + i] += push_noise[i]
    for i in range(2):
        covariance[DRIFT + i, DRIFT + i] += 1 - drift_kept**2
        covariance[WOBBLE + i, WOBBLE + i] += wobble_noise
    covariance[SWERVE, SWERVE] += swerve_noise
    _loosen_position(work, member, step)
    if member.kind != COASTING:
        _add_sensor_noise(work, member, step, turn_noise)
    if member.carried:
        predict_current(work, member, revised, dt)


@lean_routine
def _turn(mean: Matrix, jacobian: Matrix, member: MotionHypothesis, step: FilterStep) -> tuple[Quaternion, Vector3]:
    """Turn by the gyro; failing that, by the wheels and the swerve.

    Returns the IMU's orientation halfway, and the variance that the step adds about each of the world's axes.
    """
    dt, gyro, speed = step.dt, step.gyro, length(vector(mean, VELOCITY))
    up, whole, wheels = rotate(rotation(mean, MOUNT), Z), has_tilt_rates(step), 0.0
    raw, bias = read(gyro.mean), vector(mean, GYRO_BIAS)
    if whole:
        raw = plus(raw, 1 / dt, cross(raw, read(gyro.moment)))  # coning
    else:
        # A gyro that banks with the craft sees only part of the turn.
        upright = 1.0
        if member.carried:
            upright /= float(np.cos(bank_angle(length(own_velocity(mean)), dot(up, raw) - dot(up, bias))))
        raw, bias = scaled(upright * dot(up, raw), up), scaled(upright * dot(up, bias), up)
    if gyro.state >= PARTIAL:
        rate = plus(scaled(number(mean, GYRO_SCALE), raw), -1.0, bias)
    else:
        wheels = step.wheels.mean[1] if wheels_turn(member, step) else 0.0
        rate = scaled(number(mean, TURN_SCALE) * wheels + number(mean, SWERVE), up)
    write(member.rate, rate)
    half = exp(scaled(0.5 * dt, rate))
    halfway = multiply(conjugate(rotation(mean, ATTITUDE)), half)
    set_rotation(mean, ATTITUDE, conjugate(multiply(halfway, half)))

    # With no gyro to say so, the tilt changes as the ground does, and as a turn on a slope makes it.
    tilt = 2 * priors.SLOPE**2 * min(speed * dt / priors.HILL_LENGTH + dot(rate, rate) * dt, 1.0)
    if gyro.state < PARTIAL:
        add_effect(jacobian, SWERVE, ATTITUDE, rotate(halfway, scaled(-dt, up)))
        add_effect(jacobian, TURN_SCALE, ATTITUDE, rotate(halfway, scaled(-dt * wheels, up)))
        skid = level(member, step, TURN_NOISE) * wheel_turn_noise(wheels, speed) * dt
        tumble = gyro.power * priors.CORRELATION_TIME * dt * (member.kind != ROLLING)
        return halfway, (tilt + tumble, tilt + tumble, skid + tumble)
    if not member.resting:  # then the reading is only noise, and says nothing of the scale
        add_effect(jacobian, GYRO_SCALE, ATTITUDE, rotate(halfway, scaled(-dt, raw)))
    noise = scaled(priors.GYRO_NOISE**2 * dt, ONES)
    for j in range(3):
        effect = rotate(halfway, scaled(dt, AXES[j] if whole else scaled(up[j], up)))
        add_effect(jacobian, GYRO_BIAS + j, ATTITUDE, effect)
        noise = plus(noise, gyro.noise[j], squares(effect))
    noise = scaled(level(member, step, TURN_NOISE), noise)
    return halfway, noise if whole else (tilt, tilt, noise[2])


@lean_routine
def _push(mean: Matrix, jacobian: Matrix, member: MotionHypothesis, step: FilterStep, halfway: Quaternion) -> Vector3:
    """Speed up by the accelerometer. Returns the variance that the step adds to each component of the velocity."""
    dt, accel, velocity = step.dt, step.accel, own_velocity(mean)
    if accel.state == WHOLE:
        force = plus(read(accel.mean), -1.0, vector(mean, ACCEL_BIAS))
        gained = plus(scaled(dt, force), 1.0, cross(read(member.rate), read(accel.moment)))
        if has_tilt_rates(step):
            gained = plus(gained, 1.0, cross(force, read(step.gyro.moment)))  # with the line above, sculling
        gained = rotate(halfway, gained)
        change = plus(gained, -GRAVITY * dt, Z)
        noise = scaled(priors.ACCEL_NOISE**2 * dt + priors.SHAKE**2 * dot(change, change) / dt, ONES)
        for j in range(3):
            effect = rotate(halfway, scaled(-dt, AXES[j]))
            add_effect(jacobian, ACCEL_BIAS + j, VELOCITY, effect)
            noise = plus(noise, accel.noise[j], squares(effect))
        noise = scaled(level(member, step, PUSH_NOISE), noise)
    else:
        gained = change = ZERO
        if member.kind == ROLLING:  # the velocity turns with the base, and so do its errors
            turned = rotate(exp(rotate(halfway, scaled(dt, read(member.rate)))), velocity)
            gained = change = plus(turned, -1.0, velocity)
            for j in (SWERVE, GYRO_BIAS, GYRO_BIAS + 1, GYRO_BIAS + 2, GYRO_SCALE, TURN_SCALE):
                turn = jacobian[j, ATTITUDE], jacobian[j, ATTITUDE + 1], jacobian[j, YAW]
                add_effect(jacobian, j, VELOCITY, cross(velocity, turn))
        # However long it has cruised or stood, it may brake or set off, and only wheels would say so.
        learned = max(level(member, step, PUSH_NOISE), 0.0 if step.wheels.known else 1.0)
        agility = priors.AGILITY**2 * (1.0 if accel.known else learned)
        noise = scaled((agility + accel.spread * priors.CORRELATION_TIME) * dt, ONES)
    # With no accelerometer, or one that never stirs, any change of the wheels' speed that tyres allow may be real.
    if (
        trusts_wheels(member, step)
        and step.wheels.count
        and (accel.state != WHOLE or accel.spread < priors.RESOLUTION**2)
    ):
        claimed = number(mean, WHEEL_SCALE) * abs(step.wheels.sample[0]) - length(velocity)
        noise = plus(noise, min(abs(claimed), GRAVITY * dt) ** 2, ONES)
    for j in range(3):
        add_effect(jacobian, ATTITUDE + j, VELOCITY, cross(gained, AXES[j]))
    set_vector(mean, VELOCITY, plus(vector(mean, VELOCITY), 1.0, change))
    return noise


@lean_routine
def _keep_first_estimates(
    mean: Matrix, jacobian: Matrix, member: MotionHypothesis, step: FilterStep, change: Vector3
) -> None:
    """A revised velocity is no real change of it, and must not seem to reveal the heading, delay or wheels' scale.

    So the errors that those cause are revised with it (as in Huang, Mourikis and Roumeliotis, 2010). Nor may a shaken
    accelerometer seem to tell of the wheels' scale: only fixes do.
    """
    felt, by_body, by_fix = step.accel.state == WHOLE, read(member.by_body), read(member.by_fix)
    if member.timed:
        add_effect(jacobian, DELAY, POSITION, by_fix)
    elif step.gyro.known or step.wheels.state == WHOLE:
        member.timed = 1
        add_effect(jacobian, DELAY, POSITION, vector(mean, VELOCITY))
    if member.kind != COASTING:
        revised = plus(by_body, 1.0 if member.kind == ROLLING else 0.0, by_fix)
        for j in range(3 - member.carried):  # in a current, the heading's share goes to that
            _carry(jacobian, ATTITUDE + j, cross(revised, AXES[j]), step.dt)
        if trusts_wheels(member, step):
            faster = plus(revised, 1.0 if felt else 0.0, change)
            _carry(jacobian, WHEEL_SCALE, scaled(1 / number(mean, WHEEL_SCALE), faster), step.dt)
    if step.dt > 0:
        excess = plus(plus(change, 0.0 if felt else 1.0, by_body), -step.dt, read(member.acceleration))
        over = max(step.dt, 0.5 * (step.dt + abs(number(mean, DELAY))))
        write(member.acceleration, plus(read(member.acceleration), 1 / over, excess))
    write(member.by_fix, ZERO)
    write(member.by_body, ZERO)


@routine
def _carry(jacobian: Matrix, index: int, effect: Vector3, dt: float) -> None:
    """Add how the velocity changes with a component, and with it the position."""
    add_effect(jacobian, index, VELOCITY, effect)
    add_effect(jacobian, index, POSITION, scaled(dt, effect))


@helper
def _decay(mean: Matrix, jacobian: Matrix, index: int, kept: float) -> None:
    jacobian[index, index] = kept
    set_number(mean, index, kept * number(mean, index))


@lean_routine
def _swing_antenna(mean: Matrix, jacobian: Matrix, turn: Vector3, halfway: Quaternion) -> None:
    swing = rotate(halfway, cross(turn, vector(mean, ANTENNA)))
    set_vector(mean, POSITION, plus(vector(mean, POSITION), 1.0, swing))
    for j in range(3):
        add_effect(jacobian, ANTENNA + j, POSITION, rotate(halfway, cross(turn, AXES[j])))
        add_effect(jacobian, ATTITUDE + j, POSITION, cross(swing, AXES[j]))


@lean_routine
def _wobble(mean: Matrix, jacobian: Matrix, member: MotionHypothesis, step: FilterStep) -> float:
    """A receiver smooths its fixes, so their error moves at a speed of its own. Returns the noise of that speed.

    With no wheels to say otherwise, half of what looks like it is taken for real motion.
    """
    speed = min(priors.VELOCITY_NOISE, step.accuracy.usual / priors.MANOEUVRE_TIME) * drift_share(member)
    speed *= np.sqrt(level(member, step, WOBBLING)) * (1.0 if step.wheels.known else 0.5)
    kept = np.exp(-step.dt / priors.MANOEUVRE_TIME)
    for i in range(2):
        reach = jacobian[WOBBLE + i, POSITION + i] = speed * priors.MANOEUVRE_TIME * (1 - kept)
        set_number(mean, POSITION + i, number(mean, POSITION + i) + reach * number(mean, WOBBLE + i))
        _decay(mean, jacobian, WOBBLE + i, kept)
    return 1 - kept * kept


@lean_routine
def _swerve(mean: Matrix, jacobian: Matrix, member: MotionHypothesis, step: FilterStep) -> float:
    """Beside the wheels' turn rate it is what unequal tyres add; with none, it is the steering. Returns its noise."""
    speed = length(vector(mean, VELOCITY))
    if wheels_turn(member, step):
        size, lasts = priors.SCALE_ERROR * speed, priors.DRIFT_TIME
    else:
        size, lasts = min(priors.TURN_RATE, priors.GRIP / (speed + priors.STILL)), priors.MANOEUVRE_TIME
    kept = np.exp(-step.dt / lasts)
    _decay(mean, jacobian, SWERVE, 0.0 if member.resting else kept)
    return 0.0 if member.resting else size**2 * (1 - kept * kept)


@lean_routine
def _loosen_position(work: WorkRecord, member: MotionHypothesis, step: FilterStep) -> None:
    """The fixes' slow error wanders, and takes the position along. After a jump, the position starts anew."""
    mean, covariance, wander = slots(work).mean, slots(work).covariance, 2 * step.dt / priors.DRIFT_TIME
    along = wander * level(member, step, WANDER) * drift_share(member) * step.accuracy.usual**2
    if member.kind != COASTING and step.wheels.known:  # the smoother the fixes, the more of it is their wobble
        along *= max(member.usual_scatter, priors.LEAST_DRIFT)
    noise = along, along, wander * max(1.0, step.levels[WANDER]) * step.accuracy.height**2
    for i in range(3):
        covariance[POSITION + i, POSITION + i] += noise[i] + step.loosening
        if i < 2 and step.fix.number:  # under an unsure heading the path bends, which linearizing leaves out
            covariance[POSITION + i, POSITION + i] += 0.5 * covariance[POSITION + 1 - i, YAW] ** 2
        if step.verdict >= FOLLOWED and np.isfinite(step.fix.position[i]):
            set_number(mean, POSITION + i, step.fix.position[i])
            covariance[POSITION + i, POSITION + i] += ANYWHERE


@lean_routine
def _add_sensor_noise(work: WorkRecord, member: MotionHypothesis, step: FilterStep, turn_noise: Vector3) -> None:
    """The attitude's noise, and the wander of the sensors' constants. A shaken gyro's bias wanders more."""
    covariance, velocity, dt = slots(work).covariance, own_velocity(slots(work).mean), step.dt
    gyro_walk = (priors.GYRO_NOISE / priors.BIAS_TIME) ** 2 + 2 * priors.SHAKE**2 * step.gyro.spread / priors.DRIFT_TIME
    covariance[DELAY, DELAY] += priors.CLOCK_WANDER**2 * dt * (covariance[DELAY, DELAY] > 0)
    if step.clock_step:  # it is known as well as the place along the track
        doubt = level_variance(covariance, POSITION) + step.accuracy.usual**2
        covariance[DELAY, DELAY] += doubt / (dot(velocity, velocity) + priors.WALK**2)
    for i in range(3):
        covariance[ATTITUDE + i, ATTITUDE + i] += turn_noise[i]
        covariance[GYRO_BIAS + i, GYRO_BIAS + i] += (gyro_walk + step.bias_walk) * dt
        covariance[ACCEL_BIAS + i, ACCEL_BIAS + i] += (priors.ACCEL_NOISE / priors.BIAS_TIME) ** 2 * dt
        if step.accel.state != WHOLE and member.kind == ROLLING:
            swing, turn = cross(velocity, AXES[i]), scaled(turn_noise[i], AXES[i])
            add_outer(covariance, VELOCITY, VELOCITY, scaled(turn_noise[i], swing), swing)
            add_outer(covariance, VELOCITY, ATTITUDE, swing, turn)
            add_outer(covariance, ATTITUDE, VELOCITY, turn, swing)
        if work.tangent_size == FULL_SIZE:  # a disturbance that lasts is a new offset
            lasts = priors.SCATTER_TIME if member.field_faulty else priors.FIELD_TIME
            covariance[FIELD_OFFSET + i, FIELD_OFFSET + i] += priors.FIELD_NOISE**2 * dt / lasts
