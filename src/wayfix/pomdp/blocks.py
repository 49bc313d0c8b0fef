"""Blocks of states that no belief straddles, and the outcomes that lead from one to the next.

With mixed observability (Ong, Png, Hsu and Lee, 2010), the observed variables confine each belief to a block, so a
vector need only span that block. The blocks are found from the tables, so a flat model gains as much as one that
declares them.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from wayfix.errors import within_limit
from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import lean_kernel, lean_routine
from wayfix.pomdp.beliefs import Rows, Tables, signed
from wayfix.pomdp.meter import CALL_WORK, has_time, resume, spend
from wayfix.pomdp.model import MAX_ENTRIES
from wayfix.typedefs import Array

SEARCH_WORK_AN_ENTRY = 200
"""After some twenty passes over the tables, the search for blocks settles for those that the model declares."""
_SET = np.dtype(
    [(name, np.int32) for name in ("parent", "size", "next", "last", "queued", "next_queued")] + [("stamp", np.int64)]
)
_WITNESS = np.dtype([("stamp", np.int64), ("state", np.int64)])
_QUEUE = np.dtype([("first", np.int64), ("last", np.int64), ("stamp", np.int64)])
_OUTCOME = np.dtype([("observation", np.uint32), ("block", np.uint32), ("start", np.uint32)])


@dataclass(frozen=True)
class Blocks(Bundle):
    """The states that the start can lead to, in blocks."""

    first: Array
    """(blocks + 1,): where each block begins in `members`."""
    members: Array
    of: Array
    """(states,): each state's block."""
    place: Array
    """(states,): each state's place in its block."""
    first_outcome: Array
    """(blocks × actions + 1,): where the outcomes of each action in each block begin."""
    outcomes: Array
    """Records: an `observation`, the `block` that it leads to, and the `start` of its belief in a workspace."""


@dataclass(frozen=True)
class _Partition(Bundle):
    """Disjoint sets, and a queue of those that have grown since their successors were last merged."""

    sets: Array
    """A record for each state. `parent` is -1 until it is reached; `next` lists a set's members, from its root."""
    witnesses: Array
    """For each observation, a state that it may mean."""
    queue: Array


def find_blocks(model: Tables, starts: Rows, hidden: int, meter: Array) -> Generator[None, None, Blocks]:
    """The finest blocks such that each row of `starts` lies in one, and an action and observation lead to one.

    Each run of `hidden` states is known to be such a block.
    """
    actions, states = model.rewards.shape
    observations = int(model.sensor.columns.max()) + 1
    labels = yield from _label(model, starts, observations, meter)
    if labels is None:
        labels = np.arange(states) // hidden
    members = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :].astype(np.uint32)
    first = np.flatnonzero(np.diff(labels[members], prepend=-1, append=states))
    count, sizes = len(first) - 1, np.diff(first)
    of, place = np.zeros(states, np.uint32), np.zeros(states, np.uint32)
    of[members], place[members] = (
        np.repeat(np.arange(count), sizes),
        np.arange(len(members)) - np.repeat(first[:-1], sizes),
    )
    outcomes = np.empty(min(count * actions * observations, MAX_ENTRIES + observations), _OUTCOME)
    blocks = Blocks(first, members, of, place, np.zeros(count * actions + 1, np.int64), outcomes)
    yield from spend(meter, 40 * states)
    listed, tally = np.full(states, -1), np.zeros(observations, np.uint32)
    yield from resume(meter, count * actions, lambda done: _list_outcomes(model, blocks, listed, tally, meter, done))
    total = blocks.first_outcome.max()
    within_limit("outcomes of the actions", total, MAX_ENTRIES)
    return replace(blocks, outcomes=outcomes[:total].copy())


def _label(model: Tables, starts: Rows, observations: int, meter: Array) -> Generator[None, None, Array | None]:
    """For each state, a state of its block, or -1 if it cannot be reached. None if that takes too long to find."""
    partition = _Partition(
        np.zeros(model.rewards.shape[1], _SET), np.zeros(observations, _WITNESS), np.zeros(1, _QUEUE)
    )
    sets, queue = partition.sets, partition.queue
    roots, lasts, sizes = starts.columns[starts.first[:-1]], starts.columns[starts.first[1:] - 1], np.diff(starts.first)
    sets["parent"] = -1
    sets["parent"][starts.columns], sets["next"][starts.columns] = np.repeat(roots, sizes), np.roll(starts.columns, -1)
    sets["next"][lasts], sets["last"][roots], sets["size"][roots] = -1, lasts, sizes
    sets["queued"][roots], sets["next_queued"][roots] = 1, np.append(roots[1:], -1)
    queue["first"], queue["last"] = roots[0], roots[-1]
    limit = meter[0]["work"] + SEARCH_WORK_AN_ENTRY * (
        len(model.transitions.values) + len(model.sensor.values) + CALL_WORK
    )
    while queue[0]["first"] >= 0:
        if meter[0]["work"] > limit:
            return None
        _merge_successors(model, partition, meter)
        yield from spend(meter, CALL_WORK)
    labels = sets["parent"].copy()
    while ((roots := np.where(labels < 0, -1, labels[labels])) != labels).any():
        labels = roots
    return labels


@lean_routine
def _root(sets: Array, state: int) -> int:
    while sets[state].parent != state:
        state = sets[state].parent
    return state


@lean_routine
def _enqueue(partition: _Partition, root: int) -> None:
    """A new state goes first. Otherwise a large set would be passed over again for each step that it spreads."""
    sets, queue = partition.sets, partition.queue[0]
    if sets[root].queued:
        return
    sets[root].queued, sets[root].next_queued = 1, -1
    if queue.first < 0:
        queue.first = queue.last = root
    elif sets[root].size == 1:
        sets[root].next_queued, queue.first = queue.first, root
    else:
        sets[queue.last].next_queued, queue.last = root, root


@lean_routine
def _unite(partition: _Partition, one: int, other: int) -> None:
    sets = partition.sets
    one, other = _root(sets, one), _root(sets, other)
    if one != other:
        if sets[one].size < sets[other].size:
            one, other = other, one
        sets[sets[one].last].next, sets[one].last = other, sets[other].last
        sets[other].parent = one
        sets[one].size += sets[other].size
        _enqueue(partition, one)


@lean_kernel
def _merge_successors(model: Tables, partition: _Partition, meter: Array) -> None:
    """For each queued set and action, unite the states reached that can give the same observation.

    One that has since joined another set is taken as its root alone, so that exploring does not wait for that set.
    """
    (actions, states), sets, queue = model.rewards.shape, partition.sets, partition.queue[0]
    transitions, sensor = model.transitions, model.sensor
    while queue.first >= 0 and has_time(meter):
        root = queue.first
        queue.first, sets[root].queued = sets[root].next_queued, 0
        for action in range(actions):
            queue.stamp += 1
            state, base, work = root, action * states, 0
            while state >= 0:
                for k in range(transitions.first[base + state], transitions.first[base + state + 1]):
                    target, work = signed(transitions.columns[k]), work + 3
                    found = sets[target]
                    if found.stamp == queue.stamp:
                        continue
                    found.stamp = queue.stamp
                    if found.parent < 0:
                        found.parent, found.size, found.next, found.last = target, 1, -1, target
                        _enqueue(partition, target)
                    for m in range(sensor.first[base + target], sensor.first[base + target + 1]):
                        witness, work = partition.witnesses[sensor.columns[m]], work + 4
                        if witness.stamp != queue.stamp:
                            witness.stamp, witness.state = queue.stamp, target
                        elif found.parent != sets[witness.state].parent:
                            _unite(partition, witness.state, target)
                state = sets[state].next if sets[root].parent == root else -1
            meter[0].work += work


@lean_kernel
def _list_outcomes(model: Tables, blocks: Blocks, listed: Array, tally: Array, meter: Array, done: int) -> int:
    """Fill in the outcomes of each block and action. `listed` (states,) and `tally` (observations,) are scratch."""
    (actions, states), transitions, sensor = model.rewards.shape, model.transitions, model.sensor
    pairs = len(blocks.first_outcome) - 1
    while done < pairs and has_time(meter):
        block, base, work = done // actions, done % actions * states, 0
        first = end = blocks.first_outcome[done]
        if first > MAX_ENTRIES:
            return pairs
        for i in range(blocks.first[block], blocks.first[block + 1]):
            row = base + blocks.members[i]
            for k in range(transitions.first[row], transitions.first[row + 1]):
                target, work = transitions.columns[k], work + 2
                if listed[target] != done:
                    listed[target] = done
                    for m in range(sensor.first[base + target], sensor.first[base + target + 1]):
                        observation, work = sensor.columns[m], work + 2
                        if tally[observation] == 0:
                            blocks.outcomes[end].observation, blocks.outcomes[end].block = (
                                observation,
                                blocks.of[target],
                            )
                            end += 1
                        tally[observation] += 1
        start = 0
        for k in range(first, end):
            outcome = blocks.outcomes[k]
            outcome.start = start
            start, tally[outcome.observation] = start + tally[outcome.observation], 0
        done += 1
        blocks.first_outcome[done] = end
        meter[0].work += work
    return done
