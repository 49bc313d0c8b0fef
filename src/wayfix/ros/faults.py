"""A node goes on whatever comes, and says what was wrong without flooding its log."""

import logging
import re
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

from wayfix.console import notices
from wayfix.errors import InputError

SILENCE = 2.0
"""Seconds of ROS time without an estimate, after which the last status no longer holds."""
QUIET = 30.0
"""Seconds before a warning is repeated."""


class Survived:
    """A `with` block whose error becomes one line of the log. `what` names the input at hand."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        """There is nothing to set up."""

    def __exit__(self, kind: object, fault: BaseException | None, trace: TracebackType | None) -> bool:
        if isinstance(fault, InputError):
            notices.warning(str(fault))
        elif isinstance(fault, Exception):
            place = traceback.extract_tb(trace)[-1]
            where = f"{Path(place.filename).name}:{place.lineno}"
            notices.error(f"{self._what} is left out: {type(fault).__name__} at {where}: {fault}")
        return isinstance(fault, Exception)


class Throttle(logging.Filter):
    """Passes a warning once in a while. Those that differ only in their numbers count as one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock, self._said = clock, dict[str, float]()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        now, kind = self._clock(), re.sub(r"(?<!\w)-?(\d[\d.,e+-]*|nan\b|inf\b)", "", record.getMessage())
        if kind in self._said and now - self._said[kind] < QUIET:
            return False
        self._said = {other: t for other, t in self._said.items() if now - t < QUIET} | {kind: now}
        return True
