"""The printed list read by hand, its SQL, and predict are one function."""

import operator
import re
import sqlite3

import numpy as np
import pandas as pd
import pytest

from eermstat import EERMError, rules
from eermstat.rules import DateThreshold, Effect, Has, Levels, Linear, Missing, Rule, RuleSummary, Threshold

JOBS = ["clerk", "o'neil", 'say "no"', "a; DROP TABLE t; --", "naïve café", "007", ""]
WORDS = ["refund", "Refund!", "refunds", "non-refund", "don't", "don", "'refund'", "É", "é—x", "वापसी।", "-"]
ODD = 'it\'s a "name"'
OPS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
DAY = 86_400


def people(rng, n=150):
    frame = pd.DataFrame(
        {
            "x": rng.integers(-5, 6, n) / 10,
            ODD: pd.array(rng.integers(0, 6, n), dtype="Int64"),
            "select": rng.integers(0, 5, n) / 10,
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
        Levels("owner", (True,), negated, missing),
        Levels(ODD, (1, 3), negated, missing),
        Missing(str(rng.choice(["x", "job", "day"])), negated),
        DateThreshold("day", op, rng.integers(1, 7) * DAY / 2, missing),
        Has("text", str(rng.choice(["refund", "don't", "don", "é", "वापसी"])), negated),
        rules.parse("for some a: x <= a and select <= 0.3 - a and 0 <= a <= 0.2").conditions[0],
    ]
    return kinds[rng.integers(len(kinds))]


def premises(rng):
    return [[condition(rng) for _ in range(rng.integers(1, 4))] for _ in range(rng.integers(1, 9))]


def in_sqlite(summary, frame):
    with sqlite3.connect(":memory:") as connection:
        frame.to_sql("t", connection, index=False)
        found = [row[0] for row in connection.execute(f"SELECT {summary.to_sql()} FROM t")]
    connection.close()
    return found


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


@pytest.mark.parametrize("seed", range(25))
def test_the_printed_list_its_sql_and_predict_agree(seed):
    rng = np.random.default_rng(seed)
    frame = people(rng)
    summary = RuleSummary([Rule(c, str(rng.choice(JOBS[:4]))) for c in premises(rng)], "it's fine")
    assert summary.predict(frame).tolist() == in_sqlite(summary, frame) == by_hand(str(summary), frame)


@pytest.mark.parametrize("seed", range(12))
def test_the_sql_of_a_vote_and_of_a_sum_agree_with_predict(seed):
    rng = np.random.default_rng(seed)
    frame, drawn = people(rng), premises(rng) + premises(rng)
    weights = rng.choice([0.6, 0.7, 0.8, 0.9], len(drawn))
    for summary in (
        RuleSummary([Rule(c[:1], int(rng.integers(3)), w) for c, w in zip(drawn, weights)], 9),
        RuleSummary([Rule(c, bool(rng.integers(2))) for c in drawn], False, combine="vote"),
        RuleSummary([Rule(c, Effect(w - 0.75)) for c, w in zip(drawn, weights)], 0.5, limits=(0.4, 0.6)),
    ):
        assert in_sqlite(summary, frame) == pytest.approx(summary.predict(frame).astype(float).tolist())


def test_a_summary_without_rules_is_a_constant_and_concepts_have_no_sql():
    assert in_sqlite(RuleSummary([], "no"), pd.DataFrame({"x": [1]})) == ["no"]
    with pytest.raises(EERMError, match="concepts function"):
        RuleSummary(["object has snow -> wolf"], "husky").to_sql()


def test_a_long_condition_stays_on_one_line():
    long = Levels("occupation", tuple(f"a rather long level, number {i}" for i in range(6)))
    assert f"if   {long}\n" in str(RuleSummary([Rule([long], "a")], "b"))
