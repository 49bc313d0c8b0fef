"""Improving a path: the same search again, over shortcuts and small shifts of its nodes, checked at every step."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from wayfix.planning.robot import Robot
from wayfix.planning.route import Route, route_for
from wayfix.planning.search import Graph, Query, best_path
from wayfix.typedefs import Array

CORNER = 0.03  # metres of way that it is worth to have one corner less
LENGTHWISE = 4  # how many times further than sideways a node is moved along its legs
SHIFTS = 0.175 / 2 ** np.arange(5)
"""Metres by which nodes are moved, in turn: from about what safety asks beside a wall, down to a centimetre."""


class _Choices(NamedTuple):
    nodes: Array
    """From the start to the goal, (n, 3)."""
    legs: Array
    """The pairs of them that make the present path."""
    candidates: Array
    """Other pairs, which may not be drivable."""


def refined(robot: Robot, path: Array, query: Query) -> Route:
    """The route along a path of nodes (n, 3), with its corners cut, and moved off any wall that makes it unsafe."""
    for _ in range(2):
        legs = np.column_stack([np.arange(len(path) - 1), np.arange(1, len(path))])
        path = _best(robot, _Choices(path, legs, _shortcuts(len(path))), query)
    best = route = route_for(robot, path, query)
    for shift in SHIFTS:
        if query.objective != "safe" or not is_cramped(robot, route):
            break
        path = _best(robot, _shifted(path, route, shift), query)
        route = route_for(robot, path, query)
        best = min(best, route, key=lambda one: one.risks.max())
    return best


def is_cramped(robot: Robot, route: Route) -> bool:
    """Whether a route is sure enough everywhere, but too near a wall somewhere."""
    return not route.safe and bool(route.std[1:].max() <= robot.planner.max_std)


def _shortcuts(count: int) -> Array:
    """Pairs that skip 2, 4, 8 or all of the legs. Those of one size overlap by half, so each size costs alike."""
    pairs = {(0, count - 1)}
    for half in 1, 2, 4:
        pairs |= {(first, min(first + 2 * half, count - 1)) for first in range(0, count - 1 - half, half)}
    return np.array(sorted(pairs))


def _shifted(path: Array, route: Route, shift: float) -> _Choices:
    """The path, with a node at the worst point of each cramped leg, and four more around each node of those legs."""
    corners = route.corner_rows
    nodes, movable = dict(zip(corners.tolist(), path, strict=True)), set()
    for first, last in pairwise(corners.tolist()):
        if route.risks[first : last + 1].max() > 1:
            worst = first + int(np.argmax(route.risks[first : last + 1]))
            nodes.setdefault(worst, route.poses[worst])
            movable |= {first, worst, last}
    # The legs before and after decide how the robot enters and leaves.
    movable |= {row for pair in pairwise(corners.tolist()) if movable & set(pair) for row in pair}
    places, layers = list[Array](), []
    for row, node in sorted(nodes.items()):
        around = [node + shift * move for move in _moves(route, row)] if row in movable - {0, corners[-1]} else []
        layers.append(range(len(places), len(places) + 1 + len(around)))
        places += [node, *around]
    originals = {row: layer[0] for row, layer in zip(sorted(nodes), layers, strict=True)}
    legs = list(pairwise(originals[row] for row in corners.tolist()))
    tried = [
        pair
        for skip in (1, 2)
        for a, b in zip(layers, layers[skip:], strict=False)
        if len(a) + len(b) > 2
        for pair in product(a, b)
    ]
    return _Choices(np.array(places), np.array(legs), np.array(tried or legs))


def _moves(route: Route, row: int) -> Array:
    """To either side; and on along the leg before, or back along the leg after, for a straighter way out or in."""
    arriving, leaving = np.diff(route.poses[row - 1 : row + 2, :2], axis=0)
    arriving, leaving = (way / max(np.hypot(*way), 1e-12) for way in (arriving, leaving))
    left = np.array([-leaving[1], leaving[0]])
    return np.column_stack([[left, -left, LENGTHWISE * arriving, -LENGTHWISE * leaving], np.zeros(4)])


def _best(robot: Robot, choices: _Choices, query: Query) -> Array:
    nodes, legs, candidates = choices
    points = nodes[:, :2]
    margin = min(robot.planner.margin, robot.space.gaps(points[legs[:, 0]], points[legs[:, 1]]).min() - 1e-9)
    pairs = np.vstack([legs, robot.space.drivable(points, candidates, margin)])
    if query.objective == "shortest":
        edges = robot.bare_edges(nodes, pairs)
    else:
        edges = robot.edges(nodes, pairs, stretch=1)
        edges = edges._replace(tolls=edges.tolls + CORNER)
    found = best_path(robot, Graph(nodes, edges, robot.space.turns(points)), (0, len(nodes) - 1), query)
    return nodes[found if len(found) else np.append(0, legs[:, 1])]
