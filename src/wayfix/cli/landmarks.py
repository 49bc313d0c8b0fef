from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from wayfix.cli.common import DEFAULTS, Common, Numbers, numbers


def landmarks(
    folder: Path,
    /,
    *,
    robot: int | None = None,
    start: Numbers = None,
    start_time: Annotated[float | None, Parameter(name="--from")] = None,
    filter: Literal["ukf", "ekf", "particle", "none"] | None = None,
    smooth: bool = False,
    ignore: str | None = None,
    reference: Path | None = None,
    common: Common = DEFAULTS,
) -> None:
    """Localize from odometry and sightings of known landmarks.

    Parameters
    ----------
    folder
        An MRCLAM folder, or one with odometry.csv, sightings.csv and landmarks.csv.
    robot
        Which robot of an MRCLAM folder.
    start
        The first pose, as X,Y,YAW in metres and radians.
    start_time
        The log's time at which --start holds; that of the first odometry if not given.
    filter
        ukf if not given. none is dead reckoning.
    smooth
        Use the whole log for every pose.
    ignore
        Landmarks whose sightings are not used, as 8,19.
    reference
        A TUM trajectory to score against, in place of the folder's truth.
    """
    from wayfix.jobs.landmarks import landmarks

    common.run(
        "landmarks",
        landmarks,
        folder,
        robot=robot,
        start=numbers(start, "--start", "X,Y,YAW"),
        start_time=start_time,
        filter=filter,
        smooth=smooth or None,
        ignore=None if ignore is None else [name.strip() for name in ignore.split(",")],
        reference=reference,
    )
