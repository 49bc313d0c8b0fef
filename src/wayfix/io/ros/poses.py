"""Poses that a bag recorded: another localizer's track, a simulator's truth, and the start that a user clicked."""

from collections import deque

import numpy as np

from wayfix.console import notices
from wayfix.core.scans import GivenPose
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se3 import compose, planar
from wayfix.io.ros.bag import Bag
from wayfix.io.ros.discovery import find_robot, first_messages, is_unstamped, tf_topics
from wayfix.io.ros.messages import PLANAR_AXES, StampedTransform, is_valid
from wayfix.io.ros.tf import TF_TYPES, Chain, Tree
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.matrix3 import turning
from wayfix.settings.log import LogSettings

LATEST_CLICK = 10.0
"""Seconds by which a pose may come after its stamp: as long as tf remembers."""
_POSE_TYPES = ("PoseStamped", "PoseWithCovarianceStamped")


def recorded_track(bag: Bag, topic: str, settings: LogSettings) -> Trajectory:
    """The poses on a topic by their header stamps; for a tf topic, those of the base in the map frame."""
    topic = bag.topic(topic, *_POSE_TYPES, "Odometry", *TF_TYPES)
    if topic in bag.topics_of(*TF_TYPES):
        rows = _map_to_base(bag, topic, settings)
    else:
        valid = [
            (pose.t, recorded, *planar(pose.transform))
            for _, recorded, pose in bag.messages([topic])
            if is_valid(pose.transform)
        ]
        stamped = len(valid) == 1 or any(row[0] for row in valid)
        rows = [(row[0 if stamped else 1], *row[2:]) for row in valid]
    if not rows:
        raise InputError(f"{bag.path}: {topic} holds no finite pose")
    table = np.array(rows)
    return Trajectory(table[:, 0], table[:, 1:])


def _map_to_base(bag: Bag, topic: str, settings: LogSettings) -> list[tuple[float, ...]]:
    """A pose at each step of odometry, under the newest correction: what the robot believed at the time."""
    robot = find_robot(bag, settings)
    base, tree = robot.odometry.route[-1], Tree()
    tree.edges = dict(robot.tree.edges)
    for _, _, found in bag.messages([topic]):
        for stamped in found:
            tree.add_moving(stamped)
    above = tree.routes(base, upwards=True)
    frame = next(filter(_is_map, above), list(above)[-1])
    chain = Chain(tree, above[frame][::-1])
    if frame == robot.odometry.frame or not chain.moving:
        raise InputError(f"{bag.path}: {topic} does not place {base} in a map frame; {bag.contents()}")
    driver = next((edge for edge in chain.moving if edge[0] == robot.odometry.frame), chain.moving[0])
    unheard = set(chain.moving)
    rows: list[tuple[float, ...]] = []
    for _, _, found in bag.messages([topic]):
        for t, parent, child, transform, _, _ in found:
            chain.update((parent, child), transform)
            unheard.discard((parent, child))
            if (parent, child) == driver and not unheard:
                rows.append((t, *planar(chain.transform)))
    return rows


def initial_poses(bag: Bag) -> list[GivenPose]:
    """Each pose on /initialpose, moved into the map's frame by tf as it stood when the pose was recorded.

    A message's own stamp is often zero, or by another machine's clock. Unless it lies just before the newest scan's,
    the pose holds at that scan.
    """
    topics = sorted((name for name in bag.topics_of(*_POSE_TYPES) if name.endswith("/initialpose")), key=len)[:1]
    scans = sorted(bag.topics_of("LaserScan"), key=len)[:1]
    clicks = [(recorded, pose) for _, recorded, pose in bag.messages(topics) if is_valid(pose.transform)]
    (static, moving), tree = tf_topics(bag, scans[0]), Tree()
    if any(not _is_map(pose.parent or "map") for _, pose in clicks):
        for _, _, found in bag.messages(static):
            for stamped in found:
                tree.add_static(stamped)
    else:
        moving = []
    head = first_messages(bag, scans[0])
    unstamped = is_unstamped(head)
    messages, newest, poses = bag.messages([*scans, *moving]), head[0][0] if unstamped else head[0][1].t, []
    pending = next(messages, None)
    for clicked, pose in clicks:
        while pending and pending[1] <= clicked:
            if pending[0] in scans:
                newest = pending[1] if unstamped else pending[2].t
            else:
                tree.edges |= {(one.parent, one.child): one.transform for one in pending[2]}
            pending = next(messages, None)
        try:
            given = given_pose(pose, tree, next(filter(_is_map, [pose.parent or "map", *tree.frames()]), "map"))
            poses.append(given if 0 < newest - pose.t < LATEST_CLICK else given._replace(t=newest))
        except InputError as fault:
            notices.warning(f"{bag.path}: {fault}")
    if not poses:
        raise InputError(f"{bag.path}: no pose on /initialpose in the map's frame; give the start as X,Y,YAW")
    return poses


def given_pose(message: StampedTransform, tree: Tree, map_frame: str) -> GivenPose:
    """A pose message in `map_frame`. One that names no frame is in it already."""
    frame = message.parent or map_frame
    if (route := tree.routes(map_frame).get(frame)) is None:
        raise InputError(f"an initial pose is left out, as tf does not join its frame {frame} to {map_frame}")
    into = Chain(tree, route).transform
    covariance = None
    if message.covariance is not None and np.isfinite(message.covariance).all() and message.covariance.any():
        turn = np.reshape(turning(planar(into)[2]), (3, 3))
        covariance = turn @ message.covariance.reshape(6, 6)[PLANAR_AXES] @ turn.T
    return GivenPose(message.t, planar(compose(into, message.transform)), covariance)


def recorded_map(bag: Bag) -> OccupancyGrid:
    """The last message on /map, since a map that was being built is then at its fullest."""
    topics = sorted((name for name in bag.topics_of("OccupancyGrid") if name.endswith("/map")), key=len)[:1]
    if not topics:
        raise InputError(f"{bag.path}: no map is given, and none is recorded on /map; give one with --map")
    return deque(bag.messages(topics), 1)[0][2]


def _is_map(frame: str) -> bool:
    return frame.split("/")[-1] == "map"
