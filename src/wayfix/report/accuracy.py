"""Errors against a reference, over time."""

import numpy as np

from wayfix.evaluation.accuracy import SAME_TIME, Errors
from wayfix.report.figure import ESTIMATE, Figure
from wayfix.report.page import Page
from wayfix.report.words import share


def error_facts(errors: Errors) -> dict[str, str]:
    part = {"Errors cover": f"{share(errors.coverage)} of the run"} if errors.coverage < 1 else {}
    return {
        "Position RMSE": f"{errors.rmse:.3f} m",
        "Worst error": f"{errors.position.max():.3f} m",
        "Heading RMSE": f"{np.degrees(errors.yaw_rmse):.2f}°",
    } | part


def add_errors(page: Page, errors: Errors, began: float) -> None:
    """Add a section of error plots, with time counted from `began`."""
    rows = np.array([errors.t - began, errors.position, np.degrees(errors.offsets[:, 2])])
    t, metres, degrees = np.insert(rows, errors.breaks, np.nan, axis=1)
    position = Figure("Position error", "time [s]", "error [m]").line(t, metres, colour=ESTIMATE)
    heading = Figure("Heading error", "time [s]", "error [°]").line(t, degrees, colour=ESTIMATE)
    for figure in position, heading:  # the whole run, so that what was not scored shows as a gap
        figure.layout["xaxis"]["range"] = [errors.span[0] - began, errors.span[1] - began]
    method = (
        "Too few stamps coincide, so the denser track is interpolated at the other's times."
        if errors.interpolated
        else f"Poses are paired by nearest stamp within {SAME_TIME} s and are not aligned, as in evo_ape."
    )
    caption = f"{len(errors.t):,} poses, which cover {share(errors.coverage)} of the run. {method}"
    page.heading("Error against the reference").figures(position, heading, caption=caption)
