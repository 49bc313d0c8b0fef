"""A tree of frames, built from tf's transforms as they come."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise

from wayfix.geometry.se3 import IDENTITY, Transform, compose, invert
from wayfix.io.ros.messages import StampedTransform

TF_TYPES = ("TFMessage", "tfMessage")
Edge = tuple[str, str]
"""A parent frame and its child."""


class Tree:
    """Which frames are joined, with each static edge's last transform and each moving edge's first."""

    def __init__(self) -> None:
        self.edges: dict[Edge, Transform] = {}
        self.heard: Counter[Edge] = Counter()
        """How often each moving edge was published."""

    def add_static(self, stamped: StampedTransform) -> None:
        for edge in [edge for edge in self.edges if edge[1] == stamped.child]:
            del self.edges[edge]
        self.edges[stamped.parent, stamped.child] = stamped.transform

    def add_moving(self, stamped: StampedTransform) -> None:
        edge = stamped.parent, stamped.child
        if not self.heard[edge]:
            self.edges[edge] = stamped.transform
        self.heard[edge] += 1

    def follow(self, stamped: StampedTransform, static: bool) -> bool:
        """Keep each frame's newest transform, as a live listener does. Returns whether chains through it are stale."""
        edge = stamped.parent, stamped.child
        known = self.edges.get(edge)
        stale = known is None or static == (edge in self.heard) or (static and known != stamped.transform)
        if stale:
            self.add_static(stamped)
            self.heard.pop(edge, None)
        self.edges[edge] = stamped.transform
        if not static:
            self.heard[edge] += 1
        return stale

    def frames(self) -> list[str]:
        return sorted({frame for edge in self.edges for frame in edge})

    def routes(self, start: str, avoid: Collection[str] = (), upwards: bool = False) -> dict[str, list[str]]:
        """The frames that lead from `start` to each frame in reach, nearest first."""
        beside: dict[str, list[str]] = {}
        for parent, child in self.edges:
            beside.setdefault(child, []).append(parent)
            if not upwards:
                beside.setdefault(parent, []).append(child)
        routes, queue = {start: [start]}, [start]
        for frame in queue:
            for other in beside.get(frame, ()):
                if other not in routes and other not in avoid:
                    routes[other] = [*routes[frame], other]
                    queue.append(other)
        return routes


class Chain:
    """The pose of a route's last frame in its first, as the edges between them are published."""

    def __init__(self, tree: Tree, route: list[str]) -> None:
        self._steps = [((a, b), False) if (a, b) in tree.edges else ((b, a), True) for a, b in pairwise(route)]
        self._edges = {edge: tree.edges[edge] for edge, _ in self._steps}
        self.moving = [edge for edge in self._edges if tree.heard[edge]]
        self._only = (route[0], route[1]) if len(route) == 2 and not self._steps[0][1] else None
        self.transform = self._product()

    def update(self, edge: Edge, transform: Transform) -> None:
        if self._only == edge:
            self.transform = transform
        elif self._edges.get(edge, transform) != transform:
            self._edges[edge] = transform
            self.transform = self._product()

    def _product(self) -> Transform:
        total = IDENTITY
        for edge, backwards in self._steps:
            step = invert(self._edges[edge]) if backwards else self._edges[edge]
            total = step if total is IDENTITY else compose(total, step)
        return total
