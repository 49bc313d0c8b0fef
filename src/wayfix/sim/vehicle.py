"""A car's drive through a hilly town, with what its GPS, IMU and odometer report."""

from dataclasses import dataclass

import numpy as np

from wayfix.core.drives import DriveLog, Fixes, Imu, Odometer
from wayfix.core.trajectory import Trajectory
from wayfix.core.units import GRAVITY
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se2 import transform, wrap
from wayfix.models.arc import drive
from wayfix.numerics.series import running_integral
from wayfix.typedefs import Array

RATE = 100.0
"""Of the truth and the IMU [Hz]."""


@dataclass(frozen=True)
class CarSensors:
    """Rates [Hz] and errors of a phone's IMU, a car's wheel speed and a plain GPS receiver."""

    gps_rate: float = 5.0
    gps_scatter: float = 2.0
    gps_drift: float = 0.8
    gps_drift_time: float = 100.0
    gps_delay: float = 0.12
    antenna: tuple[float, float] = (0.0, 0.0)
    gyro_bias: tuple[float, float, float] = (0.01, -0.015, 0.02)
    gyro_drift: float = 2e-5
    gyro_noise: float = 0.004
    gyro_scale: float = 1.01
    accel_bias: tuple[float, float, float] = (0.15, -0.1, 0.05)
    accel_noise: float = 0.2
    odometer_rate: float = 50.0
    wheel_scale: float = 1.02
    """True over reported speed."""
    wheel_noise: float = 0.03


@dataclass(frozen=True, eq=False)
class TownDrive:
    log: DriveLog
    frame: LocalFrame
    truth: Trajectory
    """In `frame`."""
    speed: Array
    slope: Array


def town_drive(
    duration: float = 300.0,
    seed: int = 0,
    sensors: CarSensors | None = None,
    tunnel: tuple[float, float] = (150.0, 190.0),
    origin: tuple[float, float] = (48.1, 11.6),
    hills: float = 0.07,
) -> TownDrive:
    """Blocks, corners and stops, with a reversing manoeuvre now and then. There is no GPS between the `tunnel` times.

    `hills` is the slope's standard deviation.
    """
    rng, frame = np.random.default_rng(seed), LocalFrame(*origin)
    t = np.arange(round(duration * RATE) + 1) / RATE
    speed, curvature = _manoeuvres(t, rng)
    travelled = _integral(speed)
    waves = [np.sin(travelled / length + rng.uniform(0, 7)) for length in (45.0, 130.0)]
    pitch, turn_rate = hills * np.sum(waves, axis=0), speed * curvature
    yaw = rng.uniform(-np.pi, np.pi) + _integral(turn_rate)
    dx, dy, _ = drive(0.0, 0.0, yaw[:-1], np.diff(_integral(speed * np.cos(pitch))), np.diff(yaw))
    truth = Trajectory(t, np.column_stack([np.append(0, np.cumsum(dx)), np.append(0, np.cumsum(dy)), wrap(yaw)]))

    sensors = sensors or CarSensors()
    fixes = _gps(truth, frame, sensors, rng)
    fixes = fixes[(fixes.t < tunnel[0]) | (fixes.t >= tunnel[1])]
    stamps = np.arange(0.003, duration, 1 / sensors.odometer_rate)
    wheels = np.interp(stamps, t, speed) / sensors.wheel_scale
    wheels += rng.normal(0, sensors.wheel_noise, len(stamps)) * np.minimum(np.abs(wheels), 1)
    log = DriveLog(fixes, _imu(t, speed, turn_rate, pitch, sensors, rng), Odometer(stamps, wheels))
    return TownDrive(log, frame, truth, speed, np.sin(pitch))


def _integral(rates: Array) -> Array:
    return running_integral(np.arange(len(rates)) / RATE, rates)


def _manoeuvres(t: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Speed and curvature, eased between knots of time, speed and curvature."""
    knots = [(0.0, 0.0, 0.0), (3.0, 0.0, 0.0)]

    def then(seconds: float, speed: float, curvature: float = 0.0) -> None:
        knots.append((knots[-1][0] + max(seconds, abs(speed - knots[-1][1]) / 1.6), speed, curvature))

    while knots[-1][0] < t[-1]:
        cruise, side = rng.uniform(8, 15), rng.choice([-1, 1])
        then(0, cruise)
        then(rng.uniform(4, 10), cruise, rng.normal(0, 0.004))
        then(rng.uniform(2, 6), cruise)
        if rng.random() < 0.4:
            then(0, 0)
            then(rng.uniform(3, 12), 0)
            if rng.random() < 0.4:
                for seconds, speed in [(2.0, -1.5), (4.0, -1.5), (2.0, 0.0), (2.0, 0.0)]:
                    then(seconds, speed, side * 0.05)
        then(2, 5)
        for seconds, curvature in [(1.5, side / 12), (2.3, side / 12), (1.5, 0)]:
            then(seconds, 5, curvature)
    times, speeds, curvatures = np.array(knots).T
    place = np.interp(t, times, np.arange(len(times)))
    eased = np.floor(place) + (1 - np.cos(np.pi * (place % 1))) / 2
    return np.interp(eased, np.arange(len(times)), speeds), np.interp(eased, np.arange(len(times)), curvatures)


def _imu(t: Array, speed: Array, turn_rate: Array, pitch: Array, sensors: CarSensors, rng: np.random.Generator) -> Imu:
    """`pitch` is positive uphill."""
    rise, sin, cos = np.gradient(pitch, t), np.sin(pitch), np.cos(pitch)
    gyro = sensors.gyro_scale * np.column_stack([turn_rate * sin, -rise, turn_rate * cos]) + sensors.gyro_bias
    gyro += np.cumsum(rng.normal(0, sensors.gyro_drift / np.sqrt(RATE), gyro.shape), axis=0)
    gyro += rng.normal(0, sensors.gyro_noise, gyro.shape)
    force = [np.gradient(speed, t) + GRAVITY * sin, speed * turn_rate * cos, GRAVITY * cos + speed * rise]
    return Imu(t, gyro, np.column_stack(force) + rng.normal(sensors.accel_bias, sensors.accel_noise, gyro.shape))


def _gps(truth: Trajectory, frame: LocalFrame, sensors: CarSensors, rng: np.random.Generator) -> Fixes:
    stamps = np.arange(0.01, truth.t[-1], 1 / sensors.gps_rate)
    kept = np.exp(-1 / (sensors.gps_rate * sensors.gps_drift_time))
    drift = rng.normal(0, sensors.gps_drift, (len(stamps), 2))
    for i in range(1, len(drift)):
        drift[i] = kept * drift[i - 1] + np.sqrt(1 - kept**2) * drift[i]
    places = np.column_stack(transform(truth.at(stamps - sensors.gps_delay).T, *sensors.antenna))
    lat, lon, _ = frame.to_earth(*(places + drift + rng.normal(0, sensors.gps_scatter, drift.shape)).T)
    return Fixes(stamps, lat, lon, std=np.hypot(sensors.gps_scatter, sensors.gps_drift))
