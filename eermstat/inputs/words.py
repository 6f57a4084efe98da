"""The words of a text, as rules test them and as keyword signals count them."""

import html
import re
from collections.abc import Collection

_LETTER = r"\w"
_WORD = re.compile(rf"{_LETTER}+(?:['\u2019-]{_LETTER}+)*")
# Links, addresses, @handles and the retweet mark are markup. They match first, and capture nothing.
_KEYWORD = re.compile(rf"https?://\S+|www\.\S+|@\w+(?:\.\w+)*|\bRT\b|({_LETTER}{{2,}})")


def words(text: str) -> list[str]:
    """The distinct words of a text, in lower case and in order. An apostrophe or a hyphen joins a word.

    Examples
    --------
    >>> words("Don't re-use it, don't!")
    ["don't", 're-use', 'it']
    """
    return list(dict.fromkeys(word.lower() for word in _WORD.findall(text)))


def without_words(text: str, gone: Collection[str]) -> str:
    """The text less some of its `words`."""
    return _WORD.sub(lambda word: "" if word[0].lower() in gone else word[0], text)


def content_words(text: str) -> list[str]:
    """The words that can be keywords, with repeats: no links, @handles, bare numbers or single letters.

    Examples
    --------
    >>> content_words("RT @someone: Fish &amp; chips, 2 for 10! https://example.org")
    ['fish', 'chips', 'for']
    """
    return [word.casefold() for word in _KEYWORD.findall(html.unescape(text)) if word and not word.isdigit()]
