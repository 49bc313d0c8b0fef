"""The track in hindsight: the hypothesis that won is played again, and then revised from the end backwards."""

from typing import NamedTuple

import numpy as np

from wayfix.filters.kalman.jacobians import begin_smoothing, end_smoothing
from wayfix.navigation import priors
from wayfix.navigation.hypothesis import advance, look_ahead, put_down, take_up
from wayfix.navigation.memory import (
    CLOCK_FAULT,
    FOLLOWED,
    GPS_FAULT,
    IMU_FAULT,
    REJECTED,
    RETURNED,
    USED,
    FilterStep,
    MotionHypothesis,
)
from wayfix.navigation.navigator import Navigator
from wayfix.navigation.rows import assess, describe, note_constants
from wayfix.navigation.state import POSITION
from wayfix.numerics.compiled import helper, lean_kernel
from wayfix.typedefs import Array

SEGMENT = 256
"""Steps between the beliefs that are kept. Those in between are worked out again, which saves nearly all the memory."""


class _Pass(NamedTuple):
    work: Array
    setups: Array
    later: Array
    """The smoothed belief that follows the one being revised."""


@helper
def _remounts(belief: MotionHypothesis, step: FilterStep) -> bool:
    """Whether the hypothesis that follows in this step chose anew which way is forward."""
    return step.leader.born == step.index and (step.leader.fresh > 0 or step.leader.kind != belief.kind)


@lean_kernel
def _play(shared: _Pass, steps: Array, beliefs: Array, rows: Array) -> None:
    """From the first of `beliefs`, leave in each next one the belief after a step; the last takes all that remain.

    Then smooth those that have `rows`, from the last backwards. There may be one more step than rows, which leads on.
    """
    work, setup, later = shared.work[0], shared.setups[0], shared.later[0]
    for k in range(len(rows) or len(steps)):
        place = min(k + 1, len(beliefs) - 1)
        if place > k:
            beliefs[place] = beliefs[k]
        beliefs[place].origin = steps[k].leader
        advance(work, beliefs[place], steps[k], setup)
    for k in range(len(rows) - 1, -1, -1):
        belief, ahead = beliefs[k + 1], beliefs[k + 2]
        take_up(work, belief)
        if k + 1 < len(steps):
            beliefs[k + 2] = belief
            ahead.origin = steps[k + 1].leader
            begin_smoothing(work)
            look_ahead(work, ahead, steps[k + 1], setup)
            end_smoothing(work, belief.size, later.mean, later.covariance)
        if k + 1 == len(steps) or _remounts(belief, steps[k + 1]):
            later.travelled = belief.travelled
        belief.travelled = later.travelled  # which way is forward is known best at the end
        put_down(work, later)
        describe(work, belief, steps[k], setup, rows[k])
        note_constants(work, belief, steps[k], rows[k])
        assess(belief, steps[k], rows[k])


def smooth(navigator: Navigator, steps: Array, rows: Array) -> None:
    """Revise the `rows` that a run made from these `steps`, which are changed too."""
    setups = navigator.memory["setup"].copy()
    _trace_back(steps)
    _review_fixes(steps, float(setups["patience"][0]))
    _backdate_jolts(steps, float(setups["gyro_bias_std"][0]))
    _lead_levels(steps)
    firsts = range(0, len(steps), SEGMENT)
    kept, beliefs = np.repeat(navigator.first, len(firsts)), np.repeat(navigator.first, SEGMENT + 2)
    kept["mean"][0, POSITION : POSITION + 3] += np.nan_to_num(
        steps["fix"]["position"][np.argmax(steps["verdict"] >= USED)]
    )
    shared = _Pass(navigator.work.record, setups, navigator.first.copy())
    for i, first in enumerate(firsts[:-1]):
        _play(shared, steps[first : first + SEGMENT], kept[i : i + 2], rows[:0])
    for i, first in reversed(list(enumerate(firsts))):
        beliefs[0] = kept[i]
        _play(shared, steps[first : first + SEGMENT + 1], beliefs, rows[first : first + SEGMENT])
    _doubt_early_headings(steps["leader"], rows)


def _doubt_early_headings(leaders: Array, rows: Array) -> None:
    """A current was there before it showed, and the heading was then taken to be the course."""
    carried = np.flatnonzero(leaders["carried"])
    if len(carried):
        rows["attitude_covariance"][: carried[0], 2, 2] += priors.CRAB**2


def _trace_back(steps: Array) -> None:
    """Make each step's `leader` the ancestor of the last one."""
    leaders, end = steps["leader"], len(steps)
    while end:
        origin = leaders[end - 1].copy()
        begin = max(int(origin["born"]), 0)
        leaders[begin:end], end = origin, begin


def _backdate_jolts(steps: Array, size: float) -> None:
    """The gyro's bias stepped some time before that showed in the fixes."""
    t, leaders = steps["t"], steps["leader"]
    for born in np.unique(leaders["born"][leaders["jolted"] > 0]):
        before = steps[np.searchsorted(t, t[born] - priors.MEMORY) : born]
        before["bias_walk"] = size**2 / priors.MEMORY
        before["faults"] |= IMU_FAULT


def _lead_levels(steps: Array) -> None:
    """A noise level is learned some time after it applies, so each step takes the mean of those that follow."""
    t, totals = steps["t"], np.cumsum(np.log(steps["levels"]), axis=0)
    first = np.searchsorted(t, np.minimum(t, t[-1] - priors.DRIFT_TIME))
    last = np.searchsorted(t, t[first] + priors.DRIFT_TIME).clip(max=len(t) - 1)
    steps["levels"] = np.exp((totals[last] - totals[first]) / np.maximum(last - first, 1)[:, None])


def _review_fixes(steps: Array, patience: float) -> None:
    """Revise the verdicts on fixes, now that it is known how each jump ended.

    Fixes that left and came back were off meanwhile. So were the first of a log, if others soon overruled them. A jump
    that was never undone leaves it open which side of it is right.
    """
    verdicts, t, chance, faults = steps["verdict"], steps["t"], steps["chance"], steps["faults"]
    used = np.flatnonzero(verdicts >= USED)
    jumps, ends = np.flatnonzero(verdicts[used] >= FOLLOWED), steps["used_t"]
    chance[(steps["jumps"] == 0) & (ends < ends[-1])] = 0
    for mended in np.flatnonzero(steps["clock_step"]):
        faults[np.searchsorted(ends, ends[mended]) + 1 : mended + 1] = CLOCK_FAULT
    for i, end in zip(jumps, np.append(jumps, len(used))[1:], strict=True):
        left, jump, last = used[i - 1], used[i], used[end - 1]
        if verdicts[jump] != FOLLOWED:
            continue
        if end < len(used) and verdicts[used[end]] == RETURNED:
            wrong, right = slice(left + 1, used[end]), used[end]
        elif i == jumps[0] and t[left] - t[used[0]] < min(patience, t[last] - t[jump]):
            wrong, right = slice(used[0], jump), jump
            chance[: last + 1] = 0
        else:
            chance[left + 1 : jump], steps["other"][left + 1 : jump] = 0.5, steps["other"][jump]
            continue
        verdicts[wrong], verdicts[right] = np.where(steps["fix"]["number"][wrong], REJECTED, verdicts[wrong]), USED
        chance[wrong], faults[wrong] = 0, faults[wrong] | GPS_FAULT
    steps["used_t"] = np.maximum.accumulate(np.where(verdicts >= USED, steps["fix"]["t"], -np.inf))
