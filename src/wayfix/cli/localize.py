from pathlib import Path
from typing import Any, Literal

from wayfix.cli.common import DEFAULTS, Common, Numbers, numbers


def localize(
    log: Path,
    /,
    *,
    map: Path,
    start: Numbers = None,
    reference: str | None = None,
    smooth: bool | None = None,
    particles: int | None = None,
    beams: int | None = None,
    every_scan: bool | None = None,
    sensor_model: Literal["field", "beam"] | None = None,
    scan_topic: tuple[str, ...] | None = None,
    odom_topic: str | None = None,
    odom_frame: str | None = None,
    base_frame: str | None = None,
    mount: Numbers = None,
    gyro: bool | None = None,
    write_bag: bool = False,
    common: Common = DEFAULTS,
) -> None:
    """Find where a robot was on a map, from lidar and odometry.

    Parameters
    ----------
    log
        A ROS 1 bag, a ROS 2 bag (its folder or a bare file), or a CARMEN log.
    map
        A ROS map's YAML file.
    start
        X,Y,YAW at the first scan. Without it the map is searched. "initialpose" reads it from the bag, and
        "uniform" spreads particles over all free space.
    reference
        A track to score against: a TUM file, or a topic of the bag such as /amcl_pose or /tf.
    smooth
        Use the whole log for every pose.
    particles
        A fixed particle count, in place of the adaptive one.
    beams
        Beams of a scan that weigh the particles.
    every_scan
        Run a full update at each scan, moving or not.
    sensor_model
        The likelihood field (the default) or the beam model.
    scan_topic
        The LaserScan topic; repeat it for two lasers.
    odom_topic
        An Odometry topic, or /tf.
    odom_frame
        The fixed frame of odometry.
    base_frame
        The robot's frame.
    mount
        The laser's X,Y,YAW on the base, in place of the log's own.
    gyro
        Fuse the bag's IMU with the wheels, and use that as odometry.
    write_bag
        Also write replay/, a ROS 2 bag of the map, scans, poses, particles and map to odom, for Foxglove or RViz.
    """
    from wayfix.jobs.localize import localize

    changes: dict[str, object] = {
        "log.scan_topics": scan_topic,
        "log.odometry_topic": odom_topic,
        "log.odometry_frame": odom_frame,
        "log.gyro": gyro,
        "log.base_frame": base_frame,
        "log.mount": numbers(mount, "--mount", "X,Y,YAW"),
    }
    pose = start if start in ("initialpose", "uniform", "search") else numbers(start, "--start", "X,Y,YAW")
    options: dict[str, Any] = {
        "particles": particles,
        "beams": beams,
        "every_scan": every_scan,
        "sensor_model": sensor_model,
        "write_bag": write_bag,
    }
    common.run("localize", localize, log, map, pose, reference=reference, smooth=smooth, changes=changes, **options)
