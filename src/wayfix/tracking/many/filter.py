"""The tracker's step: predict, assign detections by likelihood ratio, update, begin new tracks and end old ones."""

from typing import NamedTuple

import numpy as np

from wayfix.core.detections import LEVELS
from wayfix.filters.assignment import assign
from wayfix.filters.kalman import embedded
from wayfix.filters.kalman.embedded import Engine
from wayfix.geometry.se2 import compose, transform
from wayfix.numerics.compiled import helper, kernel, lean_routine, routine
from wayfix.tracking.many import existence, kinematics
from wayfix.tracking.many.existence import kinds_of, product, set_kinds, total
from wayfix.tracking.many.kinematics import TAIL
from wayfix.tracking.many.records import DETECTION, FRAME, PROGRESS, TRACK
from wayfix.typedefs import Array

MOST_CANDIDATES = 32
"""Room for each track's candidates, on average. Only a scene too dense to track has more."""


class TrackerState(NamedTuple):
    """All that one frame leaves for the next."""

    progress: Array
    """One PROGRESS record."""
    latest: Array
    """Each sensor's last FRAME."""
    tracks: Array
    beliefs: Array


class Look(NamedTuple):
    """One frame, with its sensor's model and its own detections."""

    model: np.void
    frame: np.void
    detections: Array


class Grid(NamedTuple):
    """A frame's detections in side × side cells, which wrap around."""

    links: Array
    """Each detection's next in its cell, or -1; then each cell's first."""
    noises: Array
    """Each detection's largest variance."""
    noisiest: float
    side: int
    cells_a_metre: float


class Candidates(NamedTuple):
    """Track i may take the detections of edges starts[i] to starts[i + 1], which count from the frame's first."""

    starts: Array
    detections: Array
    gains: Array
    densities: Array
    inflations: Array


def blank_state(sensors: int) -> TrackerState:
    progress, latest = np.zeros(1, PROGRESS), np.zeros(sensors, FRAME)
    progress["t"] = latest["t"] = np.nan
    return TrackerState(progress, latest, np.zeros(0, TRACK), kinematics.blank_beliefs(0))


@kernel
def locate(models: Array, frames: Array, readings: Array, latest: Array) -> Array:
    """DETECTIONs from rows of x, y, range rate and score. Each frame's pose changes from vehicle's to sensor's."""
    detections, before = np.empty(len(readings), DETECTION), latest.copy()
    for frame in frames:
        model, last = models[frame["sensor"]], before[frame["sensor"]]
        pose = frame["x"], frame["y"], frame["yaw"] = compose((frame["x"], frame["y"], frame["yaw"]), model["mount"])
        middle = frame["yaw"] + (model["min_bearing"] + model["max_bearing"]) / 2
        frame["cos"], frame["sin"], frame["is_start"] = np.cos(middle), np.sin(middle), np.isnan(last["t"])
        vx, vy = (pose[0] - last["x"]) / (frame["t"] - last["t"]), (pose[1] - last["y"]) / (frame["t"] - last["t"])
        before[frame["sensor"]] = frame
        for k in range(frame["first"], frame["last"]):
            detection, (dx, dy) = detections[k], transform((0.0, 0.0, pose[2]), readings[k, 0], readings[k, 1])
            distance = np.sqrt(dx * dx + dy * dy)
            cos, sin = (dx / distance, dy / distance) if distance > 0.0 else (1.0, 0.0)
            detection["x"], detection["y"], detection["cos"], detection["sin"] = pose[0] + dx, pose[1] + dy, cos, sin
            detection["range"], detection["rate"] = distance, readings[k, 2] + cos * vx + sin * vy
            detection["sweep"] = cos * vy - sin * vx
            detection["band"], detection["level"] = existence.band_of(model, distance), 0
            for edge in range(LEVELS - 1):
                detection["level"] += not readings[k, 3] <= model["score_edges"][edge]
    return detections


@kernel
def follow(
    engine: Engine, models: Array, frames: Array, detections: Array, state: TrackerState, report_all: bool
) -> tuple[Array, Array, Array]:
    """Take in located frames. Returns a TRACK row for each frame and reported track, then the state's last two arrays.

    A track is reported while it is likelier than not to be an object in view.
    """
    progress, rows, count = state.progress[0], np.empty(0, TRACK), 0
    for number in range(len(frames)):
        frame = frames[number]
        look = Look(models[frame["sensor"]], frame, detections[frame["first"] : frame["last"]])
        alive, found = progress["count"], len(look.detections)
        if alive + found > len(state.tracks):
            larger = _enlarged(state.tracks, alive + found), _enlarged(state.beliefs, alive + found)
            state = TrackerState(state.progress, state.latest, *larger)
        if count + alive + found > len(rows):
            rows = _enlarged(rows, count + alive + found)
        frame["dt"] = frame["t"] - progress["t"] if alive else 0.0
        progress["t"], state.latest[frame["sensor"]] = frame["t"], frame
        tracks, room = state.tracks[:alive], alive * min(found, MOST_CANDIDATES)
        whole, real = np.empty(alive + 1 + room, np.int64), np.empty((3, room))
        candidates = Candidates(whole[: alive + 1], whole[alive + 1 :], real[0], real[1], real[2])

        _predict(engine, models, frame, state.latest, tracks, state.beliefs)
        _find_candidates(engine, look, tracks, state.beliefs, _grid(look.model, look.detections, tracks), candidates)
        chosen = assign(candidates.starts, candidates.detections, candidates.gains, found)
        _update(engine, look, tracks, state.beliefs, candidates, chosen)
        _begin_tracks(engine, look, state, np.zeros(found, np.bool_))
        count += _report(engine, models, state, number, rows[count:], report_all)
    return rows[:count], state.tracks, state.beliefs


@routine
def _enlarged(array: Array, count: int) -> Array:
    larger = np.zeros((2 * count, *array.shape[1:]), array.dtype)
    for i in range(array.size):
        larger.flat[i] = array.flat[i]
    return larger


@lean_routine
def _predict(engine: Engine, models: Array, frame: np.void, latest: Array, tracks: Array, beliefs: Array) -> None:
    kinematics.set_step(engine, frame["dt"], models[frame["sensor"]]["speed_std"])
    for i in range(len(tracks)):
        kinematics.predict(engine, tracks[i], beliefs, i)
        tracks[i]["inside"] = 0.0
    for sensor in range(len(models)):
        model, eye = models[sensor], latest[sensor]
        if np.isnan(eye["t"]):
            continue
        half = (model["max_bearing"] - model["min_bearing"]) / 2
        sin, cos = np.sin(half), np.cos(half)
        for track in tracks:
            dx, dy = track["x"] - eye["x"], track["y"] - eye["y"]
            ahead, aside = dx * eye["cos"] + dy * eye["sin"], abs(dy * eye["cos"] - dx * eye["sin"])
            distance = np.sqrt(dx * dx + dy * dy)
            margin = min(distance - model["min_range"], model["max_range"] - distance)
            margin = min(margin, ahead * sin - aside * cos) if half < np.pi else margin
            # The distribution function of Student's t with two degrees of freedom.
            view = 0.5 + 0.5 * margin / np.sqrt(margin * margin + track["var_x"] + track["var_y"])
            if view > track["inside"]:
                track["inside"], track["watcher"] = view, sensor
            if sensor == frame["sensor"]:
                track["view"], track["band"] = view, existence.band_of(model, distance)
    step = existence.changes(models[frame["sensor"]], frame["dt"])
    for track in tracks:
        set_kinds(track, existence.predicted(kinds_of(track), step, track["inside"]))
    if frame["first"] == frame["last"]:
        looked = existence.chance_looked(models[frame["sensor"]], tracks)
        for track in tracks:
            track["view"] *= looked


@routine
def _grid(model: np.void, detections: Array, tracks: Array) -> Grid:
    noises, noisiest, side, cells_a_metre = np.empty(len(detections)), 0.0, 1, 0.0
    for k in range(len(detections)):
        noises[k] = max(kinematics.variances(model, detections[k]))
        noisiest = max(noisiest, noises[k])
    if len(detections) > MOST_CANDIDATES and len(tracks):
        reaches = 0.0
        for track in tracks:
            reaches += _reach(model, track, noisiest)
        side, cells_a_metre = 1 << int(np.log2(len(detections)) / 2 + 1), len(tracks) / reaches
    links = np.full(len(detections) + side * side, -1)
    for k in range(len(detections)):
        column, row = np.floor(detections[k]["x"] * cells_a_metre), np.floor(detections[k]["y"] * cells_a_metre)
        cell = len(detections) + (int(column) & (side - 1)) * side + (int(row) & (side - 1))
        links[k], links[cell] = links[cell], k
    return Grid(links, noises, noisiest, side, cells_a_metre)


@lean_routine
def _find_candidates(engine: Engine, look: Look, tracks: Array, beliefs: Array, grid: Grid, found: Candidates) -> None:
    """The pairs of a track and a detection that are worth assigning."""
    (model, frame, detections), side, count = look, grid.side, 0
    found.starts[0] = 0
    for i in range(len(tracks)):
        track, claim = tracks[i], existence.claim(model, tracks[i], tracks[i]["band"])
        reach = _reach(model, track, grid.noisiest) if side > 1 else 0.0
        (left, right), (bottom, top) = _cells(grid, track["x"], reach), _cells(grid, track["y"], reach)
        for column in range(left, right):
            for row in range(bottom, top):
                k = grid.links[len(detections) + (column & (side - 1)) * side + (row & (side - 1))]
                while k >= 0 and count < len(found.gains):
                    detection = detections[k]
                    square = (detection["x"] - track["x"]) ** 2 + (detection["y"] - track["y"]) ** 2
                    if square**3 < claim * (TAIL * (_widest(track) + grid.noises[k])) ** 3:
                        embedded.load(engine, beliefs, i)
                        density, inflation = kinematics.assess(engine, model, detection)
                        gain = _gain(model, track, density, existence.newcomers(model, frame, detection))
                        found.detections[count], found.gains[count] = k, gain
                        found.densities[count], found.inflations[count] = density, inflation
                        count += gain > 0.0
                    k = grid.links[k]
        found.starts[i + 1] = count


@helper
def _reach(model: np.void, track: np.void, noise: float) -> float:
    """The distance at which the tail of Student's t has outweighed the track's claim."""
    return np.sqrt(TAIL * np.cbrt(existence.claim(model, track, track["band"])) * (_widest(track) + noise))


@helper
def _widest(track: np.void) -> float:
    """At least the variance of its place in any direction."""
    return max(track["var_x"], track["var_y"]) + abs(track["cov_xy"])


@helper
def _cells(grid: Grid, place: float, reach: float) -> tuple[int, int]:
    low = int(np.floor((place - reach) * grid.cells_a_metre))
    return low, min(int(np.floor((place + reach) * grid.cells_a_metre)) + 1, low + grid.side)


@helper
def _gain(model: np.void, track: np.void, density: float, new: existence.Newcomers) -> float:
    """The log-likelihood that a frame gains if the track may own the detection; 0 if it had better not.

    It should be likelier the track's own than not, if the track exists, and say more there than in a new track.
    """
    kinds = kinds_of(track)
    hit = total(product(kinds, existence.hit_likelihoods(model, track, density, new)))
    miss = total(product(kinds, existence.miss_likelihoods(model, track)))
    ratio = hit / (miss + existence.absence(kinds))
    return np.log1p(ratio) if hit > miss and ratio > total(existence.newborn(new)) else 0.0


@lean_routine
def _update(engine: Engine, look: Look, tracks: Array, beliefs: Array, candidates: Candidates, chosen: Array) -> None:
    model, frame, detections = look
    for i in range(len(tracks)):
        track, edge = tracks[i], chosen[i]
        track["detection"], track["is_new"] = -1, False
        likelihoods, born = existence.miss_likelihoods(model, track), existence.NOTHING
        if edge >= 0:
            detection, track["density"] = detections[candidates.detections[edge]], candidates.densities[edge]
            track["detection"] = frame["first"] + candidates.detections[edge]
            new = existence.newcomers(model, frame, detection)
            hit, born = existence.hit_likelihoods(model, track, track["density"], new), existence.newborn(new)
            likelihoods = existence.either(hit, likelihoods)  # the detection may still be a newcomer
            embedded.load(engine, beliefs, i)
            kinematics.update(engine, model, detection, candidates.inflations[edge])
            embedded.store(engine, beliefs, i)
        set_kinds(track, existence.updated(kinds_of(track), likelihoods, born))


@lean_routine
def _begin_tracks(engine: Engine, look: Look, state: TrackerState, taken: Array) -> None:
    """One for each detection that no track took."""
    (model, frame, detections), progress = look, state.progress[0]
    for i in range(progress["count"]):
        if state.tracks[i]["detection"] >= 0:
            taken[state.tracks[i]["detection"] - frame["first"]] = True
    for k in range(len(detections)):
        if not taken[k]:
            track = state.tracks[progress["count"]]
            set_kinds(track, existence.newborn(existence.newcomers(model, frame, detections[k])))
            kinematics.begin(engine, model, detections[k], state.beliefs, progress["count"])
            track["serial"], track["id"], track["is_new"] = progress["serials"], 0, True
            track["detection"], track["density"] = frame["first"] + k, 0.0
            track["view"], track["inside"], track["band"], track["watcher"] = 1.0, 1.0, 0, frame["sensor"]
            progress["count"], progress["serials"] = progress["count"] + 1, progress["serials"] + 1


@lean_routine
def _report(engine: Engine, models: Array, state: TrackerState, frame: int, rows: Array, report_all: bool) -> int:
    """Fill the first `rows`, and return how many. Tracks that can no longer win a detection end."""
    progress, count, kept = state.progress[0], 0, 0
    for i in range(progress["count"]):
        track = state.tracks[i]
        track["frame"], track["t"] = frame, progress["t"]
        if track["detection"] >= 0:
            track["seen"] = track["t"]
        kinematics.describe(track, state.beliefs, i)
        shown = (track["clear"] + track["hidden"]) * (1.0 if track["seen"] == track["t"] else track["inside"]) > 0.5
        if shown and not track["id"]:
            track["id"] = progress["ids"] = progress["ids"] + 1
        if shown or report_all:
            rows[count] = track
            count += 1
        if shown or track["detection"] >= 0 or _may_return(models, state.latest, track):
            if kept < i:
                state.tracks[kept] = track
                embedded.load(engine, state.beliefs, i)
                embedded.store(engine, state.beliefs, kept)
            kept += 1
    progress["count"] = kept
    return count


@helper
def _may_return(models: Array, latest: Array, track: np.void) -> bool:
    model, eye = models[track["watcher"]], latest[track["watcher"]]
    distance = np.sqrt((track["x"] - eye["x"]) ** 2 + (track["y"] - eye["y"]) ** 2)
    return existence.claim(model, track, existence.band_of(model, distance)) > 1.0
