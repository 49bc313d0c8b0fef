"""The flags that every command has, and how every command ends."""

import math
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from wayfix.console import collected_warnings
from wayfix.errors import InputError

if TYPE_CHECKING:
    from wayfix.jobs.result import Result

Numbers = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
"""A flag such as `--start -1,2,0`; read it with `numbers`."""


def numbers(given: str | None, flag: str, form: str) -> Any:
    """The tuple that a flag of the form "X,Y,YAW" holds, or None if it was not given."""
    if given is None:
        return None
    try:
        values = tuple(float(part) for part in given.strip(" ()[]").split(","))
    except ValueError:
        values = ()
    if len(values) != len(form.split(",")) or not all(map(math.isfinite, values)):
        raise InputError(f"{flag} takes {form}, as numbers with commas between, not {given!r}")
    return values


@Parameter(name="*", group="Every command")
@dataclass(frozen=True, kw_only=True)
class Common:
    out: Path | None = None
    """Folder for the results; wayfix-out/COMMAND if not given."""
    seed: int | None = None
    """Seed of every random draw; 0 if not given."""
    threads: int | None = None
    """Threads to use; all cores if not given."""
    settings: Path | None = None
    """A settings.toml, or a Nav2 parameter file. Flags override it."""
    set: tuple[str, ...] = ()
    """Change one setting, as SECTION.KEY=VALUE. May be repeated."""
    no_report: bool = False
    """Write no report.html."""

    def changes(self) -> dict[str, Any]:
        """The pairs of `--set`. A value is TOML, or else a bare word."""
        changes = {}
        for pair in self.set:
            key, equals, value = (part.strip() for part in pair.partition("="))
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, not {pair!r}")
            try:
                changes[key] = tomllib.loads(f"value = {value}")["value"]
            except tomllib.TOMLDecodeError:
                changes[key] = value
        return changes

    def run(self, command: str, job: Callable[..., "Result"], *inputs: Any, **options: Any) -> "Result":
        """Call `job` with these flags as its `settings`, `seed` and `threads`; save its result and print its lines.

        The option `changes` holds settings that the command has flags for, and the job no arguments.
        """
        from wayfix.io.results import check_writable
        from wayfix.numerics.threads import thread_count
        from wayfix.settings.file import resolve

        folder = self.out or Path("wayfix-out", command)
        # Refuse before long work, not after.
        names = ["summary.json"] if self.no_report else ["summary.json", "report.html"]
        # A settings file that drives the run from inside its folder is kept as it is.
        if not (self.settings and realpath(self.settings) == realpath(folder / "settings.toml")):
            names.append("settings.toml")
        check_writable(folder, names)
        with collected_warnings() as warnings:
            settings = resolve(resolve(self.settings, self.changes()), options.pop("changes", None))
            result = job(*inputs, settings=settings, seed=self.seed, threads=thread_count(self.threads), **options)
        result.conclude(warnings)
        if self.settings:
            result.inputs += (self.settings,)
        result.save(folder, report=not self.no_report)
        print(f"Results: {folder}" if self.no_report else f"Report: {folder / 'report.html'}")
        print(*result.lines(), sep="\n")
        return result


@Parameter(name="*", group="Reading a laser log")
@dataclass(frozen=True, kw_only=True)
class ScanFlags:
    """For a command that takes only the laser from a log."""

    scan_topic: tuple[str, ...] | None = None
    """The LaserScan topic; repeat it for two lasers."""
    odom_topic: str | None = None
    """An Odometry topic, or /tf."""
    odom_frame: str | None = None
    """The fixed frame of odometry."""
    base_frame: str | None = None
    """The robot's frame."""
    min_range: float | None = None
    """Leave out nearer readings, in metres."""
    max_range: float | None = None
    """Leave out farther readings, in metres."""

    def changes(self) -> dict[str, object]:
        return {
            "log.scan_topics": self.scan_topic,
            "log.odometry_topic": self.odom_topic,
            "log.odometry_frame": self.odom_frame,
            "log.base_frame": self.base_frame,
            "log.range_min": self.min_range,
            "log.range_max": self.max_range,
        }


@Parameter(name="*", group="Reading a laser log")
@dataclass(frozen=True, kw_only=True)
class LogFlags(ScanFlags):
    mount: Numbers = None
    """The laser's X,Y,YAW on the base, in place of the log's own."""
    gyro: bool | None = None
    """Fuse the bag's IMU with the wheels, and use that as odometry."""

    def changes(self) -> dict[str, object]:
        return super().changes() | {"log.mount": numbers(self.mount, "--mount", "X,Y,YAW"), "log.gyro": self.gyro}


DEFAULTS, AS_RECORDED = Common(), LogFlags()
