"""Upper bounds on Q at chosen beliefs, and what they imply between them.

Q* is convex. So for a belief b = Σ cᵢ bᵢ + r, Q*(b, a) ≤ Σ cᵢ Q(bᵢ, a) + Σ r(s) Q(s, a), whichever shares cᵢ are
chosen. The sawtooth rule takes the best one point; here it is applied again to what that point leaves.
"""

from dataclasses import dataclass, replace

import numpy as np

from wayfix.numerics.bundle import Bundle
from wayfix.numerics.compiled import lean_kernel, lean_routine
from wayfix.pomdp.beliefs import (
    Rows,
    SparseBelief,
    add_expected,
    clear,
    empty_rows,
    highest,
    mass,
    put_row,
    row_of,
    signed,
)
from wayfix.typedefs import Array

MAX_NUMBERS = 6_000_000
"""In the points' beliefs, and again in their bounds."""
NEARLY_FULL = 0.9
"""The share of those at which the less used points are dropped."""
MAX_POINTS_USED = 4
"""The most points that one bound draws on."""
LEAST_FURTHER_GAIN = 0.05
"""A further point must gain this share of what the one before it did."""
_POINT = np.dtype([("depth", float), ("rank", float), ("uses", float), ("next", np.int64), ("key", np.uint64)])


@dataclass(frozen=True)
class Points(Bundle):
    corners: Array
    """(states, actions): bounds on Q where the state is known."""
    beliefs: Rows
    """Each with its likeliest state first."""
    q: Array
    """(room, actions)."""
    records: Array
    """`depth` is how far a point's bound lies below that of the corners. `next` is a point with the same likeliest
    state, or -1. `rank` is the most that it or any after it can gain for a unit of that state. `uses` sums
    the trials that came to it, and the shares that bounds drew from it."""
    heads: Array
    """(states,): the first of the points whose likeliest state this is, or -1."""
    slots: Array
    """A hash table of the points, by their `key`. It is never more than half full."""
    count: Array
    """(1,)."""
    rest: Array
    """(states,) scratch, left zero."""
    left: Array
    """(states,) scratch."""
    meter: Array


def new_points(corners: Array, meter: Array) -> Points:
    states, actions = corners.shape
    room = MAX_NUMBERS // (actions + _POINT.itemsize // 4)
    return Points(
        corners=corners,
        beliefs=empty_rows(room, max(MAX_NUMBERS, 4 * states)),
        q=np.empty((room, actions)),
        records=np.empty(room, _POINT),
        heads=np.full(states, -1, np.int32),
        slots=np.full(2, -1, np.int32),
        count=np.zeros(1, np.int64),
        rest=np.zeros(states),
        left=np.empty(states),
        meter=meter,
    )


@lean_routine
def _key(belief: SparseBelief) -> np.uint64:
    """A hash of a belief of any total weight. It is a sum, since the order of states depends on the path."""
    states, weights = belief
    key, scale = np.uint64(0), 1 / mass(weights)
    for i in range(len(states)):
        # Rounding is relative: a point is of no use at a belief that gives any state a much smaller share.
        rounded = (np.float64(weights[i] * scale).view(np.uint64) + np.uint64(1234567)) >> np.uint64(22)
        # SplitMix64's steps: with fewer, beliefs that are alike in form often sum to the same key.
        mixed = np.uint64(states[i]) * np.uint64(0x9E3779B97F4A7C15) + rounded
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        key += mixed ^ (mixed >> np.uint64(31))
    return key


@lean_routine
def _slot(slots: Array, records: Array, key: np.uint64) -> int:
    """Where a key is, or would go."""
    slot = signed(key >> np.uint64(20)) % len(slots)
    while slots[slot] >= 0 and records[slots[slot]].key != key:
        slot = (slot + 1) % len(slots)
    return int(slot)


@lean_routine
def _best_point(points: Points, states: Array, gain: float) -> tuple[int, float]:
    """The point that lowers the bound most at `points.rest`, by more than `gain`, and how much; or -1."""
    (first, members, weights), rest = points.beliefs, points.rest
    chosen, work = -1, len(states)
    for i in range(len(states)):
        point = signed(points.heads[states[i]])
        while point >= 0 and rest[states[i]] * points.records[point].rank > gain:
            depth, share, k, end = points.records[point].depth, np.inf, np.uint64(first[point]), first[point + 1]
            while k < end and share * depth > gain:
                share = min(share, rest[members[k]] / weights[k])
                k, work = k + np.uint64(1), work + 1
            if share * depth > gain:
                chosen, gain = point, share * depth
            point, work = points.records[point].next, work + 6
    points.meter[0].work += work
    return chosen, gain


@lean_routine
def _interpolate(points: Points, belief: SparseBelief, point: int, least_gain: float, q: Array) -> float:
    """Fill `q` from `point`, or if that is -1 from the best points that gain enough; then from the corners."""
    (states, weights), rest, search = belief, points.rest, point < 0
    clear(q)
    for i in range(len(states)):
        rest[states[i]] = weights[i]
    for _ in range(MAX_POINTS_USED if search else 1):
        if search:
            point, gain = _best_point(points, states, least_gain)
            least_gain = max(least_gain, LEAST_FURTHER_GAIN * gain)
        if point < 0:
            break
        share, (members, parts) = np.inf, row_of(points.beliefs, point)
        for k in range(len(members)):
            share = min(share, rest[members[k]] / parts[k])
        for k in range(len(members)):
            rest[members[k]] = max(rest[members[k]] - share * parts[k], 0.0)
        for action in range(len(q)):
            q[action] += share * points.q[point, action]
        points.records[point].uses += share
        points.meter[0].work += 2 * len(members)
    for i in range(len(states)):
        points.left[i], rest[states[i]] = rest[states[i]], 0.0
    points.meter[0].work += 100 + len(states) * (4 + len(q) // 4)
    return add_expected(points.corners, SparseBelief(states, points.left), q)


@lean_routine
def bound(points: Points, belief: SparseBelief, least_gain: float, scratch: Array) -> float:
    """An upper bound on the value at a belief, times its total weight. `scratch` has a place for each action."""
    value = _interpolate(points, belief, signed(-1), least_gain, scratch)
    # The search is greedy, and may pass over a point at this very belief.
    own = signed(points.slots[_slot(points.slots, points.records, _key(belief))])
    return value if own < 0 else min(value, _interpolate(points, belief, own, 0.0, scratch))


@lean_routine
def find_or_add(points: Points, belief: SparseBelief) -> int:
    """The point at this belief, to within rounding; a new one if there is none; -1 if there is no room."""
    key, point = _key(belief), points.count[0]
    slot = _slot(points.slots, points.records, key)
    if points.slots[slot] >= 0 or 2 * point >= len(points.slots) or not put_row(points.beliefs, point, belief):
        return signed(points.slots[slot])
    states, weights = own = row_of(points.beliefs, point)
    top = highest(weights)
    states[0], states[top], weights[0], weights[top] = states[top], states[0], weights[top], weights[0]
    _interpolate(points, own, signed(-1), 0.0, points.q[point])
    record = points.records[point]
    record.depth, record.rank, record.next, record.key = 0.0, np.inf, points.heads[states[0]], key
    record.uses = 0.0
    points.heads[states[0]] = points.slots[slot] = point
    points.count[0] += 1
    return int(point)


@lean_routine
def refresh(points: Points, point: int, scratch: Array) -> None:
    """After a change to a point's bounds or the corners', keep the lower of the two, and measure the point's depth."""
    belief, q = row_of(points.beliefs, point), points.q[point]
    clear(scratch)
    above, is_corner = add_expected(points.corners, belief, scratch), len(belief.states) == 1
    for action in range(len(q)):
        q[action] = min(q[action], scratch[action])
        if is_corner:
            points.corners[belief.states[0], action] = q[action]
    points.records[point].depth = 0.0 if is_corner else above - q[highest(q)]
    points.meter[0].work += 30 + len(belief.states) * (1 + len(q) // 4)


@lean_kernel
def _keep(points: Points, kept: Array, scratch: Array) -> None:
    """Move the points `kept`, which are in order, to the front. Refresh each, and enter it in the empty hash table."""
    first, states, weights = points.beliefs
    for point in range(len(kept)):
        low, high, at = first[kept[point]], first[kept[point] + 1], first[point]
        for k in range(high - low if at < low else 0):
            states[at + k], weights[at + k] = states[low + k], weights[low + k]
        first[point + 1] = at + high - low
        refresh(points, point, scratch)
        points.slots[_slot(points.slots, points.records, points.records[point].key)] = point


def is_nearly_full(points: Points) -> bool:
    count, (first, states, _) = points.count[0], points.beliefs
    return bool(max(count / len(points.q), first[count] / len(states)) > NEARLY_FULL)


def reindexed(points: Points, spare: int) -> Points:
    """With each depth up to date and room for `spare` more points, or as many again. If memory is short, the less
    used half is dropped.

    The points of each likeliest state are chained from the most promising down, so that a search can stop early.
    """
    count = int(points.count[0])
    kept = np.arange(count)
    if is_nearly_full(points):
        order = np.argsort(-points.records["uses"][:count], kind="stable")
        entries = np.cumsum(np.diff(points.beliefs.first[: count + 1])[order])
        kept = np.sort(order[: min(len(points.q) // 2, np.searchsorted(entries, len(points.beliefs.values) // 2))])
        count = points.count[0] = len(kept)
        points.records[:count], points.q[:count], points.heads[:] = points.records[kept], points.q[kept], -1
        points.records["uses"][:count] /= 2
    points = replace(points, slots=np.full(4 * (count + spare), -1, np.int32))
    _keep(points, kept, np.empty(points.q.shape[1]))
    if count:
        records, firsts = points.records[:count], points.beliefs.first[:count]
        tops = points.beliefs.columns[firsts]
        records["rank"] = records["depth"] / points.beliefs.values[firsts]
        order = np.lexsort((-records["rank"], tops))
        opens = np.append(True, tops[order][1:] != tops[order][:-1])
        records["next"][order] = np.where(np.roll(opens, -1), -1, np.roll(order, -1))
        points.heads[tops[order][opens]] = order[opens]
    points.meter[0]["work"] += 50_000 + 150 * count
    return points
