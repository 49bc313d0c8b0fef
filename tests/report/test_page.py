import numpy as np

from wayfix.report.figure import MAX_POINTS, Figure
from wayfix.report.page import Page

MARKUP = '</script><a href="x">link</a><img src=x>%{y}'


def test_users_words_stay_text(open_report, tmp_path):
    figure = Figure(MARKUP, MARKUP).line([0, 1], [0, 1], MARKUP).animate(y=[[0, 1]])
    page = Page(MARKUP, MARKUP).facts({MARKUP: MARKUP}).table([MARKUP], [[MARKUP]]).figures(figure, slider=[MARKUP])
    (tmp_path / "page.html").write_text(page.html(), encoding="utf-8")
    shown = open_report(tmp_path / "page.html")
    for selector in ("h1", "td", "output", ".legendtext", ".xtitle"):
        assert shown.locator(selector).text_content() == MARKUP
    assert shown.locator("main img, main a[href]").count() == 0


def test_thinning_keeps_a_spike():
    y = np.zeros(1_000_003)
    y[777_777] = 5
    trace = Figure("").line(np.arange(len(y)), y).traces[0]
    assert len(trace["y"]) <= MAX_POINTS + 2
    assert trace["x"][trace["y"].argmax()] == 777_777
