"""What all of a hypothesis's measurements share: heavy tails, and the correction itself."""

import numpy as np

from wayfix.filters.kalman.jacobians import absorb
from wayfix.filters.kalman.steps import apply_shift
from wayfix.filters.kalman.workspace import WorkRecord, shift_of, slots
from wayfix.filters.outliers import robust_weight
from wayfix.navigation import priors
from wayfix.navigation.state import ATTITUDE, VELOCITY, YAW, own_velocity
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.vector3 import Vector3, cross, length, plus

_STRAIGHT = 0.005
"""rad. Through a smaller turn, an arc is within a quarter of a percent of the straight way."""


@routine
def surprise(work: WorkRecord, row: int, variance: float) -> float:
    """The squared innovation of one component, in standard deviations, if its noise had this variance."""
    w = slots(work)
    return w.innovation[0, row] ** 2 / (w.output_covariance[row, row] + variance)


@routine
def log_likelihood(work: WorkRecord, row: int, variance: float) -> float:
    """Likewise, less a constant."""
    w = slots(work)
    if np.isnan(w.innovation[0, row]):
        return 0.0
    penalty = robust_weight(surprise(work, row, variance), priors.SURPRISE, False)[1]
    return -0.5 * (penalty + np.log(w.output_covariance[row, row] + variance))


@routine
def add_noise(work: WorkRecord, row: int, variance: float) -> None:
    """Give a component its noise, and more if it is an outlier."""
    w, weight = slots(work), robust_weight(surprise(work, row, variance), priors.SURPRISE, False)[0]
    w.output_covariance[row, row] = (w.output_covariance[row, row] + variance) / weight


@helper
def leave_out(work: WorkRecord, row: int) -> None:
    slots(work).innovation[0, row] = np.nan


@routine
def correct(work: WorkRecord, rows: int) -> Vector3:
    """Update by the components that have their noise. Returns what that added to the velocity."""
    absorb(work, rows)
    shift, before = shift_of(work), own_velocity(slots(work).mean)
    # A change of velocity that comes with a turn follows an arc, as in the exponential map of extended poses.
    turn = shift[0, ATTITUDE], shift[0, ATTITUDE + 1], shift[0, YAW]
    angle = length(turn)
    if angle > _STRAIGHT:
        straight = shift[0, VELOCITY], shift[0, VELOCITY + 1], shift[0, VELOCITY + 2]
        aside = cross(straight, turn)
        arc = plus(straight, (1 - np.cos(angle)) / angle**2, aside)
        arc = plus(arc, (angle - np.sin(angle)) / angle**3, cross(aside, turn))
        shift[0, VELOCITY], shift[0, VELOCITY + 1], shift[0, VELOCITY + 2] = arc
    apply_shift(work)
    return plus(own_velocity(slots(work).mean), -1.0, before)
