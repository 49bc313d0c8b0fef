"""Refuse a log that is set up wrongly as a whole: clocks that differ, wrong units, and a gyro with the wrong sign.

No reading is changed here. Faults that come and go are the filter's to find, so that a live run finds them too.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wayfix.calibration.alignment import Alignment, best_offset
from wayfix.console import notices
from wayfix.core.drives import GRAVITY, DriveLog, Fixes, Imu, Odometer
from wayfix.core.units import UNITS
from wayfix.errors import InputError
from wayfix.geometry import rotations
from wayfix.geometry.geodesy import LocalFrame
from wayfix.geometry.se2 import wrap
from wayfix.navigation.priors import ACCEL_RANGE, FIRST_TILT, GYRO_RANGE, LONGEST_HOLD, REVERSE, STILL
from wayfix.numerics.series import running_integral
from wayfix.settings.fuse import FuseSettings
from wayfix.typedefs import Array

FASTEST_TURN = 7.0
"""rad/s. Nothing keeps up more for whole seconds."""
WRONG_UNIT, WRONG_SIZE = 1.4, 1.12
"""Ratios of two speeds. The nearest units are 1.6 apart, and tyres differ by a few percent."""
CLEARLY = 2.5
"""How many times better a mended log must fit than the one given, for that to be called wrong."""
_CHORD = 25.0
"""Metres, over which a GPS's error hardly matters."""
_MOST_CHORDS, _FEWEST_CHORDS, _LONGEST_OFFSET = 1500, 8, 60


class _Turning(NamedTuple):
    source: str
    t: Array
    rates: Array
    remedy: str
    """For a rate in degrees."""


class _Search(NamedTuple):
    """For a clock's offset."""

    reach: float
    floor: float
    """A misfit below this means nothing."""
    clearly: float = CLEARLY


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
    chords = _Chords(gps) if gps else None
    if gps and chords and not _velocity_fits(gps, chords):
        warnings.append(f"{gps.source}: its velocity is not used, as it does not match its fixes; is it in m/s?")
        log = replace(log, gps=replace(gps, velocity=None))
    if wheels:
        _check_speed(wheels, chords, warnings)
        turning = _Turning(wheels.source, wheels.t, wheels.turn_rate, "put [deg/s] after the column's name")
        _check_turns(turning, chords, wheels)
    if imu and chords and not (mount or len(_some_forces(imu))):
        _check_level(imu, chords)
    if imu:
        rates = np.nan_to_num(imu.gyro[:, :2]) @ up[:2] + imu.gyro[:, 2] * up[2]
        _check_turns(_Turning(imu.source, imu.t, rates, "give --gyro-unit deg/s"), chords, wheels or None)
    if imu and chords and not wheels:
        _check_push_clock(imu, up, chords)
    for warning in dict.fromkeys(warnings):
        notices.warning(warning)
    return replace(
        log, antenna=options.antenna or log.antenna, imu_mount=mount, warnings=tuple(dict.fromkeys(warnings))
    )


def _sound(t: Array, values: Array, limit: float) -> tuple[Array, Array]:
    """Without what is missing, or a glitch. Many values past the `limit` mean a wrong unit, and those stay."""
    known, within = np.isfinite(values), np.abs(values) <= limit
    kept = within if 100 * (known & ~within).sum() < known.sum() else known
    return (t, values) if kept.all() else (t[kept], values[kept])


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


class _Chords:
    """Pairs of straight lines in a row between fixes, long enough for the GPS's error not to matter."""

    def __init__(self, gps: Fixes) -> None:
        _, starts, counts = np.unique(np.floor(gps.t), return_index=True, return_counts=True)
        columns = gps.t - gps.t[0], gps.lat, np.unwrap(gps.lon, period=360)
        t, lat, lon = (np.add.reduceat(column, starts) / counts for column in columns)  # each second's mean is quieter
        east, north = LocalFrame(lat[0], lon[0]).to_local(lat, lon)
        t, places = t + gps.t[0], east + 1j * north
        first = np.arange(0, len(t), len(t) // _MOST_CHORDS + 1)
        for seconds in (2, 4, 8, 16, 32):
            second = np.searchsorted(t, t[first] + seconds - 0.5).clip(max=len(t) - 1)
            if np.percentile(np.abs(places[second] - places[first]), 60) > _CHORD:
                break
        rows = np.array([first, second, np.searchsorted(t, t[second] + seconds - 0.5).clip(max=len(t) - 1)])
        spans, lines = np.diff(t[rows], axis=0), np.diff(places[rows], axis=0)
        kept = ((spans >= seconds - 0.5) & (spans < 2 * seconds + 2)).all(0)
        self.t, self.lines = t[rows][:, kept], lines[:, kept]
        knots = np.rint(np.linspace(rows[:2, kept], rows[1:, kept], 5)).astype(int)
        self.knots, self.legs = t[knots], np.abs(np.diff(places[knots], axis=0))
        """Each line's way in four legs, which follow its curves but also some of its noise: (5 or 4, 2, n)."""
        self.seconds = seconds
        self.turns = wrap(np.diff(np.angle(self.lines), axis=0)[0])
        self.long = (np.abs(self.lines) > 0.5 * _CHORD).all(0)
        usual = np.percentile(np.abs(self.lines), 60) if kept.any() else _CHORD
        self.moving = (np.abs(self.lines) > 0.5 * min(usual, _CHORD)).all(0)
        """The longer ones, however slow the craft. They may be noise, so only a match with them is evidence."""

    def within(self, t: Array, margin: float = 0.0) -> Array:
        """Those that a sensor with these times covers, with no gap."""
        if not len(t):
            return np.zeros_like(self.long)
        gaps = np.append(0, np.cumsum(np.diff(t) > LONGEST_HOLD))
        before, after = (np.interp(end, t, gaps, -1, -2) for end in (self.t[0] - margin, self.t[2] + margin))
        return (before == after) & (before >= 0)

    def independent(self, rows: Array) -> int:
        """About how many of the chosen ones do not overlap."""
        return len(np.unique(self.t[0, rows] // self.seconds))

    def sensed(self, rows: Array, t: Array, swept: Array, offset: float = 0.0) -> Array:
        """The turns from line to line by a gyro, whose heading's integral is `swept`, less any steady bias."""
        knots = self.knots[..., rows]
        headings = np.diff(np.interp(knots + offset, t, swept), axis=0) / np.diff(knots, axis=0).clip(1e-6)
        return self._less_bias(rows, self._change(rows, headings))

    def unbiased(self, rows: Array, sensed: Array | float = 0.0) -> Array:
        """What a gyro with any steady bias leaves unexplained of the turns."""
        return self._less_bias(rows, self.turns[rows] - sensed)

    def _less_bias(self, rows: Array, turns: Array) -> Array:
        seconds = self._change(rows, (self.knots[1:, :, rows] + self.knots[:-1, :, rows]) / 2)
        return turns - np.median(turns / seconds) * seconds

    def _change(self, rows: Array, values: Array) -> Array:
        """From the first line to the second. A line points along the mean heading over its distance, not its time."""
        return np.diff(np.average(values, 0, self.legs[..., rows] + 1e-9), axis=0)[0]


def _velocity_fits(gps: Fixes, chords: _Chords) -> bool:
    t, velocity = _sound(gps.t, gps.velocity[:, 0] + 1j * gps.velocity[:, 1], ACCEL_RANGE)
    if (usable := chords.long & chords.within(t)).sum() < _FEWEST_CHORDS:
        return True
    east, north = (
        np.interp(chords.t[:2, usable], t, running_integral(t, part)) for part in (velocity.real, velocity.imag)
    )
    ratios = np.diff(east + 1j * north, axis=0)[0] / chords.lines[0, usable]
    return bool(np.median(np.abs(ratios - 1)) < 1 - 1 / WRONG_UNIT)


def _check_speed(wheels: Odometer, chords: _Chords | None, warnings: list[str]) -> None:
    t, speed = _sound(wheels.t, np.abs(wheels.speed), ACCEL_RANGE)
    t, travelled = np.ascontiguousarray(t), running_integral(t, speed)
    # Wheels that read nothing while the GPS moves are dead, and say nothing of their unit.
    if chords and (usable := chords.long & chords.within(t[speed > STILL])).sum() >= _FEWEST_CHORDS:
        rolled = np.diff(np.interp(chords.t[:2, usable], t, travelled), axis=0)[0]
        _check_speed_clock(wheels.source, t, travelled, chords)
        # Curves lengthen the wheels' path, and noise the GPS's, so each way is judged by its safer length and quartile.
        by_path, by_line = rolled / chords.legs[:, 0, usable].sum(0), rolled / np.abs(chords.lines[0, usable])
        low, ratio, high = np.percentile(by_path, 25), np.median(by_line), np.percentile(by_line, 75)
        fault = f"{wheels.source}: the speed is {ratio:.3g} times the GPS's"
        if low > WRONG_UNIT or high < 1 / WRONG_UNIT:
            miss, unit = min((abs(ratio * UNITS["m/s"][unit] - 1), unit) for unit in ("km/h", "mph", "knots"))
            raise InputError(
                f"{fault}, as if in {unit}; give --speed-unit {unit}"
                if miss < WRONG_SIZE - 1
                else f"{fault}; give it in m/s, or name its unit with --speed-unit"
            )
        if low > WRONG_SIZE or high < 1 / WRONG_SIZE:
            warnings.append(f"{fault}; check the wheels' size, or raise fuse.wheel_scale_std")
    signed = _sound(wheels.t, wheels.speed, ACCEL_RANGE)
    if (backwards := -running_integral(*signed)[-1]) > max(REVERSE, travelled[-1] / 2):
        warnings.append(
            f"{wheels.source}: it reverses {backwards:,.0f} m further than it drives forwards; "
            "if the speed has the wrong sign, yaw is off by half a turn"
        )
    if (top := np.percentile(speed, 99)) > ACCEL_RANGE:
        raise InputError(f"{wheels.source}: the speed reaches {top:.0f}; give it in m/s, or give --speed-unit km/h")


def _check_clock(what: str, seen: Array, misfits: Callable[[float], Array], search: _Search) -> None:
    """Clocks may overlap and still differ, as GPS time does from UTC by 18 s. The readings then match once shifted."""
    reach, floor, clearly = search
    if len(seen) < 2 * _FEWEST_CHORDS:
        return

    def misfit(offset: float) -> float:
        return float(misfits(offset).mean() + floor)

    near, spread = best_offset(misfit, 1.0, 0.5), np.abs(seen - seen.mean()).mean()
    given = misfit(near)
    # Nothing fits clearly better than what already fits at a minimum, or than what has no features to fit.
    if (CLEARLY * given < spread and given <= min(misfit(near - 1), misfit(near + 1))) or spread < CLEARLY * floor:
        return
    offset = best_offset(misfit, reach, 0.5)
    if clearly * misfit(offset) < min(given, spread):
        raise InputError(
            f"{what} matches the GPS's only if about {offset:g} s is added to the GPS's times; "
            "give them one clock, or set fuse.gps_clock_offset"
        )


def _check_speed_clock(source: str, t: Array, travelled: Array, chords: _Chords) -> None:
    reach = min(_LONGEST_OFFSET, np.ptp(t) / 3)
    usable = chords.within(t, reach)
    lengths = np.abs(chords.lines[0, usable])
    alignment = Alignment(chords.t[0, usable], chords.t[1, usable], lengths[None], t, travelled[None])

    def misfits(offset: float) -> Array:
        rolled = alignment.reported(offset)  # in any unit
        return np.abs(rolled * lengths.sum() / (rolled.sum() + 1e-9) - lengths)

    _check_clock(f"{source}: its speed", lengths, misfits, _Search(reach, _CHORD / 100))


def _check_push_clock(imu: Imu, up: Array, chords: _Chords) -> None:
    """On a straight, only changes of acceleration show the clocks. The gyro takes the slope out of the force."""
    t, angles = _integrals(imu.t, imu.gyro, GYRO_RANGE)
    felt, speeds = _integrals(imu.t, imu.accel, ACCEL_RANGE)
    middles, spans = chords.t[1], np.diff(chords.t, axis=0)
    later = np.searchsorted(middles, middles + spans[1] - 0.5).clip(max=len(middles) - 1)
    paired = chords.long & chords.long[later] & (np.abs(middles[later] - middles - spans[1]) <= 0.5)
    if min(len(t), len(felt)) < 2 or chords.independent(paired) < 2 * _FEWEST_CHORDS:
        return
    if np.percentile(np.abs(chords.turns[paired]), 80) > FIRST_TILT:
        return
    leaning = GRAVITY * np.cross(_integrals(t, angles, np.inf)[1], up)
    ways = [
        (times, np.ascontiguousarray(_integrals(times, part, np.inf)[1].T))
        for times, part in ((felt, speeds), (t, leaning))
    ]

    def jerks(distances: Array) -> Array:
        gains = np.diff(distances / spans, axis=-2)[..., 0, :]
        return gains[..., later] - gains

    seen = jerks(np.abs(chords.lines))

    def misfits(offset: float) -> Array:
        ends = chords.t + offset
        rows = paired & (ends[0] >= max(t[0], felt[0])) & (ends[2, later] <= min(t[-1], felt[-1]))
        if 2 * rows.sum() < paired.sum():
            return np.full(1, np.inf)
        places = np.sum([[np.interp(ends, times, axis) for axis in way] for times, way in ways], axis=0)
        sensed, ours = jerks(np.diff(places, axis=1))[:, rows], seen[rows] - seen[rows].mean()
        sensed -= sensed.mean(1, keepdims=True)
        forward = sensed @ ours - up * (up @ sensed @ ours)
        return np.abs(ours - forward @ sensed / (np.linalg.norm(forward) + 1e-12))

    reach = min(_LONGEST_OFFSET, np.ptp(t) / 2)
    _check_clock(f"{imu.source}: its acceleration", seen[paired], misfits, _Search(reach, 2 * STILL))


def _integrals(t: Array, vectors: Array, limit: float) -> tuple[Array, Array]:
    """The times of the sound rows, and the running integrals of their departures from the mean."""
    sound = (np.abs(vectors) <= limit).all(1)
    t, vectors = t[sound], vectors[sound]
    if len(t) < 2:
        return t, vectors
    return t, np.column_stack([running_integral(t, axis - axis.mean()) for axis in vectors.T])


def _check_level(imu: Imu, chords: _Chords) -> None:
    """With no gravity to go by, a gyro's z is taken to be up. The axis that it turns about in bends must agree."""
    imu = imu[(np.abs(imu.gyro) <= GYRO_RANGE).all(1)]
    if (usable := chords.long & chords.within(imu.t) & (np.abs(chords.turns) < 2)).sum() < _FEWEST_CHORDS:
        return
    swept = [running_integral(imu.t, running_integral(imu.t, rates)) for rates in imu.gyro.T]
    sensed, turns = np.array([chords.sensed(usable, imu.t, each) for each in swept]), chords.unbiased(usable)
    axis = sensed @ turns
    x, y, z = axis = axis / (np.linalg.norm(axis) + 1e-12)
    along = axis @ sensed
    fits = CLEARLY * np.abs(turns - along * (along @ turns) / (along @ along + 1e-12)).mean() < np.abs(turns).mean()
    if fits and abs(z) < np.cos(FIRST_TILT):
        raise InputError(
            f"{imu.source}: the gyro is tilted by {np.degrees(np.arccos(z)):.0f}°, with no accelerometer to show it; "
            f"give --imu-mount 0,0,0,{np.arctan2(y, z):.2f},{-np.arcsin(x):.2f},0"
        )


def _check_turns(turning: _Turning, chords: _Chords | None, wheels: Odometer | None) -> None:
    t, rates = _sound(turning.t, turning.rates, GYRO_RANGE)
    if len(t) < 2 or not rates.any():
        return
    t = np.ascontiguousarray(t)  # or each interpolation copies it
    heading = running_integral(t, rates)
    seconds = t[np.flatnonzero(np.diff(np.floor(t), prepend=-np.inf))]
    steady = np.abs(np.diff(np.interp(seconds, t, heading))) / np.diff(seconds).clip(1)
    degrees = f"{turning.source}: the turn rate is far too large, as if in degrees a second; {turning.remedy}"
    sideways = steady * np.abs(np.interp(seconds[1:], wheels.t, wheels.speed)) if wheels else 0 * steady
    if len(steady) and (np.percentile(steady, 98) > FASTEST_TURN or np.percentile(sideways, 90) > CLEARLY * GRAVITY):
        raise InputError(degrees)
    if not chords:
        return
    swept, covered = running_integral(t, heading), chords.within(t)
    if (long := chords.long & covered).sum() >= _FEWEST_CHORDS:
        straight = np.percentile(np.abs(chords.turns[long]), 80)
        if np.percentile(np.abs(chords.sensed(long, t, swept)), 80) > 15 * straight + 3 * STILL:
            raise InputError(degrees)
    usable = chords.moving & covered & (np.abs(chords.turns) < 2)

    def misfits(offset: float, sign: int = 1) -> Array:
        rows = usable & (chords.t[0] + offset >= t[0]) & (chords.t[2] + offset <= t[-1])
        if 3 * rows.sum() < 2 * usable.sum():
            return np.full(1, np.inf)
        # Against the turns that there are in those rows, since straights fit at any offset.
        left = np.abs(chords.unbiased(rows, sign * chords.sensed(rows, t, swept, offset)))
        return left * (chords.turns[usable].std() + STILL) / (chords.turns[rows].std() + STILL)

    if usable.sum() < _FEWEST_CHORDS:
        return
    # Few turns match by chance, so they have to match all the better.
    clearly = CLEARLY * np.sqrt(max(2 * _FEWEST_CHORDS / max(chords.independent(usable), 1), 1))
    mirrored = misfits(0, -1).mean() + 2 * STILL
    matched = long.sum() >= _FEWEST_CHORDS or clearly * mirrored < np.abs(chords.unbiased(usable)).mean()
    if matched and CLEARLY * mirrored < misfits(0).mean():
        raise InputError(
            f"{turning.source}: it turns left where the GPS turns right; a left turn must be positive about the up "
            "axis, along which an accelerometer at rest reads +9.8, or which --imu-mount gives"
        )
    reach = min(_LONGEST_OFFSET, np.ptp(t) / 3)
    _check_clock(f"{turning.source}: its turning", chords.turns[usable], misfits, _Search(reach, STILL, clearly))
