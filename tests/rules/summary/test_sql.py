"""The printed list read by hand, its SQL, and predict are one function."""

import operator
import re

import numpy as np
import pandas as pd
import pytest
import sqlglot

from eermstat import EERMError, rules
from eermstat.rules import DateThreshold, Effect, Has, Levels, Linear, Missing, Rule, RuleSummary, Threshold

JOBS = [
    "clerk",
    "o'neil",
    'say "no"',
    "a; DROP TABLE t; --",
    "naïve café",
    "007",
    "",
    "nan",
    "Clerk",
    "a\\b%",
]
WORDS = [
    "refund",
    "Refund!",
    "refunds",
    "non-refund",
    "don't",
    "don",
    "'refund'",
    "É",
    "é—x",
    "वापसी।",
    "-",
    "a",
    "prerefunded",
]
ODD = 'it\'s a "name"'
OPS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
HOUR = 3600
DAY = 24 * HOUR


def people(rng, n=150):
    frame = pd.DataFrame(
        {
            "x": rng.integers(-5, 6, n) / 10,
            ODD: pd.array(rng.integers(0, 6, n), dtype="Int64"),
            "select": rng.integers(0, 5, n) / 10,
            "rate": np.float32(rng.integers(0, 10, n) / 10),
            "fee": np.float32(rng.integers(0, 10, n) / 10),
            "small": pd.array(rng.integers(1, 4, n) * 10_000, dtype="Int16"),
            "little": pd.array(rng.integers(1, 4, n) * 10_000, dtype="Int16"),
            "sent": pd.to_datetime(
                rng.integers(0, 9, n) * HOUR * 10**6 + rng.integers(0, 2, n), unit="us", utc=True
            ).tz_convert("Asia/Kolkata"),
            "job": rng.choice(JOBS, n).astype(object),
            "owner": pd.array(rng.random(n) < 0.5, dtype="boolean"),
            "day": pd.Timestamp("1970-01-01") + pd.to_timedelta(rng.integers(0, 8, n) * 12, "h"),
            "text": [" ".join(rng.choice(WORDS, 2)) for _ in range(n)],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.15)


def condition(rng):
    op, missing, negated = str(rng.choice(list(OPS))), bool(rng.integers(2)), bool(rng.integers(2))
    kinds = [
        Threshold("x", op, rng.integers(-3, 4) / 10, missing),
        Threshold(ODD, op, rng.integers(1, 5), missing),
        Linear((("x", 1.0), ("select", float(rng.choice([1, -3])))), op, 0.3, missing),
        Levels("job", tuple(rng.choice(JOBS, rng.integers(1, 4))), negated, missing),
        Threshold("rate", op, rng.integers(1, 9) / 10, missing),
        Linear((("rate", 1.0), ("fee", 2.0)), op, rng.integers(5, 15) / 10, missing),
        Linear((("small", 1.0), ("little", 1.0)), op, 40_000, missing),
        Levels(str(rng.choice(["rate", "x"])), [(0.3,), (0.1, 0.7), (0,)][rng.integers(3)], negated, missing),
        DateThreshold("sent", op, rng.integers(1, 8) * HOUR, missing, utc=True),
        Levels("owner", (True,), negated, missing),
        Levels(ODD, (1, 3), negated, missing),
        Missing(str(rng.choice(["x", "rate", "job", "day"])), negated),
        DateThreshold("day", op, rng.integers(1, 7) * DAY / 2, missing),
        Has("text", str(rng.choice(["refund", "don't", "don", "é", "वापसी"])), negated),
        rules.parse("for some a: x <= a and select <= 0.3 - a and 0 <= a <= 0.2").conditions[0],
    ]
    return kinds[rng.integers(len(kinds))]


def premises(rng):
    return [[condition(rng) for _ in range(rng.integers(1, 4))] for _ in range(rng.integers(1, 9))]


def by_hand(printed, frame):
    """Go down the printed lines, one condition to a line, until a rule applies."""
    answers, met = pd.Series(None, frame.index, object), None
    for word, text in re.findall(r"(?m)^\d* +(if|and|then|otherwise) +(.*)$", printed):
        if word in ("if", "and"):
            (one,) = rules.parse(text).conditions
            met = Rule([one]).covers(frame) & (met if word == "and" else True)
        else:
            answers[answers.isna() & (met if word == "then" else True)] = rules.parse(
                f"always -> {text}"
            ).outcome
    return answers.tolist()


FRAME = people(np.random.default_rng(0))


def lists(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield RuleSummary([Rule(c, str(rng.choice(JOBS[:4]))) for c in premises(rng)], "it's fine")


def numeric_summaries(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        drawn = premises(rng)
        weights = rng.choice([0.6, 0.7, 0.8, 0.9], len(drawn))
        yield RuleSummary([Rule(c[:1], int(rng.integers(3)), w) for c, w in zip(drawn, weights)], 9)
        yield RuleSummary([Rule(c, bool(rng.integers(2))) for c in drawn], False, combine="vote")
        yield RuleSummary([Rule(c, Effect(w - 0.75)) for c, w in zip(drawn, weights)], 0.5, limits=(0.4, 0.6))
        scored = [Rule(c[:1], rules.Points(int(rng.integers(-3, 5)))) for c in drawn]
        yield (
            RuleSummary(scored, 0, cutoffs={1: 1, 4: 2})
            if seed % 2
            else RuleSummary(scored, 1, per_point=0.25, limits=(0, 2))
        )


def test_the_printed_list_read_by_hand_gives_what_predict_does():
    for summary in lists(25):
        assert summary.predict(FRAME).tolist() == by_hand(str(summary), FRAME)


def test_phrases_and_groups_of_words_hold_in_the_same_rows_of_a_database(database):
    having = ["Not good.", "a | not \r\n\tGOOD"]
    lacking = [
        "not, good",
        "knot good",
        "not goods",
        "not |good",
        "not| good",
        "not | good",
        "good not",
        None,
    ]
    texts = pd.DataFrame({"text": ["dull", *having, *lacking]})
    database.load(texts)
    for test in ('"not good"', 'any of {dull, "not good"}', 'none of {dull, "not good"}'):
        summary = RuleSummary([f"text has {test} -> 1"], 0)
        assert database.predict(summary) == summary.predict(texts).tolist()
    assert summary.predict(texts).tolist() == [0, 0, 0] + [1] * len(lacking)


def test_signs_and_lengths_hold_in_the_same_rows_of_a_database(database):
    texts = pd.DataFrame({"text": ["50%!", "a*b ", 'é "😂"', "a\\b?", "", "four", None]})
    database.load(texts)
    having = {'text has "%"': [0], 'text has "*"': [1], 'text has any of {"😂", "\\\\"}': [2, 3]}
    having |= {'text lacks "?"': [0, 1, 2, 4, 5, 6], "length of text > 4": [2], "length of text < 4": [4]}
    for premise, rows in having.items():
        summary = RuleSummary([f"{premise} -> 1"], 0)
        assert database.predict(summary) == summary.predict(texts).tolist()
        assert np.flatnonzero(summary.predict(texts)).tolist() == rows


def test_each_condition_holds_in_the_same_rows_of_a_database(database):
    database.load(FRAME)
    rng = np.random.default_rng(0)
    for one in dict.fromkeys(condition(rng) for _ in range(400)):
        summary = RuleSummary([Rule([one], 1)], 0)
        assert database.predict(summary) == summary.predict(FRAME).tolist(), one


def test_lists_votes_and_sums_give_what_predict_does(database):
    database.load(FRAME)
    for summary in lists(15):
        assert database.predict(summary) == summary.predict(FRAME).tolist()
    for summary in numeric_summaries(8):
        expected = summary.predict(FRAME).astype(float).tolist()
        assert list(map(float, database.predict(summary))) == pytest.approx(expected)


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "spark", "tsql"])
def test_the_other_dialects_parse_with_the_users_names_and_texts_whole(dialect):
    for summary in [*lists(10), *numeric_summaries(2)]:
        tree = sqlglot.parse_one(summary.to_sql(dialect), dialect=dialect)
        read = {name for rule in summary.rules for one in rule.conditions for name in one.columns}
        assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == read
    summary = RuleSummary([Rule([Levels("job", tuple(JOBS))], 1)], 0)
    tree = sqlglot.parse_one(summary.to_sql(dialect), dialect=dialect)
    assert sorted(text.name for text in tree.find(sqlglot.exp.In).expressions) == sorted(JOBS)


def test_without_a_dialect_the_sql_has_no_quoted_name_and_runs_everywhere(database):
    texts = [
        "rate <= 0.3 and (x > 0.1 or missing) -> 1",
        "day < 1970-01-02 and job != clerk -> 2",
        "rate >= 0.7 -> 3",
    ]
    summary = RuleSummary([text.replace("day", "opened") for text in texts], 0)
    frame = FRAME.rename(columns={"day": "opened"}).dropna(subset=["rate", "x"])
    assert not set('"`[') & set(summary.to_sql())
    assert database.load(frame).values(summary.to_sql()) == summary.predict(frame).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "Age < 25",
        "`net income` < 25",
        "select < 1",
        "user = bob",
        """job = "o'neil" """,
        r'job = "a\\b"',
        "note has refund",
        'note has "!"',
        "length of note > 9",
        "x + y < 1",
        "sent < 2021-03-02T05:00Z",
    ],
)
def test_what_databases_read_in_different_ways_asks_for_a_dialect(text):
    summary = RuleSummary([f"{text} -> 1"], 0)
    with pytest.raises(EERMError, match="dialect='postgres'"):
        summary.to_sql()
    assert summary.to_sql(dialect="postgres").startswith("CASE")


def test_a_summary_without_rules_is_a_constant_and_concepts_have_no_sql():
    assert RuleSummary([], "no").to_sql() == "'no'"
    with pytest.raises(EERMError, match="concepts function"):
        RuleSummary(["object has snow -> wolf"], "husky").to_sql()
    with pytest.raises(EERMError, match="dialect must be"):
        RuleSummary([], "no").to_sql("oracle")


def test_a_long_condition_stays_on_one_line():
    long = Levels("occupation", tuple(f"a rather long level, number {i}" for i in range(6)))
    assert f"if   {long}\n" in str(RuleSummary([Rule([long], "a")], "b"))
