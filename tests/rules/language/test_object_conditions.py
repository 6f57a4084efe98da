"""Conditions on histories, series and texts, against plain loops over the objects."""

import datetime as dt
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, EERMError, rules

RNG = np.random.default_rng(0)
HISTORIES = [RNG.choice(["a", "b", "then", "log in"], RNG.integers(0, 9)).tolist() for _ in range(200)]
TIMED = [list(zip(RNG.integers(0, 4, len(h)).cumsum().tolist(), h)) for h in HISTORIES]
DATED = [[(dt.datetime(2024, 1, 1) + dt.timedelta(hours=12 * t), x) for t, x in h] for h in TIMED]
WINDOWS = RNG.integers(0, 10, (200, 7)).astype(float)


def ordered(history, first, second, within=np.inf):
    events = [event if isinstance(event, tuple) else (step, event) for step, event in enumerate(history)]
    return any((x, y) == (first, second) and t - s <= within for (s, x), (t, y) in combinations(events, 2))


def fall(values, within):
    return max(a - b for (i, a), (j, b) in combinations(enumerate(values), 2) if j - i <= within)


CASES = {
    "events has a": (TIMED, lambda h: "a" in [x for _, x in h]),
    "events has a then b": (HISTORIES, lambda h: ordered(h, "a", "b")),
    'events lacks "then" then "log in"': (HISTORIES, lambda h: not ordered(h, "then", "log in")),
    "events has a then a within 2": (HISTORIES, lambda h: ordered(h, "a", "a", 2)),
    "events lacks a then b within 1": (TIMED, lambda h: not ordered([x for _, x in h], "a", "b", 1)),
    "events has a then b within 2 time units": (TIMED, lambda h: ordered(h, "a", "b", 2)),
    "events has b then a within 36 hours": (DATED, lambda h: ordered(h, "b", "a", dt.timedelta(hours=36))),
    "events has a at least 3 times": (HISTORIES, lambda h: h.count("a") >= 3),
    "events has a at most 1 time": (HISTORIES, lambda h: h.count("a") <= 1),
    "events starts with a": (HISTORIES, lambda h: h[:1] == ["a"]),
    "events does not end with b": (HISTORIES, lambda h: h[-1:] != ["b"]),
    "max of series > 8": (WINDOWS, lambda w: w.max() > 8),
    "min of series <= 0": (WINDOWS, lambda w: w.min() <= 0),
    "mean of series < 4.5": (WINDOWS, lambda w: w.mean() < 4.5),
    "first of series >= 5": (WINDOWS, lambda w: w[0] >= 5),
    "last of channel_1 < 5": (np.dstack([WINDOWS, WINDOWS[::-1]]), lambda w: w[-1, 1] < 5),
    "series falls by 7 within 1": (WINDOWS, lambda w: fall(w, 1) >= 7),
    "series falls by 7 within 2": (WINDOWS, lambda w: fall(w, 2) >= 7),
    "series does not rise by 8 within 3": (WINDOWS, lambda w: fall(-w, 3) < 8),
    "`oil level` rises by 8 within 50": (
        [pd.DataFrame({"oil level": w}) for w in WINDOWS],
        lambda w: fall(-w["oil level"], 50) >= 8,
    ),
    'text has "not good"': (["NOT\n good!", "not, good", "good not", "knot good"], lambda t: t[0] == "N"),
    'text has none of {dull, "not good"}': (["Dull.", "not good", "good"], lambda t: t == "good"),
}


@pytest.mark.parametrize("text", CASES)
def test_a_condition_prints_as_typed_and_holds_where_a_loop_says(text):
    objects, truth = CASES[text]
    rule = rules.parse(text)
    assert str(rule) == text and str(rules.parse(f"{text} and {text} -> x")) == f"{text} and {text} -> x"
    expected = [bool(truth(one)) for one in objects]
    assert rule.covers(objects).tolist() == expected and 0 < sum(expected) < len(objects)


def test_gaps_in_a_series_are_passed_over():
    windows = np.array([[np.nan, 9, np.nan, 1, np.nan], [np.nan] * 5])
    for text in [
        "first of series >= 9",
        "last of series <= 1",
        "mean of series >= 5",
        "series falls by 8 within 2",
    ]:
        assert rules.parse(text).covers(windows).tolist() == [True, False]
    assert not rules.parse("series falls by 1 within 1").covers(windows).any()


def test_then_still_leads_to_an_outcome():
    for text in ("if text has refund then complaint", "text has refund then complaint"):
        assert str(rules.parse(text)) == "text has refund -> complaint"
    assert str(rules.parse("if events has a then b")) == "events has a -> b"
    assert str(rules.parse("if events has a then b then c")) == "events has a then b -> c"


def test_what_one_condition_is_said_to_imply_holds_on_the_objects():
    texts = [
        text for text, (objects, _) in CASES.items() if text.startswith("events") and objects is not DATED
    ]
    texts += [
        "events has a then b within 3",
        "events has a at least 1 time",
        "events lacks a",
        "events has a then a",
    ]
    parsed = [rules.parse(text) for text in texts]
    claims = [(a, b) for a in parsed for b in parsed if a != b and a.implies(b)]
    assert len(claims) > 20 and all(b.covers(TIMED)[a.covers(TIMED)].all() for a, b in claims)
    assert rules.parse('text has "not good"').implies("text has any of {bad, good}")
    assert not rules.parse("text has any of {bad, good}").implies("text has good")
    assert rules.parse("x falls by 5 within 3").implies("x falls by 4 within 3")


def test_a_span_of_time_needs_times_of_its_kind():
    for histories in (HISTORIES, TIMED):
        with pytest.raises(DataError, match="times are dates"):
            rules.parse("events has a then b within 2 days").covers(histories)


@pytest.mark.parametrize(
    "text", ["events has a", "events has a at least 2 times", "max of x > 1", "image has b"]
)
def test_objects_have_no_sql(text):
    with pytest.raises(EERMError, match="SQL"):
        rules.RuleSummary([f"{text} -> 1"], 0).to_sql(dialect="sqlite")
