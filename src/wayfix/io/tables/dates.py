"""Dates and clock times in a table's cells, as loggers and spreadsheets spell them."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import polars as pl

from wayfix.typedefs import Array

DAY = 86400.0
_MONTHS = {"janfebmaraprmayjunjulaugsepoctnovdec"[3 * index : 3 * index + 3]: str(index + 1) for index in range(12)}
_PATTERN = (
    r"^(?:(?<a>[0-9]{1,4}|[a-z]{3,9})(?<mark>[-/. ])(?<b>[0-9]{1,2}|[a-z]{3,9}),?[-/. ](?<c>[0-9]{2,4}|[0-9])[,t_ ]*)?"
    r"(?:(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))? ?(?<half>am|pm)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<zone>[-+][0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)


def seconds_of(cells: pl.Series, refuse: Callable[[int, str], NoReturn]) -> Array:
    """Seconds since 1970, in UTC unless a cell names its zone; for bare clock times, since the first midnight.

    An empty cell gives NaN. `refuse(row, cause)` is called on the first cell that cannot be read for certain.
    """
    parts = cells.str.to_lowercase().str.extract_groups(_PATTERN).struct.unnest()
    filled = cells.is_not_null().to_numpy()

    def field(name: str) -> Array:
        return parts[name].str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0).to_numpy()

    def check(bad: Array, cause: str = "is not a time; write seconds, or a date like 2024-01-31 14:05:09.25") -> None:
        if (bad & filled).any():
            refuse(int(np.argmax(bad & filled)), cause)

    hour, half = field("hour"), parts["half"]
    hour = np.where(half.is_null().to_numpy(), hour, hour % 12 + 12 * (half == "pm").fill_null(False).to_numpy())
    check(hour > 24)
    zone = field("zone")
    clock = 3600 * (hour - zone) + 60 * (field("minute") - np.copysign(field("zone_minute"), zone)) + field("second")
    if parts["a"].is_null().all():
        check(parts["second"].is_null().to_numpy())  # 12:30 may be hours or minutes
        seconds = np.full(len(cells), np.nan)
        seconds[filled] = np.unwrap(clock[filled], period=DAY)
        return seconds

    check(parts["a"].is_null().to_numpy())
    a, b, c = (parts[name].str.head(4).str.replace(r"^([a-z]{3}).", "$1").replace(_MONTHS) for name in "abc")
    a, b, c = (part.cast(pl.Int32, strict=False) for part in (a, b, c))
    if (a > 31).any():
        year, month, day = a, b, c
    else:
        if not ((b > 12).any() or (c > 31).any()):  # hyphens join dates in ISO's order as often as day first
            either = cells.str.contains(r"^\d\d-\d\d?-\d\d?(\D|$)").fill_null(False)
            check(either.to_numpy(), "may be year or day first; write dates like 2024-01-31")
        day_first = (a > 12).any() or parts["b"].str.contains("[a-z]").any() or (parts["mark"] == ".").any()
        if not (day_first or (b > 12).any() or parts["a"].str.contains("[a-z]").any()):
            check((a != b).fill_null(False).to_numpy(), "may be day or month first; write dates like 2024-01-31")
        year, month, day = (c, b, a) if day_first else (c, a, b)
    year = year + 2000 * (year < 100).cast(pl.Int32)
    days = (year * 10000 + month * 100 + day).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    check(days.is_null().to_numpy())
    return days.cast(pl.Float64).to_numpy() * DAY + clock
