"""A robot maps a building with people in it, and a second run is localized on that map."""

import numpy as np
from pydantic import Field

from wayfix.core.scans import Laser
from wayfix.core.trajectory import Trajectory
from wayfix.geometry.se2 import between, compose
from wayfix.jobs.localize import localize
from wayfix.jobs.mapping.job import map
from wayfix.report import figure as style
from wayfix.report.figure import map_figure
from wayfix.report.frames import xy
from wayfix.report.mapping import add_growth
from wayfix.report.page import Page
from wayfix.settings.file import Settings
from wayfix.settings.scenario import Person
from wayfix.settings.section import Section
from wayfix.sim.robot import SimulatedRobot
from wayfix.sim.route import TruePath, follow
from wayfix.sim.world import OFFICE_TOUR, office
from wayfix.studies._study import Study

ROUND_TRIP = [*OFFICE_TOUR[:-2], (18, 7.7), (1.5, 7.7)]
WALKS = [[(2, 7.1), (22, 7.3)], [(9, 4.5), (12, 5.5)], [(15.5, 10), (15.5, 14)], [(22, 8.3), (5, 8.2)]]
EXAMPLE = """\
import wayfix

run = wayfix.simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1], [7, 4]]}})
built = wayfix.map(run.log)
print(built)
print(wayfix.localize(run.log, built.map, built.poses[0]))"""


class Options(Section):
    range_max: float = Field(12.0, ge=2, le=100)
    """The laser's reach [m]."""
    people: int = Field(len(WALKS), ge=0, le=len(WALKS))
    """How many walk about while it maps."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    laser = Laser(np.linspace(-0.75 * np.pi, 0.75 * np.pi, 540), options.range_max, mount=(0.1, 0.0, 0.0))
    people = [Person(waypoints=walk) for walk in WALKS[: options.people]]
    first, second = follow(ROUND_TRIP), follow(OFFICE_TOUR[-3::-1])
    robot = SimulatedRobot(office(), TruePath.along(first), [laser], seed=settings.seed, people=people)
    built = map(robot.log(), reference=first, settings=settings)
    # The map's frame begins at the first run's start, so the second run's truth is put in it.
    truth = Trajectory(second.t, np.column_stack(compose(built.poses[0], between(first.poses[0], second.poses.T))))
    later = SimulatedRobot(office(), TruePath.along(second), [laser], seed=settings.seed + 1).log()
    found = localize(later, built.map, reference=truth, settings=settings, threads=threads)

    summary = {
        "mapping": {key: built.summary[key] for key in ("rmse", "agreement", "loops", "doubts")},
        "localizing": {key: found.summary.get(key) for key in ("rmse", "tracking")},
    }
    lines = [*built.lines()[:-1], *found.lines()[:-1], f"{built.lines()[-1]} {found.lines()[-1]}"]
    page = Page("Map, then localize", "One run builds the map, and another is localized on it.").paragraph(
        "A robot drives round the built-in building among walking people, knowing nothing of it. Each scan is "
        "registered on the walls of the last few metres, and when the robot comes back along the corridor, loop "
        "closures take out the drift. Beams later pass through the places where people were, so those stay free. A "
        "second run goes the other way, and is found on the new map with no start given."
    )
    scored = {"RMSE while mapping": built.errors, "RMSE of the second run": found.errors}
    page.facts({name: f"{errors.rmse:.3f} m" for name, errors in scored.items() if errors})
    if not built.summary["trusted"]:
        page.warning("\n".join(built.lines()[:-1]))
    figure = map_figure("The new map", built.map)
    x, y, _ = compose(built.poses[0], robot.odometry.poses.T)
    figure.line(x, y, "odometry alone", style.DEAD_RECKONING, width=1)
    figure.line(*xy(built.poses), "the mapping run", style.ESTIMATE)
    figure.line(*xy(found.poses[found.status == "tracking"]), "the second run", style.PURPLE, dash="dash")
    add_growth(page.figures(figure), built.built)
    page.heading("In Python").code(EXAMPLE)
    return Study(page, summary, lines, ("motion", "laser", "filter", "mapping"), (built, found))
