"""AMCL's parameters as wayfix settings, and wayfix's motion noise as AMCL's alphas.

An alpha gives a variance for each update, growing with the square of the motion; wayfix's variances grow with the
motion itself. The two agree at the size of step that brings an update.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from wayfix.errors import InputError
from wayfix.settings.costmap import shape_settings
from wayfix.settings.localize import MotionSettings
from wayfix.settings.ros_files import UNFILLED, is_unfilled, read_parameters
from wayfix.settings.section import validated
from wayfix.typedefs import FilePath

UPDATE_DISTANCE, UPDATE_TURN = 0.25, 0.2  # Nav2's defaults
_LEAST_STEP = 0.05  # with a threshold of zero, a step is what the robot covers between scans
_SLIP_VARIANCE = 2.5  # of a slip in `models.odometry.motion_noise`, in squared steps

_SAME = {
    "min_particles": "filter.min_particles",
    "max_particles": "filter.max_particles",
    "pf_err": "filter.kld_error",
    "max_beams": "filter.beams",
    "lambda_short": "laser.short_decay",
}
# Stock files carry these whatever the robot calls them, so only other names are taken as meant.
_NAMES = {
    "base_frame_id": ("log.base_frame", ("base_footprint", "base_link")),
    "odom_frame_id": ("log.odometry_frame", ("odom",)),
    "scan_topic": ("log.scan_topics", ("scan",)),
}
_MOTION_MODELS = {
    **dict.fromkeys(["nav2_amcl::DifferentialMotionModel", "differential", "diff", "diff-corrected"], "differential"),
    **dict.fromkeys(["nav2_amcl::OmniMotionModel", "omnidirectional", "omni", "omni-corrected"], "omnidirectional"),
}
_REASONS = {
    r"sigma_hit|z_\w+": "AMCL's also cover errors of pose and map, in a score that is not a likelihood; "
    "wayfix tune measures the laser's own",
    r"alpha5": "only AMCL's omnidirectional model uses it",
    r"alpha[1-4]": "ROS 1's diff and omni models take variances for standard deviations; try wayfix tune",
    r"recovery_alpha_\w+": "wayfix searches the map when scans stop fitting (filter.recovery)",
    r"do_beamskip|beam_skip_\w+": "beams that the map cannot explain always count for little",
    r"laser_m(in|ax)_range": "it sets no limit",
    r"laser_likelihood_max_dist": "the field's reach is fixed",
    r"pf_z": "the adaptive count always has 99% confidence",
    r"resample_interval": "every update resamples",
    r"random_seed": "runs are always repeatable; choose one with --seed",
    r"\w+_frame_id|scan_topic": "stock names are found from the log and the map",
    r"set_initial_pose|initial_pose.*": "no start is set here; give --start, or the map is searched",
    r"tf_broadcast|transform_tolerance|save_pose_rate|gui_publish_rate|introspection_mode|use_sim_time|use_map_topic|"
    r"map_topic|first_map_only|always_reset_initial_pose|bond_\w+": "it concerns the ROS node, not the estimate",
}
_FROM_ROS_1 = {"kld_err": "pf_err", "kld_z": "pf_z", "odom_model_type": "robot_model_type"}
for _short, _name in zip("xya", ("x", "y", "yaw"), strict=True):
    _FROM_ROS_1[f"initial_pose_{_short}"] = f"initial_pose.{_name}"
    _FROM_ROS_1[f"initial_cov_{_short}{_short}"] = f"initial_pose.covariance_{_name}"
_Amount = Annotated[float, Field(ge=0, le=1000)]
_Threshold = Annotated[float, Field(le=1000)]
_Findings = Iterator[tuple[str, str, Any]]
"""The names of the parameters used, and the setting and value that they give."""


class _Parameters(BaseModel, allow_inf_nan=False, defer_build=True):
    alpha1: _Amount | None = None
    alpha2: _Amount | None = None
    alpha3: _Amount | None = None
    alpha4: _Amount | None = None
    alpha5: _Amount | None = None
    update_min_d: _Threshold = UPDATE_DISTANCE
    update_min_a: _Threshold = UPDATE_TURN
    robot_model_type: str | None = None
    laser_model_type: Literal["beam", "likelihood_field", "likelihood_field_prob"] | None = None
    laser_min_range: float = -1.0
    laser_max_range: float = -1.0
    random_seed: int = -1
    set_initial_pose: bool = False
    x: float = Field(0.0, alias="initial_pose.x")
    y: float = Field(0.0, alias="initial_pose.y")
    yaw: float = Field(0.0, alias="initial_pose.yaw")
    var_x: _Amount | None = Field(None, alias="initial_pose.covariance_x")
    var_y: _Amount | None = Field(None, alias="initial_pose.covariance_y")
    var_yaw: _Amount | None = Field(None, alias="initial_pose.covariance_yaw")

    @property
    def every_scan(self) -> bool:
        """Even a robot at rest passes a negative threshold."""
        return min(self.update_min_d, self.update_min_a) < 0


class Translation(NamedTuple):
    changes: dict[str, Any]
    """Settings by SECTION.KEY."""
    left_out: dict[str, list[str]]
    """By reason, the parameters that have no setting."""


def read_amcl(path: FilePath) -> Translation:
    """The settings in a Nav2 parameter file, or in a ROS 1 launch or parameter file: AMCL's, and the robot's shape."""
    nodes = read_parameters(path)
    changes, left_out = translate(nodes.amcl or {}, path, ros_1=nodes.ros_1)
    shape, unused = shape_settings(nodes.costmaps, path)
    if nodes.amcl is None and not shape and not unused:
        raise InputError(
            f"{path}: no amcl parameters, footprint or robot_radius; "
            "--settings takes a settings.toml or a Nav2 parameter file"
        )
    for reason, names in unused.items():
        left_out.setdefault(reason, []).extend(names)
    return Translation(changes | shape, left_out)


def translate(parameters: Mapping[str, Any], source: object = "amcl", *, ros_1: bool = False) -> Translation:
    """The settings in one AMCL node's parameters. `initial_pose` may be nested, or its names dotted.

    Errors name `source`. `ros_1` is for ROS 1's node, which has another default model and always takes its pose.
    """
    values = {_nav2_name(name): value for name, value in _flat(parameters).items()}
    given = {name: value for name, value in values.items() if not is_unfilled(value)}
    # A few lines pasted from a Nav2 file look like ROS 1's, which knows none of these names.
    ros_1 = ros_1 and not any(re.fullmatch(r"alpha\d|robot_model_type|initial_pose", str(name)) for name in parameters)
    amcl = validated(_Parameters, ({"robot_model_type": "diff"} if ros_1 else {}) | given, source)
    changes, used = {}, set()
    for names, key, value in (*_filter(given, amcl), *_start(amcl, ros_1), *_motion(given, amcl)):
        changes[key] = value
        used.update(names.split())
    left_out: dict[str, list[str]] = {}
    for name in values:
        if name not in used:
            reasons = (reason for pattern, reason in _REASONS.items() if re.fullmatch(pattern, name))
            reason = next(reasons, "wayfix has nothing like it") if name in given else UNFILLED
            left_out.setdefault(reason, []).append(name)
    return Translation(changes, left_out)


def alphas(motion: MotionSettings) -> dict[str, float]:
    """Nav2's alphas at its default update thresholds. AMCL has no scales, bias or slips, so its noise covers them."""
    distance, turn, slips = UPDATE_DISTANCE, UPDATE_TURN, _SLIP_VARIANCE * motion.slip_chance
    # One alpha bends AMCL's path and moves it sideways, so it has to be large enough for both.
    veer = max(motion.yaw_std**2 / (2 * distance), motion.across_std**2 / distance**3)
    return {
        "alpha1": motion.turn_std**2 / turn + (motion.turn_scale - 1) ** 2 + slips,
        "alpha2": veer + motion.turn_bias**2 / 2,
        "alpha3": motion.along_std**2 / distance + (motion.distance_scale - 1) ** 2 + slips,
        "alpha4": motion.turn_slip_std**2 / turn,
    }


def _flat(parameters: Mapping[str, Any]) -> dict[str, Any]:
    flat = {str(name): value for name, value in parameters.items()}
    if isinstance(pose := flat.get("initial_pose"), Mapping | list):
        del flat["initial_pose"]
        parts = pose.items() if isinstance(pose, Mapping) else zip(("x", "y", "z", "yaw"), pose, strict=False)
        flat |= {f"initial_pose.{name}": value for name, value in parts}
    # No parameter that is used is a list or table, and YAML's aliases can make those vast.
    return {name: "[...]" if isinstance(value, Mapping | list) else value for name, value in flat.items()}


def _nav2_name(name: str) -> str:
    return _FROM_ROS_1.get(name) or re.sub(r"^odom_(?=alpha)|^laser_(?=z_|sigma|lambda|max_beams)", "", name)


def _filter(given: dict[str, Any], amcl: _Parameters) -> _Findings:
    yield from ((name, key, given[name]) for name, key in _SAME.items() if name in given)
    for name, key in ("update_min_d", "filter.update_distance"), ("update_min_a", "filter.update_turn"):
        if name in given:
            yield name, key, max(getattr(amcl, name), 0.0)
    if amcl.every_scan:
        yield "", "filter.every_scan", True
    for name, (key, stock) in _NAMES.items():
        if (value := str(given.get(name, stock[0])).lstrip("/")) not in stock:
            yield name, key, [value] if name == "scan_topic" else value
    for end, limit in (("min", amcl.laser_min_range), ("max", amcl.laser_max_range)):
        if limit > 0:
            yield f"laser_{end}_range", f"log.range_{end}", limit
    if amcl.laser_model_type:
        yield "laser_model_type", "filter.sensor_model", "beam" if amcl.laser_model_type == "beam" else "field"
    if amcl.random_seed >= 0:
        yield "random_seed", "seed", amcl.random_seed


def _start(amcl: _Parameters, ros_1: bool) -> _Findings:
    pose = [amcl.x, amcl.y, amcl.yaw]
    # ROS 1 always starts from its pose, so stock files carry zeros for want of one.
    if amcl.set_initial_pose or (ros_1 and any(pose)):
        yield "set_initial_pose initial_pose.x initial_pose.y initial_pose.z initial_pose.yaw", "start.pose", pose
    if variances := [variance for variance in (amcl.var_x, amcl.var_y) if variance is not None]:
        yield "initial_pose.covariance_x initial_pose.covariance_y", "start.position_std", math.sqrt(max(variances))
    if amcl.var_yaw is not None:
        yield "initial_pose.covariance_yaw", "start.yaw_std", math.sqrt(amcl.var_yaw)


def _motion(given: dict[str, Any], amcl: _Parameters) -> _Findings:
    model = _MOTION_MODELS.get(amcl.robot_model_type or "")
    if model and "robot_model_type" in given:
        yield "robot_model_type", "motion.model", model
    if amcl.robot_model_type in ("diff", "omni"):
        return
    thresholds = (0, 0) if amcl.every_scan else (amcl.update_min_d, amcl.update_min_a)
    distance, turn = (max(threshold, _LEAST_STEP) for threshold in thresholds)
    spreads = [("alpha1", "turn_std", turn), ("alpha3", "along_std", distance), ("alpha4", "turn_slip_std", turn)]
    if model == "omnidirectional":
        spreads += [("alpha2", "yaw_std", distance), ("alpha5", "across_std", distance)]
    else:  # two turns a step, the first of which swings the whole step sideways
        spreads += [("alpha2", "yaw_std", 2 * distance), ("alpha2", "across_std", distance**3)]
    for name, key, factor in spreads:
        if (alpha := getattr(amcl, name)) is not None:
            yield name, f"motion.{key}", round(math.sqrt(alpha * factor), 5)
