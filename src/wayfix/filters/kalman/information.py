"""The update in information form. The engine takes it by address, so that it is compiled only if it is used."""

from functools import cache

from numba.core.ccallback import CFunc

from wayfix.filters.kalman.steps import CANCELLATION, INFORM, shared_cholesky, shared_product
from wayfix.filters.kalman.workspace import shift_of, slots, workspace_at
from wayfix.numerics.compiled import callback, routine
from wayfix.numerics.lanes import from_row, span, transposed
from wayfix.numerics.linalg import copy, whiten

_whiten = routine(lambda b, root, inverses, size, columns: whiten(b, root, inverses, b, size, columns))


@cache
def information_update() -> CFunc:
    return callback(INFORM, _update)


def _update(address: int, m: int, present: int) -> bool:
    """Ω += Hᵀ R⁻¹ H and ξ += Hᵀ R⁻¹ z (table 3.5), in the coordinates where the prior has ξ = 0 and Ω = I.

    An exact reading holds infinite information; then this does nothing and says so.
    """
    work = workspace_at(address)
    w, n = slots(work), work.tangent_size
    readings, root, inverses, information = w.points, w.outputs, from_row(w.inverses, 1), w.posterior
    copy(w.spare, w.residual, m, m)
    for j in span(m):
        w.spare[j, j] *= w.inverses[0, j] != 0.0
        w.output_covariance[j, 0] = w.innovation[0, j]
        for i in span(n):
            readings[j, i] = w.jacobian[i, j]
    shared_cholesky(root, inverses, w.spare, m)
    for j in span(m):
        present -= inverses[0, j] != 0.0
    if present:
        return False
    _whiten(readings, root, inverses, m, n)
    _whiten(w.output_covariance, root, inverses, m, 1)
    shared_product(information, 0.0, information, 1.0, transposed(readings), readings, n, m, n)
    shared_product(w.spare, 0.0, w.spare, 1.0, transposed(readings), w.output_covariance, n, m, 1)
    for i in span(n):
        if information[i, i] * CANCELLATION > 1.0:
            return False
        information[i, i] += 1.0
    # Back to moments: Σ = Ω⁻¹ and μ = Σ ξ.
    shared_cholesky(root, inverses, information, n)
    _whiten(w.spare, root, inverses, n, 1)
    _whiten(w.root, root, inverses, n, n)
    shared_product(shift_of(work), 1.0, shift_of(work), 1.0, transposed(w.spare), w.root, 1, n, n)
    shared_product(w.covariance, 0.0, w.covariance, 1.0, transposed(w.root), w.root, n, n, n)
    return True
