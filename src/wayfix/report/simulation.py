"""The report of a simulated run."""

from collections.abc import Iterable

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.maps.grid import OccupancyGrid
from wayfix.report import figure as style
from wayfix.report.figure import Figure, ellipse_outlines, faded, map_figure
from wayfix.report.frames import moving, robot_outline, xy
from wayfix.report.page import Page
from wayfix.settings.scenario import Scenario
from wayfix.typedefs import Array

REPLAY_STOPS, REPLAY_BEAMS, REPLAY_PEOPLE = 120, 360, 100


def simulation_page(
    verdict: str,
    scenario: Scenario,
    grid: OccupancyGrid,
    truth: Trajectory,
    dead_reckoning: Trajectory,
    rows: Array,
    ends: Iterable[Array],
    discs: Array,
) -> Page:
    """At each of `rows`, the replay shows the `ends` (2, n) of the beams and the people's `discs`."""
    figure = map_figure("The run", grid, height=720)
    figure.line(*xy(dead_reckoning.poses), "dead reckoning", faded(style.DEAD_RECKONING, 0.8), width=1.2)
    jumps = np.searchsorted(truth.t, [one.time - 1e-9 for one in scenario.kidnappings])
    jumps = jumps[(jumps > 0) & (jumps < len(truth))]
    figure.line(*xy(np.insert(truth.poses, jumps, np.nan, axis=0)), "truth", style.REFERENCE)
    if len(jumps):
        carried = np.stack([truth.poses[jumps - 1], truth.poses[jumps], np.full((len(jumps), 3), np.nan)], 1)
        figure.line(*xy(carried.reshape(-1, 3)), "carried", style.GREY, dash="dot")
    scans = [points[:, :: -(-points.shape[1] // REPLAY_BEAMS) or 1] for points in ends]
    moving(figure.points([], [], "readings", style.READINGS, size=4), scans)
    if scenario.people:
        nearest = np.hypot(*(discs[..., :2] - truth.poses[rows, None, :2]).T).T.argsort(1)[:, :REPLAY_PEOPLE]
        shown = np.take_along_axis(discs, nearest[..., None], 1)
        rings = [ellipse_outlines(one[:, :2], one[:, 2, None, None] ** 2 * np.eye(2), 1.0) for one in shown]
        moving(figure.add("people", mode="lines", fill="toself", line={"color": style.PURPLE, "width": 1}), rings)
    figure.add("robot", mode="lines", fill="toself", line={"color": style.BLACK, "width": 2})
    moving(figure, [robot_outline(pose) for pose in truth.poses[rows]])

    page = Page("A simulated run", verdict)
    caption = (
        "Readings are drawn from the true pose. Those that lie on no wall met a person, or are the sensor's faults."
    )
    page.figures(figure, slider=[f"{t:.1f} s" for t in truth.t[rows]], times=truth.t[rows], caption=caption)
    drift = Figure("How far dead reckoning is from the truth", "time [s]", "[m]")
    drift.line(truth.t, np.hypot(*(dead_reckoning.poses - truth.poses)[:, :2].T), colour=style.DEAD_RECKONING)
    return page.figures(drift)
