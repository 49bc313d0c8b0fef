"""POMDPs against SARSOP's recorded bounds, and value iteration against a scipy.sparse loop."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import DATA, REFERENCE_YARDSTICK, Row, best, command, show, yardstick
from rocksample import rock_sample

import wayfix
from wayfix.pomdp.navigation import Navigation

SARSOP_AT_20_S = {
    "Hallway": (0.992, 1.209),
    "Hallway2": (0.339, 0.909),
    "TagAvoid": (-6.201, -1.921),
    "mit": (0.817, 0.885),
}


def against_sarsop(scale):
    for name, (low, high) in SARSOP_AT_20_S.items():
        path = DATA / "pomdp" / f"{name}.pomdp"
        model = wayfix.load_pomdp(path)
        for work, limit, goal in [("lower bound", 1, 20), ("gap", 10, 2)]:
            result = wayfix.solve(model, seconds=limit * scale, threads=1)
            seconds, lower, upper = result.history.T
            met = lower >= low if work == "lower bound" else upper - lower <= high - low
            note = f"{lower[-1]:.3f} to {upper[-1]:.3f} at {limit} s; SARSOP {low} to {high}"
            first = seconds[met][0] if met.any() else np.inf
            yield Row(f"time to SARSOP's {work}", "whole model", name, first, "SARSOP", 20 * scale, goal, note=note)
        seconds, peak = command("solve", path, "--seconds", scale, "--threads", 1)
        yield Row("solve --seconds 1", "command", name, seconds, "budget", 3.5 * scale, 1, peak)


def steps():
    for name in ("Hallway", "TagAvoid"):
        model = wayfix.load_pomdp(DATA / "pomdp" / f"{name}.pomdp")
        policy = wayfix.solve(model, settings={"solver": {"rounds": 25}}).policy
        moves, sensor = (table[: model.states].toarray() for table in (model.transitions, model.sensor))
        seen = int((model.start @ moves @ sensor).argmax())

        def ours(policy=policy, seen=seen):
            policy.reset()
            for _ in range(50):
                policy.update(0, seen)
                policy.action()

        def dense(policy=policy, moves=moves, likelihood=sensor[:, seen]):
            belief = policy.model.start
            for _ in range(50):
                belief = belief @ moves * likelihood
                belief /= belief.sum()
                (policy.vectors @ belief).argmax()

        yield Row("update and act", "step", name, best(ours) / 50, "NumPy", best(dense) / 50)


def rocks():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rocks.pomdp")
        wayfix.save_pomdp(rock_sample(), path)
        began = time.perf_counter()
        model = wayfix.load_pomdp(path)
        yield Row("read a model", "whole model", f"{path.stat().st_size / 1e6:.0f} MB", time.perf_counter() - began)
        seconds, peak = command("solve", path, "--seconds", 10, "--threads", 1, "--out", folder, rounds=1)
        facts = json.loads(Path(folder, "summary.json").read_text())
    note = f"{facts['lower_bound']:.2f} to {facts['upper_bound']:.2f}; {'within' if peak < 2000 else 'MISSED'} 2 GB"
    yield Row("solve --seconds 10", "command", "RockSample(7,8)", seconds, peak_mb=peak, note=note)
    history = wayfix.solve(model, seconds=5, threads=1).history
    marks = history[np.searchsorted(history[:, 0], [0.5, 1, 2, 9]).clip(None, len(history) - 1)]
    note = "; ".join(f"{lower:.2f} to {upper:.2f} at {seconds:.1f} s" for seconds, lower, upper in marks)
    yield Row("bounds over time", "whole model", "RockSample(7,8)", history[-1, 0], note=note)


def scipy_loop(model, precision):
    """Value iteration that stops on the same bound."""
    values, rewards = np.zeros(model.states), model.rewards.T.ravel()
    moves = model.discount * model.transitions
    while True:
        fresh = (rewards + moves @ values).reshape(model.actions, -1).max(0)
        if np.ptp(fresh - values) * model.discount / (1 - model.discount) <= precision:
            return fresh
        values = fresh


def grids():
    for side in (316, 1000):
        walls = np.random.default_rng(0).random((side, side)) < 0.05
        walls[side // 3, side // 2] = False
        model = Navigation(wayfix.OccupancyGrid(walls, 1.0), (side // 2, side // 3), discount=0.98)
        began = time.perf_counter()
        expected = scipy_loop(model, 1e-3)
        peer = time.perf_counter() - began
        assert np.abs(wayfix.solve(model).policy.vectors.max(0) - expected).max() < 2e-3
        ours = best(lambda model=model: wayfix.solve(model, threads=1), 1)
        yield Row("value iteration, discount 0.98", "whole model", f"{side}² cells", ours, "scipy.sparse", peer, 3)
    seconds, peak = command("solve", DATA / "intel" / "map.yaml", "--goal", "0,0", rounds=1)
    yield Row("distance to a goal, with slip", "command", "intel", seconds, peak_mb=peak)


def rows():
    yield from against_sarsop(yardstick() / REFERENCE_YARDSTICK)
    yield from steps()
    yield from rocks()
    yield from grids()
    for study in ("tiger", "alpha-vectors"):
        seconds, peak = command("demo", study)
        yield Row(f"demo {study}", "command", "", seconds, "budget", 5, 1, peak)


if __name__ == "__main__":
    show(rows())
