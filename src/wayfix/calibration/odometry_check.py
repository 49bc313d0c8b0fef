"""Whether odometry moves as the scans do, or in other units, along other axes or by another clock.

Each hypothesis predicts, from odometry, the motion that the scans show over short windows. Its errors are taken to
follow a Cauchy distribution of unknown width. One more hypothesis is that odometry tells nothing, so that no mistake is
named only because it is the least bad.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from wayfix.calibration.alignment import Alignment, best_offset
from wayfix.calibration.map_check import MISTAKE
from wayfix.calibration.matched_track import PACE
from wayfix.geometry.se2 import between, wrap
from wayfix.registration.icp import BEARING_STD
from wayfix.typedefs import Array

K = TypeVar("K")
WINDOW = 0.7
"""Seconds over which motions are compared: about as long as a robot takes to change its speed."""
MOST_WINDOWS = 1500
LONGEST_OFFSET, LEAST_OFFSET = 4.0, 0.2
"""Seconds. Ordinary drivers lag by less than the least, and the filter rides that out."""
TURN_GAINS = {"degrees": math.pi / 180, "clockwise": -1.0}
UNITS = {"centimetres": 100, "millimetres": 1000}
QUARTER_TURNS = (1, 2, -1)


class Motions(NamedTuple):
    """The robot's way by its scans and by its odometry, a row for each scan, in order of time."""

    t: Array
    seen: Array
    odometry: Array
    first: Array
    last: Array
    """The rows at which windows begin and end."""

    @classmethod
    def of(cls, t: Array, seen: Array, odometry: Array) -> "Motions":
        """Rows that lack either pose are left out."""
        rows = np.flatnonzero(np.isfinite(odometry).all(axis=1))
        t, firsts = np.unique(t[rows], return_index=True)
        seen, odometry = seen[rows[firsts]], odometry[rows[firsts]]
        cuts = np.flatnonzero(np.diff(t // WINDOW, prepend=np.nan) != 0)
        first, last = cuts[:-1], cuts[1:]
        whole = np.flatnonzero(np.isfinite(seen[first, 0] + seen[last, 0]))
        whole = whole[:: len(whole) // MOST_WINDOWS + 1]
        return cls(t, seen, odometry, first[whole], last[whole])

    def steps(self, poses: Array) -> tuple[Array, Array]:
        """Over each window: the move in the base's frame as x + iy, and the turn."""
        x, y, turn = between(poses[self.first].T, poses[self.last].T)
        return x + 1j * y, turn


def heading_mistake(motions: Motions) -> str | None:
    """One of TURN_GAINS."""
    reported = motions.odometry[motions.last, 2] - motions.odometry[motions.first, 2]
    predictions = {name: wrap(gain * reported) for name, gain in TURN_GAINS.items()}
    return _likeliest(motions.steps(motions.seen)[1], wrap(reported), predictions)


def travel_mistake(motions: Motions) -> str | int | None:
    """One of UNITS, or the quarter turns that the laser's mount lacks."""
    reported = motions.steps(motions.odometry)[0]
    predictions: dict[str | int, Array] = {name: reported / per_metre for name, per_metre in UNITS.items()}
    predictions |= {turns: reported / 1j**turns for turns in QUARTER_TURNS}
    return _likeliest(motions.steps(motions.seen)[0], reported, predictions)


def clock_offset(motions: Motions) -> float | None:
    """The seconds to add to scans' stamps so that their turns line up with odometry's, if the clocks are offset."""
    t, turned = motions.t, motions.steps(motions.seen)[1]
    if not (turning := np.abs(turned) > PACE).any():
        return None
    begin, end, seen = t[motions.first[turning]], t[motions.last[turning]], turned[turning]
    alignment = Alignment(begin, end, seen[None], t, np.unwrap(motions.odometry[:, 2])[None])
    best = best_offset(lambda offset: -_log_likelihood(alignment.errors(offset)), LONGEST_OFFSET, LEAST_OFFSET, 1)
    # Steady turning needs no odometry to explain it, and one shift or another then fits its noise by chance.
    sound = max(_log_likelihood(alignment.errors(0.0)), _log_likelihood(seen - np.median(seen)))
    log_prior = math.log(MISTAKE * LEAST_OFFSET / LONGEST_OFFSET)
    return best if abs(best) >= LEAST_OFFSET and _log_likelihood(alignment.errors(best)) + log_prior > sound else None


def _likeliest(seen: Array, as_given: Array, predictions: Mapping[K, Array]) -> K | None:
    """The mistake whose prediction explains what was `seen` best, unless it is as given or unexplained."""
    if not (moving := np.abs(seen) > PACE).any():
        return None
    seen = seen[moving]
    sound = max(_log_likelihood(seen - as_given[moving]), _log_likelihood(seen))
    log_likelihoods = {name: _log_likelihood(seen - predicted[moving]) for name, predicted in predictions.items()}
    best = max(log_likelihoods, key=log_likelihoods.__getitem__)
    return best if log_likelihoods[best] + math.log(MISTAKE) > sound else None


def _log_likelihood(errors: Array) -> float:
    """Under the Cauchy distribution that suits them, up to a constant. No scan shows less than BEARING_STD."""
    sizes = np.abs(errors)
    width = np.median(sizes) + BEARING_STD
    return -float(np.log(width + sizes**2 / width).sum())
