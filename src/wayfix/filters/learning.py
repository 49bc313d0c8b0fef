"""Learn a model's noise, or any other constant, from a log by maximum likelihood."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wayfix.errors import InputError
from wayfix.numerics.threads import in_threads
from wayfix.typedefs import Array

_DIFFERENCE = 1e-3
_LONGEST_STEP = 1.0


class Learned(dict[str, float]):
    """Values by name, with their standard errors."""

    stds: dict[str, float]


def learn(
    run: Callable[..., Any],
    guess: Mapping[str, float],
    *,
    signed: Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    doubt: float = 5.0,
    clutter: float = 0.0,
    tolerance: float = 0.02,
    rounds: int = 50,
    threads: int | None = 1,
) -> Learned:
    """The values for which `run(**values)`, a Kalman filter's run over a log, finds the readings most likely.

    Values are positive, and searched by their logarithm from `start`, or else from `guess`; those named in `signed`
    take either sign, in the unit given there. A Gaussian prior about the guess, `doubt` such units wide, holds what
    the log cannot tell.
    `clutter` is the probability density of a reading that has nothing to do with the state; without it, wild readings
    pass for noise. The search ends when a round gains less log-likelihood than `tolerance`. The result is a dict, whose
    `stds` has the standard error of each signed value, and of any other's logarithm.

    This is the method of Berndt, Hall, Hall and Hausman (1974): the covariance of the readings' own gradients gives the
    curvature, so a Newton step costs one run for each value. Those runs may share `threads`.

    >>> readings = np.random.default_rng(0).normal(0, 2.0, 2000)
    >>> kf = make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1))
    >>> learned = learn(lambda std: kf.run(Readings(Sensor(matrix=1, noise=std**2), readings)), {"std": 1.0})
    >>> round(learned["std"], 1), round(learned.stds["std"], 2)
    (2.0, 0.02)
    """
    names, units, first = list(guess), signed or {}, {**guess, **(start or {})}
    if wrong := [name for name in names if name not in units and not min(guess[name], first[name]) > 0]:
        raise InputError(f"the guess for {wrong[0]} must be above zero, unless it is named in `signed`")

    def values_at(place: Array) -> dict[str, float]:
        return {
            name: float(guess[name] + units[name] * offset if name in units else guess[name] * np.exp(offset))
            for name, offset in zip(names, place, strict=True)
        }

    def terms_at(place: Array) -> Array:
        terms = run(**values_at(place)).log_likelihoods.flatten()
        return np.where(terms == 0, 0.0, np.logaddexp(terms, np.log(clutter))) if clutter else terms

    def worth(place: Array, terms: Array) -> float:
        return float(terms.sum() - 0.5 * place @ place / doubt**2)

    place = np.array([(first[n] - guess[n]) / units[n] if n in units else np.log(first[n] / guess[n]) for n in names])
    terms, prior = terms_at(place), np.eye(len(names)) / doubt**2
    curvature = prior
    for _ in range(rounds if names else 0):
        nearby = in_threads(terms_at, list(place + _DIFFERENCE * np.eye(len(names))), threads)
        scores = (np.array(nearby) - terms) / _DIFFERENCE
        gradient = scores.sum(1) - place / doubt**2
        scores = scores[:, terms != 0]
        scores -= scores.sum(1, keepdims=True) / max(1, scores.shape[1])
        direction = _bounded_step(curvature := scores @ scores.T + prior, gradient)
        # The curvature is only a guess where the model fits badly, so halve a step that fails and double one that pays.
        began = reached = worth(place, terms)
        origin, length = place, 1.0
        while 1e-3 < length <= 8:
            trial = origin + length * direction
            trial_terms = terms_at(trial)
            if worth(trial, trial_terms) > reached:
                place, terms, reached = trial, trial_terms, worth(trial, trial_terms)
                if length < 1 or reached - began < 0.6 * length * gradient @ direction:
                    break
                length *= 2
            elif length > 1:
                break
            else:
                length /= 2
        if reached - began < tolerance + 1e-6 * np.count_nonzero(terms):
            break
    learned, stds = Learned(values_at(place)), np.sqrt(np.linalg.pinv(curvature, hermitian=True).diagonal())
    learned.stds = {name: float(std * units.get(name, 1.0)) for name, std in zip(names, stds, strict=True)}
    return learned


def _bounded_step(curvature: Array, gradient: Array) -> Array:
    """Newton's step, damped as by Levenberg until it is short enough. What the log tells well keeps its whole step."""
    sizes, axes = np.linalg.eigh(curvature)
    damping, along = 0.0, gradient @ axes
    while np.abs(step := axes @ (along / (sizes.clip(1e-9) + damping))).max() > _LONGEST_STEP:
        damping = 2 * damping + sizes.clip(1e-9).min()
    return step
