"""Sparse beliefs, and the steps that solvers and policies take on them.

A belief is a pair of arrays: the states that are possible, and their weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from wayfix.filters.discrete.bayes import FLOOR
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import helper, lean_routine
from wayfix.typedefs import Array

signed = cast(Callable[[int | np.integer], int], np.int64)
"""In a kernel, makes an index or a constant a plain integer, so that the routines that take it compile only once."""


class SparseBelief(NamedTuple):
    states: Array
    weights: Array


class Rows(NamedTuple):
    """Compressed sparse rows. Unsigned indices spare kernels a test for negative ones."""

    first: Array
    columns: Array
    values: Array


@dataclass(frozen=True)
class Tables(Bundle):
    """A model as kernels take it. Row `action * states + state` of a table is that pair's."""

    transitions: Rows
    sensor: Rows
    rewards: Array
    """(actions, states)."""
    discount: float


def rows_of(matrix: sparse.csr_array) -> Rows:
    first, columns = (np.asarray(part, np.int32).view(np.uint32) for part in (matrix.indptr, matrix.indices))
    return Rows(first, columns, matrix.data)


def empty_rows(rows: int, entries: int) -> Rows:
    """Room for rows. Memory is taken only as it is filled."""
    return Rows(np.zeros(rows + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))


def pack(beliefs: Sequence[SparseBelief]) -> Rows:
    """Beliefs as rows."""
    first = np.cumsum([0] + [len(states) for states, _ in beliefs]).astype(np.uint32)
    return Rows(first, *(np.concatenate(part) for part in zip(*beliefs, strict=True)))


def support(belief: Array) -> SparseBelief:
    """A dense belief made sparse."""
    states = np.flatnonzero(belief).astype(np.uint32)
    return SparseBelief(states, belief[states].astype(float))


@helper
def row_of(rows: Rows, row: int) -> SparseBelief:
    low, high = rows.first[row], rows.first[row + 1]
    return SparseBelief(rows.columns[low:high], rows.values[low:high])


@lean_routine
def mass(weights: Array) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    return total


@lean_routine
def put_row(rows: Rows, row: int, belief: SparseBelief) -> bool:
    """Write a belief, scaled to sum to 1, after the rows before `row`. Returns whether there was room."""
    states, weights = belief
    at, scale = rows.first[row], 1 / mass(weights)
    if row + 1 == len(rows.first) or at + len(states) > len(rows.columns):
        return False
    for i in range(len(states)):
        rows.columns[at + i], rows.values[at + i] = states[i], max(weights[i] * scale, FLOOR)
    rows.first[row + 1] = at + len(states)
    return True


@lean_routine
def predict(transitions: Rows, belief: SparseBelief, action: int, dense: Array, reached: Array) -> int:
    """Put the belief after `action` into the zeros `dense` (states,), and list its states in `reached` (states + 1,).

    Returns their count.
    """
    first, targets, probabilities = transitions
    states, weights = belief
    base, count = np.uint64(action * len(dense)), np.uint64(0)
    for i in range(len(states)):
        row = base + states[i]
        for k in range(first[row], first[row + np.uint64(1)]):
            target, weight = targets[k], weights[i] * probabilities[k]
            reached[count] = target
            count += np.uint64((dense[target] == 0) & (weight > 0))
            dense[target] += weight
    return signed(count)


@lean_routine
def pick(weights: Array, draw: float) -> int:
    """The index under `draw`, which runs from 0 to the sum of `weights`."""
    last = 0
    for i in range(len(weights)):
        if weights[i] > 0:
            last = i
            draw -= weights[i]
            if draw < 0:
                break
    return last


@lean_routine
def sample(rows: Rows, row: int, draw: float) -> int:
    """A column of a row of probabilities, from one uniform draw."""
    columns, probabilities = row_of(rows, row)
    return signed(columns[pick(probabilities, draw)])


@lean_routine
def highest(values: Array) -> int:
    """`argmax`, which takes far longer to compile."""
    best, top = 0, values[0]
    for i in range(len(values)):
        if values[i] > top:
            best, top = i, values[i]
    return best


@lean_routine
def add_expected(q: Array, belief: SparseBelief, totals: Array) -> float:
    """Add each action's expected `q` (states, actions) to `totals` (actions,). Returns the highest total."""
    states, weights = belief
    for i in range(len(states)):
        state, weight = states[i], weights[i]
        for action in range(len(totals)):
            totals[action] += weight * q[state, action]
    return float(totals[highest(totals)])


@lean_routine
def clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0
