"""A sensor's samples between two filter steps: their integral, how noisy they are, and whether they still vary."""

import numpy as np

from wayfix.navigation import priors
from wayfix.navigation.memory import ABSENT, FROZEN, PARTIAL, WHOLE, Sensed, Three
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.records import Record
from wayfix.numerics.vector3 import Vector3

_SECOND_DIFFERENCE = 6
"""Its variance over that of white noise: 1 + 2² + 1."""


class Signal(Record):
    t: float
    value: Three
    change: Three
    bend: Three
    """The last sample, and its first and second differences."""
    heard: int
    """Samples since the last silence."""
    interval: float
    whole: int
    """Whether its optional components have been other than zero. Drivers fill what they lack with zeros."""
    roughness: float
    """The share of samples at which a bend changes sign, as noise makes it do."""
    flatness: float
    """Nats for the samples being frozen or interpolated, from the present run of those that lie on a line."""
    area: Three
    moment: Three
    squares: Three
    total: Three
    count: int
    times: float
    """These six are sums since the last step."""
    seconds: float
    """For which it has been heard. The running means that follow become those of `Sensed`."""
    recent: Three
    usual: Three
    power: float
    spread: float


@helper
def hold_time(signal: Signal) -> float:
    """Seconds for which a sample stands in for later ones: until two have been missed."""
    if signal.heard < 2:
        return priors.LONGEST_HOLD
    return min(max(priors.CORRELATION_TIME, 3 * signal.interval), priors.LONGEST_HOLD)


@helper
def expiry(signal: Signal) -> float:
    """The time after which a silent sensor counts as gone."""
    return signal.t + hold_time(signal) if signal.heard else -np.inf


@lean_routine
def add_sample(signal: Signal, t: float, sample: Vector3, last_step: float) -> None:
    """Integrate by trapezoids. Second differences measure the noise, since smooth motion leaves them near zero."""
    if t > expiry(signal):
        signal.t, signal.heard, signal.flatness = last_step, 0, 0.0
        for i in range(3):
            signal.value[i], signal.change[i], signal.area[i], signal.moment[i] = sample[i], 0.0, 0.0, 0.0
    gap, flat, rough = t - signal.t, True, False
    within = t - max(signal.t, last_step)
    for i in range(3):
        change = sample[i] - signal.value[i]
        bend, mean = change - signal.change[i], sample[i] - 0.5 * change
        signal.area[i] += mean * gap
        signal.moment[i] += mean * within * (t - last_step - 0.5 * within)
        signal.squares[i] += bend * bend / _SECOND_DIFFERENCE
        signal.total[i] += sample[i]
        flat &= abs(bend) < priors.RESOLUTION
        rough |= bend * signal.bend[i] < -(priors.RESOLUTION**2)
        signal.value[i], signal.change[i], signal.bend[i] = sample[i], change, bend
    if signal.heard:
        signal.interval += max(1 / signal.heard, min(gap / priors.MEMORY, 1.0)) * (gap - signal.interval)
    signal.roughness += min(gap / priors.MANOEUVRE_TIME, 0.5) * (rough - signal.roughness)
    signal.flatness = signal.flatness + signal.roughness if flat else 0.0
    signal.t, signal.times = t, signal.times + t - last_step
    signal.heard += 1
    signal.count += 1


@lean_routine
def take(signal: Signal, t: float, dt: float, sensed: Sensed) -> None:
    """Close the step that ends at `t`.

    The last sample is held to `t`. The next step gets whatever the following sample shows that to have missed.
    """
    sensed.state, sensed.count = ABSENT, 0
    if t <= expiry(signal) and dt > 0:
        sensed.state = FROZEN if signal.flatness > 0.5 * priors.FAULT else WHOLE if signal.whole else PARTIAL
        sensed.count, sensed.age = signal.count, dt - signal.times / max(signal.count, 1)
        held, overdue = t - signal.t, max(t - signal.t - signal.interval, 0.0)
        within, count = min(held, dt), max(signal.count, 1)
        for i in range(3):
            excess = signal.area[i] + signal.value[i] * (held - dt)  # a short step takes only its share of that
            mean = sensed.mean[i] = signal.value[i] + excess / max(dt, signal.interval)
            sensed.moment[i] = signal.moment[i] + signal.value[i] * within * (dt - 0.5 * within) - 0.5 * mean * dt * dt
            sensed.sample[i] = signal.total[i] / count
            sensed.noise[i] = signal.squares[i] / count**2 + signal.spread * (overdue / dt) ** 2
            signal.area[i] -= mean * dt
        if sensed.state != FROZEN:
            _follow(signal, sensed, dt)
    sensed.known, sensed.power, sensed.spread = signal.seconds > 0, signal.power, signal.spread
    signal.count, signal.times = 0, 0.0
    for i in range(3):
        sensed.usual[i] = signal.usual[i]
        signal.moment[i] = signal.squares[i] = signal.total[i] = 0.0


@helper
def _follow(signal: Signal, sensed: Sensed, dt: float) -> None:
    signal.seconds += dt
    quick, power, spread = dt / min(signal.seconds, max(priors.CORRELATION_TIME, dt)), 0.0, 0.0
    for i in range(3):
        mean = sensed.mean[i]
        signal.usual[i] += (mean - signal.usual[i]) * dt / signal.seconds
        signal.recent[i] += quick * (mean - signal.recent[i])
        power, spread = power + mean**2 / 3, spread + (mean - signal.recent[i]) ** 2 / 3
    signal.power += (power - signal.power) * dt / min(signal.seconds, priors.MEMORY)
    signal.spread += quick * (spread - signal.spread)
