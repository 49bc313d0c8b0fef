"""The step that the wheels report since the last keyframe, and how far a reading can be believed.

A reading holds until the next one. Odometry may be slower than the laser, so one that repeats is no news until the next
is overdue; only then do the wheels say that the robot stands.
"""

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.geometry.se2 import between, compose
from wayfix.models.odometry import OdometryModel, calibrated, odometry_model, step_variances
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.matrix3 import Matrix3, sandwich, turning
from wayfix.settings.localize import MotionSettings
from wayfix.typedefs import Array, Pose

FASTEST = 5.0
"""Metres a second. Odometry that is faster than this has leapt."""
DEAD_STOP = 0.3
"""Metres a second from which no robot comes to rest between two scans."""
UNPROVEN = 0.8
"""Wheels that have stalled or never turned are doubted as if they had stopped dead from this share of that speed."""

_WHEELS = np.dtype(
    [
        ("model", float, len(OdometryModel._fields)),
        ("reading", float, 3),  # the last that was finite
        ("trusted", bool),  # whether it has changed since the start, or since it stalled
        ("held", int),  # scans for which it has not changed
        ("last_held", int),  # and for which the reading before did not
        ("rate", float, 3),  # the step from the one to the other, for each scan between them
        ("waiting", bool),  # whether the robot has moved on from the reading
        ("read_at", float, 3),  # where it then was, in the keyframe's frame
        ("step", float, 3),  # since the keyframe
    ]
)


def new_wheels(settings: MotionSettings) -> Array:
    wheels = np.zeros(1, _WHEELS)
    wheels["model"], wheels["reading"] = odometry_model(settings), np.nan
    return wheels


@helper
def as_pose(row: Array) -> Pose:
    return row[0], row[1], row[2]


@helper
def put(row: Array, pose: Pose) -> None:
    row[0], row[1], row[2] = pose


@helper
def _model(wheels: Array) -> OdometryModel:
    m = wheels[0].model
    return OdometryModel(m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8])


@helper
def reported(wheels: Array, reading: Pose) -> Pose:
    """From the last reading to this one."""
    return calibrated(between(as_pose(wheels[0].reading), reading), _model(wheels))


@helper
def step_covariance(wheels: Array) -> Matrix3:
    step = wheels[0].step
    distance = np.hypot(step[0], step[1])
    along, across, yaw = step_variances(distance, abs(step[2]), _model(wheels))
    swung = yaw * distance / 2  # an error of heading on the way carries the robot sideways
    noise = along, 0.0, 0.0, 0.0, across + yaw * distance * distance / 3, swung, 0.0, swung, yaw
    return sandwich(turning(np.arctan2(step[1], step[0])), noise)


@routine
def take_reading(wheels: Array, reading: Pose, elapsed: float, last: Pose, velocity: Pose, jitter: float) -> float:
    """Bring the step up to a scan. Returns how abrupt the change is, with 1 for as abrupt as no robot is.

    `last` and `velocity` are the estimated step at the last scan, and its change from scan to scan. `jitter` is that
    velocity's noise [m], or infinity where scans cannot be compared.
    """
    it = wheels[0]
    before, change, waited = as_pose(it.reading), reported(wheels, reading), it.waiting
    if not waited:
        put(it.read_at, last)
    it.waiting = np.isnan(reading[0])
    if it.waiting:
        put(it.step, compose(last, velocity))
        return 0.0
    put(it.reading, reading)
    if np.isnan(before[0]):
        return 0.0
    moved = reading != before
    it.held += not moved and elapsed > 0  # two lasers may share a stamp
    if not moved and it.trusted and it.held <= 2 * it.last_held:
        it.waiting = waited or elapsed > 0
        if elapsed > 0:
            put(it.step, compose(last, as_pose(it.rate)))
        return 0.0
    start = last if waited else as_pose(it.step)
    news = between(last, compose(as_pose(it.read_at), change)) if waited else change
    leap = np.hypot(news[0], news[1]) / (1 + FASTEST * elapsed * (1 + min(it.held, it.last_held)))
    put(it.step, compose(start, news if leap < 1 else velocity))
    if moved:
        share = 1 / (1 + it.held)
        put(it.rate, (share * change[0], share * change[1], share * change[2]) if leap < 1 else velocity)
        it.trusted, it.held, it.last_held = True, 0, it.held
        return leap
    if jitter == np.inf or waited:
        return 0.0
    # Wheels that stop dead under a moving robot have stalled, and are in doubt until they turn again.
    stop = min(np.hypot(velocity[0], velocity[1]) / (DEAD_STOP * elapsed + jitter), 1.0)
    it.trusted = it.trusted and stop < 1
    return stop if it.trusted else max(stop, UNPROVEN)


@helper
def begin_step(wheels: Array, keyframe: Pose) -> None:
    """From a new keyframe, which is given in the frame of the last."""
    put(wheels[0].read_at, between(keyframe, as_pose(wheels[0].read_at)))
    put(wheels[0].step, AT_REST)
