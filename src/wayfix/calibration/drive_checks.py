"""Refuse a log that is set up wrongly as a whole: clocks that differ, wrong units, and a gyro with the wrong sign.

No reading is changed here. Faults that come and go are the filter's to find, so that a live run finds them too.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from wayfix.calibration.chords import Chords
from wayfix.calibration.drive_clocks import check_push_clock
from wayfix.calibration.drive_signals import WRONG_SIZE, Turning, check_level, check_speed, check_turns, velocity_fits
from wayfix.console import notices
from wayfix.core.drives import DriveLog, Imu
from wayfix.core.units import GRAVITY
from wayfix.errors import InputError
from wayfix.geometry import rotations
from wayfix.navigation.priors import LONGEST_HOLD
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array


def checked(log: DriveLog, options: FuseSettings) -> DriveLog:
    """The log without the sensors that hold nothing, and with the clock offset and mounts that the options give."""
    warnings = list(log.warnings)
    imu, wheels = log.imu and _live_imu(log.imu, warnings), log.odometer
    gps = log.gps and replace(log.gps, t=log.gps.t + options.gps_clock_offset)
    places = log.positions and replace(log.positions, t=log.positions.t + options.gps_clock_offset)
    log = replace(log, gps=gps or None, imu=imu or None, odometer=wheels or None, positions=places or None)
    _check_sensors(log)
    _check_times(log)
    up, mount = _upright(log, options, warnings)
    taken = gps and replace(gps, t=gps.t - options.gps_delay)
    chords = Chords(taken) if taken else None
    if gps and taken and chords and not velocity_fits(taken, chords):
        warnings.append(f"{gps.source}: its velocity is not used, as it does not match its fixes; is it in m/s?")
        log = replace(log, gps=replace(gps, velocity=None))
    if wheels:
        check_speed(wheels, chords, warnings)
        turning = Turning(wheels.source, wheels.t, wheels.turn_rate, "put [deg/s] after the column's name")
        check_turns(turning, chords, wheels)
    if imu and chords and not (mount or len(_some_forces(imu))):
        check_level(imu, chords)
    if imu:
        rates = np.nan_to_num(imu.gyro[:, :2]) @ up[:2] + imu.gyro[:, 2] * up[2]
        check_turns(Turning(imu.source, imu.t, rates, "give --gyro-unit deg/s"), chords, wheels or None)
    if imu and chords and not wheels:
        check_push_clock(imu, up, chords)
    for warning in dict.fromkeys(warnings):
        notices.warning(warning)
    return replace(
        log, antenna=options.antenna or log.antenna, imu_mount=mount, warnings=tuple(dict.fromkeys(warnings))
    )


def _some_forces(imu: Imu) -> Array:
    some = imu.accel[np.isfinite(imu.accel[:, 2])]
    some = some[:: len(some) // 20_000 + 1]
    return some[np.isfinite(some).all(1) & some.any(1)]


def _live_imu(imu: Imu, warnings: list[str]) -> Imu | None:
    """Drivers fill what they do not measure with zeros."""
    gyro, accel = imu.gyro if np.nan_to_num(imu.gyro).any() else None, None
    if len(forces := _some_forces(imu)):
        size, accel = float(np.median(np.linalg.norm(forces, axis=1))), imu.accel
        if 1 / WRONG_SIZE < size < WRONG_SIZE and np.linalg.norm(np.median(forces, axis=0)) > 0.5:
            raise InputError(f"{imu.source}: gravity reads {size:.2f}, as if it were in g; give --accel-unit g")
        if size > 2 * GRAVITY:
            raise InputError(f"{imu.source}: gravity reads {size:.0f}; give the accelerometer's readings in m/s²")
        if size < 0.5 * GRAVITY:
            warnings.append(f"{imu.source}: the accelerometer is not used, as its readings lack gravity")
            accel = None
    return None if gyro is None and accel is None else replace(imu, gyro=gyro, accel=accel)


def _check_sensors(log: DriveLog) -> None:
    imu, wheels = log.imu, log.odometer
    gyro, accel = (bool(imu and np.isfinite(getattr(imu, name)).any()) for name in ("gyro", "accel"))
    if wheels and not np.isfinite(wheels.speed).any():
        raise InputError(f"{wheels.source}: it holds no speed")
    if log.gps and log.positions:
        raise InputError("give either a GPS or positions: their frames are not the same")
    if log.positions and not np.isfinite(log.positions.x + log.positions.y).all():
        raise InputError(f"{log.positions.source}: each needs a finite x and y")
    if not (
        log.gps or log.positions or (gyro and accel) or (wheels and (gyro or np.nan_to_num(wheels.turn_rate).any()))
    ):
        raise InputError(
            "give a GPS or positions; for a local track, an odometer with a gyro or a turn rate of its own; "
            "or, for orientation alone, a gyro with an accelerometer"
        )
    if log.magnetometer and not (imu or wheels):
        raise InputError(f"{log.magnetometer.source}: a magnetometer needs an IMU or an odometer beside it")


def _check_times(log: DriveLog) -> None:
    for motion in (log.imu, log.odometer):
        if motion and len(motion) > 1:
            gaps = np.diff(motion.t)
            if (gap := np.median(gaps)) > LONGEST_HOLD:
                raise InputError(
                    f"{motion.source}: its readings are {gap:g} s apart, too far to steer by; "
                    "if its times are not seconds, put their unit after the column's name, as in t [ms]"
                )
            if not gap and gaps.max() >= 1 and 3 * np.mean(gaps > 0) < 1 and not (motion.t % 1).any():
                raise InputError(
                    f"{motion.source}: its times are whole seconds, shared by many rows; export them in full"
                )
    streams = [one for one in (log.gps, log.positions, log.imu, log.odometer, log.magnetometer) if one]
    for a, b in combinations(streams, 2):
        if a.t[0] > b.t[-1] or b.t[0] > a.t[-1]:
            raise InputError(
                f"the times do not overlap: {a.source} runs from {a.t[0]:.3f} to {a.t[-1]:.3f} s, and {b.source} from "
                f"{b.t[0]:.3f} to {b.t[-1]:.3f} s; give them one clock, or set fuse.gps_clock_offset"
            )


def _upright(log: DriveLog, options: FuseSettings, warnings: list[str]) -> tuple[Array, tuple[float, ...] | None]:
    """The IMU's up axis, and its mount if that agrees with gravity."""
    mount = options.imu_mount or log.imu_mount
    up = np.array(rotations.rotate(rotations.conjugate(rotations.from_euler(*(mount or (0,) * 6)[3:])), (0, 0, 1.0)))
    if log.imu and len(forces := _some_forces(log.imu)):
        force = np.median(forces, axis=0)
        stated, up = up, force / np.linalg.norm(force)
        placed = log.gps or log.positions or log.odometer  # an IMU by itself may lie any way
        if placed and mount and (angle := np.degrees(np.arccos(np.clip(up @ stated, -1, 1)))) > 30:
            fault = f"{log.imu.source}: gravity lies {angle:.0f}° from where the IMU's mount puts it"
            if options.imu_mount:
                raise InputError(f"{fault}; give roll, pitch and yaw in radians, or leave the mount out")
            warnings.append(f"{fault}, so the log's mount is set aside and it is learned")
            mount = None
    return up, mount
