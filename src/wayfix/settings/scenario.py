"""A scenario file: what `wayfix simulate` plays out."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from wayfix.core.scans import MAX_BEAMS
from wayfix.settings.localize import LaserSettings, MotionSettings
from wayfix.settings.section import Coordinate, Section

FORMAT_VERSION = 1
MAX_COMMANDS = 100_000

Size = Annotated[float, Field(gt=0, le=1e6)]
Rate = Annotated[float, Field(ge=1e-6, le=1000)]
Place = tuple[Coordinate, Coordinate, Coordinate]
Points = Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(max_length=MAX_COMMANDS)]
Shapes = Annotated[tuple[tuple[Coordinate, Coordinate, Coordinate, Coordinate], ...], Field(max_length=10_000)]


class World(Section):
    """A ROS map, or a walled floor with boxes and walls."""

    map: str | None = None
    """A ROS map's YAML file, relative to the scenario's folder."""
    size: tuple[Size, Size] | None = None
    """Width and height of the floor, whose lower left corner is at 0, 0 [m]."""
    boxes: Shapes = ()
    """x and y of one corner of each solid box, then of the opposite corner [m]."""
    walls: Shapes = ()
    """x and y of one end of each wall, then of its other end [m]."""
    wall_thickness: float = Field(0.1, gt=0, le=10)
    """Of each of `walls` [m]."""
    resolution: float = Field(0.05, ge=0.001, le=100)
    """The side of a cell of the drawn map [m]."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.map is not None and (drawn := sorted(self.model_fields_set - {"map"})):
            raise ValueError(f"a world with a map takes no {drawn[0]}")
        if self.map is None and self.size is None:
            raise ValueError("give either map, or size with any boxes and walls")
        return self


class Command(Section):
    """An arc, driven at a steady speed."""

    speed: float = Field(0.0, ge=-1000, le=1000)
    """Forward [m/s]."""
    turn_rate: float = Field(0.0, ge=-1000, le=1000)
    """Anticlockwise [rad/s]."""
    duration: Size
    """[s]."""


class Orders(Section):
    """Where to drive."""

    waypoints: Points = ()
    """x and y of places to visit. The robot turns on the spot towards each, then drives straight to it [m]."""
    commands: tuple[Command, ...] = Field((), max_length=MAX_COMMANDS)
    """Arcs to drive, in place of waypoints."""
    laps: int = Field(1, ge=1, le=MAX_COMMANDS)
    """How many times to go through the waypoints or commands."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.waypoints and self.commands:
            raise ValueError("give waypoints or commands, not both")
        if (count := self.laps * len(self.waypoints or self.commands)) > MAX_COMMANDS:
            raise ValueError(f"laps make {count:,} waypoints or commands, past the limit of {MAX_COMMANDS:,}")
        if self.laps > 1 and not count:
            raise ValueError("laps needs waypoints or commands beside it")
        return self


class RobotSettings(Orders):
    """A wheeled robot."""

    start: Place
    """x, y and yaw at time 0 [m, m, rad]."""
    speed: Rate = 0.5
    """Between waypoints [m/s]."""
    turn_rate: Rate = 0.8
    """At waypoints [rad/s]."""
    rate: Rate = 10.0
    """Scans and odometry readings a second [Hz]."""
    clock_offset: float = Field(0.0, ge=-10, le=10)
    """How far the odometry's clock is ahead of the rangefinders'. log.clock_offset undoes it [s]."""

    @model_validator(mode="after")
    def _has_orders(self) -> Self:
        if not (self.waypoints or self.commands):
            raise ValueError("give waypoints or commands")
        return self


class Kidnapping(Orders):
    """The robot is carried off, and odometry shows nothing. Without orders of its own, it goes on with those it had."""

    time: Size
    """When [s]."""
    to: Place
    """x, y and yaw at which it is put down [m, m, rad]."""


class Rangefinder(Section):
    """A lidar, or a few beams at any angles."""

    beams: int = Field(360, ge=1, le=MAX_BEAMS)
    """How many, evenly spread over the field of view."""
    fov_deg: float = Field(360.0, ge=0.1, le=360)
    """The field of view, centred on the mount's heading [deg]."""
    angles_deg: tuple[Annotated[float, Field(ge=-360, le=360)], ...] = Field((), max_length=MAX_BEAMS)
    """Each beam's angle, in place of beams and fov_deg [deg]."""
    range_max: float = Field(12.0, gt=0, le=10_000)
    """Anything further gives no return [m]."""
    range_min: float = Field(0.0, ge=0)
    """Anything nearer gives no reading [m]."""
    mount: Place = (0.0, 0.0, 0.0)
    """x, y and yaw on the base, as the bag states it [m, m, rad]."""
    mount_error: Place = (0.0, 0.0, 0.0)
    """The true mount less the stated one [m, m, rad]."""
    upside_down: bool = False
    """Whether its angles run clockwise, seen from above."""
    sweep_time: float = Field(0.0, ge=0, le=1)
    """How long a scan takes, while the robot moves on [s]."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.angles_deg and self.model_fields_set & {"beams", "fov_deg"}:
            raise ValueError("give angles_deg, or beams and fov_deg, not both")
        if any(b - a < 0.02 for a, b in pairwise(sorted(self.angles_deg))):
            raise ValueError("angles_deg must differ by 0.02 or more")
        if self.range_min >= self.range_max:
            raise ValueError("range_min must be under range_max")
        return self


class Person(Section):
    """A disc that the beams hit and the map lacks."""

    waypoints: Points = Field(min_length=1)
    """x and y of places to walk through, there and back again; with one, the person stands [m]."""
    speed: Rate = 1.0
    """[m/s]."""
    radius: float = Field(0.2, gt=0, le=10)
    """[m]."""


class Scenario(Section):
    """A world, a robot, and what happens to it."""

    format_version: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    """The version of this file's format."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the noise."""
    world: World | None = None
    robot: RobotSettings
    rangefinders: tuple[Rangefinder, ...] = Field(default_factory=lambda: (Rangefinder(),), min_length=1, max_length=64)
    kidnappings: tuple[Kidnapping, ...] = Field((), max_length=1000)
    people: tuple[Person, ...] = Field((), max_length=1000)
    motion: MotionSettings = Field(default_factory=MotionSettings)
    laser: LaserSettings = Field(default_factory=LaserSettings)

    @field_validator("rangefinders", "kidnappings", "people", mode="before")
    @classmethod
    def _one_or_many(cls, tables: Any) -> Any:
        """[people] is as good as one [[people]]."""
        return [tables] if isinstance(tables, dict) else tables
