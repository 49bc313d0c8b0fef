from itertools import product

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from wayfix import MDP, InputError, OccupancyGrid, solve
from wayfix.pomdp.navigation import Navigation


def room(origin=(0, 0, 0)):
    walls = np.zeros((20, 30), bool)
    walls[:15, 10] = walls[5:, 20] = True
    walls[17, :3] = walls[17:, 3] = True  # shuts a corner off
    return OccupancyGrid(walls, 0.5, origin)


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
@pytest.mark.parametrize("seed", range(10))
def test_the_best_of_all_policies_is_found(oracle, method, seed):
    hidden = oracle.random_model(seed, [0.5, 0.99][seed % 2])
    model, moves, states = (
        MDP(hidden.transitions, hidden.rewards, hidden.discount),
        oracle.dense(hidden)[0],
        range(hidden.states),
    )

    def values(actions):
        return np.linalg.solve(
            np.eye(model.states) - model.discount * moves[actions, states], model.rewards[states, actions]
        )

    best = np.max([values(actions) for actions in product(range(model.actions), repeat=model.states)], 0)
    result = solve(model, method=method, precision=1e-6)
    assert result.lower_bound - 1e-9 <= best.mean() <= result.upper_bound + 1e-9 <= result.lower_bound + 2e-6
    assert values(result.policy.vectors.argmax(0)) == pytest.approx(best, abs=1e-6)


def test_a_finite_horizon_changes_its_mind():
    # Take 1 now and stay, or take nothing and move to where each step pays 2.5.
    model = MDP([np.eye(2), [[0, 1], [0, 1]]], [[1, 0], [2.5, 2.5]], 1, start=[1, 0])
    result = solve(model, horizon=3)
    assert result.lower_bound == result.upper_bound == result.policy.simulate(5).mean == 5
    assert [vectors[:, 0].argmax() for vectors, _ in result.policy.stages] == [1, 1, 0]
    for _ in range(3):
        result.policy.update(result.policy.action(), 1)
    with pytest.raises(InputError, match="3 steps are over"):
        result.policy.action()


def test_with_no_slip_costs_are_shortest_paths():
    result = solve(room(), goal=(14, 1), slip=0)
    model = result.policy.model
    assert model.states == room().free.sum() - 6
    steps = sum(model.transitions[a * model.states : (a + 1) * model.states] for a in range(4))
    distances = 0.5 * shortest_path(steps.T, unweighted=True, indices=model.state_at(14, 1))
    assert -result.policy.vectors.max(0) == pytest.approx(distances, abs=2e-3)


def test_slip_in_a_corridor_has_a_closed_form():
    result = solve(OccupancyGrid(np.zeros((1, 11), bool), 1.0), goal=(10.5, 0.5), start=(0.5, 0.5), slip=0.2, runs=2000)
    assert result.summary["cost_upper_bound"] == pytest.approx(10 / 0.8, abs=2e-3)
    assert result.summary["first_action"] == "right"
    assert result.summary["simulated"]["mean"] == pytest.approx(-12.5, abs=0.15)


def test_the_map_s_origin_is_honoured():
    plain = solve(room(), goal=(14.2, 1.2), start=(1.2, 2.2))
    turned = solve(room((5, 0, np.pi / 2)), goal=(3.8, 14.2), start=(2.8, 1.2), method="policy-iteration")
    assert turned.lower_bound == pytest.approx(plain.lower_bound, abs=2e-3)


@pytest.mark.parametrize(
    ("goal", "start", "message"),
    [((5.2, 1), None, "not on a free cell"), ((99, 1), None, "not on a free cell"), ((1, 1), (0.2, 9.7), "no way")],
)
def test_bad_places_are_named(goal, start, message):
    with pytest.raises(InputError, match=message):
        Navigation(room(), goal, start=start)


@pytest.mark.parametrize(("horizon", "value"), [(None, 2), (2, 1.5)])
def test_the_first_state_is_seen_too(horizon, value):
    result = solve(MDP([np.eye(2)] * 2, np.eye(2), 0.5), horizon=horizon, runs=100)
    found = result.lower_bound, result.summary["simulated"]["mean"], result.policy.value()
    assert found == pytest.approx([value] * 3, abs=2e-3)
