from pathlib import Path

from wayfix.cli.common import AS_RECORDED, DEFAULTS, Common, ScanFlags
from wayfix.cli.robot import USUAL, RobotFlags


def survey(
    map: Path,
    /,
    *,
    route: Path | None = None,
    spacing: float | None = None,
    robot: RobotFlags = USUAL,
    reading: ScanFlags = AS_RECORDED,
    common: Common = DEFAULTS,
) -> None:
    """Show where a sensor can localize on a map, and in which direction it cannot.

    Parameters
    ----------
    map
        The YAML file of a ROS map.
    route
        A lane to score: a table with the columns x and y, or a TUM trajectory.
    spacing
        Metres between the points of the survey; 0.25 if not given.
    """
    from wayfix.jobs.survey import survey

    common.run("survey", survey, map, route=route, spacing=spacing, changes=reading.changes(), **robot.options())
