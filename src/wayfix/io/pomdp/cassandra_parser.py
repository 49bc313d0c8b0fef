"""The grammar of Cassandra's .pomdp format."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from wayfix.console import notices
from wayfix.errors import InputError, way_out
from wayfix.io.pomdp.entries import ALL, Entries, outcomes_of_rows
from wayfix.io.pomdp.words import index_of, numbers_of
from wayfix.pomdp.model import MAX_REWARD, MDP, POMDP, check_sizes, distribution, stochastic
from wayfix.typedefs import Array

_SETS = ("states", "actions", "observations")
_PREAMBLE = ("discount", "values", *_SETS)
_STARTS = ("start", "start include", "start exclude")
_SLOTS = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
RESERVED = {*_PREAMBLE, "T", "O", "R", "uniform", "identity", "reward", "cost", "start", "include", "exclude", "reset"}
# A statement opens with words joined by colons; its data runs to the next such chain, over any line breaks.
_CHAIN = re.compile(r"(?<!\S)((?i:start\s+(?:in|ex)clude)|[^\s:]++)((?:\s*+:\s*+[^\s:]*+)++)")


def parse_pomdp(text: str, source: str) -> MDP:
    """The model in `text`. Errors name `source` and the line."""
    parser = _Parser(re.sub(r"#.*", "", text))
    try:
        model = parser.model()
    except InputError as fault:
        line = "" if parser.place is None else f", line {parser.text.count(chr(10), 0, parser.place) + 1}"
        raise InputError(f"{source}{line}: {fault}") from None
    if not len(parser.tables["r"].slots):
        notices.warning(f"{source}: there is no R: entry, so every policy is worth 0; is the file cut short?")
    return model


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.place: int | None = None
        """Where the statement at hand begins."""
        self.given: dict[str, Any] = {}
        self.sizes: dict[str, int] = {}
        self.names: dict[str, list[str]] = {}
        self.index: dict[str, dict[str, int]] = {kind: {"*": ALL} for kind in _SETS}
        self.tables: dict[str, Entries] = {}

    def model(self) -> MDP:
        for keyword, slots, data in self._statements():
            if keyword in _SLOTS:
                self._entry(keyword, slots, data)
            elif keyword not in _PREAMBLE + _STARTS:
                raise InputError(f"unknown keyword {keyword!r:.40}; {way_out(keyword, [*_PREAMBLE, 'start', *'TOR'])}")
            elif len(slots) > 1 or not slots[0]:
                raise InputError(f"{keyword}: takes one colon, and then its value")
            elif keyword.split()[0] in self.given:
                raise InputError(f"{keyword}: is given twice")
            elif self.tables:
                raise InputError(f"{keyword}: must come before the first T:, O: or R:")
            elif keyword in _STARTS:
                self.given["start"] = self._start(keyword, slots + data)
            else:
                self._declare(keyword, slots + data)
        self.place = None
        self._open_tables()
        transitions = self._rows("t")
        sensor = self._rows("o") if "observations" in self.sizes else None
        rest = _expected_rewards(self.tables["r"], transitions, sensor), self.given["discount"]
        options: dict[str, Any] = {f"{kind[:-1]}_names": names for kind, names in self.names.items()}
        options |= {"start": self.given.get("start"), "cost": self.given["values"].startswith("cost")}
        return MDP(transitions, *rest, **options) if sensor is None else POMDP(transitions, sensor, *rest, **options)

    def _statements(self) -> Iterator[tuple[str, list[str], list[str]]]:
        chains = _CHAIN.finditer(self.text)
        chain = next(chains, None)
        if stray := re.search(r"\S+", self.text[: chain.start() if chain else None]):
            self.place = stray.start()
            raise InputError(f"expected a keyword such as discount:, not {stray[0]!r:.40}; a comment starts with #")
        while chain:
            following = next(chains, None)
            self.place = chain.start()
            data = self.text[chain.end() : following.start() if following else None].split()
            yield " ".join(chain[1].lower().split()), "".join(chain[2].split()).split(":")[1:], data
            chain = following

    def _declare(self, keyword: str, words: list[str]) -> None:
        self.given[keyword] = " ".join(words).lower()
        if keyword == "discount":
            self.given[keyword] = discount = float(self._numbers(words, 1)[0])
            if not 0 <= discount <= 1:
                raise InputError(f"discount must be from 0 to 1, not {discount:g}")
        elif keyword == "values":
            if self.given[keyword] not in ("reward", "rewards", "cost", "costs"):
                raise InputError(f"values: is reward or cost, not {self.given[keyword]!r:.40}")
        elif len(words) == 1 and re.fullmatch(r"0*[1-9][0-9]{0,99}", words[0][:101]):
            self.sizes[keyword] = int(words[0][:101])
        else:
            for number, name in enumerate(words):
                if not re.fullmatch(r"[^\W\d][^,;]*", name):
                    raise self._at(name, f"{keyword}: takes a count, or names with spaces between, not {name!r:.40}")
                if self.index[keyword].setdefault(name, number) != number:
                    raise InputError(f"{keyword}: names {name!r:.40} twice")
            self.sizes[keyword], self.names[keyword] = len(words), words
        check_sizes("declared sizes", *(self.sizes.get(kind, 1) for kind in _SETS))

    def _start(self, keyword: str, words: list[str]) -> Array:
        if "states" not in self.sizes:
            raise InputError("start: must come after states:")
        states = self.sizes["states"]
        if keyword == "start" and words[0] not in self.index["states"]:
            if words[0].lower() == "uniform" and len(words) == 1:
                return np.full(states, 1 / states)
            an_index = len(words) == 1 and words[0].isdigit() and (states > 1 or words[0] == "0")
            if not (an_index or words[0][0].isalpha()):
                return distribution(self._numbers(words, states), states, "start:")
        chosen = np.zeros(states, bool)
        for word in words:
            state = self._slot("states", word)
            chosen[slice(None) if state == ALL else state] = True
        chosen ^= keyword == "start exclude"
        if not chosen.any():
            raise InputError("start exclude: leaves no state")
        return np.asarray(chosen / chosen.sum())

    def _open_tables(self) -> None:
        for keyword in _PREAMBLE[:4]:
            if keyword not in self.given:
                raise InputError(f"{keyword}: is missing; it must come before the first T:, O: or R:")
        for table, kinds in _SLOTS.items():
            self.tables.setdefault(table, Entries(tuple(self.sizes.get(kind, 1) for kind in kinds)))

    def _entry(self, keyword: str, words: list[str], data: list[str]) -> None:
        if not self.tables:
            self._open_tables()
        kinds, table, place = _SLOTS[keyword], self.tables[keyword], self.place or 0
        sensed = "observations" in self.sizes
        if keyword == "o" and not sensed:
            raise InputError("O: needs observations: in the preamble")
        if len(words) > len(kinds):
            raise InputError(f"{keyword.upper()}: takes at most {len(kinds)} slots, and no colon before its number")
        slots = [self._slot(kind, word) for kind, word in zip(kinds, words, strict=False)]
        rest = table.shape[len(slots) :]
        if not rest:
            table.put(slots, self._number(data, keyword), place)
        elif keyword == "r":
            if len(slots) == 1 and sensed:
                raise InputError("R: needs a state after its action; * stands for all")
            values = self._numbers(data, math.prod(rest)).reshape(rest)
            table.put_many([*slots, *np.indices(rest, sparse=True)], values, place)
        else:
            self._distributions(keyword, slots, data)

    def _distributions(self, keyword: str, slots: list[int], data: list[str]) -> None:
        """A whole row or matrix of T or O."""
        table, place = self.tables[keyword], self.place or 0
        rest, word = table.shape[len(slots) :], data[0].lower() if len(data) == 1 else ""
        uniform = word == "uniform" or (word == "reset" and "start" not in self.given)
        if (word == "reset" and (keyword, len(rest)) != ("t", 1)) or (word == "identity" and rest != rest[-1:] * 2):
            raise InputError(f"{word} is for {'a row of T' if word == 'reset' else 'a square matrix'} only")
        table.put([*slots, *[ALL] * len(rest)], 1 / rest[-1] if uniform else 0.0, place)
        if word == "identity":
            table.put_many([*slots, np.arange(rest[0]), np.arange(rest[0])], 1.0, place)
        elif not uniform:
            values = self.given["start"] if word == "reset" else self._numbers(data, math.prod(rest)).reshape(rest)
            if values.min() < 0:
                raise InputError(f"{values.min():g} is not a probability")
            cells = np.nonzero(values)
            table.put_many([*slots, *cells], values[cells], place)

    def _slot(self, kind: str, word: str) -> int:
        known = self.index[kind]
        if word not in known:
            size = self.sizes.get(kind, 0)
            if not 0 <= index_of(word) < size:
                names = self.names.get(kind, [])
                hint = way_out(word[:40], names[:2000]) if names and not word.isdecimal() else ""
                hint = hint if 0 < len(hint) < 200 else f"{size} are declared, numbered from 0"
                raise self._at(word, f"unknown {kind[:-1]} {word!r:.40}; {hint}")
            known[word] = int(word)
        return known[word]

    def _number(self, words: list[str], keyword: str) -> float:
        try:
            (value,) = map(float, words)
        except ValueError:
            value = math.nan
        if not abs(value) <= MAX_REWARD:
            value = float(self._numbers(words, 1)[0])
        if value < 0 and keyword != "r":
            raise InputError(f"{value:g} is not a probability")
        return value

    def _numbers(self, words: list[str], count: int) -> Array:
        if len(words) != count:  # a sign may stand apart from its number
            words = re.sub(r"(?<!\S)([+-]) ", r"\1", " ".join(words)).split()
        return numbers_of(words, count, MAX_REWARD, self._at)

    def _at(self, word: str, message: str) -> InputError:
        """An error on the line of `word`, which may lie below that of its statement."""
        found = re.compile(rf"(?<![^\s:]){re.escape(word[:100])}(?![^\s:])").search(self.text, self.place or 0)
        self.place = found.start() if found and word else self.place
        return InputError(message)

    def _rows(self, keyword: str) -> sparse.csr_array:
        def describe(row: int) -> str:
            cell = divmod(row, self.sizes["states"])
            self.place = self.tables[keyword].last_place(*cell)
            action, state = (
                self.names[kind][number] if kind in self.names else number
                for kind, number in zip(("actions", "states"), cell, strict=True)
            )
            return f"the row {keyword.upper()}: {action} : {state}{' is never given, so it' * (self.place is None)}"

        return stochastic(self.tables[keyword].matrix(2), describe)


def _expected_rewards(rewards: Entries, transitions: sparse.csr_array, sensor: sparse.csr_array | None) -> Array:
    """R(s, a) = Σ T(a, s, s') O(a, s', o) R(a, s, s', o), shape (states, actions), summed only where T and O allow."""
    actions, states, _, observations = rewards.shape
    by_next, by_observation = (rewards.slots[:, 2:] != ALL).any(0)
    by_observation &= sensor is not None
    if not (by_next or by_observation):
        return rewards.at(np.arange(actions * states) * states * observations).reshape(actions, states).T
    rows, reached, seen, probabilities = outcomes_of_rows(transitions, sensor if by_observation else None)
    values = rewards.at((rows * states + reached) * observations + seen)
    return np.bincount(rows, probabilities * values, actions * states).reshape(actions, states).T
