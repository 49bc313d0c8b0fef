"""EKF against UKF against many samples, for a landmark and for a beam near a wall's corner."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from wayfix.filters.beliefs import Gaussian
from wayfix.filters.kalman.filter import KalmanFilter
from wayfix.geometry.space import Space
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.models.landmark import range_bearing
from wayfix.models.model import Motion
from wayfix.report import figure as style
from wayfix.report.figure import Figure, ellipse_outlines, faded, map_figure
from wayfix.report.frames import bell, held, legend_below, moving
from wayfix.report.page import Page
from wayfix.settings.file import Settings
from wayfix.settings.section import Section
from wayfix.sim.world import draw_world
from wayfix.studies._study import Study
from wayfix.typedefs import Array

SCALES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.25, 1.5])
"""The belief's spread at each stop of the sliders, over that of the options."""
USUAL = SCALES.tolist().index(1.0)
COLOURS = {"samples": style.BLACK, "ekf": style.RED, "ukf": style.BLUE}
SHOWN, RAYS = 1500, 60
EXAMPLE = """\
import numpy as np
import wayfix

def sighting(state):  # of a landmark at (2, 0)
    x, y = state
    return np.hypot(2 - x, y), np.arctan2(-y, 2 - x)

belief = wayfix.Gaussian([0, 0], [0.15**2, 0.8**2])
print("samples", np.mean(sighting(belief.sample(100_000, np.random.default_rng(0))), axis=1))
for method in "ekf", "ukf":
    kalman = wayfix.make_filter(wayfix.Motion(sighting, wayfix.Space(2), noise=0), belief, method)
    kalman.predict()  # pushes the belief through the function
    print(method, kalman.mean)"""


class Options(Section):
    samples: int = Field(50_000, ge=100, le=2_000_000)
    """Draws from each belief, which stand for the exact answer."""
    landmark_range: float = Field(2.0, ge=0.1, le=100)
    """How far ahead the landmark is [m]."""
    along_std: float = Field(0.15, ge=0.01, le=10)
    """The position's spread towards the landmark [m]."""
    across_std: float = Field(0.8, ge=0.01, le=10)
    """Its spread across that line [m]."""
    corner_gap: float = Field(0.1, ge=-1, le=1)
    """How far the mean beam passes from the corner; if negative, it hits the box [m]."""
    position_std: float = Field(0.15, ge=0.05, le=0.3)
    """Of the robot that casts the beam [m]."""
    yaw_std: float = Field(0.05, ge=0.02, le=0.5)
    """Of that robot's heading [rad]."""


class Pushed(NamedTuple):
    """A belief pushed through a function."""

    states: Array
    outputs: Array
    moments: dict[str, Gaussian]
    """Of the outputs, by the samples, the EKF and the UKF."""


def push(function: Callable[[Array], Any], belief: Gaussian, samples: int, seed: int) -> Pushed:
    """A noiseless prediction is the filter's own linearization, and nothing else."""
    states = belief.sample(samples, np.random.default_rng(seed))
    outputs = np.array(function(states), float)
    moments = {"samples": Gaussian.unchecked(outputs.mean(1), np.cov(outputs))}
    for method in "ekf", "ukf":
        kalman = KalmanFilter(Motion(function, Space(len(states)), noise=0.0), belief, method)
        kalman.predict()
        moments[method] = kalman.belief
    return Pushed(states, outputs, moments)


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    grid = draw_world((9, 6), [(4.5, 0, 6, 3)])
    caster, pose = RayCaster(grid), (2.5, 3 + options.corner_gap, 0.0)

    def sighting(state: Array) -> Any:
        return range_bearing((*state, 0.0), options.landmark_range, 0.0)

    def beam(state: Array) -> Any:
        return caster.ranges(*state).clip(max=10), *state[1:]  # a prediction keeps the state's size

    def sweep(function: Callable[[Array], Any], mean: ArrayLike, stds: list[float]) -> list[Pushed]:
        beliefs = [Gaussian(mean, (scale * np.array(stds)) ** 2) for scale in SCALES]
        return [push(function, belief, options.samples, settings.seed) for belief in beliefs]

    seen = sweep(sighting, [0, 0], [options.along_std, options.across_std])
    cast = sweep(beam, pose, [options.position_std, options.position_std, options.yaw_std])
    summary, lines, rows = {}, [], []
    for name, pushes in ("landmark", seen), ("corner", cast):
        ranges = {
            way: {"mean": one.mean[0], "std": np.sqrt(one.covariance[0, 0])}
            for way, one in pushes[USUAL].moments.items()
        }
        cells = {_label(way): f"{one['mean']:.3f} ± {one['std']:.3f} m" for way, one in ranges.items()}
        summary[name] = ranges
        lines.append(
            f"The range expected at the {name}, by " + "; ".join(f"{way}: {cell}" for way, cell in cells.items()) + "."
        )
        rows.append([name, *cells.values()])

    page = Page("Linearization", "What each filter expects a sensor to read, beside what it would read.").paragraph(
        "A Gaussian pushed through a curved function is no longer Gaussian, so both filters approximate. The EKF "
        "follows the tangent at the mean. The UKF pushes a few sigma points through, spread as widely as the belief "
        "is. They agree while the belief is narrow; widen it with the sliders. For the landmark, every sideways error "
        "lengthens the range, which the tangent cannot show. At the corner the range jumps: the EKF sees one wall and "
        "is sure of it, while the UKF's points fall on both sides. It gets the spread roughly right, yet no Gaussian "
        "fits two peaks, which is why lidar on a map is left to particles."
    )
    page.table(["expected range", *map(_label, COLOURS)], rows)
    labels = [f"spread × {scale:g}" for scale in SCALES]
    page.heading("A landmark").figures(*_landmark_figures(seen, options.landmark_range), slider=labels, start=USUAL)
    page.heading("A beam near a corner").figures(*_beam_figures(cast, grid), slider=labels, start=USUAL)
    return Study(page.heading("In Python").code(EXAMPLE), summary, lines)


def _label(way: str) -> str:
    return way if way == "samples" else way.upper()


def _landmark_figures(pushes: list[Pushed], distance: float) -> tuple[Figure, Figure]:
    reading = legend_below(Figure("What it would read: 95% ellipses", "bearing [rad]", "range [m]", height=500))
    ground = legend_below(map_figure("Where the robot may be", height=500))
    dots: Any = {"colour": faded(style.GREY, 0.5), "size": 3}
    moving(reading.points([], [], **dots), [one.outputs[::-1, :SHOWN] for one in pushes], USUAL)
    for way, colour in COLOURS.items():
        beliefs = [one.moments[way] for one in pushes]
        rings = [ellipse_outlines(one.mean[None], one.covariance[None])[::-1] for one in beliefs]
        moving(
            reading.line([], [], _label(way), colour, width=2, dash="dot" if way == "samples" else None), rings, USUAL
        )
        centres = [one.mean[::-1, None] for one in beliefs]
        moving(reading.points([], [], colour=colour, size=9, symbol="x"), centres, USUAL)
    moving(ground.points([], [], "positions", **dots), [one.states[:, :SHOWN] for one in pushes], USUAL)
    ground.points([distance], [0], "landmark", style.BLACK, size=12, symbol="square")
    side = max(np.quantile(np.abs(pushes[-1].states), 0.99), distance) * 1.1
    return reading, held(ground, (-side, side), (-side, side))


def _beam_figures(pushes: list[Pushed], grid: OccupancyGrid) -> tuple[Figure, Figure]:
    reading = legend_below(Figure("What it would read", "range [m]", "density [1/m]", height=500))
    ground, edges, rays = (
        legend_below(map_figure("Where the beam may go", grid, height=500)),
        np.arange(0, 10.2, 0.1),
        [],
    )
    reading.add("samples", type="bar", width=0.1, marker={"color": faded(style.GREY, 0.6), "line": {"width": 0}})
    heights = [np.histogram(one.outputs[0], edges, density=True)[0] for one in pushes]
    moving(reading, [(edges[:-1] + 0.05, height) for height in heights], USUAL)
    for way in "ekf", "ukf":
        bells = [bell(one.moments[way].mean[0], np.sqrt(one.moments[way].covariance[0, 0])) for one in pushes]
        moving(reading.line([], [], _label(way), COLOURS[way], width=2), bells, USUAL)
    for one in pushes:
        (x, y, yaw), reach = one.states[:, :RAYS], one.outputs[0, :RAYS] * np.array([[0], [1], [np.nan]])
        rays.append(((x + reach * np.cos(yaw)).T.ravel(), (y + reach * np.sin(yaw)).T.ravel()))
    moving(ground.line([], [], "beams", faded(style.ORANGE, 0.5), width=1), rays, USUAL)
    moving(ground.points([], [], "positions", style.GREY, size=4), [one.states[:, :RAYS] for one in pushes], USUAL)
    return held(reading, x=(0, 10)), ground
