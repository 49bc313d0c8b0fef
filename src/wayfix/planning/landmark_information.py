"""What sightings of landmarks tell of the pose: the EKF's Hᵀ R⁻¹ H."""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, within_limit
from wayfix.filters.kalman.filter import jacobians
from wayfix.geometry.se2 import compose, transform, wrap
from wayfix.geometry.space import POSE
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.models.landmark import SIGHTING, mounted_sighting, range_bearing
from wayfix.models.model import Sensor
from wayfix.numerics.arrays import as_numbers
from wayfix.planning.free_space import extent
from wayfix.planning.laser_information import TRUSTED_RANGE
from wayfix.planning.steps import Steps
from wayfix.settings.file import Settings
from wayfix.typedefs import Array

MAX_LANDMARKS = 100_000
SET_BACK = 0.15  # metres by which a landmark may lie inside the wall or post that carries it
STAND_OFF = 0.1  # cells back from the end of a ray, which rounding cannot put inside the wall
NEAREST = 0.3  # metres within which a landmark is too near to be made out
MOST_SEEN = 32  # the nearest landmarks that are tried from one pose


class LandmarkInformation:
    """Called with steps, gives the information matrix of each one's sightings, (s, 9). Walls hide landmarks."""

    def __init__(self, grid: OccupancyGrid, settings: Settings, landmarks: ArrayLike) -> None:
        from scipy.spatial import KDTree

        self.landmarks = as_numbers(landmarks, "the landmarks")
        if self.landmarks.ndim != 2 or self.landmarks.shape[1] != 2 or not len(self.landmarks):
            raise InputError(f"landmarks must be rows of x and y, not of shape {self.landmarks.shape}")
        within_limit("landmarks", len(self.landmarks), MAX_LANDMARKS)
        left, bottom, right, top = grid.bounds()
        beyond = self.landmarks - self.landmarks.clip((left, bottom), (right, top))
        if np.hypot(*beyond.T).min() > settings.planner.optics.range:
            raise InputError(
                f"no landmark is in range of the map, which spans {extent(grid)}; "
                "give them in metres, in the map's frame"
            )
        self._tree, self.caster, self._optics = KDTree(self.landmarks), RayCaster(grid), settings.planner.optics
        self.stds, (ahead, left, yaw) = (
            np.array([settings.laser.range_std, settings.planner.bearing_std]),
            self._optics.mount,
        )
        self.model = Sensor(
            mounted_sighting, SIGHTING, noise=self.stds**2, constants=[1, 0, 0, -yaw, 0, 0, ahead, left]
        )
        self.measures = np.array([settings.planner.sensor != "camera", True])
        """Whether the sensor gives range, and bearing."""

    def visible(self, bases: Array, share: float = 1.0) -> tuple[Array, Array, Array]:
        """For each sighting within `share` of the range: its base's row, the landmark's place and the reading."""
        poses = np.column_stack(compose(bases.T, self._optics.mount))
        count = min(MOST_SEEN, len(self.landmarks))
        apart, which = self._tree.query(
            poses[:, :2], range(1, count + 1), distance_upper_bound=share * self._optics.range
        )
        rows, columns = np.nonzero(np.isfinite(apart) & (apart > NEAREST))
        numbers, (x, y, yaw) = which[rows, columns], poses[rows].T
        places = self.landmarks[numbers]
        distance, bearing = range_bearing((x, y, yaw), *places.T)
        seen = np.abs(wrap(bearing)) <= np.radians(self._optics.fov_deg) / 2
        ranges = self.caster.ranges(x, y, yaw + bearing, self._optics.range)
        seen &= ranges > distance - SET_BACK
        if (stopped := seen & (ranges < distance)).any():
            free = ranges[stopped] - STAND_OFF * self.caster.grid.resolution
            ends = transform((x[stopped], y[stopped], (yaw + bearing)[stopped]), free, 0.0)
            seen[stopped] = self._faces(numbers[stopped], *ends)
        return rows[seen], places[seen], np.column_stack([distance, bearing])[seen]

    def _faces(self, numbers: Array, x: Array, y: Array) -> Array:
        """Whether each of these landmarks is on the same side of its wall as a point within SET_BACK of it.

        Its side is that of the nearest free cell, and all that joins that cell close by: so all round a thin post.
        """
        from scipy.ndimage import label

        grid, (numbers, windows) = self.caster.grid, np.unique(numbers, return_inverse=True)
        half, places = int(np.ceil(SET_BACK / grid.resolution)) + 1, self.landmarks[numbers].T[:, :, None, None]
        (row, column), offsets = grid.cell_of(*places), np.arange(-half, half + 1)
        centres = grid.centre_of(row + offsets[:, None], column + offsets)
        by_edges = np.pad([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]], [(1, 1), (0, 0), (0, 0)])  # and within one window
        regions = label(~grid.sample(grid.occupied, *centres, True), by_edges)[0]
        free, apart = grid.sample(grid.free, *centres, False), np.hypot(*(centres - places))
        nearest = free & np.isclose(apart, apart.min(axis=(1, 2), keepdims=True, where=free, initial=np.inf))
        rows, columns = grid.cell_of(x, y)
        reached = regions[windows, rows - row.ravel()[windows] + half, columns - column.ravel()[windows] + half]
        return np.isin(reached, regions[nearest])

    def __call__(self, steps: Steps) -> Array:
        rows, places, _ = self.visible(steps.poses, TRUSTED_RANGE)
        at_origin = np.column_stack([np.zeros((len(rows), 2)), steps.poses[rows, 2]])  # keeps the differences small
        whitened = jacobians(self.model, POSE, at_origin, places - steps.poses[rows, :2])
        whitened *= (self.measures / self.stds)[:, None]
        terms = np.einsum("sri,srj->ijs", whitened, whitened).reshape(9, -1)
        information = np.column_stack([np.bincount(rows, term, len(steps.poses)) for term in terms])
        return information * steps.of_each_step(steps.shares)[:, None]
