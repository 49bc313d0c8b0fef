"""Routes are driven, both in wayfix's simulator and in one that shares no code with it."""

import numpy as np
import pytest
from scipy import ndimage

import wayfix
from wayfix.sim.trials import drive
from wayfix.sim.world import draw_world

ROBOT = {"range": 4, "fov_deg": 240, "range_std": 0.03, "drift": (0.05, 0.02, 0.04), "radius": 0.15}


def drive_elsewhere(grid, waypoints, count, seed=0, particles=150, beams=24):
    """Pure pursuit on a textbook particle filter, all drives at once. Gives who arrived, and the worst errors."""
    rng, rows = np.random.default_rng(seed), np.arange(count)[:, None]
    solid = np.pad(grid.occupied, 20, constant_values=True)
    outside, inside = (ndimage.distance_transform_edt(cells) for cells in (~solid, solid))
    distance = (np.where(solid, 1 - inside, outside) * grid.resolution).astype(np.float32)  # negative deep in a wall
    waypoints = waypoints - grid.origin[:2] + 20 * grid.resolution
    angles = np.radians(np.linspace(-120, 120, beams))

    def to_wall(x, y):
        place = [(v / grid.resolution).astype(int).clip(0, n - 1) for v, n in zip((y, x), distance.shape, strict=True)]
        return distance[place[0], place[1]]

    def moved(poses, turn, step):
        along, across, swing = rng.standard_normal(poses.shape) * np.sqrt(step) * np.reshape(ROBOT["drift"], (3, 1, 1))
        yaw = poses[2] + turn
        cos, sin, along = np.cos(yaw), np.sin(yaw), along + step
        return np.array([poses[0] + along * cos - across * sin, poses[1] + along * sin + across * cos, yaw + swing])

    start = np.reshape([*waypoints[0], np.arctan2(*(waypoints[1] - waypoints[0])[::-1])], (3, 1, 1))
    truth, cloud = (start + 0.05 * rng.standard_normal((3, count, n)) for n in (1, particles))
    target, worst, last = np.ones(count, int), np.zeros(count), len(waypoints) - 1
    done, touched = np.zeros(count, bool), np.zeros(count, bool)
    for _ in range(4 * len(waypoints)):
        estimate = cloud.mean(axis=2)
        worst = np.where(done, worst, np.maximum(worst, np.hypot(*(estimate - truth[:, :, 0])[:2])))
        for _ in range(4):
            target += (np.hypot(*(waypoints[target].T - estimate[:2])) < 0.35) & (target < last)
        dx, dy = waypoints[target].T - estimate[:2]
        touched |= to_wall(*truth[:2, :, 0]) < ROBOT["radius"] + grid.resolution / 2
        done |= touched | ((target == last) & (np.hypot(dx, dy) < 0.05))
        if done.all():
            break
        turn, step = (np.arctan2(dy, dx) - estimate[2])[:, None], (np.minimum(np.hypot(dx, dy), 0.2) * ~done)[:, None]
        truth, cloud = moved(truth, turn, step), moved(cloud, turn, step)
        ranges, cos, sin = np.zeros((count, beams)), np.cos(truth[2] + angles), np.sin(truth[2] + angles)
        for _ in range(25):
            gap = to_wall(truth[0] + ranges * cos, truth[1] + ranges * sin)
            ranges += np.where(gap > 0, np.maximum(gap - 0.04, 0.03), 0)
        seen, ranges = (gap <= 0) & (ranges < 4), (ranges + rng.normal(0, 0.03, ranges.shape))[:, None]
        bearings = (cloud[2, :, :, None] + angles).astype(np.float32)
        x, y = cloud[0, :, :, None] + ranges * np.cos(bearings), cloud[1, :, :, None] + ranges * np.sin(bearings)
        scores = (np.log(np.exp(-0.5 * (to_wall(x, y) / 0.1) ** 2) + 0.02) * seen[:, None]).sum(axis=2)
        totals = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1, dtype=float)
        comb = (np.arange(particles) + rng.random((count, 1))) / particles
        picks = np.searchsorted((totals / totals[:, -1:] + rows).ravel(), comb + rows)
        cloud = cloud.reshape(3, -1)[:, picks]
    return done & ~touched & (np.hypot(*(truth[:2, :, 0].T - waypoints[-1]).T) <= 0.5), worst


@pytest.fixture(scope="module")
def hall(data):
    return wayfix.load_map(data / "hall" / "map.yaml")


@pytest.mark.parametrize("goal", [(36, 26), (40, 29)])
@pytest.mark.parametrize("seed", range(3))
def test_safe_route_crosses_the_hall(hall, goal, seed):
    roadmap = wayfix.plan(hall, (3, 3), goal, trials=0, seed=seed, **ROBOT).roadmap
    route = roadmap.route((3, 3), goal)
    trials = drive(roadmap.robot, route, 20)
    assert route.safe and route.length <= 75
    assert trials.arrived.mean() >= 0.95 and not trials.touched.any()
    assert np.median(trials.worst_errors) <= 0.5
    # Predicted against driven uncertainty, over the route and at its end.
    assert 0.5 < np.sqrt(np.mean(route.std**2) / np.nanmean(trials.errors**2)) < 2
    assert 0.5 < route.std[-1] / trials.errors[-1] < 2


@pytest.mark.parametrize("goal", [(36, 26), (40, 29)])
def test_safe_route_arrives_in_another_simulator(hall, goal):
    route = wayfix.plan(hall, (3, 3), goal, trials=0, seed=7, **ROBOT).route
    arrived, worst = drive_elsewhere(hall, route.poses[:, :2], 40)
    assert arrived.mean() >= 0.95
    assert np.median(worst) <= 0.5


def test_shortest_route_gets_lost_in_both_simulators(hall):
    result = wayfix.plan(hall, (3, 3), (36, 26), objective="shortest", trials=8, **ROBOT)
    assert result.route.length == pytest.approx(np.hypot(33, 23))
    assert not result.route.safe
    assert result.summary["arrival_rate"] <= 0.4
    assert drive_elsewhere(hall, result.route.poses[:, :2], 8)[0].mean() <= 0.4


def test_a_well_featured_map_costs_little_length(data):
    grid = wayfix.load_map(data / "intel" / "map.yaml")
    roadmap = wayfix.BeliefRoadmap(grid, {"planner": {"radius": 0.15}})
    tight = wayfix.BeliefRoadmap(grid, {"planner": {"radius": 0.15, "margin": 0, "sampling": "uniform"}})
    places = np.loadtxt(data / "intel" / "reference.tum")[:, 1:3]
    places = np.random.default_rng(0).permutation(places[roadmap.robot.space.gaps(places) > 0.2])
    routes = [roadmap.route(start, goal) for start, goal in places[:30].reshape(-1, 2, 2)]
    ratios = [route.length / tight.route(*route.corners[[0, -1]], "shortest").length for route in routes]
    assert max(ratios) <= 1.1
    longest = max(routes, key=lambda route: route.length)
    assert drive_elsewhere(grid, longest.poses[:, :2], 20)[0].mean() >= 0.95


@pytest.mark.parametrize("sensor", ["camera", "hokuyo"])
def test_route_keeps_landmarks_in_view(sensor):
    posts = [(x, y) for x in range(2, 21, 2) for y in (8.8, 9.5)]
    result = wayfix.plan(
        draw_world((20, 10), []), (1, 4.5), (17, 4.5), landmarks=posts, sensor=sensor, range=4, nodes=300, trials=0
    )
    trials = drive(result.roadmap.robot, result.route, 4)
    assert result.route.safe and result.route.poses[:, 1].max() > 5.5
    assert result.route.std.max() < result.routes["shortest"].std.max()
    assert trials.arrived.all()
    assert 0.5 < np.sqrt(np.mean(result.route.std**2) / np.nanmean(trials.errors**2)) < 2
