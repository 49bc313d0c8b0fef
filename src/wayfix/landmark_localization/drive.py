"""A robot's odometry and sightings, as the filter may know them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayfix.filters.beliefs import Gaussian
from wayfix.typedefs import Array

COARSE_STEP = 0.5
"""The longest stretch that learning, or the particle filter, takes as one arc [s]."""


@dataclass(frozen=True)
class Drive:
    """What the filter may know. Times count from the start, and rise."""

    start: Gaussian
    odometry: Array
    """Rows of t, speed and turn rate."""
    sightings: Array
    """Rows of t, range, bearing, and the landmark's x and y."""

    @cached_property
    def _rates(self) -> tuple[Array, Array, Array]:
        t, speed, turn_rate = np.vstack([[min(self.odometry[0, 0], 0.0), 0.0, 0.0], self.odometry]).T
        rates = np.array([speed, turn_rate, np.abs(speed), np.abs(turn_rate), np.sign(speed) * np.abs(turn_rate)])
        return t, rates, np.cumsum(np.insert(rates[:, :-1] * np.diff(t), 0, 0.0, axis=1), axis=1)

    def odometer(self, t: Array) -> Array:
        """Totals up to each time: distance, turn, both without their signs, and turn with the sign of the speed."""
        stamps, rates, totals = self._rates
        row = (np.searchsorted(stamps, t, "right") - 1).clip(0)
        return totals[:, row] + rates[:, row] * (t - stamps[row])

    @cached_property
    def previous(self) -> Array:
        """For each sighting, the one before it of the same landmark, or -1."""
        order = np.lexsort(self.sightings[:, 3:].T)
        places, previous = self.sightings[order, 3:], np.full(len(order), -1)
        previous[order[1:]] = np.where((places[1:] == places[:-1]).all(1), order[:-1], -1)
        return previous

    @cached_property
    def gaps(self) -> Array:
        """For each sighting, the time since its landmark was last seen."""
        t = self.sightings[:, 0]
        return np.where(self.previous < 0, np.inf, t - t[self.previous])

    def news(self, memory: float) -> Array:
        """The new share of each sighting, (1 - ρ) / (1 + ρ), if errors correlate by ρ = exp(-gap / memory)."""
        return np.tanh(self.gaps / (2 * memory))

    @cached_property
    def usual_range(self) -> float:
        """The median, or 0 for a sensor of bearings alone."""
        ranges = self.sightings[np.isfinite(self.sightings[:, 1]), 1]
        return float(np.median(ranges)) if len(ranges) else 0.0

    def thinned(self, period: float) -> Array:
        """The first sighting of each landmark in every period."""
        t = self.sightings[:, 0]
        return self.sightings[(t - self.gaps).clip(-period) // period < t // period] if period else self.sightings

    def coarse_times(self) -> Array:
        """The first odometry time of every COARSE_STEP."""
        t = self.odometry[:, 0].clip(0)
        return t[np.diff(t // COARSE_STEP, prepend=-1) > 0]

    def part(self, begin: float, end: float, start: Gaussian) -> "Drive":
        """With the sightings from `begin` to `end`, and times that count from `begin`, when `start` holds."""
        t = self.sightings[:, 0]
        sightings = self.sightings[(t >= begin) & (t <= end)]
        return Drive(start, *(rows - begin * np.eye(1, rows.shape[1]) for rows in (self.odometry, sightings)))
