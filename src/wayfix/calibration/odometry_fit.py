"""Odometry's scales, bias and noise, and the laser's mount, from how odometry differs from a matched track.

Planar vectors are complex numbers here, so that a rotation is a product and the mount's fit is linear.
"""

from typing import NamedTuple

import numpy as np

from wayfix.calibration.matched_track import PACE, MatchedTrack, Measured, Measurements
from wayfix.models.odometry import odometry_model, step_variances
from wayfix.settings.localize import MotionSettings
from wayfix.typedefs import Array

LONG = 10  # paces in a span, over which a match's own error is small beside the motion
LENGTHS = (2, 4, 8, 16)  # a match's error is the same at every length, while odometry's grows
LEAST_DRIVE, LEAST_TURN = 4.0, 3.0  # metres and radians that tell anything
LEAST_NOISE, LEAST_ERRORS = 0.005, 30
JITTER = PACE / 8  # less than this in a pace is the matches' own unrest, not driving or turning
WILD = 4.0  # standard deviations past which an error counts as no larger
SLIPPED = 0.75  # the share of a pace that odometry must miss to have slipped, more than any wrong scale would
USUAL = 0.7  # the quantile of Gaussian errors' sizes that is one standard deviation; slips hardly move it
STANDS_OUT = 3.5  # standard deviations that noise passes once in 2,000 paces
NO_DRIVE = f"the robot drove less than {LEAST_DRIVE:g} m where its scans fix its position"
NO_TURN = f"the robot turned less than {np.degrees(LEAST_TURN):.0f}° in all"


class Drift(NamedTuple):
    """Sums from the first row to each row. A span's share is the difference of its ends."""

    position: Array
    """The matched motion less odometry's, with each step laid along its matched heading."""
    heading: Array
    driven: Array
    turned: Array
    doubled: Array
    """Metres driven, each at twice its direction: this tells how much of a span lies along a given axis."""


def drift(track: MatchedTrack, motion: MotionSettings) -> Drift:
    forward, left, turn = track.calibrated_steps(motion)
    place, yaw = _places(track), np.unwrap(track.poses[:, 2])
    moves, turns = np.zeros(len(yaw), complex), np.zeros(len(yaw))
    moves[track.paces[1:]], turns[track.paces[1:]] = np.diff(place[track.paces]), np.diff(yaw[track.paces])
    moves[np.abs(moves) < JITTER] = turns[np.abs(turns) < JITTER] = 0
    return Drift(
        place - _sums(np.exp(1j * yaw[:-1]) * (forward + 1j * left)),
        yaw - _sums(turn),
        np.cumsum(np.abs(moves)),
        np.cumsum(np.abs(turns)),
        np.cumsum(np.abs(moves) * np.exp(2j * np.angle(moves))),
    )


def fit_calibration(track: MatchedTrack, motion: MotionSettings) -> Measurements:
    """The scales and bias, and as `base.x`, `base.y` and `base.yaw` the frame that odometry moves, seen from the base.

    Odometry is regressed on the matched motion, the surer of the two: the other way round, its noise shrinks the slope.
    """
    sums, usable = drift(track, motion), track.part(held=False) & ~_slips(track, motion)[0]
    place, yaw, (forward, left, turn) = _places(track), np.unwrap(track.poses[:, 2]), track.steps
    driven, turned = _exposure(track, usable)
    found: Measurements = dict.fromkeys(["motion.distance_scale", "motion.turn_bias", "base.yaw"], NO_DRIVE)
    found |= dict.fromkeys(["motion.turn_scale", "base.x", "base.y"], NO_TURN)

    ends, scale = track.spans(usable, LONG, pinned=True), motion.distance_scale
    if driven > LEAST_DRIVE:
        facing = np.exp(1j * yaw)
        terms = [_over(place, ends), _over(facing, ends)][: 1 + (turned > LEAST_TURN)]
        reported = _over(_sums(facing[:-1] * (forward + 1j * left)), ends)
        coefficients, errors = _regress([one * part for one in terms for part in (1, 1j)], reported, sums, ends)
        gain = complex(*coefficients[:2])
        scale = 1 / abs(gain)
        found["motion.distance_scale"] = Measured(scale, errors[0] * scale**2)
        found["base.yaw"] = Measured(-np.angle(gain), errors[1] * scale)
        if turned > LEAST_TURN:
            lever = complex(*coefficients[2:]) / gain
            found |= {"base.x": Measured(lever.real, errors[2]), "base.y": Measured(lever.imag, errors[3])}

    ends = track.spans(usable, LONG, pinned=False)
    seen, ahead, reported = _over(yaw, ends), _over(_sums(scale * forward), ends), _over(_sums(turn), ends)
    drove = np.abs(ahead).sum() / LONG > LEAST_DRIVE
    if turned > LEAST_TURN:
        terms = [seen, -ahead] if drove else [seen - motion.turn_bias * ahead]
        coefficients, errors = _regress(terms, reported, sums, ends)
        found["motion.turn_scale"] = Measured(1 / coefficients[0], errors[0] / coefficients[0] ** 2)
        if drove:
            found["motion.turn_bias"] = Measured(coefficients[1] / coefficients[0], errors[1] / abs(coefficients[0]))
    elif drove:
        coefficients, errors = _regress([ahead], seen - motion.turn_scale * reported, sums, ends)
        found["motion.turn_bias"] = Measured(coefficients[0], errors[0])
    return found


def fit_noise(track: MatchedTrack, motion: MotionSettings) -> Measurements:
    """The noise that is left under `motion`'s scales and bias: the variances of `models.odometry.step_variances`."""
    sums, (slipped, slips, paces) = drift(track, motion), _slips(track, motion)
    usable = track.part(held=False) & ~slipped
    driven, turned = _exposure(track, usable)
    found: Measurements = dict.fromkeys(["along_std", "across_std", "yaw_std", "slip_chance"], NO_DRIVE)
    found |= dict.fromkeys(["turn_std", "turn_slip_std"], NO_TURN)

    ends, shares = _every_length(track, usable, pinned=False)
    terms = {"yaw_std": _over(sums.driven, ends)} if driven > LEAST_DRIVE else {}
    terms |= {"turn_std": _over(sums.turned, ends)} if turned > LEAST_TURN else {}
    found |= _variances(terms, _over(sums.heading, ends), [np.ones(len(shares))], shares)

    ends, shares = _every_length(track, usable, pinned=True)
    axis = np.exp(-1j * np.angle(_over(sums.doubled, ends)) / 2)
    error, length, aligned = _over(sums.position, ends) * axis, _over(sums.driven, ends), abs(_over(sums.doubled, ends))
    with_axis, against = (length + aligned) / 2, (length - aligned) / 2
    terms = {"along_std": np.append(with_axis, against), "across_std": np.append(against, with_axis)}
    terms = terms if driven > LEAST_DRIVE else {}
    terms |= {"turn_slip_std": np.tile(_over(sums.turned, ends), 2)} if turned > LEAST_TURN else {}
    floors = list(np.repeat(np.eye(2), len(length), axis=1))
    found |= _variances(terms, np.append(error.real, error.imag), floors, np.tile(shares, 2))
    if driven > LEAST_DRIVE:
        # Each pace can slip in its distance and in its turn. The one added keeps a short, clean log from saying never.
        found["slip_chance"] = Measured((slips + 1) / (paces + 2), np.sqrt(slips + 1) / (paces + 2))
    return {f"motion.{name}": value for name, value in found.items()}


def held_out_errors(track: MatchedTrack, motion: MotionSettings) -> tuple[Array, Array, Array]:
    """Odometry's errors in position and heading over each metre or radian of the held-out part, and whether each
    heading error is within the 95% bounds of `motion`'s noise.
    """
    sums, ends = drift(track, motion), track.spans(track.part(held=True), LONG, pinned=True)
    whole = _over(sums.driven + sums.turned, ends) > LONG * PACE / 2
    ends = ends[0][whole], ends[1][whole]
    variance = step_variances(_over(sums.driven, ends), _over(sums.turned, ends), odometry_model(motion))[2]
    heading = np.abs(_over(sums.heading, ends))
    return np.abs(_over(sums.position, ends)), heading, heading < 1.96 * np.sqrt(variance)


def _slips(track: MatchedTrack, motion: MotionSettings) -> tuple[Array, int, int]:
    """Which steps lie in a pace that odometry got wholly wrong; then the counts of such paces, and of all."""
    first, last = ends = track.spans(track.part(held=False), 1, pinned=False)
    sums, wrong = drift(track, motion), np.zeros(len(first), bool)
    for error, moved in ((sums.position, sums.driven), (sums.heading, sums.turned)):
        size, motion_size = np.abs(_over(error, ends)), _over(moved, ends)
        for kind in (motion_size > PACE / 2, motion_size <= PACE / 2):  # driving and turning have their own noise
            usual = np.quantile(size[kind], USUAL) if kind.any() else 0.0
            wrong |= kind & (size > np.maximum(SLIPPED * np.maximum(motion_size, PACE), STANDS_OUT * usual))
    edges = np.zeros(len(track.t), int)
    edges[first[wrong]] += 1
    edges[last[wrong]] -= 1
    return np.cumsum(edges)[:-1] > 0, int(wrong.sum()), len(wrong)


def _exposure(track: MatchedTrack, usable: Array) -> tuple[float, float]:
    """Metres driven and radians turned, leaving out the wobble of a straight drive and the shuffle of a spin."""
    moves = np.abs(_over(_places(track), track.spans(usable, LONG, pinned=True)))
    turns = np.abs(_over(np.unwrap(track.poses[:, 2]), track.spans(usable, LONG, pinned=False)))
    return float(moves[moves > 3 * PACE].sum()) / LONG, float(turns[turns > PACE].sum()) / LONG


def _regress(terms: list[Array], target: Array, sums: Drift, ends: tuple[Array, Array]) -> tuple[Array, Array]:
    """Real coefficients and their standard errors, by robust least squares that weigh each span by its noise."""
    design, driven, turned = np.column_stack(terms), _over(sums.driven, ends), _over(sums.turned, ends)
    travel = driven + turned + PACE
    variance, trust = travel, np.ones(len(target))
    for _ in range(10):
        weighted = design.conj().T * trust / variance
        normal = (weighted @ design).real
        inverse = np.linalg.inv(normal + 1e-9 * np.trace(normal) * np.eye(len(terms)))
        coefficients = inverse @ (weighted @ target).real
        misses = target - design @ coefficients
        # Driving and turning have their own noise. With one measure for both, every turn would look wild.
        rates = np.abs(misses) ** 2 / travel
        drive, turn = (
            np.median(rates[kind] if kind.sum() > 4 * LONG else rates) for kind in (driven > turned, driven <= turned)
        )
        variance = 2 * (drive * (driven + PACE) + turn * turned) + 1e-9  # a square's median is about half its mean
        trust = 1 / (1 + (np.abs(misses) ** 2 / (WILD**2 * variance)) ** 2)
    pulls = inverse @ (weighted * misses).real
    # The sandwich knows which spans are noisy, and the plain formula is the safer where few spans decide a slope.
    variances = np.maximum((pulls**2).sum(axis=1), np.diag(inverse) / (2 + 2 * np.iscomplexobj(target)))
    independent = len(target) / LONG  # the spans overlap
    return coefficients, np.sqrt(LONG * variances * independent / max(independent - 2, 1))


def _variances(terms: dict[str, Array], errors: Array, floors: list[Array], shares: Array) -> Measurements:
    """Maximum likelihood of errors whose variance is a sum of `terms` and of `floors`, the matches' own noise.

    Each error counts by its share.
    """
    from scipy.optimize import nnls

    if not terms or shares.sum() < LEAST_ERRORS:
        return {}
    design = np.column_stack([*terms.values(), *floors])
    variance = np.full(len(errors), np.mean(errors**2) + 1e-8)
    for _ in range(25):
        squares = np.minimum(errors**2, WILD**2 * variance)
        weights = np.sqrt(shares) / variance
        rates = nnls(design * weights[:, None], squares * weights)[0]
        variance = (variance + design @ rates + 1e-8) / 2
    scaled = design * (np.sqrt(shares) / variance)[:, None]
    inverse = np.linalg.pinv(scaled.T @ scaled)
    # The sandwich allows for heavy tails. The lengths share their data, which about doubles the variance of a rate.
    pulls = inverse @ scaled.T * (squares / variance - 1)
    doubts = np.sqrt(2 * np.maximum((pulls**2).sum(axis=1), 2 * np.diag(inverse)))
    spreads = np.sqrt(np.maximum(rates, 2 * doubts)).clip(LEAST_NOISE)  # noise too small to see is not therefore zero
    return {name: Measured(spreads[i], doubts[i] / (2 * spreads[i])) for i, name in enumerate(terms)}


def _every_length(track: MatchedTrack, usable: Array, *, pinned: bool) -> tuple[tuple[Array, Array], Array]:
    """The ends of spans, and the share of an independent one that each is."""
    spans = [track.spans(usable, paces, pinned=pinned) for paces in LENGTHS]
    first, last = np.hstack(spans)
    return (first, last), np.repeat(1 / np.array(LENGTHS), [len(ends[0]) for ends in spans])


def _places(track: MatchedTrack) -> Array:
    return track.poses[:, 0] + 1j * track.poses[:, 1]


def _sums(steps: Array) -> Array:
    return np.append(0, np.cumsum(steps))


def _over(sums: Array, ends: tuple[Array, Array]) -> Array:
    return sums[ends[1]] - sums[ends[0]]
