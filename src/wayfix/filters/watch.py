"""Never silently lost: judging the tracked pose, searching for others, and deciding when one of them has won.

The tracked pose earns *trust* by fitting well as the robot drives, and loses it by fitting badly, above all at a
stroke. A rival wins only when its evidence exceeds that trust, so moved furniture does not throw a robot that has
long been right, while a kidnapped one is found in a few scans. Both are in the units of `rivals.advantage`.
"""

import math
from collections.abc import Generator

import numpy as np

from wayfix.core.geometry import compose
from wayfix.core.poses import composed, relative
from wayfix.core.scans import AT_REST, Scan
from wayfix.core.status import Cause, Status
from wayfix.core.types import Array, Pose
from wayfix.filters.continuity import walls_seen_again
from wayfix.filters.pose_tracker import PoseTracker
from wayfix.filters.rivals import Rivals, advantage
from wayfix.filters.search import Places, coarse_map, search
from wayfix.models.scan_fit import Fit

MOST_TRUST, GIVEN_TRUST = 15.0, 12.0
# Misfits. The true pose stays under 0.15 on a fair map; the best wrong pose in a building is typically 0.25.
GOOD, DOUBTFUL, BAD, HOPELESS = 0.2, 0.26, 0.36, 0.53
SUDDEN = 0.12  # a rise between two scans that only a jump explains
HEARINGS = 3  # scans that a rival must be seen in before it can win
FIRST_WAIT, LONGEST_WAIT = 4, 128  # scans between searches, growing while they do not help
GRACE = 10  # scans after an alarm in which a pose that fits again gets its trust back
SHORTLIST = 100
BLIND_SCANS = 3
WIDE = 0.4  # metres of standard deviation past which a pose is uncertain
DOUBT = np.diag([WIDE, WIDE, 0.1]) ** 2


class Watch:
    """Gives each scan a `status` and its `cause`, and moves the tracker when a rival wins."""

    def __init__(self, tracker: PoseTracker, *, given_start: bool, recovery: bool) -> None:
        self._tracker, self._recovery = tracker, recovery
        self.rivals = Rivals(tracker.matcher)
        self.status: Status = "tracking" if given_start else "uncertain"
        self.cause = Cause.NONE
        self.trust = GIVEN_TRUST if given_start else 0.0
        self._event = Cause.BAD_START if given_start else Cause.SEARCHING
        self._all_known = given_start or not recovery  # whether no unseen place can be a rival
        self._last: dict[str, tuple[float, Pose, Array]] = {}  # each laser's misfit, pose and beams
        self._recent, self._usual, self._agreement = -1.0, 0.04, 0.0
        self._hearings = self._wait = self._calm = self._pieces = self._grace = 0
        self._withheld = 0.0
        self._proven = False  # a given start excuses a poor fit only once it has fitted well
        self._backoff, self._margin, self._rivalry = FIRST_WAIT, 2.0, 0.0
        self._search: Generator[None, None, Places] | None = None
        self._since_search = self._since_rivals = self._driven = AT_REST
        self._anchor = tracker.pose
        self._lead = 0.0  # over the best-fitting rival, at the last scan
        self._anywhere = np.diag([*np.square(tracker.matcher.walls.grid.size) / 12, np.pi**2 / 3])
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
                composed(self._since_search, step),
                composed(self._since_rivals, step),
            )
        if fit is not None:
            self._weigh(fit, scan.laser.name, beams, novelty, elapsed > max(10 * self._period, 1.0))
        elif tracker.blind_scans >= BLIND_SCANS:
            self.trust = max(self.trust - 2 * novelty, 0.0)
        if elapsed > 0:
            self._period = elapsed if self._period == math.inf else self._period + 0.05 * (elapsed - self._period)
        if fit is not None or not (tracker.placed or tracker.blind_scans):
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
            return self._anywhere.copy()
        covariance = tracker.covariance
        if self.cause not in (Cause.BLIND, Cause.FEATURELESS):
            covariance = covariance + DOUBT
        return covariance + self.rivals.spread(tracker.pose, self.trust) if self.rivals.count else covariance

    def _weigh(self, fit: Fit, laser: str, beams: Array, novelty: float, after_gap: bool) -> None:
        """Earn or lose trust by one scan's fit."""
        tracker, last = self._tracker, self._last.get(laser)
        self._last[laser] = fit.misfit, tracker.pose, beams
        chance = 0.4 / math.sqrt(beams.shape[1])  # how far the fit of so many beams moves by luck
        if self._recent < 0:
            self._recent = fit.misfit
            self.trust *= min(max((HOPELESS - fit.misfit) / 0.1, 0.0), 1.0)
        elif last and (rise := fit.misfit - last[0]) > SUDDEN and (self.trust > 0 or self.status == "tracking"):
            seen = walls_seen_again(tracker.matcher, last[1:], (tracker.pose, beams))
            if rise > SUDDEN + chance if seen is None or after_gap else seen < 2 * (rise - chance):
                jump = Cause.ODOMETRY_JUMP if tracker.overruled else Cause.KIDNAPPED
                self._distrust(Cause.GAP if after_gap else jump)
        elif self._grace > 0 and fit.misfit < self._usual + chance:
            self.trust, self._grace = max(self.trust, self._withheld), 0  # a false alarm: the pose fits as it used to
        self._grace -= 1
        self._recent += min(beams.shape[1] / 150, 0.4) * (fit.misfit - self._recent)

        earned = min(max(5 * (BAD - self._recent), 0.0), 1.5) if self._spread() < WIDE / 2 else -1.0
        if earned > 0 and self._threatened():
            earned = min(earned, self._lead)
        self.trust = min(max(self.trust + novelty * earned - (self._recent > HOPELESS + chance), 0.0), MOST_TRUST)
        if self._recent > DOUBTFUL and self.trust < self._margin and self._recovery:
            self._all_known = False
        self._usual += 0.05 * novelty * (min(fit.misfit, BAD) - self._usual)
        self._compare_with_odometry()

    def _distrust(self, cause: Cause) -> None:
        self._withheld, self._grace = max(self.trust, self._withheld * (self._grace > 0)), GRACE
        self.trust, self._all_known = 0.0, not self._recovery
        self._wait, self._backoff, self._calm = 0, FIRST_WAIT, 0
        if self._event is Cause.NONE:
            self._event = cause

    def _spread(self) -> float:
        return math.sqrt(self._tracker.covariance.item(0) + self._tracker.covariance.item(4))

    def _compare_with_odometry(self) -> None:
        """Keep a balance of the metres driven the way that odometry said. A wrongly turned laser runs it down."""
        tracker = self._tracker
        self._driven = (self._driven[0] + tracker.reported[0], self._driven[1] + tracker.reported[1], 0.0)
        x, y, _ = self._driven
        if x * x + y * y > 0.25:
            dx, dy, _ = relative(self._anchor, tracker.pose)
            if dx * dx + dy * dy < 1 and x * x + y * y < 1:  # else it jumped, or odometry did
                self._agreement = min(max(self._agreement + (dx * x + dy * y) / math.hypot(x, y) - 0.25, -3.0), 8.0)
            self._anchor, self._driven = tracker.pose, AT_REST

    def _hear_rivals(self, beams: Array, fit: Fit) -> None:
        tracker, rivals, step = self._tracker, self.rivals, self._since_rivals
        novelty = min(math.hypot(step[0], step[1]) + abs(step[2]) / 2, 1.0)
        rivals.advance(step, beams, tracker.cloud.wall_depth, fit.misfit, novelty, tracker.pose)
        self._since_rivals, self._hearings, self._rivalry = AT_REST, self._hearings + 1, self._rivalry + novelty
        rivals.prune(self._margin)
        self._lead = max(-advantage(fit.misfit, rivals.misfits.min()), 0.0) if rivals.count else 0.0
        if not rivals.count:
            return
        handicap = 1.5 if self._grace > 0 and self._withheld else 0.3
        wins = rivals.evidence[0] > self.trust + handicap and rivals.misfits[0] < min(
            BAD - 0.01 * self.trust, fit.misfit
        )
        if wins and self._hearings >= HEARINGS:
            self._relocate(rivals.promote(tracker.pose, fit.misfit), beams)
        elif self._rivalry > MOST_TRUST and not self._threatened():
            rivals.clear()  # look-alikes of a trusted pose would otherwise be followed for ever

    def _keep_searching(self, beams: Array) -> None:
        """Start a search if one is called for and due, and do one piece of the one under way."""
        wanted = not self._all_known or self._recent > min(self._usual + 0.12, DOUBTFUL + 0.01 * self.trust)
        self._calm = 0 if wanted else self._calm + 1
        self._backoff = FIRST_WAIT if self._calm > LONGEST_WAIT else self._backoff
        self._wait -= 1
        if self._search is None:
            if not wanted or self._wait > 0:
                return
            self._search, self._since_search, self._pieces = search(self._tracker.matcher.walls, beams), AT_REST, 0
        self._pieces += 1
        try:
            next(self._search)
        except StopIteration as finished:
            self._search = None
            self._wait, self._backoff = self._backoff * self._pieces, min(math.ceil(1.3 * self._backoff), LONGEST_WAIT)
            self._admit(finished.value, beams)

    def _admit(self, places: Places, beams: Array) -> None:
        tracker, rivals = self._tracker, self.rivals
        if not len(places.poses):
            return
        misfit = tracker.fit.misfit if tracker.fit else 1.0
        rivals.poses = np.column_stack(compose(rivals.poses.T, self._since_rivals))
        # Only the very best could threaten a well-trusted pose, or help one that many searches have failed to help.
        few = self.trust > GIVEN_TRUST or (self.status == "lost" and self._backoff > LONGEST_WAIT / 2)
        poses = np.column_stack(compose(places.poses[: SHORTLIST if few else None].T, self._since_search))
        rivals.admit(poses, beams, tracker.cloud.wall_depth, misfit, tracker.pose if tracker.placed else None)
        self._since_rivals, self._hearings, self._rivalry = AT_REST, 1, 0.0
        # The worse the best fit, and the more places come near it, the more likely that it leads by luck.
        best = float(rivals.misfits.min(initial=misfit))
        close = np.count_nonzero(rivals.misfits < 1.5 * best + 0.05)
        self._margin = min(
            MOST_TRUST - 3,
            1.5 + 15 * min(best, DOUBTFUL) + 40 * max(self._usual - 0.1, 0) + 0.6 * math.log(max(close, 1)),
        )
        self._all_known = (rivals.prune(self._margin) and places.complete and not few) or self.trust > self._margin
        if not tracker.placed:
            self._relocate(rivals.promote(None, misfit), beams)

    def _relocate(self, pose: Pose, beams: Array) -> None:
        if self._tracker.placed:
            self._all_known = False  # this place was found a while ago, so look again before trusting it
        fit = self._tracker.jump_to(pose, beams)
        self.trust, self._recent, self._anchor = 0.0, fit.misfit, pose
        self._last.clear()
        self._grace = 0

    def _threatened(self) -> bool:
        if not self._all_known and self.trust < self._margin:
            return True
        return bool(self.rivals.count and self.rivals.evidence[0] > self.trust - self._margin)

    def _verdict(self) -> tuple[Status, Cause]:
        self._proven |= 0 <= self._recent < GOOD
        tracker, recent, trust = self._tracker, self._recent, self.trust
        event = None if self._event is Cause.NONE else self._event
        if not tracker.placed:
            return "lost", Cause.BLIND if tracker.blind_scans else Cause.SEARCHING
        if recent > BAD + 0.015 * trust or (self.status == "lost" and recent > GOOD and trust < 1):
            return "lost", event or Cause.POOR_FIT
        if tracker.blind_scans >= BLIND_SCANS:
            self._event = event or Cause.BLIND
            return "uncertain", Cause.BLIND
        if recent > DOUBTFUL + 0.015 * trust * self._proven:
            return "uncertain", event or Cause.POOR_FIT
        if self._threatened() or tracker.mode_weight < 0.9:
            return "uncertain", Cause.AMBIGUOUS if event in (None, Cause.SEARCHING) else self._event
        if self._agreement < -0.8:
            return "uncertain", Cause.AGAINST_ODOMETRY
        if self._spread() > WIDE:
            return "uncertain", Cause.BLIND if tracker.blind_scans else Cause.FEATURELESS
        return "tracking", Cause.NONE
