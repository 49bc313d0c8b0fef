"""The records that the navigation filter's parts share. Its whole memory is records, so it can be copied as bytes."""

from typing import Annotated, TypeAlias

from wayfix.core.drives import FAULTS, STATUSES
from wayfix.filters.kalman.workspace import padded_size
from wayfix.navigation.state import FULL_SIZE, STATE
from wayfix.numerics.records import Record
from wayfix.typedefs import Array

Three: TypeAlias = Annotated[Array, 3]
Four: TypeAlias = Annotated[Array, 4]
Square: TypeAlias = Annotated[Array, 3, 3]

COASTING, FREE, ROLLING = range(3)
"""The kinds of motion. Coasting follows the fixes alone. Free, as in flight or in a hand, follows the IMU. Rolling
also goes where it points, and heeds the wheels."""
ABSENT, FROZEN, PARTIAL, WHOLE = range(4)
"""What a sensor gave in a step. A partial gyro has only its z axis, and partial wheels no turn rate."""
UNUSED, REJECTED, STALE, USED, FOLLOWED, RETURNED = range(6)
"""What became of a fix. The last two move the track to it: to a new place, or back to the one that it had left."""
TURN_NOISE, PUSH_NOISE, WANDER, WOBBLING, SIDESLIP, CREEP, LEVELS = range(7)
"""The noise levels that are learned: of turns, of accelerations, of the fixes' slow error and of its rate, of sideways
motion on wheels, and of motion while the IMU is quiet."""
TRACKING, UNAIDED, DEGRADED, UNCERTAIN, LOST = range(len(STATUSES))
GPS_FAULT, IMU_FAULT, WHEEL_FAULT, FIELD_FAULT, CLOCK_FAULT = (1 << bit for bit in range(len(FAULTS)))


class FilterSetup(Record):
    """The settings, as kernels take them."""

    period: float
    local: int
    """Whether the track starts at zero, and no fixes will come."""
    carried: int
    """Whether it is known not to roll on the ground."""
    fix_std: float
    patience: float
    delay_std: float
    gyro_bias_std: float
    wheel_scale_std: float
    has_mount: int
    mount: Four
    imu_place: Three
    has_antenna: int
    antenna: Three


class Sensed(Record):
    """What one sensor's samples add up to over a step."""

    state: int
    mean: Three
    """Over the step's time."""
    moment: Three
    """The integral of the signal times the time from the step's middle."""
    noise: Three
    """The variance of `mean`, as the samples' roughness shows it."""
    count: int
    sample: Three
    """The mean of the `count` samples that came in the step."""
    age: float
    """Of that mean, at the step's end."""
    known: int
    """Whether the sensor has ever been heard."""
    usual: Three
    """The mean since then."""
    power: float
    """The mean square of a component, over the last manoeuvres."""
    spread: float
    """The mean square of the last moments' changes."""


class StepFix(Record):
    number: int
    """Counted from 1; 0 in a step that has none."""
    t: float
    interval: float
    """Since the fix before."""
    position: Three
    std: Three
    velocity: Three
    velocity_std: float
    repeats: int
    """Whether it is the same as the one before, to the last digit."""


class FixAccuracy(Record):
    """What the fixes that were used have stated, as standard deviations."""

    level: float
    height: float
    """These two of the last; zero before the first."""
    usual: float
    """It follows a better accuracy at once, and a worse one slowly."""
    best: float


class Origin(Record):
    """How a hypothesis branched from the one that led at the step before `born`."""

    born: int
    t: float
    kind: int
    carried: int
    """Whether it goes where it points through water or air, and not over the ground. Then it also banks in turns."""
    jolted: int
    """Whether the gyro's bias has just changed, as after a knock or a reset."""
    backs: int
    """Whether it sets off from this standstill in reverse, which unsigned wheels do not show."""
    agility: float
    fresh: int
    """Whether it started its attitude and its sensors' constants anew, with the three that follow."""
    heading: float
    """From the parent's."""
    mount_yaw: float
    gyro_bias_std: float


class FilterStep(Record):
    """All that a hypothesis needs to go from one row to the next. The smoother plays these again."""

    index: int
    t: float
    dt: float
    gyro: Sensed
    accel: Sensed
    wheels: Sensed
    """Speed, and turn rate."""
    field: Sensed
    signed: int
    """Whether the wheels are known to report reversing."""
    fix: StepFix
    verdict: int
    used_t: float
    """The stamp of the last fix that was used."""
    accuracy: FixAccuracy
    drift_kept: float
    """How much of the drift outlasts a change of the stated accuracy."""
    loosening: float
    """A variance for the position: after a long gap, or when better fixes may undo the error of earlier ones."""
    bias_walk: float
    """rad²/s³. More wander of the gyro's bias, where the smoother knows that it stepped."""
    clock_step: float
    """Seconds by which the fixes' clock was found, in this step, to have jumped."""
    faults: int
    """Those of the fixes and their clock."""
    other: Three
    chance: float
    """After fixes have jumped: the way from the track to where it may be instead, and the probability of that."""
    jumps: int
    """How often the track has been moved to the fixes since it was last sure."""
    levels: Annotated[Array, LEVELS]
    leader: Origin


class Scatter(Record):
    """For each of a sensor's three components, sums whose ratio is its variance over the stated one."""

    squares: Three
    freedom: Three
    block: Three
    count: Three
    last_block: Three
    """The sum and the number of the latest errors, which may repeat each other, and the sum before."""


class MotionHypothesis(Record):
    """One Kalman filter of the bank."""

    covariance: Annotated[Array, FULL_SIZE, padded_size(FULL_SIZE)]
    mean: Annotated[Array, padded_size(len(STATE))]
    size: int
    kind: int
    carried: int
    top_speed: float
    """The greatest since it has been carried, which sets the scale of the current."""
    rivalled: int
    """Whether a carried hypothesis has branched from it."""
    origin: Origin
    score: float
    """The logarithm of its weight, less the leader's."""
    fix_evidence: float
    """The last step's log-likelihood of the fix."""
    coarse_evidence: float
    """The same, blind to errors that lie well within the fix's stated accuracy."""
    own_evidence: float
    """That of the wheels and magnetometer, which not every kind predicts."""
    strain: float
    """Nats a second by which the last step's motion was unlike rolling."""
    factors: Annotated[Array, LEVELS]
    """Times the shared noise levels; 1 unless it is trying another."""
    rate: Three
    """Of turning, in the IMU's frame."""
    acceleration: Three
    """In the world, over the time by which fixes lag."""
    by_fix: Three
    """What the last step's fix added to the velocity."""
    by_body: Three
    """And what the wheels and constraints added."""
    habit: Three
    """The usual velocity in the base's frame."""
    habit_variance: Three
    habit_time: float
    pace: float
    """The mean square speed of the last moments."""
    hovering: int
    travelled: float
    """Metres lately driven along the mount's x. If negative, forward is the other way."""
    gear: float
    """1 or −1 if it is taken to drive that way along the mount's x until it stops again; 0 for forwards."""
    stood: int
    """Whether the wheels stood in the last step."""
    position_scatter: Scatter
    velocity_scatter: Scatter
    usual_scatter: float
    """The mean over `scatter_time` seconds of the share of the fixes' stated variance that is new in each."""
    scatter_time: float
    field_size: float
    timed: int
    """Whether a sensor has given turns. Until then a lag of the guessed steering would pass for the fixes' delay, so
    the position is that which holds at the assumed delay."""
    resting: int
    wheels_faulty: int
    field_faulty: int


class SensorConstant(Record):
    value: float
    variance: float


class TrackRow(Record):
    """The estimate at one step, of the base. Vectors and covariances are along the world's axes."""

    t: float
    position: Three
    velocity: Three
    orientation: Four
    rate: Three
    """Of turning, in the base's frame."""
    position_covariance: Square
    velocity_covariance: Square
    attitude_covariance: Square
    current: Annotated[Array, 2]
    odometry: Four
    """x, y, z and yaw, summed from the velocity and turn rate alone."""
    raw_turn: float
    """Radians in this step, by the uncorrected gyro or wheels."""
    used_t: float
    clock_step: float
    kind: int
    status: int
    faults: int
    explained: int
    """Whether the model accounts for the readings."""
    mount: Four
    gyro_bias: SensorConstant
    """About the base's up axis."""
    accel_bias: SensorConstant
    """Along its forward one."""
    turn_scale: SensorConstant
    """The gyro's; with no gyro, the wheels'."""
    wheel_scale: SensorConstant
    delay: SensorConstant
    scatter: float
