"""What a match tells of the position, where the walls curve evenly and so fit as well further along."""

import math

from wayfix.numerics.compiled import lean_kernel
from wayfix.numerics.matrix3 import Matrix3, add, applied, outer, scaled
from wayfix.registration import icp
from wayfix.registration.icp import INDEPENDENT_BEAMS, NORMAL_STD, Match
from wayfix.typedefs import Array, Pose


def weakest_motion(information: Matrix3) -> tuple[Pose, float]:
    """The step of a metre, with the turn that suits it, of which a match tells least; and its information."""
    xx, xy, xt, _, yy, yt, _, _, tt = information
    turn_x, turn_y = (-xt / tt, -yt / tt) if tt > 0 else (0.0, 0.0)
    xx, xy, yy = xx + xt * turn_x, xy + xt * turn_y, yy + yt * turn_y
    angle = math.atan2(-2 * xy, yy - xx) / 2
    x, y = math.cos(angle), math.sin(angle)
    return (x, y, turn_x * x + turn_y * y), (xx + yy) / 2 - math.hypot((xx - yy) / 2, xy)


def tempered(match: Match, beams: int, work: Array) -> Match:
    """Just after `register`: its match, with no more information on the weakest motion than walls that face it give.

    Registration allows for a straight corridor, but takes a curved one or a round room for features.
    """
    motion, claimed = weakest_motion(match.information)
    borne_out = _facing(work, beams, match.pose, motion) * min(INDEPENDENT_BEAMS / max(beams, 1), 1.0)
    if borne_out >= claimed:
        return match
    excess = scaled((borne_out - claimed) / claimed**2, outer(applied(match.information, motion)))
    return Match(match.pose, add(match.information, excess), match.hits, match.residual)


@lean_kernel
def _facing(work: Array, beams: int, pose: Pose, motion: Pose) -> float:
    """The information of the end points that a motion takes off their walls, by more than a normal's error."""
    total = 0.0
    for b in range(beams):
        x = motion[0] - motion[2] * (work[icp.POINT_Y + b] - pose[1])
        y = motion[1] + motion[2] * (work[icp.POINT_X + b] - pose[0])
        off = (work[icp.NORMAL_X + b] * x + work[icp.NORMAL_Y + b] * y) ** 2
        total += work[icp.WEIGHT + b] * off if off > NORMAL_STD**2 * (x * x + y * y) else 0.0
    return total
