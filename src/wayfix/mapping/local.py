"""Following the robot on the walls of its last few metres, and cutting its way into submaps."""

import math
from dataclasses import dataclass, field

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.geometry.se2 import composed, relative
from wayfix.mapping.drift import SubmapDrift
from wayfix.mapping.occupancy import Tally
from wayfix.mapping.surfel_map import CELL, SurfelMap, moved_surfels
from wayfix.mapping.views import LONGEST, View
from wayfix.models.scan import END_X, END_Y, moved_beams
from wayfix.numerics.compiled import lean_kernel
from wayfix.numerics.matrix3 import Matrix3, add, read, round_covariance, sandwich, turning
from wayfix.registration import motion
from wayfix.registration.front_end import TURN
from wayfix.registration.hypotheses import pose_of
from wayfix.registration.icp import NEAR, Match
from wayfix.registration.likelihood import VIEW
from wayfix.registration.motion import EVIDENCE, FREE_STD
from wayfix.registration.surfels import X, Y
from wayfix.typedefs import Array, Pose

LENGTH = VIEW
"""Metres of new ground in a submap: enough to tell a place by, and too little to be bent by drift."""
SAMPLED_EVERY = 0.5
"""Metres of new ground between the scans that stand for a submap when it is matched to another."""
SLIP_CHANCE = 0.02
"""That a step's turn is far from what the wheels and the last scan gave, as when odometry is stamped late."""


@dataclass(eq=False)
class Submap:
    """A rigid piece of the map. Its frame is the robot's last pose in it."""

    surfels: Array
    beams: Array
    """Of a scan every SAMPLED_EVERY metres."""
    metres: float
    middle: Pose
    views: list[View]
    later_views: list[View] = field(default_factory=list)
    """Those of the latest pass that added nothing to this submap."""


class LocalMap:
    """Its frame begins at the log's first scan, and drifts.

    A wall is kept for as long as each submap sees it again. So the robot does not drift while it stays in one room,
    and a wall that it comes back to is left to loop closure.
    """

    def __init__(self, range_std: float) -> None:
        self.pose, self.travel, self._range_std = AT_REST, 0.0, range_std
        self._drawn_at = AT_REST
        self._slack = round_covariance(range_std, range_std / NEAR)
        self._begin()

    def locate(self, beams: Array, step: Array) -> Match:
        """Where a scan lies that was taken after a `step` of the motion estimator."""
        prior, covariance = _predicted(self.pose, step, self._slack)
        best = match = self.walls.match(beams, prior, covariance)
        least = match.hits - math.log(SLIP_CHANCE) / EVIDENCE
        if least < 1 and match.hits > 0:
            slipped = add(covariance, round_covariance(0.0, FREE_STD))
            for turn in (0.0, -FREE_STD, FREE_STD):
                other = self.walls.match(beams, prior, slipped, (prior[0], prior[1], prior[2] + turn))
                best = other if other.hits > max(least, best.hits) else best
        return best

    def move(self, match: Match, step: Array, travel: float) -> None:
        self._drift.add(match, step, max(travel, self._range_std))  # less is lost in noise
        self.pose = match.pose

    def ground(self, pose: Pose) -> float:
        """Metres of new ground from the last scan that was drawn."""
        x, y, turn = relative(self._drawn_at, pose)
        return math.hypot(x, y) + TURN * abs(turn)

    def add(self, view: View, beams: Array, ground: float) -> None:
        """Draw a scan that was taken at `pose`."""
        if ground > LENGTH:  # the laser was blind for long, so this begins a submap
            self.forget()
            ground = 0.0
        self.walls.add(beams, self.pose)
        self._views.append(view)
        self._drawn_at, self.travel = self.pose, self.travel + ground
        if self.travel >= SAMPLED_EVERY * len(self._sampled):
            self._sampled.append((beams, self.pose))

    @property
    def is_empty(self) -> bool:
        return not self._views

    def cut(self, *, forget: bool) -> tuple[Submap, Matrix3]:
        """End the submap here. Also returns the covariance of `pose`, given that at which the submap began.

        With `forget`, its walls are not kept to follow the robot by.
        """
        (surfels, sums), to_own = self.walls.seen(), relative(self.pose, AT_REST)
        beams = np.hstack([moved_beams(*sampled) for sampled in self._sampled])
        # What other beams have passed through was not there to stay.
        tally = Tally(self._centre - LONGEST, self._centre + LONGEST, CELL, self.walls)
        tally.add(beams, AT_REST)
        lasting, ends_last = ~tally.open_at(surfels[:, X], surfels[:, Y]), ~tally.open_at(beams[END_X], beams[END_Y])
        surfels, sums, beams = (
            surfels[lasting],
            sums[lasting],
            np.ascontiguousarray(beams[:, ends_last | ~ends_last.any()]),
        )
        metres, (_, middle) = SAMPLED_EVERY * (len(self._sampled) - 1), self._sampled[len(self._sampled) // 2]
        submap = Submap(
            moved_surfels(surfels, to_own), moved_beams(beams, to_own), metres, composed(to_own, middle), self._views
        )
        covariance = self._drift.covariance()
        self._begin()
        if not forget:
            self.walls.enter(surfels, sums)
        return submap, covariance

    def forget(self) -> None:
        """Begin again with no walls, around the robot."""
        self._centre = np.array(self.pose[:2])
        self.walls = SurfelMap(self._centre - LONGEST, self._centre + LONGEST, self._range_std)

    def _begin(self) -> None:
        self.forget()
        self._drift, self.travel = SubmapDrift(self.pose), 0.0
        self._views: list[View] = []
        self._sampled: list[tuple[Array, Pose]] = []


@lean_kernel
def _predicted(pose: Pose, step: Array, slack: Matrix3) -> tuple[Pose, Matrix3]:
    return composed(pose, pose_of(step, 0)), add(slack, sandwich(turning(pose[2]), read(step, 0, motion.COVARIANCE)))
