"""A detector's model from its own log, with no labels: track, see in hindsight what each track was, and fit again."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.detections import BANDS, LEVELS
from wayfix.filters.kalman.embedded import Engine
from wayfix.filters.learning import learn
from wayfix.tracking.many import existence, hindsight, scores
from wayfix.tracking.many.filter import blank_state, follow, locate
from wayfix.tracking.many.frames import Recording, period_of, ranges_of
from wayfix.tracking.many.kinematics import TAIL, blank_beliefs
from wayfix.tracking.many.records import MODEL
from wayfix.typedefs import Array

Given = Sequence[Mapping[str, ArrayLike]]
"""For each sensor, the fields of its MODEL that are not to be learned."""

OF_THE_CLASS = ("speed_std", "start_speed_std", "lifetime", "hidden_after", "hidden_for", "ghost_life")
"""These fields are the same for all sensors."""
NOISES = ("range_std", "range_share_std", "across_std", "bearing_std", "weak_noise", "rate_std", "tail_degrees")
USUAL = {"speed_std": 2.0, "start_speed_std": 10.0, "detection_chance": 0.95, "weak_noise": 2.0, "rate_std": 1.0}
"""Where learning sets out from, as do the next three."""
USUAL_FRAMES = {"lifetime": 200, "hidden_after": 50, "hidden_for": 10, "ghost_life": 10}
USUAL_RUNS = {"births": 50, "ghosts": 10, "clutter": 10}
"""One detection in so many is of each kind of newcomer."""
USUAL_SPACING = 100
"""Detections of one frame lie so many times their noise apart."""
NOISY = 3
"""Ghosts last their usual time only if lone clutter is well over so many times as common as new objects. Both come of a
low threshold, so what flickers in a detector with little clutter is a faint object."""
PRIOR_COUNT = 3
"""A usual value weighs as much as so many events seen."""
SCORE_WEIGHT = 0.5
"""What a score counts for while its meaning is learned. Scores persist along a track, and at full weight would sort
real objects into high and low. So detections are told apart mainly by how steadily they recur."""
LEARNING_DETECTIONS, LEAST_FRAMES, STRETCHES = 10_000, 30, 8
"""A longer log is learned from some stretches, spread over it, which hold about so many detections in all."""
NOISE_DETECTIONS, RUN = 1000, 40
"""Noise is fitted to so many detections, in runs of one track's."""
PASSES, REFITS = 3, 2
STRAYS = 1000
"""One detection in so many may lie beyond each edge of the view."""
FINEST = 1e-3
"""No noise is less than this [m], and no detector misses less often."""
STOPPING_FRAMES, LEAST_AGILITY = 1000, 0.5
"""Objects can brake and turn, even if those seen did not. So speed_std is at least enough to stop one in so many
frames, or so much [m/s/√s]."""
LEAST_VIEW = 5
"""No view is shallower or narrower than this, even if nothing in it moves [m]."""


def is_complete(given: Given) -> bool:
    return all(len(fields) == len(MODEL.names or ()) for fields in given)


def learn_models(engine: Engine, recording: Recording, given: Given, fit: bool = True) -> Array:
    """A MODEL for each sensor. Without `fit`, only the view and the scale of the scores are taken from the log."""
    models = np.zeros(len(given), MODEL)
    if is_complete(given):
        return _keep(models, given)
    for sensor, model in enumerate(models):
        _guess_view(model, recording, sensor)
    sample = sample_of(recording)
    frames = sample.frames
    detections = locate(_keep(models, given), frames, sample.readings, blank_state(len(models)).latest)
    looks, sensors = (
        np.bincount(frames["sensor"], minlength=len(models)).clip(1),
        frames["sensor"].repeat(sample.counts),
    )
    for sensor, model in enumerate(models):
        _guess(model, detections[sensors == sensor], looks[sensor])
    for name, count in USUAL_FRAMES.items():
        models[name] = count * models["period"].max()
    models["start_speed_std"] = models["start_speed_std"].max()
    usual = _keep(models, given).copy()
    for _ in range(PASSES * fit):
        state = blank_state(len(models))
        rows = follow(engine, models, frames, detections, state, True)[0]
        for _ in range(REFITS):
            models["score_evidence"] *= SCORE_WEIGHT
            owned, tallies = hindsight.weigh(models, frames, detections, rows, state.progress["serials"][0])
            _fit_existence(models, usual, tallies, looks)
            _keep(models, given)
        _fit_noise(engine, models, (frames, detections), rows.compress(owned > 0.5), given)
    for name in set(MODEL.names or ()) - {
        "score_edges",
        "period",
        "min_range",
        "max_range",
        "min_bearing",
        "max_bearing",
    }:
        models[name] = _rounded(models[name])
    return _keep(models, given)


def fields_of(model: np.void) -> dict[str, Any]:
    """A MODEL as plain numbers and lists."""
    return {name: model[name].tolist() for name in MODEL.names or ()}


def _keep(models: Array, given: Given) -> Array:
    for sensor, fields in enumerate(given):
        for name, value in fields.items():
            models[name][slice(None) if name in OF_THE_CLASS else sensor] = value
    return models


def _rounded(values: Array) -> Array:
    """To five digits, which is enough and keeps settings legible."""
    scale = 10 ** (4 - np.floor(np.log10(np.abs(values) + (values == 0))))
    return np.rint(values * scale) / scale


def sample_of(recording: Recording) -> Recording:
    """A copy of the part to learn from."""
    frames, detections = recording.frames, len(recording.readings)
    count, kept = max(len(frames) * LEARNING_DETECTIONS // max(detections, 1), LEAST_FRAMES), np.arange(len(frames))
    if count < len(frames):
        stretches = min(STRETCHES, count // LEAST_FRAMES)
        middles, length = detections * (np.arange(stretches) + 0.5) / stretches, count // stretches
        firsts = (np.searchsorted(frames["last"], middles) - length // 2).clip(0, len(frames) - length)
        kept = np.unique(firsts[:, None] + np.arange(length))
    counts = recording.counts[kept]
    return Recording.of(frames[kept], counts, recording.readings[ranges_of(frames["first"][kept], counts)])


def _guess_view(model: np.void, recording: Recording, sensor: int) -> None:
    """Set the period, the view and the levels of score."""
    looks = recording.frames["sensor"] == sensor
    own = np.flatnonzero(looks.repeat(recording.counts))
    x, y, _, score = recording.readings[own[:: 1 + len(own) // LEARNING_DETECTIONS]].T if len(own) else np.zeros((4, 1))
    model["period"], model["score_edges"] = period_of(np.unique(recording.frames["t"][looks])), scores.edges_of(score)
    ranges = np.sort(np.hypot(x, y))
    near, far = ranges[len(x) // 20], ranges[-1 - len(x) // 20]
    ranges, strays = ranges[ranges <= 2 * far - near], len(x) // STRAYS  # nothing so far beyond the rest is in view
    model["min_range"], model["max_range"] = _widened(ranges[strays], ranges[-1 - strays], len(x), LEAST_VIEW)
    model["min_range"] = max(model["min_range"], 0.0)
    bearings = np.sort(np.arctan2(y, x))
    arcs = np.append(bearings, bearings + 2 * np.pi)[len(x) - 1 - 2 * strays :][: len(x)] - bearings
    right = bearings[arcs.argmin()]
    right, left = _widened(right, right + arcs.min(), len(x), LEAST_VIEW / model["max_range"])
    all_round = left - right > 2 * np.pi * (1 - 1 / LEVELS)
    model["min_bearing"], model["max_bearing"] = (-np.pi, np.pi) if all_round else (right, left)


def _widened(low: float, high: float, count: int, least: float) -> tuple[float, float]:
    """A view's edges, which lie a little beyond the outermost of few detections."""
    margin = max((high - low) / np.sqrt(count) / BANDS, (least - high + low) / 2)
    return low - margin, high + margin


def _guess(model: np.void, detections: Array, looks: int) -> None:
    """Set the rest, well enough for a first pass, and at the scale of the scene."""
    for name, value in USUAL.items():
        model[name] = value
    model["tail_degrees"] = TAIL
    area = sum(existence.band_area(model, band) for band in range(BANDS))
    noise = max(np.sqrt(area * looks / max(len(detections), 1)) / USUAL_SPACING, FINEST)
    model["range_std"] = model["across_std"] = noise
    model["range_share_std"] = model["bearing_std"] = noise / model["max_range"]
    # A new object's first step must be longer than the noise, yet too short to reach its neighbour.
    step = np.clip(model["start_speed_std"] * model["period"], 2 * noise, USUAL_SPACING * noise / 4)
    model["start_speed_std"] = model["rate_spread"] = step / model["period"]
    model["speed_std"] = min(model["speed_std"], step / np.sqrt(model["period"] ** 3) / 4)
    if (detections["level"] == detections["level"][:1]).all():
        model["weak_noise"] = 1.0
    seen = np.bincount(detections["band"] * LEVELS + detections["level"], minlength=BANDS * LEVELS).reshape(BANDS, -1)
    for name, run in USUAL_RUNS.items():
        model[name] = (seen.sum(1) + 1) / looks / run
    model["objects"], model["score_evidence"] = len(detections) / looks / 2, scores.guessed_evidence(seen)


def _fit_existence(models: Array, usual: Array, tallies: Array, looks: Array) -> None:
    def ratio(amount: Array, events: Array, prior: Array) -> Array:
        return (amount + PRIOR_COUNT * prior) / (events + PRIOR_COUNT)

    clear, hidden = tallies["clear_time"].sum(), tallies["hidden_time"].sum()
    models["lifetime"] = ratio(clear + hidden, tallies["ends"].sum(), usual["lifetime"])
    models["hidden_after"] = ratio(clear, tallies["hides"].sum(), usual["hidden_after"])
    models["hidden_for"] = ratio(hidden, tallies["reappears"].sum(), usual["hidden_for"])
    models["rate_spread"] = ratio(tallies["rate_sum"], tallies["rates"], usual["rate_spread"])
    models["objects"] = tallies["objects"] / looks
    # A band's chance of detection, and each kind's spread over the bands, are drawn toward those of all.
    overall = ratio(tallies["hits"].sum(1), tallies["looks"].sum(1), usual["detection_chance"][:, 0])
    models["detection_chance"] = ratio(tallies["hits"], tallies["looks"], overall[:, None]).clip(max=1 - FINEST)
    profile = np.sum([tallies[name] for name in USUAL_RUNS], axis=0) + 1
    for name in USUAL_RUNS:
        spread = tallies[name].clip(0) + PRIOR_COUNT * BANDS * profile / profile.sum(1, keepdims=True)
        models[name] = spread * ((tallies[name].sum(1) + 1) / spread.sum(1) / looks)[:, None]
    clutter = models["clutter"].sum()
    models["ghost_life"] = usual["ghost_life"] * clutter / (clutter + NOISY * models["births"].sum())
    for model, tally in zip(models, tallies, strict=True):
        model["score_evidence"] = scores.evidence(tally["object_scores"], tally["clutter_scores"])


def _fit_noise(engine: Engine, models: Array, log: tuple[Array, Array], rows: Array, given: Given) -> None:
    """By maximum likelihood, on the rows of objects' detections."""
    (frames, detections), speeds = log, np.sort(np.hypot(rows["vx"], rows["vy"])[rows["is_new"] == 0])
    if len(speeds) < RUN:
        return
    models["start_speed_std"] = max(speeds[-1 - len(speeds) // 100] / 2, models["speed_std"][0])
    runs = np.arange(len(rows)) // RUN
    kept = runs % (1 + len(rows) // NOISE_DETECTIONS) == 0
    rows = rows.take(np.argsort(rows["serial"], kind="stable")[kept])
    rows["is_new"] = np.diff(rows["serial"] + runs[kept], prepend=-1) != 0
    places = {"speed_std": models["speed_std"]} if all("speed_std" not in fields for fields in given) else {}
    for sensor, fields in enumerate(given):
        own = detections[rows["detection"][frames["sensor"][rows["frame"]] == sensor]]
        unseen = {"rate_std": np.isnan(own["rate"]).all(), "weak_noise": (own["level"] == own["level"][:1]).all()}
        free = [name for name in NOISES if len(own) and not (name in fields or unseen.get(name))]
        places |= {f"{name} {sensor}": models[name][sensor : sensor + 1] for name in free}

    beliefs = blank_beliefs(len(rows))

    def run(**values: float) -> SimpleNamespace:
        for key, place in places.items():
            place[:] = values[key]
        hindsight.refilter(engine, models, frames, detections, rows, beliefs)
        return SimpleNamespace(log_likelihoods=np.log(rows["density"]))

    _keep(models, given)
    run(**learn(run, {key: place[0] for key, place in places.items()}, doubt=1.0, tolerance=2.0, rounds=PASSES))
    for name in "range_std", "across_std", "rate_std", "speed_std":
        models[name] = models[name].clip(FINEST)
    agility = models["start_speed_std"][0] / np.sqrt(STOPPING_FRAMES * models["period"].min())
    models["speed_std"] = models["speed_std"].clip(min(agility, LEAST_AGILITY))
    models["tail_degrees"] = models["tail_degrees"].clip(TAIL, TAIL**2)
    _keep(models, given)
