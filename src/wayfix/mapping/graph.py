"""The pose graph: where submaps lie, given how pairs of them were measured to lie."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from wayfix.geometry.se2 import between, wrap
from wayfix.mapping.drift import levers
from wayfix.numerics.compiled import lean_kernel
from wayfix.numerics.matrix3 import Matrix3
from wayfix.registration.icp import FAR
from wayfix.typedefs import Array, Pose

COVARIANCE, INFORMATION, FIRST, SECOND, IS_LOOP, COLUMNS = 3, 12, 21, 22, 23, 24
"""A row of edges begins with the pose of node SECOND in the frame of node FIRST. Its errors are in that frame too."""
OUTLIER = 16.0
"""The squared error, in standard deviations, that a true loop passes once in a thousand."""
ITERATIONS = 30


class Projection(NamedTuple):
    """All nodes as seen from one, each along the surest path to it."""

    poses: Array
    covariances: Array
    """Shape (n, 9): of the one's own pose, were the other known."""
    joined: Array
    """Whether there is a path."""

    @property
    def adrift(self) -> Array:
        """Whether even the heading is unknown, as across a leap."""
        return self.covariances[:, 8] > 1


class PoseGraph:
    def __init__(self) -> None:
        self.nodes = 0
        self._edges, self._tied = np.zeros((0, COLUMNS)), set[frozenset[int]]()

    @property
    def edges(self) -> Array:
        return self._edges[: len(self._tied)]

    @property
    def pairs(self) -> Array:
        """Each edge's two nodes."""
        return self.edges[:, FIRST : SECOND + 1].astype(np.int32)

    @property
    def is_loop(self) -> Array:
        return self.edges[:, IS_LOOP] > 0

    def add_node(self) -> int:
        self.nodes += 1
        return self.nodes - 1

    def has_edge(self, first: int, second: int) -> bool:
        return frozenset((first, second)) in self._tied

    def add_edge(self, first: int, second: int, pose: Pose, covariance: Matrix3, loop: Matrix3 | None = None) -> None:
        """A `loop` is given by its own information, which may be singular, and may be false."""
        if len(self._tied) == len(self._edges):
            self._edges = np.vstack([self._edges, np.zeros((len(self._edges) + 1, COLUMNS))])
        information = np.linalg.inv(np.reshape(covariance, (3, 3))).ravel() if loop is None else loop
        self._edges[len(self._tied)] = *pose, *covariance, *information, first, second, loop is not None
        self._tied.add(frozenset((first, second)))

    def project(self, node: int) -> Projection:
        edges = self.edges
        variances = edges[:, COVARIANCE:INFORMATION:4] @ (1, 1, FAR**2)
        lengths = sparse.csr_matrix((variances, tuple(self.pairs.T)), (self.nodes, self.nodes))
        distances, parents = dijkstra(lengths, directed=False, indices=node, return_predecessors=True)
        return Projection(*_along_tree(edges, parents, np.argsort(distances)), np.isfinite(distances))

    def solve(self, root: int, warp: Matrix3 | None = None) -> tuple[Array, Array]:
        """The most probable poses in the frame of `root`, and for each edge whether they bear it out.

        Gauss-Newton, with dynamic covariance scaling of the loops. Its width narrows from the greatest error to
        OUTLIER, so that a true loop is not dropped only because the first guess is far from it.

        If `root` is a map that may itself be bent, `warp` is added to each step to or from a node that is tied to it.
        """
        poses, _, joined = self.project(root)
        edges, (first, second) = self.edges, self.pairs.T
        information = edges[:, INFORMATION:FIRST].reshape(-1, 3, 3) * joined[first, None, None]
        if warp:
            bent = ~self.is_loop & np.isin(self.pairs, second[self.is_loop & (first == root)]).any(axis=1)
            information[bent] = np.linalg.inv((edges[bent, COVARIANCE:INFORMATION] + warp).reshape(-1, 3, 3))
        held = np.repeat(~joined | (np.arange(self.nodes) == root), 3)
        unknowns = 3 * self.pairs.repeat(3, axis=1) + np.tile(np.arange(3), 2)
        rows, columns = unknowns.repeat(6, axis=1).ravel(), np.tile(unknowns, 6).ravel()
        width, squares = np.inf, np.zeros(len(edges))
        for _ in range(ITERATIONS if len(edges) else 0):
            errors, jacobians = _linearized(poses[first], poses[second], edges[:, :COVARIANCE])
            squares = np.einsum("ei,eij,ej->e", errors, information, errors) * self.is_loop
            width = max(min(width / 2, squares.max()), OUTLIER)
            weights = np.minimum(2 * width / (width + squares), 1) ** 2
            jacobians *= ~held[unknowns][:, None, :]
            weighted = jacobians.transpose(0, 2, 1) @ (information * weights[:, None, None])
            hessian = sparse.csc_matrix(((weighted @ jacobians).ravel(), (rows, columns)), (len(held), len(held)))
            gradient = np.bincount(unknowns.ravel(), (weighted @ errors[:, :, None]).ravel(), len(held))
            step = splu((hessian + sparse.diags(held + 1e-9)).tocsc()).solve(gradient)
            poses -= step.reshape(-1, 3)
            if width == OUTLIER and np.abs(step).max() < 1e-3:
                break
        poses[:, 2] = wrap(poses[:, 2])
        return poses, (squares < 2 * OUTLIER) & joined[first]


def _linearized(first: Array, second: Array, measured: Array) -> tuple[Array, Array]:
    """Each edge's error, and its Jacobian (3, 6) by the two poses."""
    x, y, yaw = between(first.T, second.T)
    sin, cos, zero, one = np.sin(first[:, 2]), np.cos(first[:, 2]), np.zeros(len(x)), np.ones(len(x))
    jacobians = [[-cos, -sin, y, cos, sin, zero], [sin, -cos, -x, -sin, cos, zero], [zero, zero, -one, zero, zero, one]]
    errors = np.column_stack([x - measured[:, 0], y - measured[:, 1], wrap(yaw - measured[:, 2])])
    return errors, np.array(jacobians).transpose(2, 0, 1)


def _along_tree(edges: Array, parents: Array, order: Array) -> tuple[Array, Array]:
    """Headings, positions and covariances are each a sum along the tree, once those before them are known."""
    first, second = edges[:, FIRST : SECOND + 1].T.astype(int)
    onward = parents[second] == first
    used = np.flatnonzero(onward | (parents[first] == second))
    first, second, onward, edges = first[used], second[used], onward[used], edges[used]
    children, sign = np.where(onward, second, first), np.where(onward, 1.0, -1.0)

    def summed(steps: Array) -> Array:
        sums = np.zeros((len(order), steps.shape[1]))
        sums[children] = steps
        _add_down(sums, parents, order)
        return sums

    yaws = summed(sign[:, None] * edges[:, 2:3])
    facing = np.exp(1j * yaws[first, 0])
    places = summed((sign * facing * (edges[:, 0] + 1j * edges[:, 1])).view(float).reshape(-1, 2))
    carried = levers(facing, -places[second].view(complex)[:, 0])
    covariances = carried @ edges[:, COVARIANCE:INFORMATION].reshape(-1, 3, 3) @ carried.transpose(0, 2, 1)
    return np.hstack([places, wrap(yaws)]), summed(covariances.reshape(-1, 9))


@lean_kernel
def _add_down(sums: Array, parents: Array, order: Array) -> None:
    for node in order:
        for column in range(sums.shape[1] if parents[node] >= 0 else 0):
            sums[node, column] += sums[parents[node], column]
