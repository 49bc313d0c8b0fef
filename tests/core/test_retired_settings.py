from typing import ClassVar

import pytest

from wayfix.errors import InputError
from wayfix.settings.section import Section, validated


class Example(Section):
    RETIRED: ClassVar = {"old": 0.5}
    kept: int = 1


def test_a_retired_key_opens_and_is_named_only_if_its_user_had_changed_it(caplog):
    assert validated(Example, {"old": 0.5, "kept": 2}, "file") == Example(kept=2)
    assert not caplog.text
    assert validated(Example, {"old": 0.7}, "file") == Example()
    assert "old has no effect" in caplog.text
    with pytest.raises(InputError, match="unknown setting other"):
        validated(Example, {"other": 1}, "file")
