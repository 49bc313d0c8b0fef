from pathlib import Path
from typing import Any, Literal

from wayfix.cli.common import AS_RECORDED, DEFAULTS, Common, LogFlags, Numbers, numbers


def localize(
    log: Path,
    /,
    *,
    map: Path | None = None,
    start: Numbers = None,
    reference: str | None = None,
    align: bool = False,
    smooth: bool | None = None,
    particles: int | None = None,
    beams: int | None = None,
    every_scan: bool | None = None,
    sensor_model: Literal["field", "beam"] | None = None,
    write_bag: bool = False,
    reading: LogFlags = AS_RECORDED,
    common: Common = DEFAULTS,
) -> None:
    """Find where a robot was on a map, from lidar and odometry.

    Parameters
    ----------
    log
        A ROS 1 bag, a ROS 2 bag (its folder or a bare file), or a CARMEN log.
    map
        A ROS map's YAML file. Without it the bag's own /map is used.
    start
        X,Y,YAW at the first scan. Without it the map is searched. "initialpose" takes each that the bag recorded, and
        "uniform" spreads particles over all free space.
    reference
        A track to score against: a TUM file, a table of t,x,y,yaw, or a topic of the bag such as /amcl_pose or /tf.
    align
        Move the reference onto the track first, if it is in another frame.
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
    write_bag
        Also write replay/, a ROS 2 bag of the map, scans, poses, particles and map to odom, for Foxglove or RViz.
    """
    from wayfix.jobs.localize import localize

    pose = start if start in ("initialpose", "uniform", "search") else numbers(start, "--start", "X,Y,YAW")
    options: dict[str, Any] = {
        "align": align,
        "changes": reading.changes(),
        "particles": particles,
        "beams": beams,
        "every_scan": every_scan,
        "sensor_model": sensor_model,
        "write_bag": write_bag,
    }
    common.run("localize", localize, log, map, pose, reference=reference, smooth=smooth, **options)
