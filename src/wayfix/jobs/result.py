"""What every job returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import wraps
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from wayfix import __version__
from wayfix.console import collected_warnings
from wayfix.io.results import FORMAT_VERSION, publish, write_json
from wayfix.report.page import Page
from wayfix.settings.file import Settings, resolve
from wayfix.typedefs import Array, FilePath

if TYPE_CHECKING:
    import plotly.graph_objects as go

FOOTER_LETTERS = 300
P = ParamSpec("P")
R = TypeVar("R", bound="Result")


def paths_among(*sources: object) -> tuple[Path, ...]:
    """Those of a job's arguments that are files, for `Result.inputs`."""
    return tuple(Path(source) for source in sources if isinstance(source, str | PathLike))


def pose_columns(t: Array, poses: Array, covariances: Array) -> dict[str, Array]:
    """The columns that estimates.csv has for any robot on a map."""
    x, y, yaw = poses.T
    position = {"var_x": covariances[:, 0, 0], "cov_xy": covariances[:, 0, 1], "var_y": covariances[:, 1, 1]}
    return {"t": t, "x": x, "y": y, "yaw": yaw, **position, "var_yaw": covariances[:, 2, 2]}


@dataclass(kw_only=True, repr=False, eq=False)
class Result(ABC):
    """A job's arrays, with its summary, pictures and files.

    >>> demo("thermometer").save("out", report=False)
    >>> sorted(path.name for path in Path("out").glob("s*"))
    ['settings.toml', 'summary.json']
    """

    summary: dict[str, Any]
    """What summary.json holds. Every job's has its `verdict`, whether it is `trusted`, and its `warnings`."""
    settings: Settings
    """As resolved: passing them back repeats the run exactly."""
    inputs: tuple[Path, ...] = ()
    """The files that the job read, which `save` never overwrites."""
    _data_files: tuple[Path, ...] | None = field(default=None, init=False)
    """Those that the report names. Settings are left out, so that a run from the saved ones gives the same page."""

    @property
    @abstractmethod
    def sections(self) -> tuple[str, ...]:
        """The sections of the settings that the job uses."""

    @abstractmethod
    def lines(self) -> list[str]:
        """What the command prints. The last line is the verdict."""

    @abstractmethod
    def page(self) -> Page:
        """The job's own part of the report. Its first figure is the main one."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Write the job's own files into an empty folder."""

    def conclude(self, warnings: Iterable[str] = ()) -> None:
        """Put the verdict in the summary, and add `warnings`. Unless it says, a run with no doubts is trusted."""
        summary = self.summary
        summary["trusted"] = bool(summary.get("trusted", not summary.get("doubts")))
        summary["verdict"] = self.lines()[-1]
        summary["warnings"] = list(dict.fromkeys([*warnings, *summary.get("warnings", ())]))

    def report(self) -> Page:
        """The page of report.html, which opens with the verdict and the warnings."""
        self.conclude()
        page = self.page().conclude(self.summary["verdict"], self.summary["trusted"], self.summary["warnings"])
        files = self.inputs if self._data_files is None else self._data_files
        names = ", ".join(dict.fromkeys(path.name for path in files))
        page.footer = f"Made by wayfix {__version__}" + (f" from {shorten(names, FOOTER_LETTERS)}." if names else ".")
        return page

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def figure(self) -> "go.Figure":
        """The report's main figure, for a notebook or for further drawing."""
        return self.page().main_figure().to_plotly()

    def save(self, folder: FilePath, *, report: bool = True) -> None:
        """Write the job's files, summary.json, settings.toml and report.html: all of them or none."""
        earlier = Path(folder, "settings.toml")

        def write_all(stage: Path) -> None:
            with collected_warnings() as warnings:
                self.write(stage)
            self.conclude(warnings)
            write_json(stage / "summary.json", {"format_version": FORMAT_VERSION, **self.summary})
            text = self.settings.to_toml(self.sections)
            # A settings file that drove this run from inside its folder already repeats it; keep its comments.
            drove_it = earlier.resolve() in [path.resolve() for path in self.inputs]
            if not (drove_it and resolve(earlier).to_toml(self.sections) == text):
                (stage / "settings.toml").write_text(text, encoding="utf-8")
            if report:
                self.report().save(stage / "report.html")

        publish(Path(folder), write_all, self.inputs)


def concluded(job: Callable[P, R]) -> Callable[P, R]:
    """Have a job's summary hold its verdict, and whatever it warned of as it ran."""

    @wraps(job)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        with collected_warnings() as warnings:
            result = job(*arguments, **options)
        result.conclude(warnings)
        result._data_files = tuple(path for path in result.inputs if path not in paths_among(options.get("settings")))
        return result

    return run
