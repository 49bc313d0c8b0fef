"""Covariance transfer functions (Prentice and Roy, The Belief Roadmap, 2009).

Any run of filter steps takes a covariance Σ to B + A (Σ⁻¹ + C)⁻¹ Aᵀ. A motion is (A, B, C) = (G, Q, 0), and a scan
with information Ω is (I, 0, Ω). Runs are joined by the Redheffer star product, whose terms stay the size of
covariances; the plain product of their 6 × 6 matrices overflows within a thousand steps.
"""

from typing import NamedTuple

import numpy as np

from wayfix.filters.kalman.pose import motion_jacobian, predict_covariance, prior_share, update_covariance
from wayfix.geometry.se2 import wrap
from wayfix.models.odometry import OdometryModel, step_variances
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.matrix3 import (
    IDENTITY,
    ZERO,
    Matrix3,
    add,
    read,
    sandwich,
    symmetric,
    times,
    transposed,
    write,
)
from wayfix.planning.steps import Steps
from wayfix.typedefs import Array

A, B, C, GAP, AHEAD, WAY, WIDTH = 0, 9, 18, 27, 28, 29, 31
"""Columns of a table of transfer functions. From GAP on stand the least clearances of the stretch that a row ends."""
_POSITION_STD, _YAW_STD = 0.05, 0.01
NOMINAL = (_POSITION_STD**2, 0.0, 0.0, 0.0, _POSITION_STD**2, 0.0, 0.0, 0.0, _YAW_STD**2)
"""The covariance that stands in for the unknown one at the start of an edge."""
PEAK = 1.2  # times the variance at a stretch's end, past which a peak within it is looked at too
STRETCH = 4  # steps between the points at which a search looks at the uncertainty


class Transfer(NamedTuple):
    """The covariance Σ becomes B + A (Σ⁻¹ + C)⁻¹ Aᵀ."""

    a: Matrix3
    b: Matrix3
    c: Matrix3


@helper
def predicted(covariance: Matrix3, steps: Steps, leg: int) -> Matrix3:
    """The covariance after one step of a leg."""
    jacobian = motion_jacobian(steps.moves[leg, 0], steps.moves[leg, 1])
    return predict_covariance(covariance, jacobian, read(steps.noise, leg, 0))


@helper
def turned(s: Matrix3, before: float, after: float, motion: OdometryModel) -> Matrix3:
    """The covariance after a turn on the spot between two headings. There is no turn if either is NaN."""
    if np.isnan(after - before):
        return s
    along, across, yaw = step_variances(0.0, abs(wrap(after - before)), motion)
    return s[0] + along, s[1], s[2], s[3], s[4] + across, s[5], s[6], s[7], s[8] + yaw


@helper
def transferred(covariance: Matrix3, table: Array, row: int) -> Matrix3:
    """The covariance after the steps that a row of `table` stands for."""
    updated = update_covariance(covariance, read(table, row, C))
    return predict_covariance(updated, read(table, row, A), read(table, row, B))


@helper
def _star_product(so_far: Transfer, steps: Steps, leg: int, information: Matrix3) -> Transfer:
    """With one motion, then with one scan."""
    a = times(motion_jacobian(steps.moves[leg, 0], steps.moves[leg, 1]), so_far.a)
    b = predicted(so_far.b, steps, leg)
    kept = prior_share(b, information)
    c = add(so_far.c, sandwich(transposed(a), times(information, kept)))
    return Transfer(times(kept, a), symmetric(times(kept, b)), c)


def fold(steps: Steps, information: Array, clearances: Array, stretch: int) -> tuple[Array, Array]:
    """Each leg's transfer functions: a table, and how many of its rows each leg has.

    A leg's last row stands for the whole leg. Those before it reach from the leg's start to the end of each `stretch`
    of steps, and to any peak of uncertainty within one, so that a search also sees what happens on the way.
    """
    legs = len(steps.moves)
    table = np.empty((min(len(information), 2 * (len(information) // stretch + legs)), WIDTH))
    counts = np.zeros(legs, np.int64)
    return table[: _fold(steps, information, clearances, stretch, table, counts)], counts


@kernel
def _fold(steps: Steps, information: Array, clearances: Array, stretch: int, table: Array, counts: Array) -> int:
    row = 0
    for leg in range(len(counts)):
        so_far = Transfer(IDENTITY, ZERO, ZERO)
        covariance: Matrix3 = NOMINAL
        for first in range(steps.first[leg], steps.first[leg + 1], stretch):
            peak, at_peak, gap, ahead = 0.0, so_far, np.inf, np.inf
            for step in range(first, min(first + stretch, steps.first[leg + 1])):
                so_far = _star_product(so_far, steps, leg, read(information, step, 0))
                covariance = update_covariance(predicted(covariance, steps, leg), read(information, step, 0))
                gap, ahead = min(gap, clearances[step, 0]), min(ahead, clearances[step, 1])
                if covariance[0] + covariance[4] > peak:
                    peak, at_peak = covariance[0] + covariance[4], so_far
            for last in range(0 if peak > max(PEAK * (covariance[0] + covariance[4]), NOMINAL[0]) else 1, 2):
                a, b, c = so_far if last else at_peak
                write(table, row, A, a)
                write(table, row, B, b)
                write(table, row, C, c)
                table[row, GAP], table[row, AHEAD] = gap, ahead
                table[row, WAY], table[row, WAY + 1] = clearances[first, 2], clearances[first, 3]
                row += 1
                counts[leg] += 1
    return row


@kernel
def carry(table: Array, rows: Array, priors: Array) -> Array:
    """The covariances (n, 9) that the transfer functions in `rows` (n,) make of `priors` (n, 9)."""
    posteriors = np.empty((len(rows), 9))
    for i in range(len(rows)):
        write(posteriors, i, 0, transferred(read(priors, i, 0), table, rows[i]))
    return posteriors


def filter_steps(steps: Steps, information: Array, turns: Array, motion: OdometryModel, prior: Array) -> Array:
    """The covariance after every step, (s, 9), of legs driven one after another from `prior` (1, 9).

    `turns` (2, n + 1) holds the yaws before and after the turn on the spot that begins each leg, and one that ends the
    last step.
    """
    covariances = np.empty((len(information) + 1, 9))
    covariances[0] = prior
    _filter(steps, information, turns, motion, covariances)
    return covariances[1:]


@kernel
def _filter(steps: Steps, information: Array, turns: Array, motion: OdometryModel, covariances: Array) -> None:
    covariance = read(covariances, 0, 0)
    for leg in range(len(steps.moves)):
        covariance = turned(covariance, turns[0, leg], turns[1, leg], motion)
        for step in range(steps.first[leg], steps.first[leg + 1]):
            covariance = update_covariance(predicted(covariance, steps, leg), read(information, step, 0))
            write(covariances, step + 1, 0, covariance)
    write(covariances, len(information), 0, turned(covariance, turns[0, -1], turns[1, -1], motion))
