"""One step ahead of a belief, and one step back from the vectors that follow it."""

from dataclasses import dataclass

import numpy as np

from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.numerics.tiles import ROWS_AT_ONCE
from wayfix.pomdp.beliefs import SparseBelief, Tables, predict, signed
from wayfix.pomdp.blocks import Blocks
from wayfix.pomdp.meter import new_meter
from wayfix.typedefs import Array

CACHED_STATES = 20_000
"""Past this many, one action's tables outgrow the processor's cache."""


@dataclass(frozen=True)
class SolverWorkspace(Bundle):
    """A model, and one thread's scratch arrays for it."""

    model: Tables
    blocks: Blocks
    meter: Array
    dense: Array
    """(states,), left zero."""
    reached: Array
    cursors: Array
    """For each observation: where its belief ends in `successors`, or where the vector that follows it begins."""
    successors: SparseBelief
    """The beliefs of an action's outcomes, end to end."""
    spare: SparseBelief
    """Room for any one belief."""
    compact: SparseBelief
    """A belief as `numerics.tiles` takes it."""
    totals: Array
    """(actions,)."""


def new_workspace(model: Tables, blocks: Blocks) -> SolverWorkspace:
    (actions, states), largest = model.rewards.shape, int(np.diff(blocks.first).max())
    entries = int(blocks.outcomes["start"].max()) + largest
    return SolverWorkspace(
        model=model,
        blocks=blocks,
        meter=new_meter(),
        dense=np.zeros(states),
        reached=np.empty(states + 1, np.uint32),
        cursors=np.zeros(int(blocks.outcomes["observation"].max()) + 1, np.uint64),
        successors=SparseBelief(np.empty(entries, np.uint32), np.empty(entries)),
        spare=SparseBelief(np.empty(largest, np.uint32), np.empty(largest)),
        compact=SparseBelief(np.zeros(largest + ROWS_AT_ONCE, np.int32), np.zeros(largest + ROWS_AT_ONCE, np.float32)),
        totals=np.zeros(actions),
    )


@lean_routine
def outcomes_of(space: SolverWorkspace, block: int, action: int) -> tuple[int, int]:
    """The range of `blocks.outcomes` that an action has in a block."""
    pair = block * len(space.totals) + action
    return space.blocks.first_outcome[pair], space.blocks.first_outcome[pair + 1]


@lean_routine
def branch(space: SolverWorkspace, belief: SparseBelief, action: int) -> tuple[int, int]:
    """Work out the belief after each outcome of `action`, for `successor`. Returns the range of outcomes."""
    first, last = outcomes_of(space, signed(space.blocks.of[belief.states[0]]), action)
    dense, ends, (states, weights) = space.dense, space.cursors, space.successors
    for k in range(first, last):
        ends[space.blocks.outcomes[k].observation] = space.blocks.outcomes[k].start
    count = predict(space.model.transitions, belief, action, dense, space.reached)
    rows, observations, likelihoods = space.model.sensor
    base, entries = np.uint64(action * len(dense)), 0
    for i in range(count):
        state = space.reached[i]
        weight, dense[state] = dense[state], 0.0
        for k in range(rows[base + state], rows[base + state + np.uint64(1)]):
            at = ends[observations[k]]
            states[at], weights[at], ends[observations[k]] = state, weight * likelihoods[k], at + np.uint64(1)
            entries += 1
    space.meter[0].work += 100 + 5 * (last - first) + 3 * (len(belief.states) + count) + entries
    return first, last


@lean_routine
def successor(space: SolverWorkspace, outcome: int) -> SparseBelief:
    """After `branch`: P(s', o), which is the next belief times its probability. Empty if the outcome cannot be."""
    found = space.blocks.outcomes[outcome]
    low, high = signed(found.start), signed(space.cursors[found.observation])
    return SparseBelief(space.successors.states[low:high], space.successors.weights[low:high])


@lean_routine
def expected_reward(model: Tables, belief: SparseBelief, action: int) -> float:
    total = 0.0
    for i in range(len(belief.states)):
        total += belief.weights[i] * model.rewards[action, belief.states[i]]
    return total


@lean_routine
def step_back(space: SolverWorkspace, action: int, states: Array, vectors: Array, stride: int, values: Array) -> None:
    """Fill `values` with R(s, a) + γ Σ T(a, s, s') O(a, s', o) α_o(s') at `states`.

    α_o begins in `vectors` at `space.cursors[o]`, and its values lie `stride` apart.
    """
    model, ahead, (first, targets, probabilities) = space.model, space.dense, space.model.transitions
    base, one, count, work = np.uint64(action * len(ahead)), np.uint64(1), 0, 0
    if 2 * len(states) > max(len(ahead), CACHED_STATES):  # so take the states that are reached in memory's order
        for i in range(len(states)):
            for k in range(first[base + states[i]], first[base + states[i] + one]):
                ahead[targets[k]] = 1
        for state in range(np.uint64(len(ahead))):
            if ahead[state]:
                ahead[state], entries = _on_arrival(space, base + state, space.blocks.place[state] * stride, vectors)
                space.reached[count], count, work = state, count + (ahead[state] != 0), work + entries
    for i in range(len(states)):
        total, row = 0.0, base + states[i]
        for k in range(first[row], first[row + one]):
            target, work = targets[k], work + 1
            value = ahead[target]
            if value == 0:
                value, entries = _on_arrival(space, base + target, space.blocks.place[target] * stride, vectors)
                ahead[target], space.reached[count] = value, target
                count, work = count + (value != 0), work + entries
            total += probabilities[k] * value
        values[i] = model.rewards[action, states[i]] + model.discount * total
    for i in range(count):
        ahead[space.reached[i]] = 0
    space.meter[0].work += 50 + 3 * len(states) + work


@helper
def _on_arrival(space: SolverWorkspace, row: np.uint64, place: int, vectors: Array) -> tuple[float, int]:
    """Σ O(a, s', o) α_o(s') over a row of the sensor, and how many terms that has."""
    (first, observations, likelihoods), value = space.model.sensor, 0.0
    low, high = first[row], first[row + np.uint64(1)]
    for k in range(low, high):
        value += likelihoods[k] * vectors[space.cursors[observations[k]] + np.uint64(place)]
    return value, signed(high - low)
