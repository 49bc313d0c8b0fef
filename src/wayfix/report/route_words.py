"""What is said of a robot and its routes, alike in the terminal, the summary and the page."""

import numpy as np

from wayfix.planning.robot import Robot
from wayfix.planning.route import Route
from wayfix.planning.safety import crowding
from wayfix.sim.trials import Trials

DRIFT = {"along_std", "across_std", "yaw_std"}
ENOUGH_ARRIVE = 0.9  # the share of simulated drives below which a route is not safe, whatever was predicted


def is_safe(route: Route, drives: Trials | None) -> bool:
    """Whether a route is predicted to be safe, and its drives, if any, bear that out."""
    return route.safe and (drives is None or bool(drives.arrived.mean() >= ENOUGH_ARRIVE))


def label(objective: str, route: Route, drives: Trials | None = None) -> str:
    """A route's name in legends and tables. That of the objective `safe` must not pass for its verdict."""
    if is_safe(route, drives):
        return objective
    return f"{'best found' if objective == 'safe' else objective} (not safe)"


def defaults_used(robot: Robot) -> list[str]:
    """What the user has not said of the robot."""
    planner, stated = robot.planner, robot.stated.planner.model_fields_set
    given = {
        "shape": planner.footprint or "radius" in stated,
        "range": planner.range or "sensor" in stated,
        "field of view": planner.fov_deg or "sensor" in stated,
        "mount": planner.mount,
        "drift": robot.stated.motion.model_fields_set >= DRIFT,
    }
    return [name for name, known in given.items() if not known]


def robot_lines(robot: Robot) -> list[str]:
    """The shape, sensor and drift that are planned for, and which of them are only defaults."""
    planner, motion, defaults = robot.planner, robot.settings.motion, defaults_used(robot)
    shape = f"a {'circle' if robot.footprint.corners is None else 'polygon'} of {robot.footprint}"
    if planner.footprint and not robot.wheeled:
        shape += " around its footprint"
    elif planner.footprint and robot.footprint.filled_in:
        shape += ", the convex hull of its footprint"
    shape += f", with {planner.padding:g} m of padding" if planner.padding else ""
    shape += " (only a default; give --footprint, --radius or a Nav2 file)" if "shape" in defaults else ""
    x, y, yaw = planner.optics.mount
    sensor = f"sees {'walls' if robot.landmarks is None else 'landmarks'} within {planner.optics.range:g} m and "
    sensor += f"{planner.optics.fov_deg:g}°, from {x:g},{y:g} on the base, facing {np.degrees(yaw).round() + 0:g}°"
    if unknown := [name for name in defaults if name not in ("shape", "drift")]:
        sensor += f" (only the default {', '.join(unknown)}; --like LOG takes a recording's)"
    drift = f"{motion.along_std:.3g} m along, {motion.across_std:.3g} m across and {motion.yaw_std:.3g} rad in a metre"
    if "drift" in defaults:
        drift += f" ({'partly' if robot.stated.motion.model_fields_set & DRIFT else 'only'} a default; give --drift)"
    return [f"Robot: {planner.vehicle}, {shape}.", f"Sensor: {sensor}.", f"Drift: {drift}."]


def failure_words(route: Route, max_std: float) -> str:
    """Where an unsafe route fails worst, and why."""
    failures = route.failures()
    worst = max(failures, key=lambda failure: (failure["blocked"], failure["risk"]))
    if worst["blocked"]:
        cause = "the robot does not fit"
    elif worst["std"] > max_std:
        cause = f"its uncertainty reaches {worst['std']:.2f} m, past the limit of {max_std:g} m"
    else:
        cause = f"it passes {max(worst['gap'], 0):.2f} m from a wall with an uncertainty of {worst['std']:.2f} m"
    others = f" (the worst of {len(failures)} stretches)" if len(failures) > 1 else ""
    stretch = f"from {worst['from']:.1f} to {worst['to']:.1f} m along it{others}"
    return f"{stretch}: at {worst['x']:.2f},{worst['y']:.2f} {cause}"


def verdict(robot: Robot, route: Route, drives: Trials | None) -> str:
    planner = robot.planner
    if not route.safe:
        opening = "No route is safe. The best" if planner.objective == "safe" else "This route is not safe. It"
        return f"{opening} fails {failure_words(route, planner.max_std)}."
    if drives and not is_safe(route, drives):
        arrivals = f"{drives.arrived.sum()} of {len(drives.arrived)}"
        return (
            f"This route is not safe: it keeps to the limits as predicted, but only {arrivals} simulated drives arrive."
        )
    return f"The route is safe: its uncertainty stays under {planner.max_std:g} m, and it keeps clear of the walls."


def reason(robot: Robot, route: Route, shortest: Route) -> str:
    """Why a route leaves the shortest one, in a sentence."""
    planner, extra = robot.planner, round(route.length - shortest.length, 1)
    opening = (
        f"The route is {extra:.1f} m longer than the shortest" if extra > 0 else "The route keeps off the shortest"
    )
    if planner.objective == "safe" and not shortest.safe and shortest.risks.max() > route.risks.max():
        return f"{opening}, which is not safe {failure_words(shortest, planner.max_std)}."
    if extra <= 0:
        return "The route is as short as any that was found for this robot."
    if planner.objective == "goal":
        return f"{opening}, so as to arrive uncertain by {route.std[-1]:.2f} m and not {shortest.std[-1]:.2f} m."
    if planner.objective == "worst":
        ours, theirs = route.std[1:].max(), shortest.std[1:].max()
        return f"{opening}, so as to be uncertain by {ours:.2f} m at worst and not {theirs:.2f} m."
    from scipy.spatial import KDTree

    # The place on the shortest that costs most against the route beside it, by either of the search's surcharges.
    beside = KDTree(route.poses[:, :2]).query(shortest.poses[:, :2])[1]
    closer = crowding(shortest.gaps, planner.room) - crowding(route.gaps, planner.room)[beside]
    vaguer = (shortest.std**2 - route.std[beside] ** 2) / planner.max_std**2
    row = np.maximum(closer, vaguer).argmax()
    place = "{:.2f},{:.2f}".format(*shortest.poses[row])
    if closer[row] > vaguer[row]:
        return f"{opening}, to keep clear of walls: the shortest passes {shortest.gaps[row]:.2f} m from one at {place}."
    return f"{opening}, to see more: on the shortest the robot is uncertain by {shortest.std[row]:.2f} m at {place}."
