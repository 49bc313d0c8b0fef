"""NMEA 0183 logs: a fix for each time of day, from GGA, RMC, GNS and GLL, with the accuracy of GST or PGRME."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, time
from math import hypot, nan, sqrt
from pathlib import Path

import numpy as np
import pynmea2

from wayfix.core.drives import RTK_FIXED_STD, RTK_FLOAT_STD, Fixes, velocity_of
from wayfix.core.text import decoded
from wayfix.core.units import UNITS
from wayfix.errors import InputError
from wayfix.io.tables.dates import DAY
from wayfix.typedefs import Array

SENTENCE = re.compile(rb"\$[A-Z]{4,6},[ -#%-)+-~]{0,250}(?:\*[0-9A-Fa-f]{2})?")
"""Printable ASCII, which receivers may mix with binary messages."""
_STATUSES = {
    "GGA": ("gps_qual", "0678"),
    "RMC": ("status", "V"),
    "GNS": ("mode_indicator", "NEMS"),
    "GLL": ("status", "V"),
}
"""For each sentence with a position: its field of status, and the values there that are no measurement."""
_MODES = {"RMC": "mode_indicator", "GLL": "faa_mode"}
_RECKONED = {"6", "7", "8", "E", "M", "S"}
"""A quality or mode that marks the whole epoch as reckoned, typed in or simulated, whatever other sentences say."""
_RTK = {"4": RTK_FIXED_STD, "R": RTK_FIXED_STD, "5": RTK_FLOAT_STD, "F": RTK_FLOAT_STD}
_USED = {kind.encode() for kind in (*_STATUSES, "GST", "RME", "ZDA")}


@dataclass(slots=True)
class _Epoch:
    clock: float
    lat: float = nan
    lon: float = nan
    std: float = nan
    hdop: float = nan
    day: float = nan
    """Since 1970."""
    alt: float = nan
    alt_std: float = nan
    rtk_std: float = nan
    knots: float = nan
    course: float = nan
    reckoned: bool = False


def read_nmea(path: Path, data: bytes, skipped: Counter[str]) -> Fixes:
    """Times are UTC seconds since 1970; in a log with no date, since its first midnight."""
    sentences = SENTENCE.findall(data)
    checked = 2 * sum(b"*" in sentence for sentence in sentences) > len(sentences)  # then one with none is cut short
    epochs: list[_Epoch] = []
    for sentence in sentences:
        try:
            if sentence[3:6] in _USED:
                _take(pynmea2.parse(decoded(sentence, path), check=checked), epochs)
        except pynmea2.ChecksumError:
            skipped["bad checksum"] += 1
        except (ValueError, TypeError, IndexError, OverflowError, AttributeError):
            skipped["malformed sentence"] += 1
    if not epochs:
        raise InputError(f"{path}: no sound GGA, RMC, GNS or GLL sentence among its {len(sentences):,}")

    def column(name: str) -> Array:
        return np.array([getattr(epoch, name) for epoch in epochs])

    clock, day, stated = column("clock"), column("day"), column("std")
    t, dated = np.unwrap(clock, period=DAY), np.flatnonzero(np.isfinite(day))
    if dated.size:
        offsets = DAY * np.rint(day + (clock - t) / DAY)
        t += offsets[dated[(np.searchsorted(dated, np.arange(len(t)), "right") - 1).clip(0)]]
    fixed = np.isfinite(column("lat")) & ~column("reckoned")
    skipped["no fix"] += int((~fixed).sum())
    columns = {name: column(name) for name in ("lat", "lon", "hdop", "alt", "alt_std")}
    columns["std"] = np.where(stated > 0, stated, column("rtk_std"))
    columns["velocity"] = velocity_of(column("knots") * UNITS["m/s"]["knots"], column("course"))
    return Fixes(t[fixed], **{name: values[fixed] for name, values in columns.items()}, source=str(path))


def _take(sentence: pynmea2.NMEASentence, epochs: list[_Epoch]) -> None:
    kind = type(sentence).__name__
    if kind in _STATUSES and sentence.timestamp is not None:
        epoch, (field, void) = _epoch_at(sentence.timestamp, epochs), _STATUSES[kind]
        status, mode = getattr(sentence, field), str(getattr(sentence, _MODES.get(kind, field)))[:1]
        epoch.reckoned |= mode in _RECKONED
        if not (sentence.lat and status is not None and str(status).strip(void)):
            return  # the date of a receiver with no fix may be wrong too
        place = sentence.latitude, sentence.longitude
        if not (
            sentence.lat_dir in ("N", "S")
            and sentence.lon_dir in ("E", "W")
            and abs(place[0]) <= 90
            and abs(place[1]) <= 180
        ):
            raise ValueError(sentence)
        if kind == "GGA" or np.isnan(epoch.lat):
            epoch.lat, epoch.lon = place
        if hdop := sentence.horizontal_dil if kind == "GGA" else sentence.hdop if kind == "GNS" else None:
            epoch.hdop = float(hdop)
        epoch.rtk_std = _RTK.get(mode, epoch.rtk_std)
        if kind in ("GGA", "GNS"):
            epoch.alt = _number(sentence.altitude)
        if kind == "RMC":
            epoch.knots, epoch.course = _number(sentence.spd_over_grnd), _number(sentence.true_course)
            epoch.day = _day(sentence.datestamp) if sentence.datestamp else epoch.day
    elif kind == "GST" and sentence.timestamp is not None and sentence.std_dev_latitude is not None:
        epoch = _epoch_at(sentence.timestamp, epochs)
        epoch.std = hypot(sentence.std_dev_latitude, sentence.std_dev_longitude) / sqrt(2)
        epoch.alt_std = _number(sentence.std_dev_altitude)
    elif kind == "GRME" and epochs and sentence.hpe is not None:
        epochs[-1].std = float(sentence.hpe) / sqrt(2)
    elif kind == "ZDA" and epochs and sentence.year:
        is_now = np.isfinite(epochs[-1].lat) and abs(_clock(sentence.timestamp) - epochs[-1].clock) < 60
        epochs[-1].day = _day(sentence.datestamp) if is_now else epochs[-1].day


def _number(field: float | str | None) -> float:
    return nan if field is None or field == "" else float(field)


def _epoch_at(stamp: time, epochs: list[_Epoch]) -> _Epoch:
    clock = _clock(stamp)
    for epoch in epochs[-3:]:
        if epoch.clock == clock:
            return epoch
    epochs.append(_Epoch(clock))
    return epochs[-1]


def _clock(stamp: time) -> float:
    # pynmea2 truncates the fraction, so .29 s arrives as 289,999 µs.
    return 3600 * stamp.hour + 60 * stamp.minute + stamp.second + round(stamp.microsecond, -1) / 1e6


def _day(day: date) -> int:
    return (day - date(1970, 1, 1)).days
