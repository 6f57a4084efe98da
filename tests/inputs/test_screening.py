"""Screening refuses what is misread, passes what could be categories, and reports all of it at once."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es
from eermstat import DataError, rules
from eermstat.formula import learn
from eermstat.inputs.schema import Schema
from eermstat.inputs.words import content_words, words

X, NOISE = np.random.default_rng(0).normal(size=(2, 400))


def frame(levels):
    return pd.DataFrame({"y": NOISE, "x": X, "g": np.resize(np.array(levels, object), 400)})


CATEGORIES = [
    ["AA", "Aa", "aa"],
    ["AA"] * 80 + ["Aa"] * 19 + ["aa"],
    ["AABB"] * 40 + ["AaBb", "aabb"],
    ["a", "A", "b"],
    ["0", "1", "2", "3+"],
    ["<1", "1", "2", "3", "4", "5 or more"],
    ["2", "4", "more"],
    ["3", "4", "5", "6", "8", "rotary"],
    ["50-", "55-", "60-"],
    ["none", "enriched", "100%"],
    [*map(str, range(1, 23)), "X", "Y"],
    [f"{year}A" for year in range(1, 9)],
    ["1st", "2nd", "3rd", *(f"{grade}th" for grade in range(4, 13))],
    ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years"],
    ["250.00", "401.9", "428.0", "414.01", "V45.81", "E849.0"],
    ["250.00", "401.9", "038.9"],
    ["02134", "10001", "94110"],
]


@pytest.mark.parametrize("levels", CATEGORIES, ids=lambda levels: levels[-1])
def test_categories_pass(levels):
    data = frame(levels)
    assert len(learn("y ~ g | 1", data)[0].features.names) == len(set(levels))
    assert len(Schema.learn(data).levels["g"]) == len(set(levels))


MISREAD = [
    (["0.0", "0.3", "1.2"], "numbers stored as text"),
    (["1.2", "3.4", "0.7", "<0.5"], "numbers stored as text.*<0.5"),
    ([*map(str, range(18, 90)), "90+"], "numbers stored as text.*90+"),
    (["1", "2", "3", "refused"], "numbers stored as text.*refused"),
    (["0", "1", " "], "numbers stored as text"),
    ([f"{n} cm" for n in range(150, 190)], "with their unit"),
    (["Male"] * 20 + ["Female"] * 19 + ["male"], r"'Male' \(200\) and 'male' \(10\)"),
    (["M"] * 20 + ["F"] * 19 + ["m"], "differ only in case"),
    (["<=50K", "<=50K.", ">50K"], "a full stop"),
]


@pytest.mark.parametrize(("levels", "message"), MISREAD, ids=[levels[-1] for levels, _ in MISREAD])
def test_misreadings_are_refused(levels, message):
    with pytest.raises(DataError, match=message):
        learn("y ~ g | 1", frame(levels))
    with pytest.raises(DataError, match=message):
        Schema.learn(frame(levels))


def test_rules_refuse_numbers_as_text_as_a_formula_does():
    data = frame(["0.0", "0.3", "1.2"])
    with pytest.raises(DataError, match="column 'g' holds numbers stored as text"):
        rules.summarize(data, data.g == "1.2")
    summary = rules.summarize(data.astype({"g": "category"}), data.g == "1.2")
    assert (summary.predict(data) == (data.g == "1.2")).all()


def test_a_response_of_the_texts_0_and_1_is_binary():
    data = pd.DataFrame({"x": X, "y": (X + NOISE > 0).astype(int)})
    number, text = (
        es.eerm("y ~ x | 1", d, family="binomial").fit(lam=0) for d in (data, data.astype({"y": str}))
    )
    assert_allclose(text.params, number.params)


def test_all_bad_columns_are_named_in_one_message():
    data = frame(["Male", "Male ", "Female"]).assign(
        name=[f"passenger {i}" for i in range(400)],
        fare=["7,25", "8,05"] * 200,
        boarded=pd.Timestamp("1912-04-10"),
        ship="Titanic",
        ratio=[np.inf, *X[1:]],
    )
    bad = ["g", "name", "fare", "boarded", "ship", "ratio"]
    with pytest.raises(DataError, match="6 columns") as caught:
        es.eerm("y ~ . | 1", data)
    assert all(repr(name) in str(caught.value) for name in bad)
    assert es.eerm(f"y ~ . - {' - '.join(bad)} | 1", data).exog_names == ["Intercept", "x"]
    with pytest.raises(DataError, match=r"(?s)3 columns.*scale\(fare\).*bs\(boarded\).*'name'"):
        es.eerm("y ~ name + scale(fare) + bs(boarded) | 1", data)
    with pytest.raises(DataError, match="5 columns"):
        Schema.learn(data)


@pytest.mark.parametrize("word", ["वापसी", "திரும்ப", "مُمتاز", "cafe\u0301", "می\u200cروم", "ফেরত"])
def test_combining_marks_belong_to_their_word(word):
    assert words(f"{word}, \u2764\ufe0f ok।") == content_words(f"{word}, \u2764\ufe0f ok।") == [word, "ok"]
    assert es.keyword_signal([f"{word} ab", word, "cd"], [1, 1, 0], top=1).keywords == (word,)


def test_a_rule_names_a_hindi_word_whole():
    rng = np.random.default_rng(0)
    texts = [
        " ".join(rng.choice(["वापसी", "पैसा", "सामान", "अच्छा", "दुकान", "वह", "पसंद"], 3)) for _ in range(200)
    ]
    explainer = rules.Explainer(lambda some: ["वापसी" in text for text in some], texts)
    rule = explainer.explain(next(text for text in texts if "वापसी" in text)).rule
    assert str(rule).startswith("text has वापसी ->")
    assert rules.parse(str(rule)) == rule
