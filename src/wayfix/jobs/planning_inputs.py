"""What `plan` and `survey` both take: a robot's description, and the files beside the map."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.scans import LaserLog
from wayfix.errors import InputError
from wayfix.io.maps import load_map, map_files
from wayfix.jobs.result import paths_among
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.footprint import Footprint
from wayfix.planning.robot import UNSTATED, Robot
from wayfix.report.route_words import defaults_used
from wayfix.settings.file import UNSET, Settings, SettingsSource, resolve
from wayfix.typedefs import FilePath

SECTIONS = ("start", "motion", "laser", "filter", "planner")


@dataclass(frozen=True, kw_only=True)
class RobotOptions:
    """The arguments that describe a robot; see `plan`. None leaves a thing to the settings."""

    footprint: ArrayLike | str | None = None
    radius: float | None = None
    padding: float | None = None
    vehicle: str | None = None
    like: FilePath | LaserLog | None = None
    sensor: str | None = None
    range: float | None = None
    fov_deg: float | None = None
    mount: Sequence[float] | None = None
    range_std: float | None = None
    drift: Sequence[float] | None = None
    max_std: float | None = None
    landmarks: FilePath | ArrayLike | None = None
    keepout: FilePath | OccupancyGrid | None = None

    def applied_to(self, settings: SettingsSource) -> Settings:
        """`settings`, changed by the options that are settings."""
        if self.drift is not None and np.shape(self.drift) != (3,):
            raise InputError(f"drift takes three numbers: along, across and yaw, not {self.drift!r}")
        if self.radius is not None and self.footprint is not None:
            raise InputError("give the robot either a radius or a footprint, not both")
        names = "footprint", "radius", "padding", "vehicle", "sensor", "range", "fov_deg", "mount", "max_std"
        changes = {f"planner.{name}": getattr(self, name) for name in names} | {"laser.range_std": self.range_std}
        if self.radius is not None:
            changes["planner.footprint"] = UNSET
        if self.drift is not None:
            changes |= dict(zip(("motion.along_std", "motion.across_std", "motion.yaw_std"), self.drift, strict=True))
        return resolve(settings, changes)


@dataclass(frozen=True)
class LoadedRobot:
    """The robot of a job, with its files read."""

    robot: Robot
    files: tuple[Path, ...]
    notes: list[str]
    """What the user should know of how it was read."""

    @classmethod
    def on(cls, grid: FilePath | OccupancyGrid, settings: Settings, options: RobotOptions, threads: int | None) -> Self:
        landmarks, keepout, notes = options.landmarks, options.keepout, list[str]()
        files = (*map_files(grid), *(() if keepout is None else map_files(keepout)), *paths_among(landmarks))
        settings = options.applied_to(settings)
        if options.like is not None:
            from wayfix.calibration.optics_fit import optics_of
            from wayfix.io.logs import open_log

            log = open_log(options.like, resolve(settings, {"log.mount": options.mount}).log)
            optics, notes = optics_of(log, Footprint.of(settings.planner).radius)
            taken = {f"planner.{name}": value or None for name, value in optics._asdict().items()}
            settings, files = options.applied_to(resolve(settings, taken)), (*files, *log.files)
        if isinstance(landmarks, str | PathLike):
            from wayfix.io.landmark_logs import read_landmarks

            landmarks = list(read_landmarks(landmarks).values())
        mask = None if keepout is None else load_map(keepout)
        return cls(Robot(load_map(grid), settings, landmarks, mask, threads), files, notes)

    def summary(self) -> dict[str, Any]:
        """The shape and sensor that were planned for."""
        footprint, optics = self.robot.footprint, self.robot.planner.optics
        shape = {"radius": footprint.radius} if footprint.corners is None else {"footprint": footprint.corners.tolist()}
        sensor = {"range": optics.range, "fov_deg": optics.fov_deg, "mount": list(optics.mount)}
        return shape | sensor | {"defaults": defaults_used(self.robot)}


class StatedSettings(Settings):
    """Settings whose file leaves out what the user left out of the robot's description.

    A planner and a filter assume different drifts and priors, so spelling either out would mislead the other. And a
    default radius or sensor, once written, would pass for the robot's own.
    """

    @classmethod
    def of(cls, robot: Robot) -> Self:
        return cls.model_validate(robot.stated.model_dump(exclude_unset=True))

    def _unwritten(self) -> dict[str, set[str]]:
        tables = {**UNSTATED, "planner": ("radius", "sensor")}
        return {name: set(table) - getattr(self, name).model_fields_set for name, table in tables.items()}
