"""Naming the usual set-up mistakes, by trying each one's cure on the log."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from wayfix.calibration.alignment import Alignment, best_offset
from wayfix.core.scans import Scan
from wayfix.geometry.se2 import between, wrap
from wayfix.localization.run import LOST, TRACKING, LocalizationRun
from wayfix.models.scan import pick_beams
from wayfix.registration import hypotheses
from wayfix.registration.hypotheses import FIT, pose_of
from wayfix.registration.likelihood import VIEW
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.places import FOUND_WITHIN, odometry_step
from wayfix.registration.search import search_at_once

RESOLUTIONS = (0.01, 0.02, 0.025, 0.03, 0.04, 0.05, 0.06, 0.075, 0.1, 0.15, 0.2)
PAIRS, PAIR_APART, PAIR_EVERY, MOST_SCANS = 8, 0.8, 3.0, 20_000
ALONE_EVERY = 50  # scans between those that are tried, where odometry does not tell how far apart they are
FITS, CLEARLY_BETTER = 0.22, 0.08
HELD = 0.1  # a map on which this share of the scans was tracked is the right one
LONGEST_STRIDE = 3.0  # metres from a typical scan to the next
LONGEST_OFFSET, LEAST_OFFSET = 4.0, 0.2  # seconds; ordinary drivers lag by less, and the filter rides that out


class Finding(NamedTuple):
    kind: str
    """wrong_map, wrong_resolution, laser_backwards, laser_turned, laser_mirrored, clock_offset or bad_odometry."""
    message: str


class _Cure(NamedTuple):
    turn: float = 0.0
    mirror: bool = False
    scale: float = 1.0
    """The map's stated resolution over its true one."""


def check_setup(
    run: LocalizationRun, scans: Iterable[Scan], matcher: ScanMatcher, clock_offset: float
) -> list[Finding]:
    """What seems wrong with the set-up. `scans` are read only if the run went badly."""
    findings: list[Finding] = []
    misfits = run.misfit[~np.isnan(run.misfit)]
    tracked = np.mean(run.status == TRACKING)
    went_well = tracked > 0.7 and (not len(misfits) or np.median(misfits) < 0.15)
    if fault := _odometry_fault(run):
        return [Finding("bad_odometry", fault)]
    if not went_well and (pairs := _pairs(scans)):
        as_given, findings = _try_cures(pairs, matcher)
        if findings:
            return findings  # poses found under such a mistake say little about the clocks
        # A short-sighted laser's scans each fit somewhere in any building, but no place goes on fitting.
        keeps_failing = len(misfits) > 0 and np.quantile(misfits, 0.75) > FITS
        if tracked < HELD < np.mean(run.status == LOST) and (as_given > FITS or keeps_failing):
            words = "The scans fit nowhere on this map. It may be another building's or floor's, or badly out of date."
            findings = [Finding("wrong_map", words)]
    offset = find_clock_offset(run)
    if offset is None or abs(offset) < LEAST_OFFSET:
        return findings
    words = f"scans are stamped {abs(offset):.2f} s {'earlier' if offset > 0 else 'later'} than their odometry"
    cure = f"--set log.clock_offset={clock_offset + offset:.3f}"
    # Offset clocks also spoil the pairs, so that on a run which often fitted, the map is not to blame.
    findings = findings if np.mean(run.status == LOST) > 0.5 else []
    return [*findings, Finding("clock_offset", f"The clocks are offset: {words}. Try {cure}")]


def find_clock_offset(run: LocalizationRun) -> float | None:
    """The seconds to add to scans' stamps so that their turns line up with odometry's, if that clearly helps."""
    usable = np.isfinite(run.odometry[:, 2])
    t, rows = np.unique(run.t[usable], return_index=True)
    rows = np.flatnonzero(usable)[rows]
    if len(t) < 20:
        return None
    heading, good = np.unwrap(run.odometry[rows, 2]), (run.status[rows] != LOST) & (run.misfit[rows] < FITS)
    first = np.arange(0, len(t), len(t) // 1500 + 1)
    last = np.searchsorted(t, t[first] + 0.7).clip(max=len(t) - 1)
    first, last = (end[good[first] & good[last]] for end in (first, last))
    turned = wrap(run.poses[rows[last], 2] - run.poses[rows[first], 2])
    if np.count_nonzero(np.abs(turned) > 0.1) < 10:
        return None

    cost = partial(Alignment(t[first], t[last], turned[None], t, heading[None]).cost, scale=1.0, cap=0.3)
    best = best_offset(cost, LONGEST_OFFSET, LEAST_OFFSET, refinements=1)
    return best if cost(best) < 0.6 * cost(0.0) else None


def _odometry_fault(run: LocalizationRun) -> str | None:
    """Odometry that never moves though the robot does, or that moves as no robot could."""
    steps = np.diff(run.odometry[np.isfinite(run.odometry).all(axis=1)], axis=0)
    strides, tracked = np.hypot(steps[:, 0], steps[:, 1]), run.poses[run.status == TRACKING, :2]
    if len(steps) and not steps.any() and len(tracked) and np.ptp(tracked, axis=0).max() > 1:
        return "The robot moves, but its odometry never does. Check that it was recorded, or name its --odom-topic."
    stride = np.median(strides[strides > 0]) if np.count_nonzero(strides) > 10 else 0.0
    seen = np.median(np.hypot(*np.diff(tracked, axis=0).T)) if 2 * len(tracked) > len(run.t) > 2 else 0.0
    if stride > max(LONGEST_STRIDE, 2 * seen):
        return f"Odometry moves {stride:.3g} m from one scan to the next. It must be in metres and radians."
    # Wrapped radians span one turn, and unwrapped ones do not leap.
    if len(steps) > 10 and np.ptp(steps[:, 2].cumsum()) > 7 and np.mean(np.abs(steps[:, 2]) > 1.5) > 0.05:
        return "Odometry's heading leaps from one scan to the next, as if in degrees. It must be in radians."
    return None


def _pairs(scans: Iterable[Scan]) -> list[tuple[Scan, Scan]]:
    """Scans of one laser a short drive apart, from several places. With no drive known, each is one scan twice."""
    pairs: list[tuple[Scan, Scan]] = []
    alone: list[tuple[Scan, Scan]] = []
    anchor, waiting = None, False
    for row, scan in enumerate(islice(scans, MOST_SCANS)):
        if pick_beams(scan, 20).shape[1] < 20:
            continue
        if row >= ALONE_EVERY * len(alone) and len(alone) < PAIRS:
            alone.append((scan, scan))
        anchor = anchor if anchor and math.isfinite(sum(anchor.odometry)) else scan
        apart = math.dist(scan.odometry[:2], anchor.odometry[:2])
        if waiting and apart > PAIR_EVERY:
            anchor, waiting = scan, False
        elif not waiting and apart > PAIR_APART and scan.laser.name == anchor.laser.name:
            pairs.append((anchor, scan))
            waiting = True
            if len(pairs) == PAIRS:
                break
    return pairs or alone


def _try_cures(pairs: list[tuple[Scan, Scan]], matcher: ScanMatcher) -> tuple[float, list[Finding]]:
    """The pairs' misfit as they are, and the mistake whose cure makes them fit, if there is one."""

    def misfit(cure: _Cure, some: list[tuple[Scan, Scan]]) -> float:
        # A shrunken scan fits almost anywhere, so it must fit that much better.
        return float(np.mean([_misfit(pair, cure, matcher) for pair in some])) + 0.08 * max(-math.log(cure.scale), 0)

    as_given = misfit(_Cure(), pairs)
    if as_given < 0.12:
        return as_given, []
    stated = matcher.resolution
    scales = {stated / true for true in RESOLUTIONS} | {0.5, 0.8, 0.9, 1.1, 1.25, 2.0}
    cures = [_Cure(turn, mirror) for turn in (0.0, np.pi, np.pi / 2, -np.pi / 2) for mirror in (False, True)][1:]
    cures += [_Cure(scale=scale) for scale in sorted(scales) if 0.2 <= scale <= 5 and abs(scale - 1) > 0.04]
    finalists = sorted(cures, key=lambda cure: misfit(cure, pairs[:2]))[:4]
    cured, cure = min((misfit(cure, pairs), cure) for cure in finalists)
    works = cured < FITS and cured < as_given - CLEARLY_BETTER
    return as_given, [_name(cure, pairs[0][0], stated)] if works else []


def _misfit(pair: tuple[Scan, Scan], cure: _Cure, matcher: ScanMatcher) -> float:
    """How well both scans of a pair can be fitted anywhere on the map, with odometry between them."""
    scale, laser = cure.scale, pair[0].laser
    mount = laser.mount[0] * scale, laser.mount[1] * scale, laser.mount[2] + cure.turn
    beams = []
    for scan in pair:
        cured = replace(scan.laser, range_min=scan.laser.range_min * scale, range_max=scan.laser.range_max * scale)
        cured = replace(cured, mount=mount, upside_down=laser.upside_down != cure.mirror)
        beams.append(pick_beams(Scan(scan.t, scan.odometry, np.float32(scale) * np.asarray(scan.ranges), cured), 64))
    places = hypotheses.around(search_at_once(matcher.walls, beams[0]).poses[:100], FOUND_WITHIN)
    x, y, turn = np.nan_to_num(between(pair[0].odometry, pair[1].odometry)).tolist()
    worst = np.ones(len(places))
    for seen in beams if len(places) else ():
        hypotheses.update(places, matcher.view, seen, matcher.noise, VIEW, pose_of(places, 0), matcher.work)
        worst = np.minimum(worst, places[:, FIT])
        hypotheses.predict(places, odometry_step((x * scale, y * scale, turn)))
    return 1 - float(worst.max(initial=0.0))


def _name(cure: _Cure, scan: Scan, stated: float) -> Finding:
    if cure.scale != 1:
        words = (
            f"The map's resolution looks wrong: the scans fit at {stated / cure.scale:.3g} m a cell, not {stated:g}."
        )
        return Finding("wrong_resolution", f"{words} Correct it in the map's YAML file.")
    x, y, yaw = scan.laser.mount
    flip = f" --set log.upside_down={str(not scan.laser.upside_down).lower()}" * cure.mirror
    turn = f' --set "log.mount=[{x:.3f},{y:.3f},{round(wrap(yaw + cure.turn), 4) + 0:g}]"' * bool(cure.turn)
    if cure.mirror:
        return Finding(
            "laser_mirrored", f"The scans are mirrored, as from a laser mounted upside down. Try{flip}{turn}"
        )
    if cure.turn == np.pi:
        return Finding("laser_backwards", f"The laser is mounted backwards from what the log says. Try{turn}")
    return Finding(
        "laser_turned", f"The laser is turned {np.degrees(cure.turn):+.0f}° from what the log says. Try{turn}"
    )
