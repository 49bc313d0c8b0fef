"""The lower bound: a search for good α-vectors, and the best controller proved from them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from wayfix.numerics.tiles import WIDTH
from wayfix.pomdp.backups import BeliefPath, Tolerances, TrialPlan, back_up, hand_over, link_up, run_trial
from wayfix.pomdp.beliefs import Rows, empty_rows, row_of
from wayfix.pomdp.controller import Controller, Evaluation
from wayfix.pomdp.meter import CALL_WORK, has_time, resume, spend
from wayfix.pomdp.outcomes import SolverWorkspace
from wayfix.pomdp.pool import VECTOR, VectorSource, best_vectors, new_pool
from wayfix.pomdp.stages import merged_rows
from wayfix.typedefs import Array

MAX_POLICY_NUMBERS, LEAST_POLICY_VECTORS = 10_000_000, 4
"""A policy is kept to this many values, unless that would leave fewer vectors."""
MAX_PATH_NUMBERS = 2_000_000
FIRST_DEPTH, MAX_DEPTH = 30, 400
"""Steps of a trial. Early ones are short, since the policy only wanders until a reward is found."""
GUIDED_TRIALS, GUIDED_SHARE = 5, 0.3
"""The MDP's policy guides the first trials wholly, and later a share of them for their first steps."""
KEPT_VISITS = 0.7
"""What is left of a vector's visits after each pruning."""
PASSED_VISITS = 0.1
"""The share of its visits that a vector passes on to those that it is linked to."""
LEAST_VISITS = 1e-6
"""A vector with less is dropped."""


class InitialBounds(NamedTuple):
    """What is known before any search."""

    q: Array
    """(states, actions): upper bounds."""
    blind_action: int
    blind: Array
    """(states,): what repeating that action is sure to earn."""
    floor: float
    """What any policy earns."""


class LowerBound:
    def __init__(
        self, space: SolverWorkspace, starts: Rows, hidden: int, initial: InitialBounds, random: np.random.Generator
    ) -> None:
        self.space, self.starts, self.hidden, self.initial, self.random = space, starts, hidden, initial, random
        self.meter, blocks = space.meter, space.blocks
        self.sizes = np.diff(blocks.first)
        blind = np.zeros(len(self.sizes), VECTOR)
        blind["block"], blind["action"] = np.arange(len(blind)), initial.blind_action
        links = blocks.outcomes["block"].astype(np.int64)
        self.pool = new_pool(blocks, [self._source(blind, initial.blind[blocks.members])], links)
        value = float((initial.blind[starts.columns] * starts.values).sum())
        self.proved = Controller(blind[:0], empty_rows(0, 0), value)
        """The best so far. With no nodes, it stands for the blind policy."""
        self.tolerances = Tolerances(0.0, 0.0, 0.0)
        self.trials = self.proved_at = self.proof_work = 0
        self.is_proving, self.kept, self.kept_at_proof = False, len(blind), len(blind)
        largest = int(self.sizes.max())
        self.path = empty_rows(MAX_DEPTH, min(MAX_DEPTH * largest, MAX_PATH_NUMBERS + FIRST_DEPTH * largest))
        self.cumulative_start = np.cumsum(starts.values)

    @property
    def work(self) -> int:
        return int(self.meter[0]["work"])

    @property
    def next_proof_work(self) -> float:
        """A guess, on the high side: the controller grows faster than the pool does."""
        return float(self.proof_work * (0.5 + max(self.kept / self.kept_at_proof, 1)))

    def at_starts(self) -> tuple[Array, Array]:
        """The pool's best vector at each start belief, and its value there, which is not yet proved."""
        count = len(self.starts.first) - 1
        vectors, values = np.empty(count, np.int64), np.empty(count)
        best_vectors(self.space, self.pool, self.starts, vectors, values)
        return vectors, values

    def explore(self) -> Iterator[None]:
        """Simulate a trial, and back up its beliefs."""
        random, self.trials = self.random, self.trials + 1
        depth = min(MAX_DEPTH, int((FIRST_DEPTH + self.trials) * (0.5 + random.random())))
        kind, guided = random.random(), int(depth ** random.random())
        guided = depth if kind < GUIDED_TRIALS / self.trials else guided if kind < GUIDED_SHARE else 0
        entry = np.searchsorted(self.cumulative_start[:-1], random.random())
        states, weights = row_of(self.starts, int(np.searchsorted(self.starts.first, entry, side="right")) - 1)
        path, size = self.path, len(states)
        path.first[1], path.columns[:size], path.values[:size] = size, states, weights / weights.sum()
        plan = TrialPlan(random.random((depth, 4)), int(self.starts.columns[entry]), guided)
        steps = run_trial(self.space, self.pool, self.initial.q, self.tolerances, plan, path)
        yield from spend(self.meter, 2 * CALL_WORK)
        yield from self.back_up(path, self.space.model.discount ** np.arange(steps))

    def back_up(self, beliefs: Rows, shares: Array) -> Iterator[None]:
        """Back up each belief, the last first. `shares` says how much each matters."""
        done = 0
        while done < len(shares):
            done = back_up(self.space, self.pool, self.initial.q, self.tolerances, BeliefPath(beliefs, shares), done)
            if done < len(shares) and has_time(self.meter):  # so it was room that ran out
                yield from self._prune()
            yield from spend(self.meter, CALL_WORK)

    def prove(self, tolerance: float) -> Iterator[None]:
        """Link the pool into a controller and evaluate it. Keep it if it is the best yet."""
        began, self.is_proving = self.work, True
        yield from self._prune()
        space, pool, blocks = self.space, self.pool, self.space.blocks
        vectors = pool.vectors[: pool.used[0]["vectors"]]
        pairs = vectors["block"] * len(space.totals) + vectors["action"]
        first = np.append(0, np.cumsum(blocks.first_outcome[pairs + 1] - blocks.first_outcome[pairs]))
        links = Rows(first, np.empty(first[-1], np.int64), np.empty(0))
        # Each vector must first hear of the beliefs that the others will pass to it.
        for share in (PASSED_VISITS, PASSED_VISITS, 0.0):
            advance = partial(link_up, space, pool, self.tolerances.cutoff, share, links)
            yield from resume(self.meter, len(vectors), advance)
        roots, estimates = self.at_starts()
        evaluation = Evaluation(space, pool, links, self.starts, roots)
        for _ in evaluation.run(self.initial.floor, tolerance):
            self._keep(evaluation.best)
            yield
        self._keep(found := evaluation.best)
        if found and found.value > estimates.sum() + tolerance:
            # Evaluation has run ahead of the backups, as it does when the discount is near 1.
            old = VectorSource(vectors, pool.values, WIDTH, pool.visits, 1.0)
            self.pool = new_pool(blocks, [old, self._source_of(found)], pool.links)
            yield from spend(self.meter, 4 * int(self.pool.used[0]["visits"]))
        self.proved_at, self.proof_work = self.work, self.work - began
        self.is_proving, self.kept_at_proof = False, self.kept

    def _keep(self, controller: Controller | None) -> None:
        if controller and controller.value > self.proved.value:
            self.proved = controller

    def _prune(self) -> Iterator[None]:
        """Keep the vectors that are still best where they were used; the most used, if the policy would be too large.

        The old pool stays whole, since the upper bound may be reading it.
        """
        pool, blocks, starts = self.pool, self.space.blocks, self.starts
        count, numbers = (int(pool.used[0][name]) for name in ("vectors", "visits"))
        vectors, replacements = pool.vectors[:count], np.empty(count, np.int64)
        yield from resume(self.meter, count, partial(hand_over, self.space, pool, self.tolerances.cutoff, replacements))
        roots = self.at_starts()[0]
        pool.visits[np.repeat(vectors["visits"][roots], np.diff(starts.first)) + blocks.place[starts.columns]] += (
            starts.values
        )
        use = np.add.reduceat(pool.visits[:numbers], vectors["visits"]).astype(float)
        use[roots] = use[: len(self.sizes)] = np.inf
        kept = np.argsort(-use, kind="stable")[: np.count_nonzero(use > LEAST_VISITS)]
        if len(kept) * self.hidden > MAX_POLICY_NUMBERS:
            rows = merged_rows(blocks, vectors[kept], self.hidden)
            row_use = np.bincount(rows, use[kept])
            room = max(MAX_POLICY_NUMBERS // self.hidden, LEAST_POLICY_VECTORS) + np.count_nonzero(np.isinf(row_use))
            kept = kept[np.isin(rows, np.argsort(-row_use, kind="stable")[:room])]
        kept.sort()
        self.kept = len(kept)
        numbering = vectors["block"].copy()
        numbering[kept] = np.arange(len(kept))
        source = VectorSource(vectors[kept], pool.values, WIDTH, pool.visits, KEPT_VISITS)
        self.pool = new_pool(blocks, [source], numbering[replacements[pool.links]])
        yield from spend(self.meter, 200_000 + 3 * numbers + 100 * count + 2 * len(pool.links))

    def _source(self, vectors: Array, values: Array) -> VectorSource:
        """Vectors that have no visits yet, whose `values` lie end to end."""
        vectors, sizes, values = vectors.copy(), self.sizes[vectors["block"]], values.astype(np.float32, copy=False)
        vectors["values"] = vectors["visits"] = np.cumsum(sizes) - sizes
        return VectorSource(vectors, values, 1, values, 0.0)

    def _source_of(self, controller: Controller) -> VectorSource:
        numbers = self.sizes[controller.nodes["block"]].sum()
        source = self._source(controller.nodes, np.full(numbers, self.initial.floor, np.float32))
        first, states, values = controller.values
        source.values[np.repeat(source.vectors["values"], np.diff(first)) + self.space.blocks.place[states]] = values
        return source
