"""The one page layout: a single HTML file that opens offline."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import numpy as np
import orjson
from numpy.typing import ArrayLike

from wayfix.errors import InputError
from wayfix.report.figure import Figure


class Link(NamedTuple):
    """A table's cell that opens another page, by its path from this one."""

    words: str
    path: str


class Page:
    """A report, built from the top down. All words are plain text: the template escapes them."""

    def __init__(self, title: str, lead: str = "") -> None:
        self.title, self.lead = title, lead
        self.verdict, self.trusted, self.footer = "", True, ""
        self.blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> Self:
        self.blocks.append({"kind": kind, **content})
        return self

    def heading(self, words: str) -> Self:
        return self._add("heading", words=words)

    def paragraph(self, words: str) -> Self:
        return self._add("paragraph", words=words)

    def warning(self, words: str) -> Self:
        return self._add("warning", words=words)

    def code(self, source: str) -> Self:
        return self._add("code", words=source)

    def facts(self, facts: Mapping[str, str]) -> Self:
        """A row of headline figures, each under its label."""
        return self._add("facts", facts=facts)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], times: Sequence[float] = ()) -> Self:
        """With `times`, a click on a row moves the page's time cursor there."""
        return self._add("table", header=header, rows=list(rows), times=list(times))

    def figures(
        self, *figures: Figure, caption: str = "", slider: Sequence[str] = (), start: int = 0, times: ArrayLike = ()
    ) -> Self:
        """Figures side by side. `slider` labels the stops that their animated traces share, from stop `start`.

        With the stops' `times`, the slider shares one cursor with the page's plots over time.
        """
        stops = {"slider": list(slider), "start": start, "times": np.asarray(times).tolist()}
        return self._add("figures", figures=figures, caption=caption, **stops)

    def conclude(self, verdict: str, trusted: bool, warnings: Iterable[str]) -> "Page":
        """This page, under a verdict and warnings. None of them is said twice."""
        page = Page(self.title, "" if self.lead.rstrip(".") == verdict.rstrip(".") else self.lead)
        page.verdict, page.trusted, warnings = verdict, trusted, list(warnings)
        for words in warnings:
            page.warning(words)
        for block in self.blocks:
            is_prose = block["kind"] in ("paragraph", "warning")
            if not (is_prose and (block["words"] in verdict or block["words"] in warnings)):
                page.blocks.append(block)
        return page

    def main_figure(self) -> Figure:
        for block in self.blocks:
            if block["kind"] == "figures":
                return block["figures"][0]
        raise InputError("this result has no figure: its report holds only words and tables")

    def save(self, path: Path) -> None:
        path.write_text(self.html(), encoding="utf-8", errors="replace")

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader
        from markupsafe import Markup

        templates = Environment(loader=PackageLoader("wayfix.report", "assets"), autoescape=True)
        templates.filters["plots"] = lambda block: Markup(_plots_json(block))
        templates.filters["quoted"] = quote
        templates.tests["link"] = lambda cell: isinstance(cell, Link)
        drawn = any(block["kind"] == "figures" for block in self.blocks)
        plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8") if drawn else ""
        return templates.get_template("page.html").render(page=self, plotly=Markup(plotly))


def _plots_json(block: Mapping[str, Any]) -> str:
    plots = [
        {"data": one.traces, "layout": one.layout, "frames": one.frames, "timed": one.timed} for one in block["figures"]
    ]
    content = {"plots": plots, "slider": block["slider"], "times": block["times"]}
    # No "<" survives, so no text can close the script element that holds this.
    return orjson.dumps(content, _packed, orjson.OPT_NON_STR_KEYS).decode().replace("<", "\\u003c")


def _packed(value: Any) -> Any:
    """Arrays in Plotly's binary form, as float32 wherever that loses nothing that a reader could see."""
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a figure cannot hold a {type(value).__name__}")
    if isinstance(value, np.generic) or value.ndim == 0 or value.size == 0 or value.dtype.kind not in "iuf":
        return value.tolist()
    far = value.dtype.itemsize > 4 and (np.abs(value[np.isfinite(value)]) > 1e4).any()
    kind = "u1" if value.dtype == np.uint8 else "f8" if far else "f4"
    packed = {"dtype": kind, "bdata": base64.b64encode(value.astype(f"<{kind}").tobytes()).decode()}
    return packed if value.ndim == 1 else {**packed, "shape": ",".join(map(str, value.shape))}
