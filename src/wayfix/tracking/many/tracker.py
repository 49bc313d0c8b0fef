"""Many objects, live."""

from collections import deque
from collections.abc import Sequence
from math import inf, isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.detections import FARTHEST, MAX_CLASSES, MAX_SENSORS
from wayfix.core.sightings import checked_rows
from wayfix.errors import InputError, checked_pose, within_limit
from wayfix.filters.kalman.embedded import EmbeddedFilter, Engine
from wayfix.models.tracked import STRAIGHT
from wayfix.numerics.compiled import kernel
from wayfix.settings.file import Settings, SettingsSource, resolve
from wayfix.settings.tracker import TrackerSettings
from wayfix.tracking.many.filter import TrackerState, blank_state, follow, locate
from wayfix.tracking.many.frames import Recording
from wayfix.tracking.many.kinematics import READING_SIZE, coast
from wayfix.tracking.many.learning import LEARNING_DETECTIONS, LEAST_FRAMES, fields_of, is_complete, learn_models
from wayfix.tracking.many.records import FRAME, MODEL, TRACK
from wayfix.tracking.many.tracks import Tracks, gathered
from wayfix.typedefs import Array, Pose

KEPT_FRAMES = 10_000
"""While a class is being learned, its latest frames are kept."""
GROWTH = 4
"""A class is learned again when its detections have grown so many times."""
_STILL = (0.0, 0.0, 0.0)


class Tracker:
    """Tracks many objects a frame at a time, exactly as `track(..., many=True)` does under the same `settings`.

    Give it the settings of a recorded run, or none: then it learns from its own frames, each time that a class's
    detections have grown fourfold, up to about 10,000. Such a call takes up to a tenth of a second.

    >>> tracker = Tracker()
    >>> for t in np.arange(30) / 10:
    ...     tracks = tracker.update(t, [[20 - 3 * t, 5]], score=[0.9], pose=(3 * t, 0, 0))
    >>> tracks.id, tracks.xy.round(1)
    (array([1]), array([[20.,  5.]]))
    """

    def __init__(self, settings: SettingsSource = None) -> None:
        self._settings = resolve(settings)
        self._memory, self._t, self._ids = EmbeddedFilter(STRAIGHT, READING_SIZE), -inf, 0
        options = self._settings.tracker
        self._classes: dict[str, _Class] = {}
        for name, own in sorted(options.classes.items()) or [("", options)]:
            for sensor in sorted(own.sensors) or [""]:
                if is_complete([options.given(name, sensor)]):
                    self._class(name).add_sensor(self._memory.engine, sensor)

    @property
    def settings(self) -> Settings:
        """With what has been learned so far. Another Tracker can start from them."""
        learned = {
            (name, sensor): fields_of(one.models[number])
            for name, one in self._classes.items()
            for sensor, number in one.sensors.items()
        }
        return resolve(self._settings, {"tracker": self._settings.tracker.including(learned)})

    def update(
        self,
        t: float,
        xy: ArrayLike,
        *,
        score: ArrayLike | None = None,
        rate: ArrayLike | None = None,
        classes: Sequence[str] | Array | None = None,
        sensor: str = "",
        pose: Pose | Sequence[float] | Array | None = None,
    ) -> Tracks:
        """Take in one sensor's frame, which may be empty, and return the objects at its time `t` [s].

        `xy` (n, 2), `score`, `rate` and `classes` are as in `Detections`. `pose` is the vehicle's x, y and yaw in the
        fixed frame [m, m, rad]; without it, the vehicle stands at the origin.
        """
        if not (isfinite(t) and t >= self._t):
            raise InputError(
                f"a frame's time must be a number, and no earlier than the last one's {self._t} s; not {t}"
            )
        readings, pose = _readings(xy, rate, score), _STILL if pose is None else checked_pose(pose, "the pose")
        if classes is None:
            parts = {"": readings} if len(readings) else {}
        elif (names := np.asarray(classes).astype(str)).shape == (len(readings),):
            only = self._settings.tracker.only
            parts = {name: readings[names == name] for name in set(names.tolist()) if not only or name in only}
        else:
            raise InputError(f"classes must have an entry for each of the {len(readings)} detections")
        engine, rows = self._memory.engine, []
        for name in parts:
            if name not in self._classes or sensor not in self._classes[name].sensors:
                self._class(name).add_sensor(engine, sensor)
        self._t = t
        for name, one in self._classes.items():
            one.ids[0] = self._ids
            rows.append(one.step(engine, (t, pose, sensor), parts.get(name, readings[:0])))
            self._ids = one.ids[0]
        return gathered(rows, tuple(self._classes))

    def _class(self, name: str) -> "_Class":
        if name not in self._classes:
            within_limit("classes", len(self._classes) + 1, MAX_CLASSES)
            self._classes = dict(sorted((self._classes | {name: _Class(name, self._settings.tracker)}).items()))
        return self._classes[name]


class _Class:
    """The tracks of one class, and the frames that its model is learned from."""

    def __init__(self, name: str, options: TrackerSettings) -> None:
        self.name, self.options = name, options
        self.sensors: dict[str, int] = {}
        self.given: list[dict[str, Any]] = []
        self.models, self.state, self.rows = np.zeros(0, MODEL), blank_state(0), np.zeros(0, TRACK)
        self.frame, self.kept = np.zeros(1, FRAME), deque[tuple[tuple[float, ...], Array]](maxlen=KEPT_FRAMES)
        self.seen, self.next_fit = 0, inf

    @property
    def ids(self) -> Array:
        return self.state.progress["ids"]

    def add_sensor(self, engine: Engine, sensor: str) -> None:
        within_limit("sensors", len(self.sensors) + 1, MAX_SENSORS)
        self.sensors[sensor] = len(self.sensors)
        self.given.append(self.options.given(self.name, sensor))
        self.state = self.state._replace(latest=np.append(self.state.latest, blank_state(1).latest))
        if is_complete(self.given):
            self.models = learn_models(engine, Recording(self.frame, np.zeros((0, 4))), self.given)
        else:
            self.seen = self.next_fit = 0

    def step(self, engine: Engine, look: tuple[float, Pose, str], readings: Array) -> Array:
        t, pose, sensor = look
        if (number := self.sensors.get(sensor)) is None:  # it has never seen this class
            return self._coasted(engine, t)
        self.frame[0] = frame = (t, *pose, 0.0, 0.0, 0.0, number, 0, len(readings), 0)
        if self.next_fit < inf:
            self._learn(engine, frame, readings)
        state = self.state
        detections = locate(self.models, self.frame, readings, state.latest)
        self.rows, tracks, beliefs = follow(engine, self.models, self.frame, detections, state, False)
        if tracks is not state.tracks:
            self.state = TrackerState(state.progress, state.latest, tracks, beliefs)
        return self.rows

    def _coasted(self, engine: Engine, t: float) -> Array:
        """The last rows, predicted to `t`. The state stays, so that live and replay agree."""
        rows = self.rows.copy()
        if len(rows):
            alive = self.state.tracks["serial"][: self.state.progress["count"][0]]
            beliefs = self.state.beliefs[np.searchsorted(alive, rows["serial"])]
            coast(engine, rows, beliefs, t, self.models["speed_std"][0])
        return rows

    def _learn(self, engine: Engine, frame: tuple[float, ...], readings: Array) -> None:
        self.kept.append((frame, readings))
        self.seen += len(readings)
        if self.seen >= self.next_fit:
            frames, parts = zip(*self.kept, strict=True)
            recording = Recording.of(
                np.array(list(frames), FRAME), np.array(list(map(len, parts))), np.concatenate(parts)
            )
            self.models = learn_models(engine, recording, self.given, self.options.learn)
            self.next_fit = min(GROWTH * self.seen, max(2 * self.seen, LEARNING_DETECTIONS))
            if 2 * self.seen > LEARNING_DETECTIONS and len(frames) >= LEAST_FRAMES:
                self.next_fit = inf


def _readings(xy: ArrayLike, rate: ArrayLike | None, score: ArrayLike | None) -> Array:
    """Rows of x, y, range rate and score."""
    try:
        xy = np.asarray(xy, float)
        readings = np.empty((len(xy), 4))
        readings[:, :2] = xy if xy.shape[1:] == (2,) else checked_rows(xy, 2, "xy")
        for column, values in (2, rate), (3, score):
            if values is not None and np.shape(values) != (len(xy),):
                raise InputError(f"score and rate must have an entry for each of the {len(xy)} detections")
            readings[:, column] = np.nan if values is None else values
    except InputError:
        raise
    except (TypeError, ValueError) as fault:
        raise InputError(f"a frame's xy (n, 2), score and rate must be arrays of numbers: {fault}") from None
    if (row := _first_unusable(readings)) >= 0:
        raise InputError(f"detection {row} needs a finite x and y, and no infinite rate: {readings[row, :3]}")
    return readings


@kernel
def _first_unusable(readings: Array) -> int:
    for row in range(len(readings)):
        if not abs(readings[row, 0]) + abs(readings[row, 1]) <= 2 * FARTHEST or abs(readings[row, 2]) > FARTHEST:
            return row
    return -1
