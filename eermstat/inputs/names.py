"""Column names as a formula spells them. The formula's parser and every message share this spelling."""

import re
from collections.abc import Container
from typing import Any

_LETTER = r"[A-Za-z_.]|[^\x00-\x7f\s]"
BARE_NAME = rf"(?:{_LETTER})(?:{_LETTER}|[0-9])*"

# The words that stand for a value, and so cannot name a column without backticks.
LITERALS: dict[str, Any] = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"], None),
    **dict.fromkeys(["NA", "NaN"], float("nan")),
    "Inf": float("inf"),
}


def quote(name: str) -> str:
    """A column's name, in backticks if a formula needs them.

    Examples
    --------
    >>> quote("Solar.R"), quote("unit price")
    ('Solar.R', '`unit price`')
    """
    if re.fullmatch(BARE_NAME, name) and name not in LITERALS and not re.match(r"\.($|[0-9])", name):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def unused(name: str, taken: Container[Any]) -> str:
    """The name, with as many underscores as make it differ from those that are taken."""
    while name in taken:
        name += "_"
    return name
