"""Rule text to rules. The text is only ever read, never evaluated, and the grammar has no recursion."""

import json
import math
import re
from typing import NamedTuple, NoReturn

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Level, numeral
from eermstat.rules.language.conditions import COMPARE, Condition, Has, Levels, Missing, Terms, inequality
from eermstat.rules.language.family_parser import read_family
from eermstat.rules.language.outcomes import Band, Effect, Outcome
from eermstat.rules.language.spelling import BARE, KEYWORDS
from eermstat.rules.rule import Rule

MAX_CHARACTERS = 100_000
MAX_CONDITIONS = 1_000

_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?!\w))
    |(?P<word>{BARE})
    |(?P<name>`(?:[^`]|``)*+`)
    |(?P<text>"(?:[^"\\]|\\.)*+"|'[^']*+')
    |(?P<sign>->|=>|<=|>=|==|!=|[-+*<>=(){{}}\[\],:/&≤≥≠→])
    |(?P<other>\S)""",
    re.VERBOSE,
)
_SYNONYMS = {"≤": "<=", "≥": ">=", "≠": "!=", "==": "=", "→": "->", "=>": "->", "then": "->", "&": "and"}
_MIRROR = str.maketrans("<>", "><")


class RuleError(EERMError):
    """Rule text, or a stored summary, cannot be read."""


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = []
        for match in _TOKEN.finditer(text):
            kind = "sign" if match[0] in KEYWORDS else str(match.lastgroup)
            self.tokens.append(_Token(kind, _SYNONYMS.get(match[0], match[0]), match.start()))
            if kind == "other":  # reading fails here, and a stray quote would make each later one rescan
                break
        self.tokens.append(_Token("end", "", len(text)))
        self.at = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def fail(self, wanted: str) -> NoReturn:
        start = max(self.next.start - 50, 0)
        excerpt = re.sub(r"\s", " ", self.text[start : start + 80])
        caret = " " * (self.next.start - start) + "^"
        raise RuleError(f"cannot read the rule: expected {wanted}.\n    {excerpt}\n    {caret}")

    def take(self, *signs: str) -> str:
        """The next token if it is one of ``signs``, and otherwise nothing."""
        if self.next.text not in signs:
            return ""
        self.at += 1
        return self.tokens[self.at - 1].text

    def need(self, *signs: str) -> str:
        return self.take(*signs) or self.fail(" or ".join(map(repr, signs)))

    def number(self, infinite: bool = False) -> int | float:
        sign = -1 if self.take("-", "+") == "-" else 1
        if infinite and self.take("inf"):
            return sign * math.inf
        text = self.next.text
        if self.next.kind != "number" or len(text) > 400 or math.isinf(float(text)):
            self.fail("a finite number")
        self.at += 1
        return sign * (int(text) if text.isdigit() else float(text))

    def name(self) -> str:
        kind, text, _ = self.next
        if kind not in ("word", "name"):
            self.fail("a column name (put an unusual one in `backticks`)")
        self.at += 1
        return text if kind == "word" else text[1:-1].replace("``", "`")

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

    def or_missing(self) -> bool:
        if self.take("or") and not self.take("missing"):
            self.fail("'missing' (for any other 'or', write two rules)")
        return self.tokens[self.at - 1].text == "missing"

    def comparison(self) -> list[Condition]:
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

    def rule(self) -> Rule:
        self.take("if")
        conditions = self.premise()
        outcome = self.outcome() if self.take("->") else None
        weight = None
        if self.take("("):
            _, weight, _ = self.need("weight"), float(self.number()), self.need(")")
        if self.next.kind != "end":
            self.fail("'and', '->' or the end of the rule" if outcome is None else "the end of the rule")
        return Rule(tuple(conditions), outcome, weight)


def parse(text: str) -> Rule:
    """Read a rule from its text. Without ``-> outcome`` it describes a population.

    Examples
    --------
    >>> parse("if 18 <= age < 25 and job in {clerk, 'self employed'} then refuse")
    <Rule age >= 18 and age < 25 and job in {clerk, "self employed"} -> refuse>
    """
    if not isinstance(text, str):
        raise RuleError(f"a rule must be text, but got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise RuleError(f"the rule has {len(text)} characters, and the limit is {MAX_CHARACTERS}.")
    return _Reader(text).rule()


def as_rule(rule: Rule | str) -> Rule:
    """``rule``, parsed if it is text."""
    return rule if isinstance(rule, Rule) else parse(rule)
