import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from eermstat import rules
from eermstat.errors import EERMError

PAIR = ["credit <= 200 and checking <= 300 -> no", "credit <= 300 and checking <= 200 -> no"]
PAPER = "(for some a: credit <= a and checking <= 500 - a and 200 <= a <= 300) -> no"


def boxes(corners):
    return [" and ".join(f"x{j} <= {value}" for j, value in enumerate(corner)) for corner in corners]


def test_the_papers_pair():
    rule = rules.generalize(PAIR)
    rows = pd.DataFrame(
        [(250, 250), (260, 260), (301, 0), (300, 200), (np.nan, 0)], columns=["credit", "checking"]
    )
    assert str(rule) == PAPER and rules.generalize(PAIR[::-1]) == rule
    assert rule.covers(rows).tolist() == [True, False, False, True, False]
    plain = rules.parse("credit <= 300 and checking <= 300 and credit + checking <= 500")
    assert rule.implies(plain) and plain.implies(rule) and not rule.implies(PAIR[0])


def test_it_is_stored_and_charged():
    rule = rules.generalize(PAIR)
    summary = rules.from_json(rules.RuleSummary([rule], "yes").to_json())
    assert summary.rules == [rule] == [pickle.loads(pickle.dumps(rule))]
    assert summary.predict({"credit": 250, "checking": 250}).tolist() == ["no"]
    assert rule.size == 6


@pytest.mark.parametrize("seed", range(6))
def test_membership_is_that_of_the_convex_hull(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 9, (2 + seed, 3))
    rule, points = rules.generalize(boxes(corners)), rng.integers(4, 17, (40, 3)) / 2
    mix = {"c": np.zeros(len(corners)), "A_ub": -corners.T, "A_eq": np.ones((1, len(corners))), "b_eq": 1}
    expected = [linprog(b_ub=-point, **mix).status == 0 for point in points]
    assert rule.covers(pd.DataFrame(points, columns=["x0", "x1", "x2"])).tolist() == expected
    assert all(rules.parse(box).implies(rule) for box in boxes(corners))
    assert rules.parse(str(rule)) == rule


@pytest.mark.parametrize(
    "given, expected",
    [
        (["x <= 1 and y <= 1", "x < 2 and y <= 1"], "x < 2 and y <= 1"),
        (
            ["x < 1 and y < 3", "x < 2 and y < 2", "x < 3 and y < 1"],
            "for some a: x < a, y < 4 - a, 1 <= a <= 3",
        ),
        (["x <= 0 and y <= 1", "x <= 3 and y <= 0"], "for some a: x <= a, y <= 1 - 1/3 * a, 0 <= a <= 3"),
        (["0 <= a <= 1", "4 <= a <= 5"], "for some b: a >= b, a <= 1 + b, 0 <= b <= 4"),
        (["x <= 1 and y <= 2", "x + y <= 2"], "x + y <= 3"),
        (["x in {1, 7}", "2 * x <= 4"], "2 * x <= 14"),
        (["x < 1 and g = u", "(x < 0 or missing) and g = v and z > 0"], "g in {u, v} and (x < 1 or missing)"),
        (["x < 1", "x > 9 and x < 8"], "x < 1"),
    ],
)
def test_the_generalisation_is_the_least(given, expected):
    assert rules.generalize(given) == rules.parse(expected)


def test_ties_are_decided_as_the_numbers_print():
    rows = pd.DataFrame(
        {"x": [0.1, 0.1, -np.inf, np.nan, 0.1], "y": [0.2, 0.2000000000000001, 0.2, 0.2, np.inf]}
    )
    closed = rules.parse("for some a: (x <= a or missing) and y <= 0.3 - a and 0 <= a <= 0.3")
    assert closed.covers(rows).tolist() == [True, False, True, True, False]
    assert not rules.parse("for some a: x <= a and y < 0.3 - a").covers(rows).iloc[0]


@pytest.mark.parametrize(
    "given, message",
    [([], "from 1 to 200"), (["x < 1 -> a", "x < 2 -> b"], "'a' and 'b'"), ([PAPER], "parameters already")],
)
def test_what_cannot_be_generalised(given, message):
    with pytest.raises(EERMError, match=message):
        rules.generalize(given)


@pytest.mark.parametrize(
    "text",
    [
        "for some : x < 1",
        "for some a, a: x < a",
        "for some a: a < 1",
        "for some a: x < 1/0",
        "for some a: x = a",
    ]
    + [
        "for some a: " + "(" * 9000,
        "for some a: x < a" + " and x < a" * 300,
        "for some a: x < 1e308 + 1e308",
    ],
    ids=lambda text: text[:30],
)
def test_bad_text_is_refused(text):
    with pytest.raises(rules.RuleError):
        rules.parse(text)


def test_mangled_text_is_refused_or_reads_back():
    rng, read = np.random.default_rng(0), 0
    text = "( for some a , b : x <= a + 1 / 3 * b and ( 2 y > 5 - a or missing ) and 0 <= a < 3 ) -> no"
    pieces = text.split()
    for _ in range(1500):
        mangled = list(pieces)
        for at in rng.integers(len(pieces), size=rng.integers(1, 3)):
            mangled[at] = rng.choice([*pieces, "", "1e300", "1e-300", "0"])
        with contextlib.suppress(rules.RuleError):
            rule = rules.parse(" ".join(mangled))
            read += 1
            assert rules.parse(str(rule)) == rule
            rule.covers(dict.fromkeys(rule.conditions[0].columns, 1.0))
    assert read > 50


@pytest.mark.parametrize("diagonal", [True, False])
def test_a_summary_takes_a_parameter_only_where_it_pays(diagonal):
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 40, (2000, 2)), columns=["x0", "x1"])
    steps = [f"{box} -> True" for box in boxes([(10, 30), (20, 20), (30, 10)])]
    stairs = rules.RuleSummary(steps, False).predict(data)
    decisions = (data.sum(axis=1) <= 40) & (data.max(axis=1) <= 30) if diagonal else stairs
    summary = rules.RuleSummary.from_rules(steps, False, data, decisions, held_out=np.arange(2000) < 400)
    folded = summary.generalize()
    assert (len(folded), folded.held_out_fidelity) == (1 if diagonal else 3, 1.0)
