"""Tracks from a whole log: keep what proved real, join the pieces of one object, fill the gaps and smooth."""

import numpy as np

from wayfix.filters.assignment import best_pairs
from wayfix.filters.kalman.embedded import Engine
from wayfix.tracking.many import existence, hindsight
from wayfix.tracking.many.filter import blank_state, follow
from wayfix.tracking.many.frames import ranges_of
from wayfix.tracking.many.kinematics import blank_beliefs
from wayfix.typedefs import Array

LONGEST_GAP = 8
"""Pieces are joined over at most so many of an object's usual times in hiding."""
NEAREST, OVERLAP = 3, 10
"""A piece's end is tried against so many beginnings, each over so many detections on either side."""


def smoothed(engine: Engine, models: Array, frames: Array, detections: Array) -> Array:
    """A TRACK row for each object and each frame from its first detection to its last, track by track."""
    state = blank_state(len(models))
    rows = follow(engine, models, frames, detections, state, True)[0]
    rows = rows.compress(hindsight.weigh(models, frames, detections, rows, state.progress["serials"][0])[0] > 0.5)
    if len(rows):
        rows = _smooth(engine, models, frames, detections, hindsight.by_track(rows))
        rows["serial"] = _joined(engine, models, frames, detections, rows)
        rows = _smooth(engine, models, frames, detections, _filled(hindsight.by_track(rows), frames))
        rows["id"], rows["inside"] = np.cumsum(rows["is_new"]), 1.0
    return rows


def _smooth(engine: Engine, models: Array, frames: Array, detections: Array, rows: Array) -> Array:
    beliefs = blank_beliefs(len(rows))
    hindsight.refilter(engine, models, frames, detections, rows, beliefs)
    hindsight.smooth(engine, models["speed_std"][0], rows, beliefs)
    return rows


def _joined(engine: Engine, models: Array, frames: Array, detections: Array, rows: Array) -> Array:
    """Each row's new serial. Ends and beginnings are paired by the likelihood ratio of one hidden object to two."""
    firsts, model = np.flatnonzero(rows["is_new"]), models[0]
    counts = np.diff(firsts, append=len(rows))
    ends, begins, tried = rows[firsts + counts - 1], rows[firsts], counts.clip(max=OVERLAP)
    earlier, later = _candidates(ends, begins, LONGEST_GAP * model["hidden_for"])

    starts = np.column_stack([(firsts + counts - tried)[earlier], firsts[later]]).ravel()
    lengths = np.column_stack([tried[earlier], tried[later]]).ravel()
    both, offsets = rows.take(ranges_of(starts, lengths)), np.cumsum(lengths) - lengths
    apart = np.log(both["density"])
    both["is_new"] = 0
    both["is_new"][offsets[::2]] = 1
    hindsight.refilter(engine, models, frames, detections, both, blank_beliefs(len(both)))
    gains = np.add.reduceat(np.log(both["density"]) - apart, offsets)[1::2]
    births = np.ones(len(begins))
    for begin in np.unique(later):
        frame = frames[begins["frame"][begin]]
        new = existence.newcomers(models[frame["sensor"]], frame, detections[begins["detection"][begin]])
        births[begin] = new.object / new.odds
    gains -= np.log(births[later])
    # One object had to hide, stay hidden and reappear. For two, an end needs no explaining, as most leave the view.
    gains += np.log(models["period"].min() ** 2 / model["hidden_after"] / model["hidden_for"])
    gains -= (begins["t"][later] - ends["t"][earlier]) / model["hidden_for"]

    heads, pairs = np.arange(len(firsts)), best_pairs(earlier, later, gains)
    for pair in pairs[np.argsort(begins["t"][later[pairs]])]:
        heads[later[pair]] = heads[earlier[pair]]
    return heads.repeat(counts)


def _candidates(ends: Array, begins: Array, longest: float) -> tuple[Array, Array]:
    """For each end, the beginnings soon after it that lie nearest to where it was heading."""
    order = np.argsort(begins["t"], kind="stable")
    t, places = begins["t"][order], (begins["x"] + 1j * begins["y"])[order]
    found = []
    for end, low, high in zip(ends, *np.searchsorted(t, [ends["t"], ends["t"] + longest], "right"), strict=True):
        gaps = t[low:high] - end["t"]
        misses = np.abs(places[low:high] - complex(end["x"], end["y"]) - complex(end["vx"], end["vy"]) * gaps)
        found.append(order[low + np.argsort(misses)[:NEAREST]])
    return np.arange(len(ends)).repeat([len(one) for one in found]), np.concatenate(found)


def _filled(rows: Array, frames: Array) -> Array:
    """With a row for each frame between one track's detections."""
    counts = np.where(np.diff(rows["serial"], append=-1) == 0, np.diff(rows["frame"], append=0), 1)
    numbers, rows = ranges_of(rows["frame"], counts), rows.repeat(counts)
    rows["detection"][numbers != rows["frame"]], rows["is_new"][numbers != rows["frame"]] = -1, False
    rows["frame"], rows["t"] = numbers, frames["t"][numbers]
    return rows
