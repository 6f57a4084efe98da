"""``only=`` and ``drop=``: which weights a summary lists."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from eermstat.errors import EERMError
from eermstat.inputs.levels import listing


def chosen(names: Sequence[str], only: Any, drop: Any) -> list[str]:
    """Those that match a pattern of ``only``, if there are any, and none of ``drop``."""
    kept = set(names) if only is None else _matching("only", only, names)
    kept -= set() if drop is None else _matching("drop", drop, names)
    return [name for name in names if name in kept]


def _matching(argument: str, patterns: Any, names: Sequence[str]) -> set[str]:
    """A pattern matches as plain text too, so that ``log(x)`` and ``g[T.b]`` need no escapes."""
    found: set[str] = set()
    for pattern in patterns if isinstance(patterns, list | tuple) else [patterns]:
        if not isinstance(pattern, str):
            raise EERMError(
                f"{argument} must be a pattern, such as '^age', or a list of them; got {patterns!r}."
            )
        own = {name for name in names if pattern in name}
        with suppress(re.error):
            own = own or {name for name in names if re.search(pattern, name)}
        if not own and argument == "only":
            raise EERMError(f"only={pattern!r} matches none of the weights: {listing(names)}.")
        found |= own
    return found
