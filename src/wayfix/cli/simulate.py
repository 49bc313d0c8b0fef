from pathlib import Path
from typing import cast

from wayfix.cli.common import DEFAULTS, Common


def simulate(scenario: Path, /, *, map: Path | None = None, common: Common = DEFAULTS) -> None:
    """Write a simulated run as a ROS 2 bag, with its map and truth.

    Parameters
    ----------
    scenario
        A TOML file with a [world], a [robot] and its [[rangefinders]]; it may add [[kidnappings]], [[people]], and
        the noise of [motion] and [laser]. --settings and --set override that noise.
    map
        A ROS map's YAML file, in place of the scenario's world.
    """
    from wayfix.jobs.simulate import Simulation, simulate

    run = cast(Simulation, common.run("simulate", simulate, scenario, map=map))
    print("To localize it:", run.localize_command(common.out or Path("wayfix-out", "simulate")), sep="\n")
