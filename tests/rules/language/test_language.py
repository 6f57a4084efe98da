import json
import pickle
import random
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import normalized_mutual_info_score
from statsmodels.stats.proportion import proportion_confint

from eermstat import DataError, rules
from eermstat.rules import Band, Effect, Has, Levels, Linear, Missing, Rule, RuleError, Threshold, parse
from eermstat.rules.language.clause import tidy
from eermstat.rules.language.rounding import roundest

NAMES = [
    "a",
    "capital-gain",
    "a b",
    "and",
    "x`y",
    "0",
    "<script>",
    "ikä",
    "年齢",
    "",
    "a\nb",
    "$x$",
    "for",
    "weight",
]
LEVELS = [
    "F",
    "< 0 DM",
    'say "hi"',
    "True",
    "12",
    "missing",
    "",
    "a\\b",
    "a, b}",
    "then",
    3,
    -2.5,
    True,
    "é\t",
]


def random_condition(rng):
    name, flip = rng.choice(NAMES), lambda: rng.random() < 0.3
    op, value = rng.choice(["<", "<=", ">", ">="]), rng.choice([0, -3, 0.1, 1e-9, 2.5e21, rng.random()])
    terms = tuple((other, rng.choice([1, -1, 0.5, -20])) for other in rng.sample(NAMES, 2))
    return rng.choice(
        [
            Threshold(name, op, value, flip()),
            Linear(terms, op, value, flip()),
            Levels(name, tuple(rng.sample(LEVELS, rng.randint(1, 3))), flip(), flip()),
            Missing(name, flip()),
            Has(name, str(rng.choice(LEVELS)), flip()),
        ]
    )


def random_rule(rng):
    outcome = rng.choice([*LEVELS, None, Effect(-2.5), Band(-np.inf, 3.0)])
    return Rule([random_condition(rng) for _ in range(rng.randrange(4))], outcome, rng.choice([None, 0.93]))


def test_every_rule_parses_back_from_its_text():
    rng = random.Random(0)
    for rule in (random_rule(rng) for _ in range(1000)):
        assert parse(str(rule)) == rule == pickle.loads(pickle.dumps(rule))
        assert type(parse(str(rule)).outcome) is type(rule.outcome)


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("if age ≤ 25 & sex == 'Female' then no", "age <= 25 and sex = Female -> no"),
        (
            "18 <= age < 30, race = African-American → 1",
            "age >= 18 and age < 30 and race = African-American -> 1",
        ),
        ("a + 2 b > c", "a + 2 * b - c > 0"),
        ("job in ['x', 'y'] => True", "job in {x, y} -> True"),
    ],
)
def test_other_spellings_are_understood(typed, printed):
    assert str(parse(typed)) == printed


@pytest.mark.parametrize(
    "text",
    ["", "a <", "a < 1 or b < 2", "a = 1 -> ", "a < 1e999", "a + b = 2", "__import__('os').getcwd() > 0"]
    + [
        "(" * 50_000 + "a < 1" + ")" * 40_000,
        "a < 1 and " * 5000 + "a < 1",
        "a" * 200_000,
        "a < " + "9" * 9000,
    ]
    + ['a = "' + "x" * 90_000, "`" * 90_001, '"\\' * 45_000, "1" * 90_000 + "x", None],
    ids=lambda text: repr(text)[:20],
)
def test_malformed_huge_or_nested_text_is_refused(text):
    with pytest.raises(RuleError) as caught:
        parse(text)
    assert len(str(caught.value)) < 400


def mangled(text, rng):
    pieces = re.findall(r"\w+|\W", text)
    extras = [
        "(",
        ")",
        "{",
        "[",
        '"',
        "`",
        "\\",
        "-",
        "inf",
        "1e999",
        "null",
        " and ",
        "->",
        "\0",
        "٣",
        "\ud800",
    ]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces) + 1)
        pieces[at : at + rng.randrange(3)] = rng.choices(extras + pieces, k=rng.randrange(3))
    return "".join(pieces)


def test_fuzzed_text_gives_a_stable_rule_or_a_rule_error():
    rng, read = random.Random(1), 0
    family = "(for some a: x <= a and y <= 5 - a and 2 <= a <= 3) -> no"
    for i in range(3000):
        try:
            rule = parse(mangled(str(random_rule(rng)) if i % 10 else family, rng))
        except RuleError:
            continue
        read += 1
        assert parse(str(rule)) == rule
    assert 100 < read < 2500


def test_fuzzed_json_gives_a_working_summary_or_a_rule_error(summary):
    rng, read = random.Random(2), 0
    junk = [None, -1, 1.5, 10**400, float("nan"), "x", True, [], {}, [[]], {"a": [1]}, ["a < 1"], [None]]
    for i in range(120):
        state = node = json.loads(summary.to_json())
        while node:
            parent, key = node, rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            node = node[key] if isinstance(node[key], dict | list) and rng.random() < 0.7 else None
        parent[key] = rng.choice(junk)
        try:
            loaded = rules.from_json(json.dumps(state) if i % 4 else mangled(json.dumps(state), rng))
        except RuleError:
            continue
        read += 1
        assert "Rule summary" in loaded.as_text()
    assert 0 < read < 100


@pytest.mark.parametrize(
    "text", ["[" * 10**6, '{"a":' * 10**5, " " * 10**7 + "{}", "[]", b"\xff", 3], ids=type
)
def test_json_that_is_no_summary_is_refused(text):
    with pytest.raises(RuleError):
        rules.from_json(text)


def test_json_with_too_many_conditions_is_refused_unread(summary):
    state = json.loads(summary.to_json()) | {"rules": ["a<1," * 900 + "a<1->1"] * 2000}
    with pytest.raises(RuleError, match="more than 100000 conditions"):
        rules.from_json(json.dumps(state))


def test_a_missing_value_fails_a_comparison_unless_it_says_otherwise():
    frame = pd.DataFrame({"x": pd.array([1, None, 9], dtype="Int64"), "g": ["a", None, "b"]}, index=[5, 5, 2])
    expected = {
        "x < 5": [1, 0, 0],
        "x >= 5": [0, 0, 1],
        "(x < 5 or missing)": [1, 1, 0],
        "g != a": [0, 0, 1],
        "(g = b or missing)": [0, 1, 1],
        "g is missing": [0, 1, 0],
        "x is not missing": [1, 0, 1],
    }
    for text, covered in expected.items():
        assert parse(text).covers(frame).equals(pd.Series(covered, index=frame.index, dtype=bool))


def test_decimals_compare_as_they_print():
    assert parse("x <= 0.1").covers(pd.DataFrame({"x": np.float32([0.1])})).all()
    assert parse("x + y <= 0.3").covers({"x": 0.1, "y": 0.2}).all()


def test_a_wrong_column_is_named(people):
    with pytest.raises(DataError, match="no column 'agee'.*: age"):
        parse("agee < 3").covers(people())
    with pytest.raises(DataError, match="'job' is used as a number"):
        parse("job < 3").covers(people())


def test_measures_agree_with_other_libraries(people, planted):
    data = people()
    a, b = (data["age"] < 40).to_numpy(), planted(data) == "refuse"
    found = parse("age < 40 -> refuse").measures(data, planted(data))
    low, high = proportion_confint((a & b).sum(), a.sum(), method="wilson")
    expected = {
        "coverage": a.mean(),
        "support": (a & b).mean(),
        "confidence": b[a].mean(),
        "confidence_low": low,
        "confidence_high": high,
        "lift": b[a].mean() / b.mean(),
        "mutual_information": normalized_mutual_info_score(a, b, average_method="min"),
        "p_value": stats.fisher_exact(pd.crosstab(a, b)).pvalue,
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    welch = stats.ttest_ind(data["score"][a], data["score"][~a], equal_var=False).pvalue
    assert parse("age < 40 -> add 1").measures(data, data["score"])["p_value"] == pytest.approx(welch)


def test_merging_gives_the_least_box_around_both_and_tidying_changes_nothing():
    rng = random.Random(3)
    grid = pd.MultiIndex.from_product([[*np.arange(-1, 5, 0.5), np.nan], [*"abcde", None]], names=["x", "g"])
    grid = grid.to_frame(index=False)

    def draw():
        bounds = [Threshold("x", op, rng.randrange(4), rng.random() < 0.3) for op in ("<", "<=", ">", ">=")]
        sets = [Levels("g", rng.sample("abcd", 2), rng.random() < 0.5, rng.random() < 0.3) for _ in range(2)]
        return Rule(rng.sample(bounds + sets, 3), 1)

    for one, other in ((draw(), draw()) for _ in range(150)):
        assert Rule(tidy(one.conditions)).covers(grid).equals(one.covers(grid))
        either, merged = one.covers(grid) | other.covers(grid), one.merge(other).covers(grid)
        assert merged[either].all()
        if one.covers(grid)[grid["x"].notna()].any() and other.covers(grid)[grid["x"].notna()].any():
            assert set(grid["g"][merged].fillna("?")) == set(grid["g"][either].fillna("?"))
            assert grid["x"][merged].agg(["min", "max"]).equals(grid["x"][either].agg(["min", "max"]))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (24, 25, 25),
        (33, 34, 33),
        (0.366, 0.374, 0.37),
        (-3, 8, 0),
        (-260, -130, -200),
        (1.1e-9, 1.7e-9, 1.5e-9),
    ],
)
def test_the_roundest_number_is_chosen(low, high, expected):
    assert roundest(low, high) == expected
