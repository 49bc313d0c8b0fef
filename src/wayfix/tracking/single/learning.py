"""The constants of one object and its sensors, from their log."""

from functools import partial

import numpy as np

from wayfix.core.sightings import TrackLog
from wayfix.filters.learning import learn
from wayfix.models.tracked import FASTEST_TURN
from wayfix.settings.track import TrackSettings
from wayfix.tracking.many.frames import period_of
from wayfix.tracking.single.filter import CLUTTER, USUAL, ObjectFilter, Track, joined

LEAST_RETURNS, STRETCH, STRETCHES = 20, 500, 4
"""Learning takes at most so many stretches of so many returns."""
DOUBT = 2.0
"""The standard deviation of a constant's logarithm, before the log is seen."""
GENTLEST_MANOEUVRE = 1.0
"""What any vehicle or walker can do [m/s²]."""
FASTEST = 1000
"""No object is faster [m/s]."""
_OF_THE_MOTION = ("speed_std", "yaw_rate_std", "yaw_std")
_OF_THE_SENSORS = {False: ["lidar_std"], True: ["range_std", "bearing_std", "rate_std"]}


def constants_in_use(log: TrackLog, settings: TrackSettings) -> list[str]:
    """The names of those that the chosen model has, and the sensors that the log has."""
    names = [*_OF_THE_MOTION[: None if settings.model == "ctrv" else 1], "manoeuvre_std", "steady_time"]
    for radar, own in _OF_THE_SENSORS.items():
        rows = log.radar == radar
        names += [name for name, values in zip(own, log.values.T, strict=False) if (rows & (values == values)).any()]
    return names + ["rate_lag"] * ("rate_std" in names)


def learn_constants(log: TrackLog, settings: TrackSettings) -> dict[str, float]:
    """The most likely values of the constants that the settings leave out, from stretches spread over the log."""
    usual = {name: getattr(USUAL, name) for name in constants_in_use(log, settings) if getattr(settings, name) is None}
    fixes = np.flatnonzero(log.is_fix)
    if len(fixes) < LEAST_RETURNS or not usual or not settings.learn:
        return {}
    stretches = [fixes]
    if len(fixes) > STRETCHES * STRETCH:
        stretches = [fixes[at : at + STRETCH] for at in np.linspace(0, len(fixes) - STRETCH, STRETCHES, dtype=int)]
    parts = [log[rows] for rows in stretches]
    speed = max(USUAL.start_speed_std, *(float(f"{_rough_speed(part):.1g}") for part in parts))
    start = {} if settings.start_speed_std else {"start_speed_std": speed}

    def run(**constants: float) -> Track:
        follower = ObjectFilter(settings, **_bounded(constants), **start)
        return joined([piece for part in parts for piece in follower.unbroken(part)])

    def fit(constants: dict[str, float]) -> float:
        return float(np.maximum(run(**constants).log_likelihoods, np.log(CLUTTER)).sum())

    # With far too little noise every return is clutter, and the likelihood does not point the way.
    *gentle, agile = ({name: own.get(name, usual[name]) for name in usual} for own in _guesses(parts[0]))
    first = max(gentle, key=fit)
    prior = first | {name: usual[name] for name in (*_OF_THE_MOTION, "steady_time") if name in usual}
    # A rate that is averaged over a frame lags by half of one.
    units = {"rate_lag": period_of(np.unique(parts[0].t[parts[0].radar])) / 2 / DOUBT}
    search = partial(learn, run, prior, signed=units, doubt=DOUBT, clutter=CLUTTER, tolerance=1.0)
    # A noisy sensor and an agile object explain the same scatter, so the likelihood may have a peak for each.
    best = search(start=max((search(start=one, rounds=1) for one in (first, agile)), key=fit))
    return {name: float(f"{value:.3g}") for name, value in _bounded(best).items()} | start


def _guesses(log: TrackLog) -> list[dict[str, float]]:
    """The usual constants; then a usual, a calm and an agile object, under the noise that the returns show."""
    scatter, factor = _scatter(log), float(np.exp(DOUBT))
    calm = {name: getattr(USUAL, name) / factor**2 for name in _OF_THE_MOTION}
    calm["steady_time"] = USUAL.steady_time * factor**2
    agile = {"speed_std": USUAL.speed_std * factor, "rate_std": scatter.get("rate_std", USUAL.rate_std) / factor}
    return [{}, scatter, scatter | calm, scatter | agile]


def _rough_speed(log: TrackLog) -> float:
    """At the start of 20 or more fixes, by medians, which neither noise nor wild returns throw far."""
    lag = max(5, min(len(log) // 10, 30))
    moved, waited = (values[lag : 4 * lag] - values[: 3 * lag] for values in (log.positions(), log.t))
    return float(min(np.median(np.hypot(*moved.T)) / max(np.median(waited), 1e-6), FASTEST))


def _scatter(log: TrackLog) -> dict[str, float]:
    """Each sensor's noise, or more, from its second differences. Smooth motion leaves those near zero."""
    found = {}
    for radar, names in _OF_THE_SENSORS.items():
        for name, bends in zip(names, np.abs(np.diff(log.values[log.radar == radar], 2, axis=0)).T, strict=False):
            if np.isfinite(bends).sum() > 5 and (usual := np.nanmedian(bends)) > 0:
                found[name] = float(usual / (0.6745 * np.sqrt(6)))
    return found


def _bounded(constants: dict[str, float]) -> dict[str, float]:
    """Calm stretches do not rule out a manoeuvre, and a state that spins has a velocity that means nothing."""
    bounds = {"manoeuvre_std": partial(np.hypot, GENTLEST_MANOEUVRE), "yaw_rate_std": partial(min, FASTEST_TURN)}
    return {name: float(bounds.get(name, float)(value)) for name, value in constants.items()}
