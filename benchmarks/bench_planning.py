"""Roadmaps, searches, surveys and the two commands, against OMPL and the time budgets."""

import time
import types
from collections import namedtuple
from contextlib import suppress
from dataclasses import make_dataclass
from unittest.mock import patch

import numba
import numpy as np
from harness import DATA, Row, best, command, duration, process, show, yardstick

import wayfix
from wayfix.filters.kalman.pose import update_covariance
from wayfix.numerics.matrix3 import read
from wayfix.planning import search
from wayfix.planning.free_space import FreeSpace
from wayfix.planning.laser_information import _along_legs, new_scratch
from wayfix.planning.roadmap import Roadmap
from wayfix.planning.transfer import predicted

HALL, WAREHOUSE = DATA / "hall" / "map.yaml", DATA / "maps" / "warehouse.yaml"
INTEL = DATA / "intel" / "map.yaml"
RADIUS, FOOTPRINT = 0.15, (0.9, 0.8)
NEIGHBOURS = 17  # gives as many edges as OMPL makes


def ompl_roadmap(space, nodes):
    """Seconds for OMPL to grow a PRM, with a Python collision check at every cell, and its edge count."""
    from ompl import base, geometric, util

    util.setLogLevel(util.LogLevel.LOG_NONE)
    fits, per_metre, (width, height) = space.fits.tolist(), 1 / space.grid.resolution, space.grid.size
    plane, bounds = base.RealVectorStateSpace(2), base.RealVectorBounds(2)
    bounds.setLow(0)
    bounds.setHigh(0, width - 1e-6)
    bounds.setHigh(1, height - 1e-6)
    plane.setBounds(bounds)
    information = base.SpaceInformation(plane)
    information.setStateValidityChecker(lambda state: fits[int(state[1] * per_metre)][int(state[0] * per_metre)])
    information.setStateValidityCheckingResolution(space.grid.resolution / np.hypot(width, height))
    information.setup()
    planner = geometric.PRM(information)
    planner.setProblemDefinition(base.ProblemDefinition(information))
    planner.setup()
    began = time.perf_counter()
    while planner.milestoneCount() < nodes:
        planner.growRoadmap(0.001)
    return time.perf_counter() - began, planner.edgeCount()


def plain_roadmaps(grid):
    space = FreeSpace(grid, RADIUS, 0.1)
    for nodes in 1000, 10_000:

        def build(space=space, nodes=nodes):
            return Roadmap(space, space.sample(nodes, np.random.default_rng(0)), NEIGHBOURS, 0.1)

        peer, edges = min(ompl_roadmap(space, nodes) for _ in range(3))
        note = f"{len(build().pairs):,} edges against {edges:,}; both are handed the inflated map"
        yield Row("plain roadmap", "whole", f"{nodes:,} nodes", best(build, 15), "OMPL", peer, 10, note=note)
    yield Row("inflating the map", "whole", "hall", best(lambda: FreeSpace(grid, RADIUS, 0.1)))


Stored = namedtuple("Stored", "steps scans clearances scene scratch")
StepwiseIndex = make_dataclass("StepwiseIndex", ["stored"], bases=(search._Index,), frozen=True)


def stepwise_search(roadmap, sense):
    """The planner's own search, compiled anew with an edge crossing that filters every step."""
    robot, edges, laser = roadmap.robot, roadmap.edges, roadmap.robot.sensor
    steps, _ = robot.legs(*roadmap.nodes[edges.pairs.T])
    stored = Stored(steps, laser(steps), robot.clearances(steps), laser.scene, new_scratch())
    risk = search.risk

    @numba.njit(inline="always")
    def cross(index, edge, covariance, limits):
        edges, steps, peak, riskiest, surcharge = index.stored, index.stored.steps, 0.0, 0.0, 0.0
        first, last = steps.first[edge], steps.first[edge + 1]
        if sense:
            _along_legs(edges.scene, steps, (edge, edge + 1), covariance, edges.scratch, edges.scans)
        for step in range(first, last):
            covariance = update_covariance(predicted(covariance, steps, edge), read(edges.scans, step, 0))
            gap, ahead, cos, sin = edges.clearances[step]
            here, variance = risk(covariance, (gap, ahead, cos, sin), limits), covariance[0] + covariance[4]
            peak, riskiest = max(peak, variance), max(riskiest, here)
            surcharge += min(variance / limits.max_std**2, 1.0) + search.PENALTY * max(here - limits.caution, 0.0)
        return covariance, peak, riskiest, surcharge / (last - first)

    source = search._search.py_func
    compiled = numba.njit(error_model="numpy")(
        types.FunctionType(source.__code__, source.__globals__ | {"cross": cross})
    )
    return lambda index, *arguments: compiled(StepwiseIndex(*dict(index._items()).values(), stored), *arguments)


def searches(roadmap):
    robot, ends = roadmap.robot, [np.hypot(*(roadmap.nodes[:, :2] - end).T).argmin() for end in [(3, 3), (40, 29)]]
    graph = search.Graph(roadmap.nodes, roadmap.edges, robot.space.turns(roadmap.nodes[:, :2]))

    def timed(kernel, rounds):
        with patch.object(search, "_search", kernel):
            query = search.Query("goal", robot.prior())
            return best(lambda: search.best_path(robot, graph, tuple(map(int, ends)), query), rounds)

    seconds = timed(search._search, 15)
    for sense, peer, goal in (True, "a UKF at every step", 100), (False, "every step, from stored scans", None):
        yield Row("search", "step", "1,000 nodes", seconds, peer, timed(stepwise_search(roadmap, sense), 2), goal)


def polygons(name, path):
    """A polygon against the circle that is as wide, on default roadmaps."""
    grid, roadmaps, seconds = wayfix.load_map(path), {}, {}
    for shape, planner in ("circle", {"radius": FOOTPRINT[1] / 2}), ("polygon", {"footprint": FOOTPRINT}):

        def build(shape=shape, planner=planner):
            fresh = wayfix.OccupancyGrid(grid.cells, grid.resolution, grid.origin)
            roadmaps[shape] = wayfix.BeliefRoadmap(fresh, {"planner": planner}, threads=1)

        seconds[shape] = best(build, 3)
    yield Row("belief roadmap, polygon", "whole", name, seconds["polygon"], "a circle's", seconds["circle"], 0.5)
    trips = roadmaps["polygon"].robot.space.sample(40, np.random.default_rng(0), 0.3).reshape(-1, 2, 2)
    for shape, roadmap in roadmaps.items():
        times = []
        for trip in trips:
            with suppress(wayfix.InputError):
                times.append(best(lambda r=roadmap, t=trip: r.route(*t), 2))
        note = f"median of {len(times)} random trips; the slowest {duration(max(times))}"
        yield Row(f"query, safe, refined, {shape}", "step", name, float(np.median(times)), note=note)


def rows():
    unit, hall = yardstick(), wayfix.load_map(HALL)
    yield from plain_roadmaps(hall)

    def build(grid, nodes, threads=1):
        return wayfix.BeliefRoadmap(grid, {"planner": {"radius": RADIUS, "nodes": nodes}}, threads=threads)

    seconds = best(lambda: build(wayfix.OccupancyGrid(hall.cells, hall.resolution), 1000))
    yield Row("belief roadmap", "whole", "hall, 1,000 nodes", seconds, "200 yardsticks", 200 * unit, 1)
    roadmap = build(hall, 1000)
    for objective in "safe", "goal", "worst", "shortest":
        seconds = best(lambda o=objective: roadmap.route((3, 3), (36, 26), o, refine=False), 15)
        yield Row(f"query, {objective}", "step", "hall, 1,000 nodes", seconds, "4 yardsticks", 4 * unit, 1)
    polygon = wayfix.BeliefRoadmap(hall, {"planner": {"footprint": FOOTPRINT, "nodes": 1000}}, threads=1)
    for shape, one in ("circle", roadmap), ("polygon", polygon):
        seconds = best(lambda r=one: r.route((3, 3), (36, 26)), 15)
        yield Row(f"query, safe, refined, {shape}", "step", "hall, 1,000 nodes", seconds, "budget", 0.015, 1)
    for name, path in ("hall", HALL), ("intel", INTEL), ("warehouse", WAREHOUSE):
        yield from polygons(name, path)
    yield from searches(roadmap)

    script = f"import wayfix; wayfix.BeliefRoadmap({str(WAREHOUSE)!r}, {{'planner': {{'nodes': 10000}}}}, threads=1)"
    seconds, peak = process("-c", script)
    yield Row("belief roadmap", "process", "warehouse, 10,000 nodes", seconds, "budget", 5, 1, peak, "and 1 GB")
    warehouse = wayfix.load_map(WAREHOUSE)
    seconds = best(lambda: build(warehouse, 10_000, 2), 1)
    yield Row("belief roadmap, two threads", "whole", "warehouse, 10,000 nodes", seconds)
    large = build(warehouse, 10_000)
    seconds = best(lambda: large.route((-12, -22), (12, 22), refine=False))
    yield Row("query, safe", "step", "warehouse, 10,000 nodes", seconds)

    for spacing, budget in (0.25, 2), (0.08, None):
        seconds = best(lambda s=spacing: wayfix.survey(WAREHOUSE, spacing=s, threads=1), 1)
        yield Row("survey", "whole", f"warehouse, {spacing} m", seconds, "budget", budget, 1)
    seconds, peak = command("survey", WAREHOUSE, "--threads", 1)
    yield Row("survey", "command", "warehouse, 0.25 m", seconds, "budget", 2, 1, peak, "with its report")
    for trials in 0, 20:
        seconds, peak = command("plan", HALL, "--start", "3,3", "--goal", "36,26", "--trials", trials, "--threads", 1)
        yield Row("plan", "command", f"hall, {trials} trials", seconds, peak_mb=peak, note="with its report")
    ends = "--start", "-12,-22", "--goal", "12,22"
    seconds, peak = command("plan", WAREHOUSE, *ends, "--footprint", "0.9,0.8", "--threads", 1)
    yield Row("plan, polygon", "command", "warehouse, 20 trials", seconds, peak_mb=peak, note="with its report")


if __name__ == "__main__":
    show(rows())
