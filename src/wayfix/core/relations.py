"""Measured steps between pairs of scans, by which a map is scored without a true track (Kümmerle et al. 2009)."""

from typing import NamedTuple

from wayfix.typedefs import Array


class Relations(NamedTuple):
    t: Array
    """Shape (n, 2): the stamps of the two scans."""
    steps: Array
    """Shape (n, 3): the true pose at the second, in the frame of that at the first."""
