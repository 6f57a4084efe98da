"""No text is clipped, broken, faint or overlapped: on a phone, a desk and A4, in light and dark, in two browsers."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eermstat as es
from eermstat import rules

COLLISIONS = Path(__file__).with_name("collisions.js").read_text(encoding="utf-8").partition("\n")[2]
A4 = 680  # pixels between the margins
VIEWS = [(320, "screen"), (1280, "screen"), (A4, "print")]
INCOME = "HOUSEHOLD_INCOME_BEFORE_TAX_AND_TRANSFERS_LAST_YEAR"
VIEW = "the valuer's own estimate of the market price of the house"
DISTRICTS = [f"Municipal district number {number} (north of the river)" for number in range(24)]


def houses():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({INCOME: rng.normal(4e5, 1e5, 500), "最高気温": rng.normal(size=500)})
    data["district"] = rng.choice(DISTRICTS, 500)
    score = data[INCOME] / 1e5 + data["最高気温"] - 4
    noisy = score + rng.normal(size=500)
    data["sale price of the house in the national currency"] = 9e6 + 1.5e6 * noisy
    data[VIEW] = 6.5e5 + 5e4 * (data[INCOME] / 1e5 + rng.normal(size=500))
    kinds = [
        "a detached house with a garden",
        "a flat in a block with a lift",
        "a terraced house, rented out",
    ]
    data["kind of dwelling that the household chose"] = pd.qcut(noisy, 3, kinds)
    return data


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    data = houses()
    _, _, _, price, _, kind = data
    inputs = f"{INCOME} + 最高気温"
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 61))).add_prefix("measurement_")
    wide["y"] = 1e5 * (wide.sum(axis=1) + wide.measurement_60**2)
    features = data[[INCOME, "最高気温", "district"]]

    def decide(rows):
        return np.where(
            rows[INCOME] / 1e5 + rows["最高気温"] > 4,
            "granted on the usual terms",
            "refused for the time being",
        )

    explainer = rules.Explainer(decide, features, max_queries=8000, progress=False)
    summary = explainer.summarize()
    things = {
        "prices": es.eerm(f"`{price}` ~ {inputs} | `{VIEW}` | district", data).fit(),
        "districts": es.eerm(f"`{price}` ~ {inputs} | district", data).fit(),
        "classes": es.eerm(f"`{kind}` ~ {inputs} | `{VIEW}`", data, family="multinomial").fit(),
        "sixty weights": es.eerm("y ~ . | measurement_60", wide).fit(lam=0.3),
        "list": summary,
        "card": rules.summarize(features, decide(features), combine="points", progress=False),
        "letter": explainer.explain(features.iloc[0]),
        "audit": summary.audit(features, protected=f"{INCOME} > 400000"),
    }
    folder = tmp_path_factory.mktemp("pages")
    return {name: thing.report(folder / f"{name}.html") for name, thing in things.items()}


def test_in_chromium(files, visit):
    found = {}
    for name, file in files.items():
        page = visit(file)
        for width, media in VIEWS:
            page.set_viewport_size({"width": width, "height": 800})
            for scheme in ("light", "dark"):
                page.emulate_media(media=media, color_scheme=scheme)
                paper = page.evaluate("getComputedStyle(document.querySelector('section')).backgroundColor")
                assert (paper != "rgb(255, 255, 255)") == (scheme == "dark" and media == "screen")
                found[name, width, scheme] = page.evaluate(COLLISIONS)
    assert {view: faults[:6] for view, faults in found.items() if faults} == {}


def test_in_firefox(files, playwright):
    """It cannot be told to print or to prefer the dark, so the style sheet's conditions are changed to say so."""
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("there is no Firefox on PATH")
    browser = playwright.firefox.launch(channel="moz-firefox", executable_path=executable)
    page = browser.new_page()
    found = {}
    for name, file in files.items():
        page.goto(file.as_uri())
        sheet = page.text_content("style")
        dark = sheet.replace("screen and (prefers-color-scheme: dark)", "all")
        paper = sheet.replace("@media screen", "@media speech").replace("@media print", "@media all")
        for width, scheme, text in [
            *((width, *look) for width in (320, 1280) for look in (("light", sheet), ("dark", dark))),
            (A4, "paper", paper),
        ]:
            page.set_viewport_size({"width": width, "height": 800})
            page.evaluate("(text) => { document.querySelector('style').textContent = text; }", text)
            found[name, width, scheme] = page.evaluate(COLLISIONS)
    browser.close()
    assert {view: faults[:6] for view, faults in found.items() if faults} == {}


def test_the_check_finds_each_kind_of_fault(files, visit):
    page = visit(files["classes"])
    page.add_style_tag(content="svg text { font-size: 22px !important } h2 { width: 2em } dt { color: #ddd }")
    page.add_style_tag(content="dd { font-size: 5px !important }")
    kinds = {fault.partition(":")[0] for fault in page.evaluate(COLLISIONS)}
    assert kinds == {"clipped", "overlap", "over the curves", "broken", "faint", "small"}


def test_sixty_weights_print_as_one_table_with_all_their_figures(files, visit, check_layout, tmp_path):
    check_layout(visit(files["sixty weights"]))
    done = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "page.pdf", "-"], capture_output=True, check=True
    )
    sheets = [
        [
            line
            for line in sheet.splitlines()
            if line.split()[:1] and "measurement_" in line.split()[0] and line.count(".") > 3
        ]
        for sheet in done.stdout.decode().split("\f")
    ]
    assert sum(map(len, sheets)) == 60 and sum(map(bool, sheets)) <= 2
