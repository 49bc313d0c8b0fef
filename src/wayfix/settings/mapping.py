"""Settings of mapping."""

from pydantic import Field

from wayfix.settings.section import Section


class MappingSettings(Section):
    """How a new map is drawn. A map that is brought up to date keeps its own cells and frame."""

    resolution: float = Field(0.05, ge=0.001, le=10)
    """The side of a cell [m]."""
    align: bool = True
    """Turn the map so that its main walls run along the axes. Otherwise x is the way that the robot first faced."""
