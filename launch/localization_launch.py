"""Nav2's map server and lifecycle manager, with wayfix as `amcl`. It takes the arguments of Nav2's file of this name.

pip installs it in share/wayfix/launch, beside the bin folder that holds the command.
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.descriptions import ParameterFile
from nav2_common.launch import RewrittenYaml

from launch import LaunchDescription

INSTALLED = Path(__file__).resolve().parent / "../../../bin/wayfix"
ARGUMENTS = {
    "map": ("", "The map's YAML file, unless the parameter file names it"),
    "params_file": ("", "Nav2's parameter file"),
    "wayfix_settings": ("", "A settings.toml, such as wayfix tune writes"),
    "namespace": ("", "The robot's namespace"),
    "use_sim_time": ("false", "Take time from /clock"),
    "autostart": ("true", "Configure and activate the nodes at once"),
    "use_respawn": ("false", "Start a node again if it dies"),
    "log_level": ("info", "The nodes' log level"),
    "wayfix": (str(INSTALLED.resolve()) if INSTALLED.exists() else "wayfix", "The wayfix command"),
}


def nodes(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    namespace = given["namespace"].strip("/")

    def is_on(name):
        return given[name].lower() in ("true", "1")

    def path_as(parameter, name):
        return [{parameter: str(Path(given[name]).expanduser().resolve())}] if given[name] else []

    clock, files = {"use_sim_time": is_on("use_sim_time")}, []
    if given["params_file"]:
        source = str(Path(given["params_file"]).expanduser())
        nested = RewrittenYaml(source_file=source, root_key=namespace, param_rewrites={}, convert_types=True)
        files = [ParameterFile(nested, allow_substs=True)]
    log = ["--ros-args", "--log-level", given["log_level"]]
    # An absolute namespace is the same whether or not the file that includes this one has pushed it.
    common = {"namespace": f"/{namespace}" if namespace else None, "output": "screen"}
    managed = common | {
        "respawn": is_on("use_respawn"),
        "respawn_delay": 2.0,
        "remappings": [("/tf", "tf"), ("/tf_static", "tf_static")],
    }
    return [
        Node(
            package="nav2_map_server",
            executable="map_server",
            name="map_server",
            arguments=log,
            parameters=[*files, clock, *path_as("yaml_filename", "map")],
            **managed,
        ),
        Node(
            executable=given["wayfix"],
            name="amcl",
            arguments=["ros", "localize", *log],
            parameters=[*files, clock, *path_as("settings_file", "wayfix_settings")],
            **managed,
        ),
        Node(
            package="nav2_lifecycle_manager",
            executable="lifecycle_manager",
            name="lifecycle_manager_localization",
            arguments=log,
            parameters=[clock | {"autostart": is_on("autostart"), "node_names": ["map_server", "amcl"]}],
            **common,
        ),
    ]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=purpose)
        for name, (default, purpose) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
