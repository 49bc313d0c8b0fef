"""What summary.json says of a map, and the doubts that go with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wayfix.mapping.checks import misfitting, scan_agreement
from wayfix.mapping.finishing import FinishedMap
from wayfix.mapping.local import LENGTH
from wayfix.mapping.revision import patches
from wayfix.registration.likelihood import CROWD, FOREIGN
from wayfix.registration.surfels import REACH
from wayfix.typedefs import Array

NAMED = 5
"""The most places that one doubt names; the summary has them all."""


def describe(built: FinishedMap, names: list[str]) -> dict[str, Any]:
    grid, track = built.grid, built.track
    logs = [_describe_log(built, index, name) for index, name in enumerate(names)]
    summary = {
        "scans": len(track.t),
        "distance": sum(log.get("distance", 0.0) for log in logs),
        "logs": logs,
        "resolution": grid.resolution,
        "size": list(grid.size),
        "free_area": np.count_nonzero(grid.free) * grid.resolution**2,
        "agreement": float(built.agree.mean()),
        "loops": len(track.loops),
        "rejected_loops": track.rejected_loops,
        "doubled_walls": [{"x": x, "y": y, "metres": metres} for x, y, metres in built.doubled],
        "open_loops": _places(built, _spaced(track.poses, track.open_loops)),
        "weak_loops": _places(built, track.weak_loops),
        "jumps": _places(built, _spaced(track.poses, track.jumps)),
        "blind_steps": _places(built, track.blind_steps),
        "guessed_steps": _places(built, _spaced(track.poses, track.guessed_steps)),
        "unchecked": [
            place | {"metres": one.metres, "error": one.error}
            for one in track.unchecked
            for place in _places(built, [(one.first + one.last) // 2])
            if one.error > REACH / 2
        ],
        "moved": track.moved,
    }
    if built.revision:
        appeared, vanished, explored = built.revision
        changes: dict[str, Any] = {"appeared": _patches(built, appeared), "vanished": _patches(built, vanished)}
        changes["old_agreement"] = built.stored_fit
        summary["changes"] = changes | {"new_area": np.count_nonzero(explored & grid.free) * grid.resolution**2}
    return summary | {"doubts": list(_doubts(summary))}


def near(places: list[dict[str, float]]) -> str:
    more = f" and {len(places) - NAMED} more places" if len(places) > NAMED else ""
    return "near " + "; ".join(f"{place['x']:.1f},{place['y']:.1f}" for place in places[:NAMED]) + more


def _describe_log(built: FinishedMap, index: int, name: str) -> dict[str, Any]:
    track = built.track
    rows = np.flatnonzero(track.logs == index)
    if not len(rows) or np.isnan(track.poses[rows[0], 0]):
        return {"name": name, "scans": len(rows), "placed": False}
    agree = built.agree[track.logs[built.ends.rows] == index]
    agreement = {"agreement": float(agree.mean())} if len(agree) else {}
    drawn, shares = scan_agreement(built.ends, built.agree)
    own, began = track.logs[drawn] == index, track.t[rows].min()
    poor = misfitting(drawn[own], shares[own]) if own.any() else []
    return {
        "name": name,
        "scans": len(rows),
        "placed": True,
        "start": track.poses[rows[0]].tolist(),
        "distance": track.distances[index],
        "odometry_scale": track.odometry_scales[index],
        "against_odometry": bool(track.against_odometry[index]),
        "slow_odometry": track.slow_odometry[index],
        "misfits": [{"start": float(track.t[a] - began), "end": float(track.t[b] - began)} for a, b in poor],
    } | agreement


def _spaced(poses: Array, rows: list[int]) -> list[int]:
    """The first row of each run of rows along one stretch."""
    gaps = np.hypot(*np.diff(poses[rows, :2], axis=0, prepend=np.inf).T)
    return [row for row, gap in zip(rows, gaps, strict=True) if gap > 2 * LENGTH]


def _places(built: FinishedMap, rows: list[int]) -> list[dict[str, float]]:
    t, (x, y, _) = built.track.t, built.track.poses.T
    return [{"x": float(x[row]), "y": float(y[row]), "t": float(t[row])} for row in rows]


def _patches(built: FinishedMap, mask: Array) -> list[dict[str, float]]:
    found = [
        (*built.grid.centre_of(row, column), metres) for row, column, metres in patches(mask, built.grid.resolution)
    ]
    return [{"x": float(x), "y": float(y), "metres": metres} for x, y, metres in found]


def _doubts(summary: dict[str, Any]) -> Iterator[str]:
    for log in summary["logs"]:
        if not log["placed"]:
            yield f"{log['name']} was left out: it has no scans that fit one place on the rest."
        elif log.get("agreement", 1) < FOREIGN:
            yield (
                f"Only {log['agreement']:.0%} of the readings of {log['name']} end on the map's walls. Check the "
                "laser's mount and range limits, and whether much was moving."
            )
        if misfits := log.get("misfits"):
            when = ", ".join(f"from {one['start']:,.0f} to {one['end']:,.0f} s" for one in misfits[:NAMED])
            yield f"The scans of {log['name']} miss the map's walls {when}, and may have erased some."
        if log.get("against_odometry"):
            yield (
                f"The scans of {log['name']} move against its odometry, so the map may be mirrored or the poses face "
                "backwards. Check --mount and the setting log.upside_down."
            )
        if log.get("slow_odometry"):
            yield (
                f"The odometry of {log['name']} stands still for several scans and then leaps, so the map may be too "
                "short. Give its pose at each scan's stamp, or none."
            )
    if not summary["moved"]:
        yield "The robot never moved, so this is the map of one scan."
    if summary["doubled_walls"]:
        yield f"Walls are doubled {near(summary['doubled_walls'])}."
    if summary["open_loops"]:
        yield f"A loop may have stayed open {near(summary['open_loops'])}: the scans also fit an earlier place."
    if summary["weak_loops"]:
        yield f"A loop was closed or a log joined on weak evidence {near(summary['weak_loops'])}: places look alike."
    if summary["blind_steps"]:
        yield (
            f"The laser saw too little on the way to {near(summary['blind_steps']).removeprefix('near ')}, so only "
            "odometry or a guess joins what lies before and after."
        )
    if summary["guessed_steps"]:
        yield (
            f"Distances are a guess {near(summary['guessed_steps'])}: there is no odometry, and the walls are bare "
            "or hidden. The map may be too short or too long there."
        )
    if unchecked := summary["unchecked"]:
        metres, error = sum(one["metres"] for one in unchecked), max(one["error"] for one in unchecked)
        yield (
            f"Only odometry gives {metres:.0f} m of the way {near(unchecked)}, as the walls there are bare or out of "
            f"reach. The map may be about {error:.1f} m too short or too long there."
        )
    if summary["jumps"]:
        yield (
            f"The scans leap {near(summary['jumps'])}, as if the robot was carried, turned too fast or the recording "
            "paused. What follows is placed by odometry or a guess."
        )
    if "changes" in summary and (fit := summary["changes"]["old_agreement"]) < 1 - CROWD:
        yield (
            f"Only {fit:.0%} of readings on the old map end on its walls. Is it this building, with the right start "
            "and the right negate?"
        )
