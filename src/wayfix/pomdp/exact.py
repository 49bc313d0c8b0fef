"""Exact value iteration, by incremental pruning (Cassandra, Littman and Zhang, 1997)."""

import copy
from collections import deque
from collections.abc import Generator, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from wayfix.errors import InputError
from wayfix.pomdp.first_bounds import blind, rough_brackets
from wayfix.pomdp.mdp import dynamics_of
from wayfix.pomdp.model import POMDP, joint_sensor, start_beliefs
from wayfix.pomdp.pruning import advantage, prune
from wayfix.pomdp.solver import Solver
from wayfix.pomdp.stages import split
from wayfix.typedefs import Array

T = TypeVar("T")
MAX_NUMBERS = 20_000_000
ROUND_WORK = 10_000_000


class TooManyVectors(InputError):
    """A cross sum would not fit in memory."""


def transformed(model: POMDP, vectors: Array, action: int) -> Iterator[Array]:
    """For each observation, γ Σ_s' T(a, s, s') O(a, s', o) α(s') for all vectors."""
    rows = slice(action * model.states, (action + 1) * model.states)
    transitions, sensor = model.transitions[rows], model.sensor[rows].tocsc()
    for first, end in pairwise(sensor.indptr):
        likelihood = np.zeros(model.states)
        likelihood[sensor.indices[first:end]] = sensor.data[first:end]
        yield np.ascontiguousarray(model.discount * (transitions @ (vectors * likelihood).T).T)


def plans(model: POMDP, vectors: Array, action: int, tolerance: float) -> Generator[int, None, Array]:
    """The useful plans that begin with `action` and go on by `vectors`. Yields work, as `prune` does."""
    sums = model.rewards[None, :, action]
    for options in transformed(model, vectors, action):
        options = options[(yield from prune(options, tolerance))]
        if len(sums) * options.size > MAX_NUMBERS:
            raise TooManyVectors
        shifted = min(len(sums), len(options)) == 1  # adding one vector to all changes no ranking
        sums = (sums[:, None] + options).reshape(-1, model.states)
        if not shifted:
            sums = sums[(yield from prune(sums, tolerance))]
        yield 30_000
    return sums


def backup(model: POMDP, vectors: Array, tolerance: float) -> Generator[int, None, tuple[Array, Array]]:
    """The vectors and actions of one step more, too low by at most `2 * model.observations * tolerance`."""
    parts = []
    for action in range(model.actions):
        parts.append((yield from plans(model, vectors, action, tolerance)))
    union, actions = np.vstack(parts), np.repeat(np.arange(model.actions), [len(part) for part in parts])
    kept = yield from prune(np.ascontiguousarray(union), tolerance)
    return union[kept], actions[kept]


def completed(work: Generator[int, None, T]) -> T:
    """The result of `prune`, `plans` or `backup`, with no pause."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


class Exact(Solver):
    """Solves for every belief, not only those that the start leads to."""

    method = "exact"

    def __init__(self, model: POMDP, horizon: int | None, precision: float) -> None:
        self.model, self.horizon, self.precision = copy.copy(model), horizon, precision
        self.model.sensor, self.starts = joint_sensor(model), start_beliefs(model)
        self.model.observations = self.model.sensor.shape[1]
        self.lower, self.upper, self.stages = -np.inf, np.inf, []

    @property
    def is_complete(self) -> bool:
        """Whether there is a stage for each step."""
        return len(self.stages) == (self.horizon or 1)

    def _work(self) -> Iterator[None]:
        spent = 0
        try:
            for work in self._finite(self.horizon) if self.horizon else self._infinite():
                spent += work
                if spent > ROUND_WORK:
                    spent = 0
                    yield
        except TooManyVectors:
            return

    def finish(self) -> None:
        if not self.is_complete:
            raise InputError(
                f"the exact solver reached only horizon {len(self.stages)} of {self.horizon} within its limits on "
                "time and memory; give more --seconds, or use --method anytime"
            )

    def _at_start(self, vectors: Array) -> float:
        return float((self.starts @ vectors.T).max(1).sum())

    def _finite(self, horizon: int) -> Iterator[int]:
        model, vectors = self.model, np.zeros((1, self.model.states))
        prunings = 2 * model.observations * horizon
        tolerance = min(1e-9 * float(np.abs(model.rewards).max()), self.precision / prunings / 2)
        for _ in range(horizon):
            vectors, actions = yield from backup(model, vectors, tolerance)
            self.stages.insert(0, split(vectors, actions, model.vector_length))
        self.lower = self._at_start(vectors)
        self.upper = self.lower + prunings * tolerance

    def _infinite(self) -> Iterator[int]:
        model, reach = self.model, self.model.discount / (1 - self.model.discount)
        dynamics, belief = dynamics_of(model), np.empty(model.states)
        vectors = np.vstack(list({first: values for first, values, _ in blind(dynamics, self.precision)}.values()))
        self.stages = [split(vectors, np.arange(model.actions), model.vector_length)]
        ((q, gap, _),) = deque(rough_brackets(dynamics, self.precision), maxlen=1)
        self.lower, self.upper = self._at_start(vectors), self._at_start(q) + gap
        loss, gap = self.precision * (1 - model.discount) / 5, np.inf
        while gap > self.precision:
            fresh, actions = yield from backup(model, vectors, loss / (2 * model.observations))
            # How far the value rose and fell anywhere bounds all that is still to come, as it does in an MDP.
            changes = [-np.inf, -np.inf]
            for side, (these, those) in enumerate([(fresh, vectors), (vectors, fresh)]):
                for vector in these:
                    change, work = advantage(vector, those, belief)
                    changes[side] = max(changes[side], change)
                    yield work + 2000
            rise, fall = changes
            vectors, gap = fresh, reach * (rise + fall) + loss / (1 - model.discount)
            lower = self._at_start(fresh) - reach * fall
            self.upper = min(self.upper, lower + gap)
            if lower >= self.lower or gap <= self.precision:
                self.lower, self.stages = lower, [split(fresh - reach * fall, actions, model.vector_length)]
