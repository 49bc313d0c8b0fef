from pathlib import Path

from wayfix.cli.common import AS_RECORDED, DEFAULTS, Common, LogFlags, Numbers, numbers


def tune(
    *logs: Path,
    map: Path,
    start: Numbers = None,
    reference: tuple[str, ...] | None = None,
    reading: LogFlags = AS_RECORDED,
    common: Common = DEFAULTS,
) -> None:
    """Learn a robot's settings from its own logs, with no ground truth.

    Writes settings.toml for the other commands, and amcl.yaml for Nav2.

    Parameters
    ----------
    logs
        One robot's logs: ROS 1 bags, ROS 2 bags or CARMEN logs. They should hold driving and turning.
    map
        A ROS map's YAML file.
    start
        X,Y,YAW at the first scan of each log. Without it the map is searched.
    reference
        A TUM file or a topic for each log, in order. It scores before and after, and is not learned from.
    """
    from wayfix.jobs.tune.job import tune

    common.run(
        "tune", tune, logs, map, numbers(start, "--start", "X,Y,YAW"), reference=reference, changes=reading.changes()
    )
