"""The writer through which conditions and combinations put names, values and word searches into SQL.

A comparison with NULL is never true in SQL, just as a missing value fails a condition. Names and values are
always quoted, so no text of the user's can become code.
"""

import math

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.concept_space import OBJECT
from eermstat.rules.language.spelling import spell_level, spell_number

# SQL has no class of letters, so here are the code points of scripts, less their punctuation and symbols.
LETTERS = (
    "0-9A-Za-z_ªµºÀ-ÖØ-öø-\u0588\u05d0-\u05f2\u0620-\u0669\u066e-\u06d3\u06d5-\u0963\u0966-\u1fff"
    "\u3040-\u30fa\u30fc-\ud7a3"
)
JOINERS = "'\u2019-"  # between letters, these belong to the word


class StandardSql:
    """A `SqlWriter` for SQLite and DuckDB."""

    def column(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, value: Level) -> str:
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        if isinstance(value, float):
            return spell_number(value) if math.isfinite(value) else f"{'-' if value < 0 else ''}9e999"
        return str(value).upper()

    def timestamp(self, time: np.datetime64) -> str:
        text = str(np.datetime_as_string(time)).replace("T", " ").rstrip("0").removesuffix(".")
        return self.literal(text.removesuffix(" 00:00:00"))

    def has_word(self, column: str, word: str) -> str:
        if column == OBJECT:
            raise EERMError(
                f"'{column} has {spell_level(word)}' tests what your concepts function finds, which SQL cannot run."
            )
        text = f"'  ' || COALESCE({self.column(column)}, '') || '  '"
        any_case = "".join(f"[{c}{c.upper() if len(c.upper()) == 1 else ''}]" for c in word)
        edge = f"[^{LETTERS}{JOINERS}]"
        gap = f"[^{LETTERS}]"
        joiner = f"[{JOINERS}]"
        patterns = [
            f"*{before}{any_case}{after}*"
            for before in (edge, gap + joiner)
            for after in (edge, joiner + gap)
        ]
        return "(" + " OR ".join(f"{text} GLOB {self.literal(pattern)}" for pattern in patterns) + ")"
