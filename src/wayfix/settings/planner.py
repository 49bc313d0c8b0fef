"""Settings: planning and surveying."""

import math
import re
from itertools import combinations
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from wayfix.settings.section import Coordinate, Offset, Section

MAX_NODES, MAX_TRIALS, MAX_CORNERS = 100_000, 10_000, 100


def _in_radians(yaw: float) -> float:
    if abs(yaw) > 2 * math.pi + 0.01:
        raise ValueError("this is more than a whole turn; give it in radians")
    return yaw


Objective = Literal["safe", "goal", "worst", "shortest"]
Length = Annotated[float, Field(ge=0, le=100)]
Yaw = Annotated[float, AfterValidator(_in_radians)]


def _corners(given: object) -> object:
    """Nav2 keeps a footprint as the text of a list. Two numbers are the length and width of a centred rectangle."""
    if isinstance(given, str):
        pairs = re.findall(r"[\[(]([^][()]*)[\])]", given)
        given = [pair.split(",") for pair in pairs] if len(pairs) > 1 else re.split("[,x×]", given.strip(" []()"))
    if isinstance(given, list | tuple) and len(given) == 2 and all(isinstance(n, str | int | float) for n in given):
        try:
            x, y = (float(side) / 2 for side in given)
        except ValueError:
            x = y = 0
        given = [(x, y), (-x, y), (-x, -y), (x, -y)] if min(x, y) > 0 else []
    if not isinstance(given, list | tuple) or not 3 <= len(given) <= MAX_CORNERS:
        raise ValueError(f"give 3 to {MAX_CORNERS} corners as [[x, y], ...], or LENGTH,WIDTH")
    return given


def _with_area(corners: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    sides = [(x - corners[0][0], y - corners[0][1]) for x, y in corners]
    if all(abs(a[0] * b[1] - a[1] * b[0]) < 1e-6 for a, b in combinations(sides, 2)):
        raise ValueError("its corners lie on one line")
    return corners


Corners = Annotated[tuple[tuple[Offset, Offset], ...], BeforeValidator(_corners), AfterValidator(_with_area)]


class Optics(NamedTuple):
    """What a sensor can see."""

    range: float
    fov_deg: float
    beams: int
    rate: float
    mount: tuple[float, float, float] = (0.0, 0.0, 0.0)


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
    start_yaw: Yaw | None = None
    """The way the robot faces at the start; if left out, along the route [rad]."""
    goal_yaw: Yaw | None = None
    """The way it must face at the goal; if left out, as it arrives [rad]."""
    map_frame: str = Field("map", min_length=1, max_length=200)
    """The frame_id in path.yaml."""
    objective: Objective = "safe"
    """The shortest safe route; the least uncertainty at the goal; the least worst uncertainty; or the shortest."""

    vehicle: Literal["wheeled", "quadrotor"] = "wheeled"
    """A wheeled robot faces the way it drives. A quadrotor chooses where to look."""
    radius: Length = 0.2
    """The radius of the circle that holds the robot, if it has no footprint [m]."""
    footprint: Corners | None = None
    """The corners of the robot's outline on its base, x forward and y left; or a rectangle's length and width [m]."""
    padding: Length = 0.0
    """Added to the radius, or to each corner's x and y away from the base's axes, as Nav2 does [m]."""
    speed: float = Field(0.5, gt=0, le=100)
    """With the sensor's rate, this sets how far apart scans are [m/s]."""

    sensor: Literal["hokuyo", "sick", "sonar", "camera"] = "hokuyo"
    """The preset that fills in range, fov_deg, beams and rate. A camera gives bearings to landmarks."""
    range: float | None = Field(None, gt=0, le=1000)
    """How far the sensor sees [m]."""
    fov_deg: float | None = Field(None, gt=0, le=360)
    """Its field of view, centred on the yaw of its mount [°]."""
    mount: tuple[Offset, Offset, Yaw] | None = None
    """Its x, y and yaw on the base; if left out, log.mount, or else the base's own [m, m, rad]."""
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
            self.mount or preset.mount,
        )
