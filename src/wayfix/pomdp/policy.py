"""A policy that tracks its belief and picks actions."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError, within_limit
from wayfix.numerics.threads import in_threads
from wayfix.pomdp import acting
from wayfix.pomdp.beliefs import SparseBelief, rows_of, support
from wayfix.pomdp.model import MDP, POMDP, distribution, start_beliefs
from wayfix.pomdp.stages import Stage, split
from wayfix.pomdp.variables import Choice, number_of
from wayfix.typedefs import Array

MAX_RUNS = 10_000_000
RUNS_A_CHUNK = 25
LAST_WEIGHT = 1e-5
"""A simulated run ends when the discount has fallen to this."""
CONFIDENCE = 0.95


class Return(NamedTuple):
    """The mean discounted reward of some simulated runs, and its 95% confidence interval."""

    mean: float
    low: float
    high: float
    runs: int


class Policy:
    """Acts by the α-vector that is highest at its belief.

    `stages` holds one pair of vectors (count, states) and their actions (count,); for a finite horizon, a pair for
    each step. If a POMDP has observed variables, the vectors may span the hidden states alone, with a third array
    for the observed value that each belongs to. For an MDP the observation is the state reached. The belief begins as
    the model's start.

    >>> policy = solve(POMDP([np.eye(2)] * 2, [np.eye(2)] * 2, rewards=np.eye(2), discount=0.5)).policy
    >>> _ = policy.update(0, 1)
    >>> policy.action()
    1
    """

    observed: list[Array]
    """For each step, the number of the observed variables' value that each vector belongs to; 0 if there are none."""

    def __init__(self, model: MDP, stages: Sequence[Sequence[ArrayLike]], *, finite: bool = False) -> None:
        self.model, self.finite = model, finite or len(stages) > 1
        self._observed_values = model.states // model.vector_length
        self._stages = [self._checked(stage) for stage in stages]
        self.stages = [(stage.vectors, stage.actions) for stage in self._stages]
        self.observed = [stage.observed for stage in self._stages]
        self.vectors, self.actions = self.stages[0]
        self.reset()

    def reset(self, belief: ArrayLike | None = None, *, observed: Choice | None = None) -> None:
        """Begin again, from `belief` (states,) or the model's start, given the `observed` variables' values."""
        states, weights = self._sparse(self.model.start if belief is None else belief)
        if observed is not None:
            kept = states // self.model.vector_length == self._observed_number(observed)
            if not kept.any():
                raise InputError(f"the belief rules out {observed}")
            states, weights = states[kept], weights[kept] / weights[kept].sum()
        self._belief, self.step = (states, weights), 0

    @property
    def belief(self) -> Array:
        """The probability of each state."""
        belief = np.zeros(self.model.states)
        np.put(belief, *self._belief)
        return belief

    def marginals(self) -> dict[str, dict[str, float]]:
        """For each state variable of a POMDPX model, by name, the probability of each value that is possible."""
        if not self.model.variables:
            raise InputError("this model has no variables; use `belief`")
        return self.model.variables.states.marginals(*self._belief)

    def action(self, belief: ArrayLike | None = None) -> int:
        """The action to take now, or at another `belief`."""
        choices = self._choices(belief)
        if len(choices) > 1:
            raise InputError(f"the action depends on {self._observed_names()}; give that by reset(observed=...)")
        return choices[0][0]

    def value(self, belief: ArrayLike | None = None) -> float:
        """The highest vector's value now, or at another `belief`; its mean, if what is observed is uncertain."""
        if isinstance(self.model, POMDP):
            return sum(value for _, value in self._choices(belief))
        states, weights = self._belief if belief is None else self._sparse(belief)
        return float(self._stages[self._stage_number()].vectors[:, states].max(axis=0) @ weights)

    def update(self, action: Choice, observation: Choice | None = None, *, observed: Choice | None = None) -> None:
        """Carry the belief through an action and its observation: each a name, a number, or a value by variable.

        `observed` gives the observed variables' new values likewise. It is needed only where they could be several.
        """
        model, tracker = self.model, self._tracker
        taken = number_of("action", action, model.action_names, model.actions)
        if isinstance(model, POMDP):
            given = 0 if observation is None and model.observations == 1 else observation
            seen = number_of("observation", given, model.observation_names, model.observations)
        else:
            seen = number_of("observation", observation, model.state_names, model.states)
        part = -1 if observed is None else self._observed_number(observed)
        count = acting.advance(tracker, *self._belief, taken, seen, part)
        if count == 0:
            what = observation if observed is None else f"{observation} with {observed}"
            raise InputError(f"observation {what} cannot follow action {action} from the present belief")
        if count < 0:
            raise InputError(f"{self._observed_names()} may now have several values; give that by observed=...")
        self._belief = tracker.belief.states[:count].copy(), tracker.belief.weights[:count].copy()
        self.step += 1

    def simulate(
        self, runs: int = 1000, *, steps: int | None = None, seed: int = 0, threads: int | None = None
    ) -> Return:
        """Act in the model from its start. Runs last `steps`, or the horizon, or until the discount falls to 1e-5."""
        from scipy.special import stdtrit

        model = self.model
        if self.finite:
            steps = min(steps or len(self.stages), len(self.stages))
        elif steps is None:
            if model.discount == 1:
                raise InputError("with discount 1, say how many steps to simulate")
            steps = int(np.log(LAST_WEIGHT) / np.log(max(model.discount, LAST_WEIGHT**2))) + 1
        if runs < 2 or steps < 1:
            raise InputError("a simulation needs at least 2 runs, of at least 1 step")
        within_limit("runs", runs, MAX_RUNS)
        # A run is over in a state that no action leaves and none rewards.
        stays = np.array([model.transitions.diagonal(-action * model.states) == 1 for action in range(model.actions)])
        plan = acting.RunPlan(rows_of(start_beliefs(model)), np.logical_and(stays.all(0), ~model.rewards.any(1)), steps)
        tables, vectors, returns = self._tracker.model, self._vectors, np.empty(runs)

        def chunk(first: int) -> None:
            tracker, random = acting.new_tracker(tables, model.vector_length), np.random.default_rng([seed, first])
            if not acting.simulate(tracker, vectors, plan, random, returns[first : first + RUNS_A_CHUNK]):
                limit = f"the limit of {acting.MAX_STEPS:,} steps"
                raise InputError(f"with discount {model.discount:.10g}, a run is past {limit}")

        in_threads(chunk, range(0, runs, RUNS_A_CHUNK), threads)
        mean = float(returns.mean())
        margin = float(stdtrit(runs - 1, (1 + CONFIDENCE) / 2) * returns.std(ddof=1) / runs**0.5)
        return Return(mean, mean - margin, mean + margin, runs)

    @cached_property
    def _tracker(self) -> acting.BeliefTracker:
        return acting.new_tracker(acting.tables_of(self.model), self.model.vector_length)

    @cached_property
    def _vectors(self) -> acting.VectorTable:
        return acting.vector_table(self._stages, self._observed_values)

    def _checked(self, given: Sequence[ArrayLike]) -> Stage:
        model, count = self.model, self._observed_values
        vectors, (actions, *observed) = np.asarray(given[0], float), (np.asarray(one, np.int64) for one in given[1:])
        length = model.vector_length if observed else model.states
        if vectors.shape != (actions.size, length) or not actions.size or not np.isfinite(vectors).all():
            raise InputError(f"a policy needs finite vectors (count, {length}), and an action for each")
        if actions.min() < 0 or actions.max() >= model.actions:
            raise InputError(f"a policy's actions must be from 0 to {model.actions - 1}")
        if not observed:
            return split(vectors, actions, model.vector_length)
        if observed[0].shape != actions.shape or not np.array_equal(np.unique(observed[0]), np.arange(count)):
            raise InputError(f"a policy needs a vector for each observed value from 0 to {count - 1}, and for no other")
        return Stage(vectors, actions, observed[0])

    def _sparse(self, belief: ArrayLike) -> SparseBelief:
        model = self.model
        return support(model.start if belief is model.start else distribution(belief, model.states, "belief"))

    def _observed_number(self, observed: Choice) -> int:
        if not (isinstance(self.model, POMDP) and self.model.variables):
            raise InputError("observed= is for a POMDP that has observed variables")
        return number_of("observed value", observed, self.model.variables.observed, self._observed_values)

    def _observed_names(self) -> str:
        assert self.model.variables
        return " and ".join(variable.name for variable in self.model.variables.observed.variables)

    def _stage_number(self) -> int:
        if self.finite and self.step >= len(self.stages):
            raise InputError(f"the policy's {len(self.stages)} steps are over; reset() begins again")
        return self.step * self.finite

    def _choices(self, belief: ArrayLike | None) -> list[tuple[int, float]]:
        """The best vector's action and value, for each value of the observed variables that the belief allows."""
        step, (states, weights) = self._stage_number(), self._belief if belief is None else self._sparse(belief)
        scores, hidden = np.empty(len(self._stages[step].actions)), self.model.vector_length
        # Only a belief that was given can have several, and its states are in order.
        if self._observed_values == 1 or states[0] // hidden == states[-1] // hidden:
            return [acting.choose(self._vectors, step, states, weights, scores)]
        cuts = np.flatnonzero(np.diff(states // hidden)) + 1
        parts = zip(np.split(states, cuts), np.split(weights, cuts), strict=True)
        return [acting.choose(self._vectors, step, *part, scores) for part in parts]
