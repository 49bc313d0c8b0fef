"""A whole settings file: one file describes a robot, and each command takes the sections that it needs."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import tomli_w
from pydantic import Field

from wayfix.console import notices
from wayfix.errors import InputError
from wayfix.settings.amcl import read_amcl
from wayfix.settings.batch import BatchSettings
from wayfix.settings.fuse import FuseSettings
from wayfix.settings.landmarks import LandmarkSettings
from wayfix.settings.localize import FilterSettings, LaserSettings, MotionSettings, StartSettings
from wayfix.settings.log import LogSettings
from wayfix.settings.mapping import MappingSettings
from wayfix.settings.planner import PlannerSettings
from wayfix.settings.ros_files import SUFFIXES
from wayfix.settings.section import Section, read_toml, validated
from wayfix.settings.solver import SolverSettings
from wayfix.settings.track import TrackSettings
from wayfix.settings.tracker import TrackerSettings
from wayfix.settings.tune import TuneSettings
from wayfix.typedefs import FilePath

FORMAT_VERSION = 1
UNSET = object()
"""As a change: back to the default."""


class Settings(Section):
    """Every setting, with its default.

    The manual's page on settings gives each key's unit.

    >>> Settings(filter={"beams": 30}).filter.beams
    30
    """

    format_version: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    """The version of this file's format."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds every random draw. The same seed gives the same bits at any thread count."""
    start: StartSettings = Field(default_factory=StartSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    motion: MotionSettings = Field(default_factory=MotionSettings)
    laser: LaserSettings = Field(default_factory=LaserSettings)
    filter: FilterSettings = Field(default_factory=FilterSettings)
    mapping: MappingSettings = Field(default_factory=MappingSettings)
    track: TrackSettings = Field(default_factory=TrackSettings)
    tracker: TrackerSettings = Field(default_factory=TrackerSettings)
    landmarks: LandmarkSettings = Field(default_factory=LandmarkSettings)
    fuse: FuseSettings = Field(default_factory=FuseSettings)
    planner: PlannerSettings = Field(default_factory=PlannerSettings)
    solver: SolverSettings = Field(default_factory=SolverSettings)
    tune: TuneSettings = Field(default_factory=TuneSettings)
    batch: BatchSettings = Field(default_factory=BatchSettings)
    study: dict[str, Any] = Field(default_factory=dict)
    """The options of the study that `wayfix demo NAME` runs."""

    def to_toml(self, sections: Iterable[str]) -> str:
        """The text of a file that holds `sections`, with every default spelled out."""
        keep = {"format_version", "seed", *sections}
        return tomli_w.dumps(self.model_dump(mode="json", include=keep, exclude=self._unwritten(), exclude_none=True))

    def _unwritten(self) -> dict[str, set[str]]:
        """By section, the keys that `to_toml` leaves out."""
        return {}


SettingsSource: TypeAlias = Settings | Mapping[str, Any] | FilePath | None


def resolve(source: SettingsSource = None, changes: Mapping[str, Any] | None = None) -> Settings:
    """Settings from a file, nested tables or an object, then `changes` such as {"filter.beams": 90}.

    A file is a settings.toml, or AMCL's parameters. A change to None is no change, so that a job can pass its
    optional arguments as they are.
    """
    if isinstance(source, str | PathLike):
        amcl = Path(source).suffix.lower() in SUFFIXES
        source = _from_amcl(source) if amcl else validated(Settings, read_toml(source), source)
    elif not isinstance(source, Settings):
        source = validated(Settings, source or {}, "settings")
    return validated(Settings, _changed(source.model_dump(exclude_unset=True), changes or {}), "settings")


def flattened(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as changes, by SECTION.KEY."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        inner = flattened(value) if isinstance(value, Mapping) else None
        flat |= {key: value} if inner is None else {f"{key}.{name}": one for name, one in inner.items()}
    return flat


def _from_amcl(path: FilePath) -> Settings:
    changes, left_out = read_amcl(path)
    settings = validated(Settings, _changed({}, changes), path)
    taken = ", ".join(f"{key}={value}" for key, value in changes.items())
    lines = [f"{path}: from AMCL and the costmaps, {taken or 'nothing'}"]
    lines += [f"  left out {', '.join(names)}: {reason}" for reason, names in left_out.items()]
    notices.warning("\n".join(lines))
    return settings


def _changed(tables: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        if value is None:
            continue
        *sections, name = key.split(".")
        table = tables
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise InputError(f"settings: unknown setting {key}; {section} is a value, not a section")
        table[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if value is UNSET:
            del table[name]
    return tables
