"""A robot's constants, and how they are learned from its odometry and sightings."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from wayfix.filters.kalman.imm import ModeEstimates
from wayfix.filters.learning import Learned, learn
from wayfix.landmark_localization.drive import COARSE_STEP, Drive
from wayfix.landmark_localization.filter import CLUTTER, USUAL_MEMORY, WORKING, estimate
from wayfix.settings.landmarks import LandmarkSettings
from wayfix.typedefs import Array

WHEEL_ERROR, SENSOR_ERROR = 0.1, 0.05
"""How far uncalibrated odometry, and an uncalibrated sensor, are off for each metre or radian."""
MOUNT_STD, LAG_STD = 0.2, 0.2
"""How far a sensor sits from the robot's centre [m], and how long a robot takes to follow a command [s]."""
IDEAL = {
    # An ideal robot's value, and how far from it a real one's may be.
    "distance_scale": (1.0, WHEEL_ERROR), "turn_scale": (1.0, WHEEL_ERROR),
    "turn_drag": (0.0, WHEEL_ERROR), "turn_bias": (0.0, WHEEL_ERROR), "odometry_lag": (0.0, LAG_STD),
    "range_scale": (1.0, SENSOR_ERROR), "range_offset": (0.0, SENSOR_ERROR), "range_depth": (0.0, 0.5),
    "bearing_offset": (0.0, SENSOR_ERROR), "bearing_stretch": (0.0, SENSOR_ERROR), "bearing_bend": (0.0, SENSOR_ERROR),
    "sensor_x": (0.0, MOUNT_STD), "sensor_y": (0.0, MOUNT_STD),
}  # fmt: skip
GENEROUS_NOISE = dict.fromkeys(["along_std", "across_std", "yaw_std", "turn_std"], WHEEL_ERROR)
GENEROUS_NOISE |= dict.fromkeys(["range_std", "range_share_std", "bearing_std"], SENSOR_ERROR)
"""Noise as large as the uncalibrated errors, which it must cover."""
UNCALIBRATED = {name: value for name, (value, _) in IDEAL.items()} | GENEROUS_NOISE
FAULTS = {"error_memory": 0.0, "lasting_std": 0.0, "sighting_delay": 0.0, "slip_std": 0.5, "slip_yaw_std": 0.5}
"""Constants that are found one by one, and their values if they are not."""
NEVER_FAILS = {"slip_std": 0.0, "slip_yaw_std": 0.0}
SMALL_SCENE = 3.0
"""MOUNT_STD is that of a robot that sees landmarks from so far [m]. One that sees further is as much longer."""
LEARNING_SIGHTINGS, LEARNING_STEPS = 6000, 20_000
"""Learning stops at whichever of these it meets first, which bounds its time on a long log."""
LEAST_SIGHTINGS, ROUGH_ROUNDS = 20, 6
STRAY_MEMORY = 2.0
"""How long a robot keeps its speed and turn rate [s]."""
CLOCK_FAULT, LONGEST_DELAY = 0.01, 5.0
"""The chance that sightings are stamped late or early, and by how much at most [s]."""


def robot_of(settings: LandmarkSettings, **constants: float) -> SimpleNamespace:
    """The settings, with `constants` or else an ideal robot's for those left out."""
    return SimpleNamespace(**UNCALIBRATED | FAULTS | settings.model_dump(exclude_none=True) | constants)


def calibrate(drive: Drive, settings: LandmarkSettings, threads: int | None = None) -> dict[str, float]:
    """The most likely values of the constants that the settings leave out; none if sightings are too few to tell.

    A camera repeats its error while its view stays the same, and a likelihood that took those repeats for
    independent would find too little noise. So this learns from sightings well apart, unless errors prove white.
    """
    guess = {name: value for name, value in UNCALIBRATED.items() if getattr(settings, name) is None}
    if len(drive.sightings) < LEAST_SIGHTINGS:
        return {}
    found = {name: value for name, value in _slips(drive).items() if getattr(settings, name) is None}
    units = {name: unit for name, (_, unit) in IDEAL.items()} | {"sighting_delay": COARSE_STEP}
    units["sensor_x"] *= max(1.0, drive.usual_range / SMALL_SCENE)
    search = partial(learn, signed=units, doubt=2.0, clutter=CLUTTER, tolerance=0.2, threads=threads)

    def runner(sightings: Array) -> tuple[Drive, Callable[..., ModeEstimates]]:
        end = min(sightings[:LEARNING_SIGHTINGS][-1, 0], sightings[0, 0] + LEARNING_STEPS * COARSE_STEP)
        part, times = Drive(drive.start, drive.odometry, sightings[sightings[:, 0] <= end]), drive.coarse_times()
        times = times[times <= end]
        return part, lambda **given: estimate(part, times, "ukf", robot_of(settings, **found | given, error_memory=0))

    def fit(sightings: Array) -> Learned:
        run = partial(runner(sightings)[1], **unneeded)
        # First under generous noise: with less, the sightings that a wrong scale puts far off would pass for clutter.
        rough = search(run, {name: value for name, value in guess.items() if name in units}, rounds=ROUGH_ROUNDS)
        return search(run, guess | rough)

    memory = USUAL_MEMORY if settings.error_memory is None else settings.error_memory
    if settings.sighting_delay is None:
        found["sighting_delay"] = _rough_delay(runner(drive.thinned(2 * memory))[1])
        if found["sighting_delay"]:  # the log shows only the sum of the two
            found |= {"odometry_lag": guess.pop("odometry_lag")} if "odometry_lag" in guess else {}
            guess["sighting_delay"] = found["sighting_delay"]
    # If odometry always works, one model learns the same in a third of the time.
    unneeded = NEVER_FAILS if runner(drive.sightings)[1]().probabilities[:, WORKING].min() > 0.5 else {}
    learned = fit(drive.thinned(2 * memory))
    if settings.error_memory is None:
        part, run = runner(drive.sightings)
        if not _errors_persist(part, run(**learned)):
            learned, memory = fit(drive.sightings), 0.0
        learned["error_memory"] = memory
    if settings.lasting_std is None:
        learned["lasting_std"] = _lasting_std(drive, robot_of(settings, **learned), learned.stds)
    floors = {"odometry_lag": 0.0} | dict.fromkeys(["distance_scale", "turn_scale", "range_scale"], 1e-3)
    return {name: float(f"{max(value, floors.get(name, value)):.4g}") for name, value in (found | learned).items()}


def _lasting_std(drive: Drive, robot: SimpleNamespace, stds: dict[str, float]) -> float:
    """The position's error that no number of sightings removes.

    Errors that persist leave it as unsure as one usual sighting does. Sightings place the sensor, so the robot is as
    unsure as the mount, which the start and the turns tell.
    """
    reach = drive.usual_range
    one = np.linalg.norm([robot.range_std, robot.range_share_std * reach, robot.bearing_std * reach])
    complete = np.isfinite(drive.sightings).all(1).mean() > 0.5  # or else one of those noises is only a guess
    mount, start = max(stds.get(name, 0.0) for name in ("sensor_x", "sensor_y")), np.sqrt(drive.start.covariance[0, 0])
    mount *= start / np.hypot(mount, start) if mount else 0.0
    return float(np.hypot(one if robot.error_memory and complete else 0.0, mount))


def _slips(drive: Drive) -> dict[str, float]:
    """The random walks that a robot's own speeds and turn rates would make, if they were not known."""
    stds = np.sqrt(2 * STRAY_MEMORY * np.mean(drive.odometry[:, 1:] ** 2, axis=0))
    return dict(zip(["slip_std", "slip_yaw_std"], stds.tolist(), strict=True))


def _rough_delay(run: Callable[..., ModeEstimates]) -> float:
    """The sightings' likeliest delay, to a coarse step. One step is taken for the robot's lag behind its odometry."""
    delays = np.arange(-LONGEST_DELAY, LONGEST_DELAY + COARSE_STEP, COARSE_STEP)
    terms = (run(sighting_delay=delay).log_likelihoods for delay in delays)
    scores = np.array([np.logaddexp(one[one != 0], np.log(CLUTTER)).sum() for one in terms])
    usual = (delays >= 0) & (delays <= COARSE_STEP)
    best = np.argmax(scores + np.where(usual, 0.0, np.log(CLOCK_FAULT / len(delays))))
    return 0.0 if usual[best] else float(delays[best])


def implausible(learned: dict[str, float], usual_range: float) -> list[str]:
    """The learned constants that no working robot has. Wrong units or signs are explained away by such values."""
    limits = {name: (value, 10 * unit) for name, (value, unit) in IDEAL.items()}
    limits |= {name: (0.0, 10 * value) for name, value in GENEROUS_NOISE.items()}
    for name in ("range_std", "range_offset", "sensor_x", "sensor_y"):  # lengths grow with the scene
        limits[name] = (0.0, max(limits[name][1], 0.3 * usual_range))
    return [name for name, (usual, reach) in limits.items() if abs(learned.get(name, usual) - usual) > reach]


def _errors_persist(drive: Drive, run: ModeEstimates) -> bool:
    """Whether innovations keep their sign from one sighting of a landmark to the next, more than by chance."""
    signs = np.sign(np.nan_to_num(run.innovation[run.rows[1]]))
    repeats = (drive.gaps < USUAL_MEMORY) & (run.probabilities[run.rows[1], WORKING] > 0.5)
    agreements = signs[repeats] * signs[drive.previous[repeats]]
    return bool((agreements.sum(0) > 3 * np.sqrt(repeats.sum()) + 0.03 * repeats.sum()).any())
