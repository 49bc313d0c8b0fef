"""Figures, as Plotly's plain tables: building its objects would take longer than most jobs."""

import base64
import io
from html import escape
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from wayfix.maps.grid import OccupancyGrid
from wayfix.typedefs import Array

if TYPE_CHECKING:
    import plotly.graph_objects as go

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY, BLACK = PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8a8f98", "#222222",
)  # fmt: skip
ESTIMATE, REFERENCE, DEAD_RECKONING, READINGS = BLUE, GREEN, ORANGE, RED
TIME = "time [s]"
"""Plots with this x axis count from the start of the run, and share the page's time cursor."""
MAX_POINTS = 20_000
MAX_IMAGE_SIDE = 2500
ELLIPSE_95 = 2.4477  # Mahalanobis radius that holds 95% in two dimensions


def text(words: object) -> str:
    """Users' words made safe for a label: Plotly reads tags and `%{...}` in them."""
    return escape(str(words), quote=False).replace("%{", "&#37;{")


def faded(colour: str, opacity: float) -> str:
    """A `#rrggbb` colour made see-through."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def ellipse_outlines(centres: Array, covariances: Array, radius: float = ELLIPSE_95) -> tuple[Array, Array]:
    """x and y of one broken line through all ellipses, from centres (n, 2) and covariances (n, 2, 2)."""
    variances, axes = np.linalg.eigh(covariances)
    turn = np.append(np.linspace(0, 2 * np.pi, 33), np.nan)
    outlines = axes * radius * np.sqrt(variances.clip(0))[:, None, :] @ np.array([np.cos(turn), np.sin(turn)])
    outlines += centres[:, :, None]
    return outlines[:, 0].ravel(), outlines[:, 1].ravel()


def _thinned(x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """At most about MAX_POINTS points, keeping each stretch's lowest and highest so that no spike or gap is lost."""
    x, y = np.asarray(x), np.asarray(y)
    if len(y) <= MAX_POINTS:
        return x, y
    stride = -(-2 * len(y) // MAX_POINTS)
    stretches = np.pad(y, (0, -len(y) % stride), "edge").reshape(-1, stride)
    gaps = np.isnan(stretches)
    lowest, highest = np.where(gaps, np.inf, stretches).argmin(1), np.where(gaps, -np.inf, stretches).argmax(1)
    picked = np.arange(0, len(y), stride) + np.array([lowest, highest, np.where(gaps.any(1), gaps.argmax(1), lowest)])
    keep = np.unique(np.append(picked, [0, len(y) - 1]))
    return x[keep], y[keep]


class Figure:
    """One plot. Each drawing method adds a trace and returns the figure; `name` puts the trace in the legend."""

    def __init__(self, title: str, x: str = "", y: str = "", *, equal: bool = False, height: int | None = None) -> None:
        self.title, self.timed = title, x == TIME
        self.traces: list[dict[str, Any]] = []
        self.frames: dict[int, dict[str, list[Any]]] = {}
        axis = {"gridcolor": "#e8eaed", "zeroline": False, "automargin": True}
        axis["exponentformat"] = "none" if equal else "e"  # Plotly's own would write 5e-13 as 500f
        self.layout: dict[str, Any] = {
            "xaxis": {**axis, "title": {"text": text(x)}},
            "yaxis": {**axis, "title": {"text": text(y)}, **({"scaleanchor": "x"} if equal else {})},
            "height": height or (640 if equal else 320),
            "margin": {"l": 55, "r": 15, "t": 30, "b": 45},
            "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.0},
            "font": {"family": "system-ui, sans-serif", "size": 13},
            "colorway": list(PALETTE),
            "plot_bgcolor": "white",
        }

    def add(self, name: str = "", **trace: Any) -> Self:
        """Any Plotly trace. Pass users' words in it through `text`."""
        self.traces.append({"type": "scatter", "name": text(name), "showlegend": bool(name), **trace})
        return self

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        name: str = "",
        colour: str | None = None,
        *,
        hidden: bool = False,
        **line: Any,
    ) -> Self:
        """A line, broken at NaN. `line` takes `width`, `dash` and `shape`; a `hidden` one waits in the legend."""
        x, y = _thinned(x, y)
        style = {"color": colour, "width": 1.6, **line}
        return self.add(name, x=x, y=y, mode="lines", line=style, visible="legendonly" if hidden else True)

    def points(self, x: ArrayLike, y: ArrayLike, name: str = "", colour: str | None = None, **marker: Any) -> Self:
        """Markers. `marker` takes `size`, `symbol` and `opacity`."""
        x, y = _thinned(x, y)
        return self.add(name, x=x, y=y, mode="markers", marker={"color": colour, "size": 5, **marker})

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str = "", colour: str = BLUE) -> Self:
        """The area between two curves."""
        (x_low, y_low), (x_high, y_high) = _thinned(x, low), _thinned(x, high)
        outline = {"x": np.append(x_low, x_high[::-1]), "y": np.append(y_low, y_high[::-1]), "line": {"width": 0}}
        return self.add(name, mode="lines", fill="toself", fillcolor=faded(colour, 0.2), hoverinfo="skip", **outline)

    def ellipses(self, centres: Array, covariances: Array, name: str = "95% ellipses", colour: str = BLUE) -> Self:
        """The 95% ellipses of centres (n, 2) and covariances (n, 2, 2)."""
        x, y = ellipse_outlines(centres, covariances)
        return self.add(name, x=x, y=y, mode="lines", line={"color": faded(colour, 0.7), "width": 1}, hoverinfo="skip")

    def heatmap(self, z: Array, label: str = "", **trace: Any) -> Self:
        """Values indexed [row, column], row 0 at the bottom. `trace` takes `x0`, `dx`, `zmax` and so on."""
        bar = {"title": {"text": text(label), "side": "right"}, "thickness": 10, "xpad": 2}
        style = {"colorscale": "Viridis", "colorbar": bar}
        return self.add(type="heatmap", z=z, **{**style, **trace})

    def map(self, grid: OccupancyGrid, *, over: bool = False) -> Self:
        """Draw a map in world coordinates and frame its walls. With `over`, its walls alone cover the traces."""
        shades = np.select([grid.occupied, grid.free], [np.uint8(2), np.uint8(1)], np.uint8(0))[::-1]
        # Shrink by the maximum, so that thin walls survive.
        starts = [np.arange(0, side, -(-max(shades.shape) // MAX_IMAGE_SIDE)) for side in shades.shape]
        image = Image.fromarray(np.maximum.reduceat(np.maximum.reduceat(shades, starts[0], 0), starts[1], 1))
        image = image.rotate(float(np.degrees(grid.origin[2])), expand=True)
        image.putpalette([236, 238, 241, 255 * (not over), 255, 255, 255, 255 * (not over), 50, 54, 60, 255], "RGBA")
        png = io.BytesIO()
        image.save(png, "PNG")
        left, bottom, right, top = grid.bounds()
        place = {"x": left, "y": top, "sizex": right - left, "sizey": top - bottom, "xref": "x", "yref": "y"}
        source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
        self.layout["images"] = [
            {"source": source, "sizing": "stretch", "layer": "above" if over else "below", **place}
        ]
        rows, columns = (np.flatnonzero(grid.occupied.any(axis)) for axis in (1, 0))
        if len(rows):
            x, y = grid.centre_of(rows[[0, 0, -1, -1]], columns[[0, -1, 0, -1]])
            left, bottom, right, top = x.min() - 1, y.min() - 1, x.max() + 1, y.max() + 1
        self.layout["xaxis"] |= {"range": [float(left), float(right)], "showgrid": False}
        self.layout["yaxis"] |= {"range": [float(bottom), float(top)], "showgrid": False}
        return self

    def logarithmic(self) -> Self:
        """Make the y axis of the traces so far logarithmic, with whole labels: Plotly's own read 0.01, 2, 5, 0.1."""
        y = np.concatenate([trace["y"] for trace in self.traces])
        decades = np.ptp(np.log10(y[y > 0])) if (y > 0).any() else 0
        # Over a decade or two it would label every digit, and 8, 9 and 10 would touch. "D2" is 1, 2 and 5.
        ticks = {"dtick": "D2"} if 0.7 < decades < 3 else {"nticks": 8}
        self.layout["yaxis"] |= {"type": "log", "tickformat": "~g", **ticks}
        return self

    def by_decades(self, axes: str = "y") -> Self:
        """Make x, y or both logarithmic, with a label at each power of ten, whatever traces and frames follow."""
        for axis in axes:
            self.layout[f"{axis}axis"] |= {"type": "log", "tickformat": "~g", "dtick": 1}
        return self

    def animate(self, **frames: list[Any]) -> Self:
        """Give the last trace one value of each attribute (`x`, `y`, `z`, ...) for each stop of the page's slider."""
        self.frames[len(self.traces) - 1] = frames
        return self

    def to_plotly(self) -> "go.Figure":
        import plotly.graph_objects as go

        title = {"title": {"text": text(self.title)}, "margin": {"t": 90}}
        return go.Figure(self.traces, self.layout | title)


def map_figure(title: str, grid: OccupancyGrid | None = None, height: int | None = None) -> Figure:
    """A figure of the ground seen from above, in metres."""
    figure = Figure(title, "x [m]", "y [m]", equal=True, height=height)
    return figure if grid is None else figure.map(grid)
