"""What a formula may see of the code that wrote it: the caller's functions, modules and scalars."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

ABSENT = object()


@dataclass(frozen=True, repr=False)
class Scope:
    """The caller's local and global names. ``np`` is always numpy unless the caller says otherwise."""

    local: Mapping[str, Any] = field(default_factory=dict)
    module: Mapping[str, Any] = field(default_factory=dict)
    behind: "Scope | None" = None

    def find(self, name: str) -> Any:
        """The object with this name, in which dots reach attributes, or ``ABSENT``."""
        head, *attributes = name.split(".")
        found = self.local.get(head, self.module.get(head, np if head in ("np", "numpy") else ABSENT))
        for attribute in attributes:
            found = getattr(found, attribute, ABSENT)
        return self.behind.find(name) if found is ABSENT and self.behind else found

    def over(self, older: "Scope") -> "Scope":
        """A scope with these names, and those of ``older`` where these have none."""
        return replace(self, behind=older)

    def defines(self, function: Any) -> bool:
        """Whether the caller wrote this function, rather than imported it."""
        home = getattr(function, "__globals__", None)
        return home is self.module or self.behind is not None and self.behind.defines(function)


def caller_scope(depth: int = 1) -> Scope:
    """The names that are visible ``depth`` frames above the function that calls this one.

    Examples
    --------
    >>> def fit(formula):
    ...     return caller_scope().find("power")
    >>> power = 2
    >>> fit("y ~ I(x^power) | u")
    2
    """
    frame = sys._getframe(depth + 1)
    return Scope(dict(frame.f_locals), frame.f_globals)
