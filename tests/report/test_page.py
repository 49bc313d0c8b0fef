import numpy as np

from wayfix.report.figure import MAX_POINTS, Figure, map_figure
from wayfix.report.page import Page
from wayfix.sim.world import draw_world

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


def test_what_the_verdict_says_is_not_said_again():
    page = Page("Tracks").warning("Do not trust them.").heading("Tracks").paragraph("Few detections.").warning("Late.")
    page = page.conclude("Tracks of 3 objects. Do not trust them.", False, ["Few detections."])
    assert [block["words"] for block in page.blocks] == ["Few detections.", "Tracks", "Late."]


def test_a_wide_map_is_no_taller_than_it_needs(open_report, tmp_path):
    wide, square = (map_figure("Map", draw_world((40, depth), [])) for depth in (8, 40))
    Page("Maps").figures(wide).figures(square).figures(wide, wide).save(tmp_path / "page.html")
    heights = [plot.bounding_box()["height"] for plot in open_report(tmp_path / "page.html").locator(".plot").all()]
    assert heights[0] < 400 and heights[1:] == [640] * 3


def test_thinning_keeps_a_spike_beside_a_gap_and_at_the_very_end():
    y = np.zeros(10 * MAX_POINTS + 7)
    y[1000], y[1001], y[-2] = np.nan, 5, 7
    drawn = Figure("").line(np.arange(len(y)), y).traces[0]["y"]
    assert {5, 7} <= set(drawn) and np.isnan(drawn).any()
