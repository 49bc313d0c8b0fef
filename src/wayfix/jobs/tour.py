"""The main demo: a simulated robot tours the built-in building, and is localized."""

import numpy as np

from wayfix.core.scans import Laser
from wayfix.jobs.localize import Localization, localize
from wayfix.settings.file import Settings
from wayfix.sim.robot import simulated_log
from wayfix.sim.route import follow
from wayfix.sim.world import OFFICE_TOUR, office


def tour(settings: Settings, threads: int | None) -> Localization:
    grid, truth = office(), follow(OFFICE_TOUR)
    laser = Laser(np.linspace(-0.75 * np.pi, 0.75 * np.pi, 540), range_max=12.0, mount=(0.1, 0.0, 0.0))
    log = simulated_log(grid, truth, laser, seed=settings.seed)
    return localize(log, grid, truth.poses[0], reference=truth, settings=settings, threads=threads)
