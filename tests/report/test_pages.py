import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import eermstat as es
from eermstat.report import pages, plots


def cells(page, table, column):
    return page.locator(f"#{table} tbody td:nth-child({column})").all_text_contents()


def measures(page):
    return page.locator("#measures dd span").all_text_contents()


def colour_under(page, selector):
    """The colour on screen at the middle of an element."""
    image = plt.imread(io.BytesIO(page.locator(selector).screenshot()))
    return image[image.shape[0] // 2, image.shape[1] // 2, :3]


@pytest.fixture
def fit_file(tmp_path, odd_summary, names):
    path = pd.DataFrame({"lam": [0, 1, np.inf], "entropy": [1.5, 0.5, -np.inf], "risk": [2.0, 3.0, 7.0]})
    weights = pd.DataFrame(np.outer([4, 2, 0], np.arange(len(names)) - 1.0), columns=names)
    figures = {names[1]: lambda ax: plots.weights(weights.iloc[1], ax=ax)}
    parts = {"summary": odd_summary, "findings": names, "path": path, "weights": weights, "plots": figures}
    return pages.fit_page(tmp_path / "fit.html", fitted=1, **parts)


@pytest.fixture
def rules_file(tmp_path, odd_summary, names):
    rules = pd.DataFrame(
        {"rule": names[:4], "outcome": ["<b>", "low", "<b>", "low"], "lift": [9.0, np.nan, 10.01, 10.02]}
    )
    cuts = [pages.Cut(rules[:n], [("Rules", n)], height) for n, height in [(0, None), (3, 0.6), (4, 0.2)]]
    return pages.rules_page(
        tmp_path / "rules.html",
        summary=odd_summary,
        findings=names,
        cuts=cuts,
        chosen=2,
        title=names[1],
        formats={"lift": ".1f"},
        dendrogram=lambda ax: plots.dendrogram([(0, 2, 0.4), (1, 3, 0.8)], names[:4], ax=ax),
    )


def test_the_slider_changes_weights_risk_and_entropy(visit, fit_file):
    page = visit(fit_file)
    assert measures(page) == ["3.000", "0.5000", "1.000"]
    assert cells(page, "weights", 2)[0] == "-2.000"
    page.locator("#slider").press("ArrowLeft")
    assert measures(page) == ["7.000", "−∞", "∞"]
    assert cells(page, "weights", 2)[0] == "0"
    page.click("#reset")
    assert measures(page)[0] == "3.000"


def test_the_ring_stands_on_the_point_that_is_shown(visit, fit_file):
    page = visit(fit_file)
    for position, colour in [("1", plots.style.VERMILION), ("0", plots.style.INK)]:
        page.fill("#slider", position)
        np.testing.assert_allclose(colour_under(page, "#marker"), mpl.colors.to_rgb(colour), atol=0.02)


def test_names_are_shown_as_typed_and_images_load(visit, fit_file, names):
    page = visit(fit_file)
    assert cells(page, "weights", 1) == page.locator("#findings li").all_text_contents() == names
    assert page.title() == names[3]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]


def test_rules_sort_by_their_unrounded_numbers_with_gaps_last(visit, rules_file, names):
    page = visit(rules_file)
    for order in ([3, 2, 0, 1], [0, 2, 3, 1]):
        page.click("#rules th:has-text('lift') button")
        assert cells(page, "rules", 1) == [names[i] for i in order]


def test_rules_filter_by_words_and_outcome(visit, rules_file, names):
    page = visit(rules_file)
    assert page.title() == page.text_content("h1") == names[1]
    page.fill("#search", "SCRIPT")
    assert cells(page, "rules", 1) == names[:2]
    page.select_option("#outcome", "<b>")
    assert cells(page, "rules", 1) == names[:1]
    assert page.text_content("#count") == "1 of 4 shown"


def test_moving_the_cut_changes_the_rules_and_the_line(visit, rules_file, names):
    page = visit(rules_file)
    before = page.locator("#line").bounding_box()["x"]
    page.fill("#slider", "1")
    assert (cells(page, "rules", 1), page.text_content("#facts dd")) == (names[:3], "3")
    assert page.locator("#line").bounding_box()["x"] > before + 100
    page.fill("#slider", "0")
    assert cells(page, "rules", 1) == [] and page.is_hidden("#line")


def test_writing_a_page_opens_no_figure_and_leaves_settings_alone(fit_file):
    assert plt.get_fignums() == []
    assert mpl.rcParams["svg.fonttype"] == mpl.rcParamsDefault["svg.fonttype"]
    assert "http://" not in fit_file.read_text(encoding="utf-8")


@pytest.fixture
def odd_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 3)), columns=["<script>", "a_b & 50%", "最高気温"])
    return data.assign(**{"a|b": rng.choice(["$x$", "Sademäärä"], 400)})


def test_the_page_of_a_real_fit_runs_from_least_squares_to_the_fit(visit, tmp_path, odd_data):
    x = odd_data.iloc[:, :3]
    y = x @ [1, 2, 3] + np.random.default_rng(1).normal(size=len(x))
    res = es.eerm("y ~ `<script>` + `a_b & 50%` + 最高気温 | `a|b`", odd_data.assign(y=y)).fit(lam=1)
    page = visit(res.report(tmp_path / "fit.html"))
    assert cells(page, "weights", 1) == ["Intercept", *x]
    np.testing.assert_allclose(np.float64(cells(page, "weights", 2)), res.params, rtol=5e-3)
    np.testing.assert_allclose(np.float64(measures(page)[:2]), [res.risk, res.entropy], rtol=5e-3)
    page.locator("#slider").press("Home")
    least_squares = np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[0]
    np.testing.assert_allclose(np.float64(cells(page, "weights", 2)), least_squares, rtol=5e-3)


def test_the_page_of_a_real_rule_summary_starts_at_its_rules(visit, tmp_path, odd_data):
    high = (odd_data["<script>"] > 0.5) & (odd_data["a|b"] == "$x$") | (odd_data["最高気温"] > 1)
    summary = es.rules.summarize(odd_data, np.where(high, "high", "low"), random_state=0)
    page = visit(summary.report(tmp_path / "rules.html"))
    assert cells(page, "rules", 1) == summary.table()["rule"].tolist()
    page.fill("#search", "<script>")
    assert 0 < len(cells(page, "rules", 1)) < len(summary.rules)
    page.fill("#search", "")
    page.locator("#slider").press("ArrowRight")
    assert cells(page, "rules", 1) == summary.at(len(summary) - 1).table()["rule"].tolist()
