"""A node's ROS parameters, as its own options and wayfix's settings."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from wayfix.console import notices
from wayfix.errors import InputError
from wayfix.settings.amcl import translate
from wayfix.settings.file import Settings, flattened, resolve
from wayfix.settings.section import validated

T = TypeVar("T")
Frame = Annotated[str, Field(pattern=r"[^/]"), AfterValidator(lambda name: name.lstrip("/"))]
Topic = Annotated[str, Field(pattern=r"^(~?/)?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]
Seconds = Annotated[float, Field(ge=0, le=3600)]
_YAW, _TO_RATE = 5, 6
"""In a `_config` mask: the place of yaw, and how much further on its rate is."""
_RCLPYS = ("use_sim_time", "start_type_description_service")


class NodeOptions(BaseModel, allow_inf_nan=False, frozen=True, defer_build=True):
    settings_file: str = ""

    def settings(self, changes: Mapping[str, Any], flags: Settings) -> Settings:
        """The `changes` that parameters give, under those of the settings file, under the command's."""
        layers = resolve(self.settings_file or None), flags
        first, second = (flattened(layer.model_dump(exclude_unset=True)) for layer in layers)
        return resolve(None, {**changes, **first, **second})


class AmclOptions(NodeOptions):
    """Those of AMCL's parameters that concern the node, with its defaults."""

    global_frame_id: Frame = "map"
    odom_frame_id: Frame = "odom"
    base_frame_id: Frame = "base_footprint"
    scan_topic: Topic = "scan"
    map_topic: Topic = "map"
    tf_broadcast: bool = True
    transform_tolerance: Seconds = 1.0
    always_reset_initial_pose: bool = False
    first_map_only: bool = False
    bond_heartbeat_period: Annotated[float, Field(le=3600)] = 0.1
    autostart_node: bool = False


class AmclSetup(NamedTuple):
    options: AmclOptions
    settings: Settings
    unused: list[str]
    """The names of the parameters that have no effect."""


def amcl_setup(parameters: Mapping[str, Any], flags: Settings) -> AmclSetup:
    options = validated(AmclOptions, parameters, "amcl")
    changes, left_out = translate(parameters)
    settings = options.settings(changes, flags)
    frames = {"odom_frame_id": settings.log.odometry_frame, "base_frame_id": settings.log.base_frame}
    options = options.model_copy(update={name: frame.lstrip("/") for name, frame in frames.items() if frame})
    if len({options.global_frame_id, options.odom_frame_id, options.base_frame_id}) < 3:
        raise InputError("amcl: global_frame_id, odom_frame_id and base_frame_id must differ")
    own = (*AmclOptions.model_fields, *_RCLPYS, "set_initial_pose")
    return AmclSetup(
        options, settings, sorted(name for names in left_out.values() for name in names if name not in own)
    )


class EkfOptions(NodeOptions):
    """Those of robot_localization's parameters that mean something here, and a few of its own."""

    map_frame: Frame = "map"
    odom_frame: Frame = "odom"
    base_link_frame: Frame = "base_link"
    world_frame: Frame | None = None
    frequency: float = Field(30.0, ge=1, le=1000)
    sensor_timeout: Seconds = 0.1
    transform_time_offset: float = Field(0.0, ge=-3600, le=3600)
    history_length: Annotated[Seconds, AfterValidator(lambda seconds: max(seconds, 5.0))] = 5.0
    use_odometry_turn_rate: bool = True
    two_d_mode: bool = False
    zero_altitude: bool = False
    publish_tf: bool = True
    publish_odom_tf: bool = True
    publish_map_tf: bool = True
    datum: Annotated[list[float], Field(min_length=2, max_length=3)] | None = None
    wait_for_datum: bool = True


class EkfSetup(NamedTuple):
    options: EkfOptions
    settings: Settings
    topics: dict[str, str]
    """Of the gps, the imu and the odometer, unless the settings leave one out."""
    unused: list[str]


class _SensorTopics(BaseModel, defer_build=True):
    gps: Topic | Literal[""] = "gps/fix"
    imu: Topic | Literal[""] = "imu"
    odometer: Topic | Literal[""] = "odom"


def ekf_setup(parameters: Mapping[str, Any], flags: Settings) -> EkfSetup:
    options = validated(EkfOptions, parameters, "fuse")
    if len({options.map_frame, options.odom_frame, options.base_link_frame}) < 3:
        raise InputError("fuse: map_frame, odom_frame and base_link_frame must differ")
    changes: dict[str, Any] = {"fuse.origin": options.datum[:2]} if options.datum and options.wait_for_datum else {}
    used = [*EkfOptions.model_fields, *_RCLPYS]
    for sensor, prefix in ("imu", "imu"), ("odometer", "odom"):
        # navsat_transform_node's output is no sensor: this node takes the fixes themselves.
        names = [name for name in parameters if re.fullmatch(rf"{prefix}\d+", name)]
        for name in sorted(name for name in names if not str(parameters[name]).endswith("odometry/gps"))[:1]:
            changes[f"fuse.{sensor}_topic"] = parameters[name]
            used.append(name)
            mask = parameters.get(f"{name}_config")
            if sensor == "odometer" and isinstance(mask, list) and not any(mask[_YAW::_TO_RATE][:2]):
                options = options.model_copy(update={"use_odometry_turn_rate": False})
            used += [f"{name}_config"] * (sensor == "odometer")
    settings = options.settings(changes, flags)
    named = {sensor: getattr(settings.fuse, f"{sensor}_topic") for sensor in _SensorTopics.model_fields}
    topics = validated(_SensorTopics, {sensor: name for sensor, name in named.items() if name is not None}, "topics")
    return EkfSetup(
        options, settings, {sensor: name for sensor, name in topics if name}, sorted({*parameters} - {*used})
    )


def without_bad(parameters: Mapping[str, Any], read: Callable[[Mapping[str, Any]], T]) -> tuple[dict[str, Any], T]:
    """The parameters that `read` accepts, and what it makes of them. Each of the others gets a warning."""
    try:
        return dict(parameters), read(parameters)
    except InputError:
        sound: dict[str, Any] = {}
        for name, value in parameters.items():
            try:
                read(sound | {name: value})
                sound[name] = value
            except InputError as fault:
                notices.warning(f"the parameter {name} is ignored: {fault}")
        return sound, read(sound)
