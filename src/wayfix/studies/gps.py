"""GPS alone, dead reckoning and the fused track of a car that drives through a tunnel."""

import numpy as np
from pydantic import Field

from wayfix.evaluation.accuracy import distances_from
from wayfix.jobs.fuse import fuse
from wayfix.report.figure import BLACK, DEAD_RECKONING, ESTIMATE, GREY, Figure
from wayfix.report.fusion import ellipse_reach, shade_outages, track_figure
from wayfix.report.fusion_words import sensor_findings
from wayfix.report.page import Page
from wayfix.settings.file import Settings, resolve
from wayfix.settings.section import Section
from wayfix.sim.vehicle import CarSensors, town_drive
from wayfix.studies._study import Study

STOPS = 60
EXAMPLE = """\
import wayfix
from wayfix.sim.vehicle import town_drive

drive = town_drive(duration=120, tunnel=(60, 90))
origin = drive.frame.lat, drive.frame.lon
result = wayfix.fuse(drive.log, reference=drive.truth, settings={"fuse": {"origin": origin}})
print(result)
"""


class Options(Section):
    duration: float = Field(240.0, ge=30, le=36_000)
    """Of the drive [s]."""
    tunnel_start: float = Field(130.0, ge=5)
    """When the GPS is lost [s]."""
    tunnel_seconds: float = Field(40.0, ge=0)
    """For how long [s]."""
    gps_rate: float = Field(5.0, ge=0.1, le=50)
    """Fixes a second [Hz]."""
    gps_scatter: float = Field(2.0, ge=0, le=50)
    """The part of a fix's error that is new each time, along each axis [m]."""
    gps_drift: float = Field(0.8, ge=0, le=50)
    """The part that changes over minutes [m]."""
    gps_delay: float = Field(0.12, ge=0, le=0.5)
    """How late fixes are stamped [s]."""
    gyro_bias: float = Field(0.002, ge=-0.2, le=0.2)
    """About the up axis [rad/s]."""
    wheel_scale: float = Field(1.02, ge=0.9, le=1.1)
    """True over reported speed."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    chosen = options.model_dump(include={"gps_rate", "gps_scatter", "gps_drift", "gps_delay", "wheel_scale"})
    tunnel = (options.tunnel_start, options.tunnel_start + options.tunnel_seconds)
    sensors = CarSensors(gyro_bias=(0.01, -0.015, options.gyro_bias), **chosen)
    drive = town_drive(options.duration, settings.seed, sensors, tunnel)
    settings = resolve(settings, {"fuse.origin": (drive.frame.lat, drive.frame.lon)})
    result = fuse(drive.log, reference=drive.truth, settings=settings, threads=threads)
    track, truth, fixes = result.track, drive.truth, result.fixes
    assert result.log.gps and track.dead_reckoning is not None
    t, stamps = track.t, result.log.gps.t

    last_fix = fixes[(np.searchsorted(stamps, t, "right") - 1).clip(0)]
    paths = {"GPS alone": last_fix, "dead reckoning": track.dead_reckoning, "fused": track.poses[:, :2]}
    colours = dict(zip(paths, (GREY, DEAD_RECKONING, ESTIMATE), strict=True))
    errors = {name: distances_from(truth, t, path) for name, path in paths.items()}
    inside = (t > tunnel[0]) & (t <= tunnel[1])
    scores: dict[str, dict[str, float | None]] = {
        name: {
            "rmse_in_the_open": float(np.sqrt(np.nanmean(error[~inside] ** 2))),
            "worst_in_the_tunnel": float(np.nanmax(error[inside])) if inside.any() else None,
        }
        for name, error in errors.items()
    }

    ground, rows = (
        track_figure(track, fixes, result.rejected, truth, result.summary["outages"]),
        np.linspace(0, len(t) - 1, STOPS).astype(int),
    )
    ground.layout["height"] = 560
    history = shade_outages(Figure("Error", "time [s]", "[m]", height=560).by_decades(), result.summary["outages"], 0.0)
    for name, path in paths.items():
        history.line(t, errors[name].clip(0.1), name, colours[name], width=1.2)
        ground.points([], [], "", colours[name], size=12, line={"color": BLACK, "width": 1})
        ground.animate(x=[path[[row], 0] for row in rows], y=[path[[row], 1] for row in rows])
    history.line(t, ellipse_reach(track.covariances), "fused: 95% bound", BLACK, dash="dash", width=1.2)

    page = Page("GPS, dead reckoning and both", "A car drives through a hilly town, and loses its GPS in a tunnel.")
    page.paragraph(
        "The GPS alone never drifts, but it scatters, it is late, and in the tunnel its last fix is all that it has. "
        "Dead reckoning from the wheels and gyro is smooth, but a small gyro bias bends it further off all the time. "
        "The filter uses each to correct the other. In the open it learns the gyro's bias, the wheels' scale and the "
        "GPS's delay. In the tunnel it drives on with the corrected sensors, and its ellipse grows until fixes return."
    )
    start = int(np.searchsorted(t[rows], tunnel[1]).clip(1, STOPS) - 1)
    caption = "The discs show where each method puts the car. The tunnel is shaded. The filter is not told the truth."
    labels = [f"{time:.0f} s" for time in t[rows]]
    page.figures(ground, history, caption=caption, slider=labels, start=start, times=t[rows])
    table = [
        (name, *("no tunnel" if value is None else f"{value:.1f}" for value in score.values()))
        for name, score in scores.items()
    ]
    page.table(["method", "RMS error in the open [m]", "worst error in the tunnel [m]"], table)
    page.heading("What the filter learned").table(["sensor", "finding"], sensor_findings(result.summary))
    page.heading("In Python").code(EXAMPLE)
    ending = ", and at worst {} m in the tunnel" if inside.any() else "; the drive meets no tunnel"
    found = {name: f"{rmse} m RMS in the open{ending.format(worst)}" for name, rmse, worst in table}
    lines = [f"{name}: {words}" for name, words in found.items()]
    lines[-1] = f"Fused, the error is {found['fused']}."
    return Study(page, {"errors": scores, "learned": result.summary["learned"]}, lines, ("fuse",), (result,))
