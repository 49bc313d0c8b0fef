"""The engine's extended Kalman steps, for a kernel that moves its own mean and writes its own Jacobians.

An error-state filter does so. It keeps any number of beliefs in arrays of its own, and `load`s one at a time. Jacobians
are transposed, with a row for each entry of the state's tangent, so that products run along whole vectors.
"""

from wayfix.filters.kalman.manifold import local
from wayfix.filters.kalman.steps import FULL_WEIGHT, correct, revise_by_innovation, weigh
from wayfix.filters.kalman.workspace import WorkRecord, slots, view_of
from wayfix.numerics.compiled import helper, routine
from wayfix.numerics.lanes import span, store, transposed, vectors, zeros
from wayfix.numerics.linalg import copy, multiply
from wayfix.typedefs import Array, Matrix


@routine
def load(work: WorkRecord, mean: Array, covariance: Array, size: int) -> None:
    """Take up a belief. Only the first `size` entries of its tangent take part in the steps that follow."""
    work.tangent_size = size
    copy(slots(work).mean, view_of(mean), 1, work.size)
    copy(slots(work).covariance, view_of(covariance), size, size)


@routine
def unload(work: WorkRecord, mean: Array, covariance: Array) -> None:
    copy(view_of(mean), slots(work).mean, 1, work.size)
    copy(view_of(covariance), slots(work).covariance, work.tangent_size, work.tangent_size)


@routine
def blank_jacobian(work: WorkRecord, m: int) -> Matrix:
    """Zeros, to be filled with the slopes of `m` results."""
    jacobian = slots(work).jacobian
    for i in span(work.tangent_size):
        for j in vectors(m):
            store(jacobian, i, j, zeros())
    return jacobian


@routine
def project(work: WorkRecord, m: int) -> None:
    """From the Jacobian H: H Σ in `cross_covariance`, and H Σ Hᵀ in `output_covariance`."""
    w, n = slots(work), work.tangent_size
    multiply(w.cross_covariance, transposed(w.jacobian), w.covariance, m, n, n)
    multiply(w.output_covariance, w.cross_covariance, w.jacobian, m, n, m)


@routine
def propagate(work: WorkRecord, m: int) -> None:
    """Σ = F Σ Fᵀ, where the Jacobian holds the first `m` rows of F, and the other components stay as they are."""
    w, n = slots(work), work.tangent_size
    project(work, m)
    copy(w.covariance, w.cross_covariance, m, n)
    for i in span(m):
        for j in span(i + 1):
            w.covariance[i, j] = w.covariance[j, i] = w.output_covariance[i, j]
        for j in span(n - m):
            w.covariance[m + j, i] = w.cross_covariance[i, m + j]


@routine
def restart(work: WorkRecord, index: int, variance: float) -> None:
    """As part of a prediction, make a component a new unknown that owes nothing to the past."""
    w = slots(work)
    for j in span(work.stride):
        w.covariance[index, j] = w.covariance[j, index] = w.cross_covariance[index, j] = 0.0
    w.covariance[index, index] = variance


@routine
def absorb(work: WorkRecord, m: int) -> None:
    """After `project`, with the noise added to `output_covariance` and the `innovation` set: update the covariance.

    The correction waits in `shift_of(work)` until `apply_shift`. A component whose innovation is NaN is left out.
    """
    weigh(work, m)
    correct(work, m, FULL_WEIGHT)


@helper
def begin_smoothing(work: WorkRecord) -> None:
    """Call with a filtered belief loaded, before predicting from it again."""
    w, n = slots(work), work.tangent_size
    copy(w.cross_covariance, w.covariance, n, n)
    copy(w.points, w.covariance, n, n)
    copy(w.outputs, w.mean, 1, work.size)


@helper
def end_smoothing(work: WorkRecord, size: int, mean: Array, covariance: Array) -> None:
    """After the prediction: revise the filtered belief, of that `size`, by the smoothed one that follows it."""
    w, m = slots(work), min(size, work.tangent_size)
    local(w.innovation, w.mean, view_of(mean), work.address)
    copy(w.output_covariance, w.covariance, m, m)
    work.tangent_size = size
    copy(w.covariance, w.points, size, size)
    copy(w.mean, w.outputs, 1, work.size)
    revise_by_innovation(work, view_of(covariance), m)
