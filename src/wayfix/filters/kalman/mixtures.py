"""Gaussian mixtures in kernels: their moments, and the passes of interacting multiple models over a log."""

from typing import NamedTuple

import numpy as np

from wayfix.filters.kalman.linearize import OK
from wayfix.filters.kalman.loops import STREAM_BYTES, row_address, stream_at
from wayfix.filters.kalman.manifold import difference, retract
from wayfix.filters.kalman.steps import predict, smooth, update
from wayfix.filters.kalman.workspace import WorkRecord, slots, workspace_at
from wayfix.filters.tables import model_at
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.numerics.lanes import from_row, matrix_at, span
from wayfix.numerics.linalg import copy_exactly, whiten
from wayfix.typedefs import Array, Matrix

_TINY = float(np.finfo(float).tiny)


class Mixture(NamedTuple):
    """Gaussians with weights that sum to 1: (count, size), (count, n, n) and (count,), or a stack of such."""

    means: Array
    covariances: Array
    weights: Array


class Modes(NamedTuple):
    """Interacting models, as the passes take them."""

    works: Array
    """The address of each one's workspace."""
    motions: Array
    """The address of each one's motion."""
    versions: Array
    """For each and each step, the version of its motion."""
    transitions: Array
    memory: float


@helper
def _rows(array: Array, which: int, rows: int, columns: int) -> Matrix:
    """Entry `which` of a contiguous array of matrices."""
    return matrix_at(array.ctypes.data + 8 * which * rows * columns, columns)


@routine
def _merge(work: WorkRecord, means: Array, covariances: Array, weights: Array) -> None:
    """Give a workspace the mixture's mean and covariance. Steps are taken from the heaviest part's mean."""
    w, size, n, heaviest = slots(work), work.size, work.tangent_size, 0
    step, total = w.spare, from_row(w.spare, 1)
    for k in span(len(weights)):
        heaviest = k if weights[k] > weights[heaviest] else heaviest
    for i in span(n):
        total[0, i] = 0.0
        for j in span(i + 1):
            w.covariance[i, j] = 0.0
    for k in span(len(weights)):
        difference(step, _rows(means, heaviest, 1, size), _rows(means, k, 1, size), work)
        part = _rows(covariances, k, n, n)
        for i in span(n):
            total[0, i] += weights[k] * step[0, i]
            for j in span(i + 1):
                w.covariance[i, j] += weights[k] * (part[i, j] + step[0, i] * step[0, j])
    for i in span(n):
        for j in span(i + 1):
            w.covariance[i, j] = w.covariance[j, i] = w.covariance[i, j] - total[0, i] * total[0, j]
    retract(w.mean, _rows(means, heaviest, 1, size), total, work)


@helper
def _keep(work: WorkRecord, means: Array, covariances: Array, which: int) -> None:
    size, n = work.size, work.tangent_size
    copy_exactly(_rows(means, which, 1, size), slots(work).mean, 1, size)
    copy_exactly(_rows(covariances, which, n, n), slots(work).covariance, n, n)


@helper
def _load(work: WorkRecord, means: Array, covariances: Array, which: int) -> None:
    size, n = work.size, work.tangent_size
    copy_exactly(slots(work).mean, _rows(means, which, 1, size), 1, size)
    copy_exactly(slots(work).covariance, _rows(covariances, which, n, n), n, n)


@kernel
def merge(work: int, means: Array, covariances: Array, weights: Array) -> None:
    _merge(workspace_at(work), means, covariances, weights)


@kernel
def switch(transitions: Array, memory: float, dt: float, chances: Array, mixing: Array, predicted: Array) -> None:
    """Fill each mode's `predicted` chance dt later, and in `mixing[j]` the chances of the modes that j comes from."""
    stays = np.exp(-dt / memory) if memory > 0.0 else 0.0
    for j in range(len(chances)):
        predicted[j] = 0.0
        for i in range(len(chances)):
            mixing[j, i] = chances[i] * ((1.0 - stays) * transitions[i, j] + stays * (i == j))
            predicted[j] += mixing[j, i]
        for i in range(len(chances)):
            mixing[j, i] = mixing[j, i] / predicted[j] if predicted[j] > 0.0 else chances[i]


@kernel
def reweigh(chances: Array, log_likelihoods: Array) -> float:
    """Bayes' rule, in place. Returns the log-likelihood under all modes."""
    best, total = -np.inf, 0.0
    for j in range(len(chances)):
        best = max(best, log_likelihoods[j]) if chances[j] > 0.0 else best
    if best == -np.inf:  # no mode explains the reading, so it says nothing of them
        return best
    for j in range(len(chances)):
        chances[j] *= np.exp(min(log_likelihoods[j] - best, 0.0))
        total += chances[j]
    for j in range(len(chances)):
        chances[j] /= total
    return best + np.log(total)


@kernel
def forward(
    modes: Modes, streams: int, steps: Array, belief: Mixture, results: tuple[Array, ...], history: Mixture
) -> tuple[int, int, int, int]:
    """Filter a log, from `belief` and in place. Stream 0 holds the controls.

    `results` are those of the single filter's `forward` for one series. `history` takes each step's weights, and its
    Gaussians if it has room for them. Returns a status, and the step, stream and mode that it belongs to.
    """
    (means, covariances, innovations, scores), controls, count = results, stream_at(streams), len(modes.works)
    mixing, predicted, likelihoods = np.empty((count, count)), np.empty(count), np.empty(count)
    for k in range(len(steps)):
        step, m = steps[k], 0
        stream = stream_at(streams + step.stream * STREAM_BYTES)
        if step.dt > 0.0:
            switch(modes.transitions, modes.memory, step.dt, belief.weights, mixing, predicted)
            control = row_address(controls, 0, step.control)
            for j in range(count):
                work, belief.weights[j] = workspace_at(modes.works[j]), predicted[j]
                _merge(work, belief.means, belief.covariances, mixing[j])
                motion, version = model_at(modes.motions[j]), modes.versions[j, k]
                status = predict(work, motion, version, control, controls.size, step.dt)
                if status != OK:
                    return status, k, 0, j
        else:
            for j in range(count):
                _load(workspace_at(modes.works[j]), belief.means, belief.covariances, j)
        scores[k, 0], scores[k, 1], scores[k, 2], likeliest = np.nan, 0.0, 1.0, workspace_at(modes.works[0])
        if step.stream and stream.model:
            sensor, reading = model_at(stream.model), matrix_at(row_address(stream, 0, step.row), 0)
            given = stream.given + 8 * step.row * stream.givens
            for j in range(count):
                work = workspace_at(modes.works[j])
                status = update(work, sensor, step.row, reading, given, stream.givens)
                if status != OK:
                    return status, k, step.stream, j
                likelihoods[j] = work.log_likelihood
            scores[k, 1], m = reweigh(belief.weights, likelihoods), sensor.tangent_size
            likeliest = workspace_at(modes.works[belief.weights.argmax()])
            scores[k, 0], scores[k, 2] = likeliest.nis, likeliest.weight
        for i in range(innovations.shape[1]):
            innovations[k, i] = slots(likeliest).innovation[0, i] if i < m else np.nan
        for j in range(count):
            _keep(workspace_at(modes.works[j]), belief.means, belief.covariances, j)
            history.weights[k, j] = belief.weights[j]
            if len(history.means):
                _keep(workspace_at(modes.works[j]), history.means, history.covariances, k * count + j)
        _merge(likeliest, belief.means, belief.covariances, belief.weights)
        _keep(likeliest, means, covariances, k)
    return OK, 0, 0, 0


@kernel
def backward(
    modes: Modes, streams: int, steps: Array, means: Array, covariances: Array, history: Mixture
) -> tuple[int, int, int, int]:
    """Smooth `forward`'s results and weights in place, by expectation correction (Barber, 2006).

    Each pair of modes, before a step and in it, takes an RTS step, and is weighed by how near its prediction came.
    """
    controls, count, last = stream_at(streams), len(modes.works), len(steps) - 1
    mixing, chances, likelihoods = np.empty((count, count)), np.empty(count), np.empty(count)
    later = Mixture(history.means[last].copy(), history.covariances[last].copy(), history.weights[last].copy())
    first = workspace_at(modes.works[0])
    size, n = first.size, first.tangent_size
    pairs = Mixture(np.empty((count, count, size)), np.empty((count, count, n, n)), np.empty((count, count)))
    for k in range(last - 1, -1, -1):
        step = steps[k + 1]
        if step.dt > 0.0:
            switch(modes.transitions, modes.memory, step.dt, history.weights[k], mixing, chances)
            control = row_address(controls, 0, step.control)
            for j in range(count):
                work, motion, version = (
                    workspace_at(modes.works[j]),
                    model_at(modes.motions[j]),
                    modes.versions[j, k + 1],
                )
                mean, covariance = from_row(slots(work).mean, 1), from_row(slots(work).covariance, n)
                copy_exactly(mean, _rows(later.means, j, 1, size), 1, size)
                copy_exactly(covariance, _rows(later.covariances, j, n, n), n, n)
                for i in range(count):
                    _load(work, history.means, history.covariances, k * count + i)
                    status = smooth(work, motion, version, control, controls.size, step.dt, mean, covariance)
                    if status != OK:
                        return status, k + 1, 0, j
                    _keep(work, pairs.means, pairs.covariances, i * count + j)
                    likelihoods[i] = _log_density(work)
                reweigh(mixing[j], likelihoods)
                for i in range(count):
                    pairs.weights[i, j] = later.weights[j] * mixing[j, i] + _TINY
            for i in range(count):
                later.weights[i] = pairs.weights[i].sum()
                for j in range(count):
                    chances[j] = pairs.weights[i, j] / later.weights[i]
                _merge(first, pairs.means[i], pairs.covariances[i], chances)
                _keep(first, later.means, later.covariances, i)
        for i in range(count):
            history.weights[k, i] = later.weights[i]
        _merge(first, later.means, later.covariances, later.weights)
        _keep(first, means, covariances, k)
    return OK, 0, 0, 0


@helper
def _log_density(work: WorkRecord) -> float:
    """After `smooth`: that of the later mean under the prediction, less a constant."""
    w, total = slots(work), 0.0
    for i in span(work.tangent_size):
        w.spare[i, 0] = w.innovation[0, i]
    whiten(w.spare, w.factor, w.inverses, w.spare, work.tangent_size, 1)
    for i in span(work.tangent_size):
        total += np.log(w.inverses[0, i]) - 0.5 * w.spare[i, 0] ** 2 if w.inverses[0, i] else 0.0
    return total
