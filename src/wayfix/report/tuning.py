"""The report of a tuning: what was learned, and what it does on scans that it was not learned from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayfix.calibration.matched_track import MatchedTrack
from wayfix.calibration.odometry_fit import held_out_errors
from wayfix.geometry.polyline import leg_lengths
from wayfix.maps.grid import OccupancyGrid
from wayfix.report import figure as style
from wayfix.report.figure import Figure, faded, map_figure
from wayfix.report.page import Page
from wayfix.report.words import share
from wayfix.settings.file import Settings
from wayfix.typedefs import Array

RECKONED = 12.0  # metres of dead reckoning drawn from each start
COLOURS = {"before": style.DEAD_RECKONING, "after": style.ESTIMATE}
_UNITS = {"turn_bias": "rad/m", "along_std": "m/√m", "across_std": "m/√m", "yaw_std": "rad/√m", "turn_std": "rad/√rad"}
_UNITS |= {"turn_slip_std": "m/√rad", "range_std": "m", "short_decay": "1/m", "clock_offset": "s"}
_UNITS |= {"x": "m", "y": "m", "yaw": "rad"}
_FIGURES = {
    "position_drift": ("Odometry's position error over a metre, median", lambda value: f"{100 * value:.1f} cm"),
    "heading_drift": ("Odometry's heading error over a metre, median", lambda value: f"{np.degrees(value):.2f}°"),
    "heading_covered": ("Heading errors within the noise's 95% bounds", "{:.0%}".format),
    "range_log_likelihood": ("Log-likelihood of a beam", "{:.2f}".format),
    "fit": ("End points on a wall", share),
    "tracking": ("Scans tracking", share),
    "rmse": ("RMSE against the reference", "{:.3f} m".format),
}


def value_rows(summary: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Each setting, before, after, as measured, and its unit."""
    rows: list[tuple[str, ...]] = []
    for key, row in summary["values"].items():
        measured = _number(row["measured"]) + (f" ± {row['standard_error']:.4f}" if row["standard_error"] else "")
        rows.append((key, _number(row["before"]), _number(row["after"]), measured, _UNITS.get(key.split(".")[-1], "")))
    return rows


def left_alone_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Settings, and the reason that they share."""
    reasons = summary["left_alone"]
    return [(", ".join(key for key in reasons if reasons[key] == one), one) for one in dict.fromkeys(reasons.values())]


def held_out_rows(summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    before, after = summary["held_out"]["before"], summary["held_out"]["after"]
    known = [key for key in _FIGURES if np.isfinite(before.get(key, np.nan) + after.get(key, np.nan))]
    return [(_FIGURES[key][0], _FIGURES[key][1](before[key]), _FIGURES[key][1](after[key])) for key in known]


def tuning_page(
    verdict: str,
    summary: Mapping[str, Any],
    grid: OccupancyGrid,
    tracks: Mapping[str, MatchedTrack],
    settings: Mapping[str, Settings],
    amcl: str,
) -> Page:
    page = Page("Settings learned from logs", verdict)
    for words in summary["skipped"]:
        page.warning(words)
    facts = {"Logs": f"{summary['logs']:,}", "Scans": f"{summary['scans']:,}"}
    page.facts(
        facts | {"Held out": f"{summary['held_out_scans']:,}", "Odometry scale": f"{summary['odometry_scale']:.3f}"}
    )
    page.heading("Before and after, on scans that were not fitted").table(
        ["", "before", "after"], held_out_rows(summary)
    )

    ground, track = map_figure("Odometry alone, on the held-out stretches", grid), tracks["after"]
    seen = np.where(track.held & track.good & np.append(track.linked, False), track.poses[:, :2].T, np.nan)
    ground.line(seen[0], seen[1], "by the scans", faded(style.REFERENCE, 0.55), width=5)
    position = Figure("Position error over a metre or radian", "error [cm]", "spans with less [%]")
    heading = Figure("Heading error over a metre or radian", "error [°]", "spans with less [%]")
    for name, colour in COLOURS.items():
        ground.line(*_reckoned(tracks[name], settings[name]), name, colour)
        offsets, turns, _ = held_out_errors(tracks[name], settings[name].motion)
        for figure, errors in ((position, 100 * offsets), (heading, np.degrees(turns))):
            shares = np.linspace(0, 98, 99)
            figure.line(np.percentile(errors, shares) if len(errors) else [], shares, name, colour)
    page.figures(ground, caption=f"Dead reckoning starts again from the scans' pose every {RECKONED:g} m.")
    page.figures(position, heading, caption="The further left a curve, the better odometry predicts the next pose.")

    page.heading("Settings").table(["setting", "before", "after", "measured", "unit"], value_rows(summary))
    page.paragraph("A value that the measurement agrees with is kept. The other commands take settings.toml.")
    if summary["left_alone"]:
        page.heading("Left alone").table(["settings", "why"], left_alone_rows(summary))
    return page.heading("For Nav2").paragraph("The same odometry noise as AMCL's alphas, in amcl.yaml:").code(amcl)


def _reckoned(track: MatchedTrack, settings: Settings) -> tuple[Array, Array]:
    """x and y by odometry through the held-out rows, broken where it starts again."""
    forward, left, turn = track.calibrated_steps(settings.motion)
    rows = np.flatnonzero(track.part(held=True))
    legs = np.cumsum(leg_lengths(track.poses)[rows]) // RECKONED
    paths = [np.zeros(0, complex)]
    for leg in np.split(rows, 1 + np.flatnonzero((np.diff(rows) > 1) | (np.diff(legs) > 0))) if len(rows) else ():
        x, y, yaw = track.poses[leg[0]]
        moves = np.exp(1j * (yaw + np.cumsum(turn[leg]) - turn[leg])) * (forward[leg] + 1j * left[leg])
        paths.append(np.cumsum([x + 1j * y, *moves, complex(np.nan, np.nan)]))
    path = np.concatenate(paths)
    return path.real, path.imag


def _number(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else f"{value:.4f}"
