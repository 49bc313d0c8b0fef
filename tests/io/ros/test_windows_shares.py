import os
import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from wayfix.io.ros.storage import sqlite_uri


@pytest.mark.parametrize(
    ("path", "uri"),
    [(r"\\nas\logs\run_0.db3", "file:////nas/logs/run_0.db3"), (r"C:\a b\0.db3", "file:///C:/a%20b/0.db3")],
)
def test_a_host_goes_in_the_path(path, uri):
    assert sqlite_uri(PureWindowsPath(path)) == uri + "?immutable=1"


@pytest.mark.skipif(os.name != "posix", reason="a path with two leading slashes stands in for a share")
def test_sqlite_opens_a_shares_uri(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run_0.db3")) as database:
        database.execute("CREATE TABLE topics (name)")
    with closing(sqlite3.connect(sqlite_uri(PureWindowsPath(f"/{tmp_path}/run_0.db3")), uri=True)) as database:
        assert database.execute("SELECT count(*) FROM topics").fetchone() == (0,)
