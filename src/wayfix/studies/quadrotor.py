"""A quadrotor with a 4 m laser crosses a hall: the shortest route loses it, and the belief roadmap's do not."""

import time
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from wayfix.jobs.belief_roadmap import BeliefRoadmap
from wayfix.jobs.planning_inputs import RobotOptions
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.field import survey_field
from wayfix.planning.robot import Robot
from wayfix.planning.transfer import carry, filter_steps, fold
from wayfix.report import planning as draw
from wayfix.report.figure import BLUE, DEAD_RECKONING, ESTIMATE, GREY, ORANGE, Figure, map_figure
from wayfix.report.page import Page
from wayfix.settings.file import Settings, resolve
from wayfix.settings.localize import Spread
from wayfix.settings.section import Section
from wayfix.sim.steering import steer
from wayfix.sim.trials import Fleet, drive
from wayfix.sim.world import draw_world
from wayfix.studies._study import Study
from wayfix.typedefs import Array

START, GOAL = (2.5, 2.5), (23.0, 14.5)
SECTIONS = ("filter", "laser", "planner")
HOVER_AT = np.array([3.0, 17.0, 2.3])
EXAMPLE = """\
import wayfix
from wayfix.sim.world import draw_world

crates = [(0, y, 0.8, y + 0.8) for y in range(1, 19, 3)] + [(x, 19.2, x + 0.8, 20) for x in range(2, 29, 3)]
roadmap = wayfix.BeliefRoadmap(draw_world((30, 20), crates), {"planner": {"vehicle": "quadrotor"}})
for objective in "shortest", "goal", "safe":
    print(objective, roadmap.route((2.5, 2.5), (23, 14.5), objective))
"""


class Options(Section):
    drift: tuple[Spread, Spread, Spread] = (0.05, 0.02, 0.04)
    """Error along the way, across it and in heading, per square root of a metre flown [m/√m, m/√m, rad/√m]."""
    nodes: int = Field(600, ge=10, le=10_000)
    """Nodes of the roadmap that is flown."""
    trials: int = Field(6, ge=1, le=1000)
    """Flights of each route, and hovers of each kind."""
    hover: float = Field(60.0, ge=1, le=3600)
    """How long each hover lasts [s]."""
    gusts: float = Field(0.3, gt=0, le=10)
    """A hovering quadrotor drifts as if it flew at this speed [m/s]."""
    few_nodes: tuple[Annotated[int, Field(ge=2, le=10_000)], ...] = Field((8, 16, 32, 64), min_length=1, max_length=20)
    """The node counts at which the two kinds of sampling are compared."""
    roadmaps: int = Field(8, ge=1, le=1000)
    """Roadmaps of each kind and count."""
    priors: int = Field(100, ge=1, le=10_000)
    """Trials in each comparison with the full UKF."""


def hall() -> OccupancyGrid:
    """30 × 20 m, with crates along the left and top walls."""
    crates = [(0, y, 0.8, y + 0.8) for y in range(1, 19, 3)] + [(x, 19.2, x + 0.8, 20) for x in range(2, 29, 3)]
    return draw_world((30, 20), crates)


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    grid, rng = hall(), np.random.default_rng(settings.seed)
    tables = settings.model_dump(include={"seed", *SECTIONS})
    settings = RobotOptions(vehicle="quadrotor", drift=options.drift).applied_to(tables)
    settings = resolve(settings, {"planner.nodes": options.nodes})
    roadmap = BeliefRoadmap(grid, settings, threads=threads)
    page = Page(
        "A quadrotor in a hall",
        "Its laser reaches 4 m, so in the middle of the hall it sees nothing, and flies on dead reckoning. The belief "
        "roadmap predicts the uncertainty along every edge, and finds routes that keep the crates in view.",
    )
    parts = {
        "routes": _routes(page, roadmap, options),
        "hover": _hover(page, roadmap.robot, options),
        "sampling": _sampling(page, grid, settings, options, threads),
        "ukf": _ukf(page, roadmap.robot, options, rng),
    }
    page.heading("In Python").code(EXAMPLE)
    summary = {name: figures for name, (figures, _) in parts.items()}
    return Study(page, summary, [line for _, line in reversed(parts.values())], SECTIONS)


def _routes(page: Page, roadmap: BeliefRoadmap, options: Options) -> tuple[dict[str, Any], str]:
    robot = roadmap.robot
    routes: dict[str, Any] = {name: roadmap.route(START, GOAL, name) for name in ("safe", "goal", "shortest")}
    trials = {name: drive(robot, route, options.trials) for name, route in routes.items()}
    figure = draw.gain_figure("Planned routes", robot.grid, survey_field(robot, 0.4), 470)
    draw.add_routes(draw.add_roadmap(figure, roadmap.roadmap.points, roadmap.roadmap.pairs), robot, routes, trials)
    caption = "The greener the ground, the more a scan tells. Each flight steers by its own particle filter."
    page.figures(figure, draw.drives_figure(robot.grid, routes, trials, 470), caption=caption)
    draw.add_comparison(page, routes, trials)
    arrivals = ", ".join(f'{one.arrived.sum()} on the "{name}" route' for name, one in trials.items())
    summary = {name: route.summary() | trials[name].summary() for name, route in routes.items()}
    return summary, f"Of {options.trials} flights each, these arrive: {arrivals}."


def _hover(page: Page, robot: Robot, options: Options) -> tuple[dict[str, Any], str]:
    rate, count = robot.planner.optics.rate, options.trials
    t = np.arange(1, options.hover * rate + 1) / rate
    places, errors = (
        map_figure("Where they truly were", height=380),
        Figure("Offset", "time [s]", "RMS offset [m]", height=380),
    )
    summary = {}
    for name, colour in ("dead reckoning", DEAD_RECKONING), ("laser", ESTIMATE):
        fleet, track = Fleet(robot, HOVER_AT, robot.prior().reshape(3, 3), count, robot.settings.seed), []
        for _ in t:
            step = steer(fleet.estimates, HOVER_AT[None], options.gusts / rate, wheeled=False)
            fleet.step(np.arange(count), step, np.tile([options.gusts / rate, 0], (count, 1)), blind=name != "laser")
            track.append(fleet.truth[:, :2] - HOVER_AT[:2])
        x, y = np.transpose([*track, np.full((count, 2), np.nan)])
        offsets = np.sqrt(np.mean(x**2 + y**2, axis=0))[:-1]
        places.line(x.ravel(), y.ravel(), name, colour, width=0.8)
        errors.line(t, offsets, name, colour)
        summary[name.replace(" ", "_")] = float(np.sqrt(np.mean(offsets**2)))
    page.heading("Holding a hover").paragraph(
        "Gusts push the quadrotor about. With the laser it notices and flies back; on dead reckoning it wanders off."
    ).figures(places, errors)
    return (
        summary,
        f"RMS offset in a hover: {summary['laser']:.2f} m by laser, {summary['dead_reckoning']:.2f} m without.",
    )


def _sampling(
    page: Page, grid: OccupancyGrid, settings: Settings, options: Options, threads: int | None
) -> tuple[dict[str, Any], str]:
    stds = Figure("Uncertainty at the goal", "nodes", "mean over roadmaps [m]")
    times, summary = Figure("Time to build", "nodes", "median time [ms]"), {"nodes": list(options.few_nodes)}
    seeds = np.random.default_rng(settings.seed).spawn(1)[0].integers(2**63, size=options.roadmaps).tolist()
    for sampling, colour in ("uniform", ORANGE), ("sensor", BLUE):
        results = np.empty((2, len(options.few_nodes), options.roadmaps))
        for row, column in np.ndindex(results.shape[1:]):
            changes = {"planner.sampling": sampling, "planner.nodes": options.few_nodes[row]}
            chosen, began = resolve(settings, changes | {"seed": seeds[column]}), time.perf_counter()
            roadmap = BeliefRoadmap(grid, chosen, threads=threads)
            results[1, row, column] = 1e3 * (time.perf_counter() - began)
            results[0, row, column] = roadmap.route(START, GOAL, "goal", refine=False).std[-1]
        for figure, values in (stds, results[0].mean(axis=1)), (times, np.median(results[1], axis=1)):
            figure.add(sampling, x=list(options.few_nodes), y=values, mode="lines+markers", line={"color": colour})
            figure.layout["yaxis"]["rangemode"] = "tozero"
        summary[sampling] = results[0].mean(axis=1).tolist()  # times stay out, so that a run repeats exactly
    page.heading("Uniform against sensor sampling").paragraph(
        "Sensor sampling keeps a point more often the more a scan there tells. A small roadmap then has its nodes "
        "where they matter, for the price of simulating the sensor at the points that it rejects."
    ).figures(stds, times)
    return summary, (
        f"Uncertainty at the goal with {options.few_nodes[0]} nodes: {summary['sensor'][0]:.2f} m by sensor sampling, "
        f"{summary['uniform'][0]:.2f} m by uniform."
    )


def random_priors(count: int, rng: np.random.Generator) -> Array:
    """Covariances (count, 9) with deviations from 0.02 to 0.3 m, and from 0.5° to 5°."""
    stds = rng.uniform([0.02, 0.02, np.radians(0.5)], [0.3, 0.3, np.radians(5)], (count, 3))
    return (stds[:, :, None] ** 2 * np.eye(3)).reshape(count, 9)


def traces(robot: Robot, start: Array, end: Array, priors: Array) -> Array:
    """For each prior, the trace at an edge's end by its one transfer function, and by a UKF run from that prior."""
    steps, no_turns = robot.legs(start[None], end[None])[0], np.zeros((2, 2))
    table = fold(steps, robot.sensor(steps), robot.clearances(steps), len(steps.poses))[0]
    folded = carry(table, np.full(len(priors), len(table) - 1), priors)
    full = [filter_steps(steps, robot.sensor(steps, one), no_turns, robot.motion, one[None])[-1] for one in priors]  # type: ignore[call-arg]
    return np.array([folded, full])[:, :, ::4].sum(axis=2)


def varied_traces(robot: Robot, count: int, rng: np.random.Generator) -> Array:
    """`traces` (2, count) of random edges, 0.5 to 5 m long, that begin within sight of a wall."""
    found: list[Array] = []
    while len(found) < count:
        start = np.append(robot.space.sample(1, rng), rng.uniform(-np.pi, np.pi))
        length, way = rng.uniform([0.5, -np.pi], [5, np.pi])
        end = start + np.array([length * np.cos(way), length * np.sin(way), rng.uniform(-1, 1)])
        if robot.space.clear(start[None, :2], end[None, :2])[0] and robot.scan_information(start[None]).any():
            found.append(traces(robot, start, end, random_priors(1, rng)))
    return np.hstack(found)


def _ukf(page: Page, robot: Robot, options: Options, rng: np.random.Generator) -> tuple[dict[str, Any], str]:
    robot = Robot(robot.grid, resolve(None, {"planner.vehicle": "quadrotor"}))  # the published laser
    folded, full = varied_traces(robot, options.priors, rng)
    scatter = Figure("Varied motions and start poses", "trace by the full UKF", "by the transfer function", height=380)
    scatter.line([full.min(), full.max()], [full.min(), full.max()], "equal", GREY).points(full, folded, "", BLUE)
    scatter.by_decades("xy")
    spread = np.abs(folded / full - 1)
    edge = np.array([[2.5, 12.0, np.pi], [2.5, 17.0, 2.3]])
    errors = np.divide(*traces(robot, edge[0], edge[1], random_priors(options.priors, rng))) - 1
    histogram = Figure("One 5 m edge, random priors", "error of the trace [%]", "priors", height=380)
    counts, bounds = np.histogram(np.log10(100 * np.abs(errors).clip(1e-8, 1)), 40, (-6, 2))
    histogram.add(type="bar", x=(bounds[1:] + bounds[:-1]) / 2, y=counts, marker={"color": BLUE})
    histogram.line([np.log10(2)] * 2, [0, counts.max()], "2%, the published bound", GREY, dash="dash")
    histogram.layout["xaxis"] |= {
        "tickvals": [-6, -4, -2, 0, 2],
        "ticktext": ["0.000001", "0.0001", "0.01", "1", "100"],
    }
    summary = {"median_error": float(np.median(spread)), "error_90": float(np.quantile(spread, 0.9))}
    summary["within_2_percent"] = float(np.mean(np.abs(errors) <= 0.02))
    page.heading("One transfer function against the full UKF").paragraph(
        "A UKF's information depends on its prior, while an edge's transfer function is built once, for all priors. "
        "In sight of good features the filter soon forgets its prior, and the two agree. They differ most on short "
        "edges, and where a wide prior decides whether a faint feature is seen."
    ).figures(scatter, histogram)
    return summary, (
        f"Transfer function against the full UKF: {summary['within_2_percent']:.0%} of priors within 2% on one edge; "
        f"over varied edges, 90% within {summary['error_90']:.1%}."
    )
