"""`wayfix warm`: compile ahead, by running each job's variants on small simulated inputs."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import wayfix
from wayfix.console import notices
from wayfix.errors import InputError, way_out
from wayfix.jobs.result import Result
from wayfix.jobs.simulate import Simulation
from wayfix.numerics.compiled import cache_folder
from wayfix.sim.sightings import landmark_run, weaving_object
from wayfix.sim.traffic import Detector, junction
from wayfix.sim.vehicle import town_drive

_SCENARIO = {
    "world": {"size": [12, 8], "boxes": [[3, 3, 9, 5], [0, 7, 2, 8]]},
    "robot": {"start": [1, 1, 0], "waypoints": [[11, 1], [11, 6], [1, 6], [1, 1], [11, 1]], "speed": 1},
    "rangefinders": [{"beams": 90}],
    "people": [{"waypoints": [[6, 2], [10, 2]]}],
}


def _simulated() -> Simulation:
    return wayfix.simulate(_SCENARIO)


def _simulate() -> Iterator[Result]:
    yield _simulated()


def _localize() -> Iterator[Result]:
    run = _simulated()
    yield wayfix.localize(run.log, run.map, run.start, smooth=True)
    for changes in {}, {"sensor_model": "beam"}, {"estimate": "density"}, {"resampling": "multinomial"}:
        wayfix.Localizer.warm({"filter": changes})


def _map() -> Iterator[Result]:
    run = _simulated()
    yield (mapped := wayfix.map([run.log, run.log]))
    yield wayfix.map(run.log, update=mapped.map)


def _tune() -> Iterator[Result]:
    run = _simulated()
    yield wayfix.tune(run.log, run.map, run.start)


def _landmarks() -> Iterator[Result]:
    log = landmark_run(0)
    for method in "ukf", "ekf", "particle":
        yield wayfix.landmarks(log, start=(0, 0, 0), filter=method, smooth=method != "particle")


def _track() -> Iterator[Result]:
    log = weaving_object(np.arange(200) / 20, 0.1, np.array([0.3, 0.03, 0.3]), 0)
    for method, model in ("ukf", "ctrv"), ("ekf", "cv"):
        yield wayfix.track(log, filter=method, model=model, smooth=True)
    detections, ego, labels = junction(10, 1, 1, Detector(), 0)
    for smooth in False, True:
        yield wayfix.track(detections, ego=ego, reference=labels, smooth=smooth)
    live = wayfix.Tracker()
    for t in np.arange(30) / 10:
        live.update(t, [[10 + t, 0]])
    live.update(3.0, [], sensor="another")


def _fuse() -> Iterator[Result]:
    for smooth in False, True:
        yield wayfix.fuse(town_drive(60).log, smooth=smooth)
    wayfix.Fuser.warm()


def _survey() -> Iterator[Result]:
    for footprint in None, (0.6, 0.4):
        yield wayfix.survey(_simulated().map, route=[(1, 1), (11, 1), (11, 6)], footprint=footprint)


def _plan() -> Iterator[Result]:
    grid = _simulated().map
    for footprint in None, (0.6, 0.4):
        yield wayfix.plan(grid, (1, 1), (11, 6), footprint=footprint, nodes=100, trials=1)


def _solve() -> Iterator[Result]:
    reset, hearing = np.full((2, 2), 0.5), [[0.85, 0.15], [0.15, 0.85]]
    tiger = wayfix.POMDP([np.eye(2), reset, reset], [hearing, reset, reset], [[-1, -100, 10], [-1, 10, -100]], 0.9)
    yield wayfix.solve(tiger, precision=0.1)
    for method in "pbvi", "exact":
        yield wayfix.solve(tiger, method=method, horizon=3)
    yield wayfix.solve(_simulated().map, goal=(11, 6), start=(1, 1))


_JOBS: dict[str, Callable[[], Iterator[Result]]] = {
    job.__name__[1:]: job
    for job in (_localize, _map, _tune, _simulate, _landmarks, _track, _fuse, _survey, _plan, _solve)
}


def warm(*jobs: str) -> Path:
    """Compile the named jobs for this processor, or all of them, so that no later run waits. Returns the cache folder.

    "localize" and "fuse" include `Localizer`, `Fuser` and the ROS nodes.

    >>> warm("simulate").is_dir()
    True
    """
    for name in jobs:
        if name not in _JOBS:
            raise InputError(f"there is no job {name}; {way_out(name, _JOBS)}")
    folder = cache_folder()
    for name in jobs or _JOBS:
        notices.info(f"Warming {name}")
        for result in _JOBS[name]():
            with tempfile.TemporaryDirectory() as scratch:
                result.save(scratch)
    return folder
