"""Loop closure: matching each submap to earlier ones, within the pose graph's own uncertainty."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.filters.kalman.pose import update_covariance
from wayfix.geometry.se2 import compose, relative, wrap
from wayfix.mapping.graph import COVARIANCE, INFORMATION, OUTLIER, SECOND, PoseGraph, Projection
from wayfix.mapping.local import LENGTH, Submap
from wayfix.mapping.surfel_map import CELL
from wayfix.mapping.targets import MOST_PLACES, SURE, Placement, Probe, Target, probe_of
from wayfix.numerics.matrix3 import ZERO, Matrix3, add, read, round_covariance, sandwich, scaled, turning
from wayfix.registration.icp import NEAR
from wayfix.registration.places import FOUND_WITHIN
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Array, Pose

STORED = 0
"""The node of the map that is being brought up to date, if there is one."""
WARP = round_covariance(0.1, 0.02)
"""How much a stored map may be bent over one submap [m, rad]. The log bends with it, so that stored goals hold."""
BENT = scaled(3**2, WARP)
"""How far from its prior a submap is looked for on a stored map, whose bends are few and sharp."""
TAILS = 5
"""Degrees of freedom of the Student's t distribution that drift follows, as it now and then slips."""
LOOK_ALIKE = math.log(1e4)
"""The most log odds against there being a second place like any other."""
LOOSE = 2 * REACH
"""The spread [m] of a step between two submaps at which the map is not to be trusted across it."""
TIED = 1.0
"""The nats of evidence with which a registration becomes an edge."""
MATCHED = 3
"""The most submaps that one is registered on."""
RECENT = 2
"""The submaps before one that share its walls already."""
REPEATED = 0.9
"""A submap repeats another that has seen this share of it."""
_SPREAD_WEIGHTS = np.array([1, 1, NEAR**2])


class UnsureLoop(NamedTuple):
    """Where a submap fitted an `other`, though not surely enough to be tied to it."""

    odds: float
    other: int
    pose: Pose
    covariance: Matrix3


class Atlas:
    """Submaps, and the graph that ties them. One that adds nothing to earlier ones keeps only its node."""

    def __init__(self, range_std: float, stored: Target | None) -> None:
        self.graph, self.stored, self._range_std = PoseGraph(), stored, range_std
        self.submaps: dict[int, Submap] = {}
        self.unsure: dict[int, UnsureLoop] = {}
        self.weak: list[int] = []
        """Submaps that were tied by an unsure loop after all."""
        self.relocated: dict[int, Probe] = {}
        """Those that were tied by likeness alone, across a leap or to another log, and what was matched."""
        self._middles = np.zeros((0, 3))
        self._tried: set[tuple[int, int]] = set()
        self._searched: dict[tuple[int, bool], float] = {}
        self._target = lru_cache(maxsize=32)(self._target_of)
        if stored:
            self.add(None)

    def add(self, submap: Submap | None) -> int:
        """A node for a submap, or for a bare pose."""
        node, self._middles = self.graph.add_node(), np.vstack([self._middles, submap.middle if submap else AT_REST])
        if submap:
            self.submaps[node] = submap
        return node

    def close_loops(self, node: int, *, prune: bool = False) -> None:
        """Tie a submap to the earlier ones that it overlaps. With `prune`, drop it if two of them have seen it all."""
        seen, probe = self.graph.project(node), probe_of([self.submaps[node]])
        others = self._candidates(node, seen)
        for group in [one for one in others if one in self.submaps], [one for one in others if one not in self.submaps]:
            far = [other for other in group if not within_reach(seen, other)]
            if far and self._search(node, far, seen):
                seen = self.graph.project(node)
                others = self._candidates(node, seen)
        repeats = []
        for other in [other for other in others if within_reach(seen, other)][:MATCHED]:
            if (node, other) not in self._tried and not self.graph.has_edge(node, other):
                self._tried.add((node, other))
                found = self._tie(node, other, probe, *_prior(seen, other))
                if found.evidence > 0 and found.known > REPEATED and other in self.submaps:
                    repeats.append(other)
        if prune and len(repeats) > 1:
            self.submaps[repeats[0]].later_views = self.submaps.pop(node).views
            self.unsure.pop(node, None)

    def close_weak_loop(self) -> int | None:
        """At the end, close the likeliest unsure loop that is likelier than not, if the map is surely wrong without it.

        Returns the submap that was tied.
        """
        for node, (odds, other, pose, covariance) in sorted(self.unsure.items(), key=lambda item: -item[1].odds):
            seen, probe = self.graph.project(node), probe_of([self.submaps[node]])
            if odds > 0 and not within_reach(seen, other) and not self.graph.has_edge(node, other):
                contradicted = self._target(other).match(probe, _prior(seen, other)[0], ZERO).evidence < 0
                if contradicted and self._tie(node, other, probe, pose, covariance).evidence > TIED:
                    self.weak.append(node)
                    return node
        return None

    def look_alikes(self, poses: Array, joined: Array) -> list[int]:
        """Submaps that were tied by likeness alone to a place of which the finished map has a second."""
        if not (tied := [node for node in self.relocated if joined[node]]):
            return []
        whole = self.target([node for node in self.submaps if joined[node]], poses)
        return [node for node in tied if _has_rival(whole, self.relocated[node], *poses_of(poses, [node]))]

    def open_loops(self, poses: Array) -> list[int]:
        """Submaps that have no loop, and fitted an earlier one at another place than `poses` give them."""
        tied = set(self.graph.pairs[self.graph.is_loop].ravel().tolist())
        apart = {
            node: math.dist(relative(*poses_of(poses, [loop.other, node]))[:2], loop.pose[:2])
            for node, loop in self.unsure.items()
        }
        return sorted(node for node in apart if node not in tied and apart[node] > REACH)

    def loose_steps(self) -> list[int]:
        """Submaps that are known only roughly from the one before, by that step or by any loop."""
        steps = self.graph.edges[~self.graph.is_loop]
        rough = steps[_spreads(steps[:, COVARIANCE:INFORMATION]) > LOOSE, SECOND].astype(int).tolist()
        return [node for node in rough if self.spread(node, node) > LOOSE]

    def spread(self, first: int, last: int) -> float:
        """How well the end of one submap is known from the beginning of an earlier one, by the surest path [m]."""
        seen = self.graph.project(last)
        return float(_spreads(seen.covariances[first - 1 if first and seen.joined[first - 1] else first]))

    def target(self, nodes: Sequence[int], poses: Array) -> Target:
        """These submaps as one, at their rows of `poses`."""
        return Target.of_submaps([self.submaps[node] for node in nodes], poses_of(poses, nodes), self._range_std)

    def stretch(self, node: int, seen: Projection) -> Probe:
        """A submap with those just before it, which tell more places apart."""
        nodes = [one for one in range(node - RECENT, node + 1) if one in self.submaps and within_reach(seen, one)]
        return probe_of([self.submaps[one] for one in nodes], poses_of(seen.poses, nodes))

    def distances(self, node: int, poses: Array, at: Pose = AT_REST) -> Array:
        """From the middle of each submap to that of `node`, were that `at` a pose."""
        (x, y, _), own = compose(poses.T, self._middles.T), compose(at, self._middles[node])
        return np.hypot(x - own[0], y - own[1])

    def _target_of(self, node: int) -> Target:
        return self.stored if self.stored and node == STORED else self.target([node], np.zeros((node + 1, 3)))

    def _candidates(self, node: int, seen: Projection) -> list[int]:
        """The stored map, then the earlier submaps that may overlap this one, nearest first."""
        distances = self.distances(node, seen.poses)
        reach = LENGTH + np.sqrt(OUTLIER * (seen.covariances[:, 0] + seen.covariances[:, 4]))
        apart = seen.adrift | (np.arange(len(reach)) < node - RECENT)
        others = np.flatnonzero((seen.joined & apart & (distances < reach))[:node])
        nearest = [other for other in others[np.argsort(distances[others])].tolist() if other in self.submaps]
        return [STORED, *nearest] if self.stored and seen.joined[STORED] else nearest

    def _tie(self, node: int, other: int, probe: Probe, prior: Pose, covariance: Matrix3) -> Placement:
        """Register a submap on another, and add the edge if the scans speak for it."""
        target, covariance = self._target(other), add(covariance, FOUND_WITHIN)
        covariance = add(covariance, BENT) if target is self.stored else covariance
        found = target.match(probe, prior, covariance)
        # Walls that only one of the two has seen may draw a wide match away from a better one beside the prior.
        if math.dist(found.pose[:2], prior[:2]) > CELL:
            beside = target.match(probe, prior, round_covariance(self._range_std, self._range_std / NEAR))
            found = max(found, beside, key=lambda one: one.evidence)
        if found.evidence > TIED:
            unsure = update_covariance(covariance, found.information)
            self.graph.add_edge(other, node, found.pose, unsure, found.information)
        return found

    def _search(self, node: int, others: list[int], seen: Projection) -> bool:
        """Look for a submap among others that it is too unsure of to register on. Returns whether it was tied."""
        on_submaps, spread = others[0] in self.submaps, float(_spreads(seen.covariances[others[0]]))
        if spread > self._searched.get((node, on_submaps), math.inf) / 2:
            return False
        self._searched[node, on_submaps], (prior, covariance) = spread, _prior(seen, others[0])
        poses = np.column_stack(compose(prior, seen.poses.T))  # in the frame of the first of the others
        around = {one for other in others for one in (other - 1, other, other + 1) if one in self.submaps}
        group = sorted(one for one in around if seen.joined[one] and not within_reach(seen, one))
        target = self.target(group, poses) if on_submaps else self._target(STORED)
        probe = self.stretch(node, seen)
        best, alone, odds = _best_place(target, probe, prior, add(covariance, FOUND_WITHIN))
        other = min(group, key=self.distances(node, poses, best.pose).item) if on_submaps else STORED
        (frame,) = poses_of(poses, [other])
        pose = relative(frame, best.pose)
        unsure = sandwich(turning(-frame[2]), update_covariance(covariance, best.information))
        if odds > SURE and not self.graph.has_edge(node, other):
            self._tie(node, other, probe_of([self.submaps[node]]), pose, unsure)
            if seen.adrift[other] and self.graph.has_edge(node, other):
                self.relocated[node] = probe
        elif alone > 0 and best.evidence > SURE:
            self.unsure[node] = UnsureLoop(odds, other, pose, unsure)
        return self.graph.has_edge(node, other)


def within_reach(seen: Projection, other: int) -> bool:
    """Whether the pose is known so well from another node that registration alone will find it."""
    return bool(seen.joined[other] and _spreads(seen.covariances[other]) < REACH / 2)


def poses_of(poses: Array, nodes: Sequence[int]) -> list[Pose]:
    return [(x, y, yaw) for x, y, yaw in poses[list(nodes)].tolist()]


def _best_place(target: Target, probe: Probe, prior: Pose, covariance: Matrix3) -> tuple[Placement, float, float]:
    """The most probable place; its log odds against the robot being on new ground; and those against all else.

    New ground may look as much like the target as a wrong place on the target does, as in a warehouse. Only the
    prior can then tell the two apart.
    """
    spread = np.reshape(covariance, (3, 3))
    starts = np.vstack([prior, target.search(probe)])
    plausible = _log_prior(starts - prior, spread) > -LOOK_ALIKE
    starts = np.vstack([starts[plausible][:MOST_PLACES], starts[~plausible][: MOST_PLACES // 2]])
    places = target.places(probe, starts)
    evidence = np.array([place.evidence for place in places])
    scores = evidence + _log_prior(np.array([place.pose for place in places]) - prior, spread)
    best = places[scores.argmax()]
    rivals = np.array([best.differs(place.pose) for place in places])

    # A look-alike is at least a corridor's width from the best place. A bare wall or corridor, along which the scans
    # tell nothing, is like any other beside it.
    (weakest, _), axes = np.linalg.eigh(np.reshape(best.information, (3, 3))[:2, :2])
    if weakest * NEAR**2 < OUTLIER:
        alike, directions = best.evidence, np.outer([-1, 1], axes[:, 1])
    else:
        turns = np.linspace(0, 2 * np.pi, MOST_PLACES)
        alike = evidence[rivals].max(initial=best.evidence - LOOK_ALIKE)
        directions = np.column_stack([np.cos(turns), np.sin(turns)])
    away = np.subtract(best.pose, prior)[:2]
    nearest = _log_prior(away + NEAR * directions, spread[:2, :2]).max() if math.hypot(*away) < NEAR else 0.0
    new_ground = max(alike + nearest, 0.0)
    return best, scores.max() - new_ground, scores.max() - np.logaddexp.reduce([new_ground, *scores[rivals]])


def _has_rival(target: Target, probe: Probe, pose: Pose) -> bool:
    """Whether a probe could be tied elsewhere too. A building that repeats itself may have its twin on new ground."""
    own = target.match(probe, pose, FOUND_WITHIN)
    return any(own.differs(place.pose) and place.evidence > TIED for place in target.places(probe))


def _log_prior(errors: Array, covariance: Array) -> Array:
    """Of errors of a pose or a position, one a row, less that of none."""
    errors = np.column_stack([errors[:, :2], wrap(errors[:, 2:])])
    squares = np.einsum("ni,ij,nj->n", errors, np.linalg.inv(covariance), errors)
    return -(TAILS + 3) / 2 * np.log1p(squares / TAILS)


def _spreads(covariances: Array) -> Array:
    """The standard deviation [m] that the error of a pose gives an end point, for one row of nine or for many."""
    return np.sqrt(covariances[..., ::4] @ _SPREAD_WEIGHTS)


def _prior(seen: Projection, other: int) -> tuple[Pose, Matrix3]:
    """The pose of the node that sees, in the frame of another, with its covariance."""
    pose = relative(poses_of(seen.poses, [other])[0], AT_REST)
    return pose, sandwich(turning(pose[2]), read(seen.covariances, other, 0))
