"""How a simulated robot follows a route: along each leg's line, with a turn on the spot at each corner."""

import numpy as np

from wayfix.geometry.se2 import between, wrap
from wayfix.planning.robot import Robot
from wayfix.planning.route import Route
from wayfix.typedefs import Array

LOOK_AHEAD = 0.3  # metres along the leg to the point that a robot steers for
TURN_STEP = 0.4  # radians between scans; a wheeled robot that needs more turns on the spot
XY_TOLERANCE = 0.03  # metres before a corner at which the robot believes that it is there
YAW_TOLERANCE = 0.03  # radians from the goal's yaw, likewise


class Followers:
    """Robots on one route, each steering by its own estimate. Arrays have a row for each."""

    def __init__(self, robot: Robot, route: Route, count: int) -> None:
        planner, overhang = robot.planner, np.abs(robot.footprint.overhangs).max()
        self.stride = max(planner.speed / planner.optics.rate, robot.settings.filter.update_distance, 0.01)
        """The most metres of a step."""
        self.most_turn = min(TURN_STEP, self.stride / robot.footprint.radius) if overhang else TURN_STEP
        # Steering for a nearer point would swing the robot's ends further out than the error that it corrects.
        self._look_ahead, self._wheeled, self._route = max(LOOK_AHEAD, self.stride, overhang), robot.wheeled, route
        legs = np.diff(route.corners, axis=0)
        self._lengths, self._distances = np.hypot(*legs.T), route.distances
        self._ways, self._begins = legs / self._lengths.clip(1e-12)[:, None], np.append(0, self._lengths.cumsum())
        self._legs = np.zeros(count, int)
        self._there = np.zeros(count, bool)
        self.rows = np.zeros(count, int)
        """The row of the route that each believes is nearest."""

    def steps(self, estimates: Array) -> tuple[Array, Array]:
        """Each one's next step (n, 3) in its own frame, and whether it believes that it is done."""
        route, last = self._route, len(self._lengths) - 1
        while True:
            origins, ways, lengths = route.corners[self._legs], self._ways[self._legs], self._lengths[self._legs]
            along = ((estimates[:, :2] - origins) * ways).sum(axis=1)
            ended = along > lengths - XY_TOLERANCE
            if not (onward := ended & (self._legs < last)).any():
                break
            self._legs += onward
        on_line = np.hypot(*(origins + along.clip(None, lengths)[:, None] * ways - estimates[:, :2]).T) < LOOK_AHEAD
        self._there |= ended & on_line
        driven = self._begins[self._legs] + along.clip(0, lengths)
        self.rows = np.rint(np.interp(driven, self._distances, np.arange(len(self._distances)))).astype(int)

        # One that is far off the line makes for the leg itself, not for where its line goes on.
        aim = np.minimum(along + self._look_ahead, np.where(on_line, np.inf, lengths))
        yaws = route.poses[np.where(self._there, -1, np.minimum(self.rows + 1, len(route.poses) - 1)), 2]
        targets = np.column_stack([origins + aim[:, None] * ways, yaws])
        strides = np.where(on_line, (lengths - along).clip(0, self.stride), self.stride)
        steps = steer(estimates, targets, strides, self._wheeled, self.most_turn)
        turns = wrap(yaws - estimates[:, 2])[self._there]
        steps[self._there] = np.outer(turns.clip(-self.most_turn, self.most_turn), [0, 0, 1])
        return steps, self._there & (np.abs(steps[:, 2]) < min(YAW_TOLERANCE, self.most_turn))


def steer(
    estimates: Array, targets: Array, stride: Array | float, wheeled: bool, most_turn: float = TURN_STEP
) -> Array:
    """The steps (n, 3), each in its robot's frame and at most `stride` long, that lead from estimates to targets."""
    ahead, left, turn = between(estimates.T, targets.T)
    bearing, distance = np.arctan2(left, ahead), np.minimum(np.hypot(ahead, left), stride)
    if wheeled:
        turn, distance = bearing, distance * (np.abs(bearing) <= most_turn)
    return np.column_stack(
        [distance * np.cos(bearing), distance * np.sin(bearing), wrap(turn).clip(-most_turn, most_turn)]
    )
