"""The robot's step since its last keyframe, from the wheels and from scan against scan.

Each way in which the step may have come about is a hypothesis, or *mode*, with a prior and the scan's likelihood.
"""

import math

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.filters.kalman.pose import prior_share
from wayfix.geometry.se2 import between, compose, wrap
from wayfix.models.odometry import OdometryModel, calibrated, odometry_model, step_variances
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.matrix3 import (
    IDENTITY,
    ZERO,
    Matrix3,
    add,
    applied,
    determinant,
    outer,
    read,
    sandwich,
    scaled,
    symmetric,
    times,
    transposed,
    turning,
    write,
)
from wayfix.registration.icp import Match, Noise, associate, grade, register, scratch
from wayfix.registration.likelihood import FULL_SCAN, VIEW
from wayfix.registration.surfels import Surface, scan_surfels
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Pose

WHEELS, REVERSED, FREE, MODES = range(4)
"""As the wheels report; the other way; or much as the step before, as when they slip, stall or reset."""
FAULT_CHANCE = 1e-3
"""That the wheels begin to misreport in a given way, from one keyframe to the next."""
PERSISTENCE = 0.8
"""That they then go on doing so until the next."""
EVIDENCE = float(FULL_SCAN)
"""Nats between a scan that matches the keyframe's wholly and one that matches it nowhere: one for each return."""
FREE_STD = 0.15
"""How much a step that the wheels do not give may differ from the one before [m, rad]."""
SMOOTHING = 0.5
"""The share of the latest scan in the velocity, so that one correction does not carry on as speed."""
FASTEST = 5.0
"""Metres a second. Odometry that is faster than this has leapt."""
DEAD_STOP = 0.3
"""Metres a second from which no robot comes to rest between two scans."""
UNPROVEN = 0.8
"""Wheels that have stalled or never turned are doubted as if they had stopped dead from this share of that speed."""
MISLED = 0.25
"""The power to which the wheels' posterior is raised for the covariance, since a moving crowd can mislead a match."""
BIAS = 0.08
"""Odometry's lasting error, as a share of the distance and of the turn, and in radians a metre."""


POSE, COVARIANCE, LASTING, OVERLAP, MODE, STEP = 0, 3, 12, 21, 22, 23
"""A step is a row (1, STEP): the pose in the keyframe's frame; its covariance; the error that each of odometry's three
lasting errors leaves in it, as columns; the share of the scan that matches the keyframe's, or NaN; and its mode."""


def rigid_step(pose: Pose, covariance: Matrix3 = ZERO) -> Array:
    return np.array([[*pose, *covariance, *ZERO, math.nan, WHEELS]])


class MotionEstimator:
    """Call `observe` with every scan, and `commit` to make the latest one the keyframe."""

    def __init__(self, settings: Settings) -> None:
        self._constants = np.array([*odometry_model(settings.motion), math.sqrt(2) * settings.laser.range_std])
        self.work = scratch()
        """After `observe`, it holds the GRADE of each beam against the keyframe's scan."""
        self.step = rigid_step(AT_REST)
        """From the keyframe to the latest scan."""
        self._surfels = scan_surfels(np.zeros((6, 0), np.float32), 1.0)
        self._state = np.zeros(1, _STATE)
        self._state["pace"] = FREE_STD
        self._state["odometry"], self._state["chances"] = np.nan, np.eye(MODES)[WHEELS]

    def observe(self, t: float, odometry: Pose, beams: Array) -> tuple[Pose, float, bool]:
        """The step's pose and overlap, and whether it is a guess that neither wheels nor scans bear out.

        `odometry` is NaN where there is none; a blind laser has no `beams`.
        """
        return _observe(self._state, self._surfels, beams, t, odometry, self._constants, self.work, self.step)

    def predict(self, odometry: Pose) -> Pose:
        """The step that the next scan will most likely show."""
        return _predict(self._state, odometry, self._constants)

    def commit(self, beams: Array) -> float:
        """Begin the next step here. While the laser is blind, the last scan that it gave stays the one to match.

        Returns the probability that the scans move against the wheels for good, as when the laser faces another way.
        """
        if beams.shape[1]:
            self._surfels = scan_surfels(beams, self._constants[-1])
        return _commit(self._state, self.step, beams.shape[1] > 0)


_STATE = np.dtype(
    [
        ("t", float),
        ("odometry", float, 3),  # the last that was finite
        ("trusted", bool),  # whether it has changed since the start, or since it stalled
        ("held", int),  # scans for which it has not changed
        ("last_held", int),  # and for which the reading before did not
        ("wheels", float, 3),  # their step since the keyframe
        ("estimate", float, 3),  # ours, at the last scan
        ("velocity", float, 3),  # our change from the scan before that
        ("pace", float),  # the metres of that, when last they were not a guess
        ("offset", float, 3),  # the keyframe, as seen from the scan that is matched to
        ("slack", float, (1, 9)),  # and the covariance of that
        ("chances", float, MODES),  # of each mode, at the keyframe
        ("posterior", float, MODES),
        ("seen", float, MODES),  # keyframes spent in each mode
        ("steps", float, (MODES, 3)),  # of each mode, at the last scan
        ("against", float),  # metres that the scans have gone another way than the wheels, less those the same way
    ]
)


@helper
def _pose(row: Array) -> Pose:
    return row[0], row[1], row[2]


@helper
def _put(row: Array, values: tuple[float, ...]) -> None:
    for i in range(len(values)):
        row[i] = values[i]


@helper
def _model(constants: Array) -> OdometryModel:
    kind, along, across, yaw, turn, slip, distance_scale, turn_scale, turn_bias, _ = constants
    return OdometryModel(kind, along, across, yaw, turn, slip, distance_scale, turn_scale, turn_bias)


@helper
def _wheel_covariance(step: Pose, model: OdometryModel) -> Matrix3:
    distance = np.hypot(step[0], step[1])
    along, across, yaw = step_variances(distance, abs(step[2]), model)
    swung = yaw * distance / 2  # an error of heading on the way carries the robot sideways
    noise = along, 0.0, 0.0, 0.0, across + yaw * distance**2 / 3, swung, 0.0, swung, yaw
    return sandwich(turning(np.arctan2(step[1], step[0])), noise)


@kernel
def _predict(states: Array, odometry: Pose, constants: Array) -> Pose:
    state = states[0]
    change = calibrated(between(_pose(state.odometry), odometry), _model(constants))
    trusted = not np.isnan(change[0]) and state.chances[WHEELS] > 0.5
    return compose(_pose(state.estimate), change if trusted else _pose(state.velocity))


@helper
def _take_odometry(states: Array, odometry: Pose, elapsed: float, constants: Array, comparable: bool) -> float:
    """Add a reading to the wheels' step. Returns how abrupt its change is, with 1 for as abrupt as no robot is."""
    state = states[0]
    before, velocity = _pose(state.odometry), _pose(state.velocity)
    _put(state.odometry, odometry)
    if np.isnan(before[0]):
        return 0.0
    if odometry != before:
        reported = calibrated(between(before, odometry), _model(constants))
        leap = np.hypot(reported[0], reported[1]) / (1 + FASTEST * elapsed)
        _put(state.wheels, compose(_pose(state.wheels), reported if leap < 1 else velocity))
        state.trusted, state.held, state.last_held = True, 0, state.held
        return leap
    state.held += 1
    if not comparable or (state.trusted and state.held <= 2 * state.last_held):  # odometry may be slower than the laser
        return 0.0
    # Wheels that stop dead under a moving robot have stalled, and are in doubt until they turn again.
    stop = min(np.hypot(velocity[0], velocity[1]) / (DEAD_STOP * elapsed + constants[-1] / 4), 1.0)
    state.trusted = state.trusted and stop < 1
    return stop if state.trusted else max(stop, UNPROVEN)


@kernel
def _observe(
    states: Array, surfels: Array, beams: Array, t: float, odometry: Pose, constants: Array, work: Array, out: Array
) -> tuple[Pose, float, bool]:
    state, model, noise = states[0], _model(constants), Noise(constants[-1], 0.0)
    elapsed, state.t = abs(t - state.t), t
    last, measured = _pose(state.estimate), not np.isnan(odometry[0])
    coasted, comparable = compose(last, _pose(state.velocity)), min(beams.shape[1], len(surfels) - 1) >= FULL_SCAN
    leap = _take_odometry(states, odometry, elapsed, constants, comparable) if measured else 0.0
    wheels = _pose(state.wheels)
    predictions = wheels, (-wheels[0], -wheels[1], wheels[2]), coasted
    wheel_noise, free_noise = _wheel_covariance(wheels, model), scaled(FREE_STD**2, IDENTITY)

    log_posterior, steps, seen = (
        state.posterior,
        state.steps,
        state.seen[WHEELS] + state.seen[REVERSED] + state.seen[FREE],
    )
    for mode in range(MODES):
        begins = 1.0 if mode == WHEELS else (state.seen[mode] + 1) / (seen + 1 / FAULT_CHANCE)
        log_posterior[mode] = np.log(PERSISTENCE * state.chances[mode] + (1 - PERSISTENCE) * begins)
        log_posterior[mode] -= 0.0 if mode == FREE else EVIDENCE * leap**4 if measured else np.inf
        _put(steps[mode], predictions[mode])
    chosen = likeliest = int(np.argmax(log_posterior))
    best, information, overlap = -np.inf, ZERO, np.nan
    if comparable:
        surface, offset = Surface(surfels, np.empty((0, 0), np.int32), 0.0, 0.0, 0.0), _pose(state.offset)
        slack, to_reference, latest = read(state.slack, 0, 0), turning(offset[2]), -1
        for turn in range(MODES):
            mode = (likeliest + turn) % MODES
            if log_posterior[mode] + EVIDENCE <= best:  # no match could make it the likeliest
                log_posterior[mode] = -np.inf
                continue
            prior = add(slack, sandwich(to_reference, free_noise if mode == FREE else wheel_noise))
            predicted = compose(offset, predictions[mode])
            match, latest = register(surface, beams, predicted, predicted, prior, noise, work), mode
            log_posterior[mode] += EVIDENCE * match.hits + _log_prior(match, predicted, prior)
            _put(steps[mode], between(offset, match.pose) if prior[0] + prior[8] > 0 else predictions[mode])
            if log_posterior[mode] > best:
                best, chosen, overlap = log_posterior[mode], mode, match.hits
                information = sandwich(transposed(to_reference), match.information)
        if latest != chosen:
            associate(surface, beams, compose(offset, _pose(steps[chosen])), noise, work)
            grade(beams, work)

    step, own = _pose(steps[chosen]), free_noise if chosen == FREE else wheel_noise
    kept, top, total = prior_share(own, information), log_posterior[chosen], 0.0
    covariance, change = symmetric(times(kept, own)), between(last, step)
    for mode in range(MODES):
        state.posterior[mode] = np.exp(log_posterior[mode] - top)
        total += state.posterior[mode]
    for mode in range(MODES):
        state.posterior[mode] /= total
        apart = steps[mode, 0] - step[0], steps[mode, 1] - step[1], wrap(steps[mode, 2] - step[2])
        doubt = state.posterior[mode] ** (MISLED if mode == WHEELS else 1.0)
        covariance = add(covariance, scaled(0.0 if step == AT_REST else doubt, outer(apart)))
    borne_out = not overlap < 0.5  # a step to where nothing matches, as over a gap, is no measure of speed
    unseen = (
        applied(kept, change) if measured and state.held else AT_REST
    )  # where no scan can tell, still wheels are believed
    for i in range(3):
        state.velocity[i] += SMOOTHING * ((change[i] - unseen[i]) * borne_out - state.velocity[i])
        state.estimate[i] = out[0, POSE + i] = step[i]
    # What the scans could not check keeps odometry's lasting errors, and its known habit of reporting the wrong way.
    scale = np.sqrt(BIAS**2 + 4 * state.seen[REVERSED] / (seen + 1))
    lasting = scale * step[0], 0.0, 0.0, scale * step[1], 0.0, 0.0, 0.0, BIAS * step[0], BIAS * step[2]
    if chosen == FREE:  # a speed that is only guessed is wrong for as long as it is guessed
        guess = np.hypot(step[0], step[1]) if measured else state.pace
        lasting = guess, 0.0, 0.0, 0.0, guess, 0.0, 0.0, 0.0, BIAS * abs(step[2])
    write(out, 0, LASTING, times(kept, lasting))
    guessed = chosen == FREE and kept[0] + kept[4] > 0.5
    if not guessed:
        state.pace += SMOOTHING * (max(np.hypot(state.velocity[0], state.velocity[1]), noise.std) - state.pace)
    elif comparable and not measured:  # FREE_STD is wide enough for any robot, but this one has shown its pace
        covariance = scaled(min(state.pace / FREE_STD, 1.0) ** 2, covariance)
    write(out, 0, COVARIANCE, covariance)
    out[0, OVERLAP], out[0, MODE] = overlap, chosen
    return step, overlap, guessed


@helper
def _log_prior(match: Match, predicted: Pose, prior: Matrix3) -> float:
    """The prior's part of a mode's likelihood, by Laplace's method: the match's distance from it, and its width."""
    away = match.pose[0] - predicted[0], match.pose[1] - predicted[1], wrap(match.pose[2] - predicted[2])
    kept = prior_share(prior, match.information)
    pull = applied(times(match.information, kept), away)
    return 0.5 * (np.log(determinant(kept)) - pull[0] * away[0] - pull[1] * away[1] - pull[2] * away[2])


@kernel
def _commit(states: Array, step: Array, has_scan: bool) -> float:
    state = states[0]
    offset = _pose(state.offset)
    slack = add(read(state.slack, 0, 0), sandwich(turning(offset[2]), read(step, 0, COVARIANCE)))
    write(state.slack, 0, 0, ZERO if has_scan else slack)
    _put(state.offset, AT_REST if has_scan else compose(offset, _pose(step[0])))
    checked, driven = not np.isnan(step[0, OVERLAP]), np.hypot(state.wheels[0], state.wheels[1])
    for mode in range(MODES):
        state.chances[mode] = state.posterior[mode]
        state.seen[mode] += state.posterior[mode] * checked
    metres, along = (
        min(driven, np.hypot(step[0, 0], step[0, 1]), 1.0),
        state.wheels[0] * step[0, 0] + state.wheels[1] * step[0, 1],
    )
    astray = along < 0.5 * driven * np.hypot(step[0, 0], step[0, 1])
    state.against = min(state.against + checked * (metres if astray else -metres), VIEW)
    for i in range(3):
        state.wheels[i] = state.estimate[i] = 0.0
    for i in range(OVERLAP):
        step[0, i] = 0.0
    return (1 + np.tanh((np.log(FAULT_CHANCE) + state.against / MISLED) / 2)) / 2
