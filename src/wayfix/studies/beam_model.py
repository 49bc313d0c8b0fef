"""The beam model's density and its four parts, over a histogram of samples."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from wayfix.models.beam import beam_parameters, beam_parts, draw_readings
from wayfix.report import figure as style
from wayfix.report.figure import Figure, faded
from wayfix.report.frames import held, legend_below, moving
from wayfix.report.page import Page
from wayfix.settings.file import Settings
from wayfix.settings.localize import LaserSettings
from wayfix.studies._study import Study
from wayfix.typedefs import Array

BINS, POINTS_A_BIN, STOPS = 100, 20, 11
PARTS = {"hit": style.GREEN, "short": style.ORANGE, "no return": style.RED, "random": style.PURPLE}
EXAMPLE = """\
import numpy as np
import wayfix

run = wayfix.simulate({
    "world": {"size": [10, 4]},  # the wall ahead is 5 m away
    "robot": {"start": [4.9, 2, 0], "commands": [{"duration": 1000}]},
    "rangefinders": [{"angles_deg": [0], "range_max": 10}],
    "laser": {"range_std": 0.2, "hit_weight": 0.7, "short_weight": 0.15, "max_weight": 0.05, "random_weight": 0.1},
})
ranges = np.concatenate([scan.ranges for scan in run.log])
print("near the wall:", np.mean(abs(ranges - 5) < 0.6), "no return:", np.mean(np.isinf(ranges)))"""


class Options(LaserSettings):
    """The [laser] settings, with faults common enough to see."""

    range_std: float = Field(0.2, gt=0, le=100)
    hit_weight: float = Field(0.7, ge=0)
    short_weight: float = Field(0.15, ge=0)
    random_weight: float = Field(0.1, ge=0)
    short_decay: float = Field(0.5, gt=0)
    range_max: float = Field(10.0, ge=0.1, le=1000)
    """[m]."""
    samples: int = Field(100_000, ge=100, le=10_000_000)
    """For each distance to the wall."""

    @model_validator(mode="after")
    def _wide_enough(self) -> Self:
        if self.range_std < (least := self.range_max / (BINS * POINTS_A_BIN)):
            raise ValueError(f"range_std under {least:g} is too narrow to draw; raise it, or lower range_max")
        return self


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    parameters, rng = beam_parameters(options, options.range_max), np.random.default_rng(settings.seed)
    walls, width = np.linspace(0.1, 1.1, STOPS) * options.range_max, options.range_max / BINS
    edges = np.append(np.linspace(0, options.range_max, BINS + 1), np.inf)
    # No return is a probability at range_max. It is drawn as one more bin, of that area.
    x = (np.arange((BINS + 1) * POINTS_A_BIN) + 0.5) * width / POINTS_A_BIN
    curves, histograms, masses, distances = [], [], [], []
    for wall in walls:
        with np.errstate(over="ignore"):  # a hit's chance of falling past range_max is then rightly 0
            parts = np.array([beam_parts(reading, wall, parameters) for reading in x.tolist()]).T
        parts[:, x > options.range_max] /= width
        readings = draw_readings(np.full(options.samples, wall), parameters, rng)
        shares, expected = (
            np.histogram(readings, edges)[0] / options.samples,
            parts.sum(0).reshape(BINS + 1, -1).mean(1),
        )
        curves.append(parts)
        histograms.append(shares / width)
        masses.append(expected.sum() * width)
        distances.append(np.abs(shares - expected * width).sum() / 2)

    start, top = STOPS // 2 - 1, max(parts.sum(0).max() for parts in curves[:-2])
    linear = held(_figure("Density", x, curves, histograms, width, start), y=(0, 1.1 * top))
    log = held(
        _figure("The same on a log scale", x, curves, histograms, width, start), y=np.log10([top / 2e3, 8 * top])
    )
    page = Page("The beam model", "What a rangefinder reads, given how far the map says the wall is.").paragraph(
        "Most readings hit the wall, with Gaussian noise. Some are cut short by things that the map lacks, more often "
        "near the sensor, and never beyond the wall. Some get no return, which the bin past the greatest range "
        "stands for, and a few fall anywhere. The small parts matter most: they keep one bad reading from ruling out "
        "the true pose. The bars are the simulator's draws and the black line is the density that the filter "
        "weighs by. Move the wall out of range, and its hits become no returns."
    )
    page.figures(linear, log.by_decades(), slider=[f"wall at {wall:.3g} m" for wall in walls], start=start)
    line = (
        f"With the wall at {walls[start]:.3g} m, the density integrates to {masses[start]:.4f}, and differs from the "
        f"histogram of {options.samples:,} samples in {distances[start]:.2%} of its mass."
    )
    summary = {"wall": walls, "mass": masses, "total_variation": distances}
    return Study(page.paragraph(line).heading("In Python").code(EXAMPLE), summary, [line])


def _figure(title: str, x: Array, curves: list[Array], histograms: list[Array], width: float, start: int) -> Figure:
    figure = legend_below(Figure(title, "reading [m]", "density [1/m]", height=480))
    figure.add("samples", type="bar", width=width, marker={"color": faded(style.SKY, 0.6), "line": {"width": 0}})
    moving(figure, [((np.arange(BINS + 1) + 0.5) * width, heights) for heights in histograms], start)
    moving(figure.line([], [], "density", style.BLACK, width=2), [(x, parts.sum(0)) for parts in curves], start)
    for i, (name, colour) in enumerate(PARTS.items()):
        frames = [(x, np.where(parts[i] > 1e-9, parts[i], np.nan)) for parts in curves]
        moving(figure.line([], [], name, colour, dash="dash"), frames, start)
    return figure
