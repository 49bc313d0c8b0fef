"""Settings: tracking many objects."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from wayfix.core.detections import BANDS, FARTHEST, LEVELS
from wayfix.settings.landmarks import Name
from wayfix.settings.section import Section
from wayfix.typedefs import Pose

Amount = Annotated[float, Field(ge=1e-12, le=FARTHEST)]
AmountOrZero = Annotated[float, Field(ge=0, le=2 * FARTHEST)]
Counts = Annotated[list[Amount], Field(min_length=BANDS, max_length=BANDS)]
Evidence = Annotated[list[Annotated[float, Field(ge=-100, le=100)]], Field(min_length=LEVELS, max_length=LEVELS)]


class DetectorModel(Section):
    """One class of object, as one sensor sees it."""

    speed_std: Amount | None = None
    """How much each part of an object's velocity changes in a second [m/s/√s]."""
    start_speed_std: Amount | None = None
    """How fast an object may be moving when first seen [m/s]."""
    lifetime: Amount | None = None
    """How long an object lasts on average, if it stays in view [s]."""
    hidden_after: Amount | None = None
    """How long an object stays in clear sight on average [s]."""
    hidden_for: Amount | None = None
    """How long it then stays hidden [s]."""
    ghost_life: Amount | None = None
    """How long a ghost lasts: clutter that comes back at one place [s]."""
    mount: Pose | None = None
    """The sensor's x, y and yaw on the vehicle; zeros if left out [m, m, rad]."""
    period: Amount | None = None
    """The time between frames. A longer silence holds empty ones [s]."""
    min_range: AmountOrZero | None = None
    """Where the field of view begins [m]."""
    max_range: AmountOrZero | None = None
    """Where it ends [m]."""
    min_bearing: float | None = Field(None, ge=-7, le=7)
    """Its right edge [rad]."""
    max_bearing: float | None = Field(None, ge=-7, le=14)
    """Its left edge [rad]."""
    range_std: Amount | None = None
    """Noise along the line of sight, at the highest score [m]."""
    range_share_std: AmountOrZero | None = None
    """Such noise that grows with range [m/m]."""
    across_std: Amount | None = None
    """Noise across the line of sight, at the highest score [m]."""
    bearing_std: AmountOrZero | None = None
    """Such noise that grows with range [rad]."""
    weak_noise: Amount | None = None
    """How many times as large those noises are at the lowest score."""
    tail_degrees: Amount | None = None
    """Errors have Student's t distribution with so many degrees of freedom; fewer allow for wilder ones."""
    rate_std: Amount | None = None
    """Noise of the range rate [m/s]."""
    rate_spread: Amount | None = None
    """The usual speed along the line of sight of clutter and new objects [m/s]."""
    objects: AmountOrZero | None = None
    """How many objects are in view on average."""
    detection_chance: (
        Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=BANDS, max_length=BANDS)] | None
    ) = None
    """Of an object in clear sight, in each of 8 equal bands of range."""
    births: Counts | None = None
    """New objects in a frame, in each band."""
    ghosts: Counts | None = None
    """New ghosts in a frame, in each band."""
    clutter: Counts | None = None
    """Lone false detections in a frame, in each band."""
    score_edges: Annotated[list[float], Field(min_length=LEVELS - 1, max_length=LEVELS - 1)] | None = None
    """The 15 scores that part 16 levels."""
    score_evidence: Annotated[list[Evidence], Field(min_length=BANDS, max_length=BANDS)] | None = None
    """For each band and level, the logarithm of how much likelier such a score is for an object than for clutter."""

    @model_validator(mode="after")
    def _has_a_view(self) -> Self:
        for name in "range", "bearing":
            low, high = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if (low is None) != (high is None) or not (low is None or low < high):
                raise ValueError(f"give both min_{name} and a larger max_{name}, or neither")
        return self

    def fields(self) -> dict[str, Any]:
        return {name: value for name in DetectorModel.model_fields if (value := getattr(self, name)) is not None}


class ClassModel(DetectorModel):
    sensors: dict[Name, DetectorModel] = Field(default_factory=dict)
    """Any of the keys above for one named sensor, as in [tracker.sensors.radar]."""


class TrackerSettings(ClassModel):
    """Tracking many objects. A constant that is left out is learned from the log, for each class and sensor."""

    classes: dict[Name, ClassModel] = Field(default_factory=dict)
    """Those for one class, as in [tracker.classes.car] or [tracker.classes.car.sensors.radar]. The narrowest wins."""
    ego_delay: float | None = Field(None, ge=-FARTHEST, le=FARTHEST)
    """How much later an ego pose is stamped than a frame of the same instant. A `Tracker` ignores it [s]."""
    learn: bool = True
    """Learn by tracking. If false, only the view and the scale of the scores come from the log."""
    only: tuple[Name, ...] = ()
    """The classes to track and to score; all, if empty."""
    match_distance: Amount = 2.0
    """In scoring, a track so far from a label has nothing in common with it [m]."""

    def given(self, kind: str, sensor: str) -> dict[str, Any]:
        """The constants that hold for a class and a sensor. Either name may be empty."""
        own = self.classes.get(kind)
        tables = [self, self.sensors.get(sensor), own, own and own.sensors.get(sensor)]
        return {name: value for table in tables if table for name, value in table.fields().items()}

    def including(self, learned: dict[tuple[str, str], dict[str, Any]]) -> dict[str, Any]:
        """These settings as tables, with more constants for some pairs of class and sensor."""
        tables = self.model_dump(exclude_unset=True)
        for (kind, sensor), fields in learned.items():
            named = kind or any(other for other, _ in learned)
            table = tables.setdefault("classes", {}).setdefault(kind, {}) if named else tables
            named = sensor or any(other for _, other in learned)
            (table.setdefault("sensors", {}).setdefault(sensor, {}) if named else table).update(fields)
        return tables
