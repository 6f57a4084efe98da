"""The chapter that tells a user how to guess: its form and its table, against a regression of the predictions."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit, logit, softmax

import eermstat as es

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
DATA = DATA.assign(ward=rng.choice(["<b>", "east", "west"], 500), days=rng.integers(1, 60, 500))
SCORE = DATA.a + DATA.b * (1 + (DATA.ward == "east")) + DATA.c / 2
NOISY = SCORE + rng.logistic(size=500)
DATA = DATA.assign(
    y=150 + 20 * NOISY,
    price=1e5 * np.exp(NOISY / 5),
    sick=NOISY > 0,
    grade=pd.cut(NOISY, [-99, -1, 1, 99], labels=["low", "mid", "high"]),
    visits=rng.poisson(DATA.days / 9 * np.exp(SCORE / 3)),
    hunch=SCORE + rng.normal(size=500),
    chance=expit(SCORE / 2 + rng.normal(size=500) / 2),
    shop=np.arange(500) % 70,
)
CASE = {"hunch": 1.37, "chance": 0.62, "b": -0.4, "ward": "west", "days": 33, "shop": 7}


def model(response, signal="hunch", **options):
    return es.eerm(f"{response} ~ a + b + c + ward | {signal}", DATA, **options)


def regressed(res, terms, offset=0):
    """The least-squares guess at each linear predictor, for the case."""
    linear = pd.DataFrame(res.predict(DATA, "linear")).sub(offset, axis=0)
    fits = (smf.ols(f"eta ~ {terms}", DATA.assign(eta=linear[each])).fit() for each in linear)
    return np.array([each.predict(pd.DataFrame([CASE])).item() for each in fits])


def steps(res):
    thresholds = logit(res.predict(DATA).iloc[0].cumsum().to_numpy()[:2]) + res.predict(DATA, "linear")[0]
    return [expit(regressed(res, "hunch") - thresholds).sum()]


KINDS = {
    "shown": (
        lambda: model("y").fit(show=["b", "ward"]),
        lambda res: regressed(res, "hunch + b + ward"),
    ),
    "products": (
        lambda: model("y", "hunch * ward + hunch:b").fit(),
        lambda res: regressed(res, "hunch * ward + hunch:b"),
    ),
    "chance": (
        lambda: model("sick", "qlogis(chance)", family="binomial").fit(show=["b"]),
        lambda res: 100 * expit(regressed(res, "np.log(chance / (1 - chance)) + b")),
    ),
    "log": (lambda: model("log(price)").fit(), lambda res: np.exp(regressed(res, "hunch"))),
    "classes": (
        lambda: model("grade", family="multinomial").fit(),
        lambda res: 100 * softmax(regressed(res, "hunch")),
    ),
    "ranks": (lambda: model("grade", family="ordinal").fit(), steps),
    "known": (
        lambda: model("y", known="factor(shop)").fit(),
        lambda res: regressed(res, "hunch + C(shop)"),
    ),
    "offset": (
        lambda: es.eerm("visits ~ a + b + offset(log(days)) | hunch", DATA, family="poisson").fit(),
        lambda res: CASE["days"] * np.exp(regressed(res, "hunch", np.log(DATA.days))),
    ),
    "consulting": (lambda: model("y").consult().fit(), lambda res: regressed(res, "hunch")),
}


def numbers(text):
    return [float(each.replace(",", "").replace("−", "-")) for each in re.findall(r"−?\d[\d,]*\.?\d*", text)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_form_gives_the_best_guess_for_a_case(kind, visit, text_of, tmp_path):
    fit, expected = KINDS[kind]
    res = fit()
    text_of(res)
    page = visit(tmp_path / "page.html")
    for label in page.locator(".calculator label").all():
        value = CASE[label.locator("span").first.inner_text()]
        if label.locator("select").count():
            label.locator("select").select_option(
                label=f"“{value}”" if isinstance(value, str) else str(value)
            )
            assert str(value) in label.locator(".choice > span").inner_text()
        else:
            label.locator("input").fill(str(value))
    np.testing.assert_allclose(
        numbers(page.inner_text("output")), expected(res), rtol=0.006, atol=0.05 * (kind == "classes")
    )
    page.locator(".calculator input").first.fill("1000")
    page.locator(".calculator input").first.press("Enter")
    assert "give a number from" in page.inner_text("output")


def by_hand(page, case):
    """What a reader with no scripts adds up, and the chapter's text."""
    chapter = html.unescape(
        re.search("<h2>How to guess(.*?)<form", page, re.DOTALL)[1].replace("&lt;b&gt;", "b")
    )
    total = 0
    for name, cell in re.findall('"What you know">(.*?)</td>(.*?)</tr>', chapter):
        values, amounts = zip(*(line.strip().split(": ") for line in re.findall("<div>(.*?)</div>", cell)))
        amounts = numbers(" ".join(amounts))
        if isinstance(case[name], str):
            total += amounts[values.index(f"“{case[name]}”")]
        else:
            total += np.interp(case[name], numbers(" ".join(values)), amounts)
    return total, " ".join(re.sub("<.*?>", " ", chapter).split())


def test_with_no_scripts_the_tables_give_the_same_guess(text_of, tmp_path):
    for kind in ("shown", "chance"):
        fit, expected = KINDS[kind]
        res = fit()
        text_of(res)
        total, text = by_hand((tmp_path / "page.html").read_text("utf-8"), CASE)
        if kind == "shown":
            assert numbers(text.split("Start from")[1])[0] + total == pytest.approx(expected(res)[0], abs=2)
        else:
            totals, chances = np.reshape(numbers(text.split("Your guess")[1]), (-1, 2)).T
            assert np.interp(total, totals, chances) == pytest.approx(expected(res)[0], abs=2)


def test_raters_are_asked_for_their_rating_alone_and_very_many_inputs_get_no_table(text_of):
    ratings = pd.DataFrame({"case": range(500), "who": np.arange(500) % 9, "score": DATA.hunch})
    rated = es.eerm(
        "y ~ a + b | score", DATA.assign(case=range(500)), ratings=ratings, on="case", rater="who"
    )
    for res in (rated.fit(), rated.consult().fit()):
        assert text_of(res, "<form.*?</h3>(.*?)</form>") == ["score"]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 17))).add_prefix("x")
    assert "No short table" in text_of(es.eerm("x0 ~ . | x1", wide).fit(show=13))
    assert f"guess {DATA.y.mean():.0f} for every case" in text_of(model("y", "1").fit())


def test_each_class_has_points_whose_leads_are_its_odds(text_of):
    fit, expected = KINDS["classes"]
    how, table = text_of(fit(), "<h2>How to guess.*?<p>(.*?)</p>", "<h2>How to guess.*?<tbody>(.*?)</tbody>")
    *starts, doubling = numbers(how)[:4]
    values, *points = np.reshape(numbers(table), (-1, 4)).T
    totals = np.add(starts, [np.interp(CASE["hunch"], values, each) for each in points])
    np.testing.assert_allclose(100 * softmax(np.log(2) * totals / doubling), expected(fit()), atol=1.5)


def test_a_table_of_dates_spans_them(text_of):
    data = DATA.assign(day=pd.date_range("2020", periods=len(DATA)))
    (table,) = text_of(
        es.eerm("y ~ a + b | as.numeric(day)", data).fit(), "<h2>How to guess.*?<tbody>(.*?)</tbody>"
    )
    assert "2020-01" in table and "2020-09-07: 0" in table and "2021-05" in table


def test_ratings_on_several_scales_are_listed_in_standard_deviations(text_of, tmp_path):
    lenient = np.arange(500) % 2
    ratings = pd.DataFrame({"case": range(500), "who": lenient, "score": 40 * lenient + 5 * DATA.hunch})
    table = {"ratings": ratings, "on": "case", "rater": "who"}
    res = es.eerm("y ~ a + b | score", DATA.assign(case=range(500)), **table).consult().fit()
    text_of(res)
    total, text = by_hand((tmp_path / "page.html").read_text("utf-8"), {"score": 1.2})
    assert "in standard deviations above or below that rater's own average" in text
    by_rater = ratings.groupby("who")["score"]
    scores = (ratings["score"] - by_rater.transform("mean")) / by_rater.transform("std")
    best = np.polyval(np.polyfit(scores, res.predict(DATA.join(ratings)), 1), 1.2)
    assert numbers(text.split("Start from")[1])[0] + total == pytest.approx(best, abs=1)


def test_a_shown_input_that_is_missing_has_an_amount_of_its_own(visit, text_of, tmp_path):
    gaps = DATA.assign(b=DATA.b.mask(DATA.c > 0.5), ward=DATA.ward.mask(DATA.a > 1))
    res = es.eerm("y ~ b + ward + days | hunch", gaps, missing="impute").fit(show=["b", "ward"])
    (table,) = text_of(res, "<h2>How to guess.*?<tbody>(.*?)</tbody>")
    assert table.count("missing: ") == 2
    page = visit(tmp_path / "page.html")
    page.get_by_label("hunch").fill("1.37")
    page.get_by_placeholder("missing").fill("")
    page.locator(".calculator select").select_option(label="missing")
    rows = gaps.fillna({"b": 0, "ward": "none"}).assign(gap=gaps.b.isna(), eta=res.predict(gaps))
    case = pd.DataFrame([{"hunch": 1.37, "b": 0, "gap": True, "ward": "none"}])
    best = smf.ols("eta ~ hunch + b + gap + ward", rows).fit().predict(case)
    np.testing.assert_allclose(numbers(page.inner_text("output")), best, 0.006)
