"""The report of `fuse`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wayfix.core.drives import FAULTS, STATUSES, FusedTrack
from wayfix.core.trajectory import Trajectory
from wayfix.evaluation.accuracy import distances_from
from wayfix.report.figure import (
    BLACK,
    DEAD_RECKONING,
    ELLIPSE_95,
    ESTIMATE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    READINGS,
    REFERENCE,
    Figure,
    faded,
)
from wayfix.report.fusion_words import FAULT_WORDS, fault_lines, metres, sensor_findings, verdict
from wayfix.report.page import Page
from wayfix.typedefs import Array

ELLIPSES, MOST_POINTS, MOST_OUTAGES = 50, 8000, 30
STREET_STYLE = "https://tiles.openfreemap.org/styles/positron"
"""It needs no key, and no Referer, which a page that is opened as a file does not send."""
_STATUS_COLOURS = dict(zip(STATUSES, (GREEN, PURPLE, ORANGE, READINGS, BLACK), strict=True))
_LEARNED = {
    "gyro_bias": ("Gyro bias", "rad/s"),
    "wheel_scale": ("Wheel scale", "true / reported"),
    "delay": ("GPS delay", "s"),
}


class FusedRun(NamedTuple):
    track: FusedTrack
    fix_times: Array
    fixes: Array
    """East and north, shape (n, 2)."""
    fix_heights: Array
    rejected: Array
    reference: Trajectory | None


def ellipse_reach(covariances: Array) -> Array:
    """The longer half axis of each 95% ellipse."""
    a, b, c = covariances[:, 0, 0], covariances[:, 0, 1], covariances[:, 1, 1]
    return ELLIPSE_95 * np.sqrt((a + c) / 2 + np.hypot((a - c) / 2, b))


def _broken(track: FusedTrack, *columns: Array) -> list[Array]:
    """Evenly thinned, with NaN in the gaps so that no line crosses one."""
    stretches, stride = track.stretches(), len(track.t) // MOST_POINTS + 1
    rows = np.concatenate([[*range(one.start, one.stop - 1, stride), one.stop - 1, -1] for one in stretches])
    return [np.append(column, np.nan)[rows] for column in columns]


def track_figure(
    track: FusedTrack,
    fixes: Array,
    rejected: Array,
    reference: Trajectory | None,
    outages: Sequence[Mapping[str, float]] = (),
) -> Figure:
    """The ground from above, framed on the fused track."""
    figure = Figure("Track", *(("east [m]", "north [m]") if track.frame else ("x [m]", "y [m]")), equal=True)
    east, north = _broken(track, *track.poses.T[:2])
    if len(fixes):
        x, y = fixes[~rejected][:: len(fixes) // MOST_POINTS + 1].T
        figure.points(x, y, "fixes", GREY, size=4, opacity=0.6)
    if track.dead_reckoning is not None:
        x, y = _broken(track, *track.dead_reckoning.T)
        figure.line(x, y, "dead reckoning", DEAD_RECKONING, dash="dot")
    if reference:
        x, y, _ = reference.poses[:: len(reference) // MOST_POINTS + 1].T
        figure.line(x, y, "reference", REFERENCE)
    figure.line(east, north, "fused", ESTIMATE, width=2)
    if outages:
        alone = np.searchsorted([gap[edge] for gap in outages for edge in ("start", "end")], track.t) % 2 == 1
        figure.line(
            _broken(track, np.where(alone, track.poses[:, 0], np.nan))[0], north, "without fixes", PURPLE, width=3
        )
    if not track.explained.all():
        doubted = _broken(track, np.where(track.explained, np.nan, track.poses[:, 0]))[0]
        figure.line(doubted, north, "not to be trusted", READINGS, width=3)
    shown = np.unique(np.linspace(0, len(track.t) - 1, ELLIPSES + 1).astype(int)[1:])
    figure.ellipses(track.poses[shown, :2], track.covariances[shown])
    if rejected.any():
        figure.points(fixes[rejected, 0], fixes[rejected, 1], "rejected fixes", READINGS, symbol="x", size=7)
    figure.points(east[:1], north[:1], "start", BLACK, size=9, symbol="circle-open")
    margin = 0.5 + 0.06 * np.ptp(track.poses[:, :2], axis=0).max()
    for axis, values in (("xaxis", track.poses[:, 0]), ("yaxis", track.poses[:, 1])):
        figure.layout[axis]["range"] = [float(values.min() - margin), float(values.max() + margin)]
    return figure


def shade_outages(figure: Figure, outages: Sequence[Mapping[str, float]], began: float) -> Figure:
    style = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "line": {"width": 0}, "layer": "below"}
    figure.layout["shapes"] = [
        {**style, "x0": gap["start"] - began, "x1": gap["end"] - began, "fillcolor": faded(PURPLE, 0.18)}
        for gap in outages
    ]
    return figure


def _street_figure(track: FusedTrack, lat: Array, lon: Array) -> Figure:
    figure, span = Figure("On the map", height=640), np.ptp(track.poses[:, :2], axis=0).max() + 50
    middle = np.hypot(*(track.poses[:, :2] - (track.poses.max(0) + track.poses.min(0))[:2] / 2).T).argmin()
    centre, zoom = {"lat": lat[middle], "lon": lon[middle]}, np.log2(3e7 * np.cos(np.radians(lat[middle])) / span)
    del figure.layout["xaxis"], figure.layout["yaxis"]
    figure.layout["map"] = {"style": STREET_STYLE, "center": centre, "zoom": np.clip(zoom, 0, 18)}
    lat, lon = _broken(track, lat, lon)
    return figure.add(type="scattermap", lat=lat.tolist(), lon=lon.tolist(), mode="lines", line={"color": ESTIMATE})


def _health_figure(summary: Mapping[str, Any], track: FusedTrack) -> Figure:
    """A bar for the track's status, and one for each sensor."""
    sensors = ["gps" if name == "positions" else name for name in summary["sensors"]]
    sensors += ["clock"] * bool(summary["clock_steps"])
    figure, began = Figure("Health", "time [s]", height=130 + 32 * len(sensors)), track.t[0]
    least = summary["duration"] / 500  # so that the briefest still shows

    def bars(spans: Sequence[tuple[float, float]], level: int, name: str, colour: str) -> None:
        if spans:
            x = np.ravel([(start - began, max(end, start + least) - began, np.nan) for start, end in spans])
            named = any(trace["name"] == name for trace in figure.traces)
            figure.line(x, np.full(len(x), -level), "" if named else name, colour, width=14)

    for index, (status, colour) in enumerate(_STATUS_COLOURS.items()):
        bars(track.spans(track.status == index), 0, status, colour)
    for level, sensor in enumerate(sensors, 1):
        bars([(began, track.t[-1])], level, "sound", faded(GREEN, 0.3))
        bars(
            [(gap["start"], gap["end"]) for gap in summary.get("outages", []) if sensor == "gps"], level, "no fix", GREY
        )
        bars(track.spans(track.faults >> FAULTS.index(sensor) & 1), level, "at fault", READINGS)
    names = ["track", *("fixes" if name == "gps" else name for name in sensors)]
    figure.layout["yaxis"] |= {
        "tickvals": [-level for level in range(len(names))],
        "ticktext": names,
        "showgrid": False,
    }
    figure.layout["yaxis"]["range"] = [0.5 - len(names), 0.5]
    return figure


def _error_figure(run: FusedRun, reach: Array) -> Figure:
    track, reference, stamps = run.track, run.reference, run.fix_times - run.track.t[0]
    figure = Figure("Position error" if reference else "Position uncertainty", "time [s]", "[m]")
    t, reaches = _broken(track, track.t - track.t[0], reach)
    if reference and len(stamps):
        some = slice(None, None, len(stamps) // MOST_POINTS + 1)
        figure.points(
            stamps[some], distances_from(reference, run.fix_times[some], run.fixes[some]), "fixes", GREY, size=3
        )
    if reference:
        figure.line(t, _broken(track, distances_from(reference, track.t, track.poses))[0], "fused", ESTIMATE)
    figure.line(t, reaches, "95% bound", BLACK, dash="dash" if reference else "solid", width=1.2)
    if run.rejected.any():
        figure.points(stamps[run.rejected], np.zeros(run.rejected.sum()), "rejected fixes", READINGS, symbol="x")
    figure.layout["yaxis"]["rangemode"] = "tozero"
    return figure


def _height_figure(run: FusedRun) -> Figure:
    track, figure = run.track, Figure("Height", "time [s]", "[m]")
    some = (run.fix_times >= track.t[0]) & (run.fix_times <= track.t[-1])
    some &= np.arange(len(some)) % (len(some) // MOST_POINTS + 1) == 0
    if some.any():
        figure.points(run.fix_times[some] - track.t[0], run.fix_heights[some], "fixes", GREY, size=3)
    t, height = _broken(track, track.t - track.t[0], track.height)
    return figure.line(t, height, "fused", ESTIMATE)


def _attitude_figures(track: FusedTrack, tilts: bool) -> list[Figure]:
    yaw = np.where(np.abs(np.diff(track.poses[:, 2], prepend=track.poses[0, 2])) > np.pi, np.nan, track.poses[:, 2])
    t, *angles = _broken(track, track.t - track.t[0], track.roll, track.pitch, yaw, 2 * np.sqrt(track.var_yaw))
    roll, pitch, yaw, bound = np.degrees(angles)
    heading = Figure("Heading", "time [s]", "yaw [°]").line(t, yaw, "yaw", ESTIMATE)
    heading.line(t, bound.clip(max=180), "its 95% bound", BLACK, width=1.2)
    tilt = Figure("Roll and pitch", "time [s]", "[°]").line(t, roll, "roll", ESTIMATE).line(t, pitch, "pitch", ORANGE)
    return [tilt, heading] if tilts else [heading]


def _facts(summary: Mapping[str, Any], reach: Array) -> dict[str, str]:
    facts = {"Duration": f"{summary['duration']:,.0f} s"}
    if summary["distance"] is not None:
        facts |= {"Distance": f"{summary['distance']:,.0f} m", "Usually within (95%)": metres(np.median(reach))}
    if "fixes" in summary:
        facts |= {"Fixes rejected": f"{summary['fixes_rejected']:,}", "Outages": f"{len(summary['outages']):,}"}
    labels = {"rmse": "RMSE", "gps_rmse": "RMSE of the fixes alone", "max_error": "Worst error"}
    return facts | {label: metres(summary[name]) for name, label in labels.items() if name in summary}


def _longest(page: Page, what: str, spans: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Add a heading for the spans that are listed, and return those in the order of time."""
    page.heading(what.capitalize() if len(spans) <= MOST_OUTAGES else f"The {MOST_OUTAGES} longest {what}")
    return sorted(sorted(spans, key=lambda span: -span["seconds"])[:MOST_OUTAGES], key=lambda span: span["start"])


def _add_tables(page: Page, summary: Mapping[str, Any], track: FusedTrack, reach: Array) -> None:
    def when(span: Mapping[str, Any]) -> tuple[str, str]:
        return f"{span['start'] - track.t[0]:,.1f}", f"{span['seconds']:,.1f}"

    def bound(gap: Mapping[str, Any]) -> str:
        first, last = np.searchsorted(track.t, [gap["start"] + 1, gap["end"]])
        return f"within {reach[first:last].max():.1f} m" if last > first else "none"

    if summary["faults"]:
        faults = _longest(page, "faults", summary["faults"])
        page.table(
            ["from [s]", "for [s]", "fault"], [(*when(one), " ".join(FAULT_WORDS[one["sensor"]])) for one in faults]
        )
    if summary.get("outages"):
        outages = _longest(page, "outages", summary["outages"])
        page.table(["from [s]", "for [s]", "track meanwhile (95%)"], [(*when(gap), bound(gap)) for gap in outages])


def fusion_page(summary: Mapping[str, Any], run: FusedRun, streets: tuple[Array, Array] | None) -> Page:
    """`streets` holds the track's latitudes and longitudes, if it is to be drawn on fetched map tiles."""
    track, placed = run.track, summary["distance"] is not None
    page, began, reach = Page("Fused track", verdict(summary)), float(track.t[0]), ellipse_reach(track.covariances)
    page.facts(_facts(summary, reach))
    for warning in fault_lines(summary):
        page.warning(warning)
    if summary.get("recoveries"):
        page.warning(
            f"The fixes kept disagreeing with the track, and were then followed; times: {summary['recoveries']}. "
            "The track jumps there, and may be wrong just before."
        )
    if placed:
        reckoned = (
            "" if track.dead_reckoning is None else "Dead reckoning is what the wheels and gyro give uncorrected."
        )
        page.heading("Track").figures(
            track_figure(track, run.fixes, run.rejected, run.reference, summary.get("outages", ())), caption=reckoned
        )
    if streets:
        credit = "Map: OpenFreeMap, © OpenMapTiles, with data © OpenStreetMap contributors."
        page.figures(_street_figure(track, *streets), caption=credit)

    outages = sorted(summary.get("outages", []), key=lambda gap: -gap["seconds"])[:MOST_OUTAGES]
    t, speeds = _broken(track, track.t - began, track.speed)
    histories = [Figure("Speed", "time [s]", "speed [m/s]").line(t, speeds, colour=ESTIMATE), _error_figure(run, reach)]
    poses = [_height_figure(run)] if np.isfinite(track.height).any() else []
    poses += _attitude_figures(track, "imu" in summary["sensors"])
    sections = {"Speed and accuracy": histories, "Height and attitude": poses} if placed else {"Attitude": poses}
    for heading, figures in sections.items():
        shaded = (shade_outages(figure, outages, began) for figure in figures)
        page.heading(heading).figures(*shaded, caption="Outages are shaded." if outages else "")
    page.heading("Health").figures(_health_figure(summary, track))

    if findings := sensor_findings(summary):
        page.heading("What was learned").table(["of", "finding (± one standard deviation)"], findings)
    constants = [
        Figure(title, "time [s]", unit, height=260).line(t, _broken(track, track.learned[name])[0])
        for name, (title, unit) in _LEARNED.items()
        if name in track.learned
    ]
    if constants:
        page.figures(*constants)
    _add_tables(page, summary, track, reach)
    return page
