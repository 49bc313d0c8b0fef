"""Settings of a batch, and the file that lists its jobs."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from wayfix.settings.section import Section

Share = Annotated[float, Field(ge=0, le=1)]


class BatchSettings(Section):
    """Many runs. The tolerances say how much worse than in an earlier batch a run may be."""

    error_tolerance: float = Field(0.1, ge=0)
    """The share by which the RMSE may grow."""
    least_error: float = Field(0.005, ge=0)
    """A rise of the RMSE under this is never worse [m]."""
    lost_tolerance: Share = 0.005
    """By how much the share of the time that the robot is lost may grow."""
    tracking_tolerance: Share = 0.05
    """By how much the share of the time that it is tracking may fall."""
    fit_tolerance: Share = 0.03
    """By how much the share of end points on a wall may fall."""
    hota_tolerance: float = Field(1.0, ge=0, le=100)
    """By how many points the HOTA of many objects' tracks may fall."""
    timeout: float = Field(10.0, gt=0, le=86_400)
    """How long to wait for a scheduler to answer, and then for its first worker [s]."""
    changes: dict[str, Any] = Field(default_factory=dict)
    """Settings for every run, by SECTION.KEY. Those given to the command are recorded here."""


class Entry(Section):
    """One `[[jobs]]` table. Any other key is an argument of the job's Python function."""

    model_config = ConfigDict(extra="allow")

    job: str = "localize"
    name: str | None = None
    """Tells apart entries that run one job on the same inputs."""
    settings: str | None = None
    """A settings file."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Changes to the settings."""
    grid: dict[str, Any] = Field(default_factory=dict)
    """Lists of values for settings or arguments. Every combination is run."""
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(min_length=1)] | None = None
    save: Literal["nothing", "bad", "files", "report"] = "bad"
    """What runs keep in folders of their own. Doubtful and failed ones keep all, unless this is "nothing"."""


class JobsFile(Section):
    format_version: int = Field(1, ge=1, le=1)
    jobs: list[Entry] = Field(min_length=1)
