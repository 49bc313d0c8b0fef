"""`wayfix plan`: a route on which the robot stays localized."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.console import progress
from wayfix.core.scans import LaserLog
from wayfix.errors import InputError
from wayfix.io.ros.route_files import write_path, write_waypoints
from wayfix.io.routes import write_route
from wayfix.jobs.planning_inputs import SECTIONS, LoadedRobot, RobotOptions, StatedSettings
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.belief_roadmap import RoutePlanner, usual_guide
from wayfix.planning.doors import closed_shortcut
from wayfix.planning.field import survey_field
from wayfix.planning.robot import Robot
from wayfix.planning.route import Route
from wayfix.planning.trip import Trip, checked_trip
from wayfix.report import planning as draw
from wayfix.report import route_words as words
from wayfix.report.page import Page
from wayfix.settings.file import SettingsSource, resolve
from wayfix.sim.trials import Trials, drive
from wayfix.typedefs import FilePath

BACKDROP_POINTS = 30_000  # the most of the field that the report draws behind the routes


@dataclass(kw_only=True, repr=False, eq=False)
class PlanResult(Result):
    """What `plan` returns: the `route`, with the shortest one and each one's simulated drives beside it.

    >>> room = OccupancyGrid(np.pad(np.zeros((80, 120)), 1, constant_values=100), 0.05)
    >>> plan(room, (1, 1), (5, 3), trials=0).route.poses[-1, :2]
    array([5., 3.])
    """

    routes: dict[str, Route]
    """By objective: the one asked for, then `shortest`. The name `safe` is no verdict; `summary["safe"]` is."""
    trials: dict[str, Trials]
    """The simulated drives of each, if any."""
    roadmap: RoutePlanner
    """Ready for other starts and goals."""

    @property
    def route(self) -> Route:
        """The one that the objective chose."""
        return self.routes[self.settings.planner.objective]

    @property
    def sections(self) -> tuple[str, ...]:
        return SECTIONS

    def lines(self) -> list[str]:
        lines = [*words.robot_lines(self.roadmap.robot), *self.summary["notes"]]
        for name, route in self.routes.items():
            figures, drives = route.summary(), self.trials.get(name)
            line = f"{words.label(name, route, drives)}: {route.length:.1f} m, uncertain by "
            line += f"{figures['worst_std']:.2f} m at worst and {figures['goal_std']:.2f} m at the goal"
            if drives:
                line += f"; {drives.arrived.sum()} of {len(drives.arrived)} simulated drives arrive"
            lines.append(line)
        return [*lines, self.summary["reason"], self.summary["verdict"]]

    def page(self) -> Page:
        robot, route, summary = self.roadmap.robot, self.route, self.summary
        page = Page("Planned route", summary["verdict"])
        page.paragraph(summary["reason"])
        draw.add_robot(page, robot, summary["notes"])
        draw.add_comparison(page, self.routes, self.trials)
        spacing = max(np.sqrt(robot.space.area / BACKDROP_POINTS), max(robot.grid.size) / draw.MOST_SIDE)
        field = survey_field(robot, max(spacing, min(robot.planner.spacing, robot.space.area**0.5 / 40)))
        figure = draw.gain_figure("Routes", robot.grid, field)
        draw.add_roadmap(figure, self.roadmap.roadmap.points, self.roadmap.roadmap.pairs)
        if door := summary["closed_shortcut"]:
            draw.add_door(figure, door["x"], door["y"], door["width"])
        caption = "Ellipses hold 95% of the predicted positions. The greener the ground, the more a scan there tells."
        page.heading("Routes").figures(draw.add_routes(figure, robot, self.routes, self.trials), caption=caption)
        page.heading("Uncertainty").figures(draw.profile_figure(self.routes, self.trials, robot.planner.max_std))
        if not route.safe:
            draw.add_failures(page, route)
        if self.trials:
            caption = (
                "Each robot steers by its own particle filter. It arrives if it stops within "
                f"{robot.planner.arrival:g} m of the goal and touches no wall; a cross marks where one did not."
            )
            figure = draw.drives_figure(robot.grid, self.routes, self.trials)
            page.heading("Simulated drives").figures(figure, caption=caption)
        return page

    def write(self, folder: Path) -> None:
        write_route(folder / "route.csv", self.route)
        write_route(folder / "shortest.csv", self.routes["shortest"])
        write_path(folder / "path.yaml", self.route, self.settings.planner.map_frame, self.summary["verdict"])
        write_waypoints(folder / "waypoints.yaml", self.route, self.summary["verdict"])


@concluded
def plan(
    map: FilePath | OccupancyGrid,
    start: Sequence[float] | None = None,
    goal: Sequence[float] | None = None,
    *,
    start_yaw: float | None = None,
    goal_yaw: float | None = None,
    objective: str | None = None,
    sampling: str | None = None,
    nodes: int | None = None,
    trials: int | None = None,
    footprint: ArrayLike | str | None = None,
    radius: float | None = None,
    padding: float | None = None,
    vehicle: str | None = None,
    like: FilePath | LaserLog | None = None,
    sensor: str | None = None,
    range: float | None = None,
    fov_deg: float | None = None,
    mount: Sequence[float] | None = None,
    range_std: float | None = None,
    drift: Sequence[float] | None = None,
    max_std: float | None = None,
    landmarks: FilePath | ArrayLike | None = None,
    keepout: FilePath | OccupancyGrid | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> PlanResult:
    """Plan a route on which the robot stays localized and clear of walls; drive it and the shortest in the simulator.

    Lengths are in metres and angles in radians. Places are in the map's frame. The robot's parts are in that of its
    base, with x forward and y left. An argument that is left out comes from `settings`, or has the default given here.

    The trip:

    - `map`: a ROS map's YAML file, or a grid.
    - `start`, `goal`: x and y.
    - `start_yaw`, `goal_yaw`: the way that the robot faces there, if not along the route.
    - `objective`: `"safe"` (the default) for the shortest safe route, `"goal"` for the least uncertainty at the goal,
      `"worst"` for the least worst uncertainty, or `"shortest"`.
    - `max_std`: the greatest safe uncertainty, as the root of var_x + var_y (0.18).
    - `keepout`: a Nav2 mask, whose occupied cells are closed to the robot.

    The robot:

    - `footprint`: its corners (n, 2), or a centred rectangle's length and width. Or `radius`, if it is round (0.2).
    - `padding`: added around either (0).
    - `vehicle`: `"wheeled"` (the default) drives forwards and turns on the spot; `"quadrotor"` looks where it likes.
    - `drift`: odometry's standard deviations along, across and in yaw, per square root of a metre (0.05, 0.02, 0.04).

    Its sensor:

    - `like`: one of the robot's recordings, which gives the laser's range, field of view and mount.
    - `sensor`: a preset: `"hokuyo"` (the default: 4 m and 240°), `"sick"`, `"sonar"` or `"camera"`.
    - `range`, `fov_deg`, `mount`: in place of the recording's or the preset's. `mount` is x, y and yaw.
    - `range_std`: the noise of a range (0.03).
    - `landmarks`: a table, or rows of x and y, that it sees in place of walls.

    The work:

    - `nodes`: of the roadmap (by the map's area). `sampling`: `"sensor"` (the default) or `"uniform"`.
    - `trials`: simulated drives of each route (20).
    - `settings`: a settings.toml, a Nav2 parameter file, nested dictionaries or a `Settings`.
    - `seed`, `threads`: one seed gives one result, at any count of threads.

    If no route is safe, the best is returned, and `summary["safe"]` is false. If the robot cannot stand at an end, or
    get from one to the other, an `InputError` says what is in its way.

    >>> room = OccupancyGrid(np.pad(np.zeros((80, 120)), 1, constant_values=100), 0.05)
    >>> result = plan(room, (1, 1), (5, 3), footprint=(0.9, 0.6), mount=(0.4, 0, 0), trials=0)
    >>> result.summary["safe"], round(result.route.length, 1)
    (True, 4.5)
    """
    changes: dict[str, Any] = {"start": start, "goal": goal, "start_yaw": start_yaw, "goal_yaw": goal_yaw}
    changes |= {"objective": objective, "sampling": sampling, "nodes": nodes, "trials": trials}
    chosen = resolve(settings, {"seed": seed} | {f"planner.{name}": value for name, value in changes.items()})
    planner = chosen.planner
    if planner.start is None or planner.goal is None:
        raise InputError("a plan needs both --start X,Y and --goal X,Y")
    options = RobotOptions(
        footprint=footprint, radius=radius, padding=padding, vehicle=vehicle, drift=drift, max_std=max_std, like=like,
        sensor=sensor, range=range, fov_deg=fov_deg, mount=mount, range_std=range_std, landmarks=landmarks,
        keepout=keepout,
    )  # fmt: skip
    loaded = LoadedRobot.on(map, chosen, options, threads)
    yaws: dict[str, Any] = {"start_yaw": planner.start_yaw, "goal_yaw": planner.goal_yaw}
    robot = loaded.robot
    trip = checked_trip(robot.space, planner.start, planner.goal, **yaws)
    usual_guide(robot, trip)  # refuses a trip with no way before any long work

    roadmap, objectives = RoutePlanner(robot), dict.fromkeys([planner.objective, "shortest"])
    routes: dict[str, Route] = {name: roadmap.route(planner.start, planner.goal, name, **yaws) for name in objectives}
    driven = progress(list(routes), "Driving") if planner.trials else []
    drives = {name: drive(robot, routes[name], planner.trials) for name in driven}

    summary = _summary(robot, trip, routes, drives)
    summary |= {"notes": loaded.notes + summary["notes"], "robot": loaded.summary()}
    summary |= {"trusted": summary["safe"], "nodes": len(roadmap.nodes), "edges": len(roadmap.roadmap.pairs)}
    return PlanResult(
        summary=summary,
        settings=StatedSettings.of(robot),
        inputs=loaded.files + paths_among(settings),
        routes=routes,
        trials=drives,
        roadmap=roadmap,
    )


def _summary(robot: Robot, trip: Trip, routes: dict[str, Route], drives: dict[str, Trials]) -> dict[str, Any]:
    def figures(name: str) -> dict[str, Any]:
        driven = drives[name].summary() if drives else {}
        return routes[name].summary() | driven | {"safe": words.is_safe(routes[name], drives.get(name))}

    objective, shortest = robot.planner.objective, routes["shortest"]
    route, notes = routes[objective], []
    if np.isnan(trip.yaws[0]) and not robot.space.turns(trip.points[:1]).levels.all():
        notes.append(
            f"The robot cannot turn right round at the start, and is taken to face {route.start_yaw:.2f} rad; "
            "if it does not, give --start-yaw."
        )
    reason = words.reason(robot, route, shortest)
    if door := closed_shortcut(robot.space, trip, shortest.length):
        reason += f" A shorter way has {door}, which is too narrow for the robot."
    return {
        "objective": objective,
        **figures(objective),
        "verdict": words.verdict(robot, route, drives.get(objective)),
        "reason": reason,
        "closed_shortcut": door and door._asdict(),
        "notes": notes,
        "shortest": figures("shortest"),
    }
