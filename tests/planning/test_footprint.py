"""A polygon's routes, against Shapely's geometry, which shares nothing with the planner's."""

import re

import numpy as np
import pytest
import shapely
from scipy import ndimage

import wayfix
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.guide import resolving_power
from wayfix.planning.robot import Robot
from wayfix.planning.route import route_through
from wayfix.planning.safety import Limits, risk
from wayfix.planning.turns import turn_gaps
from wayfix.settings.file import resolve
from wayfix.sim.trials import drive, touching
from wayfix.sim.world import draw_world

NEOBOTIX, LONG = (0.9, 0.8), (1.2, 0.5)
TUG = [(0.9, 0.1), (0.6, 0.3), (-0.2, 0.3), (-0.2, -0.25), (0.7, -0.25)]
FORKS = [(0.8, 0.3), (-0.3, 0.3), (-0.3, -0.3), (0.8, -0.3), (0.8, -0.2), (0.2, -0.2), (0.2, 0.2), (0.8, 0.2)]
CORRIDOR = [(4, 0, 8, 3.6), (4, 4.4, 8, 8)]


def doors(near, far=0.0):
    """A wall across a 12 × 8 m room, with a door from y = 1.5 and another from y = 6."""
    return draw_world((12, 8), [(6, 0, 6.1, 1.5), (6, 1.5 + near, 6.1, 6), (6, 6 + far, 6.1, 8)])


def turned(grid, degrees):
    """The same building, drawn askew on new cells; and where its points now lie."""
    angle, side = np.radians(degrees), 300
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centres = (np.stack(np.meshgrid(np.arange(side), np.arange(side)), axis=-1) + 0.5) * 0.05
    x, y = np.moveaxis((centres - 7.5) @ turn + (6, 4), -1, 0)
    return OccupancyGrid(
        grid.sample(grid.occupied, x, y, True), 0.05
    ), lambda *point: turn @ np.subtract(point, (6, 4)) + 7.5


class Walls:
    def __init__(self, grid):
        solid = np.pad(~grid.free, 1, constant_values=True)
        rows, columns = np.nonzero(solid & ndimage.binary_dilation(~solid, np.ones((3, 3))))
        cells = shapely.box(*(np.array([columns - 1, rows - 1, columns, rows]) * grid.resolution))
        self.tree, self.grid = shapely.STRtree(cells), grid

    def gaps(self, corners, poses):
        """Metres from the polygon at each pose to the nearest wall."""
        x, y, yaw = self.grid.origin
        places = ((poses[:, 0] - x) + 1j * (poses[:, 1] - y)) * np.exp(-1j * yaw)
        points = places[:, None] + np.exp(1j * (poses[:, 2:] - yaw)) * (np.array(corners) @ [1, 1j])
        shapes = shapely.polygons(np.stack([points.real, points.imag], axis=-1))
        gaps = self.tree.query_nearest(shapes, return_distance=True, all_matches=False)[1]
        return gaps * self.grid.sample(self.grid.free, poses[:, 0], poses[:, 1], False)


def every_pose(route):
    """At each 4 cm of the way and each 0.02 rad of a turn."""
    poses, yaw = [], route.start_yaw
    for here, there in zip(route.poses, [*route.poses[1:], route.poses[-1]], strict=True):
        turn = np.angle(np.exp(1j * (here[2] - yaw)))
        poses += [(*here[:2], yaw + share * turn) for share in np.linspace(0, 1, int(abs(turn) / 0.02) + 1)]
        poses += [(*(here + share * (there - here))[:2], here[2]) for share in np.linspace(0, 1, 7, endpoint=False)]
        yaw = here[2]
    return np.array(poses)


def assert_clear(robot, route, walls=None):
    least = (walls or Walls(robot.grid)).gaps(robot.planner.footprint, every_pose(route)).min()
    assert least > 0 and least >= route.gaps.min() - 1e-9
    assert not route.blocked.any()


def cluttered(footprint, seed):
    rng = np.random.default_rng(seed)
    cells = ndimage.binary_dilation(rng.random((160, 200)) < 0.0005, iterations=2) | (rng.random((160, 200)) < 0.0003)
    grid = OccupancyGrid(cells, 0.05, (30.0, -20.0, rng.uniform(-3, 3)))
    robot = Robot(grid, resolve({"planner": {"footprint": footprint}}))
    return robot, Walls(grid), np.column_stack([robot.space.sample(150, rng), rng.uniform(-np.pi, np.pi, 150)]), rng


@pytest.mark.parametrize(("seed", "footprint"), list(enumerate([NEOBOTIX, LONG, TUG])))
def test_gaps_in_driving_are_never_overstated_and_nearly_exact(footprint, seed):
    robot, walls, poses, rng = cluttered(footprint, seed)
    moves = rng.uniform(0, 1.5, (150, 1)) * np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2]), np.zeros(150)])
    swept = poses + np.linspace(0, 1, 80)[:, None, None] * moves
    true = walls.gaps(robot.planner.footprint, swept.reshape(-1, 3)).reshape(80, -1).min(axis=0).clip(0, 0.51)
    gaps = robot.space.gaps(poses[:, :2], (poses + moves)[:, :2])
    assert 20 < (true == 0).sum() < 130
    assert (gaps <= true + 1e-9).all()
    assert (gaps >= np.sqrt((true**2 - 0.025**2).clip(0)) - 0.003).all()


@pytest.mark.parametrize(("seed", "footprint"), list(enumerate([NEOBOTIX, LONG, TUG])))
def test_gaps_in_turning_are_never_overstated_and_nearly_exact(footprint, seed):
    robot, walls, poses, rng = cluttered(footprint, seed)
    turns = rng.uniform(-2.9, 2.9, 150)
    swept = poses + np.linspace(0, 1, 200)[:, None, None] * np.outer(turns, [0, 0, 1])
    true = walls.gaps(robot.planner.footprint, swept.reshape(-1, 3)).reshape(200, -1).clip(0, 0.51)
    between = turn_gaps(robot.space.turns(poses[:, :2]), poses[:, 2], poses[:, 2] + turns)
    ends = [robot.space.clearances(poses[:, :2], poses[:, :2], yaws)[0] for yaws in swept[[0, -1], :, 2]]
    gaps = np.min([between, *ends], axis=0)
    assert (true.min(axis=0) < true[[0, -1]].min(axis=0) - 0.05).sum() > 10
    assert (gaps <= true.min(axis=0) + 1e-9).all()
    assert (gaps >= true.min(axis=0) - 0.04).all()


def test_a_simulated_robot_touches_where_its_polygon_does():
    grid = draw_world((8, 8), [(x, y, x + 0.05, y + 0.05) for x in (2, 4, 6) for y in (2, 4, 6)])
    robot, walls, rng = Robot(grid, resolve({"planner": {"footprint": TUG}})), Walls(grid), np.random.default_rng(0)
    before = rng.uniform((1.5, 1.5, -np.pi), (6.5, 6.5, np.pi), (1500, 3))
    before = before[walls.gaps(TUG, before) > 0]
    after = before + rng.uniform(-0.04, 0.04, before.shape)
    found, gaps = touching(robot, before, after), walls.gaps(TUG, after)
    assert (gaps == 0).sum() > 5 and found[gaps == 0].all() and not found[gaps > 0.02].any()


def test_an_error_of_heading_counts_at_the_robots_ends():
    covariance, beside = np.diag([0.0, 0.02**2, 0.05**2]).ravel(), (0.2, np.inf, 1.0, 0.0)
    limits = Limits(max_std=1.0, deviations=2.0, margin=0.05, room=0.35, rear=-0.2, front=0.8)
    assert risk(covariance, beside, limits) == pytest.approx((2 * np.hypot(0.02, 0.8 * 0.05) + 0.05) / 0.2)


@pytest.mark.parametrize("degrees", [0, 7, 38])
def test_the_far_door_is_taken_where_the_near_one_is_too_narrow(degrees):
    grid, place = turned(doors(0.7, 1.2), degrees)
    result = wayfix.plan(grid, place(3, 2), place(9, 2), footprint=NEOBOTIX, nodes=300, trials=5)
    for route in result.routes.values():
        assert np.hypot(*(route.poses[:, :2] - place(6.05, 6.6)).T).min() < 0.3
        assert_clear(result.roadmap.robot, route)
    assert result.summary["safe"] and result.summary["arrived"] == 5
    door = result.summary["closed_shortcut"]
    assert (door["x"], door["y"], door["width"]) == pytest.approx((*place(6.05, 1.85), 0.7), abs=0.07)


@pytest.mark.parametrize("shape", [{"footprint": NEOBOTIX}, {"radius": 0.4}])
def test_a_safe_detour_beats_a_door_that_barely_passes_even_with_no_nodes_on_it(shape):
    grid = draw_world((8, 30), [(4, 0, 4.1, 1.5), (4, 2.45, 4.1, 27), (4, 28.6, 4.1, 30)])
    result = wayfix.plan(grid, (2, 2), (6, 2), sensor="sick", nodes=2, trials=0, **shape)
    assert result.route.safe and result.route.poses[:, 1].max() > 27
    assert result.routes["shortest"].length < 5 and not result.routes["shortest"].safe


@pytest.mark.parametrize("shape", [{"footprint": NEOBOTIX}, {"footprint": (1.5, 0.75)}, {"radius": 0.4}])
def test_no_way_names_the_widest_door(shape):
    with pytest.raises(wayfix.InputError, match="no way") as fault:
        wayfix.plan(doors(0.7, 0.5), (3, 6), (9, 6), **shape)
    width, x, y = map(float, re.search(r"gap (\S+) m wide at (\S+),(\S+);", str(fault.value)).groups())
    assert width == 0.7 and (x, y) == pytest.approx((6.05, 1.85), abs=0.05)


def test_a_base_off_centre_is_as_wide_as_its_body():
    aside = [(0.5, 0.75), (-0.4, 0.75), (-0.4, -0.05), (0.5, -0.05)]
    with pytest.raises(wayfix.InputError, match=r"gap 0\.70 m wide"):
        wayfix.plan(doors(0.7), (3, 2), (9, 2), footprint=aside)
    result = wayfix.plan(doors(1.3), (3, 2), (9, 2), footprint=aside, nodes=100, trials=0)
    assert_clear(result.roadmap.robot, result.route)


@pytest.mark.parametrize("degrees", [0, 4, 23])
@pytest.mark.parametrize("start", [(2, 2), (2.5, 6.3), (5, 4)])
def test_a_long_robot_drives_along_a_corridor_and_does_not_turn_in_it(start, degrees):
    grid, place = turned(draw_world((12, 8), CORRIDOR), degrees)
    result = wayfix.plan(grid, place(*start), place(10, 6), footprint=LONG, nodes=200, trials=0 if degrees else 5)
    for route in result.routes.values():
        inside = np.hypot(*(route.poses[:, :2] - place(6, 4)).T) < 1.4  # from nose to tail
        assert inside.sum() >= 8 and np.abs(route.poses[inside, 2] - np.radians(degrees)).max() < 0.15
        assert_clear(result.roadmap.robot, route)
    assert degrees or result.summary["arrived"] == 5
    assert degrees or result.summary["safe"]
    assert ("cannot turn right round at the start" in str(result)) == (start == (5, 4))


def test_a_robot_that_faces_the_wrong_way_drives_out_to_turn():
    grid = draw_world((12, 8), CORRIDOR)
    for ends, yaws in [([(6, 4), (2, 4)], {"start_yaw": 0}), ([(2, 4), (6, 4)], {"goal_yaw": np.pi})]:
        result = wayfix.plan(grid, *ends, footprint=LONG, nodes=200, trials=0, **yaws)
        for route in result.routes.values():
            assert route.poses[:, 0].max() > 8.3
            assert_clear(result.roadmap.robot, route)
        assert abs(result.route.poses[-1, 2]) == pytest.approx(np.pi, abs=0.2 if "start_yaw" in yaws else 1e-9)
    dead_end = draw_world((12, 8), [*CORRIDOR, (7.9, 0, 8, 8)])
    with pytest.raises(wayfix.InputError, match=r"cannot get past .* by driving forwards"):
        wayfix.plan(dead_end, (6, 4), (2, 4), start_yaw=0, footprint=LONG)
    with pytest.raises(wayfix.InputError, match=r"the start 6,4 is too near .* faces 1\.5; the nearest free point"):
        wayfix.plan(grid, (6, 4), (2, 4), start_yaw=1.5, footprint=LONG)


def test_a_bend_that_is_wide_enough_but_too_sharp_is_named():
    grid = draw_world((12, 8), [(4, 0, 12, 3.6), (4, 4.4, 7, 8), (7.8, 0, 12, 8)])
    with pytest.raises(wayfix.InputError, match=r"cannot get past (6\.[89]|7\.\d)\d,(3\.9|4\.\d)"):
        wayfix.plan(grid, (2, 2), (7.4, 6.5), footprint=LONG)
    assert not wayfix.plan(grid, (2, 2), (7.4, 6.5), footprint=(0.5, 0.5), trials=0).route.blocked.any()


def carved(footprint, spare, seed, cell=0.05):
    """Solid rock, but for what a robot sweeps in four legs and three turns, and that much more; and its trip."""
    rng, corners = (
        np.random.default_rng(seed),
        np.array(resolve({"planner": {"footprint": footprint}}).planner.footprint),
    )
    corners, yaws = corners @ [1, 1j], rng.uniform(-np.pi, np.pi) + rng.uniform(-1.5, 1.5, 4).cumsum()
    places = np.append(0, (rng.uniform(0.5, 2, 4) * np.exp(1j * yaws)).cumsum())
    places += 7 + 7j - places.mean()
    sweeps = [np.add.outer(places[k : k + 2], corners * np.exp(1j * yaws[k])).ravel() for k in range(4)]
    sweeps += [places[k + 1] + corners * np.exp(1j * a) for k in range(3) for a in np.linspace(*yaws[k : k + 2], 60)]
    floor = shapely.union_all([shapely.MultiPoint(np.c_[one.real, one.imag]).convex_hull for one in sweeps])
    y, x = np.mgrid[0:14:cell, 0:14:cell]
    shapely.prepare(floor := floor.buffer(spare))
    free = shapely.contains_xy(floor.buffer(2 * cell), x, y)
    free[free] = shapely.intersects(floor, shapely.box(x[free], y[free], x[free] + cell, y[free] + cell))
    start, goal = np.c_[places.real, places.imag][[0, -1]]
    return OccupancyGrid(~free, cell), {"start": start, "goal": goal, "start_yaw": yaws[0], "goal_yaw": yaws[-1]}


@pytest.mark.parametrize(("footprint", "cell"), [(LONG, 0.05), (TUG, 0.1), ((0.3, 0.2), 0.025), ((2.5, 1.2), 0.05)])
def test_a_way_with_the_stated_room_to_spare_is_found(footprint, cell):
    planner = {"planner": {"footprint": footprint, "nodes": 2}}
    spare = resolving_power(Robot(OccupancyGrid(np.eye(9, dtype=bool), cell), resolve(planner)).space)
    for seed in range(3):
        grid, trip = carved(footprint, spare, seed, cell)
        roadmap = wayfix.BeliefRoadmap(grid, planner)
        assert_clear(roadmap.robot, roadmap.route(**trip))


@pytest.mark.parametrize("seed", [7, 16, 20])
def test_a_way_that_is_barely_found_serves_every_objective(seed):
    grid, trip = carved(LONG, 0.075, seed)
    result = wayfix.plan(grid, footprint=LONG, nodes=2, trials=0, **trip)
    for route in result.routes.values():
        assert_clear(result.roadmap.robot, route)


def test_a_lane_that_turns_in_a_corridor_is_blocked_and_its_drives_touch():
    grid, lane = draw_world((12, 8), CORRIDOR), [(2, 4), (6, 4), (2, 4.01)]
    assert wayfix.survey(grid, route=lane, radius=0.25, spacing=1).route.safe
    result = wayfix.survey(grid, route=lane, footprint=LONG, spacing=1)
    assert "at 6.00,4.00 the robot does not fit" in result.lines()[-1]
    assert drive(result.robot, result.route, 3).touched.all()


@pytest.mark.parametrize(("name", "footprint"), [("maps/warehouse.yaml", NEOBOTIX), ("intel/map.yaml", (0.8, 0.5))])
def test_random_trips_touch_no_wall_and_arrive(data, name, footprint):
    roadmap = wayfix.BeliefRoadmap(data / name, {"planner": {"footprint": footprint}})
    robot, rng, walls = roadmap.robot, np.random.default_rng(5), Walls(roadmap.robot.grid)
    places = robot.space.sample(400, rng, 0.15)
    routes = []
    for start, goal in places[robot.space.stands(places)][:120].reshape(-1, 2, 2):
        try:
            routes.append(roadmap.route(start, goal))
        except wayfix.InputError as fault:
            assert "no way" in str(fault)
    assert len(routes) >= 50
    for route in routes[:50]:
        assert_clear(robot, route, walls)
    safe = [route for route in routes[:50] if route.safe]
    assert len(safe) >= 40
    assert np.mean([drive(robot, route, 3).arrived for route in safe[:14]]) >= 0.95


@pytest.mark.parametrize("objective", ["safe", "goal", "worst", "shortest"])
@pytest.mark.parametrize("refine", [True, False])
def test_every_objective_keeps_the_polygon_clear(objective, refine):
    robot, walls, poses, _ = cluttered(FORKS, 7)
    roadmap = wayfix.BeliefRoadmap(robot.grid, {"planner": {"footprint": FORKS, "nodes": 200}})
    roomy = poses[robot.space.gaps(poses[:, :2]) > 0.05]
    assert len(roomy) >= 12
    for start, goal in roomy[:12].reshape(-1, 2, 3):
        route = roadmap.route(start[:2], goal[:2], objective, refine=refine, start_yaw=start[2], goal_yaw=goal[2])
        assert (route.start_yaw, route.poses[-1, 2]) == pytest.approx((start[2], goal[2]))
        assert_clear(roadmap.robot, route, walls)


@pytest.mark.parametrize("goal", [(6, 4), (6.01, 4), (6.4, 4)])
def test_very_short_trips_in_a_corridor_that_is_askew(goal):
    grid, place = turned(draw_world((12, 8), CORRIDOR), 45)
    result = wayfix.plan(grid, place(6, 4), place(*goal), footprint=LONG, nodes=20, trials=1)
    assert result.route.length == pytest.approx(goal[0] - 6)
    assert_clear(result.roadmap.robot, result.route)


def test_padding_is_nav2s_and_a_quadrotor_takes_the_circle_around_its_footprint():
    grid, padded = draw_world((6, 6), []), {"footprint": [(0.5, 0), (-0.3, 0.2), (-0.3, -0.2)], "padding": 0.1}
    corners = Robot(grid, resolve({"planner": padded})).footprint.corners
    assert sorted(map(tuple, corners.round(9))) == [(-0.4, -0.3), (-0.4, 0.3), (0.6, 0)]
    flying = Robot(grid, resolve({"planner": padded | {"vehicle": "quadrotor"}})).footprint
    assert (flying.corners, flying.radius) == (None, 0.6)


@pytest.mark.parametrize("landmarks", [None, [(5, 1), (5.5, 3), (2, 5), (1, 2)]])
def test_a_sensor_tells_of_the_base_through_its_mount(landmarks):
    """The same scan from the same place, with the base now 0.6 m behind the sensor and facing another way."""
    grid = draw_world((6, 5.5), [(4.5, 4, 5, 4.5)])
    plain, mounted = (
        Robot(grid, resolve({"planner": {"mount": mount}}), landmarks) for mount in (None, (0.6, 0, np.pi / 2))
    )
    at_sensor = plain.scan_information(np.array([[3.6, 3, np.pi / 2]]))[0]
    lever = np.array([[1, 0, 0], [0, 1, 0.6], [0, 0, 1]])
    expected, found = lever.T @ at_sensor @ lever, mounted.scan_information(np.array([[3.0, 3, 0]]))[0]
    assert np.sqrt(np.diag(np.linalg.inv(found))) == pytest.approx(np.sqrt(np.diag(np.linalg.inv(expected))), rel=0.05)
    assert np.abs(found - expected).max() < 0.1 * np.abs(at_sensor - expected).max()


@pytest.mark.parametrize("landmarks", [None, [(x, 5.5) for x in range(2, 14)]])
def test_drives_see_from_the_mount_too(landmarks):
    grid = draw_world((30, 30), [(x, 5.6, x + 0.4, 6) for x in range(2, 14)])
    lane, errors = np.array([[5.0, 8, 0], [12, 8, 0]]), {}
    for side in -1, 1:
        planner = {"mount": (0.5, 0.3 * side, side * np.pi / 2), "fov_deg": 120}
        robot = Robot(grid, resolve({"planner": planner}), landmarks and np.add(landmarks, (0, 0.55)))
        route = route_through(robot, lane)
        errors[side] = route.std[-1], np.median(drive(robot, route, 5).worst_errors)
    assert max(errors[-1]) < 0.15 < min(errors[1])
