"""What every study must do."""

from pathlib import Path

import pytest

import wayfix
from wayfix.jobs.demo import list_studies

WORK_THE_SLIDER = """async figure => {
    const [button, slider, label] = figure.querySelectorAll(".slider > *");
    const state = () => [label.textContent, JSON.stringify([...figure.querySelectorAll(".plot")].map(one => one.data))];
    const [label0, drawn0] = state();
    slider.value = slider.valueAsNumber ? 0 : slider.max;
    slider.dispatchEvent(new Event("input"));
    const [label1, drawn1] = state(), stop = slider.value;
    button.click();
    for (let wait = 0; wait < 300 && slider.value === stop; wait++) await new Promise(done => setTimeout(done, 10));
    if (button.textContent === "Pause") button.click();
    return {relabels: label0 !== label1, redraws: drawn0 !== drawn1, plays: slider.value !== stop};
}"""


@pytest.mark.parametrize("name", list_studies())
def test_the_page_opens_its_sliders_work_and_its_example_runs(name, command, open_report, capsys):
    outcome = command("demo", name, "--out", "study")
    assert outcome.code == 0, outcome.err
    page = open_report("study/report.html")
    assert max(map(len, page.locator("main > p").all_inner_texts())) > 200
    assert page.locator(".plot").count() == page.locator(".plot .plot-container").count() > 0

    for figure in page.locator("figure:has(.slider)").all():
        assert figure.evaluate(WORK_THE_SLIDER) == {"relabels": True, "redraws": True, "plays": True}

    examples = page.locator("pre code").all_inner_texts()
    assert examples
    names = {"__name__": "__main__"}
    for example in examples:
        exec(compile(example, name, "exec"), names)
    assert capsys.readouterr().out

    again = wayfix.demo(name, settings="study/settings.toml")
    assert again.figure().data
    again.save("again", report=False)
    assert Path("again/summary.json").read_text() == Path("study/summary.json").read_text()


def test_the_list_and_the_manual_name_every_study(command):
    listed = [line.split()[0] for line in command("demo", "--list").out.splitlines()]
    manual = (Path(__file__).parents[2] / "docs/studies.md").read_text(encoding="utf-8")
    assert listed == list(list_studies())
    assert [name for name in listed if f"| `{name}` |" not in manual] == []


def test_the_manual(run_snippets, data):
    names = run_snippets("docs/studies.md", {"mrclam6": data / "mrclam6"})
    assert names["study"].summary["gain"] > 0.3
