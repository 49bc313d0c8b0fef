"""How far a pose can be trusted, and why."""

from enum import Enum
from typing import NamedTuple

from wayfix.core.status import Status
from wayfix.typedefs import Array, Pose

SURE = 0.9
"""The confidence that a robot can act on."""


class Cause(Enum):
    """Why a pose is not `tracking`.

    >>> Cause.BLIND.value
    'the laser had almost no returns'
    """

    NONE = ""
    SEARCHING = "no start was given, and no place that fits had yet been found"
    BAD_START = "the scan does not fit the map at the given start"
    AMBIGUOUS = "other places on the map fit the scans about as well"
    BLIND = "the laser had almost no returns"
    FEATURELESS = "the walls in sight do not fix the position, as along a bare corridor"
    KIDNAPPED = "the scan suddenly stopped fitting, as when the robot is moved or the laser is covered"
    GAP = "the log has a gap"
    FROZEN = "the laser was frozen: it repeated one scan while the robot moved"
    POOR_FIT = "the scans fit poorly: the place has changed or is not on the map, or the wheels slipped"
    AGAINST_ODOMETRY = "the scans move against odometry, as if the laser faced another way"


class Estimate(NamedTuple):
    """One scan's answer: the base's pose in the map's frame, in metres and radians, with its 3 × 3 covariance.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> scan = next(iter(run.log))
    >>> estimate = Localizer(run.map, scan.laser, start=run.start).step(scan.t, scan.odometry, scan.ranges)
    >>> estimate.status, estimate.covariance.shape
    ('tracking', (3, 3))
    """

    t: float
    pose: Pose
    """The robot's base in the map's frame."""
    covariance: Array
    """Of x, y and yaw, shape (3, 3)."""
    status: Status
    cause: Cause
    """Why the status is not "tracking"."""
    fit: float
    """The share of the scan that ended on a wall at the last update; NaN while the laser is blind."""
    misfit: float
    """0 for a perfect scan, to 1 for a hopeless one; it also counts beams that pass through walls."""
    confidence: float
    """The probability that the robot is within 1 m of `pose`. The status is "tracking" from 0.9 up."""
