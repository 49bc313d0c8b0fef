"""Settings: tracking one object from lidar and radar."""

from typing import Literal

from pydantic import Field

from wayfix.settings.landmarks import Positive
from wayfix.settings.localize import Spread
from wayfix.settings.section import Section


class TrackSettings(Section):
    """Tracking one object from lidar and radar. A noise that is left out is learned from the log."""

    filter: Literal["ukf", "ekf"] = "ukf"
    """The unscented or the extended Kalman filter."""
    model: Literal["ctrv", "cv"] = "ctrv"
    """The motion between manoeuvres: constant turn rate and speed, or constant velocity."""
    sensors: Literal["both", "lidar", "radar"] = "both"
    """Whose returns to use. The other's lines still get a row."""
    many: bool = False
    """Track many objects, under the section [tracker]. Of this section, only `smooth` then counts."""
    smooth: bool = False
    """Use the whole log for every row."""
    learn: bool = True
    """Learn the noises that are left out. If false, they take values that suit a bicycle or a slow car."""
    gate: float = Field(0.999, ge=0.5, le=1)
    """A return outside the region that holds this share of honest ones is an outlier; with 1, none is."""
    outliers: Literal["soften", "reject"] = "soften"
    """Weigh an outlier less the further off it is, or drop it."""
    speed_std: Spread | None = None
    """How much each part of the velocity changes in a second of steady motion [m/s/√s]."""
    yaw_rate_std: Spread | None = None
    """How much the yaw rate changes in a second [rad/s/√s]."""
    yaw_std: Spread | None = None
    """How much the heading changes in a second, beyond what the yaw rate says [rad/√s]."""
    manoeuvre_std: Spread | None = None
    """The usual acceleration in a manoeuvre, along each axis [m/s²]."""
    steady_time: float | None = Field(None, gt=0, le=1e9)
    """The usual time from one manoeuvre to the next [s]."""
    lidar_std: Positive | None = None
    """Noise of the lidar's x and y [m]."""
    range_std: Positive | None = None
    """Noise of the radar's range [m]."""
    bearing_std: Positive | None = None
    """Noise of the radar's bearing [rad]."""
    rate_std: Positive | None = None
    """Noise of the radar's range rate [m/s]."""
    rate_lag: float | None = Field(None, ge=-60, le=60)
    """How much older the range rate is than the range, as when the radar averages it over a frame [s]."""
    start_speed_std: Positive | None = None
    """How fast the object may be moving when first seen; 10, unless the log shows more [m/s]."""
