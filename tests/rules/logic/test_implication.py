import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from eermstat import rules
from eermstat.errors import EERMError
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.exact import Halfspace, WorkLimit, supremum

# Whole bounds on x, y, x + y and x - y cut the plane into pieces that each hold a point of this grid.
LINE = [*np.arange(-26, 27) / 4, np.nan]
TEXTS = ["", "red", "big", "red big", "big red", None]
WORLD = Cells(pd.DataFrame(itertools.product(LINE, LINE, [*"abc", None], TEXTS), columns=[*"xygt"]))


def random_condition(rng):
    op, value, gap = (
        rng.choice(["<", "<=", ">", ">="]),
        rng.integers(-1, 2),
        " or missing" * (rng.random() < 0.3),
    )
    column, negation = rng.choice(["x", "y"]), rng.choice(["", "not "])
    other_op = rng.choice(["<", "<=", ">", ">="])
    kinds = [
        f"({column} {op} {value}{gap})",
        f"({column} {op} {value}{gap})",
        f"(x {rng.choice(['+', '-'])} y {op} {value}{gap})",
        f"({column} {negation}in {{{value}, {rng.integers(-1, 2)}}}{gap})",
        f"(g {negation}in {{{', '.join(rng.choice(['a', 'b'], 2))}}}{gap})",
        f"{rng.choice([*'xygt'])} is {negation}missing",
        f"t {rng.choice(['has', 'lacks'])} {rng.choice(['red', 'big'])}",
        rng.choice(["t = red", 't = "red big"', 't != "red big"']),
        f"(for some a: (x {op} a{gap}) and y {other_op} {value} - a and -1 < a <= 0)",
    ]
    return kinds[rng.integers(len(kinds))]


def test_implies_agrees_with_brute_force_on_random_rules():
    rng = np.random.default_rng(0)
    texts = [" and ".join(random_condition(rng) for _ in range(n)) for n in [1] * 25 + [2, 3, 4] * 15]
    covers = {rules.parse(text): rules.parse(text).holds(WORLD) for text in texts}
    answers = []
    for rule, other in itertools.product(list(covers)[20:], list(covers)[:40]):
        answers.append(rule.implies(other))
        assert answers[-1] == (covers[rule] <= covers[other]).all(), (rule, other)
    assert 0.1 < np.mean(answers) < 0.9


@pytest.mark.parametrize(
    "rule, other, expected",
    [
        ("x < 1", "x <= 1", True),
        ("x <= 1", "x < 1", False),
        ("x <= 1 and x != 1", "x < 1", True),
        ("x >= 1 and y >= 1 and x + y <= 2", "x = 1", True),
        ("x <= 0.1 and y <= 0.2", "x + y <= 0.3", True),
        ("x <= 1e9 and y <= 1e-9", "x + y <= 1e9", False),
        ("x < y and y < z", "x < z", True),
        ("(x < 1 or missing)", "x < 2", False),
        ("x + y < 1", "y is not missing", True),
        ("x is missing", "(x + y < 1 or missing)", True),
        ("x in {1, 3} and y in {0, 2} and x + y > 3", "x = 3 and y = 2", True),
        ("x < 0 and x > 0", "y = anything", True),
        ("t has refund", "t is not missing", True),
        ("t lacks refund", "t is not missing", False),
        ("always", "for some a: x < a", False),
        ("x is not missing", "for some a: x < a", True),
        ("x < 1 -> yes", "x < 2 -> no", False),
        ("x < 1 -> [1, 2)", "x < 2 -> [0, 2)", True),
    ],
)
def test_borderline_implications(rule, other, expected):
    assert rules.parse(rule).implies(other) is expected


def test_the_exact_simplex_agrees_with_highs():
    rng, kinds = np.random.default_rng(1), set()
    for _ in range(150):
        m, n = rng.integers(1, 9), rng.integers(1, 5)
        a, b, c = rng.integers(-2, 3, (m, n)), rng.integers(-2, 4, m), rng.integers(-2, 3, n)
        if linprog(np.zeros(n), a, b, bounds=(None, None)).status:
            c, expected = 0 * c, -math.inf
        else:
            answer = linprog(-c, a, b, bounds=(None, None))
            expected = math.inf if answer.status else -answer.fun
        halfspaces = [
            Halfspace(dict(enumerate(map(Fraction, r))), Fraction(v)) for r, v in zip(a.tolist(), b.tolist())
        ]
        found = supremum(dict(enumerate(map(Fraction, c.tolist()))), halfspaces, WorkLimit())
        assert float(found) == pytest.approx(expected)
        kinds.add(expected if math.isinf(expected) else 0)
    assert len(kinds) == 3


def test_a_column_cannot_be_both_number_and_text():
    with pytest.raises(EERMError, match="'x' is compared both"):
        rules.parse("x = abc").implies("x < 5")


def test_a_puzzle_too_hard_to_decide_is_refused():
    names = [f"x{i}" for i in range(40)]
    odd = f"{' + '.join(names)} >= 41 and {' + '.join(names)} <= 41"
    with pytest.raises(EERMError, match="limit"):
        rules.parse(" and ".join([*(f"{name} in {{0, 2}}" for name in names), odd])).implies("x0 > 5")
