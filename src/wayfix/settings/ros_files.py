"""ROS parameter and launch files, as each node's parameters."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wayfix.errors import InputError, reading
from wayfix.settings.section import read_yaml
from wayfix.typedefs import FilePath

SUFFIXES = (".yaml", ".yml", ".launch", ".xml")
COSTMAPS = ("global_costmap", "local_costmap")
MAX_NAMESPACES = 16
UNFILLED = "a launch file fills in its value"


class NodeParameters(NamedTuple):
    """What a file says of AMCL and of the costmaps, by parameter name."""

    amcl: dict[str, Any] | None
    """None if the file has no such node."""
    costmaps: dict[str, dict[str, Any]]
    ros_1: bool


def read_parameters(path: FilePath) -> NodeParameters:
    """The nodes of a Nav2 parameter file, or of a ROS 1 launch or parameter file."""
    return _read_launch(path) if Path(path).suffix.lower() in (".launch", ".xml") else _read_yaml(path)


def is_unfilled(value: object) -> bool:
    """Whether a value is a substitution such as $(var name)."""
    return isinstance(value, str) and bool(re.search(r"\$[({]", value))


def _read_yaml(path: FilePath) -> NodeParameters:
    document = _table(read_yaml(path))
    nodes = dict(_nodes(document, "", set()))
    ros_1 = not nodes
    if ros_1:  # as rosparam loads them: under each node's name, or with no name at all
        tables = _table(document.get("move_base")) | document
        nodes = {name: tables[name] for name in ("amcl", *COSTMAPS) if isinstance(tables.get(name), dict)}
    shared = document if ros_1 else nodes.get("**", {})
    amcl = _node(nodes, "amcl", path)
    if amcl is not None or any(re.search(r"alpha\d|_particles|update_min|model_type", str(name)) for name in shared):
        amcl = amcl if ros_1 and amcl is not None else shared | (amcl or {})
    return NodeParameters(amcl, {name: shared | (_node(nodes, name, path) or {}) for name in COSTMAPS}, ros_1)


def _table(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _node(nodes: Mapping[str, dict[str, Any]], kind: str, path: FilePath) -> dict[str, Any] | None:
    named = [name for name in nodes if name.rpartition("/")[2] == kind]
    # A node that was renamed. Older files also list helper nodes, which hold nothing but use_sim_time.
    named = named or [name for name in nodes if kind in name.rpartition("/")[2] and set(nodes[name]) - {"use_sim_time"}]
    if len(named) > 1:
        raise InputError(f"{path}: it has parameters for {' and '.join(named)}; keep the one robot's that you mean")
    return nodes[named[0]] if named else None


def _nodes(table: dict[Any, Any], name: str, seen: set[int]) -> Iterator[tuple[str, dict[Any, Any]]]:
    """Each node's name, with its namespaces, and its parameters."""
    for key, value in table.items():
        if key == "ros__parameters" and isinstance(value, dict):
            yield name, value
        elif isinstance(value, dict) and id(value) not in seen and name.count("/") < MAX_NAMESPACES:
            seen.add(id(value))
            yield from _nodes(value, f"{name}/{key}".strip("/"), seen)


def _read_launch(path: FilePath) -> NodeParameters:
    from xml.etree import ElementTree

    with reading(path, ElementTree.ParseError):
        launch = ElementTree.parse(path).getroot()
    nodes = [node for node in launch.iter("node") if node.get("pkg") in ("amcl", "nav2_amcl")]
    if len(nodes) != 1:
        raise InputError(f"{path}: it starts {len(nodes)} amcl nodes; --settings needs a file with one")
    if nodes[0].find("rosparam") is not None or nodes[0].find("param[@from]") is not None:
        raise InputError(f"{path}: amcl loads its parameters from YAML here; give --settings that YAML as a file")
    arguments = {f"$(arg {one.get('name')})": one.get("value", one.get("default")) for one in launch.iter("arg")}
    values = {str(one.get("name")): one.get("value", "") for one in nodes[0].iter("param")}
    if (remap := nodes[0].find("remap[@from='scan']")) is not None:
        values["scan_topic"] = remap.get("to", "")
    values = {name: arguments.get(value) or value for name, value in values.items()}
    return NodeParameters(values, {}, nodes[0].get("pkg") == "amcl")
