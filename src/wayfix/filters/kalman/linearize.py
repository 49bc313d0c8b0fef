"""Push a Gaussian through a model: by its matrix, by the unscented transform, or by central differences.

Each way fills the workspace's `output_mean`, `output_covariance` and `cross_covariance`, which is all that predicting,
updating and smoothing need.
"""

import numpy as np

from wayfix.filters.kalman.manifold import entry, local, retract
from wayfix.filters.kalman.workspace import UNSCENTED, WorkRecord, shift_of, slots
from wayfix.filters.tables import ModelRecord
from wayfix.geometry.se2 import wrap
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.functions import call_function
from wayfix.numerics.lanes import address_of, from_row, matrix_at, span, transposed
from wayfix.numerics.linalg import cholesky, combine, copy, multiply, multiply_add, row_product
from wayfix.typedefs import Matrix

OK, RAISED, NOT_FINITE = range(3)
WIDEST_ANGLE = 2.0
"""Sigma points keep this near to the mean [rad], since past π they would wrap and look close again."""
UNKNOWN_ANGLE = 2.8
"""Past this variance [rad²] curvature shifts the mean no further: a robot of unknown heading goes nowhere, not back."""


@routine
def sigma_points(work: WorkRecord, draws: int, noise_root: Matrix, noise_scale: float) -> float:
    """Fill 2 (n + draws) + 1 `points` (Probabilistic Robotics, equation 3.66); return their reach in deviations."""
    w, n = slots(work), work.tangent_size
    size = n + draws
    cholesky(w.root, w.inverses, w.covariance, n)
    for i in span(draws):
        shift_of(work)[0, n + i] = 0.0
        for j in span(n):
            w.root[j, n + i] = w.root[n + i, j] = 0.0
        for j in span(draws):
            w.root[n + i, n + j] = noise_scale * noise_root[i, j]
    if work.method == UNSCENTED:
        reach = work.alpha * np.sqrt(size + work.kappa)
    else:
        # A difference step: small against the spread, yet large against the rounding of a mean far from zero.
        far = 1.0
        for i in span(n):
            square = w.mean[0, entry(work.places, i)] ** 2.0
            if square > far * w.covariance[i, i] > 0.0:
                far = square / w.covariance[i, i]
        reach = 3e-4 * far ** (1 / 6)
        reach = reach if reach < 0.5 else 0.5
    for which in span(work.angle_count):
        j = entry(work.angles, which)
        if reach * reach * w.covariance[j, j] > WIDEST_ANGLE * WIDEST_ANGLE:
            reach = WIDEST_ANGLE / np.sqrt(w.covariance[j, j])
    for which in span(work.rotation_count):
        j = entry(work.rotations, which)
        variance = w.covariance[j, j] + w.covariance[j + 1, j + 1] + w.covariance[j + 2, j + 2]
        if reach * reach * variance > WIDEST_ANGLE * WIDEST_ANGLE:
            reach = WIDEST_ANGLE / np.sqrt(variance)
    centre = shift_of(work)  # the same row, as often as asked
    copy(w.points, centre, 1, size)
    combine(from_row(w.points, 1), 1.0, centre, reach, w.root, size, size)
    combine(from_row(w.points, 1 + size), 1.0, centre, -reach, w.root, size, size)
    if work.rotation_count:
        _points_from_steps(work, draws)
    return reach


@routine
def _points_from_steps(work: WorkRecord, draws: int) -> None:
    w, n = slots(work), work.tangent_size
    for k in span(2 * (n + draws) + 1):
        point = from_row(w.points, k)
        copy(w.spare, point, 1, n + draws)
        retract(point, w.mean, w.spare, work.address)
        for i in span(draws):
            point[0, work.size + i] = w.spare[0, n + i]


@routine
def moments(work: WorkRecord, m: int, draws: int, reach: float, noise: Matrix, noise_scale: float) -> None:
    """The moments of `outputs`, plus noise_scale * noise (Probabilistic Robotics, table 3.4, lines 4, 5 and 10).

    The book's sums are regrouped into first and second differences about the central point. No large weights cancel,
    and leaving out the second gives the EKF.
    """
    w, n = slots(work), work.tangent_size
    size = n + draws
    ahead, behind, centre = from_row(w.outputs, 1), from_row(w.outputs, 1 + size), matrix_at(address_of(w.outputs), 0)
    combine(w.jacobian, 1.0, ahead, -1.0, behind, size, m)  # first, so that equal images give exactly no slope
    combine(w.jacobian, 0.5 / reach, w.jacobian, 0.0, w.jacobian, size, m)
    copy(w.output_mean, centre, 1, m)
    terms = draws
    if work.method == UNSCENTED:
        curvature = from_row(w.jacobian, size)
        combine(curvature, 1.0, ahead, -1.0, centre, size, m)
        combine(curvature, 1.0 / reach, curvature, -1.0, w.jacobian, size, m)
        widest = UNKNOWN_ANGLE
        for which in span(work.angle_count):
            j = entry(work.angles, which)
            widest = w.covariance[j, j] if w.covariance[j, j] > widest else widest
        w.spare[0, 0] = UNKNOWN_ANGLE / (widest * reach)
        row_product(w.whitened, 0.0, 1.0, transposed(matrix_at(address_of(w.spare), 0)), curvature, size, m)
        terms += size
    rest = from_row(w.jacobian, n)
    multiply_add(w.residual, noise_scale, noise, 1.0, transposed(rest), rest, m, terms, m)
    if work.method == UNSCENTED:
        shift, centre_weight = w.whitened, work.beta - reach * reach / (size + work.kappa)
        combine(w.output_mean, 1.0, centre, 1.0, shift, 1, m)
        multiply_add(w.residual, 1.0, w.residual, centre_weight, transposed(shift), shift, m, 1, m)
    multiply_add(w.output_covariance, 1.0, w.residual, 1.0, transposed(w.jacobian), w.jacobian, m, n, m)
    multiply(w.cross_covariance, transposed(w.jacobian), w.root, m, n, n)


@routine
def _through_function(
    work: WorkRecord, model: ModelRecord, noise: Matrix, scale: float, given: int, givens: int, dt: float
) -> int:
    w, m, draws = slots(work), model.tangent_size, model.draws
    reach = sigma_points(work, draws, noise, np.sqrt(scale))
    count = 2 * (work.tangent_size + draws) + 1
    block = (address_of(w.points), address_of(w.outputs), count, work.stride, work.size, draws, model.size)
    if call_function(model.function, (*block, given, givens, model.constants, model.constant_count, dt)) != 1:
        return RAISED
    # Angles and rotations are averaged as offsets from the central point: a mean of sines and cosines can flip by π.
    centre = from_row(w.output_mean, 1)
    if model.rotation_count:
        copy(centre, w.outputs, 1, model.size)
        for i in span(count):
            copy(w.spare, from_row(w.outputs, i), 1, model.size)
            local(from_row(w.outputs, i), centre, w.spare, model.address)
    for which in span(model.angle_count):
        j = entry(model.angles, which)
        for i in span(count):
            if abs(w.outputs[i, j] - w.outputs[0, j]) > np.pi:
                w.outputs[i, j] = w.outputs[0, j] + wrap(w.outputs[i, j] - w.outputs[0, j])
    moments(work, m, draws, reach, noise, 0.0 if draws else scale)
    total = 0.0
    for j in span(m):
        total += w.output_mean[0, j] + w.output_covariance[j, j]
    if model.rotation_count:
        copy(w.spare, w.output_mean, 1, m)
        retract(w.output_mean, centre, w.spare, model.address)
    return OK if np.isfinite(total) else NOT_FINITE


@helper
def noise_of(model: ModelRecord, version: int) -> Matrix:
    return matrix_at(model.table + version * model.step, model.stride)


@helper
def tangent_matrix(work: WorkRecord, model: ModelRecord, version: int) -> Matrix:
    """A linear model's transposed matrix, with a row for each entry of the state's tangent."""
    matrix = from_row(noise_of(model, version), model.size)
    return _tangent_rows(work, matrix, model.size) if work.rotation_count else matrix


@routine
def _tangent_rows(work: WorkRecord, matrix: Matrix, columns: int) -> Matrix:
    rows = slots(work).outputs
    for j in span(work.tangent_size):
        copy(from_row(rows, j), from_row(matrix, entry(work.places, j)), 1, columns)
    return rows


@helper
def linearize(work: WorkRecord, model: ModelRecord, version: int, given: int, givens: int, dt: float) -> int:
    """Fill the output's moments for one version of a model. `given` is the address of its control."""
    noise, scale = noise_of(model, version), dt if model.per_second else 1.0
    if model.function:
        return _through_function(work, model, noise, scale, given, givens, dt)
    n, m = work.tangent_size, model.size
    through_matrix(work, from_row(noise, m), tangent_matrix(work, model, version), noise, scale, (work.size, n, m))
    if givens:  # the control's rows lie below the matrix
        row_product(slots(work).output_mean, 1.0, 1.0, matrix_at(given, 0), from_row(noise, m + n), givens, m)
    return OK


@helper
def through_matrix(
    work: WorkRecord, matrix: Matrix, jacobian: Matrix, noise: Matrix, scale: float, sizes: tuple[int, int, int]
) -> None:
    """The output's moments under a transposed matrix. `sizes` are the state's, its tangent's and the output's."""
    w, (size, n, m) = slots(work), sizes
    multiply(w.cross_covariance, transposed(jacobian), w.covariance, m, n, n)
    row_product(w.output_mean, 0.0, 1.0, w.mean, matrix, size, m)
    multiply_add(w.output_covariance, scale, noise, 1.0, w.cross_covariance, jacobian, m, n, m)
