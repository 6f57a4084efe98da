"""How names and values are written in rule text, so that the parser reads back exactly what was meant."""

import json
import re
from typing import Any

import pandas as pd

from eermstat.inputs.levels import Level, plain_scalar
from eermstat.inputs.words import MARK

# A hyphen inside a word belongs to it, as in capital-gain; a minus sign has spaces around it.
BARE = rf"[^\W\d](?:[\w.]++|{MARK}|-(?=[\w.]))*+"
KEYWORDS = frozenset(
    {"and", "or", "not", "in", "is", "missing", "has", "lacks", "if", "then", "always", "add", "inf"}
    | {"True", "False"}
)


def _is_bare(text: str) -> bool:
    return re.fullmatch(BARE, text) is not None and text not in KEYWORDS


def spell_number(value: float) -> str:
    """The shortest text that reads back as ``value``."""
    return repr(float(value) + 0.0).removesuffix(".0")


def spell_name(name: str) -> str:
    return name if _is_bare(name) else "`" + name.replace("`", "``") + "`"


def spell_level(level: Level) -> str:
    if isinstance(level, str):
        return level if _is_bare(level) else json.dumps(level, ensure_ascii=False)
    return repr(level)


def spell_cell(value: Any) -> str:
    """A cell of a table, with every digit that tells it from another."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    level = plain_scalar(value)
    return spell_number(level) if isinstance(level, float) else spell_level(level)
