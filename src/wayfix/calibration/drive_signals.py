"""Whether each sensor moves as the GPS track does, in size, sign and axis."""

from typing import NamedTuple

import numpy as np

from wayfix.calibration.chords import FEWEST_CHORDS, Chords, sound
from wayfix.calibration.drive_clocks import LONGEST_OFFSET, ClockSearch, check_clock, check_speed_clock, evidence
from wayfix.core.drives import Fixes, Imu, Odometer
from wayfix.core.units import GRAVITY, UNITS
from wayfix.errors import InputError
from wayfix.navigation.current import bank_angle
from wayfix.navigation.priors import GYRO_RANGE, REVERSE, SQUARE, STILL, SWITCH, WHEEL_RANGE
from wayfix.numerics.series import running_integral
from wayfix.typedefs import Array

FASTEST_TURN = 7.0
"""rad/s. Nothing keeps up more for whole seconds."""
WRONG_UNIT, WRONG_SIZE = 1.4, 1.12
"""Ratios of two speeds. The nearest units are 1.6 apart, and tyres differ by a few percent."""
CLEARLY = 2.5
"""How many times better a corrected log must fit than the one given, for that to be called wrong."""


class Turning(NamedTuple):
    source: str
    t: Array
    rates: Array
    remedy: str
    """For a rate in degrees."""


def velocity_fits(gps: Fixes, chords: Chords) -> bool:
    t, velocity = sound(gps.t, gps.velocity[:, 0] + 1j * gps.velocity[:, 1], WHEEL_RANGE)
    if (usable := chords.long & chords.within(t)).sum() < FEWEST_CHORDS:
        return True
    east, north = (
        np.interp(chords.t[:2, usable], t, running_integral(t, part)) for part in (velocity.real, velocity.imag)
    )
    ratios = np.diff(east + 1j * north, axis=0)[0] / chords.lines[0, usable]
    return bool(np.median(np.abs(ratios - 1)) < 1 - 1 / WRONG_UNIT)


def check_speed(wheels: Odometer, chords: Chords | None, warnings: list[str]) -> None:
    t, speed = sound(wheels.t, np.abs(wheels.speed), WHEEL_RANGE)
    t, travelled = np.ascontiguousarray(t), running_integral(t, speed)
    # Wheels that read nothing while the GPS moves are dead, and say nothing of their unit.
    if chords and (usable := chords.long & chords.within(t[speed > STILL])).sum() >= FEWEST_CHORDS:
        rolled = np.diff(np.interp(chords.t[:2, usable], t, travelled), axis=0)[0]
        check_speed_clock(wheels.source, t, travelled, chords)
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
    signed = sound(wheels.t, wheels.speed, WHEEL_RANGE)
    if (backwards := -running_integral(*signed)[-1]) > max(REVERSE, travelled[-1] / 2):
        warnings.append(
            f"{wheels.source}: it reverses {backwards:,.0f} m further than it drives forwards; "
            "if the speed has the wrong sign, yaw is off by half a turn"
        )
    if (top := np.percentile(speed, 99)) > WHEEL_RANGE:
        raise InputError(f"{wheels.source}: the speed reaches {top:.0f}; give it in m/s, or give --speed-unit km/h")


def check_level(imu: Imu, chords: Chords) -> None:
    """With no gravity to go by, a gyro's z is taken to be up. The axis that it turns about in bends must agree."""
    imu = imu[(np.abs(imu.gyro) <= GYRO_RANGE).all(1)]
    if (usable := chords.long & chords.within(imu.t) & (np.abs(chords.turns) < 2)).sum() < FEWEST_CHORDS:
        return
    swept = [running_integral(imu.t, running_integral(imu.t, rates)) for rates in (*imu.gyro.T, _banking(imu, chords))]
    *rates, banking = (chords.sensed(usable, imu.t, each) for each in swept)
    sensed, turns = np.array(rates), chords.unbiased(usable)
    axis = sensed @ turns
    upright = axis - [0, banking @ turns, 0]
    level = max(abs(one[2]) - np.cos(SQUARE) * np.linalg.norm(one) for one in (axis, upright)) >= 0
    x, y, z = axis = axis / (np.linalg.norm(axis) + 1e-12)
    along = axis @ sensed
    fits = CLEARLY * np.abs(turns - along * (along @ turns) / (along @ along + 1e-12)).mean() < np.abs(turns).mean()
    if fits and not level:
        raise InputError(
            f"{imu.source}: the gyro is tilted by {np.degrees(np.arccos(z)):.0f}°, with no accelerometer to show it; "
            f"give --imu-mount 0,0,0,{np.arctan2(y, z):.2f},{-np.arcsin(x):.2f},0"
        )


def _banking(imu: Imu, chords: Chords) -> Array:
    """What a level gyro would read about its y axis, on a craft that banks in its turns."""
    speed = np.interp(imu.t, chords.t[1], np.abs(chords.lines).sum(0) / (chords.t[2] - chords.t[0]))
    return -imu.gyro[:, 2] * np.tan(bank_angle(speed, imu.gyro[:, 2]))


def check_turns(turning: Turning, chords: Chords | None, wheels: Odometer | None) -> None:
    t, rates = sound(turning.t, turning.rates, GYRO_RANGE)
    if len(t) < 2 or not rates.any():
        return
    t = np.ascontiguousarray(t)  # or each interpolation copies it
    heading = running_integral(t, rates)
    seconds = t[np.flatnonzero(np.diff(np.floor(t), prepend=-np.inf))]
    steady = np.abs(np.diff(np.interp(seconds, t, heading))) / np.diff(seconds).clip(1)
    degrees = f"{turning.source}: the turn rate is far too large, as if in degrees a second; {turning.remedy}"
    sideways = steady * np.nan_to_num(np.abs(np.interp(seconds[1:], wheels.t, wheels.speed))) if wheels else 0 * steady
    if len(steady) and (np.percentile(steady, 98) > FASTEST_TURN or np.percentile(sideways, 90) > CLEARLY * GRAVITY):
        raise InputError(degrees)
    if not chords:
        return
    swept, covered = running_integral(t, heading), chords.within(t)
    if (long := chords.long & covered).sum() >= FEWEST_CHORDS:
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

    if usable.sum() < FEWEST_CHORDS:
        return
    mirrored, independent = misfits(0, -1).mean() + 2 * STILL, chords.independent(usable)
    # Short chords may be noise, so there the mirrored turns have to match, and not only to miss by less.
    unrelated = np.abs(chords.unbiased(usable)).mean() + STILL
    matched = long.sum() >= FEWEST_CHORDS or evidence(mirrored, unrelated, independent) > SWITCH
    if matched and CLEARLY * mirrored < misfits(0).mean():
        raise InputError(
            f"{turning.source}: it turns left where the GPS turns right; a left turn must be positive about the up "
            "axis, along which an accelerometer at rest reads +9.8, or which --imu-mount gives"
        )
    search = ClockSearch(min(LONGEST_OFFSET, np.ptp(t) / 3), STILL, independent)
    check_clock(f"{turning.source}: its turning", chords.turns[usable], misfits, search)
