"""Opening a laser log, the same way for every job."""

from wayfix.console import notices
from wayfix.core.scans import LaserLog
from wayfix.io.logs import open_log
from wayfix.settings.file import Settings
from wayfix.typedefs import FilePath


def open_scans(source: FilePath | LaserLog, settings: Settings) -> LaserLog:
    """The log under the `log` settings, with the gyro in its odometry if they ask for that."""
    log = open_log(source, settings.log)
    if not settings.log.gyro:
        return log
    from wayfix.jobs.fused_odometry import with_fused_odometry

    return with_fused_odometry(source, log, settings)


def say_choices(log: LaserLog) -> None:
    if log.choices:
        notices.info("Using " + "; ".join(f"{what}: {choice}" for what, choice in log.choices.items()))
