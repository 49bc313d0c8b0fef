"""A bag as a laser log."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from statistics import median

from wayfix.core.pairing import Sample, with_odometry
from wayfix.core.scans import LaserLog, Scan
from wayfix.errors import InputError
from wayfix.geometry.se3 import planar, uprightness
from wayfix.io.ros.bag import Bag
from wayfix.io.ros.discovery import RobotFrames, find_robot
from wayfix.io.ros.stream import ANGLES, ScanStream
from wayfix.io.ros.tf import Chain
from wayfix.settings.log import LogSettings
from wayfix.typedefs import Array

MAX_CLOCK_GAP = 30.0
"""Seconds. No queue holds a message this long, so stamps further apart are of two clocks."""


def open_laser_bag(bag: Bag, settings: LogSettings) -> LaserLog:
    """The scans of a bag in the order recorded, with odometry at their header stamps."""
    robot = find_robot(bag, settings)
    uneven = [topic for topic in robot.lasers if topic + ANGLES in bag.topics_of("Float64MultiArray")]
    angles = {topic: next(bag.messages([topic + ANGLES]))[2] for topic in uneven}
    if robot.odometry.frame:
        _check_clocks(bag, _events(bag, robot, angles), settings.clock_offset)

    def scans() -> Iterator[Scan]:
        events = _events(bag, robot, angles)
        if not robot.odometry.frame:
            return (event for event in events if isinstance(event, Scan))
        return with_odometry(events, settings.clock_offset, str(bag.path))

    topic, frame, route = robot.odometry
    choices = {
        "scans": ", ".join(robot.lasers),
        "odometry": f"{topic or ', '.join(robot.tf_topics)} ({frame} to {route[-1]})"
        if frame
        else "none, so the scans alone give the motion",
        "mount": "; ".join(_describe(robot, route, settings) for route in robot.lasers.values()),
    }
    if robot.left_out:
        choices["left out"] = "; ".join(f"{name}, as {cause}" for name, cause in robot.left_out.items())
    count = sum(bag.topics[topic].messages for topic in robot.lasers)
    return LaserLog(scans, bag.path.resolve().name, count, choices, bag.files)


def _describe(robot: RobotFrames, route: list[str], settings: LogSettings) -> str:
    transform = Chain(robot.tree, route).transform
    flipped = uprightness(transform) < 0 if settings.upside_down is None else settings.upside_down
    place = ",".join(f"{round(value, 3) + 0.0:g}" for value in settings.mount or planar(transform))
    return f"{'given' if settings.mount else route[-1]} at {place}{', upside down' * flipped}"


def _events(bag: Bag, robot: RobotFrames, angles: dict[str, Array]) -> Iterator[Sample | Scan]:
    """Odometry samples, and scans that still lack their odometry."""
    stream, source, unstamped = (
        ScanStream(robot.tree, robot.odometry, str(bag.path)),
        robot.odometry.topic,
        robot.unstamped,
    )
    for topic, route in robot.lasers.items():
        stream.add_laser(topic, route, angles.get(topic))
    children = {child.encode() for _, child in stream.followers}  # most of tf is about wheels and cameras
    topics = {*robot.lasers, *([source] if source else []), *(robot.tf_topics if children else [])}
    for topic, recorded, message in bag.messages(topics, children):
        if topic in unstamped:
            message = message._replace(t=recorded)
        if topic in robot.lasers:
            if scan := stream.on_scan(topic, message):
                yield scan
        else:
            yield from stream.on_odometry(message) if topic == source else stream.on_transforms(message)


def _check_clocks(bag: Bag, events: Iterator[Sample | Scan], clock_offset: float) -> None:
    """Refuse scans and odometry that are recorded together but stamped by different clocks."""

    def gaps() -> Iterator[float]:
        now = None
        for event in events:
            if not isinstance(event, Scan):
                now = event[0]
            elif now is not None:
                yield now - event.t

    with closing(events):  # type: ignore[type-var]
        gap = median(list(islice(gaps(), 15)) or [clock_offset])
    if abs(gap - clock_offset) > MAX_CLOCK_GAP:
        raise InputError(
            f"{bag.path}: odometry is stamped {abs(gap):.3f} s {'after' if gap > 0 else 'before'} the scans recorded "
            f"with it; if their clocks differ, set log.clock_offset to about {gap:.3f}"
        )
