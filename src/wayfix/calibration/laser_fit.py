"""The beam model's constants, by expectation maximization (Probabilistic Robotics, table 6.2)."""

import numpy as np

from wayfix.calibration.matched_track import CAST_SCANS, Beams, Measured, Measurements
from wayfix.models.beam import BeamParameters, beam_parameters, beam_parts
from wayfix.numerics.compiled import kernel
from wayfix.numerics.elementary import f32
from wayfix.registration.icp import INDEPENDENT_BEAMS
from wayfix.settings.localize import LaserSettings
from wayfix.typedefs import Array

WEIGHTS = ("hit_weight", "short_weight", "max_weight", "random_weight")
LEAST_WEIGHT = 0.01  # an empty building today does not promise one tomorrow
LEAST_NOISE = 0.005
LEAST_BEAMS, LEAST_TRIPLES, LEAST_SHORTS = 2000, 200, 300
DECAYS = np.geomspace(0.02, 5, 120)


def fit_laser(beams: Beams, resolution: float) -> tuple[Measurements, float]:
    """The laser's settings, from the beams that are not held out, and the metres of noise that the map adds."""
    readings, expected, range_max, near = _part(beams, resolution, held=False)
    if near < LEAST_BEAMS:
        names = (f"laser.{name}" for name in ("range_std", *WEIGHTS, "short_decay"))
        return dict.fromkeys(names, "too few beams reached a wall"), resolution

    usual = LaserSettings()
    weights, decay = np.array([getattr(usual, name) for name in WEIGHTS]), usual.short_decay
    std = 2 * max(resolution, usual.range_std)
    for _ in range(15):
        parameters = BeamParameters(*map(f32, [*weights, max(std, resolution), decay, 0]))
        shares = _parts(readings, expected, range_max, parameters)
        shares /= shares.sum(axis=0) + 1e-30
        weights = shares.mean(axis=1).clip(1e-6)
        std = float(np.sqrt(np.average((readings - expected) ** 2, weights=shares[0] * (readings < range_max))))
        decay = _decay(readings, np.minimum(expected, range_max), shares[1]) or decay

    independent = min(len(readings), INDEPENDENT_BEAMS * CAST_SCANS)
    hits, shorts = independent * weights[:2]
    weights = weights.clip(LEAST_WEIGHT)
    weights[0] = max(1 - weights[1:].sum(), LEAST_WEIGHT)
    errors = np.sqrt(weights * (1 - weights) / independent)
    found: Measurements = dict(zip(WEIGHTS, map(Measured, weights.tolist(), errors.tolist()), strict=True))
    found["short_decay"] = "too few beams were cut short"
    if shares[1].sum() > LEAST_SHORTS:  # a reading's information on an exponential's rate is its variance
        found["short_decay"] = Measured(decay, float(shorts * np.cov(readings, aweights=shares[1])) ** -0.5)
    own = _own_noise(readings, expected, (shares[0] > 0.5) & (readings < range_max))
    # Filters add the map's resolution. Where the map is rougher than that, the laser's figure has to carry the rest.
    rest = np.sqrt(max(std**2 - resolution**2, 0))
    found["range_std"] = "too few beams share a flat wall"
    if own is not None:
        value = max(own, rest, LEAST_NOISE)
        found["range_std"] = Measured(value, (std if rest > own else value) ** 2 / (value * np.sqrt(2 * hits)))
    map_std = resolution if own is None else float(np.sqrt(max(std**2 - own**2, 0)))
    return {f"laser.{name}": value for name, value in found.items()}, map_std


def held_out_likelihood(beams: Beams, laser: LaserSettings, resolution: float, map_std: float) -> float:
    """The mean log-likelihood of a held-out beam, in nats."""
    if not beams.held.any():
        return np.nan
    readings, expected, range_max, _ = _part(beams, resolution, held=True)
    parts = _parts(readings, expected, range_max, beam_parameters(laser, 0.0, map_std))
    return float(np.log(parts.sum(axis=0) + 1e-30).mean())


def _part(beams: Beams, resolution: float, *, held: bool) -> tuple[Array, Array, Array, int]:
    """Readings, expected ranges and their limits, and the count of fitted beams that end near their wall."""
    misses = beams.readings - beams.expected
    near = misses[(np.abs(misses) < max(5 * resolution, 0.3)) & (beams.readings < beams.range_max) & ~beams.held]
    depth = max(np.median(near), 0) if len(near) else 0  # a mapped surface lies inside its cells, as the filter knows
    rows = beams.held == held
    readings, expected, range_max = np.array(
        [beams.readings[rows], beams.expected[rows] + depth, beams.range_max[rows]], f32
    )
    return readings, expected, range_max, len(near)


def _own_noise(readings: Array, expected: Array, hit: Array) -> float | None:
    """From three neighbouring beams on a flat wall, whose second difference no error of pose or map touches."""
    flat = hit[:-2] & hit[1:-1] & hit[2:] & (np.abs(np.diff(expected, 2)) < 0.003)
    wiggles = np.diff(readings.astype(float), 2)[flat] / np.sqrt(6)
    if len(wiggles) < LEAST_TRIPLES:
        return None
    std = wiggles.std()
    for _ in range(5):
        std = np.sqrt(np.mean(wiggles[np.abs(wiggles) <= 3.5 * std] ** 2))
    return float(std)


def _decay(readings: Array, limits: Array, shares: Array) -> float | None:
    """The likeliest rate of an exponential that is cut off at each beam's wall; the book's formula ignores the cut."""
    some = np.flatnonzero(shares > 0.02)
    some = some[:: len(some) // 2000 + 1]
    if not len(some):
        return None
    rates = DECAYS[:, None]
    likelihoods = np.log(rates / -np.expm1(-rates * limits[some])) - rates * readings[some]
    return float(DECAYS[np.argmax(likelihoods @ shares[some])])


@kernel
def _parts(readings: Array, expected: Array, range_max: Array, parameters: BeamParameters) -> Array:
    parts = np.empty((4, len(readings)))
    hit, short, missing, random, std, decay, _ = parameters
    for i in range(len(readings)):
        model = BeamParameters(hit, short, missing, random, std, decay, range_max[i])
        parts[0, i], parts[1, i], parts[2, i], parts[3, i] = beam_parts(readings[i], expected[i], model)
    return parts
