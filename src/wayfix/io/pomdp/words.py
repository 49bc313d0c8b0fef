"""Numbers from the words of a model's or a policy's file."""

from collections.abc import Callable
from math import nan

import numpy as np

from wayfix.errors import InputError
from wayfix.typedefs import Array

_MOST_DIGITS = 19
"""No index has more, and Python refuses to read a very long number."""


def index_of(word: str) -> int:
    """The whole number from 0 that a word spells, or −1."""
    return int(word) if word.isdecimal() and len(word) <= _MOST_DIGITS else -1


def numbers_of(words: list[str], count: int, largest: float, error: Callable[[str, str], InputError]) -> Array:
    """`count` numbers within ±`largest`. `error` takes the word at fault, which is empty if none is, and the cause."""
    try:
        values = np.array(words, float)
    except ValueError:
        values = np.array([_value_of(word) for word in words])
    if not (fits := np.abs(values) <= largest).all():
        word = words[np.argmin(fits)]
        hint = "; use a decimal point, and spaces between numbers" if "," in word else ""
        raise error(word, f"expected a number within ±{largest:g}, not {word!r:.40}{hint}")
    if len(values) != count:
        raise error("", f"expected {count:,} number{'s' * (count != 1)}, but found {len(values):,}")
    return values


def _value_of(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return nan
