from pathlib import Path
from typing import cast

from wayfix.cli.common import DEFAULTS, Common


def simulate(scenario: Path, /, *, map: Path | None = None, common: Common = DEFAULTS) -> None:
    """Write a simulated run as a ROS 2 bag, with its map and truth.

    Parameters
    ----------
    scenario
        A TOML file with a [world], a [robot], its [[rangefinders]], and any [[kidnappings]] and [[people]].

        --settings and --set override the noise of its [motion] and [laser].
    map
        A ROS map's YAML file, in place of the scenario's world.
    """
    from wayfix.jobs.simulate import Simulation, simulate

    run = cast(Simulation, common.run("simulate", simulate, scenario, map=map))
    print("To localize it:", run.localize_command(common.out or Path("wayfix-out", "simulate")), sep="\n")
