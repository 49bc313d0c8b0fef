"""Gaussian mixtures in kernels: their moments, and the passes of interacting multiple models over a log."""

from typing import NamedTuple

import numpy as np

from wayfix.filters.kalman.linearize import OK
from wayfix.filters.kalman.loops import STREAM_BYTES, StreamRecord, row_address, stream_at
from wayfix.filters.kalman.manifold import difference, retract
from wayfix.filters.kalman.steps import predict, revise, update
from wayfix.filters.kalman.workspace import WorkRecord, slots, workspace_at
from wayfix.filters.tables import model_at
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.numerics.lanes import from_row, matrix_at, span
from wayfix.numerics.linalg import copy_exactly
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
    clutter: float
    news: Array
    """For each step, the power to which its likelihoods are raised in weighing the modes."""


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
def reweigh_in_clutter(chances: Array, log_likelihoods: Array, clutter: float, news: float) -> float:
    """As `reweigh`, for a reading that may be false or partly a repeat."""
    if clutter == 0.0 and news == 1.0:
        return reweigh(chances, log_likelihoods)
    best, total, weight = max(log_likelihoods.max(), np.log(clutter + _TINY)), _TINY, 0.0
    floor = np.exp(np.log(clutter + _TINY) - best)
    for j in range(len(chances)):
        density = np.exp(log_likelihoods[j] - best)
        total += chances[j] * density
        chances[j] *= density + floor if news == 1.0 else (density + floor) ** news
        weight += chances[j]
    for j in range(len(chances)):
        chances[j] = chances[j] / weight if weight else 1 / len(chances)
    return best + np.log(total)


@helper
def _update(work: WorkRecord, stream: StreamRecord, row: int) -> int:
    reading, given = matrix_at(row_address(stream, 0, row), 0), stream.given + 8 * row * stream.givens
    return update(work, model_at(stream.model), row, reading, given, stream.givens)


@kernel
def forward(
    modes: Modes, streams: int, steps: Array, belief: Mixture, results: tuple[Array, ...], history: Array
) -> tuple[int, int, int, int]:
    """Filter a log, from `belief` and in place. Stream 0 holds the controls.

    `results` are those of the single filter's `forward` for one series. `history` takes each step's weights.
    Returns a status, and the step, stream and mode that it belongs to.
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
            for j in range(count):
                work = workspace_at(modes.works[j])
                status = _update(work, stream, step.row)
                if status != OK:
                    return status, k, step.stream, j
                likelihoods[j] = work.log_likelihood
            m = model_at(stream.model).tangent_size
            if likelihoods.any():  # or else the reading is missing
                scores[k, 1] = reweigh_in_clutter(belief.weights, likelihoods, modes.clutter, modes.news[k])
            likeliest = workspace_at(modes.works[belief.weights.argmax()])
            scores[k, 0], scores[k, 2] = likeliest.nis, likeliest.weight
        for i in range(innovations.shape[1]):
            innovations[k, i] = slots(likeliest).innovation[0, i] if i < m else np.nan
        for j in range(count):
            _keep(workspace_at(modes.works[j]), belief.means, belief.covariances, j)
            history[k, j] = belief.weights[j]
        _merge(likeliest, belief.means, belief.covariances, belief.weights)
        _keep(likeliest, means, covariances, k)
    return OK, 0, 0, 0


@kernel
def smooth(
    modes: Modes, streams: int, steps: Array, start: Mixture, means: Array, covariances: Array, history: Array
) -> tuple[int, int, int, int]:
    """Smooth `forward`'s weights in place (Kim, 1994), then filter and smooth one Gaussian under the weighted motions.

    That is an ordinary RTS smoother, so it is stable. One that revises a Gaussian for each mode can run away.
    """
    count, work = len(modes.works), workspace_at(modes.works[0])
    mixing, chances = np.empty((count, count)), np.empty(count)
    for k in range(len(steps) - 2, -1, -1):
        switch(modes.transitions, modes.memory, steps[k + 1].dt, history[k], mixing, chances)
        for i in range(count):
            history[k, i] = 0.0 if steps[k + 1].dt > 0.0 else history[k + 1, i]
            for j in range(count if steps[k + 1].dt > 0.0 else 0):
                history[k, i] += history[k + 1, j] * mixing[j, i]
    _merge(work, start.means, start.covariances, start.weights)
    for k in range(len(steps)):
        _keep(work, means, covariances, k)
        stream = stream_at(streams + steps[k].stream * STREAM_BYTES)
        if steps[k].dt > 0.0:
            parts = Mixture(start.means, start.covariances, history[k])
            status, mode = _predict_blend(modes, streams, steps, k, means, covariances, k, parts)
            if status != OK:
                return status, k, 0, mode
        if steps[k].stream and stream.model:
            status = _update(work, stream, steps[k].row)
            if status != OK:
                return status, k, steps[k].stream, 0
        _keep(work, means, covariances, k)
    w, size, n = slots(work), work.size, work.tangent_size
    later_mean, later_covariance = from_row(w.mean, 1), from_row(w.covariance, n)
    for k in range(len(steps) - 1, 0, -1):
        if steps[k].dt > 0.0:
            copy_exactly(later_mean, w.mean, 1, size)
            copy_exactly(later_covariance, w.covariance, n, n)
            parts = Mixture(start.means, start.covariances, history[k])
            _predict_blend(modes, streams, steps, k, means, covariances, k - 1, parts)
            copy_exactly(w.output_mean, w.mean, 1, size)
            copy_exactly(w.output_covariance, w.covariance, n, n)
            _load(work, means, covariances, k - 1)
            revise(work, later_mean, later_covariance)
        _keep(work, means, covariances, k - 1)
    return OK, 0, 0, 0


@routine
def _predict_blend(
    modes: Modes, streams: int, steps: Array, k: int, means: Array, covariances: Array, source: int, parts: Mixture
) -> tuple[int, int]:
    """Take row `source` through step k by every motion, into `parts`. Returns a status and its mode.

    The first workspace is left with their merged belief, and its cross covariance with the source.
    """
    controls, first = stream_at(streams), workspace_at(modes.works[0])
    control, cross, n = row_address(controls, 0, steps[k].control), slots(first).cross_covariance, first.tangent_size
    for j in range(len(modes.works)):
        work = workspace_at(modes.works[j])
        _load(work, means, covariances, source)
        status = predict(work, model_at(modes.motions[j]), modes.versions[j, k], control, controls.size, steps[k].dt)
        if status != OK:
            return status, j
        _keep(work, parts.means, parts.covariances, j)
        for a in span(n):
            for b in span(n):
                cross[a, b] = parts.weights[j] * slots(work).cross_covariance[a, b] + (cross[a, b] if j else 0.0)
    _merge(first, parts.means, parts.covariances, parts.weights)
    return OK, 0
