"""R's functions of text. Each works once on each distinct text, and not on each row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from eermstat.formula.library import patterns
from eermstat.inputs.levels import as_text
from eermstat.inputs.values import Factor, categorical, gaps, logical


def as_character(x: Any) -> Factor:
    return categorical(x).renamed(as_text)


def textwise(function: Callable[[str], str]) -> Callable[[Any], Factor]:
    return lambda x: as_character(x).renamed(function)


def letterwise(change: Callable[[str], str]) -> Callable[[Any], Factor]:
    """A change of case, which in R makes one letter of each letter: ß stays ß."""
    return textwise(lambda text: "".join(change(old) if len(change(old)) == 1 else old for old in text))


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
    return _tested(x, patterns.compiled(pattern, ignore_case, perl, fixed).search)


def substitute(
    count: int,
    pattern: str,
    replacement: str,
    x: Any,
    ignore_case: bool = False,
    perl: bool = False,
    fixed: bool = False,
) -> Factor:
    """R's ``sub``, with a ``count`` of 1, and ``gsub``, with 0."""
    compiled = patterns.compiled(pattern, ignore_case, perl, fixed)
    replacement = replacement.replace("\\", "\\\\") if fixed else replacement
    return as_character(x).renamed(lambda text: patterns.replaced(text, compiled, replacement, count, perl))


def starts_with(x: Any, prefix: str) -> Factor:
    return logical(_tested(x, lambda text: text.startswith(prefix)).codes, gaps(x))


def ends_with(x: Any, suffix: str) -> Factor:
    return logical(_tested(x, lambda text: text.endswith(suffix)).codes, gaps(x))


def _tested(x: Any, test: Callable[[str], Any]) -> Factor:
    x = as_character(x)
    return logical(x.spread(np.array([bool(test(str(text))) for text in x.levels], bool), False))
