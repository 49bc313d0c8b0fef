"""The localizer's one belief: weighted places on the map, *elsewhere* on it, and *nowhere* on it.

The manual's page on the localizer's model has the equations.
"""

import math

import numpy as np

from wayfix.localization.status import SURE
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.matrix3 import ZERO, Matrix3
from wayfix.registration import hypotheses, icp
from wayfix.registration.hypotheses import (
    CHANGED,
    FIT,
    LOOK_ALIKE,
    ON_WALLS,
    RESIDUAL,
    SHORT,
    WEIGHT,
)
from wayfix.registration.likelihood import (
    CROWD,
    FOREIGN,
    GROSS,
    HAZARD,
    LEAST_MISFIT,
    VIEW,
    MapFit,
    expected_fit,
    ground,
    log_ratio,
    slope,
)
from wayfix.registration.matcher import ScanMatcher
from wayfix.typedefs import Array, Pose

MISTAKE = 0.03
"""The chance that an operator gives the wrong map, or on a sharp map the wrong start."""
BLURRED = 0.11
"""Metres of blur in a map's walls at which a start is as likely wrong, as one cannot see if a scan lies on them."""
CHANGES, CHANGED_LENGTH = 3e-3, 20.0
"""How often a stretch begins where the map is wrong, for each metre, and how long it is [m]."""
QUIET_STD, UNSETTLED_STD = LEAST_MISFIT, CROWD / 2
"""With no jump, the share of a scan that neither the last one nor the map explains: as a rule, and among people."""
NEGLIGIBLE = 1e-6
"""The weight below which a place is dropped. Should it be the right one, the hazard finds it again."""
CLEARLY = 3.0
"""How many times the leader's weight another place needs to take the lead, so that the output does not flicker."""
MOST_PLACES = 150
ELSEWHERE, NOWHERE = range(2)


class Belief:
    """Row 0 of `places` leads. The weights of the places and of `unplaced` sum to 1."""

    def __init__(self, matcher: ScanMatcher) -> None:
        self.matcher = matcher
        self.places = hypotheses.around(np.empty((0, 3)), ZERO)
        self.unplaced = np.array([1 - MISTAKE, MISTAKE])
        """The weights of ELSEWHERE and NOWHERE."""
        self._interrupted: Array | None = None
        """The leader as it was before a jump, until some place is sure again."""
        self._misclick = 0.0
        """The odds against the leader before any scan, while it is a given start."""
        self.unchecked, self._searched, self._unsettled = False, False, CHANGES

    def start_at(self, pose: Pose, covariance: Matrix3, weight: float | None = None) -> None:
        """With no `weight` it is an operator's start, which is as sure as the map is true."""
        self.places = hypotheses.around(np.array([pose]), covariance)
        self._misclick, self.unchecked = MISTAKE, weight is None
        self._share(1 / (1 + MISTAKE) if weight is None else weight)

    def predict(self, step: Array) -> None:
        hypotheses.predict(self.places, step)
        if self._interrupted is not None:
            hypotheses.predict(self._interrupted, step)

    def resume(self, beams: Array) -> bool:
        """After a jump, and a second break in the scans: whether the first was only a glitch, or a covered laser."""
        if self._interrupted is None or not self._fits(self._interrupted.copy(), beams):
            return False
        self.places, self._interrupted = self._interrupted, None
        self._share(self.places.item(WEIGHT) * (1 - MISTAKE))
        return True

    def explains(self, beams: Array, step: Array) -> bool:
        """Whether the leader, after this step, explains a few returns, which are then no blind laser's strays."""
        hypotheses.predict(leader := self.places[:1].copy(), step)
        return len(leader) > 0 and self._fits(leader, beams)

    def update(self, beams: Array, travel: float, start: Pose, jump_prior: float, against_last: Array) -> float:
        """Weigh by a scan after `travel` metres, or infinity for a first scan. Returns the probability of a jump.

        The leader is registered from `start`. `against_last` is the working array that matched the last scan.
        """
        matcher, places, first = self.matcher, self.places, travel == math.inf
        if first and not matcher.learned:
            matcher.learn_depth(beams, start)
        if first and self.unchecked:
            self._misclick = self._misclick_now()
            self._share(1 / (1 + self._misclick))
        leader = places[:1].copy()
        matcher.update(places, beams, travel, start)
        if hypotheses.is_wide(leader):
            places[0] = self._narrowed(leader[0], beams, travel)
        fit, _, short, residual = places[0, FIT : RESIDUAL + 1].tolist()
        jump = 0.0
        if jump_prior:
            works = matcher.work, against_last
            jump, self._unsettled = _jump(jump_prior, self._unsettled, beams.shape[1], works, places, matcher.usual)
        right = _weigh(places, self.unplaced, matcher.usual, beams.shape[1], travel, jump)
        if jump > 0.5 and self._interrupted is None:
            self._interrupted = leader
        elif places.item(WEIGHT) > SURE:
            self._interrupted = None
        before = matcher.usual
        matcher.learn(fit, short, residual, right * min(travel, VIEW))
        if len(places) > 1:
            self._revise(before)
            self._tidy()
        return jump

    def add_places(self, found: Array, complete: bool) -> None:
        """Share the weight of *elsewhere* among the places that a search found, whose weights are likelihoods."""
        # The same scans are not evidence twice. A better fit tells little against a start that could be seen to fit.
        most = 1.0 if self._searched else CLEARLY * max(self._misclick / MISTAKE, 1.0)
        found[:, WEIGHT] /= max(found[:, WEIGHT].sum() / most, 1.0)
        self._searched = True
        found[:, WEIGHT] *= self.unplaced[ELSEWHERE] / (1 if complete else 2)
        in_doubt = self.unchecked or self.places[:, WEIGHT] @ self.places[:, LOOK_ALIKE] > 1 - SURE
        found[:, LOOK_ALIKE], self.unchecked = in_doubt, False
        self.unplaced[ELSEWHERE] = 0.0 if complete else found[:, WEIGHT].sum()
        self.places = np.vstack([self.places, found])
        _normalize(self.places, self.unplaced)
        if len(self.places) > 1:
            self._tidy()

    def take_lead(self) -> bool:
        """Let the heaviest place lead, if it is clearly heavier than the leader. True if it does."""
        places = self.places
        if len(places) < 2:
            return False
        # A wrong leap costs more than doubt: a given start yields to a sure place that fits, or once it is ruled out.
        sure = places[1, WEIGHT] * (1 - places[1, CHANGED]) > SURE and places[1, FIT] > self.matcher.usual.fit
        overruled = sure or not places[1, LOOK_ALIKE] or places[0, WEIGHT] < NEGLIGIBLE
        if changes := overruled and places[1, WEIGHT] > CLEARLY * places[0, WEIGHT]:
            places[:2], places[:, LOOK_ALIKE], self._misclick = places[1::-1].copy(), 0, 0.0
        return bool(changes)

    def _fits(self, place: Array, beams: Array) -> bool:
        """More like a right pose than like the best place on another building's map."""
        self.matcher.update(place, beams, 0.0)
        return place.item(FIT) > (1 + FOREIGN) / 2 * self.matcher.usual.fit

    def _narrowed(self, leader: Array, beams: Array, travel: float) -> Array:
        """Update a wide leader by its parts. Each scan judges them anew, so only a plainly worse fit counts."""
        matcher, usual, parts = self.matcher, self.matcher.usual, hypotheses.split(leader)
        before = hypotheses.spread(parts)
        matcher.update(parts, beams, travel)
        fits = np.minimum(parts[:, FIT] - parts[:, FIT].max() + 2 * LEAST_MISFIT, 0) + usual.fit
        weights = parts[:, WEIGHT] * np.exp(ground(VIEW, beams.shape[1]) * log_ratio(fits, usual.fit, usual))
        parts[:, FIT : RESIDUAL + 1] = np.average(parts[:, FIT : RESIDUAL + 1], 0, weights)
        # That nothing is in sight cuts a Gaussian off at one side, scan after scan, and would lose its other tail.
        if np.average(hypotheses.spread(parts) / before, 0, weights) < 0.5:
            parts[:, WEIGHT] = weights
        return hypotheses.joined(parts, leader)

    def _share(self, weight: float) -> None:
        self.places[0, WEIGHT], self.unplaced[:] = weight, ((1 - weight) * (1 - MISTAKE), (1 - weight) * MISTAKE)

    def _misclick_now(self) -> float:
        """The odds may pass even: a click lands where the scan looks best, which on a blurred map is often wrong."""
        return min(max((self.matcher.noise.depth / BLURRED) ** 4, self._misclick), CLEARLY)

    def _revise(self, before: MapFit) -> None:
        """Earlier scans told places apart, and guided the operator, only as well as the map now proves to allow."""
        odds = self._misclick and self._misclick_now()
        _temper(self.places, slope(self.matcher.usual) / slope(before), self._misclick or 1.0, odds or 1.0)
        self._misclick = odds

    def _tidy(self) -> None:
        places = self.places
        places[1:] = places[1:][np.argsort(-places[1:, WEIGHT], kind="stable")]
        places = hypotheses.merge(places, NEGLIGIBLE, True)
        self.unplaced[ELSEWHERE] += places[MOST_PLACES:, WEIGHT].sum()
        self.places = places[:MOST_PLACES]


@kernel
def _temper(places: Array, power: float, odds_before: float, odds: float) -> None:
    """Raise the places' likelihoods to a power, and change the odds against the leader. Their sum stays."""
    before = after = 1e-300
    for row in range(len(places)):
        before += places[row, WEIGHT]
        prior, likelihood = (1.0, places[row, WEIGHT]) if row else (1 / odds, places[row, WEIGHT] * odds_before)
        places[row, WEIGHT] = prior * likelihood**power
        after += places[row, WEIGHT]
    for row in range(len(places)):
        places[row, WEIGHT] *= before / after


@kernel
def _normalize(places: Array, unplaced: Array) -> None:
    total = unplaced[ELSEWHERE] + unplaced[NOWHERE]
    for row in range(len(places)):
        total += places[row, WEIGHT]
    for row in range(len(places)):
        places[row, WEIGHT] /= total
    unplaced[ELSEWHERE], unplaced[NOWHERE] = unplaced[ELSEWHERE] / total, unplaced[NOWHERE] / total


@helper
def _look_alikes(places: Array) -> float:
    """How many look-alikes of the start there are, counting the heaviest as one."""
    total = heaviest = 1e-300
    for row in range(len(places)):
        weight = places[row, WEIGHT] * places[row, LOOK_ALIKE]
        total, heaviest = total + weight, max(heaviest, weight)
    return total / heaviest


@kernel
def _weigh(places: Array, unplaced: Array, usual: MapFit, returns: int, travel: float, jump: float) -> float:
    """Bayes' rule, then the flow of weight to *elsewhere*. Returns the chance that the scan is a typical right one."""
    metres, before = ground(travel, returns), _look_alikes(places)
    expected = expected_fit(usual, places[0, SHORT])
    foreign = log_ratio(FOREIGN * expected, expected, usual)
    for row in range(len(places)):
        fit, changed = places[row, FIT], places[row, CHANGED]
        changed += metres * (CHANGES * (1 - changed) - changed / CHANGED_LENGTH)
        as_mapped = (1 - changed) * np.exp(metres * log_ratio(fit, expected, usual))
        changed *= np.exp(metres * (foreign - GROSS * max(FOREIGN**3 * expected - fit, 0.0)))
        places[row, WEIGHT] *= as_mapped + changed
        places[row, CHANGED] = changed / (as_mapped + changed)
    # A misclick is on whichever look-alike fits best, so ruling out the others does not confirm the start.
    regained = before / _look_alikes(places)
    for row in range(len(places)):
        places[row, WEIGHT] *= regained if places[row, LOOK_ALIKE] else 1.0
    for row in range(len(places)):  # where nothing in sight is on the map, the robot is leaving it
        leaves = places[row, WEIGHT] * metres / CHANGED_LENGTH * (1 - places[row, ON_WALLS] - places[row, SHORT]) ** 4
        places[row, WEIGHT], unplaced[NOWHERE] = places[row, WEIGHT] - leaves, unplaced[NOWHERE] + leaves
    if travel < np.inf:  # some place fits a single scan on any map
        unplaced[NOWHERE] *= np.exp(metres * foreign)
    _normalize(places, unplaced)

    staying = (1 - jump) * (1 - HAZARD * metres / VIEW)
    for row in range(len(places)):
        places[row, WEIGHT] *= staying
    unplaced[ELSEWHERE] = unplaced[ELSEWHERE] * staying + (1 - staying) * (1 - MISTAKE)
    unplaced[NOWHERE] = unplaced[NOWHERE] * staying + (1 - staying) * MISTAKE
    return (
        (1 - unplaced[ELSEWHERE] - unplaced[NOWHERE]) * (1 - places[0, CHANGED]) * (places[0, FIT] > FOREIGN * expected)
    )


@kernel
def _jump(
    prior: float, unsettled: float, count: int, works: tuple[Array, Array], places: Array, usual: MapFit
) -> tuple[float, float]:
    """The chances that the robot was moved just before this scan, and otherwise that things are moving around it."""
    surprise, (against_map, against_last) = 0.0, works
    for b in range(count):
        on_its_wall = against_map[icp.GRADE + b] * (against_map[icp.PIERCED + b] == np.inf)
        surprise += (1 - against_last[icp.GRADE + b]) * (1 - on_its_wall) / count
    quiet, unsettled = (
        (1 - unsettled) * _half_normal(surprise, QUIET_STD),
        unsettled * _half_normal(surprise, UNSETTLED_STD),
    )
    # What is new in the scan is fresh ground, by which to judge the leading place.
    expected = expected_fit(usual, places[0, SHORT])
    fit = min(max(places[0, FIT], FOREIGN * expected), expected)  # where the map is wrong, it fits as a foreign one
    prior *= np.exp(-surprise * VIEW * log_ratio(fit, expected, usual))
    jump = prior / (prior + quiet + unsettled)  # after a jump, any share is as likely as another
    return jump, CHANGES + (1 - 1 / CHANGED_LENGTH) * unsettled / (quiet + unsettled)


@helper
def _half_normal(value: float, std: float) -> float:
    return np.sqrt(2 / np.pi) / std * np.exp(-0.5 * (value / std) ** 2)
