"""R's expression grammar: the text of a formula goes in, and a tree of `SyntaxNode` comes out.

Each node remembers its place in the text, so that an error can put carets under it. The parser gives no meaning to
anything: ``a * b`` is the same tree whether it crosses terms or multiplies numbers.
"""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from eermstat.errors import FormulaError
from eermstat.formula.limits import MAX_CHARACTERS, MAX_NESTING
from eermstat.inputs.names import BARE_NAME, LITERALS, quote

_TOKEN = re.compile(
    rf"""(?P<blank>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>(?:[A-Za-z]+:::?)?{BARE_NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|&&|\|\||[-+*/^:~|&!<>=%()\[\],])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {"**": "^", "//": "%/%", "%": "%%", "&&": "&", "||": "|"}
# Operators from the loosest to the tightest, as in R. "not" and "sign" stand for the prefixes !, + and -.
_ORDER = ["~", "|", "&", "not", "== != < > <= >=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"]
_RANK = {symbol: rank for rank, symbols in enumerate(_ORDER) for symbol in symbols.split()}
_PREFIX = {"-": _RANK["sign"], "+": _RANK["sign"], "!": _RANK["not"]}
_MOST_DIGITS = 39  # of a whole number that is kept exact; enough for an identifier of 128 bits
_STRAY_ADVICE = {
    "$": "write the column's name alone, with no frame before it",
    **dict.fromkeys("`'\"", "this quote is never closed"),
}


class SyntaxNode(NamedTuple):
    """One piece of a formula.

    ``kind`` is "name", "dot", "literal", "group" (parentheses), "prefix", "call" or "chain". A chain is a run
    of operators of one rank, held flat so that long sums need no recursion; its ``value`` lists them.
    A call's ``value`` is its name, and ``keywords`` has a name, or None, for each of its ``parts``.
    """

    kind: str
    value: Any
    parts: tuple["SyntaxNode", ...]
    start: int
    end: int
    source: str
    keywords: tuple[str | None, ...] = ()

    @property
    def text(self) -> str:
        """The node as it was written."""
        return self.source[self.start : self.end]

    def is_chain(self, symbol: str) -> bool:
        return self.kind == "chain" and self.value[0] == symbol

    def is_call(self, name: str) -> bool:
        return self.kind == "call" and self.value == name

    def dots(self) -> list["SyntaxNode"]:
        return [leaf for leaf in self.leaves() if leaf.kind == "dot"]

    def with_dots(self, text: str) -> str:
        """The node as it was written, with ``text`` in place of each dot."""
        pieces, position = [], self.start
        for dot in self.dots():
            pieces += [self.source[position : dot.start], text]
            position = dot.end
        return "".join([*pieces, self.source[position : self.end]])

    def key(self) -> Any:
        """What the node means, whatever its spacing and quoting."""
        if self.kind == "name":
            return self.value
        return (self.kind, repr(self.value), self.keywords, *(part.key() for part in self.parts))

    def leaves(self) -> list["SyntaxNode"]:
        """The names, dots and literals below this node, from left to right."""
        return [leaf for part in self.parts for leaf in part.leaves()] if self.parts else [self]

    def names(self) -> list[str]:
        """The names below this node that may be columns, with the x of a method such as ``x.mean()``."""
        owner, _, method = self.value.rpartition(".") if self.kind == "call" else ("", "", "")
        own = [self.value] if self.kind == "name" else [owner] if owner and hasattr(pd.Series, method) else []
        return own + [name for part in self.parts for name in part.names()]

    def error(self, message: str) -> FormulaError:
        """An error that shows the formula, with carets under this node."""
        before, after = self.source[: self.start], self.source[self.end :]
        before = "..." + before[-50:] if len(before) > 53 else before
        after = after[:30] + "..." if len(after) > 33 else after
        inside = self.text[:57] + "..." if len(self.text) > 60 else self.text
        line = re.sub(r"\s", " ", before + inside + after)
        carets = " " * _screen_width(before) + "^" * max(_screen_width(inside), 1)
        return FormulaError(f"{message}\n    {line}\n    {carets}")


def _screen_width(text: str) -> int:
    """The width of text on a terminal."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def name_node(name: str) -> SyntaxNode:
    """The node for a column that the formula does not spell out."""
    text = quote(name)
    return SyntaxNode("name", name, (), 0, len(text), text)


def parse(text: str) -> SyntaxNode:
    """The tree of a formula or an expression."""
    if not isinstance(text, str):
        raise FormulaError(f'a formula is text such as "y ~ x | u", but this is a {type(text).__name__}')
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"the formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
    return _parsed(text)


@lru_cache(maxsize=16)  # a simulation fits one formula many times
def _parsed(text: str) -> SyntaxNode:
    parser = _FormulaParser(text)
    tree = parser.expression(0)
    parser.expect("end")
    return tree


def _unquote(text: str) -> str:
    return re.sub(r"""\\([\\`'"nt])""", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), text[1:-1])


class _FormulaParser:
    """Precedence climbing over the tokens, which wait on a stack as (kind, start, end)."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.depth = 0
        tokens = [
            (_SYNONYMS.get(m[0], m[0]) if m.lastgroup == "symbol" else str(m.lastgroup), *m.span())
            for m in _TOKEN.finditer(text)
            if m.lastgroup != "blank"
        ]
        self.tokens = [("end", len(text), len(text)), *reversed(tokens)]

    @property
    def next(self) -> str:
        return self.tokens[-1][0]

    def error(self, message: str) -> FormulaError:
        kind, start, end = self.tokens[-1]
        if kind == "stray":
            message = _STRAY_ADVICE.get(self.text[start], "put a name with this character in `backticks`")
        return SyntaxNode(kind, None, (), start, end, self.text).error(message)

    def expect(self, kind: str) -> int:
        """Take the next token, which must be of this kind, and return where it ends."""
        if self.next == kind:
            return self.tokens.pop()[2]
        if self.next == "end":
            raise self.error(f"a closing {kind} is missing")
        if self.next in (")", "]"):
            raise self.error("this bracket closes nothing")
        if self.next == "[":
            raise self.error("a formula cannot index; select the rows or make the column in the frame")
        raise self.error("expected an operator such as + here; a name with spaces or signs needs `backticks`")

    def expression(self, lowest: int) -> SyntaxNode:
        """The longest expression ahead whose operators all have a rank of at least ``lowest``."""
        left = self.operand()
        while (rank := _RANK.get(self.next, -1)) >= lowest:
            symbols, parts = [], [left]
            while _RANK.get(self.next) == rank:
                symbols.append(self.tokens.pop()[0])
                parts.append(self.nested(rank) if symbols[-1] == "^" else self.expression(rank + 1))
            left = SyntaxNode("chain", tuple(symbols), tuple(parts), left.start, parts[-1].end, self.text)
        return left

    def nested(self, lowest: int) -> SyntaxNode:
        """`expression`, one level deeper. The limit on depth keeps every later stage within Python's stack."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"the formula is nested more than {MAX_NESTING} deep, which is the limit")
        node = self.expression(lowest)
        self.depth -= 1
        return node

    def operand(self) -> SyntaxNode:
        if self.next == "~":
            raise self.error('a response goes before the ~, as in y ~ x | u; for a logical "not" write !')
        if self.next not in ("name", "quoted", "number", "string", "(", "[", *_PREFIX):
            raise self.error("expected a column, a number or a function here")
        kind, start, end = self.tokens.pop()
        word = self.text[start:end]
        if kind in _PREFIX:
            inner = self.nested(_PREFIX[kind])
            return SyntaxNode("prefix", kind, (inner,), start, inner.end, self.text)
        if kind == "[":
            return self.call("list", start, "]")
        if kind == "(":
            inner = self.nested(0)
            if self.next == ",":
                self.tokens.pop()
                rest = self.call("list", start, ")")
                return rest._replace(parts=(inner, *rest.parts), keywords=(None, *rest.keywords))
            return SyntaxNode("group", None, (inner,), start, self.expect(")"), self.text)
        if kind == "name" and self.next == "(":
            self.tokens.pop()
            return self.call(word.rpartition(":")[2], start, ")")
        return SyntaxNode(*_leaf(kind, word), (), start, end, self.text)

    def call(self, name: str, start: int, closer: str) -> SyntaxNode:
        keywords: list[str | None] = []
        parts = []
        while self.next not in (closer, "end"):
            keywords.append(None)
            if self.next == "name" and self.tokens[-2][0] == "=":
                keywords[-1] = self.text[slice(*self.tokens.pop()[1:])]
                self.tokens.pop()
            parts.append(self.nested(0))
            if self.next != ",":
                break
            self.tokens.pop()
        end = self.expect(closer)
        if name == "Q" and len(parts) == 1 and parts[0].kind == "literal":
            return SyntaxNode("name", str(parts[0].value), (), start, end, self.text)
        return SyntaxNode("call", name, tuple(parts), start, end, self.text, tuple(keywords))


def _leaf(kind: str, word: str) -> tuple[str, Any]:
    if kind == "number":
        digits = word.removesuffix("L")
        return "literal", int(digits) if digits.isdigit() and len(digits) <= _MOST_DIGITS else float(digits)
    if kind == "string":
        return "literal", _unquote(word)
    if kind == "quoted":
        return "name", _unquote(word)
    if word in LITERALS:
        return "literal", LITERALS[word]
    return ("dot", None) if word == "." else ("name", word)
