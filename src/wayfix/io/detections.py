"""A detector's output and its labels: a table with a header, or KITTI's tracking format."""

import numpy as np

from wayfix.core.detections import FARTHEST, Detections, Labels
from wayfix.errors import InputError
from wayfix.io.returns import CARTESIAN, KITTI_WIDTHS, POLAR, is_kitti, read_block
from wayfix.io.tables.layout import BEARING, TIME
from wayfix.io.tables.table import Table, read_table
from wayfix.typedefs import Array, FilePath

_SCORE = ("score", "confidence", "conf", "probability", "prob", "logit")
_CLASS = ("class", "label", "type", "category", "class_name", "class_id")
_SENSOR = ("sensor", "sensor_id", "sensor_name", "source")
_ID = ("id", "track_id", "object_id", "track", "object")
KITTI_RATE = 10
"""Frames a second."""
_FRAME, _OBJECT, _TYPE, _TRUNCATED, _RIGHT, _AHEAD, _KITTI_SCORE = 0, 1, 2, 3, 13, 15, 17


def read_detections(path: FilePath) -> Detections:
    """A detection for each line. One with no position stands for an empty frame."""
    table = read_table(path, header=None)
    if not table.names:
        t, xy, classes = _kitti(table)
        return Detections(t, xy, score=table.numbers(_KITTI_SCORE, np.nan), classes=classes)
    score, rate = table.find(*_SCORE), read_block(table, POLAR[2:], 0)[:, 0]
    return Detections(
        table.times(table.require(*TIME)),
        _places(table),
        score=table.numbers(score, np.nan) if score else None,
        rate=rate,
        classes=_words(table, _CLASS),
        sensors=_words(table, _SENSOR),
    )


def read_labels(path: FilePath) -> Labels:
    """A label for each line that has a position."""
    table = read_table(path, header=None)
    classes: Array | None
    if table.names:
        t, xy, classes = table.times(table.require(*TIME)), _places(table), _words(table, _CLASS)
        ids = table.labels(table.require(*_ID))
        counts = table.numbers("counts") > 0 if table.find("counts") else np.ones(len(t), bool)
    else:
        (t, xy, classes), ids, counts = _kitti(table), table.text(_OBJECT), table.numbers(_TRUNCATED) <= 0
    real = ~np.isnan(xy[:, 0])
    return Labels(t[real], ids[real], xy[real], classes=None if classes is None else classes[real], counts=counts[real])


def _words(table: Table, aliases: tuple[str, ...]) -> Array | None:
    return table.labels(name) if (name := table.find(*aliases)) else None


def _places(table: Table) -> Array:
    """x and y, from those columns or else from range and bearing."""
    if not any(table.find(*aliases) for aliases, _ in POLAR[:2]):
        table.require(*CARTESIAN[0][0])
    xy, polar = read_block(table, CARTESIAN, 2), read_block(table, POLAR[:2], 2)
    used = np.isnan(xy).all(1)
    polar[~used] = np.nan
    if bearing := table.find(*BEARING):
        table.require_radians(bearing, polar[:, 1])
    for pair, columns in (xy, CARTESIAN), (polar, POLAR):
        wrong = (np.isnan(pair) & ~np.isnan(pair[:, ::-1])) | (np.abs(pair) > FARTHEST)
        wrong[:, 0] |= (pair[:, 0] < 0) & (columns is POLAR)
        for row, column in np.argwhere(wrong)[:1]:
            table.refuse(table.require(*columns[column][0]), row, "is no possible distance")
    xy[used] = polar[used, :1] * np.column_stack([np.cos(polar[used, 1]), np.sin(polar[used, 1])])
    return xy


def _kitti(table: Table) -> tuple[Array, Array, Array]:
    """Times, places and classes. The camera's z is ahead and its x to the right; a DontCare line has no place."""
    if not is_kitti(table):
        raise InputError(
            f"{table.path}: no header, and not KITTI's tracking format; put a line like t,x,y,score on top"
        )
    table.require_width(*KITTI_WIDTHS, "the 17 of KITTI's tracking format, or 18 with a score")
    classes, xy = table.text(_TYPE), np.column_stack([table.numbers(_AHEAD), -table.numbers(_RIGHT)])
    xy[classes == "DontCare"] = np.nan
    return table.numbers(_FRAME) / KITTI_RATE, xy, classes
