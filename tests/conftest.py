import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from wayfix.cli.app import run

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"


def missing(what):
    """Skip on a developer's machine; in CI every test must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def data():
    """The folder of outside logs, maps and models."""
    if not DATA.is_dir():
        missing("the outside data in ../shared/data")
    return DATA


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `wayfix ARGUMENTS` in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture
def run_snippets(command):
    """Run a manual page from the top, in a scratch folder where `files` stand under the names that the page uses.

    Python blocks share one namespace, `wayfix` lines of sh blocks must exit 0, and a block whose first line is a
    comment holding only a file name is saved under that name. Returns the namespace.
    """

    def call(page, files=None):
        for name, source in (files or {}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if Path(source).is_dir() else shutil.copyfile)(source, name)
        text = (Path(__file__).parents[1] / page).read_text(encoding="utf-8")
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        assert blocks
        names = {"__name__": "__main__"}
        for language, block in blocks:
            if named := re.match(r"# ([\w-]+\.\w+)\n", block):
                Path(named[1]).write_text(block, encoding="utf-8")
            elif language == "python":
                exec(compile(block, page, "exec"), names)
            elif language == "sh":
                for line in re.findall(r"^wayfix (.*)", block.replace("\\\n", ""), re.MULTILINE):
                    outcome = command(*shlex.split(line, comments=True))
                    assert outcome.code == 0, f"wayfix {line}\n{outcome.err}"
        return names

    return call


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or missing("Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def open_report(browser):
    """Open a report, drawn, in a Playwright page. A console error or a network request fails the test."""
    faults = []
    context = browser.new_context(viewport={"width": 1280, "height": 900}, offline=True)

    def call(path):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        page.goto(Path(path).resolve().as_uri(), timeout=120_000)
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page

    yield call
    context.close()
    assert not faults
