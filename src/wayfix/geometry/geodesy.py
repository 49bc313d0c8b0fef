"""Latitude and longitude as metres on a plane."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from wayfix.typedefs import Real


@cache
def _wgs84() -> Any:
    from pyproj import Geod

    return Geod(ellps="WGS84")


@dataclass(frozen=True)
class LocalFrame:
    """The azimuthal equidistant plane about an origin in degrees, on WGS 84.

    Distance and bearing from the origin are exact, and there are no zones, so nothing jumps anywhere. Across the
    bearing, lengths grow by d²/6R²: 0.04% at 300 km.
    """

    lat: float
    lon: float

    def to_local(self, lat: Real, lon: Real) -> tuple[Any, Any]:
        """East and north in metres, for numbers or arrays."""
        return self.project(lat, lon)[:2]

    def project(self, lat: Real, lon: Real) -> tuple[Any, Any, Any]:
        """East and north, and the angle [rad] that turns a yaw on the plane into one from true east there."""
        bearing, onward, distance = _wgs84().inv(*self._origin(lat), lon, lat, return_back_azimuth=False)
        angle = np.radians(bearing)
        return distance * np.sin(angle), distance * np.cos(angle), np.radians(bearing - onward)

    def to_earth(self, east: Real, north: Real) -> tuple[Any, Any, Any]:
        """Latitude and longitude, and the angle [rad] that turns a yaw on the plane into one from true east there."""
        bearing = np.degrees(np.arctan2(east, north))
        lon, lat, onward = _wgs84().fwd(*self._origin(east), bearing, np.hypot(east, north), return_back_azimuth=False)
        return lat, lon, np.radians((bearing - onward + 180) % 360 - 180)

    def _origin(self, like: Real) -> tuple[Any, Any]:
        if isinstance(like, float):
            return self.lon, self.lat
        return np.full(np.shape(like), self.lon, float), np.full(np.shape(like), self.lat, float)
