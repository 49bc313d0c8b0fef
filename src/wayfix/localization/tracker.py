"""One step of localization: estimate the motion, move the belief, weigh it by the scan, and search if need be."""

import math
from collections.abc import Generator

import numpy as np

from wayfix.core.scans import AT_REST, Scan
from wayfix.core.status import Status
from wayfix.geometry.se2 import composed, relative
from wayfix.localization.belief import NOWHERE, Belief
from wayfix.localization.estimates import densest_pose, geometric_median
from wayfix.localization.monte_carlo import COMPACT, MonteCarlo
from wayfix.localization.status import SURE, Cause, Estimate
from wayfix.localization.summary import summarize
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.matrix3 import Matrix3, turning
from wayfix.registration import hypotheses
from wayfix.registration.front_end import FrontEnd
from wayfix.registration.hypotheses import COVARIANCE, FIT, LASTING, ON_WALLS, WEIGHT, pose_of
from wayfix.registration.icp import NEAR
from wayfix.registration.likelihood import FOREIGN, HAZARD, VIEW
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.motion import SAME_PLACE
from wayfix.registration.places import KEPT_EVERY, Trail
from wayfix.settings.file import Settings
from wayfix.typedefs import Array, Pose

SEARCH_AT = 0.01
"""The weight of *elsewhere* at which the map is searched."""
COVERED = 0.15
"""The chance that a robot whose laser stays blind has been picked up. Two blind scans go half of the way."""
GAP = 3.0
"""Seconds between two scans that are a gap in the log."""


class MapTracker:
    """The particle filter follows the leading place, and a Kalman filter each of the others."""

    def __init__(self, grid: OccupancyGrid, settings: Settings, threads: int | None, front: FrontEnd) -> None:
        self.cloud, self._front, self._settings = MonteCarlo(grid, settings, threads), front, settings.filter
        self.matcher = ScanMatcher(self.cloud.walls, settings.laser)
        (width, height), floor = grid.size, (grid.resolution / 2) ** 2
        # No pose is surer than the map that it is measured against: half a cell, and that much at NEAR metres.
        self._frame = np.array(
            [grid.origin, np.square([width, height, 2 * np.pi]) / 12, (floor, floor, floor / NEAR**2)]
        )
        self._centre = hypotheses.around(np.array([[width / 2, height / 2, 0.0]]), (0.0,) * 9)
        self._t, self._blind = math.nan, 0
        self._fresh = True
        self._begin(Cause.SEARCHING)

    def start_at(self, pose: Pose, covariance: Matrix3, weight: float | None = None) -> None:
        """From an operator's pose in the map's local frame, which holds at the next scan."""
        self._begin(Cause.BAD_START)
        self.belief.start_at(pose, covariance, weight)
        self._follow()

    def start_anywhere(self, *, uniform: bool = False) -> None:
        """Search the map, or spread a `uniform` cloud over it."""
        self._begin(Cause.SEARCHING)
        if uniform:
            self._scattered = True
            self.cloud.scatter_everywhere()

    def take_over(self, other: "MapTracker") -> None:
        """From a tracker on another map of the same frame: its leading place, if that is sure and lies on this map."""
        if not len(other.belief.places) or other.belief.places.item(WEIGHT) < SURE:
            return
        grid, leader = self.cloud.walls.grid, other.belief.places[0]
        pose = composed(other.cloud.walls.grid.origin, pose_of(other.belief.places, 0))
        if grid.contains(pose[0], pose[1]):
            turn = np.reshape(turning(other.cloud.walls.grid.origin[2] - grid.origin[2]), (3, 3))
            covariance, lasting = turn @ leader[COVARIANCE:].reshape(2, 3, 3)
            self.start_at(relative(grid.origin, pose), tuple((covariance @ turn.T).ravel().tolist()))
            self.belief.places[0, LASTING:], self._fresh = lasting.ravel(), other._fresh

    @property
    def placed(self) -> bool:
        """Whether the cloud is on the map."""
        return self._scattered or len(self.belief.places) > 0

    @property
    def rivals(self) -> Array:
        """The places besides the leading one, shape (n, 3)."""
        return self.belief.places[1:, :WEIGHT]

    def step(self, scan: Scan) -> Estimate:
        front, belief = self._front, self.belief
        if belief.take_lead():  # only now, so that no scan at which the output leaps to another place is `tracking`
            self._follow()
        due, sparse = front.observe(scan), front.lasers.sparse
        if sparse.size and not front.beams.size and belief.explains(sparse, front.motion.step):
            front.beams = sparse
        seeing, covered = front.beams.shape[1] > 0, self._covered() if self._blind else 0.0
        self._blind = 0 if seeing else self._blind + 1
        if self._first and self._fresh:  # a start holds at this scan, whatever came before
            front.commit()
            self._fresh = False
        if due or (seeing and (self._first or covered or self._settings.every_scan)):
            self._update(scan, covered)
        if self._search:
            self._search_on(self._search)
        self._t = scan.t
        return self._estimate(scan.t, seeing)

    def _begin(self, event: Cause) -> None:
        self.belief, self._trail, self._event = Belief(self.matcher), Trail(), event
        self._first, self._fresh, self._scattered, self._unsearched = True, True, False, math.inf
        self._search: Generator[None, None, tuple[Array, bool]] | None = None
        self._cloud_pose = AT_REST

    def _update(self, scan: Scan, covered: float) -> None:
        front, belief, beams = self._front, self.belief, self._front.beams
        step, compared = front.step, not math.isnan(front.overlap)
        before = pose_of(belief.places, 0) if len(belief.places) else None
        belief.predict(front.motion.step)
        travel = front.commit()
        if front.overlap < SAME_PLACE and belief.resume(beams):
            self._search, self._trail, self._unsearched, compared = None, Trail(), math.inf, False
            self._follow()
            before, step = self._cloud_pose, AT_REST
        self._trail.move(step, travel)
        self._unsearched += travel
        start = self._filter_cloud(scan, step, before, compared) if before or self._scattered else AT_REST
        if not beams.shape[1]:
            return
        jump = 0.0
        if len(belief.places):
            prior = (HAZARD + covered) * (compared and not self._first)
            jump = belief.update(
                beams, math.inf if self._first or self._scattered else travel, start, prior, front.motion.work
            )
            if (
                self._first
                and belief.places[0, FIT] > FOREIGN * self.matcher.usual.fit
                and self._event is Cause.BAD_START
            ):
                self._event = Cause.NONE
        if jump > SEARCH_AT:
            self._search, self._unsearched = None, math.inf
            self._event = Cause.GAP if abs(scan.t - self._t) > GAP else Cause.BLIND if covered else Cause.KIDNAPPED
        elsewhere, nowhere = belief.unplaced.tolist()
        needed = elsewhere > SEARCH_AT and self._unsearched > KEPT_EVERY and not (self._search or self._scattered)
        self._trail.add(beams, 1.0 if self._first else jump / (elsewhere + nowhere + 1e-300), needed=needed)
        if needed and (self._settings.recovery or not len(belief.places)):
            self._search, self._unsearched = self._trail.places(self.matcher), 0.0
        elif needed:
            belief.add_places(belief.places[:0], complete=True)
        if not self._first and len(belief.places) and belief.places.item(WEIGHT) > SURE:
            front.sweeps.weigh(scan, pose_of(belief.places, 0), self.matcher.tried_at, self.matcher.work)
        self._first = False

    def _filter_cloud(self, scan: Scan, step: Pose, leader: Pose | None, checked: bool) -> Pose:
        """The textbook's step. Returns the cloud's estimate."""
        cloud, front, settings = self.cloud, self._front, self._settings
        travel = math.hypot(step[0], step[1]), abs(step[2])
        if leader and not self._scattered:  # the cloud moves on from where the scan placed it
            step = composed(relative(self._cloud_pose, leader), step)
        least = self.matcher.noise.std**2 * settings.every_scan  # or a standing cloud would collapse
        cloud.predict(step, (max(travel[0], least), max(travel[1], least)), checked=checked)
        if front.beams.shape[1] and (front.moved or self._first or settings.every_scan):
            cloud.wall_depth = min(self.matcher.noise.depth, self.matcher.resolution)
            strength = 1 / VIEW if self._scattered else 1.0  # or chance would decide among places
            if front.lasers.latest[scan.laser.name].beams.shape[1]:
                cloud.update(scan, strength)
            for other, taken_at in front.others:
                cloud.update(other.scan, strength, taken_at)
        self._cloud_pose, covariance, weight = cloud.estimate()
        self._summary = self._cloud_pose
        if settings.estimate in ("median", "density"):
            self._summary = (geometric_median if settings.estimate == "median" else densest_pose)(
                cloud.poses, cloud.weights
            )
        if self._scattered:
            self.belief.start_at(self._cloud_pose, tuple(covariance.ravel().tolist()), weight * (1 - SEARCH_AT))
            self._scattered = weight < 1 - SEARCH_AT or covariance.trace() > COMPACT
        return self._cloud_pose

    def _search_on(self, search: Generator[None, None, tuple[Array, bool]]) -> None:
        try:
            next(search)
        except StopIteration as finished:
            unled, self._search = not len(self.belief.places), None
            self.belief.add_places(*finished.value)
            if unled and len(self.belief.places):
                self._follow()

    def _follow(self) -> None:
        """Put the cloud on the leading place."""
        leader = self.belief.places[0]
        self._cloud_pose = self._summary = pose_of(self.belief.places, 0)
        self.cloud.scatter_as(self._cloud_pose, leader[COVARIANCE:LASTING].reshape(3, 3) + np.diag(self._frame[2]))

    def _covered(self) -> float:
        return COVERED * (1 - 0.5 ** (self._blind / 2))

    def _estimate(self, t: float, seeing: bool) -> Estimate:
        front, belief, covariance = self._front, self.belief, np.empty((3, 3))
        places = belief.places if len(belief.places) else self._centre
        pose, confidence, near = summarize(places, front.motion.step, self._frame, covariance)
        if self._settings.estimate != "matched" and len(belief.places):
            pose = composed(composed(tuple(self._frame[0].tolist()), self._summary), front.step)
        confidence *= (1 - front.against_wheels) * (1 - self._covered() if self._blind else 1.0)
        fit, on_walls = (places.item(FIT), places.item(ON_WALLS)) if seeing and len(belief.places) else (math.nan,) * 2
        misfit, on_walls = min(1 - fit, 1.0), round(on_walls, 6)
        if confidence >= SURE:
            self._event = Cause.NONE
            return Estimate(t, pose, covariance, "tracking", Cause.NONE, on_walls, misfit, confidence)
        unplaced, leading = belief.unplaced.sum(), places.item(WEIGHT)
        status: Status = (
            "lost" if unplaced > SURE or belief.unplaced[NOWHERE] > 0.5 or leading < SEARCH_AT / 2 else "uncertain"
        )
        # The cause is whatever takes the most from the confidence.
        rivals = Cause.AMBIGUOUS if self._event in (Cause.NONE, Cause.SEARCHING) else self._event
        unknown = Cause.AMBIGUOUS if belief.unchecked else Cause.POOR_FIT
        shares = [
            (math.inf if self._blind else 0.0, Cause.FROZEN if front.lasers.frozen else Cause.BLIND),
            (front.against_wheels, Cause.AGAINST_ODOMETRY),
            (unplaced, unknown if self._event is Cause.NONE else self._event),
            (1 - unplaced - leading, rivals),
            (leading * (1 - near), Cause.FEATURELESS),
        ]
        return Estimate(
            t, pose, covariance, status, max(shares, key=lambda share: share[0])[1], on_walls, misfit, confidence
        )
