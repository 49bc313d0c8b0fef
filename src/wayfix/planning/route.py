"""A route, with the uncertainty that a robot would have at every step of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import within_limit
from wayfix.geometry.polyline import leg_lengths, pieces
from wayfix.geometry.se2 import wrap
from wayfix.numerics.series import runs_of
from wayfix.planning.robot import Robot
from wayfix.planning.safety import risk, turn_risk
from wayfix.planning.search import Query
from wayfix.planning.transfer import filter_steps
from wayfix.planning.turns import turn_gaps
from wayfix.typedefs import Array

MAX_ROUTE_STEPS = 1_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Route:
    """A row for the start and for each filter step, corners included.

    Metres and radians, in the map's frame.

    >>> room = OccupancyGrid(np.pad(np.zeros((80, 120)), 1, constant_values=100), 0.05)
    >>> route = plan(room, (1, 1), (4, 1), objective="shortest", trials=0).route
    >>> round(route.length, 2), route.covariances.shape[1:]
    (3.0, (3, 3))
    """

    poses: Array
    """x, y and yaw, (n, 3). A wheeled robot's yaw points to the next row, and at the last is any `goal_yaw`."""
    covariances: Array
    """Of x, y and yaw, (n, 3, 3)."""
    gaps: Array
    """Metres from the robot's edge to the nearest wall on the way to each row and in turning there.

    They are measured only as far as safety can ask for.
    """
    risks: Array
    """At most 1 where the route is safe."""
    blocked: Array
    """Whether the robot does not fit somewhere on the way to each row."""
    corner_rows: Array
    """The rows at which the straight legs begin and end."""
    start_yaw: float
    """The way that the robot faces before it turns into the first leg."""

    @property
    def corners(self) -> Array:
        """x and y of the ends of the straight legs."""
        return self.poses[self.corner_rows, :2]

    @property
    def std(self) -> Array:
        """The expected root mean square error of position: the root of var_x + var_y."""
        return np.sqrt(self.covariances[:, 0, 0] + self.covariances[:, 1, 1])

    @property
    def distances(self) -> Array:
        """Metres driven to each row."""
        return np.append(0, leg_lengths(self.poses).cumsum())

    @property
    def length(self) -> float:
        """Metres."""
        return float(self.distances[-1])

    @property
    def unsafe(self) -> Array:
        """For each row, whether it is too uncertain for its gap, or blocked."""
        return (self.risks > 1 + 1e-9) | self.blocked

    @property
    def safe(self) -> bool:
        """Whether no row is unsafe."""
        return not self.unsafe.any()

    def resampled(self, step: float) -> Array:
        """Poses (m, 3) at most `step` metres apart, with every row among them. Each has the last row's yaw."""
        moves = np.diff(self.poses[:, :2], axis=0)
        counts = np.maximum(np.ceil(leg_lengths(self.poses) / step - 1e-9), 1).astype(int)
        rows, within = pieces(counts)
        shares, poses = within / counts[rows], self.poses[rows]
        poses[:, :2] += shares[:, None] * moves[rows]
        return np.vstack([poses, self.poses[-1]])

    def failures(self) -> list[dict[str, Any]]:
        """Each unsafe stretch: where along the route it lies, and its worst point."""
        bounds = runs_of(self.unsafe)
        distances, std, stretches = self.distances, self.std, []
        for first, last in bounds:
            row = first + np.argmax(self.risks[first:last] + 1e9 * self.blocked[first:last])
            place = {"from": distances[max(first - 1, 0)], "to": distances[last - 1], "x": self.poses[row, 0]}
            place |= {"y": self.poses[row, 1], "std": std[row], "gap": self.gaps[row], "risk": self.risks[row]}
            stretches.append({key: float(value) for key, value in place.items()} | {"blocked": bool(self.blocked[row])})
        return stretches

    def summary(self) -> dict[str, Any]:
        """The figures that summary.json holds of a route."""
        std = self.std
        figures = {"length": self.length, "goal_std": float(std[-1]), "worst_std": float(std[1:].max())}
        return figures | {"safe": self.safe, "failures": self.failures()}

    def __repr__(self) -> str:
        return f"Route({self.length:.1f} m, worst std {self.std[1:].max():.3f} m, {'safe' if self.safe else 'unsafe'})"


def route_through(robot: Robot, nodes: Array, prior: ArrayLike | None = None) -> Route:
    """Filter step by step along straight legs between nodes (n, 3), from a covariance as `Robot.prior` takes it."""
    return route_for(robot, nodes, Query(robot.planner.objective, robot.prior(prior)))


def route_for(robot: Robot, nodes: Array, query: Query) -> Route:
    """`route_through`, from a query's prior, and with turns from and to its yaws."""
    within_limit("filter steps on the route", leg_lengths(nodes).sum() / robot.spacing + len(nodes), MAX_ROUTE_STEPS)
    steps, headings = robot.legs(nodes[:-1], nodes[1:])
    (_, start, yaws), space, corners = query, robot.space, steps.first
    first, last = np.where(np.isnan(yaws), (headings[0, 0], headings[-1, 1]), yaws)
    before, after = np.append(first, headings[:, 1]), np.append(headings[:, 0], last)
    filtered = filter_steps(steps, robot.sensor(steps), np.array([before, after]), robot.motion, start)
    covariances = np.vstack([start, filtered])
    poses = np.vstack([nodes[0], steps.poses])
    poses[corners] = np.column_stack([nodes[:, :2], wrap(after)])

    # A step that only turns has no way of its own, so it is judged along that of the last one that moved.
    moving = steps.of_each_step(np.count_nonzero(steps.moves, axis=1) > 0)
    last_moving = np.maximum.accumulate(np.where(moving, np.arange(len(moving)), moving.argmax()))
    clearances = robot.clearances(steps)[last_moving]
    at_rest = space.clearances(nodes[[0, -1], :2], nodes[[0, -1], :2], np.array([first, last]))[0]
    gaps = np.append(at_rest[0], clearances[:, 0])
    risks = np.append(0, risk(covariances[1:].T, clearances.T, robot.limits))  # no route can change the start
    # A leg is tested whole, as the planner tested it; its steps then say where.
    blocked = steps.of_each_step(~space.clear(nodes[:-1, :2], nodes[1:, :2])) & moving
    blocked = np.append(False, blocked & ~space.clear(poses[:-1, :2], poses[1:, :2]) if blocked.any() else blocked)

    turns = space.turns(nodes[:, :2])
    asked = np.append(yaws[0], before[1:]), np.append(after[:-1], yaws[1])
    turning = turn_gaps(turns, *asked) if turns.tight.any() else np.full(len(nodes), np.inf)
    if turns.tight[-1] and not np.isnan(yaws[1]):  # no leg follows to measure where this turn ends
        turning[-1] = min(turning[-1], at_rest[1])
    at_corners = turn_risk(covariances[corners].T, turning, before, wrap(after - before), robot.limits)
    gaps[corners], risks[corners] = np.minimum(gaps[corners], turning), np.maximum(risks[corners], at_corners)
    blocked[corners] |= turning == 0
    return Route(poses, covariances.reshape(-1, 3, 3), gaps, risks, blocked, corners, float(first))
