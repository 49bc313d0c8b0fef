"""A GPS track as straight lines, against which the other sensors are checked before any filter runs."""

import numpy as np

from wayfix.core.drives import Fixes
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se2 import wrap
from wayfix.navigation.priors import LONGEST_HOLD
from wayfix.typedefs import Array

CHORD = 25.0
"""Metres, over which a GPS's error hardly matters."""
FEWEST_CHORDS, _MOST_CHORDS = 8, 1500
"""Fewer prove nothing, and more only take time."""


def sound(t: Array, values: Array, limit: float) -> tuple[Array, Array]:
    """Without what is missing, or a glitch. Many values past the `limit` mean a wrong unit, and those stay."""
    known, within = np.isfinite(values), np.abs(values) <= limit
    kept = within if 100 * (known & ~within).sum() < known.sum() else known
    return (t, values) if kept.all() else (t[kept], values[kept])


class Chords:
    """Pairs of straight lines in a row between fixes, long enough for the GPS's error not to matter."""

    def __init__(self, gps: Fixes) -> None:
        _, starts, counts = np.unique(np.floor(gps.t), return_index=True, return_counts=True)
        columns = gps.t - gps.t[0], gps.lat, np.unwrap(gps.lon, period=360)
        t, lat, lon = (np.add.reduceat(column, starts) / counts for column in columns)  # each second's mean is quieter
        east, north = LocalFrame(lat[0], lon[0]).to_local(lat, lon)
        t, places = t + gps.t[0], east + 1j * north
        first = np.arange(0, len(t), len(t) // _MOST_CHORDS + 1)
        for seconds in (2, 4, 8, 16, 32):
            second = np.searchsorted(t, t[first] + seconds - 0.5).clip(max=len(t) - 1)
            if np.percentile(np.abs(places[second] - places[first]), 60) > CHORD:
                break
        rows = np.array([first, second, np.searchsorted(t, t[second] + seconds - 0.5).clip(max=len(t) - 1)])
        spans, lines = np.diff(t[rows], axis=0), np.diff(places[rows], axis=0)
        kept = ((spans >= seconds - 0.5) & (spans < 2 * seconds + 2)).all(0)
        self.t, self.lines = t[rows][:, kept], lines[:, kept]
        knots = np.rint(np.linspace(rows[:2, kept], rows[1:, kept], 5)).astype(int)
        self.knots, self.legs = t[knots], np.abs(np.diff(places[knots], axis=0))
        """Each line's way in four legs, which follow its curves but also some of its noise: (5 or 4, 2, n)."""
        self.seconds = seconds
        self.turns = wrap(np.diff(np.angle(self.lines), axis=0)[0])
        self.long = (np.abs(self.lines) > 0.5 * CHORD).all(0)
        usual = np.percentile(np.abs(self.lines), 60) if kept.any() else CHORD
        self.moving = (np.abs(self.lines) > 0.5 * min(usual, CHORD)).all(0)
        """The longer ones, however slow the craft. They may be noise, so only a match with them is evidence."""

    def within(self, t: Array, margin: float = 0.0) -> Array:
        """Those that a sensor with these times covers, with no gap."""
        if not len(t):
            return np.zeros_like(self.long)
        gaps = np.append(0, np.cumsum(np.diff(t) > LONGEST_HOLD))
        before, after = (np.interp(end, t, gaps, -1, -2) for end in (self.t[0] - margin, self.t[2] + margin))
        return (before == after) & (before >= 0)

    def independent(self, rows: Array) -> int:
        """About how many of the chosen ones do not overlap."""
        return len(np.unique(self.t[0, rows] // self.seconds))

    def sensed(self, rows: Array, t: Array, swept: Array, offset: float = 0.0) -> Array:
        """The turns from line to line by a gyro, whose heading's integral is `swept`, less any steady bias."""
        knots = self.knots[..., rows]
        headings = np.diff(np.interp(knots + offset, t, swept), axis=0) / np.diff(knots, axis=0).clip(1e-6)
        return self._less_bias(rows, self._change(rows, headings))

    def unbiased(self, rows: Array, sensed: Array | float = 0.0) -> Array:
        """What a gyro with any steady bias leaves unexplained of the turns."""
        return self._less_bias(rows, self.turns[rows] - sensed)

    def _less_bias(self, rows: Array, turns: Array) -> Array:
        seconds = self._change(rows, (self.knots[1:, :, rows] + self.knots[:-1, :, rows]) / 2)
        return turns - np.median(turns / seconds) * seconds

    def _change(self, rows: Array, values: Array) -> Array:
        """From the first line to the second. A line points along the mean heading over its distance, not its time."""
        return np.diff(np.average(values, 0, self.legs[..., rows] + 1e-9), axis=0)[0]
