"""A localization as a ROS 2 bag that Foxglove and RViz show as they would a live localizer."""

from math import isfinite
from typing import Any

import numpy as np

from wayfix.console import progress
from wayfix.core.scans import AT_REST, LaserLog
from wayfix.core.status import LOST, STATUSES
from wayfix.geometry.se2 import between, compose
from wayfix.geometry.se3 import in_space
from wayfix.io.ros.messages import StampedTransform
from wayfix.io.ros.writer import BagWriter, recorded
from wayfix.localization.run import CAUSES, LocalizationRun
from wayfix.maps.grid import OccupancyGrid
from wayfix.typedefs import FilePath, Pose

_message = BagWriter.message


def write_replay_bag(folder: FilePath, run: LocalizationRun, scans: LaserLog, grid: OccupancyGrid) -> None:
    """Write /map, /pose, /particles, /status and map to odom, beside the scans and odometry.

    While the robot is lost there is no pose and no map to odom. With no odometry, tf leads from map to the base.
    """
    clouds = {snapshot.row: snapshot.particles for snapshot in run.snapshots}
    corrections = np.column_stack(compose(run.poses.T, between(run.odometry.T, AT_REST))).tolist()
    said, has_odometry = None, np.isfinite(run.odometry).any()
    with BagWriter(folder) as bag:
        bag.write("/map", run.t.min(), _map(run.t.min(), grid), latched=True)
        for row, scan in enumerate(progress(recorded(bag, scans), "Writing the bag", len(run.t))):
            t = scan.t
            if (state := (run.status[row], run.cause[row])) != said:
                words, said = f"{STATUSES[state[0]]}: {CAUSES[state[1]].value}".removesuffix(": "), state
                bag.write("/status", t, _message("std_msgs/msg/String", data=words), latched=True)
            if row in clouds:
                header, poses = bag.header(t, "map"), [_pose(particle) for particle in clouds[row].tolist()]
                bag.write("/particles", t, _message("geometry_msgs/msg/PoseArray", header=header, poses=poses))
            if run.status[row] == LOST:
                continue
            bag.estimate("/pose", t, "map", run.poses[row].tolist(), run.covariances[row])
            if isfinite(sum(corrections[row])):
                bag.transforms([StampedTransform(t, "map", "odom", in_space(corrections[row]))])
            elif not has_odometry:
                bag.transforms([StampedTransform(t, "map", "base_link", in_space(run.poses[row].tolist()))])


def _pose(pose: Pose) -> Any:
    x, y, z, qx, qy, qz, qw = in_space(pose)
    return _message(
        "geometry_msgs/msg/Pose",
        position=_message("geometry_msgs/msg/Point", x=x, y=y, z=z),
        orientation=_message("geometry_msgs/msg/Quaternion", x=qx, y=qy, z=qz, w=qw),
    )


def _map(t: float, grid: OccupancyGrid) -> Any:
    header, (height, width) = BagWriter.header(t, "map"), grid.cells.shape
    layout = {"resolution": grid.resolution, "width": width, "height": height, "origin": _pose(grid.origin)}
    info = _message("nav_msgs/msg/MapMetaData", map_load_time=header.stamp, **layout)
    return _message("nav_msgs/msg/OccupancyGrid", header=header, info=info, data=grid.cells.ravel())
