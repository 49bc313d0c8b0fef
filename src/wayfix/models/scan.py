"""From a raw scan to the few clean beams that models score."""

from typing import Any

import numpy as np

from wayfix.core.scans import Scan
from wayfix.geometry.se2 import transform
from wayfix.numerics.compiled import helper, kernel
from wayfix.numerics.elementary import f32, sincos
from wayfix.typedefs import Array, Pose

ORIGIN_X, ORIGIN_Y, BEARING, RANGE, END_X, END_Y = range(6)
"""Rows of a block of beams: float32, in the frame of the base at the scan's stamp."""
LOWEST_CEILING, NEAR_LIMIT = 2.0, 0.985  # metres; a share of range_max


def pick_beams(scan: Scan, count: int, *, misses: bool = False, near: float = 0.0) -> Array:
    """Up to `count` usable beams, evenly spread, shape (6, n), corrected for motion during the sweep.

    Beams with no return are left out, unless `misses` asks for them; their range is then the laser's greatest. Of beams
    that end within `near` metres, fewer are taken, in proportion to the length of wall that they cover.
    """
    laser = scan.laser
    geometry = (*laser.mount, laser.range_min, laser.range_max, laser.time_increment)
    return _pick(scan.ranges, laser.bearings, geometry, scan.velocity, count, misses, near)


@helper
def no_return_from(ranges: Array, most: Any) -> Any:
    """The least reading that means no return.

    Many drivers mark one with a fixed value under range_max, and simulators add noise to range_max itself. Either way
    the scan's longest readings pile up as those of no wall do.
    """
    longest, near_limit = f32(0), f32(NEAR_LIMIT) * most
    for reading in ranges:
        longest = reading if (reading > longest) & (reading < most) else longest
    alike = at_limit = 0
    for reading in ranges:
        alike += reading == longest
        at_limit += (reading >= near_limit) & (reading < most)
    pile = max(12, len(ranges) // 25)
    return near_limit if at_limit >= pile else longest if alike >= pile and longest >= LOWEST_CEILING else most


@kernel
def _pick(
    ranges: Array, bearings: Array, geometry: tuple[float, ...], velocity: Pose, count: int, misses: bool, near: float
) -> Array:
    mount_x, mount_y, _, range_min, range_max, time_increment = geometry
    least, most = f32(max(range_min, 1e-6)), f32(range_max)
    ceiling = no_return_from(ranges, most)
    usable, found = np.empty(len(ranges) + 1, np.int32), 0
    for i in range(len(ranges)):
        usable[found] = i
        found += (ranges[i] >= least) & ((ranges[i] < ceiling) | misses)  # NaN fails every comparison
    if found > count:
        total = f32(0)
        for k in range(found):
            total += min(ranges[usable[k]], f32(near)) if near else f32(1)
        stride, kept = total / f32(count), 0
        due = stride / f32(2)
        for k in range(found):
            usable[kept] = i = usable[k]
            due -= min(ranges[i], f32(near)) if near else f32(1)
            taken = due < 0
            kept, due = kept + int(taken), max(due + stride, f32(0)) if taken else due
        found = kept
    count = min(count, found)

    beams = np.empty((6, count), f32)
    for k in range(count):
        i = usable[k]
        beams[ORIGIN_X, k] = i * time_increment
        beams[BEARING, k] = bearings[i]
        beams[RANGE, k] = ranges[i] if ranges[i] < ceiling else most
    forward, left, turning = f32(velocity[0]), f32(velocity[1]), f32(velocity[2])
    for k in range(count):
        delay = beams[ORIGIN_X, k]
        sin, cos = sincos(turning * delay)
        beams[ORIGIN_X, k] = forward * delay + cos * f32(mount_x) - sin * f32(mount_y)
        beams[ORIGIN_Y, k] = left * delay + sin * f32(mount_x) + cos * f32(mount_y)
        beams[BEARING, k] += turning * delay
    for k in range(count):
        sin, cos = sincos(beams[BEARING, k])
        beams[END_X, k] = beams[ORIGIN_X, k] + beams[RANGE, k] * cos
        beams[END_Y, k] = beams[ORIGIN_Y, k] + beams[RANGE, k] * sin
    return beams


@kernel
def moved_beams(beams: Array, frame: Pose) -> Array:
    """Beams that were taken with the base at `frame`, in the coordinates that `frame` is given in."""
    moved = np.empty(beams.shape, f32)
    for b in range(beams.shape[1]):
        moved[ORIGIN_X, b], moved[ORIGIN_Y, b] = transform(frame, beams[ORIGIN_X, b], beams[ORIGIN_Y, b])
        moved[END_X, b], moved[END_Y, b] = transform(frame, beams[END_X, b], beams[END_Y, b])
        moved[BEARING, b], moved[RANGE, b] = beams[BEARING, b] + frame[2], beams[RANGE, b]
    return moved
