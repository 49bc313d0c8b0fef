"""The proof behind a lower bound: the value of a finite-state controller.

A controller's node takes an action, and each observation leads to another node. If no node's vector exceeds its own
one-step look-ahead, α ≤ Hα, then acting by the best vector earns at least that vector's value. Merely dropping
vectors that no sampled belief prefers breaks this, so whatever the search finds is linked up and evaluated afresh.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import lean_kernel
from wayfix.numerics.tiles import WIDTH
from wayfix.pomdp.anderson import Anderson
from wayfix.pomdp.beliefs import Rows, SparseBelief, signed
from wayfix.pomdp.meter import has_time, resume, spend
from wayfix.pomdp.outcomes import SolverWorkspace, branch, outcomes_of, step_back, successor
from wayfix.pomdp.pool import VectorPool
from wayfix.typedefs import Array

MAX_WORK = 4e9
TIME_CONSTANTS = 20
"""Sweeps end after this many times 1 / (1 - discount), by when any error has all but gone."""
FEWEST_STEPS = 200
"""That a controller is followed for, however low the discount: a robot runs on after its rewards cease to count."""
_UNMET, _NEW, _MET = 0, 1, 2
_CHANGE = np.dtype([("least", float), ("most", float)])


class Controller(NamedTuple):
    """Vectors that obey α ≤ Hα. At the states that a node never meets, its value is the least that any policy earns."""

    nodes: Array
    """Records with a `block` and an `action`."""
    values: Rows
    """Each node's values at the states that it meets."""
    value: float
    """At the start."""


@dataclass(frozen=True)
class _Graph(Bundle):
    nodes: Array
    """A pool's vectors."""
    first: Array
    """Pairs of node and state are numbered node by node, and this is where each node's begin."""
    links: Rows
    order: Array
    """The nodes to sweep, each after those that it leads to where no cycle forbids that."""


class Evaluation:
    """The vectors of a pool that `roots` lead to by `links`, as a controller. Each belief of `starts` has a root."""

    best: Controller | None = None
    """Sound at any moment, and closer to the controller's true value with each sweep."""

    def __init__(self, space: SolverWorkspace, pool: VectorPool, links: Rows, starts: Rows, roots: Array) -> None:
        self.space, self.pool, self.starts, self.roots = space, pool, starts, roots
        nodes = pool.vectors[: len(links.first) - 1]
        order, sizes = np.empty(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
        order = order[: _post_order(links, roots, np.full(len(nodes), -1), np.empty_like(order), order)]
        sizes[order] = np.diff(space.blocks.first)[nodes["block"][order]]
        self.graph = _Graph(nodes, np.append(0, np.cumsum(sizes)), links, order)
        self.at_start = np.repeat(self.graph.first[roots], np.diff(starts.first)) + space.blocks.place[starts.columns]

    def run(self, floor: float, tolerance: float) -> Iterator[None]:
        """Sweep until `best` is within `tolerance` of the fixed point of H. No policy earns less than `floor`.

        After a sweep in place in which no value fell by more than m, lowering all by γm / (1 - γ) makes them obey
        α ≤ Hα, whatever they were before. So they may come from extrapolation.
        """
        space, nodes, meter = self.space, self.graph.nodes, self.space.meter
        discount, ceiling = space.model.discount, space.model.rewards.max() / (1 - space.model.discount)
        # What lies so many steps ahead counts for less than the tolerance, even if it is left at the floor.
        steps = np.log(tolerance / max(ceiling - floor, tolerance)) / np.log(max(discount, np.finfo(float).tiny))
        pairs = yield from self._pairs_met(max(int(steps) + 1, FEWEST_STEPS))
        first = np.searchsorted(pairs, self.graph.first)
        counts, at_start = np.diff(first), np.searchsorted(pairs, self.at_start)
        places = pairs - np.repeat(self.graph.first[:-1], counts)
        before = self.pool.values[np.repeat(nodes["values"], counts) + WIDTH * places].astype(float)
        states = space.blocks.members[places + np.repeat(space.blocks.first[nodes["block"]], counts)]
        met, graph = (
            Rows(first, states, before),
            replace(self.graph, order=self.graph.order[counts[self.graph.order] > 0]),
        )
        nodes, first, vectors = nodes[counts > 0], np.unique(first).astype(np.uint32), np.full(graph.first[-1], floor)
        vectors[pairs] = before
        yield from spend(meter, 200_000 + len(vectors) + 15 * len(pairs))

        reach, least_error, limit = discount / (1 - discount), np.inf, meter[0]["work"] + MAX_WORK
        change, anderson = np.zeros(1, _CHANGE), Anderson(len(pairs))
        for _ in range(int(TIME_CONSTANTS / (1 - discount))):
            change.fill(0)
            yield from resume(meter, len(graph.order), partial(_sweep, space, graph, met, vectors, change))
            after, (least, most) = vectors[pairs], change.item()
            error = reach * (most - least)
            if error < least_error:
                values, least_error = np.maximum(after + reach * least, floor), error
                self.best = Controller(
                    nodes, Rows(first, states, values), float((values[at_start] * self.starts.values).sum())
                )
            if error <= tolerance or meter[0]["work"] > limit:
                return
            before = anderson.extrapolate(before, after, error / least_error)
            if before is not after:
                vectors[pairs] = before
            yield from spend(meter, 40_000 + (3 + anderson.memory) * len(pairs))

    def _pairs_met(self, steps: int) -> Generator[None, None, Array]:
        """Pairs of node and state: all that a run from the start can meet in its first `steps`, and perhaps more."""
        space, graph = self.space, self.graph
        marks, waiting = np.zeros(graph.first[-1], np.uint8), np.zeros(len(graph.nodes), bool)
        marks[self.at_start], waiting[self.roots] = _NEW, True
        space.spare.weights.fill(1)
        while waiting.any() and (steps := steps - 1) >= 0:
            yield from resume(space.meter, len(graph.order), partial(_reach, space, graph, marks, waiting))
        return np.flatnonzero(marks == _MET)


@lean_kernel
def _post_order(links: Rows, roots: Array, cursors: Array, stack: Array, order: Array) -> int:
    """Fill `order` by a depth-first search from `roots`, and return its length. `cursors` (nodes,) begin at -1."""
    count = 0
    for i in range(len(roots)):
        depth, stack[0] = int(cursors[roots[i]] < 0), roots[i]
        while depth:
            node = stack[depth - 1]
            cursors[node] = max(cursors[node] + 1, links.first[node])
            if cursors[node] == links.first[node + 1]:
                order[count], count, depth = node, count + 1, depth - 1
            elif cursors[links.columns[cursors[node]]] < 0:
                stack[depth], depth = links.columns[cursors[node]], depth + 1
    return count


@lean_kernel
def _reach(space: SolverWorkspace, graph: _Graph, marks: Array, waiting: Array, done: int) -> int:
    """Mark the pairs of node and state that follow the new ones of each `waiting` node. Resumes from `done`."""
    blocks, scratch = space.blocks, space.spare
    while done < len(graph.order) and has_time(space.meter):
        done += 1
        number = graph.order[len(graph.order) - done]
        if not waiting[number]:
            continue
        waiting[number], node, count = False, graph.nodes[number], 0
        low, high = blocks.first[node.block], blocks.first[node.block + 1]
        for i in range(high - low):
            if marks[graph.first[number] + i] == _NEW:
                marks[graph.first[number] + i], scratch.states[count], count = _MET, blocks.members[low + i], count + 1
        first, last = branch(space, SparseBelief(scratch.states[:count], scratch.weights[:count]), node.action)
        for outcome in range(first, last):
            link, states = (
                graph.links.columns[graph.links.first[number] + outcome - first],
                successor(space, outcome)[0],
            )
            for i in range(len(states)):
                pair = graph.first[link] + blocks.place[states[i]]
                if marks[pair] == _UNMET:
                    marks[pair], waiting[link] = _NEW, True
            space.meter[0].work += 2 * len(states)
        space.meter[0].work += (high - low) // 2
    return done


@lean_kernel
def _sweep(space: SolverWorkspace, graph: _Graph, met: Rows, vectors: Array, change: Array, done: int) -> int:
    """α ← Hα in place, node by node, noting the least and most `change`. Resumes from `done`."""
    blocks, values = space.blocks, space.successors.weights
    least, most = change[0].least, change[0].most
    while done < len(graph.order) and has_time(space.meter):
        number, done = graph.order[done], done + 1
        node, states = graph.nodes[number], met.columns[met.first[number] : met.first[number + 1]]
        first, last = outcomes_of(space, node.block, node.action)
        for outcome in range(first, last):
            link = graph.links.columns[graph.links.first[number] + outcome - first]
            space.cursors[blocks.outcomes[outcome].observation] = graph.first[link]
        step_back(space, node.action, states, vectors, signed(1), values)
        for i in range(len(states)):
            pair = np.uint64(graph.first[number]) + blocks.place[states[i]]
            least, most = min(least, values[i] - vectors[pair]), max(most, values[i] - vectors[pair])
            vectors[pair] = values[i]
    change[0].least, change[0].most = least, most
    return done
