"""The default solver of POMDPs, which works on a lower and an upper bound at once."""

from collections.abc import Iterator

import numpy as np

from wayfix.numerics.threads import in_threads
from wayfix.pomdp.backups import Tolerances
from wayfix.pomdp.beliefs import Rows, Tables, rows_of
from wayfix.pomdp.blocks import find_blocks
from wayfix.pomdp.first_bounds import blind, rough_brackets
from wayfix.pomdp.horizon import Unrolled
from wayfix.pomdp.lower import InitialBounds, LowerBound
from wayfix.pomdp.mdp import dynamics_of
from wayfix.pomdp.meter import new_meter, spend
from wayfix.pomdp.model import POMDP, joint_sensor, start_beliefs
from wayfix.pomdp.outcomes import new_workspace
from wayfix.pomdp.pool import snapshot
from wayfix.pomdp.solver import Solver
from wayfix.pomdp.stages import best_at, split, with_nodes
from wayfix.pomdp.upper import Guidance, UpperBound
from wayfix.typedefs import Array

FIRST_ROUND, LONGEST_ROUND = 1_000_000, 30_000_000
"""Work. Round n does n times the first, so that it is short beside the time gone by."""
COARSE, FINE = 0.01, 0.001
"""Shares of the gap: an error that is made once, and one that adds up over many steps."""
SETTLING_ROUNDS = 30
"""After these the lower bound's tolerances shrink, so that a loose upper bound does not keep it coarse for ever."""
SEARCH_PER_PROOF = 3
"""Between proofs, the search does this many times the work of the last, and at least this part of all so far."""
PATHS_A_ROUND = 4
"""How many of its trials the upper bound offers to the lower."""
OWN_TRIALS = 3
"""The lower bound does this many times more work on its own trials than on those."""


class Anytime(Solver):
    """One side raises a lower bound while the other lowers an upper bound, each on its own thread.

    In a round, neither writes what the other reads, so the result is the same on one thread.
    """

    method, usual_seconds = "anytime", 10.0
    above: UpperBound
    offset: float
    """The search is in float32, so it works on values less this one, which is the best blind policy's."""
    span: float
    """Of the values that matter."""
    open_gap: float
    """Between the upper bound and what the search has found, proved or not."""
    gap: float
    """The same, but never so small that tolerances in proportion to it would be in vain."""

    def __init__(self, model: POMDP, horizon: int | None, precision: float, *, seed: int, threads: int | None) -> None:
        self.precision, self.seed, self.threads = precision, seed, threads
        self.unrolled = Unrolled(model, horizon) if horizon else None
        self.model = model = self.unrolled.model if self.unrolled else model
        self.floor, self.upper = (
            float(reward) / (1 - model.discount) for reward in (model.rewards.min(), model.rewards.max())
        )
        self.lower = self.floor
        self.blind_action, self.blind = 0, np.full(model.states, self.floor)
        self.round = self.allowed = 0
        self.proof_wanted = False
        self.below: LowerBound | None = None
        self.paths: list[Rows] = []
        self.new_paths: list[Rows] = []

    def _work(self) -> Iterator[None]:
        meter = new_meter()
        self._begin_round(meter)
        for _ in self._prepare(meter):
            yield
            self._begin_round(meter)
        below, above = self.below, self.above
        assert below
        sides = [self._raise_lower(below), self._reduce_upper(above)]
        below.meter[0] = above.meter[0] = meter[0]
        while self.upper - self.lower > self.precision:
            self._exchange_bounds(below, above)
            if below.is_proving and not below.proof_work:  # until the first proof ends, there is no policy to save
                above.meter["work"] = self.allowed
            ended = in_threads(lambda side: next(side, True), sides, self.threads)
            self.lower = below.proved.value + self.offset
            self.upper = min(self.upper, float(above.start_values.sum()) + self.offset)
            if all(ended):
                return
            yield
            self._begin_round(below.meter, above.meter)

    def last_proof_share(self) -> float | None:
        below = self.below
        if not below or below.is_proving or 2 * (below.work - below.proved_at) < below.proof_work:
            return None
        return min(below.next_proof_work / below.work, 2.0)  # so that a third of the time, at least, goes to search

    def begin_last_proof(self) -> None:
        self.proof_wanted = True

    def finish(self) -> None:
        stage = split(self.blind[None], np.array([self.blind_action]), self.model.vector_length)
        if self.below:
            nodes, values, _ = self.below.proved
            values = values._replace(values=values.values + self.offset)
            # Any lower floor will do, and a whole number is short in a file.
            stage = with_nodes(stage, self.below.space.blocks, nodes, values, float(np.floor(self.floor)))
        # A proof that is cut short may have done better by another vector than the one that it began from.
        self.lower = max(self.lower, float(best_at(stage, self.model.start)[1].sum()))
        self.stages = self.unrolled.stages(stage) if self.unrolled else [stage]

    def _begin_round(self, *meters: Array) -> None:
        self.round += 1
        self.allowed += min(FIRST_ROUND * self.round, LONGEST_ROUND)
        for meter in meters:
            meter["until"] = self.allowed

    def _prepare(self, meter: Array) -> Iterator[None]:
        """Find the first bounds and the blocks. Each step leaves bounds that hold, since a large model takes rounds."""
        model, starts = self.model, start_beliefs(self.model)
        dynamics = dynamics_of(model)
        for first, values, work in blind(dynamics, self.precision):
            at_start = (values * model.start).sum(1)
            if at_start.max() >= self.lower:
                best = int(at_start.argmax())
                self.blind_action, self.blind, self.lower = first + best, values[best].copy(), float(at_start[best])
            yield from spend(meter, work)
        for q, gap, entries in rough_brackets(dynamics, self.precision):
            at_start = np.add.reduceat(q[:, starts.indices] * starts.data, starts.indptr[:-1], axis=1)
            self.upper = min(self.upper, float(at_start.max(0).sum()) + gap)
            yield from spend(meter, 2 * entries)
        self.span = max(float(q.max() + gap - self.blind.min()), 1e-30)
        self.offset = offset = self.lower
        rewards = dynamics.rewards - offset * (1 - model.discount)
        tables = Tables(rows_of(model.transitions), rows_of(joint_sensor(model)), rewards, model.discount)
        q = np.subtract(q.T, offset - gap, order="C")
        initial = InitialBounds(q, self.blind_action, self.blind - offset, self.floor - offset)
        yield from spend(meter, 10 * q.size)
        blocks = yield from find_blocks(tables, rows_of(starts), model.vector_length, meter)
        self.block_sizes = np.diff(blocks.first)
        lower_random, upper_random = np.random.default_rng(self.seed).spawn(2)
        self.above = UpperBound(new_workspace(tables, blocks), starts, q, upper_random)
        self.below = LowerBound(
            new_workspace(tables, blocks), rows_of(starts), model.vector_length, initial, lower_random
        )

    def _exchange_bounds(self, below: LowerBound, above: UpperBound) -> None:
        """Between rounds, tell each side of the other, and set tolerances in proportion to the gap that is left."""
        estimates = below.at_starts()[1]
        self.open_gap = float(above.start_values.sum() - estimates.sum())
        self.gap = gap = max(self.open_gap, self.precision / 2, 1e-12 * self.span)
        scale, step_share = gap * min(SETTLING_ROUNDS / self.round, 1), 1 - self.model.discount
        below.tolerances = Tolerances(FINE * scale / self.span, self._least_gain(scale), 2 * COARSE * scale)
        above.guidance = Guidance(
            snapshot(below.pool), estimates, below.tolerances.cutoff, gap, COARSE * gap * step_share
        )
        self.paths, self.new_paths = self.new_paths or self.paths, []

    def _least_gain(self, scale: float) -> float:
        return FINE * scale * (1 - self.model.discount)

    def _prove(self, below: LowerBound) -> Iterator[None]:
        yield from below.prove(COARSE * min(self.gap, COARSE * self.span))
        self.proof_wanted = False

    def _raise_lower(self, below: LowerBound) -> Iterator[None]:
        began = below.proved_at = below.work
        on_paths = 0
        while True:
            due = max(SEARCH_PER_PROOF * below.proof_work, (below.proved_at - began) // SEARCH_PER_PROOF)
            due = below.proof_work if self.open_gap <= self.precision else due
            if self.proof_wanted or below.work - below.proved_at > due:
                yield from self._prove(below)
            elif self.paths and (OWN_TRIALS + 1) * on_paths <= below.work - began:
                # The upper bound's trials find less for their cost, but they alone are sure to miss nothing.
                path, on_paths = self.paths.pop(), on_paths - below.work
                yield from below.back_up(path, self.model.discount ** np.arange(len(path.first) - 1) / OWN_TRIALS)
                on_paths += below.work
            else:
                yield from below.explore()

    def _reduce_upper(self, above: UpperBound) -> Iterator[None]:
        yield from above.inform()
        while True:
            if path := (yield from above.trial(len(self.new_paths) < PATHS_A_ROUND)):
                self.new_paths.append(path)
