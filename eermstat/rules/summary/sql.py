"""The writer through which conditions and combinations put their tests into SQL, in each database's dialect.

A comparison with NULL is never true in SQL, just as a missing value fails a condition. sqlglot quotes every name and
text, so none of the user's can become code. What is left for this file is where databases differ in *meaning*: NaN,
single precision, time zones, the case of text, and words.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from sqlglot import Dialect, exp

from eermstat.errors import EERMError
from eermstat.inputs.arguments import choice
from eermstat.inputs.levels import Level
from eermstat.inputs.words import SPACES, words
from eermstat.rules.language.conditions.inequalities import COMPARE
from eermstat.rules.language.spelling import spell_number

# Where patterns have no class of letters, these are the code points of scripts, less their punctuation and symbols.
LISTED_LETTERS = (
    "0-9A-Za-z_ªµºÀ-ÖØ-öø-\u0588\u05d0-\u05f2\u0620-\u0669\u066e-\u06d3\u06d5-\u0963\u0966-\u1fff"
    "\u3040-\u30fa\u30fc-\ud7a3"
)
UNICODE_LETTERS = r"\p{L}\p{N}\p{M}_" + "\u200c\u200d"
JOINERS = "'\u2019-"  # between letters, these belong to the word

_SPLITTER = 2**29 + 1  # Veltkamp's: x * s - (x * s - x) is x rounded to single precision
_SQLITE_FRACTION = "substr(printf('%.6f', CAST('0' || substr({x}, 20) AS REAL)), 2)"


@dataclass(frozen=True)
class Database:
    """What one database needs. In each template ``{x}`` is a column, and ``{value}`` a literal.

    Attributes
    ----------
    number : str
        The column as a double, in which NaN is NULL.
    as_printed : bool
        Whether ``number`` reads a single-precision value as the decimal that it prints as, which `predict` does.
    seven_digits : str or None
        Where it does not, the column rounded to seven significant digits.
    is_nan : str or None
        For a column of any type, if the database holds NaN.
    text : str
        The column, so that it compares with a text by its exact characters.
    instant, wall_clock : str
        A comparison ``{op}`` with a ``{time}``, which is also given in ``{microseconds}`` since 1970.
    search, wildcard, letters : str
        A test against a pattern: a regular expression, or else one with this ``wildcard``.
    position, length : str
        Where a text has a ``{value}``, from 1, or 0; and how many characters it has.
    """

    number: str
    as_printed: bool = False
    seven_digits: str | None = None
    is_nan: str | None = None
    text: str = "{x}"
    instant: str = "{x} {op} '{time}+00:00'"
    wall_clock: str = "{x} {op} '{time}'"
    search: str = ""
    wildcard: str | None = None
    letters: str = UNICODE_LETTERS
    position: str = "INSTR({x}, {value})"
    length: str = "LENGTH({x})"


DATABASES = {
    "sqlite": Database(
        number="{x}",
        seven_digits="CAST(printf('%.7g', {x}) AS REAL)",
        instant=f"datetime({{x}}) || {_SQLITE_FRACTION} {{op}} '{{time}}'",
        wall_clock=f"datetime(substr({{x}}, 1, 19)) || {_SQLITE_FRACTION} {{op}} '{{time}}'",
        search="'  ' || COALESCE({x}, '') || '  ' GLOB {value}",
        wildcard="*",
        letters=LISTED_LETTERS,
    ),
    "postgres": Database(
        number="NULLIF({x}::text::float8, 'NaN')",
        as_printed=True,
        is_nan="pg_typeof({x})::text IN ('real', 'double precision', 'numeric') AND {x}::text = 'NaN'",
        instant="EXTRACT(EPOCH FROM {x}) * 1000000 {op} {microseconds}",
        wall_clock="{x} {op} TIMESTAMP '{time}'",
        search="COALESCE({x}, '') ~ {value}",
        position="STRPOS({x}, {value})",
        letters=LISTED_LETTERS,
    ),
    "duckdb": Database(
        number="NULLIF({x}::VARCHAR::DOUBLE, 'NaN'::DOUBLE)",
        as_printed=True,
        is_nan="typeof({x}) IN ('FLOAT', 'DOUBLE') AND {x}::VARCHAR IN ('nan', '-nan')",
        instant="epoch_us({x}) {op} {microseconds}",
        wall_clock="{x} {op} TIMESTAMP '{time}'",
        search="regexp_matches(COALESCE({x}::VARCHAR, ''), {value})",
    ),
    "mysql": Database(
        number="{x}",
        text="CAST({x} AS BINARY)",
        search="REGEXP_LIKE(COALESCE({x}, ''), {value}, 'c')",
        length="CHAR_LENGTH({x})",
    ),
    "bigquery": Database(
        number="IF(IS_NAN({x}), NULL, {x})",
        seven_digits="CAST(FORMAT('%.7g', CAST({x} AS FLOAT64)) AS FLOAT64)",
        is_nan="{x} <> {x}",
        instant="CAST({x} AS TIMESTAMP) {op} TIMESTAMP '{time}+00'",
        wall_clock="CAST({x} AS TIMESTAMP) {op} TIMESTAMP '{time}+00'",
        search="REGEXP_CONTAINS(COALESCE({x}, ''), {value})",
    ),
    "spark": Database(
        number="NANVL(DOUBLE(STRING({x})), NULL)",
        as_printed=True,
        is_nan="typeof({x}) IN ('float', 'double') AND STRING({x}) = 'NaN'",
        instant="{x} {op} TIMESTAMP '{time}+00:00'",
        wall_clock="{x} {op} TIMESTAMP '{time}'",
        search="COALESCE({x}, '') RLIKE {value}",
    ),
    "tsql": Database(
        number="{x}",
        text="{x} COLLATE Latin1_General_100_BIN2",
        instant="CAST({x} AS DATETIMEOFFSET) {op} '{time}+00:00'",
        wall_clock="CAST({x} AS DATETIME2) {op} '{time}'",
        search="CONCAT('  ', {x}, '  ') COLLATE Latin1_General_100_BIN2 LIKE {value}",
        wildcard="%",
        position="CHARINDEX({value}, {x})",
        length="LEN({x} COLLATE Latin1_General_100_CI_AS_SC + '|') - 1",  # LEN passes over trailing spaces
        letters=LISTED_LETTERS,
    ),
}


def writer_for(dialect: str | None) -> "DialectSql":
    if dialect is None:
        return CommonSql("", Database(number="{x}"))
    return DialectSql(choice("dialect", dialect, DATABASES), DATABASES[dialect])


@dataclass(frozen=True)
class DialectSql:
    """A `SqlWriter` for one database."""

    dialect: str
    database: Database

    def column(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def literal(self, value: Level) -> str:
        if isinstance(value, str):
            national = "N" if self.dialect == "tsql" and not value.isascii() else ""
            return national + exp.Literal.string(value).sql(self.dialect)
        if isinstance(value, bool):
            return str(int(value)) if self.dialect == "tsql" else str(value).upper()
        if isinstance(value, float) and not math.isfinite(value):
            return f"{'-' if value < 0 else ''}9e999"
        text = spell_number(value) if isinstance(value, float) else str(value)
        # With an exponent it is a double. As a decimal, some databases would round it on the way to one.
        return text + "e0" if re.fullmatch(r"-?\d*\.\d*", text) and len(text) > 15 else text

    def number(self, name: str) -> str:
        number = self.database.number.format(x=self.column(name))
        if self.database.seven_digits is None:
            # A sum of small integers would overflow.
            return number if self.database.as_printed else f"1e0 * {number}"
        decimal = self.database.seven_digits.format(x=number)
        single = f"{decimal} * {_SPLITTER} - ({decimal} * {_SPLITTER} - {decimal})"
        return f"CASE WHEN {number} = {single} THEN {decimal} ELSE 1e0 * {number} END"

    def compare(self, name: str, op: str, value: float) -> str:
        number = self.database.number.format(x=self.column(name))
        test = f"{number} {op} {self.literal(value)}"
        single, printed = _in_single_precision(value)
        holds = COMPARE[op](printed, value)
        if self.database.as_printed or holds == COMPARE[op](single, value):
            return test
        return f"({test} {f'OR {number} =' if holds else f'AND {number} <>'} {self.literal(single)})"

    def among(self, name: str, levels: Sequence[Level], negated: bool) -> str:
        column = self.column(name)
        if not levels:
            return self.is_missing(name, negated=True) if negated else "1 = 0"
        if all(isinstance(level, str) for level in levels):
            column = self.database.text.format(x=column)
        elif not any(isinstance(level, str | bool) for level in levels):
            fractions = [level for level in levels if isinstance(level, float) and level % 1]
            column = self.database.number.format(x=column) if fractions else column
            singles = [] if self.database.as_printed else map(_in_single_precision, fractions)
            levels = [
                *levels,
                *(single for single, printed in singles if single != printed and printed in levels),
            ]
        listed = ", ".join(map(self.literal, levels))
        if len(levels) == 1:
            test = f"{column} {'<>' if negated else '='} {listed}"
        else:
            test = f"{column} {'NOT IN' if negated else 'IN'} ({listed})"
        may_be_nan = self.database.is_nan and not isinstance(levels[0], str | bool)
        return f"{test} AND {self.is_missing(name, negated=True)}" if negated and may_be_nan else test

    def is_missing(self, name: str, negated: bool = False) -> str:
        column = self.column(name)
        if self.database.is_nan is None:
            return f"{column} IS {'NOT NULL' if negated else 'NULL'}"
        return f"{'NOT ' if negated else ''}({column} IS NULL OR {self.database.is_nan.format(x=column)})"

    def compare_time(self, name: str, op: str, time: np.datetime64, utc: bool) -> str:
        template = self.database.instant if utc else self.database.wall_clock
        text = str(np.datetime_as_string(time, "us")).replace("T", " ")
        return template.format(x=self.column(name), op=op, time=text, microseconds=time.astype(np.int64))

    def length(self, column: str) -> str:
        return self.database.length.format(x=self.column(column))

    def has_sign(self, column: str, sign: str) -> str:
        text = self.database.text.format(x=self.column(column))
        return f"(COALESCE({self.database.position.format(x=text, value=self.literal(sign))}, 0) > 0)"

    def has_word(self, column: str, word: str) -> str:
        if any(words(part) != [part] for part in word.split(" ")):
            return "(1 = 0)"
        text = self.column(column)
        if " " in word and self.database.wildcard is not None:
            # These patterns cannot repeat a character, so each run of spaces becomes one space and a bar.
            for old, new in [*((space, " ") for space in SPACES[1:]), (" ", " |"), ("| ", "")]:
                text = f"REPLACE({text}, {self.literal(old)}, {self.literal(new)})"
        searches = [
            self.database.search.format(x=text, value=self.literal(pattern))
            for pattern in self._word_patterns(word)
        ]
        return f"({' OR '.join(searches)})"

    def _word_patterns(self, word: str) -> list[str]:
        """A word ends where no letter follows, or where a joiner has no letter beyond it."""
        letters, wildcard = self.database.letters, self.database.wildcard
        any_case = "".join(f"[{c}{c.upper() if len(c.upper()) == 1 else ''}]" for c in word)
        any_case = any_case.replace("[  ]", r"[ \t\r\n]+" if wildcard is None else " |")
        edge = f"[^{letters}{JOINERS}]"
        gap = f"[^{letters}]"
        joiner = f"[{JOINERS}]"
        if wildcard is None:
            return [f"(^|{edge}|(^|{gap}){joiner}){any_case}($|{edge}|{joiner}($|{gap}))"]
        ends = [(before, after) for before in (edge, gap + joiner) for after in (edge, joiner + gap)]
        return [f"{wildcard}{before}{any_case}{after}{wildcard}" for before, after in ends]


class CommonSql(DialectSql):
    """A `SqlWriter` for any of the databases, which refuses whatever they would read in different ways."""

    def column(self, name: str) -> str:
        if not re.fullmatch("[a-z][a-z0-9_]*", name) or name in _reserved_words():
            raise _needs_dialect(f"the column {name!r} must be quoted")
        return name

    def literal(self, value: Level) -> str:
        if isinstance(value, str) and len({writer_for(each).literal(value) for each in DATABASES}) > 1:
            raise _needs_dialect(f"the text {value!r} must be escaped")
        return super().literal(value)

    def number(self, name: str) -> str:
        raise _needs_dialect("a sum of columns must be rounded")

    def compare_time(self, name: str, op: str, time: np.datetime64, utc: bool) -> str:
        if utc:
            raise _needs_dialect(f"the time zone of {name!r} must be allowed for")
        text = str(np.datetime_as_string(time, "us")).replace("T", " ").rstrip("0").removesuffix(".")
        return f"{self.column(name)} {op} '{text.removesuffix(' 00:00:00')}'"

    def length(self, column: str) -> str:
        raise _needs_dialect("characters must be counted")

    def has_sign(self, column: str, sign: str) -> str:
        raise _needs_dialect("signs must be searched for")

    def _word_patterns(self, word: str) -> list[str]:
        raise _needs_dialect("words must be searched for")


def _needs_dialect(problem: str) -> EERMError:
    return EERMError(
        f"{problem}, which each database does in its own way. Name yours, as in to_sql(dialect='postgres'); "
        f"the dialects are {', '.join(DATABASES)}."
    )


@cache
def _reserved_words() -> set[str]:
    """Names that some database refuses, or reads as a function or a constant."""
    listed = (Dialect.get_or_raise(each).generator_class.RESERVED_KEYWORDS for each in DATABASES)
    functions = {"user", "session_user", "system_user", "current_role", "current_schema", "current_catalog"}
    return {word.lower() for words in listed for word in words} | functions


def _in_single_precision(value: float) -> tuple[float, float]:
    """The nearest float32, as a database that widens it holds it, and as it prints."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return float(single), float(str(single))
