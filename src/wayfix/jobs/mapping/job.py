"""`wayfix map`: a map from lidar logs, or an old map brought up to date."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wayfix.console import progress
from wayfix.core.relations import Relations
from wayfix.core.scans import LaserLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.accuracy import compare
from wayfix.evaluation.relations import relation_errors
from wayfix.geometry.se2 import compose
from wayfix.io.logs import read_reference
from wayfix.jobs.laser_logs import open_scans, say_choices
from wayfix.jobs.mapping.mapper import Mapper
from wayfix.jobs.mapping.result import MapResult
from wayfix.jobs.result import concluded, paths_among
from wayfix.maps.grid import OccupancyGrid
from wayfix.settings.file import Settings, SettingsSource, resolve
from wayfix.typedefs import FilePath


@concluded
def map(
    logs: FilePath | LaserLog | Sequence[FilePath | LaserLog],
    *,
    update: FilePath | OccupancyGrid | None = None,
    start: ArrayLike | None = None,
    resolution: float | None = None,
    align: bool | None = None,
    reference: FilePath | Trajectory | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> MapResult:
    """Build a map from one or more bags, CARMEN logs or `LaserLog`s, with or without odometry.

    The map's origin is the first scan's position, and it is turned so that its main walls run along the axes unless
    `align` is False. `resolution` is a cell's side in metres. With `update`, that map is redrawn wherever the logs saw
    it, in its own frame and cells; `start` (x, y, yaw) may say where on it the first scan is.

    `reference` only scores the result: a `.relations` file, a TUM file, a topic of the first bag or a `Trajectory`.
    Mapping draws no random numbers and uses one thread, so `seed` and `threads` change nothing.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> result = map(run.log, reference=run.truth)
    >>> result.summary["rmse"] < 0.02, localize(run.log, result.map, result.poses[0]).summary["lost"]
    (True, 0.0)
    """
    sources = [logs] if isinstance(logs, str | PathLike | LaserLog) else list(logs)
    if not sources:
        raise InputError("there is no log to map; give a bag or a CARMEN log")
    if update is not None and resolution is not None:
        raise InputError("an updated map keeps its own cells; leave out the resolution")
    inputs = paths_among(settings, reference)
    settings = resolve(settings, {"seed": seed, "mapping.resolution": resolution, "mapping.align": align})
    opened = [open_scans(source, settings) for source in sources]
    truth = None if reference is None else _read(reference, sources[0], settings)
    names = _names(opened)
    mapper = Mapper(update=update, start=start, name=names[0], settings=settings)
    for index, log in enumerate(opened):
        if index:
            mapper.next_log(names[index])
        say_choices(log)
        for scan in progress(log, "Mapping", log.count):
            mapper.step(*scan)

    result = mapper.result()
    result.inputs += (*inputs, *(file for log in opened for file in log.files))
    for described, log in zip(result.summary["logs"], opened, strict=True):
        described["choices"] = log.choices
    if isinstance(truth, Relations):
        result.summary |= relation_errors(result.trajectory, truth)
    elif truth:
        if update is None:
            frame, _ = compare(result.trajectory, truth).rigid_offset()
            truth = Trajectory(truth.t, np.column_stack(compose(frame, truth.poses.T)))
        result.errors = compare(result.trajectory, truth)
        result.summary |= result.errors.summary()
    return result


def _read(reference: FilePath | Trajectory, log: FilePath | LaserLog, settings: Settings) -> Relations | Trajectory:
    if not isinstance(reference, Trajectory) and Path(reference).suffix.lower() == ".relations":
        from wayfix.io.relations import read_relations

        return read_relations(reference)
    return read_reference(reference, log, settings.log)


def _names(logs: list[LaserLog]) -> list[str]:
    """The files' names, numbered where two are alike."""
    names = [Path(log.name).name for log in logs]
    return [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)]
