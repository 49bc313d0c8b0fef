"""Settings: localization from known landmarks."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from wayfix.settings.localize import ParticleCount, Spread
from wayfix.settings.section import Section

Name = Annotated[str, BeforeValidator(str)]
Positive = Annotated[float, Field(gt=0, le=1000)]


class LandmarkSettings(Section):
    """Localization from known landmarks. A constant of the robot that is left out is learned from the log."""

    filter: Literal["ukf", "ekf", "particle", "none"] = "ukf"
    """The estimator; none is dead reckoning."""
    smooth: bool = False
    """Use the whole log for every pose."""
    robot: int | None = Field(None, ge=0)
    """Which robot of an MRCLAM folder."""
    start_time: float | None = None
    """The log's time at which the start pose holds; that of the first odometry if left out [s]."""
    particles: ParticleCount = 2000
    """How many particles the particle filter has."""
    learn: bool = True
    """Learn the constants that are left out. If false, they are those of an ideal robot, with generous noise."""
    gate: float = Field(0.99, ge=0.5, le=1)
    """A sighting outside the region that holds this share of honest ones is an outlier; with 1, none is."""
    outliers: Literal["soften", "reject"] = "soften"
    """Weigh an outlier less the further off it is, or drop it."""
    ignore: tuple[Name, ...] = ()
    """Landmarks whose sightings are not used."""
    max_range: Positive | None = None
    """Sightings from further away are not used [m]."""
    max_ranges: dict[Name, Positive] = Field(default_factory=dict)
    """The same for single landmarks, by name [m]."""

    distance_scale: Positive | None = None
    """True over reported distance."""
    turn_drag: float | None = None
    """Distance that the robot loses for each radian that it turns [m/rad]."""
    turn_scale: Positive | None = None
    """True over reported turn."""
    turn_bias: float | None = None
    """The turn that odometry misses for each metre driven forward [rad/m]."""
    odometry_lag: float | None = Field(None, ge=0)
    """How long the robot takes to follow its odometry, as when that is commanded velocity [s]."""
    along_std: Spread | None = None
    """Error along the way, per square root of a metre driven [m/√m]."""
    across_std: Spread | None = None
    """Error across the way, per square root of a metre driven [m/√m]."""
    yaw_std: Spread | None = None
    """Heading error per square root of a metre driven [rad/√m]."""
    turn_std: Spread | None = None
    """Heading error per square root of a radian turned [rad/√rad]."""
    position_drift_std: Spread = 0.0
    """Position error that grows with time, moving or not [m/√s]."""
    yaw_drift_std: Spread = 0.0
    """Heading error that grows with time, moving or not [rad/√s]."""
    slip_std: Spread | None = None
    """How far the robot may stray while its odometry has failed. With this and the next at 0, it never fails [m/√s]."""
    slip_yaw_std: Spread | None = None
    """How far it may turn then [rad/√s]."""

    sighting_delay: float | None = Field(None, ge=-60, le=60)
    """How long after a sighting was taken it is stamped, on the odometry's clock [s]."""
    sensor_x: float | None = None
    """How far the sensor is ahead of the point that the robot turns about [m]."""
    sensor_y: float | None = None
    """How far the sensor is to the left of that point [m]."""
    range_scale: Positive | None = None
    """Reported over true range."""
    range_offset: float | None = None
    """What the sensor adds to each range [m]."""
    range_depth: float | None = None
    """0 if the sensor reports distance; 1 if it reports depth, which is distance × cos(bearing)."""
    bearing_offset: float | None = None
    """What the sensor adds to each bearing [rad]."""
    bearing_stretch: float | None = None
    """Bearing error in proportion to sin(bearing), as from a wrong focal length [rad]."""
    bearing_bend: float | None = None
    """Bearing error in proportion to sin³(bearing), as from a lens's distortion [rad]."""
    range_std: Positive | None = None
    """Range noise at any range [m]."""
    range_share_std: Spread | None = None
    """Range noise that grows with range [m/m]."""
    bearing_std: Positive | None = None
    """Bearing noise [rad]."""
    error_memory: Spread | None = None
    """How long a sighting's error persists; repeats within this time count for less than one each [s]."""
    lasting_std: Spread | None = None
    """Position error that no number of sightings removes. It widens the ellipses, and leaves the poses alone [m]."""
