from pathlib import Path
from typing import Any

from wayfix.cli.common import AS_RECORDED, DEFAULTS, Common, LogFlags, Numbers, numbers


def map(
    *logs: Path,
    update: Path | None = None,
    start: Numbers = None,
    resolution: float | None = None,
    no_align: bool = False,
    reference: str | None = None,
    reading: LogFlags = AS_RECORDED,
    common: Common = DEFAULTS,
) -> None:
    """Build a map from lidar logs, or bring an old one up to date.

    Writes map.yaml and its image, for Nav2 and the other commands, and a pose for every scan.

    Parameters
    ----------
    logs
        ROS 1 bags, ROS 2 bags or CARMEN logs of one building, with or without odometry.
    update
        A ROS map's YAML file. What the logs saw is redrawn, in the same frame; the file itself is not changed.
    start
        With --update, X,Y,YAW on that map at the first scan. Without it the map is searched.
    resolution
        The side of a cell in metres; 0.05 if not given.
    no_align
        Keep the first scan's axes, and do not turn the map so that its main walls run along them.
    reference
        What to score the track against: a .relations file, a TUM file, or a topic of the first bag.
    """

    from wayfix.jobs.mapping.job import map

    options: dict[str, Any] = {
        "update": update,
        "start": numbers(start, "--start", "X,Y,YAW"),
        "resolution": resolution,
        "align": False if no_align else None,
        "reference": reference,
    }
    common.run("map", map, logs, changes=reading.changes(), **options)
