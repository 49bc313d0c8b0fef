"""What a hypothesis can make of a step's sensors, and how noisy it takes them to be."""

from wayfix.navigation import priors
from wayfix.navigation.memory import COASTING, FREE, PARTIAL, ROLLING, WHOLE, FilterStep, MotionHypothesis, Scatter
from wayfix.numerics.compiled import helper


@helper
def has_motion(step: FilterStep) -> bool:
    return step.gyro.state >= PARTIAL or step.accel.state == WHOLE or step.wheels.state >= PARTIAL


@helper
def has_tilt_rates(step: FilterStep) -> bool:
    """Without gravity to correct it, a tilt that is summed from the gyro would drift off."""
    return step.gyro.state == WHOLE and step.accel.known > 0


@helper
def is_fixed(step: FilterStep) -> bool:
    """Whether fixes are being used."""
    return step.t - step.used_t < priors.LONGEST_HOLD


@helper
def ignores(member: MotionHypothesis, step: FilterStep) -> bool:
    """Whether a hypothesis leaves out a sensor that is reporting."""
    return has_motion(step) if member.kind == COASTING else member.kind == FREE and step.wheels.state >= PARTIAL


@helper
def trusts_wheels(member: MotionHypothesis, step: FilterStep) -> bool:
    return member.kind == ROLLING and step.wheels.state >= PARTIAL and not member.wheels_faulty


@helper
def wheels_turn(member: MotionHypothesis, step: FilterStep) -> bool:
    return trusts_wheels(member, step) and step.wheels.state == WHOLE


@helper
def wheel_turn_noise(rate: float, speed: float) -> float:
    """The density of the error in the wheels' turn rate [rad²/s]: from skidding, and from uneven ground."""
    return (priors.SKID * rate) ** 2 * priors.CORRELATION_TIME + priors.SCALE_ERROR**2 * speed


@helper
def level(member: MotionHypothesis, step: FilterStep, which: int) -> float:
    return step.levels[which] * member.factors[which]


@helper
def share_of(scatter: Scatter, axis: int) -> float:
    """The learned variance over the stated one."""
    return scatter.squares[axis] / scatter.freedom[axis]


@helper
def scatter_share(member: MotionHypothesis) -> float:
    """The share of the fixes' stated variance that is new in each."""
    return 0.5 * (share_of(member.position_scatter, 0) + share_of(member.position_scatter, 1))


@helper
def drift_share(member: MotionHypothesis) -> float:
    """And the share that is slow. It makes up for what the scatter leaves."""
    return max(1 - member.usual_scatter, priors.LEAST_DRIFT)
