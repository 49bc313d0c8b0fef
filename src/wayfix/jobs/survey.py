"""`wayfix survey`: where a sensor can and cannot localize on a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.scans import LaserLog
from wayfix.errors import InputError
from wayfix.geometry.se2 import wrap
from wayfix.io.results import FORMAT_VERSION
from wayfix.io.routes import read_lane, write_route
from wayfix.jobs.planning_inputs import SECTIONS, LoadedRobot, RobotOptions, StatedSettings
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.maps.grid import OccupancyGrid
from wayfix.numerics.arrays import as_numbers
from wayfix.planning.field import BLIND, LOCALIZES, NO_ROOM, ONE_WAY, Field, survey_field
from wayfix.planning.free_space import extent
from wayfix.planning.robot import Robot
from wayfix.planning.route import Route, route_through
from wayfix.planning.sampling import nodes_at
from wayfix.report import planning as draw
from wayfix.report.field_picture import save_picture
from wayfix.report.page import Page
from wayfix.report.route_words import failure_words, robot_lines
from wayfix.report.words import share
from wayfix.settings.file import SettingsSource, resolve
from wayfix.typedefs import Array, FilePath

SHARES = {"localizes": LOCALIZES, "one_direction": ONE_WAY, "blind": BLIND}
JITTER = 0.1  # metres by which a recorded place may waver
YAW_JITTER = 0.05  # radians, likewise
ENOUGH = 0.9  # the share of the floor on which a sensor must localize


@dataclass(kw_only=True, repr=False, eq=False)
class SurveyResult(Result):
    """What `survey` returns: the `field` of position errors after one scan, in metres, on a grid over the map.

    >>> room = OccupancyGrid(np.pad(np.zeros((80, 120)), 1, constant_values=100), 0.05)
    >>> survey(room).route is None
    True
    """

    field: Field
    route: Route | None
    """The lane that was scored, if any."""
    robot: Robot

    @property
    def sections(self) -> tuple[str, ...]:
        return SECTIONS

    def lines(self) -> list[str]:
        return [*robot_lines(self.robot), *self.summary["notes"], *self._findings()]

    def _findings(self) -> list[str]:
        figures = self.summary
        lines = [
            f"Of {figures['area']:,.0f} m² of floor, the sensor localizes on {share(figures['localizes'], 0)}, "
            f"fixes one direction only on {share(figures['one_direction'], 0)}, "
            f"and is blind on {share(figures['blind'], 0)}.",
            "The sensor localizes on nearly all of the floor."
            if figures["localizes"] >= ENOUGH
            else f"The sensor localizes on only {share(figures['localizes'], 0)} of the floor; "
            "wayfix plan says whether a given trip is safe.",
        ]
        if self.route is None:
            return lines
        lane = f"The lane of {self.route.length:.1f} m"
        if self.route.safe:
            return [*lines, f"{lane} is safe: its uncertainty is {figures['route']['worst_std']:.2f} m at worst."]
        return [*lines, f"{lane} is not safe {failure_words(self.route, self.robot.planner.max_std)}."]

    def page(self) -> Page:
        robot, lanes = self.robot, {} if self.route is None else {"lane": self.route}
        page = Page("Survey of a map")
        page.facts({name.replace("_", " ").capitalize(): share(self.summary[name], 0) for name in SHARES})
        for words in self._findings():
            page.paragraph(words)
        draw.add_robot(page, robot, self.summary["notes"])
        facing = "the median of its headings" if robot.wheeled else "its best heading"
        caption = f"A direction is fixed if one scan, at {facing}, at least halves an uncertainty of 1 m along it."
        page.heading("Where the sensor localizes")
        page.figures(draw.add_routes(draw.kind_figure(robot.grid, self.field), robot, lanes, {}), caption=caption)
        if self.route is not None:
            page.heading("The lane").figures(draw.profile_figure(lanes, {}, robot.planner.max_std))
            if not self.route.safe:
                draw.add_failures(page, self.route)
        figure = draw.gain_figure("Information gain", robot.grid, self.field)
        page.heading("Information gain")
        return page.figures(figure, caption="The entropy of the pose before one scan, less that after it.")

    def write(self, folder: Path) -> None:
        np.savez_compressed(folder / "field.npz", format_version=FORMAT_VERSION, **vars(self.field))
        save_picture(folder / "field.png", self.robot.grid, self.field)
        if self.route is not None:
            write_route(folder / "lane.csv", self.route)


@concluded
def survey(
    map: FilePath | OccupancyGrid,
    *,
    route: FilePath | ArrayLike | None = None,
    spacing: float | None = None,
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
) -> SurveyResult:
    """Find where on a map one scan fixes the robot's position: in both directions, in one, or not at all.

    Lengths are in metres and angles in radians, in the map's frame.

    - `map`: a ROS map's YAML file, or a grid.
    - `spacing`: between the points at which a scan is simulated (0.25).
    - `route`: a lane to score as `plan` scores its own: a table with the columns x and y, a TUM trajectory, or rows
      (n, 2). A third column is a quadrotor's yaw.
    - `footprint`, `radius`, `padding`, `vehicle` and `keepout` say where the robot fits. `like`, `sensor`, `range`,
      `fov_deg`, `mount`, `range_std` and `landmarks` say what it sees. `drift` and `max_std` count only on a lane.
      All are as for `plan`, and so are `settings`, `seed` and `threads`.

    The result's `field` has a layer for each figure, indexed [y, x]. Its `summary` has the shares of the floor on
    which the sensor `localizes`, fixes `one_direction`, or is `blind`.

    >>> room = OccupancyGrid(np.pad(np.zeros((80, 120)), 1, constant_values=100), 0.05)
    >>> result = survey(room, range=8, fov_deg=360, route=[(1, 1), (5, 3)])
    >>> result.summary["localizes"], result.route.safe
    (1.0, True)
    """
    options = RobotOptions(
        footprint=footprint, radius=radius, padding=padding, vehicle=vehicle, drift=drift, max_std=max_std, like=like,
        sensor=sensor, range=range, fov_deg=fov_deg, mount=mount, range_std=range_std, landmarks=landmarks,
        keepout=keepout,
    )  # fmt: skip
    loaded = LoadedRobot.on(map, resolve(settings, {"seed": seed, "planner.spacing": spacing}), options, threads)
    robot, inputs = loaded.robot, loaded.files + paths_among(route, settings)
    lane = None if route is None else route_through(robot, _lane_nodes(robot, route))
    field = survey_field(robot, robot.planner.spacing)
    kinds = field.kind[field.kind != NO_ROOM]
    if not len(kinds):
        raise InputError(f"a robot of {robot.footprint} fits at no point of the survey; lower its size or --spacing")
    summary: dict[str, Any] = {name: float(np.mean(kinds == kind)) for name, kind in SHARES.items()}
    summary |= {"area": robot.space.area, "points": len(kinds), "median_gain": float(np.nanmedian(field.gain))}
    summary |= {"robot": loaded.summary(), "notes": loaded.notes}
    summary |= {} if lane is None else {"route": lane.summary(), "trusted": lane.safe}
    return SurveyResult(
        summary=summary, settings=StatedSettings.of(robot), inputs=inputs, field=field, route=lane, robot=robot
    )


def _lane_nodes(robot: Robot, source: FilePath | ArrayLike) -> Array:
    name = str(source) if isinstance(source, str | PathLike) else "the route"
    rows = read_lane(source) if isinstance(source, str | PathLike) else as_numbers(source, name)
    if rows.ndim != 2 or rows.shape[1] not in (2, 3):
        raise InputError(f"{name} must be rows of x and y, or of x, y and yaw, not of shape {rows.shape}")
    if (outside := np.flatnonzero(~robot.grid.contains(*rows[:, :2].T))).size:
        point = f"point {outside[0] + 1}, {rows[outside[0], 0]:g},{rows[outside[0], 1]:g},"
        raise InputError(f"{name}: {point} is off the map, which spans {extent(robot.grid)}")
    # A recorded track jitters, most of all at rest, and the way between near points is no heading.
    points, least = rows.tolist(), min(robot.spacing / 2, JITTER)
    kept, has_yaws = points[:1], rows.shape[1] == 3
    for point in points:
        apart = np.hypot(point[0] - kept[-1][0], point[1] - kept[-1][1])
        if apart >= least or (apart > least / 4 and point is points[-1]):
            kept.append(point)
        elif has_yaws and not robot.wheeled and abs(wrap(point[2] - kept[-1][2])) >= YAW_JITTER:
            kept.append([*kept[-1][:2], point[2]])  # a turn on the spot
    if len(kept) < 2:
        raise InputError(f"{name}: a lane needs at least two different points")
    return np.array(kept) if has_yaws else nodes_at(robot, np.array(kept))
