"""The offset between the laser's clock and odometry's, to a small part of the time between two scans."""

import numpy as np

from wayfix.calibration.alignment import Alignment, best_offset
from wayfix.calibration.matched_track import MatchedTrack, Measured
from wayfix.calibration.odometry_fit import WILD
from wayfix.geometry.se2 import between
from wayfix.settings.localize import MotionSettings
from wayfix.typedefs import Array

WINDOW = 0.1  # seconds over which speeds are compared
REACH = 0.5  # seconds either way; `odometry_check.clock_offset` finds larger offsets
MOST_DISORDER = 0.005
STEADY = "the robot's speed changed too little"


def fit_clock_offset(track: MatchedTrack, motion: MotionSettings) -> Measured | str:
    """The seconds to add to scans' stamps, beyond what was added to make `track`; or why the log cannot tell.

    With an offset, odometry's error follows the robot's acceleration, and the answer is the shift at which it no
    longer does. Least squares would lean to shifts of half a scan, where interpolation averages odometry's noise.
    """
    from scipy.optimize import brentq

    periods = np.diff(track.t)
    if np.count_nonzero(periods <= 0) > MOST_DISORDER * len(periods):
        return f"the log's stamps are too uneven: {np.mean(periods <= 0):.1%} of them do not advance"
    if np.count_nonzero(track.linked) < 20:
        return STEADY
    period = float(np.median(periods))
    width = max(round(WINDOW / period), 1)
    t = np.maximum.accumulate(track.t)
    seen = _odometer(np.array(between(track.poses[:-1].T, track.poses[1:].T)))
    reported = _odometer(track.calibrated_steps(motion))

    rows = np.arange(width, len(t) - 2 * width, width)
    breaks = np.append(0, np.cumsum(~track.part(held=False)))
    rows = rows[breaks[rows - width] == breaks[rows + 2 * width]]
    if len(rows) < 20:
        return STEADY
    before, moved, after = (seen[:, rows + (k + 1) * width] - seen[:, rows + k * width] for k in (-1, 0, 1))
    change = after - before
    change[0, ~(track.pinned[rows] & track.pinned[rows + width])] = 0
    # Steady driving says nothing, and its jitter would only add noise.
    change[np.abs(change) < np.maximum(2 * np.median(np.abs(change), axis=1, keepdims=True), 0.005)] = 0
    if np.count_nonzero(change) < 8:
        return STEADY

    alignment = Alignment(t[rows], t[rows + width], moved, t, reported)
    errors = alignment.errors

    def robust_std(misses: Array) -> Array:
        """Each channel's, where the speed changes."""
        sizes = [np.abs(miss[some != 0]) for miss, some in zip(misses, change, strict=True)]
        return np.array([[np.quantile(size, 0.8) / 1.28 + 1e-4 if len(size) else 1.0] for size in sizes])

    scale = np.where(change != 0, robust_std(errors(0.0)), np.inf)
    rough = best_offset(lambda shift: alignment.cost(shift, scale, cap=WILD), REACH, REACH / 20)
    scale = robust_std(errors(rough))
    # Some shift fits jitter too. Odometry must show the same changes of speed, by more than its noise would.
    span = width * period
    shown = (alignment.reported(rough + span) - alignment.reported(rough - span)) / scale
    if (shown * change / scale).sum() < WILD * np.sqrt(2) * np.linalg.norm(change / scale):
        return STEADY

    def pulls(shift: float) -> Array:
        return (errors(shift) / scale).clip(-WILD, WILD) * change / scale

    low, high = rough - max(period, WINDOW / 2), rough + max(period, WINDOW / 2)
    if not pulls(low).sum() > 0 > pulls(high).sum():
        return STEADY
    shift = brentq(lambda shift: pulls(shift).sum(), low, high, xtol=1e-5)
    step = WINDOW / 10
    slope = (pulls(shift - step).sum() - pulls(shift + step).sum()) / (2 * step)
    return Measured(shift, float(np.linalg.norm(pulls(shift)) / max(slope, 1e-9)))


def _odometer(steps: Array) -> Array:
    """Metres forward and radians turned since the first row, shape (2, n)."""
    return np.pad(np.cumsum([steps[0], steps[2]], axis=1), ((0, 0), (1, 0)))
