import numpy as np
import pytest
from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.geometry.se2 import transform
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.robot import Robot
from wayfix.planning.route import route_for, route_through
from wayfix.planning.search import Query
from wayfix.planning.transfer import carry, fold
from wayfix.settings.file import resolve
from wayfix.sim.robot import odometry_along
from wayfix.sim.world import draw_world
from wayfix.studies.quadrotor import random_priors, traces, varied_traces


def robot_on(grid, landmarks=None, **planner):
    return Robot(grid, resolve({"planner": planner}), landmarks)


def folded(robot, start, end, priors):
    steps, _ = robot.legs(np.array([start], float), np.array([end], float))
    table, _ = fold(steps, robot.sensor(steps), robot.clearances(steps), 4)
    return steps, carry(table, np.full(len(priors), len(table) - 1), priors.reshape(-1, 9)).reshape(-1, 3, 3)


@pytest.mark.parametrize("count", [1, 7, 100, 10_000])
@pytest.mark.parametrize("sensor", ["hokuyo", "camera"])
def test_transfer_function_equals_the_ekf(count, sensor):
    rng, length = np.random.default_rng(count), 0.25 * count
    posts = np.column_stack([rng.uniform(0, length + 5, count // 20 + 2), rng.uniform(3, 7, count // 20 + 2)])
    grid = OccupancyGrid(np.zeros((10, int(length) + 10), np.int8), 1.0)
    robot = robot_on(grid, posts, sensor=sensor, range=5, fov_deg=120)
    root = rng.normal(0, 0.1, (3, 3))
    priors = np.array([root @ root.T, np.zeros((3, 3))])
    steps, results = folded(robot, (1, 5, 0), (1 + length, 5, 0), priors)
    assert len(steps.poses) == count

    slope, noise = np.array([[1, 0, 0], [0, 1, 0.25], [0, 0, 1]]), steps.noise[0].reshape(3, 3)
    information = robot.sensor(steps).reshape(-1, 3, 3)
    for step, (x, y, _) in enumerate(steps.poses):
        priors = slope @ priors @ slope.T + noise
        offsets = posts - (x, y)
        near = (np.hypot(*offsets.T) < 4.5) & (np.hypot(*offsets.T) > 0.3)
        total = np.zeros((3, 3))
        for dx, dy in offsets[near & (np.abs(np.arctan2(offsets[:, 1], offsets[:, 0])) <= np.radians(60))]:
            q = dx * dx + dy * dy
            by_range, by_bearing = np.array([-dx, -dy, 0]) / q**0.5 / 0.03, np.array([dy / q, -dx / q, -1]) / 0.02
            for h in [by_bearing] if sensor == "camera" else [by_range, by_bearing]:
                gains = priors @ h / (priors @ h @ h + 1)[:, None]
                kept = np.eye(3) - gains[:, :, None] * h
                priors = kept @ priors @ kept.swapaxes(-1, -2) + gains[:, :, None] * gains[:, None]
                total += np.outer(h, h)
        assert np.abs(information[step] - total).max() <= 1e-8 * np.abs(total).max()
    scale = np.sqrt(np.einsum("nii,njj->nij", priors, priors))
    assert np.abs((results - priors) / scale).max() < 1e-9


def test_dead_reckoning_matches_closed_form_and_the_simulator():
    robot = robot_on(draw_world((40, 20), []))
    route = route_through(robot, np.array([[10.0, 10, 0], [20, 10, 0]]), np.zeros(3))
    expected = [0.05**2 * 10, 0.02**2 * 10 + 0.04**2 * 10**3 / 3, 0.04**2 * 10]
    assert np.diag(route.covariances[-1]) == pytest.approx(expected, rel=1e-3)
    rng = np.random.default_rng(0)
    ends = [odometry_along(route.poses, robot.settings.motion, rng)[-1] for _ in range(1000)]
    assert np.var(ends, axis=0) == pytest.approx(expected, rel=0.2)


def test_a_turn_on_the_spot_adds_its_noise_only_if_stated():
    corner, grid = np.array([[10.0, 10, 0], [11, 10, 0], [11, 11, 0]]), draw_world((22, 22), [])
    plain, turning = (
        route_through(Robot(grid, resolve({"motion": motion})), corner).covariances[-1, 2, 2]
        for motion in ({"yaw_std": 0.04}, {"turn_std": 0.1})
    )
    assert plain == pytest.approx(0.02**2 + 2 * 0.04**2)
    assert turning - plain == pytest.approx(0.1**2 * np.pi / 2)


def test_transfer_function_matches_filterpys_ukf():
    """Towards the end of a corridor, whose ranges have a closed form."""
    robot = robot_on(draw_world((9.2, 3.2), []), beams=16)
    angles, priors = robot.sensor.laser.angles, random_priors(100, np.random.default_rng(0)).reshape(-1, 3, 3)
    steps, results = folded(robot, (2, 1.6, 0), (7, 1.6, 0), priors)

    def to_walls(pose, angles):
        cos, sin = np.cos(pose[2] + angles), np.sin(pose[2] + angles)
        return (np.where(cos > 0, 9.1, 0.1) - pose[0]) / cos, (np.where(sin > 0, 3.1, 0.1) - pose[1]) / sin

    def forward(state, dt):
        return state + 0.25 * np.array([np.cos(state[2]), np.sin(state[2]), 0])

    errors = []
    for prior, result in zip(priors, results, strict=True):
        points = MerweScaledSigmaPoints(3, 1, 2, 0)
        ukf = UnscentedKalmanFilter(3, 1, 1, None, forward, points)
        ukf.x, ukf.P, ukf.Q = np.array([2, 1.6, 0]), prior, steps.noise[0].reshape(3, 3)
        for pose in steps.poses:
            ukf.predict()
            ukf.sigmas_f = points.sigma_points(pose, ukf.P)  # FilterPy would leave Q out of the update
            end, side = to_walls(pose, angles)
            seen = np.minimum(end, side) < 3.6
            slant = np.where(end < side, np.cos(angles), np.sin(angles))[seen]
            ukf.x, noise = pose.copy(), np.diag(0.03**2 + (0.05 / slant) ** 2) / 0.85
            ukf.update(
                np.minimum(end, side)[seen], noise, hx=lambda x, beams=angles[seen]: np.minimum(*to_walls(x, beams))
            )
            ukf.x = pose.copy()
        errors.append(abs(np.trace(result) / np.trace(ukf.P) - 1))
    assert np.mean(np.array(errors) <= 0.02) >= 0.95


@pytest.mark.parametrize(("start", "end"), [((3, 3), (3, 8)), ((3, 25), (6, 29)), ((20, 29), (25, 29))])
def test_transfer_function_serves_every_prior(data, start, end):
    robot = robot_on(wayfix.load_map(data / "hall" / "map.yaml"), radius=0.15)
    priors = random_priors(100, np.random.default_rng(1))
    errors = np.divide(*traces(robot, np.array([*start, 0.0]), np.array([*end, 0.0]), priors)) - 1
    assert np.mean(np.abs(errors) <= 0.02) >= 0.95


@pytest.mark.parametrize("name", ["hall/map.yaml", "intel/map.yaml", "maps/warehouse.yaml"])
def test_traces_match_over_varied_motions(data, name):
    robot = robot_on(wayfix.load_map(data / name), radius=0.15)
    errors = np.abs(np.divide(*varied_traces(robot, 300, np.random.default_rng(2))) - 1)
    assert np.median(errors) < 0.01
    assert np.quantile(errors, 0.9) < 0.4


@pytest.mark.parametrize("degrees", [0, 3, 20, 45])
@pytest.mark.parametrize("ragged", [0, 0.02])
def test_the_staircase_of_a_slanting_corridor_is_no_feature(degrees, ragged):
    y, x = (np.mgrid[:800, :800] + 0.5) * 0.05
    way = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    across = (y - 8) * way[0] - (x - 5) * way[1] + np.random.default_rng(0).normal(0, ragged, x.shape)
    robot = robot_on(OccupancyGrid(np.abs(across) > 1.2, 0.05))
    route = route_through(robot, np.array([[5, 8, 0], [*((5, 8) + 28 * way), 0]]), np.zeros(3))
    along = np.sqrt(way @ route.covariances[-1, :2, :2] @ way)
    assert 0.7 < along / (0.05 * 28**0.5) <= 1.01
    assert route.std[-1] ** 2 - along**2 < 0.08**2
    assert not route.safe


@pytest.mark.parametrize("radius", [4, 8, 15])
def test_a_curved_corridor_tells_nothing_of_the_way_along_it(radius):
    y, x = (np.mgrid[:720, :720] + 0.5) * 0.05 - 18
    robot = robot_on(OccupancyGrid(np.abs(np.hypot(x, y) - radius) > 1.2, 0.05))
    places = 18 + 18j + radius * np.exp(1j * np.linspace(0, 24 / radius, 25))
    route = route_through(robot, np.column_stack([places.real, places.imag, np.zeros(25)]), np.zeros(3))
    assert route.std[-1] == pytest.approx(0.05 * 24**0.5, rel=0.1)
    assert not route.safe


def test_thin_posts_are_features():
    posts = [(x, y, x + 0.15, y + 0.15) for x in range(6, 26, 2) for y in (8.5, 11.5)]
    route = route_through(robot_on(draw_world((30, 20), posts)), np.array([[7.0, 10, 0], [22, 10, 0]]))
    assert route.safe and route.std[-1] < 0.1


def test_a_map_moved_and_turned_gives_the_same_covariances():
    grid, origin = draw_world((12, 8), [(3, 5, 4, 6), (8, 1, 9, 2)]), (500_000.0, 4_000_000.0, 2.0)
    turn = Rotation.from_euler("z", origin[2]).as_matrix()
    nodes = np.array([[1.51, 2.02, 0], [10.03, 4.04, 0]])
    here = route_through(robot_on(grid), nodes)
    there = route_through(robot_on(OccupancyGrid(grid.cells, 0.05, origin)), nodes @ turn.T + origin)
    assert there.covariances[-1] == pytest.approx(turn @ here.covariances[-1] @ turn.T, rel=0.02, abs=2e-6)


def test_the_turns_at_a_route_s_ends_add_their_noise():
    robot = Robot(draw_world((22, 22), []), resolve({"motion": {"turn_std": 0.1, "turn_slip_std": 0.02}}))
    leg = np.array([[10.0, 10, 0], [12, 10, 0]])
    plain, first, last = (
        route_for(robot, leg, Query("safe", robot.prior(), yaws)).covariances
        for yaws in [(np.nan, np.nan), (1.5, np.nan), (np.nan, -1.5)]
    )
    noise, jacobian = 1.5 * np.diag([0.02, 0.02, 0.1]) ** 2, np.array([[1, 0, 0], [0, 1, 2], [0, 0, 1]])
    assert np.array_equal(first[0], plain[0]) and np.array_equal(last[:-1], plain[:-1])
    assert first[-1] - plain[-1] == pytest.approx(jacobian @ noise @ jacobian.T)
    assert last[-1] - plain[-1] == pytest.approx(noise)


def sees(grid, landmark, places):
    sensor = robot_on(grid, [landmark], fov_deg=360).sensor
    return np.isin(range(len(places)), sensor.visible(np.column_stack([places, np.zeros(len(places))]))[0]).tolist()


@pytest.mark.parametrize("cells", [1, 2, 6])
@pytest.mark.parametrize("depth", [-0.04, 0, 0.02])
@pytest.mark.parametrize("origin", [(0, 0, 0), (500, -40, 2.0)])
def test_a_landmark_on_a_wall_is_seen_from_its_own_side_alone(cells, depth, origin):
    walls = np.zeros((120, 160), bool)
    walls[:, 80 : 80 + cells] = True
    landmark, *places = np.column_stack(
        transform(origin, *np.array([(4 + depth, 3), (2, 3), (3, 5), (6, 3), (5, 2)]).T)
    )
    assert sees(OccupancyGrid(walls, 0.05, origin), landmark, places) == [True, True, False, False]


@pytest.mark.parametrize("landmark", [(4.075, 3.075), (4.06, 3.09)])
def test_a_landmark_in_a_post_is_seen_from_all_round(landmark):
    walls, around = np.zeros((120, 160), bool), np.linspace(0, 6, 20)
    walls[60:63, 80:83] = True
    assert all(sees(OccupancyGrid(walls, 0.05), landmark, np.column_stack([4 + np.cos(around), 3 + np.sin(around)])))
