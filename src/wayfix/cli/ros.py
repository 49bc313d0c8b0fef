"""`wayfix ros localize` and `wayfix ros fuse`."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from wayfix.cli.common import Common
from wayfix.errors import InputError

ros = App(name="ros", help="Run live as a ROS 2 node, in place of AMCL or robot_localization.")
RosArguments = Annotated[str, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class NodeFlags:
    settings: Path | None = None
    """A settings.toml, which overrides the node's parameters."""
    set: tuple[str, ...] = ()
    """Change one setting, as SECTION.KEY=VALUE. May be repeated."""

    def run(self, module: str, node: str, arguments: tuple[str, ...]) -> None:
        from wayfix.settings.file import resolve

        if arguments and arguments[0] != "--ros-args":
            raise InputError(f"unexpected {arguments[0]}; ROS's own arguments follow --ros-args")
        settings = resolve(self.settings, Common(set=self.set).changes())
        try:
            import_module("rclpy.node")
        except ImportError as fault:
            python = f"{sys.version_info.major}.{sys.version_info.minor}"
            cause = " ".join(str(fault).splitlines()[:1])
            raise InputError(
                f"ROS 2 is not in reach ({cause}); run `source /opt/ros/jazzy/setup.bash`, or a later release's, "
                f"and install wayfix with the Python that ROS uses (this is {python})"
            ) from None
        from wayfix.ros.process import serve

        serve(lambda: getattr(import_module(module), node)(settings), arguments)


NO_FLAGS = NodeFlags()


@ros.command
def localize(*ros_args: RosArguments, flags: NodeFlags = NO_FLAGS) -> None:
    """Localize on the map, as the lifecycle node amcl of Nav2.

    Parameters
    ----------
    ros_args
        --ros-args, then --params-file, -p and -r as for any node.
    """
    flags.run("wayfix.ros.localize_node", "LocalizeNode", ros_args)


@ros.command
def fuse(*ros_args: RosArguments, flags: NodeFlags = NO_FLAGS) -> None:
    """Fuse IMU, odometry and GPS, in place of robot_localization's filters and navsat_transform_node.

    Parameters
    ----------
    ros_args
        --ros-args, then --params-file, -p and -r as for any node.
    """
    flags.run("wayfix.ros.fuse_node", "FuseNode", ros_args)
