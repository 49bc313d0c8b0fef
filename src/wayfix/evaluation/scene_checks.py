"""Faults of a detector's log under which tracks look sound and are wrong."""

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.evaluation.consistency import DOUBTFUL_SHARE
from wayfix.geometry.se2 import between, transform
from wayfix.tracking.many.clock import LONGEST_DELAY
from wayfix.tracking.many.replay import TrackedScene
from wayfix.typedefs import Array

EGO_GAP, EGO_GAP_STEPS = 1.0, 5
"""A pose cannot be interpolated over a gap longer than so many seconds, and so many of the ego's usual steps."""
WALKING = 0.5
"""Slower than this, the ego's direction of travel is lost in its poses' noise [m/s]."""
BRIEF = 5
"""If most detections are in tracks of no more than so many, objects are not being followed."""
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


def scene_doubts(scene: TrackedScene, ego: Trajectory | None) -> list[str]:
    """A sentence for each reason not to trust the tracks, with its likely cause. `ego` is as given."""
    tracks, frames, doubts = scene.tracks, len(scene.times), []
    hits = np.bincount(tracks.id, tracks.unseen == 0)
    stamps = np.sort(scene.detections[:, 0])
    differs = np.concatenate([[True], stamps[1:] > stamps[:-1], [True]])
    unshared = np.count_nonzero(differs[1:] & differs[:-1]) > (1 - 1 / BRIEF) * (np.count_nonzero(differs) - 1)
    if not len(scene.detections):
        doubts.append("Every frame is empty.")
    elif frames <= BRIEF and not len(tracks):
        doubts.append("The log is too short: an object must be seen in several frames.")
    elif unshared and (len(tracks) > BRIEF * frames or 0 < hits.sum() < len(scene.detections) / BRIEF):
        doubts.append("Few detections share a time, so each was taken as a frame; give those of one frame one t.")
    elif hits[hits <= min(BRIEF, frames / 2)].sum() >= hits.sum() / 2:
        cure = "if the sensor moves, give its poses with --ego" if ego is None else "check the ego's clock and units"
        cure = "few share a time, so give those of one frame one t" if unshared else cure
        opening = "Do not trust these tracks, as most last only a few frames. " * bool(len(tracks))
        doubts.append(f"{opening}The detections do not recur from frame to frame, so they look like clutter; {cure}.")
    kinds = {kind for kind, _ in scene.models}
    if "" in kinds and len(kinds) > 1:
        doubts.append("Detections with no class were tracked apart from the rest, so an object may appear twice.")
    if _doubled_share(tracks.t, tracks.xy, tracks.covariance) > DOUBTFUL_SHARE:
        doubts.append("Many objects are tracked twice; give each one detection, of one class, in a sensor's frame.")
    if ego is None or len(ego) < 2:
        return doubts
    detections = scene.detections
    if scene.learned_delay and scene.ego:  # wrong axes can pass for a delay, which would then hide them
        t, x, y = detections.T
        seen = between(scene.ego.at(t).T, (x, y, 0.0))
        detections = np.column_stack([t, *transform(ego.at(t).T, *seen[:2])])
    far_off = [
        f"Do not trust these tracks: the ego poses seem to be stamped over {LONGEST_DELAY:g} s late or early. "
        "Check their clock, or give their delay as tracker.ego_delay."
    ]
    return doubts + (_ego_doubts(ego, scene.times) or _axes_doubts(detections, ego) or far_off * scene.clock_is_far_off)


def _ego_doubts(ego: Trajectory, times: Array) -> list[str]:
    doubts, steps = [], np.diff(ego.t)
    gaps = steps[np.searchsorted(ego.t, times).clip(1, len(steps)) - 1]
    if (blind := (gaps > max(EGO_GAP, EGO_GAP_STEPS * np.median(steps))) & ~np.isin(times, ego.t)).any():
        doubts.append(
            f"Do not trust the tracks in {blind.sum():,} frames from {times[blind][0]:.3f} s on, "
            f"which fall in gaps of up to {gaps[blind].max():.1f} s between ego poses."
        )
    poses = ego.at(times[np.unique(times // EGO_GAP, return_index=True)[1]])
    ahead, aside, turn = between(poses[:-1].T, poses[1:].T)
    moves = (ahead + 1j * aside) * np.exp(-0.5j * turn)
    moves = moves[np.abs(moves) > WALKING * EGO_GAP]
    if len(moves) > BRIEF and np.abs(moves.imag).sum() > np.abs(moves).sum() / 4:
        doubts.append(
            "The ego does not move the way it faces. Unless it can go sideways, the tracks' places are wrong: "
            "its yaw must be in radians, anticlockwise from +x."
        )
    return doubts


def _axes_doubts(detections: Array, ego: Trajectory) -> list[str]:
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


def _doubled_share(t: Array, xy: Array, covariances: Array) -> float:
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
