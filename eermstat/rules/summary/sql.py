"""A rule's conditions as an SQL test that holds in the same rows.

A comparison with NULL is never true in SQL, just as a missing value fails a condition. Names and values are
always quoted, so no text of the user's can become code.
"""

from collections.abc import Iterable

import numpy as np

from eermstat.errors import EERMError
from eermstat.rules.blackbox.concept_space import OBJECT
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Condition, DateThreshold, Has, Inequality, Levels, Missing
from eermstat.rules.language.dates import to_time
from eermstat.rules.language.exact import Halfspace
from eermstat.rules.language.spelling import sql_name, sql_value
from eermstat.rules.logic.implication import atoms

ROUNDING = 1e-14  # of its parts, by which a sum may miss a bound that it meets in decimals, as 0.1 + 0.2 does
# SQL has no class of letters, so here are the code points of scripts, less their punctuation and symbols.
LETTERS = (
    "0-9A-Za-z_ªµºÀ-ÖØ-öø-\u0588\u05d0-\u05f2\u0620-\u0669\u066e-\u06d3\u06d5-\u0963\u0966-\u1fff"
    "\u3040-\u30fa\u30fc-\ud7a3"
)
JOINERS = "'\u2019-"  # between letters, these belong to the word


def _or_null(test: str, columns: Iterable[str], missing: bool) -> str:
    return f"({' OR '.join([test, *(f'{sql_name(name)} IS NULL' for name in columns)])})" if missing else test


def _comparison(terms: Iterable[tuple[str, float]], op: str, value: float, missing: bool) -> str:
    terms = list(terms)
    parts = [
        sql_name(name) if factor == 1 else f"{float(factor)!r} * {sql_name(name)}" for name, factor in terms
    ]
    test = f"{' + '.join(parts) or 0} {op} {sql_value(value)}"
    if any(factor != 1 for _, factor in terms) or len(terms) > 1:
        sizes = " + ".join(f"ABS({part})" for part in parts)
        test += f" {'+' if op in ('<=', '>') else '-'} {ROUNDING} * ({sizes})"
    return _or_null(test, (name for name, _ in terms), missing)


def _date_comparison(condition: DateThreshold) -> str:
    """Always < or >=, which are also right where dates are stored as text, with or without their times."""
    time = to_time(condition.value) + int(condition.op in ("<=", ">"))
    text = str(np.datetime_as_string(time)).replace("T", " ").rstrip("0").removesuffix(".")
    test = (
        f"{sql_name(condition.column)} {'<' if condition.upper else '>='} '{text.removesuffix(' 00:00:00')}'"
    )
    return _or_null(test, condition.columns, condition.missing)


def _membership(condition: Levels) -> str:
    name, levels = sql_name(condition.column), [sql_value(level) for level in condition.levels]
    if len(levels) == 1:
        test = f"{name} {'<>' if condition.negated else '='} {levels[0]}"
    elif levels:
        test = f"{name} {'NOT IN' if condition.negated else 'IN'} ({', '.join(levels)})"
    else:
        test = f"{name} IS NOT NULL" if condition.negated else "1 = 0"
    return _or_null(test, condition.columns, condition.missing)


def _word(condition: Has) -> str:
    """A whole word in any case, by the GLOB of SQLite and DuckDB."""
    if condition.column == OBJECT:
        raise EERMError(f"'{condition}' tests what your concepts function finds, which SQL cannot run.")
    text = f"'  ' || COALESCE({sql_name(condition.column)}, '') || '  '"
    word = "".join(f"[{c}{c.upper() if len(c.upper()) == 1 else ''}]" for c in condition.concept)
    edge, gap, joiner = f"[^{LETTERS}{JOINERS}]", f"[^{LETTERS}]", f"[{JOINERS}]"
    patterns = [
        f"*{before}{word}{after}*" for before in (edge, gap + joiner) for after in (edge, joiner + gap)
    ]
    found = " OR ".join(f"{text} GLOB {sql_value(pattern)}" for pattern in patterns)
    return f"NOT ({found})" if condition.negated else f"({found})"


def _test(condition: Condition | Halfspace) -> str:
    match condition:
        case DateThreshold():
            return _date_comparison(condition)
        case Inequality():
            return _comparison(condition.terms, condition.op, condition.value, condition.missing)
        case Halfspace():
            terms = [(name, float(weight)) for name, weight in condition.weights.items()]
            return _comparison(terms, "<" if condition.strict else "<=", float(condition.bound), True)
        case Levels():
            return _membership(condition)
        case Missing():
            return f"{sql_name(condition.column)} IS {'NOT NULL' if condition.negated else 'NULL'}"
        case Has():
            return _word(condition)
    return " AND ".join(map(_test, atoms([condition]))) or "1 = 1"  # the same without its parameters


def premise(rule: Clause) -> str:
    """The SQL that is true where every condition of the rule holds."""
    return " AND ".join(map(_test, rule.conditions)) or "1 = 1"
