"""One run of a batch, in whichever process is given it."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from math import floor
from pathlib import Path
from typing import Any

import numpy as np

import wayfix
from wayfix.console import collected_warnings
from wayfix.errors import InputError
from wayfix.io.maps import load_map
from wayfix.io.results import publish
from wayfix.jobs.batch.plan import Task
from wayfix.jobs.result import Result
from wayfix.maps.grid import OccupancyGrid
from wayfix.report.page import Page
from wayfix.settings.file import flattened

MOST_NOTES = 3
Outcome = dict[str, Any]
"""`status`, `verdict`, `note` and whether it has a `page`; unless it failed, `figures`, `inputs`, `seconds`, and on a
map `places`. All of it is plain JSON."""
_loading = threading.Lock()


def work(task: Task, folder: str) -> Outcome:
    """Run a task on one thread. Whatever goes wrong is that run's outcome, and no other's.

    It keeps its files below `folder`, if there is one.
    """
    began, arguments = time.perf_counter(), dict(task.arguments)
    try:
        with collected_warnings() as warnings:
            if task.map_stamp:
                with _loading:
                    arguments["map"], about_map = _loaded(arguments["map"], task.map_stamp)
                warnings[:] = about_map
            result: Result = getattr(wayfix, task.job)(**arguments, settings=task.settings, threads=1)
        summary = result.summary
        result.conclude(warnings)
        if task.map_stamp and "map" in summary:
            summary["map"] = Path(task.arguments["map"]).name
        paged = bool(folder) and (task.save == "report" or (task.save != "nothing" and not summary["trusted"]))
        if paged or task.save == "files":
            result.save(run_folder(task, folder), report=paged)
            result.inputs += (run_folder(task, folder),)  # so that a run whose files are gone is redone
        elif folder and run_folder(task, folder).exists():
            publish(run_folder(task, folder), lambda _: None)  # an earlier attempt's files go
    except Exception as fault:
        return failure(
            task, folder, str(fault) if isinstance(fault, InputError) else f"{type(fault).__name__}: {fault}"
        )
    figures = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in flattened(summary).items()
        if isinstance(value, int | float | np.number | np.bool_) and key != "trusted"
    }
    notes = [finding["message"] for finding in summary.get("findings", ())] + summary["warnings"]
    outcome = {
        "status": "ok" if summary["trusted"] else "doubtful",
        "verdict": _one_line(summary["verdict"]),
        "note": _one_line(" ".join(notes[:MOST_NOTES])),
        "page": paged,
        "figures": figures,
        "inputs": list(map(str, result.inputs)),
    }
    if task.map_stamp and "stretches" in summary:
        outcome["places"] = {"map": task.arguments["map"], **_places(result)}
    return outcome | {"seconds": time.perf_counter() - began}


def run_folder(task: Task, folder: str) -> Path:
    return Path(folder, "runs", task.run)


def failure(task: Task, folder: str, cause: str) -> Outcome:
    """The outcome of a run that failed. Its page replaces whatever an earlier attempt left."""
    outcome = {"status": "failed", "verdict": "The run failed.", "note": _one_line(cause), "page": False}
    if folder and task.save != "nothing":
        page = Page(f"{task.labels['job']} {task.labels['input']}").conclude(
            f"The run failed: {outcome['note']}", False, ()
        )
        with suppress(InputError, OSError):  # the row still has the cause
            publish(run_folder(task, folder), lambda stage: page.save(stage / "report.html"))
            outcome["page"] = True
    return outcome


@lru_cache(maxsize=2)
def _loaded(path: str, stamp: str) -> tuple[OccupancyGrid, list[str]]:
    """One grid for all of a worker's runs, since what is prepared from a map is kept with it; and its warnings."""
    with collected_warnings() as warnings:
        return load_map(path), warnings


def _places(result: Any) -> dict[str, Any]:
    """The square metres that the robot drove through, and the seconds of each status that began in each."""
    sure = result.status == "tracking"
    # Before it is first found, a robot with no start has no place.
    found = -np.inf if result.settings.start.pose is not None else result.t[sure][0] if sure.any() else np.inf
    seconds: dict[tuple[int, int, str], float] = defaultdict(float)
    for one in result.summary["stretches"]:
        if one["start"] >= found and one["x"] is not None:
            seconds[floor(one["x"]), floor(one["y"]), one["status"]] += one["end"] - one["start"]
    x, y = np.floor(result.poses[sure, :2]).T
    cells = np.unique(x + 1j * y)
    return {
        "driven": np.column_stack([cells.real, cells.imag]).astype(int).tolist(),
        "unsure": [[*where, time] for where, time in seconds.items()],
    }


def _one_line(words: str) -> str:
    return " ".join(words.split()).encode(errors="replace").decode()[:1000]
