"""What a robot's odometry and laser report along a true path, drawn from the filter's own models."""

from collections.abc import Iterator

import numpy as np

from wayfix.core.geometry import between, transform, wrap
from wayfix.core.scans import Laser, LaserLog, Scan
from wayfix.core.trajectory import Trajectory
from wayfix.core.types import Array
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.walls import walls_of
from wayfix.models.beam import beam_parameters, draw_readings
from wayfix.models.odometry import motion_noise, motion_parameters, move, step_spread, step_terms
from wayfix.settings.localize import LaserSettings, MotionSettings

BLOCK = 64  # scans made at a time

# A sound robot. The filter's defaults are wider, since they must also serve a poor one.
USUAL_MOTION = MotionSettings(
    along_std=0.03, across_std=0.01, yaw_std=0.03, turn_std=0.04, turn_slip_std=0.01, slip_chance=0
)
USUAL_LASER = LaserSettings(range_std=0.02, hit_weight=0.97, short_weight=0.01, max_weight=0.01, random_weight=0.01)


def odometry_along(poses: Array, motion: MotionSettings, rng: np.random.Generator) -> Array:
    """Odometry (n, 3) from the origin, for true poses (n, 3)."""
    step, parameters = between(poses[:-1].T, poses[1:].T), motion_parameters(motion)
    spread = step_spread(np.hypot(step[0], step[1]), np.abs(step[2]), parameters)
    noise = motion_noise(motion, rng, len(poses) - 1)
    forward, left, turn = move(int(parameters[0]), (0.0, 0.0, 0.0), step_terms(step, spread, 0.0), noise)
    # The errors that `calibrated` takes out.
    turn = (turn - forward * motion.turn_bias) / motion.turn_scale
    yaw = np.append(0, np.cumsum(turn))
    x, y = transform((0.0, 0.0, yaw[:-1]), forward / motion.distance_scale, left / motion.distance_scale)
    return np.column_stack([np.append(0, np.cumsum(x)), np.append(0, np.cumsum(y)), wrap(yaw)])


def simulated_log(
    grid: OccupancyGrid,
    truth: Trajectory,
    laser: Laser,
    motion: MotionSettings = USUAL_MOTION,
    noise: LaserSettings = USUAL_LASER,
    seed: int = 0,
) -> LaserLog:
    """A scan at each true pose. Every pass over the log gives the same scans."""
    odometry = odometry_along(truth.poses, motion, np.random.default_rng([seed, 0]))
    velocity = np.zeros_like(odometry)
    if len(truth) > 1:
        steps = np.column_stack(between(truth.poses[:-1].T, truth.poses[1:].T))
        velocity[:-1] = steps / np.diff(truth.t)[:, None]
    caster, model = walls_of(grid).caster, beam_parameters(noise, laser.range_max)
    delays = np.arange(len(laser.angles) if laser.time_increment else 1) * laser.time_increment

    def scans() -> Iterator[Scan]:
        rng = np.random.default_rng([seed, 1])
        for first in range(0, len(truth), BLOCK):
            rows = slice(first, first + BLOCK)
            start, swept = truth.poses[rows].T[:, :, None], velocity[rows].T[:, :, None] * delays
            base = (*transform(start, swept[0], swept[1]), start[2] + swept[2])
            x, y = transform(base, laser.mount[0], laser.mount[1])
            ranges = draw_readings(caster.ranges(x, y, base[2] + laser.bearings, laser.range_max), model, rng)
            columns = truth.t[rows].tolist(), odometry[rows].tolist(), ranges, velocity[rows].tolist()
            for t, pose, readings, speeds in zip(*columns, strict=True):
                yield Scan(t, tuple(pose), readings, laser, tuple(speeds))

    return LaserLog(scans, "simulation", len(truth))
