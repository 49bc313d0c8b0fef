"""Weights and resampling, for particles of any state."""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError
from wayfix.numerics.arrays import as_numbers
from wayfix.numerics.compiled import kernel, summing_kernel
from wayfix.numerics.elementary import exp
from wayfix.typedefs import Array

_ROUNDED_UP = 1 + 1e-12
"""A factor that gives back the whole copy which rounding may take from a share, as from 49 times 1 / 49."""


@summing_kernel
def normalize(log_weights: Array, weights: Array) -> tuple[float, float]:
    """Fill `weights` to sum to 1, and shift `log_weights` to match.

    Returns the log of the sum before, and the effective number of particles.
    """
    top = log_weights[0]
    for value in log_weights:
        top = value if value > top else top
    total = squares = 0.0
    for i in range(len(weights)):
        weight = exp(log_weights[i] - top)
        weights[i] = weight
        total += weight
        squares += weight * weight
    log_total = top + np.log(total)
    for i in range(len(weights)):
        weights[i] *= 1 / total
        log_weights[i] -= log_total
    return log_total, total * total / squares


@kernel
def low_variance_picks(weights: Array, offset: float, picks: Array) -> None:
    """Fill `picks` with the indices under one comb of evenly spaced teeth (Probabilistic Robotics, table 4.4).

    `weights` sum to 1, and `offset` is one uniform draw from [0, 1).
    """
    count = len(picks)
    picks[:] = 0
    # Mark where each particle's run of teeth begins, then fill forward: no branch here depends on the weights.
    reached = 0.0
    for i in range(len(weights)):
        tooth = int(reached * count + offset)
        if tooth < count:
            picks[tooth] = i
        reached += weights[i]
    latest = picks[0]
    for tooth in range(count):
        latest = max(latest, picks[tooth])
        picks[tooth] = latest


def systematic_resample(weights: ArrayLike, random: np.random.Generator, count: int | None = None) -> Array:
    """Indices of `count` particles, by default as many as there are, under one comb of evenly spaced teeth.

    This is the low-variance resampler: each particle is drawn within one of its expected number of times.

    >>> systematic_resample([0.5, 0.0, 0.25, 0.25], np.random.default_rng(0))
    array([0, 0, 2, 3])
    """
    shares, count = _shares(weights, count)
    picks = np.empty(count, np.int64)
    low_variance_picks(shares, random.random(), picks)
    return picks


def stratified_resample(weights: ArrayLike, random: np.random.Generator, count: int | None = None) -> Array:
    """Indices of `count` particles, by default as many as there are, from one draw in each equal share of the weight.

    >>> stratified_resample([0.5, 0.0, 0.25, 0.25], np.random.default_rng(0))
    array([0, 0, 2, 3])
    """
    shares, count = _shares(weights, count)
    return _picks_at(shares, (np.arange(count) + random.random(count)) / count)


def multinomial_resample(weights: ArrayLike, random: np.random.Generator, count: int | None = None) -> Array:
    """Indices of `count` particles, by default as many as there are, each drawn independently by weight.

    >>> multinomial_resample([0, 3, 0], np.random.default_rng(0), count=2)
    array([1, 1])
    """
    shares, count = _shares(weights, count)
    return _picks_at(shares, random.random(count))


def residual_resample(weights: ArrayLike, random: np.random.Generator, count: int | None = None) -> Array:
    """Indices of `count` particles: the whole copies that each is due, then independent draws for what is left.

    >>> residual_resample([0.5, 0.0, 0.25, 0.25], np.random.default_rng(0))
    array([0, 0, 2, 3])
    """
    shares, count = _shares(weights, count)
    fractions, copies = np.modf(shares * count * _ROUNDED_UP)
    whole = np.repeat(np.arange(len(shares)), copies.astype(np.int64))
    return np.append(whole, _picks_at(fractions, random.random(count - len(whole))))


def _shares(weights: ArrayLike, count: int | None) -> tuple[Array, int]:
    shares = as_numbers(weights, "the weights")
    if shares.ndim != 1 or not shares.any() or shares.min() < 0 or (count is not None and count < 1):
        raise InputError("resampling needs a row of weights ≥ 0, not all zero, and a count of one or more")
    return shares / shares.sum(), count or len(shares)


def _picks_at(weights: Array, places: Array) -> Array:
    reached = weights.cumsum()
    return reached.searchsorted(places * reached[-1], "right")
