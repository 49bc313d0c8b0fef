"""`wayfix simulate`: a simulated run, with its map and truth."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.console import progress
from wayfix.core.scans import LaserLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se2 import compose
from wayfix.io.maps import load_map, map_files, save_map
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.maps.grid import OccupancyGrid
from wayfix.report.page import Page
from wayfix.report.simulation import REPLAY_STOPS, simulation_page
from wayfix.settings.file import SettingsSource, resolve
from wayfix.settings.scenario import Scenario
from wayfix.settings.section import read_toml, validated
from wayfix.sim.people import discs_at
from wayfix.sim.robot import SimulatedRobot
from wayfix.sim.scenario import drawn, noise_of, robot_of
from wayfix.typedefs import FilePath, Pose


@dataclass(kw_only=True, repr=False, eq=False)
class Simulation(Result):
    """What `localize` takes: `localize(run.log, run.map, run.start, reference=run.truth)`.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> run.truth.poses[-1, :2].round(1)
    array([7., 1.])
    """

    log: LaserLog
    """Scans are made as they are read, so a long run takes little memory. Every pass gives the same ones."""
    map: OccupancyGrid
    truth: Trajectory
    """The base's pose as each scan began."""
    start: Pose
    dead_reckoning: Trajectory
    """Odometry alone, from the true start."""
    scenario: Scenario
    robot: SimulatedRobot

    sections = ("motion", "laser")

    def localize_command(self, folder: FilePath = ".") -> str:
        """The command that localizes the run saved in `folder`, and scores it."""
        bag, grid, truth = (str(Path(folder, name)) for name in ("bag", "map.yaml", "truth.tum"))
        start = ",".join(f"{value:.12g}" for value in self.start)
        words = ["wayfix", "localize", bag, "--map", grid, "--start", start, "--reference", truth]
        if (count := len(self.robot.lasers)) > 1:  # unless told, it takes two on one mount for one
            for topic in ["/scan", *(f"/scan_{number}" for number in range(2, count + 1))]:
                words += ["--scan-topic", topic]
        return shlex.join(words)

    def lines(self) -> list[str]:
        summary = self.summary
        return [
            f"Simulated {summary['scans']:,} scans over {summary['duration']:,.0f} s and {summary['distance']:,.1f} m. "
            f"Dead reckoning ends {summary['dead_reckoning_error']:.2f} m from the truth."
        ]

    def page(self) -> Page:
        rows = np.unique(np.linspace(0, len(self.truth) - 1, REPLAY_STOPS).astype(int))
        replay = rows, self.robot.ends(rows), discs_at(self.scenario.people, self.truth.t[rows])
        page = simulation_page(self.lines()[-1], self.scenario, self.map, self.truth, self.dead_reckoning, *replay)
        return page.heading("Localize it").paragraph("In this report's folder:").code(self.localize_command())

    def write(self, folder: Path) -> None:
        from wayfix.io.ros.writer import write_laser_bag
        from wayfix.io.tum import write_tum

        shown = replace(self.log, scans=lambda: iter(progress(self.log, "Simulating", self.log.count)))
        write_laser_bag(folder / "bag", shown, self.truth)
        save_map(self.map, folder / "map.yaml")
        write_tum(folder / "truth.tum", self.truth)


@concluded
def simulate(
    scenario: FilePath | Mapping[str, Any],
    *,
    map: FilePath | OccupancyGrid | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Simulation:
    """Play out a scenario: a TOML file, or its tables as a dict. `map` takes the place of its world.

    The seed and the [motion] and [laser] sections of `settings` override the scenario's, key by key.

    Metres, seconds and radians, in the map's frame.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> len(run.truth) == sum(1 for scan in run.log)
    True
    """
    inputs = paths_among(scenario, settings)
    if isinstance(scenario, Mapping):
        source, folder, tables = "scenario", Path(), scenario
    else:
        source, folder, tables = str(scenario), Path(scenario).parent, read_toml(scenario)
    script, given = validated(Scenario, tables, source), resolve(settings, {"seed": seed})
    try:
        resolved = noise_of(script, given)
        if map is None:
            if script.world is None:
                raise InputError("world: give either map, or size with any boxes and walls")
            map = drawn(script.world) if script.world.map is None else folder / script.world.map
        robot = robot_of(script, load_map(map), resolved)
    except InputError as fault:
        raise InputError(f"{source}: {fault}") from None

    truth, start = robot.route.truth, script.robot.start
    reckoned = Trajectory(truth.t, np.column_stack(compose(start, robot.odometry.poses.T)))
    log = robot.log(threads)
    summary = {
        "scans": log.count,
        "duration": float(truth.t[-1]),
        "distance": float(np.hypot(*robot.route.velocity[:, :2].T).sum() / script.robot.rate),
        "start": start,
        "kidnappings": sorted(one.time for one in script.kidnappings),
        "dead_reckoning_error": float(np.hypot(*(reckoned.poses - truth.poses)[-1, :2])),
    }
    return Simulation(
        summary=summary, settings=resolved, inputs=(*inputs, *map_files(map)), log=log, map=robot.grid, truth=truth,
        start=start, dead_reckoning=reckoned, scenario=script, robot=robot,
    )  # fmt: skip
