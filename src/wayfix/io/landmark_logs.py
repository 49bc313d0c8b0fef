"""Odometry, sightings and landmarks: a folder of the UTIAS MRCLAM data set, or one of plain tables."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from wayfix.core.sightings import LandmarkLog
from wayfix.core.trajectory import Trajectory
from wayfix.errors import InputError, reading
from wayfix.io.tables.layout import BEARING, RANGE, TIME
from wayfix.io.tables.table import Column, Table, read_table
from wayfix.io.tum import named_poses
from wayfix.typedefs import Array, FilePath

_ID = ("landmark", "id", "landmark_id", "name", "subject", "tag", "marker")
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


def read_landmark_log(folder: FilePath, robot: int | None = None) -> tuple[LandmarkLog, list[Path]]:
    """A robot's log, and the files that it came from."""
    folder = Path(folder)
    with reading(folder):
        files = {path.name.lower(): path for path in sorted(folder.iterdir())}
    used: list[Path] = []

    def need(name: str) -> Path:
        if name.lower() not in files:
            raise InputError(f"{folder}: no {name}")
        used.append(files[name.lower()])
        return used[-1]

    robots = sorted(int(found[1]) for name in files if (found := re.fullmatch(r"robot(\d+)_odometry\.dat", name)))
    if not robots:
        if "odometry.csv" not in files:
            raise InputError(
                f"{folder}: neither RobotN_Odometry.dat, nor odometry.csv, sightings.csv and landmarks.csv"
            )
        truth = named_poses(read_table(need("truth.csv"))) if "truth.csv" in files else None
        return _from_tables(need("odometry.csv"), need("sightings.csv"), need("landmarks.csv"), truth), used
    robot = robots[0] if robot is None and len(robots) == 1 else robot
    if robot not in robots:
        cause = "name a robot with --robot" if robot is None else f"robot {robot} is not in the folder"
        raise InputError(f"{folder}: {cause}; it has {', '.join(map(str, robots))}")

    def table(name: str, least: int, most: int, form: str) -> Table:
        found = read_table(need(name), header=False)
        found.require_width(least, most, form)
        return found

    odometry = table(f"Robot{robot}_Odometry.dat", 3, 3, "time, speed and turn rate")
    sightings = table(f"Robot{robot}_Measurement.dat", 4, 4, "time, barcode, range and bearing")
    landmarks = _places(table("Landmark_Groundtruth.dat", 3, 5, "subject, x, y and their deviations"), 0, 1, 2)
    barcodes = table("Barcodes.dat", 2, 2, "subject and barcode")
    # Whatever the header says, a measurement's second column holds a barcode, not a subject.
    subjects = dict(zip(barcodes.labels(1), barcodes.labels(0), strict=True))
    seen = np.array([subjects.get(code, f"barcode {code}") for code in sightings.labels(1)])
    truth = None
    if f"robot{robot}_groundtruth.dat" in files:
        poses = _timed(table(f"Robot{robot}_Groundtruth.dat", 4, 4, "time, x, y and yaw"), 1, 2, 3)
        truth = Trajectory(poses[:, 0], poses[:, 1:])
    others = frozenset(subjects.values()) - set(landmarks)
    return LandmarkLog(_timed(odometry, 1, 2), _timed(sightings, 2, 3), seen, landmarks, truth, others), used


def read_landmarks(path: FilePath, sighted: Collection[str] = ()) -> dict[str, tuple[float, float]]:
    """x and y by name, from a table with the columns id, x and y. Without ids, landmarks are numbered from 1.

    Unless it is `sighted`, a spreadsheet's total is left out, and so is a #name among plain ones, which is a comment.
    """
    table = read_table(path, names=_ID)
    if column := table.find(*_ID):
        names = table.labels(column)
        totals, marked = np.isin(np.char.lower(names), _TOTALS), np.char.startswith(names, "#")
        comments = marked & (column == table.names[0]) & (~marked & ~totals).any()
        table = table.where(~(totals | comments) | np.isin(names, list(sighted)))
    return _places(table, column, table.require("x"), table.require("y"))


def _from_tables(odometry_path: Path, sightings_path: Path, landmarks: Path, truth: Trajectory | None) -> LandmarkLog:
    table = read_table(odometry_path)
    speed = table.require("speed", "v", "velocity", "forward_velocity", "linear_velocity", "linear", "vx")
    turn = table.require("turn_rate", "w", "omega", "yaw_rate", "angular_velocity", "angular", "wz")
    odometry = [table.times(table.require(*TIME)), table.numbers(speed, unit="m/s"), table.numbers(turn, unit="rad/s")]
    table = read_table(sightings_path, names=_ID)
    bearing, distance = table.find(*BEARING), table.find(*RANGE)
    if not (bearing or distance):
        table.require("range", "bearing")
    sightings = [table.times(table.require(*TIME))]
    for name, unit in (distance, "m"), (bearing, "rad"):
        sightings.append(table.numbers(name, np.nan, unit) if name else np.full(len(table), np.nan))
    if bearing:
        table.require_radians(bearing, sightings[2])
    seen = table.labels(table.require(*_ID))
    places = read_landmarks(landmarks, set(seen.tolist()))
    return LandmarkLog(np.column_stack(odometry), np.column_stack(sightings), seen, places, truth)


def _timed(table: Table, *columns: int) -> Array:
    return np.column_stack([table.times(0), *map(table.numbers, columns)])


def _places(table: Table, names: Column | None, x: Column, y: Column) -> dict[str, tuple[float, float]]:
    labels = np.arange(1, len(table) + 1).astype(str) if names is None else table.labels(names)
    points = zip(table.numbers(x, unit="m").tolist(), table.numbers(y, unit="m").tolist(), strict=True)
    places: dict[str, tuple[float, float]] = {}
    for row, (name, point) in enumerate(zip(labels.tolist(), points, strict=True)):
        if places.setdefault(name, point) != point:
            table.refuse(names or 0, row, "names a landmark that an earlier line puts elsewhere")
    return places
