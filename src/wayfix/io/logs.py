"""Open any laser log, and the reference and start that go with it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from wayfix.core.errors import InputError, reading
from wayfix.core.scans import Laser, LaserLog, Scan
from wayfix.core.types import FilePath
from wayfix.io.odometry import Sample, with_odometry
from wayfix.settings.log import LogSettings


def open_log(source: FilePath | LaserLog, settings: LogSettings | None = None) -> LaserLog:
    """The scans of a ROS 1 bag, a ROS 2 bag or a CARMEN log, as a stream. `settings` also apply to a LaserLog."""
    settings = settings or LogSettings()
    if isinstance(source, LaserLog):
        return _remounted(_shifted(source, settings.clock_offset), settings)
    path = Path(source)
    with reading(path):
        path.stat()
    from wayfix.io.carmen import open_carmen

    return open_log(open_carmen(path, settings.scan_topics), settings)


def _shifted(log: LaserLog, clock_offset: float) -> LaserLog:
    if not clock_offset:
        return log

    def events() -> Iterator[Sample | Scan]:
        for scan in log:
            yield scan.t, scan.odometry
            yield scan

    return replace(log, scans=lambda: with_odometry(events(), clock_offset, log.name))


def _remounted(log: LaserLog, settings: LogSettings) -> LaserLog:
    if settings.mount is None and settings.upside_down is None:
        return log
    names: set[str] = set()

    @lru_cache(maxsize=256)
    def moved(laser: Laser) -> Laser:
        names.add(laser.name)
        if settings.mount and len(names) > 1:
            raise InputError(f"{log.name}: one mount cannot serve {' and '.join(sorted(names))}; set log.scan_topics")
        upside_down = laser.upside_down if settings.upside_down is None else settings.upside_down
        return replace(laser, mount=settings.mount or laser.mount, upside_down=upside_down)

    return replace(log, scans=lambda: (scan._replace(laser=moved(scan.laser)) for scan in log))
