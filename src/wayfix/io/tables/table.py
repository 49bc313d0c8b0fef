"""The one reader and writer of tables: CSV files as people save them, and columns of numbers between spaces."""

import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from wayfix.core.text import decoded
from wayfix.core.units import UNITS
from wayfix.errors import InputError, reading, within_limit
from wayfix.io.tables.dates import DAY, seconds_of
from wayfix.io.tables.layout import SPACES, Heading, Layout, is_comment, is_named_row, key_of, layout_of
from wayfix.typedefs import Array, FilePath

MAX_TABLE_BYTES = 2**31
MAX_COLUMNS = 1000
_HEAD_BYTES, _HEAD_LINES = 100_000, 300
_SPARE_COLUMNS = 2
_NO_VALUE = ["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-"]
_SERIAL_1970 = 25569
"""A spreadsheet's number for 1 January 1970."""
EPOCH_SIZE = 10**9
"""Seconds. A time this large counts from 1970, so that its size gives its unit."""
_CLOCK_NAMES = re.compile(r"since.*|utc|gmt|gpst?|tai|unix|posix|epoch|local|hhmmss[.s]*|,")
"""What a header may say of its times besides their unit, as in `time (UTC)` and `t [ms since boot]`."""

Column = int | str
"""A position from 0, or a name in any letter case and spacing."""


class Table:
    """The cells of a file, read as numbers, times or text on request. Errors name the line, column and value."""

    def __init__(
        self, path: Path, cells: pl.DataFrame, lines: Array, layout: Layout, written: Callable[[int], pl.Series]
    ) -> None:
        """`cells` holds a column of plain numbers as floats, and `written` gives it as text, should that be needed."""
        self.path = path
        self.names = [heading.name for heading in layout.headings]
        """The header's cells as written; empty for a table with no header."""
        self._cells, self._lines, self._layout, self._written = cells, lines, layout, written

    def __len__(self) -> int:
        return len(self._lines)

    @cached_property
    def widths(self) -> Array:
        """How many cells each row has, up to its last that is not empty."""
        widths = np.zeros(len(self), dtype=np.int16)
        for count in range(self._cells.width, 0, -1):
            if widths.all():
                break
            np.maximum(widths, _filled(self._cells.to_series(count - 1)).to_numpy() * np.int16(count), out=widths)
        return widths

    def line(self, row: int) -> int:
        """The line of the file, from 1, on which a row stands."""
        return int(self._lines[row])

    def where(self, rows: Array) -> "Table":
        """The rows for which `rows` is true, such as one kind of line in a ragged file."""
        keep = pl.Series(rows)
        cells, lines = self._cells.filter(keep), self._lines[rows]
        return Table(self.path, cells, lines, self._layout, lambda index: self._written(index).filter(keep))

    def find(self, *aliases: str) -> str | None:
        """The name of the column that the first matching alias names, whatever its case, spacing and unit.

        An alias that begins with `*` stands for any name that ends so, such as a field of an exported ROS message.
        """
        for alias in aliases:
            matches = re.compile(".*" * alias.startswith("*") + key_of(alias)).fullmatch
            for form in range(3):
                found = [each.name for each in self._layout.headings if any(map(matches, each.keys[form : form + 1]))]
                if len(found) > 1:
                    raise InputError(f"{self.path}: columns {' and '.join(found)} say the same; remove or rename one")
                if found:
                    return found[0]
        return None

    def require(self, *aliases: str) -> str:
        """As `find`, for a column that must be there."""
        name = self.find(*aliases)
        if name is None:
            header = f"the header has {', '.join(self.names):.300}" if self.names else "the file has no header"
            raise InputError(f"{self.path}: no column named {' or '.join(aliases[:4])}; {header}")
        return name

    def require_width(self, least: int, most: int, what: str) -> None:
        """Refuse a row with fewer cells than `least` or more than `most`. `what` says what a row should hold."""
        if (wrong := np.flatnonzero((self.widths < least) | (self.widths > most))).size:
            raise InputError(f"{self.path}, line {self.line(wrong[0])}: {self.widths[wrong[0]]} cells; expected {what}")

    def require_radians(self, column: Column, angles: Array) -> None:
        """Refuse `angles` of this column that pass a turn and a half, as those are surely degrees."""
        if (wide := np.flatnonzero(np.abs(angles) > 3 * np.pi)).size:
            name = f"{self._heading(column).name} [deg]"
            self.refuse(column, wide[0], f"is too large for radians; if these are degrees, name the column {name}")

    def unit(self, column: Column) -> str:
        """The unit that the header states, in lower case; empty if it states none."""
        return self._heading(column).unit

    def text(self, column: Column) -> Array:
        """A column's cells as strings, without the spaces around them."""
        return self._text(column).fill_null("").to_numpy()

    def labels(self, column: Column) -> Array:
        """A column of names, each in one spelling: 07 and 7.0 are 7, and an accent is joined to its letter."""
        cells = self._text(column).fill_null("")
        spellings = cells.unique()
        plain = spellings.str.normalize("NFC").str.replace(r"^0*(\d+)([.,]0*)?$", "$1")
        return cells.replace(spellings, plain).to_numpy().astype(str)

    def numbers(self, column: Column, missing: float | None = None, unit: str | None = None) -> Array:
        """A column as finite float64. An empty, NaN or n/a cell gives `missing`, or is refused if that is None.

        With `unit` (s, m, m/s, m/s2, rad, deg or rad/s), values are converted to it from a unit that the header states.
        """
        cells = self._raw(column)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count() and not self._layout.decimal_comma:
            values = self._text(column).cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count() or self._layout.decimal_comma:
            values = self._spelled_out(column).cast(pl.Float64, strict=False)
        numbers = values.to_numpy(writable=True)
        if unit and (stated := self.unit(column)):
            if stated not in UNITS[unit]:
                self._refuse_unit(column, unit)
            numbers *= UNITS[unit][stated]
        return self._complete(column, numbers, missing)

    def times(self, column: Column, missing: float | None = None, unit: str | None = None) -> Array:
        """A column as seconds, from numbers, dates or clock times.

        Numbers are in the header's unit, else in `unit` (s, ms, us or ns), else in seconds, save that an epoch time
        in ms, µs or ns is known by its size. The stamps that `rostopic echo -p` writes are in ns.
        """
        cells, heading = self._raw(column), self._heading(column)
        sample = (cells.drop_nulls() if cells.dtype == pl.String else pl.Series([""])).head(50).str.strip_chars()
        if 2 * sample.str.contains(r"\d:\d|\d[-/. ](\d+|[A-Za-z]{3,})[-/.]\d|[A-Za-z]{3} \d").sum() > len(sample):
            text = self._text(column)
            text = text.set(text.str.to_lowercase().is_in(_NO_VALUE).fill_null(False), None)
            return self._complete(column, seconds_of(text, partial(self.refuse, column)), missing)
        values = self.numbers(column, None if missing is None else np.nan)
        known = values if missing is None else values[np.isfinite(values)]
        size = np.median(np.abs(known[:: 1 + len(known) // 1000])) if known.size else 0.0
        if size > 1e8 and sample.str.contains(r"^\d[.,]\d{1,5}E\+\d+$").all():
            self.refuse(column, 0, "has lost its last digits in a spreadsheet; export the times in full")
        stated = _CLOCK_NAMES.sub("", heading.unit)
        if stated in UNITS["s"]:
            unit = stated
        elif self._is_rostopic_stamp(heading.name) and not (known % 1).any():
            unit = "ns"  # which their size does not show if the clock is simulated
        if unit is None and _SERIAL_1970 < size < 3 * _SERIAL_1970:
            steps = np.diff(known)
            if "date" in heading.name.casefold():
                unit = "days"
            elif (steps > 0).any() and np.median(steps[steps > 0]) < 2e-4:
                self.refuse(column, 0, "may be a spreadsheet's days; put [days] or [s] after the column's name")
        if unit is None and stated and size < EPOCH_SIZE:
            self._refuse_unit(column, "s")
        if unit == "days":
            values = (values - _SERIAL_1970) * DAY
        else:
            unit = unit or ("ns" if size > 1e17 else "us" if size > 1e14 else "ms" if size > 1e11 else "s")
            scale = UNITS["s"][unit]
            if scale >= 1:
                values *= scale
            else:
                values /= round(1 / scale)  # exact, where a product with 1e-6 would not be
        return values if missing is None else np.where(np.isnan(values), missing, values)

    def refuse(self, column: Column, row: int, cause: str) -> NoReturn:
        """Raise an InputError about one cell. `cause` follows its value, as in "is not a number"."""
        cell = self._text(column)[int(row)]
        fault = f"{cell[:40]!r} {cause}" if cell else "the cell is empty"
        raise InputError(f"{self.path}, line {self.line(row)}, column {self._heading(column).name}: {fault}")

    def _refuse_unit(self, column: Column, wanted: str) -> NoReturn:
        raise InputError(f"{self.path}, column {self._heading(column).name}: unknown unit; give it in {wanted}")

    def _is_rostopic_stamp(self, name: str) -> bool:
        fields = [other for other in self.names if other.startswith("field.")]
        return bool(fields) if name == "%time" else name in fields and name.endswith(".stamp")

    def _index(self, column: Column) -> int:
        return self.names.index(self.require(column)) if isinstance(column, str) else column

    def _heading(self, column: Column) -> Heading:
        index = self._index(column)
        return self._layout.headings[index] if index < len(self.names) else Heading(str(index + 1))

    def _raw(self, column: Column) -> pl.Series:
        index = self._index(column)
        return (
            self._cells.to_series(index) if index < self._cells.width else pl.Series(dtype=pl.String).clear(len(self))
        )

    def _text(self, column: Column) -> pl.Series:
        cells = self._raw(column)
        return (cells if cells.dtype == pl.String else self._written(self._index(column))).str.strip_chars(' \t\xa0"')

    def _spelled_out(self, column: Column) -> pl.Series:
        """A column's cells with a point for the decimal mark and no marks between thousands."""
        text = self._text(column).str.replace_many(["−", "\xa0", "\u202f"], ["-", "", ""])
        decimal, group = (",", ".") if self._layout.decimal_comma else (".", ",")
        marked = text.str.contains(group, literal=True)
        if marked.any():
            # 1,234 may be either, unless another cell of the column shows which.
            unsure = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}[{group}]\d{{3}}$")
            grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?$")
            if (grouped & ~unsure).any():
                text = text.str.replace_all(group, "", literal=True).zip_with(grouped.fill_null(False), text)
            elif (marked == unsure).all():
                self.refuse(
                    column, unsure.arg_true()[0], "may have a decimal or a thousands mark; write it like 1234.5"
                )
        return text.str.replace(",", ".", literal=True)

    def _complete(self, column: Column, values: Array, missing: float | None) -> Array:
        if not (finite := np.isfinite(values)).all():
            gaps = np.flatnonzero(~finite)
            blank = np.isnan(values[gaps])
            if self._raw(column).dtype == pl.String:
                blank = self._text(column).gather(gaps).fill_null("").str.to_lowercase().is_in(_NO_VALUE).to_numpy()
            if missing is None or not blank.all():
                self.refuse(column, gaps[0 if missing is None else np.argmin(blank)], "is not a finite number")
            values[gaps] = missing
        return values


def read_table(path: FilePath, header: bool | None = True, names: tuple[str, ...] = ()) -> Table:
    """Read a table that must have a header (True), may have one (None), or whose columns go by position (False).

    Empty rows, `#` comments and title lines above the table are left out. A table with no rows is refused.
    If the first column is one of `names`, a whole row that begins like `#1` is no comment.
    """
    path = Path(path)
    with reading(path, pl.exceptions.PolarsError):
        within_limit(f"{path}: bytes in a table", path.stat().st_size, MAX_TABLE_BYTES)
        data = _plain_lines(path)
        head = data[:_HEAD_BYTES].split(b"\n", _HEAD_LINES)[:_HEAD_LINES]
        layout = layout_of([line.decode(errors="ignore") for line in head], header)  # the last may be cut in a letter
        within_limit(f"{path}: columns", layout.width, MAX_COLUMNS)
        body = sum(len(line) + 1 for line in head[: layout.start])
        if data.find(b"#", body) >= 0 or data.find(b"`", body) >= 0:
            named = any(key_of(name) in heading.keys for heading in layout.headings[:1] for name in names)
            data = re.sub(rb"\n[ \t]*[#`].*", partial(_without_comment, layout if named else None), data)
        if layout.separator == SPACES:
            data = _single_spaced(data)
        table = _table(path, data, layout)
    if not len(table):
        raise InputError(f"{path}: no rows of numbers were found")
    if header and not table.names:
        raise InputError(f"{path}: no header; put a line of column names above line {table.line(0)}")
    most = len(table.names) or layout.width + _SPARE_COLUMNS - 1
    # Between spaces, an absent cell would move the rest into other columns.
    least = most if header and layout.separator == SPACES else 0
    if least or table._cells.width > most:
        table.require_width(least, most, f"{most}, as in the header" if table.names else "as many as in the rows above")
    return table


def _plain_lines(path: Path) -> bytes:
    """A file's UTF-8 bytes, with one kind of line end."""
    data = path.read_bytes()
    if not data.isascii():
        data = decoded(data, path).encode()
    if b"\0" in data[:64]:
        raise InputError(f"{path}: this is not a table of UTF-8 text; save it as CSV UTF-8")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _table(path: Path, data: bytes, layout: Layout) -> Table:
    """The rows that hold any cell."""
    text = dict.fromkeys(map(str, range(layout.width + _SPARE_COLUMNS)), pl.String)
    parse = partial(
        pl.read_csv,
        data,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.start,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    try:
        cells = parse(schema=text | {str(index): pl.Float64 for index in layout.numeric})
    except pl.exceptions.ComputeError:  # further down, a cell is spelled in another way, or is wrong
        cells = parse(schema=text)
    lines = np.arange(layout.start + 1, layout.start + 1 + len(cells))
    if b'"' in data:
        breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
        inside = cells.select(breaks).to_series().to_numpy()
        lines += np.cumsum(inside, dtype=int) - inside
    while cells.width > 1 and not _filled(cells.to_series(-1)).any():
        cells = cells.drop(cells.columns[-1])
    table = Table(path, cells, lines, layout, cache(lambda index: parse(schema=text, columns=[index]).to_series()))
    used = _filled(cells.to_series(0))
    for column in cells:
        if used.all():
            return table
        used |= _filled(column)
    return table.where(used.to_numpy())


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    text = np.frombuffer(data, np.uint8)
    keep = text != ord(" ")
    keep[1:] |= text[:-1] > ord(" ")  # the first space after a cell
    return data if keep.all() else text[keep].tobytes()


def _without_comment(named: Layout | None, found: re.Match[bytes]) -> bytes:
    line = found[0].decode()
    return b"\n" if is_comment(line) and not (named and is_named_row(line, named)) else found[0]


def _filled(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String or cells.null_count() == len(cells):
        return cells.is_not_null()
    return (cells.str.strip_chars_start() != "").fill_null(False)


def write_table(
    path: FilePath,
    columns: Mapping[str, Any],
    decimals: int | Mapping[str, int] | None = None,
    *,
    separator: str = ",",
    header: bool = True,
) -> None:
    """Write columns of numbers or text. A spreadsheet takes no text cell for a formula.

    Floats read back exactly, unless `decimals` rounds those that it names or, as one number, all but `t`.
    """
    if not isinstance(decimals, Mapping):
        decimals = {} if decimals is None else {name: decimals for name in columns if name != "t"}
    table = {}
    for name, values in columns.items():
        cells = pl.Series(values, strict=False)
        if cells.dtype == pl.Object:
            cells = pl.Series(list(values), strict=False)
        if cells.dtype == pl.String:
            cells = _inert(cells)
        elif cells.dtype.is_float() and name in decimals:
            cells = pl.Series(cells.round(decimals[name]).to_numpy() + 0.0)  # adding zero clears the sign of -0.0
        table[_inert(pl.Series([name]))[0]] = cells
    with Path(path).open("wb") as stream:
        pl.DataFrame(table).write_csv(stream, separator=separator, include_header=header)


def _inert(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^(\s*[-=+@]|[\t\r])", "'$1")
