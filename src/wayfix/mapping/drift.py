"""How far a submap's last pose may be from where it seems, given its first."""

import numpy as np

from wayfix.numerics.matrix3 import ZERO, Matrix3
from wayfix.registration import motion
from wayfix.registration.hypotheses import RENEWAL
from wayfix.registration.icp import Match
from wayfix.typedefs import Array, Pose


class SubmapDrift:
    """The sum of what the scans could not check of each step."""

    def __init__(self, start: Pose) -> None:
        self._poses, self._steps = [start], list[Array]()
        self._informations, self._travels = list[Matrix3](), list[float]()

    def add(self, match: Match, step: Array, travel: float) -> None:
        """A step of the motion estimator over `travel` metres of new ground, and the match that ended it."""
        self._poses.append(match.pose)
        self._steps.append(step)
        self._informations.append(match.information)
        self._travels.append(travel)

    def covariance(self) -> Matrix3:
        """Of the last pose. The walls in view are renewed every RENEWAL metres, and the new ones inherit the error
        of one registration. Steps that were driven blind are checked together, by the next scan that fits.
        """
        if not self._steps:
            return ZERO
        (x, y, yaw), steps = np.transpose(self._poses), np.vstack(self._steps)
        arms = x[-1] - x[1:] + 1j * (y[-1] - y[1:])
        carried, back = levers(np.exp(1j * yaw[:-1]), arms), levers(np.ones(len(arms)), -arms)
        noise, lasting = (
            steps[:, first : first + 9].reshape(-1, 3, 3) for first in (motion.COVARIANCE, motion.LASTING)
        )
        information: Array = np.array(self._informations).reshape(-1, 3, 3)
        firsts = np.flatnonzero(np.append(True, information[:-1].any(axis=(1, 2))))
        parts = _sandwich(carried, noise), carried @ lasting, _sandwich(back.transpose(0, 2, 1), information)
        noise, lasting, information, travel = (np.add.reduceat(part, firsts) for part in (*parts, self._travels))
        kept = np.linalg.inv(np.eye(3) + noise @ information * (RENEWAL / travel)[:, None, None])
        noise, lasting = (kept @ noise).sum(0), (kept @ lasting).sum(0)  # lasting errors add as lengths do
        return tuple(((noise + noise.T) / 2 + lasting @ lasting.T).ravel().tolist())


def levers(facing: Array, arms: Array) -> Array:
    """Jacobians (n, 3, 3) of a pose that lies `arms` from another, by that one's errors in a frame that is `facing`.

    Both are complex numbers x + iy.
    """
    jacobians = np.zeros((len(arms), 3, 3))
    jacobians[:, 0, 0] = jacobians[:, 1, 1] = facing.real
    jacobians[:, 0, 1], jacobians[:, 1, 0] = -facing.imag, facing.imag
    jacobians[:, 0, 2], jacobians[:, 1, 2], jacobians[:, 2, 2] = -arms.imag, arms.real, 1
    return jacobians


def _sandwich(outer: Array, inner: Array) -> Array:
    return outer @ inner @ outer.transpose(0, 2, 1)
