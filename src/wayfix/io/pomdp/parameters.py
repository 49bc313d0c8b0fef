"""The two ways in which POMDPX fills a table: entries (TBL) and decision diagrams (DD)."""

import math
from collections.abc import Iterator

from wayfix.errors import way_out
from wayfix.io.pomdp.elements import MAX_DEPTH, Element
from wayfix.io.pomdp.entries import ALL
from wayfix.io.pomdp.factors import Axis, FactorTable, size_of
from wayfix.io.pomdp.words import index_of
from wayfix.pomdp.model import MAX_REWARD
from wayfix.pomdp.variables import number_of
from wayfix.typedefs import Array

MAX_PATHS = 2_000_000
_SHORTCUTS = ("deterministic", "persistent", "uniform", "template")
_BRANCHES = ("Node", "SubDAG", "Terminal")


def put_entry(table: FactorTable, entry: Element) -> None:
    """In an <Instance>, * gives all of a variable's values the same number, and - gives each its own."""
    instance, listed = entry.child("Instance"), entry.child("ProbTable" if table.children else "ValueTable")
    words = instance.text.split()
    if len(words) != len(table.axes):
        names = " ".join(axis.name for axis in table.axes)
        raise instance.error(f"expected {len(table.axes)} values, for {names:.200}, but found {len(words)}")
    slots = [
        ALL if word in ("*", "-") else _value(axis, word, instance)
        for word, axis in zip(words, table.axes, strict=True)
    ]
    dashes = [place for place, word in enumerate(words) if word == "-"]
    keyword = listed.text.strip().lower() if table.children else ""
    if keyword == "uniform":
        table.put(slots, 1 / size_of(table.children), entry)
    elif keyword == "identity":
        if len(dashes) != 2 or dashes[1] < len(table.parents) or table.shape[dashes[0]] != table.shape[dashes[1]]:
            raise listed.error("identity needs - for the variable and for one parent, which has as many values")
        table.put_identity(slots, dashes[0], dashes[1], entry)
    else:
        shape = [size if word == "-" else 1 for word, size in zip(words, table.shape, strict=True)]
        values = _numbers(table, listed, math.prod(shape))
        table.put(slots, values.reshape(shape) if dashes else float(values[0]), entry)


class Diagram:
    """A <Parameter> of type DD. Each path from its root is an entry; an edge that is left out leads to 0."""

    def __init__(self, parameter: Element) -> None:
        self.parameter = parameter
        self.templates: dict[str, Element] = {}
        for template in (child for child in parameter.children if child.tag == "SubDAGTemplate"):
            if self.templates.setdefault(template.attribute("id"), template) is not template:
                raise template.error(f"the id {template.attribute('id')!r:.40} is given twice")
        self._sizes: dict[Element, tuple[int, int]] = {}
        self.root = parameter.child("DAG").child(*_BRANCHES)
        parameter.within_limit("paths through the diagram", self._measure(self.root, 0)[0], MAX_PATHS)

    def variables(self) -> Iterator[str]:
        """The names that its paths test."""
        return (element.attributes["var"].strip() for element in self._sizes if "var" in element.attributes)

    def fill(self, table: FactorTable) -> None:
        self._follow(table, self.root, [ALL] * len(table.axes))

    def _template(self, element: Element) -> Element | None:
        """What a <SubDAG> of type template stands for."""
        if element.tag != "SubDAG" or element.attribute("type") != "template":
            return None
        name = element.attribute("idref")
        if name not in self.templates:
            raise element.error(f"no <SubDAGTemplate> of this <Parameter> has the id {name!r:.40}")
        return self.templates[name].child(*_BRANCHES)

    def _measure(self, element: Element, depth: int) -> tuple[int, int]:
        """How many paths lead on from here, and the length of the longest."""
        if element not in self._sizes:
            if depth > MAX_DEPTH:
                raise element.error(f"templates refer to themselves, or nest more than {MAX_DEPTH} deep")
            template = self._template(element)
            below = [template] if template else [edge.child(*_BRANCHES) for edge in element.children]
            sizes = [self._measure(child, depth + 1) for child in below]
            self._sizes[element] = sum(paths for paths, _ in sizes) or 1, 1 + max((one for _, one in sizes), default=0)
            element.within_limit("steps along a path", self._sizes[element][1], MAX_DEPTH)
        return self._sizes[element]

    def _follow(self, table: FactorTable, element: Element, slots: list[int]) -> None:
        if element.tag == "Terminal":
            table.put(slots, float(_numbers(table, element, 1)[0]), element)
        elif template := self._template(element):
            self._follow(table, template, slots)
        elif element.tag == "SubDAG":
            _put_shortcut(table, element, slots)
        else:
            place, seen = _place(table, element.attribute("var"), element), set()
            for edge in element.children:
                value = _value(table.axes[place], edge.attribute("val"), edge)
                if value in seen:
                    raise edge.error(f"the value {edge.attribute('val')!r:.40} has two edges")
                seen.add(value)
                if slots[place] in (ALL, value):
                    self._follow(table, edge.child(*_BRANCHES), [*slots[:place], value, *slots[place + 1 :]])


def _put_shortcut(table: FactorTable, element: Element, slots: list[int]) -> None:
    kind = element.attribute("type")
    if kind not in _SHORTCUTS:
        raise element.error(f"unknown type {kind!r:.40}; {way_out(kind[:40], _SHORTCUTS)}")
    place = _place(table, element.attribute("var"), element)
    axis = table.axes[place]
    if place < len(table.parents):
        raise element.error(f"{kind} gives probabilities to a variable of <Var>, and {axis.name} is a parent")
    if kind == "uniform":
        table.put(slots, 1 / axis.size, element)
    elif kind == "deterministic":
        value = _value(axis, element.attribute("val"), element)
        if slots[place] in (ALL, value):
            table.put([*slots[:place], value, *slots[place + 1 :]], 1.0, element)
    elif axis.variable.previous_name in (None, axis.name):
        raise element.error(f"persistent is for a state variable after a step, not {axis.name}")
    else:
        table.put_identity(slots, _place(table, axis.variable.previous_name or "", element), place, element)


def _place(table: FactorTable, name: str, element: Element) -> int:
    for place, axis in enumerate(table.axes):
        if axis.name == name:
            return place
    raise element.error(f"{name!r:.40} is in neither <Var> nor <Parent>")


def _value(axis: Axis, word: str, element: Element) -> int:
    """A value by its name, or else by its number from 0."""
    variable = axis.variable
    if word in variable.numbers:
        return variable.numbers[word]
    with element.blamed():
        given = index if (index := index_of(word)) >= 0 else word
        return number_of(f"value of {axis.name}", given, variable.values, axis.size)


def _numbers(table: FactorTable, element: Element, count: int) -> Array:
    values = element.numbers(count, MAX_REWARD)
    if table.children and values.min() < 0:
        raise element.error(f"{values.min():g} is not a probability")
    return values
