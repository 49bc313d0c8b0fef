"""The report of a batch: its worst runs, and where on each map the robots get lost."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.maps.grid import OccupancyGrid
from wayfix.report import figure as style
from wayfix.report.figure import Figure, faded, map_figure, text
from wayfix.report.page import Link, Page
from wayfix.report.words import share
from wayfix.typedefs import Array

MOST_ROWS, MOST_FIGURES, MOST_GROUPS = 200, 6, 100
_Form = Callable[[float], str]
_KNOWN: dict[str, tuple[str, _Form]] = {
    "rmse": ("RMSE [m]", "{:.3f}".format),
    "seconds_lost": ("time lost [s]", "{:,.1f}".format),
    "tracking": ("tracking", share),
    "fit": ("scan fit", share),
    "duration": ("length [s]", "{:,.0f}".format),
}


@dataclass
class LostPlaces:
    """By the square metre, named by its lower left corner."""

    driven: dict[tuple[int, int], float] = field(default_factory=lambda: defaultdict(float))
    """How many runs tracked through it."""
    uncertain: dict[tuple[int, int], float] = field(default_factory=lambda: defaultdict(float))
    lost: dict[tuple[int, int], float] = field(default_factory=lambda: defaultdict(float))
    """Both are the seconds of the stretches that began there."""
    seconds_lost: float = 0.0
    """In all, with those before a robot was first found, which have no place."""


def label_names(table: Mapping[str, Array]) -> list[str]:
    """The columns that say which run a row is: job, input, seed, then the grid's."""
    return list(takewhile("status".__ne__, table))


def fleet_page(
    verdict: str,
    summary: Mapping[str, Any],
    table: Mapping[str, Array],
    maps: Sequence[tuple[str, OccupancyGrid, LostPlaces]],
    folder: Path,
) -> Page:
    """`folder` is where the paths of the runs' pages start from."""
    page, labels = Page("Batch", verdict), label_names(table)
    facts = {name.capitalize(): f"{summary[name]:,}" for name in ("runs", "failed", "doubtful")}
    facts |= {"Worse than before": f"{summary['worse']:,}"} if "worse" in summary else {}
    if "seconds_lost" in summary:
        facts |= {"Length of the logs": _time(summary["duration"]), "Time lost": _time(summary["seconds_lost"])}
    page.facts(facts)

    numeric = [name for name, column in table.items() if column.dtype != object]
    shown = {name: _KNOWN[name] for name in _KNOWN if name in table}
    if len(shown) < 3:  # another job's own figures
        shown |= {name: (name, "{:.5g}".format) for name in numeric[:MOST_FIGURES] if name not in shown}
    _add_runs(page, table, shown, folder)
    if maps:
        page.heading("Where the fleet gets lost")
    for name, grid, places in maps:
        if places.driven or places.lost or places.uncertain:
            page.figures(_lost_map(name, grid, places), caption=_lost_caption(places))
        else:
            page.paragraph(f"No robot was ever found on {name}, where {_time(places.seconds_lost)} were lost.")

    main = next(iter(shown))
    page.heading("Across the runs").figures(_ranking(table, main, shown[main][0]))
    if len(labels) > 3:
        _add_groups(page, table, [labels[0], *labels[3:]], shown)
    return page


def _ranking(table: Mapping[str, Array], name: str, title: str) -> Figure:
    rows = np.argsort(-table[name], kind="stable")[: np.isfinite(table[name]).sum()]
    figure = Figure(f"All runs by {title}", "runs, from the highest", title)
    figure.layout["xaxis"]["dtick"] = 1 if len(rows) < 10 else None
    figure.points(1 + np.arange(len(rows)), table[name][rows], colour=style.ESTIMATE, size=7)
    drawn = rows[figure.traces[-1]["x"] - 1]
    figure.traces[-1]["text"] = [text(f"{table['input'][row]}, seed {table['seed'][row]}") for row in drawn]
    return figure


def _add_runs(page: Page, table: Mapping[str, Array], shown: Mapping[str, tuple[str, _Form]], folder: Path) -> None:
    count, labels = len(table["run"]), label_names(table)
    words = [name for name in ("worse", "verdict", "note") if name in table and table[name].astype(bool).any()]
    rows = []
    for row in range(min(count, MOST_ROWS)):
        status, path = table["status"][row], table["page"][row]
        said = " ".join(f"Worse: {one}." if name == "worse" else one for name in words if (one := table[name][row]))
        figures = [_number(table[name][row], form) for name, (_, form) in shown.items()]
        opener = Link(status, (folder / path).as_posix()) if path else status
        rows.append([opener, *(_word(table[name][row]) for name in labels), said, *figures])
    page.heading("Runs, worst first")
    if len(rows) < count:
        page.paragraph(f"The first {len(rows)} of {count:,}; results.csv has them all.")
    page.table(["status", *labels, "verdict", *(title for title, _ in shown.values())], rows)
    if not table["page"].all():
        page.paragraph(
            'A status opens its run\'s page, if that was kept. With save = "report", every run keeps its own.'
        )


def _lost_caption(places: LostPlaces) -> str:
    said = []
    if places.lost or places.uncertain:
        said.append("A circle marks where a robot stopped tracking. Its area is the time until it tracked again.")
    if unplaced := round(places.seconds_lost - sum(places.lost.values()), 1):
        said.append(
            f"Of the {_time(places.seconds_lost)} lost on this map, {_time(unplaced)} have no place to mark, "
            "as the robot had not been found."
        )
    return " ".join(said) or "No robot lost its way here."


def _lost_map(name: str, grid: OccupancyGrid, places: LostPlaces) -> Figure:
    figure = map_figure(name, grid)
    most = max([*places.lost.values(), *places.uncertain.values(), 1.0])
    if places.driven:
        x, y = np.transpose(list(places.driven)) + 0.5
        figure.points(x, y, "driven", faded(style.SKY, 0.6), size=7, symbol="square")
    for label, seconds, colour in (("uncertain", places.uncertain, style.PURPLE), ("lost", places.lost, style.RED)):
        if seconds:
            (x, y), times = np.transpose(list(seconds)) + 0.5, np.array(list(seconds.values()))
            marker = {"color": faded(colour, 0.7), "size": np.maximum(44 * np.sqrt(times / most), 12)}
            hover = "%{customdata:.1f} s near %{x:.1f}, %{y:.1f}"
            figure.add(label, x=x, y=y, customdata=times, mode="markers", marker=marker, hovertemplate=hover)
    return figure


def _add_groups(
    page: Page, table: Mapping[str, Array], keys: list[str], shown: Mapping[str, tuple[str, _Form]]
) -> None:
    groups: dict[tuple[str, ...], list[int]] = {}
    for row in range(len(table["run"])):
        groups.setdefault(tuple(_word(table[key][row]) for key in keys), []).append(row)
    rows = []
    for labels, members in list(groups.items())[:MOST_GROUPS]:
        known = [table[name][members][np.isfinite(table[name][members])] for name in shown]
        means = [form(one.mean()) if len(one) else "" for one, (_, form) in zip(known, shown.values(), strict=True)]
        rows.append(
            [
                *labels,
                len(members),
                *(np.sum(table["status"][members] == bad) for bad in ("failed", "doubtful")),
                *means,
            ]
        )
    page.paragraph("Means over inputs and seeds, for each point of the grid:")
    page.table([*keys, "runs", "failed", "doubtful", *(title for title, _ in shown.values())], rows)


def _word(value: object) -> str:
    return "" if value is None else str(value)


def _number(value: float, form: _Form) -> str:
    return "" if np.isnan(value) else form(value)


def _time(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
