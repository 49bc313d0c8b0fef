"""Localization from odometry, which may fail, and sightings of known landmarks."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from wayfix.core.status import LOST, RIGHT, TRACKING, UNCERTAIN
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.kalman.filter import KalmanFilter
from wayfix.filters.kalman.imm import IMMFilter, ModeEstimates
from wayfix.filters.particle.filter import ParticleFilter
from wayfix.filters.schedule import Controls, Readings
from wayfix.geometry.se2 import between, compose
from wayfix.geometry.space import POSE
from wayfix.landmark_localization.drive import Drive
from wayfix.models.landmark import SIGHTING, mounted_sighting, velocity_motion
from wayfix.models.model import Motion, Sensor
from wayfix.models.odometry import OdometryModel, calibrated, step_variances
from wayfix.numerics.series import runs_of
from wayfix.typedefs import Array

CLUTTER = 0.01
"""The density of misnamed sightings: about one in ten, over a view of 10 m by 1 rad [1/(m rad)]."""
USUAL_MEMORY = 2.0
"""How long a sighting's error persists, a wrong name included, while the view stays much the same [s]."""
WORKS_FOR, FAILS_FOR = 14_400.0, 20.0
"""Odometry drops out, or the robot is carried, about once in four hours and for so long [s]."""
SLIP_SHARE = 0.1
"""As often and for as long, the wheels slip, and odometry errs by this share of what it does when it has failed."""
WORKING, SLIPPING, FAILED = range(3)
SURE = 0.95
"""A pose is `tracking` if the robot is within `RIGHT` of it with this probability."""


@dataclass(frozen=True)
class LandmarkTrack:
    """Poses (n, 3) with their covariances, and how each sighting fitted."""

    poses: Array
    covariances: Array
    failed: Array
    """For each pose, the probability that odometry has failed."""
    status: Array
    """For each pose, an index into STATUSES."""
    nis: Array
    degrees: Array
    weights: Array
    log_likelihood: float


def localize(drive: Drive, times: Array, robot: SimpleNamespace, seed: int = 0) -> LandmarkTrack:
    """The poses at `times`, by the filter that `robot` names. The filters run on the sightings' clock."""
    wanted = (times + robot.sighting_delay).clip(0)
    known = wanted if robot.smooth else np.minimum(wanted, times)  # live, the latest sightings have yet to come
    if robot.filter == "none":
        run = _reckon(drive, known, robot)
    else:
        run = estimate(drive, known, "ekf" if robot.filter == "ekf" else "ukf", robot, robot.smooth)
    seen, rows = run.rows[1:]
    poses, covariances = run.mean[rows], run.covariance[rows]
    chances = np.pad(run.probabilities[rows], [(0, 0), (0, FAILED)])  # with one mode, the others have no chance
    failed = chances[:, FAILED]
    if robot.filter == "particle":
        _replace_by_particles(drive, known, failed < 0.5, (poses, covariances), robot, seed)
    if (known < wanted).any():
        poses, covariances = _carried(drive, poses, covariances, (known, wanted), robot)
    covariances += robot.lasting_std**2 * np.diag([1.0, 1.0, 0.0])
    fits = run.nis[seen], run.degrees[seen], run.weight[seen]
    status = _status(chances, covariances, robot)
    return LandmarkTrack(poses, covariances, failed, status, *fits, float(run.log_likelihood))


def _status(chances: Array, covariances: Array, robot: SimpleNamespace) -> Array:
    """A pose is lost when sightings contradict the odometry, and do not place the robot.

    What passes for slip may be one wrong sighting that persists, and the pose then strays for as long as that does.
    """
    strayed = (SLIP_SHARE * robot.slip_std) ** 2 * USUAL_MEMORY
    near, near_if_slipping = (chance_near(covariances, more) for more in (0.0, strayed))
    tracking = chances[:, WORKING] * near + chances[:, SLIPPING] * near_if_slipping >= SURE
    return np.select([tracking, chances[:, FAILED] * (1 - near) > 0.5], [TRACKING, LOST], UNCERTAIN)


def chance_near(covariances: Array, more: float = 0.0) -> Array:
    """That each position's error is under RIGHT, with `more` variance along every axis.

    A whitened error has a uniform direction and a Rayleigh length. The mean over directions is by the midpoint rule.
    """
    xx, xy, yy = covariances[:, 0, 0], covariances[:, 0, 1], covariances[:, 1, 1]
    angles = np.linspace(0, np.pi, 9)[1::2, None]
    variances = (xx + yy) / 2 + more + np.cos(angles) * np.hypot((xx - yy) / 2, xy)
    return 1 - np.exp(-(RIGHT**2) / 2 / variances.clip(1e-12)).mean(axis=0)


def _replace_by_particles(
    drive: Drive, times: Array, working: Array, beliefs: tuple[Array, Array], robot: SimpleNamespace, seed: int
) -> None:
    """While odometry is `working`, put a cloud's poses and covariances in place of the Kalman filters' `beliefs`.

    A cloud cannot follow a failure, so after each it starts from them. Moving it for every odometry record would be
    slow, so its mean is carried between coarse steps.
    """
    order, (poses, covariances) = np.argsort(times, kind="stable"), beliefs
    for first, stop in runs_of(working[order]):
        own = order[first:stop]
        began, start = (times[own[0]], Gaussian(poses[own[0]], covariances[own[0]])) if first else (0.0, drive.start)
        part, t, timed = drive.part(began, times[own[-1]], start), times[own] - began, robot
        if first:  # this start holds on the sightings' clock, so move the odometry there
            part = replace(part, odometry=part.odometry + robot.sighting_delay * np.eye(1, 3))
            timed = SimpleNamespace(**vars(robot) | {"sighting_delay": 0.0})
        coarse = np.append(0.0, part.coarse_times())
        coarse, cloud = coarse[coarse <= t[-1]], ParticleFilter(_motion(), start, particles=robot.particles, seed=seed)
        run = cloud.run(*_sources(part, coarse, timed), at=coarse, smooth=robot.smooth)
        rows = np.searchsorted(run.t, t, "right") - 1
        poses[own], covariances[own] = _carried(part, run.mean[rows], run.covariance[rows], (run.t[rows], t), timed)


def _carried(
    drive: Drive, poses: Array, covariances: Array, span: tuple[Array, Array], robot: SimpleNamespace
) -> tuple[Array, Array]:
    """Each belief, taken by odometry alone from its time in `span[0]` to that in `span[1]`, which is soon after."""
    reckoned = _reckon(drive, np.concatenate(span), robot)
    step = between(*np.split(reckoned.mean[reckoned.rows[2]].T, 2, axis=1))
    moved, jacobians = np.column_stack(compose(poses.T, step)), np.tile(np.eye(3), (len(poses), 1, 1))
    jacobians[:, 0, 2], jacobians[:, 1, 2] = poses[:, 1] - moved[:, 1], moved[:, 0] - poses[:, 0]
    along, across, yaw = step_variances(np.hypot(step[0], step[1]), np.abs(step[2]), _wheels(robot))
    noise = np.column_stack([(along + across) / 2, (along + across) / 2, yaw])[:, None] * np.eye(3)
    return moved, jacobians @ covariances @ jacobians.swapaxes(1, 2) + noise


def _reckon(drive: Drive, times: Array, robot: SimpleNamespace) -> ModeEstimates:
    # The EKF's mean follows the odometry exactly; the UKF's falls short as the heading grows unsure.
    return estimate(replace(drive, sightings=drive.sightings[:0]), times, "ekf", robot)


def estimate(drive: Drive, times: Array, method: str, robot: SimpleNamespace, smooth: bool = False) -> ModeEstimates:
    """Filter a drive, for a `robot` that has every constant. `rows` are for the controls, sightings and `times`.

    Three models interact: odometry works; the wheels slip; or it has failed, and the robot may be going any way.
    """
    slips = np.array([robot.slip_std, robot.slip_yaw_std])
    modes = [(0.0, WORKS_FOR)] + [(SLIP_SHARE, FAILS_FOR), (1.0, FAILS_FOR)] * bool(len(drive.sightings) and any(slips))
    sizes, durations = np.transpose(modes)
    filters = [KalmanFilter(_motion(size * slips), drive.start, method) for size in sizes]
    shares = durations / durations.sum()
    imm = IMMFilter(filters, [shares] * len(modes), shares, memory=FAILS_FOR, clutter=CLUTTER)
    return imm.run(*_sources(drive, times, robot), at=times, smooth=smooth, news=drive.news(USUAL_MEMORY))


def _motion(slips: ArrayLike = (0.0, 0.0)) -> Motion:
    return Motion(velocity_motion, POSE, noise_per_second=np.eye(3), constants=slips)


def _wheels(robot: SimpleNamespace) -> OdometryModel:
    # These settings' turn_bias is for each metre reported, and the model's for each metre driven.
    return OdometryModel(
        along_std=robot.along_std,
        across_std=robot.across_std,
        yaw_std=robot.yaw_std,
        turn_std=robot.turn_std,
        distance_scale=robot.distance_scale,
        turn_scale=robot.turn_scale,
        turn_bias=robot.turn_bias / robot.distance_scale,
    )


def _sources(drive: Drive, times: Array, robot: SimpleNamespace) -> tuple[Controls, Readings]:
    """A control for each stretch between sightings and `times`, and the sightings."""
    (t, ranges), wheels = drive.sightings.T[:2], _wheels(robot)
    knots = np.unique(np.concatenate([[0.0], times, t]))
    taken = np.where(knots > 0, knots - robot.sighting_delay, 0.0).clip(0)
    driven = np.diff(drive.odometer(taken - max(robot.odometry_lag, 0.0))) / np.diff(knots)
    speed, turn_rate, pace, turning, dragging = np.pad(driven, [(0, 0), (0, 1)])
    pace, turning = pace.clip(0), turning.clip(0)
    speed, _, turn_rate = calibrated((speed, 0.0, turn_rate), wheels)
    at_rest = np.square([[robot.position_drift_std], [robot.position_drift_std], [robot.yaw_drift_std]])
    control = [speed - robot.turn_drag * dragging, turn_rate, *np.sqrt(step_variances(pace, turning, wheels) + at_rest)]
    optics = [robot.range_scale, robot.range_offset, robot.range_depth]
    optics += [robot.bearing_offset, robot.bearing_stretch, robot.bearing_bend, robot.sensor_x, robot.sensor_y]
    gate = robot.gate if robot.gate < 1 else None
    camera = Sensor(mounted_sighting, SIGHTING, noise=0.0, constants=optics, gate=gate, outliers=robot.outliers)
    range_variance = robot.range_std**2 + (robot.range_share_std * np.nan_to_num(ranges)) ** 2
    noise = np.column_stack([range_variance, np.full(len(t), robot.bearing_std**2)])
    if robot.error_memory:
        noise /= drive.news(robot.error_memory).clip(1e-3)[:, None]
    sightings = Readings(camera, drive.sightings[:, 1:3], t, given=drive.sightings[:, 3:], noise=noise)
    return Controls(np.column_stack(control), knots), sightings
