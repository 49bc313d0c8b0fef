"""Settings of lidar localization."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wayfix.settings.section import Section
from wayfix.typedefs import Pose

MAX_PARTICLES = 10_000_000
Spread = Annotated[float, Field(ge=0, le=1000)]
ParticleCount = Annotated[int, Field(ge=1, le=MAX_PARTICLES)]


class StartSettings(Section):
    """Where the robot is at the first reading."""

    pose: Pose | None = None
    """x, y and yaw in the map's frame [m, m, rad]."""
    position_std: Spread = 0.2
    """How far off the position may be [m]."""
    yaw_std: Spread = 0.1
    """How far off the heading may be [rad]."""
    method: Literal["search", "uniform", "initialpose"] = "search"
    """With no pose: search the map, spread a uniform cloud over free space, or read the bag's /initialpose."""


class MotionSettings(Section):
    """How odometry errs. Variance grows with the distance driven and the angle turned, whatever the odometry's rate."""

    model: Literal["differential", "omnidirectional", "velocity"] = "differential"
    """Turn, drive, turn; a step in any direction; or an arc."""
    along_std: Spread = 0.07
    """Error along the way, per square root of a metre driven [m/√m]."""
    across_std: Spread = 0.06
    """Error across the way, per square root of a metre driven [m/√m]."""
    yaw_std: Spread = 0.1
    """Heading error per square root of a metre driven [rad/√m]."""
    turn_std: Spread = 0.12
    """Heading error per square root of a radian turned [rad/√rad]."""
    turn_slip_std: Spread = 0.05
    """Position error per square root of a radian turned [m/√rad]."""
    slip_chance: float = Field(0.1, ge=0, le=1)
    """The chance that a step is wholly wrong, as when wheels spin, wherever the scans cannot check it."""
    distance_scale: float = Field(1.0, gt=0)
    """True over reported distance."""
    turn_scale: float = Field(1.0, gt=0)
    """True over reported turn."""
    turn_bias: float = 0.0
    """The turn that odometry misses for each metre driven forward [rad/m]."""


class LaserSettings(Section):
    """How ranges err: the four-part beam model of Probabilistic Robotics, section 6.3."""

    range_std: float = Field(0.03, gt=0, le=100)
    """Noise of a reading that hits the wall it should. Filters add the map's resolution to it [m]."""
    hit_weight: float = Field(0.85, ge=0)
    """Share of readings that hit the mapped wall. The four weights are scaled to sum to 1."""
    short_weight: float = Field(0.05, ge=0)
    """Share cut short by something that the map lacks."""
    max_weight: float = Field(0.05, ge=0)
    """Share with no return."""
    random_weight: float = Field(0.05, ge=0)
    """Share with no explanation."""
    short_decay: float = Field(0.3, gt=0)
    """How quickly short readings grow rarer with range [1/m]."""

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if self.hit_weight + self.short_weight + self.max_weight + self.random_weight == 0:
            raise ValueError("hit_weight, short_weight, max_weight and random_weight cannot all be 0")
        return self


class FilterSettings(Section):
    """The particle filter."""

    sensor_model: Literal["field", "beam"] = "field"
    """Score end points on a likelihood field, or cast rays for the beam model."""
    particles: ParticleCount | None = None
    """A fixed count, in place of the adaptive one."""
    min_particles: ParticleCount = 300
    """The least that the adaptive count may be."""
    max_particles: ParticleCount = 5000
    """The most that the adaptive count may be."""
    kld_error: float = Field(0.03, gt=0, le=1)
    """The Kullback-Leibler distance from the true belief that the adaptive count allows."""
    resampling: Literal["low-variance", "multinomial"] = "low-variance"
    """One comb over the weights, or the textbook's independent draws with replacement."""
    beams: int = Field(60, ge=1, le=100_000)
    """Beams of a scan that weigh the particles."""
    independent_beams: float = Field(25.0, gt=0)
    """How many independent readings those beams count as. Neighbours share their errors."""
    update_distance: Spread = 0.1
    """Driving this far brings a full update [m]."""
    update_turn: Spread = 0.1
    """Turning this far brings a full update [rad]."""
    estimate: Literal["matched", "mean", "median", "density"] = "matched"
    """The dominant mode's mean matched to each scan; that mean alone; the geometric median; or the density's peak."""
    recovery: bool = True
    """Search the map again when scans stop fitting."""
    every_scan: bool = False
    """Run a full update at each scan, moving or not."""
    smooth: bool = False
    """Use the whole log for every pose."""
