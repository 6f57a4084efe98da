"""A kind of condition that is defined in one place is parsed, stored, printed and reasoned about everywhere."""

from dataclasses import dataclass

import pandas as pd
import pytest

from eermstat import EERMError, rules
from eermstat.rules.language.conditions.base import KINDS


@pytest.fixture(autouse=True)
def letters():
    @dataclass(frozen=True, repr=False)
    class Letters(rules.Condition):
        column: str
        count: int
        negated: bool = False

        def holds(self, cells):
            return (cells.column(self.column).str.len() >= self.count).to_numpy() != self.negated

        def implies(self, other):
            return isinstance(other, Letters) and self.count >= other.count

        @classmethod
        def parse(cls, tokens):
            column, verb = tokens.name(), tokens.take("has", "lacks")
            if not verb or not tokens.take_phrase("at", "least"):
                return []
            count = tokens.number()
            tokens.need("letters")
            return [cls(column, count, verb == "lacks")]

        def __str__(self):
            return f"{self.column} {'lacks' if self.negated else 'has'} at least {self.count} letters"

    yield
    KINDS.remove(Letters)


def test_it_is_parsed_beside_a_kind_that_starts_alike_and_survives_json():
    summary = rules.RuleSummary(["t has at least 4 letters and t has at -> long"], "short")
    restored = rules.from_json(summary.to_json())
    assert restored.predict(pd.DataFrame({"t": ["at", "at sea", "by sea"]})).tolist() == [
        "short",
        "long",
        "short",
    ]
    assert "t has at least 4 letters" in str(restored)
    with pytest.raises(rules.RuleError, match="expected 'letters'"):
        rules.parse("t has at least 4 words")
    with pytest.raises(EERMError, match="cannot be written in SQL"):
        summary.to_sql()


@pytest.mark.parametrize(
    "rule, other, expected",
    [
        ("t has at least 4 letters", "t has at least 3 letters", True),
        ("t has at least 3 letters", "t has at least 4 letters", False),
        ("t lacks at least 3 letters", "t lacks at least 4 letters", True),
        ("t has at least 4 letters and t lacks at least 3 letters", "x > 0", True),
        ("t has at least 4 letters", "u has at least 3 letters", False),
        ("t = abcd", "t has at least 4 letters", True),
    ],
)
def test_what_it_implies_is_used(rule, other, expected):
    assert rules.parse(rule).implies(other) is expected


def test_prose_takes_the_labels_of_columns():
    rule = rules.parse("a < 1 and a - 2 * b > 0 and a = x and a is missing and a has y and a > 2020-01-01")
    for condition in rule.conditions:
        assert "LOAN" in condition.in_words({"a": "LOAN"}) and "LOAN" not in condition.in_words()
