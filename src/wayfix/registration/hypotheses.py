"""Places where the robot may be: a table of weighted Gaussians, each followed by an iterated Kalman filter."""

import math

import numpy as np

from wayfix.filters.kalman.pose import motion_jacobian, predict_covariance, prior_share
from wayfix.geometry.se2 import compose, wrap
from wayfix.models.arc import drive
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.matrix3 import (
    Matrix3,
    add,
    read,
    round_covariance,
    sandwich,
    scaled,
    symmetric,
    times,
    transposed,
    turning,
    write,
)
from wayfix.registration import motion
from wayfix.registration.icp import NEAR, Noise, along_slide, register
from wayfix.registration.likelihood import MapView, classify
from wayfix.registration.surfels import REACH, principal_axis
from wayfix.typedefs import Array, Pose

X, Y, YAW, WEIGHT, FIT, ON_WALLS, SHORT, RESIDUAL, LOOK_ALIKE, CHANGED, COVARIANCE = range(11)
LASTING = COVARIANCE + 9
COLUMNS = LASTING + 9
"""FIT to RESIDUAL describe the last scan. LOOK_ALIKE is 1 for a place that may have been mistaken for a given start.
LASTING is the covariance of the pose with odometry's lasting errors."""
SAME_PLACE = REACH / 2
"""Metres within which registration makes two hypotheses one. A heading counts by its arc at NEAR metres."""
MOST_PARTS = 50
"""On either side of a hypothesis that is split."""
RENEWAL = 2.0
"""Metres of travel after which the map's errors in view are new ones."""


@helper
def pose_of(table: Array, row: int) -> Pose:
    return table[row, X], table[row, Y], table[row, YAW]


def around(poses: Array, covariance: Matrix3) -> Array:
    """A table of weightless hypotheses at `poses` (n, 3)."""
    table = np.zeros((len(poses), COLUMNS))
    table[:, : YAW + 1], table[:, COVARIANCE:LASTING] = poses, covariance
    return table


@helper
def predicted(table: Array, row: int, step: Array) -> tuple[Pose, Matrix3, Matrix3]:
    """A hypothesis after a step of the motion estimator: its pose, its covariance and its LASTING."""
    x, y, yaw = before = pose_of(table, row)
    pose, turn = compose(before, pose_of(step, 0)), turning(yaw)
    jacobian, added = motion_jacobian(pose[0] - x, pose[1] - y), times(turn, read(step, 0, motion.LASTING))
    before_step = times(jacobian, read(table, row, LASTING))
    lasting = add(before_step, added)
    # Lasting errors add up as lengths do, not as variances.
    growth = add(times(lasting, transposed(lasting)), scaled(-1.0, times(before_step, transposed(before_step))))
    noise = add(sandwich(turn, read(step, 0, motion.COVARIANCE)), growth)
    return pose, predict_covariance(read(table, row, COVARIANCE), jacobian, noise), lasting


@kernel
def predict(table: Array, step: Array) -> None:
    for row in range(len(table)):
        pose, covariance, lasting = predicted(table, row, step)
        table[row, X], table[row, Y], table[row, YAW] = pose
        write(table, row, COVARIANCE, covariance)
        write(table, row, LASTING, lasting)


@kernel
def update(table: Array, view: MapView, beams: Array, noise: Noise, travel: float, start: Pose, work: Array) -> None:
    """Register a scan from each hypothesis, and note how it fits. The first is registered from `start`.

    The map's errors repeat while the view does, so a covariance shrinks only as fast as `travel` renews the view.
    The first hypothesis is taken last, so that `work` is left with its beams.
    """
    for row in range(len(table) - 1, -1, -1):
        prior, covariance = pose_of(table, row), read(table, row, COVARIANCE)
        slack = add(covariance, round_covariance(noise.std, noise.std / NEAR))
        match = register(view.surface, beams, prior if row else start, prior, slack, noise, work)
        shear = along_slide(covariance, match.information)
        covariance = sandwich(shear, covariance)
        kept = prior_share(covariance, scaled(min(travel / RENEWAL, 1.0), match.information))
        table[row, X], table[row, Y], table[row, YAW] = match.pose
        write(table, row, COVARIANCE, symmetric(times(kept, covariance)))
        write(table, row, LASTING, times(times(kept, shear), read(table, row, LASTING)))
        table[row, FIT], table[row, ON_WALLS], table[row, SHORT] = classify(view, beams, match.pose, work)
        table[row, RESIDUAL] = match.residual


def is_wide(table: Array) -> bool:
    """Whether the first hypothesis spreads farther than registration can see."""
    return table.item(COVARIANCE) + table.item(COVARIANCE + 4) > REACH**2


def spread(table: Array) -> Array:
    """Each hypothesis's variance of position."""
    return table[..., COVARIANCE] + table[..., COVARIANCE + 4]


def split(row: Array) -> Array:
    """A wide hypothesis as a weighted sum of narrower ones along its longest axis, from the middle outwards.

    That axis is an arc where the heading changes along it, as in a curved corridor.
    """
    covariance = row[COVARIANCE:LASTING].reshape(3, 3)
    x, y, variance, _ = principal_axis(covariance[0, 0], covariance[0, 1], covariance[1, 1])
    along = covariance[:, :2] @ (x, y) * math.sqrt(variance - (REACH / 2) ** 2) / variance
    steps = min(math.ceil(3 * math.sqrt(variance) / REACH), MOST_PARTS)
    offsets = np.array(sorted(range(-steps, steps + 1), key=abs)) * 3 / steps
    parts = np.repeat(row[None], len(offsets), axis=0)
    parts[:, WEIGHT] = weights = (weights := np.exp(-0.5 * offsets**2)) / weights.sum()
    parts[:, COVARIANCE:LASTING] -= np.outer(along, along).ravel()
    _move(parts, np.outer(offsets / math.sqrt(weights @ offsets**2), along))
    return parts


def joined(parts: Array, row: Array) -> Array:
    """One hypothesis with the mean and covariance of weighted `parts`, and the weight of the `row` that was split."""
    weights, before = parts[:, WEIGHT] / parts[:, WEIGHT].sum(), spread(row)
    turns = wrap(parts[:, YAW] - row[YAW])
    chords = parts[:, X] - row[X] + 1j * (parts[:, Y] - row[Y])
    tangents = chords * np.exp(-0.5j * turns) / np.sinc(turns / (2 * np.pi))
    arcs = np.column_stack([tangents.real, tangents.imag, turns])
    _move(parts, arcs * (0, 0, -1))
    mean, middle = weights @ parts, weights @ arcs
    mean[COVARIANCE:LASTING] += (weights * (arcs - middle).T @ (arcs - middle)).ravel()
    mean[LASTING:] *= min(spread(mean) / before, 1.0)
    mean[: WEIGHT + 1] = row[: WEIGHT + 1]
    _move(mean[None], middle[None])
    return mean


@kernel
def _move(table: Array, arcs: Array) -> None:
    """Each hypothesis along an arc, which is given by the x and y of its first tangent at its length, and its turn."""
    for row in range(len(table)):
        x, y, turn = pose_of(arcs, row)
        table[row, X], table[row, Y], _ = drive(table[row, X], table[row, Y], np.arctan2(y, x), np.hypot(x, y), turn)
        table[row, YAW], turned = wrap(table[row, YAW] + turn), turning(turn)
        write(table, row, COVARIANCE, sandwich(turned, read(table, row, COVARIANCE)))
        write(table, row, LASTING, times(turned, read(table, row, LASTING)))


@kernel
def merge(table: Array, least: float, adds: bool) -> Array:
    """Without the hypotheses that weigh under `least` or repeat an earlier one, which takes their weight if `adds`."""
    kept = 0
    for row in range(len(table)):
        if row and table[row, WEIGHT] < least:
            continue
        for other in range(kept):
            dx, dy = table[row, X] - table[other, X], table[row, Y] - table[other, Y]
            if dx * dx + dy * dy < SAME_PLACE**2 and abs(wrap(table[row, YAW] - table[other, YAW])) * NEAR < SAME_PLACE:
                table[other, WEIGHT] += adds * table[row, WEIGHT]
                break
        else:
            for column in range(COLUMNS):
                table[kept, column] = table[row, column]
            kept += 1
    return table[:kept]
