"""The named variables of a factored model."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np

from wayfix.errors import InputError, way_out
from wayfix.typedefs import Array

MAX_CHOICES = 2000
"""The most names that a message searches for a likely one."""
Choice = int | str | Mapping[str, int | str]
"""A number, a name, or a value for each variable."""
_WHOLE = int, np.integer


@dataclass(frozen=True, eq=False)
class DiscreteVariable:
    name: str
    values: tuple[str, ...]
    previous_name: str | None = None
    """A state variable's name before a step."""

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {value: number for number, value in enumerate(self.values)}


class JointValues(Sequence[str]):
    """Every combination of some variables' values, the last variable changing fastest. Spaces part a name's values."""

    def __init__(self, variables: Iterable[DiscreteVariable]) -> None:
        self.variables = tuple(variables)
        self.shape = tuple(len(variable.values) for variable in self.variables)

    def __len__(self) -> int:
        return math.prod(self.shape)

    @overload
    def __getitem__(self, number: int) -> str: ...
    @overload
    def __getitem__(self, number: slice) -> list[str]: ...
    def __getitem__(self, number: int | slice) -> str | list[str]:
        chosen = range(len(self))[number]
        if isinstance(chosen, range):
            return [self[one] for one in chosen]
        digits = self._digits(np.asarray(chosen))
        return " ".join(one.values[digit] for one, digit in zip(self.variables, digits, strict=True))

    def marginals(self, numbers: Array, weights: Array) -> dict[str, dict[str, float]]:
        """For each variable, the weight of each value that the combinations `numbers` have."""
        found = {}
        for variable, digits in zip(self.variables, self._digits(numbers), strict=True):
            sums = np.bincount(digits, weights)
            found[variable.name] = {variable.values[value]: float(sums[value]) for value in np.flatnonzero(sums)}
        return found

    def _digits(self, numbers: Array) -> Iterator[Array]:
        return (numbers // math.prod(self.shape[i + 1 :]) % size for i, size in enumerate(self.shape))

    def number(self, kind: str, given: str | Mapping[str, int | str]) -> int:
        """The combination with this name, or with these values by variable."""
        if isinstance(given, str):
            values: list[int | str | None] = list(given.split())
        else:
            values = [given.get(one.name, given.get(one.previous_name or one.name)) for one in self.variables]
        number = 0
        if (
            len(values) != len(self.variables)
            or None in values
            or not (isinstance(given, str) or len(given) == len(values))
        ):
            names = ", ".join(variable.name for variable in self.variables)
            raise InputError(f"the {kind} takes one value for each of these variables: {names or 'none'}")
        for variable, value in zip(self.variables, values, strict=True):
            known = variable.numbers.get(value, value) if isinstance(value, str) else value
            size = len(variable.values)
            number = number * size + number_of(f"value of {variable.name}", known, variable.values, size)
        return number


class Factoring(NamedTuple):
    """A state's number is that of its observed part times the count of hidden parts, plus that of its hidden part."""

    observed: JointValues
    hidden: JointValues
    actions: JointValues
    observations: JointValues

    @property
    def states(self) -> JointValues:
        return JointValues(self.observed.variables + self.hidden.variables)

    def described(self) -> dict[str, dict[str, tuple[str, ...]]]:
        """For each kind of variable, each one's values."""
        return {
            kind: {one.name: one.values for one in group.variables}
            for kind, group in zip(self._fields, self, strict=True)
        }


def number_of(kind: str, given: Choice | None, names: Sequence[str] | None, count: int) -> int:
    """The number of one of `count` things, which may have `names`."""
    if isinstance(given, _WHOLE) and 0 <= given < count:
        return int(given)
    if isinstance(names, JointValues) and isinstance(given, str | Mapping):
        return names.number(kind, given)
    if isinstance(given, str) and names and given in names:
        return names.index(given)
    hint = way_out(given[:40], names[:MAX_CHOICES]) if names and isinstance(given, str) else ""
    raise InputError(
        f"unknown {kind} {given!r:.40}; {hint if 0 < len(hint) < 200 else f'use a number from 0 to {count - 1}'}"
    )
