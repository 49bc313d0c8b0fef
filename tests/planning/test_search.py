import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

import wayfix
from wayfix.maps.grid import OccupancyGrid
from wayfix.planning.free_space import FreeSpace
from wayfix.planning.refining import refined
from wayfix.planning.roadmap import Roadmap
from wayfix.planning.robot import Robot
from wayfix.planning.route import route_through
from wayfix.planning.search import TIE, Graph, Query, best_path
from wayfix.settings.file import resolve
from wayfix.sim.world import draw_world
from wayfix.studies.quadrotor import GOAL, START, hall


def simple_paths(pairs, path, goal):
    if path[-1] == goal:
        yield path
        return
    for node in pairs[pairs[:, 0] == path[-1], 1]:
        if node not in path:
            yield from simple_paths(pairs, [*path, node], goal)


@pytest.mark.parametrize("seed", range(12))
def test_search_finds_the_best_of_all_routes(seed):
    rng = np.random.default_rng(seed)
    settings = resolve({"planner": {"max_std": 0.25, "fov_deg": 200}, "motion": {"turn_std": 0.03}})
    robot = Robot(draw_world((24, 24), []), settings, rng.uniform(3, 21, (9, 2)))
    nodes = np.column_stack([np.vstack([[6, 12], rng.uniform(5, 19, (6, 2)), [18, 12]]), np.zeros(8)])
    pairs = Roadmap(robot.space, nodes[:, :2], 4, 0).ways
    edges = robot.edges(nodes, pairs, stretch=1)

    def toll(route):
        return np.diff(route.distances) @ (1 + (route.std[1:] / 0.25) ** 2) if route.safe else np.inf

    scores = {
        "shortest": (lambda route: route.length, 1),
        "goal": (lambda route: route.std[-1] ** 2, TIE),
        "worst": (lambda route: route.std[1:].max() ** 2, TIE),
        "safe": (toll, 1),
    }
    every = [route_through(robot, nodes[path]) for path in simple_paths(pairs, [0], 7)]
    assert len(every) > 10
    for objective, (score, tie) in scores.items():
        graph = Graph(nodes, edges.bare() if objective == "shortest" else edges, robot.space.turns(nodes[:, :2]))
        path = best_path(robot, graph, (0, 7), Query(objective, robot.prior()))
        assert (path[0], path[-1]) == (0, 7)
        assert score(route_through(robot, nodes[path])) <= min(map(score, every)) * tie * 1.002, objective


def test_a_star_agrees_with_dijkstra(data):
    roadmap = wayfix.BeliefRoadmap(data / "intel" / "map.yaml", {"planner": {"sampling": "uniform"}})
    robot, edges = roadmap.robot, roadmap.edges.bare()
    graph = Graph(roadmap.nodes, edges, robot.space.turns(roadmap.nodes[:, :2]))
    lengths = dijkstra(coo_array((edges.lengths, tuple(edges.pairs.T)), (1000, 1000)), indices=0)
    for goal in range(1, 1000, 37):
        path = best_path(robot, graph, (0, goal), Query("shortest", robot.prior()))
        found = np.hypot(*np.diff(roadmap.nodes[path, :2], axis=0).T).sum() if len(path) else np.inf
        assert found == pytest.approx(lengths[goal])


@pytest.mark.parametrize("radius", [0, 0.07, 0.3])
def test_clear_lines_keep_the_radius_from_every_wall(radius):
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((50, 60)) < 0.01, rng.choice([100, -1], (50, 60)), 0)
    space = FreeSpace(OccupancyGrid(cells, 0.1), radius)
    starts = space.sample(400, rng)
    ends = starts + rng.normal(0, 0.6, starts.shape)
    points = starts + np.linspace(0, 1, 200)[:, None, None] * (ends - starts)
    walls = (np.argwhere(cells != 0)[:, ::-1] + 0.5) * 0.1
    nearest = np.linalg.norm((np.abs(points[:, :, None] - walls) - 0.05).clip(0), axis=-1).min(axis=(0, 2))
    nearest = np.minimum(nearest, np.minimum(points, (6, 5) - points).min(axis=(0, 2)))
    clear = space.clear(starts, ends)
    assert 50 < clear.sum() < 350
    assert (nearest[clear] > radius).all()
    assert (nearest[~clear] < radius + 0.15).all()


def test_no_line_slips_through_a_diagonal_wall_one_cell_thin():
    space = FreeSpace(OccupancyGrid(np.eye(40, dtype=bool), 0.1), 0)
    along = np.linspace(0.5, 3.5, 301)
    assert not space.clear(
        np.column_stack([along + 0.3, along - 0.3]), np.column_stack([along - 0.3, along + 0.3])
    ).any()


@pytest.mark.parametrize("refine", [True, False])
def test_a_narrow_door_is_found_with_few_nodes(refine):
    grid = draw_world((20, 20), [(10, 0, 10.1, 15), (10, 15.5, 10.1, 20)])
    route = wayfix.BeliefRoadmap(grid, {"planner": {"nodes": 5}}).route((2, 2), (18, 2), "shortest", refine=refine)
    assert not route.blocked.any()
    assert route.length < (1.03 if refine else 1.1) * 2 * np.hypot(8, 13.2)


def test_sensor_sampling_beats_uniform_at_small_node_counts():
    grid, means = hall(), {}
    for sampling in "sensor", "uniform":
        planner = {"nodes": 30, "sampling": sampling}
        roadmaps = (wayfix.BeliefRoadmap(grid, {"seed": seed, "planner": planner}) for seed in range(40))
        means[sampling] = np.mean([one.route(START, GOAL, "goal", refine=False).std[-1] for one in roadmaps])
    assert means["sensor"] < 0.95 * means["uniform"]


def test_one_roadmap_serves_any_prior_and_objective():
    roadmap = wayfix.BeliefRoadmap(hall(), {"planner": {"nodes": 500}})
    routes = {name: roadmap.route(START, GOAL, name) for name in ("safe", "goal", "worst", "shortest")}
    assert min(routes, key=lambda name: routes[name].length) == "shortest"
    assert routes["goal"].std[-1] <= 1.02 * min(route.std[-1] for route in routes.values())
    assert routes["worst"].std[1:].max() <= 1.02 * min(route.std[1:].max() for route in routes.values())
    sure, vague = (roadmap.route((15, 10), (16, 10), prior=np.eye(3) * variance) for variance in (1e-4, 0.1))
    assert sure.safe and sure.length == pytest.approx(1, abs=0.01)
    assert not vague.safe


def test_a_quadrotor_looks_at_the_wall_that_a_wheeled_robot_passes():
    def route(vehicle):
        planner = {"vehicle": vehicle, "fov_deg": 50, "nodes": 300}
        return wayfix.BeliefRoadmap(hall(), {"planner": planner}).route((3, 4), (3, 14), "shortest")

    wheeled, quadrotor = route("wheeled"), route("quadrotor")
    assert wheeled.poses[:, 2] == pytest.approx(np.pi / 2)
    assert (np.cos(quadrotor.poses[:, 2]) < -0.5).all()
    assert quadrotor.std.max() < 0.3 * wheeled.std.max()


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("end", [0, 1])
def test_the_search_counts_the_turns_at_the_ends(side, end):
    """Of two ways that mirror each other, the surer needs no turn."""
    robot = Robot(draw_world((24, 24), []), resolve({"motion": {"turn_std": 0.1, "turn_slip_std": 0.1}}))
    nodes = np.array([[10.0, 12, 0], [11, 13, 0], [11, 11, 0], [12, 12, 0]])
    graph = Graph(nodes, robot.edges(nodes, np.array([[0, 1], [0, 2], [1, 3], [2, 3]])), robot.space.turns(nodes))
    yaws = (np.nan, -side * np.pi / 4) if end else (side * np.pi / 4, np.nan)
    for objective in "goal", "worst":
        assert nodes[best_path(robot, graph, (0, 3), Query(objective, robot.prior(), yaws))[1], 1] == 12 + side


def test_gaps_are_not_overstated_on_a_fine_map():
    space = FreeSpace(OccupancyGrid(np.zeros((500, 700), bool), 0.002), 0.3, horizon=0.5)
    middle = np.array([[0.7, 0.5]])
    gap, ahead = space.clearances(middle, middle, np.zeros(1))
    assert 0 < gap[0] <= 0.2
    assert ahead[0] == pytest.approx(0.4, abs=0.005)


@pytest.mark.parametrize("room", [0, 0.35])
def test_a_cramped_route_is_moved_off_the_wall_whatever_room_it_prefers(room):
    robot = Robot(draw_world((8, 5), [(3.8, 0, 4.2, 2)]), resolve({"planner": {"room": room}}))
    path, query = np.array([[2.0, 2.27, 0], [6, 2.27, 0]]), Query("safe", robot.prior())
    assert not route_through(robot, path).safe
    assert refined(robot, path, query).safe
