"""The report of a lidar localization."""

from typing import Any

import numpy as np

from wayfix.core.status import LOST, RIGHT, STATUSES, TRACKING, UNCERTAIN
from wayfix.core.trajectory import Trajectory
from wayfix.evaluation.accuracy import Errors
from wayfix.evaluation.map_changes import MapChanges
from wayfix.geometry.polyline import leg_lengths
from wayfix.geometry.se2 import between, compose, transform
from wayfix.localization.run import MOST_STRETCHES, LocalizationRun
from wayfix.localization.status import SURE
from wayfix.maps.grid import OccupancyGrid
from wayfix.models.scan import END_X, END_Y, pick_beams
from wayfix.report import figure as style
from wayfix.report import localization_words as words
from wayfix.report.accuracy import add_errors, error_facts
from wayfix.report.figure import Figure, ellipse_outlines, faded, map_figure
from wayfix.report.frames import moving, robot_outline
from wayfix.report.page import Page
from wayfix.report.words import share
from wayfix.typedefs import Array

REPLAY_STOPS, REPLAY_BEAMS = 400, 240
STATUS_COLOURS = {UNCERTAIN: ("uncertain", style.PURPLE), LOST: ("lost", style.RED)}


def localization_page(
    run: LocalizationRun,
    grid: OccupancyGrid,
    summary: dict[str, Any],
    changes: MapChanges,
    reference: Trajectory | None,
    errors: Errors | None,
) -> Page:
    title = f"Localization of {summary['log']}" + (f" on {summary['map']}" if summary["map"] else "")
    page, began = Page(title, words.verdict(summary)), run.t.min()
    for finding in summary["findings"]:
        page.warning(finding["message"])
    if look_alikes := summary["look_alikes"]:
        (page.paragraph if look_alikes["ruled_out"] else page.warning)(words.look_alike_line(look_alikes, began))
    facts = {"Scans": f"{len(run.t):,}", "Driven": f"{summary['distance']:,.0f} m"}
    facts |= {status.capitalize(): share(summary[status]) for status in STATUSES if summary[status]}
    page.facts(facts | (error_facts(errors) if errors else {}))
    listed = words.listed_stretches(summary, run, MOST_STRETCHES)
    page.figures(_overview(run, grid, reference, listed), caption="Click a name in the legend to hide or show it.")
    if summary["stretches"]:
        _add_stretches(page, listed, len(summary["stretches"]), began)
    _add_replay(page, run, grid)
    _add_uncertainty(page, run)
    if errors:
        add_errors(page, errors, began)
    _add_map_changes(page, grid, changes, summary)
    if summary["choices"]:
        page.heading("What was read").table(["input", "choice"], summary["choices"].items())
    return page


def _add_map_changes(page: Page, grid: OccupancyGrid, changes: MapChanges, summary: dict[str, Any]) -> None:
    page.heading("Where the map may be out of date")
    judged = f"the {share(summary['tracking'])} of scans that were tracking"
    if changes.new.size or changes.gone.size:
        marks = map_figure("Lasting disagreements between scans and map", grid)
        marks.points(changes.new[0], changes.new[1], "something new", style.RED, symbol="square", size=6)
        marks.points(changes.gone[0], changes.gone[1], "wall gone", style.SKY, symbol="x", size=6)
        caption = f"New: beams keep ending where the map is empty. Gone: they keep passing through. From {judged}."
        page.figures(marks, caption=caption)
    elif summary["doubts"]:
        page.paragraph(
            "This run cannot tell. The map can be checked only where the robot is rightly sure of its place."
        )
    else:
        page.paragraph(f"There is no lasting disagreement with the map in {judged}.")


def _path(run: LocalizationRun, shown: Array) -> tuple[Array, Array]:
    """x and y of the rows `shown`, broken where rows are left out or the pose jumps."""
    jumps = np.append(leg_lengths(run.poses) > 2.0, False)
    x, y = np.where(shown & ~jumps, run.poses[:, :2].T, np.nan)
    return x, y


def _overview(
    run: LocalizationRun, grid: OccupancyGrid, reference: Trajectory | None, listed: list[dict[str, Any]]
) -> Figure:
    figure = map_figure(
        "Where the robot was" if TRACKING in run.status else "Guesses, none of them sure", grid, height=760
    )
    if len(known := np.flatnonzero(np.isfinite(run.odometry[:, 0]))):
        anchor = known[run.status[known].argmin()]
        x, y, _ = compose(run.poses[anchor], between(run.odometry[anchor], run.odometry.T))
        figure.line(x, y, "dead reckoning", faded(style.DEAD_RECKONING, 0.7), width=1.1)
    if reference:
        x, y, _ = reference.poses[(reference.t >= run.t.min()) & (reference.t <= run.t.max())].T
        figure.points(x, y, "reference", "#8fd9c2", size=6)
    figure.line(*_path(run, run.status != LOST), "estimate", style.ESTIMATE)
    for status, (name, colour) in STATUS_COLOURS.items():
        if (rows := run.status == status).any():
            figure.points(run.poses[rows, 0], run.poses[rows, 1], name, colour, size=4)
    if places := [(one["x"], one["y"]) for one in listed if one["status"] == "lost" and one["x"] is not None]:
        x, y = np.transpose(places)
        figure.points(x, y, "where it was lost", style.RED, size=16, symbol="circle-open")
    if run.status[0] != LOST:
        figure.points(run.poses[:1, 0], run.poses[:1, 1], "start", style.BLACK, size=12, symbol="star")
    return figure


def _add_stretches(page: Page, listed: list[dict[str, Any]], count: int, began: float) -> None:
    times = [(one["start"] - began, one["end"] - began) for one in listed]
    rows = [
        (f"{start:.1f}", f"{end:.1f}", one["scans"], one["status"], words.place(one), one["cause"])
        for one, (start, end) in zip(listed, times, strict=True)
    ]
    hint = "Click a stretch to see it in the replay."
    if len(rows) < count:
        hint += f" These are the {len(rows)} worst of {count:,}; summary.json has them all."
    header = ["from [s]", "to [s]", "scans", "status", "near x,y [m]", "likely cause"]
    page.heading("When it was not sure").paragraph(hint).table(header, rows, [float(start) for start, _ in times])


def _add_replay(page: Page, run: LocalizationRun, grid: OccupancyGrid) -> None:
    stops = {one.row: one for one in run.onsets + run.snapshots[:: -(-len(run.snapshots) // REPLAY_STOPS)]}
    rows = sorted(stops)
    snapshots = [stops[row] for row in rows]
    ends = []
    for row, scan, _ in snapshots:
        beams = pick_beams(scan, REPLAY_BEAMS).astype(float)
        ends.append(transform(run.poses[row], beams[END_X], beams[END_Y]))
    clouds = [snapshot.particles.T for snapshot in snapshots]
    robots = [robot_outline(run.poses[row]) for row in rows]
    rings = [ellipse_outlines(run.poses[None, row, :2], run.covariances[None, row, :2, :2]) for row in rows]

    wide, close = (
        map_figure("Scan and pose", grid, height=560),
        Figure("Particles", "x [m]", "y [m]", equal=True, height=560),
    )
    wide.line(*_path(run, run.status != LOST), "estimate", faded(style.ESTIMATE, 0.3), width=1)
    moving(wide.points([], [], "scan", style.READINGS, size=3.5), ends)
    moving(wide.points([], [], "particles", style.PURPLE, size=3), clouds)
    moving(wide.add("robot", mode="lines", fill="toself", line={"color": style.BLACK, "width": 2}), robots)
    moving(close.points([], [], "particles", style.PURPLE, size=5, opacity=0.6), clouds)
    moving(close.line([], [], "95% ellipse", style.ESTIMATE), rings)
    moving(close.points([], [], "estimate", style.BLACK, size=9, symbol="x"), list(run.poses[rows, :, None]))
    labels = [f"{run.t[row] - run.t.min():.1f} s, scan {row + 1:,}: {STATUSES[run.status[row]]}" for row in rows]
    caption = "Scan points should lie on the walls. The ellipse is that of the estimate, which the scan has refined."
    page.heading("Replay").figures(wide, close, slider=labels, times=run.t[rows] - run.t.min(), caption=caption)


def _add_uncertainty(page: Page, run: LocalizationRun) -> None:
    order = np.argsort(run.t, kind="stable")
    t, covariances = run.t[order] - run.t.min(), run.covariances[order]
    spread = Figure("Standard deviation", "time [s]")
    spread.line(t, np.sqrt(covariances[:, 0, 0] + covariances[:, 1, 1]), "position [m]", style.ESTIMATE, width=1)
    spread.line(t, np.sqrt(covariances[:, 2, 2]), "heading [rad]", style.GREY, width=1)
    spread.layout["yaxis"]["rangemode"] = "tozero"
    if (run.status != TRACKING).any():
        spread.logarithmic()
    sure = Figure(f"Confidence of being within {RIGHT:g} m", "time [s]", "%")
    sure.line(t, 100 * run.confidence[order], "confidence", style.ESTIMATE, width=1)
    sure.layout["yaxis"]["range"] = [-2, 102]
    sure.line(t[[0, -1]], [100 * SURE] * 2, f"tracking from {SURE:.0%}", style.GREY, width=1, dash="dash")
    fit = Figure("Share of the scan that ends on a wall", "time [s]", "%")
    fit.line(t, 100 * run.fit[order], colour=style.ESTIMATE, width=1).layout["yaxis"]["range"] = [0, 102]
    for status, (name, colour) in STATUS_COLOURS.items():
        if (rows := run.status[order] == status).any():
            fit.points(t[rows], np.full(rows.sum(), 2.0 * status), name, colour, symbol="square")
    page.heading("How sure it was").figures(sure, spread, fit)
