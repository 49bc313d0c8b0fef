"""`wayfix solve`: a policy for an MDP or POMDP, with bounds on its value."""

import copy
import time
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wayfix.console import notices
from wayfix.errors import InputError
from wayfix.io.maps import load_map, map_files
from wayfix.io.pomdp.models import load_pomdp
from wayfix.io.pomdp.policies import save_policy
from wayfix.io.results import FORMAT_VERSION
from wayfix.jobs.result import Result, concluded, paths_among
from wayfix.maps.grid import OccupancyGrid
from wayfix.pomdp.beliefs import support
from wayfix.pomdp.methods import load_kernels, solver_for
from wayfix.pomdp.model import MDP, POMDP
from wayfix.pomdp.navigation import MOVES, Navigation, Point
from wayfix.pomdp.policy import Policy
from wayfix.pomdp.solver import run
from wayfix.pomdp.stages import best_at
from wayfix.report import solve as draw
from wayfix.report.page import Page
from wayfix.settings.file import SettingsSource, resolve
from wayfix.settings.solver import SolverSettings
from wayfix.typedefs import Array, FilePath

ENDINGS = {
    "precision": "Solved to the precision asked for",
    "seconds": "Stopped at the time limit (more --seconds may narrow the gap)",
    "rounds": "Stopped after the rounds of work in the settings",
    "interrupt": "Stopped by Ctrl-C",
    "size": "Stopped where this method can go no further",
}


@dataclass(kw_only=True, repr=False, eq=False)
class Solution(Result):
    """What `solve` returns: a `policy`, and bounds on the best discounted reward at the model's start.

    >>> result = solve(POMDP([np.eye(2)] * 2, [np.eye(2)] * 2, rewards=np.eye(2), discount=0.5), precision=1e-3)
    >>> result.upper_bound - result.lower_bound <= 1e-3
    True
    """

    policy: Policy
    lower_bound: float
    """The expected discounted reward that the policy is sure to earn from the start. Costs count as negative."""
    upper_bound: float
    """What no policy can exceed."""
    history: Array
    """Rows of seconds, lower bound and upper bound."""
    sections = ("solver",)

    def lines(self) -> list[str]:
        facts, lines = self.summary, []
        counted = [name for name in ("states", "actions", "observations", "vectors") if name in facts]
        *sizes, vectors = (f"{facts[name]:,} {name[:-1] if facts[name] == 1 else name}" for name in counted)
        lines.append(f"{', '.join(sizes)}; {vectors} by {facts['method']} in {facts['seconds']:.2f} s")
        if facts.get("blocks", 1) > 1:
            lines.append(
                f"Beliefs stay within {facts['blocks']:,} blocks, the largest of {facts['largest_block']:,} states"
            )
        if found := facts.get("simulated"):
            lines.append(
                f"Simulated return: {found['mean']:.6g} (95% interval {found['low']:.6g} to {found['high']:.6g}, "
                f"{found['runs']:,} runs)"
            )
        verdict = f"the value at the start is from {self.lower_bound:.6g} to {self.upper_bound:.6g}"
        if "cost_upper_bound" in facts:
            verdict += f", a cost of {facts['cost_lower_bound']:.6g} to {facts['cost_upper_bound']:.6g}"
        return [*lines, f"{ENDINGS[facts['stopped_by']]}: {verdict}."]

    def page(self) -> Page:
        model, facts = self.policy.model, self.summary
        page = Page(f"A policy for {facts['model']}", self.lines()[-1])
        bounds = {"The policy earns at least": "lower_bound", "No policy beats": "upper_bound"}
        if model.cost:
            bounds = {"The policy costs at most": "cost_upper_bound", "No policy costs less than": "cost_lower_bound"}
        headline = {words: f"{facts[key]:.6g}" for words, key in bounds.items()}
        headline["Gap"] = f"{facts['gap']:.2g}"
        if "first_action" in facts:
            headline["First action"] = facts["first_action"]
        page.facts(headline).paragraph(". ".join(self.lines()[:-1]) + ".")
        if isinstance(model, Navigation):
            costs, actions = self._on_grid(model)
            draw.add_grid(page, model.grid, costs, actions, list(MOVES.values()), model.goal)
        elif isinstance(model, POMDP) and model.states == model.vector_length == 2:
            names = [model.action_name(action) for action in range(model.actions)]
            stages = self.policy.stages[::-1]
            draw.add_two_states(
                page, stages, range(1, len(stages) + 1) if self.policy.finite else None, names, model.state_name(1)
            )
        elif not isinstance(model, POMDP):
            q, shown = self.policy.vectors, range(min(model.states, 200))
            rows = [
                (model.state_name(s), f"{q[:, s].max():.6g}", model.action_name(int(q[:, s].argmax()))) for s in shown
            ]
            page.heading("States" if model.states <= 200 else "The first 200 states").table(
                ["state", "value", "action"], rows
            )
        solved_outright = not isinstance(model, POMDP) and facts["stopped_by"] == "precision"
        if not solved_outright:
            draw.add_bounds(page, self.history)
        if model.variables:
            draw.add_variables(page, facts["variables"], model.variables.states.marginals(*support(model.start)))
        return page

    def write(self, folder: Path) -> None:
        policy = self.policy
        save_policy(policy, folder / "policy.alpha")
        if policy.finite:
            (folder / "steps").mkdir()
            for step in range(len(policy.stages)):
                save_policy(policy, folder / "steps" / f"{len(policy.stages) - step}.alpha", step)
        elif isinstance(policy.model, POMDP) or policy.model.variables:
            save_policy(policy, folder / "policy.policy")
        if isinstance(policy.model, Navigation):
            grid, (costs, actions) = policy.model.grid, self._on_grid(policy.model)
            place: dict[str, Any] = {"resolution": grid.resolution, "origin": grid.origin}
            np.savez(folder / "grid.npz", cost=costs, action=actions, format_version=FORMAT_VERSION, **place)

    def _on_grid(self, model: Navigation) -> tuple[Array, Array]:
        q = self.policy.vectors
        return model.on_grid(-q.max(0), np.nan), model.on_grid(q.argmax(0).astype(np.int8), -1)


@concluded
def solve(
    model: MDP | OccupancyGrid | FilePath,
    *,
    method: str | None = None,
    seconds: float | None = None,
    precision: float | None = None,
    horizon: int | None = None,
    runs: int | None = None,
    goal: Point | None = None,
    start: Point | None = None,
    slip: float | None = None,
    settings: SettingsSource = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Solution:
    """Solve an `MDP`, a `POMDP`, or a .pomdp or POMDPX file; or drive to `goal` on a map.

    Options are those of `[solver]`. Ctrl-C stops early, and gives the best policy so far.

    >>> round(solve(POMDP([np.eye(2)] * 2, [np.eye(2)] * 2, rewards=np.eye(2), discount=1.0), horizon=3).lower_bound, 6)
    2.5
    """
    inputs = paths_among(model, settings)
    name = Path(model).name if isinstance(model, str | PathLike) else "the model"
    effort = {"method": method, "seconds": seconds, "precision": precision, "horizon": horizon}
    given = effort | {"runs": runs, "goal": goal, "start": start, "slip": slip}
    settings = resolve(settings, {"seed": seed} | {f"solver.{key}": value for key, value in given.items()})
    options = settings.solver
    if any(value is not None for value in effort.values()):  # this is no repeat, so an earlier run's count is void
        options = options.model_copy(update={"rounds": None, "last_proof": None})
    if isinstance(model, OccupancyGrid) or (
        not isinstance(model, MDP) and Path(model).suffix.lower() in (".yaml", ".yml")
    ):
        inputs += map_files(model)
        problem: MDP = _navigation(load_map(model), options, name)
    elif goal is not None or start is not None or slip is not None:
        raise InputError(f"{name}: goal, start and slip are for a map, and this is a model")
    else:
        problem = load_pomdp(model)
    if options.discount is not None:
        problem = copy.copy(problem)
        problem.discount = options.discount

    load_kernels(problem, options)
    began = time.perf_counter()
    try:
        solver = solver_for(problem, options, settings.seed, threads)
        done = run(solver, began, options)
    except InputError as fault:
        raise InputError(f"{name}: {fault}") from None
    policy = Policy(problem, solver.stages, finite=options.horizon is not None)
    spent, lower, upper = done.history[-1].tolist()

    summary: dict[str, Any] = {"model": name, "method": solver.method}
    summary |= {"lower_bound": lower, "upper_bound": upper, "gap": upper - lower}
    if problem.cost:
        summary |= {"cost_lower_bound": 0.0 - upper, "cost_upper_bound": 0.0 - lower}
    summary |= {"stopped_by": done.stopped_by, "seconds": spent, "rounds": done.rounds}
    summary["vectors"] = len(policy.vectors)
    first = best_at(solver.stages[0], problem.start)[0]
    if len(first) == 1 and (isinstance(problem, POMDP) or problem.start.max() == 1):  # else it depends on what is seen
        summary["first_action"] = problem.action_name(policy.actions[first[0]])
    summary |= {"discount": problem.discount, "horizon": options.horizon}
    summary |= {"states": problem.states, "actions": problem.actions}
    if isinstance(problem, POMDP):
        summary["observations"] = problem.observations
    if solver.block_sizes is not None and not options.horizon:
        summary |= {"blocks": len(solver.block_sizes), "largest_block": int(solver.block_sizes.max())}
    if problem.variables:
        summary["variables"] = problem.variables.described()
    if options.runs:
        try:
            summary["simulated"] = policy.simulate(options.runs, seed=settings.seed, threads=threads)._asdict()
        except InputError as fault:  # the policy is still worth saving
            notices.warning(f"{name}: not simulated: {fault}")
    options = options.model_copy(update={"seconds": None, "rounds": done.rounds, "last_proof": done.last_proof})
    settings = settings.model_copy(update={"solver": options})
    bounds = {"lower_bound": lower, "upper_bound": upper}
    return Solution(summary=summary, settings=settings, inputs=inputs, policy=policy, history=done.history, **bounds)


def _navigation(grid: OccupancyGrid, options: SolverSettings, name: str) -> Navigation:
    if options.goal is None:
        raise InputError(f"{name}: a map needs a goal (--goal X,Y)")
    return Navigation(grid, options.goal, options.slip, start=options.start)
