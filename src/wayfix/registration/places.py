"""Every place on a map where the robot may be, given the scans along its last few metres."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.geometry.se2 import composed, relative
from wayfix.numerics.matrix3 import round_covariance
from wayfix.registration import hypotheses
from wayfix.registration.hypotheses import FIT, SHORT, WEIGHT
from wayfix.registration.icp import NEAR
from wayfix.registration.likelihood import HAZARD, VIEW, expected_fit, ground, log_ratio
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.motion import BIAS, rigid_step
from wayfix.registration.search import KEPT, SPACING, search
from wayfix.typedefs import Array, Pose

KEPT_SCANS, KEPT_EVERY = 16, 1.0
"""The trail's length, and the metres between its scans."""
FOUND_WITHIN = round_covariance(SPACING, SPACING / NEAR)
"""The covariance of a pose that the search gives."""


class Keyframe(NamedTuple):
    pose: Pose
    """By the motion estimate, in a frame of its own."""
    beams: Array
    travel: float
    """Metres of new ground since the one before."""
    jump: float
    """If the robot is not where it was thought to be, the probability that it was carried off just before this scan."""


class Trail:
    """The scans along the robot's last few metres."""

    def __init__(self) -> None:
        self.pose = AT_REST
        self._kept: list[Keyframe] = []
        self._travel, self._stayed = 0.0, 1.0

    def move(self, step: Pose, travel: float) -> None:
        self.pose, self._travel = composed(self.pose, step), self._travel + travel

    def add(self, beams: Array, jump: float, *, needed: bool = False) -> None:
        self._stayed *= 1 - jump
        if needed or self._travel > KEPT_EVERY or jump > 0.5:
            self._kept = [*self._kept[1 - KEPT_SCANS :], Keyframe(self.pose, beams, self._travel, 1 - self._stayed)]
            self._travel, self._stayed = 0.0, 1.0

    def places(self, matcher: ScanMatcher) -> Generator[None, None, tuple[Array, bool]]:
        """Search for the newest scan, pausing after each piece of the work.

        Returns hypotheses for where the robot is by then, best first, and whether there were few enough to try all.
        Weights are likelihoods, over that of some place which fits as well as a right one usually does.
        """
        kept = self._kept
        found = yield from search(matcher.walls, kept[-1].beams)
        table = hypotheses.around(found.poses, FOUND_WITHIN)
        if not len(table):
            return table, True
        matcher.update(table, kept[-1].beams, VIEW)
        table = hypotheses.merge(table[np.argsort(-table[:, FIT], kind="stable")], 0.0, False)
        table[:, WEIGHT] = yield from _weigh_back(table, kept, matcher)
        hypotheses.predict(table, odometry_step(relative(kept[-1].pose, self.pose)))
        return table[np.argsort(-table[:, WEIGHT], kind="stable")], found.complete


def _weigh_back(table: Array, kept: list[Keyframe], matcher: ScanMatcher) -> Generator[None, None, Array]:
    """Unless it was carried, the robot came to a place along the trail, so the scans there must fit as well."""
    usual, past, rows, work = matcher.usual, table.copy(), np.arange(len(table)), 0

    def likelihoods(beams: Array, travel: float) -> Array:
        expected = expected_fit(usual, past[past[:, FIT].argmax(), SHORT])
        return np.exp(ground(travel, beams.shape[1]) * log_ratio(past[:, FIT], expected, usual))

    # The chance that the robot is somewhere else is shared by all places that fit its scan.
    weights, total = likelihoods(kept[-1].beams, VIEW), np.zeros(len(table))
    weights /= (weights / (weights.max() + 1e-300)).sum() + 1e-300
    for later, earlier in zip(kept[:0:-1], kept[-2::-1], strict=True):
        total[rows] += later.jump * weights
        weights *= 1 - later.jump
        # A place that has become less likely than a new jump is followed no further.
        alive = weights > HAZARD * max(total.max(), weights.max(), HAZARD)
        rows, weights, past = rows[alive], weights[alive], past[alive]
        if not len(rows):
            break
        if (work := work + len(rows)) > KEPT:
            work = len(rows)
            yield
        hypotheses.predict(past, odometry_step(relative(later.pose, earlier.pose)))
        matcher.update(past, earlier.beams, later.travel)
        weights *= likelihoods(earlier.beams, later.travel)
    total[rows] += weights
    return total


def odometry_step(step: Pose) -> Array:
    """A step of some length, with the errors that odometry gathers over it."""
    std = BIAS * (np.hypot(step[0], step[1]) + abs(step[2]))
    return rigid_step(step, round_covariance(std, std / NEAR))
