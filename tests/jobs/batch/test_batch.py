"""Batches, on this machine's cores and on a real Dask cluster bound to loopback."""

import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from lidar_cases import as_log, blinded

import wayfix
from wayfix.io.ros.writer import write_laser_bag
from wayfix.jobs.batch import ledger as batch_ledger
from wayfix.jobs.batch import worker as batch_worker
from wayfix.jobs.batch.plan import Plan
from wayfix.jobs.batch.table import read_earlier, tabulate
from wayfix.maps import walls
from wayfix.sim.world import draw_world, office

SCORED = 'reference = "truth/{stem}.tum"\n'
MANY = SCORED + f"seeds = {list(range(12))}"


def rows(folder="wayfix-out/batch"):
    with Path(folder, "results.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def summary(folder="wayfix-out/batch"):
    return json.loads(Path(folder, "summary.json").read_text())


def assert_same_numbers(one, other):
    assert list(one.table) == list(other.table)
    for name in set(one.table) - {"run_seconds"}:
        np.testing.assert_array_equal(one.table[name], other.table[name], name)


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def on_result(monkeypatch):
    """Call something once, as a batch records its third result."""

    def arrange(act):
        record, seen = batch_ledger.Ledger.record, []

        def spy(*arguments):
            record(*arguments)
            seen.append(None)
            if len(seen) == 3:
                act()

        monkeypatch.setattr(batch_ledger.Ledger, "record", spy)
        return seen

    return arrange


def test_every_input_seed_and_grid_point_is_the_job_run_alone(fleet):
    result = wayfix.batch(
        fleet(SCORED + 'seeds = [3, 4]\nset.laser.range_std = 0.04\ngrid."filter.particles" = [50, 400]'), threads=1
    )
    table = result.table
    assert len(set(zip(table["input"], table["seed"], table["filter.particles"], strict=True))) == 12
    assert list(table["rmse"]) == sorted(table["rmse"], reverse=True)
    for row in (0, 11):
        log, settings = table["input"][row], {"laser": {"range_std": 0.04}}
        options = {"seed": table["seed"][row], "particles": table["filter.particles"][row], "settings": settings}
        alone = wayfix.localize(log, "map.yaml", (1.5, 7.7, 0), reference=f"truth/{log[-1]}.tum", **options)
        assert (table["rmse"][row], table["fit"][row]) == (alone.summary["rmse"], alone.summary["fit"])


def test_a_corrupt_log_fails_its_own_row_and_names_stay_text(fleet, command, open_report):
    odd = ["=1+1", '<img src=x onerror="alert(1)">', "#7, bay {stem} [é]"]
    for name, new in zip("abc", odd, strict=True):
        Path("logs", name).rename(f"{new}.log")
    Path("@broken.log").write_bytes(b"\x00\x01 not a log")
    outcome = command("batch", fleet(log="*.log"), "--threads", 1)
    assert outcome.code == 1
    assert "@broken.log" in outcome.out
    assert (rows()[0]["input"], rows()[0]["status"]) == ("'@broken.log", "failed")
    assert "no FLASER" in rows()[0]["note"]
    assert {(row["input"], row["status"]) for row in rows()[1:]} == {
        (f"{name}.log", "ok") for name in ["'=1+1", *odd[1:]]
    }
    page = open_report("wayfix-out/batch/report.html")
    assert all(name in page.inner_text("main") for name in odd)
    assert not page.query_selector("main table img")
    # Against itself, nothing is worse: the broken log was broken before.
    shutil.copytree("wayfix-out/batch", "earlier")
    assert command("batch", "jobs.toml", "--against", "earlier", "--no-report").code == 0
    assert (summary()["compared"], summary()["reused"]) == (4, 3)


def test_each_row_has_its_verdict_and_a_bad_one_opens_its_page(fleet, command, open_report):
    Path("logs/broken.bag").write_text("not a bag")
    wayfix.save_map(draw_world((30, 9), [(3, 2, 4, 7), (9, 0, 10, 4), (15, 5, 26, 6)]), "barn.yaml")
    outcome = command("batch", fleet('[[jobs]]\nname = "elsewhere"\nlog = "logs/a"\nmap = "barn.yaml"'), "--threads", 1)
    assert [row["status"] for row in rows()] == ["failed", "doubtful", "ok", "ok", "ok"]
    assert [bool(row["page"]) for row in rows()] == [True, True, False, False, False]
    doubtful = rows()[1]
    assert doubtful["verdict"].startswith("The robot was mostly") and doubtful["verdict"] in outcome.out
    assert summary()["verdict"] == "5 runs, 1 failed, 1 doubtful."
    page = open_report("wayfix-out/batch/report.html")
    assert page.locator("h2").first.inner_text() == "Runs, worst first"
    lost = f"{summary()['seconds_lost']:.1f}"
    assert all(
        lost in page.locator(part).all_inner_texts()[index]
        for part, index in [("dl", 0), ("tbody tr", 1), ("p:has-text('ever found on'):has-text('/barn.yaml')", 0)]
    )
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.locator(".table").first.evaluate("table => table.scrollWidth <= table.clientWidth")
    for status, words in ("failed", rows()[0]["note"]), ("doubtful", doubtful["verdict"]):
        page.click(f"td a:text('{status}')")
        assert words in page.inner_text(".verdict.warning")
        page.go_back()
    # Once a run is mended, its page goes.
    failed = Path("wayfix-out/batch", rows()[0]["page"])
    Path("logs/broken.bag").unlink()
    shutil.copytree("logs/a", "logs/broken.bag")
    assert command("batch", "jobs.toml", "--threads", 1, "--no-report").code == 0
    assert not failed.exists()


def test_only_runs_whose_input_or_settings_changed_are_redone(fleet, command):
    def redone(*flags):
        assert command("batch", "jobs.toml", "--no-report", "--threads", 1, *flags).code == 0
        return summary()["runs"] - summary()["reused"]

    fleet(SCORED)
    assert redone() == 3
    first = rows()
    assert redone() == 0
    assert rows() == first
    shutil.copyfile("truth/a.tum", "truth/b.tum")
    shutil.copyfile(next(Path("logs/a").glob("*.mcap")), next(Path("logs/c").glob("*.mcap")))
    assert redone() == 2
    wayfix.save_map(office(), "other.yaml")
    Path("other.png").replace("map.png")
    assert redone() == 3
    assert redone("--set", "filter.beams=30") == 3
    shutil.copyfile("wayfix-out/batch/settings.toml", "again.toml")
    assert redone("--settings", "again.toml") == 0


def test_a_killed_batch_resumes(fleet, command):
    fleet(MANY + '\nsave = "files"')
    line = [sys.executable, "-m", "wayfix", "batch", "jobs.toml", "--out", "out", "--threads", "1"]
    with subprocess.Popen(line, start_new_session=True) as driver:
        try:
            until(lambda: len(list(Path("out").glob("runs/*/summary.json"))) >= 8)
            busy = command("batch", "jobs.toml", "--out", "out")
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert (busy.code, "another batch is running" in busy.err) == (2, True)
    assert not Path("out/results.csv").exists()
    resumed = wayfix.batch("jobs.toml", out="out", threads=1)
    assert 4 <= resumed.summary["reused"] < 36
    assert_same_numbers(resumed, wayfix.batch("jobs.toml", out="whole", threads=1))
    assert len(list(Path("out").glob("runs/*/estimates.csv"))) == 36


def test_workers_end_with_a_batch_that_is_killed(fleet):
    """The reference is a pipe, so its worker is busy for ever."""
    Path("truth/a.tum").unlink()
    os.mkfifo("truth/a.tum")
    with subprocess.Popen([sys.executable, "-m", "wayfix", "batch", fleet(SCORED, "logs/a")]) as driver:
        try:
            pipe = until(lambda: writing_end("truth/a.tum"))
            children = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    try:
        assert children
        until(lambda: not any(map(is_alive, children)))
    finally:
        os.close(pipe)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def writing_end(fifo):
    """None while the pipe has no reader."""
    with suppress(OSError):
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
    return None


def local_workers():
    workers = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):  # one that was just killed
            workers += [child] * ("popen_loky" in " ".join(child.cmdline()))
    return workers


def test_a_killed_local_worker_loses_no_result(fleet, on_result):
    whole = wayfix.batch(fleet(MANY), threads=1)
    seen = on_result(lambda: local_workers()[0].kill())
    assert_same_numbers(wayfix.batch("jobs.toml", threads=2), whole)
    assert len(seen) == 36


def test_a_run_that_always_kills_its_worker_fails_alone(fleet):
    """The reference is a pipe, and whichever of this batch's workers opens it is killed."""
    shutil.copytree("logs/a", "logs/bad")
    os.mkfifo("truth/bad.tum")
    over = threading.Event()

    def kill_readers():
        while not over.wait(0.05):
            if pipe := writing_end("truth/bad.tum"):
                for worker in local_workers():
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                os.close(pipe)

    killer = threading.Thread(target=kill_readers)
    killer.start()
    try:
        table = wayfix.batch(fleet(SCORED), threads=1).table
    finally:
        over.set()
        killer.join()
    assert list(table["status"]) == ["failed", "ok", "ok", "ok"]
    assert (table["input"][0], "died" in table["note"][0]) == ("logs/bad", True)


def test_a_worker_prepares_each_map_once(fleet):
    before = walls.walls_of.cache_info().misses
    outcomes = [batch_worker.work(task, "") for task in Plan(fleet(), {}, 0)]
    assert [outcome["figures"]["tracking"] for outcome in outcomes] == [1, 1, 1]
    assert walls.walls_of.cache_info().misses == before + 1


def test_against_lists_what_a_new_map_made_worse_and_shows_where(fleet, command):
    scored = '\n[[jobs]]\nname = "scored"\nlog = "logs/a"\nmap = "map.yaml"\nstart = [1.5, 7.7, 0]\n' + SCORED
    assert command("batch", fleet(scored), "--out", "old", "--no-report", "--threads", 1).code == 0
    assert command("batch", "jobs.toml", "--against", "old", "--set", "filter.beams=50", "--threads", 1).code == 0

    # The same walls 5 cm off: only a reference can tell.
    wayfix.save_map(wayfix.OccupancyGrid(office().cells, 0.05, (0.05, 0, 0)), "map.yaml")
    head, body = Path("old/results.csv").read_text().split("\n", 1)
    Path("Saved.CSV").write_text(f"{head.upper()}\n{body}".replace(",", ";"))  # as from a spreadsheet
    outcome = command("batch", "jobs.toml", "--against", "Saved.CSV", "--threads", 1)
    assert outcome.code == 1
    assert [(row["job"], row["worse"][:4]) for row in rows() if row["worse"]] == [("scored", "rmse")]
    assert "scored logs/a (seed 0): rmse" in outcome.out

    cells = office().cells.copy()
    cells[:127, 120:] = np.roll(cells[:127, 120:], 30, axis=1)  # the second room is drawn 1.5 m off
    wayfix.save_map(wayfix.OccupancyGrid(cells, 0.05), "map.yaml")
    result = wayfix.batch("jobs.toml", against="old", threads=1)
    assert not result.passed
    assert sum("fit" in words for words in result.table["worse"] if words) == 3
    (places,) = result.places.values()
    unsure = places.lost | places.uncertain
    x, y = max(unsure, key=unsure.get)
    assert x > 4
    assert y < 6
    assert {trace.name for trace in result.figure().data} & {"lost", "uncertain"}

    assert "would replace" in command("batch", "jobs.toml", "--against", "old", "--out", "old").err
    assert "none of its runs" in command("batch", "jobs.toml", "--against", "old", "--seed", 5).err


def test_a_run_that_becomes_doubtful_is_worse_though_no_figure_is(fleet):
    jobs, lax = fleet(log="logs/a"), {"batch": {"lost_tolerance": 1, "tracking_tolerance": 1, "fit_tolerance": 1}}
    wayfix.batch(jobs, threads=1).save("old", report=False)
    wayfix.save_map(draw_world((30, 9), [(3, 2, 4, 7), (9, 0, 10, 4), (15, 5, 26, 6)]), "map.yaml")
    assert wayfix.batch(jobs, against="old", settings=lax, threads=1).table["worse"].tolist() == ["now doubtful"]


@pytest.mark.parametrize(
    ("figure", "before", "about_the_same", "worse"),
    [("hota", 85, 84.5, 80), ("agreement", 0.97, 0.96, 0.9), ("mean_error", 0.02, 0.021, 0.04)],
)
def test_maps_and_many_objects_are_compared_by_their_own_figures(tmp_path, figure, before, about_the_same, worse):
    (tmp_path / "results.csv").write_text(f"run,status,{figure}\na,ok,{before}\nb,ok,{before}\n")
    outcome = {"status": "ok", "verdict": "", "note": "", "page": False}
    runs = [(run, {}, outcome | {"figures": {figure: value}}) for run, value in [("a", about_the_same), ("b", worse)]]
    table, _ = tabulate(runs, 2, read_earlier(tmp_path), wayfix.Settings().batch)
    assert table["run"].tolist() == ["b", "a"]
    assert table["worse"][0].startswith(figure) and table["worse"][1] is None


def test_any_job_runs_and_flags_lie_between_a_jobs_file_and_its_own_changes(fleet, data):
    Path("robot.toml").write_text("[filter]\nbeams = 20\nparticles = 70\nupdate_turn = 0.3\n")
    common = {"log": "logs/a", "map": "map.yaml", "start": [1.5, 7.7, 0], "save": "files"}
    jobs = [
        {"job": "track", "log": str(data / "udacity" / "*"), "grid": {"filter": ["ekf", "ukf"]}},
        {**common, "settings": "robot.toml", "set": {"filter.particles": 90}},
        {"job": "tune", "logs": "logs/a", "map": "map.yaml"},
        {
            "job": "fuse",
            "gps": str(data / "high*" / "gps.csv"),
            "imu": "{folder}/imu.csv",
            "reference": "{folder}/reference.csv",
        },
        {"job": "plan", "map": "map.yaml", "start": [1.5, 7.7], "nodes": 150, "grid": {"goal": [[21, 7.7], [9, 3]]}},
        {"job": "solve", "model": str(data / "pomdp" / "tiger.95.pomdp"), "precision": 0.1},
        {"job": "demo"},
    ]
    result = wayfix.batch({"jobs": jobs}, out="out", settings={"filter": {"beams": 30, "particles": 80}}, threads=1)
    table = result.table
    assert result.passed, result
    assert np.isfinite(table["truth_rmse.x"][table["job"] == "track"]).sum() == 6
    assert table["odometry_scale"][table["job"] == "tune"] == pytest.approx(1, abs=0.03)
    assert table["lower_bound"][table["job"] == "solve"] == pytest.approx(19.37, abs=0.11)
    assert table["rmse"][table["job"] == "fuse"] < 2
    (run,) = table["run"][table["job"] == "localize"]
    used = wayfix.Localizer("map.yaml", settings=f"out/runs/{run}/settings.toml").settings.filter
    assert (used.update_turn, used.beams, used.particles) == (0.3, 30, 90)
    result.save("out")


@pytest.mark.parametrize(
    ("more", "log", "words"),
    [
        ("", "logs/*.bag", "job 1: log = 'logs/*.bag' matches nothing"),
        ('grid."filter.partcles" = [5]', "logs/*", "unknown setting filter.partcles; did you mean particles?"),
        ("set.laser.range_std = -1", "logs/*", "laser.range_std"),
        ("grid.filter.beams = [30, 0]", "logs/*", "filter.beams"),
        ("grid.filter.beams = 30", "logs/*", "takes a list"),
        ("refrence = 'x'", "logs/*", "did you mean reference?"),
        ("reference = 'absent.tum'", "logs/*", "'absent.tum' does not exist"),
        ("job = 'localise'", "logs/*", "did you mean localize?"),
        ("seed = 1", "logs/*", "seeds = ["),
        ("seeds = [1, 1]", "logs/*", "comes twice"),
        ("[[jobs]]\nmap = 'map.yaml'", "logs/*", "job 2: localize needs log"),
        ("\n".join(f"grid.filter.x{n} = [1, 2, 3, 4]" for n in range(20)), "logs/*", "past the limit"),
    ],
)
def test_bad_jobs_are_refused_before_any_work(fleet, command, on_result, more, log, words):
    seen = on_result(None)
    outcome = command("batch", fleet(more, log))
    assert (outcome.code, outcome.err.count("\n"), seen) == (2, 1, [])
    assert words in outcome.err


def test_a_scheduler_that_does_not_answer(fleet, command):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = command("batch", fleet(), "--scheduler", address, "--set", "batch.timeout=1")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert f"no Dask scheduler answers at {address}" in outcome.err
    assert not Path("wayfix-out").exists()


@pytest.fixture
def dask(tmp_path):
    """Start a `dask` command in a folder of its own, on loopback, with no dashboard."""
    started, folder = [], tmp_path / "cluster"
    folder.mkdir()

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [sys.executable, "-m", "dask", *arguments, *local]
        started.append(
            subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL, env=os.environ | {"TMPDIR": str(folder)})
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def start_scheduler(dask):
    scheduler, note = (
        dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json"),
        Path("cluster/scheduler.json"),
    )
    until(lambda: note.exists() and note.read_text().endswith("}"))
    return scheduler, json.loads(note.read_text())["address"]


def test_dask_gives_the_same_numbers_and_outlives_a_worker(fleet, command, dask, on_result):
    from distributed import Client

    scheduler, address = start_scheduler(dask)
    Path("logs/broken.bag").write_text("not a bag")
    idle = command("batch", fleet(MANY), "--scheduler", address, "--set", "batch.timeout=2")
    assert (idle.code, "has no workers" in idle.err) == (2, True)

    workers = [dask("worker", address, "--no-nanny", "--nthreads", threads) for threads in "12"]
    local = wayfix.batch("jobs.toml", threads=1)
    with Client(address) as client:
        client.wait_for_workers(2, 120)
    assert local.summary["failed"] == 12
    assert_same_numbers(wayfix.batch("jobs.toml", scheduler=address), local)

    on_result(workers[0].kill)
    assert_same_numbers(wayfix.batch("jobs.toml", scheduler=address), local)
    assert workers[0].wait(10) == -signal.SIGKILL

    on_result(scheduler.kill)
    lost = command("batch", "jobs.toml", "--scheduler", address, "--set", "batch.timeout=2")
    assert (lost.code, "finished runs are kept" in lost.err) == (1, True)
    assert wayfix.batch("jobs.toml", out="wayfix-out/batch", threads=1).summary["reused"] >= 3


def test_on_dask_a_run_that_kills_its_worker_fails_alone(fleet, dask, monkeypatch):
    """One worker has all three runs queued, and is killed and replaced whenever it opens the first one's reference."""
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    address, over = start_scheduler(dask)[1], threading.Event()
    Path("truth/a.tum").unlink()
    os.mkfifo("truth/a.tum")

    def supply_workers():
        worker = dask("worker", address, "--no-nanny", "--nthreads", "1")
        while not over.wait(0.05):
            if pipe := writing_end("truth/a.tum"):
                worker.kill()
                worker.wait()
                os.close(pipe)
                worker = dask("worker", address, "--no-nanny", "--nthreads", "1")

    supplier = threading.Thread(target=supply_workers)
    supplier.start()
    try:
        table = wayfix.batch(fleet(SCORED), scheduler=address, settings={"batch": {"timeout": 120}}).table
    finally:
        over.set()
        supplier.join()
    assert (list(table["status"]), table["input"][0]) == (["failed", "ok", "ok"], "logs/a")


def test_the_manual(fleet, run_snippets):
    names = run_snippets("docs/batch.md", {"new-map.yaml": "map.yaml"})
    assert names["result"].summary["runs"] == 12


def test_finding_an_unknown_start_is_not_getting_lost(fleet):
    write_laser_bag(Path("late"), as_log(blinded(list(wayfix.open_log("logs/a")), range(30))))
    Path("search.toml").write_text('[[jobs]]\nlog = "late"\nmap = "map.yaml"\n')
    (task,) = Plan("search.toml", {}, 0)
    outcome = batch_worker.work(task, "")
    assert 0.5 < outcome["figures"]["tracking"] < 1
    assert (outcome["places"]["unsure"], outcome["status"]) == ([], "ok")
