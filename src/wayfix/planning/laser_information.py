"""What a laser on a grid tells of the pose: the UKF's inverse posterior less its inverse prior.

This is the method of He, Prentice and Roy (Planning in Information Space for a Quadrotor Helicopter, 2008), with two
guards against information that only the grid holds: see `_stay_on_surface` and `sliding`.
"""

from dataclasses import dataclass

import numpy as np

from wayfix.core.scans import Laser
from wayfix.filters.kalman.pose import motion_jacobian, update_covariance
from wayfix.geometry.se2 import between, compose
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import cast
from wayfix.maps.walls import walls_of
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.numerics.elementary import f32, sincos
from wayfix.numerics.matrix3 import (
    ZERO,
    Matrix3,
    add,
    applied,
    inverse,
    outer,
    sandwich,
    scaled,
    times,
    transposed,
    turning,
    write,
)
from wayfix.planning.sliding import without_slide
from wayfix.planning.steps import Steps
from wayfix.planning.transfer import NOMINAL, predicted
from wayfix.settings.file import Settings
from wayfix.settings.planner import Optics
from wayfix.typedefs import Array, Pose

BEAMS = 32  # the most that are cast; a filter counts no more as independent
TRUSTED_RANGE = 0.9
"""The share of the sensor's range that a plan counts on: a robot a little off its route must still see the wall."""
WIDEST = (0.3, 0.09)  # metres and radians: sigma points of a wider prior would tell of other places
LEAST_PRIOR = 1e-3  # of NOMINAL: exact odometry would shrink the sigma points to nothing
ROUGHNESS = 2  # cells by which ranges to one surface may differ, since a slanting wall is a staircase
MOST_BEND = 0.5  # of a range's change, by which opposite sigma points may disagree and still see one surface
MOST_SLANT = 10  # metres of range for each that a beam's end moves: a surface met at under 6° is taken for an edge
_PER_CURVATURE = tuple((np.eye(3) * 3 - 1 / 2).ravel().tolist())
"""The inverse of the weights that the UKF's covariance gives to second differences, for α = 1, β = 2 and κ = 0."""


def laser_of(optics: Optics, most: int) -> Laser:
    """A laser with at most `most` beams, each in the middle of its share of the field of view."""
    count = min(optics.beams, most)
    return Laser(
        np.radians(optics.fov_deg) * ((np.arange(count) + 0.5) / count - 0.5), optics.range, mount=optics.mount
    )


@dataclass(frozen=True)
class Scene(Bundle):
    """The map and the laser, as kernels take them."""

    free_squares: Array
    squared_distances: Array
    origin: Pose
    resolution: float
    mount: Pose
    angles: Array
    reach: float
    range_std: float
    hit_share: float
    independent_beams: float


class LaserInformation:
    """Called with steps, gives the information matrix of each one's scan, (s, 9)."""

    def __init__(self, grid: OccupancyGrid, settings: Settings) -> None:
        walls, laser = walls_of(grid), settings.laser
        self.laser, self.caster = laser_of(settings.planner.optics, BEAMS), walls.caster
        weights = laser.hit_weight + laser.short_weight + laser.max_weight + laser.random_weight
        self.scene = Scene(
            free_squares=walls.caster.squares,
            squared_distances=walls.squared,
            origin=grid.origin,
            resolution=grid.resolution,
            mount=self.laser.mount,
            angles=self.laser.angles,
            reach=TRUSTED_RANGE * self.laser.range_max,
            range_std=laser.range_std,
            hit_share=laser.hit_weight / weights,
            independent_beams=float(settings.filter.independent_beams),
        )

    def __call__(self, steps: Steps, prior: Matrix3 = NOMINAL) -> Array:
        """A UKF runs along each leg from `prior`. It soon forgets it, so the result serves any other prior too."""
        information = np.empty((len(steps.poses), 9))
        _along_legs(self.scene, steps, (0, len(steps.moves)), tuple(map(float, prior)), new_scratch(), information)
        return information


def new_scratch() -> Array:
    """Rows 0 to 2 hold rays, 3 their lengths, 4 and 5 the end points, and 6 the ranges of the beams that return."""
    return np.empty((7, 6 * BEAMS), f32)


@kernel
def _along_legs(
    scene: Scene, steps: Steps, legs: tuple[int, int], start: Matrix3, scratch: Array, information: Array
) -> None:
    to_local, reach = turning(-scene.origin[2]), scene.reach / scene.resolution
    for leg in range(legs[0], legs[1]):
        covariance = start
        for step in range(steps.first[leg], steps.first[leg + 1]):
            covariance, found = predicted(covariance, steps, leg), ZERO
            pose = between(scene.origin, (steps.poses[step, 0], steps.poses[step, 1], steps.poses[step, 2]))
            laser = compose(pose, scene.mount)
            if not _sees_nothing(scene, laser):
                cast(scene.free_squares, scratch, f32(reach), scratch[3, : _aim(scene, scratch, laser)])
                to_laser = times(motion_jacobian(laser[0] - pose[0], laser[1] - pose[1]), to_local)
                offsets = _sigma_offsets(sandwich(to_laser, covariance))
                returns = _aim_from_sigma_points(scene, scratch, laser, offsets)
                if returns > 0:
                    cast(scene.free_squares, scratch, f32(2 * reach), scratch[3, : 6 * returns])
                    at_laser = _of_scan(scene, scratch, laser, offsets, returns)
                    found = scaled(steps.shares[leg], sandwich(transposed(to_laser), at_laser))
                    covariance = update_covariance(covariance, found)
            write(information, step, 0, found)


@helper
def _sees_nothing(scene: Scene, pose: Pose) -> bool:
    """Whether the ray caster's four empty squares around a pose all reach further than the laser does."""
    squares, column, row = scene.free_squares, pose[0] / scene.resolution, pose[1] / scene.resolution
    top, right = squares.shape[1] - 2, squares.shape[2] - 2
    i, j = min(max(int(row), 0), top), min(max(int(column), 0), right)
    side = min(squares[0, i, j], squares[1, i, right - j], squares[2, top - i, j], squares[3, top - i, right - j])
    return (side - 1.0) * scene.resolution > scene.reach


@helper
def _aim(scene: Scene, rays: Array, pose: Pose) -> int:
    """Fill in a ray for each beam, and return their count."""
    x, y = pose[0] / scene.resolution, pose[1] / scene.resolution
    for b in range(len(scene.angles)):
        rays[0, b], rays[1, b], rays[2, b] = x, y, pose[2] + scene.angles[b]
    return len(scene.angles)


@routine
def _aim_from_sigma_points(scene: Scene, scratch: Array, pose: Pose, offsets: Matrix3) -> int:
    """Keep the beams that returned, and fill in six rays for each. Returns how many there are."""
    rays, per_metre, m = scratch, 1 / scene.resolution, 0
    for b in range(len(scene.angles)):
        rays[2, m], scratch[6, m] = rays[2, b], scratch[3, b]
        m += (scratch[3, b] > 0) & (scratch[3, b] < np.inf) & (scene.hit_share > 0)
    for b in range(m):
        sin, cos = sincos(rays[2, b])
        scratch[4, b], scratch[5, b] = scratch[6, b] * cos, scratch[6, b] * sin
    for i in range(5, -1, -1):  # the first point comes last, as it overwrites the beams' own headings
        way, at = 1 - 2 * (i & 1), 3 * (i >> 1)
        x, y = f32((pose[0] + way * offsets[at]) * per_metre), f32((pose[1] + way * offsets[at + 1]) * per_metre)
        for b in range(m):
            rays[0, i * m + b], rays[1, i * m + b], rays[2, i * m + b] = x, y, rays[2, b] + f32(way * offsets[at + 2])
    return m


@routine
def _of_scan(scene: Scene, scratch: Array, pose: Pose, offsets: Matrix3, m: int) -> Matrix3:
    """The information of a scan's m returns on the laser's own pose, in the map's local frame.

    With each range's gradient H and second differences C, whitened, the UKF's information is Hᵀ (I + C W Cᵀ)⁻¹ H.
    """
    resolution, per_offset = scene.resolution, inverse(offsets)
    weight = scene.hit_share * min(1.0, scene.independent_beams / m)
    linear, mixed, curved = ZERO, ZERO, _PER_CURVATURE
    for b in range(m):
        one, two, three = (
            _differences(scratch, b, 0 * m, m, (offsets[0], offsets[1], offsets[2]), resolution),
            _differences(scratch, b, 2 * m, m, (offsets[3], offsets[4], offsets[5]), resolution),
            _differences(scratch, b, 4 * m, m, (offsets[6], offsets[7], offsets[8]), resolution),
        )
        h, c = applied(per_offset, (one[0], two[0], three[0])), (one[1], two[1], three[1])
        # The map errs across the wall, so a slanting beam's range is the less sure.
        w = weight / (scene.range_std * scene.range_std + resolution * resolution * max(1.0, h[0] * h[0] + h[1] * h[1]))
        linear, curved = add(linear, scaled(w, outer(h))), add(curved, scaled(w, outer(c)))
        products = h[0] * c[0], h[0] * c[1], h[0] * c[2], h[1] * c[0], h[1] * c[1], h[1] * c[2]
        mixed = add(mixed, scaled(w, (*products, h[2] * c[0], h[2] * c[1], h[2] * c[2])))
    information = add(linear, scaled(-1.0, sandwich(mixed, inverse(curved))))
    place = pose[0] / resolution, pose[1] / resolution
    return without_slide(information, scene.squared_distances, resolution, place, scratch[4:6], m)


@helper
def _sigma_offsets(prior: Matrix3) -> Matrix3:
    """Rows from the mean to three sigma points, which have three more opposite: Cholesky's root of 3 × the prior."""
    narrowing = min(1.0, WIDEST[0] * WIDEST[0] / max(prior[0], prior[4]), WIDEST[1] * WIDEST[1] / prior[8])
    p = scaled(3.0, add(scaled(narrowing, prior), scaled(LEAST_PRIOR, NOMINAL)))
    a = np.sqrt(p[0])
    b, c = p[1] / a, p[2] / a
    d = np.sqrt(p[4] - b * b)
    e = (p[5] - b * c) / d
    return a, b, c, 0.0, d, e, 0.0, 0.0, np.sqrt(p[8] - c * c - e * e)


@helper
def _differences(scratch: Array, b: int, first: int, m: int, offset: Pose, resolution: float) -> tuple[float, float]:
    """Half the first and the second difference of beam b's range, over a pair of sigma points."""
    centre = scratch[6, b]
    ahead, behind = (scratch[3, first + b] - centre) * resolution, (scratch[3, first + m + b] - centre) * resolution
    facing = -(offset[0] * scratch[4, b] + offset[1] * scratch[5, b]) / centre
    sweep = abs(offset[0]) + abs(offset[1]) + centre * resolution * abs(offset[2])
    ahead, behind = _stay_on_surface(ahead, behind, facing, sweep, ROUGHNESS * resolution)
    return (ahead - behind) / 2, (ahead + behind) / 2


@helper
def _stay_on_surface(ahead: float, behind: float, facing: float, sweep: float, tolerance: float) -> tuple[float, float]:
    """The changes of range at two opposite sigma points, as if both saw the surface that the centre sees.

    A beam that slips past an edge jumps by metres, which a UKF would take for an exact fix. If both do, the surface is
    a post, and its range changes as that of a point does: by `facing`. `sweep` is how far the beam's end moves.
    """
    smaller = ahead if abs(ahead) < abs(behind) else -behind
    if abs(ahead + behind) < tolerance + MOST_BEND * abs(smaller) < np.inf:
        return ahead, behind
    if abs(smaller) > tolerance and (ahead * behind > 0 or abs(smaller) > MOST_SLANT * sweep):
        return facing, -facing
    return smaller, -smaller
