"""A node's ROS parameters, as its own options and wayfix's settings."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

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
    own = (*AmclOptions.model_fields, "use_sim_time", "start_type_description_service", "set_initial_pose")
    return AmclSetup(
        options, settings, sorted(name for names in left_out.values() for name in names if name not in own)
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
