"""Faults of a log of lidar and radar returns under which one object's track looks sound and is wrong."""

import numpy as np

from wayfix.core.sightings import TrackLog
from wayfix.evaluation.consistency import DOUBTFUL_SHARE
from wayfix.numerics.series import runs_of
from wayfix.tracking.single.filter import LOST_AFTER, Track

SEVERAL = 4
"""Returns that lie so many times further apart than one object's do are of several."""
FALSE_ALARM = 0.01
"""The chance that a log's scattered outliers are taken for a lasting disagreement."""


def radar_doubts(log: TrackLog, track: Track) -> list[str]:
    """Whether the radar's returns were outliers for longer than chance allows, while the track kept to the lidar.

    The log's times rise.
    """
    rows = np.flatnonzero(log.radar & (track.degrees > 0))
    outlying = track.weights[rows] < 1
    begins, ends = runs_of(outlying).T
    lengths = ends - begins
    if lengths.max(initial=0) <= LOST_AFTER or len(rows) * outlying.mean() ** lengths.max() > FALSE_ALARM:
        return []
    first, last = log.t[rows[[begins[lengths.argmax()], ends[lengths.argmax()] - 1]]] - log.t[0]
    return [f"the radar contradicts it from {first:.1f} to {last:.1f} s into the log"]


def holds_several(log: TrackLog) -> bool:
    """Whether one sensor often gives returns at one time that lie much further apart than those of successive times.

    One object's returns may share a coarse stamp too, but then the step to the next stamp is like any other.
    """
    if (log.t[1:] > log.t[:-1]).all():
        return False
    fixes = log[log.is_fix]
    for own in fixes[fixes.radar], fixes[~fixes.radar]:
        shared = np.flatnonzero(np.diff(own.t) == 0)
        if len(shared) > DOUBTFUL_SHARE * len(fixes):
            places, shared = own.positions() @ [1, 1j], shared[:: 1 + len(shared) // 100]
            lows = np.searchsorted(own.t, own.t[shared], "right")
            highs = np.searchsorted(own.t, own.t[lows.clip(max=len(own) - 1)], "right")
            pairs = zip(places[shared], lows, highs, strict=True)
            onward = np.sort([np.abs(places[low:high] - place).min(initial=np.inf) for place, low, high in pairs])
            if np.median(np.abs(places[shared + 1] - places[shared])) > SEVERAL * onward[len(onward) // 4]:
                return True
    return False
