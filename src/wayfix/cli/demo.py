from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from wayfix.cli.common import DEFAULTS, Common


def demo(
    name: str | None = None,
    /,
    *,
    names: Annotated[bool, Parameter(name="--list")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Localize a simulated robot in a built-in building, or run a named study.

    Parameters
    ----------
    name
        A study. Its options stand under [study] in the settings.toml that it writes; change one with --set KEY=VALUE.
    names
        Name the studies.
    """
    from wayfix.jobs.demo import demo, list_studies

    if names:
        print(*(f"{study:20}{purpose}" for study, purpose in list_studies().items()), sep="\n")
        return
    options = {key: value for key, value in common.changes().items() if "." not in key and key != "seed"}
    others = tuple(pair for pair in common.set if pair.partition("=")[0].strip() not in options)
    replace(common, set=others).run(name or "demo", demo, name, options)
