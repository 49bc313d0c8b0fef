from pathlib import Path
from typing import Literal

from wayfix.cli.common import AS_RECORDED, DEFAULTS, Common, Numbers, ScanFlags, numbers
from wayfix.cli.robot import USUAL, RobotFlags


def plan(
    map: Path,
    /,
    *,
    start: Numbers = None,
    goal: Numbers = None,
    start_yaw: float | None = None,
    goal_yaw: float | None = None,
    objective: Literal["safe", "goal", "worst", "shortest"] | None = None,
    sampling: Literal["sensor", "uniform"] | None = None,
    nodes: int | None = None,
    trials: int | None = None,
    robot: RobotFlags = USUAL,
    reading: ScanFlags = AS_RECORDED,
    common: Common = DEFAULTS,
) -> None:
    """Plan a route on which the robot stays localized, and write it to route.csv, and for Nav2.

    Parameters
    ----------
    map
        The YAML file of a ROS map.
    start
        X,Y in the map's frame.
    goal
        X,Y in the map's frame.
    start_yaw
        The way that the robot faces at the start, in radians; along the route if not given.
    goal_yaw
        The way that it must face at the goal; as it arrives if not given.
    objective
        safe, the default: the shortest route whose uncertainty stays small and clear of the walls. goal: the least
        uncertainty at the goal. worst: the least worst uncertainty. shortest: the shortest.
    sampling
        Put more nodes where the sensor tells more (the default), or spread them evenly.
    nodes
        Nodes of the roadmap; by the map's area if not given.
    trials
        Simulated drives of this route and of the shortest; 20 if not given, and 0 for none.
    """
    from wayfix.jobs.plan import plan

    ends = numbers(start, "--start", "X,Y"), numbers(goal, "--goal", "X,Y")
    options: dict[str, object] = {"objective": objective, "sampling": sampling, "nodes": nodes, "trials": trials}
    options |= {"start_yaw": start_yaw, "goal_yaw": goal_yaw}
    common.run("plan", plan, map, *ends, **options, changes=reading.changes(), **robot.options())
