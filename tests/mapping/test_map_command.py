"""The command, its files and its report, the live mapper, and bad input."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from lidar_cases import as_log, blinded, office_tour
from PIL import Image

import wayfix
from wayfix.io.tum import read_tum

WORLD = {"size": [12, 8], "boxes": [[3, 3, 5, 4], [8, 2, 9, 5], [0, 6.5, 2, 8]]}
ROBOT = {"start": [1, 1, 0], "waypoints": [[11, 1], [11, 7], [6, 6], [1, 5], [1, 1], [8, 1]]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    wayfix.simulate({"world": WORLD, "robot": ROBOT}).save(folder, report=False)
    return folder


def test_the_files(command, run, open_report):
    outcome = command("map", run / "bag", "--reference", run / "truth.tum", "--out", "new")
    assert outcome.code == 0 and outcome.out.splitlines()[-1].startswith("Mapped: ")
    summary = json.loads(Path("new/summary.json").read_text())
    assert summary["rmse"] < 0.02 and summary["agreement"] > 0.9 and summary["loops"] > 0
    assert len(read_tum("new/trajectory.tum")) == summary["scans"] == len(list(wayfix.open_log(run / "bag")))

    # As Nav2's map server reads it.
    description = yaml.safe_load(Path("new/map.yaml").read_text())
    occupancy = 1 - np.asarray(Image.open(Path("new", description["image"])))[::-1] / 255
    cells = np.select(
        [occupancy > description["occupied_thresh"], occupancy < description["free_thresh"]], [100, 0], -1
    )
    assert np.array_equal(cells, wayfix.map(run / "bag").map.cells) and set(np.unique(cells)) == {-1, 0, 100}

    assert command("map", run / "bag", "--settings", "new/settings.toml", "--out", "again", "--no-report").code == 0
    assert all(
        Path("again", name).read_bytes() == Path("new", name).read_bytes() for name in ("map.png", "trajectory.tum")
    )
    page = open_report("new/report.html")
    assert "How it grew" in page.inner_text("main") and "loop closures" in page.inner_text("main")


def test_an_update_never_overwrites_the_old_map(command, run, open_report):
    assert command("map", run / "bag", "--out", "site", "--no-report").code == 0
    before = {path.name: path.read_bytes() for path in Path("site").iterdir()}
    wayfix.simulate({"world": WORLD | {"boxes": [*WORLD["boxes"], [6, 2, 6.8, 2.8]]}, "robot": ROBOT}).save(
        "later", report=False
    )
    refused = command("map", "later/bag", "--update", "site/map.yaml", "--out", "site")
    assert refused.code == 2 and "an input of this run" in refused.err
    for old in "site/map.yaml", wayfix.load_map("site/map.yaml"):
        with pytest.raises(wayfix.InputError, match="an input of this run"):
            wayfix.map("later/bag", update=old).save("site", report=False)
    outcome = command("map", "later/bag", "--update", "site/map.yaml", "--out", "newer")
    assert outcome.code == 0 and "Something appeared near 5." in outcome.out and "Nothing vanished" in outcome.out
    assert {path.name: path.read_bytes() for path in Path("site").iterdir()} == before
    assert "What changed" in open_report("newer/report.html").inner_text("main")


def test_doubts_are_on_the_terminal_in_the_summary_and_on_the_page(tmp_path, open_report):
    scans = office_tour().scans
    blind = wayfix.LaserLog(lambda: iter(blinded(scans[:9], range(9))), "<b>dark")
    result = wayfix.map([blind, as_log(scans[:1])])
    result.save(tmp_path)
    doubts, text = (
        json.loads((tmp_path / "summary.json").read_text())["doubts"],
        open_report(tmp_path / "report.html").inner_text("main"),
    )
    assert len(doubts) == 2 and doubts[0].startswith("<b>dark was left out")
    assert all(doubt in result.lines() and doubt in text for doubt in doubts) and "check it" in result.lines()[-1]


def test_the_live_mapper_is_the_commands_and_may_be_asked_on_the_way():
    case = office_tour()
    whole, mapper, asked, buffer = wayfix.map(as_log(case.scans)), wayfix.Mapper(), wayfix.Mapper(), np.empty(360, "f4")
    for index, scan in enumerate(case.scans):
        buffer[:] = scan.ranges  # a driver's memory, used again
        pose = mapper.step(*scan._replace(ranges=buffer))
        asked.step(*scan)
        if index % 400 == 0:
            assert len(asked.result().poses) == index + 1
    assert np.array_equal(mapper.result().map.cells, whole.map.cells)
    assert asked.result().summary["trusted"]
    assert np.abs(asked.result().poses - whole.poses)[:, :2].max() < 0.05
    assert pose[:2] == pytest.approx(case.truth[-1, :2] - case.truth[0, :2], abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no log to map"),
        (["nothing.bag"], "nothing.bag: No such file"),
        (["BAG", "--resolution", "0"], "mapping.resolution"),
        (["BAG", "--start", "1,1,0"], "a new map begins at the first scan"),
        (["BAG", "--update", "MAP", "--resolution", "0.1"], "keeps its own cells"),
        (["BAG", "--update", "MAP", "--start", "100,1,0"], "off the map"),
        (["BAG", "--update", "nothing.yaml"], "nothing.yaml: No such file"),
        (["BAG", "--reference", "short.relations"], "short.relations, line 1: 3 cells"),
        (["BAG", "--reference", "late.relations"], "give relations of this log"),
        (["BAG", "--max-range", "0.2"], "no scan has enough returns"),
    ],
)
def test_bad_input(command, run, arguments, words):
    Path("short.relations").write_text("1 2 3\n")
    Path("late.relations").write_text("9000 9001 1 0 0 0 0 0\n")
    outcome = command("map", *({"BAG": run / "bag", "MAP": run / "map.yaml"}.get(word, word) for word in arguments))
    assert outcome.code == 2 and words in outcome.err.splitlines()[-1] and not Path("wayfix-out").exists()


@pytest.mark.current_manual_only
def test_the_manual(run_snippets, run):
    names = run_snippets("docs/map.md", {"my_bag": run / "bag", "monday_bag": run / "bag", "tuesday_bag": run / "bag"})
    assert names["result"].summary["doubts"] == [] and Path("site/map.yaml").exists()
