"""Fusing real drives beside pyins, simulated hours of 100 Hz readings, and one reading at a time."""

import gc
import tempfile
import time
from pathlib import Path

import numpy as np
from filterpy.kalman import KalmanFilter
from harness import DATA, REFERENCE_YARDSTICK, Row, best, command, show, yardstick

import wayfix
from wayfix.io.tables.table import write_table
from wayfix.sim.vehicle import CarSensors, town_drive

SENSORS = CarSensors(gps_rate=10, odometer_rate=100)
HOUR_SECONDS, KF_GINS_SAMPLE, LONGEST_READING = 3.0, 8.5e-6, 5e-3
"""Seconds on the reference machine: an hour's budget, KF-GINS's time for an IMU sample, and a live reading's budget."""
SETTLING = 30.0


def write_drive(log, folder):
    gps, imu, wheels = log.gps, log.imu, log.odometer
    motion = dict(zip(["gx", "gy", "gz", "ax", "ay", "az"], np.vstack([imu.gyro.T, imu.accel.T]), strict=True))
    tables = {
        "gps": {"t": gps.t.round(6), "lat": gps.lat, "lon": gps.lon},
        "imu": {"t": imu.t.round(6), **motion},
        "odometer": {"t": wheels.t.round(6), "speed": wheels.speed},
    }
    for name, columns in tables.items():
        write_table(folder / f"{name}.csv", columns, 9 if name == "gps" else 6)
    return [part for name in tables for part in (f"--{name}", folder / f"{name}.csv")]


def filterpy_reading():
    """Seconds for a bare predict and update of 16 states, which a hand-written filter spends on each reading."""
    peer = KalmanFilter(16, 2)
    peer.H[:, :2] = np.eye(2)

    def steps():
        for _ in range(1000):
            peer.predict()
            peer.update([0.0, 0.0])

    return best(steps, 3) / 1000


def pyins_sample(log, seconds=20.0):
    """Seconds for each IMU sample of its feedback filter, with both biases, on the start of a log."""
    import pandas as pd
    import pyins

    imu, gps = log.imu[log.imu.t < log.imu.t[0] + seconds], log.gps
    gps = gps[(gps.t > imu.t[0]) & (gps.t < imu.t[-1])]
    samples = pd.DataFrame(np.hstack([imu.gyro, imu.accel]) * np.tile([1, -1, -1], 2), imu.t - imu.t[0])
    samples.columns = pyins.util.GYRO_COLS + pyins.util.ACCEL_COLS
    places = pd.DataFrame({"lat": gps.lat, "lon": gps.lon, "alt": gps.alt}, gps.t - imu.t[0])
    start = pd.Series([*places.iloc[0], *np.zeros(6)], pyins.util.TRAJECTORY_COLS, name=0.0)
    models = [pyins.inertial_sensor.EstimationModel(bias_sd=bias, noise=bias / 10) for bias in (0.005, 0.2)]

    def run():
        increments = pyins.strapdown.compute_increments_from_imu(samples, "rate")
        fixes = [pyins.measurements.Position(places, 0.05)]
        pyins.filters.run_feedback_filter(start, 1, 1, 10, 30, increments, *models, measurements=fixes)

    return best(run, 1) / len(imu)


def settled_sample(log):
    """Seconds for each IMU sample after the first half minute, in which the bank holds every heading and mount."""
    end = log.imu.t[0] + SETTLING
    early = wayfix.DriveLog(*(part and part[part.t < end] for part in (log.gps, log.imu, log.odometer)))
    return (best(lambda: wayfix.fuse(log)) - best(lambda: wayfix.fuse(early))) / (len(log.imu) - len(early.imu))


def live(log, late):
    """Seconds for each reading, with an estimate after each fix; the least of three runs."""
    events = [(t, "add_imu", (t, *rest)) for t, *rest in zip(log.imu.t, log.imu.gyro, log.imu.accel, strict=True)]
    events += [(one[0], "add_odometer", one) for one in zip(log.odometer.t, log.odometer.speed, strict=True)]
    events += [(one[0] + late, "add_gps", one) for one in zip(log.gps.t, log.gps.lat, log.gps.lon, strict=True)]
    events.sort(key=lambda event: event[0])

    def feed():
        gc.collect()
        fuser, times = wayfix.Fuser(), [time.perf_counter()]
        for _, method, reading in events:
            getattr(fuser, method)(*reading)
            if method == "add_gps":
                fuser.estimate()
            times.append(time.perf_counter())
        return np.diff(times)

    return np.min([feed() for _ in range(3)], axis=0)


def rows():
    scale, peer = yardstick() / REFERENCE_YARDSTICK, filterpy_reading()
    budget = HOUR_SECONDS * scale
    for name, sensors in [("rtk-drive", "gps imu"), ("highway", "gps imu odometer")]:
        log = wayfix.fuse(**{sensor: DATA / name / f"{sensor}.csv" for sensor in sensors.split()}).log
        each = settled_sample(log)
        yield Row("fuse, an IMU sample", "whole log", name, each, "KF-GINS †", KF_GINS_SAMPLE * scale, 2)
        yield Row("fuse, an IMU sample", "whole log", name, each, "pyins", pyins_sample(log), 2)
    for hours in (1, 10):
        log, size = town_drive(3600 * hours, seed=hours, sensors=SENSORS).log, f"{hours} h"
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = command("fuse", *write_drive(log, Path(folder)), "--smooth", rounds=3 if hours == 1 else 1)
        note = f"files and report included; {500 * hours} MB allowed"
        yield Row("fuse, smoothed", "command", size, seconds, "budget", hours * budget, 1, peak, note)
        readings = len(log.gps) + len(log.imu) + len(log.odometer)
        seconds = best(lambda log=log: wayfix.fuse(log), 3 if hours == 1 else 1)
        yield Row("fuse", "whole log", size, seconds, "FilterPy's bare steps", readings * peer, 2)
    for seconds, late in [(20, 0.0), (200, 0.0), (20, 0.15), (200, 0.15)]:
        each = live(town_drive(seconds, sensors=SENSORS).log, late)
        work = f"fuse, fixes {late} s late" if late else "fuse"
        yield Row(work, "step", f"{seconds} s", each.mean(), "FilterPy's bare step", peer)
        yield Row(f"{work}, the slowest reading", "step", f"{seconds} s", each.max(), "budget", LONGEST_READING, 1)
    for name, source in [("a bag", "husky/husky.bag"), ("NMEA", "gps/NmeaSampleData.txt")]:
        seconds, peak = command("fuse", DATA / source)
        yield Row(f"fuse {name}", "command", Path(source).name, seconds, peak_mb=peak)


if __name__ == "__main__":
    show(rows())
