"""An object seen from a lidar and a radar at the origin: its motion, and what each sensor reads."""

from typing import Any

import numpy as np

from wayfix.geometry.space import Space
from wayfix.models.arc import drive
from wayfix.numerics.functions import compiled
from wayfix.typedefs import Coordinates, Real

TURNING = Space("x y speed yaw yaw_rate", angles="yaw")
STRAIGHT = Space("x y vx vy")
MANOEUVRING = Space("x y vx vy yaw_rate ax ay")
"""Steady motion is driven by the yaw rate and a manoeuvre by the acceleration. Each keeps the other up to date."""
MANOEUVRE_FOR = 4.0
"""How long a turn at a junction lasts, or a stop [s]."""
FASTEST_TURN, CREEP = 2.0, 0.5
"""Near rest a heading means little. Its rate is capped at the first [rad/s] and fades below the second [m/s]."""
RADAR = Space("range bearing rate", angles="bearing")


@compiled
def constant_turn(state: Coordinates, dt: float, noise: Coordinates) -> Any:
    """Constant turn rate and velocity (CTRV). `noise` is the step's change of speed, of yaw rate and of yaw."""
    x, y, speed, yaw, yaw_rate = state
    faster, tighter, swerve = noise
    x, y, yaw = drive(x, y, yaw, (speed + 0.5 * faster) * dt, (yaw_rate + 0.5 * tighter) * dt + swerve)
    return x, y, speed + faster, yaw, yaw_rate + tighter


@compiled
def steady_motion(state: Coordinates, dt: float, noise: Coordinates, constants: Coordinates) -> Any:
    """`constant_turn` in MANOEUVRING or, if the one constant is 0 and not 1, constant velocity.

    Unlike a heading, a velocity in x and y can be found from a standing start. `noise` is the step's change of vx, of
    vy, of yaw rate and of yaw.
    """
    x, y, vx, vy, yaw_rate = state[0], state[1], state[2], state[3], constants[0] * state[4]
    turn = (yaw_rate + 0.5 * noise[2]) * dt + noise[3]
    # The chord of a unit arc, by the Padé approximant of exp(i turn), as sines would take a fifth of a filter's time.
    # It keeps the speed exactly, and errs by 1e-5 rad on a turn of 1 rad.
    length = 1 - turn * turn * (1 / 60)
    real, imaginary = 1 - turn * turn * (1 / 10), 0.5 * turn * length
    scale = length / (real * real + imaginary * imaginary)
    ahead, left = scale * real, scale * imaginary
    cos, sin = 1 - turn * left, turn * ahead
    x, y = x + dt * (ahead * vx - left * vy + 0.5 * noise[0]), y + dt * (left * vx + ahead * vy + 0.5 * noise[1])
    vx, vy, yaw_rate = cos * vx - sin * vy + noise[0], sin * vx + cos * vy + noise[1], yaw_rate + noise[2]
    return x, y, vx, vy, yaw_rate, -yaw_rate * vy, yaw_rate * vx


@compiled
def manoeuvre(state: Coordinates, dt: float, noise: Coordinates) -> Any:
    """An acceleration in any direction (Singer, 1970), which fades in MANOEUVRE_FOR seconds.

    `noise` is its change over the step.
    """
    x, y, vx, vy, ax, ay = state[0], state[1], state[2], state[3], state[5], state[6]
    fade = np.exp(-dt / MANOEUVRE_FOR)
    lasts = MANOEUVRE_FOR * (1 - fade)
    pushed, share = MANOEUVRE_FOR * (dt - lasts), lasts / dt
    ax, ay = ax + noise[0] * share, ay + noise[1] * share
    x, y, vx, vy = x + vx * dt + ax * pushed, y + vy * dt + ay * pushed, vx + ax * lasts, vy + ay * lasts
    ax, ay = ax * fade, ay * fade
    yaw_rate = (vx * ay - vy * ax) / (
        vx * vx + vy * vy + (ax * ax + ay * ay) / (4 * FASTEST_TURN * FASTEST_TURN) + CREEP * CREEP
    )
    return x, y, vx, vy, yaw_rate, ax, ay


@compiled
def _polar(x: Real, y: Real, vx: Real, vy: Real) -> Any:
    distance = np.sqrt(x * x + y * y)
    return distance, np.arctan2(y, x), (x * vx + y * vy) / (distance + 1e-12)


@compiled
def radar_of_turning(state: Coordinates) -> Any:
    """Range, bearing and range rate."""
    x, y, speed, yaw, _ = state
    return _polar(x, y, speed * np.cos(yaw), speed * np.sin(yaw))


@compiled
def radar_of_straight(state: Coordinates) -> Any:
    """Range, bearing and range rate."""
    return _polar(state[0], state[1], state[2], state[3])


@compiled
def lagging_radar(state: Coordinates, constants: Coordinates) -> Any:
    """Range, bearing and range rate in MANOEUVRING. The rate is that of `constants[0]` seconds before."""
    return _polar(state[0], state[1], state[2] - constants[0] * state[5], state[3] - constants[0] * state[6])
