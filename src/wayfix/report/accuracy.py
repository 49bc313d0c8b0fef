"""Errors against a reference, over time."""

import numpy as np

from wayfix.evaluation.accuracy import SAME_TIME, Errors
from wayfix.report.figure import ESTIMATE, Figure
from wayfix.report.page import Page


def error_facts(errors: Errors) -> dict[str, str]:
    return {
        "Position RMSE": f"{errors.rmse:.3f} m",
        "Worst error": f"{errors.position.max():.3f} m",
        "Heading RMSE": f"{np.degrees(errors.yaw_rmse):.2f}°",
    }


def add_errors(page: Page, errors: Errors, began: float) -> None:
    """Add a section of error plots, with time counted from `began`."""
    t = errors.t - began
    position = Figure("Position error", "time [s]", "error [m]").line(t, errors.position, colour=ESTIMATE)
    heading = Figure("Heading error", "time [s]", "error [°]").line(t, np.degrees(errors.offsets[:, 2]), "", ESTIMATE)
    method = (
        "The reference is interpolated at the estimate's times, since too few stamps coincide."
        if errors.interpolated
        else f"Poses are paired by nearest stamp within {SAME_TIME} s and are not aligned, as in evo_ape."
    )
    page.heading("Error against the reference").figures(position, heading, caption=f"{len(t):,} poses. {method}")
