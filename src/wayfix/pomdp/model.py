"""Markov decision processes, seen in full or through a sensor."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from wayfix.errors import InputError, within_limit
from wayfix.numerics.arrays import as_numbers
from wayfix.pomdp.variables import Factoring
from wayfix.typedefs import Array

MAX_STATES = 4_000_000
MAX_ACTIONS = 10_000
MAX_OBSERVATIONS = 100_000
MAX_ROWS = 20_000_000
MAX_ENTRIES = 50_000_000
MAX_REWARD = 1e18
ROUNDING, ROUNDING_AN_ENTRY, MOST_ROUNDING = 1e-4, 5e-6, 0.02
"""How far a row may miss 1: files round each entry to five decimals."""
Names = Sequence[str] | None
Matrices: TypeAlias = Array | Sequence[ArrayLike | sparse.sparray] | sparse.sparray


def check_sizes(where: str, states: int, actions: int, observations: int = 1) -> None:
    """Refuse a model past the stated limits."""
    within_limit(f"{where}: states", states, MAX_STATES)
    within_limit(f"{where}: actions", actions, MAX_ACTIONS)
    within_limit(f"{where}: observations", observations, MAX_OBSERVATIONS)
    within_limit(f"{where}: states × actions", states * actions, MAX_ROWS)
    within_limit(f"{where}: observations × actions", observations * actions, MAX_ROWS)


def stochastic(rows: sparse.csr_array, describe: Callable[[int], str]) -> sparse.csr_array:
    """`rows`, scaled in place to sum to 1. A row off by more than rounding in the fifth decimal is an error."""
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if (bad := np.flatnonzero(~(rows.data > 0))).size:
        row = int(np.searchsorted(rows.indptr, bad[0], side="right")) - 1
        raise InputError(f"{describe(row)} holds {rows.data[bad[0]]:g}, which is not a probability")
    sums, counts = rows @ np.ones(rows.shape[1]), np.diff(rows.indptr)
    inexact = (sums < 1 - 1e-13) | (sums > 1 + 1e-13)
    if inexact.any():
        allowed = np.minimum(ROUNDING + ROUNDING_AN_ENTRY * counts, MOST_ROUNDING)
        if (bad := np.flatnonzero(np.abs(sums - 1) > allowed)).size:
            raise InputError(f"{describe(int(bad[0]))} sums to {sums[bad[0]]:.6g}, not 1")
        rows.data /= np.repeat(np.where(inexact, sums, 1.0), counts)
    return rows


def distribution(given: ArrayLike, states: int, what: str) -> Array:
    """`given` as probabilities (states,) that sum to 1."""
    values = as_numbers(given, what)
    if values.shape != (states,):
        raise InputError(f"{what} must have shape ({states},), not {values.shape}")
    return np.asarray(stochastic(sparse.csr_array(values[None]), lambda _: what).toarray()[0])


class MDP:
    """A decision process whose state is seen.

    `transitions[a][s, s']` is the probability of reaching s' from s by action a: an array (actions, states, states),
    or a list of matrices, dense or sparse. `rewards` has shape (states, actions), or (actions, states, states) where
    it depends on the state reached. With `cost` they are costs, which the model keeps negated, as rewards. `start`
    is a probability for each state; uniform if not given.

    >>> stay_or_swap = MDP([np.eye(2), 1 - np.eye(2)], rewards=[[0, 0], [1, 0]], discount=0.5, start=[1, 0])
    >>> round(solve(stay_or_swap).lower_bound, 2)
    1.0
    """

    transitions: sparse.csr_array
    """(actions × states, states): row `a * states + s` is where action a leads from state s."""
    rewards: Array
    """(states, actions): the expected reward of a step."""
    variables: Factoring | None = None
    """For a model from a POMDPX file: its `observed`, `hidden`, `actions` and `observations` variables."""
    vector_length: int
    """How many values a policy's vector has: one for each state, or only each hidden one if a part is observed."""

    def __init__(
        self,
        transitions: Matrices,
        rewards: ArrayLike,
        discount: float,
        *,
        start: ArrayLike | None = None,
        state_names: Names = None,
        action_names: Names = None,
        cost: bool = False,
    ) -> None:
        rows = _stacked(transitions, "transitions")
        self.states = self.vector_length = states = int(rows.shape[1])
        self.actions = actions = int(rows.shape[0]) // states
        if rows.shape[0] != actions * states or (not sparse.issparse(transitions) and len(transitions) != actions):
            raise InputError("transitions must have shape (actions, states, states)")
        check_sizes("model", states, actions)
        self.state_names = _names(state_names, states, "state_names")
        self.action_names = _names(action_names, actions, "action_names")
        self.transitions = stochastic(rows, lambda row: f"transitions[{row // states}][{row % states}]")
        if not 0 <= discount <= 1:
            raise InputError(f"discount must be from 0 to 1, not {discount}")
        self.discount, self.cost = float(discount), cost
        self.start = np.full(states, 1 / states) if start is None else distribution(start, states, "start")
        given = as_numbers(rewards, "rewards")
        if given.shape == (actions, states, states):
            given = self.transitions.multiply(given.reshape(-1, states)).sum(1).reshape(actions, states).T
        if given.shape != (states, actions):
            raise InputError(f"rewards must have shape (states, actions) = {(states, actions)}, not {given.shape}")
        if not -MAX_REWARD <= given.min() <= given.max() <= MAX_REWARD:
            raise InputError(f"rewards must be finite, and within ±{MAX_REWARD:g}")
        self.rewards = np.array(0.0 - given if cost else given, order="F")

    def action_name(self, action: int) -> str:
        """Its name, or its number as text."""
        return self.action_names[action] if self.action_names else str(action)

    def state_name(self, state: int) -> str:
        """Its name, or its number as text."""
        return self.state_names[state] if self.state_names else str(state)


class POMDP(MDP):
    """A decision process whose state is hidden.

    `sensor[a][s', o]` is the probability of observation o once action a has led to state s': an array (actions,
    states, observations), or a list of matrices, dense or sparse. The rest is as for `MDP`.

    >>> guess = POMDP([np.eye(2)] * 2, [np.eye(2)] * 2, rewards=np.eye(2), discount=0.5)
    >>> round(solve(guess).lower_bound, 2)  # the first guess is blind, and the rest are right
    1.5
    """

    sensor: sparse.csr_array
    """(actions × states, observations), laid out as `transitions` is."""

    def __init__(
        self,
        transitions: Matrices,
        sensor: Matrices,
        rewards: ArrayLike,
        discount: float,
        *,
        start: ArrayLike | None = None,
        state_names: Names = None,
        action_names: Names = None,
        observation_names: Names = None,
        cost: bool = False,
    ) -> None:
        super().__init__(
            transitions, rewards, discount, start=start, state_names=state_names, action_names=action_names, cost=cost
        )
        rows, states = _stacked(sensor, "sensor"), self.states
        if rows.shape[0] != self.actions * states or (not sparse.issparse(sensor) and len(sensor) != self.actions):
            raise InputError(f"sensor must have shape ({self.actions} actions, {states} states, observations)")
        self.observations = int(rows.shape[1])
        check_sizes("model", states, self.actions, self.observations)
        self.observation_names = _names(observation_names, self.observations, "observation_names")
        self.sensor = stochastic(rows, lambda row: f"sensor[{row // states}][{row % states}]")


def factored(
    variables: Factoring,
    transitions: sparse.csr_array,
    sensor: sparse.csr_array | None,
    rewards: Array,
    discount: float,
    start: Array | None,
) -> MDP:
    """A model that takes over these flat tables of its `variables`. With no `sensor` it is an MDP."""
    if sensor is None:
        model = MDP(_Given(transitions), rewards, discount, start=start)
    else:
        model = POMDP(_Given(transitions), _Given(sensor), rewards, discount, start=start)
        model.vector_length, model.observation_names = len(variables.hidden), variables.observations
    model.variables, model.state_names, model.action_names = variables, variables.states, variables.actions
    return model


class _Given(sparse.csr_array):
    """A stack of matrices that no one else holds, so it needs no copy."""


def joint_sensor(model: POMDP) -> sparse.csr_array:
    """The sensor, with the observed variables as part of the observation: column `observed * observations + o`."""
    sensor = model.sensor
    if not model.variables or len(model.variables.observed) == 1:
        return sensor
    count = len(model.variables.observed)
    shifts = np.arange(sensor.shape[0] // model.vector_length, dtype=np.int32) % count * model.observations
    columns = np.repeat(shifts, np.diff(sensor.indptr[:: model.vector_length])) + sensor.indices
    return sparse.csr_array((sensor.data, columns, sensor.indptr), (sensor.shape[0], count * model.observations))


def start_beliefs(model: MDP) -> sparse.csr_array:
    """A row for each value of the observed variables that the start allows: its belief, times its probability.

    In an MDP, the whole state is observed.
    """
    states, hidden = np.flatnonzero(model.start), model.vector_length if isinstance(model, POMDP) else 1
    first = np.flatnonzero(np.diff(states // hidden, prepend=-1, append=model.states))
    return sparse.csr_array((model.start[states], states, first), (len(first) - 1, model.states))


def _stacked(matrices: Matrices, what: str) -> sparse.csr_array:
    """A copy of one matrix for each action, stacked. A lone sparse matrix is such a stack already."""
    if isinstance(matrices, _Given):
        return sparse.csr_array(matrices)
    fault = InputError(f"{what} must hold one matrix of numbers for each action, all of one shape")
    try:
        given = [matrices] if sparse.issparse(matrices) else matrices
        parts = [
            sparse.csr_array(one if sparse.issparse(one) else np.asarray(one, float), dtype=float) for one in given
        ]
    except (TypeError, ValueError):
        raise fault from None
    if len({part.shape for part in parts}) != 1 or parts[0].ndim != 2 or 0 in parts[0].shape:
        raise fault
    within_limit(f"nonzero entries of {what}", sum(part.nnz for part in parts), MAX_ENTRIES)
    rows = sparse.vstack(parts, format="csr") if len(parts) > 1 else parts[0].copy()
    rows.indices, rows.indptr = rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.int32, copy=False)
    return rows


def _names(given: Names, count: int, what: str) -> Names:
    if given is None:
        return None
    names = tuple(map(str, given))
    if len(names) != count or len(set(names)) != count:
        raise InputError(f"{what} must be {count} different names")
    return names
