"""The belief roadmap: built once for a map and a robot, then asked for any start, goal, prior and objective."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, way_out
from wayfix.geometry.polyline import leg_lengths
from wayfix.planning.cell_guide import Tolls
from wayfix.planning.guide import guide
from wayfix.planning.refining import is_cramped, refined
from wayfix.planning.roadmap import Roadmap
from wayfix.planning.robot import Robot
from wayfix.planning.route import Route, route_for
from wayfix.planning.safety import LEAST_GAP
from wayfix.planning.sampling import nodes_at, sample_nodes
from wayfix.planning.search import Graph, Query, best_path
from wayfix.planning.trip import Trip, checked_trip
from wayfix.settings.planner import Objective
from wayfix.typedefs import Array

NODES_PER_SQUARE_METRE = 1.5
CAUTION = 0.95  # the roadmap's edges are checked every few steps only, so leave room for what lies between
DETOUR = 1.1  # times the guide's length, past which a route is worth a second try
LINK_EVERY = 2.0  # metres along a guide between the points that are tied to the roadmap


def usual_guide(robot: Robot, trip: Trip) -> Array:
    """The guide of a safe route. If there is one, every objective gets a route; if not, the error says why."""
    return guide(robot.space, trip, _tolls(robot, robot.planner.room))


def _tolls(robot: Robot, room: float) -> Tolls:
    """A guide pays little at the rim of its room, so twice the margin keeps it out of the margin itself."""
    return Tolls(max(2 * robot.planner.margin, room))


class RoutePlanner:
    """A probabilistic roadmap whose edges carry covariance transfer functions."""

    def __init__(self, robot: Robot) -> None:
        self.robot, planner = robot, robot.planner
        count = planner.nodes or int(np.clip(NODES_PER_SQUARE_METRE * robot.space.area, 1000, 10_000))
        self.nodes = sample_nodes(robot, count, np.random.default_rng(robot.settings.seed))
        """x, y and a quadrotor's yaw, (n, 3)."""
        self.roadmap = Roadmap(robot.space, self.nodes[:, :2], planner.neighbours, planner.margin)
        ways = self.roadmap.ways  # a search reads a node's edges together, so they should lie together
        self.edges = robot.edges(self.nodes, ways[np.argsort(ways[:, 0], kind="stable")])
        self._turns = robot.space.turns(self.nodes[:, :2])

    def route(
        self,
        start: ArrayLike,
        goal: ArrayLike,
        objective: Objective | None = None,
        prior: ArrayLike | None = None,
        *,
        refine: bool = True,
        start_yaw: float | None = None,
        goal_yaw: float | None = None,
    ) -> Route:
        """The best route between two points, each x and y in metres in the map's frame.

        `prior` is the covariance of x, y and yaw at the start: three variances, or a 3 × 3 matrix. `start_yaw` and
        `goal_yaw` are the ways that the robot faces there, in radians; if left out, it faces along the route.
        With `refine`, nodes are added along a way through the grid, and the route's corners are cut. Without, only
        the roadmap is searched, unless it does not join the two.
        """
        robot, objective = self.robot, objective or self.robot.planner.objective
        if objective not in get_args(Objective):
            raise InputError(f"there is no objective {objective}; {way_out(objective, get_args(Objective))}")
        trip = checked_trip(robot.space, start, goal, start_yaw, goal_yaw)
        query = Query(objective, robot.prior(prior), (trip.yaws[0], trip.yaws[1]))
        if not refine and len(path := self._search(trip, None, query)):
            return route_for(robot, path, query)
        chain = self._chain(trip, _tolls(robot, 0.0 if objective == "shortest" else robot.planner.room))
        path = self._search(trip, chain, query)
        path = path if len(path) else chain  # a turn that rounding denies; the route then says where
        if not refine:
            return route_for(robot, path, query)
        route = refined(robot, path, query)
        return self._second_try(trip, chain, query, route) if objective == "safe" else route

    def _second_try(self, trip: Trip, chain: Array, query: Query, route: Route) -> Route:
        """A safe route that the search could not see: only refining would have made it so, or no guide went there."""
        robot, other = self.robot, route
        is_detour = route.length > DETOUR * leg_lengths(chain).sum()
        if is_cramped(robot, route) and not route.unsafe[[1, -1]].any():
            # Every route shares the ends, but a narrow place between them may have a wider way round.
            needed = (route.gaps.clip(LEAST_GAP) * route.risks)[route.unsafe].max()
            other = refined(robot, self._chain(trip, Tolls(robot.planner.room, needed)), query)
        elif is_detour and is_cramped(robot, route_for(robot, chain, query)):
            # The search went round a guide that was only a little too near a wall, which refining may mend.
            other = refined(robot, chain, query)
        return other if other.safe and (not route.safe or other.length < route.length) else route

    def _chain(self, trip: Trip, tolls: Tolls) -> Array:
        """A guide's nodes. Tolls decide which poses a search keeps, but must not decide whether there is a way."""
        try:
            return self._nodes(trip, guide(self.robot.space, trip, tolls))
        except InputError:
            if tolls == _tolls(self.robot, self.robot.planner.room):
                raise
        return self._nodes(trip, usual_guide(self.robot, trip))

    def _nodes(self, trip: Trip, points: Array) -> Array:
        nodes = nodes_at(self.robot, points)
        nodes[[0, -1], 2] = np.where(np.isnan(trip.yaws), nodes[[0, -1], 2], trip.yaws)
        return nodes

    def _search(self, trip: Trip, chain: Array | None, query: Query) -> Array:
        """The nodes of the best route over the roadmap, and over a `chain` of nodes that lead from start to goal."""
        robot, added = self.robot, self._nodes(trip, trip.points) if chain is None else chain
        nodes, places = np.vstack([self.nodes, added]), added[:, :2]
        first, last = len(self.nodes), len(nodes) - 1
        if chain is None:
            pairs = self.roadmap.links(places, np.arange(2), 2)
            along = first + robot.space.drivable(places, np.array([[0, 1]]), robot.planner.margin)
        else:
            stretches = leg_lengths(places).cumsum() // LINK_EVERY
            tied = np.union1d(np.flatnonzero(np.diff(stretches, prepend=0)) + 1, [0, len(chain) - 1])
            pairs = self.roadmap.links(places, tied, 1)
            along = np.column_stack([np.arange(first, last), np.arange(first, last) + 1])
        pairs = np.vstack([pairs[(pairs[:, 1] != first) & (pairs[:, 0] != last)], along])
        if query.objective == "shortest":
            edges = self.edges.bare() + robot.bare_edges(nodes, pairs)
        else:
            edges = self.edges + robot.edges(nodes, pairs)
        graph = Graph(nodes, edges, self._turns + robot.space.turns(places))
        return nodes[best_path(robot, graph, (first, last), query, CAUTION)]
