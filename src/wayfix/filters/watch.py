"""Never silently lost: judging the tracked pose, searching for others, and deciding when one of them has won.

The tracked pose earns *trust* by fitting well as the robot drives, and loses it by fitting badly, above all at a
stroke. A rival wins only when its evidence exceeds that trust, so moved furniture does not throw a robot that has
long been right, while a kidnapped one is found in a few scans. Both are in the units of `rivals.advantage`.
"""

import math
from collections.abc import Generator

import numpy as np

from wayfix.core.geometry import between, compose
from wayfix.core.scans import AT_REST, Scan
from wayfix.core.status import Cause, Status
from wayfix.core.types import Array, Pose
from wayfix.filters.pose_tracker import PoseTracker, enough_beams
from wayfix.filters.rivals import Rivals
from wayfix.filters.search import Places, coarse_map, search
from wayfix.models.scan_fit import Fit

MOST_TRUST, GIVEN_TRUST = 10.0, 6.0
# Misfits. The true pose stays under 0.15 on a fair map; the best wrong pose in a building is typically 0.25.
GOOD, DOUBTFUL, BAD, HOPELESS = 0.2, 0.26, 0.36, 0.45
SUDDEN = 0.1  # a rise between two scans that only a jump explains
HEARINGS = 3  # scans that a rival must be seen in before it can win
FIRST_WAIT, LONGEST_WAIT = 4, 128  # scans between searches, doubling while they do not help
BLIND_SCANS = 3
WIDE = 0.4  # metres of standard deviation past which a pose is uncertain


class Watch:
    """Gives each scan a `status` and its `cause`, and moves the tracker when a rival wins."""

    def __init__(self, tracker: PoseTracker, *, given_start: bool, recovery: bool) -> None:
        self._tracker, self._recovery = tracker, recovery
        self.rivals = Rivals(tracker.matcher)
        self.status: Status = "tracking" if given_start else "uncertain"
        self.cause = Cause.NONE
        self.trust = GIVEN_TRUST if given_start else 0.0
        self.searches = self.relocations = 0
        self._event = Cause.BAD_START if given_start else Cause.SEARCHING
        self._all_known = given_start or not recovery  # whether no unseen place can be a rival
        self._last: dict[str, Fit] = {}
        self._recent, self._usual, self._agreement = -1.0, 0.04, 0.0
        self._blind = self._hearings = self._wait = self._calm = self._pieces = 0
        self._backoff, self._margin, self._rivalry = FIRST_WAIT, 2.0, 0.0
        self._search: Generator[None, None, Places] | None = None
        self._since_search = self._since_rivals = self._driven = AT_REST
        self._anchor = tracker.pose
        self._t, self._period = math.nan, math.inf
        coarse_map(tracker.matcher.walls)  # prepared now, so that no step waits for it

    def review(self, scan: Scan, beams: Array) -> None:
        """Judge the scan that the tracker has just taken in."""
        tracker = self._tracker
        step, fit = tracker.step, tracker.fit
        novelty = min(math.hypot(step[0], step[1]) + abs(step[2]) / 2, 1.0)
        elapsed, self._t = abs(scan.t - self._t), scan.t
        if self._search or self.rivals.count:
            self._since_search, self._since_rivals = (
                compose(self._since_search, step),
                compose(self._since_rivals, step),
            )
        self._blind = 0 if enough_beams(scan, beams) else self._blind + 1
        if fit is not None:
            self._weigh(fit, scan.laser.name, beams.shape[1], novelty, elapsed > max(10 * self._period, 1.0))
        else:
            self.trust = max(self.trust - 2 * novelty, 0.0)
        if elapsed > 0:
            self._period = elapsed if self._period == math.inf else self._period + 0.05 * (elapsed - self._period)
        if not self._blind:
            if self.rivals.count and fit is not None and (tracker.updated or self._hearings < HEARINGS):
                self._hear_rivals(beams, fit)
            if self._recovery or not tracker.placed:
                self._keep_searching(beams)
        self.status, self.cause = self._verdict()
        if self.status == "tracking":
            self._event = Cause.NONE

    def covariance(self) -> Array:
        """The tracked pose's covariance, widened by the doubt that it is the right pose at all."""
        tracker = self._tracker
        if self.status == "tracking":
            return tracker.covariance
        if self.status == "lost" or tracker.mode_weight < 0.9:
            return np.diag([*np.square(tracker.matcher.walls.grid.size) / 12, np.pi**2 / 3])
        covariance = tracker.covariance
        if self.cause not in (Cause.BLIND, Cause.FEATURELESS):
            covariance = covariance + np.diag([WIDE, WIDE, 0.1]) ** 2
        return covariance + self.rivals.spread(tracker.pose, self.trust) if self.rivals.count else covariance

    def _weigh(self, fit: Fit, laser: str, count: int, novelty: float, after_gap: bool) -> None:
        """Earn or lose trust by one scan's fit."""
        last = self._last.get(laser) or Fit(DOUBTFUL, 0.0, DOUBTFUL, 0.0)
        self._last[laser] = fit
        chance = 0.5 / math.sqrt(count)  # what a few beams' fit moves by luck
        # People who step in front of the laser only cut beams short, so a rise counts most if beams go through walls.
        rise = fit.misfit - last.misfit
        shock = min(rise, max(1.5 * (fit.through - last.through), rise - 0.15)) - chance - SUDDEN / 2
        if shock > 0:
            self.trust = max(self.trust - MOST_TRUST * shock / SUDDEN, 0.0)
            if self.status == "tracking":
                self._wait, self._backoff, self._calm = 0, FIRST_WAIT, 0
                self._all_known = self._all_known and not self._recovery
                if self._event is Cause.NONE:
                    overruled = Cause.ODOMETRY_JUMP if self._tracker.overruled else Cause.KIDNAPPED
                    self._event = Cause.GAP if after_gap else overruled
        if self._recent < 0:
            self._recent = fit.misfit
        self._recent += min(count / 150, 0.4) * (fit.misfit - self._recent)
        earned = novelty * min(6 * (BAD - 0.03 - self._recent), 1.5) - 0.5 * (self._recent > HOPELESS + chance)
        if earned < 0 or not self._threatened():
            self.trust = min(max(self.trust + earned, 0.0), MOST_TRUST)
        if self.status == "tracking":
            self._usual += 0.03 * novelty * (fit.misfit - self._usual)
        self._compare_with_odometry()

    def _compare_with_odometry(self) -> None:
        """Keep a balance of the metres driven the way that odometry said. A laser mounted backwards runs it down."""
        tracker = self._tracker
        self._driven = (self._driven[0] + tracker.reported[0], self._driven[1] + tracker.reported[1], 0.0)
        x, y, _ = self._driven
        if x * x + y * y > 0.25:
            dx, dy, _ = between(self._anchor, tracker.pose)
            if dx * dx + dy * dy < 1 and x * x + y * y < 1:  # else it jumped, or odometry did
                self._agreement = min(max(self._agreement + (dx * x + dy * y) / math.hypot(x, y), -3.0), 8.0)
            self._anchor, self._driven = tracker.pose, AT_REST

    def _hear_rivals(self, beams: Array, fit: Fit) -> None:
        tracker, rivals, step = self._tracker, self.rivals, self._since_rivals
        novelty = min(math.hypot(step[0], step[1]) + abs(step[2]) / 2, 1.0)
        rivals.advance(step, beams, tracker.cloud.wall_depth, fit.misfit, novelty, tracker.pose)
        self._since_rivals, self._hearings, self._rivalry = AT_REST, self._hearings + 1, self._rivalry + novelty
        rivals.prune(self._margin)
        if not rivals.count:
            return
        wins = rivals.evidence[0] > self.trust + 0.3 and rivals.misfits[0] < min(BAD, fit.misfit)
        if wins and self._hearings >= HEARINGS:
            self._relocate(rivals.promote(tracker.pose, fit.misfit), beams)
        elif self._rivalry > MOST_TRUST and not self._threatened():
            rivals.clear()  # look-alikes of a trusted pose would otherwise be followed for ever

    def _keep_searching(self, beams: Array) -> None:
        """Start a search if one is called for and due, and do one piece of the one under way."""
        wanted = not self._all_known or self._recent > max(self._usual + 0.12, 0.16) or self._recent > DOUBTFUL
        self._calm = 0 if wanted else self._calm + 1
        self._backoff = FIRST_WAIT if self._calm > LONGEST_WAIT else self._backoff
        self._wait -= 1
        if self._search is None:
            if not wanted or self._wait > 0:
                return
            self._search, self._since_search, self._pieces = search(self._tracker.matcher.walls, beams), AT_REST, 0
            self.searches += 1
        self._pieces += 1
        try:
            next(self._search)
        except StopIteration as finished:
            self._search = None
            self._wait, self._backoff = self._backoff * self._pieces, min(2 * self._backoff, LONGEST_WAIT)
            self._admit(finished.value, beams)

    def _admit(self, places: Places, beams: Array) -> None:
        tracker, rivals = self._tracker, self.rivals
        if not len(places.poses):
            return
        misfit = tracker.fit.misfit if tracker.fit else 1.0
        rivals.poses = np.column_stack(compose(rivals.poses.T, self._since_rivals))
        poses = np.column_stack(compose(places.poses.T, self._since_search))
        rivals.admit(poses, beams, tracker.cloud.wall_depth, misfit, tracker.pose if tracker.placed else None)
        self._since_rivals, self._hearings, self._rivalry = AT_REST, 1, 0.0
        # The worse the best fit, and the more places come near it, the more likely that it leads by luck.
        best = float(rivals.misfits.min(initial=misfit))
        close = np.count_nonzero(rivals.misfits < 1.5 * best + 0.05)
        self._margin = 1.5 + 15 * min(best, DOUBTFUL) + 0.6 * math.log(max(close, 1))
        self._all_known = (rivals.prune(self._margin) and places.complete) or self.trust > self._margin
        if not tracker.placed:
            self._relocate(rivals.promote(None, misfit), beams)

    def _relocate(self, pose: Pose, beams: Array) -> None:
        self.relocations += self._tracker.placed
        fit = self._tracker.jump_to(pose, beams)
        self.trust, self._recent, self._anchor = 0.0, fit.misfit, pose
        self._last = dict.fromkeys(self._last, fit)

    def _threatened(self) -> bool:
        if not self._all_known and self.trust < self._margin:
            return True
        return bool(self.rivals.count and self.rivals.evidence[0] > self.trust - self._margin)

    def _verdict(self) -> tuple[Status, Cause]:
        tracker, recent, trust = self._tracker, self._recent, self.trust
        event = None if self._event is Cause.NONE else self._event
        if not tracker.placed:
            return "lost", Cause.BLIND if self._blind else Cause.SEARCHING
        if recent > BAD + 0.015 * trust or (self.status == "lost" and recent > GOOD and trust < 1):
            return "lost", event or Cause.POOR_FIT
        if self._blind >= BLIND_SCANS:
            self._event = event or Cause.BLIND
            return "uncertain", Cause.BLIND
        if recent > DOUBTFUL + 0.02 * trust:
            return "uncertain", event or Cause.POOR_FIT
        if self._threatened() or tracker.mode_weight < 0.9:
            return "uncertain", Cause.AMBIGUOUS if event in (None, Cause.SEARCHING) else self._event
        if self._agreement < -0.8:
            return "uncertain", Cause.AGAINST_ODOMETRY
        if tracker.covariance.item(0) + tracker.covariance.item(4) > WIDE * WIDE:
            return "uncertain", Cause.BLIND if self._blind else Cause.FEATURELESS
        return "tracking", Cause.NONE
