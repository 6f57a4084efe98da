"""Rule text cut into numbers, words, quoted names, quoted values and signs, for the parsers to read."""

import json
import math
import re
from typing import NamedTuple, NoReturn

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.language.dates import DATE, to_seconds
from eermstat.rules.language.spelling import BARE, KEYWORDS

_TOKEN = re.compile(
    rf"""(?P<date>{DATE}(?!\w))
    |(?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?!\w))
    |(?P<word>{BARE})
    |(?P<name>`(?:[^`]|``)*+`)
    |(?P<text>"(?:[^"\\]|\\.)*+"|'[^']*+')
    |(?P<sign>->|=>|<=|>=|==|!=|[-+*<>=(){{}}\[\],:/&≤≥≠→])
    |(?P<other>\S)""",
    re.VERBOSE,
)
_SYNONYMS = {"≤": "<=", "≥": ">=", "≠": "!=", "==": "=", "→": "->", "=>": "->", "then": "->", "&": "and"}


class RuleError(EERMError):
    """Rule text, or a stored summary, cannot be read."""


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


class Tokens:
    """A cursor on the tokens of one rule, which reads numbers and names, and points at what it cannot read."""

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

    def ahead(self, steps: int) -> _Token:
        """The token that many after the next, or the end."""
        return self.tokens[min(self.at + steps, len(self.tokens) - 1)]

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

    def take_phrase(self, *words: str) -> bool:
        """Move past ``words`` if they all come next, in this order."""
        found = all(self.ahead(step).text == word for step, word in enumerate(words))
        if found:
            self.at += len(words)
        return found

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

    def date(self) -> tuple[float, bool]:
        """A date or a time in seconds, and whether it is marked as UTC."""
        text = self.next.text
        try:
            seconds = float(to_seconds(np.datetime64(text.removesuffix("Z"))))
        except ValueError:
            self.fail("a date that exists")
        self.at += 1
        return seconds, text.endswith("Z")

    def name(self) -> str:
        kind, text, _ = self.next
        if kind not in ("word", "name"):
            self.fail("a column name (put an unusual one in `backticks`)")
        self.at += 1
        return text if kind == "word" else text[1:-1].replace("``", "`")

    def whole_number(self, least: int) -> int:
        if not self.next.text.isdecimal() or len(self.next.text) > 9 or int(self.next.text) < least:
            self.fail(f"a whole number from {least}")
        return int(self.number())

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

    def or_missing(self) -> bool:
        if self.take("or") and not self.take("missing"):
            self.fail("'missing' (for any other 'or', write two rules)")
        return self.tokens[self.at - 1].text == "missing"
