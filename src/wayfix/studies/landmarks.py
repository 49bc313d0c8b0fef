"""From dead reckoning to a textbook UKF to our defaults, on an MRCLAM folder or a simulated run."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from wayfix.console import notices
from wayfix.core.sightings import LandmarkLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError
from wayfix.io.landmark_logs import read_landmark_log
from wayfix.jobs.landmarks import landmarks
from wayfix.report import figure as style
from wayfix.report.figure import Figure, map_figure
from wayfix.report.frames import held, legend_below, moving, xy
from wayfix.report.page import Page
from wayfix.settings.file import Settings, resolve
from wayfix.settings.landmarks import Name, Positive
from wayfix.settings.section import Section
from wayfix.sim.sightings import landmark_run
from wayfix.studies._study import Study
from wayfix.typedefs import Array

RUNS = {
    "dead_reckoning": ("Dead reckoning", style.ORANGE),
    "no_noise": ("UKF prediction, Q = 0", style.GREY),
    "prediction": ("UKF prediction, Q = {q}", style.RED),
    "sightings": ("With sightings, R = {r}", style.PURPLE),
    "screened": ("With fixed screening", style.SKY),
    "defaults": ("wayfix's defaults", style.BLUE),
}
SHOWN = 2500
EXAMPLE = """\
import numpy as np
import wayfix

t = np.arange(600) / 10  # a minute on a circle of 2 m, with a landmark at (3, 2)
x, y, yaw = 2 * np.sin(t / 10), 2 - 2 * np.cos(t / 10), t / 10
odometry = np.column_stack([t, np.full(600, 0.21), np.full(600, 0.11)])  # truly 0.2 m/s and 0.1 rad/s
sightings = np.column_stack([t, np.hypot(3 - x, 2 - y), np.arctan2(2 - y, 3 - x) - yaw])
sightings[:, 1:] += np.random.default_rng(0).normal(0, 0.02, (600, 2))
truth = wayfix.Trajectory(t, np.column_stack([x, y, yaw]))
log = wayfix.LandmarkLog(odometry, sightings, ["post"] * 600, {"post": (3, 2)}, truth)
for method in "none", "ukf":
    print(method, wayfix.landmarks(log, start=(0, 0, 0), filter=method).summary["rmse"])"""


class Options(Section):
    folder: str | None = None
    """An MRCLAM folder, or any that `wayfix landmarks` reads, with its truth. Without it, a simulated run."""
    robot: int = Field(1, ge=0)
    """Which robot of an MRCLAM folder."""
    start_rows: tuple[Annotated[int, Field(ge=0)], ...] = Field((0, 300, 20_000, 60_000), min_length=1, max_length=20)
    """Rows of the truth to start from."""
    q: Positive = 1.0
    """The textbook's Q is this times I, for each second."""
    r: Positive = 1.0
    """The textbook's R is this times I."""
    ignore: tuple[Name, ...] = ("8", "19")
    """Screening drops these landmarks."""
    max_ranges: dict[Name, Positive] = Field(default_factory=lambda: dict.fromkeys(["6", "7", "8", "9"], 3.0))
    """It drops longer ranges of these [m]."""
    max_range: Positive = 6.0
    """And longer ranges of the rest [m]."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    log = read_landmark_log(options.folder, options.robot)[0] if options.folder else landmark_run(settings.seed)
    if (truth := log.truth) is None:
        raise InputError(f"{options.folder}: this study starts from the true poses, and the folder has none")
    usable = int((truth.t < log.odometry[:, 0].max() - 1).sum())
    rows = sorted({row for row in options.start_rows if row < usable})
    if not rows:
        raise InputError(f"study landmarks: start_rows: the run has only {usable:,} rows of truth to start from")
    if beyond := sorted(set(options.start_rows) - set(rows)):
        notices.warning(f"The run has {usable:,} rows of truth; left out the start at {', '.join(map(str, beyond))}.")

    setups, blind = _setups(options, log, settings), replace(log, sightings=log.sightings[:0], seen=log.seen[:0])
    paths: dict[str, list[Array]] = {name: [] for name in RUNS}
    errors: dict[str, list[Array]] = {name: [] for name in RUNS}
    rmse: dict[str, dict[str, float]] = {name: {} for name in RUNS}
    defaults = []
    for row in rows:
        for name, setup in setups.items():
            start: Any = {"start": truth.poses[row], "start_time": truth.t[row]}
            given = blind if name in ("no_noise", "prediction") else log
            result = landmarks(given, **start, reference=truth, settings=setup, threads=threads)
            assert result.errors
            # What the first run learns of the robot serves the later ones, which may be too short to learn from.
            setups[name] = resolve(result.settings, {"landmarks.learn": False})
            paths[name].append(_thinned(result.poses.T[:2]))
            errors[name].append(_thinned(np.array([result.errors.t - truth.t[0], result.errors.position])))
            rmse[name][str(row)] = result.errors.rmse
            if name == "defaults":
                defaults.append(result)

    q, r = (f"{factor:g} I".removeprefix("1 ") for factor in (options.q, options.r))
    titles = {name: title.format(q=q, r=r) for name, (title, _) in RUNS.items()}
    source = f"The run in {Path(options.folder).resolve().name}" if options.folder else "A simulated run"
    page = Page("Localization from landmarks, step by step", f"{source}: {len(log.seen):,} sightings.").paragraph(
        "Dead reckoning drifts without bound, wherever it starts. With no process noise Q, all the UKF's sigma points "
        "coincide, and its prediction is dead reckoning exactly. With Q = I the heading is unknown within seconds: the "
        "sigma points drive off in different directions, and their mean no longer follows the odometry. Sightings with "
        "R = I keep pulling it back, but such a filter trusts neither its wheels nor its camera, and jumps at each "
        "sighting. Fixed screening removes bad sightings with many good ones, and leaves longer gaps. The defaults "
        "learn the odometry's scales, the camera's errors and every noise from the log, with no truth, and weigh "
        "outliers less."
    )
    table = [[titles[name], *(f"{error:.3f}" for error in rmse[name].values())] for name in RUNS]
    page.table(["RMSE [m], from truth row", *(f"{row:,}" for row in rows)], table)
    labels = [f"from row {row:,}, at {truth.t[row] - truth.t[0]:.0f} s" for row in rows]
    for heading, names in ("Prediction alone", list(RUNS)[:3]), ("With sightings", list(RUNS)[3:]):
        panels = [_panel(titles[name], RUNS[name][1], paths[name], log, truth, rows) for name in names]
        page.heading(heading).figures(*panels, slider=labels)
    chart = Figure("Position error", "time [s]", "[m]", height=420)
    for name, (_, colour) in RUNS.items():
        moving(
            chart.line([], [], titles[name], colour, width=1.2, dash="dot" if name == "no_noise" else None),
            errors[name],
        )
    held(chart.by_decades(), y=(-2.5, 1.2))
    page.heading("Errors").figures(chart, slider=labels).heading("In Python").code(EXAMPLE)
    lines = [f"RMSE in metres, from truth rows {', '.join(map(str, rows))}:"]
    lines += [f"  {title:28} {'  '.join(cells)}" for title, *cells in table]
    first = {name: f"{rmse[name][str(rows[0])]:.3f} m" for name in RUNS}
    lines.append(
        f"From the first start, the RMSE is {first['dead_reckoning']} by dead reckoning, {first['sightings']} by the "
        f"textbook UKF and {first['defaults']} with the defaults."
    )
    return Study(page, {"rmse": rmse}, lines, ("landmarks",), tuple(defaults))


def _setups(options: Options, log: LandmarkLog, settings: Settings) -> dict[str, Settings]:
    """Every run is `wayfix landmarks`; only its settings differ."""
    no_noise = {"learn": False, "gate": 1, "along_std": 0, "across_std": 0, "yaw_std": 0, "turn_std": 0}
    no_noise |= {"slip_std": 0, "slip_yaw_std": 0}
    prediction = no_noise | dict.fromkeys(["position_drift_std", "yaw_drift_std"], options.q**0.5)
    sightings = prediction | dict.fromkeys(["range_std", "bearing_std"], options.r**0.5) | {"range_share_std": 0}
    screened = sightings | {
        "ignore": [name for name in options.ignore if name in log.landmarks],
        "max_ranges": {name: limit for name, limit in options.max_ranges.items() if name in log.landmarks},
        "max_range": options.max_range,
    }
    textbook = [no_noise | {"filter": "none"}, no_noise, prediction, sightings, screened]
    known = {"position_std": 0, "yaw_std": 0}
    return dict(zip(RUNS, [*(resolve({"start": known, "landmarks": one}) for one in textbook), settings], strict=True))


def _thinned(columns: Array) -> Array:
    return columns[:, :: -(-columns.shape[1] // SHOWN)].copy()


def _panel(title: str, colour: str, paths: list[Array], log: LandmarkLog, truth: Trajectory, rows: list[int]) -> Figure:
    figure, places = legend_below(map_figure(title, height=540)), np.array(list(log.landmarks.values())).T
    moving(figure.line([], [], "truth", style.REFERENCE), [_thinned(truth.poses[row:].T[:2]) for row in rows])
    moving(figure.line([], [], "estimate", colour, width=1.2), paths)
    moving(figure.points([], [], "start", style.BLACK, size=11, symbol="star"), list(truth.poses[rows, :, None]))
    held(figure, *((axis.min() - 1, axis.max() + 1) for axis in np.hstack([places, truth.poses.T[:2]])))
    return figure.points(*xy(places.T), "landmarks", style.BLACK, symbol="square", size=6)
