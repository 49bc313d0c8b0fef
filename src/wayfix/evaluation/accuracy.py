"""The error of a trajectory against a reference, paired as evo pairs them."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se2 import wrap
from wayfix.typedefs import Array, Pose

SAME_TIME = 0.01  # seconds: evo's default
LEAST_PAIRS = 10
HOLE = 20
"""A wait for the next pair is a hole in the reference if it is this many times the usual one."""


@dataclass(frozen=True)
class Errors:
    t: Array
    """The estimate's times, shape (n,)."""
    offsets: Array
    """Estimate less reference in x, y and yaw, shape (n, 3)."""
    interpolated: bool
    """Whether too few stamps coincided to pair, so that the longer trajectory was interpolated."""
    positions: Array
    """The estimate's x and y, shape (n, 2)."""
    breaks: Array
    """The pairs that follow poses which were not scored."""
    span: tuple[float, float]
    """The first and last times of the whole run."""
    coverage: float
    """The share of the estimate's poses that the errors stand for: those that are kept, and within the reference."""

    @property
    def position(self) -> Array:
        return np.hypot(self.offsets[:, 0], self.offsets[:, 1])

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.position**2)))

    @property
    def yaw_rmse(self) -> float:
        return float(np.sqrt(np.mean(self.offsets[:, 2] ** 2)))

    def rigid_offset(self) -> tuple[Pose, float]:
        """The reference's frame within the estimate's that leaves the least RMSE, and that RMSE."""
        ours = self.positions @ [1, 1j]
        theirs = ours - self.offsets[:, :2] @ [1, 1j]
        turn = np.exp(1j * np.angle(np.vdot(theirs - theirs.mean(), ours - ours.mean())))
        shift = ours.mean() - turn * theirs.mean()
        left = np.sqrt(np.mean(np.abs(ours - shift - turn * theirs) ** 2))
        return (float(shift.real), float(shift.imag), float(np.angle(turn))), float(left)

    def summary(self) -> dict[str, float]:
        """Metres and radians, for summary.json."""
        worst = float(self.position.max())
        extent = {"reference_poses": len(self.t), "error_coverage": self.coverage}
        return {"rmse": self.rmse, "max_error": worst, "yaw_rmse": self.yaw_rmse, **extent}


def compare_found(estimate: Trajectory, lost: Array, reference: Trajectory) -> Errors | None:
    """Of the poses that are not `lost`. None if the robot was lost wherever there is a reference."""
    whole = compare(estimate, reference)  # refuses a reference on another clock
    if not lost.any():
        return whole
    with suppress(InputError):
        found = Trajectory(estimate.t[~lost], estimate.poses[~lost])
        return compare(found, reference, estimate.t[lost]) if found else None
    return None


def compare(estimate: Trajectory, reference: Trajectory, left_out: ArrayLike = ()) -> Errors:
    """Pair each pose of the shorter trajectory with the other's nearest in time, with no alignment.

    Where too few stamps coincide, the longer is interpolated instead, but never across a hole.
    `left_out` are the times of poses that the estimate lacks, as when the robot was lost.
    """
    estimate, reference, unscored = estimate.sorted(), reference.sorted(), np.sort(left_out)
    short, long = (estimate, reference) if len(estimate) <= len(reference) else (reference, estimate)
    nearest = np.searchsorted((long.t[1:] + long.t[:-1]) / 2, short.t)
    rows, spanned = np.flatnonzero(np.abs(long.t[nearest] - short.t) <= SAME_TIME), _spanned(long.t, short.t, unscored)
    if interpolated := len(rows) < min(LEAST_PAIRS, len(spanned)):
        rows = spanned
    if not len(rows):
        raise InputError(
            f"the reference runs from {reference.t[0]:.3f} to {reference.t[-1]:.3f} s and the log from "
            f"{estimate.t[0]:.3f} to {estimate.t[-1]:.3f} s; give a reference on the log's clock"
        )
    pair = short.poses[rows], long.at(short.t[rows]) if interpolated else long.poses[nearest[rows]]
    ours, (estimated, true) = (rows, pair) if short is estimate else (nearest[rows], pair[::-1])
    t, offsets = estimate.t[ours], estimated - true
    offsets[:, 2] = wrap(offsets[:, 2])
    steps = np.diff(ours)
    holes = steps > HOLE * max(np.median(steps), 1) if len(steps) else np.zeros(0, bool)
    breaks = 1 + np.flatnonzero(holes | (np.diff(np.searchsorted(unscored, t)) > 0))
    # Each pair stands for the poses up to the next, and those at the ends for a usual wait's.
    margin = np.median(steps) if len(steps) else 1
    within = min(ours[0], margin) + steps[~holes].sum() + margin * holes.sum() + min(len(estimate) - ours[-1], margin)
    whole = np.append(estimate.t, unscored)
    coverage = float(within / len(whole))
    span = float(whole.min()), float(whole.max())
    return Errors(t, offsets, interpolated, estimated[:, :2], breaks, span, coverage)


def _spanned(stamps: Array, t: Array, unscored: Array) -> Array:
    """The rows of `t` at which a track can be interpolated: between two of its `stamps`, with nothing missing there."""
    if len(stamps) < 2:
        return np.zeros(0, np.intp)
    waits, step = np.diff(stamps), np.searchsorted(stamps[1:-1], t)
    whole = (waits <= HOLE * np.median(waits)) & (np.diff(np.searchsorted(unscored, stamps)) == 0)
    return np.flatnonzero(whole[step] & (t >= stamps[0]) & (t <= stamps[-1]))


def distances_from(reference: Trajectory, t: Array, places: Array) -> Array:
    """From each place to the sorted reference, interpolated at its time; NaN outside the reference and in its holes."""
    distances, rows = np.full(len(t), np.nan), _spanned(reference.t, t, t[:0])
    distances[rows] = np.hypot(*(places[rows, :2] - reference.at(t[rows])[:, :2]).T)
    return distances
