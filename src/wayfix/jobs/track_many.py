"""Track many objects from a detector's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.core.detections import Detections, Labels
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.evaluation.identity import score_scene
from wayfix.evaluation.scene_checks import EGO_GAP, scene_doubts
from wayfix.io.detections import read_detections, read_labels
from wayfix.io.tables.table import write_table
from wayfix.io.tum import read_tum
from wayfix.jobs.result import Result, paths_among
from wayfix.report.page import Page
from wayfix.report.track_words import counted, has_scores, in_words, outline_of, title_of
from wayfix.report.tracks import add_replay, counts_figure, paths_figure, scores_figure
from wayfix.settings.file import Settings, resolve
from wayfix.settings.tracker import DetectorModel
from wayfix.tracking.many.clock import delayed
from wayfix.tracking.many.frames import period_of
from wayfix.tracking.many.replay import TrackedScene, replay
from wayfix.tracking.many.tracks import Tracks
from wayfix.typedefs import Array, FilePath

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
    has_rates: bool

    sections = ("track", "tracker")

    @property
    def tracks(self) -> Tracks:
        """A row for each object in each frame, by time and then by id."""
        return self.scene.tracks

    def lines(self) -> list[str]:
        summary = self.summary
        lines = [f"{title_of(*key)}: {in_words(model)}" for key, model in self.scene.models.items()]
        if delay := summary["ego_delay"]:
            lines.append(f"Corrected the ego poses, stamped {abs(delay):.2f} s {'late' if delay > 0 else 'early'}.")
        found = f"{counted(summary['detections'], 'detection')} in {counted(summary['frames'], 'frame')}"
        if summary["objects"]:
            verdict = " ".join([*summary["doubts"], f"Tracked {counted(summary['objects'], 'object')} from {found}."])
        else:
            verdict = " ".join([f"No object was confirmed from {found}.", *summary["doubts"]])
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
        add_replay(page.heading("Replay"), scene, self.ego, self.labels)
        path = None if self.ego is None else self.ego.at(scene.times)
        page.heading("All tracks").figures(paths_figure(scene.tracks, path)).figures(counts_figure(scene))
        page.heading("The model")
        for line in self.lines()[:-1]:
            page.paragraph(line)
        scored = [
            scores_figure(f"What a score means. {title_of(*key)}", model)
            for key, model in scene.models.items()
            if has_scores(model)
        ]
        if scored:
            page.figures(*scored[:MOST_SCORE_FIGURES], caption="Above zero, a score speaks for an object.")
        models, fields = list(scene.models.values()), DetectorModel.model_fields
        unused = () if self.has_rates else ("rate_std", "rate_spread")
        rows = [
            (name, *(f"{model[name]:.3g}" for model in models), field.description)
            for name, field in fields.items()
            if all(isinstance(model[name], float) for model in models) and name not in unused
        ]
        return page.table(["setting", *(title_of(*key) for key in scene.models), "meaning"], rows) if models else page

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
            {"class": kind, "sensor": sensor, **outline_of(model)} for (kind, sensor), model in scene.models.items()
        ],
        "ego_delay": scene.learned_delay or options.ego_delay or 0.0,
        "doubts": scene_doubts(scene, poses),
    }
    places = None
    if labels is not None:
        scores, places = score_scene(scene, labels, scene.ego, options.only, options.match_distance)
        summary |= scores
    learned = {key: _without(model, options.given(*key)) for key, model in scene.models.items()}
    settings = resolve(settings, {"tracker": options.including(learned)}) if any(learned.values()) else settings
    settings = resolve(settings, {"tracker.ego_delay": scene.learned_delay})
    return MultiTrackResult(
        summary=summary, settings=settings, inputs=inputs, scene=scene, ego=scene.ego, labels=places,
        has_rates=detections.rate is not None,
    )  # fmt: skip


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
