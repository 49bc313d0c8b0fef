"""What the tests of `fuse` share."""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

import wayfix
from wayfix.core.drives import DriveLog, Fixes, Imu, Magnetometer, Odometer
from wayfix.core.trajectory import Trajectory
from wayfix.core.units import GRAVITY
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se2 import wrap
from wayfix.sim.vehicle import CarSensors

NO_TUNNEL = (0, 0)
SHARP = CarSensors(gps_scatter=0.3, gps_drift=0.1)


def fused(drive, options=None, **changes):
    settings = {"fuse": {"origin": (drive.frame.lat, drive.frame.lon), **(options or {})}}
    return wayfix.fuse(replace(drive.log, **changes), reference=drive.truth, settings=settings)


def offsets(result):
    return result.track.poses[:, :2] - result.reference.at(result["t"])[:, :2]


def errors(result, start=0, end=np.inf):
    return np.hypot(*offsets(result).T)[(result["t"] >= start) & (result["t"] < end)]


def nees(result):
    return np.einsum("ni,nij,nj->n", offsets(result), np.linalg.inv(result.track.covariances), offsets(result))


def moved(drive, east, north):
    gps = drive.log.gps
    x, y = drive.frame.to_local(gps.lat, gps.lon)
    lat, lon, _ = drive.frame.to_earth(x + east, y + north)
    return replace(gps, lat=lat, lon=lon)


def steady_drive(t, speed, turn_rate, gps_rate, gps_std, seed=0, delay=0.0):
    """The exact path at the times `t`, with white noise on its fixes and wheels."""
    random, frame, step = np.random.default_rng(seed), LocalFrame(-33.9, 151.2), t[1] - t[0]
    yaw = 2 + cumulative_trapezoid(turn_rate, t, initial=0)
    path = cumulative_trapezoid(speed * np.exp(1j * yaw), t, initial=0)
    stamps = np.arange(0.5, t[-1], 1 / gps_rate)
    fixes = np.interp(stamps - delay, t, path) + random.normal(0, gps_std, (len(stamps), 2)) @ [1, 1j]
    gps = Fixes(stamps, *frame.to_earth(fixes.real, fixes.imag)[:2], std=gps_std)
    gyro = random.normal([0, 0, 0.02], 0.005, (len(t), 3)) + np.outer(turn_rate, [0, 0, 1])
    accel = np.column_stack([np.gradient(speed, step), speed * turn_rate, GRAVITY + 0 * t])
    wheels = Odometer(t, speed + random.normal(0, 0.02, len(t)) * (speed != 0))
    log = DriveLog(gps, Imu(t, gyro, random.normal(accel, 0.1)), wheels)
    clock = t + delay * (gps_std <= 0.1)  # such exact fixes set the track's clock
    return SimpleNamespace(log=log, frame=frame, truth=Trajectory(clock, np.column_stack([path.real, path.imag, yaw])))


def flight(size=30.0, tumble=0.0, seed=0, gps_std=1.0, seconds=150):
    """A multirotor that leans into its acceleration and faces elsewhere. With `tumble`, it also rolls and pitches."""
    random, frame, t = np.random.default_rng(seed), LocalFrame(47.4, 8.5), np.arange(0, seconds, 0.01)

    def waves(rates):
        return (
            sum(np.sin(rate * t + random.uniform(0, 7)) for rate in rates) * np.sin(np.minimum(t / 6, np.pi / 2)) ** 4
        )

    path = size * np.column_stack([waves([0.11, 0.23]), waves([0.09, 0.27]), 0.2 * waves([0.13])])
    velocity = np.gradient(path, t, axis=0)
    force = np.gradient(velocity, t, axis=0) + np.array([0, 0, GRAVITY])
    lean = Rotation.from_rotvec(np.cross([0, 0, 1], force / np.linalg.norm(force, axis=1)[:, None]))
    angles = np.column_stack([tumble * waves([0.5, 1.3]), tumble * waves([0.7]), 2 + waves([0.05, 0.31])])
    body = lean * Rotation.from_euler("xyz", angles)
    rates = (body[:-2].inv() * body[2:]).as_rotvec()[np.arange(-1, len(t) - 1).clip(0, len(t) - 3)] / 0.02
    gyro = rates + random.normal([0.004, -0.003, 0.005], 0.005, rates.shape)
    imu = Imu(t, gyro, body.inv().apply(force) + random.normal([0.1, -0.1, 0.1], 0.2, force.shape))
    x, y, z = (path[::20] + random.normal(0, gps_std, path[::20].shape)).T
    gps = Fixes(t[::20], *frame.to_earth(x, y)[:2], std=gps_std, alt=400 + z)
    field = body[::10].inv().apply([0, 20, -44]) + random.normal([12, -9, 6], 0.4, path[::10].shape)
    return SimpleNamespace(
        log=DriveLog(gps, imu),
        compass=Magnetometer(t[::10], field),
        frame=frame,
        truth=Trajectory(t, np.column_stack([path[:, :2], body.as_euler("xyz")[:, 2]])),
        path=path,
        velocity=velocity,
        body=body,
    )


def carried(t, speed, turn_rate, current=0j, banks=False, gps_std=1.0, seed=0):
    """A craft that goes where it points through water or air, which flows along east + i north."""
    random, frame = np.random.default_rng(seed), LocalFrame(54.3, 10.2)
    yaw = random.uniform(-3, 3) + cumulative_trapezoid(turn_rate, t, initial=0)
    velocity = speed * np.exp(1j * yaw) + current
    path, push = cumulative_trapezoid(velocity, t, initial=0), np.gradient(velocity, t)
    body = Rotation.from_euler("xyz", np.column_stack([-banks * np.arctan(speed * turn_rate / GRAVITY), 0 * t, yaw]))
    inner = np.arange(-1, len(t) - 1).clip(0, len(t) - 3)
    rates = (body[:-2].inv() * body[2:]).as_rotvec()[inner] / (t[2] - t[0])
    force = body.inv().apply(np.column_stack([push.real, push.imag, GRAVITY + 0 * t]))
    imu = Imu(
        t,
        random.normal(rates, 0.004) + np.array([2, -3, 4]) / 1000,
        random.normal(force, 0.1) + np.array([5, -8, 10]) / 100,
    )
    stamps = np.arange(0.1, t[-1], 0.2)
    fixes = np.interp(stamps, t, path) + random.normal(0, gps_std, (len(stamps), 2)) @ [1, 1j]
    gps = Fixes(stamps, *frame.to_earth(fixes.real, fixes.imag)[:2], std=gps_std)
    return SimpleNamespace(
        log=DriveLog(gps, imu),
        wheels=Odometer(t, speed + random.normal(0, 0.02, len(t)) * (speed != 0)),
        compass=Magnetometer(t[::5], random.normal(body[::5].inv().apply([0, 20, -44]) + np.array([6, -4, 3]), 0.4)),
        frame=frame,
        truth=Trajectory(t, np.column_stack([path.real, path.imag, wrap(yaw)])),
    )


def yaw_errors(result):
    return wrap(result["yaw"] - result.reference.at(result["t"])[:, 2])


class Reading(NamedTuple):
    due: float
    sensor: str
    t: float
    values: dict


def readings(log, late=0.0):
    """In the order of arrival, with fixes `late`."""
    found = []
    for sensor, name in [
        ("imu",) * 2,
        ("odometer",) * 2,
        ("magnetometer",) * 2,
        ("gps",) * 2,
        ("position", "positions"),
    ]:
        if table := getattr(log, name):
            columns = {key: column for key, column in vars(table).items() if key not in ("t", "source")}
            for i, t in enumerate(table.t):
                values = {key: column[i] for key, column in columns.items()}
                found.append(Reading(t + late * (sensor in ("gps", "position")), sensor, t, values))
    return sorted(found, key=lambda reading: reading.due)


def feed(fuser, events):
    for event in events:
        getattr(fuser, f"add_{event.sensor}")(event.t, **event.values)
    return fuser
