"""Mapping, against budgets in yardsticks."""

import time
import tracemalloc

import numpy as np
from harness import DATA, Row, best, command, show, yardstick

import wayfix
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, office

BUDGETS = {"intel": (520, 1100), "killian": (1950, 2700), "fr079": (None, None)}
"""Yardsticks for mapping alone, and for the command without its report."""


def held(log):
    scans = list(log)
    return wayfix.LaserLog(lambda: iter(scans), log.name, len(scans))


def real_logs(unit):
    for name, budgets in BUDGETS.items():
        path = DATA / name / f"{name}.clf.bz2"
        log = held(wayfix.open_log(path))
        size, (alone, whole) = f"{log.count:,} scans", (("budget", most * unit, 1) if most else () for most in budgets)
        seconds = best(lambda log=log: wayfix.map(log), 3)
        yield Row(f"map {name}", "whole log", size, seconds, *alone, note=f"{seconds / unit:.0f} yardsticks")
        seconds, peak = command("map", path, "--no-report")
        yield Row(
            f"map {name}, no report",
            "command",
            size,
            seconds,
            *whole,
            peak_mb=peak,
            note=f"{seconds / unit:.0f} yardsticks",
        )
        seconds, peak = command("map", path)
        yield Row(f"map {name}", "command", size, seconds, peak_mb=peak)
        mapper, times = wayfix.Mapper(), []
        for scan in log:
            began = time.perf_counter()
            mapper.step(*scan)
            times.append(time.perf_counter() - began)
        yield Row(f"map {name}", "step", size, np.mean(times), note=f"longest {max(times) * 1e3:.0f} ms")


def laps():
    """The scans are made as they are read, so the memory is the mapper's own."""
    laser, lap, first = (
        wayfix.Laser(np.linspace(-2.3, 2.3, 360), 12.0),
        [*OFFICE_TOUR[1:-2], (18, 7.7), OFFICE_TOUR[0]],
        None,
    )
    for count in 3, 30:
        log = simulated_log(office(), follow(OFFICE_TOUR[:1] + lap * count), laser)
        scans = held(log)
        seconds = best(lambda scans=scans: wayfix.map(scans), 2)
        tracemalloc.start()
        wayfix.map(log)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        budget, first = ("12× the first", 12 * first, 1) if first else (), seconds
        yield Row(
            f"{count} laps of one building",
            "whole log",
            f"{log.count:,} scans",
            seconds,
            *budget,
            peak_mb=peak,
            note="memory allocated",
        )


def rows():
    yield from real_logs(yardstick())
    yield from laps()
    seconds, peak = command("map", DATA / "birmingham/trace1.db3", "--update", DATA / "birmingham/meeting.yaml")
    yield Row("update birmingham", "command", "906 scans", seconds, peak_mb=peak)


if __name__ == "__main__":
    show(rows())
