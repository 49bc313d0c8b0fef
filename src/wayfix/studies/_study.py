"""What a study returns."""

from dataclasses import dataclass
from typing import Any

from wayfix.jobs.result import Result
from wayfix.report.page import Page


@dataclass(frozen=True)
class Study:
    page: Page
    summary: dict[str, Any]
    """The figures of summary.json."""
    lines: list[str]
    """What the command prints. The last is the verdict: a sentence that stands alone."""
    sections: tuple[str, ...] = ()
    """The sections of the settings that the study uses, beside its own options."""
    runs: tuple[Result, ...] = ()
    """The jobs' results that it shows as sound. If one is not trusted, neither is the study."""
