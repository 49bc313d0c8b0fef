"""Pictures of a histogram filter on a coloured grid."""

from collections.abc import Mapping

import numpy as np

from wayfix.report.figure import BLACK, PALETTE, Figure
from wayfix.typedefs import Array


def world_and_belief(world: Array, colours: int, path: Array, beliefs: Array) -> tuple[Figure, Figure]:
    """The world with the robot's trail, and its belief, at each step. `path` holds rows and columns."""
    hues = [f"hsl({360 * k // colours + 30},60%,{(62, 82)[k % 2]}%)" for k in range(colours)]
    scale = [[(k + end) / colours, hue] for k, hue in enumerate(hues) for end in (0, 1)]
    left = Figure(f"A world of {colours} colours", equal=True, height=420)
    left.heatmap(world.astype(np.uint8), colorscale=scale, showscale=False, zmin=-0.5, zmax=colours - 0.5)
    rows, columns = path.T
    ends = range(1, len(path) + 1)
    left.points(columns, rows, "", BLACK, size=4).animate(
        x=[columns[:end] for end in ends], y=[rows[:end] for end in ends]
    )
    right = Figure("Belief, as a share of the highest", equal=True, height=420)
    # The square root keeps faint rivals in sight.
    shades = (255 * np.sqrt(beliefs / beliefs.max((1, 2), keepdims=True))).round().astype(np.uint8)
    bar = {"tickvals": [0, 25.5, 127.5, 255], "ticktext": ["0", "1%", "25%", "100%"]}
    right.heatmap(shades[-1], zmin=0, zmax=255, colorbar=bar, hoverinfo="skip").animate(z=list(shades))
    for figure, colour in [(left, BLACK), (right, "#ff4136")]:
        figure.points(columns[-1:], rows[-1:], "true cell", colour, size=16, symbol="circle-open", line={"width": 2})
        figure.animate(x=list(columns[:, None]), y=list(rows[:, None]))
        for axis, size in zip(("yaxis", "xaxis"), world.shape, strict=True):
            figure.layout[axis] |= {"range": [-0.5, size - 0.5], "constrain": "domain", "showgrid": False}
    return left, right


def measure_figure(title: str, runs: Mapping[str, Array], *, log: bool) -> Figure:
    """The mean and the quartiles over time, of each named array (runs, steps)."""
    figure = Figure(title, "step")
    for colour, (name, values) in zip(PALETTE, runs.items(), strict=False):
        steps, (low, high) = np.arange(values.shape[1]), np.quantile(values, [0.25, 0.75], axis=0)
        figure.band(steps, low, high, colour=colour).line(steps, values.mean(0), name, colour, width=2.2)
    if log:
        figure.by_decades()
    return figure
