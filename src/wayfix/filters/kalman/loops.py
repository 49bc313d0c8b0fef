"""The Kalman engine's entry points: one step, a pass forward over a log, and a pass back."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from numba.extending import as_numba_type

from wayfix.filters.kalman.linearize import OK, linearize
from wayfix.filters.kalman.steps import compare, predict, smooth, update
from wayfix.filters.kalman.workspace import WorkRecord, slots, workspace_at
from wayfix.filters.tables import model_at
from wayfix.numerics.compiled import helper, lean_kernel
from wayfix.numerics.lanes import LANES, from_row, matrix_at, record_reader, span
from wayfix.numerics.linalg import copy, copy_exactly
from wayfix.numerics.records import Record
from wayfix.typedefs import Array


class StreamRecord(Record):
    """Readings or controls as addresses. A stream with no model makes rows of the result and nothing else."""

    model: int
    values: int
    size: int
    series_bytes: int
    given: int
    givens: int
    given_series_bytes: int


STEP = np.dtype([("dt", float), ("version", np.int64), ("row", np.int64), ("control", np.int32), ("stream", np.int32)])
"""Move on by dt, under a version of the motion and a row of the controls; then take in a row of a stream."""
stream_at = record_reader(StreamRecord)
STREAM_BYTES = StreamRecord.allocate().itemsize


@lean_kernel
def predict_once(work: int, motion: int, control: int, controls: int, dt: float) -> int:
    return predict(workspace_at(work), model_at(motion), 0, control, controls, dt)


@lean_kernel
def update_once(work: int, sensor: int, reading: int, given: int, givens: int) -> int:
    return update(workspace_at(work), model_at(sensor), 0, matrix_at(reading, 0), given, givens)


@cache
def without_dispatch(step: Any) -> Callable[..., int]:
    """The machine code of `predict_once` or `update_once`. Choosing it by types takes longer than a small step."""
    return step.compile(tuple(map(as_numba_type, get_type_hints(step.py_func).values()))[:-1])


@lean_kernel
def assess(address: int, sensor: int, readings: Array, given: Array, scores: Array) -> int:
    """Fill `scores` with each candidate reading's log-likelihood. The belief and the last update's scores stay.

    The workspace is left with the predicted reading's moments.
    """
    work, model = workspace_at(address), model_at(sensor)
    w, last = slots(work), (work.nis, work.log_likelihood, work.weight)
    copy(from_row(w.innovation, 2), w.innovation, 1, work.stride)
    for k in range(len(readings) + 1):
        status = linearize(work, model, 0, given.ctypes.data, len(given), 0.0)
        if status != OK or k == len(readings):
            break
        compare(work, model, matrix_at(readings[k].ctypes.data, 0))
        scores[k] = work.log_likelihood
    copy(w.innovation, from_row(w.innovation, 2), 1, work.stride)
    work.nis, work.log_likelihood, work.weight = last
    return status


@lean_kernel
def differentiate(address: int, sensor: int, states: Array, given: Array, jacobians: Array) -> int:
    """Fill `jacobians` (count, m, n) with H Σ, for each state and row of `given`. The workspace is an EKF's."""
    work, model = workspace_at(address), model_at(sensor)
    w, (_, m, n) = slots(work), jacobians.shape
    for k in range(len(states)):
        copy_exactly(w.mean, matrix_at(states[k].ctypes.data, 0), 1, work.size)
        status = linearize(work, model, 0, given[k].ctypes.data, given.shape[1], 0.0)
        if status != OK:
            return status
        copy_exactly(matrix_at(jacobians[k].ctypes.data, n), w.cross_covariance, m, n)
    return OK


@helper
def row_address(stream: StreamRecord, series: int, row: int) -> int:
    return stream.values + series * stream.series_bytes + 8 * row * stream.size


@helper
def given_address(stream: StreamRecord, series: int, row: int) -> int:
    return stream.given + series * stream.given_series_bytes + 8 * row * stream.givens


@helper
def keep_belief(work: WorkRecord, means: Array, covariances: Array, place: int, room: int) -> None:
    """Write a step's belief. Whole vectors spill into later places, so with little `room` it goes number by number."""
    w, size, n = slots(work), work.size, work.tangent_size
    mean = matrix_at(means.ctypes.data + 8 * place * size, size)
    covariance = matrix_at(covariances.ctypes.data + 8 * place * n * n, n)
    if room >= LANES:
        copy(mean, w.mean, 1, size)
        copy(covariance, w.covariance, n, n)
    else:
        copy_exactly(mean, w.mean, 1, size)
        copy_exactly(covariance, w.covariance, n, n)


@helper
def keep_scores(work: WorkRecord, m: int, innovations: Array, scores: Array, place: int) -> None:
    """Write the innovation, NIS, log-likelihood and weight of a step whose reading has `m` components, if any."""
    widest = innovations.shape[-1]
    out = matrix_at(innovations.ctypes.data + 8 * place * widest, 0)
    for j in span(widest):
        out[0, j] = slots(work).innovation[0, j] if j < m else np.nan
    out = matrix_at(scores.ctypes.data + 24 * place, 0)
    out[0, 0], out[0, 1], out[0, 2] = (work.nis, work.log_likelihood, work.weight) if m else (np.nan, 0.0, 1.0)


@lean_kernel
def forward(
    address: int, streams: int, steps: Array, first: int, last: int, start_means: Array, start_covariances: Array,
    means: Array, covariances: Array, innovations: Array, scores: Array,
) -> tuple[int, int, int]:  # fmt: skip
    """Filter series `first` to before `last`. Stream 0 holds the motion and its controls.

    Results are (series, step, ...), and `scores` are NIS, log-likelihood and weight. Returns a status, and the step
    and stream that it belongs to.
    """
    work, controls = workspace_at(address), stream_at(streams)
    w, size, n, count = slots(work), work.size, work.tangent_size, len(steps)
    for series in range(first, last):
        copy_exactly(w.mean, matrix_at(start_means.ctypes.data + 8 * series * size, size), 1, size)
        copy_exactly(w.covariance, matrix_at(start_covariances.ctypes.data + 8 * series * n * n, n), n, n)
        for k in range(count):
            step, place = steps[k], series * count + k
            if step.dt > 0.0:
                control, motion = row_address(controls, series, step.control), model_at(controls.model)
                status = predict(work, motion, step.version, control, controls.size, step.dt)
                if status != OK:
                    return status, k, 0
            m, stream = 0, stream_at(streams + step.stream * STREAM_BYTES)
            if step.stream and stream.model:
                reading = matrix_at(row_address(stream, series, step.row), 0)
                given = given_address(stream, series, step.row)
                status = update(work, model_at(stream.model), step.row, reading, given, stream.givens)
                if status != OK:
                    return status, k, step.stream
                m = model_at(stream.model).tangent_size
            keep_belief(work, means, covariances, place, count - k)
            keep_scores(work, m, innovations, scores, place)
    return OK, 0, 0


@lean_kernel
def backward(
    address: int, streams: int, steps: Array, first: int, last: int, means: Array, covariances: Array
) -> tuple[int, int, int]:
    """Smooth filtered `means` and `covariances` in place."""
    work, controls = workspace_at(address), stream_at(streams)
    w, size, n, count = slots(work), work.size, work.tangent_size, len(steps)
    later_mean, later_covariance = from_row(w.mean, 1), from_row(w.covariance, n)
    for series in range(first, last):
        for k in range(count - 1, -1, -1):
            place = series * count + k
            mean = matrix_at(means.ctypes.data + 8 * place * size, size)
            covariance = matrix_at(covariances.ctypes.data + 8 * place * n * n, n)
            if k == count - 1 or steps[k + 1].dt > 0.0:
                copy_exactly(w.mean, mean, 1, size)
                copy_exactly(w.covariance, covariance, n, n)
                if k < count - 1:
                    step = steps[k + 1]
                    control, motion = row_address(controls, series, step.control), model_at(controls.model)
                    version, dt = step.version, step.dt
                    status = smooth(work, motion, version, control, controls.size, dt, later_mean, later_covariance)
                    if status != OK:
                        return status, k + 1, 0
                copy(later_mean, w.mean, 1, size)
                copy(later_covariance, w.covariance, n, n)
            copy_exactly(mean, w.mean, 1, size)
            copy_exactly(covariance, w.covariance, n, n)
    return OK, 0, 0
