"""Straight legs through points in the plane."""

import numpy as np

from wayfix.typedefs import Array


def leg_lengths(points: Array) -> Array:
    """The distances (n - 1,) from each row to the next, whose first two columns are x and y."""
    return np.hypot(*np.diff(points[:, :2], axis=0).T)


def pieces(counts: Array) -> tuple[Array, Array]:
    """For legs cut into so many pieces each: every piece's leg, and its number within that leg."""
    legs = np.repeat(np.arange(len(counts)), counts)
    return legs, np.arange(len(legs)) - (np.cumsum(counts) - counts)[legs]
