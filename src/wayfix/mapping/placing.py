"""Finding where a whole log lies on the map of earlier ones, or on a stored map."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.filters.kalman.pose import update_covariance
from wayfix.geometry.se2 import composed, relative
from wayfix.mapping.atlas import RECENT, STORED, Atlas, poses_of
from wayfix.mapping.targets import SURE, Placement, Probe, Target, probe_of
from wayfix.numerics.matrix3 import inverse, sandwich, turning
from wayfix.registration.likelihood import VIEW
from wayfix.registration.places import FOUND_WITHIN
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Pose

FOLLOWED = 5
"""Of the places that one search finds, the best so many are followed along the whole log."""
APART = math.log(10)
"""The log odds against a log overlapping another. With the map that it was given to update, they are even."""


class _Fit(NamedTuple):
    evidence: float
    placements: dict[int, Placement]


def place(atlas: Atlas, nodes: Sequence[int], root: int) -> int | None:
    """Tie the submaps of a log to the part of the graph that holds `root`. Returns the one tied, if any."""
    poses, joined = atlas.graph.solve(root)[0], atlas.graph.project(root).joined
    mapped = [node for node in atlas.submaps if joined[node]]
    own = dict(zip(nodes, poses_of(atlas.graph.solve(nodes[0])[0], nodes), strict=True))
    targets = [atlas.stored] * (atlas.stored is not None) + ([atlas.target(mapped, poses)] if mapped else [])
    for target in filter(None, targets):
        if fit := _sure_fit(atlas, target, own):
            node, found = max(fit.placements.items(), key=lambda item: item[1].evidence)
            other = STORED if target is atlas.stored else min(mapped, key=atlas.distances(node, poses, found.pose).item)
            (frame,) = poses_of(poses, [other])
            covariance = sandwich(turning(-frame[2]), update_covariance(FOUND_WITHIN, found.information))
            atlas.graph.add_edge(other, node, relative(frame, found.pose), covariance, inverse(covariance))
            if target is not atlas.stored:
                atlas.relocated[node] = atlas.stretch(node, atlas.graph.project(node))
            return node
    return None


def _sure_fit(atlas: Atlas, target: Target, own: dict[int, Pose]) -> _Fit | None:
    """Search from one stretch of the log after another, until one place for the whole stands out from the rest."""
    probes = {node: probe_of([atlas.submaps[node]]) for node in own}
    fits: list[_Fit] = []
    nowhere = 0.0 if target is atlas.stored else APART
    for count, node in enumerate(_scattered(list(own)[::-1][:: RECENT if len(own) > FOLLOWED else 1]), 1):
        probe = atlas.stretch(node, atlas.graph.project(node))
        for found in sorted(target.places(probe), key=lambda found: -found.evidence)[:FOLLOWED]:
            if all(_apart(fit.placements[node].pose, found.pose) for fit in fits):
                fits.append(_followed(target, probes, own, node, found.pose))
        if count >= FOLLOWED and (best := _standing_out(fits, nowhere)):
            return best
    return _standing_out(fits, nowhere)


def _followed(target: Target, probes: dict[int, Probe], own: dict[int, Pose], start: int, pose: Pose) -> _Fit:
    """Register each submap in turn, both ways from one whose pose is given, and add up the evidence."""
    nodes, placements, evidence = list(own), {}, 0.0
    for onward in nodes[nodes.index(start) :], nodes[nodes.index(start) :: -1]:
        frame = composed(pose, relative(own[start], AT_REST))
        for node in onward:
            placements[node] = found = target.match(probes[node], composed(frame, own[node]), FOUND_WITHIN)
            if found.evidence > 0:
                frame = composed(found.pose, relative(own[node], AT_REST))
    for node, found in placements.items():
        # Each probe's first view is the last one's ground, and any place may have changed since it was mapped.
        new_ground = 1.0 if node == start else 1 - VIEW / probes[node].metres
        evidence += max(new_ground * found.evidence, -SURE)
    return _Fit(evidence, placements)


def _standing_out(fits: list[_Fit], nowhere: float) -> _Fit | None:
    if not fits:
        return None
    best = max(fits, key=lambda fit: fit.evidence)
    node, found = max(best.placements.items(), key=lambda item: item[1].evidence)
    rivals = [fit.evidence for fit in fits if _apart(fit.placements[node].pose, found.pose)]
    return best if best.evidence - np.logaddexp.reduce([nowhere, *rivals]) > SURE else None


def _apart(one: Pose, other: Pose) -> bool:
    return bool(np.linalg.norm(relative(one, other)) > REACH)


def _scattered(nodes: list[int]) -> list[int]:
    """In an order of which every beginning is spread evenly: that of their indices with the bits reversed."""
    return [nodes[index] for index in sorted(range(len(nodes)), key=lambda index: f"{index:032b}"[::-1])]
