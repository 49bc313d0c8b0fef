"""Where a robot was, how sure that is, and which route keeps it sure."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `wayfix --help` pays for none of them.
_HOMES = {
    "InputError": "core.errors",
    "Settings": "settings.file",
    "Laser": "core.scans",
    "Scan": "core.scans",
    "LaserLog": "core.scans",
    "OccupancyGrid": "maps.grid",
    "load_map": "io.rosmap",
    "save_map": "io.rosmap",
    "Localizer": "jobs.localizer",
    "open_log": "io.logs",
    "Trajectory": "core.trajectory",
    "Space": "core.space",
    "Gaussian": "core.beliefs",
    "Particles": "core.beliefs",
    "Motion": "models.model",
    "Sensor": "models.model",
    "compiled": "models.functions",
    "make_filter": "filters.choice",
    "Readings": "filters.schedule",
    "Controls": "filters.schedule",
    "Timeline": "filters.timeline",
    "learn": "filters.learning",
    "TrackLog": "core.sightings",
    "LandmarkLog": "core.sightings",
    "Fuser": "filters.fuser",
    "HistogramFilter": "filters.histogram",
    "BeliefRoadmap": "planning.belief_roadmap",
    "MDP": "pomdp.model",
    "POMDP": "pomdp.model",
    "Policy": "pomdp.policy",
    "load_pomdp": "io.cassandra",
    "save_pomdp": "io.cassandra",
    "load_policy": "io.alpha",
    "save_policy": "io.alpha",
    "localize": "jobs.localize",
    "track": "jobs.track",
    "landmarks": "jobs.landmarks",
    "fuse": "jobs.fuse",
    "plan": "jobs.plan",
    "survey": "jobs.survey",
    "solve": "jobs.solve",
    "simulate": "jobs.simulate",
    "tune": "jobs.tune",
    "batch": "jobs.batch",
    "demo": "jobs.demo",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wayfix' has no attribute {name!r}")
    return getattr(import_module(f"wayfix.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
