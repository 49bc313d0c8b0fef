"""Where in a recording the scans and odometry are."""

from pydantic import Field

from wayfix.settings.section import Section
from wayfix.typedefs import Pose


class LogSettings(Section):
    """Topics, frames and the laser's mount. What is not set is found from the log."""

    scan_topics: tuple[str, ...] | None = None
    """The LaserScan topic of each laser to use."""
    odometry_topic: str | None = None
    """An Odometry topic, or a tf topic to take odometry from."""
    gyro: bool = False
    """Fuse the bag's IMU with the wheels, and use that as odometry."""
    odometry_frame: str | None = None
    """The fixed frame of odometry."""
    base_frame: str | None = None
    """The robot's frame, whose pose is estimated."""
    mount: Pose | None = None
    """The laser's x, y and yaw on the base, in place of the log's own [m, m, rad]."""
    upside_down: bool | None = None
    """Whether the laser is upside down, in place of what the log says."""
    range_min: float | None = Field(None, ge=0)
    """Leave out nearer readings, such as those of the robot's own body [m]."""
    range_max: float | None = Field(None, gt=0)
    """Leave out farther readings, such as those of the floor [m]."""
    clock_offset: float = 0.0
    """Added to a scan's stamp to find its odometry [s]."""
