"""CARMEN logs: FLASER, RLASER, ROBOTLASER1 and ROBOTLASER2 lines, each with the odometry that it carries."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from wayfix.core.scans import AT_REST, MAX_BEAMS, Laser, LaserLog, Scan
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
_SICK_MOST = 82
"""Metres. A stated range up to this is a SICK's code for no return, 81.9; a longer one is another laser's."""
_ROUNDING, _ROBOT_SIZE, _MOVED = 0.01, 3, 0.2
"""Metres or radians: the error of a logged pose; how far from the base a laser can be; a move that shows a mount."""
_END = 1e300
"""Marks the end of a line among the numbers of many."""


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
        reach = reach if 0 < reach < NO_RETURN or (geometry and reach > _SICK_MOST) else NO_RETURN
        return Laser(start + step * np.arange(beams), reach, mount=mounts[tag], name=tag)

    def scans() -> Iterator[Scan]:
        # Decompressing takes longer than parsing, so each has a thread.
        with closing(ahead(_parse(path, text, first, chosen) for first, text in ahead(_texts(path)))) as batches:
            for batch in batches:
                for tag, t, ranges, _, odometry, geometry in batch:
                    yield tuple.__new__(Scan, (t, odometry, ranges, laser(tag, len(ranges), geometry), AT_REST))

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
    strays = np.abs(np.array([x, y, yaw]).T - seen).max(axis=1)
    fixed = np.mean(strays < _ROUNDING) > 0.9 and np.hypot(*seen[:2]) < _ROBOT_SIZE
    prefix = "robot_rearlaser_" if rear else "robot_frontlaser_"
    proven = np.ptp(odometry, axis=1).max() > _MOVED or prefix + "offset" not in parameters
    # Some logs give a rear laser the front one's pose.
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
    """The scans of a block, which begins at line `first`."""
    starts = tuple(tag.encode() + b" " for tag in tags)
    stripped = enumerate(map(bytes.lstrip, text.split(b"\n")), first)
    # Between the tag and the last two fields, the host and the logger's time, there are only numbers.
    found = [(number, *line.rsplit(None, 2)[0].partition(b" ")) for number, line in stripped if line.startswith(starts)]
    if not found:
        return []
    numbers, names, _, cells = zip(*found, strict=True)
    values, ends = _numbers(path, numbers, cells)
    begins, robot = np.append(0, ends[:-1] + 1), np.array([name.startswith(b"ROBOT") for name in names])

    def past_list(count_at: Array) -> Array:
        """The places after lists that begin with their length; past the end, if that is no length."""
        count = values.take(count_at, mode="clip")
        return count_at + 1 + np.where((count >= 0) & (count < len(values)), count, len(values)).astype(np.intp)

    # A ROBOTLASER line has its geometry before the ranges, remissions after them, and 4 or 5 more after the poses.
    count_at = begins + 7 * robot
    after_ranges = past_list(count_at)
    poses_at = np.where(robot, past_list(after_ranges), after_ranges)
    poses, t, spare = values.take(poses_at + np.arange(6)[:, None], mode="clip"), values[ends - 1], ends - poses_at - 7
    sound = np.where(robot, np.isin(spare, (4, 5)), spare == 0) & np.isfinite(poses).all(0) & np.isfinite(t)
    for row in np.flatnonzero(~sound)[:1]:
        raise InputError(
            f"{path}, line {numbers[row]}: its {ends[row] - begins[row] + 3} fields do not make a "
            f"{names[row].decode()} scan with finite poses; if the line is cut short or damaged, delete it"
        )
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    ranges = [singles[low:high] for low, high in zip((count_at + 1).tolist(), after_ranges.tolist(), strict=True)]
    laser, odometry, stated = (
        zip(*columns.tolist(), strict=True) for columns in (poses[:3], poses[3:], values[begins + np.c_[[1, 3, 4]]])
    )
    geometry = (one if has else () for one, has in zip(stated, robot.tolist(), strict=True))
    lines = zip(map(bytes.decode, names), t.tolist(), ranges, laser, odometry, geometry, strict=True)
    return [tuple.__new__(_Line, line) for line in lines if len(line[2])]  # half the time of _Line(...)


def _numbers(path: Path, numbers: Sequence[int], cells: Sequence[bytes]) -> tuple[Array, Array]:
    """The cells of all lines, converted in one call, and where each line's end."""
    column = b"0 " + f" {_END} ".encode().join([*cells, b""])
    try:
        table = pl.read_csv(column, schema={"0": pl.Float64}, quote_char=None, separator="\n", eol_char=" ")
    except pl.exceptions.PolarsError:
        _refuse_word(path, numbers, cells)
    values = table.to_series().drop_nulls().to_numpy()
    if len(ends := np.flatnonzero(values == _END)) != len(cells):
        _refuse_word(path, numbers, cells)
    return values, ends


def _refuse_word(path: Path, numbers: Sequence[int], cells: Sequence[bytes]) -> NoReturn:
    for number, line in zip(numbers, cells, strict=True):
        words = pl.Series(decoded(line, path, number).split(), dtype=pl.String)
        if len(wrong := words.filter((words.cast(pl.Float64, strict=False) == _END).fill_null(True))):
            raise InputError(f"{path}, line {number}: {wrong[0][:40]!r} is not a reading; mend or delete the line")
    raise InputError(f"{path}, from line {numbers[0]}: the scans hold something other than numbers")
