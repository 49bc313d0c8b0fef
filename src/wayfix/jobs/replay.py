"""Feeding a log to the live localizer, forwards and, to smooth, backwards."""

import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from heapq import heappush, heappushpop
from itertools import islice
from typing import IO

import numpy as np

from wayfix.console import notices, progress
from wayfix.core.scans import GivenPose, LaserLog, Scan
from wayfix.core.status import STATUSES, TRACKING
from wayfix.errors import InputError
from wayfix.jobs.localizer import Localizer
from wayfix.localization.run import CAUSES, MOST_STRETCHES, LocalizationRun, Snapshot, Stretch
from wayfix.localization.smoothing import merge_passes
from wayfix.localization.status import Cause, Estimate
from wayfix.maps.grid import OccupancyGrid
from wayfix.settings.file import Settings, resolve

SNAPSHOTS, SNAPSHOT_PARTICLES = 1024, 150
SPOOL_BLOCK = 512


class _Recorder:
    """Collects rows in flat arrays, and a bounded number of scans: all along the log, and where stretches begin."""

    def __init__(self, localizer: Localizer) -> None:
        self.localizer = localizer
        self._numbers, self._covariances = array("d"), bytearray()
        self._snapshots: list[Snapshot] = []
        self._rows, self._stride = 0, 1
        self._status = "tracking"
        self._onset: Snapshot | None = None
        self._onsets: list[tuple[tuple[bool, int, int], Snapshot]] = []  # a heap, by gravity

    def step(self, scan: Scan) -> Estimate:
        t, pose, covariance, status, cause, fit, misfit, confidence = estimate = self.localizer.step(*scan)
        codes = STATUSES.index(status), CAUSES.index(cause)
        self._numbers.fromlist([t, *pose, *scan.odometry, fit, misfit, confidence, *codes])
        self._covariances += covariance.tobytes()
        if status != self._status:
            self._end_stretch()
            self._status, self._onset = status, None if status == "tracking" else self._snapshot(scan)
        if self._rows % self._stride == 0:
            self._snapshots.append(self._snapshot(scan))
            if len(self._snapshots) > SNAPSHOTS:
                self._snapshots, self._stride = self._snapshots[::2], 2 * self._stride
        self._rows += 1
        return estimate

    def _snapshot(self, scan: Scan) -> Snapshot:
        ranges = np.array(scan.ranges)  # a view would keep its reader's whole block alive
        kept = (self.localizer.scan or scan)._replace(ranges=ranges)
        return Snapshot(self._rows, kept, self.localizer.some_particles(SNAPSHOT_PARTICLES))

    def _end_stretch(self) -> None:
        if self._onset:
            gravity = Stretch(self._onset.row, self._rows - 1, self._status, Cause.NONE).gravity
            (heappush if len(self._onsets) < MOST_STRETCHES else heappushpop)(self._onsets, (gravity, self._onset))

    def run(self) -> LocalizationRun:
        self._end_stretch()
        rows, covariances = np.frombuffer(self._numbers).reshape(self._rows, 12), np.frombuffer(self._covariances)
        t, poses, odometry, (fit, misfit, confidence) = rows[:, 0], rows[:, 1:4], rows[:, 4:7], rows[:, 7:10].T
        status, cause = rows[:, 10:].T.astype(np.int8)
        run = LocalizationRun(
            t, poses, covariances.reshape(-1, 3, 3), odometry, fit, misfit, confidence, status, cause, self._snapshots
        )
        run.onsets, run.against_sweep = [onset for _, onset in self._onsets], self.localizer.against_sweep
        return run


def replay(
    log: LaserLog, grid: OccupancyGrid, settings: Settings, threads: int | None, given: Sequence[GivenPose] = ()
) -> LocalizationRun:
    """Localize along `log`. Each of the poses `given` holds from the first scan that reaches its time."""
    unplaced, waiting = resolve(settings, {"start": {}}), list(given)[::-1]
    first = resolve(settings, {"start.method": "search"}) if given else settings
    forward = _Recorder(Localizer(grid, settings=first, threads=threads))
    with tempfile.TemporaryFile() if settings.filter.smooth else nullcontext() as spool:
        marks: list[int] = []
        scans = _spooled(log, spool, marks) if spool else log
        for scan in progress(scans, "Localizing", log.count):
            while waiting and scan.t >= waiting[-1].t:
                try:
                    forward.localizer.reset(*waiting.pop()[1:])
                except InputError as fault:  # the robot's own localizer went on too
                    notices.warning(f"{log.name}: an initial pose is left out: {fault}")
            forward.step(scan)
        run = forward.run()
        if not len(run.t):
            raise InputError(f"{log.name}: there are no scans")
        if spool:
            backward = Localizer(grid, settings=unplaced, threads=threads)
            merge_passes(run, _backward(run, _unspooled(spool, marks), backward))
            run.onsets = [_recalled(spool, marks, one.first) for one in run.gravest_stretches()]
    return run


def _spooled(log: LaserLog, spool: IO[bytes], marks: list[int]) -> Iterator[Scan]:
    """Pass scans through while keeping them on disk, since a log cannot be read backwards."""
    scans = iter(log)
    while block := list(islice(scans, SPOOL_BLOCK)):
        marks.append(spool.tell())
        pickle.dump(block, spool)
        yield from block


def _unspooled(spool: IO[bytes], marks: list[int]) -> Iterator[Scan]:
    for mark in reversed(marks):
        spool.seek(mark)
        yield from reversed(pickle.load(spool))


def _recalled(spool: IO[bytes], marks: list[int], row: int) -> Snapshot:
    spool.seek(marks[row // SPOOL_BLOCK])
    return Snapshot(row, pickle.load(spool)[row % SPOOL_BLOCK], np.empty((0, 3)))


def _backward(forward: LocalizationRun, scans: Iterable[Scan], localizer: Localizer) -> LocalizationRun:
    """The same log in reverse, started again from the forward pass wherever only that one is sure."""
    backward, sure = _Recorder(localizer), False
    rows = range(len(forward.t) - 1, -1, -1)
    for row, scan in zip(rows, progress(scans, "Smoothing", len(rows)), strict=True):
        if not sure and forward.status[row] == TRACKING and localizer.map.contains(*forward.poses[row, :2]):
            localizer.reset(forward.poses[row], forward.covariances[row], confidence=forward.confidence[row])
        sure = backward.step(scan).status == "tracking"
    return backward.run()
