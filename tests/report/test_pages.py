"""What every page can do, tried in a browser on made-up blocks."""

import io
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from eermstat.report import Facts, Table, plots
from eermstat.report.pages import Findings, Listing, Plot, Slider, Stop, write_page

RULES = pd.DataFrame(
    {
        "Rule": ["1", "2", "3", "4"],
        "If": [
            ["job is “management”"],
            ["age is under 25", "and job is “clerk”"],
            ["owner_age is 9"],
            ["agent is X"],
        ],
        "Add": ["add 9", "", "add 10", "subtract 2"],
    }
)
AMOUNTS = {"Rule": [1, 2, 3, 4], "Add": [9, np.nan, 10, -2]}


def numbers(page):
    return "".join(page.locator("table.sortable tbody tr:visible td:first-child").all_text_contents())


@pytest.fixture
def file(tmp_path, odd_summary, names):
    def draw(ax):
        plots.trade_off([1.5, 0.5], [2.0, 3.0], erm=(1.5, 2.0), fit=(0.5, 3.0), ax=ax)

    def stop(rows, mark):
        amounts = {name: values[:rows] for name, values in AMOUNTS.items()}
        listing = Listing(RULES[:rows], amounts, outcomes=["<b>", "low", "<b>", "low"][:rows])
        return Stop(f"{rows} rules", [Facts("", [("Rules", rows)]), listing], mark)

    wide = pd.DataFrame(np.random.default_rng(0).normal(0, 30, (3, 14)), names[:3]).add_prefix("column ")
    bars = Listing(pd.DataFrame({"Input": ["a", "b" * 200], "Size": ["2", "1"]}), bars={"Size": [1, 0.5]})
    slider = Slider(("fewer", "more"), [stop(2, (1.5, 2.0)), stop(4, (0.5, 3.0))], 1, Plot(names[1], draw))
    chapters = {names[0]: [Findings(names)], "None": [], "Rules": [slider], "More": [bars, Table("", wide)]}
    return write_page(tmp_path / "page.html", names[3], chapters | {"Odd": odd_summary.sections})


def test_a_page_is_whole_on_a_phone_on_a_desk_and_on_paper(visit, file, check_layout, tmp_path):
    page = visit(file)
    check_layout(page)
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
    assert widths[0] == pytest.approx(2 * widths[1], rel=0.01)
    subprocess.run(["pdftoppm", "-png", "-r", "40", tmp_path / "page.pdf", tmp_path / "sheet"], check=True)
    blue = [
        np.abs(plt.imread(sheet) - mpl.colors.to_rgb(plots.style.BLUE)).max(axis=2) < 0.02
        for sheet in tmp_path.glob("sheet*")
    ]
    assert max(sheet.sum(axis=1).max() for sheet in blue) > 30  # a bar's row of pixels


def test_names_are_shown_as_typed_and_plots_are_described(visit, file, names):
    page = visit(file)
    assert page.locator(".findings li").all_text_contents() == names
    assert page.title() == page.text_content("h1") == names[3]
    assert page.locator("h2").all_text_contents() == [names[0], "Rules", "More", "Odd"]
    assert page.get_attribute("svg", "aria-label") == names[1]


def test_the_slider_shows_one_stop_and_its_ring_stands_on_that_point(visit, file):
    page = visit(file)
    for position, rules, colour in [("0", "12", "#1d2327"), ("1", "1234", plots.style.VERMILION)]:
        page.fill("[type=range]", position)
        image = plt.imread(io.BytesIO(page.locator(".ring:visible").screenshot()))
        np.testing.assert_allclose(
            image[len(image) // 2, len(image) // 2, :3], mpl.colors.to_rgb(colour), atol=0.02
        )
        assert numbers(page) == rules
    page.locator("[type=range]").press("ArrowLeft")
    page.click(".control button")
    assert numbers(page) == "1234" and page.is_disabled(".control button")


def test_amounts_sort_as_numbers_with_gaps_last(visit, file):
    page = visit(file)
    for heading, order in [("Add", "3142"), ("Add", "4132"), ("Rule", "1234")]:
        page.click(f"th:visible button:text-is('{heading}')")
        assert numbers(page) == order


def test_the_filter_finds_whole_words_and_a_print_says_so(visit, file, printed):
    page = visit(file)
    for words, found in [("age", "23"), ("AG", "234"), ("manag", "1"), ("under 25", "2"), ("job", "12")]:
        page.fill("[type=search]", words)
        assert numbers(page) == found
    page.select_option("select", "<b>")
    assert numbers(page) == "1"
    assert "Showing 1 of 4 rules: those with the words “job” and the outcome <b>." in printed(page)


def test_after_back_controls_and_content_agree(visit, file):
    page = visit(file)
    page.fill("[type=range]", "0")
    page.fill("[type=search]", "clerk")
    file.with_name("other.html").write_text("<link rel=icon href=data:,>")
    page.goto(file.with_name("other.html").as_uri())
    page.go_back()
    page.wait_for_timeout(100)  # a browser restores controls after the page has loaded
    state = page.input_value("[type=range]"), page.input_value("[type=search]"), numbers(page)
    assert state in [("0", "clerk", "2"), ("1", "", "1234")]


def test_with_scripts_off_the_chosen_stop_shows_and_no_control_does(visit, file):
    page = visit(file, java_script_enabled=False)
    assert numbers(page) == "1234" and page.locator("input:visible, button:enabled:visible").count() == 0


def test_writing_a_page_opens_no_figure_and_leaves_settings_alone(file):
    assert plt.get_fignums() == []
    assert mpl.rcParams["svg.fonttype"] == mpl.rcParamsDefault["svg.fonttype"]
    assert "http://" not in file.read_text(encoding="utf-8")


def test_pages_written_in_threads_are_alike_and_touch_no_setting_and_no_filter(tmp_path, names):
    def state():
        return dict(mpl.rcParams.find_all("^(svg|axes|font)")), list(warnings.filters)

    def draw(ax):
        plots.lines([0, 1], pd.DataFrame(np.eye(2), columns=[names[6], 'id="x" url(#y): #ffffff']), ax=ax)
        seen.append(state())

    def write(number):
        return write_page(tmp_path / f"{number}.html", "Title", {"Plot": [Plot("A plot", draw)]}).read_text(
            "utf-8"
        )

    seen = []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        before = state()
        with ThreadPoolExecutor(4) as threads:
            (page,) = set(threads.map(write, range(4)))
        assert [*seen, state()] == [before] * 5
    assert names[6] in page and 'id="x" url(#y): #ffffff' in page.replace("&quot;", '"')
