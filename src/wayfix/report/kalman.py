"""The reports of `track` and `landmarks`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayfix.core.sightings import TrackLog
from wayfix.evaluation.consistency import chi_square_limit
from wayfix.report.figure import (
    BLACK,
    DEAD_RECKONING,
    ESTIMATE,
    GREY,
    PURPLE,
    READINGS,
    RED,
    REFERENCE,
    SKY,
    Figure,
    map_figure,
    text,
)
from wayfix.report.page import Page
from wayfix.settings.section import Section
from wayfix.typedefs import Array

ELLIPSES = 40


def nis_figure(title: str, t: Array, nis: Array, degrees: Array, weights: Array) -> Figure:
    """Each reading's NIS on a log scale, with the limit that 95% of honest ones keep below."""
    t, nis, weights, degrees = (column[degrees > 0] for column in (t, nis, weights, degrees))
    figure, honest = Figure(title, "time [s]", "NIS"), weights == 1
    figure.layout["yaxis"] |= {"type": "log", "dtick": 1}
    figure.points(t[honest], nis[honest].clip(1e-2), "NIS", ESTIMATE, size=3, opacity=0.6)
    figure.points(t[~honest], nis[~honest], "outliers", READINGS, symbol="x")
    return figure.line(t, chi_square_limit(degrees), "95% limit", BLACK, dash="dash", shape="hv")


def add_constants(page: Page, settings: Section, values: Mapping[str, float], learned: Mapping[str, float]) -> None:
    """A table of the constants in use, with their meaning."""
    fields = type(settings).model_fields
    rows = [
        (
            name,
            f"{value:g}",
            "learned" if name in learned else "default" if getattr(settings, name) is None else "set",
            fields[name].description,
        )
        for name, value in values.items()
    ]
    page.heading("Constants").table(["setting", "value", "source", "meaning"], rows)


def _add_path(figure: Figure, places: Array, covariances: Array) -> Figure:
    shown = np.linspace(0, len(places) - 1, ELLIPSES + 1).astype(int)[1:]
    return figure.line(places[:, 0], places[:, 1], "estimate", ESTIMATE).ellipses(places[shown], covariances[shown])


def add_track(page: Page, log: TrackLog, track: Any) -> None:
    """Path, motion, errors and NIS of a `Track`, whose log's times rise."""
    t, fixes, states = log.t - log.t[0], log.positions(), track.states
    ground = map_figure("Track")
    ground.points(fixes[~log.radar, 0], fixes[~log.radar, 1], "lidar", SKY, size=3).points(
        fixes[log.radar, 0], fixes[log.radar, 1], "radar", PURPLE, size=3
    )
    speed, turning = Figure("Speed", "time [s]", "speed [m/s]"), Figure("Yaw rate", "time [s]", "yaw rate [rad/s]")
    if log.truth is not None:
        ground.line(log.truth[:, 0], log.truth[:, 1], "truth", REFERENCE)
        speed.line(t, np.hypot(*log.truth[:, 2:].T), "truth", REFERENCE)
    _add_path(ground, states[:, :2], track.covariances)
    ground.points(fixes[track.weights < 1, 0], fixes[track.weights < 1, 1], "outliers", READINGS, symbol="x", size=8)
    page.figures(ground.points([0], [0], "sensors", BLACK, symbol="triangle-up", size=10))
    speed.line(t, np.hypot(states[:, 2], states[:, 3]), "estimate", ESTIMATE)
    page.figures(speed, turning.line(t, states[:, 5], colour=ESTIMATE))
    if log.truth is not None:
        errors = states[:, :4] - log.truth
        position, velocity = Figure("Position error", "time [s]", "[m]"), Figure("Velocity error", "time [s]", "[m/s]")
        position.line(t, errors[:, 0], "x").line(t, errors[:, 1], "y")
        velocity.line(t, errors[:, 2], "vx").line(t, errors[:, 3], "vy")
        page.heading("Error against the truth").figures(position, velocity)
    figures = [
        nis_figure(name, t[rows], track.nis[rows], track.degrees[rows], track.weights[rows])
        for name, rows in [("Lidar", ~log.radar), ("Radar", log.radar)]
        if track.degrees[rows].any()
    ]
    if figures:
        caption = "If the noises are right, one return in twenty lies above the line."
        page.heading("How well returns were predicted").figures(*figures, caption=caption)


def landmark_figure(
    landmarks: Mapping[str, tuple[float, float]],
    poses: Array,
    covariances: Array,
    dead_reckoning: Array | None,
    truth: Array | None,
    outliers: Array,
    status: Array,
) -> Figure:
    """Paths among the landmarks. `outliers` are the places (n, 2) at which doubtful sightings put their landmark."""
    figure = map_figure("Path")
    if dead_reckoning is not None:
        figure.line(dead_reckoning[:, 0], dead_reckoning[:, 1], "dead reckoning", DEAD_RECKONING, width=1, dash="dot")
    if truth is not None:
        figure.line(truth[:, 0], truth[:, 1], "truth", REFERENCE)
    _add_path(figure, poses[:, :2], covariances[:, :2, :2])
    for name, colour in ("uncertain", PURPLE), ("lost", RED):
        if len(places := poses[status == name]):
            figure.points(places[:, 0], places[:, 1], name, colour, size=5)
    figure.points(outliers[:, 0], outliers[:, 1], "outlying sightings", READINGS, symbol="x")
    x, y = np.reshape(list(landmarks.values()), (-1, 2)).T
    labels = {"text": list(map(text, landmarks)), "textposition": "top center", "textfont": {"color": GREY, "size": 10}}
    marker = {"color": BLACK, "symbol": "square", "size": 6}
    return figure.add("landmarks", x=x, y=y, mode="markers+text", marker=marker, **labels)
