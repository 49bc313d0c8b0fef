"""From a scenario to the robot that plays it out. Each refusal begins with the key at fault."""

from collections.abc import Callable

import numpy as np

from wayfix.core.scans import Laser
from wayfix.errors import InputError, within_limit
from wayfix.geometry.polyline import pieces
from wayfix.maps.grid import MAX_CELLS, OccupancyGrid
from wayfix.maps.walls import walls_of
from wayfix.planning.free_space import extent
from wayfix.settings.file import Settings, resolve
from wayfix.settings.scenario import Orders, Rangefinder, Scenario, World
from wayfix.sim.robot import USUAL_LASER, USUAL_MOTION, SimulatedRobot
from wayfix.sim.route import Course, TruePath
from wayfix.sim.world import draw_world
from wayfix.typedefs import Array, Pose

MAX_SCANS, MAX_READINGS = 2_000_000, 2_000_000_000
CHORD_TURN = 0.05  # an arc is checked for walls along chords that turn by no more than this [rad]


def noise_of(scenario: Scenario, settings: Settings) -> Settings:
    """`settings`, in which the scenario, and then the usual robot, fill in the seed and noises that are not set."""
    changes = {"seed": settings.seed if "seed" in settings.model_fields_set else scenario.seed}
    for name, usual in ("motion", USUAL_MOTION), ("laser", USUAL_LASER):
        for section in usual, getattr(scenario, name), getattr(settings, name):
            changes |= {f"{name}.{key}": value for key, value in section.model_dump(exclude_unset=True).items()}
    return resolve(settings, changes)


def drawn(world: World) -> OccupancyGrid:
    """The map of a world that has a size."""
    assert world.size
    if min(world.size) < 5 * world.resolution:
        raise InputError(f"world.size: a floor needs five cells of {world.resolution:g} m or more each way")
    within_limit("world.size: cells in the map", world.size[0] * world.size[1] / world.resolution**2, MAX_CELLS)
    for key, shapes in ("boxes", world.boxes), ("walls", world.walls):
        corners = np.reshape(shapes, (-1, 2, 2))
        for i in np.flatnonzero(((corners < 0) | (corners > world.size)).any((1, 2))):
            raise InputError(f"world.{key}.{i}: it reaches past the floor, which runs from 0, 0 to {_at(world.size)}")
    walls = np.reshape(world.walls, (-1, 4))
    area = np.hypot(*(walls[:, 2:] - walls[:, :2]).T).sum() * max(world.wall_thickness, world.resolution)
    within_limit("world.walls: cells of wall", area / world.resolution**2, MAX_CELLS / 40)
    return draw_world(world.size, world.boxes, world.resolution, world.walls, world.wall_thickness)


def robot_of(scenario: Scenario, grid: OccupancyGrid, settings: Settings) -> SimulatedRobot:
    robot, courses = scenario.robot, _courses(scenario, grid)
    lasers = [_laser(one, f"rangefinders.{i}") for i, one in enumerate(scenario.rangefinders)]
    poses = sum(course.duration for course in courses) * robot.rate + 1
    within_limit("robot: scans in the run", poses * len(lasers), MAX_SCANS)
    within_limit("rangefinders: readings in the run", poses * sum(len(one.angles) for one in lasers), MAX_READINGS)
    if poses < 2:
        raise InputError(f"robot: the run ends before its second scan, at {1 / robot.rate:g} s")
    for i, person in enumerate(scenario.people):
        _check_place(grid, person.waypoints[0], f"people.{i}.waypoints.0")
        if hit := _first_hit(grid, np.array(person.waypoints)):
            raise InputError(f"people.{i}.waypoints.{hit[0] + 1}: on the way there, the person {hit[1]}")
    errors = {laser: one.mount_error for laser, one in zip(lasers, scenario.rangefinders, strict=True)}
    route = TruePath.of(courses, robot.rate, robot.clock_offset)
    return SimulatedRobot(grid, route, lasers, settings.motion, settings.laser, settings.seed, errors, scenario.people)


def _laser(given: Rangefinder, name: str) -> Laser:
    angles = np.radians(given.angles_deg or [0.0])
    if not given.angles_deg and given.beams > 1:
        half = np.radians(given.fov_deg / 2)
        angles = np.linspace(-half, half, given.beams, endpoint=given.fov_deg < 360)
    beam_time = given.sweep_time / len(angles)
    return Laser(angles, given.range_max, given.range_min, given.mount, given.upside_down, beam_time, name)


def _courses(scenario: Scenario, grid: OccupancyGrid) -> list[Course]:
    """What the robot drives from its start, and from each place where it is put down."""
    robot = scenario.robot
    # Waypoints are numbered through all laps, and `done` counts the commands of these orders that lie behind.
    orders: Orders = robot
    owner, done, began, courses = "robot", 0, 0.0, []

    def course_from(start: Pose) -> Course:
        if orders.waypoints:
            waypoints = np.tile(orders.waypoints, (orders.laps, 1))[done // 2 :]
            return Course.through(start, waypoints, robot.speed, robot.turn_rate)
        commands = [(one.speed, one.turn_rate, one.duration) for one in orders.commands]
        return Course(start, np.tile(commands, (orders.laps, 1)))

    def key_of(row: int) -> str:
        if orders.waypoints:
            return f"{owner}.waypoints.{(done // 2 + row // 2) % len(orders.waypoints)}"
        return f"{owner}.commands.{(done + row) % len(orders.commands)}"

    _check_place(grid, robot.start, "robot.start")
    course = course_from(robot.start)
    for i, kidnapping in sorted(enumerate(scenario.kidnappings), key=lambda pair: pair[1].time):
        elapsed = kidnapping.time - began
        if not 0 < elapsed < course.duration:
            cause = f"the run ends at {began + course.duration:.4g} s" if elapsed else "another has the same time"
            raise InputError(f"kidnappings.{i}.time: {cause}")
        before, after = course.cut(elapsed)
        courses.append(_checked(Course(course.start, before), grid, began, key_of))
        _check_place(grid, kidnapping.to, f"kidnappings.{i}.to")
        began, done = kidnapping.time, (done // 2 * 2 if orders.waypoints else done) + len(before) - 1
        if own := bool(kidnapping.waypoints or kidnapping.commands):
            orders, owner, done = kidnapping, f"kidnappings.{i}", 0
        course = course_from(kidnapping.to) if own or orders.waypoints else Course(kidnapping.to, after)
    return [*courses, _checked(course, grid, began, key_of)]


def _checked(course: Course, grid: OccupancyGrid, began: float, key_of: Callable[[int], str]) -> Course:
    speed, turn_rate, duration = course.commands.T
    span = np.minimum(duration, 2 * np.pi / np.abs(turn_rate).clip(1e-9))  # after a full circle, nothing is new
    chords = np.ceil(np.abs(turn_rate) * span / CHORD_TURN * (speed != 0)).astype(int).clip(1)
    row, within = pieces(chords)
    t = course.times[row] + span[row] * (np.array([within, within + 1]) / chords[row])
    starts, ends = course.at(t[0])[:, :2], course.at(t[1])[:, :2]
    if hit := _first_hit(grid, starts, ends):
        after = f"after the kidnapping at {began:g} s, " if began else ""
        raise InputError(f"{key_of(row[hit[0]])}: {after}the robot {hit[1]}")
    return course


def _first_hit(grid: OccupancyGrid, starts: Array, ends: Array | None = None) -> tuple[int, str] | None:
    """The first straight stretch that meets a wall or leaves the map, and which. Without `ends`, a path's stretches."""
    starts, ends = (starts[:-1], starts[1:]) if ends is None else (starts, ends)
    dx, dy = (ends - starts).T
    lengths, free = np.hypot(dx, dy), walls_of(grid).caster.ranges(starts[:, 0], starts[:, 1], np.arctan2(dy, dx))
    for i in np.flatnonzero((free <= lengths) | ~grid.contains(*ends.T)):
        if free[i] > lengths[i]:
            return int(i), "leaves the map"
        return int(i), f"runs into a wall at {_at(starts[i] + (ends - starts)[i] * free[i] / (lengths[i] or 1))}"
    return None


def _check_place(grid: OccupancyGrid, place: tuple[float, ...], key: str) -> None:
    x, y = place[:2]
    if not grid.contains(x, y):
        raise InputError(f"{key}: {_at(place)} is off the map, which spans {extent(grid)}")
    if not grid.sample(walls_of(grid).open, x, y, False):
        where = "inside a wall" if grid.sample(grid.occupied, x, y, False) else "in space that the map leaves unknown"
        raise InputError(f"{key}: {_at(place)} is {where}")


def _at(place: tuple[float, ...] | Array) -> str:
    return ", ".join(f"{round(float(value), 2) + 0.0:.12g}" for value in place[:2])
