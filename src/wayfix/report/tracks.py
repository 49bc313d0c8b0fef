"""The pictures of many objects' tracks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayfix.core.trajectory import Trajectory
from wayfix.geometry.se2 import between
from wayfix.report.figure import BLACK, BLUE, GREEN, GREY, MAX_POINTS, ORANGE, PURPLE, RED, SKY, Figure, map_figure
from wayfix.report.frames import held, moving, robot_outline, xy
from wayfix.report.page import Page
from wayfix.tracking.many.replay import TrackedScene
from wayfix.tracking.many.tracks import Tracks
from wayfix.typedefs import Array

COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "#7a5c00")
MOST_STOPS, MOST_REPLAYED = 300, 100_000
"""The replay leaves out frames until it has no more stops, and no more points in all, than this."""
TAIL_SECONDS, MOST_NAMED = 1.0, 100


def add_replay(page: Page, scene: TrackedScene, ego: Trajectory | None, labels: Array | None) -> None:
    """The view from above the vehicle, frame by frame. `labels` are rows of t, x and y in the fixed frame."""
    tracks, times = scene.tracks, scene.times
    points = len(scene.detections) + 4 * len(tracks) + (0 if labels is None else len(labels))
    times = times[:: max(-(-len(times) // MOST_STOPS), -(-points // MOST_REPLAYED), 1)]
    poses = np.zeros((len(times), 3)) if ego is None else ego.at(times)

    def stops(t: Array, places: Array) -> list[Array]:
        """At each stop, x and y of the `places` that share its time, as the vehicle sees them."""
        order = np.argsort(t, kind="stable")
        spans = zip(*(np.searchsorted(t[order], times, side) for side in ("left", "right")), poses, strict=True)
        return [
            np.array(between(pose, (*places[order[low:high]].reshape(-1, 2).T, 0.0))[:2]) for low, high, pose in spans
        ]

    figure = Figure("Replay", "ahead [m]", "to the left [m]", equal=True)
    seen = stops(scene.detections[:, 0], scene.detections[:, 1:])
    still = int(np.argmax([len(one[0]) for one in stops(tracks.t, tracks.xy)]))
    moving(
        figure.points([], [], "detections", GREY, symbol="x-thin", size=6, line={"color": GREY, "width": 1}),
        seen,
        still,
    )
    if labels is not None:
        figure.points([], [], "labels", BLACK, symbol="square-open", size=14)
        moving(figure, stops(labels[:, 0], labels[:, 1:]), still)
    named = np.bincount(np.searchsorted(scene.times, tracks.t), minlength=1).max() <= MOST_NAMED
    for number, colour in enumerate(COLOURS):
        own = tracks[tracks.id % len(COLOURS) == number]
        tails = np.stack([own.xy, own.xy - TAIL_SECONDS * own.velocity, np.nan * own.xy], axis=1)
        moving(figure.line([], [], colour=colour, width=2), stops(own.t, tails), still)
        names = [
            own.id[low:high].tolist()
            for low, high in zip(*(np.searchsorted(own.t, times, side) for side in ("left", "right")), strict=True)
        ]
        marks = {"marker": {"color": colour, "size": 9}, "textposition": "top center", "textfont": {"color": colour}}
        figure.add("tracks" * (number == 0), mode="markers+text" if named else "markers", text=names[still], **marks)
        moving(figure, stops(own.t, own.xy), still).frames[len(figure.traces) - 1]["text"] = names
    low, high = np.quantile(np.hstack([*seen, np.zeros((2, 1))]), [0.001, 0.999], axis=1)
    margin = 0.05 * (high - low).max() + 1
    figure.line(*robot_outline((0.0, 0.0, 0.0), margin), "vehicle" if ego else "sensor", BLACK)
    held(figure, *np.transpose([low - margin, high + margin]))
    caption = f"Colours and numbers are identities. A tail shows {TAIL_SECONDS:g} s of the velocity over the ground."
    elapsed = times - times[0]
    page.figures(figure, slider=[f"{t:.1f} s" for t in elapsed], times=elapsed, start=still, caption=caption)


def paths_figure(tracks: Tracks, ego: Array | None) -> Figure:
    """Every track in the fixed frame, with the vehicle's poses (n, 3)."""
    figure = map_figure("All tracks")
    if ego is not None:
        figure.line(ego[:, 0], ego[:, 1], "vehicle", BLACK, dash="dot")
    tracks = tracks[np.argsort(tracks.id, kind="stable")][:: 1 + len(tracks) // MAX_POINTS]
    for number, colour in enumerate(COLOURS):
        own = tracks[tracks.id % len(COLOURS) == number]
        ends = np.flatnonzero(np.diff(own.id, append=-1))
        figure.line(*xy(np.insert(own.xy, ends + 1, np.nan, axis=0)), colour=colour)
        marks = {"color": colour, "size": 6}
        figure.add(x=own.xy[ends, 0], y=own.xy[ends, 1], mode="markers", marker=marks, text=own.id[ends].tolist())
    return figure


def counts_figure(scene: TrackedScene) -> Figure:
    """How many detections and objects each frame has."""
    figure = Figure("In each frame", "time [s]", "count")
    for name, t, colour in ("detections", scene.detections[:, 0], GREY), ("objects", scene.tracks.t, BLUE):
        counts = np.bincount(np.searchsorted(scene.times, t), minlength=len(scene.times))
        figure.line(scene.times - scene.times[0], counts, name, colour, width=1.2)
    return figure


def scores_figure(title: str, model: Mapping[str, Any]) -> Figure:
    """What each level of score says, near, halfway and far."""
    figure, evidence = Figure(title, "score", "log-likelihood ratio, real to false"), np.array(model["score_evidence"])
    for band, colour in zip((1, len(evidence) // 2, len(evidence) - 2), (BLUE, GREEN, ORANGE), strict=True):
        reach = np.interp(band + 0.5, [0, len(evidence)], [model["min_range"], model["max_range"]])
        figure.line(model["score_edges"], (evidence[band, 1:] + evidence[band, :-1]) / 2, f"at {reach:.0f} m", colour)
    return figure
