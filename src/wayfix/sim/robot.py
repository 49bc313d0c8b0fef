"""What a robot's odometry and laser report along a true path, drawn from the filter's own models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from wayfix.core.scans import Laser, LaserLog, Scan
from wayfix.core.trajectory import Trajectory
from wayfix.geometry.se2 import between, transform, wrap
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.maps.walls import walls_of
from wayfix.models.beam import beam_parameters, draw_readings
from wayfix.models.odometry import motion_noise, move, odometry_model, step_terms, step_variances
from wayfix.numerics.threads import in_threads, thread_count
from wayfix.settings.localize import LaserSettings, MotionSettings
from wayfix.settings.scenario import Person
from wayfix.sim.people import cut_short, discs_at
from wayfix.sim.route import TruePath, velocities
from wayfix.typedefs import Array, Pose

BLOCK = 65_536  # about how many readings are made at a time
BLOCKS_A_THREAD = 8

# What a simulated robot truly has. The filter's defaults are wider, since they must also serve a poor one.
USUAL_MOTION = MotionSettings(
    along_std=0.03, across_std=0.01, yaw_std=0.03, turn_std=0.04, turn_slip_std=0.01, slip_chance=0
)
USUAL_LASER = LaserSettings(range_std=0.02, hit_weight=0.97, short_weight=0.01, max_weight=0.01, random_weight=0.01)


def odometry_along(poses: Array, motion: MotionSettings, rng: np.random.Generator) -> Array:
    """Odometry (n, 3) from the origin, for true poses (n, 3)."""
    step, model = between(poses[:-1].T, poses[1:].T), odometry_model(motion)
    variances = step_variances(np.hypot(step[0], step[1]), np.abs(step[2]), model)
    noise = motion_noise(motion, rng, len(poses) - 1)
    forward, left, turn = move(model.kind, (0.0, 0.0, 0.0), step_terms(step, variances, 0.0), noise)
    # The errors that `calibrated` takes out.
    turn = (turn - forward * motion.turn_bias) / motion.turn_scale
    yaw = np.append(0, np.cumsum(turn))
    x, y = transform((0.0, 0.0, yaw[:-1]), forward / motion.distance_scale, left / motion.distance_scale)
    return np.column_stack([np.append(0, np.cumsum(x)), np.append(0, np.cumsum(y)), wrap(yaw)])


@dataclass(frozen=True, eq=False)
class SimulatedRobot:
    """A robot on its route. Readings are made when asked for, and are the same each time, at any thread count."""

    grid: OccupancyGrid
    route: TruePath
    lasers: Sequence[Laser]
    """As the log states them."""
    motion: MotionSettings = USUAL_MOTION
    noise: LaserSettings = USUAL_LASER
    seed: int = 0
    mount_errors: dict[Laser, Pose] = field(default_factory=dict)
    """The true mount less the stated one."""
    people: Sequence[Person] = ()

    @cached_property
    def odometry(self) -> Trajectory:
        rng = np.random.default_rng([self.seed, 0])
        return Trajectory(self.route.truth.t, odometry_along(self.route.rolled, self.motion, rng))

    def log(self, threads: int | None = 1) -> LaserLog:
        """A scan of each laser at each true pose."""
        t, poses, speeds = self.odometry.t, self.odometry.poses, velocities(self.odometry)
        firsts, batch = range(0, len(t), self._stride), BLOCKS_A_THREAD * thread_count(threads)
        block = partial(self._block, walls_of(self.grid).caster)

        def scans() -> Iterator[Scan]:
            for begin in range(0, len(firsts), batch):
                some = firsts[begin : begin + batch]
                for first, ranges in zip(some, in_threads(block, some, threads), strict=True):
                    rows = slice(first, first + self._stride)
                    columns = t[rows].tolist(), poses[rows].tolist(), speeds[rows].tolist(), *ranges
                    for stamp, pose, speed, *readings in zip(*columns, strict=True):
                        for laser, reading in zip(self.lasers, readings, strict=True):
                            yield Scan(stamp, tuple(pose), reading, laser, tuple(speed))

        return LaserLog(scans, "simulation", len(t) * len(self.lasers))

    def ends(self, rows: Array) -> Iterator[Array]:
        """For each of these rising rows, where in the world the log's readings truly end, shape (2, returns)."""
        for block in np.unique(rows // self._stride):
            first = int(block) * self._stride
            chosen = rows[rows // self._stride == block]
            ends = []
            for laser, ranges in zip(self.lasers, self._block(walls_of(self.grid).caster, first), strict=True):
                x, y, heading = self._rays(laser, chosen)
                reach = np.where(np.isfinite(ranges), ranges, np.nan)[chosen - first]
                ends.append(np.stack([x + reach * np.cos(heading), y + reach * np.sin(heading)], 1))
            yield from (points[:, np.isfinite(points[0])] for points in np.concatenate(ends, 2))

    @cached_property
    def _stride(self) -> int:
        return max(1, BLOCK // (sum(len(laser.angles) for laser in self.lasers) + len(self.people)))

    def _rays(self, stated: Laser, rows: Array | slice) -> tuple[Array, Array, Array]:
        """Where each beam truly starts and points; the three broadcast to (scans, beams)."""
        x, y, yaw = np.add(stated.mount, self.mount_errors.get(stated, 0.0))
        delays = np.arange(len(stated.angles) if stated.time_increment else 1) * stated.time_increment
        start, swept = self.route.truth.poses[rows].T[:, :, None], self.route.velocity[rows].T[:, :, None] * delays
        base = (*transform(start, swept[0], swept[1]), start[2] + swept[2])
        return *transform(base, x, y), base[2] + replace(stated, mount=(x, y, yaw)).bearings

    def _block(self, caster: RayCaster, first: int) -> list[Array]:
        """Each laser's readings (scans, beams), from a random stream of the block's own."""
        rows, rng = slice(first, first + self._stride), np.random.default_rng([self.seed, 1, first])
        discs, readings = discs_at(self.people, self.route.truth.t[rows]), []
        for laser in self.lasers:
            x, y, heading = self._rays(laser, rows)
            # Noise can bring a wall just out of range into it.
            expected = caster.ranges(x, y, heading, laser.range_max + 6 * self.noise.range_std)
            if self.people:
                x, y = (np.broadcast_to(axis, heading.shape).copy() for axis in (x, y))
                cut_short(expected, x, y, heading, discs)
            ranges = draw_readings(expected, beam_parameters(self.noise, laser.range_max), rng)
            if laser.range_min:
                ranges[ranges < laser.range_min] = -np.inf  # REP 117: too near to measure
            readings.append(ranges)
        return readings


def simulated_log(
    grid: OccupancyGrid,
    truth: Trajectory,
    laser: Laser,
    motion: MotionSettings = USUAL_MOTION,
    noise: LaserSettings = USUAL_LASER,
    seed: int = 0,
) -> LaserLog:
    """A scan at each true pose. Every pass over the log gives the same scans."""
    return SimulatedRobot(grid, TruePath.along(truth), [laser], motion, noise, seed).log()
