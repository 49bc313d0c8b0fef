"""The report of a map."""

from typing import Any

import numpy as np

from wayfix.evaluation.accuracy import Errors
from wayfix.mapping.checks import scan_agreement
from wayfix.mapping.finishing import FinishedMap
from wayfix.report import figure as style
from wayfix.report.accuracy import add_errors
from wayfix.report.figure import Figure, faded, map_figure
from wayfix.report.frames import held, moving, robot_outline
from wayfix.report.page import Page
from wayfix.report.words import share
from wayfix.typedefs import Array

REPLAY_STOPS, REPLAY_SIDE, TRAIL_POINTS, MOST_MARKS = 120, 700, 100, 100
LOG_COLOURS = style.BLUE, style.GREEN, style.PURPLE, style.SKY
DOUBTS = {
    "doubled_walls": ("doubled walls", "circle-open"),
    "open_loops": ("open loop", "square-open"),
    "weak_loops": ("weak loop", "diamond-open"),
    "blind_steps": ("after a blind stretch", "triangle-up-open"),
    "guessed_steps": ("distance guessed", "triangle-down-open"),
    "unchecked": ("distance by odometry alone", "hexagon-open"),
    "jumps": ("leap", "x"),
}
CLEAR, WALL = "rgba(0,0,0,0)", "#32363c"


def mapping_page(
    title: str, verdict: str, notes: list[str], built: FinishedMap, summary: dict[str, Any], errors: Errors | None
) -> Page:
    page = Page(title, verdict)
    for doubt in summary["doubts"]:
        page.warning(doubt)
    facts = {"Scans": f"{summary['scans']:,}", "Driven": f"{summary['distance']:,.0f} m"}
    facts |= {"Free floor": f"{summary['free_area']:,.0f} m²", "Loop closures": f"{summary['loops']:,}"}
    page.facts(facts | {"Readings on walls": share(summary["agreement"])})
    for note in notes:
        page.paragraph(note)
    caption = "A loop closure joins two times at which the robot saw one place. Click a name to hide or show it."
    page.figures(_overview(built, summary), caption=caption)
    if built.revision:
        caption = "What the logs did not see is as it was."
        page.heading("What changed").figures(_changes(built), caption=caption)
    add_growth(page, built)
    caption = "Dips are people, glass and doors, or scans that are out of place."
    page.heading("How well it agrees with itself").figures(_agreement(built, summary), caption=caption)
    if errors:
        add_errors(page, errors, built.track.t.min())
    rows = [_log_row(log) for log in summary["logs"]]
    return page.heading("What was read").table(["log", "scans", "starts at x, y, yaw", "inputs"], rows)


def _log_row(log: dict[str, Any]) -> tuple[str, ...]:
    start = "{:z.2f}, {:z.2f}, {:z.3f}".format(*log["start"]) if log["placed"] else "left out"
    choices = "; ".join(f"{what}: {choice}" for what, choice in log.get("choices", {}).items())
    return log["name"], f"{log['scans']:,}", start, choices


def _overview(built: FinishedMap, summary: dict[str, Any]) -> Figure:
    figure, track = map_figure("The map, and the way that the robot took", built.grid, height=760), built.track
    for index, log in enumerate(summary["logs"]):
        if log["placed"]:
            x, y = track.poses[track.logs == index, :2].T
            x[1:][np.hypot(np.diff(x), np.diff(y)) > 2.0] = np.nan
            figure.line(x, y, log["name"], LOG_COLOURS[index % len(LOG_COLOURS)], width=1.2)
    if len(track.loops):
        x, y = (
            np.column_stack([axis[track.loops], np.full(len(track.loops), np.nan)]).ravel()
            for axis in track.poses.T[:2]
        )
        marker = {"size": 4, "color": style.ORANGE}
        figure.add(
            "loop closures",
            x=x,
            y=y,
            mode="lines+markers",
            marker=marker,
            line={"color": faded(style.ORANGE, 0.5), "width": 1},
        )
    x, y, _ = np.transpose([log["start"] for log in summary["logs"] if log["placed"]])
    figure.points(x, y, "start", style.BLACK, size=12, symbol="star")
    for key, (name, symbol) in DOUBTS.items():
        if places := summary[key][:MOST_MARKS]:
            x, y = ([place[axis] for place in places] for axis in "xy")
            figure.points(x, y, name, style.RED, size=26, symbol=symbol, line={"width": 3})
    return figure


def _changes(built: FinishedMap) -> Figure:
    assert built.revision
    figure, (appeared, vanished, explored) = map_figure("Against the old map", built.grid), built.revision
    for mask, name, colour in (
        (explored, "new to the map", style.GREEN),
        (vanished, "vanished", style.SKY),
        (appeared, "appeared", style.RED),
    ):
        # One mark for each few cells, or a large new wing would be a million of them.
        stride = max(int(np.sqrt(np.count_nonzero(mask) / 3000)), 1) + (mask is explored)
        rows, columns = np.nonzero(mask)
        first = np.unique(rows // stride * mask.shape[1] + columns // stride, return_index=True)[1]
        opacity = 0.35 if mask is explored else 1.0
        figure.points(
            *built.grid.centre_of(rows[first], columns[first]), name, colour, size=4, symbol="square", opacity=opacity
        )
    return figure


def add_growth(page: Page, built: FinishedMap) -> None:
    """One picture holds the stop at which each wall was first seen, and the slider moves its colour scale."""
    track, (x, y, rows) = built.track, (column[built.agree] for column in built.ends)
    placed = np.flatnonzero(~np.isnan(track.poses[:, 0]))
    stops = placed[np.unique(np.linspace(0, len(placed) - 1, REPLAY_STOPS).round().astype(int))]
    figure = map_figure("The walls seen so far", height=620)
    if len(x):
        cell = max(np.ptp(x) / REPLAY_SIDE, np.ptp(y) / REPLAY_SIDE, built.grid.resolution)
        i, j = (((axis - axis.min()) / cell).astype(int) for axis in (x, y))
        first = np.full((j.max() + 1, i.max() + 1), 255, np.uint8)
        first[j[::-1], i[::-1]] = np.searchsorted(stops, rows[::-1])
        place = {"x0": x.min() + cell / 2, "dx": cell, "y0": y.min() + cell / 2, "dy": cell, "zmin": 0, "zmax": 255}
        scales = [
            [[0, WALL], [edge, WALL], [edge, CLEAR], [1, CLEAR]]
            for edge in ((np.arange(len(stops)) + 0.5) / 255).tolist()
        ]
        figure.heatmap(first, showscale=False, hoverinfo="skip", colorscale=scales[-1], **place).animate(
            colorscale=scales
        )
        held(figure, (x.min() - 1, x.max() + 1), (y.min() - 1, y.max() + 1))
    trails = [_trail(built, row, row - 4 * len(placed) // len(stops)) for row in stops]
    moving(figure.line([], [], "the latest stretch", style.ESTIMATE), trails)
    size = max(max(built.grid.size) / 25, 1.0)
    robots = [robot_outline(track.poses[row], size) for row in stops]
    moving(figure.add("robot", mode="lines", fill="toself", line={"color": style.RED, "width": 2}), robots)
    labels = [f"scan {row + 1:,} of {len(track.t):,}" for row in stops]
    caption = "Walls appear as the robot first sees them, where the finished map has them."
    times = _elapsed(built)[stops]
    page.heading("How it grew").figures(figure, slider=labels, times=times, start=len(stops) - 1, caption=caption)


def _elapsed(built: FinishedMap) -> Array:
    """Each scan's seconds, with the logs end to end. Their own clocks may overlap, or lie days apart."""
    logs = np.split(built.track.t, 1 + np.flatnonzero(np.diff(built.track.logs)))
    starts = np.cumsum([0, *map(np.ptp, logs[:-1])])
    return np.concatenate([start + t - t.min() for start, t in zip(starts, logs, strict=True)])


def _trail(built: FinishedMap, row: int, since: int) -> Array:
    rows = np.unique(np.linspace(max(since, 0), row, TRAIL_POINTS).astype(int))
    return built.track.poses[rows[built.track.logs[rows] == built.track.logs[row]], :2].T


def _agreement(built: FinishedMap, summary: dict[str, Any]) -> Figure:
    (rows, shares), track = scan_agreement(built.ends, built.agree), built.track
    figure = Figure("Share of a scan that ends on the map's walls", style.TIME, "%")
    for index, log in enumerate(summary["logs"]):
        if (own := track.logs[rows] == index).any():
            t = _elapsed(built)[rows[own]]
            figure.line(t, 100 * shares[own], log["name"], LOG_COLOURS[index % len(LOG_COLOURS)], width=1)
    return held(figure, y=(0, 102))
