"""The result of `wayfix tune`."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from wayfix.calibration.matched_track import MatchedTrack
from wayfix.jobs.result import Result
from wayfix.maps.grid import OccupancyGrid
from wayfix.report.page import Page
from wayfix.report.tuning import held_out_rows, left_alone_rows, tuning_page, value_rows
from wayfix.settings.amcl import UPDATE_DISTANCE, UPDATE_TURN
from wayfix.settings.file import Settings


@dataclass(kw_only=True, repr=False, eq=False)
class Tuning(Result):
    """`settings` are the tuned ones, ready to pass to another job.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> tuned = tune(run.log, run.map, run.start)
    >>> localize(run.log, run.map, run.start, settings=tuned.settings).poses.shape[1]
    3
    """

    given: Settings
    map: OccupancyGrid
    tracks: dict[str, MatchedTrack]
    """The logs' tracks "before" and "after"."""

    @property
    def sections(self) -> tuple[str, ...]:
        # One file describes a robot, so what the given one says of planning and the rest stays in it.
        return ("log", "motion", "laser", "tune", *["fuse"] * self.settings.log.gyro, *self.settings.model_fields_set)

    def lines(self) -> list[str]:
        summary = self.summary
        lines = [f"{summary['scans']:,} scans, of which {summary['held_out_scans']:,} were held out."]
        lines += [f"  {key:<22} {old:>8} -> {new}" for key, old, new, *_ in value_rows(summary) if old != new]
        lines += [f"Left alone, {keys}: {reason}." for keys, reason in left_alone_rows(summary)]
        lines.append("On the held-out scans, before -> after:")
        lines += [f"  {what:<46} {old:>8} -> {new}" for what, old, new in held_out_rows(summary)]
        return [*lines, self._verdict()]

    def page(self) -> Page:
        settings = {"before": self.given, "after": self.settings}
        return tuning_page(self._verdict(), self.summary, self.map, self.tracks, settings, self._amcl())

    def write(self, folder: Path) -> None:
        (folder / "amcl.yaml").write_text(self._amcl(), encoding="utf-8")

    def _amcl(self) -> str:
        parameters = self.summary["amcl"] | {"update_min_d": UPDATE_DISTANCE, "update_min_a": UPDATE_TURN}
        head = "# From wayfix tune, format version 1. The alphas hold at these update thresholds.\n"
        return head + yaml.safe_dump({"amcl": {"ros__parameters": parameters}}, sort_keys=False)

    def _verdict(self) -> str:
        values, alone = self.summary["values"], len(self.summary["left_alone"])
        changed = sum(abs(row["after"] - row["before"]) > 0 for row in values.values())
        return f"Tuned: {changed} settings changed, {len(values) - changed - alone} confirmed, {alone} left alone."
