"""A particle filter among boxes: the cloud with sensors off, with them on, and from a uniform start."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from wayfix.core.scans import Laser, Scan
from wayfix.geometry.se2 import between, compose
from wayfix.localization.estimates import bandwidth, densest_pose, geometric_median, kernel_density, moments
from wayfix.localization.monte_carlo import MonteCarlo
from wayfix.report import figure as style
from wayfix.report.figure import Figure, faded, map_figure
from wayfix.report.frames import legend_below, moving, robot_outline, xy
from wayfix.report.page import Page
from wayfix.settings.file import Settings, resolve
from wayfix.settings.section import Section
from wayfix.sim.robot import USUAL_LASER, SimulatedRobot
from wayfix.sim.route import Course, TruePath
from wayfix.sim.world import draw_world
from wayfix.studies._study import Study
from wayfix.typedefs import Array

SHOWN = 1000
RUNS = {"off": "Sensors off", "on": "Sensors on", "uniform": "Sensors on, uniform start"}
SCENES: dict[str, Any] = {
    # Floor, boxes, start, and for each stretch: metres and radians a step, and how many steps.
    "one_box": ((10, 8), [(4.5, 3, 6.5, 4.6)], (5.0, 1.3, 0.0), [(1.6, 0.62, 5)]),
    "several_boxes": (
        (16, 12),
        [(3, 3.5, 5.5, 5.5), (9.7, 6, 12, 8), (1.5, 8.5, 4, 10.5), (9.5, 1, 11, 3), (13.5, 0.1, 15.9, 1.8)],
        (1.5, 2.0, 0.0),
        [(1.2, 0.0, 3), (1.2, np.pi / 6, 3), (1.2, 0.0, 2), (1.2, -np.pi / 8, 4), (1.2, 0.0, 3)],
    ),
}
EXAMPLE = """\
import wayfix

run = wayfix.simulate({
    "world": {"size": [10, 8], "boxes": [[4.5, 3, 6.5, 4.6]]},
    "robot": {"start": [5, 1.3, 0], "commands": [{"speed": 1.6, "turn_rate": 0.62, "duration": 5}], "rate": 1},
    "rangefinders": [{"beams": 8, "range_max": 4}],
})
textbook = {"filter": {"resampling": "multinomial", "estimate": "median"}}
found = wayfix.localize(run.log, run.map, run.start, particles=1000, sensor_model="beam", settings=textbook)
print(found.poses - run.truth.poses)"""


class Options(Section):
    particles: int = Field(1000, ge=10, le=200_000)
    """From the known pose."""
    uniform_particles: int = Field(100_000, ge=10, le=1_000_000)
    """From the uniform start, which must cover every place and heading."""
    resampling: Literal["low-variance", "multinomial"] = "multinomial"
    """One comb over the weights, or the textbook's independent draws with replacement."""
    beams: int = Field(8, ge=1, le=360)
    """Rangefinders in the ring."""
    range_max: float = Field(4.0, gt=0, le=100)
    """[m]."""
    range_std: float = Field(0.3, gt=0, le=10)
    """[m]."""
    position_std: float = Field(0.07, ge=0, le=1)
    """Odometry's error along and across the way [m/√m]."""
    yaw_std: float = Field(0.07, ge=0, le=1)
    """Odometry's heading error [rad/√m]."""


class Clouds(NamedTuple):
    """One run of the filter, with a row for each step."""

    shown: list[Array]
    """Some of the resampled particles, each of shape (3, n)."""
    spread: Array
    """Root mean square distance from their mean [m]."""
    error: Array
    """Of their mean [m]."""
    holds_truth: Array
    """Whether the truth is no further from that mean than 99% of the particles are."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    motion = {"along_std": options.position_std, "across_std": options.position_std, "yaw_std": options.yaw_std}
    model = {
        "seed": settings.seed,
        "motion": motion | {"turn_std": 0, "turn_slip_std": 0, "slip_chance": 0},
        "laser": USUAL_LASER.model_dump() | {"range_std": options.range_std},
        "filter": {"sensor_model": "beam", "resampling": options.resampling, "beams": options.beams},
    }
    settings = resolve(model, {"filter.independent_beams": options.beams})
    ring = Laser(np.linspace(-np.pi, np.pi, options.beams, endpoint=False), options.range_max)
    page = Page(
        "A particle filter among boxes", "The cloud with sensors off, with them on, and from a uniform start."
    ).paragraph(
        "Each particle is one guess at the pose. Motion moves every guess by the odometry plus noise of its own, so "
        "with sensors off the cloud keeps spreading, and bends as the guesses' headings fan out. With sensors on, "
        "guesses that explain the ranges are drawn more often at resampling, and the cloud stays small around the "
        "truth while dead reckoning drifts away. From a uniform start, a few places explain the first ranges, and "
        f"later steps rule the wrong ones out. That takes more particles: {options.uniform_particles:,} here, of which "
        f"at most {SHOWN:,} are drawn, against {options.particles:,} from a known pose."
    )
    summary, lines = {}, []
    for name, (size, boxes, start, stretches) in SCENES.items():
        course = Course(start, np.array(stretches, float))
        robot = SimulatedRobot(
            draw_world(size, boxes), TruePath.of([course], 1.0), [ring], settings.motion, settings.laser, settings.seed
        )
        scans = list(robot.log())
        counts = {"off": options.particles, "on": options.particles, "uniform": options.uniform_particles}
        runs = {
            kind: _filter(robot, scans, kind, resolve(settings, {"filter.particles": count}), threads)
            for kind, count in counts.items()
        }
        title = name.replace("_", " ").capitalize()
        _draw(page.heading(title), robot, course, runs)
        summary[name] = {kind: {k: v for k, v in one._asdict().items() if k != "shown"} for kind, one in runs.items()}
        ends = [f"{RUNS[kind].lower()} {one.spread[-1]:.2f} and {one.error[-1]:.2f} m" for kind, one in runs.items()]
        lines.append(f"{title}, spread and error after {len(scans) - 1} steps: {'; '.join(ends)}.")
    off, on = (f"{runs[kind].spread[-1]:.2f} m" for kind in ("off", "on"))
    lines.append(f"Among several boxes, the cloud spreads to {off} with the sensors off, and to {on} with them on.")
    return Study(page.heading("In Python").code(EXAMPLE), summary, lines)


def _filter(robot: SimulatedRobot, scans: list[Scan], kind: str, settings: Settings, threads: int | None) -> Clouds:
    cloud, truth = MonteCarlo(robot.grid, settings, threads), robot.route.truth.poses
    cloud.wall_depth = 0.0  # a drawn wall's surface is its cells' edge
    if kind == "uniform":
        cloud.scatter_everywhere()
    else:
        cloud.scatter(truth[0], 0.0, 0.0)
    shown, rows, rng = [], [], np.random.default_rng(settings.seed)
    for step, scan in enumerate(scans):
        if step:
            cloud.predict(between(scans[step - 1].odometry, scan.odometry))
            if kind != "off":
                cloud.update(scan)
                cloud.resample()
        count, mean = cloud.poses.shape[1], cloud.poses[:2].mean(1, dtype=float)
        reach, error = np.hypot(*(cloud.poses[:2].T - mean).T), np.hypot(*(mean - truth[step, :2]))
        shown.append(cloud.poses[:, rng.choice(count, min(count, SHOWN), replace=False)])
        rows.append((np.sqrt(np.mean(reach**2)), error, error <= np.quantile(reach, 0.99) + 1e-6))
    return Clouds(shown, *map(np.array, zip(*rows, strict=True)))


def _draw(page: Page, robot: SimulatedRobot, course: Course, runs: dict[str, Clouds]) -> None:
    truth, steps = robot.route.truth.poses, np.arange(len(robot.route.truth))
    path = course.at(np.linspace(0, course.duration, 200))
    reckoned = np.array(compose(truth[0], robot.odometry.poses.T))
    beams = [
        np.insert(ends, np.arange(ends.shape[1]), truth[i, :2, None], 1) for i, ends in enumerate(robot.ends(steps))
    ]
    panels = {}
    for kind, clouds in runs.items():
        figure = legend_below(map_figure(RUNS[kind], robot.grid, height=520))
        if kind != "uniform":
            figure.points(
                *xy(np.hstack([one[:, : SHOWN // 8] for one in clouds.shown]).T), colour=faded(style.SKY, 0.35), size=2
            )
        if kind != "off":
            moving(figure.line([], [], "ranges", faded(style.READINGS, 0.45), width=1), beams, -1)
        figure.line(*xy(path), "truth", style.REFERENCE).line(*xy(reckoned.T), "dead reckoning", style.ORANGE)
        moving(figure.points([], [], "particles", style.ESTIMATE, size=3, opacity=0.6), clouds.shown, -1)
        moving(figure.points([], [], colour=style.ORANGE, size=7), list(reckoned.T[:, :, None]), -1)
        moving(figure.line([], [], "robot", style.BLACK, width=1.2), [robot_outline(pose, 1.4) for pose in truth], -1)
        panels[kind] = figure
    caption = "Pale dots are the clouds of the other steps."
    labels = [f"step {step}" for step in steps]
    page.figures(panels["off"], panels["on"], slider=labels, start=len(steps) - 1, caption=caption)
    caption = (
        "The mean of a divided cloud can lie where no particle is. The geometric median resists stragglers, and the "
        "density's peak stays on the heaviest cluster."
    )
    density = _estimates(robot, runs["uniform"])
    page.figures(panels["uniform"], density, slider=labels, start=1, caption=caption)
    spread, error = Figure("Spread of the cloud", "step", "[m]"), Figure("Error of its mean", "step", "[m]")
    for (kind, clouds), colour in zip(runs.items(), (style.ORANGE, style.BLUE, style.PURPLE), strict=True):
        spread.line(steps, clouds.spread, RUNS[kind].lower(), colour)
        error.line(steps, clouds.error, RUNS[kind].lower(), colour)
    page.figures(spread, error)


def _estimates(robot: SimulatedRobot, clouds: Clouds) -> Figure:
    cell = 0.1
    x, y = (np.arange(0, side, cell) + cell / 2 for side in robot.grid.size)
    weights = np.full(clouds.shown[0].shape[1], 1 / clouds.shown[0].shape[1])
    densities = [kernel_density(one, weights, x, y, max(bandwidth(one, weights), cell)) for one in clouds.shown]
    shades = [(255 * np.sqrt(density / max(density.max(), 1e-300))).astype(np.uint8) for density in densities]
    title = "Its kernel density, and three ways to name one pose"
    figure = legend_below(map_figure(title, robot.grid, height=520))
    look: Any = {
        "colorscale": [[0, faded(style.BLUE, 0)], [1, style.BLUE]],
        "showscale": False,
        "hoverinfo": "skip",
        "zsmooth": "best",
    }
    figure.heatmap(shades[1], x0=x[0], dx=cell, y0=y[0], dy=cell, zmin=0, zmax=255, **look).animate(z=shades)
    marks = {
        "truth": (robot.route.truth.poses, style.REFERENCE, "star"),
        "mean": ([moments(one, weights)[0] for one in clouds.shown], style.RED, "circle-open"),
        "geometric median": ([geometric_median(one, weights) for one in clouds.shown], style.BLACK, "cross-thin-open"),
        "density's peak": ([densest_pose(one, weights) for one in clouds.shown], style.ORANGE, "diamond-open"),
    }
    for name, (poses, colour, symbol) in marks.items():
        figure.points([], [], name, colour, size=12, symbol=symbol, line={"width": 2 * (name != "truth")})
        moving(figure, list(np.array(poses)[:, :, None]), 1)
    return figure
