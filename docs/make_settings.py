"""Write settings.md from the code: `python docs/make_settings.py`."""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from wayfix import Settings
from wayfix.settings.section import Section

INTRO = """# Settings

One TOML file describes a robot, and each command takes the sections that it needs. Pass it as `--settings FILE`, or
change one key with `--set SECTION.KEY=VALUE`; flags override both. In Python, `settings=` takes the file, nested
dictionaries or a `wayfix.Settings`. Every run writes the `settings.toml` that repeats it.

`docs/make_settings.py` writes this page from the code.
"""


def table(model):
    yield "| key | default | unit | meaning |\n|---|---|---|---|"
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, Section):
            continue
        words = " ".join(field.description.split())
        meaning, unit = re.fullmatch(r"(.*?)(?: \[([^][]*)\]\.)?", words).groups()
        meaning += "." * bool(unit)
        kinds = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
        if kinds:
            meaning += " One of " + ", ".join(f"`{choice}`" for choice in get_args(kinds[0])) + "."
        shown = "" if default is None else f"`{json.dumps(round(default, 6) if type(default) is float else default)}`"
        yield f"| `{name}` | {shown} | {unit or ''} | {meaning} |"


def page():
    lines = [INTRO, *table(Settings)]
    for name, section in Settings():
        if isinstance(section, Section):
            lines += [f"\n## [{name}]\n", " ".join(type(section).__doc__.split()) + "\n", *table(type(section))]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
