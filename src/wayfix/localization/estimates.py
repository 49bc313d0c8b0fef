"""One pose from weighted particles: poses (3, n) and weights (n,) that sum to 1."""

from typing import NamedTuple

import numpy as np

from wayfix.geometry.space import POSE
from wayfix.numerics.compiled import kernel
from wayfix.typedefs import Array, Pose

MODE_SIZE, MODE_TURNS = 0.5, 12  # particles in neighbouring bins of this many metres, and of a turn, share a mode
STRAGGLER = 0.1  # the share of an even weight under which a particle neither fills a bin nor bridges two modes
SETTLED = 1e-5  # metres; a search for the centre ends at a step this short


class Mode(NamedTuple):
    pose: Pose
    covariance: Array
    """Of x, y and yaw."""
    weight: float
    """The share of the belief that lies in this mode."""


def moments(poses: Array, weights: Array) -> tuple[Pose, Array]:
    """Mean and covariance, under weights of any sum."""
    mean, covariance = POSE.moments(poses, weights / weights.sum(dtype=float))
    x, y, yaw = mean.tolist()
    return (x, y, yaw), covariance


def dominant_mode(poses: Array, weights: Array) -> Mode:
    """The heaviest connected cluster. The plain mean of two rooms would lie in the wall between them."""
    likely = weights > STRAGGLER / len(weights)
    poses, weights = poses[:, likely], weights[likely].astype(float)
    column, row = (np.floor(poses[:2] / MODE_SIZE).astype(np.int64) + 2**23).clip(1, 2**24 - 2)
    turn = np.floor(poses[2] * (MODE_TURNS / (2 * np.pi))).astype(np.int64) % MODE_TURNS
    bins, member = np.unique((column << 32) + (row << 8) + turn, return_inverse=True)
    cluster = _connect(bins)[member]
    mass = np.bincount(cluster, weights)
    inside = cluster == mass.argmax()
    return Mode(*moments(poses[:, inside], weights[inside]), float(mass.max() / mass.sum()))


@kernel
def _connect(bins: Array) -> Array:
    """A label for each of the sorted bins, shared by those that touch."""
    labels, waiting = np.zeros(len(bins), np.int64), np.empty(len(bins), np.int64)
    for seed in range(len(bins)):
        if labels[seed]:
            continue
        labels[seed], waiting[0], depth = seed + 1, seed, 1
        while depth:
            depth -= 1
            here = bins[waiting[depth]]
            for way in range(27):
                turn = ((here & 255) + way // 9 - 1) % MODE_TURNS
                wanted = (here & ~255) + ((way % 3 - 1) << 32) + ((way // 3 % 3 - 1) << 8) + turn
                low, high = 0, len(bins) - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if bins[middle] < wanted else (low, middle)
                if bins[low] == wanted and not labels[low]:
                    labels[low], waiting[depth] = seed + 1, low
                    depth += 1
    return labels


def geometric_median(poses: Array, weights: Array) -> Pose:
    """The position with the least weighted distance to all (Weiszfeld's method), and the heading of those near it."""
    points = poses[:2].astype(float)
    centre = np.average(points, axis=1, weights=weights)
    for _ in range(200):
        pull = weights / np.hypot(*(points - centre[:, None])).clip(1e-6)
        centre, before = np.average(points, axis=1, weights=pull), centre
        if np.hypot(*(centre - before)) < SETTLED:
            break
    distance = np.hypot(*(points - centre[:, None]))
    order = np.argsort(distance)
    near = order[: np.searchsorted(weights[order].cumsum(), weights.sum() / 2) + 1]
    return float(centre[0]), float(centre[1]), moments(poses[:, near], weights[near])[0][2]


def bandwidth(poses: Array, weights: Array) -> float:
    """Scott's rule for a round kernel on the dominant mode, in metres."""
    spread = np.sqrt(np.trace(dominant_mode(poses, weights).covariance[:2, :2]) / 2)
    return max(float(spread * np.sum(weights**2) ** (1 / 6)), SETTLED)


def kernel_density(poses: Array, weights: Array, x: Array, y: Array, width: float | None = None) -> Array:
    """The density of position per square metre on a grid, shape (len(y), len(x)), by Gaussian kernels."""
    width = width or bandwidth(poses, weights)
    along_x, along_y = (
        np.exp(-0.5 * ((grid[:, None] - row) / width) ** 2) for grid, row in ((x, poses[0]), (y, poses[1]))
    )
    return (along_y * weights) @ along_x.T / (2 * np.pi * width**2)


def densest_pose(poses: Array, weights: Array) -> Pose:
    """The peak of the kernel density that mean shift reaches from the dominant mode."""
    width, pose = bandwidth(poses, weights), dominant_mode(poses, weights).pose
    for _ in range(200):
        squares = ((poses[0] - pose[0]) ** 2 + (poses[1] - pose[1]) ** 2).astype(float) / width**2
        pose, before = moments(poses, weights * np.exp(-0.5 * (squares - squares.min())))[0], pose
        if np.hypot(pose[0] - before[0], pose[1] - before[1]) < SETTLED:
            break
    return pose
