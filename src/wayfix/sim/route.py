"""True paths for a simulated robot."""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.geometry import wrap
from wayfix.core.trajectory import Trajectory


def follow(waypoints: ArrayLike, speed: float = 0.5, turn_rate: float = 0.8, rate: float = 10.0) -> Trajectory:
    """Drive straight between waypoints (n, 2) and turn on the spot at each, with a pose `rate` times a second."""
    points = np.asarray(waypoints, dtype=float)
    legs = np.diff(points, axis=0)
    headings = np.unwrap(np.arctan2(legs[:, 1], legs[:, 0]))
    corners = np.column_stack([np.repeat(points, 2, axis=0)[1:-1], np.repeat(headings, 2)])
    moves = np.diff(corners, axis=0)
    times = np.append(0, np.cumsum(np.hypot(moves[:, 0], moves[:, 1]) / speed + np.abs(moves[:, 2]) / turn_rate))
    t = np.arange(int(times[-1] * rate) + 1) / rate
    x, y, yaw = (np.interp(t, times, column) for column in corners.T)
    return Trajectory(t, np.column_stack([x, y, wrap(yaw)]))
