"""What sightings of landmarks tell of the pose: the EKF's Hᵀ R⁻¹ H."""

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, within_limit
from wayfix.filters.kalman.filter import jacobians
from wayfix.geometry.se2 import compose, wrap
from wayfix.geometry.space import POSE
from wayfix.maps.grid import OccupancyGrid
from wayfix.maps.raycast import RayCaster
from wayfix.models.landmark import SIGHTING, mounted_sighting, range_bearing
from wayfix.models.model import Sensor
from wayfix.numerics.arrays import as_numbers
from wayfix.planning.laser_information import TRUSTED_RANGE
from wayfix.planning.steps import Steps
from wayfix.settings.file import Settings
from wayfix.typedefs import Array

MAX_LANDMARKS = 100_000
SET_BACK = 0.15  # metres by which a landmark may lie inside the wall that carries it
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
                f"no landmark is in range of the map, which spans x from {left:.2f} to {right:.2f} and y from "
                f"{bottom:.2f} to {top:.2f}; give them in metres, in the map's frame"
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
        places, (x, y, yaw) = self.landmarks[which[rows, columns]], poses[rows].T
        distance, bearing = range_bearing((x, y, yaw), *places.T)
        seen = np.abs(wrap(bearing)) <= np.radians(self._optics.fov_deg) / 2
        seen &= self.caster.ranges(x, y, yaw + bearing, self._optics.range) > distance - SET_BACK
        return rows[seen], places[seen], np.column_stack([distance, bearing])[seen]

    def __call__(self, steps: Steps) -> Array:
        rows, places, _ = self.visible(steps.poses, TRUSTED_RANGE)
        at_origin = np.column_stack([np.zeros((len(rows), 2)), steps.poses[rows, 2]])  # keeps the differences small
        whitened = jacobians(self.model, POSE, at_origin, places - steps.poses[rows, :2])
        whitened *= (self.measures / self.stds)[:, None]
        terms = np.einsum("sri,srj->ijs", whitened, whitened).reshape(9, -1)
        information = np.column_stack([np.bincount(rows, term, len(steps.poses)) for term in terms])
        return information * steps.of_each_step(steps.shares)[:, None]
