"""Monte Carlo localization on a grid (Probabilistic Robotics, tables 8.2 and 8.4)."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from wayfix.core.scans import Scan
from wayfix.filters.particle.resampling import multinomial_resample
from wayfix.localization import cloud
from wayfix.localization.estimates import MODE_SIZE, Mode, dominant_mode
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.walls import walls_of
from wayfix.models.beam_model import BeamModel
from wayfix.models.likelihood_field import LikelihoodField
from wayfix.models.odometry import motion_noise, odometry_model
from wayfix.models.scan import moved_beams, pick_beams
from wayfix.numerics.arrays import square_root
from wayfix.numerics.threads import in_threads, thread_count
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Pose

SPAN = 32768  # the most particles that one thread takes at a time
COMPACT = MODE_SIZE**2  # a cloud whose variances (m², rad²) sum to less than this has one mode
UNIFORM_DENSITY, UNIFORM_MOST = 400, 1_000_000  # particles a square metre, and in all, of a uniform cloud
ROOMY = 0.04  # metres of spread, as a scan leaves, beyond which the least count grows
KLD_QUANTILE = 2.326  # 99% confidence


class MonteCarlo:
    """A cloud of poses in the map's local frame. A step is `predict`, `update`, `estimate`, `resample`."""

    def __init__(self, grid: OccupancyGrid, settings: Settings, threads: int | None = None) -> None:
        self.walls = walls_of(grid)
        self.wall_depth = grid.resolution / 2
        """How far a wall's true surface lies behind the edge of its first cell, in metres."""
        self._settings, self._threads = settings.filter, thread_count(threads)
        self._sensor = (BeamModel if settings.filter.sensor_model == "beam" else LikelihoodField)(
            self.walls, settings.laser
        )
        self._motion = odometry_model(settings.motion)
        self._rng = np.random.default_rng(settings.seed)
        half = motion_noise(settings.motion, self._rng, cloud.POOL // 2).astype(np.float32)
        self._pool = np.hstack([half, -half, half, -half])[:, : cloud.POOL + cloud.BLOCK].copy()  # mirrored: no drift
        self._key = int(self._rng.integers(2**61))
        self._bins = np.zeros(0 if settings.filter.particles else cloud.BIN_SLOTS + 1, np.uint8)
        self._covariance = np.zeros((3, 3))
        self._weights: Array = np.empty(0, np.float32)
        self.place(np.zeros((3, 1)))

    def place(self, poses: Array) -> None:
        """Start from these equally likely poses (3, n), in the local frame."""
        self.poses = np.ascontiguousarray(poses, np.float32)
        count = self.poses.shape[1]
        if count != len(self._weights):
            self._spans, self._span_table = _spans(count)
            self._log_weights, self._weights = np.empty(count, np.float32), np.empty(count, np.float32)
            self._statistics, self._shares = np.empty((len(self._spans), cloud.STATISTICS)), np.empty(len(self._spans))
        self._log_weights.fill(0)
        self._weighted = self._described = False

    def scatter(self, pose: Pose, position_std: float, yaw_std: float) -> None:
        """Start from a Gaussian cloud about a pose in the local frame."""
        self.scatter_as(pose, np.diag([position_std, position_std, yaw_std]) ** 2)

    def scatter_as(self, pose: Pose, covariance: Array) -> None:
        noise = self._rng.standard_normal((3, self._settings.particles or self._settings.max_particles))
        self.place(np.array(pose)[:, None] + square_root(covariance).T @ noise)

    def scatter_everywhere(self) -> None:
        """Start from a uniform cloud over free space."""
        rows, columns = np.nonzero(self.walls.open)
        size = self.walls.grid.resolution
        by_area = min(int(len(rows) * size**2 * UNIFORM_DENSITY), UNIFORM_MOST)
        count = self._settings.particles or max(by_area, self._settings.max_particles)
        cell, (u, v, w) = self._rng.integers(len(rows), size=count), self._rng.random((3, count))
        self.place(np.array([(columns[cell] + u) * size, (rows[cell] + v) * size, (2 * w - 1) * np.pi]))

    def predict(self, step: Pose, travel: tuple[float, float] | None = None, *, checked: bool = False) -> None:
        """Move by an odometry step. `travel` is the metres driven and radians turned, if more than the step shows.

        A step that is `checked` against the scans is known not to have slipped.
        """
        if self._weighted:
            self.resample()
        noise = (*(travel or (math.hypot(step[0], step[1]), abs(step[2]))), float(not checked))
        self._key += 1
        # A particle moves in under a nanosecond, so waking a thread would cost more than it saves.
        cloud.propagate(self.poses, step, noise, self._motion, self._pool, self._key)
        self._described = False

    def update(self, scan: Scan, strength: float = 1.0, taken_at: Pose | None = None) -> None:
        """Weigh by a scan. Neighbouring beams share their errors, so together they count as `independent_beams`.

        `taken_at` is where the base was at an earlier scan, as seen from where it is.
        """
        beams = pick_beams(scan, self._settings.beams, misses=self._sensor.uses_misses)
        if not beams.shape[1]:
            return
        beams = beams if taken_at is None else moved_beams(beams, taken_at)
        power = strength * min(1.0, self._settings.independent_beams / beams.shape[1])
        if self._weighted and len(self._spans) > 1:
            self._log_weights[:] = np.log(self.weights.clip(1e-37))

        def weigh(i: int) -> None:
            self._sensor.score(self.poses, self._spans[i], beams, scan.laser, self.wall_depth, power, self._log_weights)
            self._describe(i)

        self._each(weigh)
        self._combine()
        self._weighted = True

    def estimate(self) -> Mode:
        """The dominant mode, in the local frame."""
        self._catch_up()
        covariance = self._covariance
        if covariance.item(0) + covariance.item(4) + covariance.item(8) < COMPACT:
            return Mode(self._mean, covariance.copy(), 1.0)
        return dominant_mode(self.poses, self.weights)

    def resample(self) -> None:
        """Draw a new, equally weighted cloud, as large as its spread calls for."""
        self._catch_up()
        count = self._settings.particles or self._kld_count()
        if self._settings.resampling == "multinomial":
            self.place(self.poses[:, multinomial_resample(self.weights, self._rng, count)])
            return
        drawn, spans = np.empty((3, count), np.float32), self._span_table
        self._key += 1
        self._each(lambda i: cloud.redraw(self.poses, spans, i, self._weights, self._shares, self._key, drawn))
        self.place(drawn)

    @property
    def weights(self) -> Array:
        """The particles' weights, which sum to 1."""
        self._catch_up()
        return self._weights * np.repeat(self._shares, np.diff(self._span_table)[:, 0])

    def _kld_count(self) -> int:
        """Fox's bound on the particles that keep the sampling error under `kld_error`."""
        # Bins share slots once there are many, so undo the expected collisions.
        filled = min(self._occupied, cloud.BIN_SLOTS - 1) / cloud.BIN_SLOTS
        freedom = max(-cloud.BIN_SLOTS * math.log1p(-filled) - 1, 1.0)
        term = 2 / (9 * freedom)
        bound = freedom / (2 * self._settings.kld_error) * (1 - term + math.sqrt(term) * KLD_QUANTILE) ** 3
        most = max(self._settings.max_particles, self.poses.shape[1])  # a uniform cloud may stay large until it settles
        # Along a bare corridor no scan renews the cloud, and a small one would shrink and wander by chance.
        spread = math.sqrt(max(self._covariance.item(0) + self._covariance.item(4), 0.0))
        return min(int(max(bound, self._settings.min_particles * min(max(spread / ROOMY, 1), 10))), most)

    def _each(self, work: Callable[[int], None]) -> None:
        if len(self._spans) == 1:
            work(0)
        else:
            in_threads(work, range(len(self._spans)), self._threads)

    def _describe(self, i: int) -> None:
        cloud.describe(self.poses, self._spans[i], self._log_weights, self._weights, self._statistics[i], self._bins)

    def _combine(self) -> None:
        self._mean, self._occupied = cloud.combine(
            self.poses, self._statistics, self._bins, self._shares, self._covariance
        )
        self._described = True

    def _catch_up(self) -> None:
        if not self._described:
            self._each(self._describe)
            self._combine()


@lru_cache(maxsize=1024)
def _spans(count: int) -> tuple[list[tuple[int, int]], Array]:
    """Equal spans that depend on the count alone; an even number of them, unless one is enough."""
    parts = 1 if count <= SPAN // 4 else 2 * math.ceil(count / (2 * SPAN))
    spans = [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    return spans, np.array(spans)
