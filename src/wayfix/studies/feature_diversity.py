"""A histogram filter in worlds of 2 to 16 colours: more variety localizes sooner and more sharply."""

from typing import Annotated

import numpy as np
from pydantic import Field

from wayfix.errors import within_limit
from wayfix.filters.discrete.histogram import HistogramFilter
from wayfix.models.colour_sensor import ColourSensor
from wayfix.report.histogram import measure_figure, world_and_belief
from wayfix.report.page import Page
from wayfix.settings.file import Settings
from wayfix.settings.section import Section
from wayfix.studies._study import Study
from wayfix.typedefs import Array

MEASURES = {
    "true_cell": "Probability at the true cell",
    "over_highest": "That over the highest",
    "over_mean": "That over the mean",
    "inverse_rank": "One over the number of cells at least as likely",
    "rank_share": "That number over all cells",
}
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
EXAMPLE = """\
import numpy as np
from wayfix import HistogramFilter
from wayfix.models.colour_sensor import ColourSensor

random = np.random.default_rng(0)
sensor = ColourSensor(random.integers(8, size=(50, 50)), 0.8)
robot = HistogramFilter((50, 50), wrap=True)
for column in range(1, 21):
    robot.predict((0, 1), [[0.05, 0.9, 0.05]])
    robot.update(sensor.likelihood(int(sensor.read((25, column), random))))
print(robot.most_likely())  # (25, 20)
"""


class Options(Section):
    size: int = Field(50, ge=3, le=200)
    """Cells along each side of the world, which wraps."""
    colours: list[Annotated[int, Field(ge=2, le=64)]] = Field([2, 4, 8, 16], min_length=1, max_length=8)
    """How many colours each world has."""
    accuracy: float = Field(0.85, gt=0, le=1)
    """The probability that a reading is the cell's own colour."""
    slip: float = Field(0.1, ge=0, lt=1)
    """The probability that a move ends in a neighbour of the cell aimed at."""
    steps: int = Field(40, ge=1, le=200)
    """Moves in a run."""
    seeds: int = Field(200, ge=1, le=10_000)
    """Runs for each number of colours, each in a new world."""


def drive(options: Options, colours: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """A world, the robot's cells (steps + 1, 2), and the belief at each, from before the first reading."""
    shape, side = (options.size, options.size), options.slip / 4
    kernel = np.array([[0, side, 0], [side, 1 - options.slip, side], [0, side, 0]])
    headings = np.cumsum(random.choice([-1, 0, 1], options.steps, p=[0.15, 0.7, 0.15])) % 4
    slips = np.transpose(np.unravel_index(random.choice(9, options.steps, p=kernel.ravel()), (3, 3))) - 1
    path = np.cumsum([random.integers(options.size, size=2), *(np.array(MOVES)[headings] + slips)], 0) % options.size
    confusion = np.where(np.eye(colours), options.accuracy, (1 - options.accuracy) / (colours - 1))
    sensor = ColourSensor(random.integers(colours, size=shape), confusion)
    robot = HistogramFilter(shape, wrap=True)
    beliefs = [robot.belief]
    for heading, reading in zip(headings.tolist(), sensor.read(tuple(path[1:].T), random).tolist(), strict=True):
        robot.predict(MOVES[heading], kernel)
        robot.update(sensor.likelihood(reading))
        beliefs.append(robot.belief)
    return sensor.world, path, np.array(beliefs)


def measures(path: Array, beliefs: Array) -> Array:
    """The five of MEASURES (5, steps + 1)."""
    true, flat = beliefs[np.arange(len(path)), *path.T], beliefs.reshape(len(path), -1)
    rank = (flat >= true[:, None] * (1 - 1e-9)).sum(1)  # ties may differ by rounding
    return np.array([true, true / flat.max(1), true * flat.shape[1], 1 / rank, rank / flat.shape[1]])


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    within_limit("seeds × steps × cells", options.seeds * options.steps * options.size**2, 5e9)
    results = {}
    shown: dict[int, tuple[Array, Array, Array]] = {}
    for colours in options.colours:
        scores = []
        for seed in range(options.seeds):
            world, path, beliefs = drive(options, colours, np.random.default_rng([settings.seed, seed]))
            scores.append(measures(path, beliefs))
            shown.setdefault(colours, (world, path, beliefs))
        results[colours] = np.array(scores)
    summary, lines = {}, []
    for colours, runs in results.items():
        means = runs.mean(0)
        steps = int((means[0] >= 0.5).argmax()) if means[0].max() >= 0.5 else None
        summary[str(colours)] = {"steps_to_localize": steps, **dict(zip(MEASURES, means.tolist(), strict=True))}
        when = f"reaches 50% in {steps} steps" if steps else "stays below 50%"
        lines.append(
            f"With {colours} colours, the mean probability at the true cell {when}, and ends at {means[0, -1]:.0%}."
        )
    page = Page(
        "Feature diversity",
        "A robot that knows the map but not its place reads the colour under it, wrongly "
        f"{1 - options.accuracy:.0%} of the time. With two colours a reading rules out about half the world, so many "
        "look-alike places stay bright for a long time. With sixteen, a few readings leave one. Press Play to watch.",
    )
    stops = [f"step {step}" for step in range(options.steps + 1)]
    for colours, (world, path, beliefs) in shown.items():
        page.figures(*world_and_belief(world, colours, path, beliefs), slider=stops, start=min(6, options.steps))
    page.heading(f"Five measures, over {options.seeds} worlds")
    figures = [
        measure_figure(
            title, {f"{colours} colours": runs[:, row] for colours, runs in results.items()}, log=row in (2, 4)
        )
        for row, title in enumerate(MEASURES.values())
    ]
    page.figures(*figures[:2]).figures(*figures[2:4])
    page.figures(
        figures[4], caption="Lines are means; bands hold the middle half of the runs. In the last, lower is better."
    )
    return Study(page.heading("In Python").code(EXAMPLE), {"colours": summary}, lines)
