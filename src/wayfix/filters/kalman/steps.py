"""The one Kalman prediction, update and smoothing step, for kernels. The belief is in the workspace."""

import numpy as np
from numba import types

from wayfix.filters.kalman.linearize import OK, linearize, noise_of, tangent_matrix
from wayfix.filters.kalman.manifold import local, retract, wrap_angles
from wayfix.filters.kalman.workspace import WorkRecord, shift_of, slots
from wayfix.filters.outliers import robust_weight
from wayfix.filters.tables import ModelRecord
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.lanes import function_caller, matrix_at, span, transposed
from wayfix.numerics.linalg import (
    back_substitute,
    cholesky,
    combine,
    copy,
    mirror,
    multiply,
    multiply_add,
    row_product,
    whiten,
)
from wayfix.typedefs import Matrix

CANCELLATION = 1e-5
"""When a variance falls below this share of what it was, plain subtraction has lost too many digits."""
FULL_WEIGHT = 1 - 1e-12
"""With it a reading takes no more than twelve digits off a variance, so that rounding cannot leave that negative."""
LOG_2PI = float(np.log(2 * np.pi))
INFORM = types.int64(*[types.int64] * 3)
"""The signature of a workspace's `inform`."""
_inform = function_caller(INFORM)


@routine
def predict(work: WorkRecord, motion: ModelRecord, version: int, control: int, controls: int, dt: float) -> int:
    """Move the belief on by `dt` seconds (Probabilistic Robotics, tables 3.1, 3.3 and 3.4, first lines)."""
    status = linearize(work, motion, version, control, controls, dt)
    if status == OK:
        w = slots(work)
        copy(w.mean, w.output_mean, 1, work.size)
        if not work.rotation_count:
            wrap_angles(w.mean, work.address)
        mirror(w.covariance, w.output_covariance, work.tangent_size)
    return status


@helper
def compare(work: WorkRecord, sensor: ModelRecord, reading: Matrix) -> int:
    """After `linearize`: set a reading's innovation, NIS, log-likelihood and weight. Returns its components present."""
    w = slots(work)
    local(w.innovation, w.output_mean, reading, sensor.address)
    present = weigh(work, sensor.tangent_size)
    work.weight, penalty = robust_weight(work.nis, matrix_at(sensor.gates, 0)[0, present], sensor.rejects != 0)
    work.log_likelihood -= 0.5 * penalty
    return present


@routine
def update(work: WorkRecord, sensor: ModelRecord, version: int, reading: Matrix, given: int, givens: int) -> int:
    """Take in a reading, whose missing components are NaN. Its NIS, log-likelihood and weight go to the workspace."""
    status = linearize(work, sensor, version, given, givens, 0.0)
    if status != OK:
        return status
    w, n, m = slots(work), work.tangent_size, sensor.tangent_size
    present = compare(work, sensor, reading)
    if work.weight == 0.0 or present == 0:
        return OK
    informed = work.inform != 0 and work.weight == 1.0
    if informed or not correct(work, m, work.weight):
        if not sensor.function:  # give a matrix the Jacobian that sigma points leave behind
            noise = noise_of(sensor, version)
            shared_cholesky(w.root, w.spare, w.covariance, n)
            shared_product(w.jacobian, 0.0, w.jacobian, 1.0, w.root, tangent_matrix(work, sensor, version), n, n, m)
            copy(w.residual, noise, m, m)
        if not (informed and _inform(work.inform, (work.address, m, present))):
            correct_joseph(work, m)
    apply_shift(work)
    return OK


@helper
def apply_shift(work: WorkRecord) -> None:
    """Finish a change of the mean: turn its rotations by the shift, and wrap its angles."""
    if work.rotation_count:
        _turn_by_shift(work)
    else:
        wrap_angles(slots(work).mean, work.address)


@routine
def _turn_by_shift(work: WorkRecord) -> None:
    w = slots(work)
    copy(w.spare, w.mean, 1, work.size)
    retract(w.mean, w.spare, shift_of(work), work.address)
    for j in span(work.tangent_size):
        shift_of(work)[0, j] = 0.0


@helper
def weigh(work: WorkRecord, m: int) -> int:
    """Whiten the innovation and the cross covariance; set the NIS; return how many components count."""
    w = slots(work)
    for j in span(m):
        if not np.isfinite(w.innovation[0, j]):
            w.output_covariance[j, j] = 0.0  # with no variance it drops out of the factor, and so of the update
    cholesky(w.factor, w.inverses, w.output_covariance, m)
    whiten(w.cross_covariance, w.factor, w.inverses, w.cross_covariance, m, work.tangent_size)
    present, nis, volume, log_volume = 0, 0.0, 1.0, 0.0
    for j in span(m):
        left = w.innovation[0, j]
        for k in span(j):
            left -= w.factor[k, j] * w.whitened[0, k]
        w.whitened[0, j] = 0.0
        if w.inverses[0, j] != 0.0:
            w.whitened[0, j] = left * w.inverses[0, j]
            nis += w.whitened[0, j] * w.whitened[0, j]
            present += 1
            volume *= w.inverses[0, j]
        if (volume < 1e-100) | (volume > 1e100):
            volume, log_volume = 1.0, log_volume + np.log(volume)
    work.nis = nis
    work.log_likelihood = log_volume + np.log(volume) - 0.5 * LOG_2PI * present
    return present


@helper
def correct(work: WorkRecord, m: int, weight: float) -> bool:
    """After `weigh`: μ += K (z - ẑ) and Σ -= K S Kᵀ, with S / weight for S. If that cancels, do nothing and say so."""
    w, n = slots(work), work.tangent_size
    multiply_add(w.posterior, 1.0, w.covariance, -weight, transposed(w.cross_covariance), w.cross_covariance, n, m, n)
    cancels = False
    for i in span(n):
        cancels |= w.posterior[i, i] < CANCELLATION * w.covariance[i, i]
    if cancels and weight == 1.0:
        return False
    row_product(shift_of(work), 1.0, weight, w.whitened, w.cross_covariance, m, n)
    copy(w.covariance, w.posterior, n, n)
    return True


@routine
def correct_joseph(work: WorkRecord, m: int) -> None:
    """After `weigh`: Σ = (I - K H) Σ (I - K H)ᵀ + K R Kᵀ, a sum of squares, for a reading far sharper than Σ."""
    w, n = slots(work), work.tangent_size
    shared_product(shift_of(work), 1.0, shift_of(work), 1.0, w.whitened, w.cross_covariance, 1, m, n)
    gain, left = w.cross_covariance, w.points
    back_substitute(gain, w.factor, w.inverses, m, n)
    shared_product(left, 1.0, w.root, -1.0, w.jacobian, gain, n, m, n)
    for j in span(n):
        rounding = 1e-14 * np.sqrt(abs(w.covariance[j, j]))
        for i in span(n):
            if abs(left[i, j]) < rounding:
                left[i, j] = 0.0
    shared_product(w.spare, 0.0, w.spare, 1.0, w.residual, gain, m, m, n)
    shared_product(w.posterior, 0.0, w.posterior, 1.0, transposed(gain), w.spare, n, m, n)
    shared_product(w.posterior, 1.0, w.posterior, 1.0, transposed(left), left, n, n, n)
    mirror(w.covariance, w.posterior, n)


@routine
def smooth(
    work: WorkRecord,
    motion: ModelRecord,
    version: int,
    control: int,
    controls: int,
    dt: float,
    mean: Matrix,
    covariance: Matrix,
) -> int:
    """One Rauch-Tung-Striebel step: revise the filtered belief by the smoothed `mean` and `covariance` dt later.

    The prediction is made again rather than stored, so smoothing needs no memory beyond its result.
    """
    status = linearize(work, motion, version, control, controls, dt)
    if status == OK:
        revise(work, mean, covariance)
    return status


@helper
def revise(work: WorkRecord, mean: Matrix, covariance: Matrix) -> None:
    """The rest of `smooth`, after `linearize`."""
    local(slots(work).innovation, slots(work).output_mean, mean, work.address)
    revise_by_innovation(work, covariance, work.tangent_size)


@helper
def revise_by_innovation(work: WorkRecord, covariance: Matrix, m: int) -> None:
    """The smoother's equations, given the prediction's moments, and in `innovation` the step to the smoothed mean.

    The later belief covers the state's first `m` components.
    """
    w, n = slots(work), work.tangent_size
    gain = w.cross_covariance  # transposed
    cholesky(w.factor, w.inverses, w.output_covariance, m)
    whiten(gain, w.factor, w.inverses, gain, m, n)
    back_substitute(gain, w.factor, w.inverses, m, n)
    row_product(shift_of(work), 1.0, 1.0, w.innovation, gain, m, n)
    apply_shift(work)
    combine(w.output_covariance, 1.0, covariance, -1.0, w.output_covariance, m, m)
    multiply(w.spare, w.output_covariance, gain, m, m, n)
    multiply_add(w.posterior, 1.0, w.covariance, 1.0, transposed(gain), w.spare, n, m, n)
    mirror(w.covariance, w.posterior, n)


# Rare paths share one copy of each loop, which keeps compiling short.
shared_product = routine(lambda *arguments: multiply_add(*arguments))
shared_cholesky = routine(lambda root, inverses, covariance, size: cholesky(root, inverses, covariance, size))
