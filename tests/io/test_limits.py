"""Input past a stated limit is refused before memory is taken for it."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import wayfix
from wayfix.sim.world import office

DOCS = Path(__file__).parents[2] / "docs"
ROOM = {"world": {"size": [5, 5]}, "robot": {"start": [1, 1, 0], "waypoints": [[4, 4]]}}


def plan(**planner):
    return wayfix.plan(office(), (1.5, 7.7), (5, 7.7), settings={"planner": planner})


def sized(name, size):
    """A file with no blocks on the disk."""
    with Path(name).open("wb") as stream:
        stream.truncate(size)
    return name


def model(states=2, actions=2, observations=2):
    head = f"discount: 0.9\nvalues: reward\nstates: {states}\nactions: {actions}\nobservations: {observations}\n"
    Path("m.pomdp").write_text(head)
    return wayfix.load_pomdp("m.pomdp")


REFUSALS = {
    "map cells": (lambda: wayfix.OccupancyGrid(np.broadcast_to(np.int8(0), (20_001, 20_000)), 0.05), "400,000,000"),
    "world cells": (lambda: wayfix.simulate(ROOM | {"world": {"size": [1001, 1000]}}), "400,000,000"),
    "beams": (lambda: wayfix.Laser(np.zeros(100_001)), "100,000"),
    "simulated beams": (lambda: wayfix.simulate(ROOM | {"rangefinders": [{"beams": 100_001}]}), "100000"),
    "particles": (lambda: wayfix.Localizer(office(), settings={"filter": {"particles": 10**7 + 1}}), "10000000"),
    "adaptive": (lambda: wayfix.Localizer(office(), settings={"filter": {"max_particles": 10**7 + 1}}), "10000000"),
    "nodes": (lambda: plan(nodes=100_001), "100000"),
    "trials": (lambda: plan(trials=10_001), "10000"),
    "survey points": (lambda: wayfix.survey(office(), settings={"planner": {"spacing": 0.001}}), "25,000,000"),
    "states": (lambda: model(states=4_000_001), "4,000,000"),
    "actions": (lambda: model(actions=10_001), "10,000"),
    "observations": (lambda: model(observations=100_001), "100,000"),
    "states by actions": (lambda: model(states=4_000_000, actions=6), "20,000,000"),
    "model file": (lambda: wayfix.load_pomdp(sized("m.pomdp", 10**9 + 1)), "1,000,000,000"),
    "horizon": (lambda: wayfix.solve(wayfix.MDP([sparse.eye_array(2)], [[0], [1]], 1), horizon=10_001), "10000"),
    "components": (lambda: wayfix.Space(1001), "1,000"),
    "colours": (lambda: wayfix.ColourSensor([0, 4096], 0.9), "4,096"),
    "table": (lambda: wayfix.track(sized("returns.csv", 2**31 + 1)), "2,147,483,648"),
    "map file": (lambda: wayfix.load_map(sized("map.yaml", 2**32)), "16,777,216"),
    "settings file": (lambda: wayfix.Localizer(office(), settings=sized("s.toml", 2**32)), "16,777,216"),
    "AMCL file": (lambda: wayfix.Localizer(office(), settings=sized("s.yaml", 2**32)), "16,777,216"),
    "scenario file": (lambda: wayfix.simulate(sized("s.toml", 2**32)), "16,777,216"),
    "jobs file": (lambda: wayfix.batch(sized("jobs.toml", 2**32)), "16,777,216"),
    "settings version": (lambda: wayfix.Localizer(office(), settings={"format_version": 2}), "format_version"),
    "scenario version": (lambda: wayfix.simulate(ROOM | {"format_version": 2}), "format_version"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_input_past_a_limit_is_refused_in_little_memory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    attempt, limit = REFUSALS[name]
    with pytest.raises(wayfix.InputError, match=rf"(?<![\d,]){limit}(?![\d,])"):
        attempt()  # which also imports and compiles
    tracemalloc.start()
    try:
        with pytest.raises(wayfix.InputError):
            attempt()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "start"), [("deep.toml", "a = "), ("deep.yaml", "a: ")])
def test_endless_nesting_is_bad_input(tmp_path, name, start):
    (tmp_path / name).write_text(start + "[" * 2000 + "]" * 2000)
    with pytest.raises(wayfix.InputError, match=name):
        (wayfix.simulate if name.endswith("toml") else wayfix.load_map)(tmp_path / name)


def test_the_limits_page_links_to_sections_that_exist():
    links = re.findall(r"\]\((\w+\.md)#([\w-]+)\)", (DOCS / "limits.md").read_text(encoding="utf-8"))
    assert links
    for page, section in links:
        headings = re.findall(r"^#+ (.*)", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)
        assert section in [heading.lower().replace(" ", "-") for heading in headings], page
