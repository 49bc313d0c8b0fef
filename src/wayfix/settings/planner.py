"""Settings: planning and surveying."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from wayfix.settings.section import Section

MAX_NODES, MAX_TRIALS = 100_000, 10_000
Objective = Literal["safe", "goal", "worst", "shortest"]
Length = Annotated[float, Field(ge=0, le=100)]
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]


class Optics(NamedTuple):
    """What a sensor can see."""

    range: float
    fov_deg: float
    beams: int
    rate: float


PRESETS = {
    "hokuyo": Optics(4.0, 240.0, 683, 10.0),
    "sick": Optics(80.0, 180.0, 181, 10.0),
    "sonar": Optics(5.8, 15.0, 1, 10.0),
    "camera": Optics(8.0, 70.0, 1, 10.0),
}


class PlannerSettings(Section):
    """Planning and surveying. The robot's drift is in [motion], its range noise in [laser], its prior in [start]."""

    start: tuple[Coordinate, Coordinate] | None = None
    """Where the route begins, in the map's frame [m, m]."""
    goal: tuple[Coordinate, Coordinate] | None = None
    """Where it ends [m, m]."""
    objective: Objective = "safe"
    """The shortest safe route; the least uncertainty at the goal; the least worst uncertainty; or the shortest."""

    vehicle: Literal["wheeled", "quadrotor"] = "wheeled"
    """A wheeled robot faces the way it drives. A quadrotor chooses where to look."""
    radius: Length = 0.2
    """The radius of the circle that holds the robot [m]."""
    speed: float = Field(0.5, gt=0, le=100)
    """With the sensor's rate, this sets how far apart scans are [m/s]."""

    sensor: Literal["hokuyo", "sick", "sonar", "camera"] = "hokuyo"
    """The preset that fills in range, fov_deg, beams and rate. A camera gives bearings to landmarks."""
    range: float | None = Field(None, gt=0, le=1000)
    """How far the sensor sees [m]."""
    fov_deg: float | None = Field(None, gt=0, le=360)
    """Its field of view, centred on the robot's heading [°]."""
    beams: int | None = Field(None, ge=1, le=100_000)
    """Readings in a scan."""
    rate: float | None = Field(None, ge=0.01, le=10_000)
    """Scans a second [Hz]."""
    bearing_std: float = Field(0.02, gt=0, le=1)
    """Noise of a bearing to a landmark [rad]."""

    max_std: float = Field(0.18, gt=0, le=100)
    """The most position uncertainty, as the root of var_x + var_y, that is safe [m]."""
    deviations: float = Field(2.5, gt=0, le=100)
    """How many deviations towards a wall must fit between it and the robot, beyond the margin."""
    margin: Length = 0.06
    """What the robot's edge keeps from walls for its steering errors [m]."""
    room: Length = 0.35
    """A metre driven with less than this to a wall counts as up to two, except on the shortest route [m]."""

    sampling: Literal["sensor", "uniform"] = "sensor"
    """Put more nodes where the sensor gains more information, or spread them evenly."""
    nodes: int | None = Field(None, ge=1, le=MAX_NODES)
    """Nodes of the roadmap; if left out, 1.5 for each free square metre, from 1,000 to 10,000."""
    neighbours: int = Field(10, ge=1, le=50)
    """How many of its nearest nodes each node tries to reach."""
    step: float = Field(0.25, ge=0.01, le=100)
    """The least distance between scans that count as independent [m]."""

    trials: int = Field(20, ge=0, le=MAX_TRIALS)
    """Simulated drives of the planned route, and as many of the shortest."""
    arrival: float = Field(0.5, gt=0, le=100)
    """A drive arrives if it stops this near to the goal, having touched no wall [m]."""
    spacing: float = Field(0.25, ge=0.001, le=1000)
    """Between the points of a survey [m]."""

    @property
    def optics(self) -> Optics:
        """The preset, with what is stated in its place."""
        preset = PRESETS[self.sensor]
        return Optics(
            self.range or preset.range,
            self.fov_deg or preset.fov_deg,
            self.beams or preset.beams,
            self.rate or preset.rate,
        )
