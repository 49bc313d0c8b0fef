"""Simulated buildings to map, and how to hold a map against the truth."""

import numpy as np
from lidar_cases import Case, lidar
from scipy import ndimage

from wayfix.geometry.se2 import between, compose, transform
from wayfix.settings.scenario import Person
from wayfix.sim.robot import USUAL_MOTION, SimulatedRobot
from wayfix.sim.route import TruePath, follow
from wayfix.sim.world import draw_world

AISLES = [2.5 + 4.5 * row for row in range(6)]


def drive_among(grid, waypoints, people=(), lasers=None, seed=0, motion=USUAL_MOTION, **route):
    truth, lasers = follow(waypoints, **route), lasers or [lidar()]
    walkers = [Person(waypoints=walk, speed=speed) for walk, speed in people]
    robot = SimulatedRobot(grid, TruePath.along(truth), lasers, motion, seed=seed, people=walkers)
    return Case(grid, list(robot.log()), truth.poses.repeat(len(lasers), axis=0))


def like_aisles(seed, reach=12.0, **options):
    """Five rows of the same racks, with a person in each aisle. The robot takes every aisle, and two of them again."""
    racks = [(4 + 3 * bay, y + 1.5, 6.6 + 3 * bay, y + 3) for y in AISLES[:-1] for bay in range(10)]
    ends = [(2, 36), (36, 2)]
    waypoints = [(x, AISLES[row]) for turn, row in enumerate([0, 1, 2, 3, 4, 5, 0, 3]) for x in ends[turn % 2]]
    rng = np.random.default_rng(seed)
    lanes = AISLES + rng.choice([-0.8, 0.8], len(AISLES))
    people = [([(x, y) for x in rng.permutation([3, 35])], rng.uniform(0.4, 1.3)) for y in lanes]
    return drive_among(
        draw_world((38, 27.5), racks), waypoints, people, [lidar(reach=reach)], seed, speed=1.0, rate=5.0, **options
    )


def like_doors(pitch=5, doors=6, depth=0.25):
    """A corridor 2 m wide along y = 1.6, with a recessed door on either side every `pitch` metres, and its length."""
    length = pitch * doors + 4
    spans = zip([0, *range(3, length - pitch, pitch)], [*range(2, length - pitch, pitch), length], strict=True)
    piers = [(left, y, right, y + depth) for left, right in spans for y in (0.6 - depth, 2.6)]
    return draw_world((length, 3.2), [*piers, (0, 0, length, 0.6 - depth), (0, 2.6 + depth, length, 3.2)]), length


def true_frame(result, truth):
    """The map's frame in the world, fitted to the whole track."""
    ours, theirs = result.poses[:, :2] @ [1, 1j], truth[:, :2] @ [1, 1j]
    turn = np.exp(1j * np.angle(np.vdot(ours - ours.mean(), theirs - theirs.mean())))
    shift = theirs.mean() - turn * ours.mean()
    return shift.real, shift.imag, np.angle(turn)


def track_errors(result, truth):
    x, y, _ = between(truth.T, compose(true_frame(result, truth), result.poses.T))
    return np.hypot(x, y)


def wall_errors(grid, world, frame=(0.0, 0.0, 0.0)):
    """For each occupied cell of `grid`, how many cells its place in `world` is from the face of a wall."""
    faces = world.occupied & ndimage.maximum_filter(~world.occupied, 3)
    x, y = transform(frame, *grid.centre_of(*np.nonzero(grid.occupied)))
    rows, columns = world.cell_of(x, y)
    return ndimage.distance_transform_cdt(~np.pad(faces, 400))[rows + 400, columns + 400]
