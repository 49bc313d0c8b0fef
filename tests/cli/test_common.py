import pytest

from wayfix.cli.common import Common
from wayfix.errors import InputError


def test_settings_that_would_be_overwritten_are_refused_before_the_work(tmp_path):
    def job(**_):
        raise RuntimeError("the work began")

    (edited := tmp_path / "settings.toml").write_text("seed = 3\n")
    with pytest.raises(InputError, match=r"settings\.toml: not overwritten"):
        Common(out=tmp_path).run("demo", job)
    with pytest.raises(RuntimeError, match="the work began"):
        Common(out=tmp_path, settings=edited).run("demo", job)
