"""What a whole log says of each track: what it was, by the forward-backward algorithm, and where, by RTS smoothing."""

import numpy as np

from wayfix.core.detections import BANDS, LEVELS
from wayfix.filters.kalman import embedded
from wayfix.filters.kalman.embedded import Engine
from wayfix.numerics.compiled import helper, kernel, lean_kernel
from wayfix.tracking.many import existence, kinematics
from wayfix.tracking.many.existence import NOTHING, Changes, Kinds, either, product, scaled, total
from wayfix.tracking.many.records import record
from wayfix.typedefs import Array

TALLY = record(
    "clear_time hidden_time hides reappears ends objects rates rate_sum",
    looks=(BANDS,),
    hits=(BANDS,),
    births=(BANDS,),
    ghosts=(BANDS,),
    clutter=(BANDS,),
    object_scores=(BANDS, LEVELS),
    clutter_scores=(BANDS, LEVELS),
)
"""Expected counts over one sensor's frames, from which its model is learned."""
_TINY = float(np.finfo(float).tiny)


@kernel
def weigh(models: Array, frames: Array, detections: Array, rows: Array, serials: int) -> tuple[Array, Array]:
    """Set what each of `follow`'s rows was, given all frames, under `models` but with the same assignments.

    Returns each row's chance that its detection was an object's, and a TALLY for each sensor.
    """
    tracks, nothings = np.zeros((serials, 3)), np.ones(serials)
    befores, hits, borns = np.zeros((len(rows), 3)), np.zeros((len(rows), 3)), np.zeros((len(rows), 3))
    owned, tallies = np.zeros(len(rows)), np.zeros(len(models), TALLY)
    steps = [existence.changes(models[frame["sensor"]], frame["dt"]) for frame in frames]
    for r in range(len(rows)):
        row, frame, track = rows[r], frames[rows[r]["frame"]], rows[r]["serial"]
        model, before, hit, born = models[frame["sensor"]], _get(tracks, track), NOTHING, NOTHING
        if row["detection"] >= 0:
            new = existence.newcomers(model, frame, detections[row["detection"]])
            hit, born = existence.hit_likelihoods(model, row, row["density"], new), existence.newborn(new)
        expected = existence.predicted(before, steps[row["frame"]], row["inside"])
        _put(tracks, track, existence.updated(expected, either(hit, existence.miss_likelihoods(model, row)), born))
        _put(befores, r, before)
        _put(hits, r, hit)
        _put(borns, r, born)

    for track in range(serials):  # from here on, the likelihood of later frames under each kind, and under nothing
        _put(tracks, track, Kinds(1.0, 1.0, 1.0))
    for r in range(len(rows) - 1, -1, -1):
        row, frame, track = rows[r], frames[rows[r]["frame"]], rows[r]["serial"]
        tally, step = tallies[frame["sensor"]], steps[row["frame"]]
        before, hit, born, later = _get(befores, r), _get(hits, r), _get(borns, r), _get(tracks, track)
        expected, miss = (
            existence.predicted(before, step, row["inside"]),
            existence.miss_likelihoods(models[frame["sensor"]], row),
        )
        onward, nothing = (
            product(later, either(hit, miss)),
            total(product(born, later)) + existence.absence(born) * nothings[track],
        )
        scale = 1.0 / (total(product(expected, onward)) + existence.absence(expected) * nothing)

        own, missed = (
            scaled(product(expected, product(hit, later)), scale),
            scaled(product(expected, product(miss, later)), scale),
        )
        begun = scaled(product(born, later), existence.absence(expected) * scale)
        existence.set_kinds(row, either(either(own, missed), begun))
        tally["objects"] += (row["clear"] + row["hidden"]) * row["view"]
        tally["looks"][row["band"]] += own.clear + missed.clear * row["view"]
        tally["hits"][row["band"]] += own.clear
        if row["detection"] >= 0:
            owned[r] = own.clear + own.hidden + begun.clear
            _count_detection(
                tally, frame, detections[row["detection"]], own, either(begun, scaled(born, total(missed)))
            )

        onward, nothings[track] = scaled(onward, scale), nothing * scale
        _put(tracks, track, _step_back(tally, frame, step, row, before, (onward, nothings[track])))
    return owned, tallies


@helper
def _get(table: Array, row: int) -> Kinds:
    return Kinds(table[row, 0], table[row, 1], table[row, 2])


@helper
def _put(table: Array, row: int, kinds: Kinds) -> None:
    table[row, 0], table[row, 1], table[row, 2] = kinds


@helper
def _count_detection(tally: np.void, frame: np.void, detection: np.void, own: Kinds, new: Kinds) -> None:
    """`own` are the chances that it continued a track of each kind, and `new` that it began one."""
    band, level, unclaimed = detection["band"], detection["level"], existence.absence(own)
    tally["object_scores"][band, level] += own.clear + own.hidden + new.clear
    tally["clutter_scores"][band, level] += own.ghost + unclaimed - new.clear
    tally["births"][band] += 0.0 if frame["is_start"] else new.clear
    tally["ghosts"][band] += new.ghost
    tally["clutter"][band] += unclaimed - total(new)
    if not np.isnan(detection["rate"]):
        tally["rates"] += unclaimed
        tally["rate_sum"] += unclaimed * abs(detection["rate"])


@helper
def _step_back(
    tally: np.void, frame: np.void, step: Changes, row: np.void, before: Kinds, likelihoods: tuple[Kinds, float]
) -> Kinds:
    """Carry the likelihoods of this frame and all later ones back through the step to it, and count its changes."""
    (later, nothing), (lasts, lingers) = likelihoods, existence.survival(step, row["inside"])
    hides, reappears = lasts * step.hides * later.hidden, lasts * step.reappears * later.clear
    earlier = Kinds(
        lasts * (1.0 - step.hides) * later.clear + hides + (1.0 - lasts) * nothing,
        lasts * (1.0 - step.reappears) * later.hidden + reappears + (1.0 - lasts) * nothing,
        lingers * later.ghost + (1.0 - lingers) * nothing,
    )
    tally["clear_time"] += before.clear * earlier.clear * frame["dt"]
    tally["hidden_time"] += before.hidden * earlier.hidden * frame["dt"]
    tally["hides"] += before.clear * hides
    tally["reappears"] += before.hidden * reappears
    tally["ends"] += (before.clear + before.hidden) * step.ends * nothing
    return earlier


def by_track(rows: Array) -> Array:
    """A copy in the order that `refilter` takes."""
    rows = rows.take(np.lexsort((rows["frame"], rows["serial"])))
    rows["is_new"] = np.diff(rows["serial"], prepend=-1) != 0
    return rows


@lean_kernel
def refilter(engine: Engine, models: Array, frames: Array, detections: Array, rows: Array, beliefs: Array) -> None:
    """Filter rows that go track by track, each from one that `is_new`. Sets their densities and `beliefs`."""
    for r in range(len(rows)):
        row, frame = rows[r], frames[rows[r]["frame"]]
        model, row["density"] = models[frame["sensor"]], 1.0
        if row["is_new"]:
            kinematics.begin(engine, model, detections[row["detection"]], beliefs, r)
            continue
        kinematics.set_step(engine, row["t"] - rows[r - 1]["t"], model["speed_std"])
        embedded.load(engine, beliefs, r - 1)
        embedded.predict(engine)
        if row["detection"] >= 0:
            density, inflation = kinematics.assess(engine, model, detections[row["detection"]])
            row["density"] = max(density, _TINY)
            kinematics.update(engine, model, detections[row["detection"]], inflation)
        embedded.store(engine, beliefs, r)


@lean_kernel
def smooth(engine: Engine, speed_std: float, rows: Array, beliefs: Array) -> None:
    """Smooth the results of `refilter` in place."""
    for r in range(len(rows) - 1, -1, -1):
        if r + 1 < len(rows) and not rows[r + 1]["is_new"]:
            kinematics.set_step(engine, rows[r + 1]["t"] - rows[r]["t"], speed_std)
            embedded.load(engine, beliefs, r)
            embedded.smooth(engine, beliefs, r + 1)
            embedded.store(engine, beliefs, r)
        kinematics.describe(rows[r], beliefs, r)
