"""Simulated traffic, and a detector that sees it imperfectly."""

from dataclasses import dataclass

import numpy as np

from wayfix.core.detections import Detections, Labels
from wayfix.core.trajectory import Trajectory
from wayfix.geometry.se2 import between
from wayfix.sim.route import Course
from wayfix.typedefs import Array

RATE, LANE, PAVEMENT, ARM = 10, 1.8, 6.5, 75.0
"""Frames a second; and from the junction's middle to a lane's, to a pavement's and to a road's end [m]."""
WALKING_SPEEDS = 1.0, 1.8  # the least and the most [m/s]
LEAD_TIME = 2 * ARM / WALKING_SPEEDS[0]
"""Seconds of arrivals before the first frame: the longest crossing, so that the streets are already as busy as ever."""


@dataclass(frozen=True)
class Detector:
    chance: float = 0.9
    """Of finding an object in a frame."""
    noise: float = 0.15
    """Of x and y [m]."""
    clutter: float = 3.0
    """False detections in a frame, of each class."""
    contrast: float = 2.0
    """How far the scores of objects lie above those of clutter, in standard deviations."""
    reach: float = 50.0
    half_view: float = np.pi

    def sees(self, xy: Array) -> Array:
        return (np.hypot(*xy.T) < self.reach) & (np.abs(np.arctan2(xy[:, 1], xy[:, 0])) <= self.half_view)

    def detect(self, labels: Labels, frames: Array, random: np.random.Generator) -> Detections:
        """Its output for the labelled objects, and clutter spread evenly over its view at the times `frames`."""
        found = random.random(len(labels.t)) < self.chance
        kinds = [""] if labels.classes is None else np.unique(labels.classes)
        t = frames.repeat(random.poisson(self.clutter * len(kinds), len(frames)))
        false = (
            self.reach * np.sqrt(random.random(len(t))) * np.exp(1j * self.half_view * random.uniform(-1, 1, len(t)))
        )
        xy = np.vstack([random.normal(labels.xy[found], self.noise), np.column_stack([false.real, false.imag])])
        score = random.normal(np.repeat([self.contrast, 0.0], [found.sum(), len(t)]))
        classes = None if labels.classes is None else np.append(labels.classes[found], random.choice(kinds, len(t)))
        t = np.append(labels.t[found], t)
        order = np.lexsort((-score, t))
        return Detections(t[order], xy[order], score=score[order], classes=None if classes is None else classes[order])


def junction(
    seconds: float, cars: float, people: float, detector: Detector, seed: int
) -> tuple[Detections, Trajectory, Labels]:
    """A vehicle drives up to a crossroads, waits, and turns left. So many `cars` and `people` arrive each second.

    Returns what the detector found, the vehicle's poses and the truth. Nobody gives way, so paths truly cross.
    """
    random, t = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    legs = [
        [35 / 0.3, 0, 0.3],
        [0, 0, 0.35],
        [(10 + LANE) * np.pi / 2 / 0.15, np.pi / 2 / 0.15, 0.15],
        [25 / 0.2, 0, 0.2],
    ]
    ego = Trajectory(t, Course((-45.0, -LANE, 0.0), np.array(legs)).at(t / seconds))
    parts: list[tuple[Array, ...]] = []
    for kind, rate in ("car", cars), ("person", people):
        for _ in range(random.poisson(rate * (seconds + LEAD_TIME))):
            course, since = (_drive if kind == "car" else _walk)(random), t - random.uniform(-LEAD_TIME, seconds)
            on = (since > 0) & (since < course.duration)
            x, y, _ = course.at(since[on]).T
            place = (x + 1j * y) * 1j ** random.integers(4)
            xy = np.column_stack(between(ego.poses[on].T, (place.real, place.imag, 0.0))[:2])
            seen = detector.sees(xy)
            parts.append((t[on][seen], np.full(seen.sum(), len(parts)), xy[seen], np.full(seen.sum(), kind)))
    when, ids, xy, classes = (np.concatenate(column) for column in zip(*parts, strict=True))
    labels = Labels(when, ids, xy, classes=classes)
    return detector.detect(labels, t, random), ego, labels


def _drive(random: np.random.Generator) -> Course:
    """From the west: straight on, or slowing for a turn to either side."""
    speed, side = random.uniform(8, 14), random.choice([-1, 0, 0, 1])
    radius, slow = 8 + side * LANE, 5.0 if side else speed
    braking = [[pace, 0, 0.25] for pace in np.linspace(speed, slow, 12)]
    approach = [speed, 0, (2 * ARM - 8 - sum(pace * time for pace, _, time in braking)) / speed]
    turn = [slow, side * slow / radius, radius * np.pi / 2 / slow]
    return Course((-2 * ARM, -LANE, 0.0), np.array([approach, *braking, turn, *braking[::-1], approach]))


def _walk(random: np.random.Generator) -> Course:
    """Along a pavement and over the crossing, weaving a little."""
    speed = random.uniform(*WALKING_SPEEDS)
    weave = np.diff(random.normal(0, 0.15, int(2 * ARM / speed)), prepend=0)
    steps = np.column_stack([random.normal(speed, 0.1, len(weave)), weave, np.ones(len(weave))])
    return Course((-ARM, random.choice([-1, 1]) * PAVEMENT + random.uniform(-1, 1), 0.0), steps)
