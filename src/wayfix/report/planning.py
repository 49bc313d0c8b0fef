"""Pictures of fields, roadmaps and routes."""

from collections.abc import Mapping
from math import isqrt
from typing import Any

import numpy as np

from wayfix.geometry.se2 import transform
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.field import BLIND, LOCALIZES, NO_ROOM, ONE_WAY, Field
from wayfix.planning.robot import Robot
from wayfix.planning.route import Route
from wayfix.report.figure import BLACK, BLUE, GREEN, GREY, MAX_POINTS, ORANGE, PURPLE, RED, Figure, faded, map_figure
from wayfix.report.frames import xy
from wayfix.report.page import Page
from wayfix.report.route_words import defaults_used, is_safe, label, robot_lines
from wayfix.sim.trials import Trials
from wayfix.typedefs import Array

COLOURS = {"safe": BLUE, "goal": PURPLE, "worst": PURPLE, "shortest": ORANGE, "lane": BLUE}
KINDS = {LOCALIZES: ("localizes", "#bfe6d4"), ONE_WAY: ("one direction only", "#fbe3a4"), BLIND: ("blind", "#f3b9a5")}
MOST_SIDE = 600  # points along a drawn field
MOST_EDGES = 30_000
ELLIPSES = 30


def broken(starts: Array, ends: Array) -> tuple[Array, Array]:
    """x and y of one line that draws each segment from `starts` to `ends`, (n, 2)."""
    return xy(np.stack([starts, ends, np.full_like(starts, np.nan)], axis=1).reshape(-1, 2))


def _layer(figure: Figure, field: Field, values: Array, title: str, **trace: Any) -> Figure:
    every = -(-max(values.shape) // MOST_SIDE)
    return figure.heatmap(values[::every, ::every], title, x=field.x[::every], y=field.y[::every], **trace)


def gain_figure(title: str, grid: OccupancyGrid, field: Field, height: int | None = None) -> Figure:
    """The information that one scan gains, pale enough to draw on."""
    figure, scale = map_figure(title, height=height), [[0, "#ffffff"], [1, "#8fd0b4"]]
    top = float(np.nanmax(field.gain, initial=1))
    _layer(figure, field, field.gain, "gain of one scan [nats]", colorscale=scale, zmin=0, zmax=top, hoverongaps=False)
    return figure.map(grid, over=True)


def kind_figure(grid: OccupancyGrid, field: Field) -> Figure:
    """Where the robot localizes, with a stroke along each direction that it cannot fix."""
    figure = map_figure("Where the sensor localizes")
    scale = [[(kind + edge) / 3, KINDS[kind][1]] for kind in sorted(KINDS) for edge in (0, 1)]
    kinds = np.where(field.kind == NO_ROOM, np.nan, field.kind)
    _layer(figure, field, kinds, "", colorscale=scale, zmin=-0.5, zmax=2.5, showscale=False, hoverinfo="skip")
    for name, colour in KINDS.values():
        figure.points([np.nan], [np.nan], name, colour, size=14, symbol="square")
    every = -(-max(field.kind.shape) // isqrt(MAX_POINTS // 3))  # three points a stroke, so none is thinned
    rows, columns = (every * index for index in np.nonzero(field.kind[::every, ::every] == ONE_WAY))
    centres, angles = np.column_stack([field.x[columns], field.y[rows]]), field.weak_direction[rows, columns]
    half = 0.35 * every * np.ptp(field.x[:2]) * np.column_stack([np.cos(angles), np.sin(angles)])
    figure.line(*broken(centres - half, centres + half), "direction not fixed", "#8a5a00", width=1)
    return figure.map(grid, over=True)


def add_roadmap(figure: Figure, points: Array, pairs: Array) -> Figure:
    x, y = broken(*points[pairs[:: len(pairs) // MOST_EDGES + 1]].transpose(1, 0, 2))
    line = {"color": faded(GREY, 0.3), "width": 0.5}
    return figure.add("roadmap", x=x, y=y, mode="lines", line=line, hoverinfo="skip")


def add_robot(page: Page, robot: Robot, notes: list[str]) -> None:
    """What was planned for. A route for a robot of unknown size says little, so that is a warning."""
    shape, *rest = robot_lines(robot)
    if "shape" in defaults_used(robot):
        page.warning(shape).paragraph(" ".join(rest))
    else:
        page.paragraph(" ".join([shape, *rest]))
    for note in notes:
        page.warning(note)


def add_door(figure: Figure, x: float, y: float, width: float) -> Figure:
    return figure.points([x], [y], f"too narrow: {width:.2f} m", RED, symbol="x", size=10)


def add_routes(figure: Figure, robot: Robot, routes: Mapping[str, Route], trials: Mapping[str, Trials]) -> Figure:
    """Routes with their ellipses. The first is drawn on top, with the robot's outline and its unsafe stretches."""
    if robot.landmarks is not None:
        figure.points(*xy(robot.landmarks), "landmarks", GREEN, symbol="diamond", size=8)
    for name, route in reversed(list(routes.items())):
        rows = np.unique(np.linspace(0, len(route.poses) - 1, ELLIPSES).round().astype(int))
        figure.ellipses(route.poses[rows, :2], route.covariances[rows, :2, :2], "", COLOURS[name])
        figure.line(*xy(route.poses), label(name, route, trials.get(name)), COLOURS[name], width=2.5)
    if not routes:
        return figure
    route = next(iter(routes.values()))
    outline, poses = (
        robot.footprint.outline,
        route.poses[np.union1d(rows, route.corner_rows[:: len(route.corners) // ELLIPSES + 1])],
    )
    x, y = transform(poses.T[:, :, None], *np.vstack([outline, outline[0], [np.nan] * 2]).T)
    figure.line(x.ravel(), y.ravel(), "the robot", faded(BLACK, 0.45), width=0.8)
    if not route.safe:
        figure.points(*xy(route.poses[route.unsafe]), "not safe", RED, size=6)
    figure.points(*xy(route.poses[:1]), "start", BLACK, size=10)
    return figure.points(*xy(route.poses[-1:]), "end", BLACK, size=14, symbol="star")


def profile_figure(routes: Mapping[str, Route], trials: Mapping[str, Trials], max_std: float) -> Figure:
    """Predicted uncertainty along each route, beside the error of the simulated drives."""
    figure = Figure("Uncertainty along the way", "distance [m]", "RMS position error [m]", height=380)
    for name, route in routes.items():
        title = label(name, route, trials.get(name))
        figure.line(route.distances, route.std, f"{title}, predicted", COLOURS[name])
        if name in trials:
            figure.points(route.distances, trials[name].errors, f"{title}, driven", COLOURS[name], size=3, opacity=0.6)
    figure.line([0, max(route.length for route in routes.values())], [max_std] * 2, "safe limit", GREY, dash="dash")
    figure.logarithmic()
    return figure


def drives_figure(
    grid: OccupancyGrid, routes: Mapping[str, Route], trials: Mapping[str, Trials], height: int | None = None
) -> Figure:
    """Where the simulated robots truly went."""
    figure = map_figure("Where the robots truly went", grid, height)
    for name, drives in reversed(list(trials.items())):
        x, y = np.vstack([np.vstack([track[::3], track[-1], [np.nan] * 2]) for track in drives.tracks]).T
        title = f"{label(name, routes[name], drives)}: {drives.arrived.sum()} of {len(drives.arrived)} arrive"
        figure.add(title, x=x, y=y, mode="lines", line={"color": faded(COLOURS[name], 0.6), "width": 1})
        failed = [track[-1] for track, arrived in zip(drives.tracks, drives.arrived, strict=False) if not arrived]
        if failed:
            figure.points(*xy(np.array(failed)), "", COLOURS[name], symbol="x", size=8)
    return figure


def add_comparison(page: Page, routes: Mapping[str, Route], trials: Mapping[str, Trials]) -> None:
    header = ["route", "length [m]", "worst std [m]", "std at the end [m]", "safe"]
    header += ["arrived", "touched a wall", "median worst error [m]"] if trials else []
    rows = []
    for name, route in routes.items():
        figures = route.summary()
        row = [
            label(name, route, trials.get(name)),
            f"{route.length:.1f}",
            f"{figures['worst_std']:.3f}",
            f"{figures['goal_std']:.3f}",
        ]
        row.append("yes" if is_safe(route, trials.get(name)) else "no")
        if trials:
            driven = trials[name].summary()
            row += [f"{driven['arrived']} of {driven['trials']}", driven["touched_wall"]]
            row.append(f"{driven['median_worst_error']:.2f}")
        rows.append(row)
    page.table(header, rows)


def add_failures(page: Page, route: Route, most: int = 20) -> None:
    worst = sorted(route.failures(), key=lambda failure: -failure["risk"])[:most]
    keys = "from", "to", "x", "y", "std", "gap"
    rows = [[f"{failure[key]:.2f}" for key in keys] for failure in sorted(worst, key=lambda failure: failure["from"])]
    page.heading("Where it is not safe")
    page.table(["from [m]", "to [m]", "worst at x [m]", "y [m]", "std [m]", "gap to a wall [m]"], rows)
