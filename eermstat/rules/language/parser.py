"""Rule text to rules. The text is only ever read, never evaluated, and the grammar has no recursion."""

import json
import re

from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import numeral
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import (
    COMPARE,
    Condition,
    DateThreshold,
    Has,
    Levels,
    Missing,
    Terms,
    inequality,
)
from eermstat.rules.language.family_parser import read_family
from eermstat.rules.language.outcomes import Band, Effect, Outcome
from eermstat.rules.language.tokens import RuleError, Tokens

MAX_CHARACTERS = 100_000
MAX_CONDITIONS = 1_000

_MIRROR = str.maketrans("<>", "><")


class _Parser(Tokens):
    """One method for each part of a rule, which reads it and moves the cursor past it."""

    def level(self) -> Level:
        kind, text, _ = self.next
        first = self.at
        if self.take("True", "False"):
            return text == "True"
        if kind == "number" or text in ("-", "+", "inf"):
            # 01234 and 1.10 may be codes, so they keep their text, which also finds the number.
            number = self.number(infinite=True)
            typed = "".join(token.text for token in self.tokens[first : self.at])
            return number if repr(number) == typed else typed
        if kind not in ("word", "text"):
            self.fail('a value (put an unusual one in "quotes")')
        try:
            level = text if kind == "word" else text[1:-1] if text[0] == "'" else json.loads(text)
        except ValueError:
            self.fail("quoted text with the escapes of JSON")
        self.at += 1
        return level

    def level_set(self) -> tuple[Level, ...]:
        close = {"{": "}", "[": "]", "(": ")"}[self.need("{", "[", "(")]
        levels: list[Level] = []
        while not self.take(close):
            if levels:
                self.need(",", close)
            levels.append(self.level())
        return tuple(levels)

    def terms(self) -> Terms:
        terms: list[tuple[str, float]] = []
        while (sign := self.take("+", "-")) or not terms:
            factor = 1.0
            if self.next.kind == "number":
                factor = float(self.number())
                self.take("*")
            terms.append((self.name(), -factor if sign == "-" else factor))
        return tuple(terms)

    def lower_bound(self) -> tuple[str, float] | None:
        """The ``18 <=`` of ``18 <= age < 30``, turned to face the column."""
        first = self.at + (self.next.text in ("-", "+"))
        ahead = self.tokens[first : first + 2]
        if ahead[0].kind != "number" or ahead[1].text not in COMPARE:
            return None
        value = self.number()
        return self.need(*COMPARE).translate(_MIRROR), value

    def date_comparison(self) -> list[Condition]:
        """As in ``opened >= 2021-03-01``, or ``2021-03-01 <= opened < 2022-01-01``."""
        bounds = [(self.date(), self.need(*COMPARE).translate(_MIRROR))] if self.next.kind == "date" else []
        column = self.name()
        if op := self.take(*COMPARE) if bounds else self.need(*COMPARE):
            bounds.append((self.date() if self.next.kind == "date" else self.fail("a date"), op))
        missing = self.or_missing()
        return [DateThreshold(column, op, seconds, missing, utc) for (seconds, utc), op in bounds]

    def comparison(self) -> list[Condition]:
        if any(token.kind == "date" for token in self.tokens[self.at : self.at + 3 : 2]):
            return self.date_comparison()
        bound = self.lower_bound()
        terms = self.terms()
        bounds = [bound] if bound else []
        if op := self.take(*COMPARE):
            bounds.append((op, self.number() if self.next.kind not in ("word", "name") else 0))
            if self.tokens[self.at - 1].text == op:  # columns on the right move to the left
                terms += tuple((name, -factor) for name, factor in self.terms())
        if bounds:
            missing = self.or_missing()
            return [inequality(terms, op, value, missing) for op, value in bounds]
        (column, factor), *others = terms
        if others or factor != 1:
            self.fail("<, <=, > or >= after a sum")
        test = self.need("=", "!=", "in", "not", "is", "has", "lacks", *COMPARE)
        if test == "is":
            negated = bool(self.take("not"))
            self.need("missing")
            return [Missing(column, negated)]
        if test in ("has", "lacks"):
            return [Has(column, str(self.level()), test == "lacks")]
        if test == "not":
            self.need("in")
        levels = (self.level(),) if test in ("=", "!=") else self.level_set()
        return [Levels(column, levels, test in ("!=", "not"), self.or_missing())]

    def premise(self) -> list[Condition]:
        conditions: list[Condition] = []
        if self.take("always"):
            return conditions
        while not conditions or self.take("and", ","):
            bracketed = self.take("(")
            conditions += [family] if (family := read_family(self)) else self.comparison()
            if bracketed:
                self.need(")")
            if len(conditions) > MAX_CONDITIONS:
                self.fail(f"at most {MAX_CONDITIONS} conditions")
        return conditions

    def outcome(self) -> Outcome:
        if self.take("add"):
            return Effect(float(self.number()))
        if not self.take("["):
            # What is predicted must be one or the other: +1 and 2.50 are numbers, and 007 is a code.
            code = self.next.kind == "text" or re.match("0[0-9]", self.next.text)
            return self.level() if code else numeral(self.level())
        low, _, high, _ = self.number(True), self.need(","), self.number(True), self.need(")")
        return Band(float(low), float(high))

    def rule(self) -> Clause:
        self.take("if")
        conditions = self.premise()
        outcome = self.outcome() if self.take("->") else None
        weight = None
        if self.take("("):
            _, weight, _ = self.need("weight"), float(self.number()), self.need(")")
        if self.next.kind != "end":
            self.fail("'and', '->' or the end of the rule" if outcome is None else "the end of the rule")
        return Clause(tuple(conditions), outcome, weight)


def as_clause(rule: Clause | str) -> Clause:
    """``rule``, parsed if it is text."""
    if isinstance(rule, Clause):
        return rule
    if not isinstance(rule, str):
        raise RuleError(f"a rule must be text, but got {type(rule).__name__}.")
    if len(rule) > MAX_CHARACTERS:
        raise RuleError(f"the rule has {len(rule)} characters, and the limit is {MAX_CHARACTERS}.")
    return _Parser(rule).rule()
