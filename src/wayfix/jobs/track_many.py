"""Track many objects from a detector's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.calibration.scene_checks import doubled_share, frame_doubts
from wayfix.core.detections import BANDS, Detections, Labels
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.consistency import DOUBTFUL_SHARE
from wayfix.evaluation.identity import score_scene
from wayfix.geometry.se2 import between, transform
from wayfix.io.detections import read_detections, read_labels
from wayfix.io.tables.table import write_table
from wayfix.io.tum import read_tum
from wayfix.jobs.result import Result, paths_among
from wayfix.report.page import Page
from wayfix.report.tracks import add_replay, counts_figure, paths_figure, scores_figure
from wayfix.settings.file import Settings, resolve
from wayfix.settings.tracker import DetectorModel
from wayfix.tracking.many.clock import delayed
from wayfix.tracking.many.frames import period_of
from wayfix.tracking.many.replay import TrackedScene, replay
from wayfix.tracking.many.tracks import Tracks
from wayfix.typedefs import Array, FilePath

EGO_GAP, EGO_GAP_STEPS = 1.0, 5
"""A pose cannot be interpolated over a gap longer than so many seconds, and so many of the ego's usual steps."""
WALKING = 0.5
"""Slower than this, the ego's direction of travel is lost in its poses' noise [m/s]."""
BRIEF = 5
"""If most detections are in tracks of no more than so many, objects are not being followed."""
MOST_SCORE_FIGURES = 6


@dataclass(kw_only=True, repr=False, eq=False)
class MultiTrackResult(Result):
    """What `track(..., many=True)` returns.

    >>> t = np.arange(40).repeat(2) / 10
    >>> xy = np.column_stack([10 + 4 * t, np.tile([-3, 3], 40)])
    >>> result = track(Detections(t, xy), many=True)
    >>> result.summary["objects"], result.tracks.velocity[-1].round(1).tolist()
    (2, [4.0, 0.0])
    """

    scene: TrackedScene
    ego: Trajectory | None
    """The vehicle's poses, on the detections' clock."""
    labels: Array | None
    """The reference's rows of t, x and y in the fixed frame, if one was given."""

    sections = ("track", "tracker")

    @property
    def tracks(self) -> Tracks:
        """A row for each object in each frame, by time and then by id."""
        return self.scene.tracks

    def lines(self) -> list[str]:
        summary = self.summary
        lines = [f"{_title(*key)}: {_in_words(model)}" for key, model in self.scene.models.items()]
        if delay := summary["ego_delay"]:
            lines.append(f"Corrected the ego poses, stamped {abs(delay):.2f} s {'late' if delay > 0 else 'early'}.")
        found = f"{_count(summary['detections'], 'detection')} in {_count(summary['frames'], 'frame')}"
        if summary["objects"]:
            verdict = f"Tracked {_count(summary['objects'], 'object')} from {found}."
        else:
            verdict = f"No object was confirmed from {found}."
        verdict += "".join(f" {doubt}" for doubt in summary["doubts"])
        if "hota" in summary:
            verdict += f" HOTA {summary['hota']:.1f}, MOTA {summary['mota']:.1f},"
            verdict += f" identity switches: {summary['identity_switches']:,}."
        return [*lines, verdict]

    def page(self) -> Page:
        page, summary, scene = Page("Tracks of many objects", self.lines()[-1]), self.summary, self.scene
        for doubt in summary["doubts"]:
            page.warning(doubt)
        facts = {"Objects": "objects", "Detections": "detections", "Frames": "frames"}
        facts |= {
            "Identity switches": "identity_switches",
            "Missed labels": "missed_labels",
            "False rows": "false_rows",
        }
        scores = {name.upper(): f"{summary[name]:.1f}" for name in ("hota", "mota") if name in summary}
        page.facts(scores | {label: f"{summary[key]:,}" for label, key in facts.items() if key in summary})
        add_replay(page, scene, self.ego, self.labels)
        page.figures(paths_figure(scene.tracks, None if self.ego is None else self.ego.at(scene.times))).figures(
            counts_figure(scene)
        )
        page.heading("The model")
        for line in self.lines()[:-1]:
            page.paragraph(line)
        scored = [
            scores_figure(f"What a score means. {_title(*key)}", model)
            for key, model in scene.models.items()
            if _has_scores(model)
        ]
        if scored:
            page.figures(*scored[:MOST_SCORE_FIGURES], caption="Above zero, a score speaks for an object.")
        models, fields = list(scene.models.values()), DetectorModel.model_fields
        rows = [
            (name, *(f"{model[name]:.3g}" for model in models), field.description)
            for name, field in fields.items()
            if all(isinstance(model[name], float) for model in models)
        ]
        return page.table(["setting", *(_title(*key) for key in scene.models), "meaning"], rows) if models else page

    def write(self, folder: Path) -> None:
        tracks = self.tracks
        (x, y), (vx, vy), covariance = tracks.xy.T, tracks.velocity.T, tracks.covariance.astype(np.float32)
        columns = {"t": tracks.t, "id": tracks.id, "x": x, "y": y, "vx": vx, "vy": vy}
        columns |= {"var_x": covariance[:, 0, 0], "cov_xy": covariance[:, 0, 1], "var_y": covariance[:, 1, 1]}
        columns |= {"existence": tracks.existence, "unseen": tracks.unseen}
        columns |= {"class": tracks.classes} if any(kind for kind, _ in self.scene.models) else {}
        write_table(folder / "tracks.csv", columns, dict.fromkeys(["x", "y", "vx", "vy", "existence", "unseen"], 6))


def track_many(
    log: FilePath | Detections,
    ego: FilePath | Trajectory | None,
    reference: FilePath | Labels | None,
    settings: Settings,
    threads: int | None,
) -> MultiTrackResult:
    """`track` with `many`."""
    inputs, options = paths_among(log, ego, reference), settings.tracker
    detections = log if isinstance(log, Detections) else read_detections(log)
    if not len(detections.t):
        raise InputError("the detections have no row; an empty frame is a row of NaN")
    labels = reference if reference is None or isinstance(reference, Labels) else read_labels(reference)
    poses = None if ego is None else _covering(ego, options.ego_delay or 0.0, detections.t)
    scene = replay(detections, poses, options, settings.track.smooth, threads)

    tracks = scene.tracks
    summary: dict[str, Any] = {
        "objects": int(tracks.id.max(initial=0)),
        "frames": len(scene.times),
        "detections": len(scene.detections),
        "detections_used": int((tracks.unseen == 0).sum()),
        "models": [
            {"class": kind, "sensor": sensor, **_outline(model)} for (kind, sensor), model in scene.models.items()
        ],
        "ego_delay": scene.learned_delay or options.ego_delay or 0.0,
        "doubts": _doubts(scene, poses),
    }
    places = None
    if labels is not None:
        scores, places = score_scene(scene, labels, scene.ego, options.only, options.match_distance)
        summary |= scores
    learned = {key: _without(model, options.given(*key)) for key, model in scene.models.items()}
    settings = resolve(settings, {"tracker": options.including(learned)}) if any(learned.values()) else settings
    settings = resolve(settings, {"tracker.ego_delay": scene.learned_delay})
    return MultiTrackResult(
        summary=summary, settings=settings, inputs=inputs, scene=scene, ego=scene.ego, labels=places
    )


def _without(model: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in model.items() if name not in given}


def _covering(ego: FilePath | Trajectory, delay: float, t: Array) -> Trajectory:
    """The poses in order, less the delay, if they span the times `t` to within a frame or a step of their own."""
    poses, source = (ego, "") if isinstance(ego, Trajectory) else (read_tum(ego), f"{ego}: ")
    if not len(poses := delayed(poses.finite().sorted(), delay)):
        raise InputError(f"{source}no ego pose is finite")
    beyond = max(poses.t[0] - t.min(), t.max() - poses.t[-1])
    if beyond > 0 and beyond > max(period_of(np.unique(t)), min(period_of(poses.t), EGO_GAP)):
        raise InputError(
            f"{source}the ego poses run from {poses.t[0]:.3f} to {poses.t[-1]:.3f} s, and the detections from "
            f"{t.min():.3f} to {t.max():.3f} s; give poses on the detections' clock that cover them"
        )
    return poses


def _doubts(scene: TrackedScene, ego: Trajectory | None) -> list[str]:
    """A sentence for each reason not to trust the tracks, with its likely cause. `ego` is as given."""
    tracks, frames, doubts = scene.tracks, len(scene.times), []
    hits = np.bincount(tracks.id, tracks.unseen == 0)
    unshared = (
        np.mean(np.unique(scene.detections[:, 0], return_counts=True)[1] == 1) > 1 - 1 / BRIEF
        if len(scene.detections)
        else False
    )
    if not len(scene.detections):
        doubts.append("Every frame is empty.")
    elif frames <= BRIEF and not len(tracks):
        doubts.append("The log is too short: an object must be seen in several frames.")
    elif unshared and (len(tracks) > BRIEF * frames or 0 < hits.sum() < len(scene.detections) / BRIEF):
        doubts.append("Few detections share a time, so each was taken as a frame; give those of one frame one t.")
    elif hits[hits <= min(BRIEF, frames / 2)].sum() >= hits.sum() / 2:
        cure = "if the sensor moves, give its poses with --ego" if ego is None else "check the ego's clock and units"
        cure = "few share a time, so give those of one frame one t" if unshared else cure
        opening = "Do not trust these tracks, as most last only a few frames. " * bool(len(tracks))
        doubts.append(f"{opening}The detections do not recur from frame to frame, so they look like clutter; {cure}.")
    kinds = {kind for kind, _ in scene.models}
    if "" in kinds and len(kinds) > 1:
        doubts.append("Detections with no class were tracked apart from the rest, so an object may appear twice.")
    if doubled_share(tracks.t, tracks.xy, tracks.covariance) > DOUBTFUL_SHARE:
        doubts.append("Many objects are tracked twice; give each one detection, of one class, in a sensor's frame.")
    if ego is None or len(ego) < 2:
        return doubts
    detections = scene.detections
    if scene.learned_delay and scene.ego:  # wrong axes can pass for a delay, which would then hide them
        t, x, y = detections.T
        seen = between(scene.ego.at(t).T, (x, y, 0.0))
        detections = np.column_stack([t, *transform(ego.at(t).T, *seen[:2])])
    return doubts + (_ego_doubts(ego, scene.times) or frame_doubts(detections, ego))


def _ego_doubts(ego: Trajectory, times: Array) -> list[str]:
    doubts, steps = [], np.diff(ego.t)
    gaps = steps[np.searchsorted(ego.t, times).clip(1, len(steps)) - 1]
    if (blind := (gaps > max(EGO_GAP, EGO_GAP_STEPS * np.median(steps))) & ~np.isin(times, ego.t)).any():
        doubts.append(
            f"Do not trust the tracks in {blind.sum():,} frames from {times[blind][0]:.3f} s on, "
            f"which fall in gaps of up to {gaps[blind].max():.1f} s between ego poses."
        )
    poses = ego.at(times[np.unique(times // EGO_GAP, return_index=True)[1]])
    ahead, aside, turn = between(poses[:-1].T, poses[1:].T)
    moves = (ahead + 1j * aside) * np.exp(-0.5j * turn)
    moves = moves[np.abs(moves) > WALKING * EGO_GAP]
    if len(moves) > BRIEF and np.abs(moves.imag).sum() > np.abs(moves).sum() / 4:
        doubts.append(
            "The ego does not move the way it faces. Unless it can go sideways, the tracks' places are wrong: "
            "its yaw must be in radians, anticlockwise from +x."
        )
    return doubts


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _title(kind: str, sensor: str) -> str:
    return " by ".join(filter(None, [kind or "Objects", sensor]))


def _has_scores(model: Mapping[str, Any]) -> bool:
    return model["score_edges"][0] < model["score_edges"][-1]


def _outline(model: Mapping[str, Any]) -> dict[str, Any]:
    """A model's main figures. Noises are those of a middling score, halfway through the view."""
    middle, evidence = (model["min_range"] + model["max_range"]) / 2, np.array(model["score_evidence"])
    weakness = 1 + (model["weak_noise"] - 1) / 4
    outline = {name: model[name] for name in ("speed_std", "min_range", "max_range", "min_bearing", "max_bearing")}
    outline["along_std"] = weakness * float(np.hypot(model["range_std"], model["range_share_std"] * middle))
    outline["across_std"] = weakness * float(np.hypot(model["across_std"], model["bearing_std"] * middle))
    outline["false_sources"] = sum(model["clutter"]) + sum(model["ghosts"])
    if _has_scores(model) and (speaks := evidence[BANDS // 2, 1:] > 0).any() and evidence[BANDS // 2, 0] < 0:
        outline["neutral_score"] = model["score_edges"][int(speaks.argmax())]
    return outline


def _in_words(model: Mapping[str, Any]) -> str:
    outline = _outline(model)
    right, left = np.degrees([model["min_bearing"], model["max_bearing"]])
    view = "all round" if left - right > 359 else f"from {right:.0f}° to {left:.0f}°"
    score = "a higher score does not mark an object" if _has_scores(model) else "no scores"
    if "neutral_score" in outline:
        score = f"at mid range, a score above {outline['neutral_score']:.3g} speaks for an object"
    return (
        f"view {model['min_range']:.0f} to {model['max_range']:.0f} m, {view}; a frame every {model['period']:.2g} s; "
        f"noise {outline['along_std']:.2g} m along the line of sight and {outline['across_std']:.2g} m across; "
        f"speed_std {model['speed_std']:.2g}; {outline['false_sources']:,.2f} new false detections a frame; {score}."
    )
