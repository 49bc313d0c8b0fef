"""Where to put a roadmap's nodes: evenly, or by sensor-uncertainty sampling (He, Prentice and Roy, 2008)."""

import numpy as np

from wayfix.planning.robot import Robot
from wayfix.typedefs import Array

VAGUE = np.diag([1.0, 1.0, 0.2]) ** 2
"""The prior against which a scan's worth is measured."""
TOP_SHARE = 0.98  # the quantile of the gains from which on every point is kept
LEAST_CHANCE = 0.1  # even blind ground gets some nodes, since a route may have to cross it
LEAST_HEADINGS, MOST_HEADINGS = 4, 24  # that are tried at a point: one for each wall of a room, and one every 15°


def gain(information: Array) -> Array:
    """Prior less posterior entropy, in nats, for information matrices (..., 3, 3)."""
    return 0.5 * np.log(np.linalg.det(np.eye(3) + VAGUE @ information).clip(1))


def headings(robot: Robot) -> Array:
    """Directions half a field of view apart, up to MOST_HEADINGS; only one for a sensor that sees all round."""
    fov = robot.planner.optics.fov_deg
    count = 1 if fov == 360 else int(np.clip(np.ceil(2 * 360 / fov), LEAST_HEADINGS, MOST_HEADINGS))
    return 2 * np.pi * np.arange(count) / count


def all_round(robot: Robot, points: Array) -> Array:
    """The information (n, headings, 3, 3) of a scan from each point (n, 2), facing each of `headings`."""
    yaws = headings(robot)
    poses = np.column_stack([np.repeat(points, len(yaws), axis=0), np.tile(yaws, len(points))])
    return robot.scan_information(poses).reshape(len(points), len(yaws), 3, 3)


def nodes_at(robot: Robot, points: Array) -> Array:
    """Nodes (n, 3) at these points. A quadrotor looks where it gains most."""
    looks = np.zeros(len(points)) if robot.wheeled else headings(robot)[gain(all_round(robot, points)).argmax(axis=1)]
    return np.column_stack([points, looks])


def sample_nodes(robot: Robot, count: int, rng: np.random.Generator) -> Array:
    """Nodes (count, 3). The sensor is simulated at the candidates alone, never over the whole map."""
    if robot.planner.sampling == "uniform":
        return nodes_at(robot, robot.space.sample(count, rng, robot.planner.margin))
    accepted, top = np.zeros((0, 2)), 0.0
    while len(accepted) < count:
        points = robot.space.sample(max(count, 200), rng, robot.planner.margin)
        gains = gain(robot.scan_information(np.column_stack([points, rng.uniform(-np.pi, np.pi, len(points))])))
        top = max(top, np.quantile(gains, TOP_SHARE), 1e-9)
        chance = LEAST_CHANCE + (1 - LEAST_CHANCE) * (gains / top) ** 2
        accepted = np.vstack([accepted, points[rng.random(len(points)) < chance]])
    return nodes_at(robot, accepted[:count])
