"""R's regular expressions and replacements, translated for the ``regex`` package.

By default R follows POSIX: the longest alternative wins, classes hold the letters of every script, and a backslash
inside brackets is a backslash. With ``perl=TRUE`` the first alternative wins, and classes are ASCII.
"""

from collections.abc import Callable

import regex

from eermstat.errors import DataError

_LETTER = r"[\p{Alphabetic}[\p{Nd}--0-9]]"  # only 0 to 9 are digits; those of other scripts count as letters
_ALPHANUMERIC = r"[\p{Alphabetic}\p{Nd}]"
_NO_BREAK = r"[\x85\xa0\u2007\u202f]"
_SPACE = rf"[\s--{_NO_BREAK}]"
_VISIBLE = rf"[^\p{{Cc}}\p{{Cn}}{_SPACE}]"
_CLASSES = {
    "alpha": _LETTER,
    "alnum": _ALPHANUMERIC,
    "digit": "0-9",
    "xdigit": "0-9A-Fa-f",
    "upper": r"\p{Uppercase}",
    "lower": r"\p{Lowercase}",
    "space": _SPACE,
    "blank": rf"[[\t\p{{Zs}}]--{_NO_BREAK}]",
    "punct": f"[{_VISIBLE}--{_ALPHANUMERIC}]",
    "graph": _VISIBLE,
    "print": r"[^\p{Cc}\p{Cn}]",
    "cntrl": r"\p{Cc}",
}
_OUTSIDE_BRACKETS = {
    "$": r"\Z",
    r"\<": r"\m",
    r"\>": r"\M",
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\s": _SPACE,
    r"\S": f"[^{_SPACE}]",
    r"\w": f"[_{_ALPHANUMERIC}]",
    r"\W": f"[^_{_ALPHANUMERIC}]",
}
_TOKEN = regex.compile(
    r"\[(?P<negated>\^?)(?P<members>\]?(?:\[:\w+:\]|[^]])*+)\]|\\.|[*+?}]\??|.", regex.DOTALL
)
_MEMBER = regex.compile(r"\[:(?P<name>\w+):\]|(?P<first>.)(?:-(?P<last>.))?", regex.DOTALL)
_LAZY = ("*?", "+?", "??", "}?")
_PIECE = regex.compile(r"\\.|[^\\]+", regex.DOTALL)
_CASES: dict[str, Callable[[str], str]] = {r"\U": str.upper, r"\L": str.lower, r"\E": str}


def compiled(
    pattern: str, ignore_case: bool = False, perl: bool = False, fixed: bool = False
) -> regex.Pattern:
    if not isinstance(pattern, str):
        raise DataError("the pattern comes first, and is one text in quotes")
    if fixed:
        return regex.compile(regex.escape(pattern))
    flags = regex.IGNORECASE if ignore_case else 0
    try:
        if perl:
            return regex.compile(_for_perl(pattern), flags)
        tokens = list(_TOKEN.finditer(pattern))
        if not any(token[0] in _LAZY for token in tokens):
            flags |= regex.POSIX
        # Version 1 of the syntax has sets within sets; its folding of case, which makes ß equal ss, is turned off.
        return regex.compile("(?V1-f)" + "".join(map(_translated, tokens)), flags | regex.DOTALL)
    except (regex.error, KeyError) as error:
        raise DataError(f"{pattern!r} is not a regular expression that can be read: {error}") from None


def _translated(token: regex.Match) -> str:
    if token["members"] is None:
        return _OUTSIDE_BRACKETS.get(token[0], token[0])
    members = [
        _CLASSES[member["name"]]
        if member["name"]
        else "-".join(f"\\U{ord(end):08x}" for end in member.group("first", "last") if end)
        for member in _MEMBER.finditer(token["members"])
    ]
    return f"[{token['negated']}{''.join(members)}]"


def _for_perl(pattern: str) -> str:
    """Perl's classes are ASCII, but for Unicode's properties, and the flag for ASCII would narrow those too."""
    if not regex.search(r"\\[pP]", pattern):
        return "(?a)" + pattern
    if regex.search(r"\\[wWdDsSbB]|\[:", pattern):
        raise regex.error(r"beside \p{...}, write each other class as a property or a range, such as [0-9]")
    return pattern


def replaced(text: str, pattern: regex.Pattern, replacement: str, count: int, perl: bool) -> str:
    """The text with its first match replaced if ``count`` is 1, and every match if it is 0."""
    last_end = -1

    def replace(match: regex.Match) -> str:
        nonlocal last_end
        follows_a_match = match.start() == match.end() == last_end  # R passes over such an empty match
        last_end = match.end()
        return "" if follows_a_match else _expanded(replacement, match, perl)

    return pattern.sub(replace, text, count)


def _expanded(replacement: str, match: regex.Match, perl: bool) -> str:
    r"""The replacement with its groups ``\1`` to ``\9``. In Perl's, ``\U``, ``\L`` and ``\E`` set their case."""
    pieces = []
    case = _CASES[r"\E"]
    for piece in _PIECE.findall(replacement):
        if perl and piece in _CASES:
            case = _CASES[piece]
        elif regex.fullmatch(r"\\[0-9]", piece):
            if not 1 <= int(piece[1]) <= match.re.groups:
                raise DataError(
                    f"the pattern has no group {piece[1]}; put the part that is meant in brackets"
                )
            pieces.append(case(match[int(piece[1])] or ""))
        else:
            pieces.append(piece.removeprefix("\\"))
    return "".join(pieces)
