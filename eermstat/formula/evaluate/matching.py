"""Matching the arguments of a call in a formula to the parameters of a Python function, by R's rules."""

import inspect
from collections.abc import Callable
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

from eermstat.formula.parse.syntax import SyntaxNode


class Signature(NamedTuple):
    """The positional parameters with their ``defaults``, all ``names``, and whether there is a ``*more``."""

    defaults: dict[str, Any]
    names: list[str]
    open_ended: bool


@cache
def signature(function: Callable[..., Any]) -> Signature:
    found = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in found if p.kind is p.POSITIONAL_OR_KEYWORD}
    names = [*defaults, *(p.name for p in found if p.kind is p.KEYWORD_ONLY)]
    return Signature(defaults, names, any(p.kind is p.VAR_POSITIONAL for p in found))


def match(call: SyntaxNode, function: Callable[..., Any]) -> tuple[list[SyntaxNode], dict[str, SyntaxNode]]:
    """The positional and the keyword arguments: matched by name, by the start of a name, then by position."""
    defaults, names, open_ended = signature(function)
    named: dict[str, SyntaxNode] = {}
    loose = []
    for keyword, part in zip(call.keywords or repeat(None), call.parts):
        if keyword is None:
            loose.append(part)
            continue
        word = keyword.replace(".", "_")
        fits = [word] if word in names else [name for name in names if name.startswith(word)]
        if not fits or fits[0] in named:
            raise part.error(f"{call.value} has no further argument {keyword!r}; it takes {_spelled(names)}")
        named[fits[0]] = part
    positional = []
    for name, default in defaults.items():
        if name in named or loose:
            positional.append(named.pop(name) if name in named else loose.pop(0))
        elif default is inspect.Parameter.empty:
            raise call.error(f"{call.value} needs its argument {_spelled([name])}")
        else:
            positional.append(call._replace(kind="literal", value=default, parts=()))
    if loose and not open_ended:
        hint = f"; for the larger or smaller in each row, write p{call.value}"
        message = f"{call.value} takes {_spelled(names)}, and no more"
        raise loose[0].error(message + hint if call.value in ("min", "max") else message)
    return positional + loose, named


def _spelled(names: list[str]) -> str:
    """Parameters as R spells them: na_rm is na.rm."""
    return ", ".join(name.rstrip("_").replace("_", ".") for name in names) or "nothing by name"
