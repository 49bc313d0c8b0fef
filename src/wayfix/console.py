"""Notices and progress, both on standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

notices = logging.getLogger("wayfix")
"""Commands print `info` and above. A Python program sees warnings, unless it configures logging."""
_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """The warnings given within this block, each once. Another thread's count only if it shares this context."""
    warnings: list[str] = []
    token = _collectors.set((*_collectors.get(), warnings))
    try:
        yield warnings
    finally:
        _collectors.reset(token)


def _collect(record: logging.LogRecord) -> bool:
    """Note a warning, and print it unless it is a repeat, as when a log is read twice."""
    if record.levelno < logging.WARNING or not (collectors := _collectors.get()):
        return True
    message = record.getMessage()
    new = message not in collectors[0]
    for warnings in collectors:
        if message not in warnings:
            warnings.append(message)
    return new


notices.addFilter(_collect)


def progress(items: Iterable[T], description: str, total: float | None = None) -> Iterable[T]:
    """Pass `items` through, with a bar when standard error is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, total, console=Console(stderr=True), transient=True)
