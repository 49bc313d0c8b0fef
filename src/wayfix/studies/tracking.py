"""A turning object tracked with CTRV from lidar, from radar, and from both."""

import numpy as np
from pydantic import Field

from wayfix.errors import InputError
from wayfix.io.returns import read_returns
from wayfix.jobs.track import TrackResult, track
from wayfix.report import figure as style
from wayfix.report.figure import Figure, ellipse_outlines, map_figure
from wayfix.report.frames import held, legend_below, moving, xy
from wayfix.report.page import Page
from wayfix.settings.file import Settings, resolve
from wayfix.settings.landmarks import Positive
from wayfix.settings.section import Section
from wayfix.sim.sightings import weaving_object
from wayfix.studies._study import Study
from wayfix.typedefs import Array

COLOURS = {"lidar": style.SKY, "radar": style.PURPLE, "both": style.BLACK}
STOPS, CLOSE_UP = 100, 1.6
SETTLING = 0.1
"""The share of the log that scores leave out, since no tracker knows the velocity at first."""
EXAMPLE = """\
import numpy as np
import wayfix

t, rng = np.arange(400) * 0.05, np.random.default_rng(0)
x, y, vx, vy = 20 + 10 * np.cos(t / 2), 10 * np.sin(t / 2), -5 * np.sin(t / 2), 5 * np.cos(t / 2)
lidar = rng.normal(np.column_stack([x, y, np.nan * t]), 0.15)
radar = np.column_stack([np.hypot(x, y), np.arctan2(y, x), (x * vx + y * vy) / np.hypot(x, y)])
by_radar = np.arange(400) % 2 == 1
values = np.where(by_radar[:, None], rng.normal(radar, [0.3, 0.03, 0.3]), lidar)
log = wayfix.TrackLog(t, by_radar, values, truth=np.column_stack([x, y, vx, vy]))
for sensors in "lidar", "radar", "both":
    print(sensors, wayfix.track(log, settings={"track": {"sensors": sensors}}).summary["truth_rmse"])"""


class Options(Section):
    log: str | None = None
    """A file of returns with their truth, as `wayfix track` reads it, in place of the simulated object."""
    seconds: float = Field(30.0, ge=1, le=3600)
    """How long the simulated object rides [s]."""
    rate: float = Field(10.0, ge=1, le=100)
    """Returns a second from each sensor [Hz]."""
    lidar_std: Positive = 0.15
    """[m]."""
    range_std: Positive = 0.3
    """Of the radar [m]."""
    bearing_std: Positive = 0.03
    """Of the radar [rad]."""
    rate_std: Positive = 0.3
    """Of the radar's range rate [m/s]."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    if options.log:
        log = read_returns(options.log)
        log = log[np.argsort(log.t, kind="stable")]
    else:
        t = np.arange(int(2 * options.seconds * options.rate)) / (2 * options.rate)
        radar_std = np.array([options.range_std, options.bearing_std, options.rate_std])
        log = weaving_object(t, options.lidar_std, radar_std, settings.seed)
    if log.truth is None or np.isnan(log.truth).any() or log.radar.all() or not log.radar.any():
        raise InputError(f"{options.log}: this study needs both sensors, and the true x, y, vx and vy on every line")
    tracks = {
        name: track(log, settings=resolve(settings, {"track.sensors": name}), threads=threads) for name in COLOURS
    }

    t, scored = log.t - log.t[0], slice(int(SETTLING * len(log)), None)
    charts = {
        "position": Figure("Position error", "time [s]", "[m]"),
        "velocity": Figure("Velocity error", "time [s]", "[m/s]"),
    }
    summary: dict[str, dict[str, float]] = {name: {} for name in tracks}
    for (part, chart), columns in zip(charts.items(), (slice(0, 2), slice(2, 4)), strict=True):
        for name, result in tracks.items():
            error = np.hypot(*(result.states[:, columns] - log.truth[:, columns]).T)
            summary[name][part] = float(np.sqrt(np.mean(error[scored] ** 2)))
            chart.line(t, error, name, COLOURS[name], width=1.2)
        chart.layout["yaxis"]["range"] = [0, 3.5 * max(one[part] for one in summary.values())]
    errors = (f"{one['position']:.3f} m from {name}" for name, one in summary.items())
    lines = [f"The position's RMSE is {', '.join(errors)}."]

    page = Page("Tracking with lidar and radar", "One object and one motion model, with each sensor and with both.")
    page.paragraph(
        "The model is constant turn rate and velocity (CTRV). Lidar gives a sharp position and no velocity, which the "
        "filter must work out over several returns. Radar gives the speed along its line of sight at once, but its "
        "bearing is coarse, so its ellipse is stretched across that line, the more so the further away the object "
        "is. With both, each covers the other's weakness. Every run learns its noises from its own returns."
    )
    rows = [(name, f"{one['position']:.3f}", f"{one['velocity']:.3f}") for name, one in summary.items()]
    page.table(["sensors", "position RMSE [m]", "velocity RMSE [m/s]"], rows)
    stops = np.unique(np.linspace(0, len(t) - 1, STOPS).astype(int))
    page.figures(
        *_pictures(tracks, stops),
        slider=[f"{t[k]:.1f} s" for k in stops],
        times=t[stops],
        start=len(stops) // 3,
        caption=f"The table leaves out the first {SETTLING:.0%} of the log, in which the velocity is still unknown.",
    )
    page.figures(*charts.values()).heading("In Python").code(EXAMPLE)
    return Study(page, summary, lines, ("track",), tuple(tracks.values()))


def _pictures(tracks: dict[str, TrackResult], stops: Array) -> tuple[Figure, Figure]:
    log, still = tracks["both"].log, len(stops) // 3
    assert log.truth is not None
    truth, fixes = log.truth[:, :2], log.positions()
    ground = legend_below(map_figure("Returns and tracks", height=560))
    close = legend_below(map_figure("Around the true position: estimates and 95% ellipses", height=560))
    for name, rows in ("lidar", ~log.radar), ("radar", log.radar):
        ground.points(*xy(fixes[rows]), f"{name} returns", COLOURS[name], size=3)
    ground.line(*xy(truth), "truth", style.REFERENCE).points(
        [0], [0], "sensors", style.RED, symbol="triangle-up", size=11
    )
    reach = 0.0
    for name, result in tracks.items():
        ground.line(*xy(result.states), f"from {name}", COLOURS[name], width=1, hidden=name != "both")
        offsets = result.states[:, :2] - truth
        rings = [ellipse_outlines(offsets[[k]], result.covariances[[k]]) for k in stops]
        moving(close.line([], [], f"from {name}", COLOURS[name], width=2), rings, still)
        moving(close.points([], [], colour=COLOURS[name], size=8), list(offsets[stops, :, None]), still)
        reach = max(reach, CLOSE_UP * float(np.nanmedian(np.nanmax(np.abs(rings), axis=(1, 2)))))
    ground.points([], [], colour=style.REFERENCE, size=14, symbol="star")
    close.points([0], [0], "truth", style.REFERENCE, size=14, symbol="star")
    return moving(ground, list(truth[stops, :, None]), still), held(close, (-reach, reach), (-reach, reach))
