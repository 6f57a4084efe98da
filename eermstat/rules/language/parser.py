"""Rule text to rules. The text is only ever read, never evaluated, and the grammar has no recursion.

Each kind of condition reads its own text. This file reads what joins them, and the outcome.
"""

import re
from collections.abc import Sequence

from eermstat.rules.language.cells import numeral
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import COMPARE, Condition
from eermstat.rules.language.conditions.base import KINDS
from eermstat.rules.language.outcomes import MAX_POINTS, Band, Effect, Outcome, Points
from eermstat.rules.language.tokens import RuleError, Tokens

MAX_CHARACTERS = 100_000
MAX_CONDITIONS = 1_000
VERBS = ("=", "!=", "in", "not", "is", "has", "lacks", *COMPARE)


def _condition(tokens: Tokens) -> Sequence[Condition]:
    """What the kind that reads furthest makes of the text. If that kind fails, its error is the best one."""
    start = tokens.at
    attempts: list[tuple[int, bool, Sequence[Condition] | RuleError]] = []
    for kind in KINDS:
        tokens.at = start
        try:
            if found := kind.parse(tokens):
                attempts.append((tokens.at, True, found))
        except RuleError as error:
            attempts.append((tokens.at, False, error))
    if not attempts:
        tokens.at = start + 1
        tokens.fail(" or ".join(map(repr, VERBS)))
    tokens.at, _, result = max(attempts, key=lambda attempt: attempt[:2])
    if isinstance(result, RuleError):
        raise result
    return result


def _premise(tokens: Tokens) -> list[Condition]:
    conditions: list[Condition] = []
    if tokens.take("always"):
        return conditions
    while not conditions or tokens.take("and", ","):
        bracketed = tokens.take("(")
        conditions += _condition(tokens)
        if bracketed:
            tokens.need(")")
        if len(conditions) > MAX_CONDITIONS:
            tokens.fail(f"at most {MAX_CONDITIONS} conditions")
    return conditions


def _outcome(tokens: Tokens) -> Outcome:
    if tokens.take("add"):
        return Effect(float(tokens.number()))
    if tokens.take("["):
        low = tokens.number(infinite=True)
        tokens.need(",")
        high = tokens.number(infinite=True)
        tokens.need(")")
        return Band(float(low), float(high))
    if tokens.ahead(1 + (tokens.next.text in ("-", "+"))).text in ("point", "points"):
        start = tokens.at
        amount = tokens.number()
        if amount % 1 or abs(amount) > MAX_POINTS:
            tokens.at = start
            tokens.fail(f"a whole number of points, of at most {MAX_POINTS:,}")
        tokens.need("point", "points")
        return Points(int(amount))
    # What is predicted must be one or the other: +1 and 2.50 are numbers, and 007 is a code.
    code = tokens.next.kind == "text" or re.match("0[0-9]", tokens.next.text)
    return tokens.level() if code else numeral(tokens.level())


def _rule(tokens: Tokens) -> Clause:
    tokens.take("if")
    conditions = _premise(tokens)
    outcome = _outcome(tokens) if tokens.take("->") else None
    weight = None
    if tokens.take("("):
        tokens.need("weight")
        weight = float(tokens.number())
        tokens.need(")")
    if tokens.next.kind != "end":
        tokens.fail("'and', '->' or the end of the rule" if outcome is None else "the end of the rule")
    return Clause(tuple(conditions), outcome, weight)


def as_clause(rule: Clause | str) -> Clause:
    """``rule``, parsed if it is text."""
    if isinstance(rule, Clause):
        return rule
    if not isinstance(rule, str):
        raise RuleError(f"a rule must be text, but got {type(rule).__name__}.")
    if len(rule) > MAX_CHARACTERS:
        raise RuleError(f"the rule has {len(rule)} characters, and the limit is {MAX_CHARACTERS}.")
    return _rule(Tokens(rule))
