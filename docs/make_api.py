"""Write api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from enum import EnumType
from pathlib import Path

from pdoc import doc

import wayfix

INTRO = """# API reference

Every public name, from its docstring. Lengths are metres, times seconds and angles radians, unless a name ends in
`_deg` or holds a latitude or longitude. The examples run as tests, in an empty folder, after `from wayfix import *`,
`import numpy as np` and `from pathlib import Path`. `docs/make_api.py` writes this page.
"""


def public():
    """Each public name with its object, as pdoc describes it. The functions of a public module follow that module."""
    for name in sorted(wayfix.__all__, key=lambda name: (name.lower(), name)):
        thing = getattr(wayfix, name)
        if inspect.ismodule(thing):
            yield name, doc.Module(thing)
            yield from ((f"{name}.{member}", doc.Module(thing).members[member]) for member in thing.__all__)
        else:
            kind = doc.Class if inspect.isclass(thing) else doc.Function
            yield name, kind(thing.__module__, name, thing, (thing.__module__, name))


def members(described):
    """A class's public methods and described attributes, less what it inherits from outside wayfix."""
    for member in described.members.values():
        ours = member.taken_from[0].startswith("wayfix") and not member.name.startswith(("_", "model_"))
        if ours and (member.docstring or isinstance(member, doc.Function)) and member.taken_from[1] not in HIDDEN:
            yield member


HIDDEN = {
    "Model.checked",
    "Motion.checked",
    "Sensor.checked",
    "Model.revision",
    "KalmanFilter.smooth",
    "KalmanFilter.workspace_for",
}


def arguments(function):
    if hasattr(function, "model_fields"):  # pydantic's own signature changes once the model has been used
        return f"({', '.join(function.model_fields)})"
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("self", "cls")]
    return str(inspect.Signature(plain))


def markdown(docstring):
    """Prose as it is, and the example in a block."""
    prose, mark, example = docstring.partition(">>>")
    return prose.rstrip() + f"\n\n```pycon\n{mark}{example.rstrip()}\n```" * bool(mark)


def page():
    parts = [INTRO.rstrip()]
    for name, described in public():
        is_called = not isinstance(described, doc.Module) and not isinstance(described.obj, EnumType)
        parts += [f"## {name}", *([f"`{name}{arguments(described.obj)}`"] if is_called else [])]
        parts.append(markdown(described.docstring))
        if isinstance(described, doc.Class) and (rows := [row(member) for member in members(described)]):
            parts.append("\n".join(["| member | meaning |", "|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def row(member):
    called = arguments(member.obj) if isinstance(member, doc.Function) else ""
    words = re.sub(r"\s+", " ", member.docstring.partition(">>>")[0]).strip().replace("|", "\\|")
    return f"| `{member.name}{called}` | {words} |"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
