"""The error of a trajectory against a reference, paired as evo pairs them."""

from dataclasses import dataclass

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se2 import wrap
from wayfix.typedefs import Array, Pose

SAME_TIME = 0.01  # seconds: evo's default
LEAST_PAIRS = 10


@dataclass(frozen=True)
class Errors:
    t: Array
    """The estimate's times, shape (n,)."""
    offsets: Array
    """Estimate less reference in x, y and yaw, shape (n, 3)."""
    interpolated: bool
    """Whether too few stamps coincided to pair, so that the reference was interpolated."""
    positions: Array
    """The estimate's x and y, shape (n, 2)."""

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
        return {"rmse": self.rmse, "max_error": worst, "yaw_rmse": self.yaw_rmse, "reference_poses": len(self.t)}


def compare(estimate: Trajectory, reference: Trajectory) -> Errors:
    """Pair each pose of the shorter trajectory with the other's nearest in time, with no alignment."""
    estimate, reference = estimate.sorted(), reference.sorted()
    if len(estimate) <= len(reference):
        ours, theirs = _pairs(estimate.t, reference.t)
    else:
        theirs, ours = _pairs(reference.t, estimate.t)
    covered = np.flatnonzero((estimate.t >= reference.t[0]) & (estimate.t <= reference.t[-1]))
    interpolated = len(ours) < min(LEAST_PAIRS, len(covered), len(reference))
    if interpolated:
        ours = covered
    if not len(ours):
        raise InputError(
            f"the reference runs from {reference.t[0]:.3f} to {reference.t[-1]:.3f} s and the log from "
            f"{estimate.t[0]:.3f} to {estimate.t[-1]:.3f} s; give a reference on the log's clock"
        )
    offsets = estimate.poses[ours] - (reference.at(estimate.t[ours]) if interpolated else reference.poses[theirs])
    offsets[:, 2] = wrap(offsets[:, 2])
    return Errors(estimate.t[ours], offsets, interpolated, estimate.poses[ours, :2])


def _pairs(short: Array, long: Array) -> tuple[Array, Array]:
    nearest = np.searchsorted((long[1:] + long[:-1]) / 2, short)
    close = np.flatnonzero(np.abs(long[nearest] - short) <= SAME_TIME)
    return close, nearest[close]
