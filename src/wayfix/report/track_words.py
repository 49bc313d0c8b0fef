"""A detector's learned model, in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayfix.core.detections import BANDS


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def title_of(kind: str, sensor: str) -> str:
    return " by ".join(filter(None, [kind or "Objects", sensor]))


def has_scores(model: Mapping[str, Any]) -> bool:
    return model["score_edges"][0] < model["score_edges"][-1]


def outline_of(model: Mapping[str, Any]) -> dict[str, Any]:
    """A model's main figures. Noises are those of a middling score, halfway through the view."""
    middle, evidence = (model["min_range"] + model["max_range"]) / 2, np.array(model["score_evidence"])
    weakness = 1 + (model["weak_noise"] - 1) / 4
    outline = {name: model[name] for name in ("speed_std", "min_range", "max_range", "min_bearing", "max_bearing")}
    outline["along_std"] = weakness * float(np.hypot(model["range_std"], model["range_share_std"] * middle))
    outline["across_std"] = weakness * float(np.hypot(model["across_std"], model["bearing_std"] * middle))
    outline["false_sources"] = sum(model["clutter"]) + sum(model["ghosts"])
    if has_scores(model) and (speaks := evidence[BANDS // 2, 1:] > 0).any() and evidence[BANDS // 2, 0] < 0:
        outline["neutral_score"] = model["score_edges"][int(speaks.argmax())]
    return outline


def in_words(model: Mapping[str, Any]) -> str:
    outline = outline_of(model)
    right, left = np.degrees([model["min_bearing"], model["max_bearing"]])
    view = "all round" if left - right > 359 else f"from {right:.0f}° to {left:.0f}°"
    score = "a higher score does not mark an object" if has_scores(model) else "no scores"
    if "neutral_score" in outline:
        score = f"at mid range, a score above {outline['neutral_score']:.3g} speaks for an object"
    return (
        f"view {model['min_range']:.0f} to {model['max_range']:.0f} m, {view}; a frame every {model['period']:.2g} s; "
        f"noise {outline['along_std']:.2g} m along the line of sight and {outline['across_std']:.2g} m across; "
        f"speed_std {model['speed_std']:.2g}; {outline['false_sources']:,.2f} new false detections a frame; {score}."
    )
