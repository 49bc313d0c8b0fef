"""The particle filter's loops. The dear ones work on a span of a cloud of poses (3, n), so that threads share one."""

from typing import Any

import numpy as np

from wayfix.filters.particle.resampling import low_variance_picks, normalize
from wayfix.geometry.se2 import wrap
from wayfix.localization.estimates import STRAGGLER
from wayfix.maps.raycast import i32, u32
from wayfix.models.odometry import OdometryModel, move, step_terms, step_variances
from wayfix.numerics.compiled import helper, kernel, summing_kernel
from wayfix.numerics.elementary import f32
from wayfix.numerics.moments import add_moments
from wayfix.typedefs import Array, Pose

POOL = 16384  # draws in each row of the noise pool, which repeats its start so that any window is whole
BLOCK = 512
BIN_SIZE, BIN_TURN = 0.1, 0.05  # metres and radians in the histogram of KLD sampling: about a tracked pose's spread
BIN_SLOTS = 4096
LOG_MASS, MEAN, SQUARES, STATISTICS = 0, 1, 4, 13
"""Columns of a span's statistics: its log weight, and its moments about an anchor pose."""
u64 = np.uint64


@helper
def random_bits(key: int, counter: int) -> int:
    """31 bits that depend only on the arguments (SplitMix64), whichever thread asks."""
    z = u64(key) + u64(counter) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return int(np.int64((z ^ (z >> u64(31))) >> u64(33)))


@kernel
def propagate(
    poses: Array, step: Pose, travel: tuple[float, float, float], model: OdometryModel, pool: Array, key: int
) -> None:
    """Move poses by a step, with the noise of `travel`: metres driven, radians turned, and 1 if it may have slipped.

    Each block reads its noise from random windows of a pool drawn beforehand, which costs no more than a load.
    """
    kind, slips = int(model.kind), f32(travel[2])
    terms = step_terms(step, step_variances(travel[0], travel[1], model), f32(0))
    moved = np.empty(3 * BLOCK, f32)
    for first in range(0, poses.shape[1], BLOCK):
        size = min(BLOCK, poses.shape[1] - first)
        xs, ys, yaws = poses[0][first:], poses[1][first:], poses[2][first:]
        a, b, c = _window(pool, 0, key, first), _window(pool, 1, key, first), _window(pool, 2, key, first)
        d, e, f = _window(pool, 3, key, first), _window(pool, 4, key, first), _window(pool, 5, key, first)
        for p in range(size):
            noise = a[p], b[p], c[p], d[p], slips * e[p], slips * f[p]
            moved[p], moved[BLOCK + p], moved[2 * BLOCK + p] = move(kind, (xs[p], ys[p], yaws[p]), terms, noise)
        for axis in range(3):
            row, source = poses[axis][first:], moved[axis * BLOCK :]
            for p in range(size):
                row[p] = source[p]


@helper
def _window(pool: Array, row: int, key: int, first: int) -> Array:
    return pool[row][random_bits(key, 8 * first + row) % POOL :]


@summing_kernel
def describe(poses: Array, span: tuple[int, int], log_weights: Array, weights: Array, out: Array, bins: Array) -> None:
    """Normalize a span's weights among themselves, fill its statistics, and mark the bins that it occupies."""
    first, last = span
    share = weights[first:last]
    out[LOG_MASS] = normalize(log_weights[first:last], share)[0]
    xs, ys, yaws = poses[0][first:], poses[1][first:], poses[2][first:]
    x0, y0, yaw0 = poses[0, 0], poses[1, 0], poses[2, 0]
    offsets, first_moment, second_moment = np.empty((3, BLOCK), f32), out[MEAN:SQUARES], out[SQUARES:].reshape(3, 3)
    out[MEAN:] = 0.0
    for begin in range(0, len(share), BLOCK):
        block, dx, dy, turn = share[begin : begin + BLOCK], offsets[0], offsets[1], offsets[2]
        x, y, yaw = xs[begin:], ys[begin:], yaws[begin:]
        for p in range(len(block)):
            dx[p] = x[p] - x0
        for p in range(len(block)):
            dy[p] = y[p] - y0
        for p in range(len(block)):
            turn[p] = wrap(yaw[p] - yaw0)
        add_moments(offsets, block, first_moment, second_moment)

    if len(bins):
        slots, likely = np.empty(len(share), u32), f32(STRAGGLER / len(share))
        for p in range(len(share)):
            mixed = u32(i32(xs[p] * f32(1 / BIN_SIZE))) * u32(0x9E3779B1)
            mixed += u32(i32(ys[p] * f32(1 / BIN_SIZE))) * u32(0x85EBCA77)
            mixed += u32(i32((yaws[p] + f32(4)) * f32(1 / BIN_TURN))) * u32(0xC2B2AE3D)
            slots[p] = u32(u32(mixed) >> u32(20)) if share[p] > likely else u32(BIN_SLOTS)
        for slot in slots:
            bins[slot] = 1


@kernel
def combine(poses: Array, statistics: Array, bins: Array, shares: Array, covariance: Array) -> Any:
    """The whole cloud's mean and count of occupied bins. Fills its covariance, and each span's share of the weight."""
    top = statistics[0, LOG_MASS]
    for span in range(len(shares)):
        top = max(top, statistics[span, LOG_MASS])
    total = 0.0
    for span in range(len(shares)):
        shares[span] = np.exp(statistics[span, LOG_MASS] - top)
        total += shares[span]
    moments = np.zeros(STATISTICS)
    for span in range(len(shares)):
        shares[span] /= total
        for column in range(MEAN, STATISTICS):
            moments[column] += shares[span] * statistics[span, column]
    for i in range(3):
        for j in range(3):
            square = moments[SQUARES + 3 * i + j]
            covariance[i, j] = square - moments[MEAN + i] * moments[MEAN + j]
            covariance[i, j] += (i == j) * 1e-5 * square  # more than float32 sums can have lost
    occupied = i32(0)
    for slot in range(len(bins) - 1):
        occupied = i32(occupied + bins[slot])
        bins[slot] = 0
    mean = poses[0, 0] + moments[MEAN], poses[1, 0] + moments[MEAN + 1], wrap(poses[2, 0] + moments[MEAN + 2])
    return mean, occupied


@kernel
def redraw(poses: Array, spans: Array, span: int, weights: Array, shares: Array, key: int, drawn: Array) -> None:
    """Fill one span's part of `drawn` by low-variance resampling: one comb over the spans, and one within each."""
    count, offset = drawn.shape[1], random_bits(key, 0) / 2**31
    before = 0.0
    for earlier in range(span):
        before += shares[earlier]
    start = min(int(before * count + offset), count)
    stop = count if span == len(shares) - 1 else min(int((before + shares[span]) * count + offset), count)
    first, last = spans[span, 0], spans[span, 1]
    picks = np.empty(stop - start, u32)
    if len(picks):
        low_variance_picks(weights[first:last], random_bits(key, span + 1) / 2**31, picks)
    for axis in range(3):
        source, target = poses[axis][first:], drawn[axis][start:]
        for k in range(len(picks)):
            target[k] = source[picks[k]]
