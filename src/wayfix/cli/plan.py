from pathlib import Path
from typing import Literal

from wayfix.cli.common import DEFAULTS, Common, Numbers, numbers
from wayfix.cli.robot import USUAL, RobotFlags


def plan(
    map: Path,
    /,
    *,
    start: Numbers = None,
    goal: Numbers = None,
    objective: Literal["safe", "goal", "worst", "shortest"] | None = None,
    sampling: Literal["sensor", "uniform"] | None = None,
    nodes: int | None = None,
    trials: int | None = None,
    robot: RobotFlags = USUAL,
    common: Common = DEFAULTS,
) -> None:
    """Plan a route on which the robot stays localized, and write it to route.csv.

    Parameters
    ----------
    map
        The YAML file of a ROS map.
    start
        X,Y in the map's frame.
    goal
        X,Y in the map's frame.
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
    options = {"objective": objective, "sampling": sampling, "nodes": nodes, "trials": trials}
    common.run("plan", plan, map, *ends, **options, **robot.options())
