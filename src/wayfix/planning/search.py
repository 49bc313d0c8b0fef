"""Searching a roadmap in belief space. With edges that carry no transfer functions, this is plain A*.

A *label* is one way to reach a node, with its covariance. A node keeps every label that no cheaper one dominates,
meaning one that is surer in every direction; transfer functions preserve that order, so nothing is lost. Comparing
traces would not do: a wide ellipse may be just the one that the next wall flattens. Past its share of LABELS, a node
takes only labels that are clearly surer overall, which keeps large roadmaps quick.

Where a polygon has little room to turn, what it can do next depends on its heading. There labels do not compete for
the node, but for each edge that they can turn into.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wayfix.geometry.se2 import wrap
from wayfix.models.odometry import OdometryModel
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, kernel, routine
from wayfix.numerics.matrix3 import IDENTITY, Matrix3, add, is_positive, read, scaled, write
from wayfix.planning.heap import FULL, ancestry, new_heap, pop, push, size, with_room
from wayfix.planning.robot import Edges, Robot
from wayfix.planning.safety import Limits, crowding, risk, turn_risk
from wayfix.planning.transfer import AHEAD, GAP, WAY, transferred, turned
from wayfix.planning.turns import Turns, turn_gap
from wayfix.settings.planner import Objective
from wayfix.typedefs import Array

LABELS = 10_000  # over the count of edges, a node's share: about the edge crossings that a search spends on being exact
SURER = 0.85  # of the surest so far, for a label past the node's share
AS_SURE = 1.001  # times a label's covariance, within which another is as sure
EXTRA = 64  # the most of those at a node
LEVER = 2.0  # metres at which an error of heading is set against one of position
TIE = 1.01  # variances this near to the best are as good, and the safer and shorter route wins
PENALTY = 30.0  # metres of detour that are worth one metre driven at twice the safe uncertainty
CHEAPEST, SAFE, SUREST_GOAL, SUREST_WAY = range(4)
_LABEL = np.dtype(
    [
        ("cost", float),
        ("worst", float),
        ("heading", float),
        ("node", np.int64),
        ("parent", np.int64),
        ("older", np.int64),
    ]
)
"""`worst` is the greatest variance on the way. The labels that a node has taken are chained by `older`."""
_NODE = np.dtype([("newest", np.int64), ("held", np.int64), ("surest", float), ("key", float), ("trace", float)])
"""Of the labels that a node has taken; and the key and weighted trace of the last that was queued for it."""


class Graph(NamedTuple):
    """Nodes (n, 3), the edges between them, and the room to turn at each."""

    nodes: Array
    edges: Edges
    turns: Turns


class Query(NamedTuple):
    """What is asked of a graph."""

    objective: Objective
    prior: Array
    """The covariance at the start, (1, 9)."""
    yaws: tuple[float, float] = (np.nan, np.nan)
    """The way that the robot faces at the start and at the goal; NaN where any will do."""


@dataclass(frozen=True)
class _Index(Bundle):
    """A graph as the kernel takes it."""

    edges: Edges
    order: Array
    """The edges, by the node that they leave."""
    first_edges: Array
    """Each node's first place in `order`."""
    first_rows: Array
    """Each edge's first row of transfer functions."""
    remaining: Array
    """Metres from each node straight to the goal."""


@dataclass(frozen=True)
class _Labels(Bundle):
    records: Array
    covariances: Array
    heap: Array
    nodes: Array
    entered: Array
    """The least key and weighted trace that have entered each edge from a tight node."""


class _Pass(NamedTuple):
    goal: int
    goal_yaw: float
    share: int
    mode: int
    ceiling: float
    """No variance on the way may pass this."""


def best_path(robot: Robot, graph: Graph, ends: tuple[int, int], query: Query, caution: float = 1.0) -> Array:
    """The nodes of the best route between `ends`, or none. A safe route has a risk of at most `caution`.

    If no route is safe, the best is the cheapest once each metre also pays PENALTY times its excess risk.
    """
    (nodes, edges, turns), objective = graph, query.objective
    order = np.argsort(edges.pairs[:, 0].astype(np.min_scalar_type(len(nodes))), kind="stable")  # a radix sort
    index = _Index(
        edges=Edges(*map(np.ascontiguousarray, edges)),
        order=order,
        first_edges=np.searchsorted(edges.pairs[order, 0], np.arange(len(nodes) + 1)),
        first_rows=np.append(0, edges.counts.cumsum()),
        remaining=np.hypot(*(nodes[:, :2] - nodes[ends[1], :2]).T),
    )
    limits, share = robot.limits._replace(caution=caution), int(np.clip(LABELS // max(len(order), 1), 1, 500))
    if objective == "shortest":  # its turns mind the margin alone
        limits, share = limits._replace(deviations=0.0, room=0.0), 1
    tables = turns if turns.levels.size else None  # so that a round robot's search is compiled without them

    def search(mode: int, ceiling: float = np.inf) -> tuple[Array, float]:
        def attempt(room: int) -> tuple[Array, float] | None:
            at_nodes, entered = np.full(len(nodes), np.array((0, 0, *[np.inf] * 3), _NODE)), np.empty((len(order), 2))
            labels = _Labels(np.empty(room, _LABEL), np.empty((room, 9)), new_heap(room), at_nodes, entered)
            labels.records[0], labels.covariances[0] = (0, 0, query.yaws[0], ends[0], -1, 0), query.prior
            asked = _Pass(ends[1], float(query.yaws[1]), share, mode, ceiling)
            found = _search(index, labels, tables, asked, robot.motion, limits)
            if found == FULL:
                return None
            return ancestry(labels.records, found)["node"], labels.records[max(found, 0)]["worst"]

        return with_room(attempt, 4 * max(len(order), LABELS))

    if objective == "worst":
        path, worst = search(SUREST_WAY)
        tidier = search(CHEAPEST, worst * TIE)[0] if len(path) else path
        return tidier if len(tidier) else path
    path = search({"safe": SAFE, "goal": SUREST_GOAL, "shortest": CHEAPEST}[objective])[0]
    return search(CHEAPEST)[0] if objective == "safe" and not len(path) else path


@helper
def _rows(index: _Index, edge: int) -> tuple[Array, int, int]:
    """The table that holds an edge's transfer functions, their first row, and the row after their last."""
    edges, first_rows = index.edges, index.first_rows
    table, skipped = (edges.table, 0) if first_rows[edge] < len(edges.table) else (edges.more, len(edges.table))
    return table, first_rows[edge] - skipped, first_rows[edge + 1] - skipped


@helper
def _risk_at(covariance: Matrix3, table: Array, row: int, limits: Limits) -> float:
    return float(risk(covariance, (table[row, GAP], table[row, AHEAD], table[row, WAY], table[row, WAY + 1]), limits))


@helper
def cross(index: _Index, edge: int, covariance: Matrix3, limits: Limits) -> tuple[Matrix3, float, float, float]:
    """The covariance at an edge's end; and on the way, the greatest variance and risk, and the surcharge a metre.

    A metre at the safe limit counts twice, so that a route does not skim that limit to save a little way.
    """
    after, peak, riskiest, surcharge = covariance, 0.0, 0.0, 0.0
    table, first, end = _rows(index, edge)
    for row in range(first, end):
        after = transferred(covariance, table, row)
        here = _risk_at(after, table, row, limits)
        peak, riskiest = max(peak, after[0] + after[4]), max(riskiest, here)
        surcharge += min((after[0] + after[4]) / (limits.max_std * limits.max_std), 1.0)
        surcharge += PENALTY * max(here - limits.caution, 0.0)
    return after, peak, riskiest, surcharge / max(end - first, 1)


@helper
def _is_tight(turns: Turns | None, node: int) -> bool:
    if turns is None:
        return False
    return turns.tight[node]


@routine
def _turn_toll(
    turns: Turns | None, node: int, headings: tuple[float, float], covariance: Matrix3, limits: Limits, mode: int
) -> float:
    """What a turn on the spot costs, by the metres that the farthest corner moves; infinite if it may not be made."""
    if turns is None:
        return 0.0
    gap = turn_gap(turns, node, headings[0], headings[1])
    if gap == np.inf:
        return 0.0
    turn = wrap(headings[1] - headings[0])
    excess = max(turn_risk(covariance, gap, headings[0], turn, limits) - limits.caution, 0.0)
    if gap == 0 or (mode == SAFE and excess > 0):
        return np.inf
    return turns.radius * abs(turn) * (crowding(gap, limits.room) + PENALTY * excess)


@helper
def _is_dominated(labels: _Labels, other: int, heading: float, covariance: Matrix3, motion: OdometryModel) -> bool:
    """Whether any label in the chain from `other` is as sure in every direction."""
    wider = add(scaled(AS_SURE, covariance), scaled(1e-12, IDENTITY))
    while other:
        theirs = turned(read(labels.covariances, other, 0), labels.records[other].heading, heading, motion)
        if is_positive(add(wider, scaled(-1.0, theirs))):
            return True
        other = labels.records[other].older
    return False


@kernel
def _search(
    index: _Index, labels: _Labels, turns: Turns | None, asked: _Pass, motion: OdometryModel, limits: Limits
) -> int:
    """The number of the best label at the goal, or -1. The first label is the start's."""
    goal, mode, share, count, found, least = asked.goal, asked.mode, asked.share, size(labels.heap), -1, np.inf
    entered = labels.entered
    while size(labels.heap):
        number = pop(labels.heap)
        label, covariance = labels.records[number], read(labels.covariances, number, 0)
        cost, worst, heading, node = label.cost, label.worst, label.heading, label.node
        if node == goal and number:
            if mode != SUREST_GOAL:
                return number
            if (covariance[0] + covariance[4]) * TIE < least:
                found, least = number, covariance[0] + covariance[4]
        here, trace, tight = labels.nodes[node], _weighted_trace(covariance), _is_tight(turns, node)
        first, last = index.first_edges[node], index.first_edges[node + 1]
        if count + last - first > len(labels.records):
            return FULL
        if tight and here.surest == np.inf:  # its first label
            for k in range(first, last):
                entered[k, 0] = entered[k, 1] = np.inf
        if not tight and number:
            if here.held < share:
                if _is_dominated(labels, here.newest, heading, covariance, motion):
                    continue
            elif trace >= SURER * here.surest or here.held >= share + EXTRA:
                continue
            label.older, here.newest, here.held = here.newest, number, here.held + 1
        here.surest = min(here.surest, trace)

        for k in range(first, last):
            edge, further = index.order[k], cost
            target, leaving = index.edges.pairs[edge, 1], index.edges.headings[edge, 0]
            if tight:
                beaten = trace >= SURER * entered[k, 1]
                if beaten and (worst if mode == SUREST_WAY else cost) >= entered[k, 0]:
                    continue
                further += _turn_toll(turns, node, (heading, leaving), covariance, limits, mode)
                key = worst if mode == SUREST_WAY else further
                if further == np.inf or (beaten and key >= entered[k, 0]):
                    continue
                entered[k, 0], entered[k, 1] = min(entered[k, 0], key), min(entered[k, 1], trace)
            before = turned(covariance, heading, leaving, motion)
            after, peak, riskiest, surcharge = cross(index, edge, before, limits)
            further += index.edges.tolls[edge] + index.edges.lengths[edge] * surcharge
            arriving, there = index.edges.headings[edge, 1], labels.nodes[target]
            if target == goal:
                if index.edges.counts[edge]:
                    after, (table, _, end) = turned(after, arriving, asked.goal_yaw, motion), _rows(index, edge)
                    peak = max(peak, after[0] + after[4])
                    riskiest = max(riskiest, _risk_at(after, table, end - 1, limits))
                further += _turn_toll(turns, goal, (arriving, asked.goal_yaw), after, limits, mode)
            if (peak > asked.ceiling) | ((mode == SAFE) & (riskiest > limits.caution)) | (further == np.inf):
                continue
            peak, next_trace = max(peak, worst), _weighted_trace(after)
            key, tie = (peak, further) if mode == SUREST_WAY else (further + index.remaining[target], next_trace)
            if target != goal and not _is_tight(turns, target):
                if (there.held >= share) & (next_trace >= SURER * there.surest):
                    continue
                if share == 1:  # a label that is already waiting would turn this one away
                    if (key >= there.key) & (next_trace >= SURER * there.trace):
                        continue
                    there.key, there.trace = key, next_trace
            new = labels.records[count]
            new.cost, new.worst, new.heading, new.node, new.parent = further, peak, arriving, target, number
            write(labels.covariances, count, 0, after)
            push(labels.heap, key, tie, count)
            count += 1
    return found


@helper
def _weighted_trace(covariance: Matrix3) -> float:
    """The variances of x and y, and that of yaw as it shows LEVER away."""
    return covariance[0] + covariance[4] + LEVER * LEVER * covariance[8]
