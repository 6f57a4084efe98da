import shutil

import matplotlib.pyplot as plt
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


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("there is no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page logs anything, raises, or asks for anything but itself."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(10_000)
    trouble = []

    def open_page(file):
        page, own = context.new_page(), (file.as_uri(), "data:")
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: trouble.append(message))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []
