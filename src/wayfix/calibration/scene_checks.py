"""Faults of a detector's log under which tracks look sound and are wrong."""

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.typedefs import Array

CHECKED, STRETCHES = 2000, 4
"""A check takes at most about so many rows, from so many stretches of the log."""
LATER, CELL = 5, 1.0
"""A parked object is detected so many frames later in the same cell, of so many metres."""
LEAST_STILL = 50
"""Fewer than so many detections may stand still by chance."""
AXES = {
    "y pointed to the right, or bearings ran clockwise": lambda xy: xy.conj(),
    "x pointed to the right and y ahead": lambda xy: -1j * xy,
    "x pointed to the left and y ahead": lambda xy: 1j * xy.conj(),
    "x pointed backwards": lambda xy: -xy,
}
"""Other conventions, each with what turns its x + iy into ours."""


def frame_doubts(detections: Array, ego: Trajectory) -> list[str]:
    """Whether rows of t, x and y in the fixed frame were put there from the wrong frame.

    Parked objects and clutter stand still only under the right one. Traffic that all moves shows nothing.
    """
    rows = detections[_sample(len(detections))]
    times, frames = np.unique(rows[:, 0], return_inverse=True)
    x, y, yaw = ego.at(times).T
    origins, facing = (x + 1j * y)[frames], np.exp(1j * yaw)[frames]
    seen = (rows[:, 1] + 1j * rows[:, 2] - origins) / facing

    def still(places: Array) -> int:
        keys = _keys(frames, places / CELL)
        return int(np.sum(keys[np.searchsorted(keys, keys + LATER) % len(keys)] == keys + LATER))

    if not len(rows) or 2 * (as_given := still(origins + facing * seen)) + LEAST_STILL > len(rows):
        return []
    counts = {words: still(origins + facing * turned(seen)) for words, turned in AXES.items()}
    # Traffic that keeps pace stands still in the vehicle's frame too, but stays near that frame's origin.
    if np.abs(seen - origins).sum() < np.abs(seen).sum() / 2:
        counts["they were in the frame of the ego poses already"] = still(seen)
    best = max(counts, key=counts.__getitem__)
    if counts[best] < LEAST_STILL + 2 * as_given:
        return []
    return [
        f"Do not trust these tracks: far more detections would stand still if {best}. "
        "Give them from the vehicle, with x ahead and y to the left."
    ]


def doubled_share(t: Array, xy: Array, covariances: Array) -> float:
    """The share of tracks' rows, in time order, that lie in one cell with another. It is as wide as a usual ellipse."""
    if len(rows := _sample(len(t))) < 2:
        return 0.0
    cell = 4 * np.sqrt(np.median(covariances[rows, 0, 0] + covariances[rows, 1, 1]))
    keys = _keys(np.cumsum(np.diff(t[rows], prepend=t[0]) > 0), (xy[rows, 0] + 1j * xy[rows, 1]) / cell)
    return 2 * float(np.mean(np.diff(keys) == 0))


def _keys(frames: Array, places: Array) -> Array:
    """A sorted number for each cell of unit size, which rises by one with the frame."""
    column, row = (np.floor(part).astype(np.int64) & 0xFFFFF for part in (places.real, places.imag))
    return np.sort((column << 40) + (row << 20) + frames)


def _sample(count: int) -> Array:
    if count <= CHECKED:
        return np.arange(count)
    firsts = np.linspace(0, count - CHECKED // STRETCHES, STRETCHES, dtype=int)
    return (firsts[:, None] + np.arange(CHECKED // STRETCHES)).ravel()
