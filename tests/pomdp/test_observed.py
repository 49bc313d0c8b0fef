"""Mixed observability, declared or found."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from pomdp_cases import ROVER, RandomNetwork
from scipy import sparse

from wayfix import POMDP, InputError, load_pomdp, solve
from wayfix.pomdp import blocks, lower, sawtooth

ROCKS = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "rocksample.py")


def rounds(count, **options):
    return {"solver": {"rounds": count, **options}}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["anytime", "pbvi", "exact"])
def test_short_horizons_match_brute_force(load_text, oracle, method, seed):
    truth, horizon = RandomNetwork(seed, [0.8, 1][seed % 2]), 1 if method == "exact" else 2
    flat = POMDP(truth.transitions, truth.sensor, truth.rewards, truth.discount)
    # The observed part is known from the start.
    best = sum(oracle.search(flat, truth.start * (np.arange(24) // 6 == x), horizon) for x in range(4))
    result = solve(load_text(truth.text), settings=rounds(40, method=method, horizon=horizon))
    assert best - 1e-3 <= result.lower_bound <= best + 1e-9 <= result.upper_bound + 2e-9
    assert result.policy.value() == pytest.approx(result.lower_bound)
    earned = result.policy.simulate(4000)
    assert abs(earned.mean - best) < earned.high - earned.low


@pytest.mark.parametrize("seed", range(4))
def test_acting_by_the_observed_value_s_vectors_earns_the_bound(load_text, oracle, seed):
    truth = RandomNetwork(seed)
    result = solve(load_text(truth.text), settings=rounds(6))
    policy, total = result.policy, 0.0
    vectors = np.full((len(policy.vectors), 4, 6), -1e6)
    vectors[np.arange(len(vectors)), policy.observed[0]] = policy.vectors
    vectors = vectors.reshape(-1, 24)
    for start in truth.start * np.kron(np.eye(4), np.ones(6)):
        if start.any():
            flat = POMDP(truth.transitions, truth.sensor, truth.rewards, 0.8, start=start / start.sum())
            assert oracle.simulate(flat, vectors, policy.actions, 50, 20)[2] < 1e-8
            total += (vectors @ start).max()
    assert total == pytest.approx(result.lower_bound) and result.upper_bound - total < 0.5


def test_tiger_and_tag_have_the_values_of_their_flat_files(models):
    assert solve(models / "Tiger.pomdpx").lower_bound == solve(models / "tiger.95.pomdp").lower_bound
    # The flat file hides the robot's cell until the first step, so both are given the same one.
    factored, flat = (load_pomdp(models / f"TagAvoid.{ending}") for ending in ("pomdpx", "pomdp"))
    factored.start = flat.start = np.pad(np.full(29, 1 / 29), (3 * 30, 870 - 3 * 30 - 29))
    one, other = (solve(model, settings=rounds(25)) for model in (factored, flat))
    assert one.lower_bound == pytest.approx(other.lower_bound, abs=0.03)
    assert max(one.lower_bound, other.lower_bound) < min(one.upper_bound, other.upper_bound)


def test_rocksample_passes_sarsop_s_bounds_and_earns_them_by_the_published_rules(models, tmp_path):
    result = solve(models / "RockSample_7_8.pomdpx", settings=rounds(45))
    assert result.lower_bound >= 21.23 and result.upper_bound <= 24.27 and result.policy.vectors.shape[1] == 256
    result.save(tmp_path, report=False)
    mean, error = ROCKS["simulate"](tmp_path / "policy.policy", ROCKS["SMALL"], 2000)
    assert abs(mean - result.lower_bound) < 4 * error < 0.7


def test_a_flat_model_s_blocks_are_found_whatever_the_order_of_its_states():
    model = ROCKS["flat_model"](ROCKS["SMALL"]._replace(rocks=ROCKS["SMALL"].rocks[:4]))
    order = np.random.default_rng(0).permutation(model.states)
    rows = (np.arange(model.actions)[:, None] * model.states + order).ravel()
    tables = model.transitions[rows][:, order], model.sensor[rows], model.rewards[order]
    plain, shuffled = (
        solve(one, settings=rounds(15)) for one in (model, POMDP(*tables, 0.95, start=model.start[order]))
    )
    for result in (plain, shuffled):
        assert (result.summary["blocks"], result.summary["largest_block"]) == (7 * 7 + 1, 2**4)
    assert shuffled.lower_bound == pytest.approx(plain.lower_bound, abs=0.05)
    earned = shuffled.policy.simulate(2000)
    assert abs(earned.mean - shuffled.lower_bound) < earned.high - earned.low


@pytest.mark.parametrize("row", [2, 150])
def test_a_wide_floor_with_no_small_blocks_soon_has_a_policy_that_earns_its_bound(row):
    """A torus of 22,500 cells with prizes here and there. Moves slip, and the sensor reads a colour that many share."""
    random, cells = np.random.default_rng(0), np.arange(150**2)

    def likeliest_first(columns, width):
        places = np.tile(cells, 3), np.ravel(columns) % width
        return sparse.csr_array((np.repeat([0.8, 0.1, 0.1], len(cells)), places))

    steps, colours = [1, row, -1, -row], random.integers(8, size=len(cells))
    moves = [likeliest_first([cells + steps[(a + side) % 4] for side in (0, 1, -1)], len(cells)) for a in range(4)]
    sensor = likeliest_first([colours, colours + 1, colours - 1], 8)
    prizes = np.tile(random.random((len(cells), 1)) < 0.05, 4)
    result = solve(POMDP(moves, [sensor] * 4, prizes, 0.95, start=cells == 0), settings=rounds(24))
    blind = result.history[1:4, 1].max()
    assert result.lower_bound > 2 * blind
    assert result.policy.simulate(100, steps=150).high > result.lower_bound


def test_with_no_time_to_search_the_declared_blocks_serve(load_text, monkeypatch):
    model = load_text(ROVER)
    found = solve(model)
    monkeypatch.setattr(blocks, "SEARCH_WORK_AN_ENTRY", -1)
    declared = solve(model)
    assert (found.summary["blocks"], declared.summary["blocks"], declared.summary["largest_block"]) == (2, 2, 2)
    assert declared.lower_bound == pytest.approx(found.lower_bound, abs=1e-3)


def test_the_bounds_hold_when_memory_runs_short(models, oracle, monkeypatch):
    monkeypatch.setattr(lower, "MAX_POLICY_NUMBERS", 257 * 6)
    monkeypatch.setattr(sawtooth, "MAX_NUMBERS", 1000)
    model = load_pomdp(models / "RockSample_4_4.pomdp")
    result = solve(model, settings=rounds(10))
    assert 10 < result.lower_bound <= 17.9246 and 17.9244 <= result.upper_bound < 21
    assert len(result.policy.vectors) <= 6 + 3
    assert oracle.simulate(model, result.policy.vectors, result.policy.actions, 50, 30)[2] < 1e-8


def test_a_policy_is_driven_by_names(load_text):
    policy = solve(load_text(ROVER)).policy
    policy.update("look", "dark")
    assert policy.marginals() == {"place_1": {"s0": 1}, "door_1": pytest.approx({"open": 1 / 6, "shut": 5 / 6})}
    policy.update({"act": "look"}, {"camera": "light"})
    assert policy.model.action_name(policy.action()) == "drive"
    for arguments, message in [
        ({"observation": "dark"}, "place_1 may now have several values"),
        ({"observation": None}, "unknown observation None"),
        ({"observation": "dark", "observed": {"door_1": "open"}}, "one value for each of these variables: place_1"),
        ({"observation": "drak", "observed": 1}, "did you mean dark"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.update("drive", **arguments)
    policy.update("drive", "dark", observed={"place_0": "s1"})
    assert policy.belief.tolist() == [0, 0, 1, 0]


def test_a_start_that_leaves_the_observed_part_open_asks_for_it(load_text):
    result = solve(load_text(ROVER.replace("<ProbTable>1 0", "<ProbTable>0.5 0.5")))
    assert result.lower_bound == pytest.approx(solve(load_text(ROVER)).lower_bound / 2, abs=1e-3)
    assert "first_action" not in result.summary
    with pytest.raises(InputError, match=r"depends on place_1; give that by reset\(observed="):
        result.policy.action()
    result.policy.reset(observed="s0")
    assert result.policy.action() == 0 and result.policy.value() == pytest.approx(2 * result.lower_bound, abs=2e-3)
