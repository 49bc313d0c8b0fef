"""The kernels of a policy: tracking its belief, choosing by its vectors, and simulating both."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wayfix.filters.discrete.bayes import condition
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, kernel, lean_kernel
from wayfix.pomdp.beliefs import Rows, SparseBelief, Tables, clear, highest, pick, predict, rows_of, sample, signed
from wayfix.pomdp.model import MDP, POMDP
from wayfix.pomdp.stages import Stage
from wayfix.typedefs import Array

MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class BeliefTracker(Bundle):
    """A model, and one thread's scratch arrays for its Bayes filter."""

    model: Tables
    hidden: int
    dense: Array
    belief: SparseBelief
    """Takes the result of `advance`."""
    likelihoods: Array


@dataclass(frozen=True)
class VectorTable(Bundle):
    """A policy's vectors in groups: one for each step and value of the observed variables."""

    first: Array
    actions: Array
    columns: Array
    """Each group's vectors as a matrix (hidden states, count), flat and end to end."""
    hidden: int
    observed: int


class RunPlan(NamedTuple):
    starts: Rows
    """A belief for each value of the observed variables, times its probability."""
    over: Array
    """(states,): where a run ends early."""
    steps: int


def tables_of(model: MDP) -> Tables:
    """An MDP's sensor reports the state itself."""
    if isinstance(model, POMDP):
        sensor = rows_of(model.sensor)
    else:
        first = np.arange(model.actions * model.states + 1, dtype=np.uint32)
        sensor = Rows(first, first[:-1] % np.uint32(model.states), np.ones(len(first) - 1))
    return Tables(rows_of(model.transitions), sensor, np.ascontiguousarray(model.rewards.T), model.discount)


def new_tracker(model: Tables, hidden: int) -> BeliefTracker:
    states = model.rewards.shape[1]
    belief = SparseBelief(np.empty(states + 1, np.uint32), np.empty(states))
    return BeliefTracker(model, hidden, np.zeros(states), belief, np.empty(states))


def vector_table(stages: list[Stage], observed: int) -> VectorTable:
    """Each stage must have a vector for each of the `observed` values."""
    hidden = stages[0].vectors.shape[1]
    first = np.cumsum([0, *np.concatenate([np.bincount(stage.observed) for stage in stages])])
    actions, columns = np.empty(first[-1], np.int64), np.empty(first[-1] * hidden)
    for step, stage in enumerate(stages):
        order, ends = np.argsort(stage.observed, kind="stable"), first[step * observed : (step + 1) * observed + 1]
        actions[ends[0] : ends[-1]] = stage.actions[order]
        for low, high in zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True):
            group = stage.vectors[order[low - ends[0] : high - ends[0]]] if observed > 1 else stage.vectors
            columns[low * hidden : high * hidden].reshape(hidden, -1)[:] = group.T
    return VectorTable(first, actions, columns, hidden, observed)


@lean_kernel
def advance(tracker: BeliefTracker, states: Array, weights: Array, action: int, observation: int, observed: int) -> int:
    """One step of the Bayes filter, into `tracker.belief`. Returns its length, which is 0 if the step cannot be.

    `observed` is the value of the observed variables afterwards, or -1 for any. With none given, the result is -1 if
    more than one is possible.
    """
    (reached, predicted), dense, (rows, observations, likelihoods) = tracker.belief, tracker.dense, tracker.model.sensor
    count, low, high, base = 0, len(dense), 0, action * len(dense)
    for i in range(predict(tracker.model.transitions, SparseBelief(states, weights), action, dense, reached)):
        state = reached[i]
        weight, dense[state] = dense[state], 0.0
        if observed < 0 or 0 <= state - observed * tracker.hidden < tracker.hidden:
            for k in range(rows[base + state], rows[base + state + 1]):
                if observations[k] == observation:
                    reached[count], predicted[count], tracker.likelihoods[count] = state, weight, likelihoods[k]
                    count, low, high = count + 1, min(low, state), max(high, state)
                    break
    if not condition(predicted[:count], tracker.likelihoods[:count]) > 0:
        return 0
    return count if low // tracker.hidden == high // tracker.hidden else -1


@lean_kernel
def choose(table: VectorTable, step: int, states: Array, weights: Array, scores: Array) -> tuple[int, float]:
    """The action and value of the highest vector at a belief that has one value of the observed variables."""
    observed, columns = states[0] // table.hidden, table.columns
    first = table.first[step * table.observed + observed]
    count = table.first[step * table.observed + observed + 1] - first
    origin, scores = first * table.hidden - observed * table.hidden * count, scores[:count]
    clear(scores)
    for i in range(0, len(states), 4):  # four a pass, so that each sum is loaded and stored less often
        (a, wa), (b, wb) = _term(states, weights, i, origin, count), _term(states, weights, i + 1, origin, count)
        (c, wc), (d, wd) = _term(states, weights, i + 2, origin, count), _term(states, weights, i + 3, origin, count)
        for j in range(np.uint64(count)):
            scores[j] += wa * columns[a + j] + wb * columns[b + j] + wc * columns[c + j] + wd * columns[d + j]
    best = highest(scores)
    return table.actions[first + best], scores[best]


@helper
def _term(states: Array, weights: Array, i: int, origin: int, count: int) -> tuple[np.uint64, float]:
    """Where the values of a belief's state i begin, and its weight, which is 0 past the last."""
    last = min(i, len(states) - 1)
    return np.uint64(origin + states[last] * count), weights[last] * (i == last)


@kernel
def simulate(
    tracker: BeliefTracker, table: VectorTable, plan: RunPlan, random: np.random.Generator, returns: Array
) -> bool:
    """Fill `returns` with those of some runs. False if one is too long."""
    model, scores, (starts, over, steps) = tracker.model, np.empty(len(table.actions)), plan
    last_step = (len(table.first) - 1) // table.observed - 1
    for run in range(len(returns)):
        entry, row = pick(starts.values, random.random()), 0
        while starts.first[row + 1] <= entry:
            row += 1
        low, high = starts.first[row], starts.first[row + 1]
        state, states, weights = signed(starts.columns[entry]), starts.columns[low:high], starts.values[low:high]
        returns[run], weight = 0.0, 1.0
        for step in range(steps):
            if over[state]:
                break
            if step == MAX_STEPS:
                return False
            action = choose(table, min(step, last_step), states, weights, scores)[0]
            returns[run] += weight * model.rewards[action, state]
            base, weight = action * len(over), weight * model.discount
            state = sample(model.transitions, base + state, random.random())
            observation = sample(model.sensor, base + state, random.random())
            count = advance(tracker, states, weights, action, observation, state // table.hidden)
            if count == 0:  # what happened is too unlikely for a float to hold
                break
            states, weights = tracker.belief.states[:count].copy(), tracker.belief.weights[:count].copy()
    return True
