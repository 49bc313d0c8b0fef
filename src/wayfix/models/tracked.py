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
"""In steady motion the acceleration has no effect. It is that with which a manoeuvre would begin."""
FASTEST_TURN = 2.0
"""Near a standstill a heading means little, and its rate is held below this [rad/s]."""
RADAR = Space("range bearing rate", angles="bearing")


@compiled
def constant_turn(state: Coordinates, dt: float, noise: Coordinates) -> Any:
    """Constant turn rate and velocity (CTRV). `noise` is the step's change of speed, of yaw rate and of yaw."""
    x, y, speed, yaw, yaw_rate = state
    faster, tighter, swerve = noise
    x, y, yaw = drive(x, y, yaw, (speed + 0.5 * faster) * dt, (yaw_rate + 0.5 * tighter) * dt + swerve)
    return x, y, speed + faster, yaw, yaw_rate + tighter


@compiled
def steady_turn(state: Coordinates, dt: float, noise: Coordinates) -> Any:
    """`constant_turn` in MANOEUVRING. Unlike a heading, a velocity in x and y can be found from a standing start.

    The last two draws, over the root of dt, are a manoeuvre's first acceleration.
    """
    x, y, vx, vy, yaw_rate, _, _ = state
    faster, tighter, swerve, push_x, push_y = noise
    gain, turn = faster / np.sqrt(vx * vx + vy * vy + 1e-12), (yaw_rate + 0.5 * tighter) * dt + swerve
    ahead, left, _ = drive(0.0, 0.0, 0.0, 1.0, turn)
    span, cos, sin = (1 + 0.5 * gain) * dt, (1 + gain) * (1 - turn * left), (1 + gain) * turn * ahead
    x, y = x + span * (ahead * vx - left * vy), y + span * (left * vx + ahead * vy)
    vx, vy, yaw_rate = cos * vx - sin * vy, sin * vx + cos * vy, yaw_rate + tighter
    return x, y, vx, vy, yaw_rate, push_x / np.sqrt(dt) - yaw_rate * vy, push_y / np.sqrt(dt) + yaw_rate * vx


@compiled
def steady_glide(state: Coordinates, dt: float, noise: Coordinates) -> Any:
    """Constant velocity in MANOEUVRING. `noise` is the change of velocity, then two draws as in `steady_turn`."""
    x, y, vx, vy, yaw_rate, _, _ = state
    x, y = x + (vx + 0.5 * noise[0]) * dt, y + (vy + 0.5 * noise[1]) * dt
    return x, y, vx + noise[0], vy + noise[1], 0 * yaw_rate, noise[2] / np.sqrt(dt), noise[3] / np.sqrt(dt)


@compiled
def manoeuvre(state: Coordinates, dt: float, noise: Coordinates, constants: Coordinates) -> Any:
    """An acceleration in any direction (Singer, 1970), which fades in `constants[0]` seconds.

    `noise` is its change over the step. A third draw, over the root of dt, is how the next steady turn differs.
    """
    x, y, vx, vy, _, ax, ay = state
    memory = constants[0]
    lasts = -memory * np.expm1(-dt / memory)
    ax, ay = ax + noise[0] * lasts / dt, ay + noise[1] * lasts / dt
    pushed, fade = memory * (dt - lasts), 1 - lasts / memory
    x, y, vx, vy = x + vx * dt + ax * pushed, y + vy * dt + ay * pushed, vx + ax * lasts, vy + ay * lasts
    ax, ay = ax * fade, ay * fade
    yaw_rate = (vx * ay - vy * ax) / (vx * vx + vy * vy + (ax * ax + ay * ay) / (2 * FASTEST_TURN) ** 2 + 1e-12)
    return x, y, vx, vy, yaw_rate + noise[2] / np.sqrt(dt), ax, ay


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
