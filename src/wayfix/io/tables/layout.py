"""How a table is laid out, judged from its first lines: the separator, the header, and where the rows begin."""

import csv
import re
from statistics import median_high
from typing import NamedTuple

from wayfix.core.units import UNITS

SPACES = " "
"""The separator that stands for any run of spaces and tabs."""
TIME = ("t", "time", "timestamp", "stamp", "time_us", "timestamp_us")
RANGE, BEARING = ("range", "rho", "r", "distance"), ("bearing", "phi", "azimuth", "angle")
"""What the columns that several kinds of table have are called."""
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_SAMPLED_LINES = 40
"""The separator is judged from this many, below any titles."""

_NUMBER = r"[-+−]?(\d+[.,]?\d*|\.\d+|\d{1,3}([.,\xa0\u202f]\d{3})+[.,]\d+)(e[-+]?\d+)?"
_DATE = r"\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}|(\d\d? [a-z]{3,9}|[a-z]{3,9} \d\d?,?) \d{4}"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[-+][\d:]+))?"
_VALUE = re.compile(rf"{_NUMBER}|({_DATE})([t ]{_CLOCK})?|{_CLOCK}|[-+]?(nan|inf)|n/a", re.IGNORECASE)
_PLAIN = re.compile(r"[-+]?\d*\.?\d*(e[-+]?\d+)?|nan|NaN")  # a spreadsheet's 1.5E+15 is checked as text
_BRACKETS = re.compile(r"\s*[\[(]([^\])]*)[\])]")

_KNOWN_UNITS = {name for spellings in UNITS.values() for name in spellings}
_UNIT_WORDS = 5
"""The most words that a unit has: m per s per s."""


class Heading(NamedTuple):
    """A column's name as written, the forms under which it is found, and the unit that it states."""

    name: str
    keys: tuple[str, ...] = ()
    unit: str = ""


class Layout(NamedTuple):
    separator: str
    headings: list[Heading]
    """Empty for a table with no header."""
    start: int
    """How many lines lie above the rows."""
    width: int
    decimal_comma: bool
    """Whether the first rows show that a comma in a number is its decimal mark."""
    numeric: frozenset[int]
    """The columns whose first cells are all plain numbers."""


class _Row(NamedTuple):
    line: int
    cells: list[str]
    values: int


def key_of(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def layout_of(lines: list[str], header: bool | None) -> Layout:
    """The layout of a table that begins with `lines`; `header` is as for `read_table`."""
    numbered = [(number, line) for number, line in enumerate(lines) if line.strip()]
    plain = [(number, line) for number, line in numbered if not is_comment(line)]
    separator = _separator([line for _, line in plain[-_SAMPLED_LINES:]])
    rows = [row for number, line in plain if (row := _row(number, line, separator)).cells]
    usual = median_high([row.values for row in rows if row.values] or [1])
    first = next((index for index, row in enumerate(rows) if row.values >= usual), len(rows))
    above, body = rows[:first], rows[first:]
    widths = {len(row.cells) for row in body if row.values}

    # Only spaces could cut a title into as many cells as a row has.
    least = max(widths, default=1) if separator == SPACES and not header else min(2, max(widths, default=1))
    named = [row for row in above if not row.values and len(row.cells) >= least]
    units = named.pop() if len(named) > 1 and _holds_units(named[-1].cells) else None
    if not named and body:  # NumPy writes its header as a comment
        comments = [_row(number, line.lstrip("# \t"), separator) for number, line in numbered if number < body[0].line]
        named = [row for row in comments[-1:] if not row.values and len(row.cells) == max(widths)]
        if separator == SPACES and not header:  # any sentence may have as many words as a row has cells
            named = [row for row in named if set(_heading(row.cells[0], "").keys) & set(TIME)]

    headings: list[Heading] = []
    if named:
        start = (units or named[-1]).line + 1
        if header is not False:
            stated = dict(enumerate(units.cells if units else []))
            headings = [_heading(name, stated.get(index, "")) for index, name in enumerate(named[-1].cells)]
    else:
        start = next((row.line for row in rows if not _is_title(row, widths)), len(lines))
    spelled = [(index, cell) for row in body for index, cell in enumerate(row.cells) if not _PLAIN.fullmatch(cell)]
    commas = [cell for _, cell in spelled if re.fullmatch(r"[-+−]?[\d.\s]+,\d+([eE][-+]?\d+)?", cell)]
    plainly_decimal = any(not re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    width, decimal_comma = max(len(headings), *widths, 1), plainly_decimal or (separator == ";" and bool(commas))
    numeric = frozenset(() if decimal_comma else range(width)) - {index for index, _ in spelled}
    return Layout(separator, headings, start, width, decimal_comma, numeric)


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "```")) and not line.lstrip().startswith(SPREADSHEET_ERRORS)


def is_named_row(line: str, layout: Layout) -> bool:
    """Whether a line that looks like a comment is a row of numbers, with a name such as #1."""
    row = _row(0, line.strip(), layout.separator)
    return bool(re.match(r"\s*#\w", line)) and 2 * row.values >= len(row.cells) > 1 and len(row.cells) <= layout.width


SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
"""Cells that begin like a comment, but stand where a value should."""


def _cells(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line = _BRACKETS.sub(lambda unit: f"[{unit[1].replace(' ', '')}]", " ".join(line.split()))
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _row(number: int, line: str, separator: str) -> _Row:
    cells = _cells(line, separator)
    return _Row(number, cells, sum(1 for cell in cells if _VALUE.fullmatch(cell)))


def _separator(lines: list[str]) -> str:
    """The right one leaves the most characters inside well-formed values; failing that, it cuts most lines."""
    rows = {mark: [cells for line in lines if len(cells := _cells(line, mark)) > 1] for mark in _SEPARATORS}
    fit = {mark: sum(len(cell) for row in rows[mark] for cell in row if _VALUE.fullmatch(cell)) for mark in rows}
    # Spaces would also cut the number out of a name such as "post 1". That shows in rows that only tabs cut evenly.
    tabs = {line.lstrip().count("\t") for line in lines} - {0}
    if fit["\t"] and len(tabs) == 1 and len({len(line.split()) for line in lines if "\t" in line}) > 1:
        del fit[SPACES]
    return max(fit, key=lambda mark: (fit[mark], len(rows[mark])))


def _is_title(row: _Row, widths: set[int]) -> bool:
    return not row.values or (2 * row.values <= len(row.cells) and len(row.cells) not in widths)


def _unit(text: str) -> str:
    return re.sub(r"[\s^\[\]()]", "", text.casefold()).replace("²", "2")


def _holds_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell not in ("", "-")]
    units = sum(_unit(cell) in _KNOWN_UNITS or bool(_BRACKETS.fullmatch(cell)) for cell in filled)
    return not filled or 2 * units > len(filled)


def _unit_suffix(name: str) -> tuple[str, str] | None:
    """What precedes the longest unit that ends a name, and that unit. `speed_m_s` and `speed m per s` are in m/s."""
    gaps = list(re.finditer(r"(?<=[^_ ])[_ ]+(?!\d+[_ ])", name))  # the 1 of time_1_s is an index, and not of 1/s
    for gap in gaps[-_UNIT_WORDS:]:
        unit = _unit(re.sub(r"[_ ]+(per[_ ]+)?", "/", name[gap.end() :].casefold()))
        if unit in _KNOWN_UNITS:
            return name[: gap.start()], unit
    return None


def _heading(name: str, unit_below: str) -> Heading:
    bare = _BRACKETS.sub("", name)
    keys, unit = [key_of(name), key_of(bare)], _unit(unit_below).strip("-")
    if brackets := _BRACKETS.findall(name):
        unit = _unit(brackets[-1])
    elif suffix := _unit_suffix(bare):
        keys.append(key_of(suffix[0]))
        unit = suffix[1]
    return Heading(name, tuple(keys), unit)
