"""CARMEN logs: FLASER, RLASER, ROBOTLASER1 and ROBOTLASER2 lines, each with the odometry that it carries."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from wayfix.core.scans import MAX_BEAMS, Laser, LaserLog, Scan
from wayfix.core.text import decoded
from wayfix.errors import InputError, reading, way_out, within_limit
from wayfix.geometry.se2 import between, wrap
from wayfix.io.unpacking import ahead, blocks_of
from wayfix.typedefs import Array, Pose

NO_RETURN = 80.0
"""Metres. SICK lasers write a little more than this for no return."""
MAX_LINE_BYTES = 40 * MAX_BEAMS
_FRONT, _REAR = ("ROBOTLASER1", "FLASER"), ("ROBOTLASER2", "RLASER")  # the tag that states its geometry comes first
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FAULTS = (zlib.error, lzma.LZMAError)
_STEPS = {180: 1.0, 181: 1.0, 360: 0.5, 361: 0.5, 400: 0.25, 401: 0.25}
_HEAD_LINES = 50


class _Line(NamedTuple):
    tag: str
    t: float
    ranges: Array
    laser_pose: Pose
    odometry: Pose
    geometry: tuple[float, ...]
    """First angle, step and maximum range; empty where the line gives none."""


def open_carmen(path: Path, tags: Collection[str] | None = None) -> LaserLog:
    """The scans of a log, plain or compressed, in the file's order. `tags` picks the lasers."""
    head, parameters = _survey(path)
    if not head:
        raise InputError(f"{path}: no FLASER or ROBOTLASER1 lines; wayfix reads CARMEN logs and ROS 1 and ROS 2 bags")
    for tag in tags or ():
        if tag not in head:
            raise InputError(f"{path}: no {tag} lines; {way_out(tag, head)}")
    chosen = list(tags or _real_lasers(head))
    mounts = {tag: _mount(head[tag], parameters) for tag in chosen}

    @lru_cache(maxsize=256)
    def laser(tag: str, beams: int, geometry: tuple[float, ...]) -> Laser:
        side = "front" if tag in _FRONT else "rear"
        step = np.radians(_STEPS.get(beams, 180 / max(beams - 1, 1)))
        start, step, reach = geometry or (-np.pi / 2, step, parameters.get(f"robot_{side}_laser_max", NO_RETURN))
        reach = reach if 0 < reach < NO_RETURN or (geometry and reach > 82) else NO_RETURN
        return Laser(start + step * np.arange(beams), reach, mount=mounts[tag], name=tag)

    def scans() -> Iterator[Scan]:
        # Decompressing takes longer than parsing, so each has a thread.
        with closing(ahead(_parse(path, text, first, chosen) for first, text in ahead(_texts(path)))) as batches:
            for batch in batches:
                for tag, t, ranges, _, odometry, geometry in batch:
                    yield Scan(t, odometry, ranges, laser(tag, len(ranges), geometry))

    return LaserLog(scans, path.name, None, {"scans": ", ".join(chosen), "odometry": "the scan lines"}, (path,))


def _survey(path: Path) -> tuple[dict[str, list[_Line]], dict[str, float]]:
    """The first lines of each laser, and the numeric parameters above them."""
    head: dict[str, list[_Line]] = {}
    parameters = {}
    with closing(_texts(path)) as texts:
        for first, text in texts:
            for name, value in re.findall(rb"PARAM (robot_[a-z_]+) ([-+]?\d*\.?\d+) ", text):
                parameters[name.decode()] = float(value)
            for line in _parse(path, text, first, _FRONT + _REAR):
                head.setdefault(line.tag, []).append(line)
            if sum(map(len, head.values())) >= _HEAD_LINES:
                break
    return head, parameters


def _real_lasers(head: dict[str, list[_Line]]) -> list[str]:
    """One tag for the front laser, and one for the rear unless it is blank or repeats the front."""
    front, rear = ([tag for tag in side if tag in head][:1] for side in (_FRONT, _REAR))
    if front and rear:
        seen = {line.ranges.tobytes() for line in head[front[0]]}
        own = [line.ranges.tobytes() not in seen and line.ranges.min() != line.ranges.max() for line in head[rear[0]]]
        return front + rear if np.mean(own) > 0.5 else front
    return front or rear


def _mount(lines: list[_Line], parameters: dict[str, float]) -> Pose:
    """The laser's pose as seen from the robot's, where that is fixed; a corrected log holds another pose there."""
    rear = lines[0].tag in _REAR
    odometry = np.array([line.odometry for line in lines]).T
    x, y, yaw = between(odometry, np.array([line.laser_pose for line in lines]).T)
    yaw = yaw[0] + wrap(yaw - yaw[0])
    seen = np.median([x, y, yaw], axis=1)
    fixed = np.mean(np.abs(np.array([x, y, yaw]).T - seen).max(axis=1) < 0.01) > 0.9 and np.hypot(*seen[:2]) < 3
    prefix = "robot_rearlaser_" if rear else "robot_frontlaser_"
    proven = np.ptp(odometry, axis=1).max() > 0.2 or prefix + "offset" not in parameters
    if fixed and proven and not (rear and abs(seen[2]) < 0.1):
        forward, left, turn = (seen.round(5) + 0.0).tolist()
        return forward, left, turn
    forward, left, turn = (parameters.get(prefix + name, 0.0) for name in ("offset", "side_offset", "angular_offset"))
    return (-abs(forward), left, turn or np.pi) if rear else (forward, left, turn)


def _texts(path: Path) -> Generator[tuple[int, bytes], None, None]:
    """Blocks of whole lines, each with the number of its first line."""
    number, rest = 1, b""
    with reading(path, *_FAULTS):
        try:
            for block in blocks_of(path, _OPENERS.get(path.suffix.lower(), open)):
                text = (rest + block).removeprefix(b"\xef\xbb\xbf")
                cut = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
                text, rest = _tidy(text[:cut]), text[cut:]
                within_limit(f"{path}, line {number}: bytes in a line", len(rest), MAX_LINE_BYTES)
                yield number, text
                number += text.count(b"\n")
        except EOFError:
            raise InputError(
                f"{path}: the compressed file is cut short; copy it again, or unpack what is whole and read that"
            ) from None
    if re.match(rb"[A-Z]", rest) and not re.search(rb"\s[\d.]+\s+\S*[A-Za-z]\S*\s+[\d.]+\s*$", rest[-200:]):
        raise InputError(f"{path}, line {number}: the file ends within this line; delete the line to use the rest")
    yield number, _tidy(rest)


def _tidy(text: bytes) -> bytes:
    if b"\r" in text or b"\t" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\t", b" ")
    return text


def _parse(path: Path, text: bytes, first: int, tags: Collection[str]) -> list[_Line]:
    """The scans of a block. All of its numbers are converted in one call."""
    starts = tuple(tag.encode() + b" " for tag in tags)
    stripped = enumerate(map(bytes.lstrip, text.split(b"\n")), first)
    found = [(number, line) for number, line in stripped if line.startswith(starts)]
    if not found:
        return []
    # Between the tag and the last two fields, the host and the logger's time, there are only numbers.
    # They are read as one column, in which 1e300 ends each line.
    parts = [line.rsplit(None, 2)[0].partition(b" ") for _, line in found]
    cells = b" 1e300 ".join(part[2] for part in parts).replace(b" ", b"\n")
    try:
        column = pl.read_csv(b"0\n" + cells + b"\n1e300", schema={"0": pl.Float64}, quote_char=None, separator=" ")
    except pl.exceptions.PolarsError:
        _refuse_word(path, [(number, part[2]) for (number, _), part in zip(found, parts, strict=True)])
    values = column.to_series().drop_nulls().to_numpy()
    ends = np.flatnonzero(values == 1e300).tolist()
    if len(ends) != len(found):
        _refuse_word(path, [(number, part[2]) for (number, _), part in zip(found, parts, strict=True)])
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    lines, begin = [], 0
    for (number, _), part, end in zip(found, parts, ends, strict=True):
        line = _line(part[0].decode(), values[begin:end], singles[begin:end])
        if line is None:
            raise InputError(
                f"{path}, line {number}: its {end - begin + 3} fields do not make a {part[0].decode()} scan with "
                "finite poses; if the line is cut short or damaged, delete it"
            )
        if len(line.ranges):
            lines.append(line)
        begin = end + 1
    return lines


def _line(tag: str, values: Array, singles: Array) -> _Line | None:
    size, robot = len(values), tag.startswith("ROBOT")
    first = 8 if robot else 1
    if size < first + 7 or not 0 <= (beams := values.item(first - 1)) <= size - first - 7:
        return None
    last = first + int(beams)
    tail, geometry = tuple(values[last:].tolist()), ()
    if robot:
        tail = tail[1 + int(tail[0]) :] if 0 <= tail[0] < size else ()  # remissions
        geometry = tuple(values[[1, 3, 4]].tolist())
    if len(tail) not in ((11, 12) if robot else (7,)) or not abs(sum(tail[:6]) + tail[-1]) < np.inf:
        return None
    return _Line(tag, tail[-1], singles[first:last], tail[:3], tail[3:6], geometry)


def _refuse_word(path: Path, lines: list[tuple[int, bytes]]) -> NoReturn:
    for number, line in lines:
        words = pl.Series(decoded(line, path, number).split(), dtype=pl.String)
        if len(wrong := words.filter((words.cast(pl.Float64, strict=False) == 1e300).fill_null(True))):
            raise InputError(f"{path}, line {number}: {wrong[0][:40]!r} is not a reading; mend or delete the line")
    raise InputError(f"{path}, from line {lines[0][0]}: the scans hold something other than numbers")
