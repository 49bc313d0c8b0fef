"""Threads for kernels that release the GIL.

Work is cut into chunks that do not depend on the thread count, so neither do results. Numba's own pool is avoided:
its sums change with the count, and it aborts when two Python threads enter it.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from wayfix.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """`threads`, or the cores that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix="wayfix")


def in_threads(work: Callable[[T], R], chunks: Sequence[T], threads: int | None) -> list[R]:
    """`work` on each chunk, results in order. Each thread, the caller's included, takes the next chunk when free."""
    count = min(thread_count(threads), len(chunks))
    if count <= 1:
        return [work(chunk) for chunk in chunks]
    waiting = iter(range(len(chunks)))
    done: dict[int, R] = {}

    def drain() -> None:
        try:
            for index in waiting:
                done[index] = work(chunks[index])
        finally:
            for _ in waiting:  # after an error or Ctrl-C, leave the others nothing to start
                pass

    others = [_pool(count - 1, os.getpid()).submit(copy_context().run, drain) for _ in range(count - 1)]
    try:
        drain()
    finally:  # no thread may go on writing to the caller's arrays
        started = [other for other in others if not other.cancel()]
        wait(started)
    for other in started:
        other.result()
    return [done[index] for index in range(len(chunks))]
