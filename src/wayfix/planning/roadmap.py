"""The probabilistic roadmap (Kavraki and others, 1996): points in free space, joined by straight lines."""

import numpy as np

from wayfix.planning.free_space import FreeSpace
from wayfix.typedefs import Array


class Roadmap:
    """`points` (n, 2), and the `ways` (m, 2) from one to another that the robot can drive."""

    def __init__(self, space: FreeSpace, points: Array, neighbours: int, margin: float) -> None:
        from scipy.spatial import KDTree

        self.space, self.points, self._neighbours, self._margin = space, points, neighbours, margin
        self._tree = KDTree(points, balanced_tree=False)
        self.ways = space.drivable_either_way(points, _once(self._nearest(points, neighbours + 1), len(points)), margin)

    @property
    def pairs(self) -> Array:
        """Each two points that are joined, once."""
        return _once(self.ways, len(self.points))

    def links(self, places: Array, at: Array, share: float) -> Array:
        """The ways between some `places`, numbered after the roadmap's points, and its own.

        Those numbered `at` try that share of the usual count of neighbours.
        """
        pairs = self._nearest(places[at], max(round(share * self._neighbours), 1))
        pairs[:, 0] = len(self.points) + at[pairs[:, 0]]
        return self.space.drivable_either_way(np.vstack([self.points, places]), pairs, self._margin)

    def _nearest(self, points: Array, count: int) -> Array:
        count = min(count, len(self.points))
        return np.column_stack([np.repeat(np.arange(len(points)), count), self._tree.query(points, count)[1].ravel()])


def _once(pairs: Array, count: int) -> Array:
    low, high = np.minimum(*pairs.T), np.maximum(*pairs.T)
    keys = np.sort((low * count + high)[low != high])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], count))
