"""Work out from a bag which topics and frames describe its robot."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from wayfix.errors import InputError, way_out
from wayfix.geometry.se2 import between
from wayfix.geometry.se3 import planar
from wayfix.io.ros.bag import Bag
from wayfix.io.ros.messages import ScanMessage, StampedTransform
from wayfix.io.ros.stream import MAX_TILT_DEG, MOUNT_STEP, NOT_JOINED, OdometrySource, is_level
from wayfix.io.ros.tf import TF_TYPES, Chain, Tree
from wayfix.settings.log import LogSettings

_SURVEY_SECONDS = 3.0
"""By then every steady publisher of tf has been heard."""
_BASE = re.compile(r"(^|[/_])base(_link|_footprint)?$")
_NO_SENSOR = re.compile(r"truth|(^|[/_])(gt|mocap|vicon|optitrack|amcl)($|[/_])", re.IGNORECASE)
_FROM_GPS = re.compile(r"gps|gnss|navsat|utm|global|(^|[/_])map($|[/_])", re.IGNORECASE)


@dataclass(frozen=True)
class RobotFrames:
    tree: Tree
    tf_topics: list[str]
    """The moving ones."""
    odometry: OdometrySource
    lasers: dict[str, list[str]]
    """For each scan topic, the frames that lead from the base to its laser."""
    left_out: dict[str, str]
    """Scan topics that are not used, and why."""
    unstamped: set[str]
    """Topics whose headers carry no time."""


def find_robot(bag: Bag, settings: LogSettings) -> RobotFrames:
    """Read the start of the bag, or as much of tf as it takes to join the laser to odometry."""
    topics = [bag.topic(name, "LaserScan") for name in settings.scan_topics or ()] or sorted(
        bag.topics_of("LaserScan"),
        key=lambda name: (not name.endswith("/scan"), "rear" in name or "back" in name, len(name)),
    )
    if not topics:
        raise InputError(f"{bag.path}: no LaserScan messages; {bag.contents()}")
    if settings.mount and len(topics) > 1 and settings.scan_topics:
        raise InputError(f"{bag.path}: one mount cannot serve {' and '.join(topics)}; give one --scan-topic")
    static, moving = tf_topics(bag, topics[0])
    sources = sensor_topics(bag, "Odometry")
    if settings.odometry_topic:
        named = bag.topic(settings.odometry_topic, "Odometry", *TF_TYPES)
        sources, moving = ([named], moving) if named in bag.topics_of("Odometry") else ([], [named])
    unstamped: set[str] = set()

    def first(topic: str) -> tuple[float, Any]:
        if is_unstamped(head := first_messages(bag, topic)):
            unstamped.add(topic)
        return head[0]

    scans = {topic: first(topic) for topic in topics}
    poses = {topic: first(topic)[1] for topic in sources}
    tree = Tree()
    for topic in static:
        for _, _, found in bag.messages([topic]):
            for stamped in found:
                tree.add_static(stamped)

    def robot() -> RobotFrames:
        odometry = _odometry(bag, settings, tree, topics[0], scans[topics[0]][1].frame, poses)
        lasers, left_out = _lasers(bag, settings, tree, odometry, {name: scan for name, (_, scan) in scans.items()})
        return RobotFrames(tree, moving, odometry, lasers, left_out, unstamped)

    for topic in moving:
        due, wait = max(recorded for recorded, _ in scans.values()) + _SURVEY_SECONDS, _SURVEY_SECONDS
        for _, recorded, found in bag.messages([topic]):
            for stamped in found:
                tree.add_moving(stamped)
            if recorded > due:
                due, wait = recorded + wait, 2 * wait
                try:
                    if (so_far := robot()).odometry.frame and NOT_JOINED not in so_far.left_out.values():
                        break
                except InputError:  # what is missing may yet be published
                    continue
    return robot()


def sensor_topics(bag: Bag, kind: str) -> list[str]:
    """The topics of a type, less those named like truth, and less odometry that is corrected from outside and jumps."""
    found = [name for name in bag.topics_of(kind) if not _NO_SENSOR.search(name)]
    return [name for name in found if kind != "Odometry" or not _FROM_GPS.search(name)]


def first_messages(bag: Bag, topic: str) -> list[tuple[float, Any]]:
    """Enough of a topic's messages for `is_unstamped`, each after its time of recording."""
    head = [(recorded, message) for _, recorded, message in islice(bag.messages([topic]), 3)]
    if not head:
        raise InputError(f"{bag.path}: the bag is damaged; its index counts messages on {topic} that are not there")
    return head


def is_unstamped(head: list[tuple[float, Any]]) -> bool:
    """One stamp of zero may be the start of a simulated clock."""
    return len(head) > 1 and not any(message.t for _, message in head)


def tf_topics(bag: Bag, beside: str) -> tuple[list[str], list[str]]:
    """The static and the moving tf topics of the robot that publishes the topic `beside`."""
    topics = [name for name in bag.topics_of(*TF_TYPES) if name.endswith(("/tf", "/tf_static"))]
    own = [name for name in topics if beside.startswith(name[: name.rindex("/") + 1])]
    if not own and len({name[: name.rindex("/")] for name in topics}) == 1:
        own = topics
    return [name for name in own if name.endswith("static")], [name for name in own if name.endswith("tf")]


def _odometry(
    bag: Bag, settings: LogSettings, tree: Tree, scan_topic: str, laser: str, poses: dict[str, StampedTransform]
) -> OdometrySource:
    """tf comes first, since it is what the robot itself went by, where several topics may compete."""
    wanted = settings.odometry_frame and settings.odometry_frame.lstrip("/")
    poses = {topic: pose for topic, pose in poses.items() if wanted in (None, pose.parent)}
    moving = [edge for edge, count in tree.heard.items() if count]
    above = tree.routes(laser, upwards=True)
    edges = [(frame, route[-2]) for frame, route in above.items() if len(route) > 1]
    if settings.mount:  # tf need not reach the laser then
        edges += sorted(moving, key=lambda edge: not _BASE.search(edge[1]))
    edges = [edge for edge in edges if edge in moving or wanted]
    found = [edge for edge in edges if (edge[0] == wanted if wanted else "odom" in edge[0].lower())]
    if not (found or wanted or poses):
        found = [(a, b) for a, b in edges if _BASE.search(b) and not _BASE.search(a) and "map" not in a.lower()]

    topic = None
    if found and not (settings.odometry_topic and poses):
        frame, child = found[0]
    elif poses:
        near = tree.routes(laser)
        topic = min(
            poses,
            key=lambda name: (
                not scan_topic.startswith(name[: name.index("/", 1) + 1] if "/" in name[1:] else "/"),
                poses[name].child not in near,
                "odom" not in poses[name].parent,
                "filtered" not in name,
                len(name),
            ),
        )
        frame, child = poses[topic].parent, poses[topic].child
        child = child or next(filter(_BASE.search, above), list(above)[-1])
    else:
        loose = [parent for parent, _ in moving if "odom" in parent.lower()]
        if loose and not wanted:
            raise _no_mount(bag, tree, loose[0], laser)
        if not (wanted or settings.odometry_topic):
            base = settings.base_frame.lstrip("/") if settings.base_frame else next(filter(_BASE.search, above), laser)
            return OdometrySource(None, "", [base])
        frames = f"tf has the frames {', '.join(tree.frames()[:30])}" if tree.edges else "no tf"
        raise InputError(
            f"{bag.path}: no odometry{f' in the frame {wanted}' if wanted else ''} on an Odometry topic or tf; "
            f"give --odom-topic or --odom-frame; {frames}; {bag.contents()}"
        )

    reach = tree.routes(child, avoid=[frame])
    base = settings.base_frame.lstrip("/") if settings.base_frame else next(filter(_BASE.search, reach), child)
    if topic is None:
        reach = tree.routes(frame) if base not in reach else {base: [frame, *reach[base]]}
    elif child not in tree.frames():
        reach = {base: [base]}  # nothing says otherwise: the topic describes the base
    if base not in reach:
        raise InputError(f"{bag.path}: tf does not join the base frame {base} to {child}; {way_out(base, reach)}")
    if topic is None and not Chain(tree, reach[base]).moving:
        raise InputError(f"{bag.path}: tf has no motion between {frame} and {base}; give --odom-frame")
    return OdometrySource(topic, frame, reach[base])


def _lasers(
    bag: Bag, settings: LogSettings, tree: Tree, odometry: OdometrySource, scans: dict[str, ScanMessage]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    base, first = odometry.route[-1], next(iter(scans))
    # Through the odometry frame lie other robots, but also a twin of the base that some robots publish.
    reach = tree.routes(base, avoid=[odometry.frame])
    twins = tree.routes(base) if settings.base_frame else {}
    lasers: dict[str, list[str]] = {}
    left_out = {}
    for topic, scan in scans.items():
        route = reach.get(scan.frame) or (twins.get(scan.frame) if topic == first else None)
        chosen = bool(settings.scan_topics)
        if settings.mount and topic == first:
            lasers[topic] = route or [base]
        elif settings.mount:
            left_out[topic] = f"the mount given is that of {first}"
        elif route is None:
            if chosen or topic == first:
                raise _no_mount(bag, tree, base, scan.frame)
            left_out[topic] = NOT_JOINED
        elif not is_level(Chain(tree, route).transform):
            left_out[topic] = f"it is tilted by more than {MAX_TILT_DEG}°"
        elif not chosen and tf_topics(bag, topic) != tf_topics(bag, first):
            left_out[topic] = "it is another robot's"
        elif not chosen and (same := [name for name in lasers if _same_place(tree, lasers[name], route)]):
            left_out[topic] = f"it is the laser of {same[0]} again"
        else:
            lasers[topic] = route
    merged = [topic for topic, route in lasers.items() if route == [base]]
    if merged and len(lasers) > 2 and not settings.scan_topics:
        left_out[merged[0]] = "it seems to merge the others in the base's frame"
        del lasers[merged[0]]
    if not lasers or (settings.scan_topics and left_out):
        topic, cause = next(iter(left_out.items()))
        raise InputError(f"{bag.path}: {topic} cannot be used, as {cause}; if tf is wrong, give --mount")
    return lasers, left_out


def _same_place(tree: Tree, route: list[str], other: list[str]) -> bool:
    a, b = (planar(Chain(tree, each).transform) for each in (route, other))
    return bool(np.abs(between(a, b)).max() < MOUNT_STEP)


def _no_mount(bag: Bag, tree: Tree, base: str, laser: str) -> InputError:
    frames = f"tf has {', '.join(tree.frames()[:30])}" if tree.edges else "the bag has no tf"
    return InputError(
        f"{bag.path}: tf does not give the laser's mount, from {base} to {laser or 'an unnamed frame'} ({frames}); "
        "give it with --mount X,Y,YAW, or name the --base-frame"
    )
