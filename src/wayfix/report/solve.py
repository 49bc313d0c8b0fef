"""Pictures of policies: bounds over time, α-vectors over two states, and arrows on a map."""

from collections.abc import Mapping, Sequence

import numpy as np

from wayfix.geometry.se2 import transform
from wayfix.maps.grid import OccupancyGrid
from wayfix.report.figure import BLUE, ORANGE, PALETTE, RED, Figure, faded, map_figure, text
from wayfix.report.page import Page
from wayfix.typedefs import Array

MAX_HORIZONS = 60
MAX_LINES = 40
ARROWS_ACROSS = 45
MAX_SIDE = 700
MAX_VALUES = 12
KINDS = {"observed": "state, observed", "hidden": "state, hidden", "actions": "action", "observations": "observation"}


def colour_of(action: int) -> str:
    return PALETTE[action % len(PALETTE)]


def add_bounds(page: Page, history: Array) -> Page:
    """`history` has rows of seconds, lower bound and upper bound."""
    seconds, lower, upper = history[np.isfinite(history).all(1)].T
    if np.ptp(lower) == 0 and np.ptp(upper) == 0:
        return page
    bounds = Figure("Bounds on the value at the start", "solving time [s]", "value", height=380)
    bounds.line(seconds, upper, "no policy beats", ORANGE, shape="hv", width=2)
    bounds.line(seconds, lower, "the policy earns", BLUE, shape="hv", width=2)
    # The first bounds of a large model are far too wide to frame.
    later = np.searchsorted(seconds, seconds[-1] / 20, side="right").clip(1) - 1
    if room := (upper[later] - lower[later]) / 10:
        bounds.layout["yaxis"]["range"] = [float(lower[later] - room), float(upper[later] + room)]
    gap = Figure("The gap between them", "solving time [s]", "upper - lower", height=380)
    gap.line(seconds, np.where(upper > lower, upper - lower, np.nan), "", RED, shape="hv", width=2)
    gap.logarithmic()
    return page.figures(bounds, gap, caption="The best possible value lies between the two lines at every moment.")


def add_variables(
    page: Page, variables: Mapping[str, Mapping[str, Sequence[str]]], start: Mapping[str, Mapping[str, float]]
) -> Page:
    """Each variable's values, by kind; and for a state variable, their probabilities at the start."""

    def listed(words: Sequence[str]) -> str:
        return ", ".join(words[:MAX_VALUES]) + f" and {len(words) - MAX_VALUES:,} more" * (len(words) > MAX_VALUES)

    def at_start(name: str) -> str:
        likeliest = sorted(start.get(name, {}).items(), key=lambda pair: -pair[1])
        return listed([f"{value} {100 * probability:.3g}%" for value, probability in likeliest])

    rows = [
        (name, KINDS[kind], listed(values), at_start(name))
        for kind, group in variables.items()
        for name, values in group.items()
    ]
    return page.heading("Variables").table(["name", "kind", "values", "at the start"], rows)


def envelope(vectors: Array) -> tuple[Array, Array]:
    """Over two states: which vectors are highest, in order, and the P(second state) that bound their stretches."""
    slopes, best, edges = vectors[:, 1] - vectors[:, 0], [int(np.lexsort(vectors.T[::-1])[-1])], [0.0]
    while len(steeper := np.flatnonzero(slopes > slopes[best[-1]])):
        crossings = (vectors[best[-1], 0] - vectors[steeper, 0]) / (slopes[steeper] - slopes[best[-1]])
        first = np.lexsort((-slopes[steeper], crossings))[0]
        if crossings[first] >= 1:
            break
        best.append(int(steeper[first]))
        edges.append(max(float(crossings[first]), edges[-1]))
    return np.array(best), np.array([*edges, 1.0])


def _segments(vectors: Array, low: Array | float, high: Array | float) -> tuple[Array, Array]:
    """x and y of one broken line: each vector from `low` to `high`."""
    x = np.column_stack(np.broadcast_arrays(low, high, np.full(len(vectors), np.nan)))
    return x.ravel(), (vectors[:, :1] * (1 - x) + vectors[:, 1:] * x).ravel()


def vectors_figure(title: str, stages: Sequence[tuple[Array, Array]], names: Sequence[str], second: str) -> Figure:
    """Vectors over two states, coloured by their entry of `names`, thick where highest. Several stages animate."""
    figure = Figure(title, f"P({second})", "value", height=400)
    tops = [envelope(vectors) for vectors, _ in stages]
    for action in np.unique(np.concatenate([actions for _, actions in stages])).tolist():
        thin, thick = [], []
        for (vectors, actions), (best, edges) in zip(stages, tops, strict=True):
            own = actions[best] == action
            thin.append(_segments(vectors[actions == action][:MAX_LINES], 0.0, 1.0))
            thick.append(_segments(vectors[best[own]], edges[:-1][own], edges[1:][own]))
        colour = colour_of(action)
        for lines, name, style in [(thin, "", (faded(colour, 0.35), 1)), (thick, names[action], (colour, 4))]:
            figure.add(name, x=lines[-1][0], y=lines[-1][1], mode="lines", line={"color": style[0], "width": style[1]})
            if len(stages) > 1:
                figure.animate(x=[x for x, _ in lines], y=[y for _, y in lines])
    # Frame the value function: a vector may plunge far below it.
    values = np.concatenate(
        [_segments(v[best], e[:-1], e[1:])[1] for (v, _), (best, e) in zip(stages, tops, strict=True)]
    )
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = high - low or 1.0
    figure.layout["yaxis"]["range"] = [low - 0.5 * room, high + 0.1 * room]
    figure.layout["xaxis"]["range"] = [0, 1]
    return figure


def add_two_states(
    page: Page, stages: Sequence[tuple[Array, Array]], horizons: Sequence[int] | None, names: Sequence[str], second: str
) -> Page:
    """The α-vectors, and the action of each stretch of belief. `horizons` numbers the stages, if they are finite."""
    shown = np.unique(np.linspace(0, len(stages) - 1, MAX_HORIZONS).round().astype(int))
    stages, rows = [stages[i] for i in shown], [str(horizons[i]) for i in shown] if horizons else ["for ever"]
    stretches = Figure("Which action each belief takes", f"P({second})", "steps to go" * bool(horizons), height=400)
    bars: dict[int, list[tuple[str, float, float]]] = {}
    for row, (vectors, actions) in zip(rows, stages, strict=True):
        best, edges = envelope(vectors)
        opens = np.flatnonzero(np.diff(actions[best], prepend=-1))
        for action, low, high in zip(actions[best][opens], edges[opens], [*edges[opens[1:]], 1.0], strict=True):
            bars.setdefault(int(action), []).append((row, float(low), float(high - low)))
    for action, found in sorted(bars.items()):
        y, base, x = map(list, zip(*found, strict=True))
        marker = {"color": colour_of(action), "line": {"width": 0}}
        hover = f"{text(names[action])}: %{{base:.4f}} to %{{x:.4f}}<extra></extra>"
        stretches.add(
            names[action], type="bar", orientation="h", x=x, y=y, base=base, marker=marker, hovertemplate=hover
        )
    stretches.layout |= {"barmode": "overlay", "bargap": 0.1}
    stretches.layout["yaxis"] |= {"type": "category", "categoryarray": rows, "showgrid": False}
    stretches.layout["xaxis"]["range"] = [0, 1]
    caption = "Each line is the value of one plan, coloured by its first action. The policy follows the highest."
    slider = [f"horizon {row}" for row in rows] if len(rows) > 1 else []
    vectors_shown = vectors_figure("α-vectors", stages, names, second)
    return page.figures(vectors_shown, stretches, caption=caption, slider=slider, start=len(rows) - 1)


def add_grid(
    page: Page,
    grid: OccupancyGrid,
    costs: Array,
    actions: Array,
    moves: Sequence[tuple[int, int]],
    goal: tuple[float, float],
) -> Page:
    """Each cell's cost as colour, and a sample of its `actions` (-1 for none), which index `moves` (row, column)."""
    rows, columns = (np.flatnonzero((actions >= 0).any(axis))[[0, -1]] for axis in (1, 0))
    corners = np.array(grid.centre_of(rows[[0, 0, 1, 1]], columns[[0, 1, 0, 1]]))
    low, high = corners.min(1), corners.max(1)
    pixel = grid.resolution * np.ceil((high - low).max() / grid.resolution / MAX_SIDE + 1e-9)
    x, y = (np.arange(first, last + pixel / 2, pixel) for first, last in zip(low, high, strict=True))
    shades = grid.sample(costs, *np.meshgrid(x, y), np.nan).astype(np.float32)
    figure = map_figure("Expected distance to the goal, and the way to go", height=860)
    place = {"x0": float(x[0]), "dx": float(pixel), "y0": float(y[0]), "dy": float(pixel)}
    figure.heatmap(shades, "metres", reversescale=True, opacity=0.8, hoverongaps=False, **place).map(grid, over=True)
    for axis, first, last in zip(("xaxis", "yaxis"), low, high, strict=True):
        figure.layout[axis]["range"] = [float(first - 3 * pixel), float(last + 3 * pixel)]
    stride = int(max(np.ptp(rows), np.ptp(columns))) // ARROWS_ACROSS + 1
    row, column = (
        stride * at + stride // 2 for at in np.nonzero(actions[stride // 2 :: stride, stride // 2 :: stride] >= 0)
    )
    row, column = row[costs[row, column] > grid.resolution / 2], column[costs[row, column] > grid.resolution / 2]
    up, right = np.array(moves)[actions[row, column]].T[:, :, None] * stride * grid.resolution
    # Tail, tip, one barb, tip, the other barb, and a break.
    along, across = np.array([[-0.3, 0.3, 0.08, 0.3, 0.08, np.nan], [0, 0, 0.15, 0, -0.15, np.nan]])
    local_x = (column[:, None] + 0.5) * grid.resolution + along * right - across * up
    local_y = (row[:, None] + 0.5) * grid.resolution + along * up + across * right
    x, y = transform(grid.origin, local_x.ravel(), local_y.ravel())
    figure.add("best move", x=x, y=y, mode="lines", line={"color": "#111", "width": 1}, hoverinfo="skip")
    figure.points([goal[0]], [goal[1]], "goal", RED, size=16, symbol="star")
    return page.figures(
        figure, caption="One arrow for each cell." if stride == 1 else f"An arrow every {stride} cells."
    )
