"""Many objects over a whole log."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wayfix.core.detections import MAX_CLASSES, MAX_SENSORS, Detections
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError, way_out, within_limit
from wayfix.filters.kalman.embedded import EmbeddedFilter
from wayfix.models.tracked import STRAIGHT
from wayfix.numerics.threads import in_threads
from wayfix.settings.tracker import TrackerSettings
from wayfix.tracking.many.clock import LONGEST_DELAY, delayed, ego_delay
from wayfix.tracking.many.filter import blank_state, follow, locate
from wayfix.tracking.many.frames import Recording, frame_times, period_of, recording_of
from wayfix.tracking.many.kinematics import READING_SIZE
from wayfix.tracking.many.learning import fields_of, learn_models
from wayfix.tracking.many.smoothing import smoothed
from wayfix.tracking.many.tracks import Tracks, gathered
from wayfix.typedefs import Array


@dataclass(frozen=True)
class TrackedScene:
    """A log's tracks, and what went into them."""

    tracks: Tracks
    """By time, then by id."""
    times: Array
    """Of all frames, rising."""
    detections: Array
    """Rows of t, x and y in the fixed frame, class by class."""
    models: dict[tuple[str, str], dict[str, Any]]
    """The constants of each class and sensor."""
    ego: Trajectory | None
    """On the detections' clock."""
    learned_delay: float | None
    """The `ego_delay`, if the settings left it to be learned and it was found."""
    clock_is_far_off: bool
    """Whether the delay lies beyond those that are tried."""


class _ClassLog(NamedTuple):
    """One class, ready to be tracked."""

    memory: EmbeddedFilter
    models: Array
    recording: Recording
    keys: list[tuple[str, str]]
    """The class's name with each sensor's."""


def replay(
    log: Detections, ego: Trajectory | None, settings: TrackerSettings, smooth: bool, threads: int | None
) -> TrackedScene:
    """Learn what the settings leave out, then track. Each class goes alone, through the frames of its sensors.

    `ego` is sorted, and already corrected by any delay that the settings give.
    """
    found, blank = ~np.isnan(log.xy[:, 0]), np.full(len(log.t), np.nan)
    readings = np.column_stack([log.xy, *(blank if column is None else column for column in (log.rate, log.score))])
    (sensor_names, sensors), (class_names, kinds) = (
        _numbered(log.sensors, len(log.t)),
        _numbered(log.classes, len(log.t)),
    )
    within_limit("sensors", len(sensor_names), MAX_SENSORS)
    names = [class_names[kind] for kind in np.flatnonzero(np.bincount(kinds[found]))]
    if log.classes is not None and settings.only:
        if not set(names) & set(settings.only):
            raise InputError(
                f"no detection is of the class {settings.only[0]}; {way_out(settings.only[0], names):.200}"
            )
        names = [name for name in names if name in settings.only]
    within_limit("classes", len(names), MAX_CLASSES)
    stamps = [np.unique(log.t[sensors == sensor]) for sensor in range(len(sensor_names))]

    def learned(ego: Trajectory | None, name: str) -> _ClassLog:
        own = found & (kinds == class_names.index(name))
        seeing = np.flatnonzero(np.bincount(sensors[own]))
        given = [settings.given(name, sensor_names[sensor]) for sensor in seeing]
        given = [
            one if "period" in one else one | {"period": period_of(stamps[s])}
            for one, s in zip(given, seeing, strict=True)
        ]
        times = [frame_times(stamps[sensor], fields["period"]) for sensor, fields in zip(seeing, given, strict=True)]
        recording = recording_of(times, log.t[own], np.searchsorted(seeing, sensors[own]), readings[own], ego)
        memory = EmbeddedFilter(STRAIGHT, READING_SIZE)
        models = learn_models(memory.engine, recording, given, settings.learn)
        return _ClassLog(memory, models, recording, [(name, sensor_names[sensor]) for sensor in seeing])

    def classes_under(ego: Trajectory | None) -> list[_ClassLog]:
        return in_threads(partial(learned, ego), names, threads)

    classes, delay, far_off = classes_under(ego), None, False
    if ego is not None and settings.ego_delay is None and settings.learn:
        delay, corrected, relearned = _corrected(ego, classes, classes_under)
        far_off = abs(delay) > LONGEST_DELAY
        delay, ego, classes = (None, ego, classes) if far_off else (delay, corrected, relearned)
    parts = in_threads(lambda one: _tracked(one, smooth), classes, threads)
    return TrackedScene(
        _in_order([rows for rows, _ in parts], names),
        np.unique(np.concatenate([*stamps, *(one.recording.frames["t"] for one in classes), []])),
        np.concatenate([np.empty((0, 3)), *(places for _, places in parts)]),
        {key: fields_of(model) for one in classes for key, model in zip(one.keys, one.models, strict=True)},
        ego,
        delay,
        far_off,
    )


def _corrected(
    ego: Trajectory, classes: list[_ClassLog], learn: Callable[[Trajectory], list[_ClassLog]]
) -> tuple[float, Trajectory, list[_ClassLog]]:
    """The delay, with the poses and the classes under it.

    Noise that is learned under a delay hides part of it, so the search is repeated with what is learned after.
    """
    delay, corrected = 0.0, ego
    for _ in range(2):
        if not (more := ego_delay([(one.memory.engine, one.models, one.recording) for one in classes], corrected)):
            break
        delay = round(delay + more, 3)
        classes = learn(corrected := delayed(ego, delay))
    return delay, corrected, classes


def _tracked(log: _ClassLog, smooth: bool) -> tuple[Array, Array]:
    """TRACK rows, and each detection's t, x and y."""
    engine, models, (frames, readings) = log.memory.engine, log.models, log.recording
    state = blank_state(len(models))
    detections = locate(models, frames, readings, state.latest)
    if smooth:
        rows = smoothed(engine, models, frames, detections)
    else:
        rows = follow(engine, models, frames, detections, state, False)[0]
    if len(models) > 1:  # of frames that share a time, the last speaks for all
        rows = rows[(np.diff(frames["t"], append=np.inf) > 0)[rows["frame"]]]
    return rows, np.column_stack([frames["t"].repeat(log.recording.counts), detections["x"], detections["y"]])


def _numbered(names: Array | None, count: int) -> tuple[list[str], Array]:
    if names is None:
        return [""], np.zeros(count, np.int64)
    distinct, numbers = np.unique(names, return_inverse=True)
    return distinct.tolist(), numbers


def _in_order(parts: list[Array], names: list[str]) -> Tracks:
    """With ids that count through all classes, as a live tracker's do."""
    count = 0
    for rows in parts:
        rows["id"] += count
        count = rows["id"].max(initial=count)
    tracks, firsts = gathered(parts, names), np.full(count + 1, np.inf)
    np.minimum.at(firsts, tracks.id.copy(), tracks.t.copy())
    tracks.id[:] = 1 + np.argsort(np.argsort(firsts, kind="stable"))[tracks.id]
    return tracks[np.lexsort((tracks.id, tracks.t))]
