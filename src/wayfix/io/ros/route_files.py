"""A route in the two forms that Nav2 takes: a nav_msgs/Path, and the waypoints of its RViz panel. Both are YAML."""

import json
from pathlib import Path

import numpy as np

from wayfix.geometry.rotations import from_yaw
from wayfix.planning.route import Route
from wayfix.typedefs import Array

PATH_STEP = 0.05  # metres: Nav2's controllers expect a pose in about every cell of a costmap


def write_path(path: Path, route: Route, frame: str, verdict: str) -> None:
    """The message's fields, as the ros2 command takes them. A stamp of zero asks tf for its newest transform."""
    header = f"header: {{stamp: {{sec: 0, nanosec: 0}}, frame_id: {json.dumps(frame)}}}"
    lines = [f"# nav_msgs/msg/Path. {verdict}", header, "poses:"]
    for x, y, z, w in _with_quaternions(route.resampled(PATH_STEP)):
        position, orientation = f"x: {x:.4f}, y: {y:.4f}, z: 0.0", f"x: 0.0, y: 0.0, z: {z:.6f}, w: {w:.6f}"
        lines.append(f"- {{{header}, pose: {{position: {{{position}}}, orientation: {{{orientation}}}}}}}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_waypoints(path: Path, route: Route, verdict: str) -> None:
    """Each corner after the start. `Nav2Panel::handleGoalLoader` takes them in the file's order, with w first."""
    lines = [f"# Waypoints for Nav2's RViz panel. {verdict}", "waypoints:"]
    for number, (x, y, z, w) in enumerate(_with_quaternions(route.poses[route.corner_rows[1:]])):
        lines += [f"  waypoint{number}:", f"    pose: [{x:.4f}, {y:.4f}, 0.0]"]
        lines.append(f"    orientation: [{w:.6f}, 0.0, 0.0, {z:.6f}]")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _with_quaternions(poses: Array) -> list[list[float]]:
    """Rows of x, y, and the z and w of the turn about the vertical."""
    return np.column_stack([poses[:, :2], *from_yaw(poses[:, 2])[2:]]).tolist()
