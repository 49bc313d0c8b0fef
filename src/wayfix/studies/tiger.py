"""The tiger problem: how long to listen before opening a door, horizon by horizon and for ever."""

import numpy as np
from pydantic import Field

from wayfix.jobs.solve import solve
from wayfix.pomdp.model import POMDP
from wayfix.report.page import Page
from wayfix.report.solve import add_bounds, add_two_states
from wayfix.settings.file import Settings
from wayfix.settings.section import Section
from wayfix.studies._study import Study

ACTIONS = ["listen", "open-left", "open-right"]
EXAMPLE = """\
import numpy as np
import wayfix

reset = np.full((2, 2), 0.5)
tiger = wayfix.POMDP(
    transitions=[np.eye(2), reset, reset],
    sensor=[[[0.85, 0.15], [0.15, 0.85]], reset, reset],
    rewards=[[-1, -100, 10], [-1, 10, -100]],
    discount=0.95,
    action_names=["listen", "open-left", "open-right"],
    observation_names=["growl-left", "growl-right"],
)
policy = wayfix.solve(tiger).policy
policy.update("listen", "growl-left")
policy.update("listen", "growl-left")
print(tiger.action_name(policy.action()))  # open-right
"""


class Options(Section):
    accuracy: float = Field(0.85, ge=0, le=1)
    """The probability of hearing the tiger on its true side."""
    listen: float = Field(-1.0, ge=-1e6, le=1e6)
    """The reward for listening."""
    tiger: float = Field(-100.0, ge=-1e6, le=1e6)
    """The reward for opening the tiger's door."""
    treasure: float = Field(10.0, ge=-1e6, le=1e6)
    """The reward for opening the other."""
    discount: float = Field(0.95, ge=0, le=0.999)
    """What a reward is worth one step later."""
    horizon: int = Field(12, ge=1, le=60)
    """The longest horizon to solve exactly."""
    runs: int = Field(2000, ge=2, le=1_000_000)
    """Simulated runs of the policy."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    reset, heard = np.full((2, 2), 0.5), np.where(np.eye(2), options.accuracy, 1 - options.accuracy)
    rewards = [[options.listen, options.tiger, options.treasure], [options.listen, options.treasure, options.tiger]]
    model = POMDP([np.eye(2), reset, reset], [heard, reset, reset], rewards, options.discount, action_names=ACTIONS)
    finite = solve(model, method="exact", horizon=options.horizon)
    # Limited by work, not by the clock, so that the study repeats.
    endless = solve(model, runs=options.runs, settings={"solver": {"rounds": 60}}, seed=settings.seed, threads=threads)
    earned = endless.summary["simulated"]
    page = Page(
        "The tiger problem",
        f"A tiger is behind one of two doors ({options.tiger:g}) and treasure behind the other ({options.treasure:g}). "
        f"Listening ({options.listen:g}) points to the tiger {options.accuracy:.0%} of the time, and opening a door "
        "starts the game again. The policy listens over the wide middle stretch of belief, and opens a door only near "
        "the ends, where it is sure. Slide the horizon to see the plans multiply and the stretches settle "
        "(Kaelbling, Littman and Cassandra, 1998).",
    )
    simulated = f"{earned['mean']:.2f} ± {earned['high'] - earned['mean']:.2f}"
    facts = {"The policy earns at least": f"{endless.lower_bound:.4f}", "No policy beats": f"{endless.upper_bound:.4f}"}
    page.facts(facts | {f"Return in {options.runs:,} simulated runs": simulated}).heading("Horizon by horizon")
    add_two_states(page, finite.policy.stages[::-1], range(1, options.horizon + 1), ACTIONS, "tiger on the right")
    add_two_states(page.heading("For ever"), endless.policy.stages, None, ACTIONS, "tiger on the right")
    add_bounds(page, endless.history).heading("In Python").code(EXAMPLE)
    summary = {key: endless.summary[key] for key in ("lower_bound", "upper_bound", "simulated")}
    summary["vectors_by_horizon"] = [len(actions) for _, actions in finite.policy.stages[::-1]]
    verdict = f"The value is from {endless.lower_bound:.4f} to {endless.upper_bound:.4f}; simulated, {simulated}."
    return Study(page, summary, [verdict])
