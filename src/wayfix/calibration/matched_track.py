"""What a log measures of itself: each scan's own pose on the map, to hold odometry and ranges against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import hypot, remainder, tau
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wayfix.core.pairing import CLOCK_JUMP
from wayfix.core.scans import Scan
from wayfix.core.status import TRACKING
from wayfix.geometry.polyline import leg_lengths
from wayfix.geometry.se2 import between, compose, transform, wrap
from wayfix.localization.run import CAUSES, LocalizationRun
from wayfix.localization.status import Cause
from wayfix.models.odometry import calibrated, odometry_model
from wayfix.models.scan import BEARING, ORIGIN_X, ORIGIN_Y, RANGE, pick_beams
from wayfix.numerics.matrix3 import round_covariance
from wayfix.registration.icp import MOST_BEAMS
from wayfix.registration.lasers import FEWEST
from wayfix.registration.likelihood import FOREIGN
from wayfix.registration.matcher import ScanMatcher
from wayfix.settings.localize import MotionSettings
from wayfix.typedefs import Array, Pose

PACE = 0.1  # metres or radians: about what the filter covers between updates
PROBES = np.array([[np.cos(turn), np.sin(turn), 0] for turn in (0, tau / 3, -tau / 3)])
WEAK_PRIOR = round_covariance(0.2, 0.1)
CAST_SCANS, CAST_BEAMS = 400, 720
BLOCKS, HELD_EVERY = 20, 5
JUMP, JUMP_RATIO = 0.5, 3.0  # metres and a factor by which two lengths of one step differ only if one has jumped
APART = 1e4  # seconds put between logs, and across a jump of the clock


class Measured(NamedTuple):
    value: float
    error: float
    """One standard error."""


Measurements: TypeAlias = dict[str, Measured | str]
"""By setting, its measured value or else why the log cannot tell it."""


class Beams(NamedTuple):
    """Readings in the order of their sweeps, with the ranges that the map expects of them."""

    readings: Array
    expected: Array
    range_max: Array
    held: Array


@dataclass
class MatchedTrack:
    """A row for each scan of one laser."""

    t: Array
    poses: Array
    """From the scan alone, in the map's frame, shape (n, 3)."""
    odometry: Array
    good: Array
    """Whether the scan fits, so that its heading holds."""
    pinned: Array
    """Whether its position holds too; along a bare corridor it does not."""
    held: Array
    """Whether the row is held out of every fit."""
    hits: Array
    misfit: Array
    """Both at the localizer's own pose."""
    status: Array
    beams: Beams
    mounts: set[tuple[str, Pose]]
    """Each laser of the log, with every mount that it had."""

    @cached_property
    def steps(self) -> Array:
        """As odometry reports them, shape (3, n - 1); zero where it has none."""
        return np.nan_to_num(between(self.odometry[:-1].T, self.odometry[1:].T))

    def calibrated_steps(self, motion: MotionSettings) -> Array:
        return np.array(calibrated(self.steps, odometry_model(motion)))

    @cached_property
    def linked(self) -> Array:
        """Whether each step joins two good rows, with no reset, kidnapping or change of log between them."""
        seen, reported = leg_lengths(self.poses), np.hypot(*self.steps[:2])
        alike = np.maximum(seen, reported) < JUMP + JUMP_RATIO * np.minimum(seen, reported)
        return self.good[:-1] & self.good[1:] & alike & (np.diff(self.t) < APART / 2)

    @cached_property
    def paces(self) -> Array:
        """The rows at which the robot has moved a PACE on. Adding up every scan's jitter would overstate its travel."""
        poses = self.poses.tolist()
        rows, (x0, y0, yaw0) = [0], poses[0]
        for row, (x, y, yaw) in enumerate(poses):
            if hypot(x - x0, y - y0) > 0.9 * PACE or abs(remainder(yaw - yaw0, tau)) > 0.9 * PACE:
                rows.append(row)
                x0, y0, yaw0 = x, y, yaw
        return np.array(rows)

    def part(self, *, held: bool) -> Array:
        """The linked steps of the held-out part, or of the other."""
        return self.linked & (self.held[:-1] == held) & (self.held[1:] == held)

    def spans(self, usable: Array, paces: int, *, pinned: bool) -> tuple[Array, Array]:
        """First and last rows of spans about `paces` long, which hold only `usable` steps.

        One begins at every pace, so that each step lies in `paces` of them. Spans laid end to end would all move
        with any one pace, and every fit with them.
        """
        rows = self.paces[(self.pinned if pinned else self.good)[self.paces]]
        stretch, counts = np.append(0, np.cumsum(~usable))[rows], np.searchsorted(self.paces, rows)
        edges = (np.diff(stretch, prepend=-1) > 0) | (np.diff(stretch, append=np.inf) > 0)
        found = []
        for phase in range(paces):
            cuts = edges | (np.diff((counts + phase) // paces, prepend=-1) > 0)
            found.append(np.array([rows[cuts][:-1], rows[cuts][1:]])[:, np.diff(stretch[cuts]) == 0])
        first, last = np.hstack(found)
        return first, last


def match_track(run: LocalizationRun, scans: Iterable[Scan], matcher: ScanMatcher, share: float = 1.0) -> MatchedTrack:
    """Match each scan afresh from three sides of the run's pose, so that odometry has no say in where it ends.

    `share` is this log's share of the scans that are ray cast.
    """
    grid, count = matcher.walls.grid, len(run.t)
    local = np.column_stack(between(grid.origin, run.poses.T))
    _learn_map(run, local, matcher)
    radius = hypot(matcher.noise.std, matcher.resolution)
    held = held_rows(count)
    stride = 1 + int(count / (share * CAST_SCANS))
    probes, fits = local[:, None] + radius * PROBES, np.ones((count, 3))
    kept, mounts = np.zeros(count, bool), set()
    sampled: list[tuple[int, Array, float]] = []
    placed = (run.status == TRACKING) | (run.cause == CAUSES.index(Cause.FEATURELESS))
    name = run.snapshots[0].scan.laser.name
    for row, scan in zip(range(count), run.corrected(scans), strict=False):
        mounts.add((scan.laser.name, scan.laser.mount))
        kept[row] = scan.laser.name == name
        if not kept[row]:
            continue
        fits[row, 1] = 0
        beams = pick_beams(scan, MOST_BEAMS)
        if beams.shape[1] < FEWEST:
            continue
        own = matcher.match(beams, tuple(local[row].tolist()))
        fits[row, :2] = 1 - own.fit, own.on_walls
        if placed[row]:
            matched = [matcher.match(beams, tuple(probe), WEAK_PRIOR) for probe in probes[row].tolist()]
            probes[row], fits[row, 2] = [one.pose for one in matched], 1 - min(one.fit for one in matched)
            if row >= stride * len(sampled):
                sampled.append((row, pick_beams(scan, CAST_BEAMS, misses=True), scan.laser.range_max))

    probes[..., 2] = local[:, 2:] + wrap(probes[..., 2] - local[:, 2:])
    poses = np.column_stack(compose(grid.origin, probes.mean(axis=1).T))
    good = (fits[:, 2] < 1 - FOREIGN * matcher.usual.fit) & np.isfinite(run.odometry).all(axis=1)
    pinned = good & (np.ptp(probes[..., :2], axis=1).max(axis=1) < radius / 2)
    cast = [Beams(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, bool))]
    for row, beams, reach in sampled:
        if good[row]:
            x, y = transform(poses[row], beams[ORIGIN_X].astype(float), beams[ORIGIN_Y].astype(float))
            expected = matcher.walls.caster.ranges(x, y, poses[row, 2] + beams[BEARING]).clip(1e-3, 2 * reach)
            cast.append(Beams(beams[RANGE], expected, np.full(len(x), reach, np.float32), np.full(len(x), held[row])))
    t = run.t - run.t[0] + APART * np.cumsum(np.diff(run.t, prepend=run.t[0]) < -CLOCK_JUMP)
    columns = t, poses, run.odometry, good, pinned, held, fits[:, 1], fits[:, 0], run.status
    parts: list[Any] = [*(column[kept] for column in columns), _together(cast), mounts]
    return MatchedTrack(*parts)


def held_rows(count: int) -> Array:
    """Which of a log's scans are held out: a fifth of them, in stretches from all along it."""
    return np.arange(count) * BLOCKS // count % HELD_EVERY == HELD_EVERY // 2


def joined(tracks: Sequence[MatchedTrack]) -> MatchedTrack:
    """Several logs' tracks end to end, with no step linking one to the next."""
    starts = np.cumsum([0, *(track.t.max() + APART for track in tracks)])
    tracks = [replace(track, t=track.t + start) for track, start in zip(tracks, starts, strict=False)]
    names = [field.name for field in fields(MatchedTrack) if field.type is Array]
    columns = {name: np.concatenate([getattr(track, name) for track in tracks]) for name in names}
    mounts = {mount for track in tracks for mount in track.mounts}
    return MatchedTrack(**columns, beams=_together([track.beams for track in tracks]), mounts=mounts)


def _together(parts: Sequence[Beams]) -> Beams:
    return Beams(*map(np.concatenate, zip(*parts, strict=True)))


def _learn_map(run: LocalizationRun, local: Array, matcher: ScanMatcher) -> None:
    """How scans fit this map and how deep its surfaces lie, unless an earlier run has shown it."""
    if not matcher.learned:
        for row, scan, _ in run.snapshots:
            beams = pick_beams(scan, MOST_BEAMS)
            if run.status[row] == TRACKING and run.fit[row] > 0 and beams.shape[1] >= FEWEST:
                found = matcher.match(beams, tuple(local[row].tolist()), WEAK_PRIOR)
                matcher.learn(found.fit, found.short, found.residual, PACE)
