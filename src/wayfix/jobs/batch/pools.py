"""Where a batch's runs go: to processes on this machine (joblib's loky), or to a Dask cluster."""

import asyncio
import os
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import islice
from multiprocessing.connection import Connection, Pipe, wait
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from wayfix.errors import InputError
from wayfix.jobs.batch.plan import Task
from wayfix.jobs.batch.worker import Outcome, failure, work

AHEAD = 3  # runs handed out for each worker; the driver holds no more than these
DIED = "the process that ran it died each time, as when memory runs out"
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"], "1")


class Pool(Protocol):
    def run(self, tasks: Iterable[Task], folder: str) -> Iterator[tuple[Task, Outcome]]:
        """Each task with its outcome, as they finish."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._executor: Any = None
        self._lifeline = Pipe(duplex=False)  # workers get the reading end, which ends when this process does

    def run(self, tasks: Iterable[Task], folder: str) -> Iterator[tuple[Task, Outcome]]:
        waiting = iter(tasks)
        while suspects := (yield from self._attempt(waiting, folder)):
            # One death stops the whole pool. Run alone, a task that kills its worker shows itself.
            for task in suspects:
                if (yield from self._attempt([task], folder)) and (yield from self._attempt([task], folder)):
                    yield task, failure(task, folder, DIED)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = None

    def _attempt(self, tasks: Iterable[Task], folder: str) -> Generator[tuple[Task, Outcome], None, list[Task]]:
        """Run tasks until a worker dies, and return those that were out then."""
        from joblib.externals.loky import ProcessPoolExecutor

        if not self._executor:
            # loky replaces a worker that has grown, as compiling makes one do. It loses no run by that.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)
            start = {"initializer": _start_worker, "initargs": self._lifeline[:1], "env": _ONE_THREAD}
            self._executor = ProcessPoolExecutor(self._workers, **start)
        out: list[Task] = []
        try:
            for task, future in _windowed(self._executor.submit, iter(tasks), lambda: self._workers, folder, out):
                yield task, future.result()
        except BrokenExecutor:
            self.close()
        return out


class DaskPool:
    """Dask runs a lost worker's tasks again elsewhere, and gives up on one that has killed several."""

    def __init__(self, address: str, timeout: float) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('--scheduler needs Dask; install it with pip install "wayfix[cluster]"') from None
        self._address = address
        try:
            with ThreadPoolExecutor(1) as aside:  # a notebook's own thread already has an event loop
                aside.submit(asyncio.run, _greet(address, timeout)).result()
            self._client = Client(address, timeout=timeout, set_as_default=False)
        except (OSError, ValueError, TypeError) as fault:
            cause = "" if isinstance(fault, OSError) else f" ({fault})"
            raise InputError(
                f"no Dask scheduler answers at {address}{cause}; start one with `dask scheduler`, or leave out "
                "--scheduler to use this machine"
            ) from None
        try:
            self._check_workers(timeout)
        except BaseException:
            self.close()
            raise

    def run(self, tasks: Iterable[Task], folder: str) -> Iterator[tuple[Task, Outcome]]:
        try:
            # Dask also blames the tasks that were queued on a worker that died. Run alone, only the culprit fails.
            for task in (yield from self._attempt(tasks, folder)):
                if (yield from self._attempt([task], folder)):
                    yield task, failure(task, folder, DIED)
        except Exception as fault:
            if self._client.status == "running" and not isinstance(fault, OSError | CancelledError):
                raise
            raise OSError(
                f"lost the scheduler at {self._address}; finished runs are kept, so run this again"
            ) from fault

    def close(self) -> None:
        self._client.close()

    def _attempt(self, tasks: Iterable[Task], folder: str) -> Generator[tuple[Task, Outcome], None, list[Task]]:
        """Run tasks, and return those that Dask gave up on."""
        from distributed import KilledWorker

        suspects = []
        for task, future in _windowed(partial(self._client.submit, pure=False), iter(tasks), self._threads, folder, []):
            try:
                yield task, future.result()
            except KilledWorker:
                suspects.append(task)
        return suspects

    def _threads(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def _check_workers(self, timeout: float) -> None:
        try:
            self._client.wait_for_workers(1, timeout)
        except TimeoutError:
            raise InputError(
                f"the scheduler at {self._address} has no workers; start some with `dask worker {self._address}`"
            ) from None
        for worker, theirs in self._client.run(version, "wayfix", on_error="return").items():
            if theirs != version("wayfix"):
                found = f"wayfix {theirs}" if isinstance(theirs, str) else "no wayfix"
                raise InputError(f"the worker at {worker} has {found}; install {version('wayfix')} there, as here")


def _windowed(
    submit: Callable[..., Any], tasks: Iterator[Task], workers: Callable[[], int], folder: str, out: list[Task]
) -> Iterator[tuple[Task, Any]]:
    """Each task with its finished future. A few are `out` for each worker, until the caller has dealt with them."""
    finished: SimpleQueue[tuple[Task, Any]] = SimpleQueue()
    while True:
        for task in islice(tasks, max(AHEAD * workers() - len(out), 0)):
            out.append(task)
            submit(work, task, folder).add_done_callback(lambda future, task=task: finished.put((task, future)))
        if not out:
            return
        with suppress(Empty):  # look again now and then, for workers that have joined
            task, future = finished.get(timeout=5)
            yield task, future
            out.remove(task)


async def _greet(address: str, timeout: float) -> None:
    """Dask's client would wait for ever on a port that accepts a connection and says nothing."""
    from distributed import Security
    from distributed.comm import connect

    async with asyncio.timeout(timeout):
        (await connect(address, timeout, **Security().get_connection_args("client"))).abort()


def _start_worker(lifeline: "Connection[None, None]") -> None:
    def end_with_driver() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=end_with_driver, daemon=True).start()
    # A run's warnings come back with its outcome, and its progress bar would write over the batch's.
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115, PTH123
