"""The simulator, before and with writing, and every study."""

import tempfile
from collections import deque
from pathlib import Path

import tomli_w
from harness import DATA, Row, best, command, show, yardstick

import wayfix
from wayfix.jobs.demo import list_studies
from wayfix.sim.world import OFFICE_TOUR, office

HOUR_BUDGET, STUDY_BUDGET = 750, 5.0  # yardsticks; seconds
LIDAR = {"beams": 720, "range_max": 30}


def touring(laps, **more):
    """The built-in building, there and back; 16 laps take just over an hour."""
    waypoints = OFFICE_TOUR[1:] + OFFICE_TOUR[-2::-1]
    robot = {"start": [*OFFICE_TOUR[0], 0], "waypoints": waypoints, "laps": laps}
    return {"robot": robot, "rangefinders": [LIDAR], **more}


def circling(seconds):
    """On a real map, whose ragged walls and long views cost the ray caster more."""
    robot = {"start": [15, 7.5, 0], "commands": [{"speed": 0.1, "turn_rate": 0.5, "duration": seconds}]}
    return {"world": {"map": str(DATA / "maps/depot.yaml")}, "robot": robot, "rangefinders": [LIDAR]}


def rows():
    budget, grid = HOUR_BUDGET * yardstick() / 36_000, office()
    depot = wayfix.load_map(DATA / "maps/depot.yaml")
    crowd = [{"waypoints": [[1 + i, 7.2], [22, 8.2 - 0.03 * i]]} for i in range(10)]
    busy = touring(16, people=crowd, rangefinders=[LIDAR | {"sweep_time": 0.1}])
    cases = [
        ("office", touring(2), grid, 1),
        ("office", touring(16), grid, 1),
        ("office, two threads", touring(16), grid, 2),
        ("office, 10 people, moving sweep", busy, grid, 1),
        ("depot", circling(360), depot, 1),
        ("depot", circling(3600), depot, 1),
    ]
    for name, scenario, world, threads in cases:
        scans = wayfix.simulate(scenario, map=world).summary["scans"]

        def work(scenario=scenario, world=world, threads=threads):
            deque(wayfix.simulate(scenario, map=world, threads=threads).log, 0)

        size, goal = f"{scans:,} scans × 720", 1 if scans >= 36_000 else None
        yield Row(f"simulate, {name}", "whole log", size, best(work, 2), "budget", budget * scans, goal)

    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder, "scenario.toml")
        for seconds in 360, 3600:
            scenario.write_text(tomli_w.dumps(circling(seconds)), encoding="utf-8")
            took, peak = command("simulate", scenario, "--threads", 1)
            size = f"{10 * seconds + 1:,} scans × 720"
            yield Row("simulate, depot", "command", size, took, peak_mb=peak, note="with bag, map and report")

    real = ["landmarks", "--set", f"folder={DATA / 'mrclam6'}", "--set", "robot=4"]
    for arguments in [*([name] for name in list_studies()), real]:
        took, peak = command("demo", *arguments, "--threads", 1)
        size = "MRCLAM, robot 4" if arguments is real else "defaults"
        yield Row(f"demo {arguments[0]}", "command", size, took, "budget", STUDY_BUDGET, 1, peak)


if __name__ == "__main__":
    show(rows())
