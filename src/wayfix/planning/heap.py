"""The queue of an A* search: a binary heap in an array. It compiles once for all searches, which `heapq` does not."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from wayfix.numerics.compiled import helper, lean_routine
from wayfix.typedefs import Array

T = TypeVar("T")
FULL = -2
"""What a search returns if it has run out of room."""
_ENTRY = np.dtype([("key", float), ("tie", float), ("item", np.int64)])


def new_heap(room: int, item: int = 0) -> Array:
    """A heap that holds one item. Entry 0 has the count of the others. Memory is taken only as it is filled."""
    heap = np.empty(room + 1, _ENTRY)
    heap[0], heap[1] = (0, 0, 1), (0, 0, item)
    return heap


def ancestry(labels: Array, last: int) -> Array:
    """The records that lead to the `last` by their `parent`, the first first; none if that is -1."""
    numbers, parents = [], labels["parent"]
    while last >= 0:
        numbers.append(last)
        last = parents.item(last)
    return labels[numbers[::-1]]


def with_room(search: Callable[[int], T | None], room: int) -> T:
    """Run a search again with more room, until it does not give None."""
    while (found := search(room)) is None:
        room *= 8
    return found


@helper
def size(heap: Array) -> int:
    return heap[0].item


@lean_routine
def push(heap: Array, key: float, tie: float, item: int) -> None:
    """The caller sees that there is room."""
    heap[0].item += 1
    at, one = np.uint64(heap[0].item), np.uint64(1)
    while at > one and (key < heap[at >> one].key or (key == heap[at >> one].key and tie < heap[at >> one].tie)):
        heap[at], at = heap[at >> one], at >> one
    heap[at].key, heap[at].tie, heap[at].item = key, tie, item


@lean_routine
def pop(heap: Array) -> int:
    """The item of least key, and among those of least tie. The hole sinks to a leaf, where the last entry goes in."""
    first, last, at, one = heap[1].item, np.uint64(heap[0].item), np.uint64(1), np.uint64(1)
    key, tie, item = heap[last].key, heap[last].tie, heap[last].item
    while at + at < last:
        left, right = heap[at + at], heap[at + at + one]
        child = at + at + np.uint64((right.key < left.key) | ((right.key == left.key) & (right.tie < left.tie)))
        heap[at], at = heap[child], child
    heap[0].item = at - one
    push(heap, key, tie, item)
    heap[0].item = last - one
    return first
