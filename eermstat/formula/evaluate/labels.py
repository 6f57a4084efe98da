"""The check of a label in a formula that the rows hold only in another case or spacing.

``g == "Very Good"`` is false in every row that says "Very good", and ``factor(g, levels=...)`` makes gaps of them.
Either would silently fit another model.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from eermstat.errors import DataError
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.inputs.screening import as_seen
from eermstat.inputs.values import Factor

_PLAIN_WORDS = re.compile(r"\^?([\w ]+)\$?")


class _Lookup(NamedTuple):
    """Labels that are looked for in the values of ``searched``: as whole texts, or else as parts of them."""

    searched: Expression
    labels: list[str]
    whole: bool = True


def check_labels(expression: Expression, partitions: Callable[[Iterable[str]], Partitions]) -> None:
    """Refuse a label that misses the rows which it was meant for, unless their spelling is written as well."""
    lookups = [lookup for node in _nodes(expression) for lookup in _lookups(node)]
    written = {label for lookup in lookups for label in lookup.labels}
    for lookup in lookups:
        if not lookup.labels or lookup.searched.is_constant:
            continue
        held = set().union(
            *partitions(lookup.searched.columns()).gather(partial(_texts_held, lookup.searched))
        )
        folded = {text: _folded(text) for text in sorted(held - written)}
        for label in lookup.labels:
            if (twin := _missed(label, lookup.whole, held, folded)) is not None:
                raise DataError(
                    f"the formula has {label!a} where rows have {twin!a}, which differs in case or spacing. "
                    "Give the formula and the data one spelling"
                )


def _missed(label: str, whole: bool, held: set[str], folded: dict[str, str]) -> str | None:
    """A text in the rows that the label was probably meant to find, and does not."""
    key = _folded(label)
    if not whole:
        is_found = any(label in text for text in held)
        return None if is_found or not key else next((text for text in folded if key in folded[text]), None)
    twins = [text for text in folded if folded[text] == key]
    if label in held:  # then a text in another case may be a level of its own, as Aa is beside AA
        twins = [text for text in twins if as_seen(text) == as_seen(label)]
    return twins[0] if twins else None


def _lookups(node: Expression) -> Iterator[_Lookup]:
    parts = [*node.arguments, *node.keywords.values()]
    if node.kind == "chain" and node.head[0] in ("==", "!=", "%in%"):
        left, right = parts[:2]
        yield _Lookup(left, _constant_texts([right]))
        yield _Lookup(right, _constant_texts([left]))
    elif node.kind == "foreign":
        yield from (_Lookup(part, _constant_texts(parts)) for part in parts)
    elif node.kind != "call":
        return
    elif node.head == "factor":
        settings = [node.keywords[name] for name in ("levels", "exclude") if name in node.keywords]
        yield _Lookup(parts[0], _constant_texts(settings))
    elif node.head in ("startsWith", "endsWith"):
        yield _Lookup(parts[0], _constant_texts(parts[1:]), whole=False)
    elif node.head in ("grepl", "sub", "gsub"):
        pattern, *_, searched, ignore_case = parts[: 3 if node.head == "grepl" else 4]
        choices = [choice for text in _constant_texts([pattern]) for choice in text.split("|")]
        words = [found[1] for found in map(_PLAIN_WORDS.fullmatch, choices) if found]
        # A replacement often has nothing to replace, so there only a whole text counts as meant.
        yield _Lookup(searched, [] if ignore_case.head else words, whole=node.head != "grepl")


def _nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for part in (*expression.arguments, *expression.keywords.values()):
        yield from _nodes(part)


def _constant_texts(parts: list[Expression]) -> list[str]:
    return [text for part in parts if part.is_constant for text in _texts(part.head)]


def _texts(constant: Any) -> list[str]:
    return [
        item for item in (constant if isinstance(constant, list) else [constant]) if isinstance(item, str)
    ]


def _texts_held(expression: Expression, partition: Partition) -> list[str]:
    value = expression.evaluate(partition).value if len(partition) else None
    return _texts(value.present()) if isinstance(value, Factor) else []


def _folded(text: str) -> str:
    return as_seen(text).casefold().replace(" ", "")
