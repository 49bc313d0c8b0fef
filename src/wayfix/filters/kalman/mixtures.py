"""Gaussian mixtures in kernels: their moments, and the passes of interacting multiple models over a log.

A mixture's parts lie in one padded array (count, 1 + n, size): each one's mean, then its covariance.
"""

import numpy as np

from wayfix.filters.kalman.linearize import OK
from wayfix.filters.kalman.loops import (
    STREAM_BYTES,
    StreamRecord,
    given_address,
    keep_belief,
    keep_scores,
    row_address,
    stream_at,
)
from wayfix.filters.kalman.manifold import entry, local, retract
from wayfix.filters.kalman.steps import predict, revise, update
from wayfix.filters.kalman.workspace import WorkRecord, slots, view_of, workspace_at
from wayfix.filters.tables import model_at
from wayfix.numerics.compiled import helper, lean_kernel, routine
from wayfix.numerics.lanes import from_row, matrix_at, record_reader, span, transposed
from wayfix.numerics.linalg import combine, copy, copy_exactly, multiply_add
from wayfix.numerics.records import Record
from wayfix.typedefs import Array, Matrix

_TINY = float(np.finfo(float).tiny)


class ModesRecord(Record):
    """Interacting models, as the passes take them. All integers but `count` and `width` are addresses."""

    count: int
    works: int
    """Each one's workspace."""
    motions: int
    versions: int
    """For each step and each mode, the version of its motion."""
    parts: int
    width: int
    """Of the parts' rows."""
    transitions: int
    handover: int
    """For each mode, the variances that are added when another takes over from it."""
    scratch: int
    """A row of the modes' chances, two spare rows, and a square."""
    news: int
    """For each step, the power to which its likelihoods are raised in weighing the modes."""
    memory: float
    log_clutter: float


modes_at = record_reader(ModesRecord)


@routine
def _merge(work: WorkRecord, parts: Matrix, count: int, weights: Matrix) -> None:
    """Give a workspace the mixture's mean and covariance. Steps are taken from the heaviest part's mean."""
    w, n, heaviest = slots(work), work.tangent_size, _heaviest(weights, count)
    step, total, origin = w.spare, from_row(w.spare, 1), from_row(parts, heaviest * (n + 1))
    combine(w.covariance, weights[0, heaviest], from_row(origin, 1), 0.0, from_row(origin, 1), n, n)
    for j in span(n):
        total[0, j] = 0.0
    for k in span(count):
        if k != heaviest:
            part, weight = from_row(parts, k * (n + 1)), weights[0, k]
            local(step, origin, part, work.address)
            combine(total, 1.0, total, weight, step, 1, n)
            multiply_add(w.covariance, 1.0, w.covariance, weight, transposed(step), step, n, 1, n)
            combine(w.covariance, 1.0, w.covariance, weight, from_row(part, 1), n, n)
    multiply_add(w.covariance, 1.0, w.covariance, -1.0, transposed(total), total, n, 1, n)
    retract(w.mean, origin, total, work.address)


@helper
def _heaviest(weights: Matrix, count: int) -> int:
    heaviest = 0
    for k in span(count):
        if weights[0, k] > weights[0, heaviest]:
            heaviest = k
    return heaviest


@helper
def _switch(transitions: Matrix, count: int, leaves: float, chances: Matrix, mixing: Matrix, predicted: Matrix) -> None:
    for j in span(count):
        total = 0.0
        for i in span(count):
            mixing[j, i] = chances[0, i] * (leaves * transitions[i, j] + (1.0 - leaves if i == j else 0.0))
            total += mixing[j, i]
        for i in span(count):
            mixing[j, i] = mixing[j, i] / total if total > 0.0 else chances[0, i]
        predicted[0, j] = total


@helper
def _leaves(memory: float, dt: float) -> float:
    """The chance that the transitions apply in a step."""
    return 1.0 - np.exp(-dt / memory) if memory > 0.0 else 1.0


@helper
def _reweigh(chances: Matrix, log_likelihoods: Matrix, count: int, log_clutter: float, news: float) -> float:
    best, total, weight = log_clutter, _TINY, 0.0
    for j in span(count):
        if chances[0, j] > 0.0 and log_likelihoods[0, j] > best:
            best = log_likelihoods[0, j]
    if best == -np.inf:  # no mode explains the reading, so it says nothing of them
        return best
    floor = np.exp(log_clutter - best)
    for j in span(count):
        density = np.exp(log_likelihoods[0, j] - best) if log_likelihoods[0, j] < best else 1.0
        total += chances[0, j] * density
        chances[0, j] *= density + floor if news == 1.0 else (density + floor) ** news
        weight += chances[0, j]
    for j in span(count):
        chances[0, j] /= weight
    return best + np.log(total)


@lean_kernel
def merge(work: int, parts: Array, weights: Array) -> None:
    _merge(workspace_at(work), view_of(parts), len(weights), view_of(weights))


@lean_kernel
def switch(transitions: Array, memory: float, dt: float, chances: Array, mixing: Array, predicted: Array) -> None:
    """Fill each mode's `predicted` chance dt later, and in `mixing[j]` the chances of the modes that j comes from."""
    _switch(
        view_of(transitions), len(chances), _leaves(memory, dt), view_of(chances), view_of(mixing), view_of(predicted)
    )


@lean_kernel
def reweigh(chances: Array, log_likelihoods: Array, log_clutter: float) -> float:
    """Bayes' rule in place, for a reading that may be clutter. Returns its log-likelihood under all modes."""
    return _reweigh(view_of(chances), view_of(log_likelihoods), len(chances), log_clutter, 1.0)


@helper
def _work(modes: ModesRecord, j: int) -> WorkRecord:
    return workspace_at(entry(modes.works, j))


@helper
def _keep_part(modes: ModesRecord, j: int) -> None:
    work = _work(modes, j)
    part = from_row(matrix_at(modes.parts, modes.width), j * (work.tangent_size + 1))
    copy(part, slots(work).mean, 1, work.size)
    copy(from_row(part, 1), slots(work).covariance, work.tangent_size, work.tangent_size)


@helper
def _hand_over(modes: ModesRecord, j: int, earlier: Matrix) -> bool:
    """Widen mode j by what the `earlier` modes, of these chances, left open. Returns whether that is anything."""
    work, widened = _work(modes, j), False
    covariance, variances = slots(work).covariance, matrix_at(modes.handover, work.tangent_size)
    for i in span(modes.count):
        if i != j:
            for a in span(work.tangent_size):
                covariance[a, a] += earlier[0, i] * variances[i, a]
                widened |= earlier[0, i] * variances[i, a] > 0.0
    return widened


@helper
def _predict(modes: ModesRecord, j: int, controls: StreamRecord, step: np.void, k: int) -> int:
    motion, version = model_at(entry(modes.motions, j)), entry(modes.versions, k * modes.count + j)
    return predict(
        _work(modes, j), motion, version, row_address(controls, 0, step["control"]), controls.size, step["dt"]
    )


@helper
def _update(work: WorkRecord, stream: StreamRecord, row: int) -> int:
    reading, given = matrix_at(row_address(stream, 0, row), 0), given_address(stream, 0, row)
    return update(work, model_at(stream.model), row, reading, given, stream.givens)


@lean_kernel
def forward(
    address: int, streams: int, steps: Array, means: Array, covariances: Array, innovations: Array, scores: Array,
    history: Array,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Filter a log from the modes' parts, which their workspaces hold too, and in place. Stream 0 holds the controls.

    The results are those of the single filter's `forward` for one series, and `history` takes each step's chances.
    Returns a status, and the step, stream and mode that it belongs to.
    """
    modes, controls = modes_at(address), stream_at(streams)
    count, parts, chances = modes.count, matrix_at(modes.parts, modes.width), matrix_at(modes.scratch, modes.count)
    spare, mixing, whole = from_row(chances, 1), from_row(chances, 3), _work(modes, count)
    for k in span(len(steps)):
        step = steps[k]
        stream = stream_at(streams + step.stream * STREAM_BYTES)
        if step.dt > 0.0:
            _switch(matrix_at(modes.transitions, count), count, _leaves(modes.memory, step.dt), chances, mixing, spare)
            for j in span(count):
                chances[0, j] = spare[0, j]
                _merge(_work(modes, j), parts, count, from_row(mixing, j))
                _hand_over(modes, j, from_row(mixing, j))
                status = _predict(modes, j, controls, step, k)
                if status != OK:
                    return status, k, 0, j
        m, log_likelihood, counts = 0, 0.0, False
        if step.stream and stream.model:
            m = model_at(stream.model).tangent_size
            for j in span(count):
                status = _update(_work(modes, j), stream, step.row)
                if status != OK:
                    return status, k, step.stream, j
                spare[0, j] = _work(modes, j).log_likelihood
                counts |= spare[0, j] != 0.0  # or else the reading is missing
        if counts:
            log_likelihood = _reweigh(chances, spare, count, modes.log_clutter, matrix_at(modes.news, 0)[0, k])
        for j in span(count):
            _keep_part(modes, j)
            view_of(history)[k, j] = chances[0, j]
        likeliest = _work(modes, _heaviest(chances, count))
        likeliest.log_likelihood = log_likelihood
        keep_scores(likeliest, m, innovations, scores, k)
        _merge(whole, parts, count, chances)
        keep_belief(whole, means, covariances, k, len(steps) - k)
    return OK, 0, 0, 0


@lean_kernel
def smooth(
    address: int, streams: int, steps: Array, means: Array, covariances: Array, start: Array, history: Array
) -> tuple[int, int, int, int]:
    """Smooth `forward`'s chances in place (Kim, 1994), then filter and smooth one Gaussian under the weighted motions.

    That is an ordinary RTS smoother, so it is stable. One that revises a Gaussian for each mode can run away. The
    last workspace holds the start. Its modes have the chances `start`.
    """
    modes, weights = modes_at(address), view_of(history)
    count, work, spare = modes.count, _work(modes, modes.count), matrix_at(modes.scratch + 8 * modes.count, modes.count)
    transitions, mixing, last = matrix_at(modes.transitions, count), from_row(spare, 2), len(steps) - 1
    for k in range(last, 0, -1):
        leaves = _leaves(modes.memory, steps[k].dt) if steps[k].dt > 0.0 else 0.0
        _switch(transitions, count, leaves, from_row(weights, k - 1), mixing, spare)
        for i in span(count):
            weights[k - 1, i] = 0.0
            for j in span(count):
                weights[k - 1, i] += weights[k, j] * mixing[j, i]
    for k in span(len(steps)):
        stream = stream_at(streams + steps[k].stream * STREAM_BYTES)
        if steps[k].dt > 0.0:
            earlier = from_row(weights, k - 1) if k else view_of(start)
            status, mode = _predict_blend(modes, stream_at(streams), steps[k], k, earlier, from_row(weights, k), False)
            if status != OK:
                return status, k, 0, mode
        if steps[k].stream and stream.model:
            status = _update(work, stream, steps[k].row)
            if status != OK:
                return status, k, steps[k].stream, count
        keep_belief(work, means, covariances, k, len(steps) - k)
    w, size, n = slots(work), work.size, work.tangent_size
    later_mean, later_covariance = from_row(w.mean, 1), from_row(w.covariance, n)
    for k in range(last, 0, -1):
        mean = matrix_at(means.ctypes.data + 8 * (k - 1) * size, size)
        covariance = matrix_at(covariances.ctypes.data + 8 * (k - 1) * n * n, n)
        if steps[k].dt > 0.0:
            copy(later_mean, w.mean, 1, size)
            copy(later_covariance, w.covariance, n, n)
            _load(work, mean, covariance)
            _predict_blend(modes, stream_at(streams), steps[k], k, from_row(weights, k - 1), from_row(weights, k), True)
            copy(w.output_mean, w.mean, 1, size)
            copy(w.output_covariance, w.covariance, n, n)
            _load(work, mean, covariance)
            revise(work, later_mean, later_covariance)
        copy_exactly(mean, w.mean, 1, size)
        copy_exactly(covariance, w.covariance, n, n)
    return OK, 0, 0, 0


@helper
def _load(work: WorkRecord, mean: Matrix, covariance: Matrix) -> None:
    copy_exactly(slots(work).mean, mean, 1, work.size)
    copy_exactly(slots(work).covariance, covariance, work.tangent_size, work.tangent_size)


@routine
def _predict_blend(
    modes: ModesRecord, controls: StreamRecord, step: np.void, k: int, earlier: Matrix, weights: Matrix, crosses: bool
) -> tuple[int, int]:
    """Take the last workspace through step k by all motions. Returns a status and mode.

    One Gaussian does not remember its mode, so each mode takes over from all, by their `earlier` chances.
    If it `crosses`, the workspace also gets the cross covariance.
    """
    whole = _work(modes, modes.count)
    w, n = slots(whole), whole.tangent_size
    for j in span(modes.count):
        work = _work(modes, j)
        _load(work, w.mean, w.covariance)
        widened = _hand_over(modes, j, earlier)
        status = _predict(modes, j, controls, step, k)
        _keep_part(modes, j)
        if status == OK and widened and crosses:  # a handover is noise, which the earlier state does not share
            _load(work, w.mean, w.covariance)
            status = _predict(modes, j, controls, step, k)
        if status != OK:
            return status, j
        own = slots(work).cross_covariance
        combine(w.cross_covariance, weights[0, j], own, 1.0 if j else 0.0, w.cross_covariance if j else own, n, n)
    _merge(whole, matrix_at(modes.parts, modes.width), modes.count, weights)
    return OK, 0
