"""The words of a text, as rules test them and as keyword signals count them."""

import html
import re
import unicodedata
from collections.abc import Callable, Collection
from itertools import groupby, pairwise


def _marks() -> str:
    """The combining marks and joiners, as ranges for a regular expression. Python's \\w leaves them out."""
    codes = [code for code in range(0x300, 0x1F000) if unicodedata.category(chr(code))[0] == "M"]
    runs = [[code for _, code in run] for _, run in groupby(enumerate(codes), lambda pair: pair[1] - pair[0])]
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs) + "\u200c\u200d"


# Vowel signs and accents, which belong to the letter before them. Looking ahead spares Latin text the long list.
MARK = rf"(?:(?=[^\x00-\u02ff])[{_marks()}])"
_LETTERS = rf"\w+(?:{MARK}\w*)*"
_WORD = re.compile(rf"{_LETTERS}(?:['\u2019-]{_LETTERS})*")
SPACES = " \t\r\n"  # only these may stand between the words of a phrase
_NOT_LETTER = re.compile(r"[^\w\s]")
_TOKEN = re.compile(rf"({_WORD.pattern})|[^{SPACES}]")
# Links, addresses, @handles and the retweet mark are markup. They match first, and capture nothing.
_KEYWORD = re.compile(rf"https?://\S+|www\.\S+|@{_LETTERS}(?:\.\w+)*|\bRT\b|({_LETTERS})")


def words(text: str) -> list[str]:
    """The distinct words of a text, in lower case and in order. An apostrophe or a hyphen joins a word.

    Examples
    --------
    >>> words("Don't re-use it, don't!")
    ["don't", 're-use', 'it']
    """
    return list(dict.fromkeys(word.lower() for word in _WORD.findall(text)))


def _tokens(text: str) -> list[str]:
    """The words in lower case, with an empty string for each mark between them."""
    return [word.lower() for word in _TOKEN.findall(text)]


def word_pairs(text: str) -> list[str]:
    """The distinct phrases of two `words`.

    Examples
    --------
    >>> word_pairs("Not  good, not bad")
    ['not good', 'not bad']
    """
    return list(dict.fromkeys(f"{a} {b}" for a, b in pairwise(_tokens(text)) if a and b))


def has_phrase(text: str, phrase: str) -> bool:
    """Whether the `words` of a lower-case phrase follow each other, with nothing but spaces between."""
    return phrase.split(" ") == phrase.split() and f" {phrase} " in f" {' '.join(_tokens(text))} "


def is_sign(term: str) -> bool:
    """Whether this is one mark of punctuation, symbol or emoji, of those that are never part of a word."""
    return len(term) == 1 and unicodedata.category(term)[0] in "PS" and term not in "_'\u2019-"


def signs(text: str) -> list[str]:
    """The distinct signs of a text, in order.

    Examples
    --------
    >>> signs("Don't pay $5!!")
    ['$', '!']
    """
    return list(filter(is_sign, dict.fromkeys(_NOT_LETTER.findall(text))))


def spellings(text: str) -> list[str]:
    """Every word of a text as it is written there, with repeats."""
    return _WORD.findall(text)


def with_words(text: str, replacement: Callable[[str], str]) -> str:
    """The text with a ``replacement`` for each word."""
    return _WORD.sub(lambda word: replacement(word[0]), text)


def without_words(text: str, gone: Collection[str]) -> str:
    """The text less some of its `words` and `signs`."""
    kept = with_words(text, lambda word: "" if word.lower() in gone else word)
    return kept.translate({ord(sign): " " for sign in gone if is_sign(sign)})


def content_words(text: str) -> list[str]:
    """The words that can be keywords, with repeats: no links, @handles, bare numbers or single letters.

    Examples
    --------
    >>> content_words("RT @someone: Fish &amp; chips, 2 for 10! https://example.org")
    ['fish', 'chips', 'for']
    """
    found = _KEYWORD.findall(html.unescape(text))
    return [word.casefold() for word in found if len(word) > 1 and not word.isdigit()]
