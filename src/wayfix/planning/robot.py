"""A robot on a map, as a planner sees it: where it fits, how it drifts and what it senses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, within_limit
from wayfix.maps.grid import OccupancyGrid
from wayfix.models.odometry import odometry_model
from wayfix.numerics.arrays import as_covariance
from wayfix.numerics.threads import in_threads
from wayfix.planning.footprint import Footprint
from wayfix.planning.free_space import FreeSpace
from wayfix.planning.landmark_information import LandmarkInformation
from wayfix.planning.laser_information import LaserInformation
from wayfix.planning.polygon_space import PolygonSpace
from wayfix.planning.safety import Limits, crowding
from wayfix.planning.steps import Steps, cut, standing
from wayfix.planning.transfer import STRETCH, WIDTH, fold
from wayfix.settings.file import Settings, resolve
from wayfix.typedefs import Array

UNSTATED = {
    "motion": {
        "along_std": 0.05, "across_std": 0.02, "yaw_std": 0.04, "turn_std": 0.0, "turn_slip_std": 0.0, "slip_chance": 0,
    },
    "start": {"position_std": 0.05, "yaw_std": 0.02},
}  # fmt: skip
"""What a plan assumes: a known start, and only the three noises that `--drift` sets."""
CHUNK = 8192  # steps that a thread takes at a time
MAX_STEPS = 20_000_000
NO_ROWS = np.zeros((0, WIDTH))


def for_planning(settings: Settings) -> Settings:
    """`settings`, with UNSTATED for the drift and the prior that they leave out."""
    stated = settings.model_dump(exclude_unset=True)
    pairs = [(name, key, value) for name, table in UNSTATED.items() for key, value in table.items()]
    return resolve(settings, {f"{name}.{key}": value for name, key, value in pairs if key not in stated.get(name, ())})


class Edges(NamedTuple):
    """n one-way edges with their transfer functions."""

    pairs: Array
    """The nodes that each leaves and reaches, (n, 2)."""
    lengths: Array
    tolls: Array
    """Lengths, with the metres that pass near a wall counted up to twice."""
    headings: Array
    """Yaw on leaving and on arriving, (n, 2)."""
    counts: Array
    """How many rows of `table` each has."""
    table: Array
    more: Array
    """Further rows of the table, kept apart so that a query need not copy a whole roadmap's."""

    def __add__(self, other: "Edges") -> "Edges":  # type: ignore[override]
        joined = map(np.concatenate, zip(self[:-2], other[:-2], strict=True))
        return Edges._make([*joined, self.table, np.vstack([self.more, other.table, other.more])])

    def bare(self) -> "Edges":
        """The same edges, knowing their length and headings alone."""
        return self._replace(tolls=self.lengths, counts=0 * self.counts, table=NO_ROWS, more=NO_ROWS)


class Robot:
    """Nodes are rows of x, y and the yaw at which a quadrotor looks there. A wheeled robot faces along its edge."""

    def __init__(
        self,
        grid: OccupancyGrid,
        settings: Settings,
        landmarks: ArrayLike | None = None,
        keepout: OccupancyGrid | None = None,
        threads: int | None = None,
    ) -> None:
        if settings.planner.mount is None:
            settings = resolve(settings, {"planner.mount": settings.log.mount})
        self.stated = settings
        """As given. `settings` has UNSTATED filled in, which is too tight to hand on to a real robot's filter."""
        self.settings = settings = for_planning(settings)
        self.grid, self.planner, self.threads = grid, settings.planner, threads
        planner = self.planner
        if landmarks is None and planner.sensor == "camera":
            raise InputError("a camera needs landmarks to look at; give a table of their x and y with --landmarks")
        self.sensor = (
            LaserInformation(grid, settings) if landmarks is None else LandmarkInformation(grid, settings, landmarks)
        )
        self.landmarks = self.sensor.landmarks if isinstance(self.sensor, LandmarkInformation) else None
        horizon = max(planner.margin + planner.deviations * planner.max_std, planner.room)
        self.footprint = footprint = Footprint.of(planner)
        self.space = (
            FreeSpace(grid, footprint.radius, horizon, keepout)
            if footprint.corners is None
            else PolygonSpace(grid, footprint, horizon, keepout)
        )
        self.limits = Limits(planner.max_std, planner.deviations, planner.margin, planner.room, *footprint.overhangs)
        self.motion = odometry_model(settings.motion)._replace(distance_scale=1.0, turn_scale=1.0, turn_bias=0.0)
        """Only its noise: a route's steps are true ones."""
        self.spacing = max(planner.step, planner.speed / planner.optics.rate)
        self.wheeled = planner.vehicle == "wheeled"

    def prior(self, covariance: ArrayLike | None = None) -> Array:
        """A covariance of x, y and yaw as kernels take it, (1, 9); by default that of the settings' [start]."""
        start = self.settings.start
        usual = np.diag(np.square([start.position_std, start.position_std, start.yaw_std]))
        return (usual if covariance is None else as_covariance(covariance, "the prior", 3)).reshape(1, 9)

    def scan_information(self, poses: Array) -> Array:
        """The information (n, 3, 3) of one scan from each pose (n, 3)."""
        chunks = np.array_split(poses, len(poses) // CHUNK + 1)
        return np.vstack(in_threads(lambda part: self.sensor(standing(part)), chunks, self.threads)).reshape(-1, 3, 3)

    def headings(self, starts: Array, ends: Array) -> Array:
        """The first and last yaw (n, 2) of the legs between nodes (n, 3)."""
        headings, (dx, dy) = np.column_stack([starts[:, 2], ends[:, 2]]), (ends - starts).T[:2]
        if self.wheeled:
            headings[:] = np.where((dx != 0) | (dy != 0), np.arctan2(dy, dx), starts[:, 2])[:, None]
        return headings

    def legs(self, starts: Array, ends: Array) -> tuple[Steps, Array]:
        """The steps between nodes (n, 3), and each leg's first and last yaw (n, 2)."""
        headings = self.headings(starts, ends)
        first, last = np.column_stack([starts[:, :2], headings[:, 0]]), np.column_stack([ends[:, :2], headings[:, 1]])
        return cut(first, last, self.spacing, self.motion), headings

    def clearances(self, steps: Steps) -> Array:
        """For each step: its least gap, the free metres straight on, and x and y of its direction. Shape (s, 4)."""
        moves, after = steps.of_each_step(steps.moves), steps.poses[:, :2]
        ways = steps.poses[steps.first[:-1], 2] if self.wheeled else np.arctan2(steps.moves[:, 1], steps.moves[:, 0])
        ways, cos, sin = np.repeat([ways, np.cos(ways), np.sin(ways)], np.diff(steps.first), axis=1)
        return np.column_stack([*self.space.clearances(after - moves, after, ways), cos, sin])

    def edges(self, nodes: Array, pairs: Array, stretch: int = STRETCH) -> Edges:
        """Fold the steps from the first node of each pair to the second."""
        lengths = _lengths(nodes, pairs)
        steps_before = np.cumsum(lengths / self.spacing + 1)
        within_limit("filter steps on the roadmap (raise planner.step)", steps_before.max(initial=0), MAX_STEPS)

        def work(part: Array) -> tuple[Array, ...]:
            steps, headings = self.legs(nodes[part[:, 0]], nodes[part[:, 1]])
            clearances = self.clearances(steps)
            extra = np.add.reduceat(crowding(clearances[:, 0], self.planner.room), steps.first[:-1])
            table, counts = fold(steps, self.sensor(steps), clearances, stretch)
            return extra / np.diff(steps.first), headings, counts, table

        if not len(pairs):
            return self.bare_edges(nodes, pairs)
        chunks = np.split(pairs, np.flatnonzero(np.diff(steps_before // CHUNK)) + 1)
        parts = zip(*in_threads(work, chunks, self.threads), strict=True)
        extra, headings, counts, table = map(np.concatenate, parts)
        return Edges(pairs, lengths, lengths * (1 + extra), headings, counts, table, NO_ROWS)

    def bare_edges(self, nodes: Array, pairs: Array) -> Edges:
        """Edges that know their length and headings alone."""
        lengths, headings = _lengths(nodes, pairs), self.headings(nodes[pairs[:, 0]], nodes[pairs[:, 1]])
        return Edges(pairs, lengths, lengths, headings, np.zeros(len(pairs), np.int64), NO_ROWS, NO_ROWS)


def _lengths(nodes: Array, pairs: Array) -> Array:
    return np.hypot(*(nodes[pairs[:, 1], :2] - nodes[pairs[:, 0], :2]).T)
