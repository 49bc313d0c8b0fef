"""Crossing cars and people at a junction, tracked from a moving vehicle's detector."""

from pydantic import Field

from wayfix.jobs.track import track
from wayfix.report.page import Page
from wayfix.report.tracks import add_replay, paths_figure
from wayfix.settings.file import Settings
from wayfix.settings.section import Section
from wayfix.sim.traffic import Detector, junction
from wayfix.studies._study import Study

FIGURES = ("objects", "hota", "mota", "identity_switches")
EXAMPLE = """\
import numpy as np
import wayfix

rng, tracker = np.random.default_rng(0), wayfix.Tracker()
for t in np.arange(100) / 10:  # two objects cross, among five false detections a frame
    objects = rng.normal([[4 * t - 20, 10], [0, 3 * t - 5]], 0.1)
    tracks = tracker.update(t, np.vstack([objects, rng.uniform(-30, 30, (5, 2))]))
print(tracks.id, tracks.xy, tracks.velocity)"""


class Options(Section):
    seconds: float = Field(30.0, ge=5, le=600)
    """How long the vehicle takes to cross [s]."""
    cars: float = Field(0.8, ge=0.1, le=10)
    """Arrivals in a second."""
    people: float = Field(0.3, ge=0, le=10)
    """Arrivals in a second."""
    chance: float = Field(0.85, gt=0, le=1)
    """That the detector finds an object in a frame."""
    noise: float = Field(0.15, ge=0, le=10)
    """Of a detection's x and y [m]."""
    clutter: float = Field(5.0, ge=0, le=100)
    """False detections in a frame, of each class."""
    contrast: float = Field(2.0, ge=0, le=100)
    """How far objects' scores lie above clutter's, in standard deviations."""


def run(options: Options, settings: Settings, threads: int | None) -> Study:
    detector = Detector(options.chance, options.noise, options.clutter, options.contrast)
    detections, ego, labels = junction(options.seconds, options.cars, options.people, detector, settings.seed)
    live = track(detections, ego=ego, reference=labels, smooth=False, settings=settings, threads=threads)
    smoothed = track(detections, ego=ego, reference=labels, smooth=True, settings=live.settings, threads=threads)
    results = {"live": live, "smoothed": smoothed}
    summary = {name: {key: result.summary[key] for key in (*FIGURES, "doubts")} for name, result in results.items()}
    lines = [*live.lines()[:-1], *(f"{name.capitalize()}: {result.lines()[-1]}" for name, result in results.items())]

    page = Page("Many objects at a junction", "Cars and people, tracked from a moving vehicle's detector.").paragraph(
        "A vehicle drives up to a crossroads, waits, and turns left. Its detector misses some cars and people, places "
        "the rest with noise, and adds false detections whose scores overlap those of real ones. The tracker is told "
        "none of this and has no score threshold. It learns the detector from the log, gives each track a probability "
        "that it exists, and reports those above one half. A car's track never takes a person's detection. Smoothing "
        "knows what each track came to, so it begins at an object's first detection."
    )
    rows = [
        (name, one["objects"], f"{one['hota']:.1f}", f"{one['mota']:.1f}", one["identity_switches"])
        for name, one in summary.items()
    ]
    page.table([f"of {len(set(labels.id))} objects", "tracks", "HOTA", "MOTA", "identity switches"], rows)
    add_replay(page, live.scene, ego, live.labels)
    page.figures(paths_figure(smoothed.tracks, ego.poses), caption="The smoothed tracks.").heading("What it learned")
    for line in lines[:-2]:
        page.paragraph(line)
    return Study(page.heading("In Python").code(EXAMPLE), summary, lines, ("tracker",), (live, smoothed))
