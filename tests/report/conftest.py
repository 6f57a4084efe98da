import html
import re
import shutil
import subprocess
from collections import Counter

import pandas as pd
import pytest

from eermstat.report import Facts, Note, Summary, Table


@pytest.fixture
def names():
    """Names that are markup in one format or another."""
    return [
        *("<script>", "</script><b>", "a_b & 50%", "$x$", "a|b", "Sademäärä (mm)", "最高気温"),
        *("_lead", "*a*", "[x](y)", "`q`", "a\\b{c}^~#", "&amp;", "a--b", '"it\'s"', "$\\nope{$"),
    ]


@pytest.fixture
def odd_summary(names):
    frame = pd.DataFrame({names[0]: range(len(names)), names[4]: names}, index=names)
    facts = Facts(names[2], list(zip(names, names)))
    return Summary(names[3], [facts, Table(names[6], frame), *map(Note, names)])


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("there is no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page logs anything, raises, or asks for anything but itself."""
    contexts, trouble = [], []

    def open_page(file, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page, own = contexts[-1].new_page(), (file.parent.as_uri(), "data:")
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: trouble.append(message))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


# At each stop of each slider: what is wider than its box, or reaches past the window's edge.
OVERFLOWING = """() => {
  const found = [];
  const check = () => {
    for (const each of document.querySelectorAll("main, main *")) {
      if (!each.checkVisibility() || each.matches("option, input, select")) continue;
      const box = each.getBoundingClientRect();
      const spills = each.clientWidth && each.scrollWidth > each.clientWidth + 1;
      if (spills || box.left < 0 || box.right > innerWidth) found.push(each.outerHTML.slice(0, 120));
    }
  };
  check();
  for (const range of document.querySelectorAll("[type=range]")) {
    for (const value of [range.min, range.max, range.defaultValue]) {
      range.value = value;
      range.dispatchEvent(new Event("input", { bubbles: true }));
      check();
    }
  }
  return found;
}"""
SMALLEST_PLOT_TEXT = """() => Math.min(99, ...[...document.querySelectorAll("svg text")].map(
  (text) => parseFloat(text.style.fontSize) * text.ownerSVGElement.getScreenCTM().a))"""
NUMBER = re.compile(r"[-−]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")


@pytest.fixture
def text_of(tmp_path, monkeypatch):
    """The text of an object's page, or of the part that a pattern finds, with no browser and no drawing."""
    monkeypatch.setattr("eermstat.report.pages.pictures.make_legible", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)

    def texts(thing, *patterns, **options):
        page = thing.report(tmp_path / "page.html", **options).read_text(encoding="utf-8")
        parts = [re.search(pattern, page, re.DOTALL)[1] for pattern in patterns or ["<main>(.*)</main>"]]
        plain = [" ".join(html.unescape(re.sub("<.*?>", " ", part)).split()) for part in parts]
        return plain if patterns else plain[0]

    return texts


@pytest.fixture
def printed(tmp_path):
    """The text of a page's A4 PDF, which is left in the test's folder as page.pdf."""

    def print_page(page):
        if shutil.which("pdftotext") is None:
            pytest.skip("pdftotext is not installed")
        page.pdf(path=tmp_path / "page.pdf", format="A4")
        done = subprocess.run(
            ["pdftotext", "-raw", tmp_path / "page.pdf", "-"], capture_output=True, check=True
        )
        return " ".join(done.stdout.decode().split())

    return print_page


@pytest.fixture
def check_layout(printed):
    """Asserts that a page is whole on a phone, on a desk and on paper."""

    def check(page):
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OVERFLOWING) == []
            assert page.evaluate(SMALLEST_PLOT_TEXT) >= 9
        shown = NUMBER.findall(" ".join(page.locator("td:visible, dd:visible").all_inner_texts()))
        on_paper = Counter(NUMBER.findall(printed(page)))
        assert shown and Counter(shown) - on_paper == {}

    return check
