"""Sampled signals."""

import numpy as np

from wayfix.typedefs import Array


def running_integral(t: Array, rates: Array) -> Array:
    """By trapezoids, from zero at the first sample. Importing SciPy's would cost a quarter of a second."""
    return np.append(0, np.cumsum((rates[1:] + rates[:-1]) * np.diff(t) / 2))


def runs_of(holds: Array) -> Array:
    """The first row of each stretch in which a condition holds, and the row after its last. Shape (n, 2)."""
    return np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)
