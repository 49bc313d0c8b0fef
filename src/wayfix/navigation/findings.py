"""What the filter's rows say, in the terms that users get."""

from typing import Any, NamedTuple

import numpy as np

from wayfix.geometry import rotations
from wayfix.navigation import priors
from wayfix.navigation.memory import COASTING, ROLLING
from wayfix.navigation.navigator import Navigator
from wayfix.navigation.rows import UNKNOWN_HEADING
from wayfix.typedefs import Array


class SensorError(NamedTuple):
    value: float
    std: float


class Headings(NamedTuple):
    roll: Array
    pitch: Array
    yaw: Array
    var_yaw: Array
    speed: Array
    """Along the ground; negative when a wheeled base reverses."""


def headings_of(rows: Array) -> Headings:
    roll, pitch, yaw = rotations.to_euler(rows["orientation"].T)
    east, north, _ = rows["velocity"].T
    backwards = (rows["kind"] == ROLLING) & (east * np.cos(yaw) + north * np.sin(yaw) < 0)
    var_yaw = np.minimum(np.abs(rows["attitude_covariance"][..., 2, 2]), UNKNOWN_HEADING)
    return Headings(roll, pitch, yaw, var_yaw, np.hypot(east, north) * (1 - 2 * backwards))


def learned(navigator: Navigator) -> dict[str, SensorError]:
    """The present estimates of those sensors' errors whose variance the readings have at least halved."""
    memory = navigator.memory[0]
    setup, step, row = memory["setup"], memory["step"], memory["row"]
    gyro, wheels, fixes = step["gyro"]["known"], step["wheels"]["known"], memory["intake"]["fixes"]
    first_stds = {
        "gyro_bias": gyro * setup["gyro_bias_std"],
        "accel_bias": step["accel"]["known"] * priors.ACCEL_BIAS,
        "turn_scale": priors.SCALE_ERROR if gyro else wheels * priors.SKID,
        "wheel_scale": wheels * bool(fixes) * setup["wheel_scale_std"],
        "delay": bool(fixes) * setup["delay_std"],
    }
    return {
        name: SensorError(float(row[name]["value"]), float(np.sqrt(row[name]["variance"])))
        for name, std in first_stds.items()
        if 0 < row[name]["variance"] < 0.5 * std**2
    }


def craft_findings(navigator: Navigator, rows: Array) -> dict[str, Any]:
    """What else it has found, for summary.json."""
    memory, steered = navigator.memory[0], rows["kind"][rows["kind"] != COASTING]
    found: dict[str, Any] = {}
    if len(steered):
        found["motion"] = "rolling" if 2 * np.count_nonzero(steered == ROLLING) > len(steered) else "free"
        if 2 * np.count_nonzero(carried := rows["current"].any(1)) > len(steered):
            found["motion"], found["current"] = "carried", np.median(rows["current"][carried], axis=0).round(3).tolist()
    if len(steered) and memory["step"]["accel"]["known"]:
        mount = rows["mount"][np.flatnonzero(rows["kind"] != COASTING)[-1]]
        found["imu_angles"] = [round(float(angle), 4) + 0.0 for angle in rotations.to_euler(rotations.conjugate(mount))]
        forward, _, up = np.transpose(rotations.rotate(mount, np.eye(3)))
        given = memory["setup"]["has_mount"]
        found["imu_up"], found["imu_forward"] = (_named_axis(axis, not given) for axis in (up, forward))
    if memory["intake"]["fixes"]:
        found["recoveries"] = int(memory["monitor"]["recoveries"])
        if len(steered):  # without motion sensors, scatter cannot be told from manoeuvres
            found["gps_scatter"] = float(rows["scatter"][-1])
    return found


def _named_axis(axis: Array, rounds: bool) -> list[float]:
    """Most IMUs sit square to the base, so an axis near one of the IMU's own is called that one."""
    square = rounds and np.abs(axis).max() > np.cos(priors.SQUARE)
    return list(map(float, (np.rint(axis) if square else axis.round(6)) + 0.0))
