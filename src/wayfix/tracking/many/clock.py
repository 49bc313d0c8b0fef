"""How late the ego poses are stamped. With a wrong delay, objects seem to swerve when the vehicle turns or brakes."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.filters.kalman.embedded import Engine
from wayfix.tracking.many import hindsight
from wayfix.tracking.many.filter import blank_state, follow, locate
from wayfix.tracking.many.frames import Recording, period_of
from wayfix.tracking.many.kinematics import blank_beliefs
from wayfix.tracking.many.learning import RUN, sample_of
from wayfix.typedefs import Array

CLOCK_FAULT, DELAY_STD = 1 / 3, 0.2
"""The chance that the two clocks differ, and by how much they then usually do [s]."""
LONGEST_DELAY, DELAY_STEP = 0.5, 0.02
"""The delays that are tried [s]."""
CALM = 0.03
"""An object that is parked, or holds its speed, has this share of the usual `speed_std`. It shows a delay best."""


def delayed(ego: Trajectory, delay: float) -> Trajectory:
    """Sorted poses on the detections' clock. They run on at either end, so as to span the times that they did."""
    if not delay or len(ego) < 2:
        return ego
    t, poses, more = ego.t - delay, _unwrapped(ego), min(abs(delay), LONGEST_DELAY)
    before, after = (
        poses[end] + (poses[end] - poses[inner]) * more / abs(t[end] - t[inner]) for end, inner in ((0, 1), (-1, -2))
    )
    return Trajectory(np.hstack([t[0] - more, t, t[-1] + more]), np.vstack([before, poses, after]))


def ego_delay(classes: Sequence[tuple[Engine, Array, Recording]], ego: Trajectory) -> float:
    """The expected delay, from each class's models and frames; 0 unless the clocks are likelier to differ than not."""
    if len(ego) < 2:
        return 0.0
    likelihoods = [_log_likelihood(*one, ego) for one in classes]

    @cache
    def score(steps: int) -> float:
        return sum(one(steps * DELAY_STEP) for one in likelihoods)

    if score(0) >= max(score(-2), score(2)):  # the peak is within a step of zero
        return 0.0
    reach = round(LONGEST_DELAY / DELAY_STEP)
    delays, scores = DELAY_STEP * np.arange(-reach, reach + 1), np.array([*map(score, range(-reach, reach + 1))])
    prior, likelihood = np.exp(-((delays / DELAY_STD) ** 2) / 2), np.exp(scores - scores.max())
    if CLOCK_FAULT * np.average(likelihood, weights=prior) < (1 - CLOCK_FAULT) * likelihood[reach]:
        return 0.0
    return round(float(np.average(delays, weights=prior * likelihood)), 3)


def _log_likelihood(engine: Engine, models: Array, recording: Recording, ego: Trajectory) -> Callable[[float], float]:
    """Of a sample's tracks under a delay, with the assignments that they have under none."""
    (frames, readings), state, poses = sample_of(recording), blank_state(len(models)), _unwrapped(ego)
    unseen = state.latest.copy()
    rows = follow(engine, models, frames, locate(models, frames, readings, unseen), state, False)[0]
    readings[:, 2] = np.nan  # a range rate rests on the ego's speed since the last frame, which lags by itself
    covered = (rows["t"] > ego.t[0] + LONGEST_DELAY) & (rows["t"] < ego.t[-1] - LONGEST_DELAY)
    rows = hindsight.by_track(rows.compress(covered & (rows["detection"] >= 0)))
    rows["is_new"][::RUN] = True  # each run of a track is calm or not
    firsts, beliefs, calm = np.flatnonzero(rows["is_new"]), blank_beliefs(len(rows)), models.copy()
    calm["speed_std"] *= CALM
    # A pose's own error moves all of a frame's detections alike, so together they count as one.
    share = len(np.unique(rows["frame"])) / max(len(rows), 1)
    # Interpolation smooths noisy poses most halfway between two. A mean over two steps smooths alike for any delay.
    times = frames["t"] + period_of(ego.t) * np.linspace(-3, 3, 4)[:, None] / 4

    def log_likelihood(delay: float) -> float:
        frames["x"], frames["y"], frames["yaw"] = (np.interp(times + delay, ego.t, one).mean(0) for one in poses.T)
        detections, runs = locate(models, frames, readings, unseen), []
        for kind in models, calm:
            hindsight.refilter(engine, kind, frames, detections, rows, beliefs)
            runs.append(np.add.reduceat(np.log(rows["density"]), firsts))
        return share * float(np.logaddexp(*runs).sum())

    return log_likelihood


def _unwrapped(ego: Trajectory) -> Array:
    return np.column_stack([ego.poses[:, :2], np.unwrap(ego.poses[:, 2])])
