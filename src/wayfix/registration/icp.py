"""Point-to-line registration of a scan against a surface: a map, or another scan."""

from typing import NamedTuple

import numpy as np

from wayfix.core.scans import AT_REST
from wayfix.filters.kalman.pose import update_covariance
from wayfix.geometry.se2 import wrap
from wayfix.maps.raycast import i32, u32
from wayfix.models.scan import END_X, END_Y, ORIGIN_X, ORIGIN_Y, RANGE
from wayfix.numerics.compiled import helper, routine, summing_kernel, summing_routine
from wayfix.numerics.elementary import f32, sincos
from wayfix.numerics.matrix3 import IDENTITY, ZERO, Matrix3, applied, sandwich, scaled
from wayfix.registration import surfels as columns
from wayfix.registration.surfels import Surface, principal_axis
from wayfix.typedefs import Array, Pose

MOST_BEAMS = 192
INDEPENDENT_BEAMS = 40.0
"""How many independent readings of the pose a whole scan is worth, since neighbouring beams share their errors."""
BEARING_STD = 0.006
"""Of a beam against a map, which is always a little warped [rad]."""
NORMAL_STD = 0.25
"""A wall's direction is known no better, on a grid or in a scan, so smaller bends of it are not features [rad]."""
HIT = 2.0
"""Standard deviations from a wall at which an end point is as likely something else."""
NEAR = 3.0
"""Metres within which an end point stands for less, as it covers less wall and is more likely a person."""
FAR = 5 * NEAR
"""Metres up to which a beam counts by its range, as the length of wall that it covers does."""
BLUR = 3.5
"""Cells behind a wall's face within which its true surface may lie, as mapping smears walls."""
ITERATIONS = 12

# Rows of the working array, at offsets known when compiling so that the compiler can see that they do not overlap.
ROWS = 19
(
    AT_X, AT_Y, NORMAL_X, NORMAL_Y, FRONT, BACK, HALF_LENGTH, FLATNESS, POINT_X, POINT_Y, BEST, RESIDUAL, MISS, WEIGHT,
    VARIANCE, GRADE, INCIDENCE, PIERCED, GAP,
) = range(0, ROWS * MOST_BEAMS, MOST_BEAMS)  # fmt: skip


class Noise(NamedTuple):
    """How end points lie about a surface, in metres."""

    std: float
    depth: float = 0.0
    """How far behind a wall's face they lie, if the wall is thick enough: 0 on a drawn map, more on a blurred one."""


class Match(NamedTuple):
    pose: Pose
    information: Matrix3
    """What the scan alone tells of the pose. It is singular along a bare corridor."""
    hits: float
    """The share of the scan that ends on the surface, to which the log-likelihood is proportional."""
    residual: float
    """How far in front of the surface those end points lie on average [m]."""


def scratch() -> Array:
    """The working array of `register`, which leaves each beam's GRADE in it: 1 for a hit, falling to 0."""
    return np.zeros(ROWS * MOST_BEAMS, f32)


@summing_routine
def associate(surface: Surface, beams: Array, pose: Pose, noise: Noise, work: Array) -> None:
    """Find each end point's surfel, with its normal and its signed RESIDUAL along that.

    MISS is its squared distance from the surface, and GAP that from the band in which the surface may lie.
    """
    table, nearest, resolution, left, bottom = surface
    count, x, y = min(beams.shape[1], MOST_BEAMS), f32(pose[0]), f32(pose[1])
    sin, cos = sincos(f32(pose[2]))
    ends_x, ends_y, origins_x, origins_y, ranges = (
        beams[END_X],
        beams[END_Y],
        beams[ORIGIN_X],
        beams[ORIGIN_Y],
        beams[RANGE],
    )
    for b in range(count):
        work[POINT_X + b] = x + cos * ends_x[b] - sin * ends_y[b]
        work[POINT_Y + b] = y + sin * ends_x[b] + cos * ends_y[b]
    if nearest.size:
        cells, stride, per_metre = nearest.reshape(-1), u32(nearest.shape[1]), f32(1 / resolution)
        last_x, last_y = f32(nearest.shape[1] - 1), f32(nearest.shape[0] - 1)
        for b in range(count):
            across, up = (work[POINT_X + b] - f32(left)) * per_metre, (work[POINT_Y + b] - f32(bottom)) * per_metre
            across, up = across if across > 0 else f32(0), up if up > 0 else f32(0)
            across, up = across if across < last_x else last_x, up if up < last_y else last_y
            work[BEST + b] = cells[u32(i32(up)) * stride + u32(i32(across))]
    else:
        for b in range(count):
            work[MISS + b], work[BEST + b] = np.inf, 0
        # Positive floats are ordered as their bits are. A choice between floats would compile to a masked store, which
        # is several times slower without AVX-512. Rows rise, so the greatest that came nearer is the nearest.
        bits = work.view(np.int32)
        for row in range(1, len(table)):
            at_x, at_y, number = table[row, columns.X], table[row, columns.Y], f32(row).view(np.int32)
            for b in range((count + 7) & -8):  # whole vectors
                dx, dy, least = work[POINT_X + b] - at_x, work[POINT_Y + b] - at_y, bits[MISS + b]
                square = f32(dx * dx + dy * dy).view(np.int32)
                bits[MISS + b] = min(square, least)
                bits[BEST + b] = max(number if square < least else i32(0), bits[BEST + b])
    flat = table.reshape(-1)
    for b in range(count):
        first = u32(i32(work[BEST + b])) * u32(columns.COLUMNS)
        for column in range(columns.COLUMNS):
            work[column * MOST_BEAMS + b] = flat[first + u32(column)]

    depth, variance, blur = f32(noise.depth), f32(noise.std**2), f32(BLUR * resolution)
    for b in range(count):
        ahead, aside, per_range = ends_x[b] - origins_x[b], ends_y[b] - origins_y[b], f32(1) / ranges[b]
        ray_x, ray_y = (cos * ahead - sin * aside) * per_range, (sin * ahead + cos * aside) * per_range
        dx, dy = work[POINT_X + b] - work[AT_X + b], work[POINT_Y + b] - work[AT_Y + b]
        normal_x, normal_y, front, back = work[NORMAL_X + b], work[NORMAL_Y + b], work[FRONT + b], work[BACK + b]
        slant = normal_x * ray_x + normal_y * ray_y
        side = f32(-1) if slant > 0 else f32(1)  # the face that the beam meets
        outside = side * (normal_x * dx + normal_y * dy) - (back if slant > 0 else front)
        residual = outside + min(depth, f32(0.5) * (front + back))
        gap = min(f32(0), outside + blur) if outside < 0 else outside
        work[GAP + b] = gap * gap
        beyond = max(abs(normal_x * dy - normal_y * dx) - work[HALF_LENGTH + b], f32(0))
        work[NORMAL_X + b], work[NORMAL_Y + b], work[INCIDENCE + b] = side * normal_x, side * normal_y, abs(slant)
        work[GAP + b] += beyond * beyond
        work[RESIDUAL + b], work[MISS + b] = residual, residual * residual + beyond * beyond
        work[VARIANCE + b] = variance + f32(BEARING_STD**2) * ranges[b] * ranges[b]


@summing_routine
def grade(beams: Array, work: Array) -> tuple[float, float]:
    """After `associate`: fill each beam's GRADE, and give a Match's hits and residual."""
    count, ranges = min(beams.shape[1], MOST_BEAMS), beams[RANGE]
    hits = residual = covered = total = f32(0)
    for b in range(count):
        ratio = work[GAP + b] / (f32(HIT**2) * work[VARIANCE + b])
        work[GRADE + b] = value = f32(1) / (f32(1) + ratio * ratio)
        hits, residual = hits + value, residual + value * work[RESIDUAL + b]
        weight = min(ranges[b], f32(NEAR))
        covered, total = covered + weight * value, total + weight
    return np.float64(covered / (total + f32(1e-9))), np.float64(residual / (hits + f32(1e-9)))


@summing_routine
def _normal_equations(count: int, pose: Pose, slide: Pose, work: Array) -> tuple[Matrix3, Pose]:
    """The weighted beams' information on the pose, and the gradient of their cost.

    A wall that lies nearly along the way in which `slide` would move its end point is taken to lie along it, or the
    noise of its direction would pass for a feature.
    """
    x, y, slide_x, slide_y, slide_turn = f32(pose[0]), f32(pose[1]), f32(slide[0]), f32(slide[1]), f32(slide[2])
    xx = xy = xt = yy = yt = tt = gx = gy = gt = f32(0)
    for b in range(count):
        nx, ny, weight, residual = work[NORMAL_X + b], work[NORMAL_Y + b], work[WEIGHT + b], work[RESIDUAL + b]
        arm_x, arm_y = work[POINT_X + b] - x, work[POINT_Y + b] - y
        way_x, way_y = slide_x - slide_turn * arm_y, slide_y + slide_turn * arm_x
        off, square = nx * way_x + ny * way_y, way_x * way_x + way_y * way_y
        off = off / square if off * off < f32(NORMAL_STD**2) * square else f32(0)
        nx, ny = nx - off * way_x, ny - off * way_y
        turn = ny * arm_x - nx * arm_y
        xx, xy, xt = xx + weight * nx * nx, xy + weight * nx * ny, xt + weight * nx * turn
        yy, yt, tt = yy + weight * ny * ny, yt + weight * ny * turn, tt + weight * turn * turn
        gx, gy, gt = gx + weight * nx * residual, gy + weight * ny * residual, gt + weight * turn * residual
    return scaled(1.0, (xx, xy, xt, xy, yy, yt, xt, yt, tt)), (np.float64(gx), np.float64(gy), np.float64(gt))


@helper
def weakest_slide(information: Matrix3) -> Pose:
    """The metre's step, with its turn, of which `information` tells least: along a corridor, straight or curved."""
    xx, xy, xt, _, yy, yt, _, _, tt = information
    per_turn = 1 / tt if tt > 0 else 0.0
    y, x, _, _ = principal_axis(xx - xt * xt * per_turn, xy - xt * yt * per_turn, yy - yt * yt * per_turn)
    return -x, y, (xt * x - yt * y) * per_turn


@routine
def along_slide(covariance: Matrix3, information: Matrix3) -> Matrix3:
    """The shear that lays a covariance's long axis along the weakest slide, if they are as good as parallel.

    An error along a corridor follows its walls. Otherwise each scan's slightly different slide would cut across the
    long axis, and seem to measure it.
    """
    x, y, variance, _ = principal_axis(covariance[0], covariance[1], covariance[4])
    slide = weakest_slide(information)
    if abs(x * slide[1] - y * slide[0]) > NORMAL_STD or not variance > 0:
        return IDENTITY
    told = applied(information, slide)
    share = 1 / (1 + variance * (told[0] * slide[0] + told[1] * slide[1] + told[2] * slide[2]))
    scale, turn = 1 / (x * slide[0] + y * slide[1]), (covariance[2] * x + covariance[5] * y) / variance
    a, b, c = share * (scale * slide[0] - x), share * (scale * slide[1] - y), share * (scale * slide[2] - turn)
    return 1 + a * x, a * y, 0.0, b * x, 1 + b * y, 0.0, c * x, c * y, 1.0


@summing_kernel
def register(
    surface: Surface, beams: Array, start: Pose, prior: Pose, covariance: Matrix3, noise: Noise, work: Array
) -> Match:
    """The most probable pose of `beams` on `surface` near `start`, under a Gaussian prior that may be singular.

    This is an iterated Kalman update with a robust kernel, whose width narrows from the prior's to the noise.
    """
    count, ranges = min(beams.shape[1], MOST_BEAMS), beams[RANGE]
    pose = start[0], start[1], prior[2] + wrap(start[2] - prior[2])
    strength, information = min(1.0, INDEPENDENT_BEAMS / max(count, 1)), ZERO
    shift, swing = min((covariance[0] + covariance[4]) / 2, columns.REACH**2), covariance[8]
    associate(surface, beams, pose, noise, work)
    for _ in range(ITERATIONS if shift + swing > 0 else 0):
        for b in range(count):
            width = f32(HIT) * (work[VARIANCE + b] + f32(shift) + f32(swing) * ranges[b] * ranges[b])
            weight = width / (width + work[MISS + b])
            work[WEIGHT + b] = weight * weight * work[FLATNESS + b] / work[VARIANCE + b]
        slide = weakest_slide(_normal_equations(count, pose, AT_REST, work)[0])
        information, gradient = _normal_equations(count, pose, slide, work)
        information = scaled(strength, information)
        away = pose[0] - prior[0], pose[1] - prior[1], pose[2] - prior[2]
        px, py, pt = applied(information, away)
        pull = px - strength * gradient[0], py - strength * gradient[1], pt - strength * gradient[2]
        aligned = sandwich(along_slide(covariance, information), covariance)
        dx, dy, dt = applied(update_covariance(aligned, information), pull)
        moved = abs(dx - away[0]) + abs(dy - away[1]) + NEAR * abs(dt - away[2])
        pose = prior[0] + dx, prior[1] + dy, prior[2] + dt
        associate(surface, beams, pose, noise, work)
        if moved < noise.std / 8 and shift + swing * NEAR**2 < noise.std**2:
            break
        shift, swing = shift / 4, swing / 4
    hits, residual = grade(beams, work)
    return Match((pose[0], pose[1], wrap(pose[2])), information, hits, residual)
