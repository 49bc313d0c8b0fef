"""The files beside this one were written by, or for, release 0.1.0. They must open whole, and are never edited."""

import shutil
import tomllib
from pathlib import Path

import pytest

import wayfix
from wayfix.settings.file import flattened, resolve

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["settings.toml", "simulate.toml", "batch.toml"])
def test_each_stored_setting_keeps_its_value_or_is_retired(name, caplog):
    settings = resolve(HERE / name)
    now = flattened(settings.model_dump(mode="json"))
    for key, value in flattened(tomllib.loads((HERE / name).read_text())).items():
        section, _, last = key.rpartition(".")
        assert now[key] == value if key in now else last in getattr(settings, section).RETIRED, key
    assert not caplog.text


def test_a_stored_policy_acts_as_it_did():
    policy = wayfix.load_policy(HERE / "policy.alpha", HERE / "tiger.pomdp")
    assert policy.value() == pytest.approx(19.371359)
    assert [policy.action(belief) for belief in ([0.5, 0.5], [0, 1], [1, 0])] == [0, 1, 2]


def test_a_stored_scenario_runs_and_stored_results_are_compared_with(command):
    for name in ("room.toml", "simulate.toml", "jobs.toml", "results.csv"):
        shutil.copy(HERE / name, name)
    assert command("simulate", "room.toml", "--settings", "simulate.toml", "--out", "run", "--no-report").code == 0
    outcome = command("batch", "jobs.toml", "--against", "results.csv", "--threads", 1, "--no-report")
    assert outcome.code == 0, outcome.out
