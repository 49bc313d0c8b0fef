"""Naming the usual mistakes of a set-up: the scans are held against the map, and their motion against odometry."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from wayfix.calibration.map_check import AS_GIVEN, Reading, likeliest_reading
from wayfix.calibration.odometry_check import Motions, clock_offset, heading_mistake, travel_mistake
from wayfix.core.scans import Laser, Scan
from wayfix.core.status import LOST, RIGHT, TRACKING
from wayfix.geometry.se2 import composed, wrap
from wayfix.localization.run import LocalizationRun
from wayfix.registration.front_end import FrontEnd
from wayfix.registration.likelihood import FOREIGN, FULL_SCAN
from wayfix.registration.matcher import ScanMatcher
from wayfix.registration.places import KEPT_EVERY, Keyframe
from wayfix.settings.file import Settings

MOST_SCANS = 10_000
"""Of a run that went badly, so many are read again."""


class Finding(NamedTuple):
    kind: str
    """wrong_map, wrong_resolution, laser_backwards, laser_turned, laser_mirrored, clock_offset or bad_odometry."""
    message: str


def check_setup(run: LocalizationRun, scans: Iterable[Scan], matcher: ScanMatcher, settings: Settings) -> list[Finding]:
    """What seems wrong with the set-up. `scans` are read only if the run fitted worse than a right one does."""
    sure, usual, laser = run.status == TRACKING, matcher.usual.fit, run.snapshots[0].scan.laser
    reading: Reading | None = AS_GIVEN
    if np.where(sure, np.nan_to_num(1 - run.misfit, nan=usual), FOREIGN * usual).mean() > usual:
        motions = motions_of(run)
    else:
        motions, keyframes = _followed(islice(run.corrected(scans), MOST_SCANS), settings)
        reading = likeliest_reading(keyframes, run, matcher) if keyframes else AS_GIVEN
    if reading and reading.mirrored:
        return [_mirrored(laser, motions)]
    findings = list(islice(_odometry_findings(run, motions, laser, settings), 1))
    if reading is None:
        causes = "It may be another building's or floor's, or badly out of date, or much may block the laser."
        return [Finding("wrong_map", f"The scans fit nowhere on this map. {causes}"), *findings]
    if reading.scale != 1:
        stated = matcher.resolution
        words = f"the scans fit at {stated / reading.scale:.3g} m a cell, not {stated:g}"
        cure = "Correct it in the map's YAML file."
        return [Finding("wrong_resolution", f"The map's resolution looks wrong: {words}. {cure}"), *findings]
    return findings


def motions_of(run: LocalizationRun) -> Motions:
    return Motions.of(run.t, np.where((run.status == LOST)[:, None], np.nan, run.poses), run.odometry)


def _followed(scans: Iterable[Scan], settings: Settings) -> tuple[Motions, list[Keyframe]]:
    """The robot's way by scan against scan, which owes nothing to the map, and full scans along it."""
    front, rows, keyframes, travel = FrontEnd(settings), [], list[Keyframe](), np.inf
    for scan in scans:
        if front.observe(scan) or not keyframes:
            travel += front.commit()
            if travel > KEPT_EVERY and front.beams.shape[1] >= FULL_SCAN:
                keyframes.append(Keyframe(front.keyframe, front.beams, travel, 0.0))
                travel = 0.0
        rows.append((scan.t, *composed(front.keyframe, front.step), *scan.odometry))
    table = np.array(rows)
    return Motions.of(table[:, 0], table[:, 1:4], table[:, 4:]), keyframes


def _odometry_findings(run: LocalizationRun, motions: Motions, laser: Laser, settings: Settings) -> Iterator[Finding]:
    """Only the first holds, since each mistake spoils what the later ones are told by."""
    tracked = run.poses[run.status == TRACKING, :2]
    if len(motions.t) and len(tracked) and not np.ptp(motions.odometry, 0).any() and np.ptp(tracked, 0).max() > RIGHT:
        cure = "Check that it was recorded, or name its --odom-topic."
        yield Finding("bad_odometry", f"The robot moves, but its odometry never does. {cure}")
    if (heading := heading_mistake(motions)) == "degrees":
        yield Finding("bad_odometry", "Odometry's heading turns as if in degrees. It must be in radians.")
    elif heading:
        words = f"{_mirrored(laser, motions).message}. If it is not, odometry's heading runs clockwise, and must not."
        yield Finding("laser_mirrored", words)
    if isinstance(travel := travel_mistake(motions), str):
        yield Finding("bad_odometry", f"Odometry moves as if in {travel}. It must be in metres and radians.")
    elif travel == 2:
        cure = _mount(laser, np.pi)
        yield Finding("laser_backwards", f"The laser is mounted backwards from what the log says. Try {cure}")
    elif travel:
        cure = _mount(laser, travel * np.pi / 2)
        yield Finding("laser_turned", f"The laser is turned {90 * travel:+}° from what the log says. Try {cure}")
    if offset := clock_offset(motions):
        words = f"scans are stamped {abs(offset):.2f} s {'earlier' if offset > 0 else 'later'} than their odometry"
        cure = f"--set log.clock_offset={settings.log.clock_offset + offset:.3f}"
        yield Finding("clock_offset", f"The clocks are offset: {words}. Try {cure}")


def _mirrored(laser: Laser, motions: Motions) -> Finding:
    """A laser that is flipped about another axis than its own x is turned as well."""
    flipped = motions._replace(seen=motions.seen * (1, -1, -1))
    # Mirroring about the laser's x is mirroring about the base's, and turning by twice the mount's yaw.
    flipped.seen[:, 2] -= 2 * laser.mount[2]
    cure = f"--set log.upside_down={str(not laser.upside_down).lower()}"
    if isinstance(turns := travel_mistake(flipped), int):
        cure += f" {_mount(laser, turns * np.pi / 2)}"
    return Finding("laser_mirrored", f"The scans are mirrored, as from a laser mounted upside down. Try {cure}")


def _mount(laser: Laser, turn: float) -> str:
    x, y, yaw = laser.mount
    return f'--set "log.mount=[{x:.3f},{y:.3f},{round(wrap(yaw + turn), 4) + 0:g}]"'
