"""`wayfix demo`: the main job on a built-in building, or a named study."""

import ast
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from wayfix import studies
from wayfix.errors import InputError, way_out
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.report.page import Page
from wayfix.settings.file import SettingsSource, resolve
from wayfix.settings.section import validated
from wayfix.studies._study import Study


@dataclass(kw_only=True, repr=False, eq=False)
class StudyResult(Result):
    """What `demo` returns for a named study: its figures in `summary`, and its page.

    >>> demo("thermometer").report().html().startswith("<!")
    True
    """

    study: Study

    @property
    def sections(self) -> tuple[str, ...]:
        return ("study", *self.study.sections)

    def lines(self) -> list[str]:
        *lines, verdict = self.study.lines
        doubts = [run.summary["verdict"] for run in self.study.runs if not run.summary["trusted"]]
        return [*lines, " ".join([verdict, *(doubt for doubt in dict.fromkeys(doubts) if doubt not in verdict)])]

    def page(self) -> Page:
        return self.study.page

    def write(self, folder: Path) -> None:
        """A study has no files beyond those that every result has."""


def list_studies() -> dict[str, str]:
    """Each study's name and what it shows, read without importing it."""
    folder = Path(studies.__file__).parent
    sources = {found.name: folder / f"{found.name}.py" for found in pkgutil.iter_modules([str(folder)])}
    return {
        name.replace("_", "-"): str(ast.get_docstring(ast.parse(source.read_bytes()))).splitlines()[0]
        for name, source in sources.items()
        if not name.startswith("_")
    }


@concluded
def demo(
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Result:
    """Run the study `name`, with `options` in place of its defaults. With no name, localize a simulated robot.

    >>> demo().summary["rmse"] < 0.01
    True
    """
    inputs = paths_among(settings)
    settings = resolve(settings, {"seed": seed})
    if name is None:
        from wayfix.jobs.tour import tour

        if options:
            raise InputError(f"unknown setting {next(iter(options))}; settings go by SECTION.KEY, such as filter.beams")
        return replace(tour(settings, threads), inputs=inputs)
    known = list_studies()
    if name not in known:
        raise InputError(f"there is no study {name}; {way_out(name, known)}")
    module = import_module(f"{studies.__name__}.{name.replace('-', '_')}")
    chosen = validated(module.Options, settings.study | dict(options or {}), f"study {name}")
    study = module.run(chosen, settings, threads)
    settings = settings.model_copy(update={"study": chosen.model_dump(mode="json", exclude_none=True)})
    summary = study.summary | {"trusted": all(run.summary["trusted"] for run in study.runs)}
    return StudyResult(summary=summary, settings=settings, inputs=inputs, study=study)
