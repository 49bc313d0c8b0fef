"""One exact backup, drawn step by step, for two states, two actions and three observations."""

import numpy as np
from pydantic import Field

from wayfix.pomdp.exact import backup, completed, plans, transformed
from wayfix.pomdp.model import POMDP
from wayfix.report.figure import Figure
from wayfix.report.page import Page
from wayfix.report.solve import add_two_states, envelope, vectors_figure
from wayfix.settings.file import Settings
from wayfix.settings.section import Section
from wayfix.studies._study import Study
from wayfix.typedefs import Array

Pair = tuple[float, float]
Triple = tuple[float, float, float]
ACTIONS, TOLERANCE = ["a1", "a2"], 1e-12
EXAMPLE = """\
import wayfix

model = wayfix.POMDP(
    transitions=[[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.8, 0.2]]],
    sensor=[[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], [[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]],
    rewards=[[1, 0], [0, 1.5]],
    discount=1,
)
policy = wayfix.solve(model, method="exact", horizon=2).policy
print(policy.vectors, policy.actions)
"""


class Options(Section):
    transitions: tuple[tuple[Pair, Pair], tuple[Pair, Pair]] = (((0.9, 0.1), (0.2, 0.8)), ((0.3, 0.7), (0.8, 0.2)))
    """By action, state, and state reached."""
    sensor: tuple[tuple[Triple, Triple], tuple[Triple, Triple]] = (
        ((0.7, 0.2, 0.1), (0.1, 0.3, 0.6)),
        ((0.6, 0.3, 0.1), (0.2, 0.2, 0.6)),
    )
    """By action, state reached, and observation."""
    rewards: tuple[Pair, Pair] = ((1.0, 0.0), (0.0, 1.5))
    """By state and action."""
    discount: float = Field(1.0, ge=0, le=1)


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    model = POMDP(options.transitions, options.sensor, options.rewards, options.discount)
    first, first_actions = completed(backup(model, np.zeros((1, 2)), TOLERANCE))
    second, second_actions = completed(backup(model, first, TOLERANCE))
    page = Page(
        "One exact backup",
        "A belief over two states is a point on a line, and the value of a fixed plan is straight along it: an "
        "α-vector. The value function is the highest of them. This page builds the horizon-2 function from the "
        "horizon-1 function, and shows why so few of the 16 possible plans are worth keeping.",
    )
    page.heading("1. Immediate rewards").paragraph("With one step to go, each action's vector is its reward.")
    page.figures(_drawn("Horizon 1", model.rewards.T, np.arange(2), ACTIONS))
    page.heading("2. Transformed by each observation").paragraph(
        "After an action and an observation the belief has moved. Seen from the belief before, and weighted by the "
        "observation's probability, the horizon-1 vectors are still straight. The highest says what to do next."
    )
    partitions = []
    for action, name in enumerate(ACTIONS):
        seen = list(transformed(model, first, action))
        then = [f"then {later}" for later in ACTIONS]
        page.figures(*(_drawn(f"{name}, seeing z{o + 1}", part, first_actions, then) for o, part in enumerate(seen)))
        vectors = completed(plans(model, first, action, TOLERANCE))
        best, edges = envelope(vectors)
        middles = (edges[:-1] + edges[1:]) / 2
        follows = [first_actions[(part @ [1 - middles, middles]).argmax(0)] for part in seen]
        labels = [", ".join(ACTIONS[later] for later in plan) for plan in np.transpose(follows)]
        partitions.append(_drawn(f"Starting with {name}", vectors[best], np.arange(len(best)), labels))
    page.heading("3. Each action's partition").paragraph(
        "Add the reward and the best vector for each observation. Every break above becomes a break here, and each "
        "stretch has its own plan: the legend gives the action to take after z1, z2 and z3."
    )
    page.figures(*partitions).heading("4. Horizon 2")
    page.paragraph("Lay both actions' vectors together, and keep those that are highest somewhere.")
    add_two_states(page, [(second, second_actions)], [2], ACTIONS, "s2").heading("In Python").code(EXAMPLE)
    summary = {"vectors": second.tolist(), "actions": second_actions.tolist()}
    return Study(page, summary, [f"{len(second)} of the 16 two-step plans are best at some belief."])


def _drawn(title: str, vectors: Array, groups: Array, names: list[str]) -> Figure:
    figure = vectors_figure(title, [(vectors, groups)], names, "s2")
    figure.layout["height"] = 300
    del figure.layout["yaxis"]["range"]  # so few vectors can all be seen whole
    return figure
