"""R's functions of text. Each works once on each distinct text, and not on each row."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import as_text
from eermstat.inputs.values import Factor, categorical, gaps, logical

# R's classes of characters, as Python writes them inside square brackets.
_POSIX = {
    "digit": "0-9",
    "space": r"\s",
    "punct": r"!-/:-@\[-`{-~",
    "upper": "A-ZÀ-ÖØ-Þ",
    "lower": "a-zß-öø-ÿ",
}
_POSIX |= {"alpha": _POSIX["upper"] + _POSIX["lower"], "alnum": "0-9" + _POSIX["upper"] + _POSIX["lower"]}


def as_character(x: Any) -> Factor:
    return categorical(x).renamed(as_text)


def textwise(function: Callable[[str], str]) -> Callable[[Any], Factor]:
    return lambda x: as_character(x).renamed(function)


def substr(x: Any, start: int, stop: int) -> Factor:
    """The characters from ``start`` to ``stop``, counted from 1."""
    return as_character(x).renamed(lambda text: text[max(start, 1) - 1 : max(stop, 0)])


def substring(text: Any, first: int, last: int = 1_000_000) -> Factor:
    return substr(text, first, last)


def nchar(x: Any) -> np.ndarray:
    x = as_character(x)
    return x.spread(np.array([len(str(text)) for text in x.levels], float), np.nan)


def paste(*parts: Any, sep: str = " ") -> Factor:
    """As in R, a gap becomes the text "NA"."""
    codes, texts = np.zeros(1, np.int64), [[]]  # type: ignore[var-annotated]
    for part in map(as_character, parts):
        words = ["NA", *part.levels]
        codes, pairs = pd.factorize(codes * len(words) + part.codes + 1)
        texts = [[*texts[pair // len(words)], words[pair % len(words)]] for pair in pairs.tolist()]
    return Factor(codes, list(map(sep.join, texts)), "character").renamed(str)


def paste0(*parts: Any) -> Factor:
    return paste(*parts, sep="")


def grepl(pattern: str, x: Any, ignore_case: bool = False, perl: bool = False, fixed: bool = False) -> Factor:
    """As in R, a gap does not match."""
    x, regex = as_character(x), _regex(pattern, ignore_case, fixed)
    return logical(x.spread(np.array([bool(regex.search(str(text))) for text in x.levels], bool), False))


def substitute(
    count: int, pattern: str, replacement: str, x: Any, ignore_case: bool = False, *, fixed: bool = False
) -> Factor:
    """R's ``sub``, with a ``count`` of 1, and ``gsub``, with 0."""
    regex = _regex(pattern, ignore_case, fixed)
    try:
        return as_character(x).renamed(lambda text: regex.sub(replacement, text, count))
    except re.error as error:
        raise DataError(f"cannot replace by {replacement!r}: {error}") from None


def starts_with(x: Any, prefix: str) -> Factor:
    return logical(grepl("^" + re.escape(prefix), x).codes, gaps(x))


def ends_with(x: Any, suffix: str) -> Factor:
    return logical(grepl(re.escape(suffix) + r"\Z", x).codes, gaps(x))


def _regex(pattern: str, ignore_case: bool, fixed: bool) -> re.Pattern[str]:
    if not isinstance(pattern, str):
        raise DataError("the pattern comes first, and is one text in quotes")
    if fixed:
        return re.compile(re.escape(pattern))
    try:
        spelled_out = re.sub(r"\[:(\w+):\]", lambda name: _POSIX[name[1]], pattern)
        return re.compile(spelled_out, re.IGNORECASE if ignore_case else 0)
    except (re.error, KeyError) as error:
        raise DataError(f"{pattern!r} is not a regular expression that can be read: {error}") from None
