"""The room that a robot has to turn on the spot at each of some places."""

from typing import NamedTuple

import numpy as np

from wayfix.geometry.se2 import wrap
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.planning.outline import TOP, gap_at_level
from wayfix.typedefs import Array

SECTORS = 512  # of heading: each moves the corner of a metre-long robot by under a centimetre
EITHER_WAY = 3.0  # radians past which a controller may take a turn either way round


class Turns(NamedTuple):
    """For n places. A round robot, which can turn wherever it can stand, has no tight ones."""

    tight: Array
    """Whether any turn there comes within the horizon of a wall, (n,)."""
    levels: Array
    """The gap that the corners leave in each sector of the map's local headings, as bytes, (n, SECTORS)."""
    map_yaw: float = 0.0
    horizon: float = np.inf
    radius: float = 0.0
    """Metres that the farthest corner moves in a radian."""

    def __add__(self, other: "Turns") -> "Turns":  # type: ignore[override]
        return self._replace(tight=np.append(self.tight, other.tight), levels=np.vstack([self.levels, other.levels]))


@routine
def least_level(levels: Array, before: float, after: float) -> int:
    """Over the shorter turn between two local headings."""
    turn, per_radian, least = wrap(after - before), SECTORS / (2 * np.pi), np.uint8(TOP)
    begin = (before + min(turn, 0.0)) % (2 * np.pi) * per_radian
    first, last = int(begin), int(begin + abs(turn) * per_radian) + 1
    if abs(turn) > EITHER_WAY:
        first, last = 0, SECTORS
    for sector in range(np.uint64(first), np.uint64(min(last, SECTORS))):
        least = min(least, levels[sector])
    for sector in range(last - SECTORS):
        least = min(least, levels[sector])
    return int(least)


@helper
def turn_gap(turns: Turns, place: int, before: float, after: float) -> float:
    """The least gap between the two ends of a turn; infinite where there is room, or either heading is NaN."""
    if not turns.tight[place] or np.isnan(after - before):
        return np.inf
    level = least_level(turns.levels[place], before - turns.map_yaw, after - turns.map_yaw)
    return np.inf if level == TOP else float(gap_at_level(level, turns.horizon))


@kernel
def turn_gaps(turns: Turns, before: Array, after: Array) -> Array:
    """`turn_gap` at each place."""
    gaps = np.empty(len(before))
    for place in range(len(gaps)):
        gaps[place] = turn_gap(turns, place, before[place], after[place])
    return gaps
