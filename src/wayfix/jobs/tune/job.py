"""`wayfix tune`: a robot's settings, learned from its own logs with no ground truth."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wayfix.calibration.clock_fit import REACH, WINDOW, fit_clock_offset
from wayfix.calibration.laser_fit import fit_laser
from wayfix.calibration.matched_track import Measured, Measurements
from wayfix.calibration.odometry_check import LEAST_OFFSET
from wayfix.calibration.odometry_fit import fit_calibration, fit_noise
from wayfix.console import notices
from wayfix.core.scans import LaserLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.geometry.se2 import between
from wayfix.io.logs import open_log, read_reference
from wayfix.io.maps import load_map, map_files
from wayfix.jobs.result import concluded, paths_among
from wayfix.jobs.tune.findings import Findings
from wayfix.jobs.tune.result import Tuning
from wayfix.jobs.tune.trials import Log, TuningTrial, TuningTrials
from wayfix.maps.grid import OccupancyGrid
from wayfix.settings.file import Settings, SettingsSource, resolve
from wayfix.typedefs import FilePath

Reference = FilePath | Trajectory

ROUNDS = 4
MOST_DOUBT = {"distance_scale": 0.02, "turn_scale": 0.04, "turn_bias": 0.02, "yaw": 0.012, "x": 0.02, "y": 0.02}
"""With a larger standard error than this, a log cannot tell a value, unless it is far from the present one."""
MOST_DOUBT |= {"clock_offset": 0.03}
PLAUSIBLE_SCALE = 4.0


@concluded
def tune(
    logs: Log | Sequence[Log],
    map: FilePath | OccupancyGrid,
    start: ArrayLike | None = None,
    *,
    reference: Reference | Sequence[Reference] | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Tuning:
    """Learn odometry's scales, bias and noise, the laser's noise and mount, and the clock offset between the two.

    `logs` are one robot's, and `start` is where each begins; without it, the map is searched. The result's `settings`
    are the tuned ones. `reference` holds a track for each log, and only scores the result.

    `start` is x, y and yaw in the map's frame, in metres and radians.

    >>> run = simulate({"world": {"size": [8, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[7, 1]]}})
    >>> abs(tune(run.log, run.map, run.start).settings.motion.distance_scale - 1) < 0.05
    True
    """
    sources, references = _listed(logs), _listed(reference)
    if not sources:
        raise InputError("tune needs at least one log")
    if references and len(references) != len(sources):
        raise InputError(f"there are {len(sources)} logs and {len(references)} references; give one for each, in order")
    inputs = (*paths_among(settings, *references), *map_files(map))
    given = resolve(settings, {"tune.start": start, "seed": seed})
    inputs += tuple(file for source in sources for file in open_log(source, given.log).files)
    truths: list[Trajectory | None] = [
        read_reference(one, source, given.log) for one, source in zip(references, sources, strict=False)
    ]
    grid = load_map(map)
    trials = TuningTrials(list(zip(sources, truths or [None] * len(sources), strict=True)), grid, given, threads)
    for words in trials.skipped:
        notices.warning(words)

    before, learned = trials.first, Findings(given)
    for _ in range(ROUNDS):  # a better calibration gives a better track to calibrate from
        trial = trials.trial(learned.settings)
        _calibrate(trial, learned)
        if learned.settings == trial.settings:
            break
    calibrated = trials.trial(learned.settings)
    laser, map_std = fit_laser(calibrated.track.beams, grid.resolution)
    noise = fit_noise(calibrated.track, learned.settings.motion) | laser
    learned.enter_noise(noise)

    for cure in _cures(learned, noise):
        after = trials.trial(cure)
        if not after.harms(before):
            break
    held_out = {"before": before.held_out(grid.resolution, map_std), "after": after.held_out(grid.resolution, map_std)}
    summary = {"logs": len(sources) - len(trials.skipped), "skipped": trials.skipped, "scans": len(after.track.t)}
    summary |= {"held_out_scans": int(after.track.held.sum()), "held_out": held_out, **learned.summary()}
    tracks = {"before": before.track, "after": after.track}
    return Tuning(summary=summary, settings=learned.settings, inputs=inputs, given=given, map=grid, tracks=tracks)


def _calibrate(trial: TuningTrial, learned: Findings) -> None:
    """Enter the clock offset, the scales and the mount that one trial shows."""
    track, settings = trial.track, trial.settings
    offset = fit_clock_offset(track, settings.motion)
    if abs(trial.rough_offset) > REACH - LEAST_OFFSET / 2:
        offset = Measured(trial.rough_offset, LEAST_OFFSET / 2)
    if isinstance(offset, Measured):
        offset = offset._replace(value=settings.log.clock_offset + offset.value)
    learned.enter("log.clock_offset", _told("clock_offset", offset, settings.log.clock_offset), doubts=2)
    if abs(learned.settings.log.clock_offset - settings.log.clock_offset) > WINDOW / 2:
        return  # the rest would be measured against the wrong odometry
    found = fit_calibration(track, settings.motion)
    for name in ("distance_scale", "turn_scale", "turn_bias"):
        learned.enter(f"motion.{name}", _told(name, found[f"motion.{name}"], getattr(settings.motion, name)), doubts=1)

    base = {name: _told(name, found[f"base.{name}"], 0.0) for name in ("x", "y", "yaw")}
    mount = next(iter(track.mounts))[1]
    if len(track.mounts) > 1:
        base, mount = dict.fromkeys(base, "there are several lasers or mounts, and log.mount holds one"), (np.nan,) * 3
    shift = [one.value if isinstance(one, Measured) else 0.0 for one in base.values()]
    moved = [*between((shift[0], shift[1], 0.0), mount)[:2], mount[2] - shift[2]]
    parts = zip(base.values(), map(float, moved), strict=True)
    learned.enter_mount(mount, [one if isinstance(one, str) else one._replace(value=value) for one, value in parts])


def _told(name: str, found: Measured | str, present: float) -> Measured | str:
    """A measurement, unless it is too doubtful to go by."""
    if isinstance(found, str):
        return found
    if name.endswith("scale") and not 1 / PLAUSIBLE_SCALE < found.value < PLAUSIBLE_SCALE:
        return "odometry and the scans disagree by more than a scale"
    if found.error < max(MOST_DOUBT[name], abs(found.value - present) / 4):
        return found
    return f"there is too little motion to tell it better than ±{found.error:.2g}"


def _cures(learned: Findings, noise: Measurements) -> Iterator[Settings]:
    """The learned settings and then, for as long as they do harm, ever fewer of them."""
    yield learned.settings
    worse = "localizing was worse with the measured value"
    for part in ("motion.", "laser."):
        learned.take_back([key for key in noise if key.startswith(part)], worse)
        yield learned.settings
    learned.take_back(list(learned.entries), worse)
    yield learned.settings


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str | PathLike | LaserLog | Trajectory) else list(given)
