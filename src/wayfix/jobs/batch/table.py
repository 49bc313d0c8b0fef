"""A batch's one table, worst runs first, and what got worse since an earlier one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wayfix.errors import InputError
from wayfix.io.tables.table import read_table
from wayfix.jobs.batch.worker import Outcome
from wayfix.report.fleet import LostPlaces
from wayfix.report.words import share
from wayfix.settings.batch import BatchSettings
from wayfix.typedefs import Array, FilePath

FIRST = ("rmse", "max_error", "seconds_lost", "lost", "tracking", "fit")
WORDS = ("verdict", "note")
SCORES = ("lost", "tracking", "fit", "agreement", "hota")
"""With the errors, what is compared with an earlier batch."""


class Earlier(NamedTuple):
    """What is compared of an earlier batch."""

    path: Path
    rows: dict[str, int]
    status: Array
    """Each run's; "ok" only if that batch told doubtful runs from trusted ones."""
    figures: dict[str, Array]


def read_earlier(source: FilePath) -> Earlier:
    """From a batch's folder, or its results.csv."""
    path = Path(source, "results.csv") if Path(source).is_dir() else Path(source)
    table = read_table(path)
    if not (table.find("run") and table.find("status")):
        raise InputError(f"{path}: no columns run and status; --against takes a batch's folder or its results.csv")
    names = {name.lower(): name for name in table.names}
    figures = {key: table.numbers(name, nan) for key, name in names.items() if key in SCORES or _is_error(key)}
    rows = {run: row for row, run in enumerate(table.text(table.require("run"))) if run}
    status = table.text(table.require("status"))
    return Earlier(path, rows, status if table.find("verdict") else np.where(status == "ok", "", status), figures)


def tabulate(
    runs: Iterable[tuple[str, dict[str, Any], Outcome]], count: int, earlier: Earlier | None, limits: BatchSettings
) -> tuple[dict[str, Array], dict[str, LostPlaces]]:
    """The table's columns, and for each map where the robots drove and got lost."""
    labels: dict[str, Array] = defaultdict(lambda: np.full(count, None))
    words: dict[str, Array] = {name: np.full(count, None) for name in ("status", "worse", *WORDS, "run", "page")}
    figures: dict[str, Array] = defaultdict(lambda: np.full(count, nan))
    places: dict[str, LostPlaces] = defaultdict(LostPlaces)
    seconds = np.full(count, nan)
    for row, (run, names, outcome) in enumerate(runs):
        for key, value in names.items():
            labels[key][row] = value if isinstance(value, str | int | float) else json.dumps(value)
        for key in "status", *WORDS:
            words[key][row] = outcome[key] or None
        words["run"][row], words["page"][row] = run, f"runs/{run}/report.html" if outcome["page"] else None
        for key, value in outcome.get("figures", {}).items():
            figures[key][row] = value
        seconds[row] = round(outcome.get("seconds", nan), 3)
        if earlier:
            words["worse"][row] = "; ".join(_worse(run, outcome, earlier, limits)) or None
        if "places" in outcome:
            _add_places(places[outcome["places"]["map"]], outcome["places"], outcome["figures"]["seconds_lost"])

    # What got worse, then failures, doubtful runs, time lost, error where there is a reference, and fit.
    keys = [-np.nan_to_num(figures[key]) for key in ("rmse", "seconds_lost") if key in figures]
    keys = [*(figures[key] for key in ("fit", "tracking") if key in figures), *keys]
    order = np.lexsort([*keys, words["status"] == "ok", words["status"] != "failed", ~words["worse"].astype(bool)])
    ranked = [key for key in dict.fromkeys([*FIRST, *figures]) if key in figures and key not in (*labels, *words)]
    verdicts = {name: words.pop(name) for name in ("status", "worse")}
    if not earlier:
        del verdicts["worse"]
    columns = {**labels, **verdicts, **{key: figures[key] for key in ranked}, **words, "run_seconds": seconds}
    return {name: column[order] for name, column in columns.items()}, dict(places)


def _worse(run: str, outcome: Outcome, earlier: Earlier, limits: BatchSettings) -> Iterator[str]:
    row, failed = earlier.rows.get(run), outcome["status"] == "failed"
    if failed and (row is None or earlier.status[row] != "failed"):
        yield "now fails" if row is not None else "new, and fails"
    if failed or row is None:
        return
    if outcome["status"] == "doubtful" and earlier.status[row] == "ok":
        yield "now doubtful"
    new: Mapping[str, float] = outcome["figures"]
    old = {key: column[row] for key, column in earlier.figures.items() if key in new and np.isfinite(column[row])}
    errors = [key for key in old if _is_error(key)]
    for key in errors:
        if not new[key] <= old[key] + max(limits.error_tolerance * old[key], limits.least_error):
            yield f"{key} {old[key]:.3f} -> {new[key]:.3f}"
    # Lost poses are not scored, so getting lost counts even where there is a reference.
    rises = {"lost": limits.lost_tolerance}
    unscored = {"tracking": limits.tracking_tolerance, "fit": limits.fit_tolerance, "agreement": limits.fit_tolerance}
    falls = {} if errors else unscored
    for key, tolerance in (rises | falls).items():
        if key in old and (new[key] - old[key]) * (1 if key in rises else -1) > tolerance:
            yield f"{key} {share(old[key])} -> {share(new[key])}"
    # A tracker's RMSE is of the objects that it found, so it does not show those that it missed.
    if "hota" in old and old["hota"] - new["hota"] > limits.hota_tolerance:
        yield f"hota {old['hota']:.1f} -> {new['hota']:.1f}"


def _is_error(name: str) -> bool:
    return name in ("rmse", "mean_error", "held_out.after.rmse") or name.startswith("truth_rmse.")


def _add_places(places: LostPlaces, found: Mapping[str, Any], seconds_lost: float) -> None:
    places.seconds_lost += seconds_lost
    for x, y in found["driven"]:
        places.driven[x, y] += 1
    for x, y, status, seconds in found["unsure"]:
        (places.lost if status == "lost" else places.uncertain)[x, y] += seconds
