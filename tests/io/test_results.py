import errno

import pytest

from wayfix import InputError
from wayfix.io.results import publish


def writing(**files):
    return lambda stage: [(stage / name).write_text(text) for name, text in files.items()]


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != ".wayfix.json"}


def test_a_later_result_replaces_an_earlier_and_drops_its_report(tmp_path):
    publish(tmp_path, writing(a="1", report="1"))
    publish(tmp_path, writing(a="2"))
    assert contents(tmp_path) == {"a": "2"}


def test_another_commands_files_go_but_maps_and_inputs_stay(tmp_path):
    publish(tmp_path, writing(**{"track.gpx": "1", "map.yaml": "1", "route.csv": "1"}))
    publish(tmp_path, writing(a="2"), inputs=[tmp_path / "route.csv"])
    assert contents(tmp_path) == {"a": "2", "map.yaml": "1", "route.csv": "1"}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupted_write_leaves_the_earlier_result(tmp_path, fault):
    def half(stage):
        (stage / "a").write_text("2")
        raise fault

    publish(tmp_path, writing(a="1", b="1"))
    with pytest.raises(type(fault)):
        publish(tmp_path, half)
    assert contents(tmp_path) == {"a": "1", "b": "1"}


def test_a_users_file_is_never_overwritten_or_dropped(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        publish(tmp_path, writing(a="1", b="1"))
    publish(tmp_path, writing(a="1"))
    (tmp_path / "a").write_text("edited")
    with pytest.raises(InputError, match="has changed"):
        publish(tmp_path, writing(a="2"))
    assert contents(tmp_path) == {"a": "edited", "b": "mine"}


def test_an_input_is_never_overwritten(tmp_path):
    publish(tmp_path, writing(a="1"))
    with pytest.raises(InputError, match="an input of this run"):
        publish(tmp_path, writing(a="2"), inputs=[tmp_path / "a"])
    assert contents(tmp_path) == {"a": "1"}


def test_a_folder_below_a_file_is_refused_before_any_work(command, tmp_path):
    (tmp_path / "notes").write_text("mine")
    outcome = command("localize", "none.bag", "--map", "none.yaml", "--out", "notes/run")
    assert (outcome.code, outcome.err) == (2, "wayfix: notes: this is a file; --out takes a folder\n")
