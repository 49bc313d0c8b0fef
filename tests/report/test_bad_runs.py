"""What the terminal, summary.json and the page say of runs that went badly."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from lidar_cases import as_log, carmen, drive, lidar, office_tour, run

import wayfix
from wayfix.io.ros.writer import write_laser_bag
from wayfix.report.words import share
from wayfix.sim.world import OFFICE_TOUR, draw_world, office

CURSORS = "[...document.querySelectorAll('.plot')].flatMap(plot => plot.layout.shapes ?? []).map(shape => shape.x0)"
SYMMETRIC = draw_world((20, 12), [(4, 3, 8, 5), (12, 7, 16, 9)])


def noisy(scans, rows):
    rng = np.random.default_rng(0)
    return [
        scan._replace(ranges=rng.uniform(0.3, 10, len(scan.ranges)).astype(np.float32)) if row in rows else scan
        for row, scan in enumerate(scans)
    ]


def truth_of(case, rows=slice(None)):
    return wayfix.Trajectory(np.array([scan.t for scan in case.scans])[rows], case.truth[rows])


def plot(page, title):
    return page.locator(f"h3:text-is('{title}') + .plot")


@pytest.fixture
def shown(open_report, tmp_path):
    """Save a result and open its page, which must hold the verdict and warnings of summary.json."""

    def call(result):
        result.save(tmp_path / "shown")
        page, summary = (
            open_report(tmp_path / "shown/report.html"),
            json.loads((tmp_path / "shown/summary.json").read_text()),
        )
        assert page.inner_text(".verdict") == summary["verdict"] == result.lines()[-1]
        assert page.locator(".verdict.warning").count() != summary["trusted"]
        assert set(summary["warnings"]) <= set(page.locator(".warning").all_inner_texts())
        return page

    return call


@pytest.mark.parametrize(
    ("part", "words"),
    [(0, "0.0%"), (1e-9, "<0.1%"), (0.001, "0.1%"), (0.5, "50.0%"), (0.9996, ">99.9%"), (1, "100.0%")],
)
def test_a_share_reads_as_none_or_all_only_if_it_is(part, words):
    assert share(part) == words


def test_a_log_that_ends_in_noise(shown):
    case = office_tour()
    count = len(case.scans)
    spoiled = noisy(case.scans, {*range(200, 230), *range(int(0.56 * count), count)})
    result = run(case.grid, spoiled, case.truth[0], reference=truth_of(case))
    summary, page = result.summary, shown(result)
    assert not summary["trusted"] and not summary["verdict"].startswith("Localized:")
    assert summary["error_coverage"] == pytest.approx(1 - summary["lost"]) and summary["lost"] > 0.4
    assert f"Error over {share(summary['error_coverage'])} of the scans" in str(result)
    assert "The errors cover only" in page.inner_text("main")
    errors = plot(page, "Position error")
    assert errors.locator(".js-line").count() >= 2
    assert errors.evaluate("plot => plot.layout.xaxis.range[1]") == pytest.approx(summary["duration"])
    ticks = plot(page, "Standard deviation").locator(".ytick").all_text_contents()
    assert len(ticks) > 2 and np.all(np.diff(list(map(float, ticks))) > 0)


def test_a_reference_for_part_of_a_log_or_far_from_it():
    case = office_tour()
    partial = run(case.grid, case.scans, case.truth[0], reference=truth_of(case, np.r_[:200, 400:500]))
    assert partial.summary["error_coverage"] == pytest.approx(300 / len(case.scans))
    assert partial.errors.breaks.tolist() == [200] and "cover only" in partial.summary["warnings"][0]
    far = run(
        case.grid, case.scans, case.truth[0], reference=truth_of(case._replace(truth=np.add(case.truth, (2, 0, 0))))
    )
    assert not far.summary["trusted"] and "the reference is often over 1 m" in far.summary["verdict"]


@pytest.mark.parametrize("smooth", [False, True])
def test_five_bad_scans_show_and_the_replay_stops_there(data, shown, smooth):
    case = carmen(data / "intel")
    result = run(case.grid, noisy(case.scans, range(7001, 7006)), case.truth[0], smooth=smooth)
    summary, page = result.summary, shown(result)
    assert summary["tracking"] < 1 and "100.0%" not in page.inner_text("main")
    assert (" 0.0% lost" in summary["verdict"]) == (summary["lost"] == 0)
    rows = page.locator("tr[data-time]").all()
    assert len(rows) == len(summary["stretches"]) > 0
    for row, stretch in zip(rows, result.run.stretches(), strict=True):
        row.click()
        assert page.inner_text("output").endswith(f"scan {stretch.first + 1:,}: {stretch.status}")
        assert page.evaluate(CURSORS) == pytest.approx([result.t[stretch.first] - result.t.min()] * 3)


def test_another_buildings_map(shown, tmp_path):
    wayfix.save_map(draw_world((30, 9), [(3, 2, 4, 7), (9, 0, 10, 4), (15, 5, 26, 6)]), tmp_path / "barn.yaml")
    result = wayfix.localize(as_log(office_tour().scans[:500]), tmp_path / "barn.yaml")
    words = shown(result).inner_text("main")
    assert words.endswith("from barn.yaml, barn.png.")
    assert "on barn.yaml" in words and "This run cannot tell" in words
    assert not re.search("no lasting disagreement|Where the robot was", words)
    assert all(one["x"] is None for one in result.summary["stretches"] if one["status"] == "lost")


def test_stretches_add_up_to_the_shares():
    case = drive(SYMMETRIC, [(2, 2), (2, 10), (18, 10), (18, 2)], speed=1.0)
    summary = run(case.grid, noisy(case.scans, range(100, 112))).summary
    assert summary["verdict"].startswith("The robot was mostly unsure") and summary["lost"] > 0
    for status in "uncertain", "lost":
        stretches = [one for one in summary["stretches"] if one["status"] == status]
        assert sum(one["scans"] for one in stretches) == round(summary[status] * summary["scans"])
    assert summary["seconds_lost"] == pytest.approx(summary["lost"] * summary["duration"], rel=0.02)


def test_a_start_with_a_look_alike_says_so():
    case = drive(SYMMETRIC, [(2, 2), (2, 10), (18, 10)], speed=1.0)
    result = run(case.grid, case.scans, case.truth[0])
    assert result.summary["look_alikes"]["poses"][0][:2] == pytest.approx([18, 10], abs=1)
    assert "right only if the start is" in str(result) and "right only if the start is" in result.report().html()
    assert run(case.grid, case.scans).summary["look_alikes"] is None
    marked = draw_world((20, 12), [(4, 3, 8, 5), (12, 7, 16, 9), (14, 10.8, 20, 12)])  # out of sight of the start
    case = drive(marked, [(18, 5), (18, 10)], lidar(fov=180, reach=4.0), speed=1.0)
    assert "told them apart after" in str(run(marked, case.scans, case.truth[0]))
    assert run(office(), office_tour().scans[:50], office_tour().truth[0]).summary["look_alikes"] is None


def test_no_dead_reckoning_without_odometry():
    case = office_tour()
    result = run(case.grid, [scan._replace(odometry=(np.nan,) * 3) for scan in case.scans[:50]], case.truth[0])
    assert [trace.name for trace in result.figure().data] == ["estimate", "start"]


def test_what_the_terminal_warns_of_is_on_the_page(command, open_report):
    write_laser_bag(Path("bag"), as_log(drive(office(), OFFICE_TOUR[:2]).scans))
    metadata = yaml.safe_load(Path("bag/metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["message_count"] *= 2
    Path("bag/metadata.yaml").write_text(yaml.safe_dump(metadata))
    wayfix.save_map(office(), "map.yaml")
    Path("amcl.yaml").write_text("amcl:\n  ros__parameters:\n    max_beams: 60\n")
    outcome = command(
        "localize", "bag", "--map", "map.yaml", "--start", "1.5,7.7,0", "--settings", "amcl.yaml", "--out", "out"
    )
    warnings = json.loads(Path("out/summary.json").read_text())["warnings"]
    assert len(warnings) == 2 and "that its metadata.yaml counts" in warnings[1]
    assert all(outcome.err.count(words) == 1 for words in warnings)
    assert open_report("out/report.html").locator(".warning").all_inner_texts() == warnings
    assert wayfix.localize("bag", "map.yaml", (1.5, 7.7, 0)).summary["warnings"] == warnings[1:]


def test_fuse_with_no_gps_shows_only_what_it_learned(shown):
    """Nothing can tell the bias of a gyro that never rests, or the scale of the wheels."""
    t = np.arange(3000) / 50
    imu = wayfix.Imu(t, np.tile([0, 0, 0.1], (len(t), 1)))
    result = wayfix.fuse(imu=imu, odometer=wayfix.Odometer(t, np.ones(len(t))))
    page = shown(result)
    assert result.summary["learned"] == {}
    assert not re.search("bias|scale", page.inner_text("main") + str(result), re.IGNORECASE)
    assert not [tick for tick in page.locator(".ytick").all_text_contents() if re.search(r"\d[fpnµk]$", tick)]


def test_every_job_concludes():
    from wayfix.jobs.batch.plan import JOBS

    assert {getattr(wayfix, job).__code__.co_filename.rpartition("wayfix")[2][1:] for job in JOBS} == {
        str(Path("jobs/result.py"))
    }


def test_a_reader_finds_their_way(shown):
    case = office_tour()
    result = run(case.grid, case.scans, case.truth[0], reference=truth_of(case))
    page = shown(result)
    assert (result.summary["trusted"], result.summary["warnings"], page.locator(".warning").count()) == (True, [], 0)
    assert page.locator("nav a").all_inner_texts() == page.locator("h2").all_inner_texts()
    page.click("nav a:text('Replay')")
    assert page.locator("h2:text('Replay')").bounding_box()["y"] == pytest.approx(0, abs=2)

    page.locator(".slider input").fill("100")
    time = float(page.inner_text("output").split()[0])
    assert page.evaluate(CURSORS) == pytest.approx([time] * 5, abs=0.05)
    plot(page, "Position error").locator(".nsewdrag").click(force=True)  # at its middle
    assert page.evaluate(CURSORS) == pytest.approx([result.summary["duration"] / 2] * 5, abs=0.5)
    assert float(page.inner_text("output").split()[0]) == pytest.approx(result.summary["duration"] / 2, abs=0.7)

    for width in 1000, 375:
        page.set_viewport_size({"width": width, "height": 800})
        fits = "plot => Math.abs(plot.layout.width - plot.clientWidth) < 1 && plot.clientHeight > 200"
        page.wait_for_function(f"[...document.querySelectorAll('.plot')].every({fits})", timeout=120_000)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for one in page.locator(".plot:has(.legend)").all():
            bar, legend = (one.locator(part).bounding_box() for part in (".modebar", ".legend"))
            assert bar["y"] + bar["height"] <= legend["y"]
