"""The robot's step since its last keyframe, from the wheels and from scan against scan.

Each way in which the step may have come about is a hypothesis, or *mode*, with a prior and the scan's likelihood.
"""

import math

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.filters.kalman.pose import prior_share
from wayfix.geometry.se2 import between, compose, wrap
from wayfix.numerics.compiled import helper, kernel, routine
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
from wayfix.registration.wheels import as_pose, begin_step, new_wheels, put, reported, step_covariance, take_reading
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
SAME_PLACE = 0.5
"""Two scans are of one place if this share of the returns of one lies on the other."""
MISLED = 0.25
"""The power to which the wheels' posterior is raised for the covariance, since a moving crowd can mislead a match."""
AGAINST = 0.25
"""Metres that the scans must go another way than the wheels, for each nat of evidence that they always will."""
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
        self._wheels, self._noise = new_wheels(settings.motion), math.sqrt(2) * settings.laser.range_std
        self.work = scratch()
        """After `observe`, it holds the GRADE of each beam against the keyframe's scan."""
        self.step = rigid_step(AT_REST)
        """From the keyframe to the latest scan."""
        self._surfels = scan_surfels(np.zeros((6, 0), np.float32), 1.0)
        self._state = np.zeros(1, _STATE)
        self._state["noise"], self._state["pace"], self._state["chances"] = self._noise, FREE_STD, np.eye(MODES)[WHEELS]

    def observe(self, t: float, odometry: Pose, beams: Array) -> tuple[Pose, float, bool]:
        """The step's pose and overlap, and whether it is a guess that neither wheels nor scans bear out.

        `odometry` is NaN where there is none; a blind laser has no `beams`.
        """
        return _observe(self._state, self._wheels, self._surfels, beams, t, odometry, self.work, self.step)

    def predict(self, odometry: Pose) -> Pose:
        """The step that the next scan will most likely show."""
        return _predict(self._state, self._wheels, odometry)

    def commit(self, beams: Array) -> float:
        """Begin the next step here. While the laser is blind, the last scan that it gave stays the one to match.

        Returns the probability that the scans move against the wheels for good, as when the laser faces another way.
        """
        if beams.shape[1]:
            self._surfels = scan_surfels(beams, self._noise)
        return _commit(self._state, self._wheels, self.step, beams.shape[1] > 0)


_STATE = np.dtype(
    [
        ("noise", float),  # of one scan against another [m]
        ("t", float),
        ("estimate", float, 3),  # the step, at the last scan
        ("velocity", float, 3),  # its change from the scan before that
        ("pace", float),  # the metres of that, when last they were not a guess
        ("offset", float, 3),  # the keyframe, as seen from the scan that is matched to
        ("slack", float, (1, 9)),  # and the covariance of that
        ("chances", float, MODES),  # of each mode, at the keyframe
        ("posterior", float, MODES),  # at the last scan; its logarithm while that is worked out
        ("seen", float, MODES),  # keyframes spent in each mode
        ("steps", float, (MODES, 3)),  # of each mode, at the last scan
        ("against", float),  # metres that the scans have gone another way than the wheels, less those the same way
    ]
)


@kernel
def _predict(states: Array, wheels: Array, odometry: Pose) -> Pose:
    state, change = states[0], reported(wheels, odometry)
    trusted = not (np.isnan(change[0]) or wheels[0].waiting) and state.chances[WHEELS] > 0.5
    return compose(as_pose(state.estimate), change if trusted else as_pose(state.velocity))


@kernel
def _observe(
    states: Array, wheels: Array, surfels: Array, beams: Array, t: float, odometry: Pose, work: Array, out: Array
) -> tuple[Pose, float, bool]:
    state, measured = states[0], not np.isnan(odometry[0])
    elapsed, state.t = abs(t - state.t), t
    last, velocity = as_pose(state.estimate), as_pose(state.velocity)
    comparable = min(beams.shape[1], len(surfels) - 1) >= FULL_SCAN
    leap = take_reading(wheels, odometry, elapsed, last, velocity, state.noise / 4 if comparable else np.inf)
    x, y, turn = as_pose(wheels[0].step)
    put(state.steps[WHEELS], (x, y, turn))
    put(state.steps[REVERSED], (-x, -y, turn))
    put(state.steps[FREE], compose(last, velocity))
    chosen = _log_priors(states, EVIDENCE * leap**4 if measured else np.inf)
    wheel_noise, overlap, information = step_covariance(wheels), np.nan, ZERO
    if comparable:
        chosen, overlap, information = _match_modes(states, surfels, beams, chosen, wheel_noise, work)
    own = _noise_of(chosen, wheel_noise)
    kept, step = prior_share(own, information), as_pose(state.steps[chosen])
    covariance = add(symmetric(times(kept, own)), _spread_of_modes(states, chosen))

    change, still = between(last, step), measured and wheels[0].held > 0 and not wheels[0].waiting
    unseen = applied(kept, change) if still else AT_REST  # where no scan can tell, still wheels are believed
    borne_out = not overlap < SAME_PLACE  # a step to where nothing matches, as over a gap, is no measure of speed
    for i in range(3):
        state.velocity[i] += SMOOTHING * ((change[i] - unseen[i]) * borne_out - state.velocity[i])
        state.estimate[i] = out[0, POSE + i] = step[i]
    write(out, 0, LASTING, times(kept, _lasting_errors(states, chosen, measured)))
    guessed = chosen == FREE and kept[0] + kept[4] > 0.5
    if not guessed:
        state.pace += SMOOTHING * (max(np.hypot(state.velocity[0], state.velocity[1]), state.noise) - state.pace)
    elif comparable and not measured:  # FREE_STD is wide enough for any robot, but this one has shown its pace
        covariance = scaled(min(state.pace / FREE_STD, 1.0) ** 2, covariance)
    write(out, 0, COVARIANCE, covariance)
    out[0, OVERLAP], out[0, MODE] = overlap, chosen
    return step, overlap, guessed


@helper
def _noise_of(mode: int, wheel_noise: Matrix3) -> Matrix3:
    return scaled(FREE_STD**2, IDENTITY) if mode == FREE else wheel_noise


@helper
def _keyframes(states: Array) -> float:
    return states[0].seen[WHEELS] + states[0].seen[REVERSED] + states[0].seen[FREE]


@routine
def _log_priors(states: Array, against_wheels: float) -> int:
    """Fill in each mode's, less so many nats for those that go by the wheels. Returns the likeliest."""
    state, likeliest = states[0], 0
    for mode in range(MODES):
        begins = 1.0 if mode == WHEELS else (state.seen[mode] + 1) / (_keyframes(states) + 1 / FAULT_CHANCE)
        prior = PERSISTENCE * state.chances[mode] + (1 - PERSISTENCE) * begins
        state.posterior[mode] = np.log(prior) - (0.0 if mode == FREE else against_wheels)
        likeliest = mode if state.posterior[mode] > state.posterior[likeliest] else likeliest
    return likeliest


@routine
def _match_modes(
    states: Array, surfels: Array, beams: Array, likeliest: int, wheel_noise: Matrix3, work: Array
) -> tuple[int, float, Matrix3]:
    """Register the scan from each mode's step, and add its log-likelihood. Returns the best, with its match."""
    state, surface = states[0], Surface(surfels, np.empty((0, 0), np.int32), 0.0, 0.0, 0.0)
    log_posterior, offset, noise = state.posterior, as_pose(state.offset), Noise(state.noise, 0.0)
    slack, to_reference = read(state.slack, 0, 0), turning(offset[2])
    best, chosen, latest, overlap, information = -np.inf, likeliest, likeliest, np.nan, ZERO
    for turn in range(MODES):
        mode = (likeliest + turn) % MODES
        if log_posterior[mode] + EVIDENCE <= best:  # no match could make it the likeliest
            log_posterior[mode] = -np.inf
            continue
        prior = add(slack, sandwich(to_reference, _noise_of(mode, wheel_noise)))
        predicted = compose(offset, as_pose(state.steps[mode]))
        match, latest = register(surface, beams, predicted, predicted, prior, noise, work), mode
        log_posterior[mode] += EVIDENCE * match.hits + _log_prior(match, predicted, prior)
        if prior[0] + prior[8] > 0:
            put(state.steps[mode], between(offset, match.pose))
        if log_posterior[mode] > best:
            best, chosen, overlap, information = log_posterior[mode], mode, match.hits, match.information
    if latest != chosen:
        associate(surface, beams, compose(offset, as_pose(state.steps[chosen])), noise, work)
        grade(beams, work)
    return chosen, overlap, sandwich(transposed(to_reference), information)


@helper
def _log_prior(match: Match, predicted: Pose, prior: Matrix3) -> float:
    """The prior's part of a mode's likelihood, by Laplace's method: the match's distance from it, and its width."""
    away = match.pose[0] - predicted[0], match.pose[1] - predicted[1], wrap(match.pose[2] - predicted[2])
    kept = prior_share(prior, match.information)
    pull = applied(times(match.information, kept), away)
    return 0.5 * (np.log(determinant(kept)) - pull[0] * away[0] - pull[1] * away[1] - pull[2] * away[2])


@routine
def _spread_of_modes(states: Array, chosen: int) -> Matrix3:
    """Turn the log posterior into probabilities. Returns the second moment of the modes' steps about the chosen one."""
    posterior, steps = states[0].posterior, states[0].steps
    step, top, total, spread = as_pose(steps[chosen]), posterior[chosen], 0.0, ZERO
    for mode in range(MODES):
        posterior[mode] = np.exp(posterior[mode] - top)
        total += posterior[mode]
    for mode in range(MODES):
        posterior[mode] /= total
        apart = steps[mode, 0] - step[0], steps[mode, 1] - step[1], wrap(steps[mode, 2] - step[2])
        spread = add(spread, scaled(posterior[mode] ** (MISLED if mode == WHEELS else 1.0), outer(apart)))
    return ZERO if step == AT_REST else spread


@helper
def _lasting_errors(states: Array, mode: int, measured: bool) -> Matrix3:
    """Odometry's, with its known habit of reporting the wrong way. A guessed speed is wrong while it is guessed."""
    state = states[0]
    x, y, turn = as_pose(state.estimate)
    if mode == FREE:
        guess = np.hypot(x, y) if measured else state.pace
        return guess, 0.0, 0.0, 0.0, guess, 0.0, 0.0, 0.0, BIAS * abs(turn)
    scale = np.sqrt(BIAS**2 + 4 * state.seen[REVERSED] / (_keyframes(states) + 1))
    return scale * x, 0.0, 0.0, scale * y, 0.0, 0.0, 0.0, BIAS * x, BIAS * turn


@kernel
def _commit(states: Array, wheels: Array, out: Array, has_scan: bool) -> float:
    state, step, by_wheels = states[0], as_pose(out[0]), as_pose(wheels[0].step)
    offset, checked = as_pose(state.offset), not np.isnan(out[0, OVERLAP])
    slack = add(read(state.slack, 0, 0), sandwich(turning(offset[2]), read(out, 0, COVARIANCE)))
    write(state.slack, 0, 0, ZERO if has_scan else slack)
    put(state.offset, AT_REST if has_scan else compose(offset, step))
    for mode in range(MODES):
        state.chances[mode] = state.posterior[mode]
        state.seen[mode] += state.posterior[mode] * checked
    driven, length = np.hypot(by_wheels[0], by_wheels[1]), np.hypot(step[0], step[1])
    metres = min(driven, length, 1.0) * (checked and not wheels[0].waiting)
    astray = by_wheels[0] * step[0] + by_wheels[1] * step[1] < 0.5 * driven * length
    state.against = min(state.against + (metres if astray else -metres), VIEW)
    begin_step(wheels, step)
    put(state.estimate, AT_REST)
    for i in range(OVERLAP):
        out[0, i] = 0.0
    return (1 + np.tanh((np.log(FAULT_CHANCE) + state.against / AGAINST) / 2)) / 2
