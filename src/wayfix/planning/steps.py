"""Straight legs, cut into the steps of a filter: move, then scan."""

from dataclasses import dataclass

import numpy as np

from wayfix.geometry.se2 import between, wrap
from wayfix.models.odometry import OdometryModel, move, step_terms, step_variances
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import kernel
from wayfix.numerics.matrix3 import ZERO, add, outer, write
from wayfix.typedefs import Array


@dataclass(frozen=True)
class Steps(Bundle):
    """The steps of n legs, s in all. Within a leg, all steps are alike."""

    first: Array
    """Each leg's first step, and last of all s: (n + 1,)."""
    poses: Array
    """The pose after each step, (s, 3)."""
    moves: Array
    """x and y of one step, (n, 2)."""
    noise: Array
    """The covariance that one step adds, (n, 9)."""
    shares: Array
    """What one step's scan counts as, (n,). A short step counts for less, so that short legs gain nothing."""

    def of_each_step(self, of_legs: Array) -> Array:
        return np.repeat(of_legs, np.diff(self.first), axis=0)


def cut(starts: Array, ends: Array, spacing: float, motion: OdometryModel) -> Steps:
    """Steps of at most `spacing` metres between poses (n, 3). Yaw turns evenly."""
    lengths = np.hypot(*(ends - starts)[:, :2].T)
    counts = np.maximum(np.ceil(lengths / spacing - 1e-9), 1).astype(np.int64)
    first = np.append(0, np.cumsum(counts))
    empty = np.empty((first[-1], 3)), np.empty((len(counts), 2)), np.empty((len(counts), 9))
    steps = Steps(first, *empty, lengths / counts / spacing)
    _fill(steps, np.ascontiguousarray(starts, float), np.ascontiguousarray(ends, float), motion)
    return steps


def standing(poses: Array) -> Steps:
    """One whole scan at each pose (n, 3), with no motion."""
    count = len(poses)
    still = np.zeros((count, 2)), np.zeros((count, 9))
    return Steps(np.arange(count + 1), np.ascontiguousarray(poses, float), *still, np.ones(count))


@kernel
def _fill(steps: Steps, starts: Array, ends: Array, motion: OdometryModel) -> None:
    for leg in range(len(starts)):
        count = steps.first[leg + 1] - steps.first[leg]
        x, y, yaw = starts[leg, 0], starts[leg, 1], starts[leg, 2]
        dx, dy, turn = (ends[leg, 0] - x) / count, (ends[leg, 1] - y) / count, wrap(ends[leg, 2] - yaw) / count
        steps.moves[leg, 0], steps.moves[leg, 1] = dx, dy
        for k in range(1, count + 1):
            row = steps.first[leg] + k - 1
            steps.poses[row, 0], steps.poses[row, 1], steps.poses[row, 2] = x + k * dx, y + k * dy, wrap(yaw + k * turn)
        step = between((0.0, 0.0, yaw), (dx, dy, yaw + turn))
        terms, noise = step_terms(step, step_variances(np.hypot(dx, dy), abs(turn), motion), 0.0), ZERO
        for draw in range(4):  # each of the model's draws in turn, at one deviation
            draws = 1.0 * (draw == 0), 1.0 * (draw == 1), 1.0 * (draw == 2), 1.0 * (draw == 3), 0.0, 0.0
            to_x, to_y, to_yaw = move(motion.kind, (0.0, 0.0, yaw), terms, draws)
            noise = add(noise, outer((to_x - dx, to_y - dy, wrap(to_yaw - yaw - turn))))
        write(steps.noise, leg, 0, noise)
