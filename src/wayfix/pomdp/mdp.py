"""Value iteration and policy iteration, where the state is seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wayfix.errors import within_limit
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import lean_kernel
from wayfix.pomdp.beliefs import Rows, rows_of
from wayfix.pomdp.model import MAX_ENTRIES, MDP
from wayfix.pomdp.solver import Solver
from wayfix.pomdp.stages import split
from wayfix.typedefs import Array

RUN = 32
"""Consecutive states that are swept or passed over together."""
SHORTEST_ROUND = 5_000_000
"""A round of value iteration visits this many entries, or sweeps there and back."""
SWEEPS_A_BRACKET = 20
"""A bracket costs a few sweeps, so the rounds between repeat the last one."""


class Dynamics(NamedTuple):
    transitions: sparse.csr_array
    """(actions × states, states)."""
    rewards: Array
    """(actions, states)."""
    discount: float


class Bracket(NamedTuple):
    q: Array
    """(actions, states): what its own greedy policy is sure to earn."""
    gap: float
    """How far below the optimum that may be."""
    entries: int = 0
    """Roughly how many entries of the transitions were visited since the last."""


@dataclass(frozen=True)
class _Progress(Bundle):
    values: Array
    stale: Array
    """For each run of states, whether a successor has moved."""
    drift: Array
    """How far each has moved since it last made others stale."""
    predecessors: Rows
    """For each run, those that lead to it."""


class Iteration(Solver):
    """Solves an MDP. Its vectors are Q, one for each action, and the bounds hold for every state."""

    def __init__(self, model: MDP, horizon: int | None, precision: float, *, by_policy: bool) -> None:
        self.model, self.horizon, self.precision, self.by_policy = model, horizon, precision, by_policy
        self.method = "policy-iteration" if by_policy else "value-iteration"
        self.lower, self.upper = -np.inf, np.inf

    def _work(self) -> Iterator[None]:
        dynamics = dynamics_of(self.model)
        if self.horizon:
            self._keep(backward_induction(dynamics, self.horizon), 0.0)
            return
        kept = None
        for q, gap, _ in (policy_iteration if self.by_policy else value_iteration)(dynamics, self.precision):
            if q is not kept:
                self._keep([kept := q], gap)
            yield

    def _keep(self, stages: list[Array], gap: float) -> None:
        self.stages = [split(q, np.arange(self.model.actions), self.model.states) for q in stages]
        self.lower = float((stages[0].max(0) * self.model.start).sum())
        self.upper = self.lower + gap
        if not self.horizon:  # the best reward at every step, which is tighter while values still move fast
            self.upper = min(self.upper, float(self.model.rewards.max()) / (1 - self.model.discount))


def dynamics_of(model: MDP) -> Dynamics:
    return Dynamics(model.transitions, np.ascontiguousarray(model.rewards.T), model.discount)


def action_values(model: Dynamics, values: Array) -> Array:
    """Q (actions, states): R(s, a) + γ Σ T(a, s, s') V(s')."""
    q = (model.transitions @ values).reshape(model.rewards.shape)
    q *= model.discount
    q += model.rewards
    return np.asarray(q)


def bracket(model: Dynamics, values: Array) -> Bracket:
    """MacQueen's bounds, from any values."""
    q = action_values(model, values)
    rise = q.max(0) - values
    reach = model.discount / (1 - model.discount)
    q += reach * rise.min()
    return Bracket(q, float(reach * np.ptp(rise)))


def value_iteration(model: Dynamics, precision: float) -> Iterator[Bracket]:
    """Ever better brackets, for an infinite horizon, until one is within `precision` or no value moves.

    Sweeps run in place, forwards and backwards in turn, and pass over runs of states whose successors have not
    moved: news of a goal crosses many states in a sweep, and costs nothing where it has yet to arrive.
    """
    transitions, predecessors = rows_of(model.transitions), _predecessors(model)
    states, runs, entries = model.rewards.shape[1], len(predecessors.first) - 1, model.transitions.nnz
    values = np.full(states, model.rewards.max(0).min() / (1 - model.discount))
    progress = _Progress(values, np.ones(runs, bool), np.zeros(runs), predecessors)
    least_drift, visited, per_run = precision * (1 - model.discount) / 2, 0, -(-entries // runs)
    found, bracketed_at = None, 0
    while True:
        allowed = max(SHORTEST_ROUND, 2 * entries) // per_run
        fresh = per_run * _sweeps(transitions, model.rewards, model.discount, progress, least_drift, allowed)
        visited, settled = visited + fresh, not progress.stale.any()
        if not found or settled or visited - bracketed_at >= min(bracketed_at, SWEEPS_A_BRACKET * entries):
            found, bracketed_at, fresh = bracket(model, values), visited, fresh + 2 * entries
        yield found._replace(entries=fresh)
        if found.gap <= precision or (settled and least_drift == 0):
            return
        if settled:
            progress.stale[:], least_drift = True, 0.0


def _predecessors(model: Dynamics) -> Rows:
    """For each run of states, the runs that lead to it."""
    moves, (actions, states) = model.transitions, model.rewards.shape
    rows, runs = actions * states, -(-states // RUN)
    own = np.tile(np.arange(states, dtype=np.int32) // RUN, actions)
    members = sparse.csc_array((np.ones(rows), own, np.arange(rows + 1, dtype=np.int32)), (runs, rows))
    reached = sparse.csr_array((moves.data, moves.indices // RUN, moves.indptr), (rows, runs))
    return rows_of((members.tocsr() @ reached).T.tocsr())


def policy_iteration(model: Dynamics, precision: float) -> Iterator[Bracket]:
    """A bracket for each policy of Howard's method, until one is within `precision` or cannot be improved."""
    from scipy.sparse.linalg import spsolve

    count = model.rewards.shape[1]
    states, actions = np.arange(count), model.rewards.argmax(0)
    while True:
        system = sparse.identity(count) - model.discount * model.transitions[actions * count + states]
        q, gap, _ = found = bracket(model, spsolve(system.tocsc(), model.rewards[actions, states]))
        yield found
        better = q.max(0) > q[actions, states] + 1e-13 * np.abs(q).max()
        if gap <= precision or not better.any():
            return
        actions = np.where(better, q.argmax(0), actions)


def backward_induction(model: Dynamics, horizon: int) -> list[Array]:
    """Q for each step of a finite horizon, the first step first. Both iterations come to this."""
    within_limit("states × actions × horizon", model.rewards.size * horizon, 2 * MAX_ENTRIES)
    stages = [model.rewards]
    while len(stages) < horizon:
        stages.append(action_values(model, stages[-1].max(0)))
    return stages[::-1]


@lean_kernel
def _sweeps(
    transitions: Rows, rewards: Array, discount: float, progress: _Progress, least_drift: float, allowed: int
) -> int:
    """Update about `allowed` stale runs, and return how many. One that drifts makes its predecessors stale."""
    first, targets, probabilities = transitions
    values, stale, drift, predecessors = progress.values, progress.stale, progress.drift, progress.predecessors
    count, runs, backwards, done = len(values), len(stale), False, 0
    while done < allowed or backwards:
        before = done
        for turn in range(runs):
            run = runs - 1 - turn if backwards else turn
            if not stale[run]:
                continue
            stale[run], done, moved = False, done + 1, 0.0
            low, high = run * RUN, min(count, (run + 1) * RUN)
            for step in range(high - low):
                state, best = np.uint64(high - 1 - step if backwards else low + step), -np.inf
                for action in range(len(rewards)):
                    row, ahead, stay = np.uint64(action * count) + state, 0.0, 0.0
                    for k in range(first[row], first[row + np.uint64(1)]):
                        if targets[k] == state:
                            stay = probabilities[k]
                        else:
                            ahead += probabilities[k] * values[targets[k]]
                    # Staying put is a geometric series, summed at once.
                    best = max(best, (rewards[action, state] + discount * ahead) * (1 / (1 - discount * stay)))
                moved = max(moved, abs(best - values[state]))
                values[state] = best
            drift[run] += moved
            if drift[run] > least_drift:
                drift[run] = 0
                for k in range(predecessors.first[run], predecessors.first[run + 1]):
                    stale[predecessors.columns[k]] = True
        if done == before:
            break
        backwards = not backwards
    return done
