"""`wayfix batch`: any job over many logs, seeds and settings, on this machine or a Dask cluster."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.console import notices, progress
from wayfix.errors import InputError
from wayfix.io.maps import load_map
from wayfix.io.results import check_writable
from wayfix.io.tables.table import write_table
from wayfix.jobs.batch.ledger import open_ledger
from wayfix.jobs.batch.plan import Plan
from wayfix.jobs.batch.pools import DaskPool, LocalPool, Pool
from wayfix.jobs.batch.table import read_earlier, tabulate
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.numerics.threads import thread_count
from wayfix.report.fleet import LostPlaces, fleet_page, label_names
from wayfix.report.page import Page
from wayfix.settings.file import Settings, SettingsSource, flattened, resolve
from wayfix.typedefs import Array, FilePath

PRINTED_RUNS, DRAWN_MAPS = 20, 6


@dataclass(kw_only=True, repr=False, eq=False)
class Batch(Result):
    """What `batch` returns. `table` has the columns of results.csv, each an array with an entry for each run.

    >>> result = batch({"jobs": [{"job": "demo", "name": "thermometer", "seeds": [1, 2]}]}, threads=1)
    >>> result.passed, sorted(result.table["seed"].tolist())
    (True, [1, 2])
    """

    table: dict[str, Array]
    """The columns of results.csv, worst runs first."""
    places: dict[str, LostPlaces]
    """By the map's path."""
    folder: Path = Path()
    """The one that the `page` column's paths start from."""

    sections = ("batch",)

    @property
    def passed(self) -> bool:
        """Whether nothing got worse than in the earlier batch or, with none to compare, no run failed."""
        return not self.summary.get("worse", self.summary["failed"])

    def lines(self) -> list[str]:
        table, lines = self.table, []
        job, source, *varied = label_names(table)
        worse = table.get("worse", np.full(len(table["run"]), None))
        rows = np.flatnonzero(worse.astype(bool) | (table["status"] != "ok"))
        for row in rows[:PRINTED_RUNS]:
            which = ", ".join(f"{key} {table[key][row]}" for key in varied if table[key][row] is not None)
            why = [worse[row], table["note" if table["status"][row] == "failed" else "verdict"][row]]
            line = f"  {table[job][row]} {table[source][row]} ({which}): {': '.join(filter(None, why))}"
            lines.append("".join(letter if letter.isprintable() else "?" for letter in line))
        if len(rows) > PRINTED_RUNS:
            lines.append(f"  and {len(rows) - PRINTED_RUNS:,} more, listed in results.csv")
        return [*lines, self._verdict()]

    def page(self) -> Page:
        worst = sorted(self.places, key=lambda path: -self.places[path].seconds_lost)[:DRAWN_MAPS]
        paths = [Path(path) for path in worst if Path(path).exists()]
        # Most maps are called map.yaml, so the folder tells them apart.
        maps = [(f"{path.parent.name}/{path.name}", load_map(path), self.places[str(path)]) for path in paths]
        return fleet_page(self._verdict(), self.summary, self.table, maps, self.folder)

    def write(self, folder: Path) -> None:
        write_table(folder / "results.csv", {name: _cells(column) for name, column in self.table.items()})

    def save(self, folder: FilePath, *, report: bool = True) -> None:
        """Write results.csv, summary.json, settings.toml and report.html, which links to the runs' own pages."""
        Result.save(
            replace(self, folder=Path(os.path.relpath(self.folder, Path(folder).resolve()))), folder, report=report
        )

    def _verdict(self) -> str:
        summary = self.summary
        runs = "1 run" if summary["runs"] == 1 else f"{summary['runs']:,} runs"
        verdict = f"{runs}, {summary['failed']:,} failed, {summary['doubtful']:,} doubtful"
        verdict += f", {summary['reused']:,} kept from before." if summary["reused"] else "."
        if "worse" in summary:
            verdict += f" {summary['worse']:,} got worse; {summary['compared']:,} were in the earlier batch"
            verdict += f", which has {summary['dropped']:,} that this one lacks." if summary["dropped"] else "."
        return verdict


@concluded
def batch(
    jobs: FilePath | Mapping[str, Any],
    *,
    out: FilePath | None = None,
    against: FilePath | None = None,
    scheduler: str | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Batch:
    """Run the jobs of a TOML file, or of the same as nested tables, each on one of `threads` cores.

    Finished runs are kept in the folder `out`, and are not run again while their inputs and settings stay the same.
    `against` is an earlier batch's folder or results.csv. `scheduler` is the address of a Dask scheduler whose workers
    see the same paths as this machine.

    >>> batch({"jobs": [{"job": "demo", "name": "thermometer", "seeds": [0, 1, 2]}]}, threads=1).summary["runs"]
    3
    """
    inputs = paths_among(jobs, settings)
    settings = _recorded(resolve(settings, {"seed": seed}))
    plan = Plan(jobs, settings.batch.changes, settings.seed)
    earlier = None if against is None else read_earlier(against)
    if out is not None:
        check_writable(Path(out), ["results.csv", "summary.json", "report.html"])
        if earlier and earlier.path.resolve() == Path(out, "results.csv").resolve():
            raise InputError(
                f"{earlier.path}: this batch would replace the one that it is held against; choose another --out"
            )
    elif plan.saves:
        raise InputError(f"{plan.source}: runs that save their files need a folder; pass out")

    with ExitStack() as stack:
        pool: Pool = (
            DaskPool(scheduler, settings.batch.timeout)
            if scheduler
            else LocalPool(min(thread_count(threads), plan.count))
        )
        stack.enter_context(closing(pool))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out).resolve()
        ledger = stack.enter_context(open_ledger(folder))
        left = ledger.expect(plan, plan.source)
        compared = sum(map(ledger.planned, earlier.rows)) if earlier else 0
        if earlier and not compared:
            raise InputError(
                f"{earlier.path}: none of its runs is in this batch; job, input, seed and grid values must match"
            )
        if left < plan.count:
            notices.info(f"{plan.count - left:,} of {plan.count:,} runs are already done.")
        outcomes = pool.run(ledger.waiting(), "" if out is None else str(folder)) if left else ()
        for task, outcome in progress(outcomes, "Running", left):
            ledger.record(task, outcome)
        table, places = tabulate(ledger, plan.count, earlier, settings.batch)

    summary: dict[str, Any] = {
        "runs": plan.count,
        "failed": int(np.sum(table["status"] == "failed")),
        "doubtful": int(np.sum(table["status"] == "doubtful")),
        "reused": plan.count - left,
    }
    summary |= {key: float(np.nansum(table[key])) for key in ("duration", "seconds_lost") if key in table}
    if earlier:
        worse = int(table["worse"].astype(bool).sum())
        summary |= {"worse": worse, "compared": compared, "dropped": len(earlier.rows) - compared}
        inputs += (earlier.path,)
    summary["trusted"] = not (summary["failed"] or summary["doubtful"] or summary.get("worse"))
    return Batch(summary=summary, settings=settings, inputs=inputs, table=table, places=places, folder=folder)


def _recorded(settings: Settings) -> Settings:
    """With what was set for the runs moved to `batch.changes`: spelled-out defaults would mask a job's own file."""
    given = settings.model_dump(
        mode="json", exclude_unset=True, exclude_none=True, exclude={"format_version", "seed", "batch"}
    )
    return resolve(settings, {"batch.changes": flattened(settings.batch.changes) | flattened(given)})


def _cells(column: Array) -> list[Any]:
    """Blank where a run has no such figure, and counts as whole numbers."""
    if column.dtype == object:
        return column.tolist()
    known = column[~np.isnan(column)]
    kind = int if ((known == np.rint(known)) & (np.abs(known) < 2**53)).all() else float
    return [None if value != value else kind(value) for value in column.tolist()]
