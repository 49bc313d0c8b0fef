"""Open any laser log, and the reference and start that go with it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import inf
from os import PathLike
from pathlib import Path
from typing import cast

from wayfix.core.pairing import Sample, with_odometry
from wayfix.core.scans import GivenPose, Laser, LaserLog, Scan
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError, reading
from wayfix.io.ros.bag import Bag, is_bag
from wayfix.io.ros.laser_log import open_laser_bag
from wayfix.io.ros.poses import initial_poses, recorded_map, recorded_track
from wayfix.maps.grid import OccupancyGrid
from wayfix.settings.log import LogSettings
from wayfix.typedefs import FilePath


def open_log(source: FilePath | LaserLog, settings: LogSettings | None = None) -> LaserLog:
    """The scans of a ROS 1 bag, a ROS 2 bag or a CARMEN log, as a stream. `settings` also apply to a LaserLog.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> run.save("run", report=False)
    >>> open_log("run/bag").choices["scans"]
    '/scan'
    """
    settings = settings or LogSettings()
    if isinstance(source, LaserLog):
        return _remounted(_shifted(source, settings.clock_offset), settings)
    path = Path(source)
    with reading(path):
        path.stat()
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: a log is read more than once, so it cannot be a pipe; save it as a file")
    if is_bag(path):
        return _remounted(open_laser_bag(Bag(path), settings), settings)
    from wayfix.io.carmen import open_carmen

    return open_log(open_carmen(path, settings.scan_topics), settings)


def read_reference(
    source: Trajectory | FilePath, log_path: FilePath | LaserLog | None = None, settings: LogSettings | None = None
) -> Trajectory:
    """A track to compare with: a file, or a topic of the bag at `log_path`, where /tf is its map to base."""
    if isinstance(source, Trajectory):
        if not (known := source.finite()):
            raise InputError("the reference holds no finite pose")
        return known
    in_bag = isinstance(log_path, str | PathLike) and is_bag(log_path)
    if in_bag and not Path(source).suffix and not Path(source).is_file():
        return recorded_track(Bag(cast(FilePath, log_path)), Path(source).as_posix(), settings or LogSettings())
    from wayfix.io.tum import read_tum

    return read_tum(source)


def read_initial_poses(log_path: FilePath | LaserLog) -> list[GivenPose]:
    """The poses on a bag's /initialpose, each with the time at which it holds by the scans' clock."""
    return initial_poses(_bag_for(log_path, "/initialpose; give the start as X,Y,YAW"))


def read_recorded_map(log_path: FilePath | LaserLog) -> OccupancyGrid:
    """The last map that a bag recorded."""
    return recorded_map(_bag_for(log_path, "a map of its own; give one with --map"))


def _bag_for(log_path: FilePath | LaserLog, wanted: str) -> Bag:
    if isinstance(log_path, LaserLog) or not is_bag(log_path):
        raise InputError(f"{log_path.name if isinstance(log_path, LaserLog) else log_path}: only a bag has {wanted}")
    return Bag(log_path)


def adjusted(laser: Laser, settings: LogSettings) -> Laser:
    """With the mount and the limits that `settings` give."""
    low, high = max(laser.range_min, settings.range_min or 0), min(laser.range_max, settings.range_max or inf)
    upside_down = laser.upside_down if settings.upside_down is None else settings.upside_down
    return replace(laser, mount=settings.mount or laser.mount, upside_down=upside_down, range_min=low, range_max=high)


def _shifted(log: LaserLog, clock_offset: float) -> LaserLog:
    if not clock_offset:
        return log

    def events() -> Iterator[Sample | Scan]:
        for scan in log:
            yield scan.t, scan.odometry
            yield scan

    return replace(log, scans=lambda: with_odometry(events(), clock_offset, log.name))


def _remounted(log: LaserLog, settings: LogSettings) -> LaserLog:
    if (settings.mount, settings.upside_down, settings.range_min, settings.range_max) == (None,) * 4:
        return log
    names: set[str] = set()

    @lru_cache(maxsize=256)
    def moved(laser: Laser) -> Laser:
        names.add(laser.name)
        if settings.mount and len(names) > 1:
            raise InputError(f"{log.name}: one mount cannot serve {' and '.join(sorted(names))}; give one --scan-topic")
        return adjusted(laser, settings)

    return replace(log, scans=lambda: (scan._replace(laser=moved(scan.laser)) for scan in log))
