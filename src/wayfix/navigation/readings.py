"""A fix as the filter takes it. A log and a live run both make theirs here, so that they agree to the last bit."""

from typing import NamedTuple

import numpy as np

from wayfix.geometry.geodesy import LocalFrame
from wayfix.typedefs import Coordinates, Real


class FixErrors(NamedTuple):
    """Standard deviations, and the HDOP. NaN where none is stated."""

    std: Real
    alt_std: Real
    velocity_std: Real
    hdop: Real


def is_on_earth(lat: float, lon: float) -> bool:
    return abs(lat) <= 90 and abs(lon) <= 360


def gps_columns(frame: LocalFrame, place: Coordinates, velocity: Coordinates, errors: FixErrors) -> tuple[Real, ...]:
    """From latitude, longitude and height, and a velocity along the east and north of that place."""
    east, north, turn = frame.project(place[0], place[1])
    sin, cos = np.sin(turn), np.cos(turn)
    on_plane = cos * velocity[0] + sin * velocity[1], cos * velocity[1] - sin * velocity[0]
    return east, north, place[2], *on_plane, velocity[2], *errors


def position_columns(place: Coordinates, std: Real, usual_std: float) -> tuple[Real, ...]:
    std = np.where(np.greater(std, 0), std, usual_std)
    return place[0], place[1], place[2], np.nan, np.nan, np.nan, *FixErrors(std, std, np.nan, np.nan)
