"""No text is clipped, broken, faint or overlapped: on a phone, a desk and A4, in light and dark, in two browsers."""

import json
import re
import shutil
import subprocess
from functools import partial
from itertools import product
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


@pytest.fixture
def firefox(tmp_path):
    """Sends a WebDriver BiDi command about a tab. Playwright drives only its own build of Firefox."""
    client = pytest.importorskip("websockets.sync.client")
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("there is no Firefox on PATH")
    command = [executable, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "BiDi listening" in line)
            with client.connect(f"{address}/session", proxy=None, open_timeout=120) as socket:

                def send(method, **params):
                    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                    return json.loads(socket.recv(timeout=120))["result"]

                send("session.new", capabilities={})
                tab = send("browsingContext.create", type="tab")["context"]
                yield partial(send, context=tab, target={"context": tab})
        finally:
            process.terminate()


def test_in_firefox(files, firefox):
    """It cannot be told to print or to prefer the dark, so the style sheet's conditions are changed to say so."""
    found = {}
    for name, file in files.items():
        firefox("browsingContext.navigate", url=file.as_uri(), wait="complete")
        light = re.search("<style>(.*?)</style>", file.read_text("utf-8"), re.DOTALL)[1]
        dark = light.replace("screen and (prefers-color-scheme: dark)", "all")
        paper = light.replace("@media screen", "@media speech").replace("@media print", "@media all")
        sheets = {"light": light, "dark": dark, "paper": paper}
        for width, look in [*product((320, 1280), ("light", "dark")), (A4, "paper")]:
            firefox("browsingContext.setViewport", viewport={"width": width, "height": 800})
            script = f"document.querySelector('style').textContent = {json.dumps(sheets[look])};"
            script += f"JSON.stringify([innerWidth, ({COLLISIONS})()])"
            answer = firefox("script.evaluate", expression=script, awaitPromise=False)
            shown, found[name, width, look] = json.loads(answer["result"]["value"])
            assert shown == width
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
    row = r"measurement_\d+(?: +[-<\d][-\d.e]*){7}"
    sheets = [re.findall(row, sheet) for sheet in done.stdout.decode().split("\f")]
    assert sum(map(len, sheets)) == 60 and sum(map(bool, sheets)) <= 2
