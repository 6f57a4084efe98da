"""Input as people type it: mistyped labels are refused, and good but unusual input is understood."""

import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, rules
from eermstat.rules import RuleSummary, parse

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(
    {"inc": RNG.integers(10, 90, 300), "pc": RNG.choice([*"ABCD"], 300), "sex": RNG.choice([*"FM"], 300)}
).assign(owner=RNG.random(300) < 0.5)


def lender(rows):
    return np.where(rows["inc"] < 30, "no", "yes")


DECISIONS = lender(DATA)
SUMMARY = RuleSummary.from_rules(["inc < 30 -> no"], "yes", DATA, DECISIONS)


@pytest.mark.parametrize(("typed", "number"), [("01234", 1234), ("1.10", 1.1), ("+44", 44), ("1e3", 1000.0)])
def test_a_code_keeps_its_text_and_still_finds_its_number(typed, number):
    rule = parse(f"x = {typed}")
    assert rule.covers({"x": [typed, str(number)]}).tolist() == [True, False]
    assert rule.covers({"x": [number, 0]}).tolist() == [True, False]
    assert parse(str(rule)) == rule
    assert rule.implies("x > 1") and not rule.implies("x < 1")
    assert not parse(f"x = {typed} and x = {number}").implies("y < 0")


def test_codes_as_words_and_outcomes():
    assert parse("text has 007").covers(["agent 007", "agent 7"]).tolist() == [True, False]
    outcomes = [parse(f"always -> {text}").outcome for text in ("007", "+1", "2.50", '"2.50"')]
    assert outcomes == ["007", 1, 2.5, "2.50"]


@pytest.mark.parametrize("text", ["inc < 30 -> No", "inc < 30 -> deny", "pc in {A, b} -> no"])
def test_questions_refuse_a_mistyped_label(text):
    rule = parse(text)
    for ask in (rule.effect, rule.what_if, lambda data, _: rule.intervene(lender, data)):
        with pytest.raises(DataError, match="is none of"):
            ask(DATA, DECISIONS)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: parse("inc < 30 -> No").measures(DATA, DECISIONS),
        lambda: RuleSummary.from_rules(["inc < 30 -> No"], "yes", DATA, DECISIONS),
        lambda: rules.infer("pc in {A, b} -> no", pd.crosstab(DATA["pc"], DATA["sex"]), 0.9),
        lambda: rules.infer("pc != Z -> no", pd.crosstab(DATA["pc"], DATA["sex"]), 0.9),
        lambda: SUMMARY.about("sex = female"),
        lambda: SUMMARY.about("sex = F -> deny"),
        lambda: SUMMARY.audit(protected="pc in {A, b}"),
        lambda: SUMMARY.audit(protected="sex", contexts="pc = a"),
    ],
)
def test_other_slips_are_refused(ask):
    with pytest.raises(DataError, match="is none of"):
        ask()


def test_a_valid_label_may_be_absent_from_some_rows():
    some = DATA[(DATA["inc"] >= 30) & (DATA["pc"] != "B")]
    rule, decided = parse("pc in {A, B} -> no"), lender(some)
    assert rule.covers(some).equals(some["pc"] == "A") and set(SUMMARY.predict(some)) == {"yes"}
    assert rule.measures(some, decided)["confidence"] == 0
    assert rule.what_if(some, pd.Categorical(decided, ["no", "yes"]))["confidence"].max() == 0
    assert SUMMARY.about("pc = B -> no", some)["n"].tolist() == [0]
    assert RuleSummary([rule], "yes").effects(some, decided)["raw"].tolist() == [0]


def test_questions_do_not_spend_the_cap():
    explainer = rules.Explainer(lender, DATA, max_queries=2000)
    explainer.summarize(n_local=5).effects()
    assert explainer.queries > 2000
    assert 0 < explainer.explain(DATA.iloc[0]).queries <= 1000


@pytest.mark.parametrize(
    ("change", "decision"), [({"inc": 29.5}, "no"), ({"inc": None}, "yes"), ({"owner": None}, "no")]
)
def test_a_row_may_have_fractions_and_gaps_that_the_data_lacks(change, decision, small):
    explainer, row = small(lender, DATA, 2000), {"inc": 20, "pc": "A", "sex": "M", "owner": True} | change
    local = explainer.explain(row)
    assert local.decision == decision and local.rule.covers(row).all()
    assert set(explainer.summarize(n_local=5).why(row)["black_box"]) == {decision}


def test_why_answers_for_a_row_that_the_black_box_cannot_take(small):
    summary = small(lender, DATA.astype({"pc": "category"}), 2000).summarize(n_local=5)
    table = summary.why({"inc": 20, "pc": "new", "sex": "M", "owner": True})
    assert set(table["prediction"]) == {"no"} and table["black_box"].isna().all()


def test_columns_that_cannot_be_compared_get_fitting_advice():
    with pytest.raises(DataError, match="Subtract an offset"):
        rules.summarize(DATA.assign(inc=DATA["inc"] + 2**60), DECISIONS)
    with pytest.raises(DataError, match="List the levels"):
        parse("o > lo").covers({"o": pd.Categorical(["lo", "hi"], ["lo", "hi"], ordered=True)})


def test_classes_and_columns_print_as_in_rules(small):
    audit = RuleSummary(["sex = F -> 7.0"], 0.0).audit(DATA, "sex")
    assert "7.0 " in repr(audit) and "7.00" not in repr(audit)
    explainer = small(lambda x: x[:, 0] < 30, DATA[["inc"]].to_numpy(), 1000)
    assert str(explainer.explain(np.array([20]), margin=0).counterfactuals[0]).startswith("`0` from 20 to 30")


def test_a_word_keeps_its_apostrophe_or_hyphen(small):
    texts = ["I don't know", "an e-mail", "don t - mail"] * 20
    assert parse("text has e-mail").covers(texts[:3]).tolist() == [False, True, False]
    local = small(lambda some: ["don't" in text for text in some], texts, 1000).explain("I don't")
    assert local.rule.premise == 'text has "don\'t"' and local.counterfactuals[0].example == "I "
