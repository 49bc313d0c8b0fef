"""The last pass: every kept scan is registered on the whole map, and drawn into its grid."""

import math
from typing import NamedTuple

import numpy as np

from wayfix.geometry.se2 import between, compose, composed
from wayfix.mapping.atlas import poses_of
from wayfix.mapping.escort import unmarked
from wayfix.mapping.occupancy import Tally, check_size
from wayfix.mapping.slam import SolvedTrack
from wayfix.mapping.surfel_map import CELL, SurfelMap
from wayfix.mapping.views import LONGEST, View
from wayfix.maps.grid import MAX_CELLS
from wayfix.models.scan import END_X, moved_beams, pick_beams
from wayfix.numerics.matrix3 import round_covariance
from wayfix.registration.icp import NEAR
from wayfix.registration.surfels import NORMAL_X, NORMAL_Y, REACH
from wayfix.typedefs import Array

SAMPLED_VIEWS = 2500
"""About the most views whose end points are kept, to frame the map and to judge it by."""
SQUARE = math.radians(5)
"""Walls within this angle of one another's direction, or of square to it, are taken to be meant so."""


class EndPoints(NamedTuple):
    """End points of some of the scans."""

    x: Array
    y: Array
    rows: Array


def sampled_ends(views: list[View], poses: Array) -> EndPoints:
    views = views[:: -(-len(views) // SAMPLED_VIEWS)]
    rows = [view.row for view in views]
    ends = [moved_beams(view.beams(), pose)[END_X:] for view, pose in zip(views, poses_of(poses, rows), strict=True)]
    x, y = np.hstack(ends).astype(float)
    return EndPoints(x, y, np.repeat(rows, [one.shape[1] for one in ends]))


def refined(track: SolvedTrack, range_std: float, resolution: float) -> tuple[Array, SurfelMap]:
    """The poses after registering each view on the walls of all, and those walls."""
    rows, way = [view.row for view in track.views], track.poses[[view.row for view in track.views], :2]
    check_size(way.min(0), way.max(0), resolution)
    low, high = way.min(0) - LONGEST, way.max(0) + LONGEST
    walls = SurfelMap(low, high, range_std, max(CELL, 2 * math.sqrt(np.prod(high - low) / MAX_CELLS)))
    placed = list(zip(track.views, poses_of(track.poses, rows), strict=True))
    for view, pose in placed:
        walls.add(view.beams(), pose)
    slack, keyframes = round_covariance(range_std, range_std / NEAR), track.poses.copy()
    keyframes[rows] = [walls.match(view.beams(), pose, slack).pose for view, pose in placed]
    steps = between(track.poses[track.keyframes].T, track.poses.T)
    return np.column_stack(compose(keyframes[track.keyframes].T, steps)), walls


def main_direction(walls: SurfelMap) -> float:
    """The angle, within ±45°, by which most walls are turned from the axes."""
    surfels = walls.surface.surfels[walls.straight()] if walls.straight().any() else walls.seen()[0]
    turns = (surfels[:, NORMAL_X].astype(float) + 1j * surfels[:, NORMAL_Y]) ** 4  # the same for all four sides
    tried = np.exp(1j * np.linspace(-np.pi, np.pi, 72, endpoint=False))
    best = max(tried, key=lambda one: np.count_nonzero((turns / one).real > math.cos(4 * SQUARE)))
    for _ in range(5):  # mean shift
        best = np.exp(1j * np.angle(best * 1e-9 + turns[(turns / best).real > math.cos(4 * SQUARE)].sum()))
    return float(np.angle(best)) / 4


def extent(ends: EndPoints, poses: Array, resolution: float) -> tuple[Array, Array]:
    """Corners, on whole cells, of a grid that holds the way, what lay beside it, and the end points."""
    points = np.array([ends.x, ends.y])
    low = np.minimum(points.min(1) - REACH, np.nanmin(poses[:, :2], 0) - NEAR)
    high = np.maximum(points.max(1) + REACH, np.nanmax(poses[:, :2], 0) + NEAR)
    return np.floor(low / resolution) * resolution, np.ceil(high / resolution) * resolution


def draw(tally: Tally, views: list[View], poses: Array) -> None:
    for view, pose in zip(views, poses_of(poses, [view.row for view in views]), strict=True):
        for scan, step in view.scans:
            beams = pick_beams(unmarked(scan), len(scan.ranges), misses=True)
            tally.add(beams, composed(pose, step), scan.laser.range_max)
    tally.clear(poses[[view.row for view in views], :2])
