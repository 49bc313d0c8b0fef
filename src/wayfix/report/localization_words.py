"""What the summary of `localize` says, in words for the terminal and the page."""

from collections.abc import Mapping
from typing import Any

from wayfix.localization.run import LocalizationRun
from wayfix.report.words import share


def mostly_unsure(tracking: float) -> bool:
    return tracking < 1 - tracking


def verdict(summary: Mapping[str, Any]) -> str:
    tracking, uncertain, lost = summary["tracking"], summary["uncertain"], summary["lost"]
    shares = f"{share(tracking)} of scans tracking, {share(uncertain)} uncertain, {share(lost)} lost."
    if mostly_unsure(tracking):
        return f"The robot was mostly {'lost' if lost > uncertain else 'unsure of its place'}: {shares}"
    doubts = ", and ".join(summary["doubts"])
    if doubts:
        return f"Localized, but {doubts}: {shares}"
    search = summary["seconds_searching"]
    return f"Localized after {search:,.0f} s of search: {shares}" if search >= 1 else f"Localized: {shares}"


def listed_stretches(summary: Mapping[str, Any], run: LocalizationRun, most: int) -> list[dict[str, Any]]:
    """The summary's entries for the stretches that matter most."""
    listed = set(run.gravest_stretches(most))
    return [entry for entry, one in zip(summary["stretches"], run.stretches(), strict=True) if one in listed]


def place(stretch: Mapping[str, Any]) -> str:
    return "" if stretch["x"] is None else f"{stretch['x']:.1f},{stretch['y']:.1f}"


def stretch_line(stretch: Mapping[str, Any], began: float) -> str:
    when = f"from {stretch['start'] - began:.1f} to {stretch['end'] - began:.1f} s"
    return f"{stretch['status']} {when}{' near ' * bool(place(stretch))}{place(stretch)}: {stretch['cause']}"


def look_alike_line(look_alikes: Mapping[str, Any], began: float) -> str:
    (x, y, _), *others = look_alikes["poses"]
    words = f"The start has a look-alike near {x:.1f},{y:.1f}" + f", and {len(others)} more" * bool(others)
    if look_alikes["ruled_out"] is None:
        return f"{words}. The scans never told them apart, so the track is right only if the start is."
    return f"{words}. The scans told them apart after {look_alikes['ruled_out'] - began:.1f} s."
